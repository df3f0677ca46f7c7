"""What the wide layouts share: finding columns, and turning them into rows."""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.arrays import Flags, Integers, spans, starts
from druthers.core.notices import Code, Notice
from druthers.core.wording import counted_rows
from druthers.data.anonymous import ANONYMOUS
from druthers.data.labels import heading, labels
from druthers.data.layouts.common import USER, Layout, Step, squeezed
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels

#: The roles that `--column` may give to several columns at once.
SEVERAL = ("item", "rank", "rating", "best", "worst", "best_worst")
PERSON = (
    *USER,
    "subject",
    "subject_id",
    "sys_respnum",
    "respnum",
    "resp_id",
    "caseid",
    "id",
    "responseid",
)
TOTALS = ("total", "totals", "grand total", "sum", "all", "average", "mean", "median")
_SEPARATORS = ">;|,"


def named(headings: Sequence[str], names: object) -> list[int]:
    """The columns that a name stands for: itself, or a list with commas, where * is any text."""
    whole = heading(names)
    if whole in headings:
        return [headings.index(whole)]

    def matching(pattern: str) -> list[int]:
        wanted = re.compile(".*".join(map(re.escape, pattern.strip().split("*"))), re.DOTALL)
        return [place for place, name in enumerate(headings) if wanted.fullmatch(name)]

    found = [matching(whole)] if matching(whole) else list(map(matching, whole.split(",")))
    return list(dict.fromkeys(place for own in found for place in own)) if all(found) else []


def given(table: Table, options: ReadOptions, role: str) -> list[int]:
    """The columns that the user has given this role."""
    names = [name for each, name in options.columns.items() if heading(each) == role]
    return named(table.headings, names[0]) if names else []


def option(role: str, table: Table, positions: Iterable[int]) -> str:
    """The option that gives these columns a role, ready for a shell."""
    names = [" ".join(table.names[place].splitlines()[:1]) for place in positions]
    wanted, value = sorted(positions), ",".join(table.names[place] for place in positions)
    shared = next((n for n, own in enumerate(zip(*names, strict=False)) if len(set(own)) > 1), 0)
    if shared and named(table.headings, names[0][:shared] + "*") == wanted:
        value = names[0][:shared] + "*"
    return "--column " + shlex.quote(f"{role}={value}")


def further_headings(table: Table) -> Flags:
    """The rows under a Qualtrics header that hold the questions' titles and their IDs."""
    if "responseid" not in table.headings:
        return np.zeros(len(table), np.bool_)
    ids = table.column(table.position("responseid"))
    has_ids, has_titles = (
        np.asarray(ids.values.str.contains(pattern, case=False))[ids.codes]
        for pattern in ("importid", "^response ?id$")
    )
    # The titles are in the survey's language, but always just above the IDs.
    return np.asarray(has_ids | has_titles | np.isin(table.rows + 1, table.rows[has_ids]))


def is_person(name: str) -> bool:
    return squeezed(name) in map(squeezed, PERSON)


def free(table: Table, options: ReadOptions) -> list[int]:
    """The columns that may hold answers: not the respondent, nor one named for another use."""
    others = [name for role, name in options.columns.items() if heading(role) not in SEVERAL]
    taken, headings = {"", *map(heading, others), *options.beside_layout()}, table.headings
    return [
        at for at in table.readable() if headings[at] not in taken and not is_person(headings[at])
    ]


@dataclass(frozen=True)
class Cells:
    """Some texts from each row, in order. Empty ones are left out."""

    row: Integers  # positions in the table, ascending
    place: Integers  # from 0: the column among those given, or the place in a list
    text: Column

    @classmethod
    def of_columns(cls, table: Table, positions: Sequence[int]) -> "Cells":
        values, codes = index_labels(*map(table.column, positions))
        grid = np.column_stack(codes)
        row, place = np.nonzero(np.asarray(values != "")[grid])
        return cls(row, place, Column(grid[row, place], values))

    @classmethod
    def of_lists(cls, column: Column, separator: str) -> "Cells":
        """In "a > b = c", the last two share a place."""
        lists = [_listed(text, separator) for text in column.values.tolist()]
        flat = [entry for each in lists for entry in each]
        start = starts(np.array([len(each) for each in lists], np.int64))
        own = column.codes % len(lists)
        chosen, row = spans(start, own), np.repeat(np.arange(len(own)), np.diff(start)[own])
        codes, values = pd.factorize(labels([text for _, text in flat]))
        place = np.array([place for place, _ in flat], np.int64)
        return cls(row, place[chosen], Column(codes[chosen], pd.Index(values, dtype=str)))

    def take(self, chosen: np.ndarray) -> "Cells":
        return Cells(self.row[chosen], self.place[chosen], self.text.take(chosen))

    def repeats(self) -> np.ndarray:
        """Flags the texts that their row has had before."""
        return np.asarray(pd.Index(self.row * len(self.text.values) + self.text.codes).duplicated())


def _listed(text: str, separator: str) -> list[tuple[int, str]]:
    parts = [part for part in text.split(separator) if part.strip()]
    tied = [part.split("=") if separator == ">" else [part] for part in parts]
    return [(place, name) for place, names in enumerate(tied) for name in names if name.strip()]


def separator_of(column: Column) -> str | None:
    """What separates the entries, if most filled cells hold a list."""
    filled = int((~column.empty()).sum())
    for mark in _SEPARATORS:
        listed = np.asarray(column.values.str.contains(mark, regex=False))[column.codes]
        if 2 * np.count_nonzero(listed) > filled:
            return mark
    return None


def unfolded(table: Table, row: Integers, question: Integers, item: Column) -> Table:
    """A row for each item shown. `question` tells apart those that share one of the `row`s."""
    limits.check_set_rows(len(row), table.source, "items in all the questions")
    codes, distinct = pd.factorize(row * (int(question.max(initial=0)) + 1) + question)
    asked = Column(codes, labels(pd.RangeIndex(len(distinct))))
    return table.take(row).with_columns(item=item, question=asked)


def with_people(table: Table, notes: list[str]) -> Table:
    """For a table with a row for each person, who may have no name."""
    user = table.optional("user")
    if not (nameless := user.empty()).any():
        return table
    numbers = labels(pd.Index(nameless.cumsum()))
    if nameless.all():
        notes.append(Notice(Code.NUMBERED_PEOPLE))
    else:
        numbers = user.texts().where(~nameless, ANONYMOUS + numbers)
        notes.append(
            f"Took {counted_rows(table.rows[nameless], 'with no user')} as one person each."
        )
    return table.with_columns(user=Column(np.arange(len(table)), numbers))


@dataclass(frozen=True)
class WideLayout(Layout):
    """A layout of one table, which holds its answers in the columns at `positions`."""

    positions: tuple[int, ...] = ()

    def bind(self, table: Table, options: ReadOptions) -> Table:
        """An item may be named weight, and its column is then no survey weight."""
        others = super().bind(table, options).roles
        roles = {role: at for role, at in others.items() if at not in self.positions}
        return replace(table, roles=roles | {f"column {at}": at for at in self.positions})


def layout_of(
    name: str,
    positions: Iterable[int],
    read: Step,
    roles: Collection[str],
    row_is_person: bool = False,
) -> Layout:
    """Of sets. `roles` are those that `--column` may have given to the columns."""
    optional = {"user": PERSON, **dict.fromkeys(roles, ())}
    return WideLayout(
        name,
        {},
        read,
        optional,
        pairs=False,
        row_is_person=row_is_person,
        positions=tuple(positions),
    )


def words(name: str) -> set[str]:
    return set(re.findall(r"[^\W\d_]+", name.casefold()))


def by_question(table: Table, positions: Iterable[int]) -> dict[str, dict[int, str]]:
    """Columns by the part of the name that they share, each with the rest of its name."""
    shapes = (
        r"(?P<shared>.*?)\s*\[(?P<own>.+)\]",
        r"(?P<shared>.+?[?.:!]|.+?)\s+-\s+(?P<own>.+)",
        r"(?P<shared>.+):\s*(?P<own>.+)",
        r"(?P<own>.+?)[ _.-]+(?P<shared>rank|ranking|rating|place)",
        r"(?P<shared>rank|ranking|rating|place)[ -]+(?P<own>.+)",
        r"(?P<shared>[^_.\s]+)[_.](?P<own>.+)",
    )
    groups: dict[str, dict[int, str]] = {}
    for position in positions:
        tries = (re.fullmatch(shape, table.names[position], re.I | re.S) for shape in shapes)
        if found := next(filter(None, tries), None):
            groups.setdefault(heading(found["shared"]), {})[position] = labels(found["own"])[0]
    return {shared: own for shared, own in groups.items() if len(own) > 1}
