"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.arrays import Flags, Floats
from druthers.core.wording import quoted
from druthers.data.table import Table

#: What programs and people write for a number that is not known.
NO_NUMBER = ("", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "-", "\u2013", "?", ".")
_NO_ANSWER = re.compile(
    r".*(?:do(?:n.?t| not) know|\bdk\b|refus|no (?:answer|opinion|response)|\bn/?a\b|missing"
    r"|not (?:applic|sure|asked|answered|tried|seen|rated|ranked|to say)|can(?:.?t|not) say"
    r"|(?:never|haven.?t) (?:heard|tried|used|seen)).*",
    re.IGNORECASE,
)
# Units and grouping marks that cannot be mistaken for a decimal mark.
_DECORATION = "^[$€£¥]|[$€£¥%]$|[ \u00a0\u202f'\u2019]"


def read_numbers(table: Table, position: int) -> Floats:
    """A column's numbers, NaN where a cell is not one. A column has one decimal mark."""
    raw = table.raw(position)
    if pd.api.types.is_any_real_numeric_dtype(raw) or pd.api.types.is_bool_dtype(raw):
        return raw.to_numpy(np.float64, na_value=np.nan)
    column = table.column(position)
    text = column.values.str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-")
    point = parse(text, decimal=".", thousands=",")[column.codes]
    if not text.str.contains("[.,]").any():
        return point
    comma = parse(text, decimal=",", thousands=".")[column.codes]
    lead = np.isnan(comma).sum() - np.isnan(point).sum()
    if lead:
        return point if lead > 0 else comma

    # Both marks read as many cells, so every mark is followed by three digits, or they are mixed.
    differs = ~np.isnan(comma) & (point != comma)
    has_comma = differs & np.asarray(text.str.contains(","))[column.codes]
    doubtful = has_comma
    if table.decimal_comma:
        if has_comma.any():
            return comma
        # "1.200" beside "30" may be thousands. If every cell has the point, only the unit differs.
        doubtful = differs & (point == comma).any(where=point != 0.0)
    table.refuse(
        doubtful,
        lambda row: (
            f"the mark in {quoted(column[row])}, under {quoted(table.names[position])}, could "
            "separate decimals or thousands. Write no thousands separators, and use decimal "
            "commas in a file with semicolons, or decimal points in any other."
        ),
    )
    return point


def coded_numbers(table: Table, position: int) -> Floats:
    """As `read_numbers`, but a value label that is no number, such as "Good", gives its code."""
    numbers = read_numbers(table, position)
    if table.codes and (np.isnan(numbers) & ~table.column(position).empty()).any():
        numbers = read_numbers(table.unlabelled(), position)
        return np.where(non_answers(table, position), np.nan, numbers)
    return numbers


def non_answers(table: Table, position: int) -> Flags:
    """Value labels such as "Don't know" that nobody declared missing, unless within the scale."""
    if not table.codes:
        return np.zeros(len(table), np.bool_)
    worded = table.column(position).matching(_NO_ANSWER)
    labels = table.value_labels.get(table.names[position], {})
    codes = read_numbers(table.unlabelled(), position)
    named = [code for code, label in labels.items() if not _NO_ANSWER.fullmatch(label)]
    scale = pd.Series([*codes[~worded], *parse(pd.Index(named, dtype=str), ".", ",")], dtype=float)
    return np.asarray(worded & ~((codes > scale.min()) & (codes < scale.max())))


def checked_numbers(
    table: Table,
    which: str | int,
    valid: Callable[[Floats], Flags],
    remedy: str,
    gaps: bool = False,
) -> Floats:
    """A column's numbers, which must be `valid`. With `gaps`, a missing one is NaN."""
    position = table.roles[which] if isinstance(which, str) else which
    numbers = coded_numbers(table, position)
    bad = ~(np.isfinite(numbers) & valid(numbers))
    if gaps and bad.any():
        bad &= ~table.column(position).lowered().among(NO_NUMBER) & ~non_answers(table, position)
    table.refuse(
        bad,
        lambda row: (
            f"the {which if isinstance(which, str) else 'value'} "
            f"{quoted(table.column(position)[row])}, under {table.name(position)}, "
            f"cannot be used. {remedy}"
        ),
    )
    return numbers


def is_count(numbers: Floats) -> Flags:
    return np.asarray((numbers >= 0) & (numbers <= limits.COUNT) & (numbers == np.floor(numbers)))


def parse(text: pd.Index, decimal: str, thousands: str) -> Floats:
    grouped = rf"[+-]?[1-9][0-9]{{0,2}}(?:[{thousands}][0-9]{{3}})+(?:[{decimal}][0-9]*)?"
    valid = ~text.str.contains(thousands, regex=False) | text.str.fullmatch(grouped)
    plain = text.str.replace(thousands, "").str.replace(decimal, ".")
    numbers = pd.to_numeric(pd.Series(plain, dtype=object), errors="coerce")
    return np.where(valid, numbers.to_numpy(np.float64), np.nan)
