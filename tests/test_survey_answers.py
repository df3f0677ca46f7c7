"""Undoing an answer, the respondent's own ranking, anchors, and background questions."""

import io
import warnings
from contextlib import ExitStack
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from surveys import AGE, PANEL, PETS, SIX, YEARS, Site

import druthers
from druthers.survey.own_ranking import agreeing_order
from druthers.survey.refitting import Plan, Refitter
from druthers.survey.screening import BackgroundQuestion
from druthers.survey.serving import _starting_point
from druthers.survey.store import usable

pytestmark = pytest.mark.filterwarnings("error::druthers.DruthersWarning", "ignore:.*too few to")


def test_only_the_last_answer_is_undone_and_the_results_follow(field):
    site = field(f"questions = 2\n{SIX}{AGE}[[quota]]\nlimit = 1")
    site.interview(person := site.join(), until=0)
    assert site.post(person, "undo", name="age") == 200 and site.question(person)["name"] == "age"
    first, second = (site.interview(person, "old", until=answers) for answers in (0, 1))
    site.answer(person, second["id"], "a")
    before, stored = site.refit()["ranking"], usable(site.plan.db, site.plan.study)
    assert site.post(person, "undo", question=first["id"]) == 409
    assert site.post(person, "undo") == 422
    assert [site.post(person, "undo", question=second["id"]) for _ in range(2)] == [200, 200]
    assert site.question(person) == second
    (row,) = site.interviews().to_dict("records")
    assert (row["interview_status"], row["interview_answers"], row["age"]) == ("complete", 1, "old")
    assert site.post(person, "undo", question=first["id"]) == 409
    assert site.interview(site.join())["status"] == "quota_full"  # their place is kept
    site.answer(person, second["id"], "b")
    assert site.question(person)["status"] == "complete"
    assert usable(site.plan.db, site.plan.study) != stored
    was, now = (
        {row["item"]: row["score"] for row in own} for own in (before, site.refit()["ranking"])
    )
    assert now[second["b"]] - now[second["a"]] > was[second["b"]] - was[second["a"]] + 1


def test_no_undoing_changes_what_a_panel_was_told_or_reopens_a_closed_survey(field):
    site = field(f"questions = 2\n{SIX}{AGE}{PANEL}")
    child, finished, midway = (site.join(id=name) for name in "abc")
    site.interview(child, "child")
    last = site.interview(finished, until=1)
    site.interview(finished)
    first = site.interview(midway, until=0)
    site.interview(midway, until=1)
    before = druthers.export(site.plan.db)
    assert site.post(child, "undo", name="age") == 409
    assert site.post(finished, "undo", question=last["id"]) == 409
    site.post(child, "undo", question=first["id"])  # which is not theirs
    site.as_owner("closed", closed=True)
    assert site.post(midway, "undo", question=first["id"]) == 409
    pd.testing.assert_frame_equal(druthers.export(site.plan.db), before)


def test_an_answer_that_would_not_be_asked_again_is_not_undone(field):
    site = field(f"questions = 3\n{SIX}")
    second = site.interview(person := site.join(), until=1)
    site.interview(person, until=2)
    assert field(f"questions = 1\n{SIX}").post(person, "undo", question=second["id"]) == 409


@pytest.mark.filterwarnings("ignore:The items fall into")
def test_later_corrections_and_ticks_count_beside_a_model_of_an_earlier_export(field, quick):
    text = 'kind = "choice"\nanchor = "direct"\nuse_unfinished = true\nitems = ["i0", "i5"]'
    site = field(text)
    asked = {person: site.question(person) for person in (site.join() for _ in range(4))}
    for person, step in asked.items():
        site.post(person, "answers", question=step["id"], chosen=step["items"].index("i0"))
    with warnings.catch_warnings(action="ignore"):
        model = druthers.fit(druthers.export(site.plan.db), threads=1)
    for person, step in asked.items():
        site.post(person, "undo", question=step["id"])
        site.interview(person)
    known = Refitter(replace(site.plan, start=model._record)).refit_stored()
    best = known.results[0]
    assert (known.answers, known.earlier_answers) == (4, 0)
    assert best["item"] == "i5" and best["important"] > 60


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.permutations(range(9)), st.lists(st.sampled_from([*combinations(range(9), 2)])))
def test_an_order_keeps_every_consistent_pick_whatever_the_merits(merit, picks):
    merit, answers = np.array(merit, float), [(pair, [0, 1]) for pair in picks]
    order = agreeing_order(merit, answers, 9)
    assert sorted(order) == [*range(9)] and all(order.index(a) < order.index(b) for a, b in picks)
    assert agreeing_order(merit, answers, 3) == order[:3]


def test_picks_on_a_circle_are_left_to_the_merits():
    answers = [(pair, [0, 1]) for pair in [(0, 1), (1, 2), (2, 0), (2, 3)]] + [([4, 3], [0, 0])]
    assert agreeing_order(np.array([1.0, 2.0, 3.0, 9.0, 0.0]), answers, 5) == [2, 3, 1, 0, 4]


def test_a_dissenters_ranking_has_their_picks_and_outlasts_a_restart(field):
    site = field(text := f"questions = 5\nown_ranking = true\n{SIX}", ready=True)
    for _ in range(12):
        site.complete(site.join())
    site.refit()
    asked = site.complete(person := site.join(), lambda a, b: "a" if a < b else "b")
    ranking = site.own_ranking(person)
    assert all(ranking.index(min(pair)) < ranking.index(max(pair)) for pair in asked)
    assert field(text).own_ranking(person) == ranking


@pytest.mark.parametrize(("kind", "anchor"), [("best-worst", "dual"), ("choice", "direct")])
def test_an_anchored_study_goes_from_the_link_to_a_fit(field, quick, kind, anchor):
    site = field(
        f'kind = "{kind}"\nanchor = "{anchor}"\nalternatives = 3\nquestions = 6\n{SIX}', ready=True
    )
    for number in range(7):
        assert site.interview(site.join())["status"] == "complete"
        live = site.refit() if number >= 5 else None
    model = druthers.fit(pd.read_csv(io.StringIO(site.as_owner("answers.csv").text)), threads=1)
    assert live["fitted_answers"] == 42
    for table in (model.ranking(), pd.DataFrame(live["ranking"])):
        important = table.set_index("item")["important"]
        assert set(important.index[important > 50]) == {"i4", "i5"}


def test_the_direct_anchor_is_a_sample_that_ends_the_interview(field):
    items = f"items = {[f'i{number}' for number in range(30)]}"
    site = field(f'kind = "best-worst"\nanchor = "direct"\nquestions = 1\n{items}')
    person = site.join()
    assert site.post(person, "anchor", important=[]) == 409
    step = site.interview(person, until=1)
    assert len(set(step["items"])) == 20 and site.question(person) == step
    assert site.interviews()["interview_status"].tolist() == ["unfinished"]
    codes = [site.post(person, "anchor", important=own) for own in ([20], [3], [3], [])]
    assert codes == [422, 200, 200, 409]
    assert site.post(person, "undo", anchor=True) == 200 and site.question(person) == step
    assert site.post(person, "anchor", important=[*range(20)]) == 200
    rows = druthers.export(site.plan.db)
    assert rows.query("anchor == 'yes'")["item"].tolist() == step["items"]
    assert len(druthers.data.read_answers(rows).answers.anchoring) == 20  # though none is a no


@pytest.mark.parametrize(
    ("decimals", "typed", "number"),
    [
        *((0, typed, 34) for typed in (" 34 ", "034", "٣٤", "\uff13\uff14", 34, 34.0)),
        *((1, typed, -1.5) for typed in ("-1.5", "-1,5", "-\u0661\u066b\u0665")),
        *((2, typed, None) for typed in ("1,000", "1.000", "1 000", "1e2", "nan", "", ".", "5001")),
        (0, "1,5", None),
        (2, ",25", 0.25),
    ],
)
def test_a_number_is_read_as_typed_and_never_guessed(decimals, typed, number):
    question = BackgroundQuestion("n", "?", [], [], "number", "", -5, 5000, decimals)
    assert question.given({"number": typed}) == number


def test_numbers_and_ticks_screen_fill_quotas_and_reach_the_fit(field):
    quota = '[[quota]]\nlimit = 1\nwhen = { years = { min = 60 }, pets = "dog" }'
    site = field(text := f"questions = 3\n{SIX}{YEARS}{PETS}{quota}")

    def ending(years, pets):
        site.post(person := site.join(), "background", name="years", number=years)
        site.post(person, "background", name="pets", options=pets)
        return site.interview(person)["status"]

    people = [("17", []), (30, ["dog", "wolf"]), (60, ["dog", "<b>cat</b>"]), (99, ["dog"])]
    people += [(70, ["None of these"]), (18, ["dog"])]
    expected = ["screened_out"] * 2 + ["complete", "quota_full", "complete", "complete"]
    assert [ending(*each) for each in people] == expected
    assert site.summary()["quotas"] == [
        {"name": "years: 60 to 120; pets: dog", "limit": 1, "complete": 1}
    ]
    site.post(person := site.join(), "background", name="years", number=40)
    for reply in ([], ["dog", "None of these"], ["fish"]):
        assert site.post(person, "background", name="pets", options=reply) == 422

    site = field(text.replace('["dog"', '["fish", "dog"'))
    ending(25, ["fish"])
    people = site.interviews().query("not excluded")
    assert people["pets: fish"].tolist() == ["", "", "", "yes"]  # the others were not offered it
    assert people["pets: dog"].tolist() == ["yes", "no", "yes", "no"]
    read = druthers.data.read_answers(pd.read_csv(io.StringIO(site.as_owner("answers.csv").text)))
    features = pd.DataFrame(read.background.values, read.background.labels, read.background.names)
    assert features.loc[people["user"], "years"].tolist() == [60, 70, 18, 25]
    assert features.loc[people["user"], "pets: dog=yes"].tolist() == [1, 0, 1, 0]


def test_a_survey_carries_on_when_its_starting_model_has_moved(tmp_path):
    def started(items, model):
        study, _, start = _starting_point(items, model, (), db := tmp_path / "survey.db")
        with ExitStack() as stack:
            site = Site(Plan(db, study, start and start._record), False, stack)
            return study.items.labels.tolist(), site.summary()["starting_model"]

    rows = pd.DataFrame({"a": ["i0", "other"], "b": "i1", "outcome": "a"})
    druthers.fit(rows, threads=1).save(first := tmp_path / "first.druthers")
    started(pd.DataFrame({"item": ["i0", "mine"]}), first)
    moved = first.rename(tmp_path / "moved.druthers")
    items, note = started(None, None)
    assert "first.druthers is gone" in note and "--model" in note
    assert started(None, moved) == started(None, moved) == started(None, None) == (items, "")
    assert items == ["i0", "mine"]
