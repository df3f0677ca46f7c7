"""Every kind of answer, biases, scales and groups, through the public interface."""

import io
import json
import re
import sys
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from scipy.special import ndtr, ndtri

import druthers
from druthers.analysis.evaluation import implied
from druthers.analysis.evaluation.questions import KINDS
from druthers.analysis.insight import scores
from druthers.cli import main
from druthers.core.answers import Sets
from druthers.core.arrays import starts
from druthers.core.likelihoods import Likelihood

BIASES = {"side_bias": 0.4, "covariate_effect": -0.6}


@pytest.fixture(scope="module")
def graded():
    answers = druthers.simulate(100, 8, 40, 1, kind="graded", **BIASES).answers
    return druthers.fit(answers[::2], covariates=["covariate"], threads=1), answers[1::2]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(line, code=0, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == code, printed.err
        return printed

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_each_simulated_kind_is_fitted_and_scored(run, kind):
    run(f"simulate --kind {kind} --users 60 --items 8 --answers 6 --out a.csv --truth truth.csv")
    fitted = run("fit a.csv --out m --format csv --threads 1")
    assert "layout" in fitted.err
    ranking = pd.read_csv(io.StringIO(fitted.out), index_col="item")
    assert ranking.score.corr(pd.read_csv("truth.csv", index_col="item").score) > 0.8
    figures = json.loads(run("evaluate m a.csv --format json").out)
    assert fitted.err.startswith(f"{figures['answers']} answers")
    assert figures["log_loss"] < np.log(3 if kind in ("ties", "graded") else 2) - 0.1


def test_effects_are_recovered(graded, tmp_path):
    effects = graded[0].effects(level=0.99)
    assert list(effects.kind) == ["tie", "grade", "covariate", "side"]
    truth = np.array([0.5, 1.5, -0.6, 0.4])
    assert ((effects.low < truth) & (truth < effects.high)).all()
    assert (effects.sd < 0.15).all()
    graded[0].save(tmp_path / "m", with_answers=False)
    assert_frame_equal(druthers.load(tmp_path / "m").effects(level=0.99), effects)


def test_predict_adds_covariates_if_given_and_the_side_if_asked(graded):
    model, _ = graded
    pair = pd.DataFrame({"a": ["item0", "item1"], "b": ["item1", "item0"]})
    plain = model.predict(pair)
    assert plain.p_a[0] == pytest.approx(plain.p_b[1])
    assert (model.predict(pair, side_bias=True).p_a > plain.p_a).all()
    assert (model.predict(pair.assign(Covariate=1.0)).p_a < plain.p_a).all()
    with pytest.raises(druthers.InputError, match="lots"):
        model.predict(pair.assign(covariate="lots"))


def test_evaluate_scores_sides_covariates_and_grades(graded):
    model, held = graded
    result, chances = model.evaluate(held), model.predict(held, side_bias=True)
    picked = np.choose(
        1 - np.sign(held.outcome.to_numpy()), chances[["p_a", "p_tie", "p_b"]].T.to_numpy()
    )
    assert result.log_loss == pytest.approx(-np.log(picked).mean())
    with pytest.warns(druthers.DruthersWarning, match="no column 'covariate'"):
        assert model.evaluate(held.drop(columns="covariate")).log_loss > result.log_loss
    # The chances of all five outcomes of one question sum to one.
    tie = held[:1].assign(outcome="tie")
    both = [pd.concat([tie, tie.assign(outcome=grade)]) for grade in (-2, "b", "tie", "a", 2)]
    losses = np.array(
        [model.evaluate(answers, outcomes={"2": 2}).graded_log_loss for answers in both]
    )
    assert np.exp(losses[2] - 2 * losses).sum() == pytest.approx(1)


def test_evaluate_does_not_warn_that_its_items_never_met(graded, recwarn):
    held = pd.DataFrame({"winner": ["item0", "item2"], "loser": ["item1", "item3"], "covariate": 0})
    assert graded[0].evaluate(held).answers == 2
    assert not recwarn


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.lists(st.integers(1, 3), min_size=2, max_size=4), min_size=1, max_size=4))
def test_implied_pairs_are_those_between_groups(questions):
    groups = [np.repeat(np.arange(len(sizes)), sizes) for sizes in questions]
    start, group = starts([len(each) for each in groups]), np.concatenate(groups)
    sets = Sets(np.arange(len(groups)), start, np.arange(len(group)), group)
    pairs, question = implied.implied_pairs(sets)
    assert list(zip(question, pairs.a, pairs.b, strict=True)) == [
        (n, i, j)
        for n in range(len(groups))
        for i, j in combinations(range(start[n], start[n + 1]), 2)
        if group[i] < group[j]
    ]


def test_a_long_list_of_ratings_is_scored_on_a_sample_that_weighs_one():
    sets = Sets(np.zeros(1, int), np.array([0, 2000]), np.arange(2000), np.arange(2000) // 400)
    pairs, weight, _ = implied.as_pairs(implied.Pairs.of([], [], []), sets)
    assert len(pairs) == implied.MOST_PAIRS
    assert weight.sum() == pytest.approx(1)
    assert (pairs.a // 400 < pairs.b // 400).all()
    assert np.mean(pairs.a < 400) == pytest.approx(0.4, abs=0.01)


def test_compare_scores_sets():
    answers = druthers.simulate(30, 6, 6, kind="ranking", factor_sd=2).answers
    comparison = druthers.compare(answers, folds=2, threads=1)
    assert list(comparison.table.method) == ["hierarchical", "pooled"]
    assert any("Scored 180 answers" in note for note in comparison.notes)


def test_compare_does_not_charge_for_ties_that_a_rival_leaves_out():
    answers = druthers.simulate(
        20, 5, 20, kind="ties", tie_width=1.5, factors=0, personal_sd=0
    ).answers
    table = druthers.compare(answers, ["hierarchical", "bonilla"], folds=2, threads=1).table
    assert table.log_loss.max() < np.log(2)


def test_sides_that_were_not_randomised_are_left_out():
    answers = druthers.simulate(40, 6, 20).answers.query("a < b")
    with pytest.warns(druthers.DruthersWarning, match="not randomised"):
        assert druthers.fit(answers[answers.a < "item3"][lambda t: t.b > "item2"]).effects().empty


@pytest.mark.parametrize("side_bias", [0.0, 1.0])
def test_a_method_without_side_bias_says_so_only_if_it_matters(side_bias):
    answers = druthers.simulate(20, 5, 20, side_bias=side_bias).answers
    notes = druthers.fit(answers, method="single-user").notes
    assert any("first side" in note for note in notes) == bool(side_bias)


@pytest.mark.parametrize("people", [1, 2000])
def test_scales_follow_their_conventions(people):
    """A is preferred to B 75 % of the time, which is 1 JOD, or 400 log10(3) Elo points."""
    rows = [(n % people, *"AB"[:: 1 if n % 4 else -1]) for n in range(4000)]
    model = druthers.fit(pd.DataFrame(rows, columns=["user", "winner", "loser"]), threads=1)
    jod = model.ranking(scale="jod", anchor="B").set_index("item")
    assert list(jod.loc["B", ["jod", "jod_low", "jod_high"]]) == [0, 0, 0]
    share = jod.score["A"] / 100
    assert share == pytest.approx(0.75, abs=0.03)
    assert jod.jod["A"] == pytest.approx(ndtri(share) / ndtri(0.75), rel=0.01)
    elo = model.ranking(scale="elo")
    assert elo.elo.mean() == pytest.approx(1000)
    assert elo.elo[0] - elo.elo[1] == pytest.approx(400 * np.log10(share / (1 - share)), rel=0.06)


def test_anchored_intervals_are_those_of_the_difference(graded):
    model, _ = graded
    mean, covariance = model.posterior("u3", ["item0", "item5"])
    row = model.ranking("u3", anchor="item5").set_index("item").loc["item0"]
    deviation = np.sqrt([1, -1] @ covariance.to_numpy() @ [1, -1])
    assert row.utility == pytest.approx(mean["item0"] - mean["item5"])
    assert row.utility_high - row.utility == pytest.approx(1.6449 * deviation, rel=1e-3)
    with pytest.raises(druthers.InputError, match="Did you mean 'item5'"):
        model.ranking(anchor="Item5")


@pytest.mark.parametrize("spread", [0.3, 3.0, 30.0])
def test_scores_from_a_grid_match_all_pairs(spread):
    means = spread * np.random.default_rng(0).standard_normal((20, 30))
    exact = (ndtr(means[:, :, None] - means[:, None]).sum(axis=2) - 0.5) / 29
    assert scores.scores_on_grid(Likelihood(), means) == pytest.approx(exact, abs=2e-3)


def test_a_ranking_for_each_group_is_saved_and_loaded(run):
    first = druthers.simulate(20, 4, 10).answers
    second = first.assign(outcome=first.outcome.map({"a": "b", "b": "a"}))
    both = pd.concat([first.assign(scene="day"), second.assign(scene="night")])
    run("fit - --by scene --out m", stdin=both.to_csv(index=False))
    printed = run("rank m --by Scene --scale jod --anchor item0 --format json").out
    table = pd.DataFrame(json.loads(printed)).set_index(["group", "item"])
    alone = druthers.fit(first).ranking(scale="jod", anchor="item0").set_index("item").jod
    assert table.jod["day"].to_dict() == pytest.approx(alone.to_dict())
    assert table.jod["night"].to_dict() == pytest.approx((-alone).to_dict(), abs=0.02)
    assert "night" in run("rank m --by scene --user u3 --scale elo").out
    assert "--by" in run("rank m --by topic", code=1).err
    druthers.load("m").save("public", with_answers=False)
    assert [len(group.users) for group in druthers.load("public").groups.values()] == [0, 0]


@pytest.mark.parametrize(
    ("bias", "words"), [(0.0, r"none detected \(90%: -0"), (0.6, r"0\.\d\d in")]
)
def test_fit_gives_a_side_bias_as_a_finding_only_if_it_is_clear(run, bias, words):
    druthers.simulate(40, 5, 20, side_bias=bias).answers.to_csv("sides.csv", index=False)
    assert re.search(f"First-side advantage: {words}", run("fit sides.csv").err)


def test_a_model_remembers_how_its_file_was_read(run):
    plain = druthers.simulate(20, 5, 20, **BIASES).answers
    own = plain.set_axis(["who", "one", "two", "pick", "gap"], axis=1)
    own = own.assign(pick=own.pick.map({"a": 1, "b": 2}), part=["x", "y"] * 200)
    own.to_csv("own.csv", index=False)
    plain.rename(columns={"covariate": "gap"})[1::2].to_csv("plain.csv", index=False)
    columns = "--column user=who --column a=one --column b=two --column outcome=pick"
    options = "--outcome 1=a --outcome 2=b --covariate gap --where part=x"
    told = run(f"fit own.csv {columns} {options} --out m").err
    assert all(words in told for words in ("200 answers", "'gap': -0.", "First-side advantage"))
    for command in ("evaluate", "predict"):
        result = run(f"{command} m - --where part=y --format json", stdin=own.to_csv(index=False))
        assert result.out == run(f"{command} m plain.csv --format json").out
