"""`user,question,item,rank`: lowest is best. Equal ranks leave those items in no order."""

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.wording import counted_rows
from druthers.data.layouts.common import ITEM, OF_SETS, Layout
from druthers.data.numbers import checked_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table, combinations


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    remedy = "Give a place, 1 for the best, or leave the cell empty."
    ranks = checked_numbers(table, "rank", lambda ranks: ranks >= 0, remedy, gaps=True)
    if table.program is None and (ranks == 0).any():
        question, _ = combinations(table.optional("user"), table.optional("question"))
        zeros = np.bincount(question, ranks == 0)[question]
        table.refuse(
            (ranks == 0) & (zeros > 1),
            lambda _: (
                "several items of one question have the rank 0, which could mean best or unranked. "
                "Count from 1, and leave the cell of an unranked item empty."
            ),
        )
        table.refuse(
            (ranks == 0) & ((zeros == 0) & ~np.isnan(ranks)).any(),
            lambda _: (
                "some questions count from 0 and others from 1, so the rank 0 could mean best or "
                "unranked. Count from 1, and leave the cell of an unranked item empty."
            ),
        )
        notes.append("Took the rank 0 as the best. If it means unranked, leave those cells empty.")
    return with_ranks(table, ranks, options, notes)


def with_ranks(table: Table, ranks: Floats, options: ReadOptions, notes: list[str]) -> Table:
    unranked = np.isnan(ranks)
    table = table.with_numbers(level=np.where(unranked, np.inf, ranks))
    if options.unranked == "not-shown":
        return table.leave_out(unranked, "with no rank", notes)
    if unranked.any():
        rows = counted_rows(table.rows[unranked], "with a rank missing")
        notes.append(
            f"Put unranked items below the ranked ones, in {rows}. "
            "If they were not shown, use --unranked not-shown."
        )
    return table


LAYOUT = Layout("rankings", {"item": ITEM, "rank": ("rank",)}, read, OF_SETS, pairs=False)
