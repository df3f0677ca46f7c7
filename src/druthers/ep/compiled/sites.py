"""The likelihood: from a row's cavity to its normaliser and two derivatives, and on to its site."""

import math

import numpy as np
from scipy.special import log_ndtr

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import add_log
from druthers.ep.compiled.jit import inlined, lean, lean_kernel
from druthers.ep.compiled.layout import CLARITY, STRETCH, TIE, Effort, Prior, Rows, Sites, Summary

_ROOT_HALF = math.sqrt(0.5)
_LOG_ROOT_TWO_PI = 0.5 * math.log(2.0 * math.pi)

#: Sites never go quite flat, so that their variance exists. The bias is of this order.
MIN_PRECISION = 1e-8
_MIN_VARIANCE = 1e-12
# Whole steps leave an oscillation that passes of a single sweep cannot see.
_MOST_DAMPED_STEP = 0.75
#: Of `update_in_parallel`'s `marginals`, with a column for each row. The caller fills in two.
MARGINAL_LINES = 7
_MEAN, _VARIANCE, _LAST_PULL, _CAVITY_MEAN, _CAVITY_VARIANCE, _SLOPE, _CURVATURE = range(7)


def _tabulate() -> Floats:
    """(cells, 2, 8): polynomials for log Φ and φ/Φ, interpolating at Chebyshev's nodes."""
    nodes = 0.5 * np.cos(np.pi * (np.arange(8) + 0.5) / 8)
    x = (np.arange(2 * _REACH * _CELLS)[:, None] + 0.5 + nodes) / _CELLS - _REACH
    values = np.stack([log_ndtr(x), np.exp(-0.5 * x**2 - _LOG_ROOT_TWO_PI - log_ndtr(x))], axis=1)
    return np.ascontiguousarray(values @ np.linalg.inv(np.vander(nodes, increasing=True)).T)


# A table is exact to twelve digits, in a quarter of the time of erfc, exp and log.
_REACH, _CELLS = 8, 16  # cells in each unit of x
_TABLE = _tabulate()


@inlined
def _polynomial(cell: int, which: int, t: float) -> float:
    c, square = _TABLE[cell, which], t * t
    low = c[0] + c[1] * t + square * (c[2] + c[3] * t)
    return float(low + square * square * (c[4] + c[5] * t + square * (c[6] + c[7] * t)))


@inlined
def log_cdf_and_hazard(x: float) -> tuple[float, float]:
    """log Φ(x) and φ(x)/Φ(x)."""
    position = (x + _REACH) * _CELLS
    if 0.0 <= position < 2 * _REACH * _CELLS:
        cell = int(position)
        return _polynomial(cell, 0, position - cell - 0.5), _polynomial(
            cell, 1, position - cell - 0.5
        )
    if x < -30.0:  # Φ underflows soon after; the continued fraction is exact to rounding here
        hazard = -x - 1.0 / (x + 2.0 / (x + 3.0 / (x + 4.0 / (x + 5.0 / x))))
        return -0.5 * x * x - _LOG_ROOT_TWO_PI - math.log(hazard), hazard
    cdf = 0.5 * math.erfc(-x * _ROOT_HALF)
    return math.log(cdf), math.exp(-0.5 * x * x - _LOG_ROOT_TWO_PI) / cdf


@lean
def standard_interval(low: float, high: float) -> tuple[float, float, float]:
    """log Z, φ(low)/Z and φ(high)/Z, with Z = Φ(high) - Φ(low); `high` may be infinite."""
    if high == math.inf:
        log_mass, hazard = log_cdf_and_hazard(-low)
        return log_mass, hazard, 0.0
    mirrored = low + high > 0.0  # work in the left tail, where Φ keeps its digits
    near, far = (-low, -high) if mirrored else (high, low)
    log_near, near_hazard = log_cdf_and_hazard(near)
    log_far, far_hazard = log_cdf_and_hazard(far)
    share = max(-math.expm1(log_far - log_near), 1e-300)
    at_near, at_far = near_hazard / share, far_hazard * math.exp(log_far - log_near) / share
    if mirrored:
        return log_near + math.log(share), at_near, at_far
    return log_near + math.log(share), at_far, at_near


@inlined
def tilt(mean: float, variance: float, low: float, high: float) -> tuple[float, float, float]:
    """log P(low < t < high) for t ~ N(mean, variance), its slope in the mean, and its curvature."""
    precision = 1.0 / variance
    scale = math.sqrt(precision)
    lower = (low - mean) * scale
    if high == math.inf:
        log_mass, slope = log_cdf_and_hazard(-lower)
        curvature = slope * (slope - lower)
    else:
        upper = (high - mean) * scale
        log_mass, at_low, at_high = standard_interval(lower, upper)
        slope = at_low - at_high
        curvature = slope * slope + upper * at_high - lower * at_low
    return log_mass, slope * scale, max(min(curvature, 1.0 - 1e-9) * precision, MIN_PRECISION)


@inlined
def row_factor(prior: Prior, user: int, row: int, which: int) -> float:
    """Of its person's style, and its contexts'."""
    factor = prior.style[user, which] if prior.style.size else 1.0
    return float(factor * prior.context_style[row, which] if prior.context_style.size else factor)


@inlined
def row_bounds(rows: Rows, prior: Prior, user: int, row: int) -> tuple[float, float]:
    """As `Likelihood.bounds_of`."""
    level = rows.level[row]
    line = level + prior.bounds.shape[0] * (level < 0)
    low, high = prior.bounds[line, 0], prior.bounds[line, 1]
    if level <= 0:
        return low, high
    usual, stretch = prior.bounds[1, 1], row_factor(prior, user, row, STRETCH)
    width = usual * row_factor(prior, user, row, TIE)
    low = -width if level == 1 else width + stretch * (low - usual)
    return low, width + stretch * (high - usual)


@inlined
def tilt_row(
    rows: Rows, prior: Prior, user: int, row: int, mean: float, variance: float
) -> tuple[float, float, float]:
    if prior.offset.size:
        mean += prior.offset[row]
    low, high = row_bounds(rows, prior, user, row)
    return tilt(mean, variance, low, high)


@inlined
def own_noise(prior: Prior, user: int, level: int) -> float:
    """As a multiple of the usual variance."""
    noise = prior.chance_noise if level < 0 else 1.0
    return float(noise / prior.style[user, CLARITY] ** 2 if prior.style.size else noise)


@inlined
def pair_noise(rows: Rows, prior: Prior, user: int, row: int) -> float:
    """What the setting adds to the usual noise is not the person's."""
    noise = prior.noise[row] if prior.noise.size else 1.0
    return float(noise + (own_noise(prior, user, rows.level[row]) - 1.0) * min(noise, 1.0))


@inlined
def _jaakkola(mean: float, variance: float) -> tuple[float, float]:
    """The precision and constant of the logistic bound that is tightest for this marginal."""
    touch = max(math.sqrt(mean * mean + variance), 1e-6)
    precision = math.tanh(0.5 * touch) / (2.0 * touch)
    return precision, -math.log1p(math.exp(-touch)) - 0.5 * touch + 0.5 * precision * touch * touch


@inlined
def _find_cavities(
    rows: Rows, sites: Sites, summary: Summary, start: int, size: int, marginals: Floats
) -> float:
    """Returns the sum of the logs of the share of each marginal's precision that they keep."""
    log_kept, all_kept = 0.0, 1.0
    for local in range(size):
        row = start + local
        variance = marginals[_VARIANCE, local] = max(marginals[_VARIANCE, local], _MIN_VARIANCE)
        mean, precision, shift = marginals[_MEAN, local], sites.precision[row], sites.shift[row]
        kept = max(1.0 - precision * variance, 1e-10)
        widening = 1.0 / kept
        cavity_variance, cavity_mean = variance * widening, (mean - shift * variance) * widening
        marginals[_CAVITY_MEAN, local] = cavity_mean
        marginals[_CAVITY_VARIANCE, local] = cavity_variance
        if summary.cavity_mean.size:
            summary.cavity_mean[row], summary.cavity_variance[row] = cavity_mean, cavity_variance
            summary.force[row] = shift - precision * mean
        if rows.count[row] == 1.0:
            log_kept, all_kept = add_log(log_kept, all_kept, kept)
        else:
            log_kept += rows.count[row] * math.log(kept)
    return log_kept + math.log(all_kept)


@inlined
def _tilt_rows(rows: Rows, prior: Prior, user: int, marginals: Floats) -> float:
    """Returns the sum of their log masses."""
    start, total = rows.row_start[user], 0.0
    slots = rows.slot_start[user + 1] - rows.slot_start[user]
    for local in range(rows.row_start[user + 1] - start):
        row, variance = start + local, marginals[_CAVITY_VARIANCE, local]
        if rows.first[row] < slots:  # latents carry their question's noise themselves
            variance += pair_noise(rows, prior, user, row)
        log_mass, marginals[_SLOPE, local], marginals[_CURVATURE, local] = tilt_row(
            rows, prior, user, row, marginals[_CAVITY_MEAN, local], variance
        )
        total += rows.count[row] * log_mass
    return total


@lean
def update_in_parallel(
    rows: Rows,
    sites: Sites,
    prior: Prior,
    effort: Effort,
    summary: Summary,
    user: int,
    marginals: Floats,
    sweep: int,
) -> tuple[float, bool]:
    """Move all of a user's sites at once. Returns their constants in the evidence, and whether
    the user is done.

    One row's divisions wait for each other. In three short loops, the processor overlaps rows.
    """
    start, size = rows.row_start[user], rows.row_start[user + 1] - rows.row_start[user]
    slots = rows.slot_start[user + 1] - rows.slot_start[user]
    damping = sites.damping[user] if effort.sweeps else 0.0
    constants = change = overlap = previous_size = 0.0
    log_kept = _find_cavities(rows, sites, summary, start, size, marginals)
    if not effort.logistic:
        constants = _tilt_rows(rows, prior, user, marginals) - 0.5 * log_kept
    for local in range(size):
        row = start + local
        mean, variance = marginals[_MEAN, local], marginals[_VARIANCE, local]
        precision, shift, count = sites.precision[row], sites.shift[row], rows.count[row]
        if effort.logistic:
            new_precision, constant = _jaakkola(mean, variance)
            new_shift = 0.5
        else:
            cavity_mean, curvature = marginals[_CAVITY_MEAN, local], marginals[_CURVATURE, local]
            gain = 1.0 / (1.0 - curvature * marginals[_CAVITY_VARIANCE, local])
            new_precision = curvature * gain
            new_shift = (marginals[_SLOPE, local] + cavity_mean * curvature) * gain
            constant = 0.5 * (precision * cavity_mean * mean - shift * (cavity_mean + mean))
        constants += count * constant
        # How far the new site would move this marginal, in its own deviations.
        pull = (new_shift - shift - (new_precision - precision) * mean) * math.sqrt(variance)
        change += count * (abs(pull) + 0.5 * abs(new_precision - precision) * variance)
        overlap += count * pull * marginals[_LAST_PULL, local]
        previous_size += count * marginals[_LAST_PULL, local] ** 2
        marginals[_LAST_PULL, local] = pull
        sites.precision[row] += damping * (new_precision - precision)
        sites.shift[row] += damping * (new_shift - shift)
    if sweep > 0 and previous_size > 0.0:
        # Redundant sites overshoot together. The secant between two sweeps gives the step that
        # would have cancelled the pull.
        secant = damping / max(1.0 - overlap / previous_size, 0.93)
        sites.damping[user] = min(max(secant, 0.1), _MOST_DAMPED_STEP)
    summary.change[user] = change / slots
    return constants, summary.change[user] <= effort.tolerance or sweep + 1 >= effort.sweeps


@lean_kernel
def solve_alone(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, users: Integers
) -> None:
    """For pairs that share nothing but their offsets, which is exact in one sweep."""
    for position in range(users.size):
        user = users[position]
        for row in range(rows.row_start[user], rows.row_start[user + 1]):
            noise = pair_noise(rows, prior, user, row)
            log_mass, slope, curvature = tilt_row(rows, prior, user, row, 0.0, noise)
            sites.precision[row], sites.shift[row] = curvature, slope
            summary.log_evidence[user] += rows.count[row] * log_mass
            if summary.cavity_mean.size:
                summary.cavity_mean[row] = summary.cavity_variance[row] = 0.0
                summary.force[row] = slope


@lean_kernel
def interval_terms(low: Floats, high: Floats, out: Floats) -> None:
    """`standard_interval` for each element, into the three lines of `out`."""
    for index in range(low.size):
        out[0, index], out[1, index], out[2, index] = standard_interval(low[index], high[index])
