"""Votes chosen for one board, by their gain for their cost."""

import io

import grids
import numpy as np
import pandas as pd
import pytest
from arenas import arena

import druthers
from druthers.cli import main

COSTS = {"c0": 1, "c1": 0.02}  # people, and a judge


def judged(people, judge, items=10, **shape):
    return arena(people + judge, items, contexts=2, shares=[people, judge], **shape)


def by_judge(model, n, **options):
    return model.ask(board="c0", cost=COSTS, n=n, **options)["category"] == "c1"


@pytest.fixture(scope="module")
def truth():
    return judged(400, 200, seed=1, deviation=[0, 0.15])


@pytest.fixture(scope="module")
def model(truth):
    return druthers.fit(truth.votes, context="category")


def test_a_batch_begins_with_the_judge_and_turns_to_people(model):
    bought = by_judge(model, 1500)
    assert bought.head(100).mean() > 0.9
    assert bought.tail(500).mean() < 0.2


def test_at_one_price_the_boards_own_votes_are_best(model):
    for board in COSTS:
        assert set(model.ask(population=True, board=board, n=20)["category"]) == {board}


def test_the_gains_roughly_foretell_the_narrowing(truth, model):
    asked = model.ask(board="c0", n=400)
    later = model.update(truth.answered(asked, np.random.default_rng(1)), repeats=True)
    before, after = (own.ranking(context="c0")["utility_sd"] ** 2 for own in (model, later))
    assert asked["gain"].sum() == pytest.approx(before.sum() - after.sum(), rel=0.35)


def test_a_judge_that_votes_at_random_is_not_bought():
    votes = judged(500, 1000, deviation=0, sharpness=[1, 0], days=20, voters=40).votes
    # With time, the covariance is held as draws, whose chance correlations must not count.
    dated = druthers.fit(votes.drop(columns="user"), context="category", time="date")
    assert by_judge(dated, 300).mean() < 0.05
    # As one user, it may only have an odd taste; but its next votes will have that taste too.
    votes["user"] = votes["user"].where(votes["category"] == "c0", "judge")
    assert by_judge(druthers.fit(votes, context="category"), 300).mean() < 0.05


def test_candidates_sets_and_other_columns(truth):
    votes = truth.votes.assign(topic=np.resize(["code", "maths"], len(truth.votes)))
    model = druthers.fit(votes, context=["topic", "category"])
    rows = [["m02", "m01", "c0"], ["m04", "m03", "c1"]]
    offered = pd.DataFrame(rows, columns=["a", "b", "category"])
    asked = model.ask(board=["c0", "code"], cost=COSTS, n=300, candidates=offered, context="maths")
    assert sorted(asked[list(offered)].drop_duplicates().to_numpy().tolist()) == rows
    assert set(asked["topic"]) == {"maths"}
    assert by_judge(model, 4, alternatives=3).tolist() == [True] * 12
    with pytest.raises(druthers.InputError, match="one column"):
        model.ask(cost={"c0": 1, "code": 2})


def test_profiles_are_bought_where_they_are_cheap():
    study = grids.study("profiles", "context", questions=120, people=12)
    model = druthers.fit(study.answers, **study.options)
    for price, wave in (1.0, "late"), (1e-4, "early"):
        asked = model.ask(board="late", cost={"late": 1, "early": price}, n=2)
        assert set(asked["wave"]) == {wave}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"board": "c9"}, "no context 'c9'"),
        ({"cost": {**COSTS, "c9": 1}}, "no context 'c9'"),
        ({"cost": {"c0": 1}}, "no cost for 'c1'"),
        ({"cost": {**COSTS, "category=c0": 2}}, "two costs"),
        *(({"cost": {"c0": 1, "c1": own}}, "above 0") for own in (0, -1, np.nan, "1")),
        ({"cost": 3}, "mapping"),
        ({"board": "c0", "user": "ana"}, "for the population"),
        ({"board": "c0", "balanced": True}, "no strategy or balance"),
        ({"board": "c0", "n": 5001}, "limit of 5,000"),
    ],
)
def test_bad_input_is_refused(model, options, words):
    with pytest.raises(druthers.InputError, match=words):
        model.ask(**options)


def test_the_command_buys_what_python_does(model, tmp_path, capsys):
    model.save(path := tmp_path / "m.druthers")
    words = "--population --board c0 --cost c0=1 --cost category=c1=0.02 -n 5 --format csv"
    with pytest.raises(SystemExit):
        main(["ask", str(path), *words.split()])
    found, columns = pd.read_csv(io.StringIO(capsys.readouterr().out)), ["a", "b", "category"]
    assert found[columns].equals(model.ask(board="c0", cost=COSTS, n=5)[columns])
