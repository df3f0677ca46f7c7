"""A square table of wins: the first column names the items, and so does the header."""

from functools import partial

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.arrays import Floats, Integers
from druthers.core.wording import quoted, some
from druthers.data.labels import heading
from druthers.data.layouts import one_hot
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import columns
from druthers.data.numbers import NO_NUMBER, read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table

_ITSELF = (*NO_NUMBER, "x", "\u00d7", "--", "\u2014")


def find(table: Table, options: ReadOptions) -> Layout | None:
    headings = table.headings
    if len(headings) < 3 or len(table.readable()) < len(headings):
        return None
    if columns.given(table, options, "rank") or columns.given(table, options, "rating"):
        return None
    side = next((r for r in ("winner", "loser") if columns.given(table, options, r) == [0]), None)
    side = side or (headings[0] if headings[0] in ("winner", "loser") else None)
    first = table.column(0).lowered()
    down = set(first.values[first.used()].tolist()) - {*columns.TOTALS}
    if len(down.intersection(headings[1:])) < max(1, len(down) / 2):
        return None
    positions = [
        at
        for at, name in enumerate(headings)
        if at and name not in columns.TOTALS and (name in down or _has_numbers(table, at))
    ]
    across = {headings[at] for at in positions}
    if len(across) < 2 or not all(_has_numbers(table, at, or_none=True) for at in positions):
        return None
    if down != across and side is None:  # a cross-tabulation has no row for what never won
        raise table.header_error(
            "this looks like a matrix of wins, but only its rows or only its columns have "
            f"{some(sorted(down ^ across))}. Name both alike; or, if those are items, write "
            "winner at the top of the first column."
        )
    read, roles = partial(_read, side, positions), {"winner": (), "loser": ()}
    used = (0, *positions)
    return columns.WideLayout("a matrix of wins", {}, read, roles, sided=False, positions=used)


def _has_numbers(table: Table, position: int, or_none: bool = False) -> bool:
    column = table.column(position).lowered()
    texts = column.values[column.used()]
    return bool(texts.str.match(r"[-+]?[0-9]").any() or (or_none and texts.isin(_ITSELF).all()))


def _read(
    side: str | None, positions: list[int], table: Table, options: ReadOptions, notes: list[str]
) -> Table:
    table = table.leave_out(table.column(0).lowered().among(columns.TOTALS), "of totals", notes)
    written = [*table.column(0).texts(), *(table.names[at] for at in positions)]
    place, folded = pd.factorize(pd.Index(list(map(heading, written))))
    items = pd.Index(written, dtype=str)[np.unique(place, return_index=True)[1]]
    down, across = np.split(place, [len(table)])
    table.refuse(pd.Index(down).duplicated(), lambda _: "this item has two rows. Add them up.")
    for twice in across[pd.Index(across).duplicated()][:1]:
        table.position(folded[twice])  # refuses two columns of one name
    wins = np.zeros((len(items), len(items)))
    for position, item in zip(positions, across, strict=True):
        wins[down, item] = _wins(table, position, down == item)
    if side is None:
        _refuse_lookalikes(table, wins, positions)
        notes.append(
            "Took each cell as how often its row beat its column. "
            f"If it is the reverse, use {columns.option('loser', table, [0])}."
        )
    row = np.zeros(len(items), np.int64)
    row[down] = np.arange(len(table))
    by_loser = side == "loser"
    return _tallied(table, wins.T if by_loser else wins, items, row, by_loser, options)


def _wins(table: Table, position: int, itself: np.ndarray) -> Floats:
    wins, written = read_numbers(table, position), table.column(position)
    wins = np.where(written.lowered().among(_ITSELF), 0.0, wins)
    table.refuse(
        ~((wins >= 0) & (wins <= limits.COUNT) & (2 * wins == np.floor(2 * wins)))
        | (itself & (wins != 0)),
        lambda row: (
            f"{quoted(written[row])}, under {table.name(position)}, is not a number of wins. "
            "Give counts, not shares, and 0 or nothing where an item meets itself."
        ),
    )
    return wins


def _refuse_lookalikes(table: Table, wins: Floats, positions: list[int]) -> None:
    remedy = "If each row holds its item's wins, write winner at the top of the first column."
    if len(wins) > 2 and (wins == wins.T).all():
        raise table.header_error(
            f"this table is symmetric, as distances or games played are. {remedy}"
        )
    if len(wins) > 2 and (np.sort(wins) == np.arange(len(wins))).all():
        raise table.header_error(
            f"each row could be a ranking of the others. If so, use "
            f"{columns.option('rank', table, positions)}. {remedy}"
        )


def _tallied(
    table: Table, wins: Floats, items: pd.Index, row: Integers, by_loser: bool, options: ReadOptions
) -> Table:
    """Read as a table with a row for each pair is, so that half wins mean the same."""
    a, b = np.nonzero(np.triu(wins + wins.T))
    cells = pd.DataFrame({"wins": wins[a, b], "losses": wins[b, a]}, table.rows[row[a]])
    tallies = Table(table.source, ("wins", "losses"), cells, roles={"a_won": 0, "b_won": 1})
    read = one_hot.read(tallies.with_numbers(a=a, b=b), options, []).numbers
    a, b = read["a"], read["b"]
    holder = np.where((read["grade"] > 0) != by_loser, a, b)  # the item whose row has the tally
    table = table.take(row[holder]).with_columns(a=Column(a, items), b=Column(b, items))
    return table.with_numbers(grade=read["grade"], count=read["count"])
