"""What every method is given."""

from collections.abc import Callable
from dataclasses import dataclass, field

from druthers.core.answers import Answers
from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.posterior import Posterior


@dataclass(frozen=True)
class Problem:
    answers: Answers
    #: (items, columns) and (users, columns), encoded and centred; no columns means no features.
    #: Numbers have unit variance; a category is one centred indicator for each of its values.
    item_features: Floats
    user_features: Floats
    seed: int = 0
    threads: int = 1
    max_passes: int | None = None  # None leaves it to the method
    #: Called after each pass with its number and the log evidence.
    progress: Callable[[int, float], None] = lambda passes, log_evidence: None
    #: An earlier fit to part of these answers, with the same indices, that a method may start from.
    start: Posterior | None = None
    #: Asked after each pass. If it says so, the fit ends there, not converged.
    interrupted: Callable[[], bool] = lambda: False
    #: (items, dimensions) embeddings, as they were made; a line of NaN for an item that has none.
    item_vectors: Floats = field(default_factory=lambda: NO_MATRIX)

    def iterate(
        self, refine: Callable[[], float], is_settled: Callable[[list[float]], bool], most: int
    ) -> tuple[list[float], bool]:
        """Make passes until their log evidences so far are settled. Returns these, and if they are.

        `refine` makes one pass. `most` is the method's own limit, which `max_passes` overrides.
        """
        history: list[float] = []
        while True:
            history.append(refine())
            self.progress(len(history), history[-1])
            settled = bool(is_settled(history))
            if self.interrupted() or settled or len(history) >= (self.max_passes or most):
                return history, settled
