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
from druthers.data import read_answers
from druthers.ep import Effort, Shard
from druthers.model import fit as hierarchical
from druthers.model import optimiser, start
from druthers.model.backend import LocalBackend
from druthers.model.constants import DEFAULTS
from druthers.model.data_summary import DataSummary
from druthers.model.optimiser import Ascent, Assessment, State
from druthers.model.population import PopulationModel
from druthers.model.priors import Integral
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.priors.features import FeaturePrior
from druthers.model.shard_sums import ShardState
from druthers.core.problem import Problem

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
        items = FeaturePrior(random.normal(size=(ITEMS, 2)), constants)
        summary = DataSummary.of(self.answers)
        self.model = PopulationModel(summary, items, random.normal(size=(USERS, 1)), constants)
        self.x = {
            name: value + 0.3 * random.normal(size=value.shape)
            for name, value in self.model.start().items()
        }
        self.x["variance"] = self.uncertainty * random.uniform(0.5, 1.5, (ITEMS, 5))
        self.x["leverage_boost"] = np.array(1.3)

    def people(self):
        return ShardState(Shard.of(self.answers), self.model.tastes.features, 4)

    def totals(self, people=None, **changes):
        broadcast = self.model.at(self.x | changes).broadcast
        return (people or self.people()).totals(replace(broadcast, effort=THOROUGH))

    def solved(self, user, factor_mean):
        """By the dense oracle, and how many others each item was compared with."""
        prior, pairs = self.model.at(self.x).broadcast.prior, self.answers.pairs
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

    loadings, variance = point.broadcast.prior.loadings, point.scale**2 * study.x["variance"]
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
        np.testing.assert_allclose(getattr(totals.sums, name), expected, atol=1e-5, err_msg=name)
    assert totals.log_evidence == pytest.approx(weight @ evidence, abs=1e-5)
    np.testing.assert_allclose(totals.taste_weight_slope, features.T * weight @ surprise, atol=1e-5)


@pytest.mark.parametrize("each", [1, 5, 25])
def test_leverage_from_the_diagonal_is_near_that_from_the_whole_curvature(each):
    study, variance = Study(each), np.zeros((ITEMS, 5))
    variance[:, 0] = 0.05 / np.exp(2.0 * study.x["scale"])
    study.x |= {"variance": variance, "leverage_boost": np.ones(()), "leaning": np.zeros(())}
    exact = 0.0
    for user, centre in enumerate(study.model.tastes.features @ study.x["taste_weights"]):
        curvature = study.solved(user, centre)[0].curvature
        used = dense_sums.leverage(curvature, np.full(ITEMS, 0.05)) * np.diag(curvature)
        exact += study.answers.weight[user] * used
    found = study.totals().sums.used_curvature
    np.testing.assert_allclose(found, exact, rtol=1e-6 if each == 1 else 0.15, atol=1e-9)


def test_the_slopes_are_the_evidences_when_nothing_is_uncertain():
    """Then no correction applies, and each slope is the evidence's plus a Gaussian prior's."""
    study, random = Study(8, 0.0, tie=0.4, effect=0.004), np.random.default_rng(0)
    x, point, vague = study.x, study.model.at(study.x), DEFAULTS.vague_width**2
    directions = study.model.assess(point, study.totals()).directions
    priors = {
        "columns": -point.items.precision_times(x["columns"]),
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
        assert found == pytest.approx((up - down) / 2, rel=1e-3), name


def test_a_step_changes_nothing_that_it_is_given():
    study = Study()
    totals, state = study.totals(), State.at(study.x)
    for _ in range(2):
        kept = deepcopy((state.parameters, state.velocity, state.gain, totals))
        after = [
            optimiser.step(state, study.model.assess(study.model.at(state.parameters), totals), 1.0)
            for _ in range(2)
        ]
        np.testing.assert_equal((state.parameters, state.velocity, state.gain, totals), kept)
        np.testing.assert_equal(after[0].parameters, after[1].parameters)
        assert not np.allclose(after[0].parameters["columns"], state.parameters["columns"])
        state = after[0]


class Cliff:
    """A parabola with its top at 0.2, whose stated curvature is too low, and NaN past 0.5.

    It is its own model, point, backend and totals.
    """

    forgotten = telling_rows = site_change = 0

    def at(self, parameters):
        self.broadcast = self.x = parameters["x"]
        return self

    def totals(self, x):
        self.log_evidence = np.nan if x > 0.5 else -50 * (x - 0.2) ** 2
        return self

    def assess(self, point, totals):
        return Assessment(self.log_evidence, {"x": optimiser.newton(1e5 * (0.2 - self.x), 1e4)}, {})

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
    monkeypatch.setattr("druthers.model.shard_sums._QUICK_FROM_ANSWERS", 0)
    quick = fit(answers)
    assert quick.converged
    assert quick.log_evidence != usual.log_evidence
    users, a, b = np.arange(150), np.arange(150) % 29, np.full(150, 29)
    chances = [
        each.posterior.likelihood.exceeds(*each.posterior.differences(users, a, b))
        for each in (usual, quick)
    ]
    assert np.abs(chances[0] - chances[1]).mean() < 0.02


def test_a_start_on_minibatches_reaches_the_same_fit(monkeypatch):
    random = np.random.default_rng(0)
    answers = ask(crowd(random, 900, 10)[2], 10, random)
    monkeypatch.setattr("druthers.ep.shards._SHARD_COST", 1e6)
    whole = fit(answers)
    visits, totals = [], LocalBackend.totals

    def counting(backend, broadcast):
        visits.append(len(list(backend.map(ShardState.fitted))))
        return totals(backend, broadcast)

    monkeypatch.setattr(LocalBackend, "totals", counting)
    monkeypatch.setattr(start, "_BATCH_ANSWERS", 2000)
    monkeypatch.setattr(start, "_BATCH_PEOPLE", 100)
    batched = fit(answers)
    assert batched.converged
    assert visits[0] == visits[6] <= visits[-1] / 3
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


@dataclass
class DensePrior:
    """`ItemPrior` and `ItemCovariance` for any fixed covariance, in plain algebra."""

    covariances: np.ndarray  # (columns, items, items)

    def start(self, columns):
        return {}

    def at(self, parameters):
        return self

    @property
    def basis(self):
        return self.covariances[0, :, :0]

    @property
    def stiffness(self):
        return np.einsum("cii->ic", np.linalg.inv(self.covariances))

    def _posterior(self, curvature):
        diagonals = curvature.T[:, :, None] * np.eye(len(curvature))
        return np.linalg.inv(np.linalg.inv(self.covariances) + diagonals)

    def precision_times(self, columns):
        return np.linalg.solve(self.covariances, columns.T[:, :, None])[:, :, 0].T

    def solve(self, curvature, slope):
        return np.einsum("cij,jc->ic", self._posterior(curvature), slope)

    def of_mean(self):
        return DensePrior(self.covariances[:1])

    def integrate(self, columns, curvature, basis_slope, basis_curvature):
        posterior = self._posterior(curvature)
        variance = np.einsum("cii->ic", posterior)
        volume = np.sum(np.linalg.slogdet(self.covariances)[1] - np.linalg.slogdet(posterior)[1])
        cost = (np.vdot(columns, self.precision_times(columns)) + volume) / 2
        return Integral(variance, np.vdot(variance, curvature), cost, {})


def test_the_feature_prior_matches_dense_algebra():
    random = np.random.default_rng(8)
    prior = FeaturePrior(random.normal(size=(9, 2)), DEFAULTS)
    x, (curvature, columns) = prior.start(3), random.random((2, 9, 3))
    x = x | {"smooth": np.log([0.7, 0.1, 0.3])}

    def dense(x):
        own = prior.at(x)
        smooth = own.smooth[:, None, None] * (own.basis @ own.basis.T)
        return DensePrior(smooth + own.rough[:, None, None] * np.eye(9))

    ours, plain = prior.at(x), dense(x)
    np.testing.assert_allclose(ours.precision_times(columns), plain.precision_times(columns))
    np.testing.assert_allclose(ours.solve(curvature, columns), plain.solve(curvature, columns))
    found, expected = (each.integrate(columns, curvature, 0.0, 0.0) for each in (ours, plain))
    for part in range(3):
        np.testing.assert_allclose(found[part], expected[part])
    drawn = np.cov(ours.draw(random, 40_000))
    np.testing.assert_allclose(drawn, plain.covariances[0], atol=0.05)
    for name in ("relevance", "rough"):  # each starts at its prior's centre
        nudge = 1e-5 * np.eye(len(x[name]))[0]
        up, down = (
            dense(x | {name: x[name] + way * nudge}).integrate(columns, curvature, 0.0, 0.0)
            for way in (1, -1)
        )
        slope = (down.log_cost - up.log_cost) / 2e-5
        assert found.directions[name].slope[0] == pytest.approx(slope, rel=1e-4)


def test_another_prior_over_items_needs_only_the_interface():
    """Ten items in two contexts. Nobody answers in the second, which borrows from the first."""
    random = np.random.default_rng(0)
    mean, _, utilities = crowd(random, 60, 10)
    answers = ask(np.hstack([utilities, utilities]), 15, random, shown=10)
    cells = np.kron(np.ones((2, 2)) + 0.1 * np.eye(2), np.eye(10))
    prior = DensePrior(np.array([cells, *[0.05 * cells] * 16]))
    result = hierarchical.fit(
        Problem(answers, np.empty((20, 0)), np.empty((60, 0))), item_prior=prior
    )
    population = result.posterior.population
    assert result.converged
    assert np.corrcoef(population.mean[10:], mean)[0, 1] > 0.9
    seen, unseen = (
        np.linalg.norm(np.diff(half, axis=0)) for half in np.split(population.mean_root, 2)
    )
    assert unseen > 1.2 * seen
