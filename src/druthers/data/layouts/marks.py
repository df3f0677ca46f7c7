"""`user,question,item` and a mark: a choice, an approval, or the best and the worst."""

from collections.abc import Mapping

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.wording import quoted
from druthers.data.layouts.codes import (
    NO,
    SKIP,
    SKIPS,
    YES,
    decode,
    how_to_map,
    mapped,
    with_defaults,
    written_codes,
)
from druthers.data.layouts.common import ITEM, OF_SETS, Layout, Roles
from druthers.data.options import ReadOptions
from druthers.data.table import Table

BEST, SHOWN, WORST = 1, 0, -1
WORDS = {
    **dict.fromkeys(("best", "most", "chosen"), BEST),
    **dict.fromkeys(("shown", "", "na"), SHOWN),
    **dict.fromkeys(("worst", "least"), WORST),
    **SKIPS,
}
MARKS = {**WORDS, **dict.fromkeys((*YES, "x"), BEST), **dict.fromkeys(NO, SHOWN), "-1": WORST}


def own_marks(options: ReadOptions) -> dict[str, float]:
    return mapped(options, MARKS, "best, worst, shown or skip")


def read(
    table: Table, options: ReadOptions, notes: list[str], known: Mapping[str, float] = MARKS
) -> Table:
    known = with_defaults(own_marks(options), known)
    if table.has("best") and table.has("worst"):
        best, worst = (_marks(table, role, known) for role in ("best", "worst"))
        table.refuse(
            (best == BEST) & (np.abs(worst) == 1),
            lambda _: "the item is marked as both best and worst. Remove one mark.",
        )
        marks = np.where(np.abs(worst) == 1, WORST, best)
    else:
        marks = _marks(table, "chosen" if table.has("chosen") else "best_worst", known)
    return table.with_numbers(level=-marks).leave_out(marks == SKIP, "marked as skipped", notes)


def _marks(table: Table, role: str, known: Mapping[str, float]) -> Floats:
    written = written_codes(table, role, known)
    marks = decode(written, known)
    table.refuse(
        np.isnan(marks),
        lambda row: (
            f"the mark {quoted(written[row])}, under {table.name(role)}, is not known. "
            + how_to_map(written.take(np.isnan(marks)).texts().unique(), ("best", "worst", "shown"))
        ),
    )
    return marks


def _layout(name: str, marks: Roles) -> Layout:
    return Layout(name, {"item": ITEM, **marks}, read, OF_SETS, pairs=False)


CHOICES = _layout("choices from sets", {"chosen": ("chosen",)})
BEST_WORST = _layout("best and worst", {"best_worst": ("best_worst", "most_least", "mark")})
BEST_AND_WORST = _layout("best and worst", {"best": ("best",), "worst": ("worst",)})
