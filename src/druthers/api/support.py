"""Whether the answers can support what is said of them, or only the prior does."""

from dataclasses import replace
from typing import Any

import numpy as np

from druthers.api.solve import fitted
from druthers.core.answers import Answers
from druthers.core.posterior import Fit
from druthers.core.wording import counted
from druthers.methods import DEFAULT, ONE_TASTE
from druthers.methods.settings import complete
from druthers.storage.record import Record, Settings

#: With fewer, sampling alone gives an even share of people a standard error of over 11 points.
ENOUGH_PEOPLE = 20
_DECISIVE = np.log(100.0)  # Jeffreys's bound on a Bayes factor
#: A useless column passes a Bayes factor of k at most once in k times.
TELLING = np.log(20.0)
_SLACK = 2e-5  # nats for each item shown: a fit stops about so far short of its best evidence
_CLEAR = 3.0  # deviations
_FEWEST_ANSWERS, _FEWEST_AN_ITEM = 20, 2.0


def doubt_of_differences(record: Record) -> str:
    """Why the answers do not show that people differ; empty if they do, or were not kept."""
    if not record.has_people or _evidence_of_differences(record) > _DECISIVE:
        return ""
    why = "One taste for everyone explains them about as well: people agree, or answers are too few"
    if record.answers.per_user().max() == 1 and not len(record.answers.sets):
        why = "With one answer from each person, a taste of their own looks like chance"
    return f"The answers do not show that people differ. {why}."


def doubt_of_shares(record: Record) -> str:
    """Why the people who answered cannot stand for others; empty if they can."""
    if not record.has_people or (people := record.answers.people()) >= ENOUGH_PEOPLE:
        return ""
    return (
        f"The answers are from {counted(people, 'person', 'people')}, too few to say what share "
        f"of people would like anything. That takes {ENOUGH_PEOPLE} or more."
    )


def is_scant(record: Record) -> bool:
    """Whether there are so few answers that the scores' scale is mostly the prior's."""
    shown = record.item_answers[record.item_answers > 0]
    learned = record.fit.posterior.part_worths
    unknowns = len(shown) if learned is None else len(learned.population.mean)
    return bool(shown.sum() < max(2 * _FEWEST_ANSWERS, _FEWEST_AN_ITEM * unknowns))


def may_be_chance(effect: dict[Any, Any]) -> bool:
    """Of a row of `Model.effects`. One 90 % interval in ten misses a true zero, which is too
    often for a bias to be called a finding."""
    is_bias = effect["kind"] in ("side", "covariate", "newcomer", "generations", "team size")
    return is_bias and bool(abs(effect["estimate"]) < _CLEAR * effect["sd"])


def refitted(record: Record, answers: Answers, method: str | None = None) -> Fit:
    """To other answers, with the record's settings unless the method is another."""
    settings = replace(record.settings, max_passes=None)
    if method is not None and method != settings.method:
        settings = Settings(method, settings.seed, None, complete(method, {}))
    return fitted(record.inputs(answers), settings).fit


def _evidence_of_differences(record: Record) -> float:
    """The log Bayes factor of the default method over the same with one taste for everyone.

    Other methods' evidence is on other scales, and pooling takes no weights, so both are fitted
    here unless the record's own fit is the one needed.
    """
    answers = record.answers
    return _evidence(record, answers, DEFAULT) - _evidence(record, answers, ONE_TASTE)


def evidence_of_context(record: Record, column: int) -> float:
    """The log Bayes factor of a column of contexts; NaN if the answers were not kept."""
    if not record.has_people:
        return np.nan
    answers, method = record.answers, record.settings.method
    others = [at for at in range(len(answers.circumstances)) if at != column]
    without = answers.with_circumstances(others)
    gap = _evidence(record, answers, method) - _evidence(record, without, method)
    slack = _SLACK * record.item_answers.sum()
    return float(gap - np.clip(gap, -slack, slack))


def _evidence(record: Record, answers: Answers, method: str) -> float:
    is_own = answers is record.answers and method == record.settings.method
    if is_own and record.fit.converged and not (record.lag or np.ptp(answers.weight)):
        return record.fit.log_evidence
    evenly = replace(answers, weight=np.ones_like(answers.weight))
    return refitted(record, evenly, method).log_evidence


def verdict(column: str, log_bayes_factor: float) -> str:
    """Whether a column matters, in a sentence. `column` is as it should be written."""
    if np.isnan(log_bayes_factor):
        return f"Without its answers, the model cannot say whether {column} matters at all."
    strength = "strong" if log_bayes_factor > _DECISIVE else "some"
    strength = strength if log_bayes_factor > TELLING else "no clear"
    ratio = np.exp(min(abs(log_bayes_factor), 20.0))
    times = "over a million times" if ratio > 9.9e5 else f"{float(f'{ratio:.2g}'):,g} times"
    times = times if ratio > 1.1 else "about"
    return (
        f"There is {strength} evidence that {column} matters: the answers are {times} "
        f"as likely {'with' if log_bayes_factor > 0 else 'without'} it."
    )
