"""The default method against simulations with known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

from druthers.core.answers import Answers, Pairs
from druthers.core.linalg import FEW_ITEMS
from druthers.core.posterior import NEW_PERSON
from druthers.core.problem import Problem
from druthers.data.sides import with_trusted_sides
from druthers.ep import posterior as personal
from druthers.model import learner, uncertainty
from druthers.model.fit import fit as hierarchical
from druthers.model.fit import fit_pooled as pooled


def ask(utilities, each, random, shown=None, tie=0.0, side=0.0, effect=None):
    users, items = utilities.shape
    shown = shown or items
    user = np.repeat(np.arange(users), each)
    a = random.integers(shown, size=len(user))
    b = (a + random.integers(1, shown, size=len(user))) % shown
    lead = utilities[user, a] - utilities[user, b] + random.normal(size=len(user)) + side
    covariates = None
    if effect is not None:  # it goes with the items, as the length of a reply does
        length = random.normal(size=items)
        covariates = 100 * (length[a] - length[b] + random.normal(size=len(user)))[:, None]
        lead += effect * covariates[:, 0]
    outcome = np.sign(lead) * (np.abs(lead) > tie)
    pairs = Pairs.of(user, a, b, outcome, 1, tie > 0, side != 0, covariates)
    return Answers.of(pd.RangeIndex(users), pd.RangeIndex(items), pairs)


def fit(answers, items=None, users=None, method=hierarchical, **options):
    items = np.empty((len(answers.items), 0)) if items is None else items
    users = np.empty((len(answers.users), 0)) if users is None else users
    return method(Problem(answers, items, users, **options))


def crowd(random, users, items, personal_sd=0.4):
    mean, loadings = random.normal(size=items), 0.7 * random.normal(size=(items, 2))
    shared = mean + random.normal(size=(users, 2)) @ loadings.T
    return mean, loadings, shared + personal_sd * random.normal(size=(users, items))


def centred(matrix):
    matrix = matrix - matrix.mean(axis=0)
    return matrix - matrix.mean(axis=1, keepdims=True)


def test_recovers_the_mean_and_covariance_and_is_calibrated():
    random = np.random.default_rng(0)
    mean, loadings, utilities = crowd(random, 800, 12)
    result = fit(ask(utilities, 25, random))
    assert result.converged
    fitted, covariance = result.posterior.utilities(NEW_PERSON, np.arange(12))
    assert np.abs(fitted - fitted.mean() - mean + mean.mean()).max() < 0.25
    truth = centred(loadings @ loadings.T + 0.16 * np.eye(12))
    assert np.linalg.norm(centred(covariance) - truth) < 0.2 * np.linalg.norm(truth)
    test = ask(utilities, 5, random).pairs
    gap, variance = result.posterior.differences(test.user, test.a, test.b)
    error = utilities[test.user, test.a] - utilities[test.user, test.b] - gap
    assert 0.9 < np.std(error / np.sqrt(variance)) < 1.1


def test_the_scale_does_not_drift_when_people_seldom_meet_an_item_twice():
    random = np.random.default_rng(0)
    truth = random.normal(0.0, 2.0, 100)
    answers = ask(truth + random.normal(0.0, 0.5, (200, 100)), 20, random)
    population = fit(answers).posterior.population
    assert population.mean.std() == pytest.approx(truth.std(), rel=0.25)
    assert population.residual.mean() < 0.75  # the truth is 0.25


def test_the_evidence_of_heavy_voters_who_differ_is_above_pooleds():
    random = np.random.default_rng(0)
    answers = ask(crowd(random, 12, 60)[2], 600, random)
    assert fit(answers).log_evidence > fit(answers, method=pooled).log_evidence + 500


def test_useful_features_predict_unseen_items_and_people_and_useless_ones_do_no_harm():
    random = np.random.default_rng(1)
    items, users = random.normal(size=(40, 4)), random.normal(size=(220, 3))
    utilities = 1.5 * np.sin(items[:, 0]) + np.outer(users[:, 0], items[:, 1])
    answers = ask(utilities[:200], 20, random, shown=32).including(users=pd.RangeIndex(220))
    posterior = fit(answers, items, users).posterior
    unseen = np.array([posterior.utilities(user, np.arange(32, 40))[0] for user in range(200, 220)])
    truth = utilities[200:, 32:]
    unseen, truth = (part - part.mean(axis=1, keepdims=True) for part in (unseen, truth))
    assert np.corrcoef(unseen.ravel(), truth.ravel())[0, 1] > 0.85

    test = ask(utilities[:200], 20, random, shown=32).pairs
    losses = []
    for features in ((), (random.normal(size=(40, 4)), random.normal(size=(220, 3)))):
        gap, variance = fit(answers, *features).posterior.differences(test.user, test.a, test.b)
        losses.append(-np.log(ndtr(test.outcome * gap / np.sqrt(1 + variance))).mean())
    assert losses[1] < losses[0] + 0.01


@pytest.mark.parametrize(("method", "users", "each"), [(hierarchical, 150, 30), (pooled, 1, 4000)])
def test_tie_width_side_bias_and_covariate_effects_are_recovered(method, users, each):
    random = np.random.default_rng(2)
    answers = ask(crowd(random, users, 10)[2], each, random, tie=0.5, side=0.3, effect=0.004)
    likelihood = fit(answers, method=method).posterior.likelihood
    assert np.abs(likelihood.thresholds - 0.5) < 4 * likelihood.threshold_deviations < 0.2
    assert (np.abs(likelihood.effects - [0.004, 0.3]) < 4 * likelihood.effect_deviations).all()
    assert (likelihood.effect_deviations < [0.0005, 0.05]).all()


def test_sides_are_dropped_only_where_they_were_not_randomised():
    random = np.random.default_rng(3)
    answers = ask(crowd(random, 30, 8)[2], 20, random, side=0.3)
    assert with_trusted_sides(answers) == (answers, None)
    pairs = answers.pairs
    in_order = replace(pairs, a=np.minimum(pairs.a, pairs.b), b=np.maximum(pairs.a, pairs.b))
    for fixed in (in_order, replace(pairs, outcome=np.ones_like(pairs.outcome))):
        kept, warning = with_trusted_sides(replace(answers, pairs=fixed))
        assert "left out" in warning
        assert not kept.pairs.sided.any()


def test_one_heavy_voter_does_not_outvote_twenty():
    user, count = np.arange(21), np.append(1000, np.ones(20))
    pairs = Pairs.of(user, np.zeros(21), np.ones(21), np.where(user == 0, 1, -1), count)
    mean = fit(Answers.of(pd.RangeIndex(21), pd.RangeIndex(2), pairs)).posterior.population.mean
    assert mean[1] > mean[0]


def test_a_weight_of_two_counts_as_two_people():
    random = np.random.default_rng(4)
    answers = ask(crowd(random, 40, 6)[2], 12, random)
    weighted = fit(replace(answers, weight=np.repeat([2.0, 1.0], 20)))
    pairs = answers.pairs.take(np.concatenate([np.arange(480), np.arange(240)]))
    pairs = replace(pairs, user=pairs.user + 40 * (np.arange(720) >= 480))
    doubled = fit(Answers.of(pd.RangeIndex(60), answers.items, pairs))
    means = [result.posterior.population.mean for result in (weighted, doubled)]
    np.testing.assert_allclose(*means, atol=0.05)


@pytest.mark.parametrize("method", [hierarchical, pooled])
def test_draws_for_many_items_match_the_exact_intervals_for_few(method, monkeypatch):
    random = np.random.default_rng(5)
    answers = ask(crowd(random, 120, 20)[2], 15, random, shown=10)
    pairs, later = answers.pairs, answers.pairs.user % 2 * 10  # two groups that never meet
    answers = replace(answers, pairs=replace(pairs, a=pairs.a + later, b=pairs.b + later))
    deviations = []
    for few in (FEW_ITEMS, 0):
        for module in (learner, uncertainty):
            monkeypatch.setattr(module, "FEW_ITEMS", few)
        monkeypatch.setattr(personal, "FEW_ITEMS", few)
        root = fit(answers, method=method).posterior.population.mean_root
        within, across = root[:9] - root[1:10], root[:10].mean(axis=0) - root[10:].mean(axis=0)
        deviations.append([np.linalg.norm(within) / 3, np.linalg.norm(across)])
    np.testing.assert_allclose(*deviations, rtol=0.3)


def test_differences_agree_with_each_persons_covariance():
    random = np.random.default_rng(6)
    posterior = fit(ask(crowd(random, 30, 15)[2], 6, random), random.normal(size=(15, 2))).posterior
    a, b = np.triu_indices(15, 1)
    for user in (NEW_PERSON, 0, 17):
        mean, covariance = posterior.utilities(user, np.arange(15))
        gap, variance = posterior.differences(np.full(len(a), user), a, b)
        np.testing.assert_allclose(gap, mean[a] - mean[b], atol=1e-9)
        np.testing.assert_allclose(
            variance, covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
        )
