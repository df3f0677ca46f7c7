"""The anchoring answers of a MaxDiff study, which lie in columns beside those of any layout.

Dual response says of each set whether all, some or none of its items are important. Direct binary
says yes or no of single items.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from druthers.core.answers import Verdict
from druthers.core.arrays import Floats, Integers
from druthers.core.wording import counted, quoted, some
from druthers.data.labels import heading, value_key
from druthers.data.layouts.codes import NO, YES, decode, with_defaults
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import columns
from druthers.data.numbers import NO_NUMBER
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, combinations, index_labels

_UNASKED, _ABOVE, _BELOW = 0, -1, -2  # a verdict is positive
_MEANINGS = {
    "above": _ABOVE,
    "below": _BELOW,
    "unasked": _UNASKED,
    **{own.name.lower(): int(own) for own in Verdict},
}
_DIRECT = {
    **dict.fromkeys((*YES, "y", "x", "important", "checked", "selected"), _ABOVE),
    **dict.fromkeys(
        (*NO, "n", "not important", "unimportant", "unchecked", "not selected"), _BELOW
    ),
}
_NAME = re.compile(r"(anchor|important)([ _.\[:-].*|[0-9]+)?|.*[0-9][ _.-]?anchor", re.DOTALL)
_SENTENCE = re.compile(r"(all|some|none)\b")  # as in "None of these are important to me"
_OF_MAX_DIFF = ("best and worst", "choices", "bwsTools", "MaxDiff")
_REMEDY = (
    "Say what it means with --outcome VALUE=MEANING, where the meaning is all, some or none for a "
    "set, and above or below for an item."
)


def can_anchor(layout: Layout) -> bool:
    return any(name in layout.name for name in _OF_MAX_DIFF)


def _split(options: ReadOptions) -> tuple[ReadOptions, dict[str, int]]:
    """The options without what concerns the anchor, and the user's own values for it."""
    own = {cell: to for cell, to in options.outcomes.items() if value_key(to) in _MEANINGS}
    rest = replace(
        options,
        columns={role: name for role, name in options.columns.items() if heading(role) != "anchor"},
        outcomes={cell: to for cell, to in options.outcomes.items() if cell not in own},
    )
    return rest, {value_key(cell): _MEANINGS[value_key(to)] for cell, to in own.items()}


@dataclass(frozen=True)
class Anchors:
    whole: Table  # with the names that the layouts do not see
    positions: Sequence[int]
    own_values: dict[str, int]

    def found(self, layouts: Sequence[Layout], used: Collection[int], taken: set[str]) -> "Anchors":
        """With the columns that the user named; or else those whose headings and cells say so."""
        is_max_diff = any(map(can_anchor, layouts))
        if self.positions and not is_max_diff:
            raise self.whole.header_error(
                f"only best and worst, or choices from sets, can have an anchor, and these are "
                f"{layouts[0].name}. Leave out --column anchor=NAME."
            )
        if self.positions or not is_max_diff:
            return self
        table = self.whole
        named = [
            at
            for at, name in enumerate(table.headings)
            if _NAME.fullmatch(name) and at not in used and name not in taken
        ]
        named = sorted(set(named) & set(table.readable())) if named else []
        meanings = (self._meanings(table.column(at)) for at in named)
        return (
            replace(self, positions=named) if any(np.nansum(np.abs(m)) for m in meanings) else self
        )

    def hidden_in(self, table: Table) -> Table:
        names = ["" if at in self.positions else name for at, name in enumerate(table.names)]
        return replace(table, names=tuple(names))

    def _meanings(self, column: Column) -> Floats:
        known: dict[str, float] = dict.fromkeys((*NO_NUMBER, "skip", "skipped", "-99"), _UNASKED)
        for key in map(value_key, column.values.tolist()):
            if found := _SENTENCE.match(key):
                known[key] = _MEANINGS[found[1]]
        if max(self.own_values.values(), default=0) <= 0:  # else 1 may be a verdict's code
            known |= with_defaults(self.own_values, _DIRECT)
        return decode(column, known | _MEANINGS | self.own_values)

    def _answers(self, table: Table, at: int) -> Integers:
        column = table.column(at)
        meanings = self._meanings(column)
        table.refuse(
            np.isnan(meanings),
            lambda row: (
                f"the anchoring answer {quoted(column[row])}, under {self.whole.name(at)}, is not "
                f"known. {_REMEDY}"
            ),
        )
        return meanings.astype(np.int8)

    def read(self, table: Table, is_later: bool, notes: list[str]) -> tuple[Table, Table | None]:
        """`table` has a row for each item shown, each of which still points to its source's row.

        It gains the numbers `verdict`. The direct answers have `user`, `item` and `above`.
        """
        cells = np.column_stack([self._answers(table, at) for at in self.positions])
        is_dual = cells.max(axis=0, initial=0) > 0
        verdict, direct = np.zeros(len(table), np.int8), None
        if is_dual.any():
            # A set's column may be empty throughout.
            verdict = self._of_sets(table, cells, np.flatnonzero(is_dual | ~cells.any(axis=0)))
        if (cells < 0).any():
            is_one = len(self.positions) == 1 and "item" not in table.derived
            direct = table if is_one else self._unfolded(table, np.flatnonzero(~is_dual))
            direct = direct.with_numbers(anchor=cells[:, 0]) if is_one else direct
            direct = _each_once(direct.take(direct.numbers["anchor"] < 0))
            if direct.numbers["above"].all() and not is_later and "" not in self.own_values:
                self._refuse_tick_boxes(table, np.flatnonzero(~is_dual))
        table, asked = _with_verdicts(table, verdict)
        if direct is not None:
            table = _without_direct_questions(table, direct)
        said = [f"{counted(asked, 'set')} with all, some or none"] * (asked > 0)
        said += [] if direct is None else [f"{counted(len(direct), 'item')} with yes or no"]
        if said and not is_later:
            names = some([self.whole.names[at] for at in self.positions], 3)
            notes.append(f"Took {names} as anchoring answers: {', and '.join(said)}.")
        return table, direct

    def _refuse_tick_boxes(self, table: Table, chosen: Integers) -> None:
        """They are often saved as a mark or nothing."""
        if any(table.column(self.positions[at]).empty().any() for at in chosen):
            raise self.whole.header_error(
                "no anchoring answer is a no, and some are empty. If an empty cell means not "
                "important, use --outcome =below. If it was not asked, use --outcome =unasked."
            )

    def _of_sets(self, table: Table, cells: Integers, dual: Integers) -> Integers:
        """Several columns go with the sets in the order of the file's columns."""
        if "nth" not in table.numbers and np.count_nonzero(cells[:, dual].any(axis=0)) == 1:
            return np.asarray(cells[:, dual].max(axis=1).clip(0))
        nth = table.numbers.get("nth", np.zeros(len(table), np.int64))
        if len(dual) < (sets := int(nth.max(initial=0)) + 1) or cells[:, dual[sets:]].any():
            raise self.whole.header_error(
                f"a row has {counted(sets, 'set')}, but {counted(len(dual), 'column')} with all, "
                "some or none. Name one for each set, in --column anchor=NAME,NAME."
            )
        return np.asarray(cells[np.arange(len(table)), dual[nth]].clip(0))

    def _unfolded(self, table: Table, chosen: Integers) -> Table:
        """From a column for each item, to a row for each person and item."""
        items, _ = index_labels(table.column("item"))
        table = table.take(np.unique(table.rows, return_index=True)[1])
        answers = {self.positions[at]: self._answers(table, self.positions[at]) for at in chosen}
        answers = {at: own for at, own in answers.items() if own.any()}
        names = pd.Index([self._item_of(at, items) for at in answers], dtype=str)
        item = Column(np.repeat(np.arange(len(names)), len(table)), names)
        table = table.take(np.tile(np.arange(len(table)), len(names))).with_columns(item=item)
        return table.with_numbers(anchor=np.concatenate([np.empty(0, np.int8), *answers.values()]))

    def _item_of(self, at: int, items: pd.Index) -> str:
        """The item that ends the column's heading, or else the title under it."""
        titles = [self.whole.names[at]]
        if "responseid" in self.whole.headings:  # Qualtrics, whose headings end in other numbers
            titles.insert(0, self.whole.column(at)[0])
        for title in titles:
            text = " ".join(heading(title).split()).removesuffix("]")
            for item in sorted(items, key=len, reverse=True):
                before = r"(?<![0-9])0*" if item.isdecimal() else r"(?<![^\W_])"
                name = re.escape(" ".join(heading(item).split()))
                if re.search(rf"{before}{name}(_c1)?$", text):
                    return str(item)
        raise self.whole.header_error(
            f"the column {self.whole.name(at)} says yes or no, but not of which item. End its "
            f"heading with one, as in {quoted('anchor_' + items[0])}. If it is about a set: "
            "say what its values mean, with --outcome VALUE=all, VALUE=some and VALUE=none."
        )


def _questions(table: Table) -> tuple[Integers, Integers]:
    return combinations(table.column("user"), table.optional("question"))


def _with_verdicts(table: Table, verdict: Integers) -> tuple[Table, int]:
    """A set's verdict may be in one of its rows, or in all. Also gives how many sets have one."""
    if not verdict.any():
        return table, 0
    question, first = _questions(table)
    of_set = np.zeros(len(first), np.int8)
    np.maximum.at(of_set, question, verdict)
    table.refuse(
        (verdict > 0) & (verdict != of_set[question]),
        lambda _: (
            "the anchoring answer differs within one question. Give all of its rows the same."
        ),
    )
    return table.with_numbers(verdict=of_set[question]), int(np.count_nonzero(of_set))


def _each_once(direct: Table) -> Table:
    """A person's answer is often copied to every row that shows them the item."""
    pair, first = combinations(direct.column("user"), direct.column("item"))
    said = direct.numbers["anchor"]
    direct.refuse(
        said != said[first][pair],
        lambda row: (
            f"this person calls {quoted(direct.column('item')[row])} both important and not. "
            "Keep one of the two answers."
        ),
    )
    return direct.with_numbers(above=said == _ABOVE).take(first)


def _without_direct_questions(table: Table, direct: Table) -> Table:
    """Rows that are there only for a yes or no are not sets that went unanswered."""
    if "item" in table.derived or not len(table):
        return table
    question, _ = _questions(table)
    marked = np.bincount(question, table.numbers["level"] != 0) > 0
    said = np.bincount(question, np.isin(table.rows, direct.rows)) > 0
    return table.take((marked | ~said)[question])


def named(table: Table, options: ReadOptions) -> tuple[ReadOptions, Anchors]:
    """The options that are left for the layouts, and the columns of `--column anchor=NAME`."""
    rest, values = _split(options)
    return rest, Anchors(table, columns.given(table, options, "anchor"), values)
