"""Unpack to a temporary file, so that the size is known before memory is spent."""

import bz2
import gzip
import io
import lzma
import re
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import IO, Any, BinaryIO, cast

import pyarrow as pa

from druthers.core import limits
from druthers.core.errors import InputError, WriteError
from druthers.core.wording import quoted, some

_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ": lzma.open,
    rb"\x28\xb5\x2f\xfd": lambda file: pa.CompressedInputStream(file, "zstd"),
}
_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
# zipfile raises RuntimeError for a password or a method that it lacks.
_DAMAGE = (EOFError, OSError, RuntimeError, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


@contextmanager
def spooled(stream: IO[bytes], source: str, packed: int = limits.BYTES) -> Iterator[BinaryIO]:
    """A copy that can be read twice. `packed` is the size of the file that the stream unpacks."""
    with _writing(), ExitStack() as on_failure:  # closing tries the failed write again
        copy = on_failure.enter_context(tempfile.TemporaryFile())
        _copy(stream, copy, source, packed)
        copy.seek(0)
        on_failure.pop_all()
    with copy:
        yield cast(BinaryIO, copy)


@contextmanager
def named_copy(stream: IO[bytes], source: str, name: str) -> Iterator[Path]:
    """As `spooled`, for a reader that needs a path."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        with _writing(), path.open("wb") as copy:
            _copy(stream, copy, source, limits.BYTES)
        yield path


@contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        name = f"a temporary copy in {tempfile.gettempdir()}"
        raise WriteError(error.errno, error.strerror, name) from error


def _copy(stream: IO[bytes], copy: IO[bytes], source: str, packed: int) -> None:
    while block := _read(stream, source):
        limits.check_unpacked(copy.tell() + len(block), packed, source)
        copy.write(block)


@contextmanager
def unpacked(
    file: BinaryIO, path: PurePath, source: str, member: str | int | None
) -> Iterator[tuple[BinaryIO, PurePath]]:
    """The contents and their name; the file itself if it is not compressed, or is a workbook."""
    start, size = file.read(8), file.seek(0, io.SEEK_END)
    limits.check_unpacked(size, size, source)
    file.seek(0)
    stream = next(
        (opener(file) for sign, opener in _OPENERS.items() if re.match(sign, start)), None
    )
    if path.suffix.lower() in _SUFFIXES:
        path = path.with_suffix("")
    if start.startswith(b"PK\x03\x04"):
        try:
            archive = zipfile.ZipFile(file)
            if not {"[Content_Types].xml", "mimetype"} & set(archive.namelist()):
                chosen = _member(archive, source, member)
                limits.check_unpacked(chosen.file_size, size, source)
                stream, path = archive.open(chosen), PurePath(chosen.filename)
        except _DAMAGE as error:
            raise _damaged(source, error) from None
    if stream is None:
        file.seek(0)
        yield file, path
    else:
        with stream, spooled(stream, source, size) as copy:
            yield copy, path


def _member(archive: zipfile.ZipFile, source: str, wanted: str | int | None) -> zipfile.ZipInfo:
    members = [
        each
        for each in archive.infolist()
        if not each.is_dir() and not PurePath(each.filename).name.startswith(".")
    ]
    if len(members) == 1:
        return members[0]
    named = [each for each in members if wanted in (each.filename, PurePath(each.filename).name)]
    if len(named) == 1:
        return named[0]
    held = some([each.filename for each in members], 12) or "no file"
    asked = "" if wanted is None else f", not one {quoted(str(wanted))}"
    raise InputError(f"{source}: the archive holds {held}{asked}. Choose with --sheet NAME.")


def _read(stream: IO[bytes], source: str) -> bytes:
    try:
        return stream.read(2**20)
    except _DAMAGE as error:
        raise _damaged(source, error) from None


def _damaged(source: str, error: Exception) -> InputError:
    return InputError(f"{source}: the file cannot be unpacked ({error}). Get a whole copy of it.")
