"""A row for each person, as forms save rankings, grids of ratings, and best and worst marks."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.arrays import Flags
from druthers.core.wording import counted_rows
from druthers.data.labels import labels
from druthers.data.layouts import rankings, ratings
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import by_item, by_place, columns
from druthers.data.layouts.wide.question import Entries, Question, place_in
from druthers.data.options import ReadOptions
from druthers.data.table import TOTAL, Column, Table, index_labels

_ROLES = ("item", "rank", "rating", "best_worst")
_SPREADS = ("sd", "std", "stdev", "std dev", "std. dev.", "standard deviation", "variance")


def is_header(headings: Collection[str]) -> bool:
    return sum(name.endswith("]") and "rank" in name for name in headings) > 1


def find(table: Table, options: ReadOptions) -> Layout | None:
    given = {role: own for role in _ROLES if (own := columns.given(table, options, role))}
    if len(given) > 1:
        return None
    table = table.take(~_totals(table))
    questions = _given(table, *given.popitem()) if given else _guessed(table, options)
    if not questions:
        return None
    name = " + ".join(dict.fromkeys(question.layout for question in questions))
    used = [at for question in questions for at in question.positions]
    return columns.layout_of(name, used, partial(_read, questions), _ROLES, row_is_person=True)


def _totals(table: Table) -> Flags:
    """Rows that someone added under the answers, and named in the first column."""
    if not table.is_readable(0) or place_in(table.names[0]):
        return np.zeros(len(table), np.bool_)
    first = table.column(0).lowered()
    totals = first.among(columns.TOTALS) | first.matching(TOTAL)
    return totals | (first.among(_SPREADS) & totals.any())


def _given(table: Table, role: str, positions: list[int]) -> list[Question]:
    if role in ("item", "rank") and (lists := by_place.lists(table, positions, sure=True)):
        return lists
    if len(positions) < 2:
        return []
    if role == "item":
        return [by_place.in_columns({at: n for n, at in enumerate(positions, 1)})]
    return by_item.given(table, role, positions)


def _guessed(table: Table, options: ReadOptions) -> list[Question]:
    if {"item", "item_id", "itemid"} & set(table.headings):
        return []  # a row for each item: features, or a long layout that lacks a column
    free, questions = columns.free(table, options), []
    for search in (by_place.guessed, by_item.guessed, by_place.lists):
        questions += search(table, free)
        taken = {at for question in questions for at in question.positions}
        free = [at for at in free if at not in taken]
    questions = questions or by_item.bare(table, free)
    # A form's other grids are seldom about the items that it has people rank.
    questions = [each for each in questions if each.role != "rating"] or questions
    items = [each.entries(table).item for each in questions]
    sets = [frozenset(index_labels(each)[0]) for each in items]
    alike = [q for q, own in zip(questions, sets, strict=True) if sets.count(own) > 1]
    if alike := [each for each in alike if each.role != "best_worst"]:
        first, second = (columns.option(q.role, table, q.positions) for q in alike[:2])
        raise table.header_error(
            "several questions have the same items, and may judge different things. "
            f"Choose one, with {first} or {second}."
        )
    return questions


def _read(
    questions: Sequence[Question], table: Table, options: ReadOptions, notes: list[str]
) -> Table:
    table = columns.with_people(table.leave_out(_totals(table), "of totals", notes), notes)
    parts = [question.entries(table) for question in questions]
    for question, entries in zip(questions, parts, strict=True):
        if question.assumption:
            notes.append(question.assumption)
        if len(entries.repeated):
            rows = counted_rows(table.rows[entries.repeated], "naming an item twice")
            notes.append(f"Kept the higher place in {rows}.")
    if options.unranked == "below":
        known = options.ballot_items if len(parts) == 1 else ()
        parts = [
            _with_unranked(each, known, table) if each.lists_only_ranked else each for each in parts
        ]
    row = np.concatenate([each.row for each in parts])
    table.leave_out(~np.isin(np.arange(len(table)), row), "with no answer", notes)
    values, codes = index_labels(*(each.item for each in parts))
    asked = np.repeat(np.arange(len(parts)), [len(each.row) for each in parts])
    item = replace(parts[0].item, codes=np.concatenate(codes), values=values)
    table = columns.unfolded(table, row, asked, item)
    if questions[0].role == "rating":  # a person's ratings in one grid go together, in any row
        titles = [table.names[each.positions[0]].partition("[")[0] for each in questions]
        table = table.with_columns(question=Column(asked, labels(titles if titles[1:] else [""])))
    value = np.concatenate([each.value for each in parts])

    # The long layouts say what an empty cell or a rank of 0 means.
    role, long = ("rating", ratings) if questions[0].role == "rating" else ("rank", rankings)
    cells = pd.DataFrame({role: pd.array(value, dtype="Float64")}, table.rows)
    alone = Table(table.source, (role,), cells, roles={role: 0}, derived=table.derived)
    read = long.read(alone.with_numbers(entry=np.arange(len(table))), options, notes)
    return table.take(read.numbers["entry"]).with_numbers(level=read.numbers["level"])


def _with_unranked(entries: Entries, known: Sequence[str], table: Table) -> Entries:
    """Each ranking also gets, with no rank, the items that only other people named."""
    items, (item, _) = index_labels(entries.item, Column(np.arange(len(known)), labels(known)))
    rows, person = np.unique(entries.row, return_inverse=True)
    remedy = "If each person saw only the items that they ranked, use --unranked not-shown."
    limits.check(
        len(rows) * len(items), limits.SET_ROWS, "places in rankings", table.source, remedy
    )
    rank = np.full((len(rows), len(items)), np.nan)
    rank[person, item] = entries.value
    every = replace(entries.item, codes=np.tile(np.arange(len(items)), len(rows)), values=items)
    return Entries(np.repeat(rows, len(items)), every, rank.ravel())
