"""The columns of item features that hold texts, pictures' paths or ready-made vectors."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from os import PathLike, fspath
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.embeddings import Embedder, Embedding, Kind
from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.notices import warn
from druthers.core.wording import counted, counted_rows, quoted
from druthers.data.formats import Source
from druthers.data.labels import heading
from druthers.data.numbers import checked_numbers
from druthers.data.table import Table

Folder = str | PathLike[str]
_LARGEST = 1e30  # so that float32 holds it
_FEW = 0.1  # of the texts; if more cannot be read, the model is the wrong one
_OTHER_SCRIPTS = (
    " Fit with a model that can, such as "
    "--text-model sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2."
)


@dataclass(frozen=True)
class Contents:
    """Which columns to embed, and how. By default, none."""

    embedders: tuple[Embedder, ...] = ()
    earlier: Features | None = None  # a fit's, if it has vectors, which need not be made again
    threads: int = 1

    @classmethod
    def of(
        cls,
        text: str | None = None,
        picture: str | None = None,
        vector: str | None = None,
        text_model: Folder | None = None,
        picture_model: Folder | None = None,
        threads: int = 1,
        earlier: Features | None = None,
    ) -> Self:
        """What is not given stays as it was in the `earlier` fit."""
        old = {own.embedder.kind: own.embedder for own in (earlier.embeddings if earlier else ())}
        embedders = []
        given: dict[Kind, tuple[str | None, Folder | None]] = {
            "text": (text, text_model),
            "picture": (picture, picture_model),
            "vector": (vector, None),
        }
        for kind, (column, model) in given.items():
            if not isinstance(column, str | None) or column == "":
                raise InputError(f"Give {kind} as the name of one column of the item features.")
            if not isinstance(model, str | PathLike | None):
                raise InputError(f"Give {kind}_model as a name on the hub, or as a folder.")
            own = old.get(kind, Embedder(kind, ""))
            if model is not None and fspath(model) != own.model:
                own = Embedder(kind, own.column, fspath(model))
            if column or own.column:
                embedders.append(replace(own, column=column or own.column))
            elif model is not None:
                raise InputError(f"--{kind}-model needs a column. Name it with --{kind}.")
        if len(embedders) > 1 and embedders[-1].kind == "vector":
            raise InputError(
                "Your own vectors cannot be combined with --text or --picture. Choose one."
            )
        return cls(tuple(embedders), earlier if old else None, threads)

    @property
    def flags(self) -> str:
        return " or ".join(f"--{own.kind}" for own in self.embedders)

    @property
    def list_column(self) -> str | None:
        """The heading of the one whose cells may be lists."""
        return next((heading(own.column) for own in self.embedders if own.kind == "vector"), None)

    def positions(self, table: Table) -> list[int]:
        return [place for own in self.embedders for place in _positions(table, own)]

    def read(self, table: Table, source: Source) -> tuple[Embedding, ...]:
        """With a line for each of the table's rows."""
        return tuple(
            _vectors(table, own, self._earlier(own))
            if own.kind == "vector"
            else self._embedded(table, own, source)
            for own in self.embedders
        )

    def _earlier(self, embedder: Embedder) -> Embedding | None:
        known = self.earlier.embeddings if self.earlier else ()
        return next((own for own in known if own.embedder.is_like(embedder)), None)

    def _embedded(self, table: Table, embedder: Embedder, source: Source) -> Embedding:
        from druthers.embedding.embed import embed
        from druthers.embedding.texts import PARTLY_READ, UNREADABLE

        (position,) = _positions(table, embedder)
        contents = table.column(position).texts().tolist()
        if embedder.kind == "picture":
            folder = Path(source).expanduser().parent if isinstance(source, str | PathLike) else ""
            contents = [own and fspath(Path(folder, own)) for own in contents]
        earlier = self._earlier(embedder)
        embedding, remarks = embed(embedder, contents, earlier, self.threads)
        amiss, order = defaultdict(list), table.rows.argsort().tolist()
        for row in filter(remarks.__getitem__, order):
            amiss[remarks[row]].append(row)
        for remark, rows in amiss.items():
            said = counted_rows(table.rows[rows], f"whose {embedder.kind} is {remark}")
            if embedder.kind == "picture" and contents[rows[0]]:
                said += f", such as {contents[rows[0]]!r}"
            remedy = _OTHER_SCRIPTS if remark in (UNREADABLE, PARTLY_READ) else ""
            if remark == UNREADABLE and len(rows) > _FEW * sum(map(bool, contents)):
                raise InputError(f"{table.source} has {said}.{remedy} Or empty those cells.")
            if not embedding.has_vector.any():
                hint = " Paths start from the folder of this file." * (embedder.kind == "picture")
                raise InputError(
                    f"{table.source}: nothing under {table.name(position)} can be embedded. "
                    f"It has {said}.{hint}"
                )
            result = "The rest was used."
            if not embedding.has_vector[rows[0]]:
                result = f"Such an item is kept, and its {embedder.kind} counts as average."
            warn(f"{table.source} has {said}. {result}{remedy}")
        return embedding


NO_CONTENTS = Contents()


def _positions(table: Table, embedder: Embedder) -> list[int]:
    """Vectors may have a column for each dimension: the name, then a number."""
    name = heading(embedder.column)
    if embedder.kind == "vector" and name not in table.headings:
        numbered = re.compile(re.escape(name) + r"[ _.-]?([0-9]{1,9})")
        found = [numbered.fullmatch(own) for own in table.headings]
        if places := sorted((int(own[1]), place) for place, own in enumerate(found) if own):
            return [place for _, place in places]
    if embedder.revision and name not in table.headings:
        raise table.missing_columns([name], f"The model takes its {embedder.kind}s from it.")
    return [table.named(embedder.column, f"--{embedder.kind}")]


def _vectors(table: Table, embedder: Embedder, earlier: Embedding | None) -> Embedding:
    positions = _positions(table, embedder)
    if heading(embedder.column) in table.headings:
        vectors = _from_lists(table, positions[0])
    else:
        _check_width(len(positions), table)
        vectors, remedy = np.empty((len(table), len(positions)), np.float32), "Give a number."
        for at, position in enumerate(positions):
            vectors[:, at] = checked_numbers(
                table, position, lambda own: np.abs(own) < _LARGEST, remedy, gaps=True
            )
    gaps, name = np.isnan(vectors), quoted(embedder.column)
    is_empty = gaps.all(axis=1)
    table.refuse(
        gaps.any(axis=1) & ~is_empty,
        lambda _: f"the vector {name} has gaps. Give all of its numbers, or none.",
    )
    if is_empty.all():
        raise InputError(f"{table.source}: there is no vector under {name}. Fill them in.")
    if earlier is not None and (width := earlier.vectors.shape[1]) != vectors.shape[1]:
        raise InputError(
            f"{table.source}: the vectors have {counted(vectors.shape[1], 'number')}, and the "
            f"model's have {width:,}. Make them as before, or fit again."
        )
    if is_empty.any():
        said = counted_rows(table.rows[is_empty], "whose vector is empty")
        warn(f"{table.source} has {said}. Such an item is kept, and its vector counts as average.")
    return Embedding(embedder, vectors, np.zeros(len(table), np.uint64))


def _from_lists(table: Table, position: int) -> np.ndarray:
    lines, name = [_as_vector(cell) for cell in table.raw(position)], table.name(position)
    table.refuse(
        np.array([own is None for own in lines]),
        lambda _: f"the cell under {name} is not a list of numbers. Write it as [0.1, -0.2].",
    )
    widths = np.array([0 if own is None else len(own) for own in lines])
    width = int(widths[np.argmax(widths > 0)])
    table.refuse(
        (widths != width) & (widths > 0),
        lambda row: (
            f"the vector under {name} has {counted(widths[row], 'number')}, and another has "
            f"{width:,}. Make them all with one model."
        ),
    )
    _check_width(width, table)
    vectors = np.full((len(table), width), np.nan, np.float32)
    for row in np.flatnonzero(widths):
        vectors[row] = lines[row]
    return vectors


def _as_vector(cell: object) -> np.ndarray | None:
    """Empty for an empty cell. Text is a list as JSON, Python or NumPy writes it."""
    if isinstance(cell, str):
        text = cell.strip()
        if text and text[0] + text[-1] not in ("[]", "()", "{}"):
            return None
        cell = text[1:-1].replace(",", " ").split()
    elif not pd.api.types.is_list_like(cell):
        return np.empty(0) if pd.isna(cell) else None
    try:
        vector = np.asarray(cell, np.float64)
    except (OverflowError, TypeError, ValueError):
        return None
    is_usable = vector.ndim == 1 and not (np.abs(vector) >= _LARGEST).any()
    return vector.astype(np.float32) if is_usable else None


def _check_width(width: int, table: Table) -> None:
    remedy = "Keep the leading principal components."
    limits.check(width, limits.DIMENSIONS, "numbers in a vector", table.source, remedy)
    limits.check(width * len(table), limits.FEATURE_CELLS, "cells", table.source, remedy)
