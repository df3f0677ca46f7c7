"""What the cavities say about the likelihood's own parameters: thresholds and covariate effects."""

import math
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats
from druthers.ep.compiled.jit import inlined, lean_kernel
from druthers.ep.compiled.layout import Prior, Rows, Summary
from druthers.ep.compiled.sites import pair_noise, standard_interval


class Responses(NamedTuple):
    """Weighted sums over rows."""

    threshold_slope: Floats  # (thresholds,)
    threshold_curvature: Floats  # (thresholds, thresholds)
    effect_slope: Floats  # (covariates,)
    effect_curvature: Floats  # (covariates,) the diagonal
    scale_curvature: Floats  # (1,) of the evidence in the log of the utilities' scale
    precision: Floats  # (3,) of the rows; the part that the noise limits; and times the firmness

    @classmethod
    def zeros(cls, thresholds: int, covariates: int) -> "Responses":
        square = np.zeros((thresholds, thresholds))
        return cls(np.zeros(thresholds), square, *map(np.zeros, (covariates, covariates, 1, 3)))

    @property
    def unlimited_share(self) -> float:
        """The share of the sites' precision that the noise does not limit."""
        return float(1.0 - self.precision[1] / self.precision[0])

    @property
    def firmness(self) -> float:
        """The share of its cavity's variance that a typical row removes: 1 for a measurement."""
        return float(self.precision[2] / self.precision[0])


@inlined
def _add_thresholds(level: int, below: float, above: float, weight: float, out: Responses) -> None:
    """Level 1 lies between -θ₀ and θ₀, and level k between θₖ₋₂ and θₖ₋₁.

    `below` and `above` are the slopes of the row's log mass in its two bounds.
    """
    low, high = max(level - 2, 0), level - 1
    below = -below if level == 1 else below
    out.threshold_slope[low] += weight * below
    out.threshold_curvature[low, low] += weight * below * below
    if high < out.threshold_slope.size:
        out.threshold_slope[high] += weight * above
        out.threshold_curvature[high, high] += weight * above * above
        out.threshold_curvature[low, high] += weight * below * above
        out.threshold_curvature[high, low] += weight * below * above


@lean_kernel
def add_responses(
    rows: Rows, prior: Prior, summary: Summary, covariates: Floats, out: Responses
) -> None:
    """Add every row to `out`. `summary` must hold the cavities."""
    scale_curvature = site_precision = noise_precision = firm_precision = 0.0
    for user in range(rows.weight.size):
        slots = rows.slot_start[user + 1] - rows.slot_start[user]
        for row in range(rows.row_start[user], rows.row_start[user + 1]):
            weight, level = rows.count[row] * rows.weight[user], rows.level[row]
            cavity = summary.cavity_variance[row]
            is_pair = rows.first[row] < slots
            noise = pair_noise(prior, row) if is_pair else 0.0
            scale = 1.0 / math.sqrt(cavity + noise)
            cavity += max(noise - 1.0, 0.0)
            mean = summary.cavity_mean[row] + (prior.offset[row] if prior.offset.size else 0.0)
            low = (prior.bounds[level, 0] - mean) * scale
            high = (prior.bounds[level, 1] - mean) * scale
            _, at_low, at_high = standard_interval(low, high)
            stretch = (high * at_high if high < math.inf else 0.0) - low * at_low
            firmness = min(max((at_low - at_high) ** 2 + stretch, 0.0), 1.0)
            precision = weight * firmness * scale * scale
            if level:
                _add_thresholds(level, -at_low * scale, at_high * scale, weight, out)
            for k in range(covariates.shape[1]):
                out.effect_slope[k] += weight * (at_low - at_high) * scale * covariates[row, k]
                out.effect_curvature[k] += precision * covariates[row, k] ** 2
            scale_curvature += weight * firmness * (low / (1.0 + cavity)) ** 2
            site_precision += precision
            noise_precision += precision / (1.0 + cavity * (1.0 - firmness))
            firm_precision += precision * firmness
    out.scale_curvature[0] += scale_curvature
    out.precision[0] += site_precision
    out.precision[1] += noise_precision
    out.precision[2] += firm_precision
