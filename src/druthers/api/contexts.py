"""The tables of a model with contexts: which items differ by them, and how judges compare."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from druthers.analysis.insight.contrasts import Contrast, agreement, contrast, credible
from druthers.analysis.insight.judges import precision, precision_from_votes
from druthers.analysis.insight.scales import SCALES, deviations_for
from druthers.api.boards import Boards, Context
from druthers.api.rank import LEVEL
from druthers.api.support import evidence_of_context, refitted
from druthers.core.answers import Answers
from druthers.core.arguments import one_of
from druthers.core.arrays import Floats
from druthers.core.errors import InputError
from druthers.core.posterior import Population
from druthers.core.wording import some
from druthers.data.labels import heading
from druthers.methods import ONE_TASTE

HUMAN = ("human", "humans", "people")  # names of the context that judges are set beside
_OF_ONE_CONTEXT = {"sharpness": (1.0, 0.0), "context": (0.0, 0.0)}
_NAMED = 5  # items that a judge favours
_NO_PRECISION = 1e-9  # what is under this is rounding error


def with_interval(name: str, mean: Any, deviation: Any, level: float) -> dict[str, Any]:
    margin = deviations_for(level) * deviation
    return {name: mean, f"{name}_low": mean - margin, f"{name}_high": mean + margin}


class ContextAnalyses:
    """Each is at the last date, and among the items that are active then."""

    _boards: Boards

    def contexts(
        self, *, reference: Context | None = None, scale: str = "utility", level: float = LEVEL
    ) -> pd.DataFrame:
        """`context,item,answers,difference` with its interval, `credible,log_bayes_factor`.

        `difference` is how much better the item does there than overall, or than in the context
        `reference`, beyond what the context's sharpness explains. About 1 in 100 of the
        `credible` ones has the wrong sign. `scale` is "utility", "elo" or "jod".
        The clearest come first. `log_bayes_factor` is the evidence that the context's column
        matters at all, and takes one more fit; above 3 it is telling.
        """
        table = self._differences(reference, scale, level)
        columns = table.pop("column")
        evidence = {at: evidence_of_context(self._boards.record, at) for at in columns.unique()}
        return table.assign(log_bayes_factor=columns.map(evidence).astype(float))

    def _differences(self, reference: Context | None, scale: str, level: float) -> pd.DataFrame:
        boards = self._boards
        boards.require("context", "contexts")
        unit = boards.unit(one_of(SCALES[1:], scale, "scale of differences", "scales"))
        deviations_for(level)
        columns, base, sharpness = boards.contexts, boards.overall.situation, 1.0
        if reference is not None:
            column, place, base = self._reference(reference)
            columns, sharpness = [column], self._learned("sharpness", column, place)[0]
        parts = []
        for column, place, situation in boards.each_context(columns, base):
            counts, field = boards.standings.answers_in(column, place), boards.overall.field
            if place == base[0, column] or len(items := field[counts[field] > 0]) < 2:
                continue
            own, other = (boards.standings.worths(items, each) for each in (situation, base))
            stretch = self._learned("sharpness", column, place)[0] / sharpness
            # What is unsure about the time is the same in both.
            found = contrast(
                own, other, stretch, (stretch**2 * other.variance - own.variance).clip(0)
            )
            names = {
                "column": column,
                "context": boards.name(column, place),
                "item": boards.record.answers.items[items],
            }
            parts.append(pd.DataFrame(names | {"answers": counts[items]} | found._asdict()))
        table = pd.concat(parts, ignore_index=True) if parts else _no_contrasts()
        mean, deviation, margin = (unit * table.pop(name).to_numpy() for name in Contrast._fields)
        table = table.assign(**with_interval("difference", mean, deviation, level))
        table["credible"] = credible(margin, deviation, level)
        order = np.argsort(-np.abs(margin) / np.maximum(deviation, 1e-12), kind="stable")
        return table.iloc[order].reset_index(drop=True)

    def context_summary(self, *, level: float = LEVEL) -> pd.DataFrame:
        """`context,answers,agreement,sharpness,side,spread,higher,lower`, with some intervals.

        `agreement` is the share of pairs of items that it orders as the overall board does.
        `sharpness` multiplies all gaps between items. `spread` is the deviation of the items'
        differences. `higher` and `lower` name the clearest of the credible ones. If there are ties
        or covariates, `tie_width` and a column "slope: NAME" for each give the context's own.
        """
        self._boards.require("context", "context-summary")
        return self._summary(None, level)

    def judges(self, reference: Context | None = None, *, level: float = LEVEL) -> pd.DataFrame:
        """`judge,answers,agreement,sharpness,side,spread,favours,disfavours,worth,worth_each`.

        As `context_summary`, but beside the context `reference`: by default, one called "human",
        "humans" or "people". `worth` is how many of its votes would tell as much of its board as
        all of the judge's do. It takes a fit to the reference's votes, and one with each judge's.
        """
        boards = self._boards
        boards.require("context", "judges")
        if (reference := self.default_reference if reference is None else reference) is None:
            names = [
                boards.name(*own[:2])
                for own in boards.each_context(boards.contexts, boards.overall.situation)
            ]
            raise InputError(
                "No context is called human, humans or people. Name the one to measure the others "
                f"by, with --reference VALUE (in Python, reference=). There are {some(names, 10)}."
            )
        boards.record.require_people("which judges needs. Use the full model file.")
        table = self._summary(reference, level)
        table = table.rename(
            columns={"context": "judge", "higher": "favours", "lower": "disfavours"}
        )
        return table.assign(worth_each=table["worth"] / table["answers"].clip(lower=1))

    @cached_property
    def default_reference(self) -> dict[str, str] | None:
        """The context that `judges` takes for people's votes, as {column: value}, if any."""
        columns = (self._boards.circumstances[at] for at in self._boards.contexts)
        found = (
            {own.name: name} for own in columns for name in own.levels if heading(name) in HUMAN
        )
        return next(found, None)

    def _summary(self, reference: Context | None, level: float) -> pd.DataFrame:
        boards, standings, field = self._boards, self._boards.standings, self._boards.overall.field
        columns, base, known = boards.contexts, boards.overall.situation, -1
        if reference is not None:
            column, known, base = self._reference(reference)
            columns, worth = [column], self._worths(column, base)
        marked = self._differences(reference, "utility", level).query("credible")
        rows = []
        for column, place, situation in boards.each_context(columns, base):
            name, counts = boards.name(column, place), standings.answers_in(column, place)
            items = field[counts[field] > 0]
            both = (standings.worths(items, each) for each in (situation, base))
            alike = agreement(next(both), next(both), level, boards.record.settings.seed)
            row: dict[str, Any] = {
                "context": name,
                "answers": standings.questions_in(column, place),
            }
            row |= zip(("agreement", "agreement_low", "agreement_high"), alike, strict=True)
            if place == known:
                row |= dict.fromkeys(("agreement", "agreement_low", "agreement_high"), 1.0)
            for kind in ("sharpness", "side"):
                row |= with_interval(kind, *self._learned(kind, column, place), level)
            own = marked[marked["context"] == name]
            row["spread"] = self._learned("context", column, place)[0]
            row["higher"] = _listed(own.loc[own["difference"] > 0, "item"])
            row["lower"] = _listed(own.loc[own["difference"] < 0, "item"])
            if reference is not None:
                row["worth"] = float(row["answers"]) if place == known else worth(place)
            for width in boards.overall.whole.likelihood.within(situation).thresholds[:1]:
                row["tie_width"] = width
            for at, covariate in enumerate(boards.record.answers.covariate_names):
                row[f"slope: {covariate}"] = self._learned(f"slope {at}", column, place)[0]
            rows.append(row)
        return pd.DataFrame(rows).sort_values(
            "answers", ascending=False, kind="stable", ignore_index=True
        )

    def _worths(self, column: int, reference: Floats) -> Callable[[int], float]:
        """For a judge's place in the column: by fits to the reference's votes, with its and not."""
        boards, record, field = self._boards, self._boards.record, self._boards.overall.field
        answers, situation = record.answers, reference.copy()
        if boards.time is not None:
            situation[0, boards.time] = boards.span[1]
        levels = answers.situations()[:, column]

        def votes(*judges: int) -> Answers:
            kept = np.isin(levels, [reference[0, column], *judges])
            return answers.take(*np.split(kept, [len(answers.pairs)]))

        def board(own: Answers) -> Population:
            fit = record.fit if len(own) == len(answers) else refitted(record, own)
            return fit.posterior.within(situation).population.take(field)

        if not len(own := votes()):
            return lambda _: 0.0
        alone = board(own)
        apart = refitted(record, own.with_circumstances([]), ONE_TASTE).posterior.population
        count = boards.standings.questions_in(column, int(reference[0, column]))
        each = precision_from_votes(apart.take(field)) / max(count, 1)
        if each < _NO_PRECISION:  # as when its votes are all ties, or all on idle items
            return lambda _: np.nan
        return lambda judge: max(precision(board(votes(judge))) - precision(alone), 0.0) / each

    def _reference(self, context: Context) -> tuple[int, int, Floats]:
        situation = self._boards.situation(context)
        if len(given := np.flatnonzero(situation[0] >= 0)) != 1:
            raise InputError("The reference is one value, which the model has, of one column.")
        return int(given[0]), int(situation[0, given[0]]), situation

    @cached_property
    def _scales(self) -> dict[Any, tuple[float, float]]:
        rows = self._boards.standings.scales().to_numpy().tolist()
        return {(kind, column, place): (value, sd) for kind, column, place, value, sd in rows}

    def _learned(self, kind: str, column: int, place: int) -> tuple[float, float]:
        """An estimate and its deviation; NaN if the fit has none."""
        return self._scales.get((kind, column, place), _OF_ONE_CONTEXT.get(kind, (np.nan, np.nan)))


def _no_contrasts() -> pd.DataFrame:
    kinds = {"column": int, "context": str, "item": str, "answers": int}
    kinds |= dict.fromkeys(Contrast._fields, float)
    return pd.DataFrame({name: pd.Series(dtype=kind) for name, kind in kinds.items()})


def _listed(items: Iterable[str]) -> str:
    names = list(items)
    return "; ".join(names[:_NAMED]) + f"; {len(names) - _NAMED:,} more" * (len(names) > _NAMED)
