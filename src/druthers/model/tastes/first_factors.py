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
# The least that a minibatch holds.
_BATCH_ANSWERS, _BATCH_ANSWERS_AN_ITEM, _BATCH_PEOPLE = 50_000, 200, 3000
# With more of either, a minibatch would switch off factors that all the data supports.
_LONGEST_STRIDE, _BATCH_PASSES = 16, 7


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
    start = _started(ascent.run(start, min(_PASSES_WITHOUT_FACTORS, ascent.left - 1)), backend)
    if backend.stride > 1 and ascent.left > 1:
        start = ascent.run(start, min(_BATCH_PASSES, ascent.left - 1)).parameters
    backend.stride = 1
    return start


def _started(made: Pass, backend: Backend) -> Parameters:
    """The first factor starts along μ, and the rest where the evidence grows."""
    x, factors = made.parameters, made.parameters["factors"].copy()
    count = factors.shape[1]
    values, axes = _growing_axes(made, backend, count)
    values, axes = values[::-1][: count - 1], axes[:, ::-1][:, : count - 1]
    shares = np.maximum(values, 0.1 * abs(values[0]) + 1e-12)
    variance = 0.5 * np.exp(x["residual"])  # half of the residual moves into the factors
    factors[:, 1 : len(shares) + 1] = axes * np.sqrt(shares / shares.sum() * len(axes) * variance)
    if x["taste_weights"].size:
        # User features act through the factors alone, which would fade if the items' kernel had
        # already taken up the taste that those features explain.
        x = x | {"kernel": x["kernel"] - 2.0}
    # With its prior's variance, V would get a reaction term large enough to switch factors off.
    unsure, seen = x["factor_variance"], made.point.scale**2 * made.totals.tastes.sums.curvature
    return x | {
        "factors": factors,
        "leaning": np.array(_FIRST_LEANING),
        "residual": np.log(variance),
        "factor_variance": unsure / (1.0 + _FIRST_SQUARED_TASTE * seen[:, None] * unsure),
    }


def _slope_products(state: ShardState, broadcast: Broadcast) -> Floats:
    """(items, items): Σ gg'."""
    slopes = state.slopes(broadcast)
    return np.asarray((slopes.T @ slopes).toarray())


def _growing_axes(made: Pass, backend: Backend, factors: int) -> tuple[Floats, Floats]:
    """The eigenpairs, ascending, of Σ(gg' - G), with each item scaled by its curvature."""
    broadcast, curvature = made.point.broadcast, made.totals.tastes.sums.curvature
    unit = 1.0 / np.sqrt(curvature + 0.3 * curvature.mean() + 1e-12)
    if broadcast.information:
        products = sum(backend.map(_slope_products, broadcast))
        return np.linalg.eigh(unit[:, None] * (products - mirror(made.totals.information)) * unit)
    slopes = sparse.vstack(list(backend.map(ShardState.slopes, broadcast)))
    slopes = sparse.csr_array(slopes @ sparse.diags_array(unit))
    # Subspace iteration, from a start that does not depend on the items' order.
    axes = slopes.T @ np.random.default_rng(0).standard_normal((slopes.shape[0], 2 * factors))
    for _ in range(8):
        axes = np.linalg.qr(slopes.T @ (slopes @ axes))[0]
    projected = slopes @ axes
    values, turn = np.linalg.eigh(projected.T @ projected - (axes.T * unit**2 * curvature) @ axes)
    return values, axes @ turn
