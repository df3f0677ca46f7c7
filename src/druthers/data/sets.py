"""Read questions on sets without their answers, for a model to predict."""

from collections.abc import Collection
from typing import NamedTuple

import pandas as pd

from druthers.core.arrays import Integers
from druthers.core.profiles import Profiles
from druthers.data import selecting
from druthers.data.conjoint import qualtrics, shown, wide
from druthers.data.labels import heading
from druthers.data.layouts.common import OF_SETS
from druthers.data.options import ReadOptions
from druthers.data.table import Table, combinations

_ITEM = ("item", "itemid")


class AskedSets(NamedTuple):
    table: Table  # with `user`, and `item` or `alternative`
    question: Integers  # a number for each row's
    first: Integers  # each question's first row


def _roles(options: ReadOptions) -> dict[str, tuple[str, ...]]:
    names = (
        {"item": _ITEM, "team": OF_SETS["team"]}
        if options.known is None
        else {"alternative": shown.ALTERNATIVE}
    )
    return {"user": shown.USER, "question": shown.QUESTION, "version": ("version",), **names}


def is_header(headings: Collection[str], options: ReadOptions) -> bool:
    present = set(map(shown.squeezed, headings))
    if options.known is not None:
        names = (shown.squeezed(each.name) for each in options.known.attributes)
        return not present.isdisjoint(names) or qualtrics.is_header(headings)
    named = {heading(role): heading(name) for role, name in options.columns.items()}
    return named.get("item") in headings or not present.isdisjoint(_ITEM)


def _is_spread(table: Table, known: Profiles) -> bool:
    present = set(map(shown.squeezed, table.headings))
    is_long = any(shown.squeezed(each.name) in present for each in known.attributes)
    return not is_long and (wide.is_header(table.headings) or qualtrics.is_header(table.headings))


def sets_in(table: Table, options: ReadOptions) -> AskedSets:
    """Without `question`, each person is asked one."""
    if options.known is not None and _is_spread(table, options.known):
        raise table.header_error(
            "predict needs a row for each profile, with user,question,alternative and the "
            "attributes, and here a row holds several. To score these answers, use evaluate."
        )
    table = shown.bound(table, _roles(options), options)
    if not table.has("question") and not table.has("user"):
        remedy = "Add a column that tells the sets apart, or use --column question=NAME."
        raise table.missing_columns(["question"], remedy)
    table = selecting.where(table.data_rows(table.roles.values()), options, [])
    if not len(table):
        raise table.header_error("there are no rows under this header. Add one for each offer.")
    table.require_filled(*(role for role in ("question", "item") if table.has(role)))
    table = selecting.with_users(table)
    question, first = combinations(*map(table.optional, ("user", "version", "question")))
    shown.refuse_repeated_names(table, question)
    return AskedSets(table, question, first)


def as_given(table: Table) -> pd.DataFrame:
    """Its rows: the roles as text and under their own names, then the other columns unchanged."""
    roles = [role for role in ("user", "question", "item", "alternative") if table.has(role)]
    columns = {role: pd.Series(table.column(role).texts()) for role in roles}
    used = {table.roles.get(role) for role in roles}
    for at, name in enumerate(table.names):
        if name and name not in columns and at not in used:
            is_text = table.header_row is not None
            cells = pd.Series(table.column(at).texts()) if is_text else table.raw(at)
            columns[name] = cells.reset_index(drop=True)
    return pd.DataFrame(columns).set_axis(table.rows)
