"""Whether the answers can support what is said of them, or only the prior does."""

from dataclasses import replace
from typing import Any

import numpy as np

from druthers.api.solve import fitted
from druthers.core.wording import counted
from druthers.methods import DEFAULT, ONE_TASTE
from druthers.methods.settings import complete
from druthers.storage.record import Record, Settings

#: With fewer, sampling alone gives an even share of people a standard error of over 11 points.
ENOUGH_PEOPLE = 20
_DECISIVE = np.log(100.0)  # Jeffreys's bound on a Bayes factor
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
    is_bias = effect["kind"] in ("side", "covariate", "newcomer")
    return is_bias and bool(abs(effect["estimate"]) < _CLEAR * effect["sd"])


def _evidence_of_differences(record: Record) -> float:
    """The log Bayes factor of the default method over the same with one taste for everyone.

    Other methods' evidence is on other scales, and pooling takes no weights, so both are fitted
    here unless the record's own fit is the one needed.
    """
    answers, settings = record.answers, record.settings
    inputs = record.inputs(replace(answers, weight=np.ones_like(answers.weight)))

    def evidence(method: str) -> float:
        plain = Settings(method, settings.seed, None, complete(method, {}))
        return fitted(inputs, plain).fit.log_evidence

    current = record.fit.converged and not record.lag
    own = settings.method == DEFAULT and current and not np.ptp(answers.weight)
    return (record.fit.log_evidence if own else evidence(DEFAULT)) - evidence(ONE_TASTE)
