"""Circles in which a beats b, b beats c and c beats a, which no one order can describe.

Each pair's lead is measured from its own answers alone. Under any order, the three leads around a
triangle add up to zero; and before the answers, about one triangle in the study is thought free.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import expit, log_ndtr, ndtr

from druthers.core.answers import Pairs
from druthers.core.arrays import Floats, Integers
from druthers.core.posterior import Population

CREDIBLE = 0.9
_LEAD_VARIANCE, _STEPS = 2.0, 8  # of one pair's lead, before its answers; and Newton's
_TELLING = 3.0  # answers, below which a pair is in no credible circle
_MOST_UPSETS = 5000


def cycles(pairs: Pairs, offset: Floats, clusters: Floats, population: Population) -> pd.DataFrame:
    """`a,b,c,chance`, surest first. No pair is a tie. `offset` is what else adds to each lead, and
    `clusters` is (pairs, columns)."""
    size = len(population.mean)
    low, high = np.minimum(pairs.a, pairs.b), np.maximum(pairs.a, pairs.b)
    edge, keys = pd.factorize(low.astype(np.int64) * size + high)
    low, high = np.divmod(keys, size)
    taste = population.personal_variance(low, high)[edge]
    # One person's answers on a pair are alike as far as people differ; those on one prompt may be.
    weight = pairs.count / (1.0 + (_repeats(edge, pairs.user, pairs) - 1.0) * taste / (1.0 + taste))
    for levels in clusters.T:
        once = np.where(levels >= 0, pairs.count / _repeats(edge, levels, pairs), np.inf)
        weight = np.minimum(weight, once)
    won = np.sign(pairs.outcome)
    side = np.where(pairs.a < pairs.b, won, -won)
    lead, variance = _leads(edge, side, won * offset / np.sqrt(1.0 + taste), weight)

    is_telling = np.bincount(edge, weight) >= _TELLING
    degree = np.bincount(np.append(low[is_telling], high[is_telling]), minlength=size)
    triangles = max(np.minimum(degree[low], degree[high])[is_telling].sum() / 3.0, 1.0)  # at most
    winner, loser = np.where(lead > 0.0, [low, high], [high, low])
    sure = ndtr(np.abs(lead) / np.sqrt(variance))
    circles = _circles(winner, loser, sure * is_telling, population.mean)
    square, error = np.abs(lead)[circles].sum(axis=0) ** 2, variance[circles].sum(axis=0)
    free = error + 3.0 * _LEAD_VARIANCE
    log_odds = 0.5 * (square / error - square / free + np.log(error / free)) - np.log(triangles)
    chance = expit(log_odds) * sure[circles].prod(axis=0)
    kept = np.argsort(-chance, kind="stable")[: np.count_nonzero(chance >= CREDIBLE)]
    return pd.DataFrame(winner[circles].T[kept], columns=list("abc")).assign(chance=chance[kept])


def _repeats(edge: Integers, group: Integers | Floats, pairs: Pairs) -> Floats:
    """How many answers each one's group gave on its pair."""
    cell = pd.factorize(edge + 1j * np.nan_to_num(group, nan=-1.0))[0]
    return np.asarray(np.bincount(cell, pairs.count)[cell], np.float64)


def _leads(edge: Integers, side: Integers, offset: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """A probit regression for each pair: the mode, and its variance."""
    lead = np.zeros(edge.max(initial=-1) + 1)
    for _ in range(_STEPS):
        z = side * lead[edge] + offset
        hazard = np.exp(-0.5 * z * z - log_ndtr(z)) / np.sqrt(2.0 * np.pi)
        precision = np.bincount(edge, weight * hazard * (hazard + z)) + 1.0 / _LEAD_VARIANCE
        lead += (np.bincount(edge, weight * side * hazard) - lead / _LEAD_VARIANCE) / precision
    return lead, 1.0 / precision


def _circles(winner: Integers, loser: Integers, sure: Floats, mean: Floats) -> Integers:
    """(3, circles) of credible edges. Each circle has an upset, in which the lower item wins."""
    edges = np.flatnonzero(sure >= CREDIBLE)
    place = np.argsort(np.argsort(mean))
    upsets = edges[place[winner[edges]] < place[loser[edges]]]
    upsets = upsets[np.argsort(-sure[upsets])[:_MOST_UPSETS]]
    beats = sparse.csr_array((edges + 1, (winner[edges], loser[edges])), (len(mean), len(mean)))
    onward, back = beats[loser[upsets]], sparse.csr_array(beats.T)[winner[upsets]]
    second, third = (
        sparse.csr_array(one.multiply(other > 0)).sorted_indices().tocoo()
        for one, other in ((onward, back), (back, onward))
    )
    circles = np.array([upsets[second.row], second.data - 1, third.data - 1])
    first = winner[circles].argmin(axis=0)  # so that each is listed once
    return np.unique(np.take_along_axis(circles, (first + np.arange(3)[:, None]) % 3, 0), axis=1)
