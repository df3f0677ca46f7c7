"""Ties between two profiles, from the file to the fit and on."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import ndtr
from test_conjoint_reading import read, remedies

import druthers

WIDTH, WORTH = 0.6, 0.8  # of a tie; and of a step in size, which a step in fee takes away


def simulated(people=60, questions=10):
    random, size = np.random.default_rng(0), people * questions
    table = pd.DataFrame(
        random.integers(1, 4, (size, 4)), columns=["size1", "fee1", "size2", "fee2"]
    )
    lead = WORTH * table.eval("size1 - fee1 - size2 + fee2") + random.standard_normal(size)
    choice = np.select([lead > WIDTH, lead < -WIDTH], ["1", "2"], "tie")
    table = table.assign(user=[f"u{row // questions:02}" for row in range(size)], choice=choice)
    return table.query("size1 != size2 or fee1 != fee2").reset_index(drop=True)


TABLE = simulated()
IS_TIE = TABLE["choice"] == "tie"
LONG = pd.wide_to_long(
    TABLE.reset_index(names="task"), ["size", "fee"], "task", "alt"
).reset_index()
OFFERS = pd.DataFrame({"user": "u00", "size": [3, 1], "fee": [2, 2]})


def fit(table):
    return druthers.fit(table, threads=1)


@pytest.fixture(scope="module")
def model():
    return fit(TABLE)


def test_a_tie_is_read_however_it_is_written():
    worded = TABLE.replace("tie", "No preference")
    as_none, as_tie, as_skipped = remedies(worded)
    assert read(worded, **as_none).answers.profiles.is_none.any()
    assert len(read(worded, **as_skipped).answers) == (~IS_TIE).sum()
    marks = LONG.assign(choice=1 * (LONG["choice"] == LONG["alt"].astype(str)))
    third = TABLE[["user"]].assign(task=TABLE.index, alt="No preference", choice=1 * IS_TIE)
    listed = pd.concat([marks, third])
    for table, options in [
        (worded, as_tie),
        (LONG, {}),
        (marks, remedies(marks)[1]),
        (listed, remedies(listed)[1]),
    ]:
        answers = read(table, **options).answers
        assert answers.pairs.outcome.tolist() == [0] * IS_TIE.sum()
        assert np.diff(answers.sets.start).tolist() == [2] * (~IS_TIE).sum()
        assert not answers.profiles.is_none.any()


def test_a_tie_among_three_is_refused():
    with pytest.raises(druthers.InputError, match="a tie needs exactly two profiles"):
        read(TABLE.assign(size3=1, fee3=4))


def test_the_width_and_the_part_worths_are_those_of_an_ordered_probit():
    gaps = np.array([TABLE.eval("size1 - size2"), TABLE.eval("fee1 - fee2")])
    outcome = TABLE["choice"].map({"2": 0, "tie": 1, "1": 2}).to_numpy()

    def nats(x):
        edges, lead = np.array([-np.inf, -x[0], x[0], np.inf]), x[1:] @ gaps
        return -np.log(ndtr(edges[outcome + 1] - lead) - ndtr(edges[outcome] - lead)).sum()

    width, of_size, _ = minimize(nats, [WIDTH, WORTH, -WORTH]).x
    model = druthers.fit(TABLE, method="pooled", threads=1)
    assert model._posterior.likelihood.thresholds == pytest.approx([width], abs=0.02)
    worths = model.explain.part_worths().query("attribute == 'size'")["part_worth"]
    assert np.ptp(worths) == pytest.approx(2 * of_size, abs=0.04)


def test_ties_are_saved_and_scored(model, tmp_path):
    for with_answers in (True, False):
        model.save(path := tmp_path / f"{with_answers}.druthers", with_answers=with_answers)
        loaded = druthers.load(path)
        asked = OFFERS if with_answers else OFFERS.assign(user="new")
        assert_allclose(loaded.predict(asked)["p"], model.predict(asked)["p"], atol=1e-5)
        scores = loaded.evaluate(TABLE)
        assert (scores.answers, scores.ties_left_out) == (len(TABLE), 0)
    # The three outcomes of one question, each scored alone, have chances that add up to 1.
    losses = [model.evaluate(TABLE[:1].assign(choice=said)).log_loss for said in ("1", "2", "tie")]
    assert np.exp(-np.array(losses)).sum() == pytest.approx(1.0)


@pytest.mark.parametrize("later", [IS_TIE, ~IS_TIE & (TABLE["user"] == "u00")])
def test_an_update_with_the_first_ties_or_with_none_is_one_fit_to_all(model, later):
    updated = fit(TABLE[~later]).update(TABLE[later], threads=1)
    assert_allclose(updated.predict(OFFERS)["p"], model.predict(OFFERS)["p"], atol=0.01)
