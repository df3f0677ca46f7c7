"""Room for one user's work, reading their prior, and writing their summary."""

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import dot_rows
from druthers.ep.compiled.jit import inlined, lean
from druthers.ep.compiled.lanes import load, store, view
from druthers.ep.compiled.layout import LANES, STRAY, Prior, Rows, Summary


@inlined
def prior_mean(prior: Prior, user: int, item: int) -> float:
    if prior.factor_mean.size:
        return float(prior.mean[item] + dot_rows(prior.loadings, item, prior.factor_mean, user))
    return float(prior.mean[item])


@inlined
def prior_residual(prior: Prior, user: int, item: int) -> float:
    return float(prior.residual[item] + (prior.style[user, STRAY] if prior.style.size else 0.0))


@inlined
def wants_block(summary: Summary, user: int) -> bool:
    return bool(summary.block_start[user + 1] > summary.block_start[user])


@lean
def write_curvature(rows: Rows, summary: Summary, user: int, curvature: Floats) -> None:
    """Hand a user's whole G to whichever optional outputs want it; to the sum, its lower half."""
    start = rows.slot_start[user]
    slots = rows.slot_start[user + 1] - start
    if summary.information.size:
        weight = rows.weight[user]
        items = rows.slot_item[start : start + slots]  # ascending
        for i in range(slots):
            line = summary.information[items[i]]
            for j in range(i + 1):
                line[np.uint32(items[j])] += weight * curvature[i, j]
    if wants_block(summary, user):
        block = view(summary.blocks[summary.block_start[user] :], slots, slots)
        whole = slots & -LANES
        for i in range(slots):
            for j in range(0, whole, LANES):
                store(block, i, j, load(curvature, i, j))
            for j in range(whole, slots):
                block[i, j] = curvature[i, j]


def longest(start: Integers, users: Integers) -> int:
    """The most rows, or slots, that any of `users` has."""
    return int((start[users + 1] - start[users]).max(initial=0))


def workspace(lines: int, size: int) -> Floats:
    """Zeros, with each line padded and starting on a register's boundary, which is faster."""
    size += -size % LANES
    space = np.zeros(lines * size + LANES)
    skipped = -space.ctypes.data // space.itemsize % LANES
    return space[skipped : skipped + lines * size].reshape(lines, size)


def matrices(size: int, rank: int) -> Floats:
    """Six lines, each of which can be viewed as a padded matrix (size, size) or (size, rank)."""
    width = max(size + -size % LANES, 2 * LANES)
    return workspace(6, width * max(width, rank))
