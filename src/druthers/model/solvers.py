"""Exact solves with θ's precision Q + Σ Z'GZ: by conjugate gradients, or densely if θ is small."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.linalg import conjugate_gradients, symmetric_root
from druthers.ep import Threads
from druthers.model.backend import Held
from druthers.model.priors import Prior

_MOST_STEPS = 400


@dataclass(frozen=True)
class Joined:
    """The priors of consecutive blocks of effects."""

    priors: Sequence[Prior]
    spans: Sequence[slice]

    def _each(self, method: str, effects: Floats) -> Floats:
        blocks = zip(self.priors, self.spans, strict=True)
        return np.concatenate([getattr(prior, method)(effects[span]) for prior, span in blocks])

    def precision_times(self, effects: Floats) -> Floats:
        return self._each("precision_times", effects)

    def coloured(self, white: Floats) -> Floats:
        return self._each("coloured", white)


class Dense:
    def __init__(self, prior: Joined, curvature: Floats) -> None:
        self._precision = curvature + prior.precision_times(np.eye(len(curvature)))

    def solve(self, force: Floats) -> Floats:
        return np.asarray(np.linalg.solve(self._precision, force))

    def root(self, wanted: int) -> Floats:
        covariance = self.solve(np.eye(len(self._precision), wanted))[:wanted]
        return symmetric_root(0.5 * (covariance + covariance.T))


def with_exact_levels(stand_in: Floats, information: Floats) -> Floats:
    """A stand-in for θ's curvature, in which what concerns μ alone is replaced by the true Σ G."""
    items = len(information)
    follows = np.linalg.pinv(stand_in[:items, :items], 1e-10, hermitian=True) @ stand_in[:items]
    return np.asarray(stand_in + follows.T @ (information @ follows - stand_in[:items]))


@dataclass(frozen=True)
class Sparse:
    prior: Joined
    curvature: Held
    precondition: Callable[[Floats], Floats]
    tolerance: float
    share: float = 1.0  # of the curvature that counts
    diagonal: Floats | float = 0.0  # more of it

    def times(self, effects: Floats) -> Floats:
        measured = self.share * self.curvature.sum("times", effects) + self.diagonal * effects
        return np.asarray(measured + self.prior.precision_times(effects))

    def solve(self, force: Floats) -> Floats:
        return conjugate_gradients(
            self.times, self.precondition, force, self.tolerance, _MOST_STEPS
        )

    def draws(self, wanted: int, batches: int, width: int, seed: int, threads: Threads) -> Floats:
        """A root whose columns are scaled draws, each the solution for a perturbed force."""
        size = self.prior.spans[-1].stop

        def batch(random: np.random.Generator) -> Floats:
            force = self.prior.coloured(2.0 * random.integers(2, size=(size, width)) - 1.0)
            noise = self.curvature.sum("noise", random.bit_generator.state, width)
            drawn = self.solve(force + self.share**0.5 * noise)
            return drawn[:wanted] / float(np.sqrt(batches * width))

        return np.hstack(list(threads.map(batch, np.random.default_rng(seed).spawn(batches))))
