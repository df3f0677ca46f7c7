"""Rows and named columns from any source, with the row numbers that messages need."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from druthers.core.arrays import Flags, Integers
from druthers.core.errors import InputError
from druthers.core.wording import counted_rows, quoted, some
from druthers.data import coded, spreadsheet, strings
from druthers.data.labels import factorize, heading

#: Whether these headings are those of the table that the caller is looking for.
IsHeader = Callable[[Collection[str]], bool]
#: What people call a row that they add under their data.
TOTAL = re.compile(
    r"(?:(?:grand |sub-? ?)?totals?|sum|average|avg|mean|median)\b"
    r"(?: (?:score|rating|rank|point|vote)s?)?\s*(?:\(.*\))?:?",
    re.IGNORECASE,
)
_NUMBER = re.compile(r"-?[0-9][0-9.,]*")


@dataclass(frozen=True)
class Column:
    """Text cells as codes, so that work on the text is done once for each distinct value."""

    codes: Integers
    values: pd.Index  # may hold repeats, and values that no row has

    def __getitem__(self, position: int) -> str:
        return str(self.values[self.codes[position]])

    def lowered(self) -> Self:
        return replace(self, values=self.values.str.casefold())

    def without_float_marks(self) -> Self:
        """Identifiers 1, 2 that were saved as 1.0, 2.0, as pandas does in a column with gaps."""
        if not strings.have(self.values, r"\.0$").any():
            return self
        whole = np.asarray(self.values.str.fullmatch(r"(?:[0-9]+\.0)?"))
        if not whole[self.codes].all():
            return self
        return replace(self, values=self.values.str.removesuffix(".0"))

    def among(self, texts: Collection[str]) -> Flags:
        found = strings.are_among(self.values, texts)
        places = np.flatnonzero(found)
        if len(places) == 1:  # quicker than a look-up; the last value also has the code -1
            last = places[0] == len(found) - 1
            return np.asarray((self.codes == places[0]) | (last and self.codes == -1))
        return found[self.codes] if len(places) else np.zeros(len(self.codes), np.bool_)

    def matching(self, pattern: re.Pattern[str]) -> Flags:
        found = map(bool, map(pattern.fullmatch, self.values.tolist()))
        return np.fromiter(found, np.bool_)[self.codes]

    def used(self) -> Flags:
        """Which of the values some row has."""
        flags = np.zeros(len(self.values), np.bool_)
        flags[self.codes] = True
        return flags

    def empty(self) -> Flags:
        return self.among([""])

    def texts(self) -> pd.Index:
        return self.values.take(self.codes)

    def take(self, chosen: Flags | Integers) -> Self:
        return replace(self, codes=self.codes[chosen])


def index_labels(*columns: Column) -> tuple[pd.Index, list[Integers]]:
    """The labels that these columns use, sorted, and each column as places among them."""
    used = [column.used() for column in columns]
    every = columns[0].values.append([column.values for column in columns[1:]])
    places, labels = pd.factorize(every[np.concatenate(used)], sort=True)
    indexed, start = [], 0
    for flags, column in zip(used, columns, strict=True):
        place = np.zeros(len(flags), np.int32)
        place[flags] = places[start : start + flags.sum()]
        indexed.append(place[column.codes])
        start += int(flags.sum())
    return labels, indexed


def same_labels(first: Column, second: Column) -> Flags:
    places = pd.factorize(first.values.append(second.values))[0].astype(np.int32)
    of_first, of_second = np.split(places, [len(first.values)])
    return np.asarray(of_first[first.codes] == of_second[second.codes])


def combinations(*columns: Column) -> tuple[Integers, Integers]:
    """A number for each row's combination of labels, and the first row that has each."""
    key = np.zeros(len(columns[0].codes), np.int64)
    for column in columns:
        places, labels = pd.factorize(column.values)
        key, _ = pd.factorize(key * len(labels) + places[column.codes])
    # Numbers are given in order of appearance, so a new one raises the running maximum.
    return key, np.flatnonzero(np.diff(np.maximum.accumulate(key), prepend=-1))


@dataclass(frozen=True)
class Table:
    """Columns are converted on first use, so unused ones cost nothing.

    A column is asked for by position, or by the role that a layout has given it.
    """

    source: str  # names the file or the frame in messages
    names: tuple[str, ...]  # as written
    cells: pd.DataFrame  # the index is the row's number as a spreadsheet shows it
    header_row: int | None = None
    escaped: bool = False  # labels may have been through `spreadsheet.escape`
    decimal_comma: bool = False  # "1,234" is more likely a fraction than thousands
    program: str | None = None  # whose own format this was, if it had no header
    notes: tuple[str, ...] = ()
    files: tuple[tuple[int, str], ...] = ()  # of a folder: each one's first row, and its name
    #: Of SPSS, by the name in `cells`: the codes of a column whose cells hold value labels.
    codes: "Mapping[str, pd.Series[Any]]" = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # of those codes
    titles: Mapping[str, str] = field(default_factory=dict)  # SPSS's labels for the `names`
    roles: Mapping[str, int] = field(default_factory=dict)  # to positions
    #: Roles and numbers that a layout has worked out, with one entry for each row.
    derived: Mapping[str, Column] = field(default_factory=dict)
    numbers: Mapping[str, np.ndarray] = field(default_factory=dict)
    kept: Integers | None = None  # positions in `cells`; None is all of them
    _converted: dict[int, Column] = field(default_factory=dict, repr=False)  # of all `cells`

    def __len__(self) -> int:
        return len(self.cells if self.kept is None else self.kept)

    @property
    def headings(self) -> list[str]:
        return [heading(name) for name in self.names]

    @property
    def rows(self) -> Integers:
        return self.rows_as(np.int64)

    def rows_as(self, kind: type) -> Integers:
        index = self.cells.index if self.kept is None else self.cells.index[self.kept]
        if isinstance(index, pd.RangeIndex):  # which would keep a copy
            return np.arange(index.start, index.stop, index.step, dtype=kind)
        return np.asarray(index, kind)

    def position(self, name: str) -> int:
        """Of the column with this heading."""
        headings = self.headings
        if headings.count(name) > 1:
            raise self.header_error(f"two columns are named {quoted(name)}. Rename or remove one.")
        return headings.index(name)

    def named(self, name: str, option: str) -> int:
        """The position of a column that the user named in `option`."""
        if heading(name) not in self.headings:
            raise self.missing_columns([heading(name)], f"Give one of these in {option}.")
        return self.position(heading(name))

    def has(self, role: str) -> bool:
        return role in self.roles or role in self.derived

    def name(self, which: str | int) -> str:
        """Quoted, for a message."""
        position = self.roles.get(which) if isinstance(which, str) else which
        return quoted(str(which) if position is None else self.names[position])

    def raw(self, position: int) -> "pd.Series[Any]":
        cells = self.cells.iloc[:, position]
        return coded.decoded(cells if self.kept is None else cells.iloc[self.kept])

    def column(self, which: str | int) -> Column:
        """A column as labels."""
        if isinstance(which, str) and which in self.derived:
            return self.derived[which]
        position = self.roles[which] if isinstance(which, str) else which
        if position not in self._converted:
            try:
                codes, values = factorize(self.cells.iloc[:, position])
            except TypeError:
                raise self.header_error(
                    f"the column {self.name(position)} holds lists or other containers. "
                    "Give one text or number in each cell."
                ) from None
            values = spreadsheet.unescape(values) if self.escaped else values
            self._converted[position] = Column(codes, values)
        column = self._converted[position]
        return column if self.kept is None else column.take(self.kept)

    def row(self, position: int) -> list[str]:
        """One row as text, with no column converted."""
        cells = self.cells.iloc[position if self.kept is None else int(self.kept[position])]
        values = cells.to_numpy(object)
        return [str(cell).strip() for cell in np.where(pd.isna(values), "", values)]

    def is_readable(self, position: int) -> bool:
        """Whether the column holds no lists or records."""
        try:
            self.column(position)
        except InputError:
            return False
        return True

    def readable(self) -> list[int]:
        return [position for position in range(len(self.names)) if self.is_readable(position)]

    def unlabelled(self) -> Self:
        """With the codes that an SPSS file's value labels stand for."""
        if not self.codes:
            return self
        present = {name: codes for name, codes in self.codes.items() if name in self.cells}
        return replace(self, cells=self.cells.assign(**present), codes={}, _converted={})

    def optional(self, role: str) -> Column:
        """A column, or empty cells if none has that role."""
        if self.has(role):
            return self.column(role)
        return Column(np.zeros(len(self), np.int8), pd.Index([""], dtype=str))

    def with_columns(self, **columns: Column) -> Self:
        return replace(self, derived={**self.derived, **columns})

    def with_numbers(self, **numbers: np.ndarray) -> Self:
        return replace(self, numbers={**self.numbers, **numbers})

    def take(self, chosen: Flags | Integers) -> Self:
        """Some rows. Positions may repeat."""
        if chosen.dtype == np.bool_ and chosen.all():
            return self
        kept: Integers = np.flatnonzero(chosen) if chosen.dtype == np.bool_ else np.asarray(chosen)
        return replace(
            self,
            kept=kept if self.kept is None else self.kept[kept],
            derived={role: column.take(kept) for role, column in self.derived.items()},
            numbers={name: values[kept] for name, values in self.numbers.items()},
        )

    def data_rows(self, positions: Collection[int]) -> Self:
        """Without the rows that are empty in these columns, or that repeat the header."""
        blank = np.ones(len(self), np.bool_)
        repeat = np.full(len(self), len(positions) > 1 and self.header_row is not None)
        for position in positions:
            if blank.any():
                blank &= self.column(position).empty()
            if repeat.any():
                repeat &= self.column(position).among([self.names[position].strip()])
        return self.take(~(blank | repeat))

    def leave_out(self, rows: Flags, why: str, notes: list[str]) -> Self:
        if not rows.any():
            return self
        notes.append(f"Left out {counted_rows(self.rows[rows], why)}.")
        return self.take(~rows)

    def refuse(self, bad: Flags, problem: str | Callable[[int], str]) -> None:
        """Raise for the first bad row, if any. A function is given that row's position."""
        if bad.any():
            first, others = int(bad.argmax()), int(bad.sum()) - 1
            more = f" (and {others:,} more)" if others else ""
            row = self.rows[first]
            file = next((f" in {name}" for start, name in self.files[::-1] if start <= row), "")
            cause = self._other_cause(first, is_alone=not others)
            said = problem if isinstance(problem, str) else problem(first)
            raise InputError(f"{self.source}, row {row}{file}{more}: {said}{cause}")

    def _other_cause(self, position: int, is_alone: bool) -> str:
        """Why a bad row may be no data at all."""
        cells = self.row(position)
        if any(map(TOTAL.match, cells)) if is_alone else any(c.endswith(" Total") for c in cells):
            return " If this row holds totals, remove it."
        if position or not is_alone or len(self) < 2:
            return ""
        has_numbers = [any(map(_NUMBER.fullmatch, row)) for row in (cells, self.row(-1))]
        return " If this row holds units, remove it." if has_numbers == [False, True] else ""

    def require_filled(self, *roles: str) -> None:
        for role in roles:
            message = f"the cell under {self.name(role)} is empty. Fill it in or remove the row."
            self.refuse(self.column(role).empty(), message)

    def header_error(self, problem: str) -> InputError:
        row = "" if self.header_row is None else f", row {self.header_row}"
        return InputError(f"{self.source}{row}: {problem}")

    def missing_columns(self, needed: Collection[str], remedy: str) -> InputError:
        missing = " or ".join(quoted(name) for name in needed if name not in self.headings)
        found = some([name for name in self.names if name], 12) or "none"
        return self.header_error(f"no column is named {missing}; found {found}. {remedy}")
