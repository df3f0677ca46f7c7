"""The tables of a model with time: each item's path, and whether a change is real."""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from druthers.analysis.insight.among import among
from druthers.analysis.insight.boards import against_field
from druthers.analysis.insight.contrasts import contrast, credible
from druthers.analysis.insight.scales import SCALES
from druthers.api.boards import MOST_ROWS, Boards, Context
from druthers.api.contexts import with_interval
from druthers.api.rank import LEVEL
from druthers.core import limits
from druthers.core.arguments import one_of, whole_number
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.data import labels
from druthers.data.labels import find_items

_MOST_DATES = 500
_LEAST_PERIOD = 0.1  # the share of all time that passes before `changes` begins, by default


class TimeAnalyses:
    _boards: Boards

    def history(
        self,
        items: Iterable[object] | None = None,
        *,
        n: int = 40,
        context: Context | None = None,
        scale: str = "score",
        anchor: object = None,
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """`item,date,score,score_low,score_high,utility,utility_sd,idle`, at up to `n` dates.

        A path begins at the item's first answer. Each point is against the items active then, and
        draws on later answers too. `scale` and `anchor` are as for `Model.ranking`.
        """
        boards, known = self._boards, self._boards.record.answers.items
        boards.require("time", "history")
        base = boards.situation(context)
        scale = one_of(SCALES, scale, "scale", "scales")
        scale = "utility" if anchor is not None and scale == "score" else scale
        wanted = np.arange(len(known)) if items is None else _find(known, items, "")
        n, remedy = whole_number("n", n, 2), "Ask for fewer dates or items."
        limits.check(n, _MOST_DATES, "dates", "n", remedy)
        limits.check(n * len(wanted), MOST_ROWS, "rows", "The history", remedy)
        first = np.nan_to_num(boards.standings.first, nan=boards.span[1])
        begin = float(first[wanted].min(initial=boards.span[1]))
        if anchor is not None:
            begin = max(begin, float(first[_find(known, [anchor], "For the anchor, ")[0]]))
        unit, tables = boards.unit(scale), []
        for time in times_from(boards, begin, n):
            board = boards.of(at_time(boards, base, time))
            listed = np.flatnonzero(board.listed)
            own, places = among(board.whole, listed), np.flatnonzero(np.isin(listed, wanted))
            table = against_field(
                own.population, own.likelihood, board.active[listed], level, (scale, unit),
                boards.anchor(anchor, board), places,
            )  # fmt: skip
            table = table.set_axis(listed[places]).assign(idle=~board.active[listed[places]])
            table.insert(0, "date", time)
            tables.append(table)
        table = pd.concat(tables).sort_index(kind="stable")
        table.insert(0, "item", known[table.index.to_numpy()])
        table = table.reset_index(drop=True)
        return table.assign(date=boards.dates(table["date"].to_numpy()))

    def changes(
        self,
        since: object = None,
        at: object = None,
        *,
        context: Context | None = None,
        scale: str = "utility",
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """`item,since,at,change,change_low,change_high,credible`, the largest rise first.

        The items are those active at both dates, and a change is against their average one.
        `credible` is as for `contexts`. By default, `at` is the last date, and `since`
        is when half of the items active then had appeared.
        """
        boards = self._boards
        column = boards.require("time", "changes")
        unit = boards.unit(one_of(SCALES[1:], scale, "scale of changes", "scales"))
        after, situation = boards.at(context, at), boards.situation(context, since)
        end = float(np.nan_to_num(after.situation[0, column], nan=boards.span[1]))
        if since is None:
            early = boards.span[0] + _LEAST_PERIOD * (end - boards.span[0])
            start = max(float(np.nanmedian(boards.standings.first[after.field])), early)
            times = times_from(boards, boards.span[0], _MOST_DATES)
            situation[0, column] = times[times <= (start if start < end else early)][-1]
        before, start = boards.of(situation), float(situation[0, column])
        if start >= end:
            raise InputError(
                f"changes needs a date before {boards.date(end)} to start from, and has "
                f"{boards.date(start)}. Give an earlier --since (in Python, since=)."
            )
        if len(items := np.flatnonzero(before.active & after.active)) < 2:
            raise InputError(
                f"No two items were active both at {boards.date(start)} and at "
                f"{boards.date(end)}. Choose dates that are closer, or use history."
            )
        ends = at_time(boards, after.situation, end)
        table = changes_between(boards, items, before.situation, ends, unit, level)
        return table.sort_values("change", ascending=False, kind="stable", ignore_index=True)


def at_time(boards: Boards, situation: Floats, time: float) -> Floats:
    return np.where(np.arange(situation.shape[1]) == boards.time, time, situation)


def changes_between(
    boards: Boards, items: Integers, before: Floats, after: Floats, unit: float, level: float
) -> pd.DataFrame:
    """As `changes`, for these items in their order, between two situations that have a time."""
    former, late = (boards.standings.worths(items, own) for own in (before, after))
    found = contrast(late, former, 1.0, late.variance + former.variance)
    table = pd.DataFrame({"item": boards.record.answers.items[items]})
    for name, situation in (("since", before), ("at", after)):
        table[name] = boards.dates(np.full(len(items), situation[0, boards.time]))
    change = with_interval("change", unit * found.mean, unit * found.deviation, level)
    return table.assign(**change, credible=credible(found.margin, found.deviation, level))


def times_from(boards: Boards, begin: float, count: int) -> Floats:
    """Evenly spaced up to the latest answer, at whole days or numbers if there are enough."""
    end, seen = boards.span[1], boards.appearances
    if seen is not None and len(few := seen.times[seen.times >= begin]) <= count:
        return few
    times = np.linspace(begin, end, count)
    if end - begin >= count - 1 or not (begin % 1 or end % 1):
        times[1:-1] = times[1:-1].round()
    return np.unique(times.clip(begin, end))


def _find(known: pd.Index, items: Iterable[object], where: str) -> Integers:
    wanted = labels([items] if isinstance(items, str) else list(items))
    return find_items(known, wanted, where or "Among the items asked for, ")
