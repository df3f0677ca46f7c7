"""The quadrature behind the chance of being chosen, from tables with a column for each node."""

from typing import Any

import numpy as np

from druthers.core.arrays import Floats
from druthers.ep.compiled.jit import inlined, kernel
from druthers.ep.compiled.lanes import difference, lane_sum, load, multiply_add, splat, times

NODE_COUNT = 16


@inlined
def _row(table: Floats, row: int) -> Any:
    """As four vectors, which stay in registers."""
    return load(table, row, 0), load(table, row, 4), load(table, row, 8), load(table, row, 12)


@inlined
def _between(table: Floats, place: float) -> Any:
    (a, b, c, d), (e, f, g, h) = _row(table, int(place)), _row(table, int(place) + 1)
    part = splat(place - int(place))
    return (
        multiply_add(part, difference(e, a), a),
        multiply_add(part, difference(f, b), b),
        multiply_add(part, difference(g, c), c),
        multiply_add(part, difference(h, d), d),
    )


@kernel
def winners(
    utilities: Floats,
    parts: Floats,
    below: Floats,
    log_below: Floats,
    hazard: Floats,
    fineness: float,
    out: Floats,
) -> None:
    """A table has `fineness` rows for each unit by which a utility lies behind the highest."""
    count, size = utilities.shape
    places, logs, last = np.empty(size), np.zeros((1, NODE_COUNT)), len(below) - 2.0
    for at in range(count):
        highest, has_parts = utilities[at, 0], False
        for item in range(size):
            highest = max(highest, utilities[at, item])
        a = b = c = d = splat(1.0)
        for item in range(size):
            behind = fineness * (highest - utilities[at, item])
            places[item] = place = behind if behind < last else last  # a NaN too stays in bounds
            if len(parts) and parts[at, item] < 1.0:  # powers are summed as logs
                row, has_parts = int(place), True
                for node in range(NODE_COUNT):
                    rise = (place - row) * (log_below[row + 1, node] - log_below[row, node])
                    logs[0, node] += parts[at, item] * (log_below[row, node] + rise)
            else:
                e, f, g, h = _between(below, place)
                a, b, c, d = times(a, e), times(b, f), times(c, g), times(d, h)
        if has_parts:
            for node in range(NODE_COUNT):
                logs[0, node] = np.exp(logs[0, node])
            e, f, g, h = _row(logs, 0)
            a, b, c, d = times(a, e), times(b, f), times(c, g), times(d, h)
            for node in range(NODE_COUNT):
                logs[0, node] = 0.0
        total = 0.0
        for item in range(size):
            e, f, g, h = _between(hazard, places[item])
            mass = multiply_add(a, e, multiply_add(b, f, multiply_add(c, g, times(d, h))))
            out[at, item] = lane_sum(mass) * (parts[at, item] if len(parts) else 1.0)
            total += out[at, item]
        share = 1.0 / total
        for item in range(size):
            out[at, item] *= share
