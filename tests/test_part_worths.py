"""The conjoint fit, against sampling, quadrature and known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import ndtr
from studies import MEAN, ROOT, attributes, coded, model_of, study

import druthers
from druthers.analysis.evaluation.choices import first_choice_chances
from druthers.core.answers import Sets
from druthers.core.coding import Coding
from druthers.core.features import Features
from druthers.core.posterior import NEW_PERSON
from druthers.core.profiles import Attribute, Profiles
from druthers.ep.choosing import choice_chances

ANSWERS, TRUTH = study(400)
#: Pairs of profiles that differ in the brand (twice), the size, the price, and being "none".
A, B = np.array([0, 8, 0, 0, 24]), np.array([16, 16, 4, 3, 1])
GAPS = coded(ANSWERS.profiles)[A] - coded(ANSWERS.profiles)[B]


@pytest.fixture(scope="module")
def posterior():
    return model_of(ANSWERS)._posterior


def at_prices(prices, direction=0):
    """One profile at each price, then a rival."""
    values = np.array([*((0, 0, price) for price in prices), (1, 0, 15)], float)
    return Profiles(attributes(direction), values, np.zeros(len(values), bool))


def against_rival(posterior, user, prices, direction=0):
    count = len(prices)
    item = np.column_stack([np.arange(count), np.full(count, count)]).ravel()
    about = posterior.about(at_prices(prices, direction))
    sets = Sets(np.full(count, user), 2 * np.arange(count + 1), item, 0 * item)
    return first_choice_chances(about, sets)[::2]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.floats(-3, 3), min_size=2, max_size=12))
def test_choice_chances_are_those_of_noisy_utilities(utilities):
    noise = np.random.default_rng(0).normal(0, 0.5**0.5, (100_000, len(utilities)))
    won = np.bincount((utilities + noise).argmax(axis=1), minlength=len(utilities))
    np.testing.assert_allclose(choice_chances(np.array(utilities)), won / len(noise), atol=0.006)


def test_a_choice_between_two_is_the_probit():
    lead = np.linspace(-4, 4, 17)
    chances = choice_chances(np.column_stack([lead, 0 * lead]))
    np.testing.assert_allclose(chances[:, 0], ndtr(lead), rtol=2e-3)


def test_the_population_is_recovered(posterior):
    population = posterior.population
    lead = population.mean[A] - population.mean[B]
    error = np.linalg.norm(population.mean_root[A] - population.mean_root[B], axis=1)
    assert (np.abs(lead - GAPS @ MEAN) < 3 * error).all()
    assert error.max() < 0.12
    spread = np.sqrt(population.personal_variance(A, B))
    np.testing.assert_allclose(spread, np.linalg.norm(GAPS @ ROOT, axis=1), rtol=0.25)


@pytest.mark.parametrize("user", [0, 7])
def test_a_person_matches_importance_sampling(posterior, user):
    prior, sets = posterior.prior, ANSWERS.of_users(np.array([user])).sets
    design = posterior.coding.weights(ANSWERS.profiles) @ posterior.coding.table
    draws = np.random.default_rng(0).standard_normal((40_000, len(prior.mean)))
    utilities = (prior.mean + draws @ prior.loadings.T) @ design.T
    weight = choice_chances(utilities[:, sets.item.reshape(-1, 4)])[:, :, 0].prod(axis=1)
    leads = utilities[:, A] - utilities[:, B]
    mean = np.average(leads, axis=0, weights=weight)
    deviation = np.sqrt(np.average((leads - mean) ** 2, axis=0, weights=weight))
    found, variance = posterior.differences(np.full(5, user), A, B)
    assert (np.abs(found - mean) < 0.15 * deviation).all()
    np.testing.assert_allclose(np.sqrt(variance), deviation, rtol=0.1)


def test_peoples_intervals_cover(posterior):
    users = np.arange(len(TRUTH))
    mean, variance = posterior.differences(users.repeat(5), *np.tile([A, B], len(users)))
    covered = np.abs(mean - (TRUTH @ GAPS.T).ravel()) < 1.645 * np.sqrt(variance)
    assert 0.86 < covered.mean() < 0.94


def test_first_choices_match_sampling_and_twins_share_their_chance(posterior):
    items = np.array([3, 9, 20, 24])
    mean, covariance = posterior.utilities(5, items)
    felt = np.random.default_rng(0).multivariate_normal(mean, covariance + np.eye(4) / 2, 200_000)
    expected = np.bincount(felt.argmax(axis=1)) / len(felt)
    chances = first_choice_chances(
        posterior, Sets(np.array([5]), np.array([0, 5]), items[[0, 1, 2, 3, 3]], np.zeros(5, int))
    )
    np.testing.assert_allclose(chances, [*expected[:3], *[expected[3] / 2] * 2], atol=0.006)


def test_a_number_bends_only_if_the_answers_do(posterior):
    def bend(posterior):
        worths = posterior.coding.worths(posterior.coefficients.mean)[posterior.coding.span(2)]
        return worths[2] - (worths[0] + worths[3]) / 2  # of 20, against 10 and 30

    prices = ANSWERS.profiles.values[:, 2]
    relabelled = np.where(prices == 20, 27, np.where(prices == 15, 20, prices))
    values = np.column_stack([ANSWERS.profiles.values[:, :2], relabelled])
    bent = model_of(replace(ANSWERS, profiles=replace(ANSWERS.profiles, values=values)))._posterior
    worths = bent.coding.worths(bent.coefficients.mean)[bent.coding.span(2)]
    assert abs(bend(posterior)) < 0.06
    assert worths[1] - (worths[0] + worths[3]) / 2 == pytest.approx(0.35, abs=0.12)


def test_a_stated_direction_holds_for_everyone(posterior):
    directed = model_of(study(400, direction=-1)[0])._posterior
    keenest, prices = int(TRUTH[:, 3].argmax()), [5, 10, 12, 15, 20, 25, 30, 60]
    assert np.diff(against_rival(posterior, keenest, prices)).max() > 0.01
    for user in (keenest, 0, NEW_PERSON):
        assert np.diff(against_rival(directed, user, prices, -1)).max() < 1e-6
    cheap = np.zeros(400, int)
    assert directed.differences(np.arange(400), cheap, cheap + 1)[0].min() >= 0


@pytest.mark.parametrize("direction", [-1, 1])
def test_moments_under_a_direction_are_those_of_the_draws(direction):
    coding, random = Coding.of(study(2, direction=direction)[0].profiles), np.random.default_rng(0)
    mean, root = random.normal(size=7) / 3, random.normal(size=(7, 7)) / 3
    draws = coding.worths(mean + random.standard_normal((100_000, 7)) @ root.T)
    assert (direction * np.diff(draws[:, coding.span(2)]) > -1e-12).all()
    np.testing.assert_allclose(coding.moments(mean, root)[0], draws.mean(axis=0), atol=0.01)


def test_a_direction_conditions_the_mean_as_rejecting_draws_would(posterior):
    free, random = posterior.coefficients, np.random.default_rng(0)
    steps = Coding.of(study(2, direction=-1)[0].profiles).directed_steps()
    free = replace(free, mean=free.mean - np.linalg.lstsq(steps, steps @ free.mean)[0])  # flat
    draws = (
        free.mean + random.standard_normal((200_000, free.mean_root.shape[1])) @ free.mean_root.T
    )
    draws, found = draws[(draws @ steps.T > 0).all(axis=1)], free.given(steps)
    np.testing.assert_allclose((found.mean - draws.mean(axis=0)) / draws.std(axis=0), 0, atol=0.25)
    np.testing.assert_allclose(np.linalg.norm(found.mean_root, axis=1), draws.std(axis=0), rtol=0.2)


def test_a_direction_does_not_steepen_the_average_slope():
    def slope(direction):
        answers, _ = study(300, direction=direction, shift=np.array([0, 0, 0, 0.35, 0]))
        return np.ptp(model_of(answers).explain.part_worths()["part_worth"][5:9])

    assert slope(-1) == pytest.approx(slope(0), rel=0.06)  # a quarter of people like a high price


def test_the_unit_of_a_number_and_the_order_of_levels_change_nothing(posterior):
    values = ANSWERS.profiles.values * [-1, 1, 1e6] + [2, 0, 5e8]
    other = model_of(replace(ANSWERS, profiles=replace(ANSWERS.profiles, values=values)))._posterior
    users = np.arange(5)
    np.testing.assert_allclose(
        other.differences(users, A, B), posterior.differences(users, A, B), atol=1e-6
    )


def test_features_place_someone_who_has_not_answered():
    keen = np.arange(200) % 2
    answers, _ = study(200, shift=np.outer(2 * keen - 1, [1, 0, 0, 0, 0]))
    answers = answers.including(users=pd.Index(["new 0", "new 1"]))
    features = Features(answers.users, ("keen",), np.append(keen, [0.0, 1.0])[:, None])
    posterior = model_of(answers, user_features=features)._posterior
    leads = posterior.differences(np.array([200, 201]), A[[0, 0]], B[[0, 0]])[0]
    np.testing.assert_allclose(leads, [MEAN[0] - 1, MEAN[0] + 1], atol=0.35)
    assert posterior.population.personal_variance(A[:1], B[:1]) == pytest.approx(1.49, rel=0.35)


def test_folding_in_gives_what_the_fit_would(posterior):
    hidden = ANSWERS.sets.user == 3
    before = model_of(ANSWERS.take(np.zeros(0, bool), ~hidden))._posterior
    users = np.full(5, 3)
    after = before.folded(ANSWERS, np.array([3])).differences(users, A, B)
    np.testing.assert_allclose(after, posterior.differences(users, A, B), atol=0.05)
    assert np.abs(before.differences(users, A, B)[0] - after[0]).max() > 0.3


def test_threads_do_not_change_the_result(monkeypatch):
    from druthers.core.problem import Problem
    from druthers.model.fit import fit

    monkeypatch.setattr("druthers.ep.shards._SHARD_COST", 1e6)
    none = np.empty((25, 0)), np.empty((400, 0))
    one, four = (fit(Problem(ANSWERS, *none, threads=n)).posterior for n in (1, 4))
    np.testing.assert_array_equal(one.coefficients.root, four.coefficients.root)


def test_pooling_gives_everyone_the_same_and_other_methods_refuse():
    pooled = model_of(ANSWERS, "pooled")._posterior
    leads = pooled.differences(np.arange(400), np.zeros(400, int), np.full(400, 16))[0]
    assert np.ptp(leads) < 1e-3 < 0.3 < leads[0]
    with pytest.raises(druthers.InputError, match="gpvu cannot fit a conjoint"):
        model_of(ANSWERS, "gpvu")


def test_labels_tell_profiles_apart():
    both = Attribute("x", ("a", "a, y=b")), Attribute("y", ("b",))
    values = np.array([[0, 0], [1, np.nan], [np.nan, np.nan], [np.nan, np.nan]])
    labels = Profiles(both, values, np.arange(4) == 3).labels()
    assert list(labels) == ["x=a, y=b", 'x="a, y=b"', "no attributes", "none"]
