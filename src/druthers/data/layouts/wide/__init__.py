"""Layouts with a whole question in each row, which only the cells tell from other tables.

Each `find` gives a `Layout` made for the table at hand, or None.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import by_item, by_place, columns, matrix, maxdiff, picks, ranked
from druthers.data.options import ReadOptions
from druthers.data.table import Table


def is_header(headings: Collection[str]) -> bool:
    """Only headers that no table of features would have."""
    return picks.is_header(headings) or maxdiff.is_header(headings) or ranked.is_header(headings)


def with_one_header(table: Table) -> Table:
    """Some tools head only a question's first column, and name the items in a second row."""
    if "" not in table.names[1:] or len(table) < 2 or not table.names[0]:
        return table
    if not set(range(len(table.names))) <= set(table.readable()):
        return table
    under = [table.column(at)[0] for at in range(len(table.names))]
    if under[0] or not all(name or item for name, item in zip(table.names, under, strict=True)):
        return table
    titles = pd.Series([name or None for name in table.names]).ffill().tolist()
    names = [f"{t} [{item}]" if item else t for t, item in zip(titles, under, strict=True)]
    return replace(table.take(np.arange(1, len(table))), names=tuple(names))


def find(table: Table, options: ReadOptions) -> Layout | None:
    table = table.data_rows(table.readable())
    if not len(table):
        return None
    for each in (picks, matrix, ranked, maxdiff) if options.design is None else (maxdiff,):
        layout: Layout | None = each.find(table, options)
        if layout and layout.takes(options):
            return layout
    return None


def hint(table: Table, options: ReadOptions) -> str:
    """For a table in no known layout: how to read it if each row is one person's answer."""
    other = {"item", "choice", "win", *by_place.VERDICTS} & columns.words(" ".join(table.names))
    if options.columns.keys() - {"user"} or other:
        return ""
    free = columns.free(table, options)
    if len(numeric := by_item.numeric(table, free)) > 1:
        groups = list(columns.by_question(table, numeric).values())
        remedy = by_item.remedy(table, list(groups[0]) if groups else numeric)
        return f" Is each row one person, with a column for each item? {remedy}"
    if lists := [at for at in free if columns.separator_of(table.column(at)) in (";", ">", "|")]:
        return (
            f" The lists under {table.name(lists[0])} are not all orders of the same items. If "
            f"they are rankings, best first, use {columns.option('item', table, lists[:1])}."
        )
    return ""
