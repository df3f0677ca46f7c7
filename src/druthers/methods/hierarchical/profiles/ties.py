"""Ties between two profiles: a lead within ±w is a tie, and only one beyond it is a choice."""

from dataclasses import replace

import numpy as np

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import Floats
from druthers.core.likelihoods import TIE_LEVEL, Likelihood
from druthers.ep import Rows, Summary
from druthers.ep.solve import interval_moments


def has_ties(answers: Answers) -> bool:
    return bool(answers.pairs.offers_tie.any())


def with_tie_on_offer(answers: Answers) -> Answers:
    """If anyone tied, then whoever chose one of two profiles could have, and did not.

    This is settled here and not in reading, since a later file may hold no tie, or the first.
    """
    sets = answers.sets
    if not has_ties(answers) or answers.profiles is None:
        return answers
    first, second = sets.item[sets.start[:-1]], sets.item[sets.start[:-1] + 1]
    is_none = answers.profiles.is_none
    is_pair = (np.diff(sets.start) == 2) & ~is_none[first] & ~is_none[second]
    chosen = Pairs.of(sets.user[is_pair], first[is_pair], second[is_pair], offers_tie=True)
    pairs = Pairs.joined([answers.pairs, chosen]).by_user()
    return replace(answers, pairs=pairs, sets=sets.take(~is_pair))


def width_sums(rows: Rows, summary: Summary, likelihood: Likelihood) -> Floats:
    """The evidence's slope in log w, and its Fisher information. `summary` has the cavities."""
    offered = rows.level > 0
    level, mean = rows.level[offered], summary.cavity_mean[offered]
    deviation = np.sqrt(1.0 + summary.cavity_variance[offered])
    _, at_low, at_high = interval_moments(*((likelihood.bounds[level].T - mean) / deviation))
    slope = np.where(level == TIE_LEVEL, at_low + at_high, -at_low)
    slope *= likelihood.thresholds[0] / deviation
    weight = (rows.count * np.repeat(rows.weight, np.diff(rows.row_start)))[offered]
    return np.array([weight @ slope, weight @ slope**2])
