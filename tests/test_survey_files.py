"""The study file, and the database that remembers it: refusals, changes and migration."""

import json
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import ExitStack, closing
from hashlib import sha256
from pathlib import Path

import pytest
from surveys import AGE, ATTRIBUTES, PETS, SIX, YEARS, Site

import druthers
from druthers.survey.refitting import Plan
from druthers.survey.schema import SCHEMA_VERSION
from druthers.survey.store import Store, remembered
from druthers.survey.study_file import read_study
from druthers.survey.words import WORDS

FIXTURES = Path(__file__).with_name("fixtures")
MANUAL = Path(__file__).parent.parent / "docs" / "study-file.md"


def read(folder, text, encoding="utf-8"):
    (folder / "study.toml").write_bytes(text.encode(encoding))
    return read_study(folder / "study.toml")[0]


@pytest.mark.filterwarnings("error::druthers.DruthersWarning")
def test_the_manuals_studies_are_read_and_remembered(tmp_path):
    examples = re.findall(r"```toml\n(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)
    for text, kind in zip(examples, ["best-worst", "choice"], strict=True):
        study = read(tmp_path, text)
        as_notepad_saves = read(tmp_path, text.replace("\n", "\r\n"), "utf-8-sig")
        assert study.kind == kind and study.to_json(tmp_path) == as_notepad_saves.to_json(tmp_path)
        with closing(Store(tmp_path / "survey.db")) as store:
            store.keep(study, starts_afresh=True)
        assert remembered(tmp_path / "survey.db").to_json(tmp_path) == study.to_json(tmp_path)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "what to ask about"),
        (f"{SIX}prompt = “Which?”", "line 2.*straight quotes"),
        (f"{SIX}question = 5", "'question' is not known.*'questions'"),
        (f'{SIX}questions = "5"', "whole number"),
        (f'{SIX}kind = "maxdiff"', "'best-worst'"),
        (f'{SIX}kind = "ranking"\nalternatives = 7', "only 6 to show"),
        (f"{SIX}alternatives = 3", "to show over 2"),
        (f"{SIX}none = true", "needs attributes"),
        (f'{SIX}{AGE}consent = "May we?"', "above the first"),
        (f"{ATTRIBUTES}questions = 5", "above the first"),
        (f'kind = "ranking"\n{ATTRIBUTES}', 'must be "choice"'),
        (f'{ATTRIBUTES}speeder = ["x", "y"]', "export has a column"),
        (f'{ATTRIBUTES}size = ["1", "1.0", "2"]', "twice|one level"),
        (f'{ATTRIBUTES}fee = ["$1", "$2", "-"]', "'-' would be read as an empty cell"),
        (f"{SIX}{AGE}{AGE}", "'age' again"),
        (SIX + AGE.replace('= "child"', '= "chlid"'), "not one of the options"),
        (f'{SIX}{AGE}[[quota]]\nlimit = 5\nwhen = {{ age = "older" }}', "not one of the options"),
        (f'{SIX}{AGE}[[quota]]\nlimit = 5\nwhen = {{ sex = "f" }}', "'sex'.*not known"),
        (f'anchor = "dual"\n{SIX}', "needs items, and the kind"),
        (f'kind = "choice"\nanchor = "direkt"\n{SIX}', "'direct'"),
        (f"{SIX}{AGE}min = 1", 'does not go with kind = "one"'),
        (SIX + YEARS.replace("max = 120", ""), "'max'.*missing"),
        (SIX + YEARS.replace("{ max = 17 }", '"17"'), "must be a range"),
        (SIX + YEARS.replace("{ max = 17 }", "{ min = 9, max = 7 }"), "above max"),
        (SIX + YEARS.replace("max = 17", "max = 120"), "nobody could take part"),
        (SIX + YEARS.replace("min = 0", "min = 0.5"), "too few for min"),
        (SIX + PETS + AGE.replace('"age"', '"Pets: dog"'), "again"),
        (SIX + PETS.replace('"dog"', ", ".join(f'"{n:0150}x"' for n in range(30))), "bytes"),
        (f"{SIX}[quota]\nlimit = 5", "two brackets"),
        (f'{SIX}[panel]\ncomplete = "https://panel.example/{{id}}"', "'id'.*missing"),
        (f'{SIX}[panel]\nid = "p"\ncomplete = "https://{{id}}.example/"', "must be an address"),
        (f'{SIX}[panel]\nid = "p"\ncomplete = "javascript:void(0)"', "must be an address"),
        (f'{SIX}[panel]\nid = "p"\ncomplete = "https://panel.example/{{p}}"', "Write {id}"),
        (f'{SIX}[words]\nprogress = "Frage {{n}}"', "nothing fills in"),
    ],
)
def test_a_bad_study_is_refused_before_anything_is_made(tmp_path, text, message):
    (tmp_path / "study.toml").write_text(text, "utf-8")
    with pytest.raises(druthers.InputError, match=message):
        druthers.serve(tmp_path / "study.toml", db=tmp_path / "no" / "survey.db", port=0)


def test_a_designs_level_that_would_get_no_part_worth_is_refused(tmp_path):
    rows = "1,1,1,x,$1\n1,1,2,y,-\n1,2,1,y,$2\n1,2,2,x,$1\n"
    (tmp_path / "design.csv").write_text(f"version,question,alternative,brand,fee\n{rows}")
    with pytest.raises(druthers.InputError, match="'-' would be read as an empty cell"):
        read(tmp_path, 'design = "design.csv"')


@pytest.mark.parametrize(
    ("option", "more", "none"),
    [
        ("None of the above", "", "None of the above"),
        ("Keines", 'none = "keines"', "Keines"),
        ("fish", "none = false", ""),
    ],
)
def test_ticks_get_no_second_option_for_none(tmp_path, option, more, none):
    (question,) = read(tmp_path, SIX + PETS.replace("dog", option) + more).background
    assert (question.none, len(question.options)) == (none, 3)


def test_words_left_in_english_are_named(tmp_path):
    text = f'language = "ar"\nkind = "best-worst"\nprompt = "?"\n{SIX}[words]\nbest = "الأفضل"'
    with pytest.warns(druthers.DruthersWarning, match="still in English") as caught:
        assert read(tmp_path, text).direction == "rtl"
    named = WORDS.keys() & re.findall(r"\w+", str(caught[0].message).rpartition("English")[2])
    assert {"worst", "next", "thanks"} <= named and not {"best", "tie", "agree"} & named


STUDY = f'kind = "choice"\nquestions = 2\n{SIX}{AGE}'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"choice"', '"ranking"', "kind was choice"),
        ("questions", 'anchor = "dual"\nquestions', "anchor was not set"),
        ("options =", 'kind = "several"\noptions =', "kind of 'age' was one"),
        ("questions", "alternatives", "alternatives was 3"),
        ('"i5"', '"j5"', "lost 'i5'.*gained 'j5'"),
        ('"age"', '"years"', "background has lost 'age'"),
        ('"young", ', "", "lacks 'young'"),
        ('= "child"', '= "young"', "people were let in"),
        ('= "child"', '= "child"\n[panel]\nid = "pid"', "id in .panel. was not set"),
    ],
)
def test_a_change_that_spoils_answers_is_refused_once_there_are_any(field, old, new, message):
    field(STUDY.replace(old, new))
    site = field(STUDY)
    site.interview(site.join(), until=1)
    before = site.dump()
    with pytest.raises(druthers.InputError, match=f"would spoil: .*{message}"):
        field(STUDY.replace(old, new))
    assert site.dump() == before


def test_a_harmless_change_reaches_interviews_under_way(field, tmp_path):
    site = field(STUDY)
    site.interview(finished := site.join())
    site.interview(midway := site.join(), until=1)
    changed = STUDY.replace("= 2", "= 3").replace('"old"', '"old", "older"')
    site = field(f'prompt = "Now?"\n{changed}', reword=True)
    assert site.question(midway)["prompt"] == "Now?"
    assert [site.interview(person)["answered"] for person in (finished, midway)] == [2, 3]
    (tmp_path / "items.csv").write_text("item\ni0\ni1\n")
    with pytest.raises(druthers.InputError, match="came from a study file"):
        druthers.serve(tmp_path / "items.csv", db=site.plan.db, port=0)


@pytest.mark.parametrize("schema", [2, 3])
def test_a_studys_database_of_each_schema_opens(tmp_path, schema):
    path = Path(shutil.copy(FIXTURES / f"survey-{schema}.db", tmp_path))
    exported = json.loads(druthers.export(path).to_json(orient="records"))
    assert exported == json.loads((FIXTURES / f"survey-{schema}.json").read_text())
    with ExitStack() as stack:
        site = Site(Plan(path, remembered(path)), False, stack)
        assert json.loads(druthers.export(path).to_json(orient="records")) == exported
        assert site.question(site.join(id="finished"))["status"] == "complete"
        assert site.question("/api/respondents/young")["status"] == "screened_out"
        assert site.interview("/api/respondents/midway")["redirect"].endswith("done?pid=midway")
        assert site.interview(site.join(id="third"), "adult")["status"] == "quota_full"


def test_a_migration_keeps_invitations_and_closing_but_not_the_id_of_someone_who_declined(tmp_path):
    path = Path(shutil.copy(FIXTURES / "survey-2.db", tmp_path / "survey.db"))
    codes = {"unused": "unused", "young": "young", "deleted": None, "unwilling": "unwilling"}
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript("""
            UPDATE survey SET is_closed = 1;
            UPDATE sqlite_sequence SET seq = 70 WHERE name = 'questions';
            INSERT INTO respondents (label, panel_id, status) VALUES ('r', 'unwilling', 'declined');
        """)
        rows = [(sha256(name.encode()).digest(), code) for name, code in codes.items()]
        database.executemany("INSERT INTO invitations VALUES (?, ?)", rows)
    assert "unwilling" not in druthers.export(path).to_csv()
    with ExitStack() as stack:
        site = Site(Plan(path, remembered(path)), False, stack)
        assert site.summary()["closed"]
        site.as_owner("closed", closed=False)
        assert site.as_owner("invitations.csv").text.count("\n") == 3
        assert site.question(site.join(id="unwilling"))["status"] == "declined"
        assert site.interview(site.join(id="unused"), "adult", until=0)["id"] == 71
    assert b"unwilling" not in path.read_bytes()
    with closing(Store(path)) as store:
        store.invite(list(codes))
        assert list(filter(store.is_invited, codes)) == ["unused", "young"]


#: Migrates a copy for each statement in turn, in a process that is killed as it comes to that one.
KILLED_MIGRATIONS = """
import itertools, os, shutil, signal, sqlite3, sys
from pathlib import Path
from druthers.survey.schema import make_current

for last in itertools.count():
    path = Path(shutil.copy(sys.argv[1], f"{last}.db"))
    if not os.fork():
        database, count = sqlite3.connect(path, isolation_level=None), itertools.count()
        database.execute("PRAGMA cache_size = 1")  # so that half-done work reaches the disk
        database.set_trace_callback(
            lambda _: next(count) == last and os.kill(os.getpid(), signal.SIGKILL)
        )
        make_current(database, path)
        os._exit(0)
    if not os.WIFSIGNALED(os.wait()[1]):
        break
"""


@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_migration_that_is_killed_at_any_statement_loses_nothing(tmp_path):
    command = [sys.executable, "-c", KILLED_MIGRATIONS, FIXTURES / "survey-1.db"]
    subprocess.run(command, cwd=tmp_path, check=True)
    expected, versions = json.loads((FIXTURES / "survey-1.json").read_text()), []
    assert sum(log.stat().st_size > 0 for log in tmp_path.glob("*-wal")) > 5  # were half-done
    for path in tmp_path.glob("*.db"):
        assert druthers.export(path).to_dict("records") == expected
        with closing(sqlite3.connect(path)) as database:
            versions += database.execute("PRAGMA user_version").fetchone()
        with closing(Store(path)) as store:
            assert store.questions(store.respondent("midway").id)[-1].shown == ["tea", "=cocoa"]
        assert druthers.export(path).to_dict("records") == expected
    assert versions.count(1) > 15 and versions.count(SCHEMA_VERSION) == 1
