"""A few items, and the open pairs among them, found without listing every pair."""

from typing import NamedTuple

import numpy as np

from druthers.analysis.questions.beliefs import Belief, all_pairs
from druthers.analysis.questions.rules import keys
from druthers.analysis.questions.strategies import Strategy
from druthers.core.arrays import Floats, Integers

#: Up to this many items, every pair is scored.
ALL_PAIRS_UP_TO = 200
_SHORTLIST = 160


class Shortlist(NamedTuple):
    items: Integers  # ascending
    a: Integers  # places in `items`
    b: Integers


def places(items: Integers, pairs: Integers) -> tuple[Integers, Integers]:
    """Which of the (2, pairs) have only the ascending `items`, and those as places among them."""
    place = np.full(items[-1] + 2, -1)
    place[items] = np.arange(len(items))
    kept = np.flatnonzero(place.take(pairs[0], mode="clip") >= 0)
    kept = kept[place.take(pairs[1, kept], mode="clip") >= 0]
    return kept, place[pairs[:, kept]]


def among(items: Integers, closed: Integers) -> Shortlist:
    """Every pair of `items` but the (2, pairs) that are `closed`."""
    (a, b), (first, second) = all_pairs(len(items)), places(items, closed)[1]
    is_open = np.ones((len(items), len(items)), np.bool_)
    is_open[first, second] = is_open[second, first] = False
    kept = is_open.take(a * len(items) + b)
    return Shortlist(items, a[kept], b[kept])


def listing(pairs: Integers) -> Shortlist:
    """Just these (2, pairs)."""
    items, place = np.unique(pairs, return_inverse=True)
    return Shortlist(items, *place.reshape(2, -1))


def without(pairs: Integers, closed: Integers, items: int) -> Integers:
    """Each of (2, pairs) once, unless it is `closed` or has one item twice."""
    key, first = np.unique(keys(pairs, items), return_index=True)
    pairs = pairs[:, first[~np.isin(key, keys(closed, items))]]
    return pairs[:, pairs[0] != pairs[1]]


def random_pairs(items: int, closed: Integers, random: np.random.Generator) -> Integers:
    """Some open pairs, each as likely as any other; none only if none is left."""
    item = np.arange(items)
    before = item * (item - 1) // 2  # the pair a > b has the number before[a] + b
    first, second = closed[:, closed[0] != closed[1]]
    taken = np.unique(before[np.maximum(first, second)] + np.minimum(first, second))
    left = items * (items - 1) // 2 - len(taken)
    number = random.choice(left, min(left, _SHORTLIST // 2), replace=False)
    number += (taken - np.arange(len(taken))).searchsorted(number, side="right")
    a = before.searchsorted(number, side="right") - 1
    return np.array([a, number - before[a]])


def _merit(
    belief: Belief, strategy: Strategy, pairs: Integers, random: np.random.Generator
) -> Floats:
    if strategy.at_random:
        return random.random(len(pairs[0]))
    return strategy.rough(belief.likelihood, belief.moments(pairs[0], pairs[1], strategy.loss))


def of_candidates(
    belief: Belief, strategy: Strategy, pairs: Integers, uses: Integers, random: np.random.Generator
) -> Shortlist:
    """The most promising of the open `pairs`. Items with fewer `uses` go first."""
    if strategy.loss == "answers" and belief.items <= ALL_PAIRS_UP_TO:
        return Shortlist(np.arange(belief.items), *pairs)  # answers on the other items count too
    everything = listing(pairs)
    if len(everything.items) <= ALL_PAIRS_UP_TO:
        return everything
    order = np.lexsort((-_merit(belief, strategy, pairs, random), uses[pairs].sum(axis=0)))
    return listing(pairs[:, order[: _SHORTLIST // 2]])


def item_merits(
    belief: Belief, strategy: Strategy, shuffled: Integers, random: np.random.Generator
) -> Floats:
    """Each item is tried against one likely partner, and has the merit of its best trial.

    A telling pair is a close one, so the partner is the next in the order of the means. In the
    search for a favourite it is the best item. Equal items are taken in the order of `shuffled`.
    """
    order = shuffled[np.argsort(-belief.mean[shuffled])]
    partner = np.full(belief.items - 1, order[0]) if strategy.seeks_best else order[:-1]
    trials = np.array([order[1:], partner])
    merit = np.full(belief.items, -np.inf)
    score = _merit(belief, strategy, trials, random)
    merit[trials[0]] = score
    np.maximum.at(merit, trials[1], score)
    return merit


def of_many(merit: Floats, shuffled: Integers, closed: Integers, uses: Integers) -> Shortlist:
    """Items with fewer `uses` go first, and then those of more `merit`."""
    best = shuffled[np.lexsort((-merit[shuffled], uses[shuffled]))[:_SHORTLIST]]
    return among(np.sort(best), closed)
