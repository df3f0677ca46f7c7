"""Taking in more answers: folded in with the population fixed, or refitted from a warm start."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from test_hierarchical import ask, crowd, fit

from druthers.core.answers import Answers, Pairs
from druthers.ep.posterior import PersonalPosterior
from druthers.methods.khan import npca
from druthers.model import start
from druthers.model.fit import fit as hierarchical


def extended(answers, user, a, b):
    old = answers.pairs
    columns = zip((old.user, old.a, old.b, old.outcome), (user, a, b, np.ones(len(a))), strict=True)
    pairs = Pairs.of(*map(np.concatenate, columns))
    users, items = pd.RangeIndex(pairs.user.max() + 1), pd.RangeIndex(max(*a, *b, 7) + 1)
    return Answers.of(users, items, pairs)


@pytest.fixture(scope="module")
def answers():
    random = np.random.default_rng(0)
    return ask(crowd(random, 60, 8)[2], 10, random)


@pytest.mark.parametrize("method", [hierarchical, npca.fit])
def test_folding_moves_only_those_who_answered_and_survives_storage(answers, method):
    before = fit(answers, method=method).posterior
    more = extended(answers, [3, 3, 61, 61], [0, 0, 8, 8], [1, 1, 2, 3])
    after = before.folded(more, np.array([3, 61]))
    users, a, b = np.array([3, 4, 59]), np.zeros(3, int), np.ones(3, int)
    old, new = before.differences(users, a, b), after.differences(users, a, b)
    assert new[0][0] > old[0][0]
    assert new[1][0] < old[1][0]
    np.testing.assert_allclose(np.array(new)[:, 1:], np.array(old)[:, 1:], atol=1e-9)
    queries = np.array([60, 61]), np.full(2, 8), np.full(2, 2)  # silent, and fond of the new item
    gap, variance = after.differences(*queries)
    assert gap[1] > gap[0] + 0.1
    restored = PersonalPosterior.from_arrays(after.to_arrays(True), more)
    np.testing.assert_allclose(restored.differences(*queries), (gap, variance), atol=1e-9)


def test_a_first_tie_cannot_be_folded_in(answers):
    tied = replace(answers.pairs, offers_tie=np.ones(len(answers.pairs), bool))
    assert fit(answers).posterior.folded(replace(answers, pairs=tied), np.array([0])) is None


def test_a_warm_refit_reaches_the_cold_result_in_fewer_passes(answers, monkeypatch):
    monkeypatch.setattr(start, "_MANY_ANSWERS", 0)
    more = extended(answers, [3, 60, 60], [0, 4, 5], [1, 2, 3])
    cold, warm = fit(more), fit(more, start=fit(answers).posterior)
    assert warm.converged
    assert warm.passes < cold.passes / 1.5
    np.testing.assert_allclose(
        warm.posterior.population.mean, cold.posterior.population.mean, atol=0.05
    )


def test_an_interrupted_fit_can_be_continued(answers):
    passes = []
    stopped = fit(
        answers,
        progress=lambda count, _: passes.append(count),
        interrupted=lambda: len(passes) >= 7,
    )
    assert (stopped.passes, stopped.converged) == (7, False)
    continued = fit(answers, start=stopped.posterior)
    assert continued.converged
    assert continued.log_evidence == pytest.approx(fit(answers).log_evidence, abs=1.5)
