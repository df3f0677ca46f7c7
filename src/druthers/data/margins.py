"""What people type around their data: totals, units, and a name only where it changes."""

import re

import numpy as np
import pandas as pd

from druthers.core.wording import quoted, some
from druthers.data.numbers import read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import TOTAL, Table, combinations

_NUMBER = re.compile(r"[-+=$€£¥]?\s*[0-9].*|")
_UNIT = re.compile(r"\(.*\)|\[.*\]")
_ROUNDING = 0.051  # of an average with one decimal
_LAST_ROWS = 100  # among which the last that are filled are looked for


def trimmed(table: Table, notes: list[str]) -> Table:
    """Without a first row of units in brackets, and last rows of totals."""
    if len(table.names) < 2 or len(table) < 3:
        return table
    first = [] if table.header_row is None else list(filter(None, table.row(0)))
    if first and all(map(_UNIT.fullmatch, first)):
        below = list(filter(None, table.row(1)))
        if below and not any(map(_UNIT.fullmatch, below)):
            table = table.leave_out(np.arange(len(table)) == 0, "of units", notes)
    totals = []
    for at in range(len(table) - 1, max(1, len(table) - _LAST_ROWS), -1):
        cells = table.row(at)
        texts = [cell for cell in cells if not _NUMBER.fullmatch(cell)]
        if texts and all(map(TOTAL.fullmatch, texts)):
            totals.append(at)
        elif not totals and texts in ([], cells[:1]) and _holds_sums(table, at, cells):
            return table.leave_out(np.arange(len(table)) == at, "of totals", notes)
        elif any(cells):
            break
    if not totals:
        return table
    above = table.take(np.arange(totals[-1])).data_rows(table.readable())
    rows = [at for at in totals if _is_total(table.take(np.array([at])), above)]
    return table.leave_out(np.isin(np.arange(len(table)), rows), "of totals", notes)


def _holds_sums(table: Table, at: int, cells: list[str]) -> bool:
    """Whether a row adds up two columns or more, under no name or one such as Gesamt."""
    filled = [position for position, cell in enumerate(cells[: len(table.names)]) if cell]
    if at < 3 or cells[0][:1].isdigit() or len(filled := [p for p in filled if p]) < 2:
        return False
    if cells[0] and not any(re.match("[0-9]{2}", cell) for cell in cells[1:]):
        return False  # a few low ratings may add up by chance
    numbers = (read_numbers(table, position) for position in filled)
    return all(each[at] > 1 and np.isclose(np.nansum(each[:at]), each[at]) for each in numbers)


def without_subtotals(table: Table, notes: list[str]) -> Table:
    """Of sets: without an item such as Total, if it is nearly always the sum of those beside it."""
    item = table.column("item")
    is_named = item.matching(TOTAL)
    if not is_named.any():
        return table
    user = table.optional("user")
    question = pd.Series(combinations(user, table.optional("question"))[0])
    if table.has("question") or not user.empty().all():  # a subtotal may not repeat the name
        is_blank = user.empty() & table.optional("question").empty()
        question = question.mask(is_named & is_blank).ffill().fillna(-1)
    level = table.numbers["level"]
    others = pd.Series(level).where(~is_named & np.isfinite(level)).groupby(question)
    size = others.transform("count").to_numpy()
    subtotals = np.zeros(len(table), np.bool_)
    for word in item.take(is_named).texts().unique():
        found = re.match("(median)|(mean|av)", word, re.IGNORECASE)
        summed = others.transform("sum" if not found else "median" if found[1] else "mean")
        fits = np.abs(summed.to_numpy() - level) < _ROUNDING
        rows = item.among([word])
        could_be_ranks = not found and (np.abs(level) <= size + 1)[rows].all()  # as 1, 2 and 3
        if fits[rows].mean() >= 0.8 and (size[rows] > 1).any() and not could_be_ranks:
            subtotals |= rows
    if subtotals.any():
        names = some(item.take(subtotals).texts().unique())
        notes.append(f"Left out {names}, which only sums up the other items.")
    return table.take(~subtotals)


def _is_total(row: Table, above: Table) -> bool:
    """Total is also a brand. It is one if it occurs above; else its row must show what it is."""
    cells = {at: row.column(at)[0] for at in row.readable()}
    word = next(filter(TOTAL.fullmatch, cells.values()), "")
    if not word or any(above.column(at).lowered().among([word.casefold()]).any() for at in cells):
        return False
    sums = 0
    for at, cell in cells.items():
        if not cell and not above.column(at).empty().any():
            return True
        if np.isfinite(number := read_numbers(row, at)[0]):
            sums += np.isclose(np.nansum(read_numbers(above, at)), number)
    if sums * len(above) > 2:  # 1, 2 and 3 may be ranks
        return True
    row.refuse(
        np.ones(1, np.bool_),
        lambda _: f"{quoted(word)} is in no other row. If it is a name, move its row higher up.",
    )
    return False


def refuse_blocks(table: Table, options: ReadOptions, may_recur: bool) -> None:
    """A user or a question that is written only in its first row, as when cells were merged.

    With `may_recur`, one answer takes several rows, so a label alone above empty cells is a sign
    even if it comes again.
    """
    for role in ("user", "question"):
        if options.labels == "exact" or role not in table.roles or not len(table):
            continue
        column = table.column(role)
        empty = column.empty()
        if empty[0] or not empty.any() or (named := np.count_nonzero(~empty)) < 2:
            continue
        opens_block = np.append(~empty[:-1] & empty[1:], False)
        is_once = 4 * column.take(~empty).texts().nunique() >= 3 * named
        if 2 * opens_block.sum() > named and (is_once or may_recur):
            message = (
                f"{table.name(role)} is filled only in the first row of each block, as when cells "
                "were merged. Fill it in on every row."
            ) + " If nobody knows whose those rows are, use --labels exact." * (role == "user")
            table.refuse(empty, message)
