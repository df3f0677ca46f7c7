"""Whatever the machine lacks, a command ends with one message and a code that says it failed."""

import codecs
import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from typing import Any

from druthers.cli.terminal import tell
from druthers.core.errors import DruthersError
from druthers.storage.atomic import naming_errors

# How a lack of memory shows when a library is loaded, or a thread is started.
_SIGNS_OF_NO_MEMORY = ("failed to map segment", "cannot allocate memory", "can't start new thread")
_NO_MEMORY = (
    "There is not enough memory. Free some, or ask for less at once. A fit needs less with fewer "
    "--threads, or with --workers and a folder of Parquet files."
)


class _WholeWrites(io.RawIOBase):
    """An unbuffered stream may take only part of a write, and Python's text streams ignore that."""

    def __init__(self, stream: Any) -> None:
        # Bytes left in a buffer would fail again as Python exits.
        self._stream = getattr(stream, "raw", stream)

    def write(self, data: Any) -> int:
        left = memoryview(data)
        with naming_errors("the output"):
            while left:
                if (written := self._stream.write(left)) is None:
                    raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))
                left = left[written:]
        return len(data)

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return bool(self._stream.isatty())

    def fileno(self) -> int:
        return int(self._stream.fileno())


def _spelled_in_ascii(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    text = error.object[error.start : error.end].replace("±", "+/-")
    return text.encode("ascii", "backslashreplace").decode(), error.end


@contextmanager
def _checked_stdout() -> Iterator[None]:
    if not isinstance(usual := sys.stdout, io.TextIOWrapper):
        yield
        return
    usual.flush()
    codecs.register_error("druthers", _spelled_in_ascii)
    whole: Any = _WholeWrites(usual.buffer)
    with redirect_stdout(io.TextIOWrapper(whole, usual.encoding, "druthers", write_through=True)):
        yield


def _message(error: Exception) -> str | None:
    if isinstance(error, DruthersError):
        return str(error)
    said = f"{error} {error.__context__}".lower()  # a library may reword the system's error
    if isinstance(error, MemoryError) or any(sign in said for sign in _SIGNS_OF_NO_MEMORY):
        return _NO_MEMORY
    # Before Python 3.13, pathlib raises a RuntimeError for a link that leads to itself.
    return str(error) if isinstance(error, OSError) or said.startswith("symlink loop") else None


@contextmanager
def reported() -> Iterator[None]:
    """Any failure that is no bug of ours is told in one line, and exits with code 1."""
    try:
        with _checked_stdout():
            yield
    except Exception as error:
        if (message := _message(error)) is None:
            raise
        tell(message, "Error")
        raise SystemExit(1) from None
