"""`a,b,chance_of_a`: how likely a judge thinks it that `a` is the better, as `sort` writes it.

A chance measures the lead on the scale of votes, and the noise of that measurement is learned.
"""

import numpy as np

from druthers.core.answers import GRADES
from druthers.core.arrays import Floats
from druthers.core.likelihoods import chance_outcomes
from druthers.core.wording import quoted
from druthers.data.layouts.codes import EMPTY, SKIPS, decode
from druthers.data.layouts.common import Layout
from druthers.data.layouts.two_sides import with_grades
from druthers.data.numbers import checked_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Table

#: The chance for which each word stands.
CHANCES = {word: (grade + 1) / 2 for word, grade in GRADES.items()}
WORDS = {chance: word for word, chance in CHANCES.items()}


def are_votes(chances: Floats) -> bool:
    """If all are 0, ½ or 1, they stand for plain wins and ties."""
    return bool(np.isin(chances, list(CHANCES.values())).all())


def read_chances(table: Table) -> Floats:
    """A row with no chance has that of its outcome, or else the code for empty or skipped."""
    written = table.optional("outcome")
    chances = checked_numbers(
        table, "chance", lambda p: (p >= 0.0) & (p <= 1.0), "Write a number from 0 to 1.", gaps=True
    )
    chances = np.where(np.isnan(chances), decode(written, {**CHANCES, **SKIPS, "": EMPTY}), chances)
    table.refuse(
        np.isnan(chances),
        lambda row: f"the outcome {quoted(written[row])} is not known. Write a, b, tie or skip.",
    )
    return chances


def read(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    grades = read_chances(table)
    answered = np.isfinite(grades)
    is_measured = ~table.column("chance").empty() & (grades > 0.0) & (grades < 1.0)
    is_measured &= options.has_chances or not are_votes(grades[answered])
    measured = chance_outcomes(grades[is_measured])
    grades[answered] = np.sign(grades[answered] - 0.5)
    grades[is_measured] = measured
    return with_grades(table.with_numbers(is_chance=is_measured), grades, notes)


LAYOUT = Layout(
    "two sides, with chances",
    {"a": ("a",), "b": ("b",), "chance": ("chance_of_a",)},
    read,
    optional={"outcome": ("outcome",), "fingerprint": ("fingerprint",)},
)
