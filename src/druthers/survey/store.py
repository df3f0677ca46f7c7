"""The survey's SQLite database. A write is on disk when its outermost transaction ends."""

import json
import secrets
import sqlite3
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from druthers.data import labels
from druthers.survey.access import check_database_path, check_unshared, make_private
from druthers.survey.ids import digest, masked, salted
from druthers.survey.schema import NOW, explained, make_current, reading
from druthers.survey.screening import Backgrounds
from druthers.survey.study import Answer, Shown, Status, Study

#: The IDs that may take part, or how many to make up.
Invitations = Sequence[str] | int
_REST_AFTER_FAILED_REWRITE = 30.0  # seconds; it needs as much free space as the file takes


class Question(NamedTuple):
    id: int
    shown: Shown
    answer: Answer | None


class Respondent(NamedTuple):
    id: int
    panel_id: str | None  # from their token, if it is not stored
    status: Status
    background: Backgrounds
    important: dict[str, bool] | None
    version: int | None
    has_begun: bool
    has_old_page: bool
    is_reopened: bool  # complete, but with the last answer undone


class Store:
    """One connection, for one thread at a time."""

    def __init__(self, path: Path) -> None:
        check_database_path(path)
        path = path.resolve()
        if not path.exists():
            path.touch(0o600)  # SQLite gives its other files the same mode
        self._folder = path.parent
        with explained(path):
            self._database = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            try:
                self._database.executescript("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON")
                check_unshared(self._database, path)
                make_current(self._database, path)
                make_private(path)
                # With a write-ahead log, readers and the writer never wait for each other.
                self._run("PRAGMA journal_mode = WAL")
                self._salt = self._one("SELECT salt FROM survey")
            except BaseException:
                self._database.close()
                raise
        self._needs_scrub()  # the last server may have stopped before it could

    def close(self) -> None:
        self._database.close()

    def _hash(self, name: str) -> bytes:
        return salted(self._salt, digest(name))

    def _run(self, statement: str, *values: object) -> list[Any]:
        return self._database.execute(statement, values).fetchall()

    def _one(self, query: str, *values: object) -> Any:
        rows = self._run(query, *values)
        return rows[0][0] if rows else None

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Nobody else writes meanwhile. One inside another is undone by itself if it fails."""
        is_inner = self._database.in_transaction
        self._run("SAVEPOINT inner_part" if is_inner else "BEGIN IMMEDIATE")
        try:
            yield
            self._run("RELEASE inner_part" if is_inner else "COMMIT")
        except BaseException:
            if self._database.in_transaction:  # a full disk has ended it already
                self._run("ROLLBACK TO inner_part" if is_inner else "ROLLBACK")
                if is_inner:
                    self._run("RELEASE inner_part")
            raise

    def study(self) -> Study | None:
        return study_in(self._database, self._folder)

    def keep(self, study: Study, starts_afresh: bool) -> None:
        self._run("UPDATE survey SET study = ?", study.to_json(self._folder))
        if starts_afresh:
            self._run("DELETE FROM questions WHERE answer IS NULL")
            self._run("UPDATE respondents SET version = NULL")

    def ask_consent_again(self) -> None:
        """Of those under way."""
        change = "UPDATE respondents SET began_at = NULL, has_old_page = 1"
        self._run(f"{change} WHERE status = 'unfinished'")

    def is_closed(self) -> bool:
        return bool(self._one("SELECT is_closed FROM survey"))

    def count_turned_away(self) -> None:
        self._run("UPDATE survey SET turned_away = turned_away + 1")

    def set_closed(self, is_closed: bool) -> None:
        self._run("UPDATE survey SET is_closed = ?", is_closed)

    def invite(self, invitations: Invitations) -> None:
        """A list replaces the unused invitations. A number is made up to, and withdraws none."""
        if isinstance(invitations, int):
            more = invitations - self._one("SELECT count(*) FROM invitations")
            invitations = [f"i{secrets.token_hex(10)}" for _ in range(more)]
        else:
            used = "SELECT id_hash FROM respondents WHERE id_hash NOT NULL"
            self._run(f"DELETE FROM invitations WHERE code NOT NULL AND hash NOT IN ({used})")
        rows = ((self._hash(code), code) for code in invitations)
        self._database.executemany("INSERT OR IGNORE INTO invitations VALUES (?, ?)", rows)

    def is_invited(self, panel_id: str) -> bool:
        return bool(self._one("SELECT code FROM invitations WHERE hash = ?", self._hash(panel_id)))

    def has_interview(self, panel_id: str) -> bool:
        return bool(self._one("SELECT 1 FROM respondents WHERE id_hash = ?", self._hash(panel_id)))

    def add_respondent(self, panel_id: str | None = None) -> str:
        """A new token, for this ID's interview if it has one. Only `identify` stores the ID.

        Only the token's hash is kept, so a copy of the database gives nobody a token.
        """
        token = secrets.token_urlsafe(24)
        id_hash = panel_id and self._hash(panel_id)
        with self.transaction():
            known = self._one("SELECT id FROM respondents WHERE id_hash = ?", id_hash)
            if known is None:
                # Random labels keep people apart when several surveys' answers are put together.
                values = f"r{secrets.token_hex(6)}", id_hash
                self._run("INSERT INTO respondents (label, id_hash) VALUES (?, ?)", *values)
                known = self._one("SELECT last_insert_rowid()")
            self._keep_token(token, known, panel_id)
        return token

    def _keep_token(self, token: str, respondent: int, panel_id: str | None) -> None:
        masked_id = panel_id and masked(panel_id.encode(), token)
        self._run("REPLACE INTO tokens VALUES (?, ?, ?)", digest(token), respondent, masked_id)

    def respondent(self, token: str) -> Respondent | None:
        query = "SELECT respondent, masked_id FROM tokens WHERE hash = ? AND respondent NOT NULL"
        for respondent, masked_id in self._run(query, digest(token)):
            (person,) = self._respondents("id = ?", respondent)
            panel_id = person.panel_id or (masked_id and masked(masked_id, token).decode())
            return person._replace(panel_id=panel_id)
        return None

    def _respondents(self, condition: str, *values: object) -> list[Respondent]:
        query = f"""SELECT id, panel_id, status, background, coalesce(important, 'null'), version,
            began_at NOT NULL, has_old_page, status = 'complete' AND ended_at IS NULL
            FROM respondents WHERE {condition}"""
        return [
            Respondent(own, panel_id, status, json.loads(background), json.loads(important), *rest)
            for own, panel_id, status, background, important, *rest in self._run(query, *values)
        ]

    def has_token(self, token: str) -> bool:
        """Even if its respondent has been deleted."""
        return bool(self._one("SELECT 1 FROM tokens WHERE hash = ?", digest(token)))

    def identify(self, person: Respondent) -> None:
        change = "UPDATE respondents SET panel_id = ? WHERE id = ? AND panel_id IS NULL"
        if person.panel_id:
            self._run(change, person.panel_id, person.id)

    def renew_page(self, respondent: int) -> None:
        self._run("UPDATE respondents SET has_old_page = 0 WHERE id = ?", respondent)

    def begin(self, respondent: int, consents: bool) -> None:
        self._run(f"UPDATE respondents SET began_at = {NOW} WHERE id = ?", respondent)
        if consents:
            self._run("UPDATE respondents SET consented_at = began_at WHERE id = ?", respondent)

    def decline(self, person: Respondent, token: str) -> None:
        """Leaves of them only that they declined, and the hash that keeps their ID from a retry."""
        query = "SELECT label, panel_id, id_hash FROM respondents WHERE id = ?"
        ((label, stored_id, id_hash),) = self._run(query, person.id)
        history = self.questions(person.id)
        if any(question.answer for question in history):
            self._mark_erased([label, stored_id])
        if stored_id or history or person.background:  # from before they were asked
            self._needs_scrub()
        self._withdraw_invitation(id_hash)
        self._keep_token(token, person.id, person.panel_id)  # one of schema 2 has no masked ID
        self._run("DELETE FROM questions WHERE respondent = ?", person.id)
        blank = "panel_id = NULL, background = '{}', version = NULL, consented_at = NULL"
        self._run(f"UPDATE respondents SET {blank} WHERE id = ?", person.id)
        self.end(person.id, "declined")

    def set_background(self, respondent: int, background: Backgrounds) -> None:
        text = json.dumps(background, sort_keys=True, ensure_ascii=False)
        self._run("UPDATE respondents SET background = ? WHERE id = ?", text, respondent)

    def backgrounds(self, *statuses: Status) -> list[tuple[Backgrounds, int]]:
        return backgrounds_in(self._database, *statuses)

    def give_version(self, respondent: int, versions: int) -> int:
        """The design's versions go to people in turn, as they reach its first question."""
        version = int(self._one("SELECT count(version) FROM respondents")) % versions
        self._run("UPDATE respondents SET version = ? WHERE id = ?", version, respondent)
        return version

    def end(self, respondent: int, status: Status) -> None:
        seconds = "86400 * (julianday(answered_at) - julianday(asked_at))"
        own = "FROM questions WHERE respondent = ? AND answer NOT NULL"
        times = [each for (each,) in self._run(f"SELECT {seconds} {own}", respondent)]
        pace = median(times) if times else None
        # A direct anchoring answer ends the interview at once, and has no time of its own.
        ended_at = f"coalesce((SELECT max(answered_at) {own} AND important IS NULL), {NOW})"
        change = f"UPDATE respondents SET status = ?, pace = ?, ended_at = {ended_at} WHERE id = ?"
        self._run(change, status, pace and round(pace, 3), respondent, respondent)

    def reopen(self, respondent: int) -> None:
        """Before an answer is taken back. Any open question was chosen in its light."""
        self._run("DELETE FROM questions WHERE respondent = ? AND answer IS NULL", respondent)
        blank = "ended_at = NULL, important = NULL, own_ranking = NULL"
        self._run(f"UPDATE respondents SET {blank} WHERE id = ?", respondent)

    def unfinished_with(self, answers: int) -> list[Respondent]:
        """Those who have given at least so many, in the order of their last answers."""
        own = "FROM questions WHERE respondent = respondents.id"
        condition = f"status = 'unfinished' AND (SELECT count(answer) {own}) >= ?"
        return self._respondents(f"{condition} ORDER BY (SELECT max(answered_at) {own})", answers)

    def set_important(self, respondent: int, important: Mapping[str, bool]) -> None:
        text = json.dumps(important, ensure_ascii=False)
        self._run("UPDATE respondents SET important = ? WHERE id = ?", text, respondent)

    def own_ranking(self, respondent: int) -> list[str] | None:
        text = self._one("SELECT own_ranking FROM respondents WHERE id = ?", respondent)
        return None if text is None else list(json.loads(text))

    def keep_own_ranking(self, respondent: int, ranking: Sequence[str]) -> None:
        text = json.dumps(ranking, ensure_ascii=False)
        self._run("UPDATE respondents SET own_ranking = ? WHERE id = ?", text, respondent)

    def questions(self, respondent: int) -> list[Question]:
        """In the order asked. Only the last can be unanswered."""
        query = """SELECT '[' || id || ',' || shown || ',' || coalesce(answer, 'null') || ']'
            FROM questions WHERE respondent = ? ORDER BY position"""
        rows = ",".join([row for (row,) in self._run(query, respondent)])
        return list(map(Question._make, json.loads(f"[{rows}]")))  # one parse is far quicker

    def ask(self, respondent: int, position: int, shown: Shown) -> Question:
        statement = "INSERT INTO questions (respondent, position, shown) VALUES (?, ?, ?)"
        text = json.dumps(shown, ensure_ascii=False)
        done = self._database.execute(statement, (respondent, position, text))
        return Question(done.lastrowid or 0, shown, None)

    def answer(self, question: int, answer: Answer) -> None:
        change = f"UPDATE questions SET answer = ?, answered_at = {NOW} WHERE id = ?"
        self._run(change, json.dumps(answer), question)
        theirs = "id = (SELECT respondent FROM questions WHERE id = ?) AND own_ranking NOT NULL"
        self._run(f"UPDATE respondents SET own_ranking = NULL WHERE {theirs}", question)

    def take_back(self, question: int) -> None:
        blank = f"answer = NULL, answered_at = NULL, asked_at = {NOW}"
        self._run(f"UPDATE questions SET {blank} WHERE id = ?", question)

    def withdraw(self, question: int) -> None:
        self._run("DELETE FROM questions WHERE id = ?", question)

    def has_answers(self) -> bool:
        answered = self._one("SELECT 1 FROM questions WHERE answer NOT NULL LIMIT 1")
        return bool(answered or self._one("SELECT 1 FROM respondents WHERE background != '{}'"))

    def times_shown(self, answered: bool = False, but: Sequence[Shown] = ()) -> dict[str, int]:
        """Of each item; or of each profile, as JSON. The questions in `but` do not count."""
        query = f"""SELECT value, count(*) FROM questions, json_each(shown)
            WHERE shown NOT IN ({", ".join("?" * len(but))}) {"AND answer NOT NULL" * answered}
            GROUP BY value"""
        return dict(self._run(query, *(json.dumps(each, ensure_ascii=False) for each in but)))

    def erased(self) -> int:
        """Rises with each deletion."""
        return int(self._one("SELECT count(*) FROM erased"))

    def was_erased(self, name: str) -> bool:
        return bool(self._one("SELECT 1 FROM erased WHERE hash = ?", self._hash(labels(name)[0])))

    def erased_among(self, users: Iterable[str]) -> list[str]:
        return erased_among(self._database, users)

    def knows(self, name: str) -> bool:
        is_label = self._one("SELECT 1 FROM respondents WHERE label = ?", name)
        return bool(is_label) or self.has_interview(name) or self.is_invited(name)

    def erase(self, name: str) -> None:
        """Delete all that is under this ID or label."""
        query = """SELECT id, label, panel_id, id_hash FROM respondents
            WHERE id_hash = ?1 OR label = ?2 ORDER BY label = ?2 LIMIT 1"""
        names, id_hash = [name], self._hash(name)
        if rows := self._run(query, id_hash, name):
            ((respondent, label, panel_id, id_hash),) = rows
            names += [label, panel_id]
            self._run("DELETE FROM questions WHERE respondent = ?", respondent)
            orphan = "UPDATE tokens SET respondent = NULL, masked_id = NULL WHERE respondent = ?"
            self._run(orphan, respondent)
            self._run("DELETE FROM respondents WHERE id = ?", respondent)
            self._run("INSERT OR IGNORE INTO erased VALUES (?)", id_hash)
        self._withdraw_invitation(id_hash)
        self._needs_scrub()
        self._mark_erased(names)

    def _mark_erased(self, names: Iterable[str | None]) -> None:
        for name in labels(filter(None, names)):
            self._run("INSERT OR IGNORE INTO erased VALUES (?)", self._hash(name))

    def _withdraw_invitation(self, id_hash: bytes | None) -> None:
        self._run("UPDATE invitations SET code = NULL WHERE hash = ? AND code NOT NULL", id_hash)
        if self._one("SELECT changes()"):
            self._needs_scrub()

    def _needs_scrub(self) -> None:
        self.is_scrubbed = False
        self._rewrite_after: float | None = 0.0  # None once the file has been rewritten

    def scrub(self) -> None:
        """Try to rewrite the file and empty its log, since both keep the bytes of deleted rows.

        It does not wait for a reader, who keeps the log in use. `is_scrubbed` says how it went.
        """
        with suppress(sqlite3.OperationalError):
            if self._rewrite_after is not None:
                if time.monotonic() < self._rewrite_after:
                    return
                self._rewrite_after = time.monotonic() + _REST_AFTER_FAILED_REWRITE
                self._run("VACUUM")
                self._rewrite_after = None
            patience = self._one("PRAGMA busy_timeout")
            self._run("PRAGMA busy_timeout = 0")
            try:
                self.is_scrubbed = not self._one("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                self._run(f"PRAGMA busy_timeout = {patience}")


def erased_among(database: sqlite3.Connection, users: Iterable[str]) -> list[str]:
    (salt,) = database.execute("SELECT salt FROM survey").fetchone()
    erased = {hashed for (hashed,) in database.execute("SELECT hash FROM erased")}
    return [user for user in users if salted(salt, digest(user)) in erased]


def study_in(database: sqlite3.Connection, folder: Path) -> Study | None:
    (text,) = database.execute("SELECT study FROM survey").fetchone()
    return None if text is None else Study.from_json(text, folder)


def backgrounds_in(
    database: sqlite3.Connection, *statuses: Status
) -> list[tuple[Backgrounds, int]]:
    """Each combination of background answers, and how many people of these statuses gave it."""
    query = f"SELECT background, count(*) FROM respondents WHERE {has_status(statuses)} GROUP BY 1"
    return [(json.loads(text), count) for text, count in database.execute(query)]


def has_status(statuses: Sequence[Status]) -> str:
    return f"status IN ({', '.join(map(repr, statuses))})"


def remembered(path: Path) -> Study | None:
    if not (path.is_file() and path.stat().st_size):
        return None
    with reading(path) as database:
        return study_in(database, path.resolve().parent)


def totals(path: Path) -> tuple[int, int]:
    """How many people have answered, and how many answers they gave."""
    query = "SELECT count(DISTINCT respondent), count(*) FROM questions WHERE answer NOT NULL"
    with reading(path) as database:
        people, answers = database.execute(query).fetchone()
    return people, answers


class Usable(NamedTuple):
    """What there is to fit. It changes with any answer, even one that replaces another."""

    erased: int = 0  # as `Store.erased`
    answers: int = 0
    latest: str | None = None  # the time of an answer or of an ending


def usable(path: Path, study: Study) -> Usable:
    query = f"""
        SELECT (SELECT count(*) FROM erased), count(answer),
            max(max(answered_at, coalesce(ended_at, '')))
        FROM respondents JOIN questions ON respondents.id = respondent
        WHERE {has_status(study.used_statuses)}
    """
    with reading(path) as database:
        return Usable(*database.execute(query).fetchone())
