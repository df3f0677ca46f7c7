"""Parallel EP on a user's items, for users with more answers than items: O(slots³ + rows).

The sites add up to a graph Laplacian Λ = B'ΠB, and the posterior covariance is C = (Σ⁻¹ + Λ)⁻¹.
"""

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import (
    add_row,
    clear,
    dot_rows,
    multiply,
    padded,
    set_row,
    transpose,
)
from druthers.ep.compiled.inverse import invert
from druthers.ep.compiled.jit import inlined, lean_kernel
from druthers.ep.compiled.lanes import view
from druthers.ep.compiled.layout import Effort, Prior, Rows, Sites, Summary
from druthers.ep.compiled.local import (
    longest,
    matrices,
    prior_mean,
    prior_residual,
    write_curvature,
)
from druthers.ep.compiled.sites import MARGINAL_LINES, update_in_parallel

# Lines of the `vectors` workspace.
_PRIOR_MEAN, _FORCE, _MOVE = range(3)


@inlined
def _add_up_sites(rows: Rows, sites: Sites, user: int, laplacian: Floats, vectors: Floats) -> float:
    """Fill in Λ and the sites' gradient at the prior mean; return their log value there."""
    clear(laplacian)
    set_row(vectors, _FORCE, 0.0, vectors, _PRIOR_MEAN)
    value = 0.0
    for row in range(rows.row_start[user], rows.row_start[user + 1]):
        i, j = rows.first[row], rows.second[row]
        precision = rows.count[row] * sites.precision[row]
        shift = rows.count[row] * sites.shift[row]
        gap = vectors[_PRIOR_MEAN, i] - vectors[_PRIOR_MEAN, j]
        value += gap * (shift - 0.5 * precision * gap)
        vectors[_FORCE, i] += shift - precision * gap
        vectors[_FORCE, j] -= shift - precision * gap
        laplacian[i, i] += precision
        laplacian[j, j] += precision
        laplacian[i, j] -= precision
        laplacian[j, i] -= precision
    return value


@lean_kernel
def _solve(
    rows: Rows,
    sites: Sites,
    prior: Prior,
    effort: Effort,
    summary: Summary,
    users: Integers,
    work: Floats,
    marginals: Floats,
) -> None:
    rank = prior.loadings.shape[1]
    for position in range(users.size):
        user = users[position]
        start, slot = rows.row_start[user], rows.slot_start[user]
        size, slots = rows.row_start[user + 1] - start, rows.slot_start[user + 1] - slot
        width = padded(slots)
        loadings, precision = view(work[0], width, rank), view(work[1], width, width)
        laplacian, covariance = view(work[2], width, width), view(work[3], width, width)
        vectors = view(work[5], 3, width)
        clear(loadings)
        clear(vectors)
        for i in range(slots):
            set_row(loadings, i, 1.0, prior.loadings, rows.slot_item[slot + i])
        transposed = view(work[4], rank, width)
        transpose(loadings, transposed)
        multiply(loadings, transposed, precision)
        for i in range(slots):
            item = rows.slot_item[slot + i]
            vectors[_PRIOR_MEAN, i] = prior_mean(prior, user, item)
            precision[i, i] += prior_residual(prior, user, item)
            if prior.dense.size:
                for j in range(slots):
                    precision[i, j] += prior.dense[item, rows.slot_item[slot + j]]
        prior_log_determinant = invert(precision, slots)

        for sweep in range(max(effort.sweeps, 1)):
            value = _add_up_sites(rows, sites, user, laplacian, vectors)
            for i in range(width):
                set_row(covariance, i, 1.0, precision, i)
                add_row(covariance, i, 1.0, laplacian, i)
            log_determinant = prior_log_determinant + invert(covariance, slots)
            for i in range(slots):
                vectors[_MOVE, i] = dot_rows(covariance, i, vectors, _FORCE)
            for local in range(size):
                i, j = rows.first[start + local], rows.second[start + local]
                gap = vectors[_PRIOR_MEAN, i] - vectors[_PRIOR_MEAN, j]
                marginals[0, local] = gap + vectors[_MOVE, i] - vectors[_MOVE, j]
                marginals[1, local] = covariance[i, i] + covariance[j, j] - 2.0 * covariance[i, j]
            constants, done = update_in_parallel(
                rows, sites, prior, effort, summary, user, marginals, sweep
            )
            fit = dot_rows(vectors, _FORCE, vectors, _MOVE)
            summary.log_evidence[user] = constants + value + 0.5 * (fit - log_determinant)
            if done:
                break

        # G = Σ⁻¹CΛ, which unlike Σ⁻¹ - Σ⁻¹CΣ⁻¹ keeps its digits when Σ is small.
        product, curvature = view(work[4], width, width), view(work[2], width, width)
        multiply(covariance, laplacian, product)
        multiply(precision, product, curvature)
        curved = view(work[4], width, rank)
        multiply(curvature, loadings, curved)
        for i in range(slots):
            summary.slope[slot + i] = dot_rows(precision, i, vectors, _MOVE)
            summary.curvature[slot + i] = curvature[i, i]
            set_row(summary.curved_loadings, slot + i, 1.0, curved, i)
        write_curvature(rows, summary, user, curvature)


def solve_in_item_space(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, users: Integers
) -> None:
    """Run EP for `users`, whose rows must all be pair questions."""
    work = matrices(longest(rows.slot_start, users), prior.loadings.shape[1])
    marginals = np.zeros((MARGINAL_LINES, longest(rows.row_start, users)))
    _solve(rows, sites, prior, effort, summary, users, work, marginals)
