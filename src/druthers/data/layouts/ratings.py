"""`user,item,rating`: highest is best, and only the order within one person counts."""

import numpy as np

from druthers.data.layouts.common import ITEM, QUESTION, Layout
from druthers.data.numbers import checked_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table

_NO_ANSWER = (-999, -99, -98, 97, 98, 99, 999)  # as survey tools write it


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    remedy = "Give a number, higher for better, or leave the cell empty."
    ratings = checked_numbers(table, "rating", np.isfinite, remedy, gaps=True)
    is_far = np.abs(ratings) > 10
    if np.isin(ratings[is_far], _NO_ANSWER).all() and is_far.sum() < (np.abs(ratings) <= 10).sum():
        table.refuse(
            is_far,
            lambda row: (
                f"the rating {ratings[row]:g} is far off the scale of the others. If it stands for "
                "no answer, empty those cells. If it is a rating, write 100 or -100 instead."
            ),
        )
    return table.with_numbers(level=-ratings).leave_out(np.isnan(ratings), "with no rating", notes)


LAYOUT = Layout(
    "ratings",
    {"item": (*ITEM, "movie", "movieid"), "rating": ("rating",)},
    read,
    {"question": QUESTION},
    pairs=False,
)
