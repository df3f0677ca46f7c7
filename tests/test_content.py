"""Embeddings as one block of features, and items that are scored from theirs alone."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import log_ndtr

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.content import NewItems, WithNewItems, as_basis
from druthers.core.problem import Problem
from druthers.model.fit import fit

KNOWN, NEW = 300, 100


def world(seed, people=1, share=0.7, dimensions=40):
    """Vectors, and each person's utilities (people, items)."""
    random = np.random.default_rng(seed)
    vectors = random.normal(size=(KNOWN + NEW, dimensions)) / np.arange(1, dimensions + 1) ** 0.5
    basis = as_basis(vectors)
    mean = share**0.5 * basis @ random.normal(size=dimensions)
    mean += (1 - share) ** 0.5 * random.normal(size=len(basis))
    tastes = random.normal(size=(people, 3)) @ basis[:, :3].T * (people > 1)
    return vectors, 0.7 * mean + tastes


def pairs_of(utilities, count, items, seed):
    random = np.random.default_rng(seed)
    user = np.sort(random.integers(len(utilities), size=count))
    a, step = random.integers(len(items), size=count), random.integers(1, len(items), count)
    a, b = items[a], items[(a + step) % len(items)]
    lead = utilities[user, a] - utilities[user, b] + random.normal(size=count)
    return Pairs.of(user, a, b, np.sign(lead))


def fitted(pairs, vectors, people=1, sets=None, items=KNOWN, features=None):
    labels = (pd.Index(np.arange(count).astype(str)) for count in (people, items))
    answers, none = Answers.of(*labels, pairs, sets), np.empty((people, 0))
    features = np.empty((items, 0)) if features is None else features
    return fit(Problem(answers, features, none, item_vectors=vectors[:items]))


def extended(found, vectors):
    return WithNewItems(found.posterior, NewItems(found.content, KNOWN, vectors, vectors[:, :0]))


def loss(posterior, pairs):
    mean, variance = posterior.leads(pairs)
    return -log_ndtr(pairs.outcome * mean / np.sqrt(1 + variance)).mean()


def test_scoring_new_items_gives_what_fitting_with_them_gives():
    vectors, utilities = world(0)
    pairs = pairs_of(utilities, 3000, np.arange(KNOWN), 1)
    later = extended(fitted(pairs, vectors), vectors).population
    together = fitted(pairs, vectors, items=KNOWN + NEW).posterior.population
    assert_allclose(later.mean - later.mean.mean(), together.mean - together.mean.mean(), atol=0.05)
    deviations = [np.linalg.norm(own.mean_root, axis=1) for own in (later, together)]
    assert deviations[0][KNOWN:].mean() == pytest.approx(deviations[1][KNOWN:].mean(), rel=0.1)
    assert deviations[0][KNOWN:].mean() > 1.3 * deviations[0][:KNOWN].mean()
    errors = (later.mean - utilities[0])[KNOWN:]
    assert 0.8 < np.std(errors / deviations[0][KNOWN:]) < 1.25


def test_a_useless_embedding_costs_next_to_nothing_even_beside_useful_features():
    vectors, utilities = world(1, dimensions=3)
    shown, held = (pairs_of(utilities, count, np.arange(KNOWN), count) for count in (1500, 20_000))
    noise = np.random.default_rng(0).normal(size=(KNOWN, 200))
    for features in (None, as_basis(vectors[:KNOWN])):
        without, useless = (fitted(shown, own, features=features) for own in (noise[:, :0], noise))
        assert loss(useless.posterior, held) < loss(without.posterior, held) + 0.004


def test_a_persons_taste_carries_over_to_new_items():
    vectors, utilities = world(2, people=40)
    posterior = extended(
        fitted(pairs_of(utilities, 3000, np.arange(KNOWN), 1), vectors, 40), vectors
    )
    held = pairs_of(utilities, 4000, np.arange(KNOWN, KNOWN + NEW), 2)
    strangers = Pairs.of(-1, held.a, held.b, held.outcome)
    assert loss(posterior, held) + 0.03 < loss(posterior, strangers) < np.log(2) - 0.01


def test_sets_use_the_embedding_too():
    vectors, utilities = world(3)
    random = np.random.default_rng(0)
    shown = np.array([random.choice(KNOWN, 4, replace=False) for _ in range(400)])
    order = np.argsort(-utilities[0, shown] + random.normal(0, 0.7, shown.shape), axis=1)
    item = np.take_along_axis(shown, order, 1).ravel()
    sets = Sets(np.zeros(400, np.int32), np.arange(0, 1601, 4), item, np.tile([0, 1, 1, 2], 400))
    mean = extended(fitted(Pairs.of([], [], []), vectors, sets=sets), vectors).population.mean
    assert np.corrcoef(mean[KNOWN:], utilities[0, KNOWN:])[0, 1] > 0.6
