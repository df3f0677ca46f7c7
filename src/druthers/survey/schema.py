"""The database's tables, their migration, and opening it to read."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from druthers.core.errors import InputError
from druthers.survey.ids import digest, salted

SCHEMA_VERSION = 3
NOW = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"
_APPLICATION_ID = int.from_bytes(b"drut")
_TABLES = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {SCHEMA_VERSION};
CREATE TABLE survey (  -- one row
    study TEXT,  -- JSON
    is_closed INTEGER NOT NULL DEFAULT 0,
    turned_away INTEGER NOT NULL DEFAULT 0,  -- visits that found it closed, and may come again
    salt BLOB NOT NULL DEFAULT (randomblob(16))  -- of the hashes of IDs and labels
);
INSERT INTO survey DEFAULT VALUES;
CREATE TABLE respondents (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    label TEXT NOT NULL UNIQUE,
    id_hash BLOB UNIQUE,
    panel_id TEXT,  -- NULL until they give any consent that is asked for
    status TEXT NOT NULL DEFAULT 'unfinished',
    background TEXT NOT NULL DEFAULT '{{}}',  -- JSON
    version INTEGER,  -- of the design, from 0
    started_at TEXT DEFAULT ({NOW}),
    began_at TEXT,  -- when they passed the introduction; NULL again if the consent changes
    consented_at TEXT,
    has_old_page INTEGER NOT NULL DEFAULT 0,  -- from before the consent changed
    ended_at TEXT,
    pace REAL,  -- the median seconds over a question, once they have answered all
    important TEXT,  -- JSON: for each item of the direct anchoring question, whether it is
    own_ranking TEXT  -- JSON: the labels as they were first shown, until an answer changes
);
CREATE INDEX by_status ON respondents (status, background);
CREATE TABLE tokens (  -- one for each device
    hash BLOB PRIMARY KEY,
    respondent INTEGER REFERENCES respondents,  -- NULL once deleted, so that a page can be told
    masked_id BLOB  -- for the redirect; only the token's holder can read it
) WITHOUT ROWID;
CREATE TABLE erased (  -- labels and IDs whose answers must not come back with a starting model
    hash BLOB PRIMARY KEY
) WITHOUT ROWID;
CREATE TABLE invitations (
    hash BLOB PRIMARY KEY,
    code TEXT  -- NULL once its person has declined or been deleted, so that it is not added again
);
CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT,  -- a withdrawn question's id is never used again
    respondent INTEGER NOT NULL REFERENCES respondents,
    position INTEGER NOT NULL,  -- how many the respondent had answered before
    shown TEXT NOT NULL,  -- JSON
    asked_at TEXT NOT NULL DEFAULT ({NOW}),
    answer TEXT,  -- JSON, or NULL until it is answered
    answered_at TEXT,
    UNIQUE (respondent, position)
);
"""
_FROM_FIRST = f"""
ALTER TABLE questions RENAME TO first_questions;
ALTER TABLE respondents RENAME TO first_respondents;
{_TABLES}
INSERT INTO respondents (id, label, started_at)
    SELECT id, label, (SELECT min(asked_at) FROM first_questions WHERE respondent = old.id)
    FROM first_respondents AS old;
INSERT INTO tokens (hash, respondent) SELECT token_hash, id FROM first_respondents;
INSERT INTO sqlite_sequence
    SELECT 'questions', seq FROM sqlite_sequence WHERE name = 'first_questions';
INSERT INTO questions
    SELECT id, respondent, position, json_array(a, b), asked_at, '"' || outcome || '"', answered_at
    FROM first_questions;
DROP TABLE first_questions;
DROP TABLE first_respondents;
"""
_SECOND_TABLES = ("questions", "tokens", "invitations", "respondents", "survey")
_FROM_SECOND = f"""
DROP INDEX by_status;
{"".join(f"ALTER TABLE {name} RENAME TO second_{name};" for name in _SECOND_TABLES)}
{_TABLES}
UPDATE survey SET (study, is_closed) = (SELECT study, is_closed FROM second_survey);
INSERT INTO sqlite_sequence SELECT replace(name, 'second_', ''), seq FROM sqlite_sequence;
INSERT INTO respondents
    SELECT id, label, CASE WHEN panel_id NOT NULL THEN salted(salt, digest(panel_id)) END, panel_id,
        status, background, version, started_at, began_at,
        CASE WHEN json_extract(study, '$.consent') != '' THEN began_at END, 0, ended_at, pace,
        NULL, NULL
    FROM second_respondents, survey;
INSERT INTO tokens (hash, respondent) SELECT hash, respondent FROM second_tokens;
INSERT INTO invitations
    SELECT salted(salt, hash), code FROM second_invitations AS old, survey ORDER BY old.rowid;
INSERT INTO questions SELECT * FROM second_questions;
UPDATE invitations SET code = NULL
    WHERE hash IN (SELECT id_hash FROM respondents WHERE status = 'declined');
UPDATE respondents SET panel_id = NULL WHERE status = 'declined';
{"".join(f"DROP TABLE second_{name};" for name in _SECOND_TABLES)}
"""
_MIGRATIONS = {1: _FROM_FIRST, 2: _FROM_SECOND}


def make_current(database: sqlite3.Connection, path: Path) -> None:
    """In one transaction, so a process that is killed leaves the database as it was."""
    if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
        database.executescript(f"BEGIN IMMEDIATE; {_TABLES} COMMIT;")
    if migration := _MIGRATIONS.get(_version(database, path)):
        database.create_function("digest", 1, digest)
        database.create_function("salted", 2, salted)
        database.executescript(f"BEGIN IMMEDIATE; {migration} COMMIT;")


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    """The database at one moment, in the current schema. An older file is not changed."""
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. Give the one named in serve --db.")
    with (
        _readable(path.resolve()) as address,
        explained(path),
        closing(sqlite3.connect(address, uri=True)) as database,
    ):
        database.execute("BEGIN")
        if _version(database, path) == SCHEMA_VERSION:
            yield database
            return
        with closing(sqlite3.connect(":memory:")) as copy:
            database.backup(copy)
            make_current(copy, path)
            yield copy


@contextmanager
def _readable(path: Path) -> Iterator[str]:
    """An address at which SQLite reads all of the database, and leaves nothing beside it.

    Even to read, SQLite makes a log (-wal) and its index (-shm), which it needs the right to write
    to remove. So a protected database is read from a copy, unless both files are there already.
    """
    log, index = (path.with_name(path.name + ending) for ending in ("-wal", "-shm"))
    if os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        yield f"{path.as_uri()}?mode=rw"  # never creates
        return
    while not (log.exists() and index.exists()):  # as they are while a server runs
        with TemporaryDirectory() as folder:
            before = path.stat().st_mtime_ns
            copy = shutil.copyfile(path, Path(folder, path.name))
            with suppress(FileNotFoundError):
                shutil.copyfile(log, Path(folder, log.name))
            if path.stat().st_mtime_ns == before:  # or a server has started meanwhile
                yield copy.as_uri()
                return
    yield f"{path.as_uri()}?mode=ro"


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path}: cannot open this as a survey's database ({error}). Check the path."
        ) from None


def _version(database: sqlite3.Connection, path: Path) -> int:
    if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
        raise InputError(f"{path}: this is not a druthers survey's database. Check the path.")
    if (version := database.execute("PRAGMA user_version").fetchone()[0]) > SCHEMA_VERSION:
        raise InputError(
            f"{path}: the database has schema {version}, and this release reads up to "
            f"{SCHEMA_VERSION}. Upgrade druthers."
        )
    return int(version)
