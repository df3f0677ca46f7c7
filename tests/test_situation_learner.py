"""The learner for contexts, clusters and time, against known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from arenas import arena

from druthers.core.answers import GRADES, Answers, Pairs
from druthers.core.problem import Problem
from druthers.core.situations import Circumstance
from druthers.model import uncertainty
from druthers.model.constants import DEFAULTS
from druthers.model.fit import fit

ROLES = {"category": "context", "prompt": "cluster", "date": "time"}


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


def centred(population):
    root = population.mean_root - population.mean_root.mean(axis=0)
    return population.mean - population.mean.mean(), np.linalg.norm(root, axis=1)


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
        alone = replace(answers, pairs=answers.pairs.take(answers.pairs.situation[:, 0] == 0))
        alone = alone.with_circumstances([])
        errors.append((mean - made.board(0)) / deviation)
        widths.append(deviation / centred(fitted(alone).posterior.population)[1])
    assert 0.6 < np.std(errors) < 1.25 and np.mean(widths) < narrowing


def test_everything_at_once_finds_the_truth():
    made = arena(
        6000, 10, 2, contexts=3, days=200, drift=0.3, prompts=60, voters=60, side=0.2, tie_width=0.3
    )
    found = fitted(indexed(made.votes, sided=True))
    posterior = found.posterior
    # The truth is in units of a stranger's noise, of which the voters' tastes are a share.
    unit = np.sqrt(1 + posterior.population.mean_personal_variance())
    cluster = posterior.standings.scales().set_index("kind").estimate["cluster"]
    assert found.converged
    assert posterior.likelihood.thresholds / unit == pytest.approx([0.3], abs=0.03)
    assert posterior.likelihood.effects / unit == pytest.approx([0.2], abs=0.04)
    assert 2 * (cluster / unit) ** 2 == pytest.approx(0.4, abs=0.08)
    assert 1 - unit**-2 == pytest.approx(0.2, abs=0.06)
    errors = []
    for context, day in [(0, 20), (1, 100), (2, 199)]:
        mean, deviation = centred(posterior.within(np.array([context, np.nan, day])).population)
        errors.append((mean - unit * made.board(context, day)) / deviation)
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
    worths = fitted(indexed(votes)).posterior.standings.worths(
        np.arange(61), np.full((1, 1), np.nan)
    )
    assert worths.mean[60] < worths.mean[:60].mean() - 0.3


def test_draws_are_as_wide_as_the_exact_covariance_across_a_weak_link(monkeypatch):
    leagues = [arena(3000, 20, seed, contexts=2).votes for seed in (0, 1)]
    leagues[1][["a", "b"]] += "'"
    answers = indexed(pd.concat([*leagues, leagues[0].head(4).assign(b=leagues[1].b.head(4))]))
    sign = np.where(answers.items.str.endswith("'"), 1, -1) / 20
    exact = fitted(answers).posterior.population.mean_root
    monkeypatch.setattr(uncertainty, "_MOST_DENSE", 0)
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
