"""The gains against quadrature and simulation, and the search against listing every pair."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.integrate import quad
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist

from druthers.analysis.questions import STRATEGIES, Rules, choose, choosing, gains
from druthers.analysis.questions.beliefs import Belief, Joint, Moments
from druthers.analysis.questions.shortlist import ALL_PAIRS_UP_TO, random_pairs
from druthers.analysis.questions.strategies import strategy_named
from druthers.core.errors import InputError
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import NEW_PERSON, Population
from druthers.model.tastes.nobody import SharedPosterior

quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
THRESHOLDS = {"forced": [], "ties": [0.6], "grades": [0.4, 1.5, 3.0]}


def chances(lead, thresholds, noise):
    edges = [-np.inf, *([*(-t for t in thresholds[::-1]), *thresholds] or [0.0]), np.inf]
    return np.diff(noise.cdf(np.subtract.outer(edges, lead)), axis=0)


def belief(mean, root, personal=0.0, thresholds=()):
    items = len(mean)
    nothing = np.empty((items, 0)), np.full(items, personal), np.empty((0, 0)), np.empty((1, 0))
    population = Population(np.array(mean, float), np.array(root, float), *nothing, np.ones(1))
    return SharedPosterior(population, Likelihood(thresholds=np.array(thresholds, float)))


def some_belief(items, seed=0, thresholds=()):
    random = np.random.default_rng(seed)
    root = random.normal(size=(items, 12)) * random.uniform(0.05, 0.5, (items, 1))
    return belief(random.normal(0, 1.5, items), root, 0.2, thresholds)


def ask(posterior, n=1, strategy="bald", user=NEW_PERSON, seed=0, **rules):
    return choose(posterior, user, np.random.default_rng(seed), Rules(**rules), n, strategy)


def unordered(questions):
    return [frozenset(question[:2]) for question in questions]


@pytest.mark.parametrize("logistic", [False, True])
@pytest.mark.parametrize("kind", THRESHOLDS)
def test_bald_is_the_mutual_information_over_all_outcomes(kind, logistic):
    thresholds, noise = THRESHOLDS[kind], stats.logistic if logistic else stats.norm
    likelihood = Likelihood(logistic, np.array(thresholds))
    z = np.linspace(-9, 9, 6001)
    weight = stats.norm.pdf(z) / stats.norm.pdf(z).sum()
    for lead, variance in [(0, 1e-3), (2, 1e-3), (0.3, 0.5), (-2, 4), (1, 12), (-6, 200), (9, 1)]:
        each = chances(lead + np.sqrt(variance) * z, thresholds, noise)
        truth = stats.entropy(each @ weight, base=2) - stats.entropy(each, base=2) @ weight
        found = gains.information(likelihood, *np.array([[lead], [variance], [0.0]]))
        assert found[0] == pytest.approx(truth, rel=2e-3, abs=2e-5)


@pytest.mark.parametrize(
    ("logistic", "revealed", "bits"), [(False, 0.0, 0.003), (False, 0.4, 0.003), (True, 0.0, 0.02)]
)
def test_the_closed_form_is_near_the_numerical_bald(logistic, revealed, bits):
    grid = np.meshgrid(np.linspace(-12, 12, 97), np.geomspace(1e-4, 1e4, 33))
    (lead, variance), zero = (axis.ravel() for axis in grid), np.zeros(grid[0].size)
    pairs = Moments(zero, lead, variance, revealed * variance, zero, zero)
    closed, numerical = (
        strategy_named(name, False).gain(Likelihood(logistic), pairs)
        for name in ("bald-closed-form", "bald")
    )
    assert closed.min() == 0.0
    assert bits / 10 < np.abs(closed - numerical).max() < bits


def test_the_closed_form_is_in_bits():
    # An even match has one bit, and a variance of 3 C² leaves C / √(4 C²) of it.
    deviation = np.sqrt(3 * np.pi * np.log(2) / 2)
    (question,) = ask(belief([0, 0], [[deviation], [0]]), strategy="bald-closed-form")
    assert question.gain == pytest.approx(0.5)


@pytest.mark.parametrize("kind", ["ties", "grades"])
def test_the_closed_form_refuses_more_than_two_outcomes(kind):
    posterior = some_belief(5, thresholds=THRESHOLDS[kind])
    with pytest.raises(InputError, match=r"'bald-closed-form'.*ties or grades. Use 'bald'"):
        ask(posterior, strategy="bald-closed-form")
    assert ask(posterior, strategy="bald")[0].gain > 0


@pytest.mark.parametrize("items", [8, 3000])
@pytest.mark.parametrize("thresholds", THRESHOLDS.values())
def test_the_default_is_epig_for_a_person_and_bald_for_the_population(items, thresholds):
    posterior = some_belief(items, thresholds=thresholds)
    for candidates in (None, np.arange(items).reshape(2, -1)):
        for user, named in [(NEW_PERSON, "epig"), (None, "bald")]:
            questions = ask(posterior, 3, None, user, candidates=candidates)
            assert questions == ask(posterior, 3, named, user, candidates=candidates)
            assert len({*unordered(questions)}) == 3
            assert min(question.gain for question in questions) > 0


def test_candidates_do_not_change_what_epig_says_a_pair_is_worth():
    posterior = some_belief(12)
    ((a, b, gain),) = ask(posterior, strategy="epig")
    (alone,) = ask(posterior, strategy="epig", candidates=np.array([[a], [b]]))
    assert alone.gain == pytest.approx(gain)


def test_mes_is_the_entropy_of_the_predicted_answer():
    (question,) = ask(belief([0.7, 0], np.eye(2), thresholds=[0.5]), strategy="mes")
    predicted = [
        quad(
            lambda x, k=k: chances(x, [0.5], stats.norm)[k] * stats.norm.pdf(x, 0.7, 2**0.5), -9, 9
        )
        for k in range(3)
    ]
    assert question.gain == pytest.approx(stats.entropy([p for p, _ in predicted], base=2))


def test_eubo_matches_monte_carlo():
    posterior = some_belief(6)
    mean, covariance = posterior.utilities(NEW_PERSON, np.arange(6))
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 100_000)
    better = {(a, b): draws[:, [a, b]].max(axis=1).mean() for a in range(6) for b in range(a)}
    (question,) = ask(posterior, strategy="eubo")
    assert set(question[:2]) == set(max(better, key=better.get))
    assert question.gain == pytest.approx(max(better.values()) - mean.max(), abs=0.015)


@pytest.mark.parametrize("thresholds", THRESHOLDS.values())
def test_the_populations_gain_is_the_expected_fall_in_the_ranks_variance(thresholds):
    posterior, random = some_belief(5, thresholds=thresholds), np.random.default_rng(0)
    population = posterior.population
    ((a, b, gain),) = ask(posterior, user=None)
    draws = population.mean + random.normal(size=(100_000, 12)) @ population.mean_root.T
    weights = chances(draws[:, a] - draws[:, b], thresholds, stats.norm(0, np.sqrt(1 + 2 * 0.2)))
    deviation = cdist(population.mean_root, population.mean_root) + np.eye(5)

    def ranks(mean):
        return stats.norm.cdf((mean - mean[:, None]) / deviation).sum(axis=1)

    moved = approx_fprime(population.mean, ranks) @ draws.T
    after = sum(own.mean() * np.cov(moved, aweights=own).trace() for own in weights)
    assert gain == pytest.approx(np.cov(moved).trace() - after, rel=0.03)


@pytest.mark.parametrize("thresholds", THRESHOLDS.values())
def test_epig_is_the_information_about_the_answer_to_a_random_pair(thresholds):
    posterior = some_belief(5, thresholds=thresholds)
    mean, covariance = posterior.utilities(NEW_PERSON, np.arange(5))
    draws = np.random.default_rng(0).multivariate_normal(mean, covariance, 50_000)
    pairs = [(a, b) for a in range(5) for b in range(a)]
    each = {(a, b): chances(draws[:, a] - draws[:, b], thresholds, stats.norm) for a, b in pairs}

    def bits(asked, other):
        both = each[asked] @ each[other].T
        return stats.entropy(both.ravel(), np.outer(both.sum(1), both.sum(0)).ravel(), base=2)

    told = {asked: np.mean([bits(asked, other) for other in pairs]) for asked in pairs}
    ((a, b, gain),) = ask(posterior, strategy="epig")
    assert told[max(a, b), min(a, b)] >= 0.98 * max(told.values())
    assert gain == pytest.approx(max(told.values()), rel=0.25)  # ours is the first-order term


@pytest.mark.parametrize("user", [NEW_PERSON, None])
@pytest.mark.parametrize("strategy", ["bald", "mes", "eubo", "epig"])
@pytest.mark.parametrize(("items", "share"), [(60, 0.999), (400, 0.97)])
def test_the_search_finds_what_scoring_every_pair_would(items, share, strategy, user):
    posterior = some_belief(items, thresholds=[0.8] if items < 100 else [])
    a, b = np.triu_indices(items, 1)
    scoring = strategy_named(strategy, user is None)
    pairs = Belief(posterior, user).joint(np.arange(items), scoring.loss).moments(a, b)
    every = scoring.gain(posterior.likelihood, pairs)
    (question,) = ask(posterior, strategy=strategy, user=user)
    chosen = (a == min(question[:2])) & (b == max(question[:2]))
    if strategy == "epig" and items > ALL_PAIRS_UP_TO:
        share = 0.9  # it counts only the answers among the shortlist
    assert every[chosen] >= share * every.max()


@pytest.mark.parametrize("thresholds", [[], [0.6]])
def test_expected_answers_narrow_a_joint_belief_as_dense_algebra_does(thresholds):
    random, likelihood = np.random.default_rng(0), Likelihood(thresholds=np.array(thresholds))
    mean, (a, b) = random.normal(size=9), np.triu_indices(9, 1)
    covariance, noise, loss = (root @ root.T for root in random.normal(size=(3, 9, 9)))
    joint, left = Joint(likelihood, mean, covariance, noise, loss), covariance
    differences, pairs = np.eye(9)[a] - np.eye(9)[b], joint.moments(a, b)
    for asked in random.integers(len(a), size=70):  # more than wait at once
        own = differences[asked]
        deviation = np.sqrt(1.0 + own @ (left + noise) @ own)
        below, above = (
            chances((own @ mean + step) / deviation, np.divide(thresholds, deviation), stats.norm)
            for step in (-1e-5, 1e-5)
        )
        fall = np.sum(((above - below) / 2e-5) ** 2 / ((above + below) / 2))
        left = left - fall * np.outer(left @ own, left @ own)
        joint.expect_answer(a[asked], b[asked])
        pairs = joint.after_last(pairs, a, b)
    for found in (pairs, joint.moments(a, b)):
        for own, matrix in (found.revealed, covariance - left), (found.impact, left @ loss @ left):
            assert own == pytest.approx(np.diag(differences @ matrix @ differences.T), rel=1e-6)


@pytest.mark.parametrize(
    ("strategy", "user"), [("bald", None), ("mes", None), ("epig", NEW_PERSON)]
)
def test_scoring_only_contenders_again_loses_no_gain(strategy, user, monkeypatch):
    posterior = some_belief(400)
    batch = ask(posterior, 45, strategy, user)
    assert len(set(unordered(batch))) == 45
    monkeypatch.setattr(choosing._Batch, "_among_contenders", choosing._Batch._among_all)
    in_full = ask(posterior, 45, strategy, user)
    assert sum(pair.gain for pair in batch) >= 0.99 * sum(pair.gain for pair in in_full)


@pytest.mark.parametrize("strategy", ["bald", "epig"])
def test_a_batch_on_many_items_can_use_up_its_candidates(strategy):
    candidates = np.array(np.triu_indices(9, 1))
    batch = ask(some_belief(400), 50, strategy, candidates=candidates)
    assert sorted(pair[:2] for pair in batch) == list(zip(*candidates, strict=True))


@pytest.mark.parametrize(
    ("strategy", "user"),
    [*((name, NEW_PERSON) for name in ("bald", "bald-closed-form", "mes", "epig")), ("bald", None)],
)
def test_a_batch_is_not_copies_of_one_question(strategy, user):
    # Items 0 and 1 are twins, as are 2 and 3: four pairs ask the same, and are the best alone.
    root = np.array([[3, 0], [3, 0], [-3, 0], [-3, 0], [0, 2.8], [0, -2.8]])
    candidates = np.array([[0, 0, 1, 1, 4], [2, 3, 2, 3, 5]])
    posterior = belief([0, 0, 0, 0, 0.8, 0], root * [1, 1.2 if user is None else 1])
    first, second = ask(posterior, 2, strategy, user, candidates=candidates)
    assert first.a < 2
    assert second[:2] == (4, 5)


@quick
@given(st.integers(2, 7), st.integers(1, 25), st.sampled_from(STRATEGIES), st.data())
def test_the_rules_hold_until_nothing_is_left(items, n, strategy, data):
    pairs = st.lists(st.tuples(*[st.integers(0, items - 1)] * 2), max_size=15)
    asked, candidates = data.draw(pairs), data.draw(st.none() | pairs)
    questions = ask(
        some_belief(items),
        n,
        strategy,
        asked=np.array(asked, int).reshape(-1, 2).T,
        candidates=None if candidates is None else np.array(candidates, int).reshape(-1, 2).T,
        shown=data.draw(st.sampled_from([None, np.arange(items)])),
    )
    offered = np.ndindex(items, items) if candidates is None else candidates
    left = {frozenset(pair) for pair in offered if pair[0] != pair[1]} - set(unordered(asked))
    assert len(questions) == len(set(unordered(questions))) == min(n, len(left))
    assert set(unordered(questions)) <= left
    assert candidates is None or all(question[:2] in candidates for question in questions)
    assert np.isfinite([question.gain for question in questions]).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_the_last_open_pairs_among_many_items_are_found(strategy):
    items = ALL_PAIRS_UP_TO + 20
    every, left = np.array(np.triu_indices(items, 1)), [5, 9000, 20_000]
    questions = ask(some_belief(items), 5, strategy, asked=np.delete(every, left, axis=1))
    assert sorted(map(sorted, unordered(questions))) == every[:, left].T.tolist()


def test_the_best_of_many_candidates_is_found():
    posterior = some_belief(600)
    candidates = np.random.default_rng(0).permutation(600).reshape(2, -1)
    lead, variance = posterior.population.differences(*candidates)
    best = gains.information(posterior.likelihood, lead, variance, 0 * lead).argmax()
    questions = ask(posterior, 400, candidates=candidates)
    assert questions[0][:2] == tuple(candidates[:, best])
    assert sorted(question[:2] for question in questions) == sorted(map(tuple, candidates.T))


def test_random_pairs_and_sides_are_uniform():
    posterior, asked = some_belief(4), np.array([[0], [3]])
    drawn = [ask(posterior, 1, "random", seed=seed, asked=asked)[0][:2] for seed in range(400)]
    counts = np.unique(drawn, axis=0, return_counts=True)[1]
    assert len(counts) == 10
    assert stats.chisquare(counts).pvalue > 0.001
    listed = random_pairs(4, asked, np.random.default_rng(0)).T
    assert sorted(map(sorted, listed.tolist())) == [[0, 1], [0, 2], [1, 2], [1, 3], [2, 3]]


@pytest.mark.parametrize("items", [20, 300])
@pytest.mark.parametrize("strategy", ["bald", "eubo", "random"])
def test_balance_evens_exposure(items, strategy):
    questions = ask(some_belief(items), items, strategy, shown=np.zeros(items, int))
    shown = np.bincount(np.ravel([question[:2] for question in questions]), minlength=items)
    assert 1 <= shown.min() <= shown.max() <= 3
