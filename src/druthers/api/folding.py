"""The quick way to take in answers, and how far it may go before a refit is due."""

from dataclasses import replace

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Integers
from druthers.core.situations import columns_of
from druthers.model import following
from druthers.model.following import Change
from druthers.storage.record import Record

HELD = (
    "Answers were folded in since the last fit, and the population may not reflect them. "
    "The next update refits it."
)
#: A refit is due after so many answers, but within these shares of all.
_ANSWERS_A_REFIT, _LEAST_LAG, _MOST_LAG = 200, 0.05, 0.2
_MOST_AT_ONCE = 0.02  # a share that makes a refit worth its time
#: Of which one can change much, and a refit is quick. A question on k items counts as k - 1.
_FEW_ANSWERS = 500
_HALF_KNOWN = 5.0  # after so many answers, a person tells half of what they can of the population


def folded(record: Record, change: Change) -> Record | None:
    """With the population held, whatever the answers say of it. None if it cannot be."""
    answers, users = change.both, change.users
    if not _is_alike(record, answers):
        return None
    if (posterior := record.fit.posterior.folded(answers, users)) is None:
        return None
    notes = tuple(dict.fromkeys((*record.notes, HELD)))
    fit = replace(record.fit, posterior=posterior)
    return replace(
        record, fit=fit, answers=answers, item_answers=answers.per_item(), notes=notes, lag=1.0
    )


def followed(record: Record, change: Change, forced: bool = False) -> Record | None:
    """With the shared effects following. Unless `forced`, None if a refit is due."""
    if record.is_start:
        return None
    both = change.both
    before = change.old.per_user()
    count, share = before.sum(), _share_that_is_new(before, both)
    lag = record.lag + share
    comparisons = max(count, record.item_answers.sum() - count)
    # Today's standings rest on the latest answers, so a few long races can change much.
    told = comparisons if columns_of(both.circumstances, "time") else count
    is_due = lag > _MOST_LAG or (lag > _LEAST_LAG and lag * told > _ANSWERS_A_REFIT)
    is_due = is_due or not record.fit.converged
    is_small = comparisons < _FEW_ANSWERS
    if not forced and (is_due or is_small or share > _MOST_AT_ONCE):
        return None
    if not _is_alike(record, both) or _ends_solitude(record, change):
        return None
    if (posterior := following.followed(record.fit.posterior, change)) is None:
        return None
    fit = replace(record.fit, posterior=posterior)
    return replace(record, fit=fit, answers=both, item_answers=both.per_item(), lag=lag)


def _is_alike(record: Record, answers: Answers) -> bool:
    old, gains_anchor = record.answers, answers.is_anchored and not record.fit.posterior.anchored
    is_same = answers.covariate_names == old.covariate_names and answers.has_teams == old.has_teams
    return is_same and not gains_anchor


def _ends_solitude(record: Record, change: Change) -> bool:
    """Whether a second person has come. Answers are sorted by user."""

    def is_of_one(answers: Answers) -> bool:
        ends = (own.user[[0, -1]].tolist() for own in (answers.pairs, answers.sets) if len(own))
        return len({user for own in ends for user in own}) < 2

    return is_of_one(record.answers) and not is_of_one(change.both)


def _share_that_is_new(before: Integers, both: Answers) -> float:
    """By answers or by people, whichever is more. A change of mind counts as one answer."""
    weight, after = both.weight, both.per_user()
    before = np.append(before, np.zeros(len(after) - len(before), before.dtype))
    by_answers = (weight @ before) / (weight @ after)
    known = [weight @ (1.0 - 1.0 / (1.0 + (each / _HALF_KNOWN) ** 2)) for each in (before, after)]
    return float(max(1.0 - by_answers, 1.0 - known[0] / known[1], 1.0 / after.sum()))
