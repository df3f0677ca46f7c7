"""The Python face: labels in, frames out."""

import dataclasses

import numpy as np
import pandas as pd
import polars as pl
import pytest
from departures import clarity_of
from pandas.testing import assert_frame_equal
from scipy.special import ndtr

import druthers
from druthers.methods import METHODS

COLUMNS = "item,score,score_low,score_high,rank,rank_low,rank_high,utility,utility_sd,answers"


@pytest.fixture(scope="module")
def simulation():
    return druthers.simulate(users=60, items=6, answers=12, seed=3)


@pytest.fixture(scope="module")
def answers(simulation):
    return simulation.answers


@pytest.fixture(scope="module")
def model(answers):
    return druthers.fit(answers, threads=1)


def chances(model, pairs):
    return model.predict(pairs[["user", "a", "b"]])["p_a"].to_numpy()


def appearances(answers):
    return pd.concat([answers["a"], answers["b"]]).value_counts()


def test_the_ranking_is_best_first_and_near_the_truth(model, simulation, answers):
    ranking = model.ranking()
    assert ",".join(ranking.columns) == COLUMNS
    assert ranking["rank"].tolist() == [1, 2, 3, 4, 5, 6]
    assert ranking["score"].is_monotonic_decreasing
    ranking = ranking.set_index("item")
    assert (ranking["score"] - simulation.truth.set_index("item")["score"]).abs().max() < 12
    assert ranking["answers"].to_dict() == appearances(answers).to_dict()


def test_a_higher_level_widens_the_intervals(model):
    narrow, wide = model.ranking(level=0.5), model.ranking(level=0.99)
    assert (wide["score_low"] < narrow["score_low"]).all()
    assert (wide["score_high"] > narrow["score_high"]).all()


def test_each_person_is_ranked_as_when_asked_for_alone(model, answers):
    everyone = model.ranking(all_users=True)
    assert len(everyone) == 60 * 6
    own = everyone[everyone["user"] == "u7"].drop(columns="user").reset_index(drop=True)
    assert_frame_equal(own, model.ranking("u7"))
    counts = own.set_index("item")["answers"]
    assert counts[counts > 0].to_dict() == appearances(answers[answers["user"] == "u7"]).to_dict()


@pytest.mark.parametrize("user", ["u7", None])
def test_predictions_follow_from_the_posterior(model, user):
    a, b = model.items[4], model.items[1]
    mean, covariance = model.posterior(user, [a, b])
    variance = covariance.loc[a, a] + covariance.loc[b, b] - 2 * covariance.loc[a, b]
    row = model.predict(pd.DataFrame({"user": [user], "a": a, "b": b})).iloc[0]
    noise = clarity_of(model, user) ** -2
    assert row["p_a"] == pytest.approx(ndtr((mean[a] - mean[b]) / np.sqrt(noise + variance)))
    assert row["p_a"] + row["p_tie"] + row["p_b"] == pytest.approx(1)


def test_unknown_empty_and_absent_users_are_the_same_new_person(model):
    pairs = pd.DataFrame({"user": ["nobody", "", "u7"], "a": model.items[0], "b": model.items[1]})
    unknown, empty, known = chances(model, pairs)
    assert unknown == empty == model.predict(pairs[["a", "b"]])["p_a"][0] != known


def test_an_empty_user_is_new_even_if_some_answers_had_none(answers):
    model = druthers.fit(answers.assign(user=answers["user"].replace("u7", "")))
    pairs = pd.DataFrame({"user": ["nobody", ""], "a": model.items[0], "b": model.items[1]})
    unknown, empty = chances(model, pairs)
    assert unknown == empty


def test_evaluation_matches_the_predictions(model, answers):
    some = answers[answers["user"].isin(["u7", "u9"]) & (answers["a"] != model.items[0])]
    some = pd.concat([some, some.assign(user="stranger")])
    p_a = model.predict(some, side_bias=True)["p_a"].to_numpy()
    p_seen = np.where(some["outcome"] == "a", p_a, 1 - p_a)
    evaluation = model.evaluate(some)
    assert evaluation.answers == len(some)
    assert evaluation.log_loss == pytest.approx(-np.log(p_seen).mean())
    assert evaluation.error == pytest.approx((p_seen < 0.5).mean())


def swapped(answers):
    outcome = answers["outcome"].map({"a": "b", "b": "a"})
    return answers.assign(a=answers["b"], b=answers["a"], outcome=outcome)


def as_winners(answers):
    won = answers["outcome"] == "a"
    a, b = answers["a"], answers["b"]
    return answers[["user"]].assign(winner=a.where(won, b), loser=b.where(won, a))


def shuffled(answers):
    return answers.sample(frac=1, random_state=0)


def as_polars(answers):
    return pl.DataFrame(answers.to_dict("list"))


@pytest.mark.parametrize("rewrite", [swapped, shuffled, as_polars])
def test_the_same_answers_written_otherwise_give_the_same_model(model, answers, rewrite):
    other = druthers.fit(rewrite(answers), threads=1)
    np.testing.assert_allclose(chances(other, answers), chances(model, answers), atol=2e-3)


def test_winners_and_losers_differ_only_by_the_side_bias_that_they_cannot_show(model, answers):
    other = druthers.fit(as_winners(answers), threads=1)
    np.testing.assert_allclose(chances(other, answers), chances(model, answers), atol=0.015)


def test_renaming_changes_nothing(model, answers):
    names = {
        label: f"é {999 - place}"  # reverses the order of the labels
        for place, label in enumerate([*model.users, *model.items])
    }
    renamed = answers.assign(**{key: answers[key].map(names) for key in ("user", "a", "b")})
    other = druthers.fit(renamed, threads=1)
    np.testing.assert_allclose(chances(other, renamed), chances(model, answers), atol=2e-3)


def test_the_number_of_threads_changes_nothing():
    answers = druthers.simulate(users=1500, items=6, answers=6, seed=0).answers
    one, three = (druthers.fit(answers, threads=threads) for threads in (1, 3))
    assert one.evidence == three.evidence
    np.testing.assert_array_equal(chances(one, answers), chances(three, answers))


def test_an_item_known_only_by_its_features_is_ranked_by_them():
    size = np.arange(12)
    rows = [(f"u{(a + b) % 9}", f"s{a}", f"s{b}") for a in size for b in size[:a]]
    answers = pd.DataFrame(rows, columns=["user", "winner", "loser"])
    features = pd.DataFrame(
        {"item": [*(f"s{a}" for a in size[1:]), "big", "small"], "size": [*size[1:], 10.5, 1.5]}
    )
    model = druthers.fit(answers, item_features=features)
    ranking = model.ranking().set_index("item")
    assert ranking.loc["big", "score"] > ranking.loc["small", "score"] + 10
    assert ranking.loc["big", "answers"] == 0
    assert any("11 of 13 rows matched" in note and "'s0'" in note for note in model.notes)


def test_a_person_known_only_by_their_features_is_predicted_by_them():
    rows = [(f"u{n}", *(("tea", "ale") if n % 2 else ("ale", "tea"))) for n in range(80)] * 2
    answers = pd.DataFrame(rows, columns=["user", "winner", "loser"])
    people = pd.DataFrame({"user": [f"u{n}" for n in range(82)], "town": [7, 3] * 41})
    model = druthers.fit(answers, user_features=people, user_categorical=["town"])
    even, odd = chances(model, pd.DataFrame({"user": ["u80", "u81"], "a": "tea", "b": "ale"}))
    assert even < 0.4 < 0.6 < odd


def test_numbers_are_labels_whatever_their_type():
    answers = pd.DataFrame({"user": [1, 1, 2], "winner": [10, 10, 20], "loser": [20.0, 30.0, 30.0]})
    model = druthers.fit(answers)
    assert model.items.tolist() == ["10", "20", "30"]
    assert_frame_equal(model.ranking(2), model.ranking("2"))
    assert model.posterior(1.0, [30, "10"])[0].index.tolist() == ["30", "10"]


AWKWARD = {
    "one answer": ["x a b"],
    "unanimous": [f"{user} a b" for user in "xyz"] * 30,
    "contradiction": ["x a b", "x b a", "y a b", "y b a"],
    "groups that never met": ["x a b", "y c d"],
}


@pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("case", AWKWARD)
def test_no_result_is_nan(method, case):
    rows = [row.split() for row in AWKWARD[case]]
    model = druthers.fit(pd.DataFrame(rows, columns=["user", "winner", "loser"]), method=method)
    pairs = pd.DataFrame({"user": ["x", ""], "a": "a", "b": model.items[-1]})
    assert np.isfinite(model.evidence)
    for table in (model.ranking(), model.ranking("x"), model.predict(pairs)):
        assert np.isfinite(table.select_dtypes("number").to_numpy()).all()


def test_answers_without_users_are_one_persons(answers):
    model = druthers.fit(answers.drop(columns="user"))
    assert "720 answers, 1 person, 6 items" in str(model)
    ranking = model.ranking()
    assert (ranking["score_high"] - ranking["score_low"]).max() < 15


@pytest.mark.parametrize("most", [1, 2, 5])
def test_a_fit_that_is_cut_short_warns_and_returns(answers, most):
    seen = []
    with pytest.warns(druthers.ConvergenceWarning) as caught:
        model = druthers.fit(answers, max_passes=most, progress=lambda n, evidence: seen.append(n))
    assert caught[0].filename == __file__
    assert seen == list(range(1, most + 1)) and not model.converged
    assert len(model.ranking()) == 6
    assert model.update().converged


def test_features_that_a_method_cannot_use_are_ignored_with_a_warning(answers):
    people = pd.DataFrame({"user": ["u7", "other"], "age": [30, 40]})
    with pytest.warns(druthers.DruthersWarning, match="pooled cannot use user features"):
        model = druthers.fit(answers, user_features=people, method="pooled")
    assert "other" not in model.users


def test_a_fit_that_ends_in_nan_is_an_error(answers, monkeypatch):
    sound = METHODS["pooled"].fit

    def broken(problem):
        return dataclasses.replace(sound(problem), log_evidence=np.nan)

    monkeypatch.setattr("druthers.model.fit.fit_pooled", broken)
    with pytest.raises(druthers.FitError, match="broke down"):
        druthers.fit(answers, method="pooled")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "Poled"}, "Did you mean 'pooled'"),
        ({"seed": -1}, "seed must be a whole number"),
        ({"threads": 0}, "threads must be a whole number"),
        ({"max_passes": 1.5}, "max_passes must be a whole number"),
        ({"item_categorical": ["kind"]}, "no item features"),
        ({"item_features": pd.DataFrame({"item": ["p", "q"], "x": [1, 2]})}, "no row matches"),
    ],
)
def test_unusable_options_are_named(answers, options, message):
    with pytest.raises(druthers.InputError, match=message):
        druthers.fit(answers, **options)


def test_typos_get_the_nearest_label(model, tmp_path):
    item, other = model.items[:2]
    pairs = tmp_path / "pairs.csv"
    pairs.write_text(f"user,a,b\nu7,{item},{other}\nu7,{other},{item}x\n")
    with pytest.raises(druthers.InputError, match=f"pairs.csv, row 3: .* Did you mean '{item}'"):
        model.predict(pairs)
    with pytest.raises(druthers.InputError, match=f"Did you mean '{item}'"):
        model.evaluate(pd.DataFrame({"winner": [f"{item}x"], "loser": other}))
    with pytest.raises(druthers.InputError, match=f"Did you mean '{item}'"):
        model.posterior("u7", [f"{item}x"])
    with pytest.raises(druthers.InputError, match=r"no user 'U7'\. Did you mean 'u7'"):
        model.ranking("U7")


@pytest.mark.parametrize("level", [0, 1, 90, float("nan")])
def test_a_level_must_be_a_probability(model, level):
    with pytest.raises(druthers.InputError, match="between 0 and 1"):
        model.ranking(level=level)


@pytest.mark.parametrize("index", [None, "user", ["user", "outcome"]])
def test_predictions_line_up_with_the_frame_they_were_asked_for(model, answers, index):
    held_out = answers.sample(30, random_state=0).drop_duplicates("user").assign(part="x")
    held_out.iloc[::2, -1] = "y"
    expected = np.where(held_out.part == "x", chances(model, held_out), np.nan)
    held_out = held_out if index is None else held_out.set_index(index)
    held_out["p"] = model.predict(held_out, where={"part": "x"})["p_a"]
    np.testing.assert_array_equal(held_out["p"], expected)


def test_a_misspelt_keyword_is_never_ignored(model, answers):
    for call in (model.ask, model.update):
        with pytest.raises(TypeError, match=rf"{call.__name__}\(\) got .* 'usr'"):
            call(usr="u7")
    with pytest.raises(TypeError, match=r"fit\(\) got .* 'item_feature'"):
        druthers.fit(answers, item_feature="items.csv")


@pytest.mark.parametrize(
    "options", [{"columns": ["user"]}, {"where": "user=u1"}, {"where": {"user": ["u1", "u2"]}}]
)
def test_a_reading_option_of_the_wrong_shape_shows_the_right_one(answers, options):
    with pytest.raises(druthers.InputError, match="as a dict of single values, such as"):
        druthers.fit(answers, **options)


def test_one_number_is_a_label_too(answers):
    model = druthers.fit(answers.assign(user=answers.user.str[1:].astype(int)), threads=1)
    assert set(model.users) - set(model.without(7).users) == {"7"}
