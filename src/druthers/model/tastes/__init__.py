"""How people differ: by `factors`, by a full `covariance` of part-worths, or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Posterior
from druthers.ep import Effort, Prior, Summary
from druthers.model.basis import Basis, KernelPull
from druthers.model.optimiser import Directions, Parameters

if TYPE_CHECKING:
    from druthers.ep.compiled import layout
    from druthers.model.backend import Backend
    from druthers.model.learner import Ascent, Pass, Point
    from druthers.model.people import ShardState, Totals

SETTLED = 0.003  # in deviations, the move of a site that no longer counts


class Spread(Protocol):
    """Tastes at one value of their parameters. It is sent to where the people are."""

    def variance(self) -> Floats:
        """(items,) between people."""

    def prior(self, state: "ShardState") -> Prior:
        """For the slots of the shard's `engine`."""

    def sums(self, state: "ShardState", prior: "layout.Prior", summary: Summary) -> Any:
        """A named tuple, which adds up from shard to shard."""


class Assessed(NamedTuple):
    """What people's sums say of μ, and of the tastes' own parameters."""

    slope: Floats  # Σ g
    curvature: Floats  # diag Σ G
    directions: Directions
    assigned: Parameters
    information: Floats = NO_MATRIX  # all of Σ G, if it was formed
    log_cost: float = 0.0  # taken from the evidence
    scale_slope: float = 0.0
    kernel: KernelPull = KernelPull()
    #: A factor may lean along μ, which adds to its slope and its curvature.
    leaning: float = 0.0
    leaning_slope: Floats | float = 0.0
    leaning_curvature: Floats | float = 0.0
    softening: Floats | None = None  # the share of that curvature which μ's own variance leaves


class Means(NamedTuple):
    """Each is (items, 1 + k): a mean, and then a root of its covariance."""

    steady: Floats  # μ, with the root of each item's level over its own answers
    overall: Floats  # over all contexts, and at the latest time


class Revision(NamedTuple):
    basis: Basis
    tastes: "Tastes"
    start: Parameters  # of those two


class Tastes(ABC):
    #: Whether each person has an EP of their own. If not, each question has.
    is_personal: ClassVar[bool] = True
    #: Whether every deviation is a multiple of one learned scale.
    has_scale: ClassVar[bool] = True
    #: Of the usual one, at which the climb stops.
    share_of_tolerance = 1.0
    effort = Effort(sweeps=8, tolerance=SETTLED)
    features: Floats = NO_MATRIX  # (users, columns) φ
    factors = rank = 0  # the latter counts all loadings

    def start(self) -> Parameters:
        return {}

    def started(self, start: Parameters, backend: "Backend", ascent: "Ascent") -> Parameters:
        """Where the climb should begin, which may take some passes to find."""
        return start

    @abstractmethod
    def at(self, x: Parameters, scale: float, steady: Any, threshold_variance: float) -> Spread: ...

    @abstractmethod
    def assess(self, point: "Point", totals: "Totals") -> Assessed: ...

    def absorbed_step(self, point: "Point", totals: "Totals", slope: Floats) -> Floats | float:
        """More of a step for μ, where people take up a change that a sparse G does not see."""
        return 0.0

    def revised(self, last: "Pass", backend: "Backend") -> "Revision | None":
        """A model of another shape, if the answers ask for one."""
        return None

    def more_root(self, last: "Pass", precision: Callable[[Floats], Floats] | None) -> Floats:
        """More columns for μ's root. `precision` multiplies by μ's, if that was a sparse one."""
        return np.empty((len(last.point.steady_mean), 0))

    @abstractmethod
    def posterior(
        self, last: "Pass", backend: "Backend", likelihood: Likelihood, means: Means
    ) -> tuple[Posterior, Floats]:
        """Of people's utilities with no situation, and which of the `means` it is about."""
