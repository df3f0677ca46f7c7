"""What every method must do, seen through the public interface."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from departures import clarity_of
from pandas.testing import assert_frame_equal

import druthers
from druthers.ep import shards
from druthers.methods import METHODS

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

SIZES = {f"i{index}": size for index, size in enumerate(np.linspace(-1, 1, 6))}
ITEMS = pd.DataFrame(
    (SIZES | {"new small": -0.9, "new large": 0.9}).items(), columns=["item", "size"]
)
# Most people like large items; the first six like small ones.
TASTES = {f"u{index}": -2.0 if index < 6 else 2.0 for index in range(24)}
PEOPLE = pd.DataFrame((TASTES | {"newcomer": -2.0}).items(), columns=["user", "age"])


def draw(each, seed):
    random = np.random.default_rng(seed)
    shown = [(user, *random.choice(list(SIZES), 2, replace=False)) for user in [*TASTES] * each]
    frame = pd.DataFrame(shown, columns=["user", "a", "b"])
    lead = frame["user"].map(TASTES) * (frame["a"].map(SIZES) - frame["b"].map(SIZES))
    return frame.assign(outcome=np.where(lead > random.normal(size=len(frame)), "a", "b"))


ANSWERS, HELD_OUT = draw(14, 0), draw(10, 1)
NOT_IN_SHARDS = ("pooled", "collab-gp", "bonilla")


def fit(method, answers=ANSWERS, **options):
    options = {"item_features": ITEMS, "user_features": PEOPLE, "max_passes": 25} | options
    return druthers.fit(answers, method=method, **{"threads": 1} | options)


def chance(model, user, a, b):
    return model.predict(pd.DataFrame({"user": [user], "a": a, "b": b}))["p_a"].item()


@pytest.fixture(scope="module", params=METHODS)
def model(request):
    return fit(request.param)


def test_the_population_ranking_follows_the_majority(model):
    ranking = model.ranking().set_index("item")
    assert list(ranking["rank"]) == list(range(1, len(ranking) + 1))
    assert ranking["score"].is_monotonic_decreasing
    assert (ranking["score_low"] < ranking["score_high"]).all()
    assert ranking["score"]["i5"] > 55 > 45 > ranking["score"]["i0"]


def test_people_get_their_own_rankings(model):
    for user, likes_large in (("u0", model.method == "pooled"), ("u20", True)):
        score = model.ranking(user).set_index("item")["score"]
        assert (score["i5"] > score["i0"]) == likes_large


def test_predictions_are_chances_that_beat_a_coin(model):
    ahead = model.predict(HELD_OUT)
    behind = model.predict(HELD_OUT.rename(columns={"a": "b", "b": "a"}))
    np.testing.assert_allclose(ahead[["p_a", "p_tie", "p_b"]].sum(axis=1), 1.0)
    np.testing.assert_allclose(ahead["p_a"], behind["p_b"], atol=1e-9)
    assert model.evaluate(HELD_OUT).log_loss < (0.66 if model.method == "pooled" else 0.45)


@pytest.mark.parametrize("user", ["u3", None])
def test_predictions_follow_from_the_posterior(model, user):
    mean, covariance = model.posterior(user, ["i1", "i4"])
    assert np.linalg.eigvalsh(covariance).min() > -1e-9
    contrast = np.array([1.0, -1.0])
    lead, variance = contrast @ mean, contrast @ covariance.to_numpy() @ contrast
    clarity = clarity_of(model, user)
    expected = model._posterior.likelihood.exceeds(clarity * lead, clarity**2 * variance)
    assert chance(model, user or "", "i1", "i4") == pytest.approx(expected, abs=1e-6)


def test_a_stranger_is_drawn_from_the_population(model):
    assert chance(model, "stranger", "i5", "i0") == chance(model, "", "i5", "i0")
    assert 0.55 < chance(model, "stranger", "i5", "i0") < 0.92


def test_a_new_person_is_placed_by_their_features(model):
    if "user" in METHODS[model.method].features:
        assert chance(model, "newcomer", "i5", "i0") < 0.5
    else:
        assert "newcomer" not in model.users


@pytest.mark.parametrize("seed", range(1, 5))
def test_the_items_kernel_does_not_crowd_out_the_users_features(seed):
    model = fit("hierarchical", draw(14, seed), max_passes=None)
    assert chance(model, "newcomer", "i5", "i0") < 0.2


def test_a_new_item_is_placed_by_its_features(model):
    if "item" in METHODS[model.method].features:
        assert chance(model, "u20", "new large", "new small") > 0.6
    else:
        with pytest.raises(druthers.InputError, match="no item 'new large'"):
            chance(model, "u20", "new large", "new small")


def test_a_loaded_model_is_the_one_that_was_saved(model, tmp_path):
    model.save(tmp_path / "whole")
    model.save(tmp_path / "shared", with_answers=False)
    whole, shared = druthers.load(tmp_path / "whole"), druthers.load(tmp_path / "shared")
    assert (whole.method, whole.settings) == (model.method, model.settings)
    assert_frame_equal(whole.predict(HELD_OUT), model.predict(HELD_OUT))
    assert_frame_equal(whole.ranking("u0"), model.ranking("u0"))
    assert_frame_equal(shared.ranking(), model.ranking())
    assert chance(shared, "u0", "i5", "i0") == pytest.approx(chance(model, "", "i5", "i0"))


@pytest.mark.parametrize("method", METHODS)
def test_threads_do_not_change_the_fit(method, monkeypatch):
    """Sums taken as the shards finish, and not in their order, would differ in the last digits."""
    monkeypatch.setattr(shards, "_SHARD_SLOTS", 25)  # five shards
    submit, jobs = ThreadPoolExecutor.submit, []

    def submit_some_late(pool, function, *arguments):
        delay = 0.005 * (len(jobs) % 3 == 0)
        jobs.append(function)
        return submit(pool, lambda: time.sleep(delay) or function(*arguments))

    alone = fit(method, max_passes=4)
    monkeypatch.setattr(ThreadPoolExecutor, "submit", submit_some_late)
    together = fit(method, max_passes=4, threads=3)
    assert len(jobs) >= 5 or method in NOT_IN_SHARDS
    assert together.evidence == alone.evidence
    assert_frame_equal(together.predict(HELD_OUT), alone.predict(HELD_OUT), check_exact=True)


@pytest.mark.parametrize("method", METHODS)
def test_ties_get_a_chance(method):
    answers = ANSWERS.assign(outcome=ANSWERS["outcome"].mask(ANSWERS.index % 5 == 0, "tie"))
    assert 0.05 < fit(method, answers, max_passes=10).predict(HELD_OUT)["p_tie"].mean() < 0.45


WITH_SETTINGS = {name: method.settings for name, method in METHODS.items() if method.settings}
# Every setting of every method needs an entry.
CHANGES = {
    "factors": 1,
    "kernel": "matern",
    "length_scale": 0.3,
    "user_length_scale": 5.0,
    "jitter": 0.5,
    "user_jitter": 0.5,
    "pseudo_inputs": 3,
    "most_pairs": 4,
    "iterations": 1,
}


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (method, field.name)
        for method, kind in WITH_SETTINGS.items()
        for field in dataclasses.fields(kind)
    ],
)
def test_a_setting_changes_the_fit_and_is_saved(method, name, tmp_path):
    changed = fit(method, settings={name: CHANGES[name]}, max_passes=3)
    usual = fit(method, max_passes=3)
    assert not np.allclose(changed.predict(HELD_OUT)["p_a"], usual.predict(HELD_OUT)["p_a"])
    changed.save(tmp_path / "model")
    assert druthers.load(tmp_path / "model").settings == usual.settings | {name: CHANGES[name]}


@pytest.mark.parametrize(
    "method", [method for method, kind in WITH_SETTINGS.items() if hasattr(kind, "factors")]
)
def test_more_factors_than_items_are_allowed(method):
    assert fit(method, settings={"factors": 50}).evaluate(HELD_OUT).log_loss < 0.45
