"""The columns in which Sawtooth and Qualtrics say that a response does not count."""

import re
import shlex
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from druthers.core.errors import InputError
from druthers.data.labels import heading, value_key
from druthers.data.layouts.codes import NO
from druthers.data.layouts.wide import columns
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table

_NOT_REAL = 1 | 2 | 8  # Qualtrics' Status is a sum of flags; these are preview, test and spam
_COMPLETE = ("", "5", "complete", "completed", "qualified", "qualified/complete")


def _is_not_real(status: str) -> bool:
    if re.fullmatch("[0-9]{1,9}", status):
        return bool(int(status) & _NOT_REAL)
    return bool(re.search("preview|test|spam", status))


def _is_incomplete(status: str) -> bool:
    return status.replace(" ", "") not in _COMPLETE


def _is_trial(source: str) -> bool:
    return bool(re.search("^[456]$|test|generator", source))


#: A heading, to whether a cell under it rules its row out, and what such a row is called.
Rules = dict[str, tuple[Callable[[str], bool], str]]
_SAWTOOTH: Rules = {
    "sys_respstatus": (_is_incomplete, "marked as incomplete or disqualified"),
    "sys_datasource": (_is_trial, "marked as a test or as generated"),
}
_QUALTRICS: Rules = {
    "status": (_is_not_real, "marked as a preview, a test or spam"),
    "finished": (lambda key: key in NO, "marked as not finished"),
    "distributionchannel": (lambda key: key in ("preview", "test"), "marked as a preview or test"),
}
#: What Qualtrics writes in English. An export in another language has other words.
_ENGLISH = {
    "status": re.compile(r"[0-9.]*|.*(?:ip address|imported|offline|preview|test|spam).*|ex", re.I),
    "finished": re.compile(r"[0-9.]*|true|false|yes|no", re.I),
}


def completed(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """The responses that count. These columns lose their names, so that no layout reads them.

    One that an option names is left alone, as are Qualtrics' further rows of headings.
    """
    headings = table.headings
    is_qualtrics = "responseid" in headings or {"startdate", "status", "finished"} <= {*headings}
    rules = _SAWTOOTH | (_QUALTRICS if is_qualtrics else {})
    named = {*options.spoken_for(), *map(heading, options.columns.values())}
    positions = [at for at, name in enumerate(headings) if name in rules and name not in named]
    if not positions:
        return table
    table = table.data_rows(table.readable())
    for position in positions:
        column = table.unlabelled().column(position)  # SPSS's labels may be in any language
        _refuse_unknown(table, position, column)
        rules_out, why = rules[headings[position]]
        flags = [rules_out(value_key(text)) for text in column.values.tolist()]
        is_out = np.array(flags, np.bool_)[column.codes]
        if is_out.any() and (is_out | columns.further_headings(table)).all():
            choice = shlex.quote(f"{table.names[position]}={column[int(is_out.argmax())]}")
            raise InputError(
                f"{table.source}: every response is {why}. To read them all the same, "
                f"use --where {choice}."
            )
        table = table.leave_out(is_out, why, notes)
    names = ("" if at in positions else name for at, name in enumerate(table.names))
    return replace(table, names=tuple(names))


def _refuse_unknown(table: Table, position: int, column: Column) -> None:
    """Responses that differ in words that are not known, in a file that Qualtrics wrote."""
    is_heading = columns.further_headings(table)
    known = _ENGLISH.get(table.headings[position])
    if known is None or not is_heading.any():
        return
    column = column.take(~is_heading)
    values = column.texts().value_counts().index
    if len(values) > 1 and not column.matching(known).all():
        ways = (
            f"--where {shlex.quote(f'{table.names[position]}={value}')}" for value in values[:5]
        )
        raise table.header_error(
            f"it is not clear which responses count, by {table.name(position)}. "
            f"Choose them with {' or '.join(ways)}."
        )
