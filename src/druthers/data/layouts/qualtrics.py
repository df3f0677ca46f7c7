"""Qualtrics MaxDiff and rank order: three header rows, then a row for each person.

`Q1_4` holds the mark or the rank of the question's fourth item, and the second header row names
that item. `DO-Q-Q1` or `Q1_DO` lists the items that were shown; or `Q1_DO_4` is filled if the
fourth was. With neither, all were.
"""

import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from druthers.core.arrays import Flags, Floats
from druthers.core.errors import InputError
from druthers.core.wording import some
from druthers.data.labels import value_key
from druthers.data.layouts import marks, rankings
from druthers.data.layouts.codes import among, decode
from druthers.data.layouts.common import Layout
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels

_ORDER = re.compile(r"do-q-(.+)|(.+)_do")
_MARK = re.compile(r"(.+)_([0-9]+)")
_SPLIT_ORDER = re.compile(r"(.+)_do_([0-9]+)")
_ORDER_TITLE = re.compile(r"Display Order: (.+)|(.+?) - Display Order.*", re.IGNORECASE)
_NOT_REAL = 1 | 2 | 8  # Status is a sum of flags; these are preview, test and spam
_RANKED_SHARE = 0.8  # of answers that are 1, 2, 3 in some order; ratings seldom are
_SEEN = {"0": marks.SHOWN, "-99": marks.SHOWN}  # the codes for "seen but not answered"


@dataclass
class _Question:
    """Positions of columns. The keys are the items' numbers."""

    cells: dict[str, int] = field(default_factory=dict)
    order: int | None = None
    split_order: dict[str, int] = field(default_factory=dict)

    @property
    def orders(self) -> list[int]:
        return list(self.split_order.values()) if self.order is None else [self.order]


def _known(options: ReadOptions) -> dict[str, float]:
    own = marks.own_marks(options)
    swapped = own.get("1") == marks.BEST or own.get("2") == marks.WORST
    best, worst = ("1", "2") if swapped else ("2", "1")
    return {**marks.WORDS, **_SEEN, best: marks.BEST, worst: marks.WORST, **own}


def _arrange(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """One row for each item shown."""
    whole = replace(table, kept=None, derived={}, numbers={})
    top = whole.take(np.flatnonzero(~whole.column("user").empty())[:2])
    if len(top) < 2 or "importid" not in top.column("user")[1].lower():
        raise table.header_error(
            "a Qualtrics export needs its three header rows. Export it again, or name the "
            "columns of another layout with --column ROLE=NAME."
        )
    table = table.take(table.rows > top.rows[1])

    known, every = _known(options), _questions(table)
    # Two columns of 1 and 2 may as well be ranks, which run the other way.
    clear = {n: q for n, q in every.items() if len(q.cells) > 2 or q.orders or options.outcomes}
    asked = {name: each for name, each in clear.items() if _is_max_diff(table, each.cells, known)}
    is_max_diff = bool(asked)
    asked = asked or {name: each for name, each in clear.items() if _is_ranking(table, each.cells)}
    if not asked:
        raise table.header_error(
            "no question has marks for one best and one worst item, or ranks of three items or "
            "more. Name the marks with --outcome VALUE=MEANING, where the meaning is best or worst."
        )

    rows, questions, items, written, roles = [], [], [], [], dict(table.roles)
    for (key, question), names in zip(asked.items(), _item_names(top, asked), strict=True):
        roles |= {f"column {at}": at for at in (*question.cells.values(), *question.orders)}
        for (number, position), name in zip(question.cells.items(), names, strict=True):
            cell, shown = table.column(position), _shown(table, question, number, name)
            table.refuse(
                ~shown & (decode(cell, known) != marks.SHOWN),
                lambda _, at=position: (  # type: ignore[misc]
                    f"{table.name(at)} has a mark, but the display order does not list it as "
                    "shown. Correct one of the two."
                ),
            )
            rows.append(np.flatnonzero(shown))
            questions.append(key)
            items.append(name)
            written.append(cell.take(shown))
    if is_max_diff and not options.outcomes and any(among(c, ["1", "2"]).any() for c in written):
        notes.append(
            "Took 2 as best and 1 as worst. To swap them, use --outcome 1=best --outcome 2=worst."
        )
    if is_max_diff and (fixed := [name for name, each in asked.items() if not each.orders]):
        notes.append(
            f"Took {some(fixed)} to have shown all of their items. If they showed only some, "
            "export with the viewing order."
        )
    if others := [name for name, each in every.items() if name not in asked and each.cells]:
        kind = "MaxDiff" if is_max_diff else "rankings"
        notes.append(f"Left out questions that are not {kind}: {some(others)}.")

    column = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    values, codes = index_labels(*written)
    program = None if is_max_diff else "Qualtrics rank order"
    table = replace(table, roles=roles, program=program).take(np.concatenate(rows))
    return table.with_numbers(nth=pd.factorize(pd.Index(questions))[0][column]).with_columns(
        question=Column(column, pd.Index(questions, dtype=str)),
        item=Column(column, pd.Index(items, dtype=str)),
        **{"best_worst" if is_max_diff else "rank": Column(np.concatenate(codes), values)},
    )


def without_tests(table: Table, notes: list[str]) -> Table:
    status = table.optional("status")
    not_real = np.array([_is_not_real(text) for text in status.values], np.bool_)[status.codes]
    return table.leave_out(not_real, "marked as a preview, a test or spam", notes)


def _is_not_real(status: str) -> bool:
    key = value_key(status)
    if re.fullmatch("[0-9]{1,9}", key):
        return bool(int(key) & _NOT_REAL)
    return bool(re.search("preview|test|spam", key))


def _questions(table: Table) -> dict[str, _Question]:
    questions: dict[str, _Question] = {}
    for position, name in enumerate(table.headings):
        if found := _ORDER.fullmatch(name):
            questions.setdefault(found[1] or found[2], _Question()).order = position
        elif found := _SPLIT_ORDER.fullmatch(name):
            questions.setdefault(found[1], _Question()).split_order[found[2]] = position
        elif found := _MARK.fullmatch(name):
            questions.setdefault(found[1], _Question()).cells[found[2]] = position
    return questions


def _ranks(cells: Column) -> Floats:
    """NaN where an item has none, and infinite where a cell holds something else."""
    keys = [value_key(text) for text in cells.values]
    ranks = [
        np.nan if key in ("", *_SEEN) else float(key) if key.isdecimal() else np.inf for key in keys
    ]
    return np.array(ranks)[cells.codes]


def _is_ranking(table: Table, positions: dict[str, int]) -> bool:
    if len(positions) < 3:
        return False
    ranks = np.sort(np.column_stack([_ranks(table.column(at)) for at in positions.values()]))
    in_turn = ((ranks == np.arange(1, len(positions) + 1)) | np.isnan(ranks)).all(axis=1)
    answered = ~np.isnan(ranks[:, 1])
    return bool(answered.any() and in_turn[answered].mean() >= _RANKED_SHARE)


def _is_max_diff(table: Table, positions: dict[str, int], known: dict[str, float]) -> bool:
    """Whether most people who answered marked one best item, one worst and nothing else."""
    if len(positions) < 2:
        return False
    cells = np.column_stack([decode(table.column(place), known) for place in positions.values()])
    marked = (cells != marks.SHOWN).sum(axis=1)
    both = (cells == marks.BEST).any(axis=1) & (cells == marks.WORST).any(axis=1)
    return bool((both & (marked == 2)).sum() >= max(1, (marked > 1).sum() / 2))


def _item_names(top: Table, questions: dict[str, _Question]) -> list[list[str]]:
    """Of the ways to split each question's titles, that which other questions agree with most."""
    ways = [_ways_to_split(top, question) for question in questions.values()]
    uses = Counter(name for own in ways for names in own for name in names)
    return [max(own[::-1], key=lambda names: sum(uses[name] for name in names)) for own in ways]


def _ways_to_split(top: Table, question: _Question) -> list[list[str]]:
    """A title is the question, a hyphen and the item. Both may have hyphens of their own."""
    positions = list(question.cells.values())
    titles = [" ".join(top.column(position)[0].split()) for position in positions]
    dashed = [title.replace(" \u2013 ", " - ") for title in titles]  # as a spreadsheet retypes it
    shared = os.path.commonprefix(dashed)  # noqa: RUF071  # these are not paths
    ends = [*re.finditer(r"\s-\s|[?.:!]\s*-", shared)] or [*re.finditer("-", shared)]
    if not ends and sum("-" in title for title in titles) > len(titles) / 2:
        raise InputError(
            f"{top.source}, row {top.rows[0]}: the titles from {top.name(positions[0])} to "
            f"{top.name(positions[-1])} differ before the item's name. Start them alike."
        )
    for position in question.orders[:1]:  # its title has the question alone
        if found := _ORDER_TITLE.fullmatch(" ".join(top.column(position)[0].split())):
            text = found[1] or found[2]
            ends = [end for end in ends if shared[: end.end()].rstrip(" -") == text] or ends
    return [[title[end.end() :].strip() for title in titles] for end in ends] or [titles]


def _shown(table: Table, question: _Question, number: str, name: str) -> Flags:
    """A display order in one column lists numbers, or names if the export has labels."""
    if number in question.split_order:
        return ~among(table.column(question.split_order[number]), ["", "-99"])
    if question.order is None:
        return np.ones(len(table), np.bool_)
    order = table.column(question.order)
    lists = ({" ".join(part.split()) for part in text.split("|")} for text in order.values.tolist())
    found = [(number if "".join(each).isdigit() else name) in each for each in lists]
    return np.array(found, np.bool_)[order.codes]


def _read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    if not table.has("rank"):
        return marks.read(table, options, notes, _known(options))
    ranks = _ranks(table.column("rank"))
    table.refuse(np.isinf(ranks), lambda _: "a rank is not a whole number. Correct or empty it.")
    return rankings.with_ranks(table, ranks, options, notes)


LAYOUT = Layout(
    "Qualtrics MaxDiff",
    {"user": ("responseid",)},
    _read,
    arrange=_arrange,
    pairs=False,
)
