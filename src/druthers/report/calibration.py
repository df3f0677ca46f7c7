"""Whether the model's chances can be taken at face value, judged on answers hidden from a refit.

EP's cavities would be cheaper, but they keep the population that all of the answers shaped. With
few answers for each item, that overstates accuracy by ten points or more.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from druthers.analysis.evaluation.implied import as_pairs, scorable
from druthers.analysis.evaluation.metrics import Evaluation, score_pairs
from druthers.analysis.evaluation.splits import folds
from druthers.api.solve import fitted
from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.errors import InputError
from druthers.core.posterior import Posterior
from druthers.storage.record import Record

_FOLDS = 5
_FEWEST_QUESTIONS = 50
_LEAST_PASSES = 30
_MOST_ROWS = 30_000  # pairs, and items in sets; keeps the refit to seconds


class Check(NamedTuple):
    scores: Evaluation
    used: int  # answers, the hidden ones included
    outcomes: int  # three, if ties were on offer
    commonest: float  # the share that always giving the commonest outcome gets right


def refit_without_some(record: Record) -> tuple[Posterior, Answers, int]:
    """A fit to four fifths of the answers, or of a sample; the other fifth; and their total."""
    record.require_people("which this check needs.")
    answers = _sample(record.answers, record.settings.seed)
    if len(answers.pairs) + len(answers.sets) < _FEWEST_QUESTIONS:
        raise InputError(f"This check needs {_FEWEST_QUESTIONS} different answers or more.")
    shown, hidden = next(folds(answers, _FOLDS, record.settings.seed))
    # Fewer answers can take far longer to settle, in steps that no longer change a prediction.
    passes = record.settings.max_passes or max(record.fit.passes, _LEAST_PASSES)
    refit = fitted(record.inputs(shown), replace(record.settings, max_passes=passes))
    return refit.fit.posterior, hidden, len(answers)


def held_out_check(record: Record) -> Check:
    posterior, hidden, used = refit_without_some(record)
    ties = posterior.likelihood.thresholds.size > 0
    scores = score_pairs(posterior, hidden.pairs, hidden.sets)
    _, pairs, sets = scorable(posterior, hidden.pairs, hidden.sets)
    return Check(scores, used, 2 + ties, _commonest(pairs, sets, ties))


def _commonest(pairs: Pairs, sets: Sets, ties: bool) -> float:
    """Where no side was shown first, as in a list of winners, each side wins half."""
    pairs, weight, _ = as_pairs(pairs, sets)
    side = np.sign(pairs.outcome)
    unsided = weight @ ((side != 0) & ~pairs.sided) / 2
    counts = [weight @ ((side == own) & pairs.sided) + unsided for own in (1, -1)]
    counts.append(weight @ (side == 0) * ties)
    return float(max(counts) / sum(counts))


def _sample(answers: Answers, seed: int) -> Answers:
    """Whole people, in random order, until there are enough rows; the last may be cut short."""
    pairs, sets, random = answers.pairs, answers.sets, np.random.default_rng(seed)
    sizes = np.concatenate([np.ones(len(pairs), np.int64), np.diff(sets.start)])
    if sizes.sum() <= _MOST_ROWS:
        return answers
    turn = random.permutation(len(answers.users))[np.concatenate([pairs.user, sets.user])]
    order = np.argsort(turn + random.random(len(turn)))
    kept = np.zeros(len(sizes), np.bool_)
    kept[order] = np.cumsum(sizes[order]) <= _MOST_ROWS
    sample = answers.take(kept[: len(pairs)], kept[len(pairs) :])
    return sample.of_users(np.flatnonzero(sample.per_user()))
