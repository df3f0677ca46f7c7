"""`user,question,alternative,chosen` and the attributes, with a row for each profile shown."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from druthers.data.conjoint import shown
from druthers.data.conjoint.shown import ALTERNATIVE, ANSWERS, COMMON, QUESTION, Shown, Study
from druthers.data.layouts.codes import NO, YES, among
from druthers.data.layouts.wide import picks
from druthers.data.options import ReadOptions
from druthers.data.table import Table


def is_header(headings: Collection[str]) -> bool:
    names = set(map(shown.squeezed, headings))
    answered = any(names.intersection(usual) for usual in ANSWERS.values())
    keys = sum(not names.isdisjoint(usual) for usual in (shown.USER, QUESTION, ALTERNATIVE))
    return answered and keys > 1


def bound(table: Table, options: ReadOptions) -> Table:
    """`weight` and `count` may also be what a product weighs, and how many are in the pack."""
    names = (*ALTERNATIVE, "item") if options.is_of_attributes() else ALTERNATIVE
    table = shown.bound(table, {**COMMON, "alternative": names, **ANSWERS}, options)
    table = shown.with_one_answer(table, options)
    roles = dict(table.roles)
    for role in {"weight", "count"} & roles.keys() - {name.lower() for name in options.columns}:
        rows = table.take(~table.column(role).empty())
        if shown.varies(shown.distinct_codes(rows.column(role)), shown.questions_of(rows)).any():
            del roles[role]
    if "buy" in roles and "buy" not in options.columns and _describes(table):
        del roles["buy"]
    return replace(table, roles=roles)


def _describes(table: Table) -> bool:
    """Whether `buy` differs between alternatives, other than by a yes for the chosen one."""
    rows = table.take(~table.column("buy").empty())
    column, question = rows.column("buy"), shown.questions_of(rows)
    is_mark = np.bincount(question, ~among(column, NO)) <= 1
    return bool((shown.varies(shown.distinct_codes(column), question) & ~is_mark).any())


def _with_codes(table: Table) -> Table:
    """SPSS may label the marks 0 and 1 in any words, and name alternatives that answers number."""
    if not (table.codes and table.has("chosen")):
        return table
    marks, numbered = (table.unlabelled().optional(role) for role in ("chosen", "alternative"))
    is_mark = among(marks, ("0", "1", ""))
    if is_mark.all() and shown.varies(marks.codes, shown.questions_of(table)).any():
        return table.with_columns(chosen=marks)
    return table.with_numbers(place=shown.places_in(numbered))


def find(table: Table, options: ReadOptions) -> Study | None:
    plain, table = table, _with_codes(bound(table, options))
    role = next(filter(table.has, ANSWERS), None)
    if role is None or not (table.has("question") or table.has("user")):
        return None
    if not table.has("alternative"):
        rows = table.data_rows(table.roles.values())
        if not table.has("question") or not len(rows):
            return None
        is_marked = (
            role not in ("chosen", "best") or among(rows.column(role), (*YES, *NO, "")).mean() > 0.9
        )
        if not is_marked or np.median(np.bincount(shown.questions_of(rows))) < 2:
            return None
        if not options.is_of_attributes() and picks.find(plain, options):  # its columns hold items
            return None
    return Study(table, unfold)


def unfold(table: Table, notes: list[str]) -> Shown:
    if table.has("question"):
        table.require_filled("question")
        table = table.with_columns(question=table.column("question").without_float_marks())
    return Shown(table, shown.describing(table, shown.other_columns(table)), "conjoint")
