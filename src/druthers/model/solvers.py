"""Exact solves with θ's precision Q + Σ Z'GZ: by conjugate gradients, or densely if θ is small."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.linalg import conjugate_gradients, symmetric_root
from druthers.core.progress import steps
from druthers.ep import Threads
from druthers.model.backend import Held
from druthers.model.priors import Prior

_MOST_STEPS = 400
_SOLVED_AT_ONCE, _NARROWEST = 1_000_000, 4  # numbers and columns; a solve holds a dozen such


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

    def draw(self, root: Floats, widest: int, seed: int, threads: Threads) -> None:
        """Fills `root` with scaled draws of the first effects: solutions for perturbed forces."""
        size, (wanted, count) = self.prior.spans[-1].stop, root.shape
        width = int(np.clip(_SOLVED_AT_ONCE // size // _NARROWEST * _NARROWEST, _NARROWEST, widest))

        def fill(batch: tuple[int, np.random.Generator]) -> None:
            own, random = root[:, batch[0] : batch[0] + width], batch[1]
            force = self.prior.coloured(2.0 * random.integers(2, size=(size, own.shape[1])) - 1.0)
            state = random.bit_generator.state
            force += self.share**0.5 * self.curvature.sum("noise", state, own.shape[1])
            own[:] = self.solve(force)[:wanted] / count**0.5

        begins = range(0, count, width)
        streams = np.random.default_rng(seed).spawn(len(begins))
        batches = list(zip(begins, streams, strict=True))
        list(steps(threads.map(fill, batches), "intervals", len(batches)))
