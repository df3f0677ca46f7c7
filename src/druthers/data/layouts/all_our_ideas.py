"""All Our Ideas: the votes of a wiki survey. A session is a person."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.wording import quoted, some
from druthers.data.layouts.common import USER, Layout
from druthers.data.layouts.two_sides import with_ties
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels, same_labels

_TEXTS = {"winner": ("winner text",), "loser": ("loser text",)}
_IDS = {"winner_id": ("winner id",), "loser_id": ("loser id",)}
_OPTIONAL = {"user": ("session id", *USER)}


def _arrange(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """Ideas are told apart by number and named by text, and `a` is the one on the left."""
    winner, loser = table.column("winner"), table.column("loser")
    left_won = np.ones(len(table), np.bool_)
    if table.has("left_id"):
        left = table.column("left_id")
        left_won = same_labels(left, table.column("winner_id"))
        table.refuse(
            ~left_won & ~same_labels(left, table.column("loser_id")),
            lambda row: f"the left choice {quoted(left[row])} neither won nor lost. Correct it.",
        )
    if table.has("winner_id") and table.has("loser_id"):
        table.require_filled(*_IDS)
        ids, (won, lost) = index_labels(table.column("winner_id"), table.column("loser_id"))
        texts, codes = index_labels(winner, loser)
        text_of = np.empty(len(ids), np.int32)
        text_of[lost], text_of[won] = codes[1], codes[0]
        names = texts.take(text_of)
        shared = names.duplicated(keep=False)
        if shared.any():
            twins = some(names[shared].unique())
            notes.append(f"Added the ID to ideas that share a text: {twins}.")
        names = pd.Index(names.where(~shared, names + " [" + ids + "]"))
    else:
        names, (won, lost) = index_labels(winner, loser)
    a, b = np.where(left_won, won, lost), np.where(left_won, lost, won)
    table = table.with_columns(a=Column(a, names), b=Column(b, names))
    return table.with_numbers(grade=np.where(left_won, 1, -1))


def _read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    return table.with_numbers(grade=with_ties(table, table.numbers["grade"]))


LAYOUT = Layout(
    "All Our Ideas",
    {**_TEXTS, **_IDS, "left_id": ("left choice id",)},
    _read,
    _OPTIONAL,
    _arrange,
    is_export=True,
)
WITHOUT_SIDES = replace(LAYOUT, required=_TEXTS, optional={**_OPTIONAL, **_IDS}, sided=False)
