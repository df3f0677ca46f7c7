"""How a worker reads one file of a folder as if it saw the whole table.

Many reading rules look at every row: which criteria there are, whether any grade is negative.
None is repeated here. Each file is read, by the usual reader, together with a sample of the whole
folder that shows each column's different values. A rule's decision shows in how the sample's rows
come out, so the files agree if every one leaves those rows as the sample alone does.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from druthers.core.errors import InputError
from druthers.core.notices import Code, Notice, code_of, excluding
from druthers.core.wording import counted
from druthers.data import Reading, ReadOptions, layouts, selecting, situations
from druthers.data.answers import rows_read
from druthers.data.example import clearest, with_example
from druthers.data.formats.folders import File, stacked
from druthers.data.indexing import Part
from druthers.data.reading import reading_of
from druthers.data.table import Table, index_labels

_VALUES = 250  # of each column in a sample, which is more than there are grades
_ITEMS = ("a", "b", "item")
# As `wording.counted` and `wording.counted_rows` write them.
_COUNT = re.compile(r"\b([0-9][0-9,]*) (row|question)s?\b")
_ROWS = re.compile(r"\(rows? ([0-9]+(?:, [0-9]+)*)(?:, \.\.\.)?\)")
_ROWS_LISTED = 3


class NotSeparableError(Exception):
    """The files cannot be read apart with a sure result. The text says why."""


def sample_of(table: Table, options: ReadOptions) -> Table:
    """The first row with each value of each column; of sets, all the rows of those people."""
    views = [table]
    with suppress(InputError):  # this file may have no such row
        views += [selecting.where(table, options, [])] if options.where else []
    chosen = np.zeros(len(table), np.bool_)
    chosen[0] = True
    for view in views:
        for position in range(len(table.names)):
            with suppress(TypeError):  # a column of containers
                first = view.raw(position).drop_duplicates().index[:_VALUES]
                chosen[table.rows.searchsorted(first)] = True
    found = layouts.recognise(table.headings, options)
    if found and not found[-1].pairs and (bound := found[-1].bind(table, options)).has("user"):
        _, (user,) = index_labels(bound.column("user"))
        chosen = np.isin(user, user[chosen])
    return stacked(table, [table.take(chosen)])


@dataclass(frozen=True)
class Sample:
    table: Table
    result: list[object]  # how its rows are read
    notes: list[str]

    @classmethod
    def read(cls, table: Table, options: ReadOptions) -> "Sample":
        notes: list[str] = []
        parts = rows_read(table, options, None, notes)
        if options.labels == "tidy":
            raise NotSeparableError("--labels tidy compares the spellings of all its files")
        if situations.shared_questions(parts[0].table, options):
            raise NotSeparableError("its answers may share questions; --cluster none ignores that")
        if not all(len(part.table) for part in parts):
            raise NotSeparableError("a sample of its rows holds no answer")
        if any(part.direct is not None or "verdict" in part.table.numbers for part in parts):
            raise NotSeparableError("it has anchoring answers")
        if parts[0].layout is layouts.clicks.LAYOUT:
            raise NotSeparableError("a click is set against the items of all its files")
        if any(role in part.table.derived for part in parts for role in _ITEMS):
            raise NotSeparableError("its layout works out the items from the whole table")
        return cls(stacked(table, [table]), _result(parts), notes)


@dataclass(frozen=True)
class FileReading:
    reading: Reading  # of the file's own rows, with only the notes from indexing them
    notes: list[str]  # from reading its rows and the sample's
    rated: list[str]  # the people whose rows are compared with each other


def read_file(file: File, sample: Sample, options: ReadOptions) -> FileReading:
    shared, first, last = sample.table, file.rows[0], file.rows[-1]
    around = [shared.take(shared.rows < first), file.load(), shared.take(shared.rows > last)]
    table, notes = stacked(shared, around), list[str]()
    parts = rows_read(table, options, None, notes)
    sampled = [replace(p, table=p.table.take(np.isin(p.table.rows, shared.rows))) for p in parts]
    if _result(sampled) != sample.result:
        raise NotSeparableError(f"{file.name} changes how the rows of other files are read")

    def own(rows: Table) -> Table:
        return rows.take((rows.rows >= first) & (rows.rows <= last))

    rated: list[str] = []
    if not parts[-1].layout.pairs:
        everyone = selecting.with_users(parts[-1].layout.bind(table, options))
        rated = index_labels(own(everyone).column("user"))[0].tolist()
    parts = [replace(part, table=own(part.table)) for part in parts]
    reading = reading_of(parts, options, [], among_others=True)
    return FileReading(with_example(reading, parts), notes, rated)


def _result(parts: Iterable[Part]) -> list[object]:
    """All that the reader has made of these rows, in a form that can be compared."""
    result: list[object] = []
    for part in parts:
        table, layout = part.table, part.layout
        roles = sorted({*table.roles, *table.derived})
        result += [
            {
                **vars(part),
                "table": table.rows.tolist(),
                "layout": (layout.name, layout.sided),
                "circumstances": [(own.name, own.is_date) for own in part.circumstances],
            },
            {role: table.column(role).texts().tolist() for role in roles},
            {name: each.astype(np.float64).tobytes() for name, each in table.numbers.items()},
        ]
    return result


def summed_notes(of_files: Sequence[Sequence[str]], of_sample: Sequence[str] = ()) -> list[str]:
    """The notes on the whole folder. Each file's also count the rows of the sample."""
    alike: dict[str, list[str]] = {_wording(note): [] for note in of_sample}
    for notes in of_files:
        for note in excluding(Code.EXAMPLE, notes):
            alike.setdefault(_wording(note), []).append(note)
    shared = {_wording(note): note for note in of_sample}
    summed = []
    for wording, notes in alike.items():
        has_rows = bool(notes and _ROWS.search(notes[0]))
        if len(notes) != len(of_files) and (wording in shared or not has_rows):
            raise NotSeparableError("its files are not all read in the same way")
        summed.append(_sum(notes, shared.get(wording)) if has_rows else notes[0])
    notices = [note for notes in of_files for note in notes if isinstance(note, Notice)]
    return [*summed, *clearest([note for note in notices if code_of(note) is Code.EXAMPLE])]


def _wording(note: str) -> str:
    return _COUNT.sub(r"# \2", _ROWS.sub("#", note)) if _ROWS.search(note) else note


def _sum(notes: Sequence[str], of_sample: str | None) -> str:
    def counts(note: str) -> np.ndarray:
        return np.array([int(number.replace(",", "")) for number, _ in _COUNT.findall(note)])

    totals = np.sum([counts(note) for note in notes], axis=0)
    if of_sample:
        totals -= (len(notes) - 1) * counts(of_sample)
    rows = sorted({int(row) for note in notes for row in _ROWS.findall(note)[0].split(", ")})
    listed = ", ".join(map(str, rows[:_ROWS_LISTED])) + ", ..." * int(totals[-1] > _ROWS_LISTED)
    each = iter(totals.tolist())
    note = _COUNT.sub(lambda found: counted(next(each), found[2]), notes[0])
    return _ROWS.sub(f"({'row' if totals[-1] == 1 else 'rows'} {listed})", note)
