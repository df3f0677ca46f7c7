"""Lists where people chose their own items, and tables of clicks."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import druthers
from druthers.analysis.insight import uptake
from druthers.data import read_answers

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

PEOPLE, ITEMS, GENRES = 150, 60, 3
QUALITY = np.random.default_rng(0).normal(size=ITEMS)


def rated(deal, seed=1):
    """Eight ratings each. `deal(person)` gives the log odds of meeting each item."""
    random = np.random.default_rng(seed)
    met = [np.argsort(deal(at) + random.gumbel(size=ITEMS))[-8:] for at in range(PEOPLE)]
    item = np.concatenate(met)
    stars = (QUALITY[item] + random.normal(size=len(item))).round()
    return pd.DataFrame({"user": np.arange(len(item)) // 8, "item": item, "rating": stars})


def by_genre(person):
    return 3.0 * (np.arange(ITEMS) % GENRES == person % GENRES) + QUALITY / 2


def as_pairs(ratings):
    a, b = (ratings.iloc[side::2].reset_index() for side in (0, 1))
    grade = np.sign(a["rating"] - b["rating"])
    return pd.DataFrame({"user": a["user"], "a": a["item"], "b": b["item"], "outcome": grade})


def in_own_genre(lists):
    return (lists["user"].astype(int) % GENRES == lists["item"].astype(int) % GENRES).mean()


@pytest.fixture(scope="module")
def films():
    return druthers.fit(rated(by_genre), threads=1)


@pytest.fixture(scope="module")
def clicks():
    return rated(by_genre)[["user", "item"]]


@pytest.fixture(scope="module")
def shop(clicks):
    return druthers.fit(clicks, threads=1)


def test_lists_have_what_people_would_take_up_and_like(films, shop):
    chosen, clicked = (own.explain.recommend(n=3, all_users=True) for own in (films, shop))
    liked = films.explain.recommend(n=3, all_users=True, order="liking")
    assert in_own_genre(liked) < 0.5 < 0.85 < min(in_own_genre(chosen), in_own_genre(clicked))
    of_chosen, of_clicked = (QUALITY[own["item"].astype(int)].mean() for own in (chosen, clicked))
    assert of_chosen > of_clicked + 0.05


@pytest.mark.parametrize("kind", ["films", "shop"])
def test_every_way_of_asking_gives_one_list(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    everyone = model.explain.recommend(n=ITEMS, all_users=True)
    assert len(everyone) == PEOPLE * (ITEMS - 8)
    model.save(tmp_path / "m.druthers")
    druthers.load(tmp_path / "m.druthers").write_results(tmp_path / "lists", recommend=ITEMS)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "lists"), everyone)
    stock = pd.DataFrame({"user": [None] * 20 + [7] * 20, "item": range(40)})
    stocked = model.explain.recommend(n=ITEMS, all_users=True, candidates=stock)
    for user, limit in (("7", 40), ("8", 20)):
        own = everyone.loc[everyone["user"] == user, "item"]
        assert [*model.explain.recommend(user, ITEMS)["item"]] == [*own]
        own = [*own[own.astype(int) < limit]]
        assert [*stocked.loc[stocked["user"] == user, "item"]] == own
        assert [*model.explain.recommend(user, ITEMS, candidates=range(limit))["item"]] == own
    assert model.explain.recommend("7", candidates=[]).empty


def test_a_visitor_gets_the_popular_items_until_they_choose(shop, clicks):
    counts = clicks["item"].astype(str).value_counts()
    assert [*counts[shop.explain.recommend("stranger")["item"]]] == [*counts[:5]]
    later = shop.update(pd.DataFrame({"user": "stranger", "item": [1, 4, ITEMS]}), refit=False)
    offered = later.explain.recommend("stranger", 8)["item"].astype(int)
    assert (offered % GENRES == 1).all() and not offered.isin([1, 4]).any()
    assert later._uptake.learned is shop._uptake.learned


@pytest.mark.parametrize(
    ("deal", "form", "is_choice"),
    [
        (lambda _: 0.0, None, False),
        (lambda _: QUALITY, None, False),  # the better items were dealt more often
        (lambda _: 99.0 * (np.arange(ITEMS) < 4), None, False),  # a core that everyone got
        (lambda at: 99.0 * (np.arange(ITEMS) // 8 == at % 7), None, False),  # seven versions
        (lambda at: 99.0 * (np.arange(ITEMS) % 2 == at % 2), as_pairs, False),  # two topics
        (lambda at: by_genre(at) + QUALITY / 2, as_pairs, True),
    ],
)
def test_only_people_s_own_choice_counts(deal, form, is_choice):
    for seed in range(3):
        answers = read_answers(rated(deal, seed).pipe(form or pd.DataFrame)).answers
        assert (
            uptake.uptake_of(answers, QUALITY[answers.items.astype(int)]) is not None
        ) == is_choice


@pytest.mark.parametrize("block", [12, 5])
def test_each_item_is_a_ridge_regression_on_the_others(block, monkeypatch):
    monkeypatch.setattr(uptake, "_LARGEST_BLOCK", block)
    monkeypatch.setattr(uptake, "_FACTORS", 3)
    met = (np.random.default_rng(0).random((80, 12)) < 0.3).astype(np.float32)
    learned = uptake.Uptake.learn(sparse.csr_array(met), 2.0, 2, False)
    counts, blocks = met.sum(axis=1), learned.place // learned.within.shape[1]
    weight = np.maximum(counts, 1) ** -0.5
    weight *= counts.sum() / (weight @ counts)
    expected = np.empty_like(met)
    for item in range(12):
        is_near = blocks == blocks[item]
        factors = met[:, ~is_near] @ learned.loadings[~is_near, : 3 * (block < 12)]
        design = np.hstack([met[:, is_near & (np.arange(12) != item)], factors])
        gram = design.T * weight @ design
        gram += np.diag(2.0 * (gram.diagonal() + 1.0) ** 0.25)
        expected[:, item] = design @ np.linalg.solve(gram, design.T * weight @ met[:, item])
    damping = (weight @ met + 1.0) ** -0.25
    leading = np.linalg.svd(np.sqrt(weight)[:, None] * met * damping)[2][:2]
    expected += (met * damping) @ leading.T * [0.5, 0.25] @ leading / damping
    expected = expected.clip(0.0) + 0.01 * learned.popularity
    np.testing.assert_allclose(learned.of(sparse.csr_array(met)), expected, atol=1e-5)


def test_clicks_are_counted_once_and_rank_by_popularity(shop, clicks):
    assert "1,200 answers, 150 people, 60 items (layout: clicks)" in str(shop)
    board = shop.ranking().set_index("item")
    counts = clicks["item"].astype(str).value_counts()[board.index]
    assert [*board["answers"]] == [*counts]
    assert board["score"].corr(counts) > 0.8
    assert shop.ranking("3")["answers"].sum() == 8


def test_later_clicks_join_as_if_they_had_come_at_once(shop, clicks):
    def rows(model):
        answers = model._answers
        user = answers.users[answers.sets.user.repeat(np.diff(answers.sets.start))]
        return sorted(zip(user, answers.items[answers.sets.item], answers.sets.group, strict=True))

    early = clicks[(clicks["item"] > 3) & (clicks["user"] > 9)]
    log = clicks.drop(early.index[5:]).assign(timestamp="2026-01-01")  # five are repeats
    later = druthers.fit(early, threads=1, max_passes=2).update(log, threads=1)
    assert rows(later) == rows(shop)


def test_a_person_s_ratings_leave_their_clicks_as_they_were(shop):
    later = shop.update(pd.DataFrame({"user": 3, "item": [0, 1], "rating": [5, 1]}), refit=False)
    sets = later._answers.sets
    assert sets.answers()[sets.are_clicks()].sum() == 1200 and np.isfinite(sets.rating).all()


def test_held_out_clicks_that_are_random_cannot_be_predicted():
    clicks = rated(lambda _: 0.0)[["user", "item"]]
    model = druthers.fit(clicks.iloc[::2], threads=1)
    assert model.evaluate(clicks.iloc[1::2]).error == pytest.approx(0.5, abs=0.04)


def test_a_column_that_may_be_a_verdict_is_not_taken_for_clicks(clicks):
    with pytest.raises(druthers.InputError, match="give only the columns user and item"):
        druthers.fit(clicks.assign(stars=3))


def test_clicks_in_groups_are_updated(clicks):
    model = druthers.fit(clicks[:80].assign(shop=[*"xy"] * 40), by="shop", threads=1)
    later = model.update({"user": "stranger", "item": model.items[0], "shop": "x"}, threads=1)
    assert later.groups["x"].ranking()["answers"].sum() == 41


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_start_keeps_a_first_click_that_says_nothing_yet():
    model = druthers.start([*"xyz"]).update({"user": "u", "item": "x"}, threads=1)
    model = model.update({"user": "v", "item": "y"}, threads=1)
    assert {*model.explain.recommend("u")["item"]} == {"y", "z"}


@pytest.mark.parametrize(("name", "columns"), [("userId", {}), ("Shopper", {"user": "Shopper"})])
def test_candidates_name_their_people_as_the_answers_did(name, columns):
    model = druthers.fit({name: [*"uvw"], "item": [*"xyz"]}, columns=columns, threads=1)
    stock = {name: "u", "item": "y"}, {name: "v", "item": "z"}
    lists = model.explain.recommend(all_users=True, candidates=stock)
    assert lists[["user", "item"]].to_numpy().tolist() == [["u", "y"], ["v", "z"]]
