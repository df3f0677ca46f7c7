"""The sparse stand-in for the sum of G, applied to many columns at once.

A star ties some items to a centre of its own, which is eliminated: with conductances c, it has the
precision diag(c) - cc'/Σc. The stars are the rows of a CSR matrix.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import Tile
from druthers.ep.compiled.jit import inlined, lean_kernel
from druthers.ep.compiled.lanes import load, multiply_add, splat, store
from druthers.ep.compiled.layout import LANES

#: Columns at once. A star's centre then stays in registers, and its items in the cache.
WIDTH = 4 * LANES
_SIGNS = 1.0 - 2.0 * ((np.arange(2**LANES)[:, None] >> np.arange(LANES)) & 1)


class Arms(NamedTuple):
    start: Integers  # (stars + 1,)
    item: Integers  # (arms,)
    conductance: Floats  # (arms,)


@inlined
def _line(matrix: Floats, row: int) -> Tile:
    left = load(matrix, row, 0), load(matrix, row, LANES)
    return *left, load(matrix, row, 2 * LANES), load(matrix, row, 3 * LANES)


@inlined
def _plus(onto: Tile, scale: float, line: Tile) -> Tile:
    by = splat(scale)
    left = multiply_add(by, line[0], onto[0]), multiply_add(by, line[1], onto[1])
    return *left, multiply_add(by, line[2], onto[2]), multiply_add(by, line[3], onto[3])


@inlined
def _add(out: Floats, row: int, scale: float, line: Tile) -> None:
    first, second, third, fourth = _plus(_line(out, row), scale, line)
    store(out, row, 0, first)
    store(out, row, LANES, second)
    store(out, row, 2 * LANES, third)
    store(out, row, 3 * LANES, fourth)


@inlined
def _signs(bits: int, register: int) -> Any:
    return load(_SIGNS, (bits >> LANES * register) & (2**LANES - 1), 0)


@inlined
def _spread(stars: Arms, star: int, centre: Tile, total: float, out: Floats) -> None:
    """Take what the centre has received off its items, in proportion to their conductances."""
    share = -1.0 / (total + 1e-300)
    for arm in range(stars.start[star], stars.start[star + 1]):
        _add(out, stars.item[arm], share * stars.conductance[arm], centre)


@lean_kernel
def add_product(stars: Arms, columns: Floats, out: Floats) -> None:
    """out -= Σ (cc'/Σc) @ columns. Both are (items, `WIDTH`)."""
    for star in range(stars.start.size - 1):
        centre, total = (splat(0.0), splat(0.0), splat(0.0), splat(0.0)), 0.0
        for arm in range(stars.start[star], stars.start[star + 1]):
            centre = _plus(centre, stars.conductance[arm], _line(columns, stars.item[arm]))
            total += stars.conductance[arm]
        _spread(stars, star, centre, total, out)


@lean_kernel
def add_noise(stars: Arms, bits: Integers, out: Floats) -> None:
    """Add to each of the `WIDTH` columns of `out` a draw whose covariance is the stars' precision.

    Each arm is pushed by a random sign, which for column k is bit k of its entry in `bits`.
    """
    for star in range(stars.start.size - 1):
        centre, total = (splat(0.0), splat(0.0), splat(0.0), splat(0.0)), 0.0
        for arm in range(stars.start[star], stars.start[star + 1]):
            own, deviation = bits[arm], math.sqrt(stars.conductance[arm])
            push = _signs(own, 0), _signs(own, 1), _signs(own, 2), _signs(own, 3)
            _add(out, stars.item[arm], deviation, push)
            centre, total = _plus(centre, deviation, push), total + stars.conductance[arm]
        _spread(stars, star, centre, total, out)
