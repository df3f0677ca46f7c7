"""Intervals from very few answers, and convergence under very large counts and weights."""

import numpy as np
import pandas as pd
import pytest

import druthers
from druthers.model import learner

ANSWERS = druthers.simulate(30, 6, 10, seed=1).answers
FIRST_ROW = ANSWERS.index == 0


def scores(answers, method):
    model = druthers.fit(answers, method=method, threads=1)
    assert model.converged
    return model.ranking().set_index("item")["score"].sort_index()


@pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
@pytest.mark.parametrize("method", ["hierarchical", "pooled"])
@pytest.mark.parametrize(
    "column",
    [
        {"count": np.where(FIRST_ROW, 10**7, 1)},
        {"count": np.where(FIRST_ROW, 10**9, 1)},
        {"count": 10**6},
        {"weight": np.where(ANSWERS["user"] == "u0", 1e9, 1.0)},
    ],
)
def test_converged_means_that_the_result_has_stopped_moving(method, column, monkeypatch):
    answers = ANSWERS.assign(**column)
    usual = scores(answers, method)
    monkeypatch.setattr(learner.Ascent, "_tolerance", lambda *_: 1e-3)
    # Where every answer is repeated, the evidence has a ridge that a fit can follow without end.
    further = druthers.fit(answers, method=method, threads=1).ranking().set_index("item")
    assert np.ptp(usual) > 30
    moved = (further["score"] - usual).abs()
    assert (
        moved < np.maximum(1.0, 0.15 * (further["score_high"] - further["score_low"]))[moved.index]
    ).all()


def test_one_persons_huge_count_leaves_the_order_of_the_other_items():
    answers = ANSWERS.assign(count=np.where(FIRST_ROW, 10**9, 1))
    moved = scores(answers, "hierarchical") - scores(ANSWERS, "hierarchical")
    assert moved.abs().max() < 6


@pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
@pytest.mark.parametrize("kind", ["pairs", "ties", "graded", "best-worst"])
def test_intervals_cover_with_two_answers_an_item(kind):
    covered = []
    for seed in range(12):
        made = druthers.simulate(10 if kind == "best-worst" else 20, 100, 5, seed, kind=kind)
        table = druthers.fit(made.answers, threads=1).ranking().set_index("item")
        truth = made.truth.set_index("item")["score"][table.index]
        covered.append(truth.between(table["score_low"], table["score_high"]).mean())
    assert 0.86 < np.mean(covered) < 0.95


@pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
@pytest.mark.parametrize("users", ["ppp", "pqr"])
@pytest.mark.parametrize("count", [2, 3])
def test_a_handful_of_grades_gives_wide_intervals_and_plain_thresholds(users, count):
    answers = pd.DataFrame({"user": [*users], "a": [*"yyx"], "b": [*"xzz"], "outcome": [-2, 1, 3]})
    model = druthers.fit(answers[:count], threads=1)
    table = model.ranking()
    assert (table["score_high"] - table["score_low"]).min() > 10
    assert model.effects()["high"].max() < 30


def test_uneven_weights_widen_the_intervals_as_fewer_people_would():
    """With a quarter of the people holding nearly all of the weight, the others hardly count."""
    answers = druthers.simulate(200, 8, 12, seed=0).answers
    is_heavy = answers["user"].str[1:].astype(int) < 50
    weighted, quarter = (
        druthers.fit(each, threads=1).ranking().eval("score_high - score_low").mean()
        for each in (answers.assign(weight=np.where(is_heavy, 1000.0, 1.0)), answers[is_heavy])
    )
    assert weighted == pytest.approx(quarter, rel=0.2)


def test_a_few_people_who_agree_on_many_items_give_the_population_their_order():
    random, items, count = np.random.default_rng(0), 3000, 14_000
    worth, a = random.normal(size=items), np.arange(count) % items
    b, user = (a + random.integers(1, items, count)) % items, random.integers(0, 5, count)
    outcome = np.where(worth[a] - worth[b] + random.normal(size=count) > 0, "a", "b")
    answers = pd.DataFrame({"user": user, "a": a, "b": b, "outcome": outcome})
    model = druthers.fit(answers[:9000], threads=1)
    assert model.evaluate(answers[9000:].assign(user="stranger")).log_loss < 0.56  # by chance, 0.69
