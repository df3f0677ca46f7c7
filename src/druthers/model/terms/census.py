"""What terms may ask of the answers, which may be on other machines: counts that add up."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from druthers.core.arrays import NOTHING, Floats, Integers, inserted
from druthers.core.situations import Circumstance, Role, columns_of
from druthers.model.data_summary import DataSummary

if TYPE_CHECKING:
    from druthers.model.lines import Lines

_SHIFT = 32
_CLEAR = 3.0  # standard errors
_FEW_STRAYS, _STRAYS = 0.01, (4, 100)  # a share of the members of answers, within these numbers
_LONG_GAP = 3.0, 0.2  # times the other answers' longest gap; and times their span
_MOMENTS = 2**14  # times closer than this share of them all are told apart no further


def key_of(items: Integers, levels: Integers | Floats) -> Integers:
    """One number for an item at a level. It is negative for a level that is new or not given."""
    levels = np.nan_to_num(levels, nan=-1.0).astype(np.int64)
    return np.where(levels < 0, -1, (items.astype(np.int64) << _SHIFT) + levels)


def joined_keys(known: Integers, keys: Integers) -> tuple[Integers, Integers, Integers]:
    """Those of some ascending keys that are new; before which known one each goes; and them all."""
    keys = keys[(places_in(known, keys) < 0) & (keys >= 0)]
    places = known.searchsorted(keys)
    return keys, places, inserted(known, places, keys)


def item_of(keys: Integers) -> Integers:
    return keys >> _SHIFT


def level_of(keys: Integers) -> Integers:
    return keys & ((1 << _SHIFT) - 1)


def places_in(keys: Integers, wanted: Integers) -> Integers:
    """Among the ascending `keys`; -1 for one that is not there."""
    places = keys.searchsorted(wanted)
    return np.where((np.append(keys, -1)[places] == wanted) & (wanted >= 0), places, -1)


def nearest(ascending: Floats, values: Floats) -> Integers:
    return np.searchsorted(0.5 * (ascending[1:] + ascending[:-1]), values)


class Cells(NamedTuple):
    """Every item at every level that it met, and in how many answers."""

    keys: Integers
    counts: Floats

    @classmethod
    def of(cls, keys: Integers, counts: Floats) -> "Cells":
        distinct, place = np.unique(keys[keys >= 0], return_inverse=True)
        return cls(distinct, np.bincount(place, counts[keys >= 0], len(distinct)).astype(float))

    def shares(self, levels: int) -> Floats:
        counts = np.bincount(level_of(self.keys), self.counts, levels)
        return np.asarray(counts / counts.sum())


def _cells(lines: "Lines", column: int, knots: Floats) -> Cells:
    values = lines.members.situation[:, column]
    levels = nearest(knots, values) if knots.size else values
    return Cells.of(key_of(lines.members.item, levels), lines.member_counts)


def _scores(lines: "Lines", column: int) -> list[Cells]:
    """The sums of each cell's scores, and of their squares."""
    keys = key_of(lines.members.item, lines.members.situation[:, column])
    scores = lines.value * lines.score[lines.line]
    return [Cells.of(keys, lines.member_counts * scores**power) for power in (1, 2)]


def _joined(parts: Iterable[Cells]) -> Cells:
    return Cells.of(*map(np.concatenate, zip(*parts, strict=True)))


def _questions(lines: "Lines", column: int, levels: int) -> Floats:
    share = lines.count * np.where(lines.question < 0, 1.0, 1.0 - 1.0 / lines.inflation)
    level = np.nan_to_num(lines.situation[:, column], nan=-1.0).astype(np.int64)
    return np.bincount(level + 1, share, levels + 1)[1:].astype(np.float64)


def _ends(lines: "Lines", column: int, items: int) -> Floats:
    first, last = np.full((2, items), np.nan)
    np.fmin.at(first, lines.members.item, lines.members.situation[:, column])
    np.fmax.at(last, lines.members.item, lines.members.situation[:, column])
    return np.array([first, last])


def _moments(lines: "Lines", column: int, begin: float, end: float) -> Floats:
    times = lines.members.situation[:, column].clip(begin, end)
    place = ((times - begin) / (end - begin) * _MOMENTS).astype(int)
    earliest, latest = np.full((2, _MOMENTS + 1), np.nan)
    np.fmin.at(earliest, place, times)
    np.fmax.at(latest, place, times)
    return np.array([earliest, latest, np.bincount(place, lines.member_counts, _MOMENTS + 1)])


def _usual(first: Floats, last: Floats, counts: Floats) -> tuple[float, float]:
    """The era, without a few answers at either end that a long gap sets apart, as a mistyped year
    does. They would stretch every memory, and leave all other items idle."""
    gaps, before = first[1:] - last[:-1], counts.cumsum()[:-1]
    few = min(np.clip(_FEW_STRAYS * counts.sum(), *_STRAYS), 0.1 * counts.sum())
    is_early, is_late = before <= few, counts.sum() - before <= few
    inner = gaps[~is_early & ~is_late]
    if not inner.size:
        return first[0], last[-1]
    is_long = gaps > np.multiply(_LONG_GAP, [inner.max(), inner.sum()]).max()
    begin, end = first[1:][is_long & is_early], last[:-1][is_long & is_late]
    return float(begin.max(initial=first[0])), float(end.min(initial=last[-1]))


@dataclass(frozen=True)
class Census:
    #: Calls a function, with any further arguments, on the `Lines` of each shard.
    each: Callable[..., Iterable[Any]]
    circumstances: tuple[Circumstance, ...]
    items: int
    summary: DataSummary
    _counted: dict[Any, Any] = field(default_factory=dict)

    def columns(self, role: Role) -> list[int]:
        return columns_of(self.circumstances, role)

    def cells(self, column: int, knots: Floats = NOTHING) -> Cells:
        """With `knots`, the column holds times, and each counts at the nearest."""
        if (key := (column, knots.tobytes())) not in self._counted:
            self._counted[key] = _joined(self.each(_cells, column, knots))
        return self._counted[key]  # type: ignore[no-any-return]

    def questions(self, column: int) -> Floats:
        """How many there are at each level of a column."""
        levels = len(self.circumstances[column].levels)
        return np.asarray(sum(self.each(_questions, column, levels)))

    def shares(self, column: int) -> Floats:
        """Of the answers, for each level of a column."""
        return self.cells(column).shares(len(self.circumstances[column].levels))

    def clarity(self, column: int) -> Floats:
        """Roughly how far apart items' scores are at each level: alike, unless they clearly differ.

        Its square is the mean product of two scores that one item has there.
        """
        (keys, counts), levels = self.cells(column), len(self.circumstances[column].levels)
        sums, squares = (
            _joined(own).counts for own in zip(*self.each(_scores, column), strict=True)
        )
        products = np.bincount(level_of(keys), sums**2 - squares, levels)
        pairs = np.bincount(level_of(keys), counts**2 - counts, levels) + 1e-9
        error = 1e-9 + squares.sum() / counts.sum() * np.sqrt(2.0 / pairs)
        gap = products / pairs - products.sum() / pairs.sum()
        square = products / pairs - gap.clip(-_CLEAR * error, _CLEAR * error)
        return np.asarray(np.sqrt(square.clip(error.min())))

    def telling_contexts(self) -> list[int]:
        """The columns of contexts that have answers in two or more."""
        return [at for at in self.columns("context") if np.count_nonzero(self.shares(at)) > 1]

    @cached_property
    def ends(self) -> Floats:
        """(2, items): the times of each one's first answer and of its last; empty with no time."""
        return self._written_ends.clip(*self.era) if self.columns("time") else self._written_ends

    @cached_property
    def _written_ends(self) -> Floats:
        for column in self.columns("time"):
            each = np.array(list(self.each(_ends, column, self.items)))
            return np.array([np.fmin.reduce(each[:, 0]), np.fmax.reduce(each[:, 1])])
        return np.empty((2, 0))

    @cached_property
    def era(self) -> tuple[float, float]:
        """The first time and the last, but for a few that lie far from the rest."""
        begin, end = self.written_era
        while begin < end and (usual := _usual(*self._times(begin, end))) != (begin, end):
            begin, end = usual
        return begin, end

    @property
    def written_era(self) -> tuple[float, float]:
        return float(np.nanmin(self._written_ends)), float(np.nanmax(self._written_ends))

    def _times(self, begin: float, end: float) -> tuple[Floats, Floats, Floats]:
        """Of each run of nearly equal times: the first, the last, and how many answers it has."""
        if (begin, end) not in self._counted:
            each = np.array(list(self.each(_moments, self.columns("time")[0], begin, end)))
            runs = np.array(
                [np.fmin.reduce(each[:, 0]), np.fmax.reduce(each[:, 1]), each[:, 2].sum(0)]
            )
            self._counted[begin, end] = tuple(runs[:, runs[2] > 0])
        return self._counted[begin, end]  # type: ignore[no-any-return]

    def telling_times(self) -> list[int]:
        """The column of times, if it has two or more."""
        return [at for at in self.columns("time") if self.era[0] < self.era[1]]

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """The distinct times, and the share of the answers that were given by the end of each."""
        times, _, counts = self._times(*self.era)
        return times, counts.cumsum() / counts.sum()
