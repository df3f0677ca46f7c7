"""Read what is known of the respondents, to split results by after the fit.

Unlike a fit's features, only the columns asked for are read, and values keep their spelling.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.features import EQUALS, Features
from druthers.core.wording import counted, quoted, some, suggestion
from druthers.data.features import read_keys
from druthers.data.formats import Source, load
from druthers.data.labels import heading
from druthers.data.numbers import NO_NUMBER, read_numbers
from druthers.data.qualifiers import WEIGHTS
from druthers.data.spellings import as_known
from druthers.data.table import Table

MOST_GROUPS = 26  # each has a letter
_MOST_VALUES = 100  # of a column that was asked for by name
_UNNAMED = ("", "unnamed: 0")


def read_respondents(
    source: Source, users: pd.Index, weight: Floats, columns: Sequence[str] = ()
) -> Features:
    """The `columns` of these `users`, or else all columns that have few enough values.

    Labels are under `user`, or else in the one column that names the `users`.
    """
    table = load(source, "user features", lambda names: "user" in names and len(set(names)) > 1)
    if len(table.names) < 2:
        raise table.header_error("give a column of users, and one for each thing known of them.")
    table, notes = table.data_rows(range(len(table.names))), list(table.notes)
    key = _key(table, users)
    labels = _as_users(table, key, users)
    table, labels = table.take(labels.isin(users)), labels[labels.isin(users)]
    if not len(table):
        raise InputError(
            f"{table.source}: no row is of anyone who answered. Give a column of the model's "
            f"users, such as {some(users, 2)}."
        )
    read_keys(table, key, "user")  # refuses a person who is listed twice
    if absent := len(users) - len(labels):
        notes.append(
            f"{table.source} has no row for {counted(absent, 'person', 'people')} who answered, "
            f"such as {some(users.difference(labels), 1)}. They are in no group."
        )
    others = [at for at, name in enumerate(table.headings) if name not in _UNNAMED and at != key]
    positions = [_find(table, others, name) for name in columns]
    weights = [at for at in others if table.headings[at].replace(" ", "_") in ("weight", *WEIGHTS)]
    for at in (at for at in weights if at not in positions):
        _check_weights(table, at, weight[users.get_indexer(labels)])
    positions = positions or [at for at in others if at not in weights]
    names, blocks, varied = list[str](), [np.empty((len(table), 0))], list[str]()
    for at in dict.fromkeys(positions):
        table.position(table.headings[at])  # refuses two columns of one name
        own, values = _encoded(table, at, _MOST_VALUES if columns else MOST_GROUPS)
        if not own and columns:
            raise InputError(
                f"{table.source}: {table.name(at)} has over {_MOST_VALUES} different texts. "
                "Merge them into a few groups."
            )
        names, varied = names + own, varied + [table.names[at]] * (not own)
        blocks.append(values)
    if varied:
        notes.append(f"{table.source}: left out {some(varied)}, with over {MOST_GROUPS} values.")
    return Features(labels, tuple(names), np.hstack(blocks), tuple(notes))


def natural_order(labels: pd.Index) -> Integers:
    """By the numbers in them, so that "5-9" comes before "10-14"."""
    return labels.str.replace(r"\d+", lambda digits: digits[0].zfill(20), regex=True).argsort()


def _as_users(table: Table, position: int, users: pd.Index) -> pd.Index:
    """The column's texts. As in a fit's features, a row for Ann is ann's if she has no other."""
    places, distinct = table.column(position).without_float_marks().texts().factorize()
    return as_known(pd.Index(distinct), users)[places]


def _key(table: Table, users: pd.Index) -> int:
    if "user" in table.headings:
        return table.position("user")
    columns = [_as_users(table, at, users) for at in range(len(table.names))]
    named = np.array([users.isin(labels).sum() for labels in columns])
    # Where users are numbers, so are a row's number and other IDs, and either may name more.
    keys = [
        at
        for at, labels in enumerate(columns)
        if 2 * named[at] > named.max() and labels[labels.isin(users)].is_unique
    ]
    keys = [at for at in keys if table.headings[at] not in _UNNAMED] or keys
    if any(not columns[at].equals(columns[keys[0]]) for at in keys):
        raise InputError(
            f"{table.source}: any of {some([table.names[at] for at in keys])} could name the "
            "people. Rename the one that does to user."
        )
    return keys[0] if keys else int(named.argmax())


def _check_weights(table: Table, position: int, fitted: Floats) -> None:
    """Weights take part in the fit, so any that are given after it must be the fit's."""
    given = read_numbers(table, position)
    given, fitted = given[~np.isnan(given)], fitted[~np.isnan(given)]
    if not np.allclose(given * fitted.sum(), fitted * given.sum(), rtol=0.01):
        raise InputError(
            f"{table.source}: {table.name(position)} seems to hold survey weights, which the model "
            "was not fitted with. Put them in a column 'weight' of the answers, and fit again. "
            "To leave the results as they are, rename or remove it."
        )


def _find(table: Table, among: list[int], name: str) -> int:
    known = [table.names[at] for at in among]
    for at in among:
        if table.headings[at] == heading(str(name)):
            return at
    raise InputError(
        f"There is no user feature {quoted(str(name))}.{suggestion(str(name), known)} "
        f"The user features are {some(known, 20) or 'none'}."
    )


def _encoded(table: Table, position: int, most: int) -> tuple[list[str], Floats]:
    """A number, or an indicator for each text whatever its case; nothing if there are too many."""
    name, column = table.names[position].strip().replace(EQUALS, ":"), table.column(position)
    numbers = read_numbers(table, position)
    if (np.isfinite(numbers) | column.lowered().among(NO_NUMBER)).all() and not _is_yes_no(
        table, position
    ):
        return [name], numbers[:, None]
    texts = pd.Series(column.texts())
    folded = texts.str.casefold().where(~column.empty())
    spelled = texts.groupby(folded).agg(lambda own: own.value_counts().index[0])
    if len(spelled) > most:
        return [], np.empty((len(table), 0))
    spelled = spelled.iloc[natural_order(spelled.index)]
    indicators = (
        spelled.index.get_indexer(pd.Index(folded))[:, None] == np.arange(len(spelled))
    ) * 1.0
    indicators[column.empty()] = np.nan
    return [f"{name}{EQUALS}{value}" for value in spelled], indicators


def _is_yes_no(table: Table, position: int) -> bool:
    return pd.api.types.is_bool_dtype(table.raw(position))
