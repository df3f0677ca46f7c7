"""The columns that a survey's export has about each interview, which are no part of its answers."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.wording import counted, quoted
from druthers.data.features import read_features
from druthers.data.labels import heading
from druthers.data.layouts.codes import YES, among
from druthers.data.options import DEFAULTS, ReadOptions
from druthers.data.table import Table

#: Opens the heading of a background question, whose answers are user features.
BACKGROUND = "user:"
#: Ends the heading of one that asked for a number. Options are categories, even "1" and "2".
AS_NUMBER = " (number)"
_STATUS = "interview_status"
_COLUMNS = (
    *(_STATUS, "panel_id", "interview_answers", "interview_started_at", "interview_ended_at"),
    *("interview_seconds", "seconds_per_question", "speeder", "excluded", "consented_at"),
    *("design_version", "asked_at", "answered_at"),
)


def is_own(name: str) -> bool:
    """Whether a heading is one of these columns'."""
    return name in _COLUMNS or name.startswith(BACKGROUND)


def _is_export(table: Table) -> bool:
    return {_STATUS, "user"} <= set(table.headings)


def answers_alone(table: Table, options: ReadOptions, by: str | None, notes: list[str]) -> Table:
    """Without the excluded interviews, and without these columns unless an option names them."""
    if not _is_export(table):
        return table
    named = {*options.beside_layout(), *map(heading, (by or "", *options.columns.values()))}
    own = [at for at, name in enumerate(table.headings) if is_own(name)]
    others = [at for at, name in enumerate(table.headings) if at not in own and name]
    table = table.data_rows([*others, table.position(_STATUS)])
    if "excluded" in table.headings and not {"excluded", _STATUS} & options.beside_layout():
        is_excluded = among(table.column(table.position("excluded")), YES)
        if is_excluded.any():
            notes.append(f"Left out {_interviews(table.take(is_excluded))}, marked as excluded.")
        table = table.take(~is_excluded)
        if is_excluded.any() and not len(table):
            raise InputError(
                f"{table.source}: no interview is complete yet. {notes[-1]} To fit unfinished "
                f"ones, use --where {_STATUS}=unfinished."
            )
    if "speeder" in table.headings and "speeder" not in named:
        quick = table.take(among(table.column(table.position("speeder")), YES))
        if count := quick.column(table.position("user")).texts().nunique():
            notes.append(
                f"Kept {counted(count, 'speeder')}; --where speeder=false leaves them out."
            )
    # An interview with no answers has a row all the same.
    table = table.data_rows([at for at in others if at != table.position("user")])
    kept = [at for at, name in enumerate(table.headings) if at not in own or name in named]
    names = tuple(table.names[at] for at in kept)
    return replace(table, names=names, cells=table.cells.iloc[:, kept], _converted={})


def _interviews(table: Table) -> str:
    user, status = (table.column(table.position(name)).texts() for name in ("user", _STATUS))
    statuses = status[~user.duplicated()].value_counts()
    listed = ", ".join(f"{count:,} {quoted(str(name))}" for name, count in statuses.items())
    return f"{counted(int(statuses.sum()), 'interview')} ({listed})"


def background(
    table: Table, users: Collection[str], options: ReadOptions = DEFAULTS
) -> Features | None:
    """These people's background answers."""
    places = [at for at, name in enumerate(table.headings) if name.startswith(BACKGROUND)]
    if not (places and _is_export(table)):
        return None
    column = options.lasting().columns.get("user", "user")
    user = table.column(table.named(column, "--column user=NAME")).without_float_marks().texts()
    first = np.asarray(~user.duplicated() & user.isin(users))
    if not first.any():
        return None
    people = table.take(first)
    names = {table.names[at].strip()[len(BACKGROUND) :]: at for at in places}
    answers = {
        name.removesuffix(AS_NUMBER): people.column(at).texts() for name, at in names.items()
    }
    categories = [name for name in names if not name.endswith(AS_NUMBER)]
    features = read_features(pd.DataFrame({"user": user[first], **answers}), "user", categories)
    return features if features.names else None
