"""Warnings about answers that can be fitted but may mislead."""

from collections.abc import Iterator

import numpy as np

from druthers.core.answers import Answers
from druthers.core.notices import Code, Notice
from druthers.core.wording import some

_GROUPS_LISTED = 5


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
