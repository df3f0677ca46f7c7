"""How a survey is going, for its owner. Each function reads through a connection of its own."""

from statistics import median
from typing import Any, get_args

import pandas as pd

from druthers.core.wording import counted
from druthers.survey.exporting import least_pace
from druthers.survey.refitting import hides_its_people
from druthers.survey.schema import reading
from druthers.survey.store import backgrounds_in, totals, usable
from druthers.survey.study import Status
from druthers.survey.survey import Survey

_IDLE_MINUTES = 30  # after which an unfinished interview counts as a drop-out
_UNFINISHED = f"""
    SELECT answers, julianday('now') - julianday(seen_at) > {_IDLE_MINUTES} / 1440.0, count(*)
    FROM (
        SELECT count(answer) AS answers, max(
            coalesce(started_at, '2000-01-01'),
            coalesce(began_at, ''),
            coalesce(max(coalesce(answered_at, asked_at)), '')
        ) AS seen_at
        FROM respondents LEFT JOIN questions ON respondents.id = respondent
        WHERE status = 'unfinished' GROUP BY respondents.id
    ) GROUP BY 1, 2
"""
_SECONDS = """
    SELECT 86400 * (julianday(ended_at) - julianday(started_at)) AS seconds
    FROM respondents WHERE status = 'complete' AND seconds NOT NULL
"""
_SPEEDERS = "SELECT count(*) FROM respondents WHERE status = 'complete' AND pace < ?"


def summary(survey: Survey) -> dict[str, Any]:
    study, known, (people, answers) = survey.study, survey.background.knowledge, totals(survey.path)
    with reading(survey.path) as database:

        def one(query: str, *values: object) -> Any:
            return (database.execute(query, values).fetchone() or [None])[0]

        counts = dict.fromkeys(get_args(Status), 0)
        counts |= database.execute("SELECT status, count(*) FROM respondents GROUP BY 1").fetchall()
        dropped = {had: count for had, is_idle, count in database.execute(_UNFINISHED) if is_idle}
        counts["dropped_out"] = sum(dropped.values())
        counts["under_way"] = counts.pop("unfinished") - counts["dropped_out"]
        complete = backgrounds_in(database, "complete")
        lengths = [seconds for (seconds,) in database.execute(_SECONDS)]
        fieldwork = {
            "closed": bool(one("SELECT is_closed FROM survey")),
            "interviews": counts,
            "turned_away": one("SELECT turned_away FROM survey"),
            "dropped_after": sorted(dropped.items()),
            "speeders": one(_SPEEDERS, least_pace(database, study)),
            "median_seconds": median(lengths) if lengths else None,
            "invitations": one("SELECT count(code) FROM invitations") if study.by_invitation else 0,
        }
    quotas = [
        {
            "name": str(quota),
            "limit": quota.limit,
            "complete": sum(count for own, count in complete if quota.covers(own)),
        }
        for quota in study.quotas
    ]
    results = known.results if known else []
    return {
        "prompt": study.prompt,
        "id_parameter": study.id_parameter,
        "items": len(study.items.labels),
        "people": people,
        "answers": answers,
        **fieldwork,
        "quotas": quotas,
        "adaptive": known is not None,
        "chosen": survey.chosen,
        "hurried": survey.hurried,
        "refitting": survey.background.refitting,
        "complete_only": not study.use_unfinished,
        "usable_answers": usable(survey.path, study).answers,
        "fitted_answers": known.answers if known else 0,
        "earlier_answers": known.earlier_answers if known else 0,
        "ranking": [] if study.attributes else results,
        "part_worths": results if study.attributes else [],
        "starting_model": starting_model(survey),
        "problem": survey.background.problem,
        "broken_pictures": list(survey.broken_pictures.copy().values()),
    }


def starting_model(survey: Survey, names_people: bool = False) -> str:
    """Why the owner's model is not used, or what deletions have left in it, if anything."""
    start, file, gone = survey.start, survey.study.model, survey.erased_in_model
    if file and not start:
        return (
            f"The starting model {file} is gone, so the questions and the results do without it. "
            "To use it again, put it back, or give its new place with --model; then restart."
        )
    if start and hides_its_people(start) and survey.background.erased:
        return (
            "The starting model is no longer used. It may rest on a deleted person's answers, and "
            "was saved without answers, so nobody can be taken out. Give the full model instead."
        )
    if not (start and gone):
        return ""
    if len(gone) == len(start.answers.users):
        remedy = "It has nobody else: delete it, and serve the items or the study without it."
    elif file and names_people:
        remedy = (
            f"To remove them, run in Python: import druthers; m = druthers.load({str(file)!r}); "
            f"m.without(m.users.intersection({gone!r})).save({str(file)!r})"
        )
    else:
        remedy = "Fit it afresh without them."
    return (
        f"The starting model has answers from {counted(len(gone), 'person', 'people')} since "
        f"deleted here. The survey no longer uses those, but has not changed "
        f"{file or 'your model'}. {remedy}"
    )


def invitations(survey: Survey) -> pd.DataFrame:
    """`id,status`, where the status of one that nobody has opened is "unused"."""
    query = """
        SELECT code, coalesce(status, 'unused')
        FROM invitations LEFT JOIN respondents ON id_hash = hash
        WHERE code NOT NULL ORDER BY invitations.rowid
    """
    with reading(survey.path) as database:
        rows = database.execute(query).fetchall()
    return pd.DataFrame(rows, columns=["id", "status"], dtype=str)
