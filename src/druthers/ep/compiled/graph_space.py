"""Parallel EP in sparse item space, for heavy users and for questions that show a set.

Given the factors u, a user's nodes form a sparse Gaussian network with precision J: items are tied
to their prior mean by 1/residual, noisy copies to their item by 2, and rows are edges. The factors
then come in by Woodbury's identity, so the cost is about nodes × rank², not nodes³.
"""

from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import (
    add_log,
    add_row,
    clear,
    dot_rows,
    multiply,
    multiply_transposed,
    padded,
    set_row,
    transpose,
)
from druthers.ep.compiled.inverse import invert
from druthers.ep.compiled.jit import inlined, kernel, lean, routine
from druthers.ep.compiled.lanes import difference, lane_sum, load, multiply_add, splat, store, times
from druthers.ep.compiled.layout import LANES, THRESHOLD, Effort, Prior, Rows, Sites, Summary
from druthers.ep.compiled.local import prior_mean, prior_residual, wants_block, write_curvature
from druthers.ep.compiled.network import Network, analyse, elimination_order, factorise, solve
from druthers.ep.compiled.sites import own_noise, update_in_parallel


class _Graph(NamedTuple):
    """One user's nodes, in the network's order. The rows are the first edges."""

    place: Integers
    ground: Floats
    conductance: Floats
    mean: Floats
    loadings: Floats
    prior_log_determinant: float
    copy_edge: Integers  # (latents,) that which ties a copy to its item, or -1


@inlined
def _copy_noise(prior: Prior, user: int, latent: int) -> float:
    """As `pair_noise`."""
    noise = prior.copy_noise[latent] if prior.copy_noise.size else 0.5
    return float(noise + (own_noise(prior, user, 0) - 1.0) * min(noise, 0.5))


@routine
def _nodes_of(rows: Rows, user: int) -> tuple[Integers, int]:
    """The node of each slot and latent, and how many nodes there are.

    An item that is seen only through one noisy copy shares that copy's node, and adds its noise.
    """
    slots, latent = rows.slot_start[user + 1] - rows.slot_start[user], rows.latent_start[user]
    node = np.zeros(slots + rows.latent_start[user + 1] - latent, np.int64)
    uses, nodes = np.zeros(node.size, np.int64), slots
    for row in range(rows.row_start[user], rows.row_start[user + 1]):
        uses[rows.first[row]] = uses[rows.second[row]] = 2
    for local in range(slots, node.size):
        if rows.latent_slot[latent + local - slots] != THRESHOLD:
            uses[rows.latent_slot[latent + local - slots]] += 1
    for local in range(node.size):
        source = local if local < slots else rows.latent_slot[latent + local - slots]
        if local < slots or (source != THRESHOLD and uses[source] == 1):
            node[local] = source
        else:
            node[local] = nodes
            nodes += 1
    return node, nodes


@routine
def _build(rows: Rows, prior: Prior, user: int) -> tuple[_Graph, Network]:
    start, slot, latent = rows.row_start[user], rows.slot_start[user], rows.latent_start[user]
    size, slots = rows.row_start[user + 1] - start, rows.slot_start[user + 1] - slot
    node_of, nodes = _nodes_of(rows, user)
    first, second = np.empty(size + nodes, np.int64), np.empty(size + nodes, np.int64)
    for edge in range(size):
        first[edge] = node_of[rows.first[start + edge]]
        second[edge] = node_of[rows.second[start + edge]]
    edges, copy_edge = size, np.empty(node_of.size - slots, np.int64)
    conductance, log_determinant, product = np.empty(size + nodes), 0.0, 1.0
    for local in range(slots, node_of.size):
        copy_edge[local - slots] = -1
        if node_of[local] >= slots and rows.latent_slot[latent + local - slots] != THRESHOLD:
            first[edges], second[edges] = node_of[local], rows.latent_slot[latent + local - slots]
            noise = _copy_noise(prior, user, latent + local - slots)
            log_determinant, product = add_log(log_determinant, product, noise)
            conductance[edges], copy_edge[local - slots] = 1.0 / noise, edges
            edges += 1
    place = elimination_order(nodes, first[:edges], second[:edges])
    for edge in range(edges):
        first[edge], second[edge] = place[first[edge]], place[second[edge]]

    ground, mean = np.zeros(nodes), np.zeros(nodes)  # `ground` holds variances at first
    loadings = np.zeros((padded(nodes) + LANES, prior.loadings.shape[1]))
    for local in range(node_of.size):
        node = place[node_of[local]]
        source = local if local < slots else rows.latent_slot[latent + local - slots]
        if source == THRESHOLD:
            ground[node] = prior.threshold_variance
        elif local >= slots and node_of[local] < slots:
            ground[node] += _copy_noise(prior, user, latent + local - slots)
        else:
            item = rows.slot_item[slot + source]
            mean[node] = prior_mean(prior, user, item)
            set_row(loadings, node, 1.0, prior.loadings, item)
            ground[node] = prior_residual(prior, user, item) if local < slots else 0.0
    for node in range(nodes):
        if ground[node]:
            log_determinant, product = add_log(log_determinant, product, ground[node])
            ground[node] = 1.0 / ground[node]
    log_determinant += np.log(product)
    graph = _Graph(place, ground, conductance[:edges], mean, loadings, log_determinant, copy_edge)
    return graph, analyse(nodes, first[:edges], second[:edges])


@lean
def _add_up_sites(
    rows: Rows, sites: Sites, user: int, graph: _Graph, network: Network, force: Floats
) -> float:
    """Set the rows' conductances, and `force` to the sites' gradient at the prior mean.

    Returns the sites' log value there.
    """
    start, value = rows.row_start[user], 0.0
    for node in range(force.size):
        force[node] = 0.0
    for edge in range(rows.row_start[user + 1] - start):
        i, j = network.first[edge], network.second[edge]
        precision = rows.count[start + edge] * sites.precision[start + edge]
        shift = rows.count[start + edge] * sites.shift[start + edge]
        gap = graph.mean[i] - graph.mean[j]
        graph.conductance[edge] = precision
        value += gap * (shift - 0.5 * precision * gap)
        force[i] += shift - precision * gap
        force[j] -= shift - precision * gap
    return value


@inlined
def _dot_differences(left: Floats, right: Floats, i: int, j: int) -> float:
    """(left[i] - left[j]) · (right[i] - right[j])"""
    total = splat(0.0)
    for k in range(0, left.shape[1], LANES):
        a = difference(load(left, i, k), load(left, j, k))
        b = difference(load(right, i, k), load(right, j, k))
        total = multiply_add(a, b, total)
    return float(lane_sum(total))


@routine
def _whole_curvature(
    graph: _Graph, network: Network, slots: int, stiffness: Floats, curved: Floats
) -> Floats:
    """G = G₀ - (GF)(G₀F)', where G₀ = D⁻¹ - D⁻¹J⁻¹D⁻¹ is G given the factors."""
    width, rank = padded(slots), curved.shape[1]
    solved = np.zeros((graph.loadings.shape[0], width))
    left, right = np.zeros((width, rank)), np.zeros((width, rank))
    for i in range(slots):
        solved[graph.place[i], i] = graph.ground[graph.place[i]]
        set_row(left, i, -1.0, curved, graph.place[i])
        set_row(right, i, 1.0, stiffness, graph.place[i])
    solve(network, graph.ground, graph.conductance, solved, solved[:0])
    transposed, curvature = np.empty((rank, width)), np.empty((width, width))
    transpose(right, transposed)
    multiply(left, transposed, curvature)
    for i in range(slots):
        solved[graph.place[i], i] -= 1.0
        add_row(curvature, i, -graph.ground[graph.place[i]], solved, graph.place[i])
    return curvature


@routine
def _solve_user(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, user: int
) -> None:
    graph, network = _build(rows, prior, user)
    slot, nodes, ground = rows.slot_start[user], network.nodes, graph.ground
    size, slots = rows.row_start[user + 1] - rows.row_start[user], rows.slot_start[user + 1] - slot
    height, rank = graph.loadings.shape
    # J⁻¹ [ground × F, force]: how each node follows the factors, and how it moves given them.
    response = np.zeros((height, rank + LANES))
    # G₀F, and the response times the factors' covariance.
    stiffness, spread = np.zeros((height, rank)), np.empty((height, rank))
    factor_covariance, factor_force = np.empty((rank, rank)), np.empty((1, rank))
    node_variance, edge_variance = np.empty(nodes), np.empty(graph.conductance.size)
    force, mean, marginals = np.empty(nodes), np.empty(nodes), np.zeros((3, size))

    for sweep in range(max(effort.sweeps, 1)):
        value = _add_up_sites(rows, sites, user, graph, network, force)
        log_determinant = graph.prior_log_determinant + factorise(
            network, ground, graph.conductance, node_variance, edge_variance
        )
        for node in range(nodes):
            for k in range(0, rank, LANES):
                store(response, node, k, times(splat(ground[node]), load(graph.loadings, node, k)))
            response[node, rank] = force[node]
        solve(network, ground, graph.conductance, response, graph.loadings)
        clear(factor_force)
        for node in range(nodes):
            for k in range(0, rank, LANES):
                lag = difference(load(graph.loadings, node, k), load(response, node, k))
                store(stiffness, node, k, times(splat(ground[node]), lag))
            add_row(factor_force, 0, force[node], response, node)
        multiply_transposed(graph.loadings, stiffness, nodes, factor_covariance)
        for k in range(rank):
            factor_covariance[k, k] += 1.0
        log_determinant += invert(factor_covariance, rank)
        multiply(response, factor_covariance, spread)
        for node in range(nodes):
            move = response[node, rank] + dot_rows(spread, node, factor_force, 0)
            mean[node] = graph.mean[node] + move
            value += 0.5 * force[node] * move
        for edge in range(size):
            i, j = network.first[edge], network.second[edge]
            marginals[0, edge] = mean[i] - mean[j]
            marginals[1, edge] = edge_variance[edge] + _dot_differences(spread, response, i, j)
        constants, done = update_in_parallel(
            rows, sites, prior, effort, summary, user, marginals, sweep
        )
        summary.log_evidence[user] = constants + value - 0.5 * log_determinant
        if done:
            break
    latent = rows.latent_start[user]
    copies = min(graph.copy_edge.size, summary.copy_curvature.size)
    for copy in range(copies):
        edge = graph.copy_edge[copy]
        if edge >= 0:
            i, j, tie = network.first[edge], network.second[edge], graph.conductance[edge]
            variance = edge_variance[edge] + _dot_differences(spread, response, i, j)
            summary.copy_curvature[latent + copy] = tie * max(1.0 - tie * variance, 0.0)
    curved = spread
    multiply(stiffness, factor_covariance, curved)
    for local in range(nodes):
        node = graph.place[local]
        slope = ground[node] * response[node, rank] - dot_rows(curved, node, factor_force, 0)
        curvature = ground[node] * (1.0 - ground[node] * node_variance[node])
        curvature -= dot_rows(curved, node, stiffness, node)
        if local < slots:
            summary.slope[slot + local] = slope
            summary.curvature[slot + local] = max(curvature, 0.0)
            set_row(summary.curved_loadings, slot + local, 1.0, curved, node)
        else:  # both are zero at a copy, which has no ground
            summary.threshold_slope[user] += 0.5 * (slope**2 - curvature) * prior.threshold_variance
    for local in range(copies):
        source = rows.latent_slot[latent + local]
        if graph.copy_edge[local] < 0 and source != THRESHOLD:  # it shares its item's node
            summary.copy_curvature[latent + local] = summary.curvature[slot + source]
    if summary.information.size or wants_block(summary, user):
        whole = _whole_curvature(graph, network, slots, stiffness, curved)
        write_curvature(rows, summary, user, whole)


@kernel
def solve_in_graph_space(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, users: Integers
) -> None:
    """Run EP for `users`, with any kind of row. The prior may have no dense part."""
    for user in users:
        _solve_user(rows, sites, prior, effort, summary, user)
