"""Scores: the chance that a random person picks an item over a random other item.

Everything here is a share from 0 to 1, for a forced choice.
"""

from dataclasses import replace

import numpy as np

from druthers.core.arrays import Floats, Integers, blocks
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares
from druthers.core.posterior import Population
from druthers.core.progress import steps

_ALL_OPPONENTS = 512  # up to this many items, each meets every other
_SAMPLED_OPPONENTS = 256
_ALL_PAIRS_DRAWN = 128  # up to this many items, each draw is scored on every pair
_OWN_AT_ONCE = 40  # items of one person
_CHUNK = 2**18  # numbers in a working array
_KINDS_BUDGET = 2**19  # pairs times kinds of people
_UTILITY_KNOTS, _VARIANCE_KNOTS, _TABLE_OPPONENTS = 64, 4, 64
# The grid of utilities. Its error in a chance is at most step² / 16.
_STEP, _MOST_STEPS, _WIDEST = 0.05, 512, 256.0


def expected_scores(
    population: Population, likelihood: Likelihood, shift: Floats | float = 0.0
) -> Floats:
    """(items,) the posterior mean of each score, were that item alone moved by its `shift`."""
    size = len(population.mean)
    opponents = opponents_of(population.mean)
    kinds = int(np.clip(_KINDS_BUDGET // (size * len(opponents)), 4, 64))
    population = merge_kinds(population, kinds)
    means = population.mean + population.centres @ population.loadings.T
    root = population.mean_root
    of_mean, opponent_root = squares(root), root[opponents]

    wins = np.zeros(size)
    for items in steps(_chunks(size, len(opponents)), "scores"):
        variance = of_mean[items, None] + of_mean[opponents] - 2.0 * root[items] @ opponent_root.T
        variance += population.personal_variances(items, opponents)
        np.maximum(variance, 0.0, out=variance)
        for share, mean in zip(population.shares, means, strict=True):
            chances = likelihood.exceeds((mean + shift)[items, None] - mean[opponents], variance)
            wins[items] += share * chances.mean(axis=1)
    return _without_self(wins, size, likelihood.exceeds(np.asarray(shift), np.zeros(1)))


def drawn_scores(
    population: Population, likelihood: Likelihood, means: Floats, expected: Floats
) -> Floats:
    """(draws, items) scores, for `means` (draws, items) drawn from the posterior.

    Draws give only the spread, so they use cheaper approximations and are centred on `expected`.
    """
    population = merge_kinds(population, 1)
    if population.is_unanimous and np.ptp(means) < _WIDEST:
        scores = scores_on_grid(likelihood, means)
    else:
        score = _from_all_pairs if means.shape[1] <= _ALL_PAIRS_DRAWN else _from_tables
        scores = score(population, likelihood, means)
    scores += expected - scores.mean(axis=0, dtype=np.float64)
    return scores


def own_scores(likelihood: Likelihood, mean: Floats, root: Floats) -> Floats:
    """`expected_scores` for each person alone, along a first axis."""
    size, variance, wins = mean.shape[1], squares(root), np.zeros_like(mean)
    others = mean, variance, root
    if size > _ALL_OPPONENTS:
        chosen = np.arange(len(mean))[:, None], opponents_of(mean)
        others = mean[chosen], variance[chosen], root[chosen]
    for begin in range(0, size, _OWN_AT_ONCE):
        # Among all items, a run meets those before it once, for both sides.
        items, met = slice(begin, begin + _OWN_AT_ONCE), begin + _OWN_AT_ONCE
        their_mean, their_variance, their_root = (
            own[:, :met] if size <= _ALL_OPPONENTS else own for own in others
        )
        apart = (
            variance[:, items, None]
            + their_variance[:, None]
            - 2.0 * root[:, items] @ their_root.mT
        )
        chances = likelihood.exceeds(mean[:, items, None] - their_mean[:, None], apart.clip(0.0))
        wins[:, items] += chances.sum(axis=2)
        if size <= _ALL_OPPONENTS:
            wins[:, :begin] += chances.shape[1] - chances[..., :begin].sum(axis=1)
    return _without_self(wins / others[0].shape[1], size)


def merge_kinds(population: Population, most: int) -> Population:
    """The same mean and covariance, with at most `most` kinds of people.

    Kinds are cut into equal slices along the direction in which they differ most. The spread
    within slices becomes Gaussian noise.
    """
    centres, shares = population.centres, population.shares
    if len(shares) <= most:
        return population
    if not centres.shape[1]:
        return replace(population, centres=centres[:1], shares=np.ones(1))
    order = np.argsort(centres @ np.linalg.eigh((centres.T * shares) @ centres)[1][:, -1])
    centres, shares = centres[order], shares[order]
    slices = np.minimum((np.cumsum(shares) - shares / 2) * most, most - 1).astype(np.int64)
    _, first, slices = np.unique(slices, return_index=True, return_inverse=True)
    totals = np.add.reduceat(shares, first)
    merged = np.add.reduceat(centres * shares[:, None], first) / np.maximum(totals, 1e-300)[:, None]
    within = centres - merged[slices]
    # With RR' = I + the spread within, loadings LR and centres R⁻¹c leave each mean Lc as it was.
    root = np.linalg.cholesky(np.eye(centres.shape[1]) + (within.T * shares) @ within)
    return replace(
        population,
        loadings=population.loadings @ root,
        centres=np.linalg.solve(root, merged.T).T,
        shares=totals,
    )


def _from_all_pairs(population: Population, likelihood: Likelihood, means: Floats) -> Floats:
    size = means.shape[1]
    by_item = np.ascontiguousarray(means.T)
    wins = np.zeros_like(by_item)
    everyone = np.arange(size)
    variance = population.personal_variances(everyone, everyone)
    for item in range(1, size):
        chances = likelihood.exceeds(by_item[item] - by_item[:item], variance[item, :item, None])
        wins[item] += chances.sum(axis=0)
        wins[:item] += 1.0 - chances
    return wins.T / max(size - 1, 1)


def scores_on_grid(likelihood: Likelihood, means: Floats) -> Floats:
    """For one person, or people who are all alike, a chance depends only on the difference.

    So each draw's items are shared out between the knots of a grid, and scored by one product.
    """
    scores, least = np.empty_like(means), means.min()
    step = max(_STEP, float(np.ptp(means)) / _MOST_STEPS)
    for some in steps(blocks(*means.shape), "intervals"):
        places = np.subtract(means[some], least, dtype=np.float64) / step
        scores[some] = _between_knots(likelihood, places, step)
    return scores


def _between_knots(likelihood: Likelihood, places: Floats, step: float) -> Floats:
    (draws, size), knot = places.shape, places.astype(np.int64)
    beyond, knots = places - knot, int(knot.max()) + 2
    knot += knots * np.arange(draws)[:, None]
    mass = np.bincount(knot.ravel(), 1.0 - beyond.ravel(), draws * knots)
    mass[1:] += np.bincount(knot.ravel(), beyond.ravel(), draws * knots - 1)
    chances = likelihood.exceeds(step * np.arange(1.0 - knots, knots), np.zeros(1))
    against = chances[np.arange(knots) - np.arange(knots)[:, None] + knots - 1]
    wins = (mass.reshape(draws, knots) @ against).ravel() / size
    below = wins.take(knot)
    return _without_self(below + beyond * (wins[1:].take(knot) - below), size)


def _from_tables(population: Population, likelihood: Likelihood, means: Floats) -> Floats:
    """Linear in items: within a draw, a score is a smooth function of the item's own utility
    and of how much people differ about it, so it is interpolated from a small table."""
    size = means.shape[1]
    opponents = _quantiles(np.argsort(population.mean), _TABLE_OPPONENTS)
    variance = np.concatenate(
        [
            population.personal_variances(items, opponents).mean(axis=1)
            for items in _chunks(size, len(opponents))
        ]
    )
    spread = np.log1p(variance)
    knots = np.unique(np.linspace(spread.min(), spread.max(), _VARIANCE_KNOTS))
    weights = np.array([np.interp(spread, knots, unit) for unit in np.eye(len(knots))])
    bounds = np.linspace(0, size, _TABLE_OPPONENTS + 1).astype(np.int64)
    sizes = np.diff(bounds)

    wins = np.empty_like(means)
    for draw, mean in enumerate(steps(means, "intervals")):
        order = np.argsort(mean)
        ascending = mean[order].astype(np.float64, copy=False)
        slices = np.add.reduceat(ascending, bounds[:-1]) / sizes
        # Even steps cover the tails; quantiles keep the middle fine when the tails are long.
        even = np.linspace(ascending[0], ascending[-1], _UTILITY_KNOTS // 2)
        grid = np.union1d(even, _quantiles(ascending, _UTILITY_KNOTS // 2))
        chances = likelihood.exceeds(grid[:, None] - slices, np.expm1(knots)[:, None, None])
        curves = np.array([np.interp(ascending, grid, line) for line in chances @ (sizes / size)])
        wins[draw, order] = _without_self(np.einsum("ki,ki->i", curves, weights[:, order]), size)
    return wins


def opponents_of(mean: Floats) -> Integers:
    if mean.shape[-1] <= _ALL_OPPONENTS:
        return np.arange(mean.shape[-1])
    return _quantiles(np.argsort(mean), _SAMPLED_OPPONENTS)


def _quantiles(ascending: np.ndarray, count: int) -> np.ndarray:
    """The middle entry of each of `count` equal slices."""
    return ascending[..., ((np.arange(count) + 0.5) * ascending.shape[-1] / count).astype(np.int64)]


def _chunks(size: int, width: int) -> list[Integers]:
    return np.array_split(np.arange(size), -(-size * width // _CHUNK))


def _without_self(wins: Floats, size: int, against_self: Floats | float = 0.5) -> Floats:
    """From the average against all items, of which the item itself is one."""
    return (size * wins - against_self) / (size - 1) if size > 1 else wins
