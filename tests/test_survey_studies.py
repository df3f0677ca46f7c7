"""Studies in the field: each kind of question, panels, quotas, the owner, and the export."""

import io
import sqlite3
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import combinations, product
from threading import Barrier

import numpy as np
import pandas as pd
import pytest
from studies import few_draws
from surveys import AGE, ATTRIBUTES, PANEL, SIX, by_label

import druthers
from druthers.cli import main
from druthers.survey import batches
from druthers.survey.choosing import ItemChooser, ProfileChooser
from druthers.survey.items import Items
from druthers.survey.refitting import Plan, at_start
from druthers.survey.replies import answer_of
from druthers.survey.serving import remembered
from druthers.survey.store import Question
from druthers.survey.study import Study

pytestmark = pytest.mark.filterwarnings("error::druthers.DruthersWarning", "ignore:.*too few to")


def run(capsys, *arguments):
    with pytest.raises(SystemExit) as stop:
        main(list(map(str, arguments)))
    out, err = capsys.readouterr()
    assert stop.value.code == 0, err
    return out, err


def change(site, statement):
    with closing(sqlite3.connect(site.plan.db)) as database, database:
        database.execute(statement)


@pytest.mark.parametrize("kind", ["pairs", "best-worst", "choice", "ranking"])
def test_a_study_of_items_goes_from_the_link_to_a_fit(field, kind, tmp_path, capsys):
    site = field(f'kind = "{kind}"\nquestions = 6\n{SIX}{AGE}{PANEL}', ready=True)
    for number in range(6):
        ending = site.interview(site.join(id=f"00{number}"), ["young", "old"][number % 2])
        assert ending["redirect"] == f"https://panel.example/complete?pid=00{number}"
        if number == 4:  # so that the last is asked under a learned prior
            assert site.refit()["ranking"][0]["item"] == "i5"
    site.interview(site.join(id="left"), until=2)
    site.interview(site.join(id="child"), "child")

    (path := tmp_path / "answers.csv").write_text(run(capsys, "export", site.plan.db)[0])
    out, err = run(capsys, "fit", path, "--format", "csv")
    assert pd.read_csv(io.StringIO(out))["item"].tolist()[:3] == ["i5", "i4", "i3"]
    assert "36 answers, 6 people" in err and "Left out 2 interviews" in err
    assert "'age' are the user features" in err and "Warning" not in err

    rows = pd.read_csv(path, dtype=str).query("interview_status == 'complete'")
    assert set(rows["panel_id"]) == {f"00{number}" for number in range(6)}
    if kind != "pairs":
        assert np.ptp(pd.crosstab(rows["user"], rows["item"]).to_numpy()) <= 2
        sets = rows.groupby(["user", "question"])["item"].agg(frozenset).reset_index()
        assert not sets.duplicated(["user", "item"]).any()


def test_a_conjoint_study_goes_from_the_link_to_a_fit(field):
    banned = '[[forbidden]]\nbrand = "b0"\nprice = "$1"\n'
    site = field(f"none = true\nalternatives = 2\n{ATTRIBUTES}{banned}{AGE}{PANEL}", ready=True)
    site.interview(site.join(id="silent"), until=0)
    for number in range(6):
        site.interview(site.join(id=f"p{number}"), ["young", "old"][number % 2])
        live = site.refit() if number >= 4 else None
    rows = druthers.export(site.plan.db).query("not excluded")
    profiles = rows.query("alternative != 'none'")
    assert len(rows) == 180 and profiles.query("brand == 'b0' and price == '$1'").empty
    assert profiles[["brand", "price"]].stack().value_counts().min() >= 20  # of 120
    model = druthers.fit(druthers.export(site.plan.db), threads=1)
    worths = model.explain.part_worths().set_index("level")["part_worth"]
    assert worths["b2"] > worths["b1"] > worths["b0"] and worths["3"] < worths["2"]
    shown = pd.DataFrame(live["part_worths"]).set_index("level")["part_worth"]
    written = ["b0", "b1", "b2", "$1", "$2", "$3", "None of these"]
    assert np.corrcoef(shown[written], worths[["b0", "b1", "b2", *"123", "none"]])[0, 1] > 0.95
    by_id = druthers.fit(druthers.export(site.plan.db), columns={"user": "panel_id"}, threads=1)
    assert sorted(by_id.users) == [f"p{number}" for number in range(6)]
    pd.testing.assert_frame_equal(
        by_id.explain.part_worths(), model.explain.part_worths(), atol=0.02
    )


@pytest.mark.parametrize("holdouts", ["1", '"market.csv"'])
def test_everyone_gets_the_holdouts_at_the_same_turn(field, tmp_path, holdouts):
    (tmp_path / "market.csv").write_text("price,brand\n1,B2\n$3,b0\n")
    text = f"questions = 4\nalternatives = 2\nholdouts = {holdouts}\n"
    site = field(text + ATTRIBUTES, ready=True)
    assert [site.interview(site.join())["answered"] for _ in range(3)] == [5] * 3
    assert remembered(site.plan.db).holdouts == site.plan.study.holdouts
    rows = druthers.export(site.plan.db)
    shown = (rows["brand"] + rows["price"]).groupby([rows["question"], rows["user"]]).sum()
    assert (shown.groupby("question").nunique() == 1).tolist() == [False, False, True, False, False]
    assert holdouts == "1" or shown.iloc[6] == "b2$1b0$3"


def test_holdouts_leave_the_balance_alone_and_come_once_though_the_study_changes(field, tmp_path):
    (tmp_path / "market.csv").write_text("Product,price,brand\nOurs,1,b0\nTheirs,2,b0\nnone,,\n")
    text = f'alternatives = 2\nholdouts = "market.csv"\n{ATTRIBUTES}'
    site = field(f"questions = 2\n{text}")
    assert site.interview(person := site.join(), until=2)["answered"] == 2
    for _ in range(8):
        site.interview(site.join())
    site = field(f"questions = 6\n{text}")
    assert site.interview(person)["answered"] == 7
    rows = druthers.export(site.plan.db)
    shown = (rows["brand"] + rows["price"]).groupby([rows["user"], rows["question"]]).sum()
    assert (shown == "b0$1b0$2").groupby("user").sum().tolist() == [1] * 9
    assert np.ptp(rows["brand"].value_counts().sort_index() - [18, 0, 0]) <= 4


def test_holdouts_go_from_a_design_through_the_survey_to_the_check(field, tmp_path):
    levels = {"brand": ["b0", "b1", "b2"], "price": ["$1", "$2", "$3"]}
    market = pd.DataFrame({"brand": ["b0", "b2"], "price": ["$1", "$2"]})
    design = druthers.design(levels, 3, 2, versions=5, none=True, holdouts=market)
    design.to_csv(tmp_path / "design.csv", index=False)
    site = field('design = "design.csv"')
    for _ in range(20):
        site.interview(site.join())
    with few_draws():
        table = druthers.fit(druthers.export(site.plan.db), threads=1).explain.holdouts()
    assert table["alternative"].tolist() == ["brand=b0, price=1", "brand=b2, price=2", "none"]
    assert table["people"].tolist() == [20] * 3 and table["actual"].tolist() == [0, 100, 0]
    assert table["predicted"][1] > 70 and table.attrs["hit_rate"] > 0.8


def test_levels_keep_their_meaning_from_the_study_file_to_the_fit(field, tmp_path):
    levels = 'warranty = ["N/A", "Basic", "Full"]\nprice = ["500 €", "1.000 €", "1.500 €"]'
    site = field(f"questions = 6\n[attributes]\n{levels}")
    for _ in range(3):
        site.interview(site.join())
    (tmp_path / "answers.csv").write_bytes(site.as_owner("answers.csv").content)
    fitted = druthers.fit(tmp_path / "answers.csv", threads=1).explain.part_worths()
    live = pd.DataFrame(site.refit()["part_worths"])
    for table, prices in (fitted, ["500", "1000", "1500"]), (live, ["500 €", "1.000 €", "1.500 €"]):
        worths = table.set_index("level")["part_worth"]
        assert set(worths.index) == {"N/A", "Basic", "Full", *prices}
        assert worths["N/A"] > worths["Full"] > worths["Basic"]


def next_sets(study, history, adaptive):
    kind, random = ProfileChooser if study.attributes else ItemChooser, np.random.default_rng(0)
    prior = at_start(Plan(None, study)).prior if adaptive else None
    return [kind(study, {}, random).choose(history, prior) for _ in range(30)]


def test_once_someones_order_is_clear_their_sets_are_close_ones():
    items = Items(pd.Index([f"{number:02}" for number in range(24)]))
    study, history = Study(items, "ranking", 3), []
    chooser = ItemChooser(study, {}, np.random.default_rng(0))
    for number in range(40):
        shown = chooser.choose(history, None)
        reply = by_label({"step": "ranking", "items": shown})
        history.append(Question(number, shown, answer_of(study, reply)))
    adaptive, at_random = (
        np.ptp(np.array(next_sets(study, history, own), int), axis=1).mean()
        for own in (True, False)
    )
    assert adaptive < 0.75 * at_random


@pytest.mark.parametrize("untried", [0, 2])
def test_profiles_differ_in_the_attribute_that_someone_has_not_been_asked_about(untried):
    study = Study(Items(pd.Index([])), "choice", attributes={name: ["x", "y"] for name in "abc"})
    pairs = combinations(map(list, product("xy", repeat=3)), 2)
    asked = [[first, second] for first, second in pairs if first[untried] == second[untried]]
    history = [Question(number, shown, [0, 1]) for number, shown in enumerate(asked[::2] * 3)]
    adaptive, at_random = (
        np.mean([a[untried] != b[untried] for a, b in next_sets(study, history, own)])
        for own in (True, False)
    )
    assert adaptive == 1 and at_random < 0.9


@pytest.mark.parametrize("about", [SIX, ATTRIBUTES], ids=["items", "profiles"])
def test_in_a_rush_questions_run_no_kernel_and_are_counted(field, about, monkeypatch):
    monkeypatch.setattr(batches, "_PATIENCE", -1.0)
    monkeypatch.setattr("druthers.ep.posterior.solve", None)
    site = field(f'kind = "choice"\nquestions = 4\n{about}', ready=True)
    assert site.interview(site.join())["status"] == "complete"
    assert (site.summary()["hurried"], site.summary()["chosen"]) == (4, 4)


@pytest.mark.parametrize("kind", ["best-worst", "choice"])
def test_a_designs_versions_go_to_people_in_turn(field, tmp_path, kind):
    levels = {"brand": ["b0", "b1", "b2"], "price": ["$1", "$2", "$3"]}
    about, columns = (levels, list(levels)) if kind == "choice" else (list("vwxyz"), ["item"])
    design = druthers.design(about, questions=3, alternatives=3, versions=2)
    design.to_csv(tmp_path / "design.csv", index=False)
    site = field(f'kind = "{kind}"\ndesign = "design.csv"\n{AGE}')
    for age in ("young", "child", "old", "old"):
        site.interview(site.join(), age)
    rows = druthers.export(site.plan.db).query("not excluded")
    assert rows.drop_duplicates("user")["design_version"].tolist() == [1, 2, 1]
    for _, own in rows.groupby("user"):
        planned = design[design["version"] == own["design_version"].iloc[0]]
        cells = planned.filter(regex="item|brand|price").to_numpy()
        assert own[columns].to_numpy().ravel().tolist() == cells.ravel().tolist()


@pytest.mark.parametrize(
    ("kind", "replies"),
    [
        ("pairs", [{"chosen": 0}, {}]),
        ("best-worst", [{"best": 1}, {"best": 1, "worst": 1}, {"best": 4, "worst": 0}]),
        ("choice", [{"chosen": 3}, {"chosen": -1}, {"chosen": True}, {"chosen": "none"}]),
        ("ranking", [{"order": [0, 1, 2]}, {"order": [0, 1, 2, 2]}, {"outcome": "a"}]),
    ],
)
def test_a_reply_of_the_wrong_shape_stores_nothing(field, kind, replies):
    site = field(f'kind = "{kind}"\n{SIX}')
    step = site.question(person := site.join())
    before = site.dump()
    for reply in replies:
        sent = site.http.post(f"{person}/answers", json={"question": step["id"], **reply})
        assert sent.status_code == 422
    assert site.dump() == before


def test_nothing_is_asked_before_consent_or_after_a_screen_out(field):
    site = field(f'consent = "May we?"\n{SIX}{AGE}{PANEL}')
    unwilling, child = site.join(id="unwilling"), site.join(id="child")
    post = site.post
    assert post(unwilling, "background", name="age", option="old") == 409
    assert [post(unwilling, "begin", agree=said) for said in (False, False, True)] == [
        200,
        200,
        409,
    ]
    assert post(child, "begin", agree=True) == 200
    ages = ("ancient", "child", "child", "old")
    codes = [post(child, "background", name="age", option=age) for age in ages]
    assert codes == [422, 200, 200, 409]
    for name in ("unwilling", "child"):  # opening the link again is no second chance
        ending = site.question(site.join(id=name))
        assert ending["redirect"] == f"https://panel.example/screened_out?pid={name}"
    people = site.interviews()
    assert people["interview_status"].tolist() == ["declined", "screened_out"]
    assert (people["consented_at"] != "").tolist() == [False, True]
    with pytest.raises(druthers.InputError, match="no interview is complete"):
        druthers.fit(druthers.export(site.plan.db))


def test_an_id_has_one_interview_and_stays_text(field):
    site, odd = field(f"questions = 2\n{SIX}{PANEL}"), "=1+1&x=/#<b>"
    waiting = site.interview(phone := site.join(id=odd), until=1)
    laptop = site.join(id=odd)
    assert site.question(laptop) == waiting and laptop != phone
    ending = site.interview(laptop)
    assert ending["redirect"].endswith("/complete?pid=%3D1%2B1%26x%3D%2F%23%3Cb%3E")
    assert site.question(phone) == site.question(site.join(id=odd)) == ending
    for link in ({}, {"id": " "}, {"id": ".."}, {"id": "a\nb"}, {"id": "x" * 201}):
        assert site.http.post("/api/respondents", json=link).json()["status"] == "bad_link"
    assert site.interviews()["interview_answers"].to_dict() == {odd: 2}
    assert f",'{odd}," in site.as_owner("interviews.csv").text


def test_the_export_prints_as_a_table_whatever_the_attributes_are_called(field, capsys):
    site = field(f'questions = 1\n{ATTRIBUTES}"[/b] {{size}}" = ["s", "m"]\n{PANEL}')
    site.interview(site.join(id="p007"))
    assert "[/b] {size}" in run(capsys, "export", site.plan.db, "--format", "table")[0]
    assert "p007" in run(capsys, "export", site.plan.db, "--interviews", "--format", "table")[0]


def test_only_invitations_are_let_in(field, tmp_path):
    def listed(site):
        return pd.read_csv(io.StringIO(site.as_owner("invitations.csv").text), dtype=str)

    site = field(f"questions = 1\n{SIX}[panel]\ninvitations = 2")
    first, second = (codes := listed(site))["id"]
    assert codes["link"][0] == f"{site.url}?id={first}"
    site.interview(site.join(id=first))
    assert listed(field(f"{SIX}[panel]\ninvitations = 3"))["id"].tolist()[:2] == [first, second]
    (tmp_path / "invited.csv").write_text("ID,name\n007,Ana\n")
    site = field(f'{SIX}[panel]\ninvitations = "invited.csv"')
    assert listed(site).set_index("id")["status"].to_dict() == {first: "complete", "007": "unused"}
    site.as_owner("delete", id=first)
    for code, status in {"007": 200, "7": 403, second: 403, first: 403}.items():
        assert site.http.post("/api/respondents", json={"id": code}).status_code == status


def test_quotas_hold_when_people_finish_at_once(field):
    quotas = '[[quota]]\nlimit = 7\n[[quota]]\nlimit = 3\nwhen = { age = "young" }\n'
    site = field(f"questions = 1\n{SIX}{AGE}{quotas}{PANEL}")
    together = Barrier(16)

    def finish(number):
        age = "young" if number < 10 else "old"
        site.interview(person := site.join(id=f"p{number}"), age, until=0)
        together.wait(60)
        return age, site.interview(person)["status"]

    with ThreadPoolExecutor(together.parties) as pool:
        told = list(pool.map(finish, range(together.parties)))
    people = site.interviews().loc[[f"p{number}" for number in range(together.parties)]]
    assert list(zip(people["age"], people["interview_status"], strict=True)) == told
    complete = Counter(age for age, status in told if status == "complete")
    assert complete.total() == 7 and complete["young"] <= 3
    assert [quota["complete"] for quota in site.summary()["quotas"]] == [7, complete["young"]]
    assert "quota_full" in site.question(site.join(id="late"))["redirect"]


def test_a_full_quota_turns_away_only_its_own_people(field):
    site = field(f'questions = 1\n{SIX}{AGE}[[quota]]\nlimit = 1\nwhen = {{ age = "old" }}')
    endings = [site.interview(site.join(), age) for age in ("old", "old", "young")]
    found = [(each["status"], each["answered"]) for each in endings]
    assert found == [("complete", 1), ("quota_full", 0), ("complete", 1)]


def test_speeders_and_drop_outs_are_told_by_the_clock(field, tmp_path, capsys):
    site = field(f"questions = 3\n{SIX}{PANEL}")
    for name, seconds in {"a": 9, "b": 8, "c": 10, "d": 4, "quick": 1}.items():
        site.interview(person := site.join(id=name), until=2)
        earlier = f"strftime('%Y-%m-%dT%H:%M:%fZ', answered_at, '-{seconds} seconds')"
        change(site, f"UPDATE questions SET asked_at = {earlier} WHERE answer NOT NULL")
        site.interview(person)
    site.interview(site.join(id="gone"), until=1)
    long_ago = "'2020-01-01T00:00:00.000Z'"
    change(site, f"UPDATE respondents SET started_at = {long_ago} WHERE panel_id = 'gone'")
    change(site, f"UPDATE questions SET asked_at = {long_ago}, answered_at = {long_ago}")
    site.join(id="new")
    people, summary = site.interviews(), site.summary()
    assert people["seconds_per_question"]["a"] == pytest.approx(9, abs=0.01)
    assert people.index[people["speeder"]].tolist() == ["quick"] and summary["speeders"] == 1
    counts = [summary["interviews"][name] for name in ("complete", "dropped_out", "under_way")]
    assert counts == [5, 1, 1] and summary["dropped_after"] == [[1, 1]]

    (path := tmp_path / "answers.csv").write_text(run(capsys, "export", site.plan.db)[0])
    assert "Kept 1 speeder" in run(capsys, "fit", path)[1]
    assert "12 answers, 4 people" in run(capsys, "fit", path, "--where", "speeder=false")[1]
    site = field(f"questions = 3\nspeeder_seconds = 5\nuse_unfinished = true\n{SIX}{PANEL}")
    assert site.interviews()["speeder"].sum() == 2
    assert "16 answers, 6 people" in str(druthers.fit(druthers.export(site.plan.db), threads=1))


def test_lowering_the_questions_completes_those_who_have_enough_within_the_quota(field):
    site = field(f"questions = 4\n{SIX}{PANEL}")
    for name, answers in {"a": 2, "short": 1, "b": 3, "late": 2}.items():
        site.interview(site.join(id=name), until=answers)
    site = field(f"questions = 2\n{SIX}[[quota]]\nlimit = 2\n{PANEL}")
    statuses = site.interviews()["interview_status"].tolist()
    assert statuses == ["complete", "unfinished", "complete", "quota_full"]
    change(
        site, "UPDATE respondents SET started_at = '2020-01-01', ended_at = '2020-01-01 00:0' || id"
    )
    assert site.summary()["median_seconds"] == pytest.approx(120, abs=0.01)  # of 60 and 180


def test_a_closed_survey_takes_nothing_until_it_is_opened(field):
    site = field(text := f'{SIX}[panel]\nid = "pid"')
    step = site.interview(person := site.join(id="midway"), until=1)
    site.as_owner("closed", closed=True)
    site = field(text)
    late = site.http.post("/api/respondents", json={"id": "late"})
    assert (late.status_code, late.json()["status"]) == (403, "closed")
    assert site.question(person)["status"] == "closed"
    reply = {"question": step["id"], **by_label(step)}
    assert site.http.post(f"{person}/answers", json=reply).status_code == 409
    site.as_owner("closed", closed=False)
    assert site.question(person) == step
    assert site.summary()["turned_away"] == 1 and "id" in site.question(site.join(id="late"))


def test_deleting_a_person_leaves_no_trace(field, tmp_path):
    site = field(f"questions = 3\n{SIX}{PANEL}", ready=True)
    for name in ("stays", "forget-me"):
        site.interview(person := site.join(id=name))
    before, label = druthers.export(site.plan.db), site.interviews()["user"]["forget-me"]
    assert site.refit()["fitted_answers"] == 6
    assert [site.as_owner("delete", id="forget-me").status_code for _ in range(2)] == [200, 404]
    assert site.summary()["ranking"] == []
    assert sum(row["answers"] for row in site.refit()["ranking"]) == 2 * 3
    pd.testing.assert_frame_equal(druthers.export(site.plan.db), before[:3])
    assert site.http.get(f"{person}/question").status_code == 404
    site.survey.close()  # since closing any other handle on a file drops the process's locks
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("survey.db*"))
    assert b"stays" in stored and b"forget-me" not in stored and label.encode() not in stored
