"""Cross-validation, on simulations whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import druthers
from druthers.analysis.evaluation.metrics import score_pairs
from druthers.analysis.evaluation.paired import clustered_mean
from druthers.analysis.evaluation.splits import folds
from druthers.cli import main
from druthers.core.problem import Problem
from druthers.data import read_answers
from druthers.model.fit import fit_pooled

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

ANSWERS = druthers.simulate(40, 6, 15, seed=2).answers


def compare(answers=ANSWERS, methods=(), **options):
    return druthers.compare(answers, methods, **{"folds": 3, "threads": 1} | options)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(people=st.integers(2, 30), repeats=st.integers(1, 5))
def test_a_persons_repeats_add_no_certainty(people, repeats):
    values = np.random.default_rng(people).normal(size=people)
    person = np.tile(3 * np.arange(people), repeats)
    found = clustered_mean(np.tile(values, repeats), np.ones(len(person), int), person)
    assert found.standard_error == pytest.approx(stats.sem(values))
    interval = stats.ttest_1samp(values, 0).confidence_interval()
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(interval)


def test_the_table_holds_the_folds_own_scores():
    answers = ANSWERS.assign(outcome=ANSWERS["outcome"].mask(ANSWERS.index % 7 == 0, "tie"))
    scores = [
        score_pairs(
            fit_pooled(Problem(rest, np.empty((6, 0)), np.empty((40, 0)))).posterior, held.pairs
        )
        for rest, held in folds(read_answers(answers).answers, 3, 0)
    ]
    table = compare(answers, ["pooled", "birlutiu"]).table.set_index("method")
    for figure in ("log_loss", "error"):
        expected = np.mean([getattr(score, figure) for score in scores])
        assert table[figure]["pooled"] == pytest.approx(expected)
    np.testing.assert_allclose(table["gap"], table["log_loss"] - table["log_loss"].min())
    assert table["gap_se"].iloc[0] == 0 < table["gap_se"].iloc[1]


def test_it_tells_whether_people_differ():
    alike = druthers.simulate(40, 6, 15, seed=2, factor_sd=0, personal_sd=0).answers
    assert "help? Yes" in compare().findings[0]
    assert "help? No" in compare(alike).findings[0]
    alone = compare(alike.drop(columns="user"))
    assert "one person's" in alone.findings[0]
    assert (alone.table["log_loss_se"] > 0).all()


def test_it_tells_useful_features_from_noise():
    random = np.random.default_rng(0)
    size, user = random.normal(size=80), np.repeat(np.arange(30), 15)
    a = random.integers(80, size=len(user))
    b = (a + random.integers(1, 80, len(user))) % 80
    outcome = np.where(2 * (size[a] - size[b]) > random.normal(size=len(a)), "a", "b")
    findings = compare(
        pd.DataFrame({"user": user, "a": a, "b": b, "outcome": outcome}),
        item_features=pd.DataFrame({"item": range(80), "size": size}),
        user_features=pd.DataFrame({"user": range(30), "noise": random.normal(size=30)}),
        max_passes=30,
    ).findings
    assert findings[1].startswith("Do the item features help? Yes")
    assert findings[2].startswith("Do the user features help? No")


def test_a_setting_goes_to_the_methods_that_have_it():
    usual, changed = (
        compare(methods=["birlutiu", "pooled"], settings=given).table.set_index("method").log_loss
        for given in ({}, {"iterations": 1})
    )
    assert usual["pooled"] == changed["pooled"]
    assert usual["birlutiu"] != changed["birlutiu"]


def test_a_tie_that_a_fit_had_no_example_of_is_scored_for_nobody():
    answers = ANSWERS.assign(outcome=ANSWERS["outcome"].mask(ANSWERS.index == 0, "tie"))
    comparison = compare(answers, ["pooled", "single-user"])
    assert np.isfinite(comparison.table.select_dtypes("number").to_numpy()).all()
    assert comparison.table["log_loss"].max() < 0.7


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"methods": ["gpuv"]}, "Did you mean 'gpvu'"),
        ({"settings": {"factors": 2}}, "None of hierarchical, pooled has a setting 'factors'"),
        ({"folds": 1}, "2 or more"),
        ({"answers": ANSWERS.head(2)}, "2 questions cannot fill 3 folds"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    with pytest.raises(druthers.InputError, match=message):
        compare(**options)


def test_the_command_gives_what_python_does(tmp_path, capsys):
    ANSWERS.to_csv(tmp_path / "answers.csv", index=False)
    options = "--method vu --method pooled --set factors=1 --folds 3 --format json"
    with pytest.raises(SystemExit, match="0"):
        main(["compare", str(tmp_path / "answers.csv"), *options.split()])
    printed = json.loads(capsys.readouterr().out)
    expected = compare(methods=["vu", "pooled"], settings={"factors": 1})
    assert [row["gap_se"] for row in printed["table"]] == list(expected.table["gap_se"])
    assert tuple(printed["findings"]) == expected.findings
