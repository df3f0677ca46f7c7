"""Replacing a file, or making a folder of files, in one step."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from druthers.core.errors import InputError, WriteError
from druthers.storage.locking import hidden_stem, locked

#: How every refusal to replace a file ends.
OVERWRITE = "Choose another name, or replace it with --overwrite (in Python, overwrite=True)."
_SQLITE = b"SQLite format 3\0"


def check_writable(path: Path) -> None:
    """Raise now, before any long work, if a file could not be written there."""
    target = path.resolve()
    if path.exists() and not path.is_file():
        raise InputError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if not os.access(target.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied. Choose another place.")


def check_replaceable(path: Path) -> None:
    """As `check_writable`, but never over a database, which may hold a survey's only answers."""
    check_writable(path)
    with suppress(OSError), path.open("rb") as stream:
        if stream.read(len(_SQLITE)) == _SQLITE:
            raise InputError(f"Cannot write {path}: it is a database. Choose another name.")


def check_kept(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """Refuse to replace a file that holds anything but the `kind` of thing that will be written."""
    if path.is_file() and path.stat().st_size and not is_of_kind(path):
        raise InputError(f"{path} is already there, and is not {kind}. {OVERWRITE}")


@contextmanager
def naming_errors(name: object) -> Iterator[None]:
    """The system's error for a failed write names no file, or only a hidden draft."""
    try:
        yield
    except (WriteError, BrokenPipeError):
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), str(name)) from error


def _draft_of(target: Path) -> Path:
    return target.with_name(f"{hidden_stem(target)}-{secrets.token_hex(4)}.part")


@contextmanager
def new_folder(path: Path, replaces: str | None = None) -> Iterator[Path]:
    """A folder that gets the name `path` only once the block has ended without an error.

    An old one must be empty, or hold only files whose names match the pattern `replaces`.
    """
    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    if target == Path.cwd():
        raise InputError(f"Cannot write {path}: it is the current folder. Name a new one.")
    with naming_errors(path), locked(target):
        old = set(target.glob(replaces)) if replaces else set()
        if target.exists() and (not target.is_dir() or set(target.iterdir()) - old):
            raise InputError(
                f"Cannot write {path}: it is already there. Name a new folder. If it holds only "
                "earlier results, --overwrite replaces them (in Python, overwrite=True)."
            )
        (draft := _draft_of(target)).mkdir()
        try:
            if target.exists():
                _copy_permissions(target, draft)
            yield draft
            if target.exists():
                for file in old:
                    file.unlink()
                target.rmdir()
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def replacing(path: Path, is_private: bool = False) -> Iterator[BinaryIO]:
    """A stream that takes the place of `path` only once the block has ended without an error.

    It keeps an old file's permissions. If `is_private`, only its owner can read it.
    """
    check_replaceable(path)
    target = path.resolve()  # a link keeps pointing at the new contents
    draft = _draft_of(target)
    with naming_errors(path), locked(path):
        # Whoever opened the draft before its permissions were narrowed could go on reading it.
        mode = 0o600 if is_private or target.exists() else 0o666
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
                if target.exists() and not is_private:
                    _copy_permissions(target, draft)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _copy_permissions(old: Path, new: Path) -> None:
    before = old.stat()
    if hasattr(os, "chown"):
        with suppress(OSError):  # a member may keep the group, and only root the owner
            os.chown(new, -1, before.st_gid)
            os.chown(new, before.st_uid, -1)
    mode = stat.S_IMODE(before.st_mode)
    if new.stat().st_gid != before.st_gid:  # another group gets no more than everyone had
        mode &= ~stat.S_IRWXG | (mode & stat.S_IRWXO) << 3
    new.chmod(mode)
