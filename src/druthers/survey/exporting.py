"""A survey's database as tables: of its answers, and of its interviews."""

import json
import sqlite3
from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from statistics import median

import pandas as pd

from druthers.core.answers import Verdict
from druthers.core.profiles import NONE
from druthers.data.interviews import BACKGROUND
from druthers.survey.items import Items
from druthers.survey.schema import reading
from druthers.survey.store import has_status, study_in
from druthers.survey.study import Status, Study

_FEWEST_TO_COMPARE = 5  # complete interviews, for their median pace to mean something
_SPEEDING = 1 / 3  # of the median pace
_TIMES = ["asked_at", "answered_at"]


def export(db: str | PathLike[str], *, interviews: bool = False) -> pd.DataFrame:
    """A survey's answers, as `fit` reads them. The survey may be running.

    Pairs have the columns `user,a,b,outcome,asked_at,answered_at`, and sets a row for each item or
    profile shown. A study from a study file adds each interview's ID, status, timing and
    background answers, and has one row for an interview with no answers. Times are in UTC.

    Args:
        db: The survey's database.
        interviews: Give a row for each interview instead.
    """
    path = Path(db).expanduser()
    with reading(path) as database:
        study = study_in(database, path.resolve().parent) or Study(Items(pd.Index([])))
        if interviews:
            return _interviews(database, study, "")
        answers = answers_in(database, study)
        if study.is_plain:
            return answers
        people = _interviews(database, study, BACKGROUND).drop(columns="interview_answers")
    whole = _with_gaps_allowed(answers)
    return people[["user"]].merge(whole, "left", on="user").merge(people, "left", on="user")


def answers_in(
    database: sqlite3.Connection, study: Study, statuses: Sequence[Status] = ()
) -> pd.DataFrame:
    """In the order asked; with `statuses`, of those interviews only."""
    is_wanted = has_status(statuses) if statuses else "1"
    query = f"""
        SELECT label, position + 1, shown, answer, asked_at, answered_at
        FROM questions JOIN respondents ON respondents.id = respondent
        WHERE answer NOT NULL AND {is_wanted} ORDER BY questions.id
    """
    found = [
        (user, number, json.loads(shown), json.loads(answer), times)
        for user, number, shown, answer, *times in database.execute(query).fetchall()
    ]
    if study.kind == "pairs":
        pairs = [(user, *shown, outcome, *times) for user, _, shown, outcome, times in found]
        return pd.DataFrame(pairs, columns=["user", "a", "b", "outcome", *_TIMES], dtype=str)
    what = ["alternative", *study.attributes] if study.attributes else ["item"]
    anchor = ["anchor"] * bool(study.anchor)
    none, rows = [[NONE, *[""] * len(study.attributes)]] * study.none, []
    for user, number, shown, groups, times in found:
        members = [
            [str(at), *own] if study.attributes else [own] for at, own in enumerate(shown, 1)
        ]
        # An empty cell beside ticks could be taken for a no.
        verdict = Verdict(groups.pop()).name.lower() if study.anchor == "dual" else "unasked"
        for member, group in zip(members + none, groups, strict=True):
            rows.append((user, number, *member, group, *[verdict] * len(anchor), *times))
    frame = pd.DataFrame(
        rows, columns=["user", "question", *what, "chosen", *anchor, *_TIMES], dtype=str
    )
    group, at = frame.pop("chosen").astype("int64"), 2 + len(what)
    marks: dict[str, dict[str, pd.Series[bool] | pd.Series[int]]] = {
        "choice": {"chosen": group == 0},
        "best-worst": {"worst": group == 2, "best": group == 0},
        "ranking": {"rank": group + 1},
    }
    for name, values in marks[study.kind].items():
        frame.insert(at, name, values.astype("int64"))
    frame = frame.astype({"question": "int64"})
    return _with_ticks(frame, database, is_wanted) if study.anchor == "direct" else frame


def _with_ticks(sets: pd.DataFrame, database: sqlite3.Connection, is_wanted: str) -> pd.DataFrame:
    """And a row for each item of the direct anchoring question, with no number and no marks."""
    query = f"""SELECT label, key, iif(value, 'yes', 'no'), '', ''
        FROM respondents, json_each(important) WHERE {is_wanted}"""
    columns = ["user", "item", "anchor", *_TIMES]
    ticks = pd.DataFrame(database.execute(query).fetchall(), columns=columns, dtype=str)
    return pd.concat([_with_gaps_allowed(sets), ticks], ignore_index=True)


def _with_gaps_allowed(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.astype(dict.fromkeys(frame.select_dtypes("int64"), "Int64"))


def least_pace(database: sqlite3.Connection, study: Study) -> float:
    """In seconds for a question. Whoever is quicker is a speeder."""
    if study.speeder_seconds is not None:
        return study.speeder_seconds
    query = "SELECT pace FROM respondents WHERE status = 'complete' AND pace NOT NULL"
    paces = [pace for (pace,) in database.execute(query).fetchall()]
    return _SPEEDING * float(median(paces)) if len(paces) >= _FEWEST_TO_COMPARE else 0.0


def _interviews(database: sqlite3.Connection, study: Study, prefix: str) -> pd.DataFrame:
    """`prefix` goes before the names of the background questions."""
    seconds = "round(86400 * (julianday(ended_at) - julianday(started_at)), 1)"
    answers = "SELECT count(answer) FROM questions WHERE respondent = respondents.id"
    consented = "SELECT 1 FROM respondents WHERE consented_at NOT NULL"
    has_consent = study.consent or database.execute(consented).fetchone()
    columns: dict[str, tuple[str, type | str]] = {
        "user": ("label", str),
        "panel_id": ("coalesce(panel_id, '')", str),
        "interview_status": ("status", str),
        "interview_answers": (f"({answers})", "int64"),
        "interview_started_at": ("coalesce(started_at, '')", str),
        "interview_ended_at": ("coalesce(ended_at, '')", str),
        "interview_seconds": (seconds, "float64"),
        "seconds_per_question": ("pace", "float64"),
        "speeder": ("coalesce(pace < ?, 0)", "bool"),
        "excluded": (f"NOT {has_status(study.used_statuses)}", "bool"),
        **({"consented_at": ("coalesce(consented_at, '')", str)} if has_consent else {}),
        **({"design_version": ("version + 1", "Int64")} if study.design else {}),
    }
    fields = ", ".join(source for source, _ in columns.values())
    query = f"SELECT {fields}, background FROM respondents ORDER BY id"
    rows = database.execute(query, [least_pace(database, study)]).fetchall()
    frame = pd.DataFrame([row[:-1] for row in rows], columns=list(columns), dtype=object)
    frame = frame.astype({name: kind for name, (_, kind) in columns.items()})
    given = [json.loads(row[-1]) for row in rows]
    asked = [
        pd.DataFrame(
            [each.cells(own.get(each.name)) for own in given], columns=each.columns(), dtype=str
        ).add_prefix(prefix)
        for each in study.background
    ]
    return pd.concat([frame, *asked], axis=1)
