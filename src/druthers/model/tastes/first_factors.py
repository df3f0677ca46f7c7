"""V = 0 is a fixed point, so the factors are started once the mean has been found."""

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats
from druthers.core.linalg import mirror
from druthers.model.backend import Backend
from druthers.model.data_summary import DataSummary
from druthers.model.learner import Ascent, Pass
from druthers.model.optimiser import Parameters
from druthers.model.people import Broadcast, ShardState

_PASSES_WITHOUT_FACTORS = 2
_FIRST_LEANING = 0.3
_FIRST_SQUARED_TASTE = 0.5  # the mean of u², half of which the answers are taken to determine
_RESIDUAL_LEFT = 0.7  # by factors that least squares have found
# The least that a minibatch holds.
_BATCH_ANSWERS, _BATCH_ANSWERS_AN_ITEM, _BATCH_PEOPLE = 50_000, 200, 3000
# With more of either, a minibatch would switch off factors that all the data supports.
_LONGEST_STRIDE, _BATCH_PASSES = 16, 7
_LEAST_ROUGH_STRIDE = 4  # below it, two passes on a sample save little of one on everyone


def with_first_factors(
    start: Parameters, summary: DataSummary, backend: Backend, ascent: Ascent
) -> Parameters:
    """With many users, this is done on a minibatch. At least one pass is left over."""
    if ascent.left == 1:
        return start
    enough = max(_BATCH_ANSWERS, _BATCH_ANSWERS_AN_ITEM * summary.items)
    people = int(np.count_nonzero(summary.weight)) // _BATCH_PEOPLE
    stride = min(summary.answers // enough, people, _LONGEST_STRIDE)
    backend.stride = stride if stride >= 3 else 1
    passes, rough = _PASSES_WITHOUT_FACTORS, min(summary.answers // _BATCH_ANSWERS, _LONGEST_STRIDE)
    if backend.stride == 1 and rough >= _LEAST_ROUGH_STRIDE and ascent.left > passes + 1:
        backend.stride = rough  # too few for the factors, but enough for the scales
        start, passes = ascent.run(start, passes).parameters, 1
        backend.stride = 1
    start = _started(ascent.run(start, min(passes, ascent.left - 1)), backend)
    if backend.stride > 1 and ascent.left > 1:
        start = ascent.run(start, min(_BATCH_PASSES, ascent.left - 1)).parameters
    backend.stride = 1
    return start


def _started(made: Pass, backend: Backend) -> Parameters:
    x = made.parameters
    if x["taste_weights"].size:
        # User features act through the factors alone, which would fade if the items' kernel had
        # already taken up the taste that those features explain.
        x = x | {"kernel": x["kernel"] - 2.0}
    start = _where_evidence_grows if made.point.broadcast.information else _by_least_squares
    return x | start(made, backend)


def _slope_products(state: ShardState, broadcast: Broadcast) -> Floats:
    """(items, items): Σ gg'."""
    slopes = state.by_item(state.read(broadcast).slope)
    return np.asarray((slopes.T @ slopes).toarray())


def _where_evidence_grows(made: Pass, backend: Backend) -> Parameters:
    """The first factor starts along μ, and the rest along the leading axes of Σ(gg' - G)."""
    x, factors = made.parameters, made.parameters["factors"].copy()
    count, curvature = factors.shape[1], made.totals.tastes.sums.curvature
    unit = 1.0 / np.sqrt(curvature + 0.3 * curvature.mean() + 1e-12)
    products = sum(backend.map(_slope_products, made.point.broadcast))
    values, axes = np.linalg.eigh(
        unit[:, None] * (products - mirror(made.totals.information)) * unit
    )
    values, axes = values[::-1][: count - 1], axes[:, ::-1][:, : count - 1]
    shares = np.maximum(values, 0.1 * abs(values[0]) + 1e-12)
    variance = 0.5 * np.exp(x["residual"])  # half of the residual moves into the factors
    factors[:, 1 : len(shares) + 1] = axes * np.sqrt(shares / shares.sum() * len(axes) * variance)
    # With its prior's variance, V would get a reaction term large enough to switch factors off.
    unsure, seen = x["factor_variance"], made.point.scale**2 * curvature
    return {
        "factors": factors,
        "leaning": np.array(_FIRST_LEANING),
        "residual": np.log(variance),
        "factor_variance": unsure / (1.0 + _FIRST_SQUARED_TASTE * seen[:, None] * unsure),
    }


def _by_least_squares(made: Pass, backend: Backend) -> Parameters:
    from druthers.model.tastes.alternating import alternated  # which loads Numba

    x, scale = made.parameters, made.point.scale
    count, said = x["factors"].shape[1], sparse.vstack(list(backend.map(ShardState.said)), "csr")
    typical = np.full(count, 0.5 * scale**2 * np.exp(x["residual"]) / count)
    spread = scale**2 * float(np.exp(x["mean_rough"][0]))
    guess = alternated(said, made.point.steady_mean, spread, typical)
    mean, factors, variance = guess.mean / scale, guess.factors / scale, guess.variance / scale**2
    # The first factor is the blend that is most like μ. The others are turned to be orthogonal.
    blend = np.linalg.solve(factors.T @ factors + np.diag(variance.sum(axis=0)), factors.T @ mean)
    first, rest = np.hsplit(np.linalg.qr(blend[:, None], "complete")[0], [1])
    rest = rest @ np.linalg.eigh(rest.T @ (factors.T @ factors) @ rest)[1][:, ::-1]
    turn = np.hstack([np.copysign(1.0, blend @ first) * first, rest])
    factors, variance = factors @ turn, variance @ turn**2
    leaning = mean @ factors[:, 0] / (mean @ mean + 1e-12)
    factors[:, 0] -= leaning * mean
    level_variance = guess.mean_variance / scale**2
    return {
        "shared": np.append(mean, x["shared"][len(mean) :]),
        "mean_rough": np.log([mean.var() + level_variance.mean()]),
        "level_variance": level_variance,
        "factors": factors,
        "factor_rough": np.log(np.mean(np.square(factors) + variance, axis=0)),
        "factor_variance": variance,
        "leaning": np.array(leaning),
        "residual": x["residual"] + np.log(_RESIDUAL_LEFT),
    }
