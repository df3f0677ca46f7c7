"""The largest inputs that are accepted. `docs/limits.md` states them for users.

Each alone can be reached in 16 GB, as `benchmarks/limits.py` shows.
"""

from druthers.core.errors import InputError

ROWS = 200_000_000  # of a table
SET_ROWS = 100_000_000  # of sets, ratings and clicks, once their repeats are written out
COLUMNS = 20_000
ITEMS = 1_000_000
SET_SIZE = 100_000  # items in one question, which is also one person's ratings
GRADE = 100
COUNT = 1_000_000_000
COVARIATES = 100
CONTEXTS = 1_000  # in one column
QUESTIONS = 100_000  # in one batch from `ask`
CALLS = 256  # to a judge, at once
FEATURES = 10_000  # with one for each value of a category
USER_FEATURES = 2_000  # likewise; a pass takes time as their cube
DIMENSIONS = 4_096  # of an embedding
LEVELS = 100  # of one attribute
PART_WORTHS = 300  # of a conjoint study: its levels, less one for each attribute
FEATURE_CELLS = 250_000_000
SMALLEST_GROUP = 5  # people, of whom a file that is made to be passed on may speak
BYTES = 32 * 10**9  # once decompressed
#: A small file that unpacks to a huge one is refused long before it reaches `BYTES`.
EXPANSION = 200
BYTES_AT_ANY_EXPANSION = 250 * 10**6


def check(found: int, limit: int, what: str, source: str, remedy: str) -> None:
    if found > limit:
        raise InputError(f"{source}: {found:,} {what} are past the limit of {limit:,}. {remedy}")


def check_rows(found: int, source: str, what: str = "rows") -> None:
    check(found, ROWS, what, source, "Use a part of the data.")


def check_set_rows(found: int, source: str, what: str) -> None:
    check(found, SET_ROWS, what, source, "Use a part of the data.")


def check_columns(found: int, source: str) -> None:
    check(found, COLUMNS, "columns", source, "Remove those that are not needed.")


def check_unpacked(found: int, packed: int, source: str) -> None:
    """`found` is the bytes unpacked so far, or promised, by a file of `packed` bytes."""
    limit = min(BYTES, max(BYTES_AT_ANY_EXPANSION, EXPANSION * packed))
    if found > limit:
        remedy = "Use a part of the data." if limit == BYTES else "Give it as an uncompressed CSV."
        raise InputError(
            f"{source}: the contents are past the limit of {limit:,} bytes "
            f"for a file of this size. {remedy}"
        )
