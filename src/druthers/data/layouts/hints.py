"""The exact options for each way to read a table of pairs whose headings are not known.

The cells are used only to word a refusal, never to choose a reading.
"""

import re
from difflib import SequenceMatcher
from itertools import combinations, pairwise
from os.path import commonprefix

import numpy as np

from druthers.core.errors import InputError
from druthers.data.layouts.wide import columns
from druthers.data.numbers import read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table, index_labels

_ROWS = 1000
_COLUMNS = 30
_MOST_OUTCOMES = 7
_SCORE = re.compile("score|goal|point|pts|runs|wins|won")


def _options(table: Table, **positions: int) -> str:
    return " ".join(columns.option(role, table, [at]) for role, at in positions.items())


def of_winners(table: Table, options: ReadOptions) -> str:
    """For headings such as winner_name and loser_name."""
    headings = table.headings
    pairs = [
        (at, headings.index(name.replace(won, lost)))
        for won, lost in (("winner", "loser"), ("winning", "losing"))
        for at, name in enumerate(headings)
        if won in name and name.replace(won, lost) in headings and table.is_readable(at)
    ]
    if not pairs or options.columns.keys() - {"user", "winner", "loser"}:
        return ""
    winner, loser = min(
        pairs, key=lambda pair: (table.column(pair[0]).empty().mean(), _is_number(table, pair[0]))
    )
    named = _options(table, winner=winner, loser=loser)
    return f"If each row names a winner and a loser, use {named}."


def of_games(table: Table, options: ReadOptions) -> str:
    """For two columns that hold the same names, beside two of numbers or one of results."""
    table = table.take(np.arange(min(len(table), _ROWS)))
    free = columns.free(table, options)[:_COLUMNS]
    numbers = [at for at in free if _is_number(table, at)]
    texts = [at for at in free if at not in numbers]
    sides = [at for role in "ab" for at in columns.given(table, options, role)]
    if len(sides) < 2:
        sides = next((list(two) for two in combinations(texts, 2) if _share_names(table, *two)), [])
    if not sides:
        return ""
    named = _options(table, a=sides[0], b=sides[1])
    ways = []
    if scores := _scores(table, sides, numbers):
        a, b = scores
        ways += [
            f"If each row is one game with two scores, use {named} "
            f"{_options(table, a_score=a, b_score=b)}.",
            f"If the numbers count each side's wins, use {named} "
            f"{_options(table, a_won=a, b_won=b)}.",
        ]
    kinds = {at: len(index_labels(table.column(at))[0]) for at in texts if at not in sides}
    results = [at for at in kinds if 1 < kinds[at] <= _MOST_OUTCOMES]
    results.sort(key=lambda at: (kinds[at] > 3, table.column(at)[0][:1].isdigit()))
    results = results or numbers * (not ways)
    if results or not ways:
        outcome = _options(table, outcome=results[0]) if results else "--column outcome=NAME"
        ways.append(f"If one column holds the result, use {named} {outcome}.")
    return " ".join([*ways, "Any column can be given its role with --column ROLE=NAME."])


def _scores(table: Table, sides: list[int], numbers: list[int]) -> tuple[int, int] | None:
    """Two columns named as the sides are, as FTHG and FTAG are after Home and Away; or alike."""
    headings = [name[:100] for name in table.headings]
    first, second = (headings[at] for at in sides[:2])
    shared = (commonprefix([first[::step], second[::step]]) for step in (1, -1))  # noqa: RUF071
    start, end = map(len, shared)
    of_a, of_b = (name[start : len(name) - end] for name in (first, second))
    by_name = {headings[at]: at for at in numbers}
    mirrored = [
        (at, by_name[twin])
        for old, new in ((of_a, of_b), (of_a[:1], of_b[:1]))
        for name, at in by_name.items()
        if old in name and (twin := name.replace(old, new, 1)) != name and twin in by_name
    ]

    def fitness(two: tuple[int, int]) -> tuple[bool, float]:
        a, b = (headings[at] for at in two)
        likeness = 1.0 if two in mirrored else SequenceMatcher(None, a, b).ratio()
        return bool(_SCORE.search(a) and _SCORE.search(b)), likeness

    return max([*mirrored, *pairwise(numbers)], key=fitness, default=None)


def _is_number(table: Table, position: int) -> bool:
    try:
        numbers = read_numbers(table, position)
    except InputError:  # a doubtful decimal mark
        return True
    return bool(2 * np.isfinite(numbers).sum() >= (~table.column(position).empty()).sum())


def _share_names(table: Table, first: int, second: int) -> bool:
    """Whether they have some names in common, but seldom in one row."""
    _, (a, b) = index_labels(table.column(first), table.column(second))
    return bool(np.isin(a, b).any() and (a == b).mean() < 0.1)
