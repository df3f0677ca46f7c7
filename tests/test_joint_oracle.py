"""The one learner against dense joint EP, and its sparse algebra against dense algebra."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import dense_joint
from reference.dense_joint import Alternatives

import druthers
from druthers.core.answers import Pairs
from druthers.core.situations import NEW_LEVEL
from druthers.model import uncertainty
from druthers.model.basis.features import Columns, ItemCovariance
from druthers.model.constants import DEFAULTS
from druthers.model.priors import Centred, Independent
from druthers.model.terms import contexts, time
from druthers.model.terms.census import key_of

ITEMS, DAYS = 9, 12
#: People; teams in a question; members of a team; questions.
STUDIES = {
    "pairs": (1, 2, 1, 400),
    "races": (1, 5, 1, 100),
    "teams": (1, 2, 2, 400),
    "people's pairs": (30, 2, 1, 450),
    "people's rankings": (30, 4, 1, 150),
    "people's teams": (30, 3, 2, 200),
}
TRUTH = {"steady": 0.4, "context": 0.1, "cluster": 0.06, "drift": 0.12, "form": 0.02}
TRUTH |= {"drift time": 6.0, "form time": 0.5}


@cache
def fitted(name, most_dense=10**6):
    """The study; the posterior; and what was learned of the scales."""
    people, teams, size, questions = STUDIES[name]
    random, question = np.random.default_rng(1), np.repeat(np.arange(questions), teams)
    item = random.random((questions, ITEMS)).argsort()[:, : teams * size].reshape(-1, size)
    situation = random.integers([3, questions // 6, DAYS], size=(questions, 3))[question]
    shown = Alternatives(np.eye(ITEMS)[item].sum(axis=1), question % people, *situation.T)
    truth = TRUTH | {"tastes": 0.15 * np.eye(ITEMS) * (people > 1)}
    noise = (0.5 - size * TRUTH["cluster"]) * np.eye(len(item))
    root = np.linalg.cholesky(dense_joint.covariance(shown, shown, truth) + noise)
    order = np.argsort(-(root @ random.normal(size=len(item))).reshape(-1, teams))
    rows = pd.DataFrame(situation, columns=["place", "prompt", "day"])
    rows = rows.assign(question=question, user=shown.user, rank=order.argsort().ravel() + 1)
    rows = rows.assign(team=rows.index, item=item.tolist()).explode("item")
    rows["prompt"] = rows.prompt.map("{:03}".format)
    # Without the parts that are no Gaussian process of the oracle's kind.
    linear = replace(DEFAULTS, sharpness_variance=1e-8, newcomer_variance=1e-8)
    with pytest.MonkeyPatch.context() as patch:
        for module in (contexts, time):
            patch.setattr(module, "DEFAULTS", linear)
        patch.setattr(contexts.ByContext, "_variances", _even)
        patch.setattr(uncertainty, "_MOST_DENSE", most_dense)
        model = druthers.fit(rows, context="place", cluster="prompt", time="day")
    order = order + teams * np.arange(questions)[:, None]
    return (shown, order[:, :-1].ravel(), order[:, 1:].ravel()), model, scales_of(model)


def _even(term, scales):
    return np.full(len(term.shares) + 1, np.exp(scales[0]))


def scales_of(model):
    posterior = model._posterior
    learned = posterior.standings.scales().query("level < 0").set_index("kind").estimate
    scales = {kind: learned[kind] ** (1 if "time" in kind else 2) for kind in list(TRUTH)[1:]}
    varied = posterior.population
    tastes = varied.loadings @ varied.loadings.T + np.diag(varied.residual)
    scales["as noise"] = sum(each.as_noise for each in posterior.standings.terms)
    return scales | {"steady": posterior.standings.new_variance, "tastes": tastes}


@cache
def oracle(name):
    answers, _, scales = fitted(name)
    return dense_joint.fit(*answers, scales)


def board(posterior, user, context, day):
    """The oracle's means and deviations, about the average item."""
    situation = (np.full(ITEMS, each) for each in (user, context, -1, day))
    mean, covariance = posterior(Alternatives(np.eye(ITEMS), *situation))
    return about_average(mean, covariance)


def about_average(mean, covariance):
    centring = np.eye(len(mean)) - 1 / len(mean)
    return centring @ mean, np.sqrt(np.diag(centring @ covariance @ centring))


def our_board(model, context, day):
    mean, root, more = model._posterior.standings.worths(
        np.arange(ITEMS), np.array([[context, np.nan, day]])
    )
    return about_average(mean, root @ root.T + np.diag(more))


@pytest.mark.parametrize("name", STUDIES)
def test_boards_are_those_of_joint_ep(name):
    model = fitted(name)[1]
    for context, day in [(0, 0), (1, 6.5), (2, DAYS + 3)]:
        expected, deviation = board(oracle(name)[1], -1, context, day)
        mean, ours = our_board(model, context, day)
        # A person's residual taste for a line-up is taken as new for each line-up.
        most = 0.65 if name == "people's teams" else 0.15
        assert np.abs((mean - expected) / deviation).max() < most
        # Ours also allow for the scales being unsure, which the oracle is given.
        assert 0.93 < (ours / deviation).mean() < 1.2


@pytest.mark.parametrize("name", ["people's pairs", "people's rankings"])
def test_each_persons_utilities_are_those_of_joint_ep(name):
    model = fitted(name)[1]
    for user in (0, 7):
        expected, deviation = board(oracle(name)[1], user, 1, 6)
        mean, ours = about_average(*map(np.asarray, model.posterior(user, context=1, at=6)))
        assert np.abs((mean - expected) / deviation).max() < 0.3
        assert_allclose(ours, deviation, rtol=0.15)


def test_leads_are_those_of_joint_ep_in_new_situations_and_known_clusters():
    (shown, *_), model, _ = fitted("pairs")
    random = np.random.default_rng(0)
    a = random.integers(ITEMS + 1, size=200)  # the last is a newcomer
    b = (a + random.integers(1, ITEMS + 1, 200)) % (ITEMS + 1)
    contexts_ = random.choice([0, 1, 2, NEW_LEVEL], 200)
    clusters = random.choice([*np.unique(shown.cluster)[:5], NEW_LEVEL], 200)
    situation = np.column_stack([contexts_, clusters, random.uniform(-3, 30, 200)])
    mean, variance = model._posterior.leads(Pairs.of(0, a, b, situation=situation))

    answers, _, scales = fitted("pairs")
    wider = replace(shown, members=np.pad(shown.members, ((0, 0), (0, 1))))
    scales = scales | {"tastes": np.zeros((ITEMS + 1, ITEMS + 1))}
    own = np.where(situation[:, :2] < 0, 1000 + np.arange(200)[:, None], situation[:, :2])
    leads = np.eye(ITEMS + 1)[a] - np.eye(ITEMS + 1)[b]
    asked = Alternatives(leads, -np.ones(200), *own.T, situation[:, 2])
    expected, covariance = dense_joint.fit(wider, *answers[1:], scales)[1](asked)
    # A cluster's effect that only one answer has is kept as noise, so it moves no later lead.
    is_new = clusters == NEW_LEVEL
    assert_allclose(mean[is_new], expected[is_new], atol=0.04)
    assert np.corrcoef(mean, expected)[0, 1] > 0.99
    whole = covariance.diagonal() + 1 - 2 * scales["as noise"]
    is_known = np.maximum(a, b) < ITEMS
    assert_allclose(1 + variance[is_known], whole[is_known], rtol=0.05)
    assert_allclose(1 + variance, whole, rtol=0.1)  # ours allow for the scales being unsure


def _nudged(scales, kind, step):
    """A cluster's variance is a share of the noise."""
    change = scales[kind] * np.expm1(step)
    as_noise = scales["as noise"] + change * (kind == "cluster")
    return scales | {kind: scales[kind] + change, "as noise": as_noise}


@pytest.mark.parametrize("name", ["pairs", "teams", "people's rankings"])
def test_the_scales_are_at_the_peak_of_the_joint_evidence(name):
    answers, model, scales = fitted(name)
    peak = oracle(name)[0]
    assert model.evidence == pytest.approx(peak, abs=10)
    for kind in ("context", "cluster", "drift"):
        strays = np.log(scales[kind] / DEFAULTS.situation_variance) + np.array([-0.3, 0.0, 0.3])
        less, more = (
            dense_joint.fit(*answers, _nudged(scales, kind, step))[0] for step in (-0.3, 0.3)
        )
        height = np.array([less, peak, more]) - 0.5 * (strays / DEFAULTS.situation_width) ** 2
        slope, curvature = (height[2] - height[0]) / 0.6, -np.diff(height, 2)[0] / 0.09
        assert abs(slope) < 0.6 * np.sqrt(curvature), kind  # within so many posterior deviations


@pytest.mark.parametrize("name", ["races", "teams", "people's pairs", "people's rankings"])
def test_the_sparse_solver_gives_the_dense_ones_intervals(name):
    dense, sparse = (our_board(fitted(name, *most)[1], 1, 6) for most in ([], [0]))
    assert_allclose(sparse[0], dense[0], atol=1e-6)
    assert not np.allclose(sparse[1], dense[1])
    assert (sparse[1] / dense[1]).mean() == pytest.approx(1, abs=0.08)
    assert_allclose(sparse[1], dense[1], rtol=0.25)  # of 96 draws


def _prior_and_covariance(kind, size, random):
    first, second = np.exp(random.normal(size=2))
    weights, same = random.uniform(0.1, 2, size), np.eye(size)
    if kind == "independent":
        return Independent(first * weights), np.diag(first * weights)
    if kind == "centred":
        along = np.outer(weights, weights) / (weights @ weights)
        return Centred(first, weights), first * (same - 0.999 * along)
    if kind == "items":
        basis = random.normal(size=(size, 2))
        prior = ItemCovariance(Columns(basis), np.array([first]), np.array([second]))
        return prior, first * basis @ basis.T + second * same
    knots, path, scales = (
        weights.cumsum(),
        np.sort(random.integers(3, size=size)),
        random.normal(size=4),
    )
    apart = np.abs(np.subtract.outer(knots, knots))
    drift, form = (
        variance * np.exp(-apart / memory) * np.equal.outer(path, path)
        for variance, memory in np.exp(scales).reshape(2, 2)
    )
    term = time.Paths(0, key_of(path, np.arange(size)), knots, knots[[0, -1]])
    return term.prior(scales), np.kron(drift, np.ones((2, 2))) + np.kron(form, np.diag([1, 0]))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.integers(2, 9),
    st.sampled_from(["independent", "centred", "items", "paths"]),
)
def test_each_prior_is_its_dense_covariance(seed, size, kind):
    random = np.random.default_rng(seed)
    prior, covariance = _prior_and_covariance(kind, size, random)
    same, curvature = np.eye(len(covariance)), random.uniform(0, 5, len(covariance))
    precision, after = np.linalg.inv(covariance), prior.given(curvature)
    assert_allclose(prior.precision_times(same), precision, atol=1e-8)
    assert_allclose(prior.coloured(same) @ prior.coloured(same).T, precision, atol=1e-8)
    assert_allclose(after.solve(same), np.linalg.inv(precision + np.diag(curvature)), atol=1e-9)
    assert_allclose(after.variance(), after.solve(same).diagonal())
    assert after.log_volume == pytest.approx(np.linalg.slogdet(same + covariance * curvature)[1])
