"""Qualtrics MaxDiff and rank order: three header rows, then a row for each person.

`Q1_4` holds the mark or the rank of the question's fourth item, and the second header row names
that item. `DO-Q-Q1` or `Q1_DO` lists the items that were shown; or `Q1_DO_4` is filled if the
fourth was. With neither, all were. In Qualtrics' own MaxDiff, each person's items differ, and
`2.4_MAXDIFF` has the one that `C2_4` marks.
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
from druthers.data.labels import heading, value_key
from druthers.data.layouts import marks, rankings
from druthers.data.layouts.codes import among, decode, with_defaults
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import columns
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels

_ORDER = re.compile(r"do-q-(.+)|(.+)_do")
_MARK = re.compile(r"(.+)_([0-9]+)")
_SPLIT_ORDER = re.compile(r"(.+)_do_([0-9]+)")
_ORDER_TITLE = re.compile(r"Display Order: (.+)|(.+?) - Display Order.*", re.IGNORECASE)
_FIELD = re.compile(r"\[Field-([^\]]+)\]$|\$\{e://Field/([^}]+)\}$")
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
    usual = {**marks.WORDS, best: marks.BEST, worst: marks.WORST}
    return {**_SEEN, **with_defaults(own, usual)}


def is_export(table: Table) -> bool:
    """Of a table that has the role `user`."""
    has_more_headings = table.column("user").values.str.contains(
        "importid|^response ?id$", case=False
    )
    return bool(has_more_headings.any() or "1.1_maxdiff" in table.headings or table.titles)


def responses(table: Table) -> Table:
    """For reading an export in another layout: its second row of headings becomes the titles."""
    is_heading = columns.further_headings(table)
    if not is_heading.any():
        return table
    titles = dict(zip(table.names, table.row(int(is_heading.argmax())), strict=False))
    return replace(table.take(~is_heading), titles=titles)


def _titles(table: Table) -> tuple[Table, list[str]]:
    """The responses, and each column's title from the second header row."""
    whole = replace(table, kept=None, derived={}, numbers={})
    top = whole.take(np.flatnonzero(~whole.column("user").empty())[:2])
    if len(top) == 2 and "importid" in top.column("user")[1].lower():
        titles = [top.column(at)[0] if top.is_readable(at) else "" for at in range(len(top.names))]
        return table.take(table.rows > top.rows[1]), [" ".join(title.split()) for title in titles]
    if table.titles or "1.1_maxdiff" in table.headings:
        titles = [table.titles.get(name, name) for name in table.names]
        return table.take(~columns.further_headings(table)), titles
    raise table.header_error(
        "a Qualtrics export needs its three header rows. Export it again, or name the "
        "columns of another layout with --column ROLE=NAME."
    )


def _arrange(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """One row for each item shown."""
    table, titles = _titles(table)
    known, every = _known(options), _questions(table)
    # Two columns of 1 and 2 may as well be ranks, which run the other way.
    clear = {n: q for n, q in every.items() if len(q.cells) > 2 or q.orders or options.outcomes}
    asked = {name: each for name, each in clear.items() if _is_max_diff(table, each.cells, known)}
    is_max_diff = bool(asked)
    asked = asked or {name: each for name, each in clear.items() if _is_ranking(table, each.cells)}
    if not asked:
        raise table.header_error(
            "no question has marks for one best and one worst item, or ranks of three items or "
            "more. Name the marks with --outcome VALUE=MEANING, where the meaning is best or "
            "worst. For a grid of ratings, name its columns, as in --column 'rating=Q1_*'."
        )

    rows, questions, items, written, roles = [], [], [], [], dict(table.roles)
    item_names = _item_names(table, titles, asked)
    for (key, question), names in zip(asked.items(), item_names, strict=True):
        roles |= {f"column {at}": at for at in (*question.cells.values(), *question.orders)}
        for (number, position), name in zip(question.cells.items(), names, strict=True):
            cell, shown = table.column(position), _shown(table, question, number, name)
            item = Column(np.zeros(len(table), np.int8), pd.Index([name], dtype=str))
            if (
                source := _field(table, f"{key[1:]}.{number}_maxdiff", titles[position])
            ) is not None:
                item, roles[f"field {source}"] = table.column(source), source
                shown &= ~item.empty()
            table.refuse(
                ~shown & (decode(cell, known) != marks.SHOWN),
                lambda _, at=position: (  # type: ignore[misc]
                    f"{table.name(at)} has a mark, but the display order does not list it as "
                    "shown, or its field names no item. Correct one of the two."
                ),
            )
            rows.append(np.flatnonzero(shown))
            questions.append(key)
            items.append(item.take(shown))
            written.append(cell.take(shown))
    has_fields = any(role.startswith("field") for role in roles)
    says_which = {"1", "2"} & set(marks.own_marks(options))
    if is_max_diff and not says_which and any(among(c, ["1", "2"]).any() for c in written):
        if has_fields:
            raise table.header_error(
                "such exports differ on whether 1 or 2 is the best item. Use --outcome 1=best "
                "--outcome 2=worst, or --outcome 1=worst --outcome 2=best."
            )
        notes.append(
            "Took 2 as best and 1 as worst. To swap them, use --outcome 1=best --outcome 2=worst."
        )
    whole = [n for each, n in zip(asked.values(), item_names, strict=True) if not each.orders]
    if is_max_diff and not has_fields and len(set(map(frozenset, whole))) < len(whole):
        raise table.header_error(
            "several questions list the same items, and nothing says which of them each person "
            "saw. Export with the viewing order; or, if all were shown, keep only one question."
        )
    if others := [name for name, each in every.items() if name not in asked and each.cells]:
        kind = "MaxDiff" if is_max_diff else "rankings"
        notes.append(f"Left out questions that are not {kind}: {some(others)}.")

    column = np.repeat(np.arange(len(rows)), [len(each) for each in rows])
    (values, codes), (labels, item_codes) = index_labels(*written), index_labels(*items)
    program = None if is_max_diff else "Qualtrics rank order"
    table = replace(table, roles=roles, program=program).take(np.concatenate(rows))
    return table.with_numbers(nth=pd.factorize(pd.Index(questions))[0][column]).with_columns(
        question=Column(column, pd.Index(questions, dtype=str)),
        item=Column(np.concatenate(item_codes), labels),
        **{"best_worst" if is_max_diff else "rank": Column(np.concatenate(codes), values)},
    )


def _field(table: Table, usual: str, title: str) -> int | None:
    """The column that has each person's item, if the question took its items from fields."""
    if found := _FIELD.search(title):
        name = heading(found[1] or found[2])
        if name not in table.headings:
            raise table.missing_columns([name], "It names the items shown. Export all fields.")
        return table.position(name)
    return table.position(usual) if usual in table.headings else None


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


def _item_names(
    table: Table, titles: list[str], questions: dict[str, _Question]
) -> list[list[str]]:
    """Of the ways to split each question's titles, that which other questions agree with most."""
    ways = [_ways_to_split(table, titles, question) for question in questions.values()]
    uses = Counter(name for own in ways for names in own for name in names)
    return [max(own[::-1], key=lambda names: sum(uses[name] for name in names)) for own in ways]


def _ways_to_split(table: Table, every_title: list[str], question: _Question) -> list[list[str]]:
    """A title is the question, a hyphen and the item. Both may have hyphens of their own."""
    positions = list(question.cells.values())
    titles = [every_title[position] for position in positions]
    dashed = [title.replace(" \u2013 ", " - ") for title in titles]  # as a spreadsheet retypes it
    shared = os.path.commonprefix(dashed)  # noqa: RUF071  # these are not paths
    ends = [*re.finditer(r"\s-\s|[?.:!]\s*-", shared)] or [*re.finditer("-", shared)]
    if not ends and sum("-" in title for title in titles) > len(titles) / 2:
        row = "" if table.header_row is None else f", row {table.header_row + 1}"
        raise InputError(
            f"{table.source}{row}: the titles from {table.name(positions[0])} to "
            f"{table.name(positions[-1])} differ before the item's name. Start them alike."
        )
    for position in question.orders[:1]:  # its title has the question alone
        if found := _ORDER_TITLE.fullmatch(every_title[position]):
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
    row_is_person=True,
)
