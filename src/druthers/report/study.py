"""The tables and words of a conjoint study's report, and what its simulator needs."""

import base64
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from druthers.analysis.evaluation.choices import first_choice_losses, has_first_choice
from druthers.analysis.insight.likeness import NUMBER_REACH, TEXT_REACH
from druthers.analysis.insight.market import Base, Market
from druthers.analysis.insight.scales import deviations_for
from druthers.api import scenarios
from druthers.api.rank import LEVEL
from druthers.core import limits
from druthers.core.answers import Answers, Sets
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.features import EQUALS
from druthers.core.progress import steps
from druthers.core.wording import counted
from druthers.data.respondents import MOST_GROUPS
from druthers.ep.choosing import NODES
from druthers.report import summary
from druthers.report.calibration import refit_without_some
from druthers.report.findings import Findings
from druthers.report.summary import MOST_LINES, Line
from druthers.report.text import joined, observed, percent, quoted, visible

_NUMBERS_IN_A_PAGE = 1_000_000  # of the draws; and as many again for the intervals
_FIRST_PRODUCTS, _MOST_PRODUCTS = 3, 30  # in the page
_CLEAR = 2.33  # deviations by which a best level leads each other: 1 in 100 of being behind it
_BEYOND_CHANCE = 3.0  # deviations of any part-worth from zero
_DIVIDING = 0.5  # a spread between people that the noise in their answers does not give
_NAMED = 4  # attributes or products, in the summary


class ChoiceCheck(NamedTuple):
    questions: int  # hidden, and scored
    hit_rate: float
    guessing: float
    used: int  # answers, the hidden ones included


class StudyFindings(Findings):
    def check_brief(self) -> None:
        if self.brief.has("segments"):
            _ = self.segments

    @cached_property
    def part_worths(self) -> pd.DataFrame:
        scaled = self.explain.part_worths(zero_centred=True)
        return self.explain.part_worths().assign(zero_centred=scaled["zero_centred"])

    @cached_property
    def importance(self) -> pd.DataFrame:
        """Largest first."""
        return self.explain.importance().sort_values("importance", ascending=False, kind="stable")

    @cached_property
    def best_levels(self) -> dict[str, str]:
        """By attribute, where one level is clearly ahead of every other."""
        study, best = self.explain._study("The report"), {}
        others = study.everyone.replicated(lambda worths, weight: weight @ worths)[1]
        for at, name in enumerate(study.names):
            span = study.coding.span(at)
            own, drawn = self.part_worths.iloc[span], others[:, span]
            worth = own["part_worth"].to_numpy()
            doubt = (drawn - drawn[:, [first := int(worth.argmax())]]).std(axis=0)
            if np.count_nonzero(worth[first] - worth > _CLEAR * doubt) == len(worth) - 1 > 0:
                best[name] = own["level"].iloc[first]
        return best

    @cached_property
    def segment_importance(self) -> pd.DataFrame:
        """For each attribute, its `total` and a column for each segment that is shown."""
        total = self.importance.set_index("attribute")["importance"]
        each = self._of_segments.groupby(["attribute", "segment"])["importance"].first().unstack()
        return each.loc[total.index].assign(total=total)

    @cached_property
    def segment_part_worths(self) -> pd.DataFrame:
        """The same for each level."""
        total, each = self.part_worths, self._of_segments.groupby("segment")["part_worth"]
        levels = pd.Index(total["attribute"] + ": " + total["level"].astype(str), name="level")
        table = pd.DataFrame({number: own.to_numpy() for number, own in each}, levels)
        return table.assign(total=total["part_worth"].to_numpy())

    @cached_property
    def _of_segments(self) -> pd.DataFrame:
        table = self.explain.segment_part_worths(self.brief.segments)
        return table[table["segment"].isin(self.large_segments["segment"])]

    @cached_property
    def scenario(self) -> tuple[pd.Index, Market]:
        """The brief's; or else a few of the products that were shown."""
        brief, shown = self.brief, self.record.answers.profiles
        if brief.scenario is not None:
            return scenarios.read(self.explain._study("shares"), brief.scenario, brief.base)
        assert shown is not None
        rows, random = np.flatnonzero(~shown.is_none), np.random.default_rng(0)
        rows = random.choice(rows, min(_FIRST_PRODUCTS, len(rows)), False)
        offered = shown.take(np.append(rows, np.flatnonzero(shown.is_none)[:1]))
        names = pd.Index([f"Product {at + 1}" for at in range(len(offered))])
        return names, Market(offered, np.zeros(len(offered)))

    @property
    def market(self) -> dict[str, Any]:
        """The keywords that the simulator's tables share."""
        return {name: getattr(self.brief, name) for name in ("scenario", "base", "price", "cost")}

    @cached_property
    def market_shares(self) -> pd.DataFrame:
        return self.explain.shares(**self.market)

    @cached_property
    def holdouts(self) -> pd.DataFrame:
        return self.explain.holdouts()

    @cached_property
    def split_by(self) -> list[str]:
        """The brief's features, or else all that have a few values."""
        if not (self.brief.asks_for_splits or self.has("splits")):
            return []
        groups = Counter(name.partition(EQUALS)[0] for name in self.splits.features.names)
        return [name for name in groups if self.brief.features or 1 < groups[name] <= MOST_GROUPS]

    @cached_property
    def choice_check(self) -> ChoiceCheck:
        posterior, hidden, used = refit_without_some(self.record)
        sets = _as_choices(hidden)
        if not len(sets):
            raise InputError("This check needs questions that have one first choice.")
        missed = first_choice_losses(posterior, sets)[1].mean()
        return ChoiceCheck(len(sets), 1.0 - missed, float(np.mean(1 / np.diff(sets.start))), used)

    def simulator(self) -> dict[str, Any]:
        """The draws that `shares` averages, for simulator.js. They carry no label, and no order."""
        study = self.explain._study("The simulator")
        crowd, coding, shown = study.everyone, study.coding, self.record.answers.profiles
        assert shown is not None
        size, (names, offered) = crowd.coefficients.shape[1], self.scenario
        count = int((~offered.profiles.is_none).sum())
        remedy = "Keep the main ones, or write a workbook."
        limits.check(count, _MOST_PRODUCTS, "products", "The page's scenario", remedy)
        money = scenarios.money(
            study, self.brief.price, self.brief.cost, list(offered.profiles.values.T)
        )
        sample, means, stretches = crowd.others()
        if crowd.coefficients.size > _NUMBERS_IN_A_PAGE:
            crowd = crowd.sample(_NUMBERS_IN_A_PAGE // size)
        order, both = _by_value(crowd.coefficients), shown.followed_by(offered.profiles)
        products = both.values[~both.is_none]
        attributes = [
            {
                "name": visible(attribute.name),
                "levels": [visible(level) for level in attribute.levels],
                "knots": coding.knots[coding.span(at)].tolist(),
                "start": int(coding.start[at]),
                "direction": int(coding.direction[at]),
                "trend": int(coding.trend[at]),
                "least": float(coding.least_slope[at]),
                "cut": None if cut is None else cut.tolist(),
                "rest": [cells.tolist() for cells in rest],
                "optional": bool(np.isnan(products[:, at]).any()),
            }
            for at, attribute in enumerate(study.attributes)
            for cut, rest in [coding.cut_cells(at)]
        ]
        sampled = sample.coefficients[_by_value(sample.coefficients)]
        others = {
            "sample": _packed(sampled - study.learned.population.mean),
            "means": _packed(means),
            "stretches": _packed(stretches),
            "reach": deviations_for(LEVEL),
        }
        # An address holds places in these, which mean nothing in another study or scenario.
        meant = repr([[(own["name"], own["levels"]) for own in attributes], list(names)])
        return {
            "key": f"{zlib.crc32(meant.encode()):x}",
            "attributes": attributes,
            "pairs": [[a, b, cells.tolist()] for a, b, cells in coding.cells()],
            "easing": (np.zeros(len(coding.table)) + coding.easing).tolist(),
            "none": coding.none,
            "hasNone": coding.has_none,
            "table": [
                [[at, line[at]] for at in np.flatnonzero(line).tolist()]
                for line in coding.table.tolist()
            ],
            "size": size,
            "nodes": NODES.tolist(),
            "reaches": {"number": NUMBER_REACH, "text": TEXT_REACH},
            "draws": _packed(crowd.coefficients[order]),
            "weight": _packed(crowd.weight[order]),
            "others": others if stretches.size <= _NUMBERS_IN_A_PAGE else None,
            "names": [visible(name) for name in names],
            "market": _rows(offered),
            "base": [] if offered.base is None else _rows(offered.base),
            "gaps": [] if offered.base is None else offered.base.gaps.tolist(),
            "restrictions": [
                [own.by, own.level, own.attribute, own.knots.tolist(), own.apart.tolist()]
                for own in study.restrictions
            ],
            "most": _MOST_PRODUCTS,
            "price": money.price,
            "costs": money.costs
            and {
                "base": money.costs.base,
                "added": [[at, list(own.items())] for at, own in money.costs.added.items()],
            },
        }


def _rows(market: Market | Base) -> list[tuple[list[float | None] | None, float]]:
    """Each profile's values, with None for "none" and for an empty one; and its lift."""
    values = np.where(np.isnan(own := market.profiles.values), None, own).tolist()  # type: ignore[call-overload]
    rows = zip(values, market.profiles.is_none, market.lifts.tolist(), strict=True)
    return [(None if is_none else row, lift) for row, is_none, lift in rows]


def _by_value(draws: Floats) -> Integers:
    """Draws come in the order of people's labels, which a shuffle with a known seed would keep."""
    return np.lexsort(draws.T)


def _packed(values: Floats) -> dict[str, Any]:
    """As 16-bit multiples of a unit."""
    unit = float(np.abs(values).max()) / np.iinfo(np.int16).max or 1.0
    whole = np.rint(values / unit).astype("<i2")
    return {"unit": unit, "base64": base64.b64encode(whole.tobytes()).decode()}


def _as_choices(answers: Answers) -> Sets:
    """The questions that have a first choice, pairs included."""
    pairs = answers.pairs.take(answers.pairs.outcome != 0)
    item = np.where(pairs.outcome > 0, [pairs.a, pairs.b], [pairs.b, pairs.a]).T.ravel()
    two = Sets(pairs.user, 2 * np.arange(len(pairs) + 1), item, np.arange(len(item)) % 2)
    two = replace(two, situation=pairs.situation.repeat(2, axis=0))
    return Sets.joined([answers.sets.take(has_first_choice(answers.sets)), two])


def extent(found: StudyFindings) -> str:
    attributes = counted(len(found.importance), "attribute")
    if not found.record.has_people:
        return f"A conjoint study of {attributes}; the model was saved without its answers."
    return f"A conjoint study of {attributes}: {summary.answers_and_people(found)}."


def lines(found: StudyFindings) -> Iterator[Line]:
    if has_market := found.brief.has("scenario"):
        yield Line("simulator", "Who wins what?", _in_the_market(found.market_shares))
    yield Line("importance", "What matters most?", _most_important(found))
    yield Line("part-worths", "What is liked?", _liked(found))
    if found.has("segments") and (count := len(found.segments)) > 1:
        asked = f"They were divided into {count} segments, as asked."
        words = asked if found.brief.segments else f"They fall into {count} segments."
        yield Line("segments", "Do people differ?", words)
    if not has_market:
        yield Line("simulator", "What if?", "Set up rival products, and see the share of each.")
    if found.has("choice_check"):
        check = found.choice_check
        words = (
            "Tested on questions hidden from it, the model got "
            f"{observed(check.hit_rate, check.questions)} right. Guessing would get "
            f"{percent(check.guessing)}"
            f"{summary.doubt_of_skill(check.hit_rate, check.guessing, check.questions)}."
        )
        yield Line("calibration", "Does it predict?", words)


def _most_important(found: StudyFindings) -> str:
    """An attribute is put before others only if its interval lies above all of theirs.

    Importances sum to 100 even if nothing matters, so the first must also be shown to matter.
    """
    if len(table := found.importance) == 1:
        return f"There is only one attribute, {quoted(table['attribute'].iloc[0])}."
    own = found.part_worths[found.part_worths["attribute"] == table["attribute"].iloc[0]]
    deviation = (own["part_worth_high"] - own["part_worth"]) / deviations_for(LEVEL)
    matters = (own["part_worth"].abs() > _BEYOND_CHANCE * deviation).any()
    matters = matters or (found.speaks_for_people and own["spread"].max() > _DIVIDING)
    shares = zip(table["attribute"], table["importance"] / 100, strict=True)
    first, *rest = [f"{quoted(name)} ({percent(share)})" for name, share in shares][:_NAMED]
    low, high = table["importance_low"].to_numpy(), table["importance_high"].to_numpy()
    is_ahead = [bool((low[at] > high[at + 1 :]).all()) for at in range(1 + len(rest))]
    if not (matters and is_ahead[0]):
        return f"No attribute clearly matters most. The highest are {joined([first, *rest])}."
    order = "" if all(is_ahead) else ", in no certain order,"
    return f"Over the levels tested, {first}. Then{order} {joined(rest)}."


def _liked(found: StudyFindings) -> str:
    names, best = found.importance["attribute"].head(_NAMED), found.best_levels
    clear = [f"{quoted(best[name])} for {quoted(name)}" for name in names if name in best]
    unclear = [quoted(name) for name in names if name not in best]
    said = [f"On average, people clearly prefer {joined(clear)}."] if clear else []
    said += [f"No one level is clearly best for {joined(unclear, 'or')}."] if unclear else []
    return " ".join(said)


def _in_the_market(table: pd.DataFrame) -> str:
    top = table.head(_NAMED + 1)
    shares = zip(top["alternative"], top["share"] / 100, strict=True)
    named = [f"{percent(share)} for {quoted(name)}" for name, share in shares]
    if len(rest := table["share"].iloc[len(top) :]):
        named.append(f"{percent(rest.sum() / 100)} for the rest")
    return f"In the market given, the estimated shares are {joined(named)}."


def cautions(found: StudyFindings) -> list[str]:
    doubts = [found.explain._study("The report").confounding]
    doubts += [found.explain.doubt_of_shares] * (not found.is_of_people)
    return [*summary.cautions_of_fit(found), *filter(None, doubts)]


def notes(found: StudyFindings) -> list[str]:
    record = found.record
    own = *summary.workloads(found), *summary.small_segments(found)
    return [*record.warnings, *record.notes, *record.fit.notes, *own]


def context(found: StudyFindings, said: Callable[[], list[str]]) -> dict[str, object]:
    """For the page."""
    found_lines = list(steps(lines(found), "findings", MOST_LINES))
    words = {"extent": extent(found), "cautions": cautions(found), "summary": found_lines}
    return {**words, "notes": found.sendable([*notes(found), *said()])}
