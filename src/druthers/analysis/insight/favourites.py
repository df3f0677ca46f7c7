"""People's best items, found for a few people at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from druthers.analysis.insight.uptake import Uptake
from druthers.core.arrays import NOTHING, Flags, Floats, Integers, owners

_HELD = 50_000  # contenders, before they are sorted
_GROUPS = 256  # of items, at least; their maxima bound a person's best from below
_DIGITS = 10  # as in a ranking: numbers that agree this far are level
_LOGITS_IN_A_PROBIT = 1.7


class Favourites(NamedTuple):
    """One entry for each person and place, best first."""

    user: Integers
    item: Integers
    utility: Floats  # above that person's average item
    rank: Integers  # among the items on offer, seen ones too, from 1


@dataclass(frozen=True)
class Offer:
    """`n` of the ascending `items` for each person; level ones go in their own order."""

    field: Integers  # the items whose average is a utility of zero
    items: Integers
    n: int
    with_seen: bool
    uptake: Uptake | None  # without it, the order is by utility

    def to(self, means: Iterable[Floats], met: Any) -> Favourites:
        """`means` are blocks of people's utilities, to be centred in place. `met` has all lines."""
        if not len(self.items):
            return Favourites(self.items, self.items, NOTHING, self.items)
        best = _best(self._blocks(means, met), min(self.n, len(self.items)))
        return best._replace(item=self.items[best.item])

    def _blocks(
        self, blocks: Iterable[Floats], met: Any
    ) -> Iterator[tuple[Floats, Floats, Integers]]:
        """Merits and utilities (people, offered), and which of those cells were seen."""
        begin, place = 0, np.full(met.shape[1], -1)
        place[self.items] = np.arange(len(self.items))
        for means in blocks:
            own = met if len(means) == met.shape[0] else met[begin : begin + len(means)]
            begin += len(means)
            means -= _among(means, self.field).mean(axis=1, keepdims=True)
            utility = _among(means, self.items)
            merit = _among(_merits(means, own, self.uptake), self.items) if self.uptake else utility
            column = place[own.indices]
            seen = (owners(own.indptr) * len(self.items) + column)[column >= 0]
            yield merit, utility, seen[:0] if self.with_seen else seen


def _among(lines: Floats, items: Integers) -> Floats:
    return lines if len(items) == lines.shape[1] else lines.take(items, axis=1)


def _merits(means: Floats, met: Any, uptake: Uptake) -> Floats:
    """The log of the chance of taking an item up, and then liking it more than one's usual item."""
    if uptake.is_of_clicks:
        return np.log(uptake.of(met))
    person, counts = owners(met.indptr), np.diff(met.indptr)
    of_met, popularity = means[person, met.indices], uptake.popularity
    moments = [np.bincount(person, of_met**k, len(means)) / np.maximum(counts, 1) for k in (1, 2)]
    for power, moment in enumerate(moments, 1):  # with no items yet, the usual ones are everyone's
        moment[counts == 0] = means[counts == 0, : len(popularity)] ** power @ popularity
    # The variance is an answer's noise, as much again for doubt, and that of the usual items.
    usual, slope = moments[0], _LOGITS_IN_A_PROBIT / np.sqrt(2.0 + moments[1] - moments[0] ** 2)
    against = (usual[:, None] - means).astype(np.float32)
    against *= slope[:, None].astype(np.float32)
    odds = np.exp(np.minimum(against, 50.0, out=against), out=against)
    odds += 1.0
    return np.asarray(np.log(np.divide(uptake.of(met), odds, out=odds), out=odds))


def _best(blocks: Iterable[tuple[Floats, Floats, Integers]], n: int) -> Favourites:
    """People are counted on through the blocks."""
    found: list[tuple[np.ndarray, ...]] = []
    before, held, done = 0, 0, []
    for merit, utility, seen in blocks:
        if held > _HELD:  # any number of items may be level with a person's nth
            done.append(_first(n, *map(np.concatenate, zip(*found, strict=True))))
            found, held = [], 0
        cells, is_open = _contenders(merit, seen, n)
        person, item = np.divmod(cells, merit.shape[1])
        found.append((before + person, item, merit.take(cells), utility.take(cells), is_open))
        before, held = before + len(merit), held + len(cells)
    done.append(_first(n, *map(np.concatenate, zip(*found, strict=True))))
    return Favourites._make(map(np.concatenate, zip(*done, strict=True)))


def _contenders(merit: Floats, seen: Integers, n: int) -> tuple[Integers, Flags]:
    """Cells that include each line's best `n` unseen, and which of them are unseen.

    Those n reach the nth highest of any groups' maxima, and few others do. Two plain passes find
    them, which is quicker than selecting among all the items.
    """
    (people, size), left_out = merit.shape, merit.take(seen)
    merit.put(seen, -np.inf)
    groups = min(size, max(_GROUPS, 4 * n))
    maxima = merit[:, : size - size % groups].reshape(people, -1, groups).max(axis=1)
    bound = np.partition(maxima, groups - n, axis=1)[:, groups - n] - 2 * 10.0**-_DIGITS
    unseen = np.flatnonzero(merit >= np.maximum(bound, np.finfo(merit.dtype).min)[:, None])
    merit.put(seen, left_out)
    ahead = left_out >= bound[seen // size]  # never listed, but they count in the others' ranks
    cells = np.concatenate([unseen, seen[ahead]])
    return cells, np.arange(len(cells)) < len(unseen)


def _first(
    n: int, user: Integers, item: Integers, merit: Floats, utility: Floats, is_open: Flags
) -> Favourites:
    order = np.lexsort((item, -merit.astype(np.float64).round(_DIGITS), user))
    rank = (_places(user[order]) + 1)[is_open[order]]
    order = order[is_open[order]]
    kept = _places(user[order]) < n
    return Favourites(user[order[kept]], item[order[kept]], utility[order[kept]], rank[kept])


def _places(ascending: Integers) -> Integers:
    """Of each entry among its equals."""
    return np.asarray(np.arange(len(ascending)) - ascending.searchsorted(ascending))
