"""The uncertainty of what was learned: of μ, whose precision is the prior's plus Σ G, and of the
likelihood's parameters."""

from dataclasses import replace
from typing import Any

import numpy as np

from druthers.core.answers import design_effect
from druthers.core.arrays import Floats
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import DRAWS, conjugate_gradients, symmetric_root
from druthers.ep import Effort
from druthers.ep.compiled.stars import Stars, add_couplings, add_noise
from druthers.ep.threads import Threads
from druthers.methods.hierarchical.backend import Backend, Lines
from druthers.methods.hierarchical.optimiser import Pass
from druthers.methods.hierarchical.population import factor_loadings, mean_precision
from druthers.methods.hierarchical.scales import Point, Scales
from druthers.methods.hierarchical.shard_sums import ShardState

_AT_ONCE = 40  # draws that one thread solves for; each takes one bit of a random integer
_NUDGE = 0.05  # in deviations of the noise
_TIGHT = Effort(sweeps=40, tolerance=1e-4)


def _stars(lines: Lines) -> Stars:
    start, item = (np.asarray(own, np.int64) for own in (lines.matrix.indptr, lines.matrix.indices))
    return Stars(start, item, lines.matrix.data)


def _star_diagonal(lines: Lines) -> Floats:
    return np.bincount(lines.matrix.indices, lines.matrix.data, lines.matrix.shape[1]).astype(float)


def _star_couplings(lines: Lines, columns: Floats) -> Floats:
    image = np.zeros(columns.shape)
    add_couplings(_stars(lines), np.array(columns, order="C"), image)
    return image


def _star_noise(lines: Lines, state: dict[str, Any]) -> Floats:
    """Each arm takes one number of the random stream, however the stars are split."""
    stream, noise = np.random.PCG64(), np.zeros((lines.matrix.shape[1], _AT_ONCE))
    stream.state = state  # type: ignore[assignment]
    random = np.random.Generator(stream.advance(lines.first_entry))
    add_noise(_stars(lines), random.integers(2**_AT_ONCE, size=lines.matrix.nnz), noise)
    return noise


def mean_root(last: Pass[Point], backend: Backend, seed: int, threads: Threads) -> Floats:
    """A root of μ's covariance: exact when items are few, else draws by perturbing and solving."""
    point, scale = last.point, last.point.scale
    if point.broadcast.information:
        covariance = np.linalg.inv(mean_precision(point, last.totals))
        return scale * symmetric_root(covariance.astype(float))
    random, prior = np.random.default_rng(seed), point.items.of_mean()
    stars = backend.stacked(ShardState.stars, point.broadcast)
    diagonal = scale**2 * stars.sum(_star_diagonal)[:, None]

    def precision(columns: Floats) -> Floats:
        image = diagonal * columns + prior.precision_times(columns)
        return np.asarray(image + scale**2 * stars.sum(_star_couplings, columns))

    def draw(random: np.random.Generator) -> Floats:
        noise = prior.precision_times(prior.draw(random, _AT_ONCE))
        noise += scale * stars.sum(_star_noise, random.bit_generator.state)
        return conjugate_gradients(precision, (diagonal + prior.stiffness)[:, 0], noise, 1e-3)

    draws = np.hstack(list(threads.map(draw, random.spawn(DRAWS // _AT_ONCE))))

    # Stars cannot see that people's factors absorb a shift along V; add the variance they miss.
    factors = factor_loadings(point.parameters)
    certainty = last.totals.sums.certainty[0, : factors.shape[1]]
    true = certainty + (factors * prior.precision_times(factors)).sum(axis=0)
    assumed = (factors * precision(factors)).sum(axis=0)
    missed = (1.0 / (true + 1e-12) - 1.0 / (assumed + 1e-12)).clip(0.0, 1.0)
    draws += factors * np.sqrt(missed) @ random.standard_normal((len(missed), DRAWS))
    return np.asarray(scale * draws / np.sqrt(DRAWS))


def prior_uncertainty(last: Pass[Point], root: Floats, vague_width: float) -> Floats:
    """One more column for the root of Ψ, since the variance of μ's prior was learned too.

    With γ the share of each item's mean that the data determine, that variance's log has the
    precision ½ Σ γ², and moves μ by ΨC⁻¹μ.
    """
    point, prior = last.point, last.point.items.of_mean()
    root = root / point.scale
    determined = 1.0 - np.einsum("ik,ik->i", root, prior.precision_times(root))
    precision = 0.5 * np.square(determined.clip(0.0, 1.0)).sum() + vague_width**-2
    move = root @ (root.T @ prior.precision_times(point.parameters["columns"][:, :1]))
    return np.asarray(point.scale * move / np.sqrt(precision))


def spread_uncertainty(last: Pass[Point]) -> Floats:
    """One more column for the root, since scores rest on μ over the spread between people.

    That spread's log has a variance of about 1 / (2 Σ tr (GΣ)²), which is put on μ's length.
    """
    sums, prior = last.totals.sums, last.point.broadcast.prior
    personal = 2.0 * (prior.residual.mean() + np.square(prior.loadings).sum(axis=1).mean())
    seen = prior.residual**2 @ sums.squared_curvature + sums.certainty[1].sum()
    deviation = personal / (1.0 + personal) / np.sqrt(2.0 * seen + 4.0)
    return np.asarray(deviation * (prior.mean - prior.mean.mean())[:, None])


def with_design_effect(root: Floats, mean: Floats, weight: Floats) -> Floats:
    """What weighted answers add to μ's precision is divided by the weights' design effect."""
    if (effect := design_effect(weight)) <= 1.0:
        return root
    level = root.mean(axis=0)
    variance = np.square(root - level).sum(axis=1)
    priors_share = (variance / (mean.var() + variance.mean())).clip(0.0, 1.0)
    precision = priors_share + (1.0 - priors_share) / effect
    return np.asarray(level + (root - level) / np.sqrt(precision)[:, None])


def noise_uncertainty(last: Pass[Point], mean: Floats) -> Floats:
    """One more column for one person's root, since few answers hardly say how noisy they are.

    The log scale then has a deviation of about ½, whose pull on the utilities fades as 1/answers.
    """
    deviation = 2.0 / (last.totals.responses.scale_curvature[0] + 4.0)
    return np.asarray(deviation * (mean - mean.mean()))


def with_deviations(
    scales: Scales, last: Pass[Point], backend: Backend, mean_root: Floats
) -> tuple[Likelihood, Floats]:
    """The likelihood with its deviations, and how Σg follows the effects' posterior deviations.

    The effects' curvature comes from nudging each and running EP again, which integrates every
    person out. `mean_root`, a root of μ's covariance, then integrates μ out too: a covariate that
    goes with the items can hardly be told from their quality.
    """
    broadcast, responses = last.point.broadcast, last.totals.responses
    likelihood, size = broadcast.likelihood, scales.summary.lead_size
    scale_variance = 1.0 / (responses.scale_curvature[0] + 1.0)
    threshold_variance = np.diag(
        np.linalg.inv(responses.threshold_curvature + np.eye(len(likelihood.thresholds)))
    )
    threshold_variance = threshold_variance + scale_variance * likelihood.thresholds**2
    likelihood = replace(likelihood, threshold_deviations=np.sqrt(threshold_variance))
    effects, steps = likelihood.effects, _NUDGE / size
    if not effects.size:
        return likelihood, mean_root[:, :0]

    def slopes(nudge: Floats) -> Floats:
        nudged = replace(likelihood, effects=effects + nudge)
        totals = backend.totals(
            replace(broadcast, likelihood=nudged, information=False, effort=_TIGHT)
        )
        return np.concatenate([totals.responses.effect_slope, totals.sums.slope])

    nudged = np.array([slopes(nudge) for nudge in np.diag(steps)])
    change = (nudged - slopes(0.0 * steps)).T / steps  # last, to leave the sites at the fit
    own, cross = -change[: len(steps)], change[len(steps) :]
    explained = mean_root.T @ cross
    precision = 0.5 * (own + own.T) - explained.T @ explained
    # In units of the prior, where rounding can leave a confounded effect slightly negative.
    unit = last.point.scale * scales.constants.vague_width / size
    spectrum, axes = np.linalg.eigh(unit[:, None] * precision * unit)
    covariance = unit[:, None] * ((axes / (spectrum.clip(0.0) + 1.0)) @ axes.T) * unit
    deviations = np.sqrt(np.diag(covariance) + scale_variance * effects**2)
    return replace(likelihood, effect_deviations=deviations), cross @ symmetric_root(covariance)


def compile_stars() -> None:
    """Run, on no data, the kernels that only a fit with very many items reaches."""
    none = Stars(np.zeros(1, np.int64), np.zeros(0, np.int64), np.zeros(0))
    add_couplings(none, np.zeros((2, 4)), np.zeros((2, 4)))
    add_noise(none, none.item, np.zeros((2, 4)))
