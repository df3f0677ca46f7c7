"""Symmetric banded matrices. One is held as (size, width), with the entry (i + k, i) at [i, k].

LAPACK has the first two routines, but with so narrow a band it spends its time on calls to BLAS.
"""

import math

from druthers.core.arrays import Floats
from druthers.ep.compiled.jit import lean_kernel


@lean_kernel
def factorise_band(band: Floats) -> None:
    """In place, into Cholesky's factor L."""
    size, width = band.shape
    for i in range(size):
        pivot = math.sqrt(band[i, 0])
        for k in range(width):
            band[i, k] /= pivot
        for j in range(1, min(width, size - i)):
            for k in range(j, width):
                band[i + j, k - j] -= band[i, j] * band[i, k]


@lean_kernel
def solve_band(root: Floats, columns: Floats) -> None:
    """In place, with LL'."""
    size, width = root.shape
    for i in range(size):
        for k in range(1, min(width, i + 1)):
            for column in range(columns.shape[1]):
                columns[i, column] -= root[i - k, k] * columns[i - k, column]
        inverse = 1.0 / root[i, 0]
        for column in range(columns.shape[1]):
            columns[i, column] *= inverse
    for done in range(size):
        i = size - 1 - done
        for k in range(1, min(width, done + 1)):
            for column in range(columns.shape[1]):
                columns[i, column] -= root[i, k] * columns[i + k, column]
        inverse = 1.0 / root[i, 0]
        for column in range(columns.shape[1]):
            columns[i, column] *= inverse


@lean_kernel
def multiply_band(band: Floats, mirrored: float, columns: Floats, out: Floats) -> None:
    """out += band @ columns. `mirrored` is 1 for the symmetric matrix, and 0 for its lower half."""
    size, width = band.shape
    for i in range(size):
        for k in range(min(width, size - i)):
            above = mirrored * band[i, k] if k else 0.0
            for column in range(columns.shape[1]):
                out[i + k, column] += band[i, k] * columns[i, column]
                out[i, column] += above * columns[i + k, column]


@lean_kernel
def invert_band(root: Floats, inverse: Floats) -> None:
    """The band of (LL')⁻¹, by the recursion of Takahashi, Fagan and Chen (1973)."""
    size, width = root.shape
    for done in range(size):
        i = size - 1 - done
        reach = min(width, done + 1)
        for back in range(reach):
            k = reach - 1 - back
            total = 1.0 / root[i, 0] if k == 0 else 0.0
            for j in range(1, reach):
                total -= root[i, j] * inverse[i + min(j, k), abs(j - k)]
            inverse[i, k] = total / root[i, 0]
