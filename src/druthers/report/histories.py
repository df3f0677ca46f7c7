"""Every item's Elo over time, and the largest rises and falls along the way."""

from typing import Any

import numpy as np
import pandas as pd

from druthers.analysis.insight.boards import utility_columns
from druthers.api.boards import Boards, date_text
from druthers.api.history import at_time, changes_between, times_from
from druthers.api.rank import LEVEL
from druthers.core.arrays import Floats
from druthers.core.errors import InputError
from druthers.report.text import visible

_FEWEST_DATES, _MOST_DATES, _POINTS = 12, 80, 100_000
_TESTED = 30  # items whose paths swing most


class Histories:
    """The arrays are (dates, items). A path runs from an item's first answer to its last, or on to
    the last date if it is active then; elsewhere it is NaN."""

    def __init__(self, boards: Boards) -> None:
        boards.require("time", "history")
        self._boards, self._items = boards, boards.record.answers.items
        count = int(np.clip(_POINTS // len(self._items), _FEWEST_DATES, _MOST_DATES))
        self.times, self._unit = times_from(boards, boards.span[0], count), boards.unit("elo")
        if len(self.times) < 2:
            raise InputError("The answers are all from one time, so there is no history.")
        self._elo, self._margin = np.full((2, len(self.times), len(self._items)), np.nan)
        self._active = np.zeros(self._elo.shape, np.bool_)
        ends = np.where(boards.overall.active, np.inf, boards.standings.last)
        for at, time in enumerate(self.times):
            board = boards.of(self._situation(time))
            own, shown = board.whole.population, board.listed & (ends > self._before(at))
            scale = "elo", self._unit
            found = utility_columns(own.mean, own.mean_root, board.active, LEVEL, scale, None)
            self._elo[at, shown] = found["elo"][shown]
            self._margin[at, shown] = (found["elo_high"] - found["elo"])[shown]
            self._active[at] = board.active

    def _before(self, at: int) -> float:
        return float(self.times[at - 1]) if at else -np.inf

    def _situation(self, time: float) -> Floats:
        return at_time(self._boards, self._boards.situation(), time)

    def table(self, items: "pd.Series[str]") -> pd.DataFrame:
        """item,date,elo,elo_low,elo_high."""
        places = self._items.get_indexer(pd.Index(items))
        item, at = np.nonzero(~np.isnan(self._elo.T[places]))
        elo, margin = (own[at, places[item]] for own in (self._elo, self._margin))
        names = {"item": self._items[places[item]], "date": self._boards.dates(self.times)[at]}
        return pd.DataFrame(names | {"elo": elo, "elo_low": elo - margin, "elo_high": elo + margin})

    def packed(self, items: "pd.Series[str]") -> dict[str, Any]:
        """For history.js. A path is its label, its first date's place, its Elo and its margins."""
        paths = []
        for item, place in zip(items, self._items.get_indexer(pd.Index(items)), strict=True):
            if len(at := np.flatnonzero(~np.isnan(self._elo[:, place]))):
                figures = np.rint([self._elo[at, place], self._margin[at, place]]).astype(np.int64)
                paths.append([visible(item), int(at[0]), *figures.tolist()])
        dates = list(map(date_text, self._boards.dates(self.times)))
        return {"times": self.times.tolist(), "dates": dates, "paths": paths}

    def swings(self) -> pd.DataFrame:
        """item,since,at,change with its interval, in Elo: the credible ones, largest first.

        Each is between the item's own lowest and highest point, and is as `changes` gives it.
        """
        # The median step is taken out, as newcomers that raise the average move nobody.
        steps = pd.DataFrame(np.where(self._active, self._elo, np.nan)).diff()
        paths = self._elo - steps.median(axis=1).fillna(0.0).cumsum().to_numpy()[:, None]
        known = self._active & ~np.isnan(paths)
        # The ends that are surest, which are seldom those of the path itself.
        lows = np.where(known, paths + self._margin, np.inf)
        highs = np.where(known, paths - self._margin, -np.inf)
        ends = np.sort([lows.argmin(axis=0), highs.argmax(axis=0)], axis=0)
        gaps = np.where(ends[0] < ends[1], highs.max(axis=0) - lows.min(axis=0), -np.inf)
        rows = []
        for item in np.argsort(-gaps, kind="stable")[: min(_TESTED, np.isfinite(gaps).sum())]:
            both = np.flatnonzero(self._active[ends[:, item]].all(axis=0))
            if len(both) > 1:
                before, after = map(self._situation, self.times[ends[:, item]])
                table = changes_between(self._boards, both, before, after, self._unit, LEVEL)
                rows.append(table.iloc[[both.searchsorted(item)]])
        if not rows:
            return pd.DataFrame(columns=["item", "since", "at", "change"])
        table = pd.concat(rows).query("credible").drop(columns="credible")
        return table.sort_values("change", key=abs, ascending=False, ignore_index=True)
