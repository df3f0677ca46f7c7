"""Read the columns that hold contexts, clusters and times, and match them to a model's."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import Any

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.notices import Code, Notice
from druthers.core.situations import NEW_LEVEL, Circumstance, Standings, columns_of, unspecified
from druthers.core.wording import counted, counted_rows, quoted, some, suggestion
from druthers.data import dates, spellings
from druthers.data.labels import heading, labels, value_key
from druthers.data.layouts.common import Layout, squeezed
from druthers.data.numbers import NO_NUMBER
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels

Circumstances = tuple[Circumstance, ...]
EMPTY = "(empty)"  # the context of rows that have none
_UNSAID = {
    "context": "the chances are averaged over its contexts",
    "time": "the time is that of the latest answer",
}
#: As `squeezed` gives them. Votes on one prompt are not independent.
_QUESTIONS = ("questionid", "promptid", "prompt")
#: With fewer answers than this in an answer's cluster, no interval is even 5 % too narrow.
_SMALLEST_CLUSTER = 1.1
_DISPLACED = {
    "user": "does not also say who answered",
    "scene": "is no part of the items' names",
    "criterion": "all of its values are read",
}


def shared_questions(table: Table, options: ReadOptions) -> list[int]:
    """The columns that may be the cluster of these pairs, if the user has not spoken of one."""
    is_settled = options.cluster is not None or (options.is_later and not options.is_first)
    if is_settled or table.has("winner_id"):
        return []  # the "prompt" of All Our Ideas is the pair itself
    taken = {*options.spoken_for(), *(table.headings[at] for at in table.roles.values())}
    free = {squeezed(name): at for at, name in enumerate(table.headings) if name not in taken}
    return [free[name] for name in _QUESTIONS if name in free and table.is_readable(free[name])]


def usual_cluster(table: Table, sides: Sequence[str], options: ReadOptions) -> str | None:
    """The name of such a column, if answers share its values, and items are in several."""
    for position in shared_questions(table, options):
        column = table.column(position)
        _, (cluster,) = index_labels(column)
        count = table.numbers.get("count", np.ones(len(table)))
        size = np.bincount(cluster, count)[cluster]
        size[column.empty()] = 1
        if size @ count <= _SMALLEST_CLUSTER * count.sum():
            continue
        # Where each item belongs to one question, as a reply does, the two cannot be told apart.
        item = np.concatenate(index_labels(*map(table.column, sides))[1])
        cluster = np.tile(cluster, len(sides))
        last_cluster = np.zeros(item.max() + 1, cluster.dtype)
        last_cluster[item] = cluster
        if (last_cluster[item] != cluster).mean() > 0.1:
            return table.names[position]
    return None


def clustered(name: str) -> Notice:
    return Notice(Code.CLUSTERED, name=quoted(name))


def unclustered(name: str, why: str) -> str:
    return (
        f"Answers that share a {quoted(name)} go together, but {why} cannot allow for that, so the "
        "intervals are too narrow. If the answers are independent, use --cluster none."
    )


def bound(
    table: Table, layout: Layout, options: ReadOptions, notes: list[str]
) -> tuple[Table, Circumstances, str | None]:
    """The table with the number `time`; its circumstances, with no levels yet; the dates' order."""
    found, order = [], None
    usual = layout.found(table.headings, options.with_situated(()))
    for name, role in options.situated():
        position = table.named(name, f"--{role} COLUMN")
        shown = table.name(position)
        for other in (other for other, at in table.roles.items() if at == position):
            if other == f"column {position}":  # only set aside
                continue
            raise table.header_error(
                f"{shown} cannot be both the column {other} and the {role}. "
                f"Give another in --{role} COLUMN."
            )
        for other in (
            o for o in _DISPLACED if usual.get(o) == heading(name) and not options.is_later
        ):
            joint = "so" if other == "criterion" else "so it"
            notes.append(f"{shown} is the {role}, {joint} {_DISPLACED[other]}.")
        found.append(Circumstance(table.names[position].strip(), role))
        if role == "time":
            times = _times(table, position, options)
            table, order = table.with_numbers(time=times.values), times.order
            found[-1] = replace(found[-1], is_date=times.is_date)
            notes += times.notes
        elif (empty := table.column(position).empty()).any() and not options.is_query:
            rows = counted_rows(table.rows[empty], f"with nothing under {shown}")
            taken = f"the context {EMPTY!r}" if role == "context" else "clusters of their own"
            notes.append(f"Took {rows} as {taken}.")
    return table, tuple(found), order


def _times(table: Table, position: int, options: ReadOptions) -> dates.Times:
    raw, shown = table.raw(position), table.name(position)
    if pd.api.types.is_datetime64_any_dtype(raw):
        times = dates.Times(dates.days_of(raw), is_date=True)
    elif pd.api.types.is_any_real_numeric_dtype(raw):
        times = dates.of_numbers(raw.to_numpy(np.float64, na_value=np.nan), options.dates)
    else:
        times = _written_times(table, position, options)
    if "date" in re.split("[^a-z]", table.headings[position]) and options.dates != "numbers":
        times = dates.of_spreadsheet(times)
    if not (unread := np.isnan(times.values)).any():
        return times
    column = table.column(position)
    empty = column.lowered().among((*NO_NUMBER, "nat"))
    remedy = "Write a date such as 2024-03-05."
    if times.order:
        remedy = f"The dates were read as {times.order}; --dates changes that. Else correct it."
    elif not times.is_date:
        remedy = "Give a number, since the times were taken as numbers."
    elif column.take(np.array([unread.argmax()])).texts().str.fullmatch("[0-9.]+").all():
        remedy += " If the column holds plain numbers, add --dates numbers."
    table.refuse(
        unread & ~empty,
        lambda row: f"{quoted(column[row])}, under {shown}, cannot be read as a time. {remedy}",
    )
    if not options.is_query:
        table.refuse(
            empty, lambda _: f"there is no time under {shown}. Give one, or remove the row."
        )
    return times


def _written_times(table: Table, position: int, options: ReadOptions) -> dates.Times:
    column = table.column(position)
    used = column.used() & (column.values.str.len() > 0)
    short = np.flatnonzero(used & (column.values.str.len() < 8))
    used[short] = ~column.values[short].str.lower().isin((*NO_NUMBER, "nat"))
    texts = column.values[used]
    if table.decimal_comma:
        texts = texts.str.replace("^(-?[0-9]+),([0-9]+)$", r"\1.\2", regex=True)
    values = np.full(len(used), np.nan)
    try:
        times = dates.read_times(texts, options.dates)
    except dates.UnclearError as error:
        place, problem = error.args
        rows = column.among([column.values[used][place]])
        table.refuse(
            rows & (np.cumsum(rows) == 1), lambda _: f"under {table.name(position)}, {problem}"
        )
        raise
    values[used] = times.values
    return times._replace(values=values[column.codes])


def indexed(
    tables: Sequence[Table], circumstances: Circumstances
) -> tuple[Circumstances, list[Floats]]:
    """After `bound`: the levels that these rows have, sorted, and each row's situation."""
    situations, found = [np.empty((len(table), len(circumstances))) for table in tables], []
    for at, own in enumerate(circumstances):
        if own.role == "time":
            values = [table.numbers["time"] for table in tables]
        else:
            columns = [
                t.column(t.position(heading(own.name))).without_float_marks() for t in tables
            ]
            if own.role == "context":
                columns = [
                    Column(each.codes, each.values.where(each.values != "", EMPTY))
                    for each in spellings.respelled(*columns)
                ]
            levels, values = index_labels(*columns)
            if len(levels) and levels[0] == "":
                levels, values = (
                    levels[1:],
                    [np.where(each == 0, np.nan, each - 1) for each in values],
                )
            own = replace(own, levels=levels)
        found.append(own)
        for situation, each in zip(situations, values, strict=True):
            situation[:, at] = each
    return tuple(found), situations


def settled(table: Table, situation: Floats, question: Integers, known: Circumstances) -> None:
    """Refuse a question whose rows are in different situations."""
    first = np.unique(question, return_index=True)[1][question]
    for own, values in zip(known, np.nan_to_num(situation, nan=-1.0).T, strict=True):
        table.refuse(
            values != values[first],
            lambda _, name=own.name: (  # type: ignore[misc]
                f"{quoted(name)} differs within one question. Correct it; or, if these rows are "
                "several questions, give each its own value under question."
            ),
        )


def check_situated(answers: Answers) -> None:
    """Refuse what cannot be fitted."""
    for own in answers.circumstances:
        if own.role == "context":
            remedy = "If they are prompts or the like, use --cluster in place of --context."
            source = f"The column {quoted(own.name)}"
            limits.check(len(own.levels), limits.CONTEXTS, "contexts", source, remedy)


def _as_known(levels: pd.Index, known: Circumstance) -> pd.Index:
    """Contexts are categories, whatever their letter case. Clusters are identifiers."""
    return spellings.as_known(levels, known.levels) if known.role == "context" else levels


def extended(known: Circumstances, given: Circumstances) -> Circumstances:
    """With the new levels last, so that every old one keeps its place."""
    levels = {heading(own.name): own.levels for own in given}
    return tuple(
        replace(own, levels=own.levels.append(new[own.levels.get_indexer(new) < 0]))
        for own in known
        for new in [_as_known(levels.get(heading(own.name), own.levels[:0]), own)]
    )


def matched(known: Circumstances, given: Circumstances, situation: Floats, source: str) -> Floats:
    """A later file's `situation`, in the columns and levels of `known`."""
    result = unspecified(len(known), len(situation))
    names = [heading(own.name) for own in known]
    for theirs, values in zip(given, situation.T, strict=True):
        own, said = known[at := names.index(heading(theirs.name))], ~np.isnan(values)
        if own.role == "time":
            if own.is_date != theirs.is_date and said.any():
                kinds = ("numbers", "dates") if own.is_date else ("dates", "numbers")
                raise InputError(
                    f"{source}: {quoted(theirs.name)} holds {kinds[0]}, but the model's times are "
                    f"{kinds[1]}. Write them as in the model's own answers."
                )
            result[:, at] = values
        else:
            places = own.levels.get_indexer(_as_known(theirs.levels, own)).astype(np.float64)
            places[places < 0] = np.where(theirs.levels[places < 0] == EMPTY, np.nan, NEW_LEVEL)
            result[said, at] = places[values[said].astype(np.int64)]
    return result


def warnings_about_query(known: Circumstances, given: Circumstances, source: str) -> list[str]:
    """What a file to predict or to score does not say, or says for the first time."""
    theirs, warnings = {heading(own.name): own for own in given}, []
    for own in known:
        if (other := theirs.get(heading(own.name))) is None:
            if own.role in _UNSAID:  # else each pair is in a new cluster, as is usually wanted
                unsaid = _UNSAID[own.role]
                warnings.append(f"{source} has no column {quoted(own.name)}, so {unsaid}.")
        elif own.role == "context" and len(
            new := _as_known(other.levels, own).difference([*own.levels, EMPTY])
        ):
            warnings.append(
                f"{source} has {counted(len(new), 'new context')} under {quoted(own.name)}, taken "
                f"to be like the others: {some(new)}.{suggestion(new[0], own.levels)}"
            )
    return warnings


def as_given(table: Table, circumstances: Circumstances) -> dict[str, Any]:
    """Their columns, to be written back: as text, but for a frame's own dates and numbers."""
    columns: dict[str, Any] = {}
    for own in circumstances:
        position = table.position(heading(own.name))
        raw = table.raw(position)
        is_typed = own.role == "time" and raw.dtype.kind in "Mfiu"
        columns[own.name] = raw.array if is_typed else table.column(position).texts()
    return columns


def situation_of(circumstances: Circumstances, context: object = None, at: object = None) -> Floats:
    """One line (1, circumstances), with NaN for whatever is not given.

    `context` is a value, "column=value", a list of either, or a mapping from columns to values.
    `at` is a date, as text or an object, or a number.
    """
    situation = unspecified(len(circumstances))
    for name, value in _assignments(circumstances, context):
        column, level = _find_level(circumstances, name, value)
        if not np.isnan(situation[0, column]):
            raise InputError(f"Give one value of {quoted(circumstances[column].name)}, not two.")
        situation[0, column] = level
    if at is not None:
        if not (columns := columns_of(circumstances, "time")):
            raise InputError("The model knows no times. Fit it with --time COLUMN.")
        situation[0, columns[0]] = _time_of(circumstances[columns[0]], at)
    return situation


def _assignments(circumstances: Circumstances, context: object) -> list[tuple[str | None, str]]:
    if isinstance(context, Mapping):
        return [(str(name), labels([value])[0]) for name, value in context.items()]
    contexts = [own for own in circumstances if own.role == "context"]
    found: list[tuple[str | None, str]] = []
    for text in () if context is None else labels(context):  # type: ignore[arg-type]
        name, equals, value = text.partition("=")
        is_value = not equals or any(text in own.levels for own in contexts)
        found.append((None, text) if is_value else (name, value.strip()))
    return found


def _find_level(circumstances: Circumstances, name: str | None, value: str) -> tuple[int, int]:
    if not (columns := columns_of(circumstances, "context")):
        raise InputError("The model knows no contexts. Fit it with --context COLUMN.")
    if name is not None:
        names = some([circumstances[at].name for at in columns])
        columns = [at for at in columns if heading(circumstances[at].name) == heading(name)]
        if not columns:
            raise InputError(f"{quoted(name)} is no column of contexts. The model has {names}.")
    known = [(at, *each) for at in columns for each in enumerate(circumstances[at].levels)]
    found = [each for each in known if each[2] == (value or EMPTY)]
    found = found or [each for each in known if value_key(each[2]) == value_key(value)]
    if len(found) == 1:
        return found[0][:2]
    if found:
        ways = some([f"{circumstances[at].name}={level}" for at, _, level in found])
        raise InputError(f"The context {quoted(value)} could be any of {ways}. Give one of these.")
    levels = [level for _, _, level in known]
    hint = suggestion(value, levels) or f" It has {some(levels, 12)}."
    raise InputError(f"The model has no context {quoted(value)}.{hint}")


def _time_of(circumstance: Circumstance, at: object) -> float:
    text = at.isoformat() if isinstance(at, date) else labels([at])[0]
    if circumstance.is_date and len(text) == 4 and text.isdigit():
        text += "-01-01"
    wanted = "a date such as 2024-03-05" if circumstance.is_date else "a number"
    try:
        times = dates.read_times(
            pd.Index([text], dtype=str), None if circumstance.is_date else "numbers"
        )
    except dates.UnclearError:
        raise InputError(
            f"{quoted(text)} could have the day or the month first. Give {wanted}."
        ) from None
    if times.is_date != circumstance.is_date or np.isnan(times.values[0]):
        raise InputError(
            f"{quoted(text)} is no value of {quoted(circumstance.name)}. Give {wanted}."
        )
    return float(times.values[0])


def described(circumstances: Circumstances, standings: Standings | None) -> str:
    """For example "8 contexts of 'topic'; time 'day', from 2024-01-01 to 2024-03-05"."""
    parts = []
    for own in circumstances:
        if own.role != "time":
            count = counted(len(own.levels), own.role) if len(own.levels) else f"{own.role}s"
            parts.append(f"{count} of {quoted(own.name)}")
        elif standings is not None:
            ends = time_labels(own, [np.nanmin(standings.first), np.nanmax(standings.last)])
            first, last = (end.date() if own.is_date else end for end in ends)
            kind = "dates" if own.is_date else "numbers"
            parts.append(f"time as the {kind} of {quoted(own.name)}, from {first} to {last}")
    return "; ".join(parts)


def time_labels(circumstance: Circumstance, times: Floats | Sequence[float]) -> pd.Index:
    """Dates in UTC, to the second, or else numbers: whole ones if all are. NaN stays missing."""
    times = np.atleast_1d(np.asarray(times, np.float64))
    if circumstance.is_date:
        return dates.moments_of(times)
    is_whole = (np.abs(times) < 2**53).all() and (times == np.round(times)).all()
    return pd.Index(times.astype(np.int64) if is_whole else times)
