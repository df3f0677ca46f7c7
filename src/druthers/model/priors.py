"""The Gaussian priors of blocks of effects. C is a covariance, and Q its inverse.

None forms a matrix of its block's size. Arrays of effects are (effects, columns).
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from druthers.core.arrays import Floats

_PINNED = 1e-3  # the share of its variance that a `Centred` block's average keeps


class Given(NamedTuple):
    """A prior after each effect has been measured alone, with the precisions H."""

    solve: Callable[[Floats], Floats]  # (Q + H)⁻¹ times
    variance: Callable[[], Floats]  # its diagonal
    log_volume: float  # log |I + CH|


class Prior(Protocol):
    def precision_times(self, effects: Floats) -> Floats: ...

    def coloured(self, white: Floats) -> Floats:
        """Noise of covariance Q, from standard noise."""

    def given(self, curvature: Floats) -> Given: ...


@dataclass(frozen=True)
class Independent:
    variance: Floats  # (effects,)

    def precision_times(self, effects: Floats) -> Floats:
        return effects / self.variance[:, None]

    def coloured(self, white: Floats) -> Floats:
        return np.asarray(white / np.sqrt(self.variance)[:, None])

    def given(self, curvature: Floats) -> Given:
        gain = 1.0 + self.variance * curvature
        variance = self.variance / gain
        return Given(lambda force: variance[:, None] * force, lambda: variance, np.log(gain).sum())


@dataclass(frozen=True)
class Centred:
    """Independent effects in runs, but for each run's weighted average, which is held near zero."""

    variance: float
    weights: Floats  # of one run

    @cached_property
    def _axis(self) -> Floats:
        return np.asarray(self.weights / np.linalg.norm(self.weights))[:, None]

    def _along(self, axes: Floats, effects: Floats) -> Floats:
        """aa' times each run"""
        runs = effects.reshape(-1, len(self.weights), effects.shape[1])
        return np.asarray(axes @ (axes.mT @ runs)).reshape(effects.shape)

    def _stiffened(self, effects: Floats, power: float) -> Floats:
        along = self._along(self._axis, effects)
        return np.asarray((effects + (_PINNED**-power - 1.0) * along) / self.variance**power)

    def precision_times(self, effects: Floats) -> Floats:
        return self._stiffened(effects, 1.0)

    def coloured(self, white: Floats) -> Floats:
        return self._stiffened(white, 0.5)

    def given(self, curvature: Floats) -> Given:
        free = Independent(np.full(len(curvature), self.variance)).given(curvature)
        moved = free.variance().reshape(-1, len(self.weights), 1) * self._axis
        stiffness = (1.0 / _PINNED - 1.0) / self.variance
        gain = 1.0 + stiffness * self._axis.T @ moved  # Sherman and Morrison's
        moved *= np.sqrt(stiffness / gain)
        return Given(
            lambda force: free.solve(force) - self._along(moved, force),
            lambda: free.variance() - np.square(moved.ravel()),
            free.log_volume + np.log(gain * _PINNED).sum(),
        )


@dataclass(frozen=True)
class Banded:
    """Q has a narrow band, as a Markov chain's does. Solving with it is a Kalman smoother."""

    band: Floats  # as in `ep.compiled.banded`
    log_determinant: float  # of Q

    def _times(self, band: Floats, mirrored: float, columns: Floats) -> Floats:
        from druthers.ep.compiled.banded import multiply_band

        product = np.zeros(columns.shape)
        multiply_band(band, mirrored, np.ascontiguousarray(columns), product)
        return product

    def _root(self, curvature: Floats | float) -> Floats:
        from druthers.ep.compiled.banded import factorise_band

        root = self.band.copy()
        root[:, 0] += curvature
        factorise_band(root)
        return root

    def precision_times(self, effects: Floats) -> Floats:
        return self._times(self.band, 1.0, effects)

    def coloured(self, white: Floats) -> Floats:
        return self._times(self._root(0.0), 0.0, white)

    def given(self, curvature: Floats) -> Given:
        from druthers.ep.compiled.banded import invert_band, solve_band

        root = self._root(curvature)

        def solve(force: Floats) -> Floats:
            solution = np.array(force, order="C")
            solve_band(root, solution)
            return solution

        def variance() -> Floats:
            inverse = np.zeros_like(root)
            invert_band(root, inverse)
            return inverse[:, 0]

        return Given(solve, variance, 2.0 * np.log(root[:, 0]).sum() - self.log_determinant)
