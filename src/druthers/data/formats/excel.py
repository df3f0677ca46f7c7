"""Excel workbooks. A formula gives the value that was saved with it."""

import io
import re
import shlex
import warnings
import zipfile
import zlib
from itertools import islice
from typing import Any, BinaryIO

import pandas as pd

from druthers.core import limits
from druthers.core.errors import InputError
from druthers.core.wording import quoted, some
from druthers.data.formats.delimited import PREVIEW_ROWS, find_header
from druthers.data.labels import heading
from druthers.data.table import IsHeader, Table

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # the second, .xls, is only told apart
_MERGED = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+[0-9]+:[A-Z]+[0-9]+)""")
# What openpyxl lets through from a file that is no workbook. XML's errors are SyntaxErrors.
_DAMAGE = (KeyError, OSError, SyntaxError, TypeError, ValueError, zipfile.BadZipFile, zlib.error)


def load(file: BinaryIO, source: str, is_header: IsHeader, wanted: str | int | None) -> Table:
    import openpyxl  # slow to import, and seldom needed

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        limits.check_unpacked(unpacked, file.seek(0, io.SEEK_END), source)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions
            book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
            return _table(book.worksheets, source, is_header, wanted)
    except InputError:
        raise
    except _DAMAGE:
        raise InputError(
            f"{source}: this is not a whole .xlsx workbook. Save it as .xlsx or as CSV, "
            "with no password."
        ) from None


def _table(sheets: list[Any], source: str, is_header: IsHeader, wanted: str | int | None) -> Table:
    titles = [sheet.title for sheet in sheets]
    if wanted is not None:
        keys = [heading(title) for title in titles] + [str(n + 1) for n in range(len(titles))]
        if heading(wanted) not in keys:
            raise InputError(
                f"{source}: no sheet is named {quoted(str(wanted))}; found {some(titles, 12)}. "
                "Give one of these in --sheet."
            )
        sheets = [sheets[keys.index(heading(wanted)) % len(titles)]]
    filled = [(sheet, rows) for sheet in sheets if any(map(any, rows := _preview(sheet)))]
    if not filled:
        raise InputError(f"{source}: the sheet is empty. It needs a header row, then the data.")
    known = [each for each in filled if any(is_header([*map(heading, row)]) for row in each[1])]
    sheet, rows = (known or filled)[0]
    _, header = find_header({"": rows}, is_header)
    if len(rivals := known or [each for each in filled if rows[header] in each[1]]) > 1:
        ways = " or ".join(f"--sheet {shlex.quote(each.title)}" for each, _ in rivals[:12])
        raise InputError(
            f"{source}: several sheets hold such a table. Choose with {ways}; or, for features or "
            "a design, save the sheet as a file of its own."
        )

    names = rows[header][: max(place for place, name in enumerate(rows[header]) if name) + 1]
    found = enumerate(sheet.iter_rows(max_col=len(names), values_only=True), 1)
    data = {n: row for n, row in islice(found, header + 1, None) if row.count(None) < len(row)}
    cells = pd.DataFrame(list(data.values()), list(data), range(len(names)), dtype=object)
    notes: tuple[str, ...] = ()
    if len(filled) > 1:
        notes = (f"Read the sheet {quoted(sheet.title)} of {some(titles)}; --sheet chooses.",)
    cells = _unmerged(cells, sheet)
    return Table(source, tuple(names), cells, header + 1, escaped=True, notes=notes)


def _unmerged(cells: pd.DataFrame, sheet: Any) -> pd.DataFrame:
    """Every cell of a merged range takes its value, which the file has only in the first."""
    import openpyxl

    # openpyxl lists the ranges only after making an object of every cell in the workbook.
    with sheet._get_source() as xml:
        ranges = _MERGED.findall(xml.read())
    if not ranges:
        return cells
    values, rows = cells.to_numpy(copy=True), cells.index.to_numpy()
    for merged in ranges:
        left, top, right, bottom = openpyxl.utils.range_boundaries(merged.decode())
        first, end = rows.searchsorted([top, bottom + 1])
        if first < end and rows[first] == top and left <= values.shape[1]:
            values[first:end, left - 1 : right] = values[first, left - 1]
    return pd.DataFrame(values, cells.index, dtype=object)


def _preview(sheet: Any) -> list[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    rows = islice(sheet.iter_rows(values_only=True), PREVIEW_ROWS)
    return [["" if cell is None else str(cell).strip() for cell in row] for row in rows]
