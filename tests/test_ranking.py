from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr

import druthers
from druthers.analysis.insight.ranking import personal_rankings, population_ranking
from druthers.core.errors import InputError
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Population


def made_up(items, kinds=1, doubt=0.3, columns=None, seed=0):
    random = np.random.default_rng(seed)
    columns = items if columns is None else columns
    centres = random.normal(size=(kinds, 2))
    return Population(
        mean=random.normal(size=items),
        mean_root=doubt * random.normal(size=(items, columns)) / np.sqrt(max(columns, 1)),
        loadings=0.6 * random.normal(size=(items, 2)),
        residual=random.uniform(0.1, 0.5, items),
        dense=np.empty((0, 0)),
        centres=centres - centres.mean(axis=0),
        shares=np.full(kinds, 1 / kinds),
    )


def rank(population, level=0.9, logistic=False):
    posterior = SimpleNamespace(
        population=population, likelihood=Likelihood(logistic), anchored=None
    )
    return population_ranking(posterior, level, 0)


def dense_scores(population, mean, extra=0.0):
    """The definition, on every pair and every kind of person."""
    covariance = population.loadings @ population.loadings.T + np.diag(population.residual) + extra
    scale = np.sqrt(1 + np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance)
    means = mean + population.centres @ population.loadings.T
    wins = sum(
        share * ndtr(np.subtract.outer(line, line) / scale).sum(axis=1)
        for share, line in zip(population.shares, means, strict=True)
    )
    return 100 * (wins - 0.5) / (len(mean) - 1)


@pytest.mark.parametrize(
    ("items", "kinds", "tolerance"), [(2, 1, 1e-9), (12, 5, 1e-9), (12, 900, 0.2), (700, 9, 0.7)]
)
def test_scores_follow_the_definition(items, kinds, tolerance):
    population = made_up(items, kinds, columns=20)
    doubt = population.mean_root @ population.mean_root.T
    expected = dense_scores(population, population.mean, doubt)
    assert_allclose(rank(population)["score"], expected, atol=tolerance)


@pytest.mark.parametrize(("items", "kinds"), [(8, 4), (140, 1)])
def test_intervals_match_plain_monte_carlo(items, kinds):
    population = made_up(items, kinds)
    noise = np.random.default_rng(1).normal(size=(1500, items))
    means = population.mean + noise @ population.mean_root.T
    scores = np.array([dense_scores(population, mean) for mean in means])
    ranks = (-scores).argsort(axis=1).argsort(axis=1) + 1
    table = rank(population)
    inside = (table["score_low"].values <= scores) & (scores <= table["score_high"].values)
    assert inside.mean() == pytest.approx(0.9, abs=0.015)
    assert inside.mean(axis=0).min() > 0.83
    gaps = table[["rank_low", "rank_high"]].values.T - np.quantile(ranks, [0.05, 0.95], axis=0)
    assert np.abs(gaps).mean() < 0.2 + items / 100
    centred = means - means.mean(axis=1, keepdims=True)
    assert_allclose(table["utility_sd"], centred.std(axis=0), rtol=0.08)


@pytest.mark.parametrize("items", [4, 600])
def test_doubt_between_groups_widens_intervals_but_a_common_level_does_not(items):
    population = made_up(items, columns=0)
    level = rank(replace(population, mean_root=np.ones((items, 1))))
    groups = rank(replace(population, mean_root=np.resize([1.0, -1.0], (items, 1))))
    assert_allclose(level["score_low"], level["score_high"], atol=1e-9)
    assert (groups["score_high"] - groups["score_low"]).mean() > 25


def test_the_link_is_the_posteriors_own():
    population = replace(made_up(2, columns=0), loadings=np.zeros((2, 2)), residual=np.zeros(2))
    gap = population.mean[0] - population.mean[1]
    assert_allclose(rank(population, logistic=True)["score"], 100 * expit([gap, -gap]))


def test_a_person_is_scored_on_their_own_posterior():
    moments = np.array([[0.0, 1.0]]), np.diag([1.0, 0.0])[None]
    posterior = SimpleNamespace(
        utilities_of=lambda *_: moments, items=2, likelihood=Likelihood(), anchored=None
    )
    ((columns, *_),) = personal_rankings(posterior, np.array([3]))
    best = pd.Series({name: own[0, 1] for name, own in columns.items()})
    assert best["score"] == pytest.approx(100 * ndtr(1 / np.sqrt(2)))
    assert best["score_low"] == pytest.approx(100 * ndtr(1 - 1.645), abs=2)
    assert best[["rank", "rank_low", "rank_high", "utility"]].tolist() == [1, 1, 2, 0.5]


@pytest.mark.parametrize(("items", "spread"), [(5, 30.0), (90, 0.1), (450, 1.0), (600, 1.0)])
def test_a_persons_intervals_match_plain_draws_at_any_size(items, spread):
    random = np.random.default_rng(0)
    mean, root = spread * random.standard_normal(items), spread * random.normal(0, 0.3, (items, 4))
    posterior = SimpleNamespace(
        utilities_of=lambda *_: (mean[None], (root @ root.T)[None]),
        factored=lambda _: (mean, root),
        items=items, likelihood=Likelihood(), anchored=None,
    )  # fmt: skip
    ((columns, *_),) = personal_rankings(posterior, np.array([0]))
    drawn = mean + random.standard_normal((3000, 4)) @ root.T
    scores = 100 * (ndtr(drawn[:, :5, None] - drawn[:, None]).sum(axis=2) - 0.5) / (items - 1)
    ranks = (-drawn).argsort().argsort()[:, :5] + 1
    assert_allclose(columns["score"][0, :5], scores.mean(axis=0), atol=1)
    for name, plain in (("score", scores), ("rank", ranks)):
        low, high = np.quantile(plain, [0.05, 0.95], axis=0)
        found = np.array([columns[f"{name}_{end}"][0, :5] for end in ("low", "high")])
        assert np.abs(found - [low, high]).mean() < 0.05 * (high - low).mean()


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.permutations(range(7)), st.integers(0, 99), st.sampled_from([0.01, 1.0, 30.0]))
def test_renaming_items_changes_nothing_and_intervals_hold_their_point(order, seed, doubt):
    population = made_up(7, 3, doubt, seed=seed)
    per_item = ("mean", "mean_root", "loadings", "residual")
    renamed = replace(population, **{name: getattr(population, name)[order] for name in per_item})
    table = rank(population)
    assert_allclose(rank(renamed), table.iloc[order], atol=1e-4)
    assert sorted(table["rank"]) == list(range(1, 8))
    assert table.eval("0 <= score_low <= score <= score_high <= 100").all()
    assert table.eval("1 <= rank_low <= rank <= rank_high <= 7").all()


@pytest.mark.parametrize("level", [0, 1, 90, float("nan")])
def test_a_level_must_be_a_share(level):
    with pytest.raises(InputError, match="between 0 and 1"):
        rank(made_up(3), level)


def test_everyones_rankings_match_plain_draws_from_each_ones_posterior():
    answers = druthers.simulate(30, 8, 12).answers
    model = druthers.fit(answers[np.arange(360) % 12 <= np.arange(360) // 30], threads=1)
    tables = model.ranking(all_users=True).groupby("user")
    for user in ("u0", "u15", "u29"):  # who met from two of the items to all
        mean, covariance = model.posterior(user)
        table = tables.get_group(user).set_index("item").loc[mean.index]
        drawn = np.random.default_rng(0).multivariate_normal(mean, covariance, 20_000)
        scores = 100 * (ndtr(drawn[:, :, None] - drawn[:, None]).sum(axis=2) - 0.5) / 7
        ranks = (-drawn).argsort().argsort() + 1
        assert_allclose(table["score"], scores.mean(axis=0), atol=0.5)
        assert_allclose(
            table[["score_low", "score_high"]].T, np.quantile(scores, [0.05, 0.95], 0), atol=2
        )
        gaps = table[["rank_low", "rank_high"]].T.values - np.quantile(ranks, [0.05, 0.95], 0)
        assert np.abs(gaps).mean() < 0.15
