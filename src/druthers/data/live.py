"""One plain answer, in a model's own terms, as a live system gives it.

The readers weigh every way in which a table can mislead, which takes as long for one row as for
thousands. Here each cell must mean what the model already takes it to mean. Anything else, and
every error, is left to them.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import CLICKS, GRADES, Answers, Pairs, Sets, Verdict
from druthers.core.arrays import Floats
from druthers.core.profiles import Profiles
from druthers.core.situations import Circumstance
from druthers.data import layouts
from druthers.data.anonymous import ANONYMOUS
from druthers.data.answers import OUR_COLUMNS
from druthers.data.conjoint import shown
from druthers.data.dates import day_of
from druthers.data.labels import heading, label, place_of, value_key, with_label
from druthers.data.layouts import (
    anchors,
    arena,
    clicks,
    marks,
    ratings,
    scores,
    two_sides,
    winner_loser,
)
from druthers.data.layouts.common import Layout
from druthers.data.merge import next_place
from druthers.data.options import ReadOptions
from druthers.data.rated import scale_named
from druthers.data.spellings import is_clearly_new

_MOST_ROWS = 100
_ISO = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2})?)?")
_CONJOINT = Layout(
    "conjoint",
    {"chosen": shown.CHOSEN},
    marks.read,
    {"user": shown.USER, "question": shown.QUESTION, "alternative": shown.ALTERNATIVE},
    pairs=False,
)
_OF_PAIRS = (two_sides.LAYOUT, arena.LAYOUT, scores.LAYOUT, winner_loser.LAYOUT)
_OF_SETS = (
    layouts.rankings.LAYOUT,
    marks.BEST_WORST,
    marks.BEST_AND_WORST,
    marks.CHOICES,
    ratings.LAYOUT,
    clicks.LAYOUT,
)

Cells = dict[str, Sequence[Any]]


class _UnusualError(Exception):
    pass


def _require(condition: object) -> None:
    if not condition:
        raise _UnusualError


class Live(NamedTuple):
    old: Answers  # with the labels of both
    new: Answers
    user: int


def read_live(
    source: object,
    known: Answers,
    known_layouts: Collection[str],
    options: ReadOptions,
    has_grades: bool,
) -> Live | None:
    try:
        return _Reader(_columns(source), known, options, known_layouts).read(has_grades)
    except _UnusualError:
        return None


def _columns(source: object) -> Cells:
    if isinstance(source, pd.DataFrame):
        _require(source.index.dtype.kind == "i" and source.index.name is None)
        _require(0 < len(source) <= _MOST_ROWS)
        names, rows = source.columns.tolist(), source.to_numpy(object).tolist()
    else:
        records: Any = [source] if isinstance(source, dict) else source
        _require(isinstance(records, list) and 0 < len(records) <= _MOST_ROWS)
        _require(all(isinstance(own, dict) and own.keys() == records[0].keys() for own in records))
        names = list(records[0])
        rows = [[own[name] for name in names] for own in records]
    cells: Cells = dict(zip(map(heading, names), zip(*rows, strict=True), strict=True))
    _require(len(cells) == len(names))
    return cells


@lru_cache(maxsize=64)
def _roles(
    headings: tuple[str, ...], named: tuple[tuple[str, str], ...], is_conjoint: bool
) -> tuple[Layout, dict[str, str]] | None:
    """The layout of these columns, if it has a use for each."""
    options = ReadOptions(columns=dict(named))
    found = [_CONJOINT] if is_conjoint else layouts.recognise(headings, options)
    if len(found) != 1 or found[0] not in (*_OF_PAIRS, *_OF_SETS, _CONJOINT):
        return None
    roles = found[0].found(headings, options)
    if anchors.can_anchor(found[0]) and "anchor" in headings:
        roles["anchor"] = "anchor"
    has_all = roles.keys() >= found[0].required.keys() and roles.keys().isdisjoint(["tie", "count"])
    return (found[0], roles) if has_all and {*roles.values()} == {*headings} else None


def _text(cell: object) -> str:
    _require(isinstance(cell, str | Real) and cell == cell)
    _require(text := label(cell))
    return text


def _number(cell: Any) -> float:
    _require(isinstance(cell, int | float | np.integer) and not isinstance(cell, bool))
    _require(abs(float(cell)) < 1e15)
    return float(cell)


def _is_empty(cell: Any) -> bool:
    return pd.isna(cell) is True or (isinstance(cell, str) and not cell)


def _mark(cell: object) -> float:
    mark = marks.MARKS.get("" if _is_empty(cell) else value_key(_text(cell)), np.inf)
    _require(mark <= marks.BEST)
    return mark


def _one(cells: Sequence[Any]) -> Any:
    _require(all(cell is cells[0] or (cell == cells[0]) is True for cell in cells))
    return cells[0]


class _Reader:
    def __init__(
        self, cells: Cells, known: Answers, options: ReadOptions, known_layouts: Collection[str]
    ) -> None:
        self.cells, self.known, self.options = cells, known, options
        attributes = known.profiles.attributes if known.profiles else ()
        others = (
            *known.covariate_names,
            *(own.name for own in known.circumstances),
            *(own.name for own in attributes),
        )
        apart = {*map(heading, others), *OUR_COLUMNS}
        headings = tuple(name for name in cells if name not in apart)
        found = _roles(headings, tuple(options.columns.items()), bool(attributes))
        if found is None or found[0].name not in known_layouts:
            raise _UnusualError
        self.layout, self.headings = found
        self.of = {role: cells[name] for role, name in self.headings.items()}
        self.is_sided = self.layout.sided and (len(known_layouts) > 1 or known.pairs.sided.any())

    def _named(self, name: str) -> Sequence[Any]:
        _require(heading(name) in self.cells)
        return self.cells[heading(name)]

    def read(self, has_grades: bool) -> Live:
        user, circumstances = self._user(), self.known.circumstances
        situation = np.array([[self._level(*own) for own in enumerate(circumstances)]], np.float64)
        names = self.known.covariate_names
        covariates = np.array([list(map(_number, self._named(name))) for name in names]).T
        covariates = covariates.reshape(len(next(iter(self.cells.values()))), len(names))
        around = user, situation, covariates
        pairs, sets = self.known.pairs.take(slice(0)), Sets.none()
        idle = sets
        if self.layout.pairs:
            pairs = self._pair(*around, has_grades)
        elif self.layout in (ratings.LAYOUT, clicks.LAYOUT):
            idle = self._rating(*around)
        else:
            sets = self._set(*around)
        old = self.known
        anchoring = old.anchoring.take(slice(0))
        new = replace(old, pairs=pairs, sets=sets, idle_ratings=idle, anchoring=anchoring)
        return Live(old, new, user)

    def _user(self) -> int:
        known = self.known
        if "user" not in self.of:
            _require(len(known.users) == 1 and known.users[0] == "" and "weight" not in self.of)
            return 0
        name, weight = _text(_one(self.of["user"])), 1.0
        _require(not name.startswith(ANONYMOUS) and known.users[0] != "")
        if "weight" in self.of:
            _require(known.weight_unit and (weight := _number(_one(self.of["weight"]))) > 0.0)
            weight /= known.weight_unit or 1.0
        users, user = with_label(known.users, name)
        if users is known.users:
            _require("weight" not in self.of or abs(weight / known.weight[user] - 1.0) < 1e-6)
        else:
            _require(is_clearly_new(name, known.users))
            self.known = replace(known, users=users, weight=np.append(known.weight, weight))
        return user

    def _item(self, cell: object) -> int:
        name, items = _text(cell), self.known.items
        if (item := place_of(items, name)) < 0:
            _require(is_clearly_new(name, items) and len(items) < limits.ITEMS)
            items, item = with_label(items, name)
            self.known = replace(self.known, items=items)
        return item

    def _level(self, column: int, own: Circumstance) -> float:
        if own.role == "cluster" and heading(own.name) not in self.cells:
            return np.nan
        cell = _one(self._named(own.name))
        if own.role == "time" and not own.is_date:
            return _number(cell)
        if own.role == "time":
            _require(isinstance(cell, date) or (isinstance(cell, str) and _ISO.fullmatch(cell)))
            _require(np.isfinite(day := day_of(cell)))
            return day
        levels, level = with_label(own.levels, name := _text(cell))
        if levels is not own.levels:
            _require(own.role == "cluster" and not name.endswith(".0"))
            circumstances = list(self.known.circumstances)
            circumstances[column] = replace(own, levels=levels)
            self.known = replace(self.known, circumstances=tuple(circumstances))
        return level

    def _pair(self, user: int, situation: Floats, covariates: Floats, has_grades: bool) -> Pairs:
        _require(len(covariates) == 1 and not self.known.has_teams)
        sides = ("winner", "loser") if self.layout is winner_loser.LAYOUT else "ab"
        a, b = (_text(self.of[side][0]) for side in sides)
        grade, offers_tie = self._grade(a, b, has_grades), self.known.pairs.offers_tie.any()
        _require(a != b and (abs(grade) == 1 or offers_tie))
        said = grade, 1, offers_tie, self.is_sided, covariates, situation, next_place(self.known)
        return Pairs.of(user, [self._item(a)], [self._item(b)], *said)

    def _grade(self, a: str, b: str, has_grades: bool) -> int:
        if self.layout is winner_loser.LAYOUT:
            return 1
        if self.layout is scores.LAYOUT:
            return int(np.sign(_number(self.of["a_score"][0]) - _number(self.of["b_score"][0])))
        written, is_ours = _text(self.of["outcome"][0]), self.headings["outcome"] == "outcome"
        words: Mapping[str, float] = arena.WORDS if self.layout is arena.LAYOUT else {}
        given = two_sides.own_outcomes(self.options) if self.options.outcomes else {}
        words = {**(GRADES if is_ours else {"tie": 0}), **words, **given}
        if has_grades:
            words = {**two_sides.GRADES, **words}
        if (grade := words.get(key := value_key(written))) is None:
            _require(written in (a, b) and len(key) > 1 and key not in two_sides.RESERVED)
            return 1 if written == a else -1
        is_name = key in (value_key(a), value_key(b)) and not (is_ours and written in GRADES)
        _require(np.isfinite(grade) and not is_name)
        return int(grade)

    def _rating(self, user: int, situation: Floats, covariates: Floats) -> Sets:
        _require(len(covariates) == 1)
        question = _text(self.of["question"][0]) if "question" in self.of else ""
        is_click = self.layout is clicks.LAYOUT
        return Sets(
            np.array([user], np.int32),
            np.arange(2),
            np.array([self._item(self.of["item"][0])], np.int32),
            np.zeros(1, np.int32),
            scale=np.array([CLICKS if is_click else scale_named(question)]),
            rating=np.array([1.0 if is_click else _number(self.of["rating"][0])]),
            times_rated=np.ones(1, np.int32),
            situation=situation,
            covariates=covariates,
            place=np.array([next_place(self.known)], np.int32),
        )

    def _set(self, user: int, situation: Floats, covariates: Floats) -> Sets:
        _require("question" in self.of and _text(_one(self.of["question"])))
        levels, size = self._levels(), len(covariates)
        if self.layout is _CONJOINT:
            _require(sum(levels) == -1 and not (self.known.pairs or self.options.adds_none))
            items = list(map(self._profile, range(size)))
        else:
            items = list(map(self._item, self.of["item"]))
        _require(("team" in self.of) == self.known.has_teams)
        teams = [_text(own).casefold() for own in self.of.get("team", "-" * size)]
        # In a race, several teams may have a member in common, such as a car.
        _require(len({*zip(teams, items, strict=True)} if len({*teams}) > 2 else {*items}) == size)
        order = sorted(range(size), key=lambda row: (levels[row], teams[row], items[row]))
        distinct = sorted({*levels})
        sets = Sets(
            np.array([user], np.int32),
            np.array([0, size]),
            np.array([items[row] for row in order], np.int32),
            np.array([distinct.index(levels[row]) for row in order], np.int32),
            situation=situation.repeat(size, axis=0),
            covariates=covariates[order],
            place=np.array([next_place(self.known)], np.int32),
        )
        if "team" in self.of:
            count = len({*teams})
            _require(1 < count == len({*zip(teams, levels, strict=True)}) < size)
            _require((len(distinct) > 1 or count == 2) and "anchor" not in self.of)
            teams = [teams[row] for row in order]
            return replace(sets, teammate=np.array([*map(str.__eq__, teams, ["", *teams])]))
        _require(len(distinct) > 1)
        if "anchor" in self.of:
            _require((said := _text(_one(self.of["anchor"])).upper()) in Verdict.__members__)
            sets = replace(sets, verdict=np.array([Verdict[said]], np.int8))
        if (known := self.known.sets.position).size:
            sets = replace(sets, position=np.add(order, 1).astype(known.dtype))
        return sets

    def _levels(self) -> list[float]:
        """Lowest for the best."""
        if "rank" in self.of:
            _require(min(ranks := list(map(_number, self.of["rank"]))) >= 1.0)
            return ranks
        _require(not self.options.outcomes)
        if self.layout is not marks.BEST_AND_WORST:
            return [-_mark(cell) for cell in self.of.get("chosen") or self.of["best_worst"]]
        both = [*zip(map(_mark, self.of["best"]), map(_mark, self.of["worst"]), strict=True)]
        _require({*both} <= {(0, 0), (1, 0), (0, 1)})
        return [worst - best for best, worst in both]

    def _profile(self, row: int) -> int:
        known = self.known.profiles
        assert known is not None
        cells = [self._named(own.name)[row] for own in known.attributes]
        name = self.of["alternative"][row] if "alternative" in self.of else ""
        if all(map(_is_empty, cells)):
            _require(known.is_none.any())
            return int(known.is_none.argmax())
        _require(
            isinstance(name, int) or (isinstance(name, str) and (len(name) < 2 or name.isdecimal()))
        )
        values, is_same = [], ~known.is_none
        for own, cell, tested in zip(known.attributes, cells, known.values.T, strict=True):
            _require(not own.unit and (own.is_number or _text(cell) in own.levels))
            values.append(_number(cell) if own.is_number else own.levels.index(_text(cell)))
            is_value = tested == values[-1]
            _require(is_value.any() or np.nanmin(tested) < values[-1] < np.nanmax(tested))
            is_same = is_same & is_value
        _require(any(cells))  # a row of zeros may stand for none
        if is_same.any():
            return int(is_same.argmax())
        new = Profiles(known.attributes, np.array([values], np.float64), np.zeros(1, np.bool_))
        items, item = with_label(self.known.items, new.labels()[0])
        _require(item == len(known))
        self.known = replace(self.known, items=items, profiles=known.followed_by(new))
        return item
