"""The one learner: from parameters to what people are sent, and from their sums to a step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from druthers.core.arrays import Floats, starts
from druthers.core.errors import FitError
from druthers.core.linalg import FEW_ITEMS
from druthers.core.problem import Problem
from druthers.model.backend import Backend
from druthers.model.basis import Basis
from druthers.model.constants import Constants
from druthers.model.data_summary import DataSummary
from druthers.model.exchange import Effects
from druthers.model.optimiser import Assessment, Direction, Parameters, State, has_converged, step
from druthers.model.people import Broadcast, ShardState, Totals
from druthers.model.priors import Given
from druthers.model.scales import Scales
from druthers.model.shared import Block, Itemwise
from druthers.model.solvers import Dense, Joined, Sparse
from druthers.model.styles import StylePriors
from druthers.model.tastes import Assessed, Tastes
from druthers.model.term_scales import Climb, climbed, first_scales, scales_of, strayed
from druthers.model.terms import Term

MOST_PASSES = 300
_LONGEST_SHARPENING = 0.5
_STEP_ERROR = 0.1  # the share that a step's solve may leave; the next pass goes on from there


@dataclass(frozen=True)
class Point:
    """The model at one value of its parameters."""

    parameters: Parameters
    scale: float
    steady: Any  # μ's prior, a `Steady`
    prior: Joined  # θ's
    broadcast: Broadcast

    @property
    def spread(self) -> Any:
        return self.broadcast.spread

    @property
    def mean(self) -> Floats:
        return self.broadcast.effects.mean

    @property
    def steady_mean(self) -> Floats:
        return self.mean[self.prior.spans[0]]


@dataclass(frozen=True)
class Shared:
    """θ's posterior at one pass, item by item."""

    said: Assessed
    itemwise: Itemwise
    variance: Floats  # (effects,)
    climbs: list[Climb]  # of each term
    log_cost: float  # of the terms' strays


@dataclass(frozen=True)
class Pass:
    point: Point
    totals: Totals
    shared: Shared
    log_evidence: float
    parameters: Parameters  # the point's, with those that the pass assigned
    converged: bool


class Learner:
    """The parameter `shared` is θ: μ in units of the scale, and then each term's effects."""

    def __init__(
        self,
        summary: DataSummary,
        basis: Basis,
        tastes: Tastes,
        terms: tuple[Term, ...],
        styles: StylePriors,
        constants: Constants,
    ) -> None:
        self.summary, self.basis, self.tastes, self.terms = summary, basis, tastes, terms
        self.constants, self.scales, self.styles = constants, Scales(summary, constants), styles
        edges = starts(np.array([basis.size, *(term.size for term in terms)])).tolist()
        self.spans, self.size = [slice(*ends) for ends in pairwise(edges)], edges[-1]

    def start(self) -> Parameters:
        start = self.scales.start() | self.styles.start() | self.basis.start() | self.tastes.start()
        for term in self.terms:
            start |= first_scales(term)
        first = (term.first_effects for term in self.terms)
        start["shared"] = np.concatenate([np.zeros(self.basis.size), *first])
        for name in ("shared_variance", "with_level"):
            start[name] = np.zeros(self.size)
        for name in ("level_variance", "level_precision"):
            start[name] = np.zeros(self.basis.size)
        counts = {
            "noise_shares": np.zeros(len(self.terms)),
            "answers": np.array(self.summary.answers),
        }
        return start | counts

    def at(self, x: Parameters) -> Point:
        scale, items = float(np.exp(x["scale"])), self.basis.size
        steady, scales = self.basis.at(x, scale), [scales_of(term, x) for term in self.terms]
        priors = [term.prior(own) for term, own in zip(self.terms, scales, strict=True)]
        as_noise = x["noise_shares"] * np.exp([own[0] for own in scales])
        effects = Effects(
            np.append(scale * x["shared"][:items], x["shared"][items:]),
            x["shared_variance"],
            x["with_level"],
            x["level_precision"],
            np.repeat([0.0, *as_noise], [span.stop - span.start for span in self.spans]),
        )
        spread = self.tastes.at(x, scale, steady, scale**2 * float(np.exp(x["threshold_variance"])))
        # People's whole G is over their slots, so those must be items.
        is_whole = self.tastes.factors > 0 and items <= FEW_ITEMS and not self.summary.teams
        likelihood = self.styles.added_to(self.scales.likelihood(x, scale), x, spread)
        effort = self.tastes.effort
        broadcast = Broadcast(spread, likelihood, effects, is_whole, effort, x["common_step"])
        return Point(x, scale, steady, Joined([steady, *priors], self.spans), broadcast)

    def assess(self, point: Point, totals: Totals, backend: Backend) -> tuple[Assessment, Shared]:
        x, items, lines = point.parameters, self.basis.size, totals.lines
        said = self.tastes.assess(point, totals)
        slope, measured = (lines.slope if lines else said.slope).copy(), said.curvature
        slope[:items] += said.leaning_slope
        if lines:
            measured = measured * lines.curvature[:items] / (lines.blurred + 1e-100)
        pull = point.prior.precision_times(point.mean[:, None])[:, 0]
        terms = zip(self.terms, point.prior.priors[1:], self.spans[1:], strict=True)
        blocks = [Block(*each, lines) for each in terms]
        itemwise = Itemwise(blocks, measured)
        move = self._move(point, totals, backend, said, itemwise, slope - pull)

        # Where effects can stand in for each other, their scales are judged after that move.
        ahead, leaning = point.mean + move * bool(lines), said.leaning_curvature
        if said.softening is not None:
            itemwise = Itemwise(blocks, measured * said.softening)
            leaning = leaning * said.softening
        precision = itemwise.precision + leaning
        steady, directions = point.steady.assessed(ahead[:items], precision, said.kernel)
        shared, assigned = self._assess_terms(
            point, totals, said, itemwise, steady, ahead, directions
        )

        unit = np.append(np.full(items, point.scale), np.ones(self.size - items))
        directions["shared"] = Direction(
            (slope - pull) * unit, move / unit, not self.tastes.is_personal
        )
        force = point.steady.precision_times(ahead[:items, None])[:, 0] if lines else slope[:items]
        of_scale = force @ ahead[:items] - precision @ steady.variance() + said.scale_slope
        if not self.tastes.is_personal:  # the priors on μ's variances are the scale's too
            variances = (own for name, own in directions.items() if name.startswith("mean_"))
            of_scale = 2.0 * sum(float(own.slope[0]) for own in variances)
        of_scale = of_scale if self.tastes.has_scale else None
        directions |= self.scales.directions(x, totals, of_scale, self.tastes.is_personal)
        log_volume = itemwise.log_volume(steady) - (lines.log_volume if lines else 0.0)
        log_cost = said.log_cost + shared.log_cost + 0.5 * float(pull @ point.mean + log_volume)
        evidence = totals.log_evidence - log_cost - self.scales.log_cost(x, totals)
        of_styles = self.styles.assess(x, totals.styles, totals.responses)
        directions |= said.directions | of_styles.directions
        assigned |= said.assigned | of_styles.assigned
        evidence += of_styles.log_evidence
        return Assessment(evidence, directions, assigned, of_styles.other_promise), shared

    def following(self, before: Pass, x: Parameters) -> Parameters:
        """With θ moved as the change in the terms' scales since that pass would move it.

        The variances of effects that count as noise move too, or the two would not add up.
        """
        move, variance = np.zeros(self.size), x["shared_variance"].copy()
        terms = zip(
            self.terms, self.spans[1:], before.shared.climbs, x["noise_shares"], strict=True
        )
        for term, span, climb, noise_share in terms:
            old, new = (own[f"{term.name}.scales"] for own in (before.parameters, x))
            move += climb.follows @ (new - old)
            if noise_share:
                undetermined = (variance[span] / np.exp(old[0])).clip(0.0, 1.0)
                variance[span] /= 1.0 + undetermined * np.expm1(old[0] - new[0])
        move[: self.basis.size] /= before.point.scale
        return x | {"shared": x["shared"] + move, "shared_variance": variance}

    def _move(
        self,
        point: Point,
        totals: Totals,
        backend: Backend,
        said: Assessed,
        itemwise: Itemwise,
        slope: Floats,
    ) -> Floats:
        """Newton's step for θ."""
        items, force = self.basis.size, slope[:, None]
        if said.information.size and not self.terms:
            return Dense(point.prior, said.information).solve(force)[:, 0] / (1.0 + said.leaning**2)
        steady = point.steady.given(itemwise.precision + said.leaning_curvature)
        solve: Callable[[Floats], Floats] = partial(itemwise.solve, steady)
        if totals.lines:
            leaning = np.zeros_like(force)
            leaning[:items, 0] = said.leaning_curvature
            curvature = backend.curvature(None)
            solve = Sparse(point.prior, curvature, solve, _STEP_ERROR, diagonal=leaning).solve
        move = solve(force)[:, 0]
        move[:items] += self.tastes.absorbed_step(point, totals, slope[:items])
        # Sharpness multiplies the rest, so a long step in it leaves what the curvature knows.
        of_sharpness = [move[block.span] for block in itemwise.blocks if block.term.is_sharpness]
        return move / max([1.0, *(np.abs(own).max() / _LONGEST_SHARPENING for own in of_sharpness)])

    def _assess_terms(
        self,
        point: Point,
        totals: Totals,
        said: Assessed,
        itemwise: Itemwise,
        steady: Given,
        effects: Floats,
        directions: dict[str, Direction],
    ) -> tuple[Shared, Parameters]:
        """Adds the directions of their scales, and works out what the next pass is to be sent."""
        x, constants, of_steady = point.parameters, self.constants, steady.variance()
        level_weight = itemwise.precision * (1.0 - itemwise.precision * of_steady)
        variance, sent, with_level = [of_steady], [of_steady], [0.0 * of_steady]
        climbs, noise_shares, log_cost = [], [], 0.0
        for block in itemwise.blocks:
            term, own, scales = block.term, block.integral, scales_of(block.term, x)
            variance.append(block.variance - own.with_level**2 * block.of_items(level_weight))
            of_noise = (
                totals.lines.noise_slope[block.span] @ point.broadcast.effects.as_noise[block.span]
            )
            if (strays := x[f"{term.name}.strays"]).size:
                found = strayed(block, strays, effects, variance[-1], constants.context_width)
                directions[f"{term.name}.strays"] = found.direction
                of_noise, log_cost = of_noise + found.slope, log_cost + found.log_cost
            solve = partial(itemwise.solve, steady)
            climbs.append(climbed(block, scales, effects, level_weight, of_noise, solve, constants))
            directions[f"{term.name}.scales"] = climbs[-1].direction
            weight = block.curvature + 1e-100
            undetermined = np.average(variance[-1], weights=weight) / np.exp(scales[0])
            noise_shares.append(term.noise_share(min(undetermined * block.kept.mean(), 1.0)))
            # What a person's own taste takes up is not noise to them.
            # Of a sharpness, only the part that its answers leave open blurs the consensus.
            sent.append(block.variance * block.kept * (undetermined if term.is_sharpness else 1.0))
            with_level.append(own.with_level * np.sqrt(block.kept))
        unabsorbed = (
            totals.lines.curvature[: self.basis.size] if totals.lines else itemwise.measured
        )
        assigned = {
            "shared_variance": np.concatenate(sent),
            "with_level": np.concatenate(with_level),
            "level_precision": Itemwise(itemwise.blocks, unabsorbed).precision,
            "level_variance": itemwise.level_variance(of_steady) / point.scale**2,
            "noise_shares": np.array(noise_shares),
        }
        return Shared(said, itemwise, np.concatenate(variance), climbs, log_cost), assigned


class Ascent:
    """Makes a problem's passes, within its limit on them, and reports its progress."""

    def __init__(self, problem: Problem, learner: Learner, backend: Backend, made: int = 0) -> None:
        self._problem, self._learner, self._backend, self.passes = problem, learner, backend, made

    @property
    def left(self) -> int:
        return (self._problem.max_passes or MOST_PASSES) - self.passes

    @np.errstate(all="ignore")  # a step too far shows as a promise that is not finite
    def _visit(self, parameters: Parameters) -> tuple[Assessment, Pass | None]:
        point = self._learner.at(parameters)
        totals = self._backend.totals(point.broadcast)
        if not np.isfinite(totals.log_evidence):
            return Assessment(np.nan, {}, {}), None
        found, shared = self._learner.assess(point, totals, self._backend)
        if not np.isfinite(found.promise):
            return found, None
        settled = has_converged(found, self._tolerance(totals), totals.site_change)
        kept = parameters | found.assigned
        return found, Pass(point, totals, shared, found.log_evidence, kept, settled)

    def run(self, start: Parameters, most: int) -> Pass:
        """The last of at most `most` passes."""
        state, tolerance = State.at(start), 0.0
        for remaining in reversed(range(most)):
            found, made = self._visit(state.parameters)
            if made is not None:
                self.passes, tolerance = self.passes + 1, self._tolerance(made.totals)
                self._problem.progress(self.passes, found.log_evidence)
                if self._problem.interrupted() or made.converged or not remaining:
                    return made
            elif state.last is None:
                break
            state = step(state, found, tolerance)
            if state.retreated:
                list(self._backend.map(ShardState.forget))
            elif made is not None and self._learner.terms:
                state = replace(state, parameters=self._learner.following(made, state.parameters))
            del made  # or two passes' arrays would be held at once
        if state.last is not None and (made := self._visit(state.last[0])[1]):
            return replace(made, converged=False)
        raise FitError("The fit broke down numerically. Try --method pooled, or another seed.")

    def _tolerance(self, totals: Totals) -> float:
        """A gain, in nats, that is far below what predictions can show."""
        return max(0.02, 4e-5 * self._learner.tastes.share_of_tolerance * totals.telling_rows)
