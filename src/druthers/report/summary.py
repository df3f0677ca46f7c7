"""The findings in plain words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd

from druthers.api.support import is_scant
from druthers.core.limits import SMALLEST_GROUP
from druthers.core.notices import Code, excluding
from druthers.core.wording import counted, some
from druthers.data.anonymous import is_anonymous
from druthers.report.findings import Findings
from druthers.report.text import about, joined, observed, percent, quoted

_SURE, _LIKELY, _POSSIBLE = 0.95, 0.75, 0.1  # chances of being first
_AGREED, _DIVIDED = 0.15, 0.35  # how often two people order a pair oppositely; at most a half
_WELL_CALIBRATED, _TOO_NOISY = 0.03, 0.15  # gaps in accuracy
_TELLING = 20  # answers from one person

MOST_LINES = 6  # of a summary


class Line(NamedTuple):
    section: str
    question: str
    answer: str


def extent(found: Findings) -> str:
    items = counted(len(found.record.answers.items), "item")
    if found.boards.time is not None:
        first, last = map(found.boards.date, found.boards.span)
        items += f", from {first} to {last}"
    if not found.record.has_people:
        return f"{items}; the model was saved without its answers."
    if not found.is_of_people:
        return f"{counted(len(found.record.answers), 'answer')} on {items}."
    return f"{answers_and_people(found)}, on {items}."


def answers_and_people(found: Findings) -> str:
    named = int(found.respondents.sum())
    words = f"{counted(named, 'answer')} from {counted(len(found.respondents), 'person', 'people')}"
    nameless = len(found.record.answers) - named
    return f"{words} and {nameless:,} anonymous" if nameless else words


def cautions(found: Findings) -> Iterator[str]:
    """What a reader must know before trusting anything else."""
    if found.split:
        yield (
            f"The items fall into {len(found.islands):,} groups that were never compared with "
            "each other. The answers rank items within a group, but not the groups themselves."
        )
    if doubt := found.explain.doubt_of_order:
        yield f"{doubt} Scores and chances below assume one order, and can mislead on such pairs."
    yield from cautions_of_fit(found)
    if not found.record.has_people and found.has("divisiveness"):
        yield "Without the answers, what is said of differences between people was not checked."


def cautions_of_fit(found: Findings) -> Iterator[str]:
    if is_scant(found.record):
        yield "There are so few answers that the figures rest largely on the model's assumptions."
    if found.is_of_people and not found.speaks_for_people:
        yield f"Only {found.people} people answered, so the figures say little of anyone else."
    if not found.record.fit.converged:
        yield "The fit stopped before it had settled, so the figures may change if it runs longer."


def notes(found: Findings) -> Iterator[str]:
    record = found.record
    own = record.warnings + record.notes + record.fit.notes
    # With no name, the answers are as likely to be games, or a crowd's votes.
    yield from excluding(Code.ONE_PERSON, own) if is_anonymous(record.answers.users).all() else own
    if len(found.islands) > 1 and not found.split:
        apart = [item for island in found.islands[1:] for item in island]
        yield (
            f"No chain of comparisons joins {counted(len(apart), 'item')}, such as "
            f"{quoted(apart[0])}, to the rest. The answers do not say where they rank."
        )
    if unseen := int((record.item_answers == 0).sum()):
        yield f"Items in no answer, whose scores rest on their features alone: {unseen:,}."
    yield from workloads(found)
    yield from small_groups(found)
    yield from small_segments(found)


def small_segments(found: Findings) -> Iterator[str]:
    if found.has("segments") and (small := len(found.segments) - len(found.large_segments)):
        yield f"Left out {counted(small, 'segment')} of under {SMALLEST_GROUP} people."


def small_groups(found: Findings) -> Iterator[str]:
    if found.has("splits") and found.splits.reduced:
        yield (
            f"Groups of under {SMALLEST_GROUP} people are left out of "
            f"{some(found.splits.reduced, 12)}. So are a few people of a larger group, where "
            "subtraction would give the others away."
        )
    values = {"context": found.small_contexts, f"{found.record.by!r} group": found.small_parts}
    for what in (what for what in values if values[what]):
        yield (
            f"Left out {counted(len(values[what]), what)}, so that nothing is shown of under "
            f"{SMALLEST_GROUP} people. Their answers count overall, and --name-people shows them."
        )


def workloads(found: Findings) -> Iterator[str]:
    if len(counts := found.respondents) > 1:
        yield (
            f"Each person gave {counted(int(counts.min()), 'answer')}."
            if counts.min() == counts.max()
            else f"Each person gave from {counts.min():,} to {counts.max():,} answers; the busiest "
            f"gave {percent(counts.max() / len(found.record.answers))} of all."
        )


def summary(found: Findings) -> Iterator[Line]:
    yield Line("leaders", "Who leads?", _lead(found))
    if found.has("divisiveness"):
        yield Line("differences", "Do people agree?", _agreement(found))
    elif found.doubts_differences:
        yield Line("differences", "Do people agree?", found.refusal("divisiveness"))
    if found.offers:
        yield Line("offer", "What to offer?", _offer(found))
    if found.has("raters"):
        yield Line("trust", "Whom to trust?", _trust(found))
    if found.has("check"):
        yield Line("calibration", "Does it predict?", _prediction(found))
    if found.has("progress"):
        yield Line("progress", "Enough answers?", _progress(found))


def _lead(found: Findings) -> str:
    if found.split:
        return "No item leads overall, as the answers rank items only within their groups."
    first, second = (quoted(item) for item in found.contenders[:2])
    chances = found.leaders.set_index("item")["p_best"]
    best = chances.iloc[0]
    if not found.ranking["answers"].iloc[0]:
        return f"{first} scores highest, but it is in no answer: that rests on its features alone."
    if best >= _SURE:
        picked = about(found.duel["p_picked"])
        if not found.speaks_for_people:
            return f"{first} is clearly first. It would beat {second} {picked} of the time."
        return (
            f"{first} is clearly first. Offered it and the next, {second}, "
            f"{picked} of people would pick it."
        )
    if best < _POSSIBLE:
        return (
            f"It is too early to say. {first} scores highest, but its chance of truly being first "
            f"is only {percent(best)}."
        )
    rival = str(chances.iloc[1:].idxmax())
    verdict = "is probably first" if best >= _LIKELY else "scores highest, but first place is open"
    return (
        f"{first} {verdict}: its chance of truly being first is {percent(best)}, "
        f"against {percent(chances[rival])} for {quoted(rival)}."
    )


def _agreement(found: Findings) -> str:
    apart = found.divisiveness["divisiveness"].mean() / 200.0
    verdict = "Mostly" if apart < _AGREED else "Only in part" if apart < _DIVIDED else "Not much"
    words = (
        f"{verdict}. Two people would order {percent(apart)} of pairs differently (50% if tastes "
        "were unrelated)."
    )
    if apart >= _AGREED:
        words += f" {quoted(found.divisiveness['item'].iloc[0])} seems to divide them most."
    if not found.has("segments"):
        return f"{words} {found.refusal('segments')}" if found.record.has_people else words
    if len(found.segments) == 1:
        return f"{words} No distinct segments were found."
    if found.doubt_of_count:
        return f"{words} They were divided into {len(found.segments)} segments, as asked."
    return f"{words} They fall into {len(found.segments)} segments."


def _offer(found: Findings) -> str:
    table = found.reach if found.brief.has("line_up", "fixed") else found.reach.head(3)
    last = table.iloc[-1]
    return (
        f"Offer {joined(map(quoted, table['item']))}, and {about(last['reach'])} of people"
        f"{interval(last, 'reach')} would find {found.reached_by}. {found.refusal('divisiveness')}"
    ).rstrip()


def interval(row: "pd.Series[Any]", name: str) -> str:
    """Of a share, in brackets; nothing if it has none."""
    low, high = percent(row[f"{name}_low"]), percent(row[f"{name}_high"])
    return f" (90% interval: {low} to {high})" * (low != high)


def _trust(found: Findings) -> str:
    habits = {"random": "to have answered at random", "one_sided": "to have kept to one side"}
    counts = {habit: int(found.flagged[column].sum()) for column, habit in habits.items()}
    seen = [f"{n:,} seem{'s' if n == 1 else ''} {habit}" for habit, n in counts.items() if n]
    if not seen:
        few = found.raters["answers"].median() < _TELLING
        doubt = ", though most gave too few answers to tell" if few else ""
        return f"Nobody clearly answered at random or kept to one side{doubt}."
    return f"Of {len(found.raters):,} people, {joined(seen)}. Their answers are included here."


def _prediction(found: Findings) -> str:
    scores = found.check.scores
    bins, right = scores.calibration, 1.0 - scores.error
    expected = float(bins["predicted"] @ bins["answers"] / bins["answers"].sum())
    luck = 2.0 * (expected * (1.0 - expected) / scores.answers) ** 0.5
    verdict = "about as many as it expected"
    if abs(expected - right) > max(luck, _WELL_CALIBRATED):
        verdict = f"{'fewer' if right < expected else 'more'} than the {expected:.0%} it expected"
    elif luck > _TOO_NOISY:
        verdict = f"but {counted(scores.answers, 'answer')} are too few to judge it by"
    commonest, guess = found.check.commonest, 1.0 / found.check.outcomes
    guessing = f"Guessing would get {guess:.0%}"
    if found.check.outcomes == 3:
        guessing = f"With three outcomes (either item, or a tie), guessing would get {guess:.0%}"
    if commonest > guess + _WELL_CALIBRATED:
        guessing += f", and always giving the commonest outcome {percent(commonest)}"
    return (
        f"Tested on answers hidden from it, the model got {observed(right, scores.answers)} right, "
        f"{verdict}. {guessing}{doubt_of_skill(right, commonest, scores.answers)}."
    )


def doubt_of_skill(right: float, guessing: float, answers: int) -> str:
    is_clear = right - guessing > 2.0 * (guessing * (1.0 - guessing) / answers) ** 0.5
    return "" if is_clear else "; the model did not clearly do better"


def _progress(found: Findings) -> str:
    progress = found.progress
    return (
        f"A typical score is known to within ±{progress['interval_width'] / 2:.1f} points of 100. "
        f"{progress['advice']}"
    )
