"""Writing sheets of tables as an Excel workbook, in which text is always text."""

import datetime
import io
import math
import re
import textwrap
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

import openpyxl

from druthers.core.progress import steps
from druthers.report.text import visible

_INK, _BLUE, _TINT, _MARKED = "55606C", "005A8C", "EEF5FA", "FDF0D5"
_NARROWEST, _WIDEST, _PROSE = 9, 60, 110  # characters
_LINE, _LONGEST = 15, 32_767  # a line's height in points; the most characters in a cell
_MOST_COLUMNS = 16_384  # Excel's
_MEASURED = 200  # rows that decide a column's width


class Column(NamedTuple):
    heading: str
    cells: Sequence[Any]
    form: str = ""  # Excel's format of its numbers
    marked: Sequence[bool] = ()  # cells to highlight
    is_prose: bool = False  # wrapped in a column that is sized for numbers


class Block(NamedTuple):
    """A table. Each of `above` is one more row of headings, with a cell for each column."""

    columns: list[Column]
    caption: str = ""
    above: Sequence[Sequence[Any]] = ()


class Sheet(NamedTuple):
    name: str
    summary: str  # one line
    blocks: list[Block]
    notes: Sequence[str] = ()  # under the tables


def write(stream: BinaryIO, sheets: list[Sheet], title: str) -> None:
    book = openpyxl.Workbook(write_only=True)
    book.properties.creator, book.properties.title = "druthers", visible(title)
    for sheet in steps(sheets, "sheets"):
        page = book.create_sheet(sheet.name)
        try:
            blocks = [part for block in sheet.blocks for part in _narrow(block)]
            _Writer(page, sheet._replace(blocks=blocks)).write(title)
            page.close()
        except OSError:
            # openpyxl streams it to a temporary file, which would fail again when collected.
            with suppress(OSError, StopIteration):
                page.close()
            raise
    book.save(packed := io.BytesIO())  # likewise, its archive
    stream.write(packed.getbuffer())


def _narrow(block: Block) -> Iterator[Block]:
    """A table that is too wide goes on underneath, with its first column again."""
    for begin in range(1, max(len(block.columns), 2), _MOST_COLUMNS - 1):
        part, caption = slice(begin, begin + _MOST_COLUMNS - 1), block.caption
        above = [[row[0], *row[part]] for row in block.above]
        yield Block(
            [block.columns[0], *block.columns[part]], "Continued" if begin > 1 else caption, above
        )


def _text(value: str) -> str:
    """Excel reads _x0041_ as "A", unless its first underscore is itself written so."""
    return re.sub("_(?=x[0-9A-Fa-f]{4}_)", "_x005F_", visible(value))[:_LONGEST]


class _Writer:
    def __init__(self, page: Any, sheet: Sheet) -> None:
        self._page, self._sheet, self._row = page, sheet, 0
        self._widths = [0] * max(len(block.columns) for block in sheet.blocks)
        for block in sheet.blocks:
            for at, column in enumerate(block.columns):
                self._widths[at] = max(self._widths[at], _width(column, block, at))
        font, fill = openpyxl.styles.Font, openpyxl.styles.PatternFill
        self._title = {"font": font(name="Calibri", size=14, bold=True)}
        self._caption = {"font": font(name="Calibri", size=11, bold=True)}
        self._soft = {"font": font(name="Calibri", size=11, color=_INK)}
        self._marked = {"font": font(name="Calibri", size=11, bold=True, color=_BLUE)}
        self._marked["fill"] = fill("solid", fgColor=_MARKED)
        self._heading = {**self._caption, "fill": fill("solid", fgColor=_TINT)}
        self._aligned = {
            side: {"alignment": openpyxl.styles.Alignment(side, "top", 0, True, indent=indent)}
            for side, indent in (("left", 1), ("right", 0))
        }

    def write(self, title: str) -> None:
        page, sheet = self._page, self._sheet
        for at, width in enumerate(self._widths, 1):
            page.column_dimensions[openpyxl.utils.get_column_letter(at)].width = width + 3
        page.sheet_view.showGridLines = False
        page.page_setup.orientation, page.page_setup.fitToHeight = "landscape", 0
        page.sheet_properties.pageSetUpPr.fitToPage = sum(self._widths) < 2 * _PROSE
        if len(sheet.blocks) == 1:
            page.freeze_panes = f"B{5 + len(sheet.blocks[0].above)}"
        self._append([self._cell(f"{title}: {sheet.name}", self._title)])
        self._append([self._cell(sheet.summary, self._soft)])
        for block in sheet.blocks:
            self._append([])
            if block.caption:
                self._append([self._cell(block.caption, self._caption)])
            self._table(block)
        self._append([])
        for line in (line for note in sheet.notes for line in _wrapped(note)):
            self._append([self._cell(line, self._soft)])

    def _table(self, block: Block) -> None:
        columns = block.columns
        sides = [self._aligned["right" if column.form else "left"] for column in columns]
        for row in [*block.above, [column.heading for column in columns]]:
            styles = (self._heading | side for side in sides)
            self._append([self._cell(*own, "#,##0") for own in zip(row, styles, strict=True)], row)
        for at, row in enumerate(zip(*(column.cells for column in columns), strict=True)):
            cells = []
            for value, column in zip(row, columns, strict=True):
                style = self._aligned["left"] if isinstance(value, str) else {}
                style = style | self._marked if column.marked and column.marked[at] else style
                cells.append(self._cell(value, style, column.form))
            self._append(cells, row)

    def _append(self, cells: list[Any], values: Sequence[Any] = ()) -> None:
        """A row of `values` is made as high as they need, which not every reader would do."""
        self._row += 1
        texts = (own for own in zip(values, self._widths, strict=False) if isinstance(own[0], str))
        if (lines := max((len(list(_wrapped(*own))) for own in texts), default=1)) > 1:
            self._page.row_dimensions[self._row].height = min(lines * _LINE, 400)
        self._page.append(cells)

    def _cell(self, value: Any, style: dict[str, Any], form: str = "") -> Any:
        cell = openpyxl.cell.WriteOnlyCell(self._page)
        for name, part in style.items():
            setattr(cell, name, part)
        if isinstance(value, str) and value:
            # openpyxl would take "=…" for a formula and "#N/A" for an error. The prefix keeps it
            # text if someone edits the cell.
            cell.value = _text(value)
            cell.data_type, cell.quotePrefix = "s", not value[0].isalpha()
        elif isinstance(value, int | float) and math.isfinite(value):
            cell.value, cell.number_format = value, form or "General"
        elif isinstance(value, datetime.datetime) and value == value:  # not NaT
            if value.year < 1900:  # before Excel's calendar
                return self._cell(str(value).removesuffix(" 00:00:00"), style)
            cell.value = value.replace(tzinfo=None)
            cell.number_format = "yyyy-mm-dd" + " hh:mm" * (value.time() != datetime.time())
        return cell


def _width(column: Column, block: Block, at: int) -> int:
    headings = [column.heading, *(str(row[at]) for row in block.above)]
    longest_word = max((len(word) for text in headings for word in text.split()), default=0)
    needed = max(longest_word, max(map(len, headings)) // 3 + 3)
    if column.form or column.is_prose:
        return min(max(needed, _NARROWEST * (1 + 2 * column.is_prose)), _WIDEST)
    texts = [len(visible(str(cell))) for cell in column.cells[:_MEASURED]]
    return min(max([needed if column.heading else 1, *texts]), _WIDEST)


def _wrapped(text: str, width: int = _PROSE) -> Iterator[str]:
    yield from textwrap.wrap(text, width) if len(text) > width else [text]
