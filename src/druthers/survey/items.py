"""The list of items that a survey asks about."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import pandas as pd

from druthers.core import limits
from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.wording import quoted, some
from druthers.data import Source, read_features
from druthers.data.features import read_keys
from druthers.data.formats import rereadable
from druthers.data.items import read_item_table
from druthers.data.table import Table

PICTURE_TYPES = (".avif", ".gif", ".jpeg", ".jpg", ".png", ".svg", ".webp")
_PICTURE_COLUMNS = ("picture", "image")


@dataclass(frozen=True)
class Items:
    labels: pd.Index
    features: Features | None = None
    pictures: dict[int, Path] = field(default_factory=dict)  # by item; resolved, so with no links
    warnings: tuple[str, ...] = ()


def read_items(source: Source, categorical: Sequence[str] = ()) -> Items:
    """Pictures are named from the file's folder; for a frame, from the working one."""
    folder = Path(source).expanduser().parent if isinstance(source, str | PathLike) else Path()
    with rereadable(source) as again:
        table = read_item_table(again)
        labels = _labels(table)
        picture = next((name for name in _PICTURE_COLUMNS if name in table.headings), None)
        features, warnings = None, _twins(table, labels) + _unshown_pictures(table, picture)
        if set(table.headings) - {"item", picture} or categorical:
            read = read_features(again, "item", categorical, skip=picture)
            features = read if read.names else None
            warnings += read.notes
    pictures = _pictures(table, picture, folder.resolve()) if picture else {}
    return Items(labels, features, pictures, tuple(warnings))


def _labels(table: Table) -> pd.Index:
    limits.check(len(table), limits.ITEMS, "items", table.source, "Ask about fewer.")
    labels = read_keys(table, table.position("item"), "item")
    if len(labels) < 2:
        raise InputError(f"{table.source}: a survey needs two items or more. Add a row for each.")
    return labels


def _twins(table: Table, labels: pd.Index) -> list[str]:
    twins = labels[labels.str.lower().duplicated(keep=False)]
    if twins.empty:
        return []
    return [
        f"{table.source}: some items differ only in letter case, and were kept apart: "
        f"{some(twins)}. If they are the same, keep one."
    ]


def _unshown_pictures(table: Table, picture: str | None) -> list[str]:
    return [
        f"{table.source}: the files under {quoted(table.names[at])} are not shown. "
        "Only a column named picture is."
        for at, name in enumerate(table.headings)
        if name != picture
        and (picture is None or name != "item")
        and table.column(at).lowered().texts().str.endswith(PICTURE_TYPES).any()
    ]


def _pictures(table: Table, column: str, folder: Path) -> dict[int, Path]:
    pictures = {}
    for item, name in enumerate(table.column(table.position(column)).texts()):
        if not name:
            continue
        try:
            pictures[item] = _picture(name, folder)
        except (OSError, RuntimeError, ValueError) as error:
            where = f"{table.source}, row {table.rows[item]}"
            raise InputError(f"{where}: the picture {quoted(name)}: {error}") from None
    return pictures


def _picture(name: str, folder: Path) -> Path:
    path = (folder / name.replace("\\", "/")).resolve()
    if "://" in name or not path.is_relative_to(folder):
        raise ValueError(f"it is outside the items' folder. Copy it into {folder}.")
    if path.suffix.lower() not in PICTURE_TYPES:
        raise ValueError(f"its type is not known. Use one of {', '.join(PICTURE_TYPES)}.")
    if not path.is_file():
        raise ValueError(f"there is no such file in {folder}. Correct the name, or empty it.")
    return path
