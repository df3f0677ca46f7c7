"""Parallel EP in sparse item space, for heavy users and for questions that show a set.

Given the factors u, a user's nodes form a sparse Gaussian network with precision J: items are tied
to their prior mean by 1/residual, noisy copies to their item by 2, and rows are edges. The factors
then come in by Woodbury's identity, so the cost is about nodes × rank², not nodes³.
"""

import math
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
from druthers.ep.compiled.sites import MARGINAL_LINES, own_noise, update_in_parallel


class _Graph(NamedTuple):
    """One user's nodes, in the network's order. The rows are the first edges."""

    place: Integers
    ground: Floats
    conductance: Floats
    mean: Floats
    loadings: Floats
    copy_edge: Integers  # (latents,) that which ties a copy to its item, or -1


class _Work(NamedTuple):
    #: J⁻¹ [ground × F, force]: how each node follows the factors, and how it moves given them.
    response: Floats
    stiffness: Floats  # G₀F
    spread: Floats  # the response times the factors' covariance; in the end, GF
    factor_covariance: Floats
    factor_force: Floats
    force: Floats  # the sites' gradient at the prior mean
    mean: Floats
    node_variance: Floats  # this and the next are given the factors
    edge_variance: Floats
    marginals: Floats


@inlined
def _copy_noise(prior: Prior, user: int, latent: int) -> float:
    """As `pair_noise`."""
    noise = prior.copy_noise[latent] if prior.copy_noise.size else 0.5
    return float(noise + (own_noise(prior, user, 0) - 1.0) * min(noise, 0.5))


@lean
def _number_nodes(rows: Rows, user: int, node: Integers, uses: Integers) -> int:
    """Fill in the node of each slot and latent, and return how many nodes there are.

    An item that is seen only through one noisy copy shares that copy's node, and adds its noise.
    """
    slots, latent = rows.slot_start[user + 1] - rows.slot_start[user], rows.latent_start[user]
    nodes = int(slots)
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
    return nodes


@lean
def _connect(
    rows: Rows, user: int, node_of: Integers, first: Integers, second: Integers, copy_edge: Integers
) -> int:
    """Fill in the ends of the edges, and return how many there are."""
    start, latent = rows.row_start[user], rows.latent_start[user]
    size, slots = rows.row_start[user + 1] - start, node_of.size - copy_edge.size
    for edge in range(size):
        first[edge] = node_of[rows.first[start + edge]]
        second[edge] = node_of[rows.second[start + edge]]
    edges = int(size)
    for copy in range(copy_edge.size):
        copy_edge[copy] = -1
        if node_of[slots + copy] >= slots and rows.latent_slot[latent + copy] != THRESHOLD:
            first[edges], second[edges] = node_of[slots + copy], rows.latent_slot[latent + copy]
            copy_edge[copy] = edges
            edges += 1
    return edges


@lean
def _read_prior(rows: Rows, prior: Prior, user: int, node_of: Integers, graph: _Graph) -> float:
    """Fill in the graph, whose ground holds variances at first. Returns log|their covariance|."""
    slot, latent, ground = rows.slot_start[user], rows.latent_start[user], graph.ground
    slots, log_determinant, product = rows.slot_start[user + 1] - slot, 0.0, 1.0
    for local in range(node_of.size):
        node, copy = graph.place[node_of[local]], local - slots
        source = local if copy < 0 else rows.latent_slot[latent + copy]
        if source == THRESHOLD:
            ground[node] = prior.threshold_variance
        elif copy >= 0 and node_of[local] < slots:
            ground[node] += _copy_noise(prior, user, latent + copy)
        else:
            item = rows.slot_item[slot + source]
            graph.mean[node] = prior_mean(prior, user, item)
            set_row(graph.loadings, node, 1.0, prior.loadings, item)
            if copy < 0:
                ground[node] = prior_residual(prior, user, item)
            else:
                noise = _copy_noise(prior, user, latent + copy)
                log_determinant, product = add_log(log_determinant, product, noise)
                graph.conductance[graph.copy_edge[copy]] = 1.0 / noise
    for node in range(ground.size):
        if ground[node]:
            log_determinant, product = add_log(log_determinant, product, ground[node])
            ground[node] = 1.0 / ground[node]
    return log_determinant + math.log(product)


@routine
def _build(rows: Rows, prior: Prior, user: int) -> tuple[_Graph, Network, float]:
    size = rows.row_start[user + 1] - rows.row_start[user]
    copy_edge = np.empty(rows.latent_start[user + 1] - rows.latent_start[user], np.int64)
    node_of = np.empty(rows.slot_start[user + 1] - rows.slot_start[user] + copy_edge.size, np.int64)
    nodes = _number_nodes(rows, user, node_of, np.zeros(node_of.size, np.int64))
    first, second = np.empty(size + nodes, np.int64), np.empty(size + nodes, np.int64)
    edges = _connect(rows, user, node_of, first, second, copy_edge)
    place = elimination_order(nodes, first[:edges], second[:edges])
    for edge in range(edges):
        first[edge], second[edge] = place[first[edge]], place[second[edge]]
    loadings = np.zeros((padded(nodes) + LANES, prior.loadings.shape[1]))
    graph = _Graph(place, np.zeros(nodes), np.empty(edges), np.zeros(nodes), loadings, copy_edge)
    log_determinant = _read_prior(rows, prior, user, node_of, graph)
    return graph, analyse(nodes, first[:edges], second[:edges]), log_determinant


@lean
def _add_up_sites(
    rows: Rows, sites: Sites, user: int, graph: _Graph, network: Network, work: _Work
) -> float:
    """Set the rows' conductances, the force, and the response's right-hand side.

    Returns the sites' log value at the prior mean.
    """
    start, value, force, rank = rows.row_start[user], 0.0, work.force, graph.loadings.shape[1]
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
    for node in range(force.size):
        for k in range(0, rank, LANES):
            own = times(splat(graph.ground[node]), load(graph.loadings, node, k))
            store(work.response, node, k, own)
        work.response[node, rank] = force[node]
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


@lean
def _find_marginals(graph: _Graph, network: Network, work: _Work) -> float:
    """Bring the factors in. Returns what they and the nodes' moves add to the log evidence."""
    response, spread, rank = work.response, work.spread, graph.loadings.shape[1]
    clear(work.factor_force)
    for node in range(network.nodes):
        for k in range(0, rank, LANES):
            lag = difference(load(graph.loadings, node, k), load(response, node, k))
            store(work.stiffness, node, k, times(splat(graph.ground[node]), lag))
        add_row(work.factor_force, 0, work.force[node], response, node)
    multiply_transposed(graph.loadings, work.stiffness, network.nodes, work.factor_covariance)
    for k in range(rank):
        work.factor_covariance[k, k] += 1.0
    twice = -invert(work.factor_covariance, rank)
    multiply(response, work.factor_covariance, spread)
    for node in range(network.nodes):
        move = response[node, rank] + dot_rows(spread, node, work.factor_force, 0)
        work.mean[node] = graph.mean[node] + move
        twice += work.force[node] * move
    for edge in range(work.edge_variance.size):
        i, j = network.first[edge], network.second[edge]
        work.marginals[0, edge] = work.mean[i] - work.mean[j]
        work.marginals[1, edge] = work.edge_variance[edge] + _dot_differences(
            spread, response, i, j
        )
    return 0.5 * twice


@lean
def _summarise(
    rows: Rows, prior: Prior, summary: Summary, user: int, graph: _Graph, work: _Work
) -> None:
    slot, latent, ground = rows.slot_start[user], rows.latent_start[user], graph.ground
    slots, curved = rows.slot_start[user + 1] - slot, work.spread
    multiply(work.stiffness, work.factor_covariance, curved)
    for local in range(ground.size):
        node = graph.place[local]
        slope = ground[node] * work.response[node, curved.shape[1]]
        slope -= dot_rows(curved, node, work.factor_force, 0)
        curvature = ground[node] * (1.0 - ground[node] * work.node_variance[node])
        curvature -= dot_rows(curved, node, work.stiffness, node)
        if local < slots:
            summary.slope[slot + local] = slope
            summary.curvature[slot + local] = max(curvature, 0.0)
            set_row(summary.curved_loadings, slot + local, 1.0, curved, node)
        else:  # both are zero at a copy, which has no ground
            summary.threshold_slope[user] += 0.5 * (slope**2 - curvature) * prior.threshold_variance
    for copy in range(min(graph.copy_edge.size, summary.copy_curvature.size)):
        edge, source = graph.copy_edge[copy], rows.latent_slot[latent + copy]
        if edge >= 0:
            tie, variance = graph.conductance[edge], work.marginals[1, edge]
            summary.copy_curvature[latent + copy] = tie * max(1.0 - tie * variance, 0.0)
        elif source != THRESHOLD:  # it shares its item's node
            summary.copy_curvature[latent + copy] = summary.curvature[slot + source]


@routine
def _solve_user(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, user: int
) -> None:
    graph, network, prior_log_determinant = _build(rows, prior, user)
    nodes, edges, (height, rank) = network.nodes, graph.conductance.size, graph.loadings.shape
    work = _Work(
        np.zeros((height, rank + LANES)), np.zeros((height, rank)), np.empty((height, rank)),
        np.empty((rank, rank)), np.empty((1, rank)), np.empty(nodes), np.empty(nodes),
        np.empty(nodes), np.empty(edges), np.zeros((MARGINAL_LINES, edges)),
    )  # fmt: skip
    for sweep in range(max(effort.sweeps, 1)):
        value = _add_up_sites(rows, sites, user, graph, network, work)
        log_determinant = prior_log_determinant + factorise(
            network, graph.ground, graph.conductance, work.node_variance, work.edge_variance
        )
        solve(network, graph.ground, graph.conductance, work.response, graph.loadings)
        value += _find_marginals(graph, network, work)
        constants, done = update_in_parallel(
            rows, sites, prior, effort, summary, user, work.marginals, sweep
        )
        summary.log_evidence[user] = constants + value - 0.5 * log_determinant
        if done:
            break
    _summarise(rows, prior, summary, user, graph, work)
    if summary.information.size or wants_block(summary, user):
        slots = rows.slot_start[user + 1] - rows.slot_start[user]
        whole = _whole_curvature(graph, network, slots, work.stiffness, work.spread)
        write_curvature(rows, summary, user, whole)


@kernel
def solve_in_graph_space(
    rows: Rows, sites: Sites, prior: Prior, effort: Effort, summary: Summary, users: Integers
) -> None:
    """Run EP for `users`, with any kind of row. The prior may have no dense part."""
    for user in users:
        _solve_user(rows, sites, prior, effort, summary, user)
