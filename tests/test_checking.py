"""Checking a fit: each answer's chance from the others, circles, and draws."""

import json

import departures
import grids
import numpy as np
import pandas as pd
import pytest
from arenas import arena
from numpy.testing import assert_allclose
from typer.testing import CliRunner

import druthers
from druthers.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
BEATS = [("rock", "scissors"), ("scissors", "paper"), ("paper", "rock")]
CIRCLE = pd.DataFrame(BEATS * 40 + [pair[::-1] for pair in BEATS] * 3, columns=["winner", "loser"])


@pytest.mark.parametrize(
    ("kind", "shape"), [("pairs", (60, 10, 10)), ("pairs", (1, 20, 100)), ("choice", (40, 8, 5))]
)
def test_an_answers_chance_is_that_from_a_fit_without_it(kind, shape):
    answers = druthers.simulate(*shape, kind=kind, seed=1).answers
    question = np.arange(len(answers)) // (4 if kind == "choice" else 1)
    chances = druthers.fit(answers).explain.answers().p
    for at in (chances.argmin(), 3, 11):
        found = druthers.fit(answers[question != at]).evaluate(answers[question == at])
        expected = np.exp(-(found.choice_log_loss or found.log_loss))
        assert chances[at] == pytest.approx(expected, abs=0.03)


def test_answers_keep_the_order_in_which_they_were_read(tmp_path):
    votes = arena(300, 6, voters=20, contexts=2, tie_width=0.3).votes
    druthers.fit(votes[:250], context="category").update(votes[250:]).save(tmp_path / "model")
    table = druthers.load(tmp_path / "model").explain.answers()
    assert table[votes.columns].to_numpy().tolist() == votes.to_numpy().tolist()
    assert table.p.between(0.001, 0.999).all()


@pytest.mark.parametrize("kind", [kind for kind in grids.KINDS if kind != "ratings"])
def test_every_kind_of_answer_has_a_chance(kind):
    study = grids.study(kind, *grids.STRUCTURES, questions=100, people=10)
    table = druthers.fit(study.answers, **study.options).explain.answers()
    assert len(table) > 50
    assert table.p.between(0.0, 1.0, inclusive="neither").all()


def test_a_slip_among_chances_is_the_least_likely():
    votes = departures.chances(np.random.default_rng(0), noise=0.2).votes
    votes.loc[77, "chance_of_a"] = 0.9999 if votes.chance_of_a[77] > 0.5 else 0.0001
    assert druthers.fit(votes).explain.answers().p.argmin() == 77


def test_answers_with_dates_are_written_as_json(tmp_path):
    druthers.fit(arena(60, 4, days=5).votes, time="date").save(tmp_path / "model")
    result = CliRunner().invoke(
        app, ["explain", str(tmp_path / "model"), "answers", "--format", "json"]
    )
    assert json.loads(result.stdout)[0]["date"] == "2024-01-01"


def test_a_circle_is_found_and_the_report_says_so(tmp_path):
    model = druthers.fit(CIRCLE)
    assert model.explain.cycles()[["a", "b", "c"]].to_numpy().tolist() == [
        ["paper", "rock", "scissors"]
    ]
    advice = model.explain.progress()
    assert advice.more_answers.isna().all()
    assert "No one order" in advice.advice[0]
    model.report(tmp_path / "report.html")
    assert "No one order" in (tmp_path / "report.html").read_text("utf-8")


def test_what_a_covariate_explains_is_no_circle():
    random = np.random.default_rng(0)
    a, b = departures.pairs(random, 3, 3000)
    home = np.where((b - a) % 3 == 1, 1, -1) * np.where(random.random(3000) < 0.9, 1, -1)
    games = departures.table(a, b, home + random.normal(size=3000), home=home)
    found = (druthers.fit(games, covariates=own).explain.cycles() for own in ([], ["home"]))
    assert list(map(len, found)) == [1, 0]


@pytest.mark.parametrize("keywords", [{}, {"voters": 3, "taste_share": 0.8}, {"prompts": 4}])
def test_no_circle_is_found_among_equal_items(keywords):
    votes = arena(3000, 12, spread=0.0, **keywords).votes
    assert druthers.fit(votes).explain.cycles().empty


@pytest.mark.parametrize("where", [{}, {"context": "c1"}, {"at": "2024-01-10"}])
def test_draws_agree_with_the_board(where):
    votes = arena(600, 6, contexts=2, days=30, voters=20).votes
    model = druthers.fit(votes, context="category", time="date")
    board = model.ranking(**where).set_index("item")
    draws = model.draws(20_000, **where)[board.index]
    assert_allclose(draws.mean(), board.utility, atol=0.01)
    assert_allclose(draws.std(), board.utility_sd, rtol=0.03)
