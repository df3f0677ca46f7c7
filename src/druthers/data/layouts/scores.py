"""`a,b,a_score,b_score`: one game in each row. The higher score wins, and equal scores tie."""

import numpy as np

from druthers.data.layouts.codes import EMPTY
from druthers.data.layouts.common import Layout
from druthers.data.layouts.two_sides import with_grades
from druthers.data.numbers import checked_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table

_SCORES = {"a_score": ("a_score", "score_a"), "b_score": ("b_score", "score_b")}


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    remedy = "Give a number, or leave both scores empty."
    a, b = (checked_numbers(table, role, np.isfinite, remedy, gaps=True) for role in _SCORES)
    table.refuse(np.isnan(a) != np.isnan(b), lambda _: f"only one side has a score. {remedy}")
    return with_grades(table, np.where(np.isnan(a), EMPTY, np.sign(a - b)), notes)


LAYOUT = Layout("two sides, with scores", {"a": ("a",), "b": ("b",), **_SCORES}, read)
