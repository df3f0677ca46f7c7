"""crowd-kit: `worker,left,right,label`, where the label is the winning item."""

import numpy as np

from druthers.core.wording import quoted
from druthers.data.layouts import two_sides
from druthers.data.layouts.common import USER, Layout
from druthers.data.options import ReadOptions
from druthers.data.table import Table


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    if options.outcomes:
        return two_sides.read(table, options, notes)
    grades = two_sides.grades_of_winners(table, {})
    table.refuse(
        np.isnan(grades),
        lambda row: (
            f"the label {quoted(table.column('outcome')[row])} is neither of the row's items. "
            "Write the winning item, or say what it means with --outcome VALUE=MEANING."
        ),
    )
    return two_sides.with_grades(table, grades, notes)


LAYOUT = Layout(
    "crowd-kit",
    {"a": ("left",), "b": ("right",), "outcome": ("label",)},
    read,
    {"user": ("worker", "performer", *USER)},
    is_export=True,
)
