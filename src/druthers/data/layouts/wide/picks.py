"""A row for each set: the items shown, and which was best, worst or chosen."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from druthers.core.arrays import Flags
from druthers.core.wording import quoted, some
from druthers.data.labels import heading, value_key
from druthers.data.layouts import marks, two_sides
from druthers.data.layouts.codes import SKIP, decode, how_to_map
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import columns
from druthers.data.layouts.wide.columns import Cells
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table

_BEST = (
    "best",
    "most",
    "best_item",
    "best item",
    "best_choice",
    "most important",
    "most preferred",
)
_PICKS = {
    "best": _BEST,
    "worst": tuple(name.replace("best", "worst").replace("most", "least") for name in _BEST),
    "chosen": ("chosen", "choice", "selected", "picked", "pick", "winner"),
}
_SHOWN = "item|option|opt|alt|alternative|choice|shown|statement|concept|candidate|product|stimulus"
_NUMBERED = re.compile(rf"(.*?[^\W\d])[ _.#-]*([0-9]+)|(.+?[ _.-]|{_SHOWN})([a-z])")
#: What `--outcome` can say that a number in an answer is.
_NAMED = {"item", "place"}
_LISTS = ("items", "options", "alternatives", "choices", "shown", "set", "items_shown")


@dataclass(frozen=True)
class Shown:
    cells: Cells
    #: For each place in a set, the ways in which an answer may name that place.
    places: Sequence[Collection[str]]


def numbered(headings: Sequence[str]) -> dict[str, dict[int, str]]:
    """Columns such as item1, item2 or option_a, option_b, by stem, with each one's ending."""
    groups: dict[str, dict[int, str]] = {}
    for position, name in enumerate(headings):
        if found := _NUMBERED.fullmatch(name):
            stem = (found[1] or found[3]).rstrip(" _.-")
            groups.setdefault(stem, {})[position] = found[2] or found[4]
    return {stem: own for stem, own in groups.items() if len(own) > 1}


def is_header(headings: Collection[str]) -> bool:
    picked = any(name in headings for names in _PICKS.values() for name in names)
    return picked and any(re.fullmatch(_SHOWN, stem) for stem in numbered(list(headings)))


def pick_columns(table: Table, options: ReadOptions) -> dict[str, int]:
    """Of the roles `best` and `worst`, or else `chosen`."""
    found, headings = {}, table.headings
    for role, names in _PICKS.items():
        usual = [table.position(name) for name in names if name in headings]
        if len(columns.given(table, options, role)) > 1:
            raise table.header_error(
                f"--column {role}= names the answers to several sets, but nothing says what each "
                "showed. Give the design file with --design FILE."
            )
        if own := columns.given(table, options, role) or usual:
            found[role] = own[0]
    if "worst" in found and "best" not in found and "chosen" in found:
        found["best"] = found["chosen"]
    return {role: at for role, at in found.items() if role != "chosen" or "best" not in found}


def find(table: Table, options: ReadOptions) -> Layout | None:
    picks = pick_columns(table, options)
    if not picks or not set(picks.values()) <= set(table.readable()):
        return None
    shown = _shown_columns(table, options, picks)
    if not shown:
        return None
    if len(shown) == 2 and list(picks) == ["chosen"] and not options.columns.keys() - {"user"}:
        names = [(table.headings[at],) for at in (*shown, picks["chosen"])]
        roles = dict(zip(("a", "b", "outcome"), names, strict=True))
        return replace(two_sides.LAYOUT, required=roles, optional={"user": columns.PERSON})
    name = f"{'best and worst' if 'worst' in picks else 'choices'}, with a row for each set"
    used = [*shown, *picks.values()]
    return columns.layout_of(name, used, partial(_read, shown, picks), ("item", *_PICKS))


def _shown_columns(table: Table, options: ReadOptions, picks: Mapping[str, int]) -> dict[int, str]:
    """Other numbered columns, such as price1 and price2, do not hold the item that was picked."""
    if own := columns.given(table, options, "item"):
        listed = len(own) > 1 or columns.separator_of(table.column(own[0]))
        return {at: str(number) for number, at in enumerate(own, 1)} if listed else {}
    headings, free = table.headings, set(columns.free(table, options)) - set(picks.values())
    groups = {stem: own for stem, own in numbered(headings).items() if set(own) <= free}
    for at in free:
        if headings[at] in _LISTS and columns.separator_of(table.column(at)):
            groups[f"item {at}"] = {at: "1"}
    if letters := {at: headings[at] for at in sorted(free) if headings[at] in list("abcdefgh")}:
        groups |= {"letters": letters} if len(letters) > 2 else {}
    pick = table.column(next(iter(picks.values())))

    def hits(stem: str) -> float:
        cells = shown_in(table, groups[stem]).cells
        return len(np.unique(cells.row[_by_name(cells, pick)])) / max(1, (~pick.empty()).sum())

    named = [stem for stem in groups if columns.words(stem) & set(_SHOWN.split("|"))]
    is_text = 2 * (~pick.values.str.fullmatch(r"[0-9.]*")[pick.codes]).sum() > (~pick.empty()).sum()
    likely = [stem for stem in groups if is_text and hits(stem) > 0.5] or named
    return groups[likely[0]] if len(likely) == 1 else {}


def shown_in(table: Table, shown: Mapping[int, str]) -> Shown:
    first = table.column(next(iter(shown)))
    if len(shown) == 1:
        cells = Cells.of_lists(first, columns.separator_of(first) or ";")
        return Shown(cells, [{str(n + 1)} for n in range(cells.place.max(initial=0) + 1)])
    headings = table.headings
    places = [
        {value_key(end), headings[at], *([] if end.isdigit() else [str(number)])}
        for number, (at, end) in enumerate(shown.items(), 1)
    ]
    return Shown(Cells.of_columns(table, list(shown)), places)


def _read(
    shown: Mapping[int, str],
    picks: Mapping[str, int],
    table: Table,
    options: ReadOptions,
    notes: list[str],
) -> Table:
    if len(shown) > 1:
        notes.append(f"Took {some([table.names[at] for at in shown], 8)} as the items shown.")
    answers = {role: table.column(at) for role, at in picks.items()}
    return picked(table, shown_in(table, shown), answers, options, notes)


def picked(
    table: Table, shown: Shown, picks: Mapping[str, Column], options: ReadOptions, notes: list[str]
) -> Table:
    """From a row for each set to a row for each item. `picks` all name items, or all places."""
    named = {value_key(meaning) for meaning in options.outcomes.values()} & _NAMED
    marked = {cell: to for cell, to in options.outcomes.items() if value_key(to) not in _NAMED}
    options = replace(options, outcomes=marked)
    is_sawtooth = any(name.startswith("sys_mxdversion") for name in table.headings)  # saves items
    cells, rows = shown.cells, np.arange(len(table))
    table.refuse(
        np.isin(rows, cells.row[cells.repeats()]),
        lambda _: "an item is shown twice in one set. Correct it, or leave the cell empty.",
    )
    skips = {"": SKIP, "na": SKIP, "skip": SKIP, "skipped": SKIP, **marks.own_marks(options)}
    unanswered = {role: decode(pick, skips) == SKIP for role, pick in picks.items()}

    def missed(found: Mapping[str, Flags]) -> dict[str, Flags]:
        return {r: ~np.isin(rows, cells.row[found[r]]) & ~unanswered[r] for r in picks}

    by_name = {role: _by_name(cells, pick) for role, pick in picks.items()}
    by_place = {role: _by_place(shown, pick) for role, pick in picks.items()}
    not_names, not_places = (
        sum(map(np.sum, missed(each).values())) for each in (by_name, by_place)
    )
    found = by_place if not_places < not_names else by_name
    found = by_place if "place" in named else by_name if "item" in named else found
    for role, bad in missed(found).items():
        table.refuse(
            bad,
            lambda row, role=role: (  # type: ignore[misc]
                f"the {role} item, {quoted(picks[role][row])}, is not one of those shown: "
                f"{some(cells.text.take(cells.row == row).texts(), 8)}. Correct it, or, if it "
                "means no answer, use --outcome VALUE=skip."
            ),
        )
    for role, pick in (
        picks.items() if not (named or is_sawtooth or not_names or not_places) else ()
    ):
        table.refuse(
            np.isin(rows, cells.row[by_name[role] != by_place[role]]),
            lambda row, pick=pick: (  # type: ignore[misc]
                f"the answer {quoted(pick[row])} could be an item, or a place in its set, and so "
                f"could all others. {how_to_map([pick[row]], sorted(_NAMED))}"
            ),
        )
    worst = found.get("worst", np.zeros(len(cells.row), np.bool_))
    best = found.get("best", found.get("chosen", np.zeros_like(worst)))
    table.refuse(
        np.isin(rows, cells.row[best & worst]),
        lambda _: "the same item is both best and worst. Remove one of the two.",
    )
    answered = np.isin(rows, cells.row[best | worst])
    table.leave_out(~answered, "with an unanswered set", notes)
    kept = answered[cells.row]
    table = columns.unfolded(table, cells.row[kept], 0 * cells.row[kept], cells.text.take(kept))
    return table.with_numbers(level=(worst.astype(np.float64) - best)[kept])


def _by_name(cells: Cells, pick: Column) -> Flags:
    """As written if any item of the set is; else in any letter case, and with 3.0 for 3."""
    exact, loose = (
        _same(cells.text.values.map(key), pick.values.map(key), cells, pick)
        for key in (str, value_key)
    )
    return exact | (loose & ~np.isin(cells.row, cells.row[exact]))


def _same(items: pd.Index, picks: pd.Index, cells: Cells, pick: Column) -> Flags:
    of_item, of_pick = np.split(pd.factorize(items.append(picks))[0], [len(items)])
    return np.asarray(of_item[cells.text.codes] == of_pick[pick.codes][cells.row])


def _by_place(shown: Shown, pick: Column) -> Flags:
    known = {heading(name): place for place, names in enumerate(shown.places) for name in names}
    return np.asarray(decode(pick, known)[shown.cells.row] == shown.cells.place)
