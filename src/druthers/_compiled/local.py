"""Reading one user's prior, and writing their summary."""

import numpy as np

from druthers._compiled.dense import dot_rows
from druthers._compiled.jit import inlined, lean
from druthers._compiled.lanes import LANES, load, store, view
from druthers._compiled.layout import Floats, Prior, Rows, Summary


@inlined
def prior_mean(prior: Prior, user: int, item: int) -> float:
    if prior.factor_mean.size:
        return float(prior.mean[item] + dot_rows(prior.loadings, item, prior.factor_mean, user))
    return float(prior.mean[item])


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
