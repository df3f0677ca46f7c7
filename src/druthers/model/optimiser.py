"""Climbing the evidence, from each block of parameters' slope and its own Newton-like step."""

import math
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from druthers.core.arrays import Floats

Parameters = dict[str, Floats]

_MOMENTUM = 0.7
# Momentum alone rings wherever a step is already exact. With 1, this would be Nesterov's cure.
_LOOK_AHEAD = 0.7
_FIRST_GAIN = 0.8
# Parameters are logarithms, or utilities in units of about one deviation.
_LONGEST_STEP = 1.0
_NO_STEP = 3e-4  # with huge counts, even such a step promises more than the tolerance


class Direction(NamedTuple):
    slope: Floats
    step: Floats
    is_exact: bool = False  # Newton's own, which is taken whole and with no momentum


Directions = dict[str, Direction]


def _limited(step: Floats | float) -> Floats:
    if isinstance(step, float):  # a NaN goes through
        return np.asarray(math.copysign(_LONGEST_STEP, step) if abs(step) > _LONGEST_STEP else step)
    return np.minimum(np.maximum(step, -_LONGEST_STEP), _LONGEST_STEP)  # quicker than np.clip


def newton(slope: Floats | float, curvature: Floats | float) -> Direction:
    return Direction(np.asarray(slope), _limited(slope / curvature))


def under_prior(
    value: Floats,
    slope: Floats | float,
    curvature: Floats | float,
    centre: Floats | float,
    width: Floats | float,
) -> Direction:
    """Newton's step for the evidence plus a Gaussian prior."""
    return newton(slope - (value - centre) / width**2, curvature + 1.0 / width**2)


def variance_direction(
    log_variance: Floats,
    fit: Floats,
    freedom: Floats,
    centre: Floats | float,
    width: Floats | float,
) -> Direction:
    """MacKay's update, variance × fit/freedom, under a log-normal prior.

    `fit` is the sum of the squared values over the variance, and `freedom` is how many of those
    values the data determine.
    """
    return under_prior(log_variance, 0.5 * (fit - freedom), 0.25 * (fit + freedom), centre, width)


@dataclass(frozen=True)
class Assessment:
    """What one pass says of the parameters at which it was made."""

    log_evidence: float
    directions: Directions
    assigned: Parameters  # new values for those that are worked out, not climbed
    other_promise: float = 0.0  # of the steps that styles take by themselves

    @cached_property
    def promises(self) -> dict[str, float]:
        """The gain that each block's step promises, in nats."""
        return {
            name: abs(float(np.vdot(own.slope, own.step))) for name, own in self.directions.items()
        }

    @cached_property
    def promise(self) -> float:
        """Their sum; NaN if the pass broke down."""
        gain = sum(self.promises.values()) + self.other_promise
        return gain if math.isfinite(gain + self.log_evidence) else np.nan


@dataclass(frozen=True)
class State:
    """Ascent with momentum. Blocks overlap in what they explain, so each has a gain of its own."""

    parameters: Parameters  # for the next pass
    velocity: Parameters
    gain: dict[str, float]
    ceiling: dict[str, float]  # for the gain; low after a reversal
    last: tuple[Parameters, Assessment] | None = None  # the latest pass that was accepted
    retreated: bool = False

    @classmethod
    def at(cls, parameters: Parameters) -> Self:
        still = {name: np.zeros_like(value) for name, value in parameters.items()}
        return cls(parameters, still, dict.fromkeys(still, _FIRST_GAIN), dict.fromkeys(still, 1.0))


def step(state: State, found: Assessment, tolerance: float) -> State:
    """The state after a pass at `state.parameters`. No argument is changed.

    A block's gain falls when its steps reverse, and it loses its momentum when that points
    downhill. After a step too far, the one before is taken again at half the length.
    """
    last, gain, ceiling = state.last, dict(state.gain), dict(state.ceiling)
    worst = np.inf if last is None or state.retreated else max(last[1].promise, 100.0 * tolerance)
    if last is not None and not found.promise < 100.0 * worst:
        halved = {name: 0.5 * value for name, value in gain.items()}
        again = replace(State.at(last[0]), gain=halved, ceiling=ceiling)
        return _moved(again, last[1], last[1].directions, True)
    velocity = dict(state.velocity)
    for name, (slope, move, is_exact) in found.directions.items():
        if last is None and is_exact:
            gain[name] = 1.0
        if last is not None:
            before = last[1].directions[name]
            size = math.sqrt(found.promises[name] * last[1].promises[name]) + 1e-300
            agreement = float(np.vdot(slope, before.step)) / size
            change = 0.7 if agreement < -0.3 else 1.1 if agreement > 0.5 else 1.0
            ceiling[name] = 0.9 * gain[name] if change < 1.0 else min(1.03 * ceiling[name], 1.0)
            gain[name] = max(min(gain[name] * change, ceiling[name]), 0.01)
            momentum = _MOMENTUM if np.vdot(slope, velocity[name]) > 0.0 and not is_exact else 0.0
            ahead = _LOOK_AHEAD * gain[name] * (move - before.step)
            velocity[name] = momentum * (velocity[name] + ahead)
    exact = [name for name, own in found.directions.items() if own.is_exact]
    # If the other blocks would gain nothing, their steps would only keep the exact ones moving.
    is_ending = found.promise - sum(map(found.promises.__getitem__, exact)) < 0.5 * tolerance
    moving = exact if exact and is_ending else found.directions
    return _moved(State(state.parameters, velocity, gain, ceiling), found, moving, False)


def _moved(state: State, found: Assessment, names: Collection[str], retreated: bool) -> State:
    velocity = state.velocity | {
        name: _limited(state.velocity[name] + state.gain[name] * found.directions[name].step)
        for name in names
    }
    moved = {name: state.parameters[name] + velocity[name] for name in names}
    parameters = state.parameters | moved | found.assigned
    last = state.parameters, found
    return State(parameters, velocity, state.gain, state.ceiling, last, retreated)


def has_converged(found: Assessment, tolerance: float, site_change: float) -> bool:
    """The sites have settled, and the next step would gain nothing or go nowhere."""
    steps = (own.step for own in found.directions.values())
    if not (np.isfinite(found.promise) and site_change < 50.0 * tolerance):
        return False
    is_still = found.other_promise < tolerance and all((abs(own) < _NO_STEP).all() for own in steps)
    return found.promise < tolerance or is_still
