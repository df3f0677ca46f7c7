"""JSON Lines, whose rows are its lines, and JSON, whose rows are numbered from 1."""

import io
import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from typing import Any, BinaryIO

import pandas as pd
from pandas.api.types import is_list_like

from druthers.core import limits
from druthers.core.errors import InputError
from druthers.data.labels import heading
from druthers.data.table import IsHeader, Table

SUFFIXES = (".json", ".jsonl", ".ndjson")
_CONTAINER: list[Any] = []  # stands in for nested values, such as conversations


def load(file: BinaryIO, source: str, is_header: IsHeader, lists: str | None = None) -> Table:
    with io.TextIOWrapper(file, encoding="utf-8-sig") as text:
        lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
        first, second = next(lines, None), next(lines, None)
        if first is None:
            raise InputError(f"{source}: the file is empty. It needs a record for each row.")
        if second and _is_record(first[1]):
            every = chain([first, second], lines)
            return _table(((n, _parse(line, source, n)) for n, line in every), source, lists)
        del first, second
        text.seek(0)
        document = _parse(text.read(), source, 1)
    return _table(enumerate(_records(document, source, is_header), 1), source, lists)


def from_python(
    records: Sequence[Any] | Mapping[Any, Any], source: str, lists: str | None
) -> Table:
    """A list of dicts, a dict of columns, or one dict."""
    if isinstance(records, Mapping) and any(map(is_list_like, records.values())):
        records = _of_columns({"data": dict(records)}, source)
    return _table(
        enumerate([records] if isinstance(records, Mapping) else records, 1), source, lists
    )


def _is_record(line: str) -> bool:
    try:
        return line.lstrip().startswith("{") and isinstance(json.loads(line), dict)
    except (ValueError, RecursionError):
        return False


def _parse(text: str, source: str, line: int) -> Any:
    try:
        return json.loads(text.rstrip())
    except json.JSONDecodeError as error:
        line, problem = line + error.lineno - 1, error.msg
    except (ValueError, RecursionError):
        problem = "a number is too long, or the nesting too deep"
    raise InputError(f"{source}, line {line}: this is not JSON ({problem}). Correct it.")


def _records(document: Any, source: str, is_header: IsHeader) -> list[Any]:
    """Of a list, of an object of columns, or of an object that holds one list of records."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    nested = [value for value in document.values() if isinstance(value, list | dict)]
    if len(nested) < len(document) and is_header([heading(name) for name in document]):
        return [document]
    lists = [
        each for each in nested if isinstance(each, list) and each and isinstance(each[0], dict)
    ]
    if len(lists) == 1:
        return lists[0]
    split = {"columns", "data"} <= set(document) <= {"columns", "data", "index"}
    return _of_columns(document if split else {"data": document}, source)


def _of_columns(arguments: dict[str, Any], source: str) -> list[Any]:
    try:
        frame = pd.DataFrame(**arguments, dtype=object)
    except (TypeError, ValueError):
        raise InputError(
            f"{source}: this is not a table. Give a list of records, or columns of one length."
        ) from None
    return frame.to_dict("records")


def _table(records: Iterable[tuple[int, Any]], source: str, lists: str | None) -> Table:
    rows: list[int] = []
    columns: dict[str, list[Any]] = {}
    for number, record in records:
        if not isinstance(record, Mapping):
            raise InputError(
                f'{source}, row {number}: this is not a record. Write {{"name": ...}}.'
            )
        for name in record:
            if name not in columns:
                limits.check_columns(len(columns) + 1, source)
                columns[name] = [None] * len(rows)
        for name, cells in columns.items():
            value = record.get(name)
            is_unread = isinstance(value, list | dict) and not (lists and heading(name) == lists)
            cells.append(_CONTAINER if is_unread else value)
        rows.append(number)
        limits.check_rows(len(rows), source)
    series = {place: pd.Series(cells, rows, object) for place, cells in enumerate(columns.values())}
    return Table(source, tuple(map(str, columns)), pd.DataFrame(series, rows))
