"""What each user's answers connect, by union-find on their nodes."""

import numpy as np

from druthers.core.arrays import Integers
from druthers.ep.compiled.jit import inlined, lean_kernel
from druthers.ep.compiled.layout import THRESHOLD, Rows


@inlined
def _root(parent: Integers, node: int) -> int:
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = int(parent[node])
    return node


@inlined
def _join(parent: Integers, first: int, second: int) -> None:
    first, second = _root(parent, first), _root(parent, second)
    parent[max(first, second)] = min(first, second)


@lean_kernel
def _link(rows: Rows, neighbours: Integers, group: Integers, work: Integers) -> None:
    parent, degree, groups = work[0], work[1], 0
    for user in range(rows.weight.size):
        slot, latent = rows.slot_start[user], rows.latent_start[user]
        slots, latents = rows.slot_start[user + 1] - slot, rows.latent_start[user + 1] - latent
        for node in range(slots + latents):
            parent[node], degree[node] = node, 0
        for row in range(rows.row_start[user], rows.row_start[user + 1]):
            _join(parent, rows.first[row], rows.second[row])
            if rows.first[row] < slots:
                degree[rows.first[row]] += 1
                degree[rows.second[row]] += 1
        # So far, a tree of latents is one question. Its root counts the copies in it.
        for copy in range(latents):
            degree[_root(parent, slots + copy)] += rows.latent_slot[latent + copy] != THRESHOLD
        for copy in range(latents):
            if rows.latent_slot[latent + copy] != THRESHOLD:
                degree[rows.latent_slot[latent + copy]] += degree[_root(parent, slots + copy)] - 1
        for node in range(slots):
            neighbours[slot + node] = max(min(degree[node], slots - 1), 1)
        for copy in range(latents):
            if rows.latent_slot[latent + copy] != THRESHOLD:
                _join(parent, slots + copy, rows.latent_slot[latent + copy])
        for node in range(slots):
            root = _root(parent, node)
            group[slot + node] = groups if root == node else group[slot + root]
            groups += root == node


def links_of(rows: Rows) -> tuple[Integers, Integers]:
    """For each slot: with how many others it was compared; and a number, which it shares with
    those that its user's answers connect it to."""
    neighbours, group = np.empty((2, len(rows.slot_item)), np.int32)
    most = np.diff(rows.slot_start + rows.latent_start).max(initial=0)
    _link(rows, neighbours, group, np.empty((2, most), np.int64))
    return neighbours, group
