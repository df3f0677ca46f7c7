"""Solving J = diag(ground) + a graph Laplacian, the precision of a user's nodes.

Nodes of low degree are eliminated one by one, and the core that remains is inverted densely. When
the core is too large for that, the graph is highly connected and locally tree-like: there
conjugate gradients solve in few steps, and belief propagation gives accurate variances.
"""

import math
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.dense import add_log, add_row, clear, multiply, padded, set_row
from druthers.ep.compiled.inverse import BAND, invert
from druthers.ep.compiled.jit import inlined, lean, routine
from druthers.ep.compiled.lanes import view

MAX_CORE = 1000
_MAX_COLUMN = 256


class Network(NamedTuple):
    """Nodes are numbered in order of elimination.

    `inverse` holds the eliminated nodes' diagonal, then their columns, then the core. `factor` has
    the first two of those: 1/D and L, of J = LDL'.
    """

    nodes: int
    eliminated: int
    direct: bool
    first: Integers
    second: Integers
    column_start: Integers
    neighbour: Integers
    position: Integers  # of each edge in `inverse`
    factor: Floats
    inverse: Floats
    core: Floats  # the end of `inverse`, as a matrix


@routine
def elimination_order(nodes: int, first: Integers, second: Integers) -> Integers:
    """Each node's place when sorted by degree."""
    degree = np.zeros(nodes, np.int64)
    for edge in range(first.size):
        degree[first[edge]] += 1
        degree[second[edge]] += 1
    start = np.zeros(first.size + 2, np.int64)
    for node in range(nodes):
        start[degree[node] + 1] += 1
    for value in range(first.size):
        start[value + 1] += start[value]
    place = np.empty(nodes, np.int64)
    for node in range(nodes):
        place[node] = start[degree[node]]
        start[degree[node]] += 1
    return place


@inlined
def _insert(neighbour: Integers, start: int, end: int, node: int) -> None:
    while end > start and neighbour[end - 1] > node:
        neighbour[end] = neighbour[end - 1]
        end -= 1
    neighbour[end] = node


@lean
def _columns(
    first: Integers, second: Integers, column_start: Integers, neighbour: Integers, lists: Integers
) -> int:
    """The factor's sparsity: a column holds its own edges and its children's columns.

    Returns how many nodes are eliminated, or -1 if `neighbour` is too short. `lists` is zeros.
    """
    # Linked lists, shifted by one so that zero ends them.
    first_edge, next_edge, first_child, next_child = lists[0], lists[1], lists[2], lists[3]
    nodes, seen_by = column_start.size - 1, lists[4]
    for edge in range(first.size):
        low = min(first[edge], second[edge])
        next_edge[edge], first_edge[low] = first_edge[low], edge + 1
    for node in range(nodes):
        start = end = column_start[node]
        if start + nodes > neighbour.size:
            return -1
        seen_by[node] = node + 1
        most = min(max(16, (nodes - node) // 6), _MAX_COLUMN)
        edge, child = first_edge[node], first_child[node]
        while edge and end - start <= most:
            high = max(first[edge - 1], second[edge - 1])
            if seen_by[high] != node + 1:
                seen_by[high] = node + 1
                _insert(neighbour, start, end, high)
                end += 1
            edge = next_edge[edge - 1]
        while child and end - start <= most:
            for entry in range(column_start[child - 1], column_start[child]):
                if seen_by[neighbour[entry]] != node + 1:
                    seen_by[neighbour[entry]] = node + 1
                    _insert(neighbour, start, end, neighbour[entry])
                    end += 1
            child = next_child[child - 1]
        if end - start > most:
            return node
        column_start[node + 1] = end
        if end > start:
            next_child[node], first_child[neighbour[start]] = (
                first_child[neighbour[start]],
                node + 1,
            )
    return nodes


@inlined
def _locate(network: Network, low: int, high: int) -> int:
    """Where entry (high, low) is kept, for low <= high."""
    eliminated = network.eliminated
    if low >= eliminated:
        line = network.core.shape[1] * (high - eliminated)
        return int(network.factor.size + line + low - eliminated)
    if low == high:
        return low
    left, right = network.column_start[low], network.column_start[low + 1] - 1
    while left < right:
        middle = (left + right) >> 1
        if network.neighbour[middle] < high:
            left = middle + 1
        else:
            right = middle
    return int(eliminated + left)


@inlined
def _locate_next(network: Network, low: int, high: int, last: int) -> int:
    """As `_locate`, for low < high, given where an earlier entry of that column is kept."""
    eliminated = network.eliminated
    if low >= eliminated:
        return _locate(network, low, high)
    entry = max(last - eliminated + 1, network.column_start[low])
    while network.neighbour[entry] < high:
        entry += 1
    return int(eliminated + entry)


@routine
def analyse(nodes: int, first: Integers, second: Integers) -> Network:
    eliminated, room, column_start = -1, nodes, np.zeros(nodes + 1, np.int64)
    while eliminated < 0:
        room *= 4
        neighbour, lists = np.empty(room, np.int64), np.zeros((5, max(nodes, first.size)), np.int64)
        eliminated = _columns(first, second, column_start, neighbour, lists)
    direct, size = nodes - eliminated <= MAX_CORE, eliminated + column_start[eliminated]
    # Belief propagation keeps each node's precision in `factor` and its messages in `inverse`.
    factor = np.empty(size if direct else nodes)
    width = padded(nodes - eliminated) if direct else 0
    inverse = np.zeros(size + width * width if direct else 2 * first.size)
    position, core = np.empty(first.size, np.int64), view(inverse[size:], width, width)
    network = Network(
        nodes, eliminated, direct, first, second, column_start, neighbour, position, factor,
        inverse, core,
    )  # fmt: skip
    if direct:
        for edge in range(first.size):
            i, j = first[edge], second[edge]
            position[edge] = _locate(network, min(i, j), max(i, j))
    return network


@lean
def _eliminate(network: Network, diagonal: Floats, conductance: Floats) -> float:
    """Fill in `factor`, and the inverse of the core's Schur complement. Returns log|J|."""
    factor, left = network.factor, network.inverse  # what is left of J
    eliminated, neighbour = network.eliminated, network.neighbour
    for entry in range(left.size):
        left[entry] = 0.0
    for node in range(network.nodes):
        left[_locate(network, node, node)] = diagonal[node]
    for edge in range(conductance.size):
        left[network.position[edge]] -= conductance[edge]
    log_determinant, product = 0.0, 1.0
    for node in range(eliminated):
        end = network.column_start[node + 1]
        log_determinant, product = add_log(log_determinant, product, left[node])
        factor[node] = 1.0 / left[node]
        for a in range(network.column_start[node], end):
            ratio = factor[eliminated + a] = left[eliminated + a] * factor[node]
            place = _locate(network, neighbour[a], neighbour[a])
            left[place] -= ratio * left[eliminated + a]
            for b in range(a + 1, end):
                place = _locate_next(network, neighbour[a], neighbour[b], place)
                left[place] -= ratio * left[eliminated + b]
    core = network.core
    for i in range(core.shape[0]):
        for j in range(max(i - BAND, 0), i):
            core[j, i] = core[i, j]
    return log_determinant + math.log(product) + invert(core, network.nodes - eliminated)


@lean
def _invert_selected(network: Network, node_variance: Floats, edge_variance: Floats) -> None:
    """J⁻¹ on the factor's pattern, by Takahashi's recurrence."""
    factor, inverse, neighbour = network.factor, network.inverse, network.neighbour
    eliminated = network.eliminated
    for entry in range(factor.size):
        inverse[entry] = 0.0
    for node in range(eliminated - 1, -1, -1):
        end, variance = network.column_start[node + 1], factor[node]
        for a in range(network.column_start[node], end):
            place, own = _locate(network, neighbour[a], neighbour[a]), factor[eliminated + a]
            total = inverse[eliminated + a] - inverse[place] * own
            for b in range(a + 1, end):
                place = _locate_next(network, neighbour[a], neighbour[b], place)
                total -= inverse[place] * factor[eliminated + b]
                inverse[eliminated + b] -= inverse[place] * own
            inverse[eliminated + a] = total
            variance -= own * total
        inverse[node] = variance
    for node in range(network.nodes):
        node_variance[node] = inverse[_locate(network, node, node)]
    for edge in range(edge_variance.size):
        ends = node_variance[network.first[edge]] + node_variance[network.second[edge]]
        edge_variance[edge] = ends - 2.0 * inverse[network.position[edge]]


@lean
def _propagate_beliefs(
    network: Network,
    ground: Floats,
    conductance: Floats,
    node_variance: Floats,
    edge_variance: Floats,
) -> float:
    """Gaussian belief propagation for the variances. Returns Bethe's estimate of log|J|."""
    total, message = network.factor, network.inverse
    for node in range(network.nodes):
        total[node] = ground[node]
    for edge in range(conductance.size):
        total[network.first[edge]] += message[2 * edge]
        total[network.second[edge]] += message[2 * edge + 1]
    for _ in range(200):
        change = 0.0
        for edge in range(conductance.size):
            i, j, weight = network.first[edge], network.second[edge], conductance[edge]
            at_i, at_j = total[i] - message[2 * edge], total[j] - message[2 * edge + 1]
            message[2 * edge] = weight * at_j / (weight + at_j)
            message[2 * edge + 1] = weight * at_i / (weight + at_i)
            change = max(change, abs(at_i + message[2 * edge] - total[i]) / total[i])
            total[i], total[j] = at_i + message[2 * edge], at_j + message[2 * edge + 1]
        if change < 1e-5:
            break
    log_determinant = 0.0
    for node in range(network.nodes):
        node_variance[node] = 1.0 / total[node]
        log_determinant += math.log(total[node])
    for edge in range(conductance.size):
        i, j = network.first[edge], network.second[edge]
        at_i, at_j = total[i] - message[2 * edge], total[j] - message[2 * edge + 1]
        determinant = at_i * at_j + conductance[edge] * (at_i + at_j)
        edge_variance[edge] = (at_i + at_j) / determinant
        log_determinant += math.log(determinant / (total[i] * total[j]))
    return log_determinant


@lean
def _fill_diagonal(network: Network, ground: Floats, conductance: Floats, diagonal: Floats) -> None:
    for node in range(network.nodes):
        diagonal[node] = ground[node]
    for edge in range(conductance.size):
        diagonal[network.first[edge]] += conductance[edge]
        diagonal[network.second[edge]] += conductance[edge]


@lean
def factorise(
    network: Network,
    ground: Floats,
    conductance: Floats,
    node_variance: Floats,
    edge_variance: Floats,
) -> float:
    """Fill in the variance of each node and of each edge's difference. Returns log|J|."""
    if not network.direct:
        return _propagate_beliefs(network, ground, conductance, node_variance, edge_variance)
    _fill_diagonal(network, ground, conductance, node_variance)
    log_determinant = _eliminate(network, node_variance, conductance)
    _invert_selected(network, node_variance, edge_variance)
    return log_determinant


@lean
def _add_neighbours(
    network: Network, conductance: Floats, sign: float, values: Floats, out: Floats
) -> None:
    for edge in range(conductance.size):
        i, j = network.first[edge], network.second[edge]
        add_row(out, i, sign * conductance[edge], values, j)
        add_row(out, j, sign * conductance[edge], values, i)


@routine
def _conjugate_gradients(
    network: Network, ground: Floats, conductance: Floats, right: Floats, guess: Floats
) -> None:
    """Solve for every column at once, preconditioned by the diagonal."""
    nodes, width = network.nodes, right.shape[1]
    diagonal = np.empty(nodes)
    _fill_diagonal(network, ground, conductance, diagonal)
    residual, direction, image = right.copy(), np.zeros(right.shape), np.zeros(right.shape)
    size, last_size, goal, step = np.zeros(width), np.zeros(width), np.zeros(width), np.zeros(width)
    clear(right)
    if guess.size:
        for node in range(nodes):
            for k in range(guess.shape[1]):
                right[node, k] = guess[node, k]
            add_row(residual, node, -diagonal[node], right, node)
        _add_neighbours(network, conductance, 1.0, right, residual)
    for iteration in range(2000):
        for k in range(width):
            last_size[k], size[k], step[k] = size[k], 0.0, 0.0
        for node in range(nodes):
            for k in range(width):
                size[k] += residual[node, k] ** 2 / diagonal[node]
        finished = True
        for k in range(width):
            if iteration == 0:
                goal[k] = 1e-14 * size[k]
            finished &= size[k] <= goal[k]
            last_size[k] = size[k] / last_size[k] if last_size[k] > 0.0 else 0.0
        if finished:
            return
        for node in range(nodes):
            for k in range(width):
                direction[node, k] *= last_size[k]
            add_row(direction, node, 1.0 / diagonal[node], residual, node)
            set_row(image, node, diagonal[node], direction, node)
        _add_neighbours(network, conductance, -1.0, direction, image)
        for node in range(nodes):
            for k in range(width):
                step[k] += direction[node, k] * image[node, k]
        for k in range(width):
            step[k] = size[k] / step[k] if step[k] > 0.0 else 0.0
        for node in range(nodes):
            for k in range(width):
                right[node, k] += step[k] * direction[node, k]
                residual[node, k] -= step[k] * image[node, k]


@lean
def _substitute(network: Network, right: Floats, solved: Floats) -> None:
    factor, eliminated, neighbour = network.factor, network.eliminated, network.neighbour
    for node in range(eliminated):
        for entry in range(network.column_start[node], network.column_start[node + 1]):
            add_row(right, neighbour[entry], -factor[eliminated + entry], right, node)
    core = network.core
    multiply(core, right[eliminated : eliminated + core.shape[0]], solved)
    for node in range(eliminated, network.nodes):
        set_row(right, node, 1.0, solved, node - eliminated)
    for node in range(eliminated - 1, -1, -1):
        set_row(right, node, factor[node], right, node)
        for entry in range(network.column_start[node], network.column_start[node + 1]):
            add_row(right, node, -factor[eliminated + entry], right, neighbour[entry])


@routine
def solve(
    network: Network, ground: Floats, conductance: Floats, right: Floats, guess: Floats
) -> None:
    """right ← J⁻¹ right, after `factorise`. `right` has at least three spare rows of zeros.

    `guess` is empty or stands for the first columns, whose distance from it is then accurate too.
    """
    if network.direct:
        _substitute(network, right, np.empty((network.core.shape[0], right.shape[1])))
    else:
        _conjugate_gradients(network, ground, conductance, right, guess)
