"""The answers so far, as a CSV file that `fit` reads and that a later sort goes on from."""

import csv
import io
import json
import os
import re
import threading
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.wording import quoted
from druthers.data import spreadsheet
from druthers.data.formats import load
from druthers.data.layouts import chances
from druthers.data.options import DEFAULTS
from druthers.sorting.identity import Identity
from druthers.sorting.judges import Row
from druthers.storage.atomic import check_writable
from druthers.storage.locking import locked
from druthers.storage.suffixes import check_suffix

_COLUMNS = ("a", "b", "outcome", "chance_of_a", "fingerprint", "answered_at")
_HEADER = ",".join(_COLUMNS).encode()
_END_OF_ROW = re.compile(rb"T\d\d:\d\d:\d\d\+00:00\r?\n")


class Answer(NamedTuple):
    a: int
    b: int
    chance: float  # that `a` wins


class AnswersFile:
    """Items are indices into `rows`. Any thread may add an answer."""

    def __init__(self, path: Path, stream: io.FileIO, rows: Sequence[Row]) -> None:
        self._judge: Identity | None = None
        self._last_fingerprint: list[str] = []  # the last that has a judge's mark
        self.path, self._stream, self._lock = path, stream, threading.Lock()
        self.labels = pd.Index([row["item"] for row in rows], dtype=str)
        self._written = spreadsheet.escape(self.labels.to_series()).tolist()
        self._marks = [_fingerprint(sorted(row.items())) for row in rows]
        self._of_list = _fingerprint(self.labels.tolist())
        self._mend()
        self.earlier = self._read()
        self.count = len(self.earlier)

    def begin(self, judge: Identity, same_judge: bool) -> None:
        """From here on, answers are marked as this judge's. It must have given the earlier ones."""
        self._judge = judge
        if not self.earlier:
            return
        if self._last_fingerprint:
            of_list, mark = self._last_fingerprint[2:4]
            if not judge.matches(mark, of_list == self._of_list) and not same_judge:
                raise InputError(
                    f"{self.path} holds the answers of another judge, or of this one before its "
                    "code, prompt or settings changed. Name a new file for this judge's answers. "
                    "If it still judges as it did, go on with --same-judge (in Python, "
                    "same_judge=True)."
                )
        elif not same_judge:
            warn(f"{self.path} does not record its judge. Its answers were taken as this one's.")

    def add(self, a: int, b: int, reply: str | float) -> Answer:
        """Returns once the answer is on the disk."""
        chance = chances.CHANCES[reply] if isinstance(reply, str) else reply
        with self._lock:
            of_judge = self._judge.mark_of_answer() if self._judge else ""
        line = io.StringIO()
        csv.writer(line).writerow([  # its line ending has both characters quoted in a label
            self._written[a], self._written[b],
            chances.WORDS[(np.sign(chance - 0.5) + 1) / 2],
            "" if isinstance(reply, str) else repr(reply),
            f"{self._marks[a]}-{self._marks[b]}-{self._of_list}-{of_judge}",
            datetime.now(UTC).isoformat(timespec="seconds"),
        ])  # fmt: skip
        with self._lock:
            self._append(f"{line.getvalue()[:-2]}\n".encode())
            self.count += 1
        return Answer(a, b, chance)

    def _append(self, data: bytes) -> None:
        size = self._stream.seek(0, os.SEEK_END)
        try:
            while data:
                data = data[self._stream.write(data) :]
            os.fsync(self._stream.fileno())
        except OSError as error:
            self._stream.truncate(size)  # or the next row would join a half
            raise InputError(
                f"Cannot add to {self.path}: {error.strerror}. Its answers so far are kept."
            ) from error

    def _mend(self) -> None:
        """Start a new file, or finish one whose last line a crash has torn."""
        self._stream.seek(0)
        start = self._stream.read(len(_HEADER) + 4).removeprefix(BOM_UTF8).rstrip(b"\0")
        if _HEADER.startswith(start):
            self._stream.truncate(0)
            self._append(_HEADER + b"\n")
            with suppress(OSError):  # its name must reach the disk too, where that can be asked
                folder = os.open(self.path.resolve().parent, os.O_RDONLY)
                os.fsync(folder)
                os.close(folder)
            return
        if not start.startswith((_HEADER + b"\n", _HEADER + b"\r")):
            raise InputError(
                f"{self.path} is not a file of answers from sort, whose first line is "
                f"{_HEADER.decode()}. It was left as it is. If a spreadsheet has saved it, "
                "save it again in that form. Otherwise, name a new file."
            )
        self._stream.seek(0)
        data = self._stream.readall()
        letters = np.frombuffer(data, np.uint8)
        in_quotes = np.logical_xor.accumulate(letters == ord('"'))
        end = 1 + int(np.flatnonzero((letters == ord("\n")) & ~in_quotes).max(initial=-1))
        if end == len(data):
            return
        tail = data[end:].rstrip(b"\0")
        if not end or _END_OF_ROW.search(tail):
            line = data.count(b"\n", 0, end) + 1
            raise InputError(
                f"{self.path}, line {line}: this row never ends. Close its quote, save the file "
                "with line feeds, or name a new file."
            )
        commas = ((letters == ord(",")) & ~in_quotes)[end:].sum()
        if commas >= len(_COLUMNS) - 1:  # at most its time is cut short
            self._stream.truncate(end + len(tail))
            self._append(b"\n")
            return
        self._stream.truncate(end)
        torn = quoted(tail.decode(errors="replace"))
        warn(f"{self.path} ended in half a row, {torn}, which was removed.")

    def _read(self) -> list[Answer]:
        table = load(self.path, "answers", lambda names: "chance_of_a" in names)
        table = chances.LAYOUT.bind(table.data_rows(range(len(_COLUMNS))), DEFAULTS)
        if not len(table):
            return []
        chance = chances.read_chances(table)
        labels = [table.column(side).texts() for side in "ab"]
        a, b = (self.labels.get_indexer(own) for own in labels)
        marks = [[*text.split("-"), "", "", ""] for text in table.column("fingerprint").texts()]
        for side, places in enumerate((a, b)):
            table.refuse(
                places < 0,
                lambda row, own=labels[side]: (  # type: ignore[misc]
                    f"{quoted(own[row])} is not among the items. Put it back, remove its "
                    "answers, or name a new file for the answers."
                ),
            )
            same = [
                own[side] in ("", self._marks[at]) for own, at in zip(marks, places, strict=True)
            ]
            table.refuse(
                ~np.array(same),
                lambda row, own=labels[side]: (  # type: ignore[misc]
                    f"the item {quoted(own[row])} has changed since this answer. Restore it, "
                    "remove its answers, or empty their fingerprints to keep them."
                ),
            )
        if marks[-1][2] not in ("", self._of_list):
            warn(f"The list of items is not the one that {self.path} was last used with.")
        self._last_fingerprint = next((parts for parts in reversed(marks) if parts[3]), [])
        kept = np.isfinite(chance) & (a != b)
        return list(map(Answer, a[kept].tolist(), b[kept].tolist(), chance[kept].tolist()))


def _fingerprint(texts: object) -> str:
    return f"{crc32(json.dumps(texts).encode()):08x}"


@contextmanager
def answers_file(path: Path, rows: Sequence[Row]) -> Iterator[AnswersFile]:
    """A second sort on the same file waits for the first, and then goes on from its answers."""
    if str(path) == "-":
        raise InputError("The answers are kept in a file, from which a sort can go on. Name one.")
    check_writable(path)
    check_suffix(path, "comma-separated answers", ".csv")
    with locked(path), io.FileIO(path, "a+") as stream:
        yield AnswersFile(path, stream, rows)
