"""The steady utilities μ, with which θ begins: one for each item, or for each coded attribute."""

from typing import NamedTuple, Protocol

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.model.optimiser import Directions, Parameters
from druthers.model.priors import Given, Prior


class KernelPull(NamedTuple):
    """What people's tastes say of a kernel that they share with μ."""

    slope: Floats = NO_MATRIX  # of the evidence, in the kernel's columns
    firmness: float = 0.0


class Steady(Prior, Protocol):
    """μ's prior, at one value of the parameters."""

    def assessed(
        self, mean: Floats, curvature: Floats, of_tastes: KernelPull
    ) -> tuple[Given, Directions]:
        """`given`, and the directions of the prior's own parameters if μ is at `mean`."""


class Basis(Protocol):
    @property
    def size(self) -> int: ...

    def start(self) -> Parameters: ...

    def at(self, parameters: Parameters, scale: float) -> Steady:
        """Every deviation is a multiple of `scale`."""
