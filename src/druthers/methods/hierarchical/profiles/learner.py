"""The population's m, L and A, and any tie width, by Fisher scoring on the EP evidence.

Σ = LL' has an inverse-Wishart prior around a diagonal D, which has one learned variance for each
attribute and one for its bends. m and A are integrated out by Laplace's method.
"""

from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.coding import Coding
from druthers.core.likelihoods import Likelihood
from druthers.core.part_worths import Coefficients
from druthers.ep import Effort
from druthers.methods.hierarchical.constants import Constants
from druthers.methods.hierarchical.optimiser import (
    Assessment,
    Direction,
    Parameters,
    under_prior,
    variance_direction,
)
from druthers.methods.hierarchical.priors.tastes import TastePrior
from druthers.methods.hierarchical.profiles.people import CodedShard, Gaussian
from druthers.methods.hierarchical.profiles.ties import width_sums

_EFFORT = Effort(sweeps=2, tolerance=0.003)
_NO_SPREAD = 1e-3  # L, when everyone is taken to be the same


class Sums(NamedTuple):
    """Weighted sums over people."""

    log_evidence: float
    site_change: float
    slope: Floats  # a = F'g
    curvature: Floats  # F'GF
    products: Floats  # aa'
    taste_slope: Floats  # φa'
    tie_width: Floats  # see `width_sums`


def sums_of(part: CodedShard, prior: Gaussian, likelihood: Likelihood, features: Floats) -> Sums:
    rows, (loadings, summary) = part.shard.rows, part.solve(prior, likelihood, _EFFORT)
    slopes = part.by_user(loadings * summary.slope[:, None])
    weighted = rows.weight[:, None] * slopes
    loadings *= np.repeat(rows.weight, np.diff(rows.slot_start))[:, None]
    return Sums(
        float(rows.weight @ summary.log_evidence),
        float(rows.weight @ (summary.change - _EFFORT.tolerance).clip(0.0)),
        weighted.sum(axis=0),
        loadings.T @ summary.curved_loadings,
        slopes.T @ weighted,
        features[part.shard.users].T @ weighted,
        width_sums(rows, summary, likelihood) if likelihood.thresholds.size else np.zeros(2),
    )


def score_products(
    part: CodedShard, prior: Gaussian, likelihood: Likelihood, owners: Floats
) -> Floats:
    """Σ ss', where s is a person's slope in m, then in the log of each attribute's spread.

    `owners` is (coefficients, attributes), and marks whose each coefficient is.
    """
    _, summary = part.solve(prior, likelihood, _EFFORT)
    slopes = part.by_user(part.design * summary.slope[:, None])
    expected = part.by_user(part.design * (summary.curved_loadings @ prior.loadings.T))
    of_spread = slopes * (slopes @ prior.loadings @ prior.loadings.T) - expected
    scores = np.hstack([slopes, of_spread @ owners])
    return np.asarray((scores.T * part.shard.rows.weight) @ scores)


class Learner:
    def __init__(
        self, coding: Coding, features: Floats, weight: Floats, constants: Constants, pooled: bool
    ) -> None:
        """`weight` is zero for users who gave no answer."""
        self._is_bend, self._constants, self._pooled = coding.is_bend, constants, pooled
        self._weight, self._people, size = weight, weight.sum(), len(coding.owner)
        self._block = np.unique(2 * coding.owner + coding.is_bend, return_inverse=True)[1]
        self._typical = np.where(coding.is_bend, constants.bend_variance, constants.worth_variance)
        self._strength = constants.wishart_strength * size
        self.owners = (coding.owner[:, None] == np.unique(coding.owner)).astype(np.float64)
        self.tastes = TastePrior(features[:, : 0 if pooled else None], weight, size, constants)

    def start(self, has_ties: bool) -> Parameters:
        spread = np.full_like(self._typical, _NO_SPREAD) if self._pooled else np.sqrt(self._typical)
        bends = np.full(self._block.max() + 1, np.log(self._constants.bend_variance))
        own = {"mean": np.zeros(len(spread)), "loadings": np.diag(spread), "bends": bends}
        of_ties = {"tie_width": np.log([self._constants.threshold_gap])} if has_ties else {}
        return own | of_ties | self.tastes.start

    def likelihood(self, x: Parameters, sums: Sums | None = None) -> Likelihood:
        """With `sums`, it also says how sure the tie width is."""
        width = np.exp(x.get("tie_width", np.empty(0)))
        if sums is None:
            return Likelihood(thresholds=width)
        precision = sums.tie_width[1] + self._constants.vague_width**-2
        return Likelihood(thresholds=width, threshold_deviations=width / np.sqrt(precision))

    def prior(self, x: Parameters) -> Gaussian:
        return Gaussian(x["mean"], x["loadings"], self.tastes.features @ x["taste_weights"])

    def _mean_variance(self, x: Parameters) -> Floats:
        """Of m's prior. A number bends only as far as the evidence asks."""
        bends = np.exp(x["bends"])[self._block]
        return np.where(self._is_bend, bends, self._constants.vague_width**2)

    def _mean_covariance(self, x: Parameters, sums: Sums) -> Floats:
        """Of m's posterior, whitened."""
        of_prior = (x["loadings"].T / self._mean_variance(x)) @ x["loadings"]
        return np.asarray(np.linalg.inv(0.5 * (sums.curvature + sums.curvature.T) + of_prior))

    def assess(self, x: Parameters, sums: Sums) -> Assessment:
        mean, loadings, variance = x["mean"], x["loadings"], self._mean_variance(x)
        covariance = self._mean_covariance(x, sums)
        slope = np.linalg.solve(loadings.T, sums.slope) - mean / variance
        unwhitened = loadings @ covariance @ loadings.T
        fit = np.bincount(self._block, self._is_bend * mean**2 / variance).astype(float)
        determined = self._is_bend * (1.0 - np.diag(unwhitened) / variance)
        freedom = np.bincount(self._block, determined).astype(float)
        typical, width = np.log(self._constants.bend_variance), self._constants.vague_width
        directions, cost = self.tastes.assess(x, sums.taste_slope, sums.curvature)
        directions["mean"] = Direction(slope, unwhitened @ slope)
        directions["bends"] = variance_direction(x["bends"], fit, freedom, typical, width)
        if "tie_width" in x:
            usual, (of_width, information) = np.log(self._constants.threshold_gap), sums.tie_width
            directions["tie_width"] = under_prior(
                x["tie_width"], of_width, information, usual, width
            )
        if not self._pooled:
            directions["loadings"] = self._spread_direction(loadings, sums, covariance)
        cost += 0.5 * (mean @ (mean / variance) + np.log(variance).sum())
        cost -= 0.5 * np.linalg.slogdet(unwhitened)[1]
        return Assessment(sums.log_evidence - cost, directions, {})

    def _spread_direction(self, loadings: Floats, sums: Sums, of_mean: Floats) -> Direction:
        """For Σ = L exp(S) L', the slope in S is ½ Σ (aa' - C), and the curvature ½ Σ C ⊗ C."""
        people, strength, inverse = self._people, self._strength, np.linalg.inv(loadings)
        # D is the likeliest for this Σ, as if one more person had the typical variances.
        precision = np.bincount(self._block, np.square(inverse).sum(axis=0))[self._block]
        count = np.bincount(self._block)[self._block]
        centre = (strength * count + 1.0) / (strength * precision + 1.0 / self._typical)
        slope = sums.products - np.outer(sums.slope, sums.slope) / people - sums.curvature
        slope += sums.curvature @ of_mean @ sums.curvature / people  # what m has used up
        slope += strength * ((inverse * centre) @ inverse.T - np.eye(len(centre)))
        axes, firmness = self._spread_curvature(sums)
        turned = axes.T @ slope @ axes
        guard = 0.5 * np.abs(np.diag(turned))  # far from the peak, Fisher's curvature is too low
        growth, turn = np.linalg.eigh(turned / (firmness + guard + guard[:, None]))
        turn = axes @ turn
        step = loadings @ (turn * np.expm1(0.5 * growth.clip(-1.0, 1.0))) @ turn.T
        return Direction(inverse.T @ slope, step)

    def _spread_curvature(self, sums: Sums) -> tuple[Floats, Floats]:
        """The axes of the mean C, and in them the precision of each off-diagonal entry of S."""
        certainty, axes = np.linalg.eigh(sums.curvature / self._people)
        return axes, self._people * np.outer(certainty, certainty).clip(0.0) + self._strength

    def population(self, x: Parameters, sums: Sums, scores: Floats) -> Coefficients:
        """`scores` is the sum of `score_products`.

        A choice shows a part-worth mostly in relation to its spread between people, so the two are
        unsure together. How they move together is read from a regression of people's scores.
        """
        loadings, size, weight = x["loadings"], len(x["mean"]), self._weight
        centres = self.prior(x).centres
        between = (centres.T * weight) @ centres / self._people
        covariance = self._mean_covariance(x, sums) + between / self._people
        of_mean = scores[:size, :size] + np.diag(1.0 / self._mean_variance(x))
        pull = np.linalg.solve(of_mean, scores[:size, size:])
        precision = scores[size:, size:] - scores[size:, :size] @ pull
        precision += np.eye(len(precision)) / self._constants.spread_width**2
        spread = np.linalg.cholesky(np.linalg.inv(precision)) * (not self._pooled)
        axes, firmness = self._spread_curvature(sums)
        uneven = np.sqrt(weight @ weight / self._people)  # weights count for less than frequencies
        return Coefficients(
            x["mean"],
            loadings @ np.linalg.cholesky(np.eye(size) + between),
            uneven * np.hstack([loadings @ np.linalg.cholesky(covariance), -pull @ spread]),
            uneven * np.hstack([np.zeros((size, size)), self.owners @ spread]),
            loadings @ axes,
            uneven * (not self._pooled) * (1.0 - np.eye(size)) / np.sqrt(firmness),
        )
