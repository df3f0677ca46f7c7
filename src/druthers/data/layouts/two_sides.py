"""`user,a,b,outcome`: the two items as they were shown, and which side was picked."""

from collections.abc import Mapping

import numpy as np

from druthers.core import limits
from druthers.core.arrays import Flags, Floats
from druthers.core.wording import quoted, some
from druthers.data.labels import heading, value_key
from druthers.data.layouts.codes import (
    EMPTY,
    NO,
    SKIP,
    SKIPS,
    TIE_WORDS,
    YES,
    among,
    decode,
    how_to_map,
    is_number,
    keys_in,
    mapped,
    with_defaults,
    written_codes,
)
from druthers.data.layouts.common import Layout
from druthers.data.options import ReadOptions
from druthers.data.table import Table, same_labels

_NO_SIDE = {"tie": 0, "draw": 0, "": EMPTY, **SKIPS}
_WORDS = {"a": 1, "b": -1, "left": 1, "right": -1, **_NO_SIDE}
GRADES = {str(grade): grade for grade in range(-limits.GRADE, limits.GRADE + 1)}
_SMALL_CODES = {"0", "0.5", "1", "2"}
#: Outcomes that may mean something other than the item of that name.
RESERVED = {*_WORDS, *GRADES, *_SMALL_CODES}
_FEWEST_NAMES = 5  # rows whose side, a or b, is hardly an item's name by chance every time
_FEWEST_UNMIRRORED = 10  # strong wins for side a, with none for side b, that are hardly chance
_MEANINGS = f"a, b, tie, skip or a whole grade from -{limits.GRADE} to {limits.GRADE}"


def read(
    table: Table, options: ReadOptions, notes: list[str], words: Mapping[str, float] | None = None
) -> Table:
    """`words` are a program's own outcomes."""
    given = own_outcomes(options)
    written = written_codes(table, "outcome", {**_WORDS, **given})
    keys = keys_in(written)
    under_outcome = heading(table.names[table.roles["outcome"]]) == "outcome"
    known = {**_usual(table, given, keys, under_outcome), **(words or {}), **given}
    other = keys - set(known)
    numbers = {key for key in other if key in GRADES or key in _SMALL_CODES}
    # Numbers are grades only if some are negative, and the user has given none another meaning.
    is_recoded = any(is_number(k) and float(k) != to and np.isfinite(to) for k, to in given.items())
    are_graded = options.has_grades or any(key.startswith("-") for key in numbers)
    are_graded &= not is_recoded
    grades = decode(written, {**GRADES, **known} if are_graded else known)
    if are_graded and not options.has_grades and _is_lopsided(grades, numbers):
        grades = decode(written, known)

    only_numbers = under_outcome and bool(numbers) and other == numbers
    if not only_numbers and not keys <= {*given, *(words or ()), *_NO_SIDE, *_SMALL_CODES}:
        winners = _winners_if_all_named(table, {**(words or {}), **given})
        if winners is not None and other:
            return with_grades(table, winners, notes)
        if winners is not None and not (under_outcome and _are_plain_sides(table, grades, options)):
            table.refuse(
                winners != grades,
                lambda row: (
                    f"the outcome {quoted(written[row])} names both a side and an item. If it "
                    "is a side, say so with --outcome VALUE=MEANING for each value, as in "
                    "--outcome a=a --outcome b=b; else rename the item."
                ),
            )

    if not only_numbers and other - numbers:
        _refuse_stray_winners(table, {**(words or {}), **given}, np.isnan(grades))

    def problem(row: int) -> str:
        sides = f"Here a is {table.name('a')} and b is {table.name('b')}"
        if value_key(written[row]) in numbers and not given and (ways := _two_ways(numbers)):
            return (
                f"the outcome {quoted(written[row])} is ambiguous: the numbers "
                f"{some(sorted(numbers))} could be for either side. {sides}. Use {ways}."
            )
        # Once some values are mapped, every letter must be, so all are asked for at once.
        unclear = written.take(np.isnan(grades) | among(written, ("a", "b"))).texts().unique()
        values = [written[row], *(each for each in unclear[:20] if value_key(each) not in given)]
        why = "ambiguous" if value_key(written[row]) in {*numbers, "a", "b"} else "not known"
        remedy = how_to_map(dict.fromkeys(values), ("a", "b", "tie", "skip"))
        return (
            f"the outcome {quoted(written[row])} is {why}. {remedy} {sides}, and a whole grade, "
            "positive for a, is a meaning too."
        )

    table.refuse(np.isnan(grades), problem)
    return with_grades(table, grades, notes)


def _refuse_stray_winners(table: Table, words: Mapping[str, float], unknown: Flags) -> None:
    """If most unknown outcomes name the winner, the fault is in the few that do not."""
    stray = np.isnan(grades_of_winners(table, words))
    written = table.column("outcome")
    if stray.sum() <= (unknown & ~stray).sum():
        table.refuse(
            stray,
            lambda row: (
                f"the outcome {quoted(written[row])} names neither item. Correct "
                f"it, if it is misspelled. {how_to_map([written[row]], ('tie', 'skip'))}"
            ),
        )


def _is_lopsided(grades: Floats, numbers: set[str]) -> bool:
    """Whether the one negative number may be a code for no answer, as beside 1 and 2 for sides."""
    negative = [float(key) for key in numbers if key.startswith("-")]
    if len(negative) > 1 or "1" not in numbers:
        return False
    decided = grades[np.isfinite(grades)]
    is_far_off = -negative[0] > decided.max() + 3
    return bool(is_far_off or (decided > -negative[0]).sum() >= _FEWEST_UNMIRRORED)


def _two_ways(numbers: set[str]) -> str:
    """The options for both readings, if the numbers are two sides and perhaps a tie."""
    ties = numbers & {"0.5"} or (numbers & {"0"} if numbers == {"0", "1", "2"} else set())
    if len(sides := sorted(numbers - ties, key=float)) != 2 or sides[0].startswith("-"):
        return ""
    tie = "".join(f" --outcome {key}=tie" for key in ties)
    return ", or ".join(f"--outcome {a}=a --outcome {b}=b{tie}" for a, b in (sides, sides[::-1]))


def _usual(
    table: Table, given: Mapping[str, float], keys: set[str], under_outcome: bool
) -> dict[str, float]:
    """What words and letters mean unless the user says."""
    if under_outcome and keys.isdisjoint(given):  # as when the questions of `ask` come back
        return _WORDS
    usual = with_defaults(given, _WORDS)
    sides = [table.headings[table.roles[side]] for side in "ab" if side in table.roles]
    if "b" not in keys and any("away" in name for name in sides):
        usual.pop("a", None)
    # A side's own heading names it, even if the user calls the column left side b.
    return usual | {n: grade for n, grade in zip(sides, (1, -1), strict=False) if len(n) > 1}


def _winners_if_all_named(table: Table, words: Mapping[str, float]) -> Floats | None:
    first_rows = table.take(np.arange(min(len(table), 100)))  # which settle nearly every file
    for rows in (first_rows, table):
        if np.isnan(winners := grades_of_winners(rows, words)).any():
            return None
    return winners


def _are_plain_sides(table: Table, grades: Floats, options: ReadOptions) -> bool:
    """Whether outcomes that could be items' names are `a` and `b` as druthers writes them."""
    decided = np.abs(grades) == 1
    if not table.column("outcome").among(["a", "b"])[decided].all():
        return False
    is_ours = options.is_later or not {"answered_at", "gain"}.isdisjoint(table.headings)
    return is_ours or decided.sum() < _FEWEST_NAMES


def with_ties(table: Table, grades: np.ndarray) -> np.ndarray:
    """A column of ties overrules the winner, who is then only the one listed first."""
    if not table.has("tie"):
        return grades
    written = table.column("tie")
    tied = among(written, TIE_WORDS)
    if not tied.any():  # else it is a column of results, whose other words are no ties
        tied = among(written, (*YES, "x", "y", "t"))
        table.refuse(
            ~tied & ~among(written, (*NO, "", "n", "f", "na", "win", "won")),
            lambda row: (
                f"{quoted(written[row])}, under {table.name('tie')}, does not say whether the row "
                "is a tie. Write 1 or 0. If the column means something else, rename it."
            ),
        )
    return np.where(tied, 0, grades)


def own_outcomes(options: ReadOptions) -> dict[str, float]:
    return mapped(options, {**GRADES, **_WORDS}, _MEANINGS)


def grades_of_winners(table: Table, words: Mapping[str, float]) -> Floats:
    """Where the outcome is the winner's label; NaN if it is neither item's, nor a known word."""
    written = table.column("outcome")
    grades = decode(written, {**_NO_SIDE, **words})
    for role, grade in (("a", 1), ("b", -1)):
        grades[same_labels(written, table.column(role)) & ~written.empty()] = grade
    if np.isnan(grades).any():  # typed in another letter case
        a, b = (same_labels(written.lowered(), table.column(role).lowered()) for role in "ab")
        grades = np.where(np.isnan(grades) & (a != b), np.where(a, 1.0, -1.0), grades)
    return grades


def with_grades(table: Table, grades: Floats, notes: list[str]) -> Table:
    grades = with_ties(table, grades)
    table = table.with_numbers(grade=grades).leave_out(grades == EMPTY, "with no outcome", notes)
    return table.leave_out(table.numbers["grade"] == SKIP, "marked as skipped", notes)


LAYOUT = Layout("two sides", {"a": ("a",), "b": ("b",), "outcome": ("outcome", "winner")}, read)
