"""The quadrature behind the chance of being chosen, from tables with a column for each node."""

from typing import Any

import numpy as np

from druthers.core.arrays import Floats
from druthers.ep.compiled.jit import inlined, kernel
from druthers.ep.compiled.lanes import difference, lane_sum, load, multiply_add, splat, store, times
from druthers.ep.compiled.layout import LANES

NODE_COUNT = 16


@inlined
def _between(table: Floats, place: float, node: int) -> Any:
    row = int(place)
    low = load(table, row, node)
    return multiply_add(splat(place - row), difference(load(table, row + 1, node), low), low)


@kernel
def winners(
    utilities: Floats, parts: Floats, below: Floats, hazard: Floats, fineness: float, out: Floats
) -> None:
    """A table has `fineness` rows for each unit by which a utility lies behind the highest."""
    count, size = utilities.shape
    places, work, last = np.empty(size), np.empty((2, NODE_COUNT)), len(below) - 2.0
    for at in range(count):
        highest = utilities[at, 0]
        for item in range(size):
            highest = max(highest, utilities[at, item])
        for node in range(0, NODE_COUNT, LANES):
            store(work, 0, node, splat(1.0))
        for item in range(size):
            behind = fineness * (highest - utilities[at, item])
            places[item] = place = behind if behind < last else last  # a NaN too stays in bounds
            for node in range(0, NODE_COUNT, LANES):
                store(work, 1, node, _between(below, place, node))
            if len(parts) and parts[at, item] < 1.0:
                for node in range(NODE_COUNT):
                    work[1, node] **= parts[at, item]
            for node in range(0, NODE_COUNT, LANES):
                store(work, 0, node, times(load(work, 0, node), load(work, 1, node)))
        total = 0.0
        for item in range(size):
            mass = splat(0.0)
            for node in range(0, NODE_COUNT, LANES):
                mass = multiply_add(load(work, 0, node), _between(hazard, places[item], node), mass)
            out[at, item] = lane_sum(mass) * (parts[at, item] if len(parts) else 1.0)
            total += out[at, item]
        for item in range(size):
            out[at, item] /= total
