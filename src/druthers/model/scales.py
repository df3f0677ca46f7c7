"""The overall scale, and the likelihood's parameters: thresholds, and the effects of covariates.

Every steady quantity is a multiple of `scale`. That is redundant, but the evidence is nearly flat
along it, and a step of its own crosses in one pass what would take the others dozens.
"""

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.likelihoods import Likelihood
from druthers.model.constants import Constants
from druthers.model.data_summary import DataSummary
from druthers.model.optimiser import Directions, Parameters, under_prior
from druthers.model.people import Totals

_SITE_LAG = 0.1
_LEAST_NOISE = 0.05**2  # of a chance; about the width of its steps
_Terms = tuple[Floats | float, Floats | float, float, float]


class Scales:
    def __init__(self, summary: DataSummary, constants: Constants) -> None:
        self.summary, self.constants = summary, constants

    def start(self) -> Parameters:
        return {
            "scale": np.zeros(()),
            "gaps": np.full(self.summary.thresholds, np.log(self.constants.threshold_gap)),
            "effects": np.zeros(len(self.summary.lead_size)),
            "threshold_variance": np.zeros(()),
            "chance_noise": np.log(np.array(self.constants.chance_variance)),
        }

    def likelihood(self, x: Parameters, scale: float) -> Likelihood:
        return Likelihood(
            thresholds=scale * np.cumsum(np.exp(x["gaps"])),
            effects=scale * x["effects"] / self.summary.lead_size,
            side_bias=self.summary.sided,
            usual_side=self.summary.usual_side,
            chance_noise=self.summary.chances * float(_LEAST_NOISE + np.exp(x["chance_noise"])),
        )

    def log_cost(self, x: Parameters, totals: Totals) -> float:
        """What integrating the effects out takes from the evidence, so a useless one gains none."""
        width = self.constants.vague_width
        unit = width * np.exp(x["scale"]) / self.summary.lead_size
        volume = np.log1p(totals.responses.effect_curvature * unit**2)
        return 0.5 * float(np.sum(volume + np.square(x["effects"] / width)))

    def directions(
        self, x: Parameters, totals: Totals, scale_slope: float | None, has_prior: bool
    ) -> Directions:
        """`scale_slope` is the part that comes through other parameters; None holds the scale."""
        scale, responses, constants = np.exp(x["scale"]), totals.responses, self.constants
        vague, typical_gap = constants.vague_width, np.log(constants.threshold_gap)
        # The slope and curvature of the evidence; the centre and width of the prior.
        terms: dict[str, _Terms] = {}
        of_scale = 2.0 * totals.threshold_variance_slope
        if totals.latent_thresholds and scale_slope is not None:
            firmness = 0.3 * totals.latent_thresholds + abs(totals.threshold_variance_slope)
            terms["threshold_variance"] = totals.threshold_variance_slope, firmness, 0.0, vague
        if x["gaps"].size:
            gaps = scale * np.exp(x["gaps"])
            above = np.tri(len(gaps)) * gaps  # ∂ thresholds/∂ log gaps
            slope = responses.threshold_slope @ above
            curvature = np.einsum("ik,ij,jk->k", above, responses.threshold_curvature, above)
            terms["gaps"] = slope, curvature + abs(slope), typical_gap, vague
            of_scale += slope.sum()
        if x["effects"].size:
            unit = scale / self.summary.lead_size
            slope, curvature = responses.effect_slope * unit, responses.effect_curvature * unit**2
            terms["effects"] = slope, curvature, 0.0, vague
            of_scale += float(slope @ x["effects"])
        if self.summary.chances:
            unit = -0.5 / (1.0 + _LEAST_NOISE * np.exp(-x["chance_noise"]))  # ∂ log clarity
            slope, curvature = responses.of_chances * [unit, unit**2]
            typical = np.log(constants.chance_variance)
            terms["chance_noise"] = slope, curvature + abs(slope), typical, vague
        if scale_slope is not None:
            # A larger scale is only less noise, which can gain no more than the rows' precision.
            of_scale = min(of_scale + scale_slope, responses.precision[0])
            firmness = responses.scale_curvature[0] + abs(of_scale)
            # Where answers have little noise, sites must follow the scale, and they lag behind it.
            firmness += _SITE_LAG * responses.unlimited_share * totals.lagging_slots
            width = constants.low_scale_width if x["scale"] < 0.0 else vague
            terms["scale"] = of_scale, firmness, 0.0 if has_prior else float(x["scale"]), width
        return {name: under_prior(x[name], *own) for name, own in terms.items()}
