"""The uncertainty of what was learned: of θ, and of the likelihood's parameters."""

from dataclasses import replace

import numpy as np

from druthers.core.answers import design_effect
from druthers.core.arrays import Floats
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import DRAWS, FEW_ITEMS, symmetric_root
from druthers.ep import Threads
from druthers.model.backend import Backend
from druthers.model.curvature import MOST_COLUMNS
from druthers.model.learner import Learner, Pass
from druthers.model.people import ShardState
from druthers.model.shared import Itemwise
from druthers.model.solvers import Dense, Sparse, with_exact_levels

_NUDGE = 0.05  # in deviations of the noise
_MOST_DENSE = 1500  # effects, with those that are only noise
_ALL_KEPT = 50_000  # answers; of more, the draws use a sample
_TERM_DRAWS, _DRAWN_NUMBERS = (24, 96), 30_000_000  # the fewest and the most, with terms
#: Tight, since the directions that answers say least about are the last that a solve finds.
_DRAW_TOLERANCE = 1e-3


def shown_effects(learner: Learner) -> int:
    """How many of θ's effects come before those that are only noise."""
    return int(learner.size) - sum(term.size for term in learner.terms if term.is_noise)


def solver_for(learner: Learner, last: Pass, backend: Backend) -> Dense | Sparse:
    """Weights add no answers, so Σ G is divided by their design effect."""
    point, said, itemwise = last.point, last.shared.said, last.shared.itemwise
    share = 1.0 / design_effect(learner.summary.weight) if learner.tastes.is_personal else 1.0
    if said.information.size and not learner.terms:
        return Dense(point.prior, share * said.information)
    if last.totals.lines and learner.size <= _MOST_DENSE and shown_effects(learner) <= FEW_ITEMS:
        curvature, lines = backend.curvature(None).sum("matrix"), last.totals.lines
        if said.information.size:
            sharpened = lines.curvature[: learner.basis.size].sum() / lines.blurred.sum()
            curvature = with_exact_levels(curvature, sharpened * said.information)
        return Dense(point.prior, share * curvature)
    held = backend.curvature(point.broadcast, _ALL_KEPT / learner.summary.answers)
    softening = 1.0 if said.softening is None else said.softening.clip(1e-9)
    itemwise = Itemwise(itemwise.blocks, share * itemwise.measured / softening)
    steady, level = point.steady.given(itemwise.precision), np.zeros((learner.size, 1))
    if not last.totals.lines:  # stars cannot see μ's level, and a solve would be slow to find it
        level += point.prior.precision_times(level + 1.0).sum() ** -0.5

    def precondition(force: Floats) -> Floats:
        return itemwise.solve(steady, force) + level * (level.T @ force)

    return Sparse(point.prior, held, precondition, _DRAW_TOLERANCE, share)


def shared_table(
    learner: Learner, last: Pass, backend: Backend, seed: int, threads: Threads
) -> tuple[Floats, Likelihood]:
    """The mean of the `shown_effects`, and then a root of their covariance.

    That is exact if they are few, and else draws in single precision. Further columns allow for the
    covariates' effects and the scales. The likelihood's root has the same columns.
    """
    solver = solver_for(learner, last, backend)
    items, wanted = learner.basis.size, shown_effects(learner)

    def of_steady(columns: Floats) -> Floats:
        return np.pad(columns, ((0, learner.size - items), (0, 0)))

    def steady_precision(columns: Floats) -> Floats:
        assert isinstance(solver, Sparse)
        return solver.times(of_steady(columns))[:items]

    is_exact = isinstance(solver, Dense)
    is_whole = is_exact or last.shared.said.information.size
    more = learner.tastes.more_root(last, None if is_whole else steady_precision)
    likelihood, of_effects = _with_deviations(learner, last, backend, solver)
    columns = [of_effects, of_steady(more)]
    if learner.tastes.has_scale:
        columns.append(solver.solve(of_steady(_prior_force(learner, last))))
    for climb in last.shared.climbs:
        columns.append(climb.follows @ np.linalg.cholesky(np.linalg.inv(climb.information)))
    rest, count, widest = np.hstack(columns)[:wanted], DRAWS, MOST_COLUMNS
    if is_exact:
        count = wanted
    elif learner.terms:
        count, widest = 12 * int(np.clip(_DRAWN_NUMBERS // wanted, *_TERM_DRAWS) // 12), 12
    kind: type = np.float64 if is_exact else np.float32
    table: Floats = np.empty((wanted, 1 + count + rest.shape[1]), kind)
    table[:, 0], table[:, 1 + count :] = last.point.mean[:wanted], rest
    del rest, columns
    if isinstance(solver, Dense):
        table[:, 1 : 1 + count] = solver.root(wanted)
    else:
        solver.draw(table[:, 1 : 1 + count], widest, seed, threads)
    effect_root = np.pad(likelihood.effect_root, ((0, 0), (count, 0)))
    return table, replace(likelihood, effect_root=effect_root)


def _prior_force(learner: Learner, last: Pass) -> Floats:
    """The variance of μ's prior was learned too. With γ the share of each item's mean that the data
    determine, its log has the precision ½ Σ γ², and pulls on μ by C⁻¹μ."""
    determined = last.shared.itemwise.precision * last.shared.variance[: learner.basis.size]
    precision = 0.5 * np.square(determined.clip(0.0, 1.0)).sum() + learner.constants.vague_width**-2
    pull = last.point.steady.precision_times(last.point.steady_mean[:, None])
    return np.asarray(pull / np.sqrt(precision))


def _with_deviations(
    learner: Learner, last: Pass, backend: Backend, solver: Dense | Sparse
) -> tuple[Likelihood, Floats]:
    """The likelihood with its deviations, and how θ follows each column of the effects' root.

    The effects' curvature comes from nudging each and running EP again, which integrates every
    person out. θ is integrated out too: a covariate that goes with the items can hardly be told
    from their quality.
    """
    broadcast, responses = last.point.broadcast, last.totals.responses
    likelihood, size = broadcast.likelihood, learner.summary.lead_size
    scale_variance = 1.0 / (responses.scale_curvature[0] + 1.0)
    of_thresholds = responses.threshold_curvature + np.eye(len(likelihood.thresholds))
    variance = np.diag(np.linalg.inv(of_thresholds)) + scale_variance * likelihood.thresholds**2
    likelihood = replace(likelihood, threshold_deviations=np.sqrt(variance))
    effects, steps = likelihood.effects, _NUDGE / size
    if not effects.size:
        return likelihood, np.empty((learner.size, 0))
    nudges = np.vstack([0.0 * steps, np.diag(steps)])
    slopes = np.array([backend.sum(ShardState.nudged_slopes, broadcast, own) for own in nudges])
    change = (slopes[1:] - slopes[0]).T / steps / design_effect(learner.summary.weight)
    own, cross = -change[: len(steps)], change[len(steps) :]
    follows = solver.solve(cross)
    precision = own - cross.T @ follows
    # In units of the prior, where rounding can leave a confounded effect slightly negative.
    unit = last.point.scale * learner.constants.vague_width / size
    spectrum, axes = np.linalg.eigh(0.5 * unit[:, None] * (precision + precision.T) * unit)
    covariance = unit[:, None] * ((axes / (spectrum.clip(0.0) + 1.0)) @ axes.T) * unit
    deviations = np.sqrt(np.diag(covariance) + scale_variance * effects**2)
    root = symmetric_root(covariance)
    return replace(likelihood, effect_deviations=deviations, effect_root=root), follows @ root
