"""What is said of the answers is no more than they show, and Elo is Arena's."""

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import log_expit, ndtri

import druthers
from druthers.cli.fit import _in_words
from druthers.cli.options import Format
from druthers.cli.output import show_ranking
from druthers.report import summary
from druthers.report.findings import Findings

ALIKE = {"factor_sd": 0, "personal_sd": 0}


def fit(answers, **options):
    return druthers.fit(answers, threads=1, **options)


def said(model):
    found = Findings(model._record)
    return " ".join([*summary.cautions(found), *(line.answer for line in summary.summary(found))])


def test_a_handful_of_answers_supports_no_claim():
    model = fit(pd.DataFrame({"user": [*"xxyz"], "winner": [*"abac"], "loser": [*"bcca"]}))
    text = said(model)
    assert "do not show that people differ" in text
    assert "Only 3 people" in text
    assert "too few answers yet" in text
    assert "would find" not in text
    for name in ("divisiveness", "axes", "segments", "segment_rankings", "reach"):
        with pytest.warns(druthers.DruthersWarning, match="assumptions"):
            getattr(model.explain, name)()
    with pytest.warns(druthers.DruthersWarning, match="assumptions"):
        model.chart("divisiveness")


@pytest.mark.parametrize("method", ["hierarchical", "vu"])
def test_only_people_who_differ_are_said_to(method):
    def doubt(answers=10, **tastes):
        answers = druthers.simulate(40, 6, answers, **tastes).answers
        return fit(answers, method=method).explain.doubt_of_differences

    assert doubt() == ""
    assert "do not show" in doubt(**ALIKE)
    assert "one answer from each" in doubt(answers=1)


def test_accuracy_stands_beside_that_of_guessing():
    text = said(fit(druthers.simulate(30, 5, 10, kind="ties", tie_width=3.0, **ALIKE).answers))
    assert "With three outcomes (either item, or a tie), guessing would get 33%, and always" in text
    assert "did not clearly do better" in text


def test_random_answers_on_sets_are_predicted_no_better_than_by_a_coin():
    good = druthers.simulate(40, 8, 10, kind="best-worst", mean_sd=1.5).answers
    bad = druthers.simulate(15, 8, 10, 1, kind="best-worst", mean_sd=0, **ALIKE).answers
    raters = fit(pd.concat([good, bad.assign(user="x" + bad["user"])])).explain.raters()
    attentive, random = raters.groupby(raters["user"].str.startswith("x"))["accuracy"].mean()
    assert random == pytest.approx(0.5, abs=0.07)
    assert attentive > 0.75


def test_a_bias_is_a_finding_only_far_from_zero():
    side = {"kind": "side", "name": "side", "estimate": 0.1, "low": 0.02, "high": 0.18}
    assert "none detected" in _in_words(side | {"sd": 0.05})
    assert "none detected" not in _in_words(side | {"sd": 0.03})


def test_orders_that_part_are_explained(capsys):
    table = fit(druthers.simulate(5, 2, 5).answers).ranking()
    for utility, noted in (([1.0, -1.0], False), ([-1.0, 1.0], True)):
        show_ranking(table.assign(utility=utility), Format.TABLE, 0.9)
        assert ("Ranks follow score" in capsys.readouterr().err) == noted


@pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
def test_a_tie_is_half_a_win_for_each_side():
    votes = pd.DataFrame({"a": "x", "b": "y", "outcome": ["a", "b", "tie"], "count": [4, 1, 5]})
    model = fit(votes.assign(count=100 * votes["count"]), max_passes=30)
    leads = [np.ptp(model.ranking(scale=scale)[scale]) for scale in ("elo", "jod")]
    assert leads == pytest.approx([400 * np.log10(65 / 35), ndtri(0.65) / ndtri(0.75)], rel=0.01)


@pytest.mark.parametrize("options", [{"mean_sd": 0.3}, {"kind": "ties", "side_bias": 0.5}])
def test_elo_is_that_of_a_bradley_terry_fit(options):
    votes = druthers.simulate(600, 6, 6, **options).answers
    a, b = (votes[side].str[4:].astype(int).to_numpy() for side in "ab")
    won = votes["outcome"].map({"a": 1.0, "tie": 0.5, "b": 0.0}).to_numpy(float)
    logits = minimize(
        lambda x: -np.mean(won * log_expit(x[a] - x[b]) + (1 - won) * log_expit(x[b] - x[a])),
        np.zeros(6),
    ).x
    elo = fit(votes).ranking(scale="elo").sort_values("item")["elo"].to_numpy()
    assert elo == pytest.approx(1000 + (logits - logits.mean()) * 400 / np.log(10), abs=20)
