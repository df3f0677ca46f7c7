"""Array types, and consecutive runs within flat arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Integers = NDArray[np.signedinteger[Any]]
Flags = NDArray[np.bool_]
Singles = NDArray[np.float32]

#: In place of an optional array.
NOTHING = np.empty(0)
NO_MATRIX = np.empty((0, 0))
_FEW_LINES = 64

_BLOCK = 2**20  # numbers


def starts(sizes: Integers) -> Integers:
    """Where each of some consecutive runs begins, and where the last ends."""
    start = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, dtype=np.int64, out=start[1:])
    return start


def gathered(parts: Iterable[Sequence[np.ndarray]]) -> list[np.ndarray]:
    """Each place's arrays, concatenated. They grow in place, so that nothing is held twice."""
    wholes: list[np.ndarray] = []
    for part in parts:
        wholes = wholes or [own[:0].copy() for own in part]
        for whole, own in zip(wholes, part, strict=True):
            size = len(whole)
            whole.resize((size + len(own), *whole.shape[1:]), refcheck=False)
            whole[size:] = own
    return wholes


def inserted(array: np.ndarray, places: Integers, lines: np.ndarray) -> np.ndarray:
    """`np.insert` of lines before ascending places. For a few, slices are many times quicker."""
    if len(places) > _FEW_LINES:
        return np.insert(array, places, lines, axis=0)
    pieces: list[np.ndarray] = []
    begin = 0
    for at, place in enumerate(places.tolist()):
        pieces += array[begin:place], lines[at : at + 1]
        begin = place
    return np.concatenate([*pieces, array[begin:]], dtype=array.dtype)


def tally(index: Integers, counts: Integers, size: int) -> Integers:
    """The sum of the counts at each index. In blocks, as NumPy would widen both arrays whole."""
    total, step = np.zeros(size), max(2**16, size)
    for begin in range(0, len(index), step):
        total += np.bincount(index[begin : begin + step], counts[begin : begin + step], size)
    return total.astype(np.int64)


def blocks(count: int, width: int, numbers: int = _BLOCK) -> list[slice]:
    """Runs of `count` lines of this `width`, of which working copies are small."""
    step = max(1, numbers // max(width, 1))
    return [slice(begin, begin + step) for begin in range(0, count, step)]


def owners(start: Integers) -> Integers:
    """For each position, the run that it lies in."""
    return np.repeat(np.arange(len(start) - 1), np.diff(start))


def spans(start: Integers, chosen: Integers) -> Integers:
    """The positions that the `chosen` runs cover, in that order."""
    sizes = start[chosen + 1] - start[chosen]
    return np.arange(sizes.sum()) + np.repeat(start[chosen] - starts(sizes)[:-1], sizes)


def even_edges(sizes: Floats | Integers, runs: int) -> Integers:
    """The edges of at most this many consecutive runs of about equal total size."""
    total = np.cumsum(sizes)
    return np.unique(
        [0, *np.searchsorted(total, total[-1] * np.arange(1, runs) / runs), len(total)]
    )
