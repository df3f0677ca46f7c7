"""Who may use a survey's database: one server at a time, and no stranger on the machine."""

import sqlite3
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from druthers.core.errors import InputError
from druthers.storage.atomic import check_writable
from druthers.storage.suffixes import check_suffix
from druthers.survey.schema import SCHEMA_VERSION

_ENDINGS = ("", "-wal", "-shm", "-journal")  # of SQLite's files


def check_database_path(path: Path) -> None:
    check_writable(path)
    if not path.exists():
        check_suffix(path, "an SQLite database", ".db", ".sqlite", ".sqlite3")


@contextmanager
def only_server(path: Path) -> Iterator[None]:
    """SQLite through 3.51.2 can lose commits when two connections write to one write-ahead log.

    The lock is the system's, so it ends with a killed process. Readers do not take it.
    """
    from filelock import FileLock, Timeout

    check_database_path(path)
    target = path.resolve()
    lock = FileLock(target.with_name(f".{target.name}.lock"), timeout=0, mode=0o600)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(
            f"Another server is using {path}. Stop it first, or give this survey a --db of its own."
        ) from None
    try:
        yield
    finally:
        lock.release()


def check_unshared(database: sqlite3.Connection, path: Path) -> None:
    """For servers that the lock misses: an older release's, and one that uses a hard link.

    Only SQLite's own lock shows these, and it shows readers too, so it is not always asked.
    """
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version >= SCHEMA_VERSION and path.stat().st_nlink == 1:
        return
    try:
        database.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
    except sqlite3.OperationalError as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        raise InputError(
            f"Another server, or another program, has {path} open. Stop it first."
        ) from None
    database.executescript("PRAGMA locking_mode = NORMAL; SELECT * FROM sqlite_master")


def make_private(path: Path) -> None:
    """A file that everyone may use becomes its owner's alone. One shared with a group stays so."""
    for file in (path.with_name(path.name + ending) for ending in _ENDINGS):
        try:
            with suppress(FileNotFoundError):
                if (mode := file.stat().st_mode) & stat.S_IRWXO:
                    file.chmod(mode & stat.S_IRWXU)
        except PermissionError:
            raise InputError(
                f"Everyone on this computer can read {file}, and only its owner can change that. "
                "Have them run chmod o= on it, or serve a copy of your own."
            ) from None
