"""What the values in an outcome's cell mean."""

import shlex
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from druthers.core.arrays import Flags, Floats
from druthers.core.errors import InputError
from druthers.core.wording import quoted, some
from druthers.data.labels import value_key
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table

SKIP = np.inf
EMPTY = -np.inf
SKIPS = {"skip": SKIP, "skipped": SKIP}
YES = ("1", "true", "yes")
NO = ("0", "false", "no")
TIE_WORDS = ("tie", "tied", "draw", "drawn")
_MOST_LISTED = 12
_LONGEST_VALUE = 60


def mapped(options: ReadOptions, meanings: Mapping[str, float], listed: str) -> dict[str, float]:
    """The user's own values. `listed` puts the `meanings` into words."""
    for meaning in options.outcomes.values():
        if value_key(meaning) not in meanings:
            raise InputError(
                f"{quoted(str(meaning))} is not a meaning for this layout. "
                f"In --outcome VALUE=MEANING, the meaning is {listed}."
            )
    return {value_key(key): meanings[value_key(to)] for key, to in options.outcomes.items()}


def with_defaults(given: Mapping[str, float], usual: Mapping[str, float]) -> dict[str, float]:
    """The user's values, and those of the `usual` that cannot be a part of the user's own code.

    Beside H for home, A is no side; and beside 2 for best, 1 is not best too.
    """
    of_numbers = {meaning for key, meaning in given.items() if is_number(key)}

    def is_doubtful(key: str) -> bool:
        return usual[key] in of_numbers if is_number(key) else len(key) == 1 and any(given)

    return {**{key: usual[key] for key in usual if not is_doubtful(key)}, **given}


def is_number(key: str) -> bool:
    return key.removeprefix("-").replace(".", "", 1).isdecimal()


def written_codes(table: Table, role: str, known: Mapping[str, float]) -> Column:
    """The column; or, of SPSS, its codes if more of those are `known` than of its value labels."""
    if not table.codes or role not in table.roles:
        return table.column(role)
    both = table.column(role), table.unlabelled().column(role)
    return min(both, key=lambda column: len(keys_in(column) - set(known)))


def how_to_map(values: Collection[str], meanings: Sequence[str]) -> str:
    """The options that give the first of these values each meaning, and the others any."""
    first, *others = list(values)[:_MOST_LISTED]
    first = first if first.isprintable() and len(first) <= _LONGEST_VALUE else "VALUE"
    ways = ["--outcome " + shlex.quote(f"{first}={meaning}") for meaning in meanings]
    likewise = f" Do likewise for {some(others, _MOST_LISTED)}." if others else ""
    return f"Say what it means, with {', '.join(ways[:-1])} or {ways[-1]}.{likewise}"


def decode(column: Column, known: Mapping[str, float]) -> Floats:
    """NaN where a value is not known."""
    meanings = [known.get(value_key(text), np.nan) for text in column.values.tolist()]
    return np.array(meanings, np.float64)[column.codes]


def among(column: Column, keys: Collection[str]) -> Flags:
    return np.asarray(decode(column, dict.fromkeys(keys, 1)) == 1)


def keys_in(column: Column) -> set[str]:
    return set(map(value_key, column.values[column.used()].tolist()))
