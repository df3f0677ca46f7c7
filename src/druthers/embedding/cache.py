"""Vectors that were made before, by model, revision and content. It is safe to delete."""

import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from druthers.core.embeddings import Embedder
from druthers.core.notices import warn

#: A vector and a remark on it, by the SHA-256 of the content.
Found = dict[bytes, tuple[np.ndarray, str]]
_RECIPE = 2  # raise it when the same model and content would give another vector


class Cache:
    """One that cannot be read or written only costs time."""

    def __init__(self, embedder: Embedder) -> None:
        users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "druthers"
        name = f"{_RECIPE} {embedder.kind} {embedder.model} {embedder.revision} {embedder.prompt}"
        file = f"vectors-{hashlib.sha256(name.encode()).hexdigest()[:16]}.db"
        self._path = Path(os.environ.get("DRUTHERS_CACHE_DIR") or users) / file
        self._is_usable = True

    def read(self, digests: Iterable[bytes]) -> Found:
        found: Found = {}
        query = "SELECT vector, remark FROM vectors WHERE digest = ?"
        if self._is_usable:
            with self._or_warning(), self._opened() as database:
                for digest in digests:
                    if row := database.execute(query, (digest,)).fetchone():
                        found[digest] = np.frombuffer(row[0], "<f4"), row[1]
        return found

    def write(self, new: Mapping[bytes, tuple[np.ndarray, str]]) -> None:
        rows = [(key, own.astype("<f4").tobytes(), remark) for key, (own, remark) in new.items()]
        if self._is_usable:
            with self._or_warning(), self._opened() as database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        path = self._path.expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=30.0)) as database, database:
            database.execute(
                "CREATE TABLE IF NOT EXISTS vectors (digest PRIMARY KEY, vector, remark)"
            )
            yield database

    @contextmanager
    def _or_warning(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, sqlite3.Error) as error:
            self._is_usable = False
            warn(
                f"The cache of vectors, {self._path}, cannot be used ({error}), so every run "
                "embeds afresh. Delete it, or set DRUTHERS_CACHE_DIR to another folder."
            )
