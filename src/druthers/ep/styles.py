"""Each person's style of answering, and each context's, from what EP's cavities say of it.

A tie width, a stretch and a clarity are factors, whose logarithms have a normal prior with a
learned variance, the `spread`. A few people also stray: all of their utilities have more variance.
"""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from scipy.special import erf

from druthers.core.arrays import Floats
from druthers.core.likelihoods import STRAY, Likelihood
from druthers.ep.compiled import layout
from druthers.ep.shards import Shard
from druthers.ep.solve import CONVERGE, Prior, Setting, padded, solve

if TYPE_CHECKING:
    from druthers.ep.compiled.responses import Responses

_STRAYS = np.array([0.0, 1.0, 4.0, 16.0])  # as multiples of `Likelihood.stray_size`
_MOST = np.log([np.inf, np.inf, 3.0])  # of each factor; with no noise, sites would never settle
_LONGEST_STEP, _FULL_PACE = 0.7, 0.8
_MOST_ROUNDS, _SETTLED = 12, 0.02  # with the population held


class StyleSums(NamedTuple):
    """Weighted sums over people or contexts, for each factor."""

    slope: Floats  # of the evidence in the log spread
    information: Floats  # likewise
    log_gain: Floats  # of the evidence, by integrating the factors out
    promise: Floats  # what the next step would change of the evidence
    excess: Floats  # of the factors over 1, after that step
    leverage: Floats  # how far a step in the common value would lower that

    def common_step(self, before: Floats) -> Floats:
        """The part of everyone's step that is left to the common value, so that they average 1."""
        return np.asarray(before + self.excess / (self.leverage + 1e-9)).clip(-3.0, 3.0)


class Step(NamedTuple):
    """Newton's, for the logarithms of factors. Each array is (people or contexts, factors)."""

    size: Floats
    precision: Floats
    curvature: Floats  # of the evidence alone
    at_one: Floats  # its slope, were the factor 1

    @classmethod
    def of(cls, logarithm: Floats, scores: Floats, spread: Floats, common_step: Floats) -> Self:
        """`scores` is as `Responses.of_contexts`."""
        # The squares miss the curvature of someone who never ties, or never errs.
        curvature = np.maximum(scores[:, 1], np.abs(scores[:, 0]))
        slope = scores[:, 0] - common_step * curvature
        # The likeliest value stands in for the whole posterior, which would let a person of few
        # answers explain each surprise away. So the prior narrows as far as they tell little.
        spread = spread * (1.0 - 1.0 / (1.001 + curvature * spread + logarithm**2))
        precision = curvature + (1.0 + np.abs(logarithm)) / spread
        size = (slope - logarithm / spread) / precision
        size = np.minimum(size, _MOST[: size.shape[1]] - logarithm)
        return cls(size, precision, curvature, slope + curvature * logarithm)

    def sums(
        self, logarithm: Floats, spread: Floats, weight: Floats, share: Floats, bend: Floats
    ) -> StyleSums:
        """Under `share`, erf(bend × factor) is to average what a factor of 1 gives."""
        gain, bent = self.curvature * spread, bend * np.exp(logarithm)
        rise = 2.0 / np.sqrt(np.pi) * bent * np.exp(-np.square(bent))
        determined, fit = gain / (1.0 + gain), spread * self.at_one**2 / (1.0 + gain)
        counted = logarithm * (self.at_one - 0.5 * self.curvature * logarithm)
        return StyleSums(
            0.5 * weight @ (fit / (1.0 + gain) - determined),
            0.5 * weight @ determined**2,
            weight @ (0.5 * (fit - np.log1p(gain)) - counted),
            weight @ (self.curvature * self.size**2),
            share @ (erf(bent) + rise * self.size - erf(bend)),
            share @ (rise * self.curvature / self.precision),
        )


class Strays(NamedTuple):
    """For each person."""

    chance: Floats  # that they stray
    variance: Floats  # more of it
    log_gain: Floats  # of the evidence, by integrating that variance out
    promise: Floats  # as in `StyleSums`

    @classmethod
    def of(cls, now: Floats, rows: layout.Rows, summary: layout.Summary, prior: Likelihood) -> Self:
        """If G has k equal eigenvalues λ, more variance δ adds to a person's evidence
        ½ (g'g δ / (1 + δλ) - k log(1 + δλ))."""
        slots, sums = np.diff(rows.slot_start), np.full((3, len(now)), 1e-12)
        of_slots = summary.slope**2, summary.curvature, summary.curvature**2
        for line, own in zip(sums, of_slots, strict=True):
            line[slots > 0] += np.add.reduceat(own, rows.slot_start[:-1][slots > 0])
        force, trace, squares = sums
        # A row of G sums to zero, so Σⱼ Gᵢⱼ² ≈ Gᵢᵢ² (1 + 1/neighbours).
        neighbours = np.minimum(2.0 * np.diff(rows.row_start) / slots.clip(1), slots - 1).clip(1.0)
        value, share = (1.0 + 1.0 / neighbours) * squares / trace, prior.stray_share
        change = prior.stray_size * _STRAYS[:, None] - now
        gain = np.maximum(1.0 + change * value, 0.05)
        evidence = 0.5 * (force * change / gain - trace / value * np.log(gain))
        evidence += np.log(np.where(_STRAYS, share / (len(_STRAYS) - 1), 1.0 - share))[:, None]
        most = evidence.max(axis=0)
        chances = np.exp(evidence - most)
        chances /= (total := chances.sum(axis=0))
        # In the logarithm, since a small chance of a large variance is not a middling one.
        variance = prior.stray_size * np.expm1(np.log1p(_STRAYS) @ chances)
        promise = (
            0.5 * trace / value * np.log(np.maximum(1.0 + (variance - now) * value, 0.05)) ** 2
        )
        return cls(1.0 - chances[0], variance, most + np.log(total), promise)


class Styles:
    """Those of one shard's people, as they climb."""

    def __init__(self, values: Floats) -> None:
        self.values, self.logarithm = values, np.log(values[:, :STRAY])
        self._pace, self._last = np.full_like(values, _FULL_PACE), np.zeros_like(values)

    def move(self, step: Step, stray_variance: Floats) -> float:
        """Returns how far, at most. A value whose steps reverse slows down."""
        stray = np.log1p(self.values[:, STRAY])
        size = np.column_stack([step.size, np.log1p(stray_variance) - stray])
        faster = np.minimum(1.2 * self._pace, _FULL_PACE)
        self._pace = np.where(size * self._last < 0.0, 0.5 * self._pace, faster)
        self._last = self._pace * size.clip(-_LONGEST_STEP, _LONGEST_STEP)
        self.logarithm = self.logarithm + self._last[:, :STRAY]
        stray = np.expm1(stray + self._last[:, STRAY])
        self.values = np.column_stack([np.exp(self.logarithm), stray])
        return float(np.abs(self._last).max())


def responses_of(
    shard: Shard, prior: layout.Prior, summary: layout.Summary, likelihood: Likelihood
) -> tuple["Responses", Floats]:
    """And each person's scores, for `Step.of`."""
    from druthers.ep.compiled.responses import Responses, add_responses  # which loads Numba

    sizes = len(likelihood.thresholds), shard.covariates.shape[1], len(likelihood.context_styles)
    responses, of_people = Responses.zeros(*sizes), np.zeros((len(shard.users), 2, STRAY))
    contexts, forces = likelihood.contexts_of(shard.situation), 0.0 * summary.copy_curvature
    add_responses(
        shard.rows, prior, summary, shard.covariates, contexts, responses, of_people, forces
    )
    return responses, of_people


def solve_with_styles(
    prior: Prior, shard: Shard, likelihood: Likelihood, setting: Setting
) -> tuple[Floats, layout.Summary]:
    """As `solve`, and learning these people's styles, which it returns too."""
    styles = Styles(prior.style * [1.0, 1.0, 1.0, 0.0])  # a stray would hold itself up
    for _ in range(_MOST_ROUNDS):
        prior = prior.of_people(prior.factor_mean, styles.values)
        summary = solve(prior, shard, likelihood, CONVERGE, setting=setting, cavities=True)
        if not likelihood.style_spreads.size:
            break
        flat = padded(prior, shard, likelihood, setting)
        scores = responses_of(shard, flat, summary, likelihood)[1]
        step = Step.of(styles.logarithm, scores, likelihood.style_spreads, np.zeros(STRAY))
        strays = Strays.of(prior.style[:, STRAY], shard.rows, summary, likelihood)
        if styles.move(step, strays.variance) < _SETTLED:
            break
    return prior.style, summary
