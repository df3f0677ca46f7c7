"""Sequential EP on a user's rows, for users with few answers: O(rows³).

A site is a pseudo-observation ν = shift/precision with variance 1/precision, so all follows from
E = (W + Π⁻¹)⁻¹ and e = E(ν - Bm), and the cavities are a GP's leave-one-out predictions.
"""

import math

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
    wants_block,
    write_curvature,
)
from druthers.ep.compiled.panels import PANEL, add_updates, catch_up, fill_upper_tiles, take_rows
from druthers.ep.compiled.sites import MIN_PRECISION, pair_noise, tilt_row

# Lines of the `vectors` workspace.
_PRIOR_MEAN, _TARGET, _NOISE, _GAP, _PULL = range(5)


@inlined
def _add_residual(rows: Rows, prior: Prior, user: int, covariance: Floats, by_slot: Floats) -> None:
    """covariance += B (diag(residual) + dense) B'"""
    start, slot = rows.row_start[user], rows.slot_start[user]
    size = rows.row_start[user + 1] - start
    clear(by_slot)
    for i in range(size):
        first, second = rows.first[start + i], rows.second[start + i]
        a, b = rows.slot_item[slot + first], rows.slot_item[slot + second]
        if prior.dense.size:
            for j in range(by_slot.shape[0]):
                item = rows.slot_item[slot + j]
                by_slot[j, i] = prior.dense[a, item] - prior.dense[b, item]
        by_slot[first, i] += prior_residual(prior, user, a)
        by_slot[second, i] -= prior_residual(prior, user, b)
    for i in range(size):
        add_row(covariance, i, 1.0, by_slot, rows.first[start + i])
        add_row(covariance, i, -1.0, by_slot, rows.second[start + i])


@inlined
def _sweep(
    rows: Rows,
    sites: Sites,
    prior: Prior,
    summary: Summary,
    user: int,
    inverse: Floats,
    vectors: Floats,
    work: Floats,
    moving: bool,
) -> tuple[float, float]:
    """Update each site in turn. Returns their constants and the change in log|W + Π⁻¹|."""
    start = rows.row_start[user]
    size = rows.row_start[user + 1] - start
    constants = change = log_ratio = 0.0
    ratio = spread = 1.0
    taken, scaled = view(work[3], PANEL, inverse.shape[1]), view(work[4], PANEL, inverse.shape[1])
    for i in range(size):
        row, line = start + i, i % PANEL
        if moving:
            if line == 0:
                take_rows(inverse, i, taken)
            catch_up(taken, scaled, line, i)
        diagonal = taken[line, i] if moving else inverse[i, i]
        total = 1.0 / diagonal
        miss = vectors[_PULL, i] * total
        cavity_variance = max(total - vectors[_NOISE, i], 0.0)
        cavity_mean = vectors[_TARGET, i] - miss
        if summary.cavity_mean.size:
            summary.cavity_mean[row], summary.cavity_variance[row] = cavity_mean, cavity_variance
        noisy = cavity_variance + pair_noise(rows, prior, user, row)
        log_mass, slope, curvature = tilt_row(rows, prior, user, row, cavity_mean, noisy)
        if moving:
            new_total = 1.0 / curvature
            pull = slope - vectors[_PULL, i]
            softening = curvature - diagonal
            change += (
                abs(pull) * math.sqrt(cavity_variance) + 0.5 * abs(softening) * cavity_variance
            )
            # Row i of E and e_i become curvature and slope; the rest follows by one rank-one step.
            add_row(vectors, _PULL, pull * total, taken, line)
            set_row(scaled, line, softening * total * total, taken, line)
            if line == PANEL - 1 or i == size - 1:
                add_updates(inverse, taken, scaled, line + 1)
            ratio *= new_total / total
            total, miss = new_total, slope * new_total
            vectors[_NOISE, i], vectors[_TARGET, i] = total - cavity_variance, cavity_mean + miss
            sites.precision[row] = 1.0 / vectors[_NOISE, i]
            sites.shift[row] = vectors[_TARGET, i] * sites.precision[row]
        constants += log_mass + 0.5 * miss * vectors[_PULL, i]
        spread *= total
        if i % 16 == 15 or i == size - 1:  # one logarithm serves many rows, short of overflow
            constants += 0.5 * math.log(spread)
            log_ratio += math.log(ratio)
            ratio = spread = 1.0
    summary.change[user] = change / (rows.slot_start[user + 1] - rows.slot_start[user])
    return constants, log_ratio


@inlined
def _summarise(
    rows: Rows, summary: Summary, user: int, inverse: Floats, vectors: Floats, work: Floats
) -> None:
    """g = B'e and G = B'EB."""
    start, slot = rows.row_start[user], rows.slot_start[user]
    size, slots = rows.row_start[user + 1] - start, rows.slot_start[user + 1] - slot
    width = inverse.shape[1]
    by_slot = view(work[2], padded(slots), width)
    clear(by_slot)
    for i in range(size):
        add_row(by_slot, rows.first[start + i], 1.0, inverse, i)
        add_row(by_slot, rows.second[start + i], -1.0, inverse, i)
    for i in range(size):
        first, second = rows.first[start + i], rows.second[start + i]
        if summary.force.size:
            summary.force[start + i] = vectors[_PULL, i]
        summary.slope[slot + first] += vectors[_PULL, i]
        summary.slope[slot + second] -= vectors[_PULL, i]
        summary.curvature[slot + first] += by_slot[first, i]
        summary.curvature[slot + second] -= by_slot[second, i]
    if summary.information.size or wants_block(summary, user):
        by_row, curvature = view(work[3], width, padded(slots)), view(work[4], slots, padded(slots))
        transpose(by_slot, by_row)
        clear(curvature)
        for i in range(size):
            add_row(curvature, rows.first[start + i], 1.0, by_row, i)
            add_row(curvature, rows.second[start + i], -1.0, by_row, i)
        write_curvature(rows, summary, user, curvature)


@lean_kernel
def _solve(
    rows: Rows,
    sites: Sites,
    prior: Prior,
    effort: Effort,
    summary: Summary,
    users: Integers,
    work: Floats,
) -> None:
    rank = prior.loadings.shape[1]
    for position in range(users.size):
        user = users[position]
        start, slot = rows.row_start[user], rows.slot_start[user]
        size, slots = rows.row_start[user + 1] - start, rows.slot_start[user + 1] - slot
        width = padded(size)
        inverse, loadings = view(work[0], width, width), view(work[1], width, rank)
        vectors = view(work[5], 5, width)
        clear(loadings)
        clear(vectors)
        for i in range(size):
            a = rows.slot_item[slot + rows.first[start + i]]
            b = rows.slot_item[slot + rows.second[start + i]]
            add_row(loadings, i, 1.0, prior.loadings, a)
            add_row(loadings, i, -1.0, prior.loadings, b)
            vectors[_PRIOR_MEAN, i] = prior_mean(prior, user, a) - prior_mean(prior, user, b)
            vectors[_NOISE, i] = 1.0 / max(sites.precision[start + i], MIN_PRECISION)
            vectors[_TARGET, i] = sites.shift[start + i] * vectors[_NOISE, i]
            vectors[_GAP, i] = vectors[_TARGET, i] - vectors[_PRIOR_MEAN, i]
        transposed = view(work[2], rank, width)
        transpose(loadings, transposed)
        multiply(loadings, transposed, inverse)
        _add_residual(rows, prior, user, inverse, view(work[2], slots, width))
        for i in range(size):
            inverse[i, i] += vectors[_NOISE, i]
        log_determinant = invert(inverse, size)
        for i in range(size):
            vectors[_PULL, i] = dot_rows(inverse, i, vectors, _GAP)

        constants = 0.0
        for _ in range(max(effort.sweeps, 1)):
            constants, log_ratio = _sweep(
                rows, sites, prior, summary, user, inverse, vectors, work, effort.sweeps > 0
            )
            log_determinant += log_ratio
            if summary.change[user] <= effort.tolerance:
                break
        fill_upper_tiles(inverse)
        fit = dot_rows(vectors, _PULL, vectors, _TARGET)
        fit -= dot_rows(vectors, _PULL, vectors, _PRIOR_MEAN)
        summary.log_evidence[user] = constants - 0.5 * (fit + log_determinant)

        _summarise(rows, summary, user, inverse, vectors, work)
        curved = view(work[2], width, rank)
        multiply(inverse, loadings, curved)
        for i in range(size):
            add_row(summary.curved_loadings, slot + rows.first[start + i], 1.0, curved, i)
            add_row(summary.curved_loadings, slot + rows.second[start + i], -1.0, curved, i)


def solve_in_pair_space(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, users: Integers
) -> None:
    """Run EP for `users`, whose rows must all be pair questions with a count of one."""
    largest = max(longest(rows.row_start, users), longest(rows.slot_start, users))
    _solve(rows, sites, prior, effort, summary, users, matrices(largest, prior.loadings.shape[1]))
