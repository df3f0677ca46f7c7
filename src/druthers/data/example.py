"""One real row in words, by which a user sees at once if a file was read the wrong way round."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from druthers.core.notices import Code, Notice
from druthers.core.wording import quoted
from druthers.data import teams
from druthers.data.indexing import Part
from druthers.data.layouts import clicks
from druthers.data.reading import Reading
from druthers.data.table import Table, combinations

_FIRST_ROWS = 1000  # whose people settle nearly every file
_LONGEST_LABEL = 60
_LONGEST_PROFILE = 200
_RIVALS_NAMED = 3
_ANSWERS = (
    *("outcome", "chance", "a_score", "b_score", "a_won", "b_won"),
    *("rank", "rating", "best_worst", "chosen", "buy", "none"),
)


def with_example(reading: Reading, parts: Sequence[Part]) -> Reading:
    """With a last note, on the first row that has a winner, or else on the first."""
    found = [
        _of_pairs(part) if part.layout.pairs else _of_sets(part)
        for part in parts
        if len(part.table)
    ]
    return replace(reading, notes=(*reading.notes, *clearest(found)))


def clearest(examples: Sequence[Notice]) -> list[Notice]:
    """One of them, if there are any."""
    return sorted(examples, key=lambda each: (not each.data["has_winner"], each.data["row"]))[:1]


def _of_pairs(part: Part) -> Notice:
    table = part.table
    has_winner = table.numbers["grade"] != 0
    at = int(has_winner.argmax())
    if "count" in table.numbers:  # of a row's tallies, the largest
        at += int(
            ((table.rows == table.rows[at]) * has_winner * table.numbers["count"])[at:].argmax()
        )
    row = table.take(np.array([at]))
    grade = int(row.numbers["grade"][0])
    first, second = (_named(part, row, side) for side in ("ab" if grade >= 0 else "ba"))
    said = f"{first} {'beat' if grade else 'tied with'} {second}"
    if abs(grade) > 1 and not row.has("chance"):
        said += f" by a grade of {abs(grade)}"
    if (count := int(row.numbers.get("count", [1])[0])) > 1:
        said += f" {count:,} times"
    return _notice(row, said, grade != 0)


def _of_sets(part: Part) -> Notice:
    if part.layout is clicks.LAYOUT:
        row = part.table.take(np.array([0]))
        said = f"{_named(part, row, 'user')} chose {_named(part, row)} over the items not listed"
        return _notice(row, said, True)
    question = _first_decided(part.table)
    if question is None:
        row = part.table.take(np.array([0]))
        if part.table.has("team"):
            return _notice(row, f"the team of {_named(part, row)} drew", False)
        return _notice(row, f"{_named(part, row)} was put above no other item", False)
    team = teams.numbered(question, np.zeros(len(question), np.int64))
    first = np.sort(np.unique(team, return_index=True)[1])  # each team's row, best first

    def name(place: int) -> str:
        members = np.flatnonzero(team == team[first[place]])
        names = [_named(part, question.take(at)) for at in members[:_RIVALS_NAMED, None]]
        return " + ".join(names + ["..."] * (len(members) > _RIVALS_NAMED))

    level = question.numbers["level"][first]
    beaten = np.flatnonzero(level > level[0])
    most = _RIVALS_NAMED if part.profiles is None else 1
    has_last = most > 1 and level[0] < level[-2] < level[-1]
    named = beaten[: min(most, len(beaten)) - has_last]
    rivals = [name(place) for place in named]
    if more := len(beaten) - len(named) - has_last:
        rivals.append(f"{more:,} more")
    if has_last:
        rivals.append(f"{name(beaten[-1])}, which came last")
    listed = " and ".join(filter(None, [", ".join(rivals[:-1]), rivals[-1]]))
    return _notice(question.take(first[:1]), f"{name(0)} beat {listed}", True)


def _first_decided(table: Table) -> Table | None:
    """The rows, best first, of the first question that puts one item above another."""
    user = table.column("user")
    first_people = {*user.values[np.unique(user.codes[:_FIRST_ROWS])].tolist()} - {""}
    for chosen in (user.among(first_people), np.ones(len(table), np.bool_)):
        rows = table.take(chosen)
        asked = rows.column("user"), rows.optional("question")
        if rows.has("rating"):  # one that is repeated is averaged, so its row says too little
            rated, _ = combinations(*asked, rows.column("item"))
            rows = rows.take(np.bincount(rated)[rated] == 1)
            asked = rows.column("user"), rows.optional("question")
        question, firsts = combinations(*asked)
        level = rows.numbers["level"].astype(np.float64)
        lowest = level[firsts]
        np.maximum.at(lowest, question, level)
        if len(is_above := np.flatnonzero(level < lowest[question])):
            rows = rows.take(question == question[is_above[rows.rows[is_above].argmin()]])
            return rows.take(np.argsort(rows.numbers["level"], kind="stable"))
    return None


def _named(part: Part, row: Table, role: str = "item") -> str:
    label = row.column(role)[0]
    if part.profiles is None:
        return label if label.isprintable() and len(label) <= _LONGEST_LABEL else quoted(label)
    label = part.profiles.take(np.array([int(label) % len(part.profiles)])).labels()[0]
    return f"({repr(label[:_LONGEST_PROFILE])[1:-1]}{'...' * (len(label) > _LONGEST_PROFILE)})"


def _notice(row: Table, said: str, has_winner: bool) -> Notice:
    """With the cells that hold the answer, as they are written."""
    cells = [(row.column(row.roles[role])[0], role) for role in _ANSWERS if role in row.roles]
    written = [f"{quoted(cell)} under {row.name(role)}" for cell, role in cells if cell]
    said += f" ({', '.join(written)})" if written else ""
    return Notice(Code.EXAMPLE, row=int(row.rows[0]), said=said, has_winner=has_winner)
