"""Read a table of item or user features."""

import shlex
from collections import Counter
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.arrays import Flags, Floats
from druthers.core.errors import InputError
from druthers.core.features import EQUALS, Features
from druthers.core.wording import quoted
from druthers.data import margins, spellings
from druthers.data.contents import NO_CONTENTS, Contents
from druthers.data.formats import Source, load
from druthers.data.labels import heading
from druthers.data.numbers import NO_NUMBER, read_numbers
from druthers.data.table import Table, index_labels

_FREE_TEXT_SHARE = 0.8  # of a column's cells that are distinct, above which it is not a category
_MOST_VALUES = 100  # of one category, so that memory stays linear in the rows

Key = Literal["item", "user"]
Encoded = tuple[list[str], Floats]


def read_features(
    source: Source, key: Key, categorical: Sequence[str] = (), skip: str | None = None
) -> Features:
    """Labels are under `key`, else in the first column.

    `categorical` names coded categories, and `skip` is the heading of a column that is no feature.
    """
    return features_and_rows(source, key, categorical, skip)[0]


def features_and_rows(
    source: Source,
    key: Key,
    categorical: Sequence[str] = (),
    skip: str | None = None,
    contents: Contents = NO_CONTENTS,
) -> tuple[Features, Table]:
    """The features but for the `contents`, and the table's rows in the order of their labels."""
    table = load(
        source,
        f"{key} features",
        lambda names: key in names and any(set(names) - {key}),
        lists=contents.list_column,
    )
    if not table.names:
        raise table.missing_columns([key], "Give a column of labels, then one for each feature.")
    key_position = table.position(key) if key in table.headings else 0
    # A column with no name holds the row numbers that pandas and R write.
    repeats, embedded = Counter(table.headings), {key_position, *contents.positions(table)}
    positions = [
        place if repeats[name] == 1 else table.position(name)
        for place, name in enumerate(table.headings)
        if name not in ("", "unnamed: 0", skip) and place not in embedded
    ]
    headings = table.headings
    categories = {heading(name) for name in categorical}
    if contents.earlier and not categories:
        categories = set(map(heading, contents.earlier.categories)) & set(headings)
    if not categories <= set(table.headings):
        raise table.missing_columns(sorted(categories), "Mark only these as categorical.")
    filled = [] if contents.list_column else contents.positions(table)
    notes = list(table.notes)
    table = margins.trimmed(table, notes).data_rows({key_position, *positions, *filled})
    if not len(table):
        raise InputError(f"{table.source}: there are no rows. Add one for each {key}.")
    _check_size(table, len(positions), key)
    labels = read_keys(table, key_position, key)

    names: list[str] = []
    blocks = [np.empty((len(table), 0))]
    for position in positions:
        marked = headings[position] in categories
        encoded = None if marked else _numbers(table, position, key)
        new_names, values = encoded or _category(table, position, marked, notes, key)
        names += new_names
        _check_size(table, len(names), key)
        blocks.append(values)
    order = labels.argsort()
    features = Features(labels[order], tuple(names), np.hstack(blocks)[order], tuple(notes))
    return features, table.take(order)


def _check_size(table: Table, features: int, key: Key) -> None:
    remedy = "Keep the features that matter most."
    most = limits.FEATURES if key == "item" else limits.USER_FEATURES
    limits.check(features, most, "features", table.source, remedy)
    limits.check(features * len(table), limits.FEATURE_CELLS, "cells", table.source, remedy)


def read_keys(table: Table, position: int, key: str) -> pd.Index:
    """A column that names each item, or each user, once."""
    column = table.column(position)
    column = column.without_float_marks() if key == "user" else column
    table.refuse(column.empty(), lambda _: f"the {key} is empty. Fill it in or remove the row.")
    labels = column.texts()
    table.refuse(
        labels.duplicated(),
        lambda row: (
            f"the {key} {quoted(column[row])} is listed twice, first in row "
            f"{table.rows[np.argmax(labels == column[row])]}. Keep one row for each {key}."
        ),
    )
    return labels


def _name(table: Table, position: int) -> str:
    return table.names[position].strip().replace(EQUALS, ":")


def _numbers(table: Table, position: int, key: Key) -> Encoded | None:
    """None if the column holds mostly text."""
    numbers, name = read_numbers(table, position), quoted(table.names[position])
    known = ~np.isnan(numbers)

    def refuse(bad: Flags, problem: str) -> None:
        table.refuse(
            bad, lambda row: f"{quoted(table.column(position)[row])}, under {name}, {problem}"
        )

    if not known.all():
        text = ~known & ~table.column(position).lowered().among(NO_NUMBER)
        if text.sum() >= max(1, known.sum()):
            return None
        if text.any() and table.names[position] in table.codes:  # labels for only a few numbers
            return _numbers(table.unlabelled(), position, key)
        flag = f"--{key}-categorical {shlex.quote(table.names[position])}"
        refuse(text, f"is not a number. Correct or empty it; or, if all are codes, use {flag}.")
    refuse(np.isinf(numbers), "is infinite. Give a finite number, or leave the cell empty.")
    return [_name(table, position)], numbers[:, None]


def _category(table: Table, position: int, marked: bool, notes: list[str], key: Key) -> Encoded:
    """One indicator for each value, whatever its letter case and spacing."""
    (column,), name = spellings.respelled(table.column(position).lowered()), table.name(position)
    filled = ~column.empty()
    values, (codes,) = index_labels(column.take(filled))
    if not marked and len(values) > max(2, _FREE_TEXT_SHARE * filled.sum()):
        hint = " To use its meaning, name it with --text or --picture." * (key == "item")
        notes.append(
            f"{table.source}: left out {name}, as nearly every row has its own text.{hint}"
        )
        return [], np.empty((len(table), 0))
    kept = np.sort(np.argsort(-np.bincount(codes), kind="stable")[:_MOST_VALUES])
    if len(kept) < len(values):
        notes.append(
            f"{table.source}: used the {len(kept)} commonest of {len(values):,} values of {name}."
        )
    indicators = np.full((len(table), len(kept)), np.nan)
    indicators[filled] = codes[:, None] == kept
    return [f"{_name(table, position)}{EQUALS}{value}" for value in values[kept]], indicators
