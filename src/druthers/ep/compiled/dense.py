"""Dense algebra in place, on matrices whose width is a whole number of registers."""

import math
from typing import Any

import numpy as np

from druthers.core.arrays import Floats
from druthers.ep.compiled.jit import MATRIX, inlined, lean, shared
from druthers.ep.compiled.lanes import (
    fortran,
    lane_sum,
    load,
    multiply_add,
    splat,
    store,
    times,
    transposed_tile,
)
from druthers.ep.compiled.layout import LANES

_dgemm = fortran("cython_blas", "dgemm")
_PLAIN, _TRANSPOSED = (np.uint8(ord(letter)) for letter in "NT")

# Up to this size, the library's packing costs more than its blocking gains.
_BLAS_SIZE = 64

Tile = tuple[Any, Any, Any, Any]  # four registers


@inlined
def padded(size: int) -> int:
    return (size + LANES - 1) & -LANES


@inlined
def add_log(total: float, product: float, value: float) -> tuple[float, float]:
    """Add log(value) to a sum that is held as total + log(product), since logarithms are slow."""
    product *= value
    return (total, product) if 1e-100 < product < 1e100 else (total + math.log(product), 1.0)


@inlined
def clear(matrix: Floats) -> None:
    for row in range(matrix.shape[0]):
        for column in range(0, matrix.shape[1], LANES):
            store(matrix, row, column, splat(0.0))


@inlined
def add_row(target: Floats, row: int, scale: float, source: Floats, source_row: int) -> None:
    """target[row] += scale * source[source_row]"""
    factor = splat(scale)
    for column in range(0, target.shape[1], LANES):
        total = multiply_add(factor, load(source, source_row, column), load(target, row, column))
        store(target, row, column, total)


@inlined
def set_row(target: Floats, row: int, scale: float, source: Floats, source_row: int) -> None:
    """target[row] = scale * source[source_row]"""
    factor = splat(scale)
    for column in range(0, target.shape[1], LANES):
        store(target, row, column, times(factor, load(source, source_row, column)))


@inlined
def dot_rows(left: Floats, left_row: int, right: Floats, right_row: int) -> float:
    total = splat(0.0)
    for column in range(0, left.shape[1], LANES):
        total = multiply_add(load(left, left_row, column), load(right, right_row, column), total)
    return float(lane_sum(total))


@inlined
def transpose_tile(
    source: Floats, row: int, column: int, target: Floats, to_row: int, to_column: int
) -> None:
    a, b = load(source, row, column), load(source, row + 1, column)
    a, b, c, d = transposed_tile(a, b, load(source, row + 2, column), load(source, row + 3, column))
    store(target, to_row, to_column, a)
    store(target, to_row + 1, to_column, b)
    store(target, to_row + 2, to_column, c)
    store(target, to_row + 3, to_column, d)


@inlined
def transpose(matrix: Floats, out: Floats) -> None:
    """The rows of `matrix` are padded too."""
    for row in range(0, matrix.shape[0], LANES):
        for column in range(0, matrix.shape[1], LANES):
            transpose_tile(matrix, row, column, out, column, row)


@inlined
def load_tile(matrix: Floats, row: int, column: int, kept: bool) -> Tile:
    if not kept:
        return splat(0.0), splat(0.0), splat(0.0), splat(0.0)
    top = load(matrix, row, column), load(matrix, row + 1, column)
    return *top, load(matrix, row + 2, column), load(matrix, row + 3, column)


@inlined
def store_tile(matrix: Floats, row: int, column: int, tile: Tile) -> None:
    store(matrix, row, column, tile[0])
    store(matrix, row + 1, column, tile[1])
    store(matrix, row + 2, column, tile[2])
    store(matrix, row + 3, column, tile[3])


@inlined
def _add_outer(tile: Tile, left: Floats, row: int, k: int, turned: bool, line: Any) -> Tile:
    """tile + left[row : row + 4, k] ⊗ line, or the same with `left` transposed."""
    if turned:
        a, b, c, d = left[k, row], left[k, row + 1], left[k, row + 2], left[k, row + 3]
    else:
        a, b, c, d = left[row, k], left[row + 1, k], left[row + 2, k], left[row + 3, k]
    top = multiply_add(splat(a), line, tile[0]), multiply_add(splat(b), line, tile[1])
    return *top, multiply_add(splat(c), line, tile[2]), multiply_add(splat(d), line, tile[3])


@inlined
def product(
    left: Floats, right: Floats, inner: int, out: Floats, turned: bool, onto_triangle: bool
) -> None:
    """out = left @ right, with `left` transposed if `turned`; or add that to the lower tiles.

    Two tiles go at a time, since eight sums in flight keep the multipliers busy.
    """
    for strip in range(out.shape[0] // LANES):
        row = strip * LANES
        tiles = strip + 1 if onto_triangle else out.shape[1] // LANES
        for pair in range(tiles // 2):
            column = 2 * LANES * pair
            first = load_tile(out, row, column, onto_triangle)
            second = load_tile(out, row, column + LANES, onto_triangle)
            for k in range(inner):
                first = _add_outer(first, left, row, k, turned, load(right, k, column))
                second = _add_outer(second, left, row, k, turned, load(right, k, column + LANES))
            store_tile(out, row, column, first)
            store_tile(out, row, column + LANES, second)
        if tiles % 2:
            column = (tiles - 1) * LANES
            first = load_tile(out, row, column, onto_triangle)
            for k in range(inner):
                first = _add_outer(first, left, row, k, turned, load(right, k, column))
            store_tile(out, row, column, first)


@shared(MATRIX, MATRIX, MATRIX)
def multiply(left: Floats, right: Floats, out: Floats) -> None:
    """out = left @ right. The rows of `out` are padded too."""
    rows, width = out.shape
    inner = right.shape[0]
    if min(width, inner) > _BLAS_SIZE:
        shape = (_PLAIN, _PLAIN, width, rows, inner)
        _dgemm((*shape, 1.0, right, width, left, left.shape[1], 0.0, out, width))
    else:
        product(left, right, inner, out, False, False)


@lean
def multiply_transposed(left: Floats, right: Floats, inner: int, out: Floats) -> None:
    """out = left[:inner].T @ right[:inner], or as much of its corner as `out` holds."""
    rows, width = out.shape
    if 2 * width > _BLAS_SIZE and inner * width > _BLAS_SIZE**2:
        shape = (_PLAIN, _TRANSPOSED, width, rows, inner)
        _dgemm((*shape, 1.0, right, right.shape[1], left, left.shape[1], 0.0, out, width))
    else:
        product(left, right, inner, out, True, False)
