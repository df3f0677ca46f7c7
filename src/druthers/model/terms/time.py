"""Each item's utility follows a path in time, and newcomers start apart from the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats, Integers
from druthers.ep.fold_in import grown
from druthers.model.constants import DEFAULTS
from druthers.model.priors import Banded, Independent, Prior
from druthers.model.terms import packing
from druthers.model.terms.census import (
    Census,
    item_of,
    joined_keys,
    key_of,
    level_of,
    nearest,
    places_in,
)
from druthers.model.terms.term import (
    Finding,
    Later,
    Learned,
    Members,
    Term,
    dense_design,
    deviation_of,
    effects_of,
    indicators,
)

_KNOTS = 100  # evenly spaced in time, and as many again evenly spaced in answers
_FOR_EACH_DOUBTED, _MOST_DOUBTED = 50, 3  # of an item's answers
_STAGES = 6  # at which generations may depart from their trend
_OPENING = 0.05  # the share of the answers before whose end no item is a newcomer


def _knots(times: Floats, answered: Floats) -> Floats:
    """The times at which paths have points. An answer counts at the nearest."""
    if len(times) <= 2 * _KNOTS:
        return times
    even = times[nearest(times, np.linspace(times[0], times[-1], _KNOTS))]
    busy = times[answered[:-1].searchsorted(np.linspace(0.0, 1.0, _KNOTS))]
    is_apart = np.abs(even[nearest(even, busy)] - busy) > 0.5 * np.gradient(busy)
    return np.union1d(even, busy[is_apart])


def _arrivals(census: Census, column: int) -> Floats:
    """The first times, but an item's few earliest answers among many may have mistyped dates."""
    knots, first = _knots(*census.moments), census.ends[0].copy()
    keys, counts = census.cells(column, knots)
    item, so_far = item_of(keys), counts.cumsum()
    begins = np.flatnonzero(np.diff(item, prepend=-1))
    doubted = np.minimum(
        np.bincount(item, counts)[item[begins]] // _FOR_EACH_DOUBTED, _MOST_DOUBTED
    )
    trusted = so_far.searchsorted(so_far[begins] - counts[begins] + doubted, side="right")
    is_later = trusted > begins
    first[item[begins][is_later]] = knots[level_of(keys[trusted[is_later]])]
    return np.asarray(first)


@dataclass(frozen=True, eq=False)
class Paths(Term):
    """A slow drift plus a quick form, each an Ornstein–Uhlenbeck process.

    Each point has two effects: their sum, which answers measure, and the drift. The scales are the
    drift's variance and memory, and then the form's.
    """

    keys: Integers  # of each item at each knot that it met
    knots: Floats
    era: Floats  # the first time and the last
    is_consensus = True
    are_variances: ClassVar = [True, False, True, False]

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        for column in census.telling_times():
            knots = _knots(*census.moments)
            knots = np.union1d(knots, np.setdiff1d(census.written_era, census.era))
            yield cls(column, census.cells(column, knots).keys, knots, np.array(census.era))

    @property
    def size(self) -> int:
        return 2 * len(self.keys)

    @property
    def typical(self) -> Floats:
        variance, span = DEFAULTS.situation_variance, np.ptp(self.era)
        return np.log(
            [variance, DEFAULTS.drift_memory * span, variance, DEFAULTS.form_memory * span]
        )

    @cached_property
    def items(self) -> Integers:
        return item_of(self.keys).repeat(2)

    @cached_property
    def _gaps(self) -> tuple[Floats, Integers]:
        """The distinct times since a path's point before, infinite at its first; and each one's."""
        gaps = np.diff(self.knots[level_of(self.keys)], prepend=0.0)
        gaps[np.diff(item_of(self.keys), prepend=-1) > 0] = np.inf
        return np.unique(gaps, return_inverse=True)

    def _chain(self, variance: float, memory: float) -> tuple[Floats, Floats, float]:
        """One process's tridiagonal precision: the diagonal, the one below, the log determinant."""
        gaps, place = self._gaps
        fresh = -variance * np.expm1(-2.0 * gaps / memory)  # the innovation's variance
        link, following = np.exp(-gaps / memory), np.roll(place, -1)
        diagonal = (1.0 / fresh)[place] + (link**2 / fresh)[following]
        return diagonal, (-link / fresh)[following], -np.log(fresh)[place].sum()

    def prior(self, scales: Floats) -> Prior:
        drift, drift_link, of_drift = self._chain(*np.exp(scales[:2]))
        form, form_link, of_form = self._chain(*np.exp(scales[2:]))
        of_sum = form, -form, form_link, -form_link
        of_second = form + drift, -form_link, form_link + drift_link, np.zeros_like(form)
        return Banded(np.column_stack([*of_sum, *of_second]).reshape(-1, 4), of_drift + of_form)

    def design(self, members: Members) -> sparse.csr_array:
        keys = key_of(members.item, nearest(self.knots, members.situation[:, self.column]))
        return indicators(2 * places_in(self.keys, keys), self.size)

    def _bridges(
        self, items: Integers, times: Floats, scales: Floats
    ) -> tuple[Integers, Floats, Floats]:
        """Each item's nearest points before and after; and for each process, their weights and the
        variance that they leave."""
        keys = self.keys
        after = keys.searchsorted(key_of(items, self.knots.searchsorted(times, side="right")))
        places = np.array([after - 1, after]).clip(0, len(keys) - 1)
        is_own = (item_of(keys[places]) == items) & (places == [after - 1, after])
        distance = np.abs(times - self.knots[level_of(keys[places])])
        variance, memory = np.exp(scales).reshape(2, 2).T
        link = is_own * np.exp(-distance / memory[:, None, None])
        fresh, apart = 1.0 - link**2, 1.0 - np.square(link.prod(axis=1))
        weights = link * fresh[:, ::-1] / apart[:, None]
        return places, weights, variance[:, None] * fresh.prod(axis=1) / apart

    def forecast(self, members: Members, scales: Floats) -> tuple[sparse.csr_array, Floats]:
        times = np.nan_to_num(members.situation[:, self.column], nan=self.era[1])
        places, (drift, form), unseen = self._bridges(members.item, times, scales)
        values, effects = np.vstack([form, drift - form]), np.vstack([2 * places, 2 * places + 1])
        parts = values.T.ravel(), effects.T.ravel(), 4 * np.arange(len(times) + 1)
        return sparse.csr_array(parts, (len(times), self.size)), unseen.sum(axis=0)

    def including(self, items: Integers, situation: Floats, scales: Floats) -> Later | None:
        """With a point for each at the nearest knot. A later time is a knot, and the era's end."""
        time, term = float(np.fmax(situation[self.column], self.era[0])), self
        if time > self.era[1]:
            knots = np.append(self.knots, time) if time > self.knots[-1] else self.knots
            term = replace(self, knots=knots, era=np.array([self.era[0], time]))
        level = nearest(term.knots, np.array([time]))
        keys, places, both = joined_keys(self.keys, key_of(items, level))
        if not (count := len(keys)):
            return Later(term)
        points, (drift, form), unseen = term._bridges(
            item_of(keys), term.knots[level].repeat(count), scales
        )
        weights = np.array([[*form, *(drift - form)], [*0.0 * drift, *drift]]).transpose(2, 0, 1)
        sources = np.vstack([2 * points, 2 * points + 1]).T.repeat(2, axis=0)
        of_drift, of_form = np.sqrt(unseen)
        root, at = np.zeros((2 * count, 2 * count)), 2 * np.arange(count)
        root[at, at], root[at, at + 1], root[at + 1, at + 1] = of_form, of_drift, of_drift
        term = replace(term, keys=both)
        return Later(term, 2 * places.repeat(2), root, sources, weights.reshape(2 * count, 4))

    def coarsened(self, learned: Learned, measured: Floats) -> Learned:
        if learned.table.size < packing.FEWEST_NUMBERS:
            return learned
        learned = learned._replace(grain=packing.grain(learned.table, self.items[::2], measured))
        self._fill(learned, packing.steps(learned.table[::2, 1:], learned.grain[self.items[::2]]))
        return learned

    def packed(self, learned: Learned) -> dict[str, np.ndarray]:
        if not learned.grain.size:
            return learned._asdict()
        table, grain = learned.table, learned.grain[self.items[::2]]
        moved = np.flatnonzero(packing.has_moved(table[::2, 1:], grain).repeat(2))
        return learned._asdict() | {
            "table": table[:, :1],
            "steps": packing.steps(table[::2, 1:], grain),
            "moved": moved,
            "of_moved": table[moved],
        }

    def unpacked(self, arrays: dict[str, np.ndarray]) -> Learned:
        if "steps" not in arrays:
            return Learned(**arrays)
        steps, moved, of_moved = map(arrays.pop, ("steps", "moved", "of_moved"))
        learned = Learned(**arrays)
        learned = learned._replace(table=np.pad(learned.table, ((0, 0), (0, len(steps)))))
        self._fill(learned, steps)
        learned.table[moved] = of_moved
        return learned

    def _fill(self, learned: Learned, steps: Integers) -> None:
        drift, form = (self._chain(*own)[:2] for own in np.exp(learned.scales).reshape(2, 2))
        packing.fill(
            learned.table[:, 1:], steps, learned.grain[self.items[::2]], self.keys, drift, form
        )

    def findings(self, learned: Learned) -> Iterator[Finding]:
        for at, kind in ((0, "drift"), (2, "form")):
            yield deviation_of(kind, learned, at)
            memory = np.exp(learned.scales[at + 1])
            yield f"{kind} time", -1, memory, learned.scale_deviations[at + 1]


@dataclass(frozen=True, eq=False)
class Newcomers(Term):
    """Items that came late share a lasting lead, and another that wears off."""

    first: Floats  # (items,) when each arrived; NaN if it has no answer
    era: Floats  # the first time, the last, and that after which an item is a newcomer
    latest: float  # the time of a query that names none
    is_consensus = True

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        for column in census.telling_times():
            times, answered = census.moments
            opening = times[answered.searchsorted(_OPENING)]
            yield cls(
                column, _arrivals(census, column), np.array([*census.era, opening]), census.era[1]
            )

    @property
    def size(self) -> int:
        return 2

    @property
    def typical(self) -> Floats:
        return np.log([DEFAULTS.newcomer_variance])

    def design(self, members: Members) -> sparse.csr_array:
        begin, end, opening = self.era
        times = np.nan_to_num(members.situation[:, self.column], nan=self.latest)
        first = np.append(self.first, np.nan)[np.minimum(members.item, len(self.first))]
        first = np.where(np.isnan(first), np.maximum(times, end), first)
        age = np.maximum(times - first, 0.0) / (DEFAULTS.settling_time * (end - begin))
        is_late = first > opening
        return dense_design(np.column_stack([is_late, is_late * np.exp(-age)]))

    def including(self, items: Integers, situation: Floats, scales: Floats) -> Later:
        first, time = (
            grown(self.first, max(len(self.first), items[-1] + 1), np.nan),
            situation[self.column],
        )
        if np.isnan(first[items]).any():
            first = first.copy()
            first[items] = np.where(np.isnan(first[items]), time, first[items])
        return Later(replace(self, first=first, latest=float(np.fmax(self.latest, time))))

    def findings(self, learned: Learned) -> Iterator[Finding]:
        if (self.first > self.era[2]).any():
            yield from effects_of("newcomer", learned.table.sum(axis=0, keepdims=True))


@dataclass(frozen=True, eq=False)
class Generations(Term):
    """Later arrivals may be lastingly better, or worse: a trend in an item's first time, and
    changes in that trend. Without it, each newcomer's lead would be read as one that wears off."""

    first: Floats  # as for `Newcomers`
    era: Floats
    is_consensus = True

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        for own in Newcomers.found(census):
            if len(np.unique(own.first[own.first > own.era[2]])) > 1:
                yield cls(own.column, own.first, own.era)

    @property
    def size(self) -> int:
        return 1 + _STAGES

    @property
    def typical(self) -> Floats:
        return np.log([DEFAULTS.trend_variance, DEFAULTS.situation_variance])

    def prior(self, scales: Floats) -> Prior:
        return Independent(np.exp(scales).repeat([1, _STAGES]))

    def design(self, members: Members) -> sparse.csr_array:
        first = np.append(self.first, np.nan)[np.minimum(members.item, len(self.first))]
        opening, latest = self.era[2], np.nanmax(self.first)
        late = ((np.nan_to_num(first, nan=latest) - opening) / (latest - opening)).clip(0.0)
        knots = np.arange(1, _STAGES + 1)
        near = (1.0 - np.abs(_STAGES * late[:, None] - knots)).clip(0.0)
        return dense_design(np.column_stack([late, near]))

    def findings(self, learned: Learned) -> Iterator[Finding]:
        return effects_of("generations", learned.table[:1] + learned.table[-1:])
