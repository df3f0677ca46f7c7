"""What a report was asked for, beyond what every report has."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from druthers.core.errors import InputError
from druthers.data import Source

_OF_LINE_UPS = ("line_up", "top", "fixed", "barred")
_OF_ITEMS = ("segments", *_OF_LINE_UPS)
_OF_STUDIES = ("scenario", "price")
_OF_SPLITS = ("user_features", "features")
_FLAGS = {"fixed": "--fix", "barred": "--bar", "features": "--feature"}


@dataclass(frozen=True)
class Brief:
    """See `Model.report`."""

    user_features: Source | None = None
    features: Sequence[str] | None = None
    segments: int | None = None
    line_up: int | None = None
    top: int | None = None
    fixed: Sequence[object] | None = None
    barred: Sequence[object] | None = None
    scenario: Source | None = None
    price: str | None = None
    name_people: bool = False

    def has(self, *names: str) -> bool:
        return any(getattr(self, name) is not None for name in names)

    @property
    def asks_for_splits(self) -> bool:
        return self.has(*_OF_SPLITS)

    @property
    def asks_for_line_up(self) -> bool:
        return self.has(*_OF_LINE_UPS)

    def check(self, of_study: bool, is_workbook: bool) -> None:
        """Refuse an option that would change nothing."""
        for name in filter(self.has, (*_OF_SPLITS, *_OF_ITEMS, *_OF_STUDIES)):
            option = f"{_FLAGS.get(name, '--' + name.replace('_', '-'))} (in Python, {name}=)"
            if of_study and name in _OF_ITEMS:
                raise InputError(f"{option} is for a fixed list of items, not a conjoint study.")
            if not of_study and name in _OF_STUDIES:
                raise InputError(f"{option} is for a conjoint study, and this model is not of one.")
            if of_study and not is_workbook:
                raise InputError(f"For a conjoint study, {option} needs a workbook. Name it .xlsx.")


USUAL = Brief()


def listed(labels: Iterable[Any] | None) -> list[Any] | None:
    """One label, or any collection of them."""
    return None if labels is None else [labels] if isinstance(labels, str) else list(labels) or None
