"""`user,a,b,a_won,b_won,tie`: a column for each outcome, holding 1 and 0, or a tally."""

from dataclasses import replace

import numpy as np

from druthers.core.arrays import Flags, Floats
from druthers.core.wording import counted_rows
from druthers.data.layouts.codes import NO, YES, decode
from druthers.data.layouts.common import Layout
from druthers.data.numbers import checked_numbers, is_count, read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table

_GRADES = {"a_won": 1, "b_won": -1, "tie": 0}
_FLAGS = {**dict.fromkeys(YES, 1), **dict.fromkeys(NO, 0), "": 0}


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    roles = [role for role in _GRADES if table.has(role)]
    tallies = np.column_stack([_tally(table, role) for role in roles])
    roles, tallies = _halves_as_ties(table, roles, tallies, notes)
    total = tallies.sum(axis=1)
    if (total > 1).any():
        rows = counted_rows(table.rows[total > 1], "with several outcomes")
        notes.append(f"Took {rows} as tallies of that many answers.")
        table = _without_their_total(table, total)
    elif not table.has("tie") and (total == 0).any():
        table.refuse(
            (total == 0) & ~table.column("a_won").empty(),
            lambda _: (
                "neither side won. If that is a tie, add a column tie with 1 there. If it is no "
                "answer, leave both cells empty."
            ),
        )
    table, tallies = table.leave_out(total == 0, "with no outcome", notes), tallies[total > 0]
    row, which = np.nonzero(tallies)
    grades = np.array([_GRADES[role] for role in roles], np.int8)
    return table.take(row).with_numbers(grade=grades[which], count=tallies[row, which])


def _without_their_total(table: Table, total: Floats) -> Table:
    """A count beside tallies is how many they add up to, if it can be. It does not repeat them."""
    if not table.has("count"):
        return table
    counts = read_numbers(table, table.roles["count"])
    if not (counts >= total).all():
        return table
    table.refuse(
        counts > total,
        lambda _: (
            f"{table.name('count')} is more than the tallies add up to. If the rest were ties, add "
            "them in a column tie. If it repeats the row, multiply the tallies, and remove it."
        ),
    )
    roles = {role.replace("count", "total"): at for role, at in table.roles.items()}
    return replace(table, roles=roles)


def _halves_as_ties(
    table: Table, roles: list[str], tallies: Floats, notes: list[str]
) -> tuple[list[str], Floats]:
    halves = tallies % 1 != 0
    if not halves.any():
        return roles, tallies
    table.refuse(
        (halves[:, 0] != halves[:, 1]) | halves[:, 2:].any(axis=1),
        lambda _: "a half is a tie only if both sides have one. Give each its half, or neither.",
    )
    rows = counted_rows(table.rows[halves[:, 0]], "with half a win for each side")
    notes.append(f"Counted a tie in {rows}.")
    ties = halves[:, 0] + tallies[:, 2:].sum(axis=1)
    return list(_GRADES), np.column_stack([np.floor(tallies[:, :2]), ties])


def _is_tally(numbers: Floats) -> Flags:
    return np.asarray(is_count(np.floor(numbers)) & (np.floor(2 * numbers) == 2 * numbers))


def _tally(table: Table, role: str) -> Floats:
    flags = decode(table.column(role), _FLAGS)
    if not np.isnan(flags).any():
        return flags.astype(np.float64)
    remedy = "Write 1 or 0, or the number of such answers."
    return np.nan_to_num(checked_numbers(table, table.roles[role], _is_tally, remedy, gaps=True))


LAYOUT = Layout(
    "two sides, with a column for each outcome",
    {"a": ("a",), "b": ("b",), "a_won": ("a_won", "win1"), "b_won": ("b_won", "win2")},
    read,
)
