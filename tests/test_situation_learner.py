"""The learner for contexts, clusters and time, against a dense oracle and against known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arenas import arena
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import dense_situations

from druthers.core.answers import GRADES, Answers, Pairs
from druthers.core.situations import NEW_LEVEL, Circumstance
from druthers.data.merge import with_pairs
from druthers.model.constants import DEFAULTS
from druthers.model.fit import fit
from druthers.model.situations import effects, summary
from druthers.model.situations.priors import Drifting, Independent, Stretched
from druthers.core.problem import Problem

ROLES = {"category": "context", "prompt": "cluster", "date": "time"}
#: Without the parts that are not a Gaussian process of the oracle's kind.
LINEAR = replace(DEFAULTS, sharpness_variance=1e-7, context_width=1e-3, newcomer_variance=1e-7)


def indexed(votes, sided=False):
    items = pd.Index(sorted({*votes.a, *votes.b}))
    user, users = pd.factorize(votes.get("user", pd.Series("", votes.index)), sort=True)
    circumstances, columns = [], []
    for name in (name for name in ROLES if name in votes):
        codes, levels = pd.factorize(votes[name], sort=True)
        if name == "date":
            codes, levels = (votes.date - votes.date.min()).dt.days, levels[:0]
        circumstances.append(Circumstance(name, ROLES[name], levels))
        columns.append(np.asarray(codes, float))
    a, b, outcome = (
        items.get_indexer(votes.a),
        items.get_indexer(votes.b),
        votes.outcome.map(GRADES),
    )
    pairs = Pairs.of(
        user, a, b, outcome, 1, (outcome == 0).any(), sided, None, np.column_stack(columns)
    )
    return replace(Answers.of(users, items, pairs), circumstances=tuple(circumstances))


def fitted(answers, constants=DEFAULTS, item_features=None, **options):
    none = np.empty((len(answers.items), 0)) if item_features is None else item_features
    return fit(
        Problem(answers, none, np.empty((len(answers.users), 0)), **options), None, constants
    )


def as_table(pairs):
    """The winner first."""
    a, b = np.where(pairs.outcome > 0, [pairs.a, pairs.b], [pairs.b, pairs.a])
    return {"a": a, "b": b, **dict(zip(ROLES.values(), pairs.situation.T, strict=True))}


def centred(population):
    root = population.mean_root - population.mean_root.mean(axis=0)
    return population.mean - population.mean.mean(), np.linalg.norm(root, axis=1)


@pytest.fixture(scope="module")
def small():
    made = arena(400, 8, 1, contexts=3, deviation=0.35, days=15, drift=0.4, memory=6, prompts=20)
    answers = indexed(made.votes)
    found = fitted(answers, LINEAR)
    learned = {name: np.exp(own) for name, own in found.posterior.field.log_scales.items()}
    scales = {name.rstrip("0"): own[0] for name, own in learned.items()}
    scales |= {f"{path} time": learned[path][1] for path in ("drift", "form")}
    return answers, found, scales


def test_leads_are_those_of_a_dense_gaussian_process(small):
    answers, found, scales = small
    random = np.random.default_rng(0)
    a = random.integers(9, size=300)  # the ninth is a newcomer
    contexts, clusters = random.choice([0, 1, 2, NEW_LEVEL], 300), np.full(300, NEW_LEVEL)
    situation = np.column_stack([contexts, clusters, random.uniform(-3, 30, 300)])
    asked = Pairs.of(0, a, (a + random.integers(1, 9, 300)) % 9, situation=situation)
    field = found.posterior.field
    certain = {name: own[:, : -field.scale_columns] for name, own in field.tables.items()}
    mean, variance = replace(
        field, tables=field.tables | certain | {"cluster": field.tables["cluster"]}
    ).leads(asked)
    expected = dense_situations.fit(as_table(answers.pairs), scales)[1](as_table(asked))
    assert_allclose(mean, expected[0], atol=0.04)
    assert_allclose(1 + variance, expected[1], rtol=0.02)


def test_a_known_cluster_sharpens_the_forecast(small):
    answers, found, scales = small
    asked = replace(answers.pairs, outcome=np.ones(400, np.int8))
    mean, variance = found.posterior.leads(asked)
    expected = dense_situations.fit(as_table(answers.pairs), scales)[1](as_table(asked))
    assert np.corrcoef(mean, expected[0])[0, 1] > 0.99
    assert np.mean(1 + variance) == pytest.approx(expected[1].mean(), rel=0.1)


def test_the_scales_are_at_the_peak_of_the_dense_evidence(small):
    answers, found, scales = small
    votes, usual = as_table(answers.pairs), DEFAULTS.situation_variance
    centres = {"steady": DEFAULTS.steady_variance, "drift time": 14 * DEFAULTS.drift_memory}
    peak = dense_situations.fit(votes, scales)[0]
    assert found.log_evidence == pytest.approx(peak, abs=12)
    for name in ("steady", "context", "cluster", "drift", "drift time"):
        strays = np.log(scales[name] / centres.get(name, usual)) + np.array([-0.3, 0.0, 0.3])
        less, more = (
            dense_situations.fit(votes, scales | {name: scales[name] * np.exp(step)})[0]
            for step in (-0.3, 0.3)
        )
        height = np.array([less, peak, more]) - 0.5 * (strays / DEFAULTS.situation_width) ** 2
        slope, curvature = (height[2] - height[0]) / 0.6, -np.diff(height, 2)[0] / 0.09
        assert abs(slope) < 0.6 * np.sqrt(curvature), name  # within so many posterior deviations


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(2, 9), st.sampled_from(["alone", "stretched", "paths"]))
def test_each_prior_is_its_dense_covariance(seed, size, kind):
    random, same = np.random.default_rng(seed), np.eye(size)
    axes, times = (
        np.linalg.qr(random.normal(size=(size, 2)))[0],
        random.uniform(0.1, 2, size).cumsum(),
    )
    path = np.sort(random.integers(3, size=size))
    gaps = np.where(np.diff(path, prepend=-1) > 0, np.inf, np.diff(times, prepend=0))

    def both(scales):
        first, second = np.exp(scales)
        if kind == "alone":
            return Independent(first * times), np.diag(first * times)
        if kind == "stretched":
            along = second * np.array([[1.0, 0.5], [0.5, 3.0]])
            return Stretched(first, axes, [along], True), first * same + axes @ along @ axes.T
        likeness = np.exp(-np.abs(np.subtract.outer(times, times)) / second)
        return Drifting(first, second, gaps), first * likeness * np.equal.outer(path, path)

    scales, curvature = random.normal(size=2), random.uniform(0, 5, size)
    prior, covariance = both(scales)
    precision, after = np.linalg.inv(covariance), prior.given(curvature)
    assert_allclose(prior.precision_times(same), precision, atol=1e-8)
    assert_allclose(prior.coloured(same) @ prior.coloured(same).T, precision, atol=1e-8)
    assert_allclose(after.solve(same), np.linalg.inv(precision + np.diag(curvature)), atol=1e-9)
    assert_allclose(after.variance(), after.solve(same).diagonal())
    assert after.log_volume == pytest.approx(np.linalg.slogdet(same + covariance * curvature)[1])
    for change, nudge in zip(prior.changes(same), 1e-5 * np.eye(2), strict=False):
        assert_allclose(
            change, (both(scales + nudge)[1] - both(scales - nudge)[1]) / 2e-5, atol=1e-5
        )


def test_intervals_allow_for_prompts():
    errors = []
    for seed in range(25):
        made = arena(800, 8, seed, prompts=12, prompt_share=0.5)
        mean, deviation = centred(fitted(indexed(made.votes)).posterior.population)
        errors.append((mean - made.board()) / deviation)
    assert 0.85 < np.std(errors) < 1.2


@pytest.mark.parametrize(("bias", "sharpness", "narrowing"), [(0.1, 1.5, 0.8), (0.0, 0.0, 1.1)])
def test_a_judge_helps_as_far_as_it_agrees(bias, sharpness, narrowing):
    errors, widths = [], []
    for seed in range(12):
        made = arena(
            3200,
            12,
            seed,
            contexts=2,
            deviation=[0, bias],
            shares=[1, 15],
            sharpness=[1, sharpness],
        )
        answers = indexed(made.votes)
        mean, deviation = centred(fitted(answers).posterior.within(np.zeros(1)).population)
        alone = replace(
            answers, pairs=answers.pairs.take(answers.pairs.situation[:, 0] == 0), circumstances=()
        )
        errors.append((mean - made.board(0)) / deviation)
        widths.append(deviation / centred(fitted(alone).posterior.population)[1])
    assert 0.6 < np.std(errors) < 1.25 and np.mean(widths) < narrowing


def test_everything_at_once_finds_the_truth():
    made = arena(
        6000, 10, 2, contexts=3, days=200, drift=0.3, prompts=60, voters=60, side=0.2, tie_width=0.3
    )
    found = fitted(indexed(made.votes, sided=True))
    posterior, field = found.posterior, found.posterior.field
    assert found.converged
    assert posterior.likelihood.thresholds / field.unit == pytest.approx([0.3], abs=0.03)
    assert posterior.likelihood.effects / field.unit == pytest.approx([0.2], abs=0.04)
    assert 2 * field.variance_of("cluster") == pytest.approx(0.4, abs=0.08)
    assert 1 - field.unit**-2 == pytest.approx(0.2, abs=0.06)  # the voters' share of the noise
    errors = []
    for context, day in [(0, 20), (1, 100), (2, 199)]:
        mean, deviation = centred(posterior.within(np.array([context, np.nan, day])).population)
        errors.append((mean - field.unit * made.board(context, day)) / deviation)
    assert 0.6 < np.std(errors) < 1.4


def test_a_known_voter_is_predicted_better_than_a_stranger():
    answers = indexed(arena(4000, 8, contexts=3, deviation=0.4, voters=60, taste_share=0.5).votes)
    is_held = np.arange(4000) % 4 == 0
    posterior = fitted(replace(answers, pairs=answers.pairs.take(~is_held))).posterior
    held = answers.pairs.take(is_held)
    known, stranger = (
        posterior.leads(own)[0] for own in (held, replace(held, user=held.user * 0 - 1))
    )
    assert np.mean(known * held.outcome > 0) > np.mean(stranger * held.outcome > 0) + 0.05


def test_features_place_an_item_that_has_no_answers():
    made = arena(3000, 30, contexts=2)
    answers, board = indexed(made.votes), made.board().to_numpy()
    best = np.argsort(board)[-3]
    without = answers.pairs.take((answers.pairs.a != best) & (answers.pairs.b != best))
    features = ((board - board.mean()) / board.std())[:, None]
    mean, _ = centred(
        fitted(replace(answers, pairs=without), item_features=features).posterior.population
    )
    assert mean[best] == pytest.approx(board[best], abs=0.3) and board[best] > 0.4


def test_newcomers_who_start_low_are_expected_to():
    made = arena(6000, 60, 3, days=100, drift=0.05, spread=0.6)
    weak, votes = made.board().nsmallest(25).index, made.votes
    votes = votes[(votes.index > 3000) | ~(votes.a.isin(weak) | votes.b.isin(weak))]
    worths = fitted(indexed(votes)).posterior.standings.worths(np.arange(61), np.full(1, np.nan))
    assert worths.mean[60] < worths.mean[:60].mean() - 0.3


@pytest.mark.parametrize(("votes", "all_kept"), [(4000, 10**6), (12_000, 1000)])
def test_folding_in_gives_what_a_refit_gives(monkeypatch, votes, all_kept):
    monkeypatch.setattr(summary, "_ALL_KEPT", all_kept)
    shared = {"prompts": votes // 3, "voters": votes // 4}
    made = arena(votes, 12, 4, contexts=2, days=15, drift=0.3, memory=5, **shared)
    answers = indexed(made.votes)
    is_new = answers.pairs.situation[:, 2] == 14
    old, new = replace(answers, pairs=answers.pairs.take(~is_new)), answers.pairs.take(is_new)
    before = fitted(old).posterior
    assert (before.kept.summary.copies > 0).mean() < (0.5 if all_kept == 1000 else 1.1)
    after = before.folded(with_pairs(old, new), np.unique(new.user).astype(np.int64))
    stale, folded, whole = (
        centred(own.population) for own in (before, after, fitted(answers).posterior)
    )
    assert np.std(folded[0] - whole[0]) < 0.25 * np.std(stale[0] - whole[0])
    assert folded[1].mean() == pytest.approx(whole[1].mean(), rel=0.2)


def test_draws_are_as_wide_as_the_exact_covariance_across_a_weak_link(monkeypatch):
    leagues = [arena(3000, 20, seed, contexts=2).votes for seed in (0, 1)]
    leagues[1][["a", "b"]] += "'"
    answers = indexed(pd.concat([*leagues, leagues[0].head(4).assign(b=leagues[1].b.head(4))]))
    sign = np.where(answers.items.str.endswith("'"), 1, -1) / 20
    exact = fitted(answers).posterior.population.mean_root
    monkeypatch.setattr(effects, "_MOST_EXACT", 0)
    drawn = fitted(answers).posterior.population.mean_root
    assert np.linalg.norm(sign @ drawn) == pytest.approx(np.linalg.norm(sign @ exact), rel=0.2)


def test_threads_do_not_change_the_result():
    answers = indexed(arena(1500, 15, contexts=3, days=80, voters=50).votes)
    one, three = (fitted(answers, threads=count).posterior.population for count in (1, 3))
    np.testing.assert_equal(vars(one), vars(three))


@pytest.mark.parametrize("votes", [1, 2, 7])
@pytest.mark.parametrize("count", [1, 10**7])
def test_few_answers_and_huge_counts_stay_finite(votes, count):
    answers = indexed(arena(votes, 3, contexts=2, days=5, prompts=2, voters=2).votes, sided=True)
    found = fitted(replace(answers, pairs=replace(answers.pairs, count=np.full(votes, count))))
    assert found.posterior.is_finite() and np.isfinite(found.log_evidence)
