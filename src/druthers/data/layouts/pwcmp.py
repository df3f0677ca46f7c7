"""pwcmp: observers compare conditions, or distortions of a scene."""

from functools import partial

import numpy as np
import pandas as pd

from druthers.data.labels import value_key
from druthers.data.layouts import two_sides
from druthers.data.layouts.codes import NO, YES
from druthers.data.layouts.common import USER, Layout
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, combinations

_IS_A_SELECTED = {**dict.fromkeys(YES, 1), **dict.fromkeys(NO, -1), "0.5": 0}
_SELECTED = {"1": 1, "2": -1}
_CONDITIONS = {"a": ("condition_a", "condition_1"), "b": ("condition_b", "condition_2")}
_DISTORTIONS = {
    f"{part}{side}": (f"{part}{side}",) for side in "12" for part in ("dist_type", "dist_level")
}
_OPTIONAL = {"user": ("observer", *USER), "criterion": ("criterion",)}


def _name_distortions(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """An item is scene/type/level, so each scene is its own scale."""
    table.require_filled(*_DISTORTIONS)
    scene = [table.column("scene")] if table.has("scene") else []
    sides = {}
    for role, side in (("a", 1), ("b", 2)):
        level = table.column(f"dist_level{side}")
        level = Column(level.codes, level.values.map(value_key))
        parts = [*scene, table.column(f"dist_type{side}"), level]
        codes, first = combinations(*parts)
        names = ["/".join(part[row] for part in parts) for row in first]
        sides[role] = Column(codes.astype(np.int32), pd.Index(names, dtype=str))
    return table.with_columns(**sides)


LAYOUTS = tuple(
    Layout(
        "pwcmp",
        {**items, "outcome": names},
        partial(two_sides.read, words=words),
        {**_OPTIONAL, **more},
        arrange,
        is_export=True,
    )
    for items, more, arrange in (
        (_DISTORTIONS, {"scene": ("scene",)}, _name_distortions),
        (_CONDITIONS, {}, None),
    )
    for names, words in (
        (("is_a_selected", "selected_a"), _IS_A_SELECTED),
        (("selected",), _SELECTED),
    )
)
