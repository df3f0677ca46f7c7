"""Warnings about answers that can be fitted but may mislead."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from druthers.core.answers import Answers
from druthers.core.notices import Code, Notice
from druthers.core.wording import counted_rows, some
from druthers.data.labels import spelling_keys
from druthers.data.table import Table

_GROUPS_LISTED = 5
#: What R, pandas, spreadsheets and databases write in an empty cell. "None" is too often a name.
_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")


def warnings_about(answers: Answers) -> tuple[str, ...]:
    return tuple(separate_groups(answers)) if len(answers) else ()


def separate_groups(answers: Answers) -> Iterator[str]:
    """Groups of items that no chain of comparisons joins."""
    group = answers.islands()
    sizes = np.bincount(group)
    count = np.count_nonzero(sizes > 1)  # an item alone is in no answer
    if count < 2:
        return
    largest = np.argsort(-sizes, kind="stable")[: min(count, _GROUPS_LISTED)]
    listed = "; ".join(f"[{some(answers.items[group == each])}]" for each in largest)
    more = f"; and {count - len(largest):,} more" if count > len(largest) else ""
    yield Notice(Code.ISLANDS, count=int(count), listed=listed + more)


def case_twins(answers: Answers) -> Iterator[str]:
    """Labels that are probably one label, typed in two ways."""
    contexts = (("contexts", own.levels) for own in answers.circumstances if own.role == "context")
    for what, labels in (("items", answers.items), ("users", answers.users), *contexts):
        if what == "items" and answers.profiles is not None:  # such levels were read as one
            continue
        keys = spelling_keys(labels)
        if not keys.is_unique:
            alike = keys.duplicated(keep=False)
            twins = pd.Index(
                [label for _, label in sorted(zip(keys[alike], labels[alike], strict=True))]
            )
            is_case = twins.str.lower().duplicated(keep=False).all()
            yield (
                f"Some {what} differ only in {difference(is_case)} and were kept apart: "
                f"{some(twins, 6)}. If they are the same, spell them alike."
            )


def difference(is_case: bool | np.bool_) -> str:
    return "letter case" if is_case else "punctuation, spacing or the form of their letters"


def missing_marks(tables: Sequence[Table]) -> Iterator[str]:
    """Labels that are probably empty cells. They stay, as NA is also Namibia."""
    for what, roles in (("an item", ("a", "b", "item")), ("a user", ("user",))):
        rows, found = [], set()
        for table in tables:
            for column in (table.column(role) for role in roles if table.has(role)):
                if column.values.isin(_MISSING).any() and (marked := column.among(_MISSING)).any():
                    rows.append(table.rows[marked])
                    found |= set(column.values[column.take(marked).used()])
        if rows:
            where = counted_rows(np.concatenate(rows), "of the table")
            yield (
                f"Took {some(sorted(found))} as the name of {what}, in {where}. "
                "If it means that the value is missing, remove those rows."
            )
