"""Which items are still taking part at a time, judged by the rhythm of the answers.

An item is idle once it has been away for twice the longest absence that is usual, by two clocks:
the calendar, and the count of answers. The second stands still in a break that all items share.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Flags, Floats, Integers

_RECENT = 100  # of an item's absences, which set the rhythm
_LONGER = 2.0
_OWN_GAPS, _MOST_ALLOWANCE = 5.0, 3.0  # a rare item gets so many of its own gaps, within a bound
_LEAST_SHARE = 0.02  # of all the time so far
# Where the answers are not kept, an off-season shows only as a multiple of the average gap.
_BLIND_GAPS, _BLIND_SHARE = 25.0, 0.05


class Activity(NamedTuple):
    last_seen: Floats  # (items,) NaN if it has not appeared
    idle: Flags


@dataclass(frozen=True)
class Timeline:
    times: Floats  # distinct, ascending
    answered: Floats  # how many answers there had been by each
    keys: Integers  # item × len(times) + the place of the time; distinct, ascending
    items: int

    @classmethod
    def of(cls, answers: Answers, column: int, span: tuple[float, float]) -> Self:
        """A time outside the `span` is one that the fit took for a slip."""
        seen, items = answers.appearances(), len(answers.items)
        times, place = np.unique(seen.situation[:, column].clip(*span), return_inverse=True)
        keys = np.sort(seen.item.astype(np.int64) * len(times) + place)
        answered = np.bincount(place, seen.share).cumsum().round()
        return cls(times, answered, keys[np.diff(keys, prepend=-1) > 0], items)

    def at(self, time: float) -> Activity:
        """`time` is not before the first answer."""
        size, now = len(self.times), int(self.times.searchsorted(time, side="right")) - 1
        own = np.arange(self.items) * size
        begin, end = self.keys.searchsorted(own), self.keys.searchsorted(own + now, side="right")
        seen = end > begin
        begin, end = begin[seen], end[seen]
        reach = np.arange(min(_RECENT, int((end - begin).max())) + 1)
        latest_first = self.keys[np.maximum(end[:, None] - 1 - reach, begin[:, None])] % size
        found = Activity(np.full(self.items, np.nan), np.zeros(self.items, np.bool_))
        found.last_seen[seen] = self.times[latest_first[:, 0]]
        found.idle[seen] = np.logical_and(
            *(_is_overdue(clock, latest_first, now) for clock in (self.times, self.answered))
        )
        return found


def _is_overdue(clock: Floats, latest_first: Integers, now: int) -> Flags:
    gaps = -np.diff(clock[latest_first], axis=1)
    count = np.count_nonzero(gaps, axis=1)
    if not count.any():  # no item has come back yet, so there is no rhythm
        return np.zeros(len(gaps), np.bool_)
    longest = np.quantile(gaps.max(axis=1), 0.5, weights=count, method="inverted_cdf")
    usual = max(_LONGER * float(longest), _LEAST_SHARE * (clock[now] - clock[0]))
    own = _OWN_GAPS * gaps.sum(axis=1) / np.maximum(count, 1)
    return np.asarray(
        clock[now] - clock[latest_first[:, 0]] > own.clip(usual, _MOST_ALLOWANCE * usual)
    )


def activity_from_ends(first: Floats, last: Floats, counts: Integers, time: float) -> Activity:
    """From each item's first and latest answer alone. Between them, it was last seen at `time`."""
    time, seen = min(time, float(np.nanmax(last))), first <= time
    gaps = ((last - first) / np.maximum(counts - 1, 1))[seen]
    typical = np.quantile(gaps, 0.5, weights=counts[seen], method="inverted_cdf")
    usual = max(_BLIND_GAPS * float(typical), _BLIND_SHARE * (time - np.nanmin(first)))
    return Activity(np.where(seen, np.minimum(last, time), np.nan), time - last > usual)
