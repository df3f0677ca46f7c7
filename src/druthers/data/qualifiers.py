"""Columns outside a layout whose names say that they change what a row means."""

import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.wording import quoted, some
from druthers.data.labels import heading
from druthers.data.layouts.codes import NO, TIE_WORDS, YES, among
from druthers.data.layouts.common import TIES, Layout, squeezed
from druthers.data.layouts.wide import columns
from druthers.data.numbers import is_count, read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, combinations, index_labels
from druthers.data.teams import members_agree

#: Headings, the values under them that rule a row out, and what such a row is called.
_EXCLUSIONS = (
    (("valid", "is_valid", "include", "included", "keep"), NO, "marked as not valid"),
    (("invalid", "is_invalid", "spam", "is_spam"), YES, "marked as not valid"),
    (("exclude", "excluded", "is_excluded", "deleted", "is_deleted"), YES, "marked as excluded"),
    (("skip", "skipped", "is_skip", "is_skipped"), YES, "marked as skipped"),
    (("anony",), NO, "in which the voter saw the models' names"),
)
_COUNTS = (
    *("n", "counts", "freq", "frequency", "repeats", "times", "votes", "wins"),
    *("n_votes", "num_votes", "vote_count", "n_wins", "num_wins", "win_count"),
)
WEIGHTS = (
    *("weights", "weighting", "wt", "wgt"),
    *(f"{kind}_weight" for kind in ("survey", "sample", "sampling", "respondent", "final")),
)
_CRITERIA = ("criterion", "criteria")
_TEAMS = re.compile(
    r"team|squad|crew|line.?up|partner|roster|alliance|faction|constructor|(?<![a-z])(side|pair|duo)"
)
_NUMBERING = re.compile(r"[ _.-]*[0-9]+")
_AVAILABLE = ("avail", "available", "availability", "is_available")
_RENAME = "If it means something else, rename it."


def without_excluded(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    for names, values, why in _EXCLUSIONS:
        for position in _unused(table, names, options):
            rows = among(table.column(position), values)
            table = replace(table, roles={**table.roles, f"exclusion {position}": position})
            table = table.leave_out(rows, why, notes)
            if rows.any():
                name, value = heading(table.names[position]), "true" if values is YES else "false"
                notes[-1] += f" They have {value} under {quoted(name)}."
    return table


def refuse_unread(table: Table, layout: Layout, options: ReadOptions) -> None:
    """Counts, weights and ties under a name that is likely to mean them, but may not."""
    for role, names in (("count", _COUNTS), ("weight", WEIGHTS)):
        is_read = table.has(role) or np.any(table.numbers.get(role, 1) > 1)  # as tallies are
        for position in () if is_read else _unused(table, names, options):
            numbers = read_numbers(table, position)
            if role == "count":
                matters = is_count(numbers).all() and (numbers != 1).any()
                matters = matters and not _numbers_the_rows(table, numbers)
            else:
                matters = (numbers >= 0).all() and (numbers != numbers[:1]).any()
            if matters and (layout.pairs or not _describes_items(table, position)):
                raise table.header_error(
                    f"the column {table.name(position)} seems to hold a {role} for each row. "
                    f"If so, use {columns.option(role, table, [position])}. {_RENAME}"
                )
    for position in () if options.is_later else _unused(table, _CRITERIA, options):
        criteria, _ = index_labels(table.column(position).lowered())
        if len(criteria) > 1 and table.headings[position] not in options.spoken_for():
            name = table.headings[position]
            raise table.header_error(
                f"the rows judge {some(criteria, 12)}, which do not add up. Choose with --where "
                f"{name}=VALUE, or use --by {name}. To pool them, rename the column."
            )
    if not layout.pairs:
        if table.has("rating"):
            _refuse_unnamed_raters(table, options)
        else:
            _refuse_teams(table, options)
            _refuse_unnamed_questions(table, options)
            _refuse_unavailable(table, options)
        return
    _refuse_level_scores(table, options)
    _refuse_partners(table, options)
    for position in _unused(table, ("outcome", "result", *TIES), options):
        marks = (*TIE_WORDS, *(YES if table.headings[position] in TIES else ()))
        if (among(table.column(position), marks) & (table.numbers["grade"] != 0)).any():
            raise table.header_error(
                f"the column {table.name(position)} calls some wins ties. "
                f"If they are, use {columns.option('tie', table, [position])}. {_RENAME}"
            )


def _numbers_the_rows(table: Table, numbers: Floats) -> bool:
    """Through the whole table, or afresh for each person."""
    goes_on = np.diff(numbers) == np.diff(table.rows)
    is_next_person = np.diff(index_labels(table.optional("user"))[1][0]) != 0
    return bool(goes_on.sum() > max(1, len(goes_on) / 2) and (goes_on | is_next_person).all())


def _groups(table: Table, *more: Column) -> int:
    """How many there are, once each question is split by these columns."""
    return len(combinations(table.optional("user"), table.optional("question"), *more)[1])


def _describes_items(table: Table, position: int) -> bool:
    """As a film's votes do. A count or a weight would be the same throughout a question."""
    varies = _groups(table, table.column(position)) > _groups(table)
    return varies and _groups(table, table.column("item")) == len(table)


def _refuse_teams(table: Table, options: ReadOptions) -> None:
    """A column that splits questions into groups whose members nearly always share a place."""
    names = [] if table.has("team") else list(filter(_TEAMS.search, table.headings))
    for position in _unused(table, names, options):
        team = table.column(position)
        if _groups(table) < _groups(table, team) < len(table) and members_agree(table, team):
            raise table.header_error(
                f"the column {table.name(position)} seems to put the items of a question into "
                f"teams. If so, use {columns.option('team', table, [position])}. If each item "
                "competed alone, remove the column."
            )


def _refuse_unnamed_raters(table: Table, options: ReadOptions) -> None:
    """Ratings that would be averaged as one person's, beside a column that tells them apart."""
    item = table.column("item")
    if "user" in table.roles or 4 * _groups(table, item) > 3 * len(table):
        return
    for position in _unused(table, table.headings, options):
        column = table.column(position)
        if 2 * _groups(table, column) <= len(table) < 1.05 * _groups(table, column, item):
            raise table.header_error(
                f"items are rated again and again, and no column is named user. If "
                f"{table.name(position)} says by whom, use "
                f"{columns.option('user', table, [position])}. To average them, remove that column."
            )


def _refuse_unnamed_questions(table: Table, options: ReadOptions) -> None:
    """A column such as task or race, each of whose values has its own first and its own others."""
    unused = [] if table.has("question") else list(_unused(table, table.headings, options))
    if not unused or not len(table):
        return
    is_best = table.numbers["level"] == table.numbers["level"].min()
    if is_best.sum() <= _groups(table):
        return
    for position in unused:
        group, _ = combinations(table.optional("user"), table.column(position))
        is_question = (np.bincount(group, is_best) == 1) & (np.bincount(group) > 1)
        if len(is_question) > _groups(table) and is_question.mean() > 0.9:
            role = "user" if columns.is_person(table.headings[position]) else "question"
            raise table.header_error(
                f"each value of {table.name(position)} has its own best item. If it tells the "
                f"answers apart, use {columns.option(role, table, [position])}. If not, remove it."
            )


def _refuse_level_scores(table: Table, options: ReadOptions) -> None:
    """Lists of winners and losers may also hold the games that were drawn."""
    if "winner" not in table.roles or table.has("tie"):
        return
    for word in ("score", "goals", "points", "pts"):
        scores = list(_unused(table, (f"winner_{word}", f"loser_{word}"), options))
        if len(scores) == 2:
            table.refuse(
                read_numbers(table, scores[0]) == read_numbers(table, scores[1]),
                lambda _: (
                    "the winner and the loser have the same score. Add a column tie, with 1 for "
                    "each game that was drawn, and 0 or nothing for one that was won."
                ),
            )


def _refuse_partners(table: Table, options: ReadOptions) -> None:
    """Two more columns of the same items, such as winner2 and loser_partner."""
    sides = [table.headings[table.roles[side]] for side in "ab" if side in table.roles]
    stems = {_NUMBERING.sub("", name) for name in sides}
    names = [n for n in table.headings if "partner" in n or _NUMBERING.sub("", n) in stems]
    partners = []
    for position in _unused(table, names, options):
        column = table.column(position)
        _, (other, a, b) = index_labels(column, table.column("a"), table.column("b"))
        is_item = np.isin(other, np.union1d(a, b)) & ~column.empty()
        if is_item.any() and not ((other == a) | (other == b)).any():
            partners.append(table.names[position])
    if len(partners) > 1:
        raise table.header_error(
            f"the columns {some(partners)} name teammates. Give teams a row for each member, "
            "under question,team,item,rank. To rank whole teams, make each one item."
        )


def _refuse_unavailable(table: Table, options: ReadOptions) -> None:
    for position in _unused(table, _AVAILABLE, options):
        column = table.column(position)
        if among(column, NO).any() and (offered := among(column, YES)).any():
            choice = shlex.quote(f"{table.names[position]}={column[int(offered.argmax())]}")
            raise table.header_error(
                f"the column {table.name(position)} seems to say that some items were not on "
                f"offer. If so, use --where {choice}. {_RENAME}"
            )


def _unused(table: Table, names: Collection[str], options: ReadOptions) -> Iterator[int]:
    named = options.beside_layout()
    wanted = set(map(squeezed, names))
    for position, name in enumerate(table.headings):
        is_free = name not in named and position not in table.roles.values()
        if is_free and squeezed(name) in wanted and table.is_readable(position):
            yield position
