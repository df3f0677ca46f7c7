"""The chance of each answer given all the others, with no refit.

EP makes a question's posterior the product of its cavity and its site, and the site follows from
the cavity. So the posterior alone fixes the cavity, for the person and the population together.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import helmert
from scipy.special import ndtr

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import NOTHING, Floats, Integers
from druthers.core.likelihoods import CLARITY, STRAY, pair_levels
from druthers.core.posterior import Posterior, Shown
from druthers.ep import Effort, Prior, Shard, solve

#: The most alternatives in a question that is given a chance.
LARGEST_QUESTION = 40
_ROUNDS, _EFFORT = 8, Effort(sweeps=10, tolerance=1e-3)
_LEAST_KEPT = 0.03  # of the posterior's precision, without one question
_PAIRS_AT_ONCE = 200_000


def of_pairs(posterior: Posterior, pairs: Pairs) -> Floats:
    """A judge's chance gets that of one at least as far from what was expected."""
    chances, (mean, variance) = np.empty(len(pairs)), posterior.leads(pairs)
    likelihood = posterior.likelihood
    for some in _blocks(np.arange(len(pairs)), 2):
        own, number = pairs.take(some), np.arange(len(some))
        apart = Pairs.of(number, 2 * number, 2 * number + 1, own.outcome, 1, own.offers_tie)
        apart = replace(apart, situation=own.situation)
        root = np.sqrt(variance[some].clip(1e-9))[:, None, None] * np.array([[0.5], [-0.5]])
        centred = np.outer(mean[some], [0.5, -0.5])
        found, centred, root = _left_out(posterior, own.user, apart, Sets.none(), centred, root)
        if (measured := own.are_chances()).any():
            lead = 2.0 * centred[measured, 0] * np.where(own.outcome < 0, -1, 1)[measured]
            low, high = likelihood.bounds[pair_levels(own)[measured]].T
            noise = likelihood.chance_noise / posterior.styles(own.user[measured])[:, CLARITY] ** 2
            deviation = np.sqrt(4.0 * root[measured, 0, 0] ** 2 + noise)
            found[measured] = 2.0 * ndtr(-np.abs(lead - lead.clip(low, high)) / deviation)
        chances[some] = found
    return chances


def of_sets(posterior: Posterior, sets: Sets) -> Floats:
    """Of the whole answer; NaN for ratings, and for a question that is too large."""
    chances, sizes = np.full(len(sets), np.nan), np.diff(sets.start) * ~sets.are_ratings()
    for size in np.unique(sizes[(sizes > 0) & (sizes <= LARGEST_QUESTION)]).tolist():
        (a, b), basis = np.triu_indices(size, 1), helmert(size)
        for some in _blocks(np.flatnonzero(sizes == size), size):
            own, number = sets.take(some), np.arange(len(some) * size)
            covariates = own.covariates.reshape(len(some), size, own.covariates.shape[1])
            situation = own.situations(own.situation.shape[1])
            shown = Shown(own.user, own.item.reshape(-1, size), situation, covariates)
            lead, variance = np.zeros((2, len(some), size, size))
            found = np.reshape(posterior.leads(shown.pairs(a, b)), (2, len(some), -1))
            lead[:, a, b], variance[:, a, b] = found
            spectrum, axes = np.linalg.eigh(-0.5 * basis @ (variance + variance.mT) @ basis.T)
            root = basis.T @ (axes * np.sqrt(spectrum.clip(1e-9))[:, None])
            apart = Sets(number[: len(some)], own.start, number, own.group)
            mean = (lead - lead.mT).mean(axis=2)
            chances[some] = _left_out(posterior, own.user, Pairs.of([], [], []), apart, mean, root)[
                0
            ]
    return chances


def _blocks(questions: Integers, size: int) -> list[Integers]:
    step = 2 * _PAIRS_AT_ONCE // size**2
    return [questions[begin : begin + step] for begin in range(0, len(questions), step)]


def _left_out(
    posterior: Posterior, users: Integers, pairs: Pairs, sets: Sets, mean: Floats, root: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each question is a user with items of its own, whose posterior is `mean` + `root` u for a
    standard normal u. Returns its chance; and its cavity, in that form."""
    count, size, rank = root.shape
    labels = pd.RangeIndex(count), pd.RangeIndex(count * size)
    situation, pairs = pairs.situation, replace(pairs, situation=pairs.situation[:, :0])
    shard = Shard.of(Answers(*labels, pairs, sets, np.ones(count)))
    shard = replace(shard, situation=situation) if len(pairs) else shard
    likelihood, style = replace(posterior.likelihood, effects=NOTHING), posterior.styles(users)
    style[:, STRAY] = 0.0  # the posterior has it
    between = 1.0 + float(np.mean(mean**2) + np.mean(root**2) * rank)  # of tied groups' thresholds
    precision, shift = np.zeros((count, rank, rank)), np.zeros((count, rank, 1))  # of the site
    for _ in range(_ROUNDS):
        spectrum, axes = _eigenpairs(np.eye(rank) - precision)
        spread = axes / np.sqrt(spectrum.clip(_LEAST_KEPT))[:, None]
        centre, loadings = -spread @ (spread.mT @ shift), root @ spread
        cavity = mean + (root @ centre)[:, :, 0]
        prior = Prior(
            cavity.ravel(), loadings.reshape(-1, rank), np.full(cavity.size, 1e-6),
            threshold_variance=between, style=style,
        )  # fmt: skip
        summary = solve(prior, shard, likelihood, _EFFORT)
        # In units of the cavity, the mean moves by F'g and the variance falls by F'GF.
        curved = summary.curved_loadings[:, :rank].reshape(root.shape)
        taken, turn = _eigenpairs(loadings.mT @ curved)
        gain = 1.0 / (1.0 - taken[:, None]).clip(_LEAST_KEPT)
        back = (axes * np.sqrt(spectrum.clip(_LEAST_KEPT))[:, None]) @ turn
        precision = (back * (gain - 1.0)) @ back.mT
        moved = turn.mT @ loadings.mT @ summary.slope.reshape(count, size, 1)
        shift = (back * gain) @ moved + precision @ centre
    return np.exp(summary.log_evidence), cavity, loadings


def _eigenpairs(matrices: Floats) -> tuple[Floats, Floats]:
    """Far quicker for those of one entry."""
    is_scalar = matrices.shape[1] == 1
    return (matrices[:, 0], np.ones_like(matrices)) if is_scalar else np.linalg.eigh(matrices)
