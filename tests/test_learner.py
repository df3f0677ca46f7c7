"""The default learner's parts: its sums against a dense oracle, its slopes, and its step."""

from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import pytest
from reference import dense_sums
from reference.dense_ep import Pair, expectation_propagation
from test_hierarchical import ask, crowd, fit

from druthers import simulate
from druthers.core.errors import FitError
from druthers.core.problem import Problem
from druthers.data import read_answers
from druthers.ep import Effort, Shard
from druthers.model import optimiser
from druthers.model.backend import LocalBackend
from druthers.model.basis import KernelPull
from druthers.model.basis.features import ItemCovariance, Items
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.constants import DEFAULTS
from druthers.model.data_summary import DataSummary
from druthers.model.learner import Ascent, Learner
from druthers.model.optimiser import Assessment, State
from druthers.model.people import Plan, ShardState
from druthers.model.styles import StylePriors
from druthers.model.tastes import first_factors
from druthers.model.tastes.factors import Factors
from druthers.model.terms import Census

ITEMS, USERS = 8, 6
THOROUGH = Effort(500, 1e-11)


@dataclass
class Study:
    """A few weighted people, and a model of them at random parameters."""

    each: int = 6
    uncertainty: float = 0.05
    tie: float = 0.0
    effect: float | None = None

    def __post_init__(self):
        random = np.random.default_rng(self.each)
        answers = ask(
            crowd(random, USERS, ITEMS)[2], self.each, random, None, self.tie, 0.0, self.effect
        )
        self.answers = replace(answers, weight=random.uniform(0.5, 1.5, USERS))
        constants = replace(DEFAULTS, most_factors=4, inducing_items=4)
        items = Items(random.normal(size=(ITEMS, 2)), constants)
        summary = DataSummary.of(self.answers)
        tastes = Factors(summary, items, random.normal(size=(USERS, 1)))
        ordinary = StylePriors(summary, Census(map, (), ITEMS, summary), False, constants)
        self.model = Learner(summary, items, tastes, (), ordinary, constants)
        self.x = {
            name: value + 0.3 * random.normal(size=value.shape)
            for name, value in self.model.start().items()
        }
        self.set_variance(self.uncertainty * random.uniform(0.5, 1.5, (ITEMS, 5)))
        self.x["leverage_boost"] = np.array(1.3)

    def set_variance(self, variance):
        """Of μ, and then of each factor."""
        self.variance = variance
        self.x |= {"level_variance": variance[:, 0], "factor_variance": variance[:, 1:]}

    def people(self):
        plan = Plan(ITEMS, False, False, True, 4, 8, None)
        return ShardState(Shard.of(self.answers), self.model.tastes.features, plan, None)

    def totals(self, people=None, **changes):
        broadcast = self.model.at(self.x | changes).broadcast
        return (people or self.people()).totals(replace(broadcast, effort=THOROUGH))

    def solved(self, user, factor_mean):
        """By the dense oracle, and how many others each item was compared with."""
        prior, pairs = self.model.at(self.x).spread.population, self.answers.pairs
        own = pairs.take(pairs.user == user)
        wins = np.where(own.outcome > 0, [own.a, own.b], [own.b, own.a]).T
        covariance = prior.loadings @ prior.loadings.T + np.diag(prior.residual)
        mean = prior.mean + prior.loadings[:, :4] @ factor_mean
        rows = np.bincount(np.unique(wins, axis=0).ravel(), minlength=ITEMS)
        neighbours = np.minimum(rows, np.count_nonzero(rows) - 1)
        return expectation_propagation(mean, covariance, [Pair(*win) for win in wins]), neighbours


@pytest.mark.parametrize(("each", "uncertainty"), [(5, 0.05), (25, 0.05), (5, 1.0)])
@pytest.mark.parametrize("earlier_passes", [0, 1])
def test_the_sums_and_the_reaction_match_the_oracle(each, uncertainty, earlier_passes):
    study = Study(each, uncertainty)
    people, point = study.people(), study.model.at(study.x)
    for _ in range(earlier_passes):
        study.totals(people)
    before = people.tastes.reaction.copy()
    totals = study.totals(people)

    loadings, variance = point.spread.population.loadings, point.scale**2 * study.variance
    features, factors = study.model.tastes.features, loadings[:, :4]
    parts, evidence, surprise = [], [], []
    for user, centre in enumerate(features @ study.x["taste_weights"]):
        found, neighbours = study.solved(user, centre - before[user])
        # With the sites held, the evidence is quadratic in the mean: undo the earlier shift.
        moved = factors @ before[user]
        slope = found.slope - found.curvature @ moved
        evidence.append(found.log_evidence + moved @ (found.slope + slope) / 2)
        shift, taste = dense_sums.reaction(
            slope, found.curvature, factors, centre, variance, study.x["leaning"]
        )
        np.testing.assert_allclose(people.tastes.reaction[user], shift, atol=1e-6)
        np.testing.assert_allclose(people.tastes.mean[user], taste, atol=1e-6)
        own = slope, found.curvature, loadings, shift, taste, variance, neighbours, 1.3
        parts.append(dense_sums.person_sums(*own))
        surprise.append(taste - centre)

    weight = study.answers.weight
    assert np.abs(people.tastes.reaction).max() > 0.01
    for name in parts[0]:
        expected = np.tensordot(weight, [part[name] for part in parts], 1)
        np.testing.assert_allclose(
            getattr(totals.tastes.sums, name), expected, atol=1e-5, err_msg=name
        )
    assert totals.log_evidence + totals.tastes.sums.reaction_cost == pytest.approx(
        weight @ evidence, abs=1e-5
    )
    np.testing.assert_allclose(
        totals.tastes.taste_weight_slope, features.T * weight @ surprise, atol=1e-5
    )


@pytest.mark.parametrize("each", [1, 5, 25])
def test_leverage_from_the_diagonal_is_near_that_from_the_whole_curvature(each):
    study, variance = Study(each), np.zeros((ITEMS, 5))
    variance[:, 0] = 0.05 / np.exp(2.0 * study.x["scale"])
    study.x |= {"leverage_boost": np.ones(()), "leaning": np.zeros(())}
    study.set_variance(variance)
    exact = 0.0
    for user, centre in enumerate(study.model.tastes.features @ study.x["taste_weights"]):
        curvature = study.solved(user, centre)[0].curvature
        used = dense_sums.leverage(curvature, np.full(ITEMS, 0.05)) * np.diag(curvature)
        exact += study.answers.weight[user] * used
    found = study.totals().tastes.sums.used_curvature
    assert found.sum() == pytest.approx(exact.sum(), rel=0.15)
    np.testing.assert_allclose(found, exact, rtol=1e-6 if each == 1 else 0.35, atol=1e-9)


def test_the_slopes_are_the_evidences_when_nothing_is_uncertain():
    """Then no correction applies, and each slope is the evidence's plus a Gaussian prior's."""
    study, random = Study(8, 0.0, tie=0.4, effect=0.004), np.random.default_rng(0)
    x, point, vague = study.x, study.model.at(study.x), DEFAULTS.vague_width**2
    directions = study.model.assess(point, study.totals(), None)[0].directions
    priors = {
        "shared": -point.scale * point.steady.precision_times(point.mean[:, None])[:, 0],
        "factors": -ItemCovariance(
            point.steady.basis, np.exp(x["factor_smooth"]), np.exp(x["factor_rough"])
        ).precision_times(x["factors"]),
        "residual": -x["residual"] / vague,
        "kernel": -x["kernel"] / vague,
        "item_residual": -x["item_residual"] / np.exp(x["item_width"]),
        "gaps": (np.log(DEFAULTS.threshold_gap) - x["gaps"]) / vague,
        "effects": -x["effects"] / vague,
    }
    for name, prior_slope in priors.items():
        nudge = 1e-4 * random.normal(size=x[name].shape)
        up, down = (study.totals(**{name: x[name] + way * nudge}).log_evidence for way in (1, -1))
        found = np.vdot(directions[name].slope - prior_slope, nudge)
        assert found == pytest.approx((up - down) / 2, rel=1e-3, abs=1e-8), name


def test_a_step_changes_nothing_that_it_is_given():
    study = Study()
    totals, state = study.totals(), State.at(study.x)
    for _ in range(2):
        kept = deepcopy((state.parameters, state.velocity, state.gain, totals))
        after = [
            optimiser.step(
                state, study.model.assess(study.model.at(state.parameters), totals, None)[0], 1.0
            )
            for _ in range(2)
        ]
        np.testing.assert_equal((state.parameters, state.velocity, state.gain, totals), kept)
        np.testing.assert_equal(after[0].parameters, after[1].parameters)
        assert not np.allclose(after[0].parameters["factors"], state.parameters["factors"])
        state = after[0]


class Cliff:
    """A parabola with its top at 0.2, whose stated curvature is too low, and NaN past 0.5.

    It is its own model, point, backend and totals.
    """

    forgotten = telling_rows = site_change = 0
    tastes, terms = Factors, ()

    def at(self, parameters):
        self.broadcast = self.x = parameters["x"]
        return self

    def totals(self, x):
        self.log_evidence = np.nan if x > 0.5 else -50 * (x - 0.2) ** 2
        return self

    def assess(self, point, totals, backend):
        direction = optimiser.newton(1e5 * (0.2 - self.x), 1e4)
        return Assessment(self.log_evidence, {"x": direction}, {}), None

    def map(self, visit):
        self.forgotten += visit is ShardState.forget
        return []


def test_the_ascent_backs_away_from_a_step_too_far():
    cliff = Cliff()
    ascent = Ascent(Problem(None, None, None), cliff, cliff)
    last = ascent.run({"x": np.array(0.0)}, 200)
    assert last.converged
    assert cliff.forgotten
    assert last.parameters["x"] == pytest.approx(0.2, abs=1e-3)
    with pytest.raises(FitError):
        ascent.run({"x": np.array(1.0)}, 200)


def test_the_few_sweeps_of_a_large_fit_reach_the_same_chances(monkeypatch):
    answers = read_answers(simulate(150, 30, 15, seed=2, kind="ratings").answers).answers
    usual = fit(answers)
    monkeypatch.setattr("druthers.model.tastes.factors._QUICK_FROM_ANSWERS", 0)
    quick = fit(answers)
    assert quick.converged
    assert quick.log_evidence != usual.log_evidence
    users, a, b = np.arange(150), np.arange(150) % 29, np.full(150, 29)
    chances = [
        each.posterior.likelihood.exceeds(*each.posterior.differences(users, a, b))
        for each in (usual, quick)
    ]
    assert np.abs(chances[0] - chances[1]).mean() < 0.02


@pytest.mark.parametrize(("least_people", "sampled"), [(100, 9), (1000, 2)])
def test_a_start_on_minibatches_reaches_the_same_fit(least_people, sampled, monkeypatch):
    random = np.random.default_rng(0)
    answers = ask(crowd(random, 900, 10)[2], 10, random)
    monkeypatch.setattr("druthers.ep.shards._SHARD_COST", 1e6)
    whole = fit(answers)
    visits, totals = [], LocalBackend.totals

    def counting(backend, broadcast):
        visits.append(len(list(backend.map(ShardState.sites))))
        return totals(backend, broadcast)

    monkeypatch.setattr(LocalBackend, "totals", counting)
    monkeypatch.setattr(first_factors, "_BATCH_ANSWERS", 2000)
    monkeypatch.setattr(first_factors, "_BATCH_PEOPLE", least_people)
    batched = fit(answers)
    assert batched.converged
    assert visits[0] == visits[sampled - 1] <= visits[-1] / 3 < visits[sampled]
    users, a, b = np.arange(900), np.zeros(900, int), np.ones(900, int)
    chances = [
        each.posterior.likelihood.exceeds(*each.posterior.differences(users, a, b))
        for each in (whole, batched)
    ]
    np.testing.assert_allclose(*chances, atol=0.03)


def test_the_relevance_slope_matches_finite_differences():
    random = np.random.default_rng(7)
    features, target, at = (random.normal(size=size) for size in ((25, 3), (25, 25), 3))
    inducing, target = inducing_points(features, 8), target + target.T

    def value(relevance):
        columns = KernelBasis(features, inducing, relevance).columns
        return np.vdot(columns @ columns.T, target)

    expected = [(value(at + step) - value(at - step)) / 2e-5 for step in 1e-5 * np.eye(3)]
    basis = KernelBasis(features, inducing, at)
    np.testing.assert_allclose(basis.relevance_slope(2 * target @ basis.columns), expected, 1e-5)


def test_the_slopes_of_the_items_prior_match_dense_algebra():
    random = np.random.default_rng(8)
    items = Items(random.normal(size=(9, 2)), DEFAULTS, random.normal(size=(9, 2)))
    x, (curvature, mean) = items.start(), random.random((2, 9))

    def log_cost(x):
        own = items.at(x, 1.3)
        covariance = own.smooth * own.basis.matrix @ own.basis.matrix.T + own.rough * np.eye(9)
        volume = np.linalg.slogdet(np.eye(9) + covariance * curvature)[1]
        return (mean @ np.linalg.solve(covariance, mean) + volume) / 2

    directions = items.at(x, 1.3).assessed(mean, curvature, KernelPull())[1]
    assert directions.keys() == x.keys()
    for name, value in x.items():  # each starts at its prior's centre
        nudge = 1e-5 * random.normal(size=value.shape)
        up, down = (log_cost(x | {name: value + way * nudge}) for way in (1, -1))
        assert np.vdot(directions[name].slope, nudge) == pytest.approx((down - up) / 2, rel=1e-4)
