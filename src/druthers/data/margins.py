"""What people type around their data: totals, units, and a name only where it changes."""

import re

import numpy as np

from druthers.core.wording import quoted
from druthers.data.numbers import read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import TOTAL, Table

_NUMBER = re.compile(r"[-+=$€£¥]?\s*[0-9].*|")
_UNIT = re.compile(r"\(.*\)|\[.*\]")
_LAST_ROWS = 100  # among which the last that are filled are looked for


def trimmed(table: Table, notes: list[str]) -> Table:
    """Without a first row of units in brackets, and last rows of totals."""
    if len(table.names) < 2 or len(table) < 3:
        return table
    first = list(filter(None, table.row(0)))
    if table.header_row is not None and first and all(map(_UNIT.fullmatch, first)):
        below = list(filter(None, table.row(1)))
        if below and not any(map(_UNIT.fullmatch, below)):
            table = table.leave_out(np.arange(len(table)) == 0, "of units", notes)
    totals = []
    for at in range(len(table) - 1, max(1, len(table) - _LAST_ROWS), -1):
        texts = [cell for cell in table.row(at) if not _NUMBER.fullmatch(cell)]
        if texts and all(map(TOTAL.fullmatch, texts)):
            totals.append(at)
        elif any(table.row(at)):
            break
    if not totals:
        return table
    above = table.take(np.arange(totals[-1])).data_rows(table.readable())
    rows = [at for at in totals if _is_total(table.take(np.array([at])), above)]
    return table.leave_out(np.isin(np.arange(len(table)), rows), "of totals", notes)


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
            table.refuse(empty, lambda _, message=message: message)  # type: ignore[misc]
