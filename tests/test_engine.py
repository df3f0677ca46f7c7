"""The compiled EP engine against dense algebra, sampling and finite differences."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reference.dense_ep import Pair, Solution, expectation_propagation, jaakkola_bound
from reference.exact import importance_sample
from scipy.special import expit
from scipy.stats import norm

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import NO_MATRIX, starts
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import mirror
from druthers.ep import READ_ONLY, Effort, Prior, padded, solve
from druthers.ep.compiled import network
from druthers.ep.shards import GRAPH_SPACE, ITEM_SPACE, PAIR_SPACE, Shard
from druthers.ep.styles import responses_of
from druthers.ep.threads import Threads

SPACES = {"pair": PAIR_SPACE, "item": ITEM_SPACE, "graph": GRAPH_SPACE}
THOROUGH = Effort(500, 1e-10)
TIE, STRONG = 0.4, 1.3
GRADES = {0: (-TIE, TIE), 1: (TIE, STRONG), 2: (STRONG, np.inf)}
PROBIT = Likelihood(thresholds=np.array([TIE, STRONG]), effects=np.ones(1))
LOGISTIC = Likelihood(logistic=True)

every_space = pytest.mark.parametrize("space", SPACES)
quickly = settings(derandomize=True, deadline=None, max_examples=25)


@dataclass
class Person:
    """One person's answers, in a form that both the engine and the oracles can be given."""

    pairs: Pairs
    sets: list = field(default_factory=list)  # of lists of groups, best first

    def shard(self, prior, space=None):
        groups = [(rank, group) for question in self.sets for rank, group in enumerate(question)]
        sets = Sets(
            np.zeros(len(self.sets), int),
            starts(np.array([sum(map(len, question)) for question in self.sets], int)),
            np.array([item for _, group in groups for item in group], int),
            np.array([rank for rank, group in groups for _ in group], int),
        )
        answers = Answers.of(pd.RangeIndex(1), pd.RangeIndex(len(prior.mean)), self.pairs, sets)
        shard = Shard.of(answers)
        return shard if space is None else replace(shard, space=np.array([SPACES[space]]))

    def summary(self, prior, space=None, effort=THOROUGH, link=PROBIT, **outputs):
        shard = self.shard(prior, space)
        return shard, solve(prior, shard, link, effort, **outputs)

    def solve(self, prior, space=None, link=PROBIT):
        """Also checks that every form in which the engine hands back G is the same G."""
        items = len(prior.mean)
        shard, summary = self.summary(prior, space, link=link, information=True, blocks_up_to=items)
        met, curvature = shard.rows.slot_item, mirror(summary.information)
        np.testing.assert_allclose(summary.blocks, curvature[np.ix_(met, met)].ravel(), atol=1e-9)
        np.testing.assert_allclose(summary.curvature, np.diag(curvature)[met], atol=1e-7)
        curved = (curvature @ prior.loadings)[met]
        np.testing.assert_allclose(summary.curved_loadings[:, : curved.shape[1]], curved, atol=1e-7)
        slope = np.bincount(met, summary.slope, items)
        mean, covariance = moments(prior)
        after = covariance - covariance @ curvature @ covariance
        return Solution(summary.log_evidence[0], slope, curvature, mean + covariance @ slope, after)

    def intervals(self):
        pairs, listed = self.pairs, []
        for row in range(len(pairs)):
            a, b, outcome = pairs.a[row], pairs.b[row], pairs.outcome[row]
            low, high = GRADES[abs(outcome)] if pairs.offers_tie[row] else (0.0, np.inf)
            offset = pairs.covariates[row].sum()
            pair = Pair(b, a, low, high, -offset) if outcome < 0 else Pair(a, b, low, high, offset)
            listed += [pair] * pairs.count[row]
        return listed

    def ask(self, oracle, prior):
        return oracle(*moments(prior), self.intervals(), self.sets, prior.threshold_variance)


def moments(prior):
    covariance = prior.loadings @ prior.loadings.T + np.diag(prior.residual)
    mean = prior.mean + prior.loadings @ prior.factor_mean[0]
    return mean, covariance + (prior.dense if prior.dense.size else 0.0)


def random_prior(items, rank=4, dense=False, seed=0):
    random = np.random.default_rng(seed)
    root = random.normal(0.0, items**-0.5, (items, items))
    return Prior(
        mean=random.normal(0.0, 0.5, items),
        loadings=random.normal(0.0, 0.7 / np.sqrt(max(rank, 1)), (items, rank)),
        residual=random.uniform(0.2, 0.8, items),
        dense=root @ root.T if dense else NO_MATRIX,
        factor_mean=random.normal(0.0, 0.5, (1, rank)),
        threshold_variance=2.0,
    )


def random_pairs(items, size, seed=0, users=1, plain=False, most_repeats=1):
    """Unless plain, with ties, grades and a covariate, which also keeps the answers distinct."""
    random = np.random.default_rng(seed)
    user, a = random.integers(users, size=size), random.integers(items, size=size)
    b = (a + random.integers(1, items, size)) % items
    count = random.integers(1, most_repeats + 1, size)
    outcome = random.choice([-1, 1], size)
    if plain:
        return Pairs.of(user, a, b, outcome, count)
    graded = random.random(size) < 0.5
    outcome = np.where(graded, random.integers(-2, 3, size), outcome)
    return Pairs.of(user, a, b, outcome, count, graded, False, random.normal(0, 0.5, (size, 1)))


def assert_same(found, expected, tolerance=2e-6):
    for name, ours, theirs in zip(Solution._fields, found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=tolerance, err_msg=name)


NO_PAIRS = Pairs.of([], [], [])
QUESTIONS = {
    "choice": [[[2], [0, 1, 3]]],
    "best and worst": [[[1], [0, 3], [2]]],
    "ranking": [[[3], [0], [1], [2]]],
    "approval": [[[0, 2], [1, 3]]],
    "two questions": [[[0], [1, 2]], [[3, 0], [1]]],
}


# Matrices are inverted by panels from 17 rows, and multiplied by BLAS from 65.
@pytest.mark.parametrize(("items", "size"), [(2, 1), (7, 5), (6, 23), (40, 30), (110, 130)])
@pytest.mark.parametrize(("rank", "dense"), [(0, False), (8, False), (0, True), (4, True)])
def test_every_space_matches_the_dense_oracle(items, size, rank, dense):
    person, prior = Person(random_pairs(items, size)), random_prior(items, rank, dense)
    expected = person.ask(expectation_propagation, prior)
    for space in ("pair", "item") if dense else SPACES:
        assert_same(person.solve(prior, space), expected)


@pytest.mark.parametrize("space", ["item", "graph", None])
def test_a_repeated_answer_counts_as_that_many_answers(space):
    person, prior = Person(random_pairs(5, 12, most_repeats=6)), random_prior(5)
    assert_same(person.solve(prior, space), person.ask(expectation_propagation, prior))


@pytest.mark.parametrize("kind", QUESTIONS)
def test_sets_match_the_dense_oracle(kind):
    person, prior = Person(random_pairs(6, 3), QUESTIONS[kind]), random_prior(6)
    assert_same(person.solve(prior), person.ask(expectation_propagation, prior))


def test_many_rating_questions_match_the_dense_oracle():
    random = np.random.default_rng(0)
    sets = [np.split(random.permutation(90)[:12], [3, 4, 8]) for _ in range(9)]
    person, prior = Person(NO_PAIRS, sets), random_prior(90)
    assert_same(person.solve(prior), person.ask(expectation_propagation, prior))


TINY = {
    "pairs": Person(Pairs.of(0, [0, 1, 3, 2], [1, 2, 0, 0])),
    "ties": Person(Pairs.of(0, [0, 1, 3], [1, 2, 0], [0, 2, -1], offers_tie=True)),
    **{kind: Person(NO_PAIRS, sets) for kind, sets in QUESTIONS.items()},
}


@pytest.mark.parametrize("kind", TINY)
def test_ep_is_close_to_importance_sampling(kind):
    prior = random_prior(4)
    log_evidence, mean, covariance = TINY[kind].ask(importance_sample, prior)
    found = TINY[kind].solve(prior)
    assert found.log_evidence == pytest.approx(log_evidence, abs=0.03)
    np.testing.assert_allclose(found.mean, mean, atol=0.02)
    np.testing.assert_allclose(found.covariance, covariance, atol=0.03)


@every_space
def test_one_answer_has_its_exact_evidence_however_surprising(space):
    for lead in (-60.0, -8.0, 0.5, 8.0, 60.0):
        prior = replace(random_prior(2, rank=0), mean=np.array([lead, 0.0]))
        found = Person(Pairs.of(0, [0], [1])).solve(prior, space)
        exact = norm.logcdf(lead / np.sqrt(1.0 + prior.residual.sum()))
        assert found.log_evidence == pytest.approx(exact, rel=1e-8, abs=1e-7)


@every_space
def test_cavities_are_the_marginals_without_each_site(space):
    person, prior = Person(random_pairs(6, 9)), random_prior(6)
    shard, summary = person.summary(prior, space, cavities=True)
    met, (precision, shift, _) = np.eye(6)[shard.rows.slot_item], shard.sites
    rows, (mean, covariance) = met[shard.rows.first] - met[shard.rows.second], moments(prior)
    for left_out, row in enumerate(rows):
        kept = np.arange(len(rows)) != left_out
        after = np.linalg.inv(np.linalg.inv(covariance) + (rows.T * precision * kept) @ rows)
        centre = after @ (np.linalg.solve(covariance, mean) + rows.T @ (shift * kept))
        assert summary.cavity_mean[left_out] == pytest.approx(row @ centre, abs=1e-7)
        assert summary.cavity_variance[left_out] == pytest.approx(row @ after @ row, abs=1e-7)


@pytest.mark.parametrize("reader", SPACES)
def test_sites_fitted_in_one_space_can_be_read_in_any(reader):
    person, prior = Person(Pairs.of(0, [0, 1, 3, 2], [1, 2, 0, 4])), random_prior(5)
    shard, fitted = person.summary(prior, "pair")
    before = shard.sites.precision.copy()
    read = solve(prior, replace(shard, space=np.array([SPACES[reader]])), PROBIT, READ_ONLY)
    np.testing.assert_array_equal(shard.sites.precision, before)
    np.testing.assert_allclose(read.slope, fitted.slope, atol=1e-8)
    np.testing.assert_allclose(read.log_evidence, fitted.log_evidence, atol=1e-8)


@pytest.mark.parametrize("space", [*SPACES, "sets"])
@pytest.mark.parametrize("part", ["mean", "loadings", "residual"])
def test_the_evidence_gradient_matches_finite_differences(space, part):
    sets, space = ([[[0, 2], [1, 3], [5]]], None) if space == "sets" else ([], space)
    person, prior = Person(random_pairs(6, 10), sets), random_prior(6)
    _, slope, curvature, *_ = person.solve(prior, space)
    by_covariance = (np.outer(slope, slope) - curvature) / 2
    gradient = {
        "mean": slope,
        "loadings": 2 * by_covariance @ prior.loadings + np.outer(slope, prior.factor_mean),
        "residual": np.diag(by_covariance),
    }[part]
    step = np.random.default_rng(1).normal(0.0, 1e-3, gradient.shape)
    up, down = (
        person.solve(replace(prior, **{part: getattr(prior, part) + move}), space).log_evidence
        for move in (step, -step)
    )
    assert (up - down) / 2 == pytest.approx(np.sum(gradient * step), rel=1e-4)


def test_the_threshold_slope_matches_finite_differences():
    person, prior = Person(random_pairs(6, 3), [[[0, 2], [1, 3], [4, 5]]]), random_prior(6)
    up, down = (
        person.solve(replace(prior, threshold_variance=prior.threshold_variance * np.exp(move)))
        for move in (1e-4, -1e-4)
    )
    slope = person.summary(prior)[1].threshold_slope[0]
    assert (up.log_evidence - down.log_evidence) / 2e-4 == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize("space", ["item", "graph"])
def test_jaakkola_sites_match_the_dense_oracle(space):
    person, prior = Person(random_pairs(6, 12, plain=True, most_repeats=3)), random_prior(6)
    found = person.solve(prior, space, LOGISTIC)
    assert_same(found, jaakkola_bound(*moments(prior), person.intervals()))


def test_a_shard_is_moved_to_a_space_that_takes_the_prior_and_the_link():
    person, prior = Person(Pairs.of(0, [0, 1, 2], [1, 2, 3])), random_prior(5, rank=3, dense=True)
    assert_same(person.solve(prior, "graph"), person.ask(expectation_propagation, prior))
    expected = jaakkola_bound(*moments(prior), person.intervals())
    assert_same(person.solve(prior, "pair", LOGISTIC), expected)
    with pytest.raises(ValueError, match="no dense part"):
        Person(NO_PAIRS, QUESTIONS["choice"]).solve(prior)


def test_jaakkolas_evidence_is_a_close_lower_bound():
    person, prior = Person(Pairs.of(0, [0, 1, 2], [1, 2, 3])), random_prior(4)
    draws = np.random.default_rng(0).multivariate_normal(*moments(prior), 200_000)
    exact = np.log(expit(-np.diff(draws)).prod(axis=1).mean())
    bound = person.solve(prior, "item", LOGISTIC).log_evidence
    assert exact - 0.15 < bound < exact


def test_a_network_too_large_to_factorise_is_close_to_dense_algebra():
    items = network.MAX_CORE + 100
    # Everyone has far more neighbours than an eliminated node may, so all stay in the core.
    person, prior = Person(random_pairs(items, 40 * items, plain=True)), random_prior(items)
    shard, found = person.summary(prior, "graph", Effort(30, 1e-4), cavities=True)
    dense = replace(shard, space=np.array([ITEM_SPACE]))
    exact = solve(prior, dense, PROBIT, READ_ONLY, cavities=True)
    assert found.change[0] <= 1e-4
    np.testing.assert_allclose(found.slope, exact.slope, atol=1e-3)
    np.testing.assert_allclose(found.curvature, exact.curvature, rtol=0.01)
    np.testing.assert_allclose(found.cavity_variance, exact.cavity_variance, rtol=0.05)
    assert found.log_evidence[0] == pytest.approx(exact.log_evidence[0], rel=1e-3)
    assert not np.allclose(found.curvature, exact.curvature, rtol=1e-7), "this ran the direct solve"


problems = given(items=st.integers(2, 12), size=st.integers(1, 30), seed=st.integers(0, 10**6))


@quickly
@problems
def test_the_spaces_agree(items, size, seed):
    person, prior = Person(random_pairs(items, size, seed)), random_prior(items, seed=seed)
    first, *others = (person.solve(prior, space) for space in SPACES)
    for other in others:
        assert_same(other, first)


@quickly
@problems
def test_answers_only_inform_differences_and_only_add_precision(items, size, seed):
    person = Person(random_pairs(items, size, seed, most_repeats=2))
    found = person.solve(random_prior(items, seed=seed))
    assert found.log_evidence < 0.0
    assert found.slope.sum() == pytest.approx(0.0, abs=1e-9)
    np.testing.assert_allclose(found.curvature.sum(axis=1), 0.0, atol=1e-9)
    assert np.linalg.eigvalsh(found.curvature).min() > -1e-9
    assert np.linalg.eigvalsh(found.covariance).min() > 0.0


@quickly
@problems
def test_swapping_sides_renaming_and_shuffling_change_nothing(items, size, seed):
    pairs, prior = random_pairs(items, size, seed), random_prior(items, seed=seed)
    random = np.random.default_rng(seed)
    name = random.permutation(items)
    old = np.argsort(name)
    swapped = replace(
        pairs,
        a=name[pairs.b],
        b=name[pairs.a],
        outcome=-pairs.outcome,
        covariates=-pairs.covariates,
    )
    renamed = replace(
        prior, mean=prior.mean[old], loadings=prior.loadings[old], residual=prior.residual[old]
    )
    found = Person(swapped.take(random.permutation(size))).solve(renamed)
    expected = Person(pairs).solve(prior)
    assert found.log_evidence == pytest.approx(expected.log_evidence, abs=1e-7)
    np.testing.assert_allclose(found.slope[name], expected.slope, atol=1e-7)


@every_space
@pytest.mark.parametrize("scale", [1e-3, 10.0])
def test_contradictions_under_extreme_priors_converge(space, scale):
    person, prior = Person(random_pairs(5, 40)), random_prior(5)
    prior = replace(prior, loadings=prior.loadings * scale, residual=prior.residual * scale**2)
    _, summary = person.summary(prior, space, Effort(200, 1e-6))
    assert summary.change[0] <= 1e-6
    expected = person.ask(expectation_propagation, prior)
    assert summary.log_evidence[0] == pytest.approx(expected.log_evidence, abs=1e-4)


def crowd(users, size):
    pairs = random_pairs(12, size, users=users - 1, plain=True)  # the last user is silent
    weight = np.random.default_rng(0).uniform(0.5, 1.5, users)
    answers = Answers.of(pd.RangeIndex(users), pd.RangeIndex(12), pairs, weight=weight)
    return answers, Shard.of(answers)


def test_users_solved_together_are_solved_as_if_alone():
    answers, shard = crowd(12, 110)
    centres = np.random.default_rng(0).normal(size=(12, 4))
    prior = replace(random_prior(12), factor_mean=centres)
    summary = solve(prior, shard, PROBIT, THOROUGH, information=True)
    alone = [
        Person(answers.pairs.take(answers.pairs.user == user)).ask(
            expectation_propagation, replace(prior, factor_mean=centres[[user]])
        )
        for user in range(12)
    ]
    assert {PAIR_SPACE, ITEM_SPACE} <= set(shard.space)
    np.testing.assert_allclose(summary.log_evidence, [one.log_evidence for one in alone], atol=1e-6)
    total = np.tensordot(answers.weight, [one.curvature for one in alone], 1)
    np.testing.assert_allclose(summary.information, np.tril(total), atol=1e-6)


def test_neither_shards_nor_threads_change_any_user(monkeypatch):
    monkeypatch.setattr("druthers.ep.shards._SHARD_COST", 1e7)
    prior, effort = replace(random_prior(12), factor_mean=NO_MATRIX), Effort(3, 0.0)
    whole, split = crowd(6000, 60_000)[1], crowd(6000, 60_000)[1]
    expected, parts = solve(prior, whole, PROBIT, effort), split.split(4, 0)
    with Threads(3) as threads:
        found = list(threads.map(lambda part: solve(prior, part, PROBIT, effort).slope, parts))
    assert len(parts) > 1
    np.testing.assert_array_equal(np.concatenate(found), expected.slope)
    np.testing.assert_array_equal(split.sites.shift, whole.sites.shift)


def test_the_slopes_in_thresholds_and_effects_match_finite_differences():
    answers = Answers.of(pd.RangeIndex(6), pd.RangeIndex(9), random_pairs(9, 70, users=6))
    shard, prior = Shard.of(answers), random_prior(9)
    prior = replace(prior, factor_mean=NO_MATRIX)

    def solved(x):
        link = Likelihood(thresholds=x[:2], effects=x[2:])
        return padded(prior, shard, link), solve(prior, shard, link, THOROUGH, cavities=True)

    at = np.array([0.4, 1.3, *[0.3] * shard.covariates.shape[1]])
    found, _ = responses_of(shard, *solved(at), Likelihood(thresholds=at[:2], effects=at[2:]))
    expected = [
        (solved(at + step)[1].log_evidence - solved(at - step)[1].log_evidence).sum() / 2e-3
        for step in 1e-3 * np.eye(len(at))
    ]
    np.testing.assert_allclose([*found.threshold_slope, *found.effect_slope], expected, atol=2e-3)
