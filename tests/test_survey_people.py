"""People's data in a survey: consent, deletion, IDs, and who else can see them."""

import logging
import shutil
import sqlite3
import stat
import subprocess
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from io import StringIO
from pathlib import Path
from unittest.mock import MagicMock

import pandas as pd
import pytest
from surveys import AGE, PANEL, SIX, Site, by_label

import druthers
from druthers.survey import routes
from druthers.survey.ids import is_placeholder
from druthers.survey.refitting import Refitter
from druthers.survey.store import Store

pytestmark = pytest.mark.filterwarnings("ignore:.*too few to", "ignore:The items fall into")
STUDY = f"questions = 2\n{SIX}{AGE}{PANEL}"
CONSENT = 'consent = "May we?"\n'


def stored(site):
    """Through another process, since closing a handle on a file drops this one's locks."""
    files = site.plan.db.parent.glob("survey.db*")
    return subprocess.run(["cat", *files], capture_output=True, check=True).stdout


@pytest.mark.parametrize("before", ['introduction = "Hello."\n', 'consent = "Other terms."\n'])
def test_a_new_consent_is_recorded_only_for_those_who_saw_it(field, before):
    site = field(before + STUDY)
    site.interview(site.join(id="finished"))
    waiting = site.interview(midway := site.join(id="midway"), until=1)
    site.question(reading := site.join(id="reading"))
    earlier = site.interviews().get("consented_at", {"finished": ""})["finished"]
    site = field(CONSENT + STUDY)
    assert site.post(midway, "answers", question=waiting["id"], **by_label(waiting)) == 409
    assert site.post(reading, "begin", agree=True) == 409  # to the page that they had open
    assert [site.question(person)["consent"] for person in (midway, reading)] == ["May we?"] * 2
    assert site.interview(midway)["status"] == "complete"
    finished, agreed, unasked = site.interviews()["consented_at"]
    assert (finished, unasked) == (earlier, "") and agreed > earlier
    assert field(STUDY).interviews()["consented_at"]["midway"] == agreed


@pytest.mark.parametrize("invited", [False, True])
def test_nothing_is_kept_of_someone_who_declines(field, tmp_path, invited):
    (tmp_path / "ids.csv").write_text("id\nunwilling\nwas-midway\nwilling\n")
    text = STUDY + 'invitations = "ids.csv"' * invited
    site = field(text)
    site.interview(midway := site.join(id="was-midway"), "old", until=1)
    for _ in range(2):  # a restart brings no invitation back
        site = field(CONSENT + text)
        site.interview(site.join(id="willing"))
        for name, person in {"was-midway": midway, "unwilling": site.join(id="unwilling")}.items():
            assert "unwilling" not in site.interviews().index
            assert site.post(person, "begin", agree=False) == 200
            assert site.question(person)["redirect"].endswith(f"screened_out?pid={name}")
        everything = stored(site) + site.as_owner("invitations.csv").content
        assert b"unwilling" not in everything and b"was-midway" not in everything
    people = site.interviews()[["interview_status", "interview_answers", "age"]]
    assert people.loc[""].to_numpy().tolist() == [["declined", 0, ""]] * 2
    assert site.as_owner("delete", id="unwilling").status_code == 200
    assert site.interviews().index.tolist() == ["", "willing"]


def test_delete_finds_an_unused_invitation_by_any_cell_of_the_download(field, tmp_path):
    names = ["+447700900001", "+447700900002", '=a,"b"', "x y&z", "stays"]
    pd.DataFrame({"id": names}).to_csv(tmp_path / "ids.csv", index=False)
    site = field(text := f'{STUDY}invitations = "ids.csv"')
    site.interview(site.join(id=names[1]))
    lines = site.as_owner("invitations.csv").text.splitlines()[1:]
    cells = [line.rsplit(",", 2) for line in lines]
    for pasted in (cells[0][0], f" \u202a{cells[1][0]}\n", cells[2][0], cells[3][2]):
        assert site.as_owner("delete", id=pasted).json() == {"deleted": True, "detail": "Deleted."}
    assert "deleted already" in site.as_owner("delete", id=cells[0][0]).json()["detail"]
    site = field(text)
    left = pd.read_csv(StringIO(site.as_owner("invitations.csv").text))
    assert left["id"].tolist() == ["stays"]
    assert b"4477009" not in stored(site) and site.interviews().empty
    assert site.http.post("/api/respondents", json={"id": names[0]}).status_code == 403


def test_an_id_that_could_be_two_peoples_deletes_neither(field):
    site = field(STUDY)
    for name in ("+1", "'+1"):
        site.join(id=name)
    assert site.as_owner("delete", id="'+1").status_code == 409
    assert site.as_owner("delete", id=site.interviews()["user"]["+1"]).status_code == 200
    assert site.interviews().index.tolist() == ["'+1"]


def test_a_reader_delays_the_scrub_but_does_not_fail_the_deletion(field, monkeypatch):
    monkeypatch.setattr(routes, "_SCRUB_PATIENCE", 0.0)
    site = field(STUDY)
    site.interview(site.join(id="forget-me"))
    with closing(sqlite3.connect(site.plan.db)) as reader:
        reader.executescript("BEGIN; SELECT * FROM respondents")
        reply = site.as_owner("delete", id="forget-me").json()
        assert reply["deleted"] and "as soon as" in reply["detail"]
        assert site.interviews().empty and b"forget-me" in stored(site)
    deadline = time.monotonic() + 60
    while b"forget-me" in stored(site):
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.parametrize("column", ["user", "panel_id"])
def test_a_deleted_person_leaves_the_starting_model_for_good(field, tmp_path, column):
    site = field(f"questions = 3\n{SIX}{PANEL}")
    for name in ("stays", "goes"):
        site.interview(site.join(id=name))
    rows = druthers.export(site.plan.db)
    rows = rows.assign(user=rows[column])[["user", "a", "b", "outcome"]]
    earlier = pd.DataFrame({"user": ["old", "older"], "a": "i0", "b": "i1", "outcome": "a"})
    model = druthers.fit(pd.concat([rows, earlier]), method="pooled", threads=1)
    model.save(file := tmp_path / "start.druthers")
    plan = replace(site.plan, study=replace(site.plan.study, model=file), start=model._record)

    def counted(site):
        return sum(row["answers"] for row in site.refit()["ranking"]) // 2

    with ExitStack() as stack:
        site = Site(plan, True, stack)
        assert counted(site) == 8
        remedy = site.as_owner("delete", id="goes").json()["detail"].partition("Python: ")[2]
        assert site.summary()["ranking"] == []
        assert not site.survey.background.knowledge.prior.population.mean.any()
        assert counted(site) == 5
        assert site.as_owner("delete", id="older").status_code == 200
        restarted = Site(plan, False, stack)
        assert counted(site) == counted(restarted) == 4
        note = restarted.summary()["starting_model"]
        assert "2 people" in note and "older" not in note
        both = restarted.as_owner("delete", id="older").json()["detail"].partition("Python: ")[2]
        for name in ("stays", "old"):
            site.as_owner("delete", id=name)
        assert counted(site) == 0
    exec(remedy)
    assert set(druthers.load(file).users) == {rows["user"][0], "old", "older"}
    exec(both)
    assert set(druthers.load(file).users) == {rows["user"][0], "old"}


def test_a_deletion_ends_the_use_of_a_model_that_was_saved_without_answers(field, tmp_path):
    site = field(f"questions = 3\n{SIX}{PANEL}")
    site.interview(site.join(id="goes"))
    model = druthers.fit(druthers.export(site.plan.db), method="pooled", threads=1)
    model.save(tmp_path / "start.druthers", with_answers=False)
    plan = replace(site.plan, start=druthers.load(tmp_path / "start.druthers")._record)

    def favours_an_item(site):
        return site.survey.background.knowledge.prior.population.mean.any()

    with ExitStack() as stack:
        site = Site(plan, True, stack)
        assert favours_an_item(site)
        assert "no longer used" in site.as_owner("delete", id="goes").json()["detail"]
        assert not favours_an_item(site)
        restarted = Site(plan, False, stack)
        assert "no longer used" in restarted.refit()["starting_model"]
        assert not favours_an_item(restarted)


def test_an_earlier_waves_answers_under_the_same_id_are_not_taken_for_this_waves(field):
    site = field(f'kind = "choice"\nquestions = 2\n{SIX}{PANEL}')
    for name in ("same", "other"):
        site.interview(site.join(id=name))
    rows = druthers.export(site.plan.db)
    is_other = rows["panel_id"] == "other"
    rows.loc[is_other, "item"] = rows["item"][is_other].to_numpy()[::-1]
    model = druthers.fit(rows, columns={"user": "panel_id"}, method="pooled", threads=1)
    known = Refitter(replace(site.plan, start=model._record)).refit_stored()
    assert (known.answers, known.earlier_answers) == (4, 2)


def test_a_model_of_an_earlier_wave_and_of_this_one_counts_each_answer_once(field):
    site = field(f"questions = 4\nuse_unfinished = true\n{SIX}{PANEL}")
    site.interview(person := site.join(id="both"), until=3)
    earlier = pd.DataFrame({"user": "both", "a": ["i0", "i1"], "b": "i2", "outcome": "a"})
    rows = pd.concat([earlier, druthers.export(site.plan.db).assign(user="both")[list(earlier)]])
    model = druthers.fit(rows, method="pooled", threads=1)
    refitter = Refitter(replace(site.plan, start=model._record))
    assert refitter.refit_stored().earlier_answers == 2
    site.interview(person)
    known = refitter.refit_stored()
    assert (known.answers, known.earlier_answers) == (4, 2)


@pytest.mark.parametrize(("schema", "name"), [(2, "survey.db"), (3, "link.db")])
def test_an_older_releases_server_or_one_on_a_hard_link_keeps_others_out(
    tmp_path, monkeypatch, schema, name
):
    db = shutil.copy(Path(__file__).parent / f"fixtures/survey-{schema}.db", tmp_path / "survey.db")
    if name != db.name:
        (tmp_path / name).hardlink_to(db)
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, timeout=0))
    with closing(sqlite3.connect(db)) as server:
        server.execute("SELECT * FROM survey").fetchall()
        with pytest.raises(druthers.InputError, match="Another server"):
            Store(tmp_path / name)
        assert server.execute("PRAGMA user_version").fetchone() == (schema,)
    with closing(Store(db)):
        assert len(druthers.export(db))


@pytest.mark.parametrize(
    ("old", "new"), [("tastier", "healthier"), ("How old?", "How old is your child?")]
)
def test_another_question_is_not_pooled_with_the_first(field, old, new):
    text = f'prompt = "Which is tastier?"\n{STUDY}'
    field(text.replace(old, new))
    site = field(text)
    site.interview(site.join(id="p1"))
    with pytest.raises(druthers.InputError, match=r"another question.*--db.*--reword"):
        field(text.replace(old, new))
    field(text.replace(old, old.upper()))
    assert len(field(text.replace(old, new), reword=True).interviews()) == 1


def test_placeholders_are_told_from_ids(field):
    placeholders = """ID id PID src {id} {{%PROLIFIC_PID%}} %7B%7Bid%7D%7D [%RID%] [param1] <ID>
        ${e://Field/ResponseID} %RID% %CC_ID% ##ID## *|UNIQID|* $uid __ID__ YOUR_ID_HERE XXXX
        ASSIGNMENT_ID_NOT_AVAILABLE RespondentID undefined null wave2-{{id}} ID. ID) "ID"
        YourIDHere"""
    real = """007 david Reid x +447700900001 ana@example.org 5f8a9c0e1b2d3a4c5e6f7a8b q+Zx== id-7
        {3F2504E0-4F89-11D3-9A0C-0305E82C3301} ID42 al-rashid ID-QWKZP uid_anna"""
    assert [text for text in placeholders.split() if not is_placeholder(text, "src")] == []
    assert [text for text in real.split() if is_placeholder(text, "src")] == []
    site = field(STUDY)
    assert site.http.post("/api/respondents", json={"id": "ID"}).json()["status"] == "bad_link"
    assert site.interviews().empty


def test_whoever_a_closed_survey_sent_to_quota_full_stays_so_and_is_counted(field):
    site = field(STUDY)
    for name in ("sent", "paused"):
        site.interview(site.join(id=name), until=1)
    site.as_owner("closed", closed=True)
    told = [site.http.post("/api/respondents", json={"id": "late"}).json()]
    told.append(site.question(site.join(id="sent")))
    site.as_owner("closed", closed=False)
    endings = [site.interview(site.join(id=name)) for name in ("late", "sent", "paused")]
    assert [each["status"] for each in endings] == ["quota_full", "quota_full", "complete"]
    assert [each["redirect"] for each in told] == [each["redirect"] for each in endings[:2]]
    assert site.summary()["interviews"]["quota_full"] == 2


@pytest.mark.skipif(sys.platform == "win32", reason="has no modes")
def test_the_database_is_private_unless_it_was_shared_with_a_group(field, tmp_path):
    def modes():
        return [stat.S_IMODE(file.stat().st_mode) for file in tmp_path.glob("survey.db*")]

    field(STUDY)
    assert modes() == [0o600] * 3
    for given, kept in {0o664: 0o600, 0o640: 0o640}.items():
        for file in tmp_path.glob("survey.db*"):
            file.chmod(given)
        field(STUDY)
        assert modes() == [kept] * 3


def test_no_tracer_or_log_is_given_a_token_or_an_id(field, monkeypatch, caplog):
    trace = pytest.importorskip("opentelemetry.trace", reason="this FastAPI has no tracing")
    provider = MagicMock()
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    caplog.set_level(logging.NOTSET, "uvicorn.error")
    caplog.set_level(logging.NOTSET)
    site = field(STUDY)
    site.http.get("/?pid=someone")
    site.question(person := site.join(id="someone"))
    logged = [record.getMessage() for record in caplog.records if "uvicorn" in record.name]
    seen = f"{provider.mock_calls}{logged}"
    assert "someone" not in seen and person not in seen


def test_people_named_by_their_ids_keep_their_background_answers(field, tmp_path):
    site = field(STUDY)
    ages = {"+441": "old", "007": "young", "p3": "old", "p4": "young"}
    for name, age in ages.items():
        site.interview(site.join(id=name), age)
    (tmp_path / "answers.csv").write_bytes(site.as_owner("answers.csv").content)
    model = druthers.fit(tmp_path / "answers.csv", columns={"user": "Panel_ID"}, threads=1)
    features = model._record.user_features
    is_old = features.values[:, features.names.index("age=old")]
    assert dict(zip(features.labels, is_old, strict=True)) == {n: ages[n] == "old" for n in ages}
