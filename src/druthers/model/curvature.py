"""Sparse stand-ins for θ's curvature Σ Z'GZ, which stay where the people are.

The slope g is always exact, so they change only steps and widths.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, Self

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats, Integers
from druthers.model.lines import scaled

#: At once. Each takes one bit of a random integer.
MOST_COLUMNS = 48


def _stacked(parts: Iterable[sparse.csr_array]) -> sparse.csr_array:
    return sparse.csr_array(sparse.vstack(list(parts), format="csr"))


def _apart(parts: Iterable[sparse.csr_array]) -> sparse.csr_array:
    return sparse.csr_array(sparse.block_diag(list(parts), format="csr"))


class Curvature(Protocol):
    def __len__(self) -> int:
        """How many independent measurements it is the sum of."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Their sum, which is quicker to multiply by."""

    def times(self, columns: Floats) -> Floats: ...

    def noise(self, bits: Integers, count: int) -> Floats:
        """Draws with this covariance. In draw k, a measurement's sign is bit k of its number."""


@dataclass(frozen=True)
class Stars:
    """When θ is just μ: each group of items that one person's answers connect is a star.

    That keeps G's diagonal, and its blindness to each group's level.
    """

    conductance: sparse.csr_array  # (groups, items), from each one's centre

    def __len__(self) -> int:
        return int(self.conductance.nnz)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        matrix = _stacked(part.conductance for part in parts)
        # The kernels take these as they are, and many times over.
        matrix.indptr, matrix.indices = matrix.indptr.astype(int), matrix.indices.astype(int)
        return cls(matrix)

    @cached_property
    def _diagonal(self) -> Floats:
        return np.asarray(self.conductance.sum(axis=0))

    def _arms(self) -> Any:
        from druthers.ep.compiled.stars import Arms

        return Arms(self.conductance.indptr, self.conductance.indices, self.conductance.data)

    def times(self, columns: Floats) -> Floats:
        from druthers.ep.compiled.local import workspace
        from druthers.ep.compiled.stars import WIDTH, add_product

        image = self._diagonal[:, None] * columns
        for begin in range(0, columns.shape[1], WIDTH):
            own = columns[:, begin : begin + WIDTH]
            some, out = workspace(len(image), WIDTH), workspace(len(image), WIDTH)
            some[:, : own.shape[1]] = own
            add_product(self._arms(), some, out)
            image[:, begin : begin + WIDTH] += out[:, : own.shape[1]]
        return image

    def noise(self, bits: Integers, count: int) -> Floats:
        from druthers.ep.compiled.local import workspace
        from druthers.ep.compiled.stars import WIDTH, add_noise

        blocks = []
        for begin in range(0, count, WIDTH):
            blocks.append(workspace(self.conductance.shape[1], WIDTH))
            add_noise(self._arms(), bits >> begin, blocks[-1])
        return np.hstack(blocks)[:, :count]


@dataclass(frozen=True)
class LineCurvature:
    """T'(diag precision - C'C)T, where Tθ is each line less what its person's tastes take up."""

    design: sparse.csr_array  # Z, (lines, effects)
    means: sparse.csr_array  # (units, effects)
    taken: sparse.csr_array  # (lines, units): what is taken off for each unit's mean
    precision: Floats
    levels: sparse.csr_array  # C, (sets, lines)

    def __len__(self) -> int:
        return len(self.precision)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            _stacked(part.design for part in parts),
            _stacked(part.means for part in parts),
            _apart(part.taken for part in parts),
            np.concatenate([part.precision for part in parts]),
            _apart(part.levels for part in parts),
        )

    @cached_property
    def _transposed(self) -> sparse.csc_array:
        """Which takes longer to make than a small product."""
        return self.design.T

    def _gathered(self, forces: Floats) -> Floats:
        """T' times"""
        gathered = self._transposed @ forces
        if self.taken.nnz:
            gathered -= self.means.T @ (self.taken.T @ forces)
        return np.asarray(gathered)

    def times(self, columns: Floats) -> Floats:
        lines = self.design @ columns
        if self.taken.nnz:
            lines -= self.taken @ (self.means @ columns)
        of_levels = self.levels.T @ (self.levels @ lines) if self.levels.nnz else None
        lines *= self.precision[:, None]
        return self._gathered(lines if of_levels is None else lines - of_levels)

    def noise(self, bits: Integers, count: int) -> Floats:
        each = np.unpackbits(bits.astype("<u8").view(np.uint8).reshape(-1, 8), 1, count, "little")
        root = np.sqrt(self.precision)[:, None] + 1e-100
        forces = np.where(each, -root, root)
        if self.levels.nnz:
            forces -= self.levels.T @ (self.levels @ (forces / root**2))
        return self._gathered(forces)

    def matrix(self) -> Floats:
        lines = self.design
        spread = sparse.eye_array(lines.shape[1], format="csr")
        if self.taken.nnz:  # T = lines @ spread, of which only the factors are sparse
            lines = sparse.hstack([lines, self.taken], format="csr")
            spread = sparse.vstack([spread, -self.means], format="csr")
        whole = spread.T @ (lines.T @ scaled(lines, self.precision) @ spread)
        levels = self.levels @ lines @ spread
        return np.asarray((whole - levels.T @ levels).toarray())


@dataclass(frozen=True)
class Curvatures:
    """Those of consecutive shards."""

    parts: Sequence[Curvature]
    first: int = 0  # the number of their first measurement, among everyone's

    def __sizeof__(self) -> int:
        return 32 * len(self)

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def sum(self, method: str, *arguments: Any) -> Floats:
        """Of `times` or `matrix`; or of `noise`, given a generator's state and the count."""
        if method == "noise":  # each measurement takes one number, however they are split
            stream = np.random.PCG64()
            stream.state, count = arguments
            random = np.random.Generator(stream.advance(self.first))
            each = (
                part.noise(random.integers(2**MOST_COLUMNS, size=len(part)), count)
                for part in self.parts
            )
        else:
            each = (getattr(part, method)(*arguments) for part in self.parts)
        return np.asarray(sum(each, next(each)))
