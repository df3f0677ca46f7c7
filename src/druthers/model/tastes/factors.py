"""People differ by a few factors V, by their own weights on the items' basis, and item by item.

Each column of V is integrated out by Laplace's method with diagonal curvature. Two parameters are
assigned by each pass, not climbed: V's posterior `factor_variance`, and `leverage_boost`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import mirror, squares, symmetric_root
from druthers.core.posterior import Population, Posterior
from druthers.ep import Effort, Prior, Summary
from druthers.ep.compiled import layout
from druthers.ep.compiled.sums import Doubt, Sums, add_up
from druthers.model.backend import Backend, Outcome
from druthers.model.basis import KernelPull
from druthers.model.basis.content import leading
from druthers.model.basis.features import (
    Columns,
    ItemCovariance,
    ItemMeans,
    Items,
    Measured,
    variance_directions,
)
from druthers.model.data_summary import DataSummary
from druthers.model.learner import Ascent, Pass, Point
from druthers.model.optimiser import (
    Direction,
    Directions,
    Parameters,
    newton,
    under_prior,
    variance_direction,
)
from druthers.model.people import ShardState, Totals
from druthers.model.tastes import Assessed, Means, Revision, Tastes
from druthers.model.tastes.first_factors import with_first_factors
from druthers.model.tastes.user_features import TastePrior

# Fisher's curvature for V vanishes at V = 0, so steps are guarded by this share of EM's.
_GUARD = 0.3
_LEAST_RESIDUAL = 1e-5
_MOST_KINDS = 32
_COMMON_SHARE = 0.8  # of a factor's mean square, past which people do not differ in it
_FEW_ITEMS, _MANY_ITEMS = 128, 5000  # with embeddings
# The sites of many sets or ratings keep up with the passes, at about one sweep each. Those of
# pairs with little noise do not, and a small fit would stop before they had.
_QUICK_EFFORT, _QUICK_FROM_ANSWERS = Effort(sweeps=3, tolerance=0.03), 100_000
_QUICK_TOLERANCE = 0.5  # at the usual one, their weak factors are still growing
_BY_ITEM = Sums._fields[:7]


class FactorSums(NamedTuple):
    sums: Sums
    taste_weight_slope: Floats  # (user features, factors)


@dataclass(frozen=True)
class FactorSpread:
    population: Prior  # without the users' factor means
    doubt: Doubt
    taste_weights: Floats  # (user features, factors) A

    def variance(self) -> Floats:
        return self.population.residual + squares(self.population.loadings)

    def factor_mean(self, state: ShardState) -> Floats:
        """(users, factors): each user's prior mean of u."""
        return state.features @ self.taste_weights - state.tastes.reaction

    def prior(self, state: ShardState) -> Prior:
        prior = self.population if state.makeup is None else self.population.of_sums(state.makeup)
        return prior.of_people(self.factor_mean(state), state.styles.values)

    def sums(self, state: ShardState, prior: layout.Prior, summary: Summary) -> FactorSums:
        rows, makeup, doubt = state.engine.rows, state.makeup, self.doubt
        items, rank = prior.loadings.shape
        sums = Sums.zeros(items, rank, doubt.factors.shape[1])
        if makeup is not None:
            doubt = doubt._replace(mean=makeup @ doubt.mean, factors=makeup @ doubt.factors)
        # A row of G sums to zero, so Σⱼ Gᵢⱼ² ≈ Gᵢᵢ² (1 + 1/neighbours).
        spread = 1.0 + np.divide(1.0, state.neighbours, dtype=np.float64)
        if doubt.leaning or prior.factor_mean.any() or prior.loadings.any():
            add_up(rows, prior, summary, spread, doubt, state.tastes, sums)
        else:  # as at the start of a fit. Every sum over factors stays zero, so none is made
            by_user, by_item = np.empty((len(rows.weight), 0)), np.empty((items, 0))
            prior = prior._replace(loadings=by_item, factor_mean=by_user)
            narrow = sums._replace(loading_slope=by_item, factor_curvature=by_item)
            tastes = state.tastes._replace(mean=by_user, reaction=by_user)
            doubt = doubt._replace(factors=by_item)
            add_up(rows, prior, summary, spread, doubt, tastes, narrow)
        if makeup is not None:
            sums = sums._replace(**{name: makeup.T @ getattr(sums, name) for name in _BY_ITEM})
        surprise = state.tastes.mean - state.features @ self.taste_weights
        return FactorSums(sums, (state.features.T * rows.weight) @ surprise)


class Factors(Tastes):
    def __init__(self, summary: DataSummary, items: Items, user_features: Floats) -> None:
        self.summary, self.constants = summary, (constants := items.constants)
        self._items = items
        # Each column of the basis slows every person's solve, so only the leading ones are kept.
        is_few = items.size <= _FEW_ITEMS
        most = constants.components_of_few_items if is_few else constants.taste_components
        self._content = leading(items.content, most)
        # A factor has a number for each item. Among so many, the components carry most of a taste.
        halved = items.content.size > 0 and items.size > _MANY_ITEMS
        factors = min(constants.most_factors // (1 + halved), items.size - 1)
        self.factors = factors + -factors % 4  # kernels take them four at a time
        self.rank = self.factors + len(items.inducing) + self._content.shape[1]
        self._of_users = TastePrior(user_features, summary.weight, self.factors, constants)
        self.features = self._of_users.features
        if summary.answers > max(_QUICK_FROM_ANSWERS, 10 * summary.pairs):
            self.effort, self.share_of_tolerance = _QUICK_EFFORT, _QUICK_TOLERANCE

    def start(self) -> Parameters:
        shape, constants = (self.summary.items, self.factors), self.constants
        typical = np.full(self.factors, np.log(constants.factor_variance))
        return self._of_users.start | {
            "factors": np.zeros(shape),
            "factor_smooth": typical,
            "factor_rough": typical,
            "factor_variance": np.zeros(shape),
            "leaning": np.zeros(()),
            "residual": np.log(np.array(0.3)),
            "kernel": np.log(np.array(0.2)),
            "item_residual": np.zeros(shape[0]),
            "item_width": np.log(np.array(constants.item_width**2)),
            "leverage_boost": np.ones(()),
        }

    def started(self, start: Parameters, backend: Backend, ascent: Ascent) -> Parameters:
        return with_first_factors(start, self.summary, backend, ascent)

    def _basis(self, steady: ItemMeans) -> Floats:
        return np.hstack([steady.kernel_columns, self._content])

    def _loadings(self, x: Parameters) -> Floats:
        """V. People differ in how sharply they see the common order, so V₀ leans along μ."""
        loadings = x["factors"].copy()
        loadings[:, 0] += x["leaning"] * x["shared"][: len(loadings)]
        return loadings

    def at(
        self, x: Parameters, scale: float, steady: ItemMeans, threshold_variance: float
    ) -> FactorSpread:
        own = np.exp(0.5 * x["kernel"]) * self._basis(steady)
        prior = Prior(
            scale * x["shared"][: len(own)],
            scale * np.hstack([self._loadings(x), own]),
            max(scale**2 * np.exp(x["residual"]), _LEAST_RESIDUAL) * np.exp(x["item_residual"]),
            threshold_variance=threshold_variance,
        )
        doubt = Doubt(
            scale**2 * x["level_variance"],
            scale**2 * x["factor_variance"],
            float(x["leaning"]),
            float(self.constants.reaction),
            self.constants.leverage * float(x["leverage_boost"]),
        )
        return FactorSpread(prior, doubt, x["taste_weights"])

    def assess(self, point: Point, totals: Totals) -> Assessed:
        x, scale, (sums, taste_weight_slope) = point.parameters, point.scale, totals.tastes
        slope = scale * sums.loading_slope[:, : self.factors]
        curvature, leaning = scale**2 * sums.factor_curvature, float(x["leaning"])
        basis, width = Columns(self._basis(point.steady)), self.constants.vague_width
        prior = ItemCovariance(basis, np.exp(x["factor_smooth"]), np.exp(x["factor_rough"]))
        measured = Measured(prior, curvature)
        found = measured.integral(x["factors"], point.steady.kernel_columns.shape[1])
        freedom = float(found.smooth[1].sum() + found.rough[1].sum())
        variance = measured.variance.copy()
        variance[:, 0] += leaning**2 * x["level_variance"]

        of_users, log_cost = self._of_users.assess(
            x, taste_weight_slope, sums.factor_gram, sums.reaction_curvature
        )
        log_cost += 0.5 * (found.smooth[0].sum() + found.rough[0].sum() + measured.log_volume)
        of_own, own_slope, kernel = self._own_variances(point, sums, found.pull)
        typical, has_basis = np.log(self.constants.factor_variance), bool(basis.matrix.size)
        directions = {
            **variance_directions(x, "factor", found, has_basis, typical, width),
            **of_users,
            **of_own,
            "factors": self._factor_direction(point, sums, prior, slope),
            "leaning": self._leaning_direction(point, totals, slope[:, 0]),
        }
        of_mean = sums.curvature + leaning**2 * sums.factor_curvature[:, 0]
        softening = self._softening(point, totals, of_mean)
        of_mean_freedom = float(of_mean * softening @ point.spread.doubt.mean)
        boost = self._leverage_boost(point, totals, freedom + of_mean_freedom)
        return Assessed(
            sums.slope,
            sums.curvature,
            directions,
            {"factor_variance": variance, "leverage_boost": boost},
            mirror(totals.information),
            log_cost - sums.reaction_cost[0],
            float(np.vdot(slope, x["factors"])) - freedom + 2.0 * own_slope,
            kernel,
            leaning,
            leaning * sums.loading_slope[:, 0],
            leaning**2 * sums.factor_curvature[:, 0],
            softening,
        )

    def _softening(self, point: Point, totals: Totals, curvature: Floats) -> Floats:
        """μ's curvature H, averaged over its own uncertainty Ψ and not taken at its mode.

        A row whose firmness is f holds μ as a wall of precision G/f, which Ψ blurs: to first order
        H falls by Ψ Σ G²/f. Without this, few answers an item are read as "items hardly differ".
        """
        blur = point.spread.doubt.mean * totals.tastes.sums.squared_curvature
        blur *= self.constants.softening / totals.responses.firmness
        return np.asarray(curvature / (curvature + blur + 1e-100))

    def _leverage_boost(self, point: Point, totals: Totals, freedom: float) -> Floats:
        """Count what μ and V have used up in full, although the sums hold the sites fixed.

        The part of G that Σ does not limit is limited by the sites, and of that only the noise's
        share stays put when Σ grows. Counting more than that would let the scale drift upward
        wherever the answers hardly tell noise from taste.
        """
        sums, boost = totals.tastes.sums, point.parameters["leverage_boost"]
        used = point.spread.population.residual @ sums.used_curvature + sums.used_certainty[0]
        counted = used / boost / max(freedom, 1e-9)
        if not counted > 0.0:
            return boost
        full = 1.0 + (1.0 - counted) * totals.responses.unlimited_share / counted
        return np.array(min(full, 1.0 / counted, self.constants.most_leverage_boost))

    def _own_variances(
        self, point: Point, sums: Sums, of_factors: KernelPull
    ) -> tuple[Directions, float, KernelPull]:
        """Of each person's residuals and weights on the basis: the directions, the slope in the
        log of them all, and what these and the factors say of the kernel."""
        x, prior, width = point.parameters, point.spread.population, self.constants.vague_width
        slope = 0.5 * prior.residual * (sums.squared_slope - sums.curvature + sums.used_curvature)
        fisher = 0.5 * prior.residual**2 * sums.squared_curvature
        curvature = fisher + np.maximum(slope, 0.0)
        # Some items divide people more than others, by a spread that is learned too.
        strays, spread = x["item_residual"], np.exp(x["item_width"])
        freedom, typical = (fisher / (fisher + 1.0 / spread)).sum(), self.constants.item_width**2
        directions = {
            "residual": under_prior(x["residual"], slope.sum(), curvature.sum(), 0.0, width),
            "item_residual": newton(slope - strays / spread, curvature + 1.0 / spread),
            "item_width": variance_direction(
                x["item_width"], strays @ strays / spread, freedom, np.log(typical), 1.0
            ),
        }
        basis = slice(self.factors, prior.loadings.shape[1])
        if not (loadings := prior.loadings[:, basis]).size:
            return directions, slope.sum(), of_factors
        of_basis = 0.5 * float(np.vdot(sums.loading_slope[:, basis], loadings))
        firmness = sums.certainty[1, basis].sum() + abs(of_basis)
        directions["kernel"] = under_prior(x["kernel"], of_basis, firmness, 0.0, width)
        in_kernel = sums.loading_slope[:, basis][:, : of_factors.slope.shape[1]]
        pull = of_factors.slope + point.scale * np.exp(0.5 * x["kernel"]) * in_kernel
        return (
            directions,
            slope.sum() + of_basis,
            KernelPull(pull, of_factors.firmness + firmness / 4),
        )

    def _leaning_direction(self, point: Point, totals: Totals, slope: Floats) -> Direction:
        x, sums, mean = point.parameters, totals.tastes.sums, point.steady_mean
        of_factor = sums.factor_curvature[:, 0]
        of_mean = sums.curvature + x["leaning"] ** 2 * of_factor
        stiffness = np.square(mean) @ (of_factor + _GUARD * of_mean)
        if totals.information.size:  # the diagonal overstates how firmly a smooth μ is seen
            stiffness *= mean @ mirror(totals.information) @ mean / (mean**2 @ of_mean + 1e-9)
        # Leaning makes μ's curvature grow, which costs evidence as a prior on the leaning would.
        precision = point.spread.doubt.mean @ of_factor + self.constants.leaning_width**-2
        return newton(mean @ slope / point.scale - precision * x["leaning"], stiffness + precision)

    def _factor_direction(
        self, point: Point, sums: Sums, prior: ItemCovariance, slope: Floats
    ) -> Direction:
        x, certainty = point.parameters, sums.certainty[0, : self.factors]
        guard = _GUARD * (1.0 - certainty / self.summary.weight.sum())
        of_mean = sums.curvature + x["leaning"] ** 2 * sums.factor_curvature[:, 0]
        curvature = point.scale**2 * (sums.factor_curvature + guard * of_mean[:, None])
        slope = slope - prior.precision_times(x["factors"])
        coarse = sums.mixing_curvature * (1.0 + np.eye(self.factors)) + certainty[:, None] * guard
        step = self._within_factors(x, sums, slope, curvature, coarse, prior.rough)
        return Direction(slope, step + Measured(prior, curvature).solve(slope))

    def _within_factors(
        self,
        x: Parameters,
        sums: Sums,
        slope: Floats,
        diagonal: Floats,
        coarse: Floats,
        rough: Floats,
    ) -> Floats:
        """Along V itself people's factors absorb a change, so the evidence is far flatter than the
        diagonal says. This second step, within the span of V, makes up the difference."""
        factors = self._loadings(x)
        from_prior = squares(factors.T)[:, None] / rough
        coarse, fine = coarse + from_prior, np.square(factors).T @ diagonal + from_prior
        share = (1.0 - coarse / (fine + 1e-9)).clip(0.0)
        # Fading factors turn to the same direction, and must not each take the whole step along it.
        length = np.sqrt(np.abs(np.diag(sums.factor_gram))) + 1e-100
        overlap = np.abs(sums.factor_gram / length / length[:, None]).sum(axis=1).clip(1.0)
        return np.asarray(factors @ (factors.T @ slope * share / (coarse + 1.0) / overlap[:, None]))

    def absorbed_step(self, point: Point, totals: Totals, slope: Floats) -> Floats:
        x, sums, scale = point.parameters, totals.tastes.sums, point.scale
        diagonal = scale**2 * (sums.curvature + x["leaning"] ** 2 * sums.factor_curvature[:, 0])
        coarse, rough = sums.certainty[0, : self.factors, None], np.exp(x["mean_rough"])
        step = self._within_factors(
            x, sums, scale * slope[:, None], diagonal[:, None], coarse, rough
        )
        return np.asarray(scale * step[:, 0])

    def revised(self, last: Pass, backend: Backend) -> Revision | None:
        """A new climb from V = 0, where it stays, if V has taken the place of μ.

        With a few people and a few answers for each of many items, V can fit the answers by heart.
        Everyone then has the same far-fetched taste, and μ is left flat or even reversed.
        """
        mean, square = backend.sum(_moments) / self.summary.weight.sum()
        is_common = mean**2 > np.maximum(1.0, _COMMON_SHARE * square)
        people = last.point.spread.population
        common = people.loadings[:, : self.factors] @ (mean * is_common)
        if common.var() <= (1.0 - _COMMON_SHARE) * people.mean.var():
            return None
        return Revision(self._items, self, {"shared": np.zeros_like(people.mean)})

    def more_root(self, last: Pass, precision: Callable[[Floats], Floats] | None) -> Floats:
        """Scores rest on μ over the spread between people, whose log has a variance of about
        1 / (2 Σ tr (GΣ)²). That is put on μ's length."""
        sums, prior = last.totals.tastes.sums, last.point.spread.population
        personal = 2.0 * last.point.spread.variance().mean()
        seen = prior.residual**2 @ sums.squared_curvature + sums.certainty[1].sum()
        deviation = personal / (1.0 + personal) / np.sqrt(2.0 * seen + 4.0)
        columns = deviation * (prior.mean - prior.mean.mean())[:, None]
        if precision is None:
            return np.asarray(columns)
        # A sparse G cannot see that people's factors absorb a shift along V.
        factors, of_mean = np.array(prior.loadings[:, : self.factors]), last.point.steady
        true = sums.certainty[0, : self.factors] + (factors * of_mean.precision_times(factors)).sum(
            0
        )
        assumed = (factors * precision(factors)).sum(axis=0)
        missed = (1.0 / (true + 1e-12) - 1.0 / (assumed + 1e-12)).clip(0.0, 1.0)
        return np.hstack([columns, factors * np.sqrt(missed)])

    def posterior(
        self, last: Pass, backend: Backend, likelihood: Likelihood, means: Means
    ) -> tuple[Posterior, Floats]:
        spread = last.point.spread
        taste = spread.variance().mean()
        firmness, *squared = backend.sum(_habits, taste) / self.summary.weight.sum()
        # Someone new has an ordinary style, and so needs more variance to be only as firm.
        usual, more = np.array(squared), max(0.5 * (firmness**-2 - 1.0) - taste, 0.0)
        population = self._population(spread, usual, means.steady[:, 1:])
        population = replace(population, residual=population.residual + more)
        outcome = Outcome(population, likelihood, last.parameters, spread, usual)
        return backend.posterior(outcome), means.steady

    def _population(self, spread: FactorSpread, taste_squares: Floats, root: Floats) -> Population:
        weight, people = self.summary.weight, spread.population
        residual = people.residual + spread.doubt.factors @ taste_squares
        if not self.features.size:
            return Population.of_one_kind(people.mean, root, people.loadings, residual)
        answered = weight > 0.0
        shares = weight[answered] / weight.sum()
        centres = np.zeros((len(shares), people.loadings.shape[1]))
        centres[:, : self.factors] = self.features[answered] @ spread.taste_weights
        # One projection tells kinds of people apart, and is far quicker to sort than whole rows.
        projection = centres.sum(axis=1).round(9)
        _, first, kind = np.unique(projection, return_index=True, return_inverse=True)
        loadings = people.loadings
        if len(first) <= _MOST_KINDS:
            centres, shares = centres[first], np.bincount(kind, shares)
        else:  # so many kinds are as good as a Gaussian spread
            between = (centres.T * shares) @ centres
            loadings = loadings @ symmetric_root(np.eye(len(between)) + between)
            centres, shares = np.zeros_like(centres[:1]), np.ones(1)
        return Population(people.mean, root, loadings, residual, NO_MATRIX, centres, shares)


def _moments(state: ShardState) -> Floats:
    """(2, factors): sums over people of each factor, and of its square."""
    weight, tastes = state.shard.rows.weight * state.has_answered(), state.tastes.mean
    return np.array([weight @ tastes, weight @ np.square(tastes)])


def _habits(state: ShardState, taste: float) -> Floats:
    """Sums over people: of their firmness, and then of the square of each factor."""
    return np.append(state.styles.firmness(taste), _moments(state)[1])
