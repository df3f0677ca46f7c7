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
from druthers.data.table import Table

_NOT_REAL = 1 | 2 | 8  # Qualtrics' Status is a sum of flags; these are preview, test and spam
_COMPLETE = ("", "5", "complete", "completed", "qualified", "qualified/complete")


def _is_not_real(status: str) -> bool:
    if re.fullmatch("[0-9]{1,9}", status):
        return bool(int(status) & _NOT_REAL)
    return bool(re.search("preview|test|spam", status))


def _is_trial(source: str) -> bool:
    return bool(re.search("^[456]$|test|generator", source))


#: A heading, to whether a cell under it rules its row out, and what such a row is called.
Rules = dict[str, tuple[Callable[[str], bool], str]]
_SAWTOOTH: Rules = {
    "sys_respstatus": (lambda key: key not in _COMPLETE, "marked as incomplete or disqualified"),
    "sys_datasource": (_is_trial, "marked as a test or as generated"),
}
_QUALTRICS: Rules = {
    "status": (_is_not_real, "marked as a preview, a test or spam"),
    "finished": (lambda key: key in NO, "marked as not finished"),
}


def completed(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """The responses that count. These columns lose their names, so that no layout reads them.

    One that an option names is left alone, as are Qualtrics' further rows of headings.
    """
    headings = table.headings
    rules = _SAWTOOTH | (_QUALTRICS if "responseid" in headings else {})
    named = {*options.spoken_for(), *map(heading, options.columns.values())}
    positions = [at for at, name in enumerate(headings) if name in rules and name not in named]
    if not positions:
        return table
    table = table.data_rows(table.readable())
    for position in positions:
        column = table.column(position)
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
