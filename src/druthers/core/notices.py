"""What the user is told besides the result. A note or a warning is text.

One that the program itself must recognise is a `Notice`, and is worded here.
"""

import inspect
import re
import warnings
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Self

from druthers.core.errors import ConvergenceWarning, DruthersWarning
from druthers.core.wording import some


class Code(Enum):
    ISLANDS = (
        "The items fall into {count:,} groups that were never compared with each other: "
        "{listed}. The answers do not say how the groups rank against each other."
    )
    EXAMPLE = "Row {row}: {said}."
    UNUSED_COLUMNS = "Columns not used: {names}."
    NUMBERED_PEOPLE = "Took each row or ballot as one person, numbered from 1."
    ONE_PERSON = (
        "All answers are one person's, so the ranking is theirs and no variety is modelled."
    )
    CLUSTERED = (
        "Answers that share a {name} were taken to go together, as with --cluster. "
        "To count them as independent, fit with --cluster none."
    )
    UNCONVERGED = (
        "The fit had not converged after {passes}. The result can be used, but more passes may "
        "change it (max_passes, --max-passes). An update with no new answers continues it."
    )
    SAVED_UNCONVERGED = "The fit had not converged.{remedy}"
    FOLDS_UNCONVERGED = "{method}: {count} of {folds} fits had not converged."


_OF_CONVERGENCE = {Code.UNCONVERGED, Code.SAVED_UNCONVERGED, Code.FOLDS_UNCONVERGED}


class Notice(str):
    """A code and its data, which read as their wording. A model file keeps only the text."""

    code: Code
    data: dict[str, object]

    def __new__(cls, code: Code, opening: str = "", /, **data: object) -> Self:
        notice = super().__new__(cls, opening + code.value.format(**data))
        notice.code, notice.data = code, data
        return notice

    def __reduce__(self) -> tuple[object, ...]:
        """A cluster's workers send theirs by pickle."""
        return str.__new__, (Notice, str(self)), vars(self)


def code_of(message: str) -> Code | None:
    if isinstance(message, Notice):
        return message.code
    # What a report leaves out must be found among a loaded model's notes too.
    if message == Code.ONE_PERSON.value:
        return Code.ONE_PERSON
    return Code.EXAMPLE if re.match("Row [0-9]+: ", message) else None


def excluding(code: Code, messages: Iterable[str]) -> list[str]:
    return [message for message in messages if code_of(message) is not code]


def of_groups(
    by: str | None, messages: Mapping[str, list[str]], said: list[str], most: int | None = None
) -> list[str]:
    """Each group's messages that were not `said` of the whole: each once, naming its groups."""
    names: dict[str, list[str]] = {}
    for name, own in messages.items():
        for message in own:
            if message not in said:
                names.setdefault(message, []).append(name)
    told = [_opened(f"Where {by} is {some(own)}: ", message) for message, own in names.items()]
    if most is not None and len(told) > most:
        others = dict.fromkeys(name for own in list(names.values())[most:] for name in own)
        told[most:] = [f"There are more warnings where {by} is {some(list(others))}."]
    return told


def _opened(opening: str, message: str) -> str:
    if isinstance(message, Notice):
        return Notice(message.code, opening, **message.data)
    return opening + message


def warn(*messages: str) -> None:
    """Each warning points at the line that called into this package."""
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("druthers."):
        frame, level = frame.f_back, level + 1
    for message in messages:
        category = ConvergenceWarning if code_of(message) in _OF_CONVERGENCE else DruthersWarning
        warnings.warn(str(message), category, stacklevel=level)
