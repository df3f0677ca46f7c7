"""MaxDiff as Sawtooth saves it: the answers give a version, and a design file what it showed.

The design is `Version,Set,Item1,Item2,...`, or `version,question,item` with a row for each item.
The answers have a row for each person, with `MXD_1_b` and `MXD_1_w` for the first set of the
exercise `MXD`; or a row for each set.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from druthers.core.arrays import Integers, spans, starts
from druthers.core.wording import quoted, some
from druthers.data import designs
from druthers.data.labels import value_key
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import columns, picks
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels

_ANSWERS = (
    re.compile(r"(?P<name>.*?)[_ .]?(?P<task>[0-9]+)[_ .]?(?P<role>b|w|best|worst|most|least)"),
    re.compile(r"(?P<name>.*?)[_ .]?(?P<role>best|worst|most|least)[_ .]?(?P<task>[0-9]+)"),
)
#: B1 and W1, which say too little unless a design is given.
_SHORT = (re.compile(r"(?P<name>.*?[_ .]|)(?P<role>b|w)[_ .]?(?P<task>[0-9]+)"),)
_ROLES = {"b": "best", "most": "best", "w": "worst", "least": "worst"}
_PLACE = ("position", "alternative", "concept", "order")
#: A set's number, or None if a column gives it, to the positions of its best and worst.
Tasks = Mapping[str | None, Mapping[str, int]]


def _exercises(
    headings: Sequence[str], forms: Sequence[re.Pattern[str]] = _ANSWERS
) -> dict[str, dict[str | None, dict[str, int]]]:
    found: dict[str, dict[str | None, dict[str, int]]] = {}
    for position, name in enumerate(headings):
        if match := next(filter(None, (each.fullmatch(name) for each in forms)), None):
            task = found.setdefault(match["name"], {}).setdefault(value_key(match["task"]), {})
            task[_ROLES.get(match["role"], match["role"])] = position
    return found


def is_header(headings: Collection[str]) -> bool:
    exercises = _exercises(list(headings)).values()
    return any(len(task) == 2 for tasks in exercises for task in tasks.values())


def find(table: Table, options: ReadOptions) -> Layout | None:
    headings = table.headings
    if options.design is None:
        versioned = any(name.startswith("sys_mxdversion") for name in headings)
        by_set = "best" in headings and not set(designs.TASK).isdisjoint(headings)
        if is_header(headings) or versioned or (by_set and "version" in headings):
            raise table.header_error(
                "these MaxDiff answers do not say which items each set showed. "
                "Give the design file with --design FILE."
            )
        return None
    name, tasks = _exercise(table, options)
    version = _first(table, (f"sys_mxdversion_{name}", f"{name}_version", *designs.VERSION))
    if version is None and len(own := [n for n in headings if "version" in n]) == 1:
        version = None if own[0].startswith("sys_mxdversion_") and name else _first(table, own)
    task = _first(table, designs.TASK) if None in tasks else None
    if not all(tasks.values()) or (None in tasks and task is None):
        raise table.header_error(
            f"no answers to go with the design; found {some(table.names, 12)}. Name a column "
            "for each set, in --column best=Q1,Q3 --column worst=Q2,Q4; or head them "
            "set,best,worst, with a row for each set."
        )
    used = [at for own in tasks.values() for at in own.values()]
    used += [at for at in (version, task) if at is not None]
    read = partial(_read, designs.read_design(options.design), tasks, version, task)
    return columns.layout_of(
        "MaxDiff with a design", used, read, ("best", "worst", "chosen"), task is None
    )


def _first(table: Table, names: Sequence[str]) -> int | None:
    return next((table.position(name) for name in names if name in table.headings), None)


def _exercise(table: Table, options: ReadOptions) -> tuple[str, Tasks]:
    best, worst = (columns.given(table, options, role) for role in ("best", "worst"))
    best = best or columns.given(table, options, "chosen")
    found = _exercises(table.headings, _ANSWERS + _SHORT)
    if len(best) > 1:
        return _name_of(best, found), _named_tasks(table, best, worst, found)
    if any(len(task) == 2 for tasks in found.values() for task in tasks.values()):
        found = {n: tasks for n, tasks in found.items() if max(map(len, tasks.values())) == 2}
    else:
        found = _exercises(table.headings)
    places = {
        n: [at for own in tasks.values() for at in own.values()] for n, tasks in found.items()
    }
    names = [name for name in found if not best or best[0] in places[name]]
    if len(names) > 1:
        first = table.names[places[names[0]][0]]
        raise table.header_error(
            f"there are several exercises: {some(names)}. Name a column of the one that the "
            f"design is for, as in --column best={first}."
        )
    return (
        (names[0], found[names[0]]) if names else ("", {None: picks.pick_columns(table, options)})
    )


def _name_of(best: Sequence[int], exercises: Mapping[str, Tasks]) -> str:
    having = (n for n, tasks in exercises.items() for t in tasks.values() if best[0] in t.values())
    return next(having, "")


def _named_tasks(
    table: Table, best: Sequence[int], worst: Sequence[int], exercises: Mapping[str, Tasks]
) -> Tasks:
    """A set has the one number in which its heading differs from the others, or else its turn."""
    if worst and len(worst) != len(best):
        raise table.header_error(
            f"--column best= names {len(best)} columns and worst= {len(worst)}. Name one of each "
            "for every set."
        )
    partners = {t.get("best"): t.get("worst") for each in exercises.values() for t in each.values()}
    tasks: dict[str | None, dict[str, int]] = {}
    for role, positions in (("best", best), ("worst", worst)):
        numbers = (map(value_key, re.findall("[0-9]+", table.headings[at])) for at in positions)
        varying = [each for each in zip(*numbers, strict=False) if len({*each}) == len(positions)]
        turns = varying[0] if len(varying) == 1 else map(str, range(1, len(positions) + 1))
        for turn, position in zip(turns, positions, strict=True):
            tasks.setdefault(turn, {})[role] = position
            if not worst and (partner := partners.get(position)) is not None:
                tasks[turn]["worst"] = partner
    return tasks


def _read(
    design: Table,
    tasks: Tasks,
    version_at: int | None,
    task_at: int | None,
    table: Table,
    options: ReadOptions,
    notes: list[str],
) -> Table:
    if task_at is None:
        table = columns.with_people(table, notes)
    nothing, labelled = table.optional("nothing"), table
    # SPSS labels the answers with the items' names, where the design may have only their numbers.
    is_numbered = all(
        design.column(at).values.str.fullmatch("[0-9.]*").all() for at in _item_columns(design)
    )
    table = table.unlabelled() if is_numbered else table
    answers = {}
    for role in dict.fromkeys(role for own in tasks.values() for role in own):
        written = [table.column(own[role]) if role in own else nothing for own in tasks.values()]
        values, codes = index_labels(*written)
        answers[role] = Column(np.column_stack(codes).ravel(), values)
    task = Column(np.tile(np.arange(len(tasks)), len(table)), pd.Index(list(map(str, tasks))))
    table = table.take(np.repeat(np.arange(len(table)), len(tasks))).with_numbers(nth=task.codes)
    task = task if task_at is None else table.column(task_at)

    versions, _ = index_labels(design.optional("version"))
    if version_at is None and len(versions) > 1:
        raise table.missing_columns(["version"], "Add the version that each person was given.")
    version = table.optional("nothing") if version_at is None else table.column(version_at)
    by_version = version_at is not None and design.has("version")
    offered = _keys(design.optional("version"), design.column("task"), by_version)
    question = (sets := offered.unique()).get_indexer(offered)
    if not (is_long := "item" in design.headings):
        design.refuse(offered.duplicated(), lambda _: "this set is listed twice. Give it one row.")
    if not by_version and len(index_labels(version.take(~version.empty()))[0]) > 1:
        raise design.missing_columns(["version"], "The answers have several, so add it.")
    line = sets.get_indexer(_keys(version, task, by_version))
    answered = np.any([~each.lowered().among(["", "na"]) for each in answers.values()], axis=0)
    table.refuse(
        (line < 0) & answered,
        lambda row: (
            f"{design.source} has no set {quoted(task[row])} in version {quoted(version[row])}. "
            "Give the design that this survey used."
        ),
    )
    designs.refuse_strays(design, question, np.isin(question, line[answered]))
    shown = _listed(design, question) if is_long else _shown(design)
    start = starts(np.bincount(shown.cells.row, minlength=len(design) + 1))
    line = np.where(line < 0, len(design), line)  # a set with no items
    cells = shown.cells.take(spans(start, line))
    rows = np.repeat(np.arange(len(table)), np.diff(start)[line])
    asked = picks.Shown(columns.Cells(rows, cells.place, cells.text), shown.places)
    table = picks.picked(table, asked, answers, options, notes)
    if not (is_numbered and labelled.codes):
        return table
    names = _item_names(labelled, [at for each in tasks.values() for at in each.values()])
    item = table.column("item")
    if not set(item.texts()) <= set(names):  # they label places, or nothing
        return table
    return table.with_columns(item=replace(item, values=item.values.map(lambda n: names.get(n, n))))


def _item_names(table: Table, positions: Sequence[int]) -> Mapping[str, str]:
    named = (table.value_labels.get(table.names[at], {}) for at in positions)
    return {code: name for each in named for code, name in each.items()}


def _item_columns(design: Table) -> list[int]:
    if "item" in design.headings:
        return [design.position("item")]
    return [at for group in picks.numbered(design.headings).values() for at in group]


def _keys(version: Column, task: Column, by_version: bool) -> pd.MultiIndex:
    parts = (version, task) if by_version else (task,)
    return pd.MultiIndex.from_arrays([p.values.map(value_key).take(p.codes) for p in parts])


def _shown(design: Table) -> picks.Shown:
    groups = list(picks.numbered(design.headings).values())
    if len(groups) != 1:
        raise design.header_error(
            f"the columns of items are not clear; found {some(design.names, 12)}. "
            "Head them Item1, Item2 and so on; or item, with a row for each."
        )
    shown = picks.shown_in(design, groups[0])
    cells = shown.cells
    text = cells.text.without_float_marks()
    return picks.Shown(columns.Cells(cells.row, cells.place, text), shown.places)


def _listed(design: Table, question: Integers) -> picks.Shown:
    """From a row for each item. Its place in the set is that of its row, unless a column says."""
    design = replace(design, roles={"item": design.position("item")})
    design.require_filled("item")
    text, place = design.column("item"), pd.Series(question).groupby(question).cumcount().to_numpy()
    if (at := _first(design, _PLACE)) is not None:
        stated = pd.to_numeric(design.column(at).texts().to_numpy(), errors="coerce")
        place = np.lexsort((stated, question)).argsort() - starts(np.bincount(question))[question]
    design.refuse(
        pd.MultiIndex.from_arrays([question, text.texts()]).duplicated(),
        lambda row: f"{quoted(text[row])} is in one set twice. Correct the row, or remove it.",
    )
    order = np.lexsort((place, question))
    cells = columns.Cells(
        question[order], place[order].astype(int), text.take(order).without_float_marks()
    )
    return picks.Shown(cells, [{str(n + 1)} for n in range(place.max(initial=0) + 1)])
