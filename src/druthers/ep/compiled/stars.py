"""The sparse stand-in for the sum of G, applied to many columns at once.

A star ties some items to a centre of its own, which is eliminated: with conductances c, it has the
precision diag(c) - cc'/Σc. The stars are the rows of a CSR matrix.
"""

import math
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import add_row, clear
from druthers.ep.compiled.jit import lean, lean_kernel
from druthers.ep.compiled.lanes import load, stack_of, store
from druthers.ep.compiled.layout import LANES

_line = stack_of(64)  # the most columns, and the bits in an integer
_SIGNS = 1.0 - 2.0 * ((np.arange(2**LANES)[:, None] >> np.arange(LANES)) & 1)


class Arms(NamedTuple):
    start: Integers  # (stars + 1,)
    item: Integers  # (arms,)
    conductance: Floats  # (arms,)


@lean
def _spread(stars: Arms, star: int, centre: Floats, out: Floats) -> None:
    """Take what the centre has received off its items, in proportion to their conductances."""
    begin, end = stars.start[star], stars.start[star + 1]
    total = 1e-300
    for arm in range(begin, end):
        total += stars.conductance[arm]
    share = -1.0 / total
    for arm in range(begin, end):
        add_row(out, stars.item[arm], share * stars.conductance[arm], centre, 0)


@lean_kernel
def add_product(stars: Arms, columns: Floats, out: Floats) -> None:
    """out -= Σ (cc'/Σc) @ columns. Both are (items, a padded width up to 64)."""
    centre = _line(1, out.shape[1])
    for star in range(stars.start.size - 1):
        clear(centre)
        for arm in range(stars.start[star], stars.start[star + 1]):
            add_row(centre, 0, stars.conductance[arm], columns, stars.item[arm])
        _spread(stars, star, centre, out)


@lean_kernel
def add_noise(stars: Arms, bits: Integers, out: Floats) -> None:
    """Add to each column of `out` a draw whose covariance is the stars' precision.

    Each arm is pushed by a random sign, which for column k is bit k of its entry in `bits`.
    """
    centre, push = _line(1, out.shape[1]), _line(1, out.shape[1])
    for star in range(stars.start.size - 1):
        clear(centre)
        for arm in range(stars.start[star], stars.start[star + 1]):
            for column in range(0, out.shape[1], LANES):
                store(push, 0, column, load(_SIGNS, (bits[arm] >> column) & (2**LANES - 1), 0))
            deviation = math.sqrt(stars.conductance[arm])
            add_row(out, stars.item[arm], deviation, push, 0)
            add_row(centre, 0, deviation, push, 0)
        _spread(stars, star, centre, out)
