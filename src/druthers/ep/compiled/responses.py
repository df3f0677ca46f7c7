"""What the cavities say about the likelihood's own parameters: thresholds, effects and styles."""

import math
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.jit import inlined, lean_kernel
from druthers.ep.compiled.layout import CLARITY, STRETCH, THRESHOLD, TIE, Prior, Rows, Summary
from druthers.ep.compiled.sites import (
    own_noise,
    pair_noise,
    row_bounds,
    row_factor,
    standard_interval,
)

# On average, of a person's answers. More are copies, and would make each style infinitely sure.
_MOST_REPEATS = 20.0


class Responses(NamedTuple):
    """Weighted sums over rows."""

    threshold_slope: Floats  # (thresholds,)
    threshold_curvature: Floats  # (thresholds, thresholds)
    effect_slope: Floats  # (covariates,)
    effect_curvature: Floats  # (covariates,) the diagonal
    scale_curvature: Floats  # (1,) of the evidence in the log of the utilities' scale
    precision: Floats  # (3,) of the rows; the part that the noise limits; and times the firmness
    of_chances: Floats  # (2,) the slope and curvature in the log of their clarity
    of_contexts: Floats  # (contexts + 1, 2, 2) likewise, of each one's tie width and stretch

    @classmethod
    def zeros(cls, thresholds: int, covariates: int, contexts: int) -> "Responses":
        square, of_contexts = np.zeros((thresholds, thresholds)), np.zeros((contexts + 1, 2, 2))
        vectors = map(np.zeros, (covariates, covariates, 1, 3, 2))
        return cls._make([np.zeros(thresholds), square, *vectors, of_contexts])

    @property
    def unlimited_share(self) -> float:
        """The share of the sites' precision that the noise does not limit."""
        return float(1.0 - self.precision[1] / self.precision[0])

    @property
    def firmness(self) -> float:
        """The share of its cavity's variance that a typical row removes: 1 for a measurement."""
        return float(self.precision[2] / self.precision[0])


@inlined
def _add_score(sums: Floats, at: int, factor: int, count: float, score: float) -> None:
    sums[at, 0, factor] += count * score
    sums[at, 1, factor] += count * score * score


@inlined
def _add_thresholds(
    level: int, below: float, above: float, tie: float, stretch: float, weight: float,
    out: Responses,
) -> None:  # fmt: skip
    """Level k lies between θₖ₋₂ and θₖ₋₁, each of which counts as tie·θ₀ + stretch·(θ - θ₀).

    `below` and `above` are the slopes of the row's log mass in those two.
    """
    places = 0, max(level - 2, 0), min(level, out.threshold_slope.size) - 1
    slopes = (tie - stretch) * (below + above), stretch * below, stretch * above
    for i in range(3):
        out.threshold_slope[places[i]] += weight * slopes[i]
        for j in range(3):
            out.threshold_curvature[places[i], places[j]] += weight * slopes[i] * slopes[j]


@lean_kernel
def add_responses(
    rows: Rows,
    prior: Prior,
    summary: Summary,
    covariates: Floats,
    contexts: Integers,
    out: Responses,
    of_people: Floats,
    forces: Floats,
) -> None:
    """Add every row to `out`, and to `of_people`, which is (users, 2, 3) like `of_contexts`.

    `summary` must hold the cavities. `forces` is zeros, one for each latent.
    """
    scale_curvature = site_precision = noise_precision = firm_precision = 0.0
    for user in range(rows.weight.size):
        slots = rows.slot_start[user + 1] - rows.slot_start[user]
        begin, end, answers = rows.row_start[user], rows.row_start[user + 1], 1e-9
        for row in range(begin, end):
            answers += rows.count[row]
        counted = min(1.0, _MOST_REPEATS * (end - begin) / answers)
        for row in range(begin, end):
            count, level = counted * rows.count[row], rows.level[row]
            weight, cavity = rows.count[row] * rows.weight[user], summary.cavity_variance[row]
            is_pair, own = rows.first[row] < slots, own_noise(prior, user, level)
            noise = pair_noise(rows, prior, user, row) if is_pair else 0.0
            scale = 1.0 / math.sqrt(cavity + noise)
            mean = summary.cavity_mean[row] + (prior.offset[row] if prior.offset.size else 0.0)
            bottom, top = row_bounds(rows, prior, user, row)
            low, high = (bottom - mean) * scale, (top - mean) * scale
            _, at_low, at_high = standard_interval(low, high)
            widening = (high * at_high if high < math.inf else 0.0) - low * at_low
            firmness = min(max((at_low - at_high) ** 2 + widening, 0.0), 1.0)
            precision = weight * firmness * scale * scale
            if is_pair:
                score = own * widening * scale * scale
                # Rows that are in each other's cavities have scores that go together.
                square = score**2 / math.sqrt(max(1.0 - firmness * cavity * scale**2, 0.01))
                of_people[user, 0, CLARITY] += count * score
                of_people[user, 1, CLARITY] += count * square
                if level < 0:
                    out.of_chances[0] += weight * score
                    out.of_chances[1] += weight * square
            else:
                forces[rows.latent_start[user] + rows.first[row] - slots] += summary.force[row]
                forces[rows.latent_start[user] + rows.second[row] - slots] -= summary.force[row]
            if level > 0:
                below, above = (at_low if level == 1 else -at_low) * scale, at_high * scale
                tie = row_factor(prior, user, row, TIE)
                stretch = row_factor(prior, user, row, STRETCH)
                _add_thresholds(level, below, above, tie, stretch, weight, out)
                width = tie * prior.bounds[1, 1]
                of_tie, of_stretch = width * (below + above), below * (abs(bottom) - width)
                of_stretch += above * (top - width) if top < math.inf else 0.0
                _add_score(of_people, user, TIE, count, of_tie)
                _add_score(of_people, user, STRETCH, count, of_stretch)
                for k in range(contexts.shape[1]):
                    _add_score(out.of_contexts, contexts[row, k], TIE, weight, of_tie)
                    _add_score(out.of_contexts, contexts[row, k], STRETCH, weight, of_stretch)
            for k in range(covariates.shape[1]):
                out.effect_slope[k] += weight * (at_low - at_high) * scale * covariates[row, k]
                out.effect_curvature[k] += precision * covariates[row, k] ** 2
            cavity = (cavity + max(noise - own, 0.0)) / own
            # The bounds of a chance do not grow with the scale.
            lever = mean * scale if level < 0 else low / (1.0 + cavity)
            scale_curvature += weight * firmness * lever**2
            site_precision += precision
            noise_precision += precision / (1.0 + cavity * (1.0 - firmness))
            firm_precision += precision * firmness
        copies = min(rows.latent_start[user + 1], summary.copy_curvature.size)
        for copy in range(rows.latent_start[user], copies):
            if rows.latent_slot[copy] != THRESHOLD:
                noise, curvature = 0.5 * own_noise(prior, user, 0), summary.copy_curvature[copy]
                score = noise * (curvature - forces[copy] ** 2)
                _add_score(of_people, user, CLARITY, 1.0, score)
    out.scale_curvature[0] += scale_curvature
    out.precision[0] += site_precision
    out.precision[1] += noise_precision
    out.precision[2] += firm_precision
