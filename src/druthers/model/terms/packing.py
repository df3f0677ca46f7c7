"""The draws of many paths, in about two bits a number.

A draw of the sums is rounded to each item's grain, and kept as its steps from point to point.
Answers see only the sums, so given those the drift follows its prior, and is drawn anew on loading.
"""

import numpy as np
from pandas.util import hash_array

from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.linalg import squares

FEWEST_NUMBERS = 2_000_000  # a smaller table is kept as it is
#: Of a usual step's deviation. Rounding adds grain² / 12 to a variance, which is 3 % of a step's.
_GRAIN = 0.6
_AT_ONCE = 4  # draws

#: A tridiagonal precision: the diagonal, and the one below it.
Chain = tuple[Floats, Floats]


def grain(table: Floats, items: Integers, measured: Floats) -> Floats:
    """(items,) fine beside a path's steps, and beside what its answers leave open of its level."""
    sums, count = table[::2, 1:], np.bincount(items, minlength=len(measured)).clip(1)
    before, after = sums[:-1], sums[1:]
    variance = squares(sums).astype(np.float64)
    steps = variance[1:] + variance[:-1] - 2.0 * np.einsum("ik,ik->i", before, after)
    variance[1:] = np.where(np.diff(items) > 0, variance[1:], steps.clip(1e-5 * variance[1:]))
    usual = np.exp(np.bincount(items, np.log(variance), len(measured)) / count)
    return np.asarray(_GRAIN * np.sqrt(np.minimum(usual, 1.0 / measured) / sums.shape[1]))


def steps(sums: Floats, grain: Floats) -> Integers:
    """(draws, points)"""
    found = []
    for begin in range(0, sums.shape[1], _AT_ONCE):
        whole = np.rint(sums[:, begin : begin + _AT_ONCE].T / grain)
        own = np.diff(whole, prepend=0.0)
        found.append(own.astype(np.min_scalar_type(-1 - int(np.abs(own).max()))))
    return np.concatenate(found)


def has_moved(sums: Floats, grain: Floats) -> Flags:
    """(points,) off their grain. One answer moves a draw by less, so rounding would undo it."""
    some = sums[:, :_AT_ONCE].T
    return np.asarray(((np.rint(some / grain) * grain).astype(some.dtype) != some).any(axis=0))


def fill(
    root: Floats, steps: Integers, grain: Floats, keys: Integers, drift: Chain, form: Chain
) -> None:
    """With D and F the two precisions, the drift given the sums s is N((D + F)⁻¹Fs, (D + F)⁻¹).

    A point's noise depends on its key alone, so that an update's new points leave the others be.
    """
    from scipy.linalg import lapack  # slow to import

    pivot, below, _ = lapack.dpttrf(drift[0] + form[0], (drift[1] + form[1])[:-1])  # L diag L'
    seeds, unit = hash_array(keys), np.sqrt(pivot / len(steps))
    for begin in range(0, len(steps), _AT_ONCE):
        sums = steps[begin : begin + _AT_ONCE].cumsum(axis=1) * grain
        bits = hash_array(seeds + np.uint64(begin)).astype(np.uint8)
        noise = np.where(bits >> np.arange(len(sums), dtype=np.uint8)[:, None] & 1, unit, -unit)
        force = form[0] * sums + noise
        force[:, 1:] += form[1][:-1] * sums[:, :-1] + below * noise[:, :-1]
        force[:, :-1] += form[1][:-1] * sums[:, 1:]
        own = root[:, begin : begin + _AT_ONCE]
        own[::2], own[1::2] = sums.T, lapack.dpttrs(pivot, below, force.T, overwrite_b=1)[0]
