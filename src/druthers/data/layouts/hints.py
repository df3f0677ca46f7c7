"""The exact options for each way to read a table of pairs whose headings are not known.

The cells are used only to word a refusal, never to choose a reading.
"""

from difflib import SequenceMatcher
from itertools import combinations, pairwise

import numpy as np

from druthers.core.errors import InputError
from druthers.data.layouts.wide import columns
from druthers.data.numbers import read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table, index_labels

_ROWS = 1000
_COLUMNS = 30
_MOST_OUTCOMES = 3


def _options(table: Table, **positions: int) -> str:
    return " ".join(columns.option(role, table, [at]) for role, at in positions.items())


def of_winners(table: Table, options: ReadOptions) -> str:
    """For headings such as winner_name and loser_name."""
    headings = table.headings
    pairs = [
        (at, headings.index(name.replace(won, lost)))
        for won, lost in (("winner", "loser"), ("winning", "losing"))
        for at, name in enumerate(headings)
        if won in name and name.replace(won, lost) in headings
    ]
    if not pairs or options.columns.keys() - {"user", "winner", "loser"}:
        return ""
    winner, loser = min(pairs, key=lambda pair: _is_number(table, pair[0]))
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

    def likeness(two: tuple[int, int]) -> float:
        first, second = (table.headings[at][:100] for at in two)
        return SequenceMatcher(None, first, second).ratio()

    named, ways = _options(table, a=sides[0], b=sides[1]), []
    if len(numbers) > 1:
        a, b = max(pairwise(numbers), key=likeness)
        ways += [
            f"If each row is one game with two scores, use {named} "
            f"{_options(table, a_score=a, b_score=b)}.",
            f"If the numbers count each side's wins, use {named} "
            f"{_options(table, a_won=a, b_won=b)}.",
        ]
    results = [at for at in texts if 1 < len(index_labels(table.column(at))[0]) <= _MOST_OUTCOMES]
    results = [at for at in results if at not in sides] or numbers * (not ways)
    if results or not ways:
        outcome = _options(table, outcome=results[0]) if results else "--column outcome=NAME"
        ways.append(f"If one column holds the result, use {named} {outcome}.")
    return " ".join([*ways, "Any column can be given its role with --column ROLE=NAME."])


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
