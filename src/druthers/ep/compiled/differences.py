"""Posterior moments of differences, from users' summaries."""

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import add_row, dot_rows, set_row
from druthers.ep.compiled.jit import lean, lean_kernel
from druthers.ep.compiled.layout import Prior, Rows, Summary
from druthers.ep.compiled.local import prior_mean, prior_residual, wants_block


@lean
def _difference(
    rows: Rows,
    prior: Prior,
    summary: Summary,
    doubt: Floats,
    exposure: Floats,
    user: int,
    a: int,
    b: int,
    gap: Floats,
    own: Floats,
) -> tuple[float, float]:
    start = rows.slot_start[user]
    slots = rows.slot_start[user + 1] - start
    set_row(gap, 0, 1.0, prior.loadings, a)
    add_row(gap, 0, -1.0, prior.loadings, b)
    mean = prior_mean(prior, user, a) - prior_mean(prior, user, b)
    variance = prior_residual(prior, user, a) + prior_residual(prior, user, b)
    variance += dot_rows(gap, 0, gap, 0)
    variance += dot_rows(doubt, a, exposure, user) + dot_rows(doubt, b, exposure, user)
    if prior.dense.size:
        variance += prior.dense[a, a] + prior.dense[b, b] - 2.0 * prior.dense[a, b]
    # Σb = F·gap + r. Line 0 of `own` is r and line 1 is Gr.
    for i in range(slots):
        item = rows.slot_item[start + i]
        own[0, i], own[1, i] = prior_residual(prior, user, item) * ((item == a) - (item == b)), 0.0
        if prior.dense.size:
            own[0, i] += prior.dense[a, item] - prior.dense[b, item]
    for i in range(slots):
        if not wants_block(summary, user):
            own[1, i] = summary.curvature[start + i] * own[0, i]
        elif own[0, i] != 0.0:
            for j in range(slots):
                own[1, j] += summary.blocks[summary.block_start[user] + i * slots + j] * own[0, i]
    for i in range(slots):
        item = rows.slot_item[start + i]
        shared = dot_rows(prior.loadings, item, gap, 0)
        curved = dot_rows(summary.curved_loadings, start + i, gap, 0)
        mean += (shared + own[0, i]) * summary.slope[start + i]
        variance -= (shared + 2.0 * own[0, i]) * curved + own[0, i] * own[1, i]
        explained, sign = curved + own[1, i], (item == a) - (item == b)
        variance += dot_rows(doubt, item, exposure, user) * explained * (explained - 2.0 * sign)
    return mean, max(variance, 0.0)


@lean_kernel
def _differences(
    rows: Rows,
    prior: Prior,
    summary: Summary,
    doubt: Floats,
    exposure: Floats,
    queries: Integers,
    out: Floats,
    gap: Floats,
    own: Floats,
) -> None:
    for index in range(queries.shape[1]):
        user, a, b = queries[0, index], queries[1, index], queries[2, index]
        if a == b:
            out[0, index] = out[1, index] = 0.0
        else:
            out[0, index], out[1, index] = _difference(
                rows, prior, summary, doubt, exposure, user, a, b, gap, own
            )


def posterior_differences(
    rows: Rows,
    prior: Prior,
    summary: Summary,
    doubt: Floats,
    exposure: Floats,
    queries: Integers,
    out: Floats,
) -> None:
    """For each column (user, a, b) of `queries`, the mean and variance of z[a] - z[b].

    mean z = m + Σg and cov z = Σ - ΣGΣ + (I - ΣG)Ψ(I - GΣ), with Ψ = diag(doubt @ exposure[user]).
    For a user who has no block, two of their own items are taken to be independent given u.
    """
    gap, own = np.empty((1, prior.loadings.shape[1])), np.empty((2, rows.slot_item.size))
    _differences(rows, prior, summary, doubt, exposure, queries, out, gap, own)
