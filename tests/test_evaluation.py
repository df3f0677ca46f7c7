import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtr

from druthers.analysis.evaluation.metrics import score_pairs
from druthers.analysis.evaluation.simulation import simulate
from druthers.analysis.evaluation.splits import folds, holdout
from druthers.core.answers import Answers, Pairs
from druthers.core.errors import InputError
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Population
from druthers.model.tastes.nobody import SharedPosterior


def certain(utility, thresholds=()):
    population = Population.of_one_kind(np.asarray(utility, float))
    return SharedPosterior(population, Likelihood(thresholds=np.array(thresholds)))


def test_counts_weigh_answers_and_ties_need_a_width():
    pairs = Pairs.of(0, [0, 0, 0], [1, 1, 1], outcome=[1, -1, 0], count=[3, 1, 2], offers_tie=True)
    result = score_pairs(certain([1, 0]), pairs)
    assert (result.answers, result.ties_left_out, result.error) == (4, 2, 0.25)
    assert result.log_loss_bits == pytest.approx(-(3 * np.log2(ndtr(1)) + np.log2(ndtr(-1))) / 4)
    assert result.calibration_error == pytest.approx(ndtr(1) - 0.75)
    with pytest.raises(InputError, match="all are ties"):
        score_pairs(certain([1, 0]), pairs.take(pairs.outcome == 0))


def test_three_outcomes_only_where_a_tie_was_offered():
    pairs = Pairs.of(0, [0, 0, 0], [1, 1, 1], outcome=[0, -1, 1], offers_tie=[True, True, False])
    chances = [ndtr(-0.5) - ndtr(-1.5), ndtr(-1.5), ndtr(1)]
    result = score_pairs(certain([1, 0], [0.5]), pairs)
    assert result.log_loss == pytest.approx(-np.log(chances).mean())
    assert result.error == pytest.approx(2 / 3)


def test_a_coin_toss_is_half_wrong_and_a_false_certainty_is_finite():
    assert score_pairs(certain([0, 0]), Pairs.of(0, [0], [1])).error == 0.5
    assert 100 < score_pairs(certain([0, 99]), Pairs.of(0, [0], [1])).log_loss < np.inf


def test_the_truth_is_calibrated_and_overconfidence_shows():
    random = np.random.default_rng(0)
    utility, (a, b) = random.normal(size=30), random.integers(30, size=(2, 40_000))
    pairs = Pairs.of(0, a, b, np.sign(utility[a] - utility[b] + random.normal(size=len(a))))
    assert score_pairs(certain(utility), pairs).calibration_error < 0.01
    assert score_pairs(certain(3 * utility), pairs).calibration_error > 0.08


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.lists(st.integers(0, 12), max_size=8), st.integers(0, 99))
def test_splits_share_out_each_persons_answers(sizes, seed):
    sizes = np.array([5, *sizes])
    user = np.repeat(np.arange(len(sizes)), sizes)
    serial = np.arange(len(user))
    users, items = (pd.RangeIndex(size).astype(str) for size in (len(sizes), len(user) + 1))
    answers = Answers.of(users, items, Pairs.of(user, serial, serial + 1))

    splits = list(folds(answers, 3, seed))
    assert sorted(np.concatenate([held.pairs.a for _, held in splits])) == list(serial)
    for kept, held in splits:
        assert sorted([*kept.pairs.a, *held.pairs.a]) == list(serial)
        assert (np.abs(held.per_user() - sizes / 3) < 1).all()

    kept, held = holdout(answers, 0.4, seed)
    assert sorted([*kept.pairs.a, *held.pairs.a]) == list(serial)
    assert (np.abs(held.per_user() - 0.4 * sizes) < 1).all()
    assert (kept.per_user()[sizes > 0] > 0).all()
    assert list(holdout(answers, 0.4, seed)[1].pairs.a) == list(held.pairs.a)


def test_simulated_answers_follow_the_truth():
    simulation = simulate(20_000, 5, 4, seed=1)
    answers, truth = simulation.answers, simulation.truth.set_index("item")
    a_won = answers["outcome"] == "a"
    wins = answers["a"].where(a_won, answers["b"]).value_counts()
    shown = pd.concat([answers["a"], answers["b"]]).value_counts()
    assert_allclose(100 * (wins / shown)[truth.index], truth["score"], atol=1.2)
    assert_allclose(simulation.utilities.mean(), truth["utility"], atol=0.05)

    utility = simulation.utilities.stack()
    a, b = (utility[pd.MultiIndex.from_frame(answers[["user", side]])].values for side in "ab")
    assert ((a > b) == a_won).mean() == pytest.approx(ndtr(np.abs(a - b)).mean(), abs=0.005)


def test_personal_parts_are_independent_with_the_spread_asked_for():
    utilities = simulate(20_000, 4, 1, factors=0, personal_sd=2.0).utilities
    assert_allclose(utilities.cov(), 4 * np.eye(4), atol=0.15)


def test_a_simulation_is_seeded_and_never_needs_users_times_items():
    first, again, other = (simulate(30_000, 100_000, 1, seed).answers for seed in (1, 1, 2))
    assert first.equals(again) and not first.equals(other)
    assert (first["a"] != first["b"]).all()


@pytest.mark.parametrize("shape", [(0, 5, 5), (5, 1, 5), (5, 5, 0), (10**6, 5, 10**6)])
def test_impossible_shapes_are_refused(shape):
    with pytest.raises(InputError):
        simulate(*shape)
