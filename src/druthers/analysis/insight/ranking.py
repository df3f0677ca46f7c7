"""Rankings with intervals on scores and ranks, for the population or for each person.

Arrays may have people on a first axis.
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
from druthers.core.arrays import Floats, Integers, Singles, blocks
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares, symmetric_root
from druthers.core.posterior import Population, Posterior
from druthers.core.progress import steps

if TYPE_CHECKING:
    from druthers.analysis.insight.crowd import Estimate

_SYMMETRIC_ROOT, _DOUBLES = 512, 20_000  # items
_PAIR_DRAWS = 2**20  # draws times pairs, within the bounds below
_FEWEST_DRAWS, _MOST_DRAWS = 256, 4096
_OWN_SHARE, _LEAST_OUTSIDE = 0.7, 15  # of those draws, for one person; and outside their interval
_OWN_STEPS = 1 / 16, 1 / 2  # the finest and the coarsest grid of one person's utilities
_MOST_COMPARED = 400  # items; more are ranked by sorting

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
    likelihood, first = posterior.likelihood, int(posterior.anchored is not None)
    count = own_draws_for(posterior.items, level)
    for mean, root in own_posteriors(posterior.anchored or posterior, users, count):
        columns = own_ranking(
            mean[:, first:], root[:, first:], likelihood, level, seed, scale, anchor
        )
        if first and anchor is None:
            columns |= _from_anchor(mean, root, level, scale)
        yield columns, mean, root


def own_draws_for(items: int, level: float) -> int:
    deviations_for(level)
    return int(np.clip(_LEAST_OUTSIDE / (1.0 - level), _OWN_SHARE * _draws_for(items), _MOST_DRAWS))


def own_ranking(
    mean: Floats,
    root: Floats,
    likelihood: Likelihood,
    level: float,
    seed: int,
    scale: str,
    anchor: int | None,
) -> Columns:
    """As `ranking_of`, for people with these `own_posteriors`."""
    (mean, root), pairs = _centred(mean, root), own_draws_for(mean.shape[1], level) // 2
    score, scaled = own_scores(likelihood, mean, root), (mean, np.ones((1, 1)))
    if scale not in ("score", "utility"):
        each = (on_scale(scale, Population.of_one_kind(own), likelihood) for own in mean)
        values, units = zip(*each, strict=True)
        scaled = np.array(values), np.array(units)[:, None]
    drawn, scores, ends = _own_draws(likelihood, mean, root, pairs, level, seed)
    scores += (score - scores.mean(axis=2))[..., None].astype(np.float32)
    ranks = _own_ranks(_ordering(scale, *scaled, mean, drawn, scores), ends)
    scores.sort()
    return _columns(mean, root, (score, _at(scores, ends)), ranks, level, (scale, *scaled), anchor)


def best_first(
    runs: list[Columns], more: Columns, items: pd.Index, users: pd.Index | None
) -> pd.DataFrame:
    """One ranking after another, from runs of them, which are emptied to save memory.

    `more` has the last columns, for each item or for each ranking's items.
    """
    found = {name: np.concatenate([own.pop(name).ravel() for own in runs]) for name in [*runs[0]]}
    order = np.argsort(found["rank"].reshape(-1, len(items)))
    rows = (order + len(items) * np.arange(len(order))[:, None]).ravel()
    named = {} if users is None else {"user": users.repeat(len(items))}
    columns = {name: found.pop(name)[rows] for name in [*found]}
    columns |= {name: own[rows % len(own)] for name, own in more.items()}
    return pd.DataFrame({**named, "item": items[order.ravel()], **columns}, copy=False)


def _own_draws(
    likelihood: Likelihood, mean: Floats, root: Floats, pairs: int, level: float, seed: int
) -> tuple[Singles, Singles, Floats]:
    """Of utilities, and of scores but for a constant; and (people, items, 2) where each interval
    ends among its sorted draws, as a fractional index.

    A score or a rank mostly follows the item's own utility, whose quantiles are known. Cutting the
    draws where those fall among them takes out most of the error of sampling.
    """
    from druthers.analysis.insight.own_draws import FINENESS, LEADS, draw_and_score  # slow import

    normals = _noise(pairs, root.shape[2], seed).astype(np.float32)
    noise = root.reshape(mean.size, -1).astype(np.float32) @ normals.T
    deviation, last = np.sqrt(squares(root)), 2 * pairs - 1
    # A score's spread needs the slope of its curve, over a distance of about its deviation.
    steps = np.exp2(np.floor(np.log2(np.median(deviation, axis=1) + 1e-9))).clip(*_OWN_STEPS)
    grid = likelihood.exceeds(LEADS, np.zeros(1)), (FINENESS * steps).astype(np.int64)
    drawn, scores = np.empty((2, *mean.shape, last + 1), np.float32)
    outside = np.empty(mean.shape, np.int64)
    moments = np.ascontiguousarray(mean), np.ascontiguousarray(deviation), deviations_for(level)
    draw_and_score(noise.reshape(*mean.shape, -1), *moments, *grid, drawn, scores, outside)
    low = (outside - 0.5).clip(0.0, last / 2)
    low[deviation < 1e-5 * deviation.max(axis=1, keepdims=True)] = _tails(last + 1, level)[0]
    return drawn, scores, np.stack([low, last - low], axis=2)  # the draws are mirrored


def _own_ranks(values: Singles, ends: Floats) -> Integers:
    from druthers.analysis.insight.own_draws import ranks_at  # slow to import

    if values.shape[1] > _MOST_COMPARED:
        return _ranks_at(values, ends)
    ranks_at(np.ascontiguousarray(values), places := ends.round().astype(np.int64, order="C"))
    return places


def _from_anchor(mean: Floats, root: Floats, level: float, scale: str) -> Columns:
    """Utilities that have a study's anchor, the first item of `mean` and `root`, as zero."""
    utility = mean[..., 1:] - mean[..., :1]
    deviation = _deviations(root, 0)[..., 1:]
    margin = deviations_for(level) * deviation
    ends = {"utility_low": utility - margin, "utility_high": utility + margin}
    return {"utility": utility, "utility_sd": deviation} | (ends if scale == "utility" else {})


def ratio_columns(rank: Integers, ratios: "Estimate", drawn: Floats, level: float) -> Columns:
    """With ranks that follow them. `drawn` (draws, items) is what they may truly be."""
    rank = _places(rank, -ratios.value.round(DIGITS))
    low, high = np.moveaxis(_ranks_at(drawn.mT, _tails(drawn.shape[-2], level)), -1, 0)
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
    mean, root = population.mean - population.mean.mean(), population.mean_root
    population, size = replace(population, mean=mean), len(mean)
    centred = np.empty(root.shape, np.float64 if size <= _DOUBLES else np.float32)
    np.subtract(root, root.mean(axis=0), out=centred)
    if size <= _SYMMETRIC_ROOT:
        # The symmetric root depends only on the covariance. Dealing out the noise in order of
        # utility then makes the draws the same whatever the items are called.
        order = np.lexsort((np.sqrt(squares(centred)).round(DIGITS), mean.round(DIGITS)))
        centred = symmetric_root(centred @ centred.T)[:, order]
    drawn = _draw(mean, centred, _draws_for(size), seed)
    del centred
    score = expected_scores(population, likelihood)
    scores, ends = drawn_scores(population, likelihood, drawn, score).T, _tails(len(drawn), level)
    scaled = on_scale("utility" if scale == "score" else scale, population, likelihood)
    each = (_at(_ascending(scores[some]), ends[None]) for some in blocks(*scores.shape))
    scored, ordering = (
        (score, np.vstack(list(each))),
        _ordering(scale, *scaled, mean, drawn.T, scores),
    )
    del drawn, scores  # each takes a kilobyte an item
    ranks = _ranks_at(ordering, ends)
    return _columns(mean, root, scored, ranks, level, (scale, *scaled), anchor)


def _draws_for(items: int) -> int:
    return int(np.clip(_PAIR_DRAWS // items**2, _FEWEST_DRAWS, _MOST_DRAWS))


def _centred(mean: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Only differences are identified, so the common level is no part of the uncertainty."""
    return mean - mean.mean(axis=-1, keepdims=True), root - root.mean(axis=-2, keepdims=True)


def _ordering(
    scale: str,
    value: Floats,
    unit: Floats | float,
    mean: Floats,
    drawn: np.ndarray,
    scores: np.ndarray,
) -> np.ndarray:
    """Ranks follow the scale asked for: where people differ more about some items than others,
    the orders of score and of utility can part slightly. `drawn` is used up."""
    if scale == "score":
        return scores
    drawn += (value / unit - mean)[..., None].astype(drawn.dtype)
    return drawn


def _columns(
    mean: Floats,
    root: Floats,
    scores: tuple[Floats, Floats],
    ranks: Integers,
    level: float,
    scaled: tuple[str, Floats, Floats | float],
    anchor: int | None,
) -> Columns:
    """`scores` are the expected, and their intervals; `ranks` are intervals; and `scaled` is a
    scale's name, with its `on_scale`."""
    (scale, value, unit), score, reach = scaled, scores[0].clip(0.0, 1.0), deviations_for(level)
    (low, high), deviation = np.moveaxis(scores[1].clip(0.0, 1.0), -1, 0), _deviations(root, anchor)
    rank = _places(*-np.round([mean, score] if scale == "score" else [score, value], DIGITS))
    if anchor is not None:
        mean, value = mean - mean[..., [anchor]], value - value[..., [anchor]]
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


def _deviations(root: Floats, anchor: int | None) -> Floats:
    """Of each item's lead over the `anchor`, or else over the average item."""
    zero = root.mean(axis=-2, keepdims=True) if anchor is None else root[..., [anchor], :]
    each = (squares(root[..., some, :] - zero) for some in blocks(root.shape[-2], zero.size))
    return np.asarray(np.sqrt(np.concatenate(list(each), axis=-1)))


def _tails(draws: int, level: float) -> Floats:
    return np.array([(draws - 1) * (1.0 + side) / 2 for side in (-level, level)])


def _at(ascending: np.ndarray, index: Floats) -> Floats:
    before = index.astype(np.int64).clip(max=ascending.shape[-1] - 2)
    below, above = (np.take_along_axis(ascending, before + step, axis=-1) for step in (0, 1))
    return np.asarray(below + (index - before) * (above - below))


def _draw(mean: Floats, root: np.ndarray, count: int, seed: int) -> Floats:
    """(draws, items), in mirrored pairs, with each item's mean and variance exact."""
    offsets = _noise(count // 2, root.shape[-1], seed).astype(root.dtype) @ root.T
    offsets *= np.sqrt(squares(root) / (squares(offsets.T) / len(offsets) + 1e-30))
    drawn = np.concatenate([offsets, offsets])
    drawn[len(offsets) :] *= -1.0
    drawn += mean
    return drawn


@lru_cache(maxsize=4)
def _noise(count: int, rank: int, seed: int) -> Floats:
    """Orthogonal, which matches the whole covariance too when there are enough draws."""
    shape = max(count, rank), min(count, rank)
    noise = np.linalg.qr(np.random.default_rng(seed).standard_normal(shape)).Q
    return noise if count >= rank else noise.T


def _ascending(draws: np.ndarray) -> np.ndarray:
    """Each line sorted: sorting is vectorised, and quicker than selecting."""
    ascending = draws.copy()
    ascending.sort()
    return ascending


def _places(*keys: np.ndarray) -> Integers:
    """From 1, ascending by the last key."""
    return np.asarray(np.argsort(np.lexsort(keys)) + 1)


def _ranks_at(values: np.ndarray, ends: Floats) -> Integers:
    """(items, 2) for `values` (items, draws), and `ends` among each item's sorted ranks."""
    lines = values.mT.reshape(-1, size := values.shape[-2])
    ranks: Integers = np.empty(lines.shape, np.int32)
    descending = np.arange(size, 0, -1, dtype=np.int32)
    for some in steps(blocks(*lines.shape), "ranks"):
        order = np.argsort(lines[some])
        order += np.arange(0, order.size, size)[:, None]
        ranks[some].ravel()[order.ravel()] = np.tile(descending, len(order))
    ranks = ranks.reshape(values.mT.shape).mT
    places = np.broadcast_to(ends.round().astype(np.int64), (*values.shape[:-1], 2))
    found = [
        np.take_along_axis(_ascending(ranks[..., some, :]), places[..., some, :], axis=-1)
        for some in blocks(size, values.size // size)
    ]
    return np.concatenate(found, axis=-2)
