"""MaxDiff's ratio scores: the chance of being picked from a set of otherwise average items."""

from functools import cache

import numpy as np
from scipy.special import log_ndtr, logsumexp

from druthers.analysis.insight.crowd import Estimate
from druthers.analysis.insight.sample import from_zero
from druthers.analysis.insight.tastes import Tastes
from druthers.core.arrays import Floats
from druthers.core.normals import even_normals

DRAWS, _PEOPLE = 256, 4096  # of one person; of a population
_REACH, _STEP = 10.0, 0.02  # of the table of leads


@cache
def _chances(set_size: int) -> Floats:
    """∫ φ(t - √2 u) Φ(t)^(size - 1) dt for each lead u, as each item has noise of variance ½."""
    leads, noise = np.arange(-_REACH, _REACH + 2 * _STEP, _STEP), np.arange(-16.0, 24.0, 0.2)
    density = -0.5 * (noise - np.sqrt(2.0) * leads[:, None]) ** 2
    wins = logsumexp(density + (set_size - 1) * log_ndtr(noise), axis=1)
    return np.asarray(np.exp(wins - logsumexp(density, axis=1)))


def ratios(utilities: np.ndarray, set_size: int) -> np.ndarray:
    """They sum to one along the last axis. The utilities are in units of the probit's noise."""
    steps = from_zero(utilities, False).clip(-_REACH, _REACH)
    steps += _REACH
    steps /= _STEP
    table, whole = _chances(set_size).astype(utilities.dtype), np.floor(steps)
    steps -= whole
    steps *= np.diff(table).take(knot := whole.astype(np.intp))
    steps += table.take(knot)
    return np.asarray(np.divide(steps, steps.sum(axis=-1, keepdims=True), out=steps))


def of_tastes(tastes: Tastes, set_size: int) -> Floats:
    """The average over people with these tastes."""
    items, axes = tastes.axes.shape
    normals = even_normals(_PEOPLE, axes + items)
    own = normals[:, :axes] @ tastes.axes.T + normals[:, axes:] * np.sqrt(tastes.residual)
    return np.asarray(ratios(tastes.mean + own, set_size).mean(axis=0))


def drawn_ratios(mean: Floats, root: Floats, unit: float, set_size: int) -> Floats:
    """(draws, items) from a posterior whose probit has this `unit`; or so for each person."""
    draws = (
        even_normals(DRAWS, root.shape[-1]).astype(np.float32) @ (root / unit).astype(np.float32).mT
    )
    draws += (from_zero(mean, False) / unit).astype(np.float32)[..., None, :]
    return ratios(draws, set_size)


def summarised(drawn: Floats, level: float) -> Estimate:
    mean, tails = drawn.mean(axis=-2, dtype=np.float64), [(1 - level) / 2, (1 + level) / 2]
    low, high = np.quantile(np.sort(drawn.mT), tails, axis=-1)
    return Estimate(mean, np.minimum(low, mean), np.maximum(high, mean))
