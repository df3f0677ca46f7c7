"""Rankings whose cells hold items: a column for each place, or a list in one cell."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from druthers.core.wording import some
from druthers.data.layouts.wide import columns
from druthers.data.layouts.wide.columns import Cells
from druthers.data.layouts.wide.question import (
    DISPLAY,
    PLACE_PHRASE,
    RANKING,
    Entries,
    Question,
    place_in,
)
from druthers.data.table import Table, index_labels

LAYOUTS = _IN_COLUMNS, _IN_ONE_CELL = (
    "rankings, with a column for each place",
    "rankings, each in one cell",
)
# Beside one of these, first and second are more likely the order in which items were shown.
VERDICTS = {
    "winner",
    "won",
    "outcome",
    "result",
    "chosen",
    "selected",
    "preferred",
    "best",
    "label",
}


def in_columns(places: Mapping[int, int], assumption: str = "") -> Question:
    """`places` are those of the columns at these positions."""
    positions = sorted(places, key=places.__getitem__)

    def entries(table: Table) -> Entries:
        cells = Cells.of_columns(table, positions)
        return _entries(cells.take(~cells.text.among(["NA"])))

    return Question(_IN_COLUMNS, "item", positions, entries, assumption)


def _entries(cells: Cells) -> Entries:
    again = cells.repeats()
    first = cells.take(~again)
    return Entries(
        first.row, first.text, first.place.astype(np.float64) + 1, True, cells.row[again]
    )


def guessed(table: Table, free: Sequence[int]) -> list[Question]:
    alone = {at: table.names[at] for at in free if place_in(table.names[at])}
    groups = [alone, *columns.by_question(table, [at for at in free if at not in alone]).values()]
    groups += _in_sentences(table, set(free).difference(*groups))
    questions = []
    for names in groups:
        places = {at: place_in(name) or 0 for at, name in names.items()}
        if _are_numbered_slots(table, names):
            places = {at: int(name) for at, name in names.items()}
        if len(places) < 2 or sorted(places.values()) != list(range(1, len(places) + 1)):
            continue
        if names is alone and not _names_say_ranking(table, names):
            continue
        cells = Cells.of_columns(table, list(places))
        if 4 * len(np.unique(cells.row[cells.repeats() & ~cells.text.among(["NA"])])) > len(table):
            continue
        numbers = cells.text.without_float_marks().among([str(n) for n in places.values()])
        if numbers.all() and not all(
            re.search("st|nd|rd|th|choice", n, re.I) for n in names.values()
        ):
            raise table.header_error(
                f"{some(list(names.values()))} could hold the items in those places, or the ranks "
                f"of the items with those numbers. Use "
                f"{columns.option('item', table, list(places))} for the first,"
                f" or {columns.option('rank', table, list(places))}."
            )
        written = some([table.names[at] for at in sorted(places, key=places.__getitem__)], 3)
        questions.append(in_columns(places, f"Took {written} as a ranking, best first."))
    return questions


def _in_sentences(table: Table, positions: set[int]) -> list[dict[int, str]]:
    """Headings that differ only in the place that they ask for."""
    groups: dict[str, dict[int, str]] = {}
    for at in sorted(positions):
        if found := PLACE_PHRASE.search(name := table.names[at]):
            groups.setdefault(name.replace(found[0], "").casefold(), {})[at] = found[0]
    return list(groups.values())


def _are_numbered_slots(table: Table, names: Mapping[int, str]) -> bool:
    """As `Q[1],Q[2]`, if they hold names that move between them and no row repeats one."""
    if len(names) < 3 or not all(re.search(r"\[[0-9]{1,5}\]$", table.names[at]) for at in names):
        return False
    cells = Cells.of_columns(table, list(names))
    texts = cells.text.values
    moved = len(np.unique(cells.text.codes * len(names) + cells.place)) > len(
        np.unique(cells.text.codes)
    )
    are_ranks = texts.str.match("[-0-9]").any() or any(map(place_in, texts.tolist()))
    return (
        moved and not are_ranks and not cells.repeats().any() and len(cells.row) >= 3 * len(names)
    )


def _names_say_ranking(table: Table, names: Mapping[int, str]) -> bool:
    """Some names, as `first,second` or `choice1,choice2`, may only list what was on offer."""
    words = columns.words(" ".join(names.values())) - {"first", "second", "third", "fourth"}
    if words - {"choice"} or (words and not next(iter(names.values()))[-1].isdigit()):
        return True
    others = [name for at, name in enumerate(table.headings) if at not in names]
    if len(names) == 2:
        return all(columns.is_person(name) or name == "timestamp" for name in others)
    return not VERDICTS & columns.words(" ".join(others)) and not {"answer", "response"} & {*others}


def lists(table: Table, free: Sequence[int], sure: bool = False) -> list[Question]:
    """Ticked boxes are saved in the same way, but in one order, and differ in what they list."""
    questions = []
    letters = [name[-1] for name in table.headings if re.search(r"(?:^|[ _.-])[a-z]$", name)]
    for position in free:
        column, words = table.column(position), columns.words(table.names[position])
        separator = columns.separator_of(column)
        if separator is None:
            continue
        question = Question(_IN_ONE_CELL, "item", [position], partial(_listed, position, separator))
        if sure:
            questions.append(question)
            continue
        cells = Cells.of_lists(column, separator)
        # In a judge's "A > B", the letters stand for the columns model_a and model_b.
        names_columns = cells.text.lowered().among(letters).all()
        if not _is_display(words) and not names_columns and _is_ranking(cells, separator, words):
            assumption = f"Took each list under {table.name(position)} as a ranking, best first."
            questions.append(replace(question, assumption=assumption))
    return questions


def _is_display(words: set[str]) -> bool:
    return bool(words & {*DISPLAY, "shown", "presented"}) and not words & RANKING


def _is_ranking(cells: Cells, separator: str, words: set[str]) -> bool:
    items, (item,) = index_labels(cells.text)
    sizes = np.unique(cells.row, return_counts=True)[1]
    if len(items) < 2 or cells.repeats().any() or np.median(sizes) < 2:
        return False
    if words & RANKING or (separator == ">" and 2 * len(items) <= len(item)):
        return True
    if (sizes != len(items)).any() or (separator == "," and len(items) == 2):
        return False
    orders = item.reshape(-1, len(items))
    return bool((orders != orders[0]).any() or words & {"order", "preference", "preferences"})


def _listed(position: int, separator: str, table: Table) -> Entries:
    return _entries(Cells.of_lists(table.column(position), separator))
