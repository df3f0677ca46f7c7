"""Texts and pictures as vectors, and which pretrained model made them."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from druthers.core.arrays import Flags, Integers

Kind = Literal["text", "picture", "vector"]


@dataclass(frozen=True)
class Embedder:
    """How a column of the item features becomes vectors. A `vector` column already is."""

    kind: Kind
    column: str
    model: str = ""  # a hub's name or a folder; empty for the kind's default
    revision: str = ""  # a commit, or a folder's checksum; empty until the model has been found
    #: What the model asks to have before each text. It is kept, so new texts get what the old did.
    prompt: str = ""

    def is_like(self, other: Self) -> bool:
        """Whether their vectors mean the same."""
        return replace(self, column=other.column) == other

    def __str__(self) -> str:
        if self.kind == "vector":
            return f"vectors from {self.column!r}"
        version = self.revision.rpartition(":")[2][:7]
        return f"{self.kind}s from {self.column!r}, embedded by {self.model} at {version}"


@dataclass(frozen=True)
class Embedding:
    embedder: Embedder
    vectors: np.ndarray  # (rows, dimensions) float32; a line of NaN for a row with no content
    digests: np.ndarray  # (rows,) uint64, of each row's content; 0 if it has none, or is a vector

    @property
    def has_vector(self) -> Flags:
        return np.asarray(np.isfinite(self.vectors[:, :1]).any(axis=1))

    def take(self, rows: Flags | Integers) -> Self:
        """The row -1 has no content."""
        vectors, digests = self.vectors[rows], self.digests[rows]
        if rows.dtype != np.bool_:
            vectors[rows < 0], digests[rows < 0] = np.nan, 0
        return replace(self, vectors=vectors, digests=digests)

    def then(self, more: Self) -> Self:
        vectors = np.vstack([self.vectors, more.vectors])
        return replace(more, vectors=vectors, digests=np.append(self.digests, more.digests))
