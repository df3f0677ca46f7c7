"""Rankings with intervals on scores and ranks, for the population or for each person.

Arrays have the items on their last axis, and may have people on a first.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from druthers.analysis.insight.persons import DIGITS, own_posteriors
from druthers.analysis.insight.scales import CENTRES, deviations_for, on_scale
from druthers.analysis.insight.scores import drawn_scores, expected_scores, own_scores
from druthers.core.arrays import Floats, Integers
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares, symmetric_root
from druthers.core.posterior import Population, Posterior

if TYPE_CHECKING:
    from druthers.analysis.insight.crowd import Estimate

_SYMMETRIC_ROOT = 512  # items
_PAIR_DRAWS = 2**20  # draws times pairs, within the bounds below
_FEWEST_DRAWS, _MOST_DRAWS = 256, 4096
_OWN_SHARE, _LEAST_OUTSIDE = 0.7, 15  # of those draws, for one person; and outside their interval

Columns = dict[str, np.ndarray]


def population_ranking(
    posterior: Posterior,
    level: float = 0.9,
    seed: int = 0,
    scale: str = "score",
    anchor: int | None = None,
) -> pd.DataFrame:
    """One row for each item, in the items' order. Scores are in percent; rank 1 is best.

    Any other `scale` adds its own columns and decides the ranks. `anchor` is an item's index.
    """
    whole = (posterior.anchored or posterior).population
    columns = ranking_of(posterior.population, posterior.likelihood, level, seed, scale, anchor)
    if posterior.anchored is not None and anchor is None:
        columns |= _from_anchor(whole.mean, whole.mean_root, level, scale)
    return pd.DataFrame(columns)


def personal_rankings(
    posterior: Posterior,
    users: Integers,
    level: float = 0.9,
    seed: int = 0,
    scale: str = "score",
    anchor: int | None = None,
) -> Iterator[tuple[Columns, Floats, Floats]]:
    """As `population_ranking`, with each person as a population, for runs of the ascending `users`.

    Each comes with its means and roots, in which a study's anchor is the first item.
    """
    deviations_for(level)
    count = int(
        np.clip(
            _LEAST_OUTSIDE / (1.0 - level), _OWN_SHARE * _draws_for(posterior.items), _MOST_DRAWS
        )
    )
    likelihood, first = posterior.likelihood, int(posterior.anchored is not None)
    for whole, whole_root in own_posteriors(posterior.anchored or posterior, users, count):
        mean, root = _centred(whole[:, first:], whole_root[:, first:])
        drawn = _draw(mean.astype(np.float32), root.astype(np.float32), count, seed)
        scores, scaled = own_scores(likelihood, mean, root, drawn), (mean, np.ones((1, 1)))
        if scale not in ("score", "utility"):
            each = (on_scale(scale, Population.of_one_kind(own), likelihood) for own in mean)
            values, units = zip(*each, strict=True)
            scaled = np.array(values), np.array(units)[:, None]
        ends = _ends(drawn, mean, np.sqrt(squares(root)), level)
        columns = _columns(mean, root, (drawn, ends), scores, level, (scale, *scaled), anchor)
        if first and anchor is None:
            columns |= _from_anchor(whole, whole_root, level, scale)
        yield columns, whole, whole_root


def _from_anchor(mean: Floats, root: Floats, level: float, scale: str) -> Columns:
    """Utilities that have a study's anchor, the first item of `mean` and `root`, as zero."""
    utility = mean[..., 1:] - mean[..., :1]
    deviation = np.sqrt(squares(root[..., 1:, :] - root[..., :1, :]))
    margin = deviations_for(level) * deviation
    ends = {"utility_low": utility - margin, "utility_high": utility + margin}
    return {"utility": utility, "utility_sd": deviation} | (ends if scale == "utility" else {})


def ratio_columns(rank: Integers, ratios: "Estimate", drawn: Floats, level: float) -> Columns:
    """With ranks that follow them. `drawn` (draws, items) is what they may truly be."""
    rank = _places(rank, -ratios.value.round(DIGITS))
    tails = _tails(drawn, level)
    low, high = np.moveaxis(_by_item(_ranks(drawn))[..., tails.round().astype(np.int64)], -1, 0)
    ranks = {"rank": rank, "rank_low": np.minimum(low, rank), "rank_high": np.maximum(high, rank)}
    return ranks | ratios.columns("ratio", 100.0)


def ranking_of(
    population: Population,
    likelihood: Likelihood,
    level: float,
    seed: int,
    scale: str,
    anchor: int | None,
) -> Columns:
    deviations_for(level)
    mean, root = _centred(population.mean, population.mean_root)
    population, size = replace(population, mean=mean, mean_root=root), len(mean)
    ordered = root
    if size <= _SYMMETRIC_ROOT:
        # The symmetric root depends only on the covariance. Dealing out the noise in order of
        # utility then makes the draws the same whatever the items are called.
        order = np.lexsort((np.sqrt(squares(root)).round(DIGITS), mean.round(DIGITS)))
        ordered = symmetric_root(root @ root.T)[:, order]
    drawn, score = (
        _draw(mean, ordered, _draws_for(size), seed),
        expected_scores(population, likelihood),
    )
    scores = score, drawn_scores(population, likelihood, drawn, score)
    scaled = on_scale("utility" if scale == "score" else scale, population, likelihood)
    ends = np.tile(_tails(drawn, level), (size, 1))
    return _columns(mean, root, (drawn, ends), scores, level, (scale, *scaled), anchor)


def _draws_for(items: int) -> int:
    return int(np.clip(_PAIR_DRAWS // items**2, _FEWEST_DRAWS, _MOST_DRAWS))


def _centred(mean: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Only differences are identified, so the common level is no part of the uncertainty."""
    return mean - mean.mean(axis=-1, keepdims=True), root - root.mean(axis=-2, keepdims=True)


def _columns(
    mean: Floats,
    root: Floats,
    draws: tuple[Floats, Floats],
    scores: tuple[Floats, Floats],
    level: float,
    scaled: tuple[str, Floats, Floats | float],
    anchor: int | None,
) -> Columns:
    """`draws` are of the utilities, with their `_ends`; `scores` are the expected and the drawn;
    and `scaled` is a scale's name, with its `on_scale`."""
    (scale, value, unit), score, reach = scaled, scores[0].clip(0.0, 1.0), deviations_for(level)
    (drawn, ends), deviation = draws, np.sqrt(squares(root))
    low, high = np.moveaxis(_at(_by_item(scores[1]), ends).clip(0.0, 1.0), -1, 0)
    # Ranks follow the scale asked for: where people differ more about some items than others,
    # the orders of score and of utility can part slightly.
    keys, ordered = [mean, score], scores[1]
    if scale != "score":
        keys, ordered = (
            [score, value],
            drawn + (value / unit - mean)[..., None, :].astype(drawn.dtype),
        )
    rank, ranks = _places(*-np.round(keys, DIGITS)), _by_item(_ranks(ordered))
    ranks = np.take_along_axis(ranks, ends.round().astype(np.int64), axis=-1)
    if anchor is not None:
        mean, value = mean - mean[..., [anchor]], value - value[..., [anchor]]
        deviation = np.sqrt(squares(root - root[..., [anchor], :]))
    columns = {
        "score": 100.0 * score,
        "score_low": 100.0 * np.minimum(low, score),
        "score_high": 100.0 * np.maximum(high, score),
        "rank": rank,
        "rank_low": np.minimum(ranks[..., 0], rank),
        "rank_high": np.maximum(ranks[..., 1], rank),
        "utility": mean,
        "utility_sd": deviation,
    }
    if scale != "score":
        value, margin = value + CENTRES[scale] * (anchor is None), unit * reach * deviation
        columns |= {scale: value, f"{scale}_low": value - margin, f"{scale}_high": value + margin}
    return columns


def _tails(drawn: Floats, level: float) -> Floats:
    return np.array([(drawn.shape[-2] - 1) * (1.0 + side) / 2 for side in (-level, level)])


def _ends(drawn: Floats, mean: Floats, deviation: Floats, level: float) -> Floats:
    """(items, 2): where each item's interval ends among its sorted draws, as a fractional index.

    A score or a rank mostly follows the item's own utility, whose quantiles are known. Cutting the
    draws where those fall among them takes out most of the error of sampling.
    """
    known, last = mean - deviations_for(level) * deviation, drawn.shape[-2] - 1
    is_below = drawn < known[..., None, :].astype(drawn.dtype)
    low = (is_below.sum(axis=-2, dtype=np.int16)[..., None] - 0.5).clip(0.0, last / 2)
    low[deviation < 1e-5 * deviation.max(axis=-1, keepdims=True)] = _tails(drawn, level)[0]
    return np.concatenate([low, last - low], axis=-1)  # the draws are mirrored


def _at(ascending: Floats, index: Floats) -> Floats:
    before = index.astype(np.int64).clip(max=ascending.shape[-1] - 2)
    below, above = (np.take_along_axis(ascending, before + step, axis=-1) for step in (0, 1))
    return np.asarray(below + (index - before) * (above - below))


def _draw(mean: np.ndarray, root: np.ndarray, count: int, seed: int) -> np.ndarray:
    """(draws, items), in mirrored pairs, with each item's mean and variance exact."""
    offsets = _noise(count // 2, root.shape[-1], seed).astype(root.dtype) @ root.mT
    drawn = np.einsum("...di,...di->...i", offsets, offsets) / (count // 2)
    offsets *= np.sqrt(squares(root) / (drawn + 1e-30))[..., None, :]
    return np.concatenate([mean[..., None, :] + offsets, mean[..., None, :] - offsets], axis=-2)


@lru_cache(maxsize=4)
def _noise(count: int, rank: int, seed: int) -> Floats:
    """Orthogonal, which matches the whole covariance too when there are enough draws."""
    shape = max(count, rank), min(count, rank)
    noise = np.linalg.qr(np.random.default_rng(seed).standard_normal(shape)).Q
    return noise if count >= rank else noise.T


def _by_item(draws: np.ndarray) -> np.ndarray:
    """(items, draws), each line sorted: sorting is vectorised, and quicker than selecting."""
    ascending = draws.mT.copy()
    ascending.sort()
    return ascending


def _places(*keys: np.ndarray) -> Integers:
    """From 1, ascending by the last key."""
    return np.asarray(np.argsort(np.lexsort(keys)) + 1)


def _ranks(scores: Floats) -> Integers:
    ranks, size = np.empty(scores.size, np.int32), scores.shape[-1]
    order = np.argsort(scores.reshape(-1, size))
    order += np.arange(0, scores.size, size)[:, None]
    ranks[order.ravel()] = np.tile(np.arange(size, 0, -1, dtype=np.int32), len(order))
    return ranks.reshape(scores.shape)
