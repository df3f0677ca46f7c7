"""Half a round of alternating least squares: a sparse table's lines, on its columns' factors."""

from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import add_row, clear, dot_rows, product, set_row
from druthers.ep.compiled.inverse import invert
from druthers.ep.compiled.jit import lean_kernel
from druthers.ep.compiled.layout import LANES
from druthers.ep.compiled.local import workspace
from druthers.ep.compiled.panels import fill_upper_tiles

_AT_ONCE = 64  # cells, which stay in the nearest cache


class Cells(NamedTuple):
    """In CSR's order."""

    start: Integers
    column: Integers
    said: np.ndarray  # (cells, 2): a value over its deviation, and 1 over that deviation


class Side(NamedTuple):
    """A cell's value is about the sum of two offsets and the product of two lines of factors."""

    offset: Floats
    factors: Floats
    variance: Floats  # of the factors


@lean_kernel
def _regress(
    cells: Cells, table: Floats, ridges: Floats, out: Side, met: Floats, sums: Floats, gram: Floats
) -> None:
    one = rank = gram.shape[0]
    for line in range(out.offset.size):
        clear(sums)
        for begin in range(cells.start[line], cells.start[line + 1], _AT_ONCE):
            count = min(_AT_ONCE, cells.start[line + 1] - begin)
            for k in range(count):
                set_row(met, k, cells.said[begin + k, 1], table, cells.column[begin + k])
                met[k, one + 1] += cells.said[begin + k, 0]
            product(met, met, count, sums, True, True)
        fill_upper_tiles(sums)
        total = sums[one, one] + ridges[0, one]
        add_row(sums, one + 1, -sums[one, one + 1] / total, sums, one)  # the offset is eliminated
        for k in range(rank):
            set_row(gram, k, 1.0, sums, k)
            add_row(gram, k, -sums[one, k] / total, sums, one)
            gram[k, k] += ridges[0, k] + ridges[1, k] * sums[one, one]
        invert(gram, rank)
        for k in range(rank):
            out.factors[line, k], out.variance[line, k] = (
                dot_rows(gram, k, sums, one + 1),
                gram[k, k],
            )
        out.offset[line] = (sums[one, one + 1] - dot_rows(out.factors, line, sums, one)) / total


def regress(cells: Cells, columns: Side, precision: Floats, for_each_weight: Floats) -> Side:
    """The ridges are the priors' `precision`, of each factor and then of the offset; and a part
    for each factor that grows with the line's weight."""
    lines, rank = len(cells.start) - 1, columns.factors.shape[1]
    table = workspace(len(columns.offset), rank + LANES)
    table[:, :rank], table[:, rank], table[:, rank + 1] = columns.factors, 1.0, -columns.offset
    out = Side(np.empty(lines), np.empty((lines, rank)), np.empty((lines, rank)))
    work = (
        workspace(*shape) for shape in ((_AT_ONCE, rank + 2), (rank + LANES,) * 2, (rank, rank))
    )
    _regress(cells, table, np.array([precision, [*for_each_weight, 0.0]]), out, *work)
    return out
