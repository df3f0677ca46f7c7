"""The quick way to take in answers, and how far it may go before a refit is due."""

from dataclasses import replace

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Integers
from druthers.storage.record import Record

HELD = (
    "Answers were folded in since the last fit, and the population may not reflect them. "
    "The next update refits it."
)
_MOST_LAG = 0.005
_FEW_ANSWERS = 2000  # of which one person can change much, and a refit is quick
_HALF_KNOWN = 5.0  # after so many answers, a person tells half of what they can of the population


def folded(record: Record, answers: Answers, users: Integers) -> Record | None:
    """The record with `answers`, in which only `users` (ascending) have new ones.

    It is folded in whatever that does to the population. None means that it cannot be.
    """
    if not _is_alike(record, answers):
        return None
    if (posterior := record.fit.posterior.folded(answers, users)) is None:
        return None
    notes = tuple(dict.fromkeys((*record.notes, HELD)))
    fit = replace(record.fit, posterior=posterior)
    return replace(
        record, fit=fit, answers=answers, item_answers=answers.per_item(), notes=notes, lag=1.0
    )


def followed(record: Record, answers: Answers, users: Integers) -> Record | None:
    """As `folded`, but None unless every result stays close to a refit's."""
    before = record.fit.posterior
    if record.lag >= 1.0 or len(record.answers) < _FEW_ANSWERS:
        return None
    if not (record.fit.converged and _is_alike(record, answers)):
        return None
    lag = record.lag + _share_that_is_new(record.answers, answers)
    if len(users) != 1 or lag > _MOST_LAG:
        return None
    if (posterior := before.followed(answers, users)) is None:
        return None
    fit = replace(record.fit, posterior=posterior)
    return replace(record, fit=fit, answers=answers, item_answers=answers.per_item(), lag=lag)


def _is_alike(record: Record, answers: Answers) -> bool:
    gains_anchor = answers.is_anchored and record.fit.posterior.anchored is None
    return not gains_anchor and answers.covariate_names == record.answers.covariate_names


def _share_that_is_new(old: Answers, both: Answers) -> float:
    """By answers or by people, whichever is more. A change of mind counts as one answer."""
    after = both.per_user()
    before = np.pad(old.per_user(), (0, len(after) - len(old.users)))
    weight = both.weight
    by_answers = (weight @ before) / (weight @ after)
    known_before, known_after = (weight @ (each / (each + _HALF_KNOWN)) for each in (before, after))
    return float(max(1.0 - by_answers, 1.0 - known_before / known_after, 1.0 / after.sum()))
