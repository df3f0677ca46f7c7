"""Learning how people and contexts differ in their way of answering. See `ep.styles`."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from druthers.core.arrays import NOTHING, Floats
from druthers.core.likelihoods import CLARITY, ORDINARY, STRAY, Likelihood
from druthers.ep import Rows, Summary
from druthers.ep.compiled.responses import Responses
from druthers.ep.styles import Step, Strays, Styles, StyleSums
from druthers.model.constants import Constants
from druthers.model.data_summary import DataSummary
from druthers.model.optimiser import Assessment, Direction, Parameters, newton, under_prior
from druthers.model.terms import Census

_PRIOR_PEOPLE = 50  # who do not stray
_BEND, _STRAIGHT = 0.7, np.full(2, 1e-3)  # as in `Step.sums`; for people, and for contexts
_NO_SPREAD = 0.01  # a smaller one would change nothing, and take more passes to reach


class OfPeople(NamedTuple):
    """Weighted sums."""

    factors: StyleSums
    people: float
    strays: Any  # how many do
    log_gain: Any  # this and the next are as in `Strays`
    promise: Any


class OwnStyles(Styles):
    """They move as a pass begins, and so with the newest spreads."""

    def __init__(self, rows: Rows) -> None:
        super().__init__(np.tile(ORDINARY, (len(rows.weight), 1)))
        self._weight = rows.weight * (np.diff(rows.row_start) > 0)
        self._common_step = self._scores = self._stray_variance = NOTHING

    def hold_as(self, kind: type) -> None:
        vars(self).update({name: own.astype(kind) for name, own in vars(self).items()})

    def advance(self, likelihood: Likelihood, common_step: Floats) -> None:
        self._common_step = common_step
        if self._scores.size:
            self.move(self._step(self._scores, likelihood), self._stray_variance)

    def _step(self, scores: Floats, likelihood: Likelihood) -> Step:
        return Step.of(self.logarithm, scores, likelihood.style_spreads, self._common_step)

    def assess(
        self, likelihood: Likelihood, rows: Rows, summary: Summary, scores: Floats
    ) -> OfPeople | None:
        if not likelihood.style_spreads.size:
            return None
        strays = Strays.of(self.values[:, STRAY], rows, summary, likelihood)
        self._scores, self._stray_variance = scores, strays.variance
        weight, step = self._weight, self._step(scores, likelihood)
        # So the common tie width, which is anyone new's, gives as many ties as people call.
        of_ties = 0.5 * likelihood.thresholds[:1].sum() / np.sqrt(likelihood.stray_size)
        bend = np.array([of_ties or _BEND, _BEND, _BEND])
        sums = step.sums(self.logarithm, likelihood.style_spreads, weight, weight, bend)
        of_strays = (weight @ own for own in (strays.chance, strays.log_gain, strays.promise))
        return OfPeople(sums, weight.sum(), *of_strays)

    def firmness(self, taste: float) -> float:
        """The sum of the slopes of people's chances at an even match, with this much taste."""
        variance = self.values[:, CLARITY] ** -2 + 2.0 * (self.values[:, STRAY] + taste)
        return float(self._weight @ variance**-0.5)


class StylePriors:
    def __init__(
        self, summary: DataSummary, census: Census, of_people: bool, constants: Constants
    ) -> None:
        self._of_people, self._constants = of_people, constants
        columns = census.telling_contexts() if summary.thresholds else []
        self._shares = {f"styles{column}": census.shares(column) for column in columns}
        self._counts = np.zeros(len(census.circumstances) * bool(columns), np.int64)
        self._counts[columns] = [len(own) for own in self._shares.values()]

    def start(self) -> Parameters:
        typical = np.log(self._constants.style_variance)
        start = {
            "style_spreads": np.full(STRAY, typical),
            "common_step": np.zeros(STRAY),
            "stray_share": np.array(self._constants.stray_share),
        }
        for name, shares in self._shares.items():
            start |= {name: np.zeros((len(shares), 2)), f"{name}.spreads": np.full(2, typical)}
        return start

    def added_to(self, likelihood: Likelihood, x: Parameters, spread: Any) -> Likelihood:
        if self._shares:
            styles = np.exp(np.vstack([x[name] for name in self._shares]))
            likelihood = replace(likelihood, context_styles=styles, context_counts=self._counts)
        if not self._of_people:
            return likelihood
        return replace(
            likelihood,
            style_spreads=np.exp(x["style_spreads"]),
            stray_share=float(x["stray_share"]),
            # Enough to undo the common order, and the usual tastes.
            stray_size=0.5 + spread.population.mean.var() + spread.variance().mean(),
        )

    def assess(self, x: Parameters, people: OfPeople, responses: Responses) -> Assessment:
        """Its evidence is what integrating the styles out adds."""
        directions, assigned, evidence, promise, begin = {}, {}, 0.0, 0.0, 0
        if self._of_people:
            sums, share = people.factors, people.strays / (people.people + _PRIOR_PEOPLE)
            directions["style_spreads"] = self._direction(x["style_spreads"], sums)
            assigned["common_step"] = sums.common_step(x["common_step"])
            assigned["stray_share"] = np.array(max(share, self._constants.stray_share))
            evidence = people.log_gain + sums.log_gain.sum()
            promise = people.promise + sums.promise.sum()
        for name, shares in self._shares.items():
            scores, begin = responses.of_contexts[begin : begin + len(shares)], begin + len(shares)
            spread, common = np.exp(x[f"{name}.spreads"]), np.zeros(2)
            for _ in range(2):  # the second time, without the common step that the first finds
                step = Step.of(x[name], scores, spread, common)
                sums = step.sums(x[name], spread, np.sign(shares), shares, _STRAIGHT)
                common = sums.common_step(common)
            directions[name] = newton(step.size * step.precision, step.precision)
            directions[f"{name}.spreads"] = self._direction(x[f"{name}.spreads"], sums)
            evidence += sums.log_gain.sum()
        return Assessment(evidence, directions, assigned, promise)

    def _direction(self, log_spread: Floats, sums: StyleSums) -> Direction:
        typical, width = np.log(self._constants.style_variance), self._constants.situation_width
        curvature = sums.information + np.abs(sums.slope)
        slope, step, _ = under_prior(log_spread, sums.slope, curvature, typical, width)
        step = np.maximum(step, np.minimum(np.log(_NO_SPREAD) - log_spread, 0.0))
        return Direction(slope * (step != 0.0), step)
