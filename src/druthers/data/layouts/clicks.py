"""`user,item`: clicks or purchases. Any other column might be a verdict, so it must have none."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from druthers.data.layouts import ratings
from druthers.data.layouts.common import USER, Layout, squeezed
from druthers.data.options import ReadOptions
from druthers.data.table import Table

HINT = "If each row is a click or a purchase, give only the columns user and item."
_NO_VERDICT = {"", "time", "timestamp", "date", "datetime"}


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    roles = {role: at for role, at in table.roles.items() if role != "count"}  # 0 is left out
    return replace(table, roles=roles).with_numbers(level=np.full(len(table), -1.0))


LAYOUT = Layout(
    "clicks", {"user": USER, "item": ratings.LAYOUT.required["item"]}, read, pairs=False
)


def is_all(headings: Collection[str], options: ReadOptions) -> bool:
    if not LAYOUT.fits(headings, options):
        return False
    others = set(headings) - {*LAYOUT.found(headings, options).values(), *options.spoken_for()}
    return _NO_VERDICT.issuperset(map(squeezed, others))
