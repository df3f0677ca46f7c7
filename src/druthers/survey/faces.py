"""What a step shows of its items or profiles."""

from random import Random
from typing import Any

from druthers.survey.picture_files import version_of
from druthers.survey.study import Shown, Study

_MOST_TO_ANCHOR = 20  # items in the direct anchoring question


def faces(study: Study, shown: Shown) -> dict[str, Any]:
    fields: dict[str, Any] = {"hide_labels": study.hide_labels}
    if study.attributes:
        return fields | {"attributes": [*study.attributes], "profiles": shown, "none": study.none}
    pictures = [picture_address(study, label) for label in shown]
    if study.kind == "pairs":
        names = ("a", "b", "a_picture", "b_picture")
        return fields | dict(zip(names, shown + pictures, strict=True))
    return fields | {"items": shown, "pictures": pictures}


def picture_address(study: Study, label: str) -> str | None:
    path = study.items.pictures.get(item := study.places[label])
    return None if path is None else f"pictures/{item}?{version_of(path)}"


def items_to_anchor(study: Study, respondent: int) -> list[str]:
    """A random sample in a random order, and always the same for one person."""
    labels = sorted(study.places)
    return Random(respondent).sample(labels, min(len(labels), _MOST_TO_ANCHOR))
