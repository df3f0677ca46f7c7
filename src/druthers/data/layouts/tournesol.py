"""Tournesol: a slider from -10, for `video_a`, to 10, on each of several criteria."""

import numpy as np

from druthers.data.layouts import two_sides
from druthers.data.layouts.codes import EMPTY
from druthers.data.layouts.common import USER, Layout
from druthers.data.numbers import checked_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table

_TOP = 10


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    top = np.full(len(table), float(_TOP))
    if table.has("score_max"):
        top = checked_numbers(table, "score_max", lambda top: top > 0, "Give a positive number.")
    remedy = f"Give a number from -{_TOP} to {_TOP}, or within score_max."
    scores = checked_numbers(table, "outcome", lambda s: np.abs(s) <= top, remedy, gaps=True)
    if (top != _TOP).any():
        notes.append(f"Scaled the scores so that each row's score_max is {_TOP}.")
    grades = -np.sign(scores) * np.ceil(np.abs(scores) * _TOP / top)
    return two_sides.with_grades(table, np.where(np.isnan(grades), EMPTY, grades), notes)


LAYOUT = Layout(
    "Tournesol",
    {"a": ("video_a",), "b": ("video_b",), "outcome": ("score",)},
    read,
    {
        "user": ("public_username", *USER),
        "criterion": ("criteria",),
        "score_max": ("score_max", "score_magnitude"),
        "weight": (),  # older exports have one for each row, which is no survey weight
    },
    main_criterion="largely_recommended",
    is_export=True,
)
