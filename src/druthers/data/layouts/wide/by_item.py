"""Questions with a column for each item, whose cells hold ranks, ratings or marks."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from druthers.core.arrays import Flags, Floats
from druthers.core.errors import InputError
from druthers.core.wording import quoted, some
from druthers.data.labels import labels, value_key
from druthers.data.layouts import marks
from druthers.data.layouts.wide import columns
from druthers.data.layouts.wide.question import DISPLAY, RANKING, Entries, Question, place_in
from druthers.data.numbers import NO_NUMBER, coded_numbers, non_answers
from druthers.data.table import Column, Table, index_labels

_LAYOUTS = {"rank": "rankings", "rating": "ratings", "best_worst": "best and worst"}
_RATE = {"rate", "rating", "ratings", "score", "scores", "stars", "points"}
_NO_RANK = (*NO_NUMBER, "unranked", "not ranked", "no opinion", "no preference")
_MARKS = {"1": marks.BEST, "0": marks.SHOWN, "-1": marks.WORST, **marks.WORDS}
_ABOUT_PEOPLE = {
    *("pid", "uid", "sid", "rid", "resp", "respondent", "case", "row", "index", "unnamed"),
    *("id", "no", "number", "timestamp", "time", "date", "year", "duration", "count", "weight"),
    *("age", "gender", "sex", "income", "education", "region", "country", "household", "children"),
    *("group", "segment", "wave", "round", "version", "question", "set", "status", "finished"),
}
_MEANS = r"\s*(?:[-\u2013=:(]|is\b|being\b|means\b|for\b|as\b)\s*(?:the |your )?"
_GOOD = "(?:best|most|highest|top|favou?rite|excellent)"
_BAD = "(?:worst|least|lowest|poor)"
#: Wordings such as "5 = best", by which a form says that its numbers do not run as a role's do.
_REVERSED = {
    "rank": re.compile(
        rf"\b1{_MEANS}{_BAD}|\b(?:[2-9]|[1-9][0-9]){_MEANS}{_GOOD}|{_BAD}[ \w]* to (?:the )?{_GOOD}"
    ),
    "rating": re.compile(rf"\b1{_MEANS}{_GOOD}"),
}
_UNREADABLE = np.inf
_MOST_WORDINGS = 1000  # a column with more different texts holds something else


def given(table: Table, role: str, positions: list[int]) -> list[Question]:
    groups = list(columns.by_question(table, positions).values())
    if sum(map(len, groups)) < len(positions):
        groups = [_whole_names(table, positions)]
    return [_question(table, role, items) for items in groups]


def guessed(table: Table, free: Sequence[int]) -> list[Question]:
    """From columns whose names start or end alike."""
    questions = []
    for shared, items in columns.by_question(table, free).items():
        if _are_no_items(table, list(items)):
            continue
        if role := _role(table, items, columns.words(shared)):
            questions.append(_question(table, role, items, assumed=True))
    return questions


def _are_no_items(table: Table, positions: Sequence[int]) -> bool:
    """Names such as order_id,order_size, or display_1,display_2. A grid holds only items."""
    names = [table.names[at] for at in positions]
    if names[0].endswith("]"):
        return False
    return all(columns.words(name) & DISPLAY for name in names) or any(
        re.search(r"(?:^|[ _.])id$", name, re.I) for name in names
    )


def _role(table: Table, items: Mapping[int, str], words: set[str]) -> str | None:
    if _are_marks(table, list(items)):
        return "best_worst"
    values = _grid(table, "rank", list(items))
    filled, readable = ~np.isnan(values), np.isfinite(values)
    if not filled.any() or readable.sum() < 0.8 * filled.sum():
        return None
    if any(map(place_in, index_labels(*map(table.column, items))[0].tolist())):
        return "rank"
    name, rows = table.names[next(iter(items))], values[filled.any(axis=1)]
    is_grid = name.endswith("]")
    if words & RANKING:
        within = ((values >= 0) & (values <= len(items)))[readable].all()
        share = _rankings(np.where(rows == 0, np.nan, rows)).mean()
        return "rank" if share >= 0.5 or (is_grid and within) else None
    if words & _RATE:
        return "rating" if is_grid and _rankings(rows).mean() < 0.9 else None
    # As a form saves its ranking question: "Question [item]" or "Question - item".
    is_form = (is_grid or " - " in name) and (filled.sum(axis=1) > 2).any()
    return "rank" if is_form and _rankings(rows).all() else None


def bare(table: Table, free: Sequence[int]) -> list[Question]:
    """From columns named only for their items, if each row marks or ranks just those."""
    if len(table) < 2:
        return []
    positions = [at for at in free if _is_marked(table.column(at))]
    if _are_marks(table, positions):
        return [_question(table, "best_worst", _whole_names(table, positions), assumed=True)]
    positions = numeric(table, free)
    if len(positions) < 3 or _are_no_items(table, positions):
        return []
    names = [table.titles.get(table.names[at], table.names[at]) for at in positions]
    # Numbered columns, such as Q1_2, may as well be places that hold the items' numbers.
    if all(name[-1].isdigit() for name in names) or columns.words(" ".join(names)) & _RATE:
        return []
    ranks = _grid(table, "rank", positions)
    if not _rankings(ranks).all() or not (ranks > 1).any():
        return []
    return [_question(table, "rank", _whole_names(table, positions), assumed=True)]


def numeric(table: Table, free: Sequence[int]) -> list[int]:
    """The columns that might hold ranks or ratings, by the look of them."""
    most = max(10, len(free))
    cells = {at: _cells(table, "rank", at) for at in free}
    filled = {at: own[~np.isnan(own)] for at, own in cells.items()}
    found = [at for at, own in filled.items() if len(own) and np.isin(own, range(most + 1)).all()]
    return [at for at in found if not _is_about_people(table, at)]


def _is_about_people(table: Table, position: int) -> bool:
    """By its name, or because it comes first and numbers the rows."""
    if _ABOUT_PEOPLE & columns.words(table.names[position]):
        return True
    if position or len(table) < 4:
        return False
    return np.array_equal(_cells(table, "rank", position), np.arange(1, len(table) + 1))


def remedy(table: Table, positions: list[int]) -> str:
    return (
        f"Use {columns.option('rank', table, positions)} if 1 is best, or "
        f"{columns.option('rating', table, positions)} if higher is better."
    )


def _whole_names(table: Table, positions: Sequence[int]) -> dict[int, str]:
    return dict(zip(positions, labels([table.names[at] for at in positions]), strict=True))


def _titled(table: Table, items: Mapping[int, str]) -> Mapping[int, str]:
    """SPSS names a column Q1_2, and keeps its item in a label such as "Rank these - tea"."""
    titles = [table.titles.get(table.names[at], "") for at in items]
    if not all(titles) or len(set(titles)) < len(titles):
        return items
    titled = replace(table, names=tuple(table.titles.get(name, "") for name in table.names))
    groups = list(columns.by_question(titled, items).values())
    return groups[0] if [*map(len, groups)] == [len(items)] else _whole_names(titled, list(items))


def _question(table: Table, role: str, items: Mapping[int, str], assumed: bool = False) -> Question:
    items = _titled(table, items)
    positions, assumption = list(items), ""
    if assumed:
        assumption = f"Took {some(list(items.values()), 12)} as the items"
        if role == "best_worst":
            assumption += "."
        else:
            _refuse_reversed(table, role, items)
            other, end = ("rating", "1") if role == "rank" else ("rank", "the highest number")
            assumption += (
                f", and {end} as the best. If it is the worst, use "
                f"{columns.option(other, table, positions)}."
            )
    layout = f"{_LAYOUTS[role]}, with a column for each item"
    return Question(layout, role, positions, partial(_entries, role, items, assumed), assumption)


def _refuse_reversed(table: Table, role: str, items: Mapping[int, str]) -> None:
    first, item = next(iter(items.items()))
    title = table.titles.get(table.names[first], table.names[first]).replace(item, "")
    for text in (title, *index_labels(*map(table.column, items))[0][:_MOST_WORDINGS].tolist()):
        if found := _REVERSED[role].search(text.casefold()):
            raise table.header_error(
                f"{table.name(first)} looks like a {role}, but the form says {quoted(found[0])}. "
                + remedy(table, list(items))
            )


def _entries(role: str, items: Mapping[int, str], assumed: bool, table: Table) -> Entries:
    positions = list(items)
    values = _grid(table, role, positions)
    bad = np.isinf(values) | ((values < 0) & (role == "rank"))
    wanted = "best, worst or shown" if role == "best_worst" else "a number"

    def problem(row: int) -> str:
        at = positions[bad[row].argmax()]
        return (
            f"{quoted(table.column(at)[row])}, under {table.name(at)}, cannot be used. "
            f"Give {wanted}, or leave the cell empty."
        )

    table.refuse(np.asarray(bad.any(axis=1)), problem)
    if assumed and role == "rank":  # such as a row of sums, or 99 for no answer
        table.refuse(
            np.asarray((values > len(items)).any(axis=1)),
            lambda _: (
                f"a rank is beyond the {len(items)} items. Correct or remove it, or use "
                f"{columns.option('rank', table, positions)} to take the ranks as they are."
            ),
        )
    filled = ~np.isnan(values)
    answered = np.broadcast_to(filled.any(axis=1, keepdims=True), filled.shape)
    shown = answered if role == "rank" else filled
    if role == "best_worst":  # an empty cell was shown, unless others are marked as shown
        shown = filled if (values == marks.SHOWN).any() else answered
        values = 2 - np.nan_to_num(values)
    row, place = np.nonzero(shown)
    return Entries(
        row, Column(place, pd.Index(list(items.values()), dtype=str)), values[row, place]
    )


def _grid(table: Table, role: str, positions: Sequence[int]) -> Floats:
    return np.column_stack([_cells(table, role, at) for at in positions])


def _cells(table: Table, role: str, position: int) -> Floats:
    """NaN if empty, and infinite if unreadable."""
    column = table.column(position)
    if role == "best_worst" and table.codes and not _is_marked(column):
        column = table.unlabelled().column(position)
    values = np.full(len(table), np.nan)
    with suppress(InputError):  # a doubtful decimal mark, perhaps in a column that is no item
        values = values if role == "best_worst" else coded_numbers(table, position).copy()
    rest = np.isnan(values) & ~column.lowered().among(_NO_RANK) & ~non_answers(table, position)
    codes, own = np.unique(column.codes[rest], return_inverse=True)
    meanings = np.full(len(codes), _UNREADABLE)
    if len(codes) <= _MOST_WORDINGS:
        meanings[:] = [_meaning(role, text) for text in column.values[codes].tolist()]
    values[rest] = meanings[own]
    return values


def _meaning(role: str, text: str) -> float:
    if role == "best_worst":  # as in "Most important"
        return _MARKS.get(value_key(text).split()[0], _UNREADABLE)
    if labelled := re.fullmatch(r"([0-9]{1,5})\s*(?:[-\u2013=:(]\s*[^\W\d].*|stars?)", text):
        return float(labelled[1])  # as in "1 (best)"
    return place_in(text) or _UNREADABLE


def _is_marked(column: Column) -> bool:
    keys = {value_key(text) for text in column.values[column.used()][:9].tolist()} - {"", "na"}
    return bool(keys) and all(key.split()[0] in _MARKS for key in keys)


def _are_marks(table: Table, positions: Sequence[int]) -> bool:
    """Whether most rows have one best and one worst, and none has more."""
    if len(positions) < 3:
        return False
    values = _grid(table, "best_worst", positions)
    best, worst = ((values == mark).sum(axis=1) for mark in (marks.BEST, marks.WORST))
    if np.isinf(values).any() or max(best.max(), worst.max()) > 1:
        return False
    return bool(2 * (best * worst).sum() > np.count_nonzero(best + worst))


def _rankings(values: Floats) -> Flags:
    """Which rows hold 1, 2, 3 and so on, each once."""
    ordered = np.sort(values, axis=1)
    return np.asarray(((ordered == np.arange(1, values.shape[1] + 1)) | np.isnan(ordered)).all(1))
