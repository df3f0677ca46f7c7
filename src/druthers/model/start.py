"""A start from an earlier fit to part of the answers."""

import numpy as np

from druthers.core.posterior import Arrays
from druthers.ep.fold_in import grown
from druthers.model.learner import Learner
from druthers.model.optimiser import Parameters

_FOR_EACH_ITEM = (
    "factors",
    "factor_variance",
    "item_residual",
    "level_variance",
    "level_precision",
)
_FOR_EACH_EFFECT = ("shared", "shared_variance", "with_level")
# A factor that has been switched off stays off, however much later answers support it. So once
# the answers have grown by this much since the factors were last started, they start afresh.
_MOST_GROWTH = 1.05
# Where an ascent ends depends a little on where it began. With fewer answers that shows in the
# results, and a cold start is quick.
_MANY_ANSWERS = 100_000
_MANY_EFFECTS, _BITS = 100_000, 8


def abridged(learned: Parameters) -> Parameters:
    """A start needs few digits, and those of many effects would fill the model file."""
    if len(learned["shared"]) < _MANY_EFFECTS:
        return learned
    parts = {name: np.frexp(learned[name]) for name in _FOR_EACH_EFFECT}
    return learned | {
        name: np.ldexp(np.rint(np.ldexp(digits, _BITS)), exponent - _BITS)
        for name, (digits, exponent) in parts.items()
    }


def warm_start(learner: Learner, earlier: Arrays) -> Parameters | None:
    """The earlier parameters, wherever they still have the right shape; None to start cold."""
    start, answers, items = learner.start(), learner.summary.answers, learner.basis.size
    growth = _MOST_GROWTH if answers >= _MANY_ANSWERS else 1.0
    if earlier.keys() != start.keys() or answers > growth * earlier["answers"]:
        return None
    if "factors" in earlier and not earlier["factors"].any():  # a fit of one pass
        return None
    kept, known = dict(earlier), len(earlier["level_variance"])
    if known > items or (known < items and "bends" in kept):  # coefficients have no fixed places
        return None
    kept |= {name: grown(kept[name], items) for name in _FOR_EACH_ITEM if name in kept}
    if len(kept["shared"]) != learner.size or known != items:  # nor have the terms' effects
        kept |= {name: grown(kept[name][:known], learner.size) for name in _FOR_EACH_EFFECT}
    if "factors" in kept and kept["factors"].shape != start["factors"].shape:
        return None
    return {
        name: np.asarray(kept[name]) if kept[name].shape == value.shape else value
        for name, value in start.items()
    }
