"""The ranking that a respondent is shown at the end."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from heapq import heappop, heappush
from itertools import permutations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from druthers.core.arrays import Floats

#: A question's items, and the group of each, 0 being the best.
Grouped = tuple[Sequence[int], Sequence[int]]


def agreeing_order(merit: Floats, answers: Sequence[Grouped], length: int) -> list[int]:
    """The best items by `merit`, but none above one that the person picked over it.

    Merit leans on other people, who can outweigh a single pick. Only picks that lie on a circle,
    as in a over b over c over a, are left to it.
    """
    picks = [
        (better, worse)
        for members, groups in answers
        for (better, high), (worse, low) in permutations(zip(members, groups, strict=True), 2)
        if high < low
    ]
    ends = np.array(picks, np.int64).reshape(-1, 2).T
    graph = coo_array((np.ones(len(picks)), tuple(ends)), (len(merit), len(merit)))
    _, circle = connected_components(graph, connection="strong")
    picked = np.unique(ends)
    best = np.argsort(-merit, kind="stable")[: length + len(picked)]  # picks hold back no more
    sorter = TopologicalSorter[int](dict.fromkeys(np.union1d(best, picked).tolist(), ()))
    for better, worse in picks:
        if circle[better] != circle[worse]:
            sorter.add(worse, better)
    sorter.prepare()
    order: list[int] = []
    free: list[tuple[float, int]] = []
    while sorter.is_active() and len(order) < length:
        for item in sorter.get_ready():
            heappush(free, (-merit[item], item))
        order.append(heappop(free)[1])
        sorter.done(order[-1])
    return order
