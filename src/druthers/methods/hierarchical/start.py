"""Where the ascent starts: from nothing, or from an earlier fit to part of the answers."""

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats
from druthers.core.linalg import mirror
from druthers.core.posterior import Posterior
from druthers.ep.fold_in import grown
from druthers.ep.posterior import PersonalPosterior
from druthers.methods.hierarchical.backend import Backend
from druthers.methods.hierarchical.optimiser import Ascent, Parameters, Pass
from druthers.methods.hierarchical.population import PopulationModel
from druthers.methods.hierarchical.scales import Point
from druthers.methods.hierarchical.shard_sums import ShardState

_PASSES_WITHOUT_FACTORS = 2
_FIRST_LEANING = 0.3
_FIRST_SQUARED_TASTE = 0.5  # the mean of u², half of which the answers are taken to determine
# The least that a minibatch holds.
_BATCH_ANSWERS, _BATCH_ANSWERS_AN_ITEM, _BATCH_PEOPLE = 50_000, 200, 3000
# With more of either, a minibatch would switch off factors that all the data supports.
_LONGEST_STRIDE, _BATCH_PASSES = 16, 7

_FOR_EACH_ITEM = ("columns", "item_residual", "variance")
# A factor that has been switched off stays off, however much later answers support it. So once
# the answers have grown by this much since the factors were last started, they start afresh.
_MOST_GROWTH = 1.05
# Where an ascent ends depends a little on where it began. With fewer answers that shows in the
# results, and a cold start is quick.
_MANY_ANSWERS = 100_000


def warm_start(model: PopulationModel, earlier: Posterior | None) -> Parameters | None:
    """The earlier parameters, wherever they still have the right shape; None to start cold."""
    kept = earlier.learned if isinstance(earlier, PersonalPosterior) else {}
    growth = _MOST_GROWTH if model.summary.answers >= _MANY_ANSWERS else 1.0
    if (
        "columns" not in kept
        or kept["columns"].shape[1] != model.factors + 1
        or not kept["columns"].any()  # a fit of one pass, which never started the factors
        or model.summary.answers > growth * kept["answers_at_start"]
    ):
        return None
    kept = {**kept, **{name: grown(kept[name], model.summary.items) for name in _FOR_EACH_ITEM}}
    return {
        name: np.asarray(kept[name]) if name in kept and kept[name].shape == value.shape else value
        for name, value in model.start().items()
    }


def cold_start(model: PopulationModel, backend: Backend, ascent: Ascent[Point]) -> Parameters:
    """Find the mean, then start the factors. With many users, both are done on a minibatch.

    At least one pass is left over.
    """
    if ascent.left == 1:
        return model.start()
    summary = model.summary
    enough = max(_BATCH_ANSWERS, _BATCH_ANSWERS_AN_ITEM * summary.items)
    people = int(np.count_nonzero(summary.weight)) // _BATCH_PEOPLE
    stride = min(summary.answers // enough, people, _LONGEST_STRIDE)
    backend.stride = stride if stride >= 3 else 1
    made = ascent.run(model.start(), min(_PASSES_WITHOUT_FACTORS, ascent.left - 1))
    start = _with_factors(made, backend, model.factors)
    if backend.stride > 1 and ascent.left > 1:
        start = ascent.run(start, min(_BATCH_PASSES, ascent.left - 1)).parameters
    backend.stride = 1
    return start


def _with_factors(made: Pass[Point], backend: Backend, factors: int) -> Parameters:
    """V = 0 is a fixed point. The first factor starts along μ, the rest where evidence grows."""
    x, (values, axes) = made.parameters, _growing_axes(made, backend, factors)
    values, axes = values[::-1][: factors - 1], axes[:, ::-1][:, : factors - 1]
    shares = np.maximum(values, 0.1 * abs(values[0]) + 1e-12)
    variance = 0.5 * np.exp(x["residual"])  # half of the residual moves into the factors
    columns = x["columns"].copy()
    columns[:, 2 : len(shares) + 2] = axes * np.sqrt(shares / shares.sum() * len(axes) * variance)
    leaning = np.array(_FIRST_LEANING)
    if x["taste_weights"].size:
        # User features act through the factors alone, which would fade if the items' kernel had
        # already taken up the taste that those features explain.
        x = x | {"kernel": x["kernel"] - 2.0}
    # With its prior's variance, V would get a reaction term large enough to switch factors off.
    doubt, seen = x["variance"].copy(), made.point.scale**2 * made.totals.sums.curvature[:, None]
    doubt[:, 1:] /= 1.0 + _FIRST_SQUARED_TASTE * seen * doubt[:, 1:]
    started = {"columns": columns, "leaning": leaning, "residual": np.log(variance)}
    return x | started | {"variance": doubt}


def _growing_axes(made: Pass[Point], backend: Backend, factors: int) -> tuple[Floats, Floats]:
    """The eigenpairs, ascending, of Σ(gg' - G), with each item scaled by its curvature."""
    broadcast, curvature = made.point.broadcast, made.totals.sums.curvature
    unit = 1.0 / np.sqrt(curvature + 0.3 * curvature.mean() + 1e-12)
    if broadcast.information:
        products = sum(backend.map(ShardState.slope_products, broadcast))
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
