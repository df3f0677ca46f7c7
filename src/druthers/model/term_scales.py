"""The climb of a term's scales.

The evidence's slope in a scale is how much of the effects that scale carries, less how much the
answers would give it anyway. The curvature is the average information of Gilmour, Thompson and
Cullis (1995). Both come from nudging the scale, so a term need give only its prior.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats
from druthers.model.constants import Constants
from druthers.model.optimiser import Direction, Parameters, newton
from druthers.model.shared import Block, Integral
from druthers.model.terms import Term

_NUDGE = 1e-3


def first_scales(term: Term) -> Parameters:
    strays = np.zeros(0 if term.groups is None else term.groups.max() + 1)
    scales = term.typical.copy()
    scales[0] = np.log(max(np.exp(scales[0]), np.square(term.first_effects).mean()))
    return {f"{term.name}.scales": scales, f"{term.name}.strays": strays}


def scales_of(term: Term, x: Parameters) -> Floats:
    return np.append(x[f"{term.name}.scales"], x[f"{term.name}.strays"])


class Climb(NamedTuple):
    direction: Direction
    information: Floats  # (scales, scales), with the prior's
    follows: Floats  # (all effects, scales): how θ's mean moves with each


def climbed(
    block: Block,
    scales: Floats,
    effects: Floats,
    level_weight: Floats,
    more_slope: float,
    solve: Callable[[Floats], Floats],
    constants: Constants,
) -> Climb:
    """`effects` is all of θ. `level_weight` is the log volume's slope in each level's variance,
    and `more_slope` is added to that in the first scale."""
    term, mean = block.term, effects[block.span, None]
    count, pull = len(term.typical), block.prior.precision_times(mean)

    def volume(integral: Integral) -> float:
        return integral.log_volume + float(level_weight @ integral.level_variance)

    slope, forces = np.zeros(count), np.zeros((len(effects), count))
    for at, nudge in enumerate(_NUDGE * np.eye(count, len(scales))):
        nudged = term.prior(scales + nudge)
        forces[block.span, at] = (pull - nudged.precision_times(mean))[:, 0] / _NUDGE
        growth = (volume(block.integrated(nudged)) - volume(block.integral)) / _NUDGE
        slope[at] = 0.5 * (effects @ forces[:, at] - growth)
    slope[0] += more_slope
    # A term may well explain nothing, so its variances are held less firmly from below.
    is_low = (scales[:count] < term.typical) & term.are_variances
    firmness = np.where(is_low, constants.low_situation_width, constants.situation_width) ** -2.0
    slope -= (scales[:count] - term.typical) * firmness

    own, follows = forces[block.span], solve(forces)
    unexplained = block.prior.given(np.zeros(term.size)).solve(own) - follows[block.span]
    information = 0.25 * (own.T @ unexplained + unexplained.T @ own) + np.diag(firmness)
    step = np.linalg.solve(information + 0.5 * np.diag(np.abs(slope)), slope)
    return Climb(Direction(slope, step / max(np.abs(step).max(), 1.0)), information, follows)


class Strays(NamedTuple):
    """How far each group's log variance is from the term's, integrated out by Laplace's method."""

    direction: Direction
    log_cost: float  # taken from the evidence
    slope: float  # of the evidence in the term's own log variance, through that cost


def strayed(
    block: Block, strays: Floats, effects: Floats, variance: Floats, width: float
) -> Strays:
    """`variance` is each effect's."""
    groups, prior = block.term.groups, block.prior.given(np.zeros(block.term.size)).variance()
    assert groups is not None
    determined = 1.0 - variance / prior
    slope = np.asarray(0.5 * np.bincount(groups, effects[block.span] ** 2 / prior - determined))
    information = 0.5 * np.bincount(groups, determined**2)
    seen = information + 0.5 * np.abs(slope)
    slope = slope - strays / width**2
    step = newton(slope, seen + width**-2).step
    step = step - seen @ step / (seen.sum() + width**-2)  # the term's own step has that part
    growth = np.bincount(groups, determined**2 * (1.0 - determined))  # of the information
    return Strays(
        Direction(slope, step),
        0.5 * float(strays @ strays / width**2 + np.log1p(width**2 * information).sum()),
        -0.5 * float(np.sum(growth / (information + width**-2))),
    )
