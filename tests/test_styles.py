"""People and judges who answer in their own way, and times that mislead."""

from dataclasses import replace

import departures
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from test_engine import THOROUGH, random_pairs, random_prior

import druthers
from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import NO_MATRIX
from druthers.core.likelihoods import CLARITY, STRAY, Likelihood, chance_outcomes, pair_levels
from druthers.core.situations import Circumstance
from druthers.ep import Shard, padded, solve
from druthers.ep.styles import responses_of

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


def fitted(simulate, seed=0, **keywords):
    study = simulate(np.random.default_rng(seed), **keywords)
    model = druthers.fit(study.votes, threads=1, **study.options)
    assert model.converged
    return study, model


def column(model, name="utility", **where):
    ranking = model.ranking(**where)
    return ranking.set_index(ranking.item.astype(int))[name].sort_index()


def test_the_scores_of_styles_are_the_slopes_of_the_evidence():
    random = np.random.default_rng(0)
    pairs = random_pairs(9, 70, users=3)
    pairs = replace(pairs, situation=random.integers(2, size=(len(pairs), 1)) * 1.0)
    item, group = (
        np.array([0, 3, 5, 7, 1, 3, 8], np.int32),
        np.array([0, 1, 1, 2, 0, 1, 2], np.int32),
    )
    sets = Sets(np.array([1, 2], np.int32), np.array([0, 4, 7]), item, group)
    place = Circumstance("place", "context", pd.Index(["x", "y"]))
    answers = Answers.of(pd.RangeIndex(3), pd.RangeIndex(9), pairs, sets)
    shard = Shard.of(replace(answers, circumstances=(place,)))
    prior = replace(random_prior(9), factor_mean=NO_MATRIX)

    def solved(x):
        style = np.column_stack([np.exp(x[:9].reshape(3, 3)), [0.0, 0.5, 2.0]])
        contexts = {
            "context_styles": np.exp(x[9:13].reshape(2, 2)),
            "context_counts": np.array([2]),
        }
        own, link = replace(prior, style=style), Likelihood(thresholds=x[13:], **contexts)
        return padded(own, shard, link), solve(own, shard, link, THOROUGH, cavities=True), link

    at = np.append(random.normal(0, 0.3, 13), [0.4, 1.3])
    found, of_people = responses_of(shard, *solved(at))
    expected = [
        (solved(at + step)[1].log_evidence - solved(at - step)[1].log_evidence).sum() / 2e-3
        for step in 1e-3 * np.eye(len(at))
    ]
    slopes = of_people[:, 0], found.of_contexts[:2, 0], found.threshold_slope
    assert_allclose(np.concatenate(slopes, axis=None), expected, atol=3e-3)


@pytest.mark.parametrize("outcome", [0, 1, 2, -1])
def test_one_answer_in_a_style_has_its_exact_chance(outcome):
    pair = Pairs.of(0, [0], [1], outcome, offers_tie=True)
    shard = Shard.of(Answers.of(pd.RangeIndex(1), pd.RangeIndex(9), pair))
    style, link = np.array([[0.5, 2.0, 0.8, 0.7]]), Likelihood(thresholds=np.array([0.4, 1.0]))
    prior = replace(random_prior(9), factor_mean=NO_MATRIX, style=style)
    gap = np.eye(9)[0] - np.eye(9)[1]
    deviation = np.sqrt(gap @ prior.covariance() @ gap + 2 * 0.7 + 0.8**-2)
    edges = np.array([-1.4, -0.2, 0.2, 1.4, np.inf])[outcome + 1 : outcome + 3]
    expected = np.diff(ndtr((edges - gap @ prior.mean) / deviation))
    assert_allclose(np.exp(solve(prior, shard, link).log_evidence), expected, rtol=1e-6)
    assert_allclose(
        np.sort(np.abs(link.bounds_of(pair_levels(pair), style)[:, 0])), np.sort(abs(edges))
    )


def test_a_chance_lies_within_the_bounds_of_its_step():
    chances = np.append(expit(np.random.default_rng(0).normal(0, 4, 500)), 0.5)
    pairs = Pairs.of(0, 0 * chances, 1, chance_outcomes(chances))
    low, high = expit(1.702 * Likelihood(chance_noise=1.0).bounds[pair_levels(pairs)].T)
    favoured = np.maximum(chances, 1 - chances)
    assert ((low <= favoured) & (favoured <= high)).all()
    assert (high - low).max() < 0.04


def test_each_persons_tie_width_is_learned_kept_and_updated(tmp_path):
    study, model = fitted(departures.own_tie_widths)
    votes = study.votes
    said = model.predict(votes).p_tie.groupby(votes.user).mean()
    assert (said - (votes.outcome == "tie").groupby(votes.user).mean()).abs().mean() < 0.04
    stranger = model.predict(votes.drop(columns="user")).p_tie.mean()
    assert stranger == pytest.approx((votes.outcome == "tie").mean(), abs=0.04)
    hesitant = votes[:30].assign(user="new", outcome=["tie"] * 27 + ["a"] * 3)
    model.update(hesitant, refit=False).save(tmp_path / "model")
    assert druthers.load(tmp_path / "model").predict(hesitant).p_tie.mean() > 0.7


def test_people_who_stretch_a_scale_differently_share_one_board():
    for seed in range(3):
        study, model = fitted(departures.stretched_grades, seed, people=4)
        found = model.ranking().set_index("item").score[study.truth.index]
        assert np.polyfit(found, study.truth, 1)[0] == pytest.approx(1, abs=0.3)
        assert model.evaluate(study.votes).graded_log_loss < 1.9


def test_a_noisy_person_gets_less_sure_chances():
    random = np.random.default_rng(0)
    noise = np.where(np.arange(20) < 5, 4.0, 0.7)
    a, b, lead, user, _ = departures.crowd(random, 20, 150, 10, noise, np.full(20, 1.0))
    clarity = druthers.fit(departures.table(a, b, lead, user=user))._posterior.styles(np.arange(20))
    labels = np.argsort(np.arange(20).astype(str))
    assert clarity[labels < 5, CLARITY].max() < clarity[labels >= 5, CLARITY].min()


@pytest.mark.parametrize("refit", [False, True])
def test_a_dissenter_among_many_gets_their_own_order(refit):
    random, order = np.random.default_rng(1), ["4", "0", "1", "2", "3"]
    worth, (a, b) = np.linspace(1.2, -1.2, 5), departures.pairs(random, 5, 6000)
    lead = worth[a] - worth[b] + random.normal(size=6000)
    model = druthers.fit(departures.table(a, b, lead, user=np.arange(6000) % 300))
    own = [("me", one, other) for at, one in enumerate(order) for other in order[at + 1 :]]
    after = model.update(pd.DataFrame(own * 2, columns=["user", "winner", "loser"]), refit=refit)
    assert after.ranking("me").item.tolist() == order
    assert (after._posterior.styles(np.arange(301))[:, STRAY] > 1).sum() == 1
    assert_allclose(column(after, "score"), column(model, "score"), atol=1.0)
    means = after.explain.recommend(all_users=True, seen=True).query("user == 'me'")
    assert means.item.tolist() == order


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_a_judges_chances_measure_the_chances(noise):
    study, model = fitted(departures.chances, noise=noise)
    found = model.ranking().set_index("item").score[study.truth.index]
    assert_allclose(found, study.truth, atol=2.0 if noise else 0.8)
    more = pd.DataFrame({"a": ["0"], "b": "1", "chance_of_a": 0.5})
    assert not model.update(more).predict(more).p_tie.any()


@pytest.mark.parametrize("as_numbers", [False, True])
def test_plain_votes_and_chances_share_one_scale(as_numbers):
    study, random = departures.chances(np.random.default_rng(0)), np.random.default_rng(1)
    won = random.random(len(study.votes)) < study.votes.chance_of_a
    votes = study.votes[["a", "b"]].assign(outcome=np.where(won, "a", "b"))
    votes = study.votes.assign(chance_of_a=1.0 * won) if as_numbers else votes
    ranking = druthers.fit(pd.concat([study.votes[:300], votes])).ranking().set_index("item")
    assert ranking.answers.sum() == 2 * 1300
    assert_allclose(ranking.score[study.truth.index], study.truth, atol=4.0)


def test_a_model_that_kept_chances_as_grades_refuses_more():
    votes = departures.chances(np.random.default_rng(0)).votes[:100]
    grades = votes[["a", "b"]].assign(outcome=(8 * votes.chance_of_a - 4).round().astype(int))
    record = replace(druthers.fit(grades)._record, layout="two sides, with chances")
    with pytest.raises(druthers.InputError, match="afresh"):
        druthers.Model(record).update(votes)


def test_a_judge_may_be_both_a_user_and_a_context():
    study = departures.judged(np.random.default_rng(0))
    user = np.where(study.votes.source == "judge", -1, np.arange(len(study.votes)) % 100)
    model = druthers.fit(study.votes.assign(user=user), **study.options)
    assert model.converged
    assert_allclose(model.explain.context_summary().sharpness, 1.0, atol=0.2)


def test_someone_new_ties_as_often_as_people_do():
    votes = departures.own_tie_widths(np.random.default_rng(0)).votes
    votes = votes[(votes.outcome != "tie") | (votes.user % 3 == 0)]
    said = druthers.fit(votes).predict(votes.drop(columns="user")).p_tie.mean()
    assert said == pytest.approx(
        (votes.outcome == "tie").groupby(votes.user).mean().mean(), abs=0.02
    )


def test_only_the_context_that_ties_is_said_to():
    study, model = fitted(departures.only_people_tie)
    votes = study.votes
    ties = model.predict(votes).p_tie.groupby(votes.source).mean()
    assert_allclose(ties, (votes.outcome == "tie").groupby(votes.source).mean(), atol=0.02)
    widths = model.explain.context_summary().set_index("context").tie_width
    assert_allclose(widths[["human", "judge"]], [0.6, 0.0], atol=0.06)


def test_a_judge_that_likes_length_leaves_the_human_board_alone():
    study, model = fitted(departures.judge_likes_length)
    found = model.ranking(context="human").set_index("item").score[study.truth.index]
    assert_allclose(found, study.truth, atol=6.0)
    slopes = model.explain.context_summary().set_index("context")["slope: gap"]
    assert_allclose(slopes[["human", "judge"]], [0.0, 0.6], atol=0.1)


def test_each_context_has_its_own_slope_in_sets():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"question": np.arange(1800) // 3, "size": random.normal(size=1800)})
    rows["item"] = random.random((600, 6)).argsort()[:, :3].ravel()
    rows["place"] = np.where(rows.question % 2, "up", "down")
    felt = rows["size"] * np.where(rows.place == "up", 1, -1) + random.normal(0, 0.7, 1800)
    rows["chosen"] = 1 * (felt == felt.groupby(rows.question).transform("max"))
    model = druthers.fit(rows, context="place", covariates=["size"])
    slopes = model.explain.context_summary().set_index("context")["slope: size"]
    assert_allclose(slopes[["up", "down"]], [1, -1], atol=0.25)


@pytest.mark.parametrize("seed", range(3))
def test_home_keeps_its_advantage_when_it_is_nearly_always_first(seed):
    study, model = fitted(departures.home, seed)
    games = study.votes.query("home == 1")
    assert model.predict(games).p_a.mean() == pytest.approx((games.outcome == "a").mean(), abs=0.01)
    mirrored = games.assign(a=games.b, b=games.a, home=-1)
    assert_allclose(model.predict(mirrored).p_b, model.predict(games).p_a)


def test_generations_keep_their_distance():
    study, model = fitted(departures.generations)
    assert np.subtract(*column(model)[[23, 0]]) == pytest.approx(23 * 0.15, abs=0.8)
    slip = pd.DataFrame({"a": [22], "b": 20, "outcome": "a", "day": -5000})
    assert_allclose(
        column(druthers.fit(pd.concat([study.votes, slip]), time="day")), column(model), atol=0.3
    )


@pytest.mark.parametrize("date", ["2202-05-30", "2021-05-30", "1920-05-30"])
def test_a_mistyped_year_moves_nothing_and_is_named(date):
    clean, slipped = (fitted(departures.mistyped_year, date=own)[1] for own in (None, date))
    assert_allclose(column(slipped), column(clean), atol=0.1)
    assert not slipped.ranking().idle.any()
    assert date in " ".join(slipped.notes)
    assert "slip" not in " ".join(clean.notes)
