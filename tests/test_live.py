"""One answer at a time: it is read as any file is, and moves a model as a refit would."""

from dataclasses import replace

import maxdiffs
import numpy as np
import pandas as pd
import pytest
from arenas import arena

import druthers
from druthers.data import ReadOptions, read_answers
from druthers.data.live import read_live
from druthers.data.merge import appended, merged
from druthers.ep.following import Probes, Pull, Step

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")

RANDOM = np.random.default_rng(0)


def simulated(kind, **options):
    return druthers.simulate(4, 5, 4, kind=kind, **options).answers


def games(count, players=12):
    """Of two teams of two."""
    item = RANDOM.random((count, players)).argsort()[:, :4]
    felt = (item / players).reshape(-1, 2, 2).sum(axis=2) + RANDOM.normal(0, 0.7, (count, 2))
    rows = pd.DataFrame({"question": np.arange(count).repeat(4), "item": item.ravel()})
    return rows.assign(team=[*"xxyy"] * count, rank=1 + (-felt).argsort().repeat(2))


def choices(people, questions):
    rows = people * questions * 3
    brand, price = RANDOM.integers(3, size=rows), RANDOM.permuted([[1, 2, 3]] * (rows // 3), axis=1)
    liking = RANDOM.normal(0.5, 0.5, people).repeat(questions * 3)
    felt = (liking * brand + RANDOM.normal(0, 0.7, rows)).reshape(-1, 3) - 0.4 * price
    chosen = (felt == felt.max(axis=1, keepdims=True)).ravel().astype(int)
    table = {"user": np.arange(rows) // (3 * questions), "question": np.arange(rows) // 3}
    table |= {"brand": np.array(["Ace", "Bolt", "Crest"])[brand], "price": 5 * price.ravel()}
    return pd.DataFrame(table | {"chosen": chosen})


SITUATED = arena(40, 5, contexts=2, days=9, prompts=30, voters=6, tie_width=0.4).votes
RACES = pd.DataFrame({"item": [*"axbxcy"] * 2, "team": [*"112233"] * 2, "rank": [*"113322221133"]})
RACES = RACES.assign(question=RACES.index // 6, rank=RACES["rank"].astype(int))
LAYOUTS = {
    "grades": (simulated("graded", covariate_effect=1.0), {"covariates": ["covariate"]}, 1),
    "situated": (SITUATED, {"context": "category", "cluster": "prompt", "time": "date"}, 1),
    "ratings": (simulated("ratings"), {}, 1),
    "clicks": (simulated("ratings")[["user", "item"]], {}, 1),
    "best-worst": (simulated("best-worst"), {}, 4),
    "anchored": (maxdiffs.study(4, 5, 3, anchor="dual").answers, {}, 4),
    "teams": (games(30), {}, 4),
    "races": (RACES, {}, 6),
    "conjoint": (choices(6, 5), {}, 3),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_live_answer_is_read_as_the_readers_would(name):
    rows, given, size = LAYOUTS[name]
    first, last = read_answers(rows[:-size], ReadOptions(**given)), rows[-size:]
    if name != "conjoint":
        role = "a" if "a" in last else "item"
        last = last.assign(**{role: ["new", *last[role][1:]]})
    known = {"known": first.answers.profiles, "has_teams": "team" in rows, "has_grades": True}
    options = ReadOptions(**given, **known, is_later=True, adds_levels=True)
    wanted = merged(first.answers, read_answers(last, options).answers, True)
    live = read_live(last, first.answers, [first.layout], options, True)
    found = appended(live.old, live.new)
    assert found.items.equals(wanted.items) and found.users.equals(wanted.users)
    np.testing.assert_equal(vars(found.pairs), vars(wanted.pairs))
    # A file of one question cannot show that its rows are in the order shown.
    found, wanted = (replace(own.sets, position=np.empty(0)).stored() for own in (found, wanted))
    if "team" in rows:  # whose members are in no order
        found["item"], wanted["item"] = (
            np.sort(own["item"].reshape(-1, 2)) for own in (found, wanted)
        )
    np.testing.assert_equal(found, wanted)


@pytest.mark.parametrize(
    "odd",
    [{"a": "M1"}, {"a": "m1."}, {"a": "NA"}, {"a": "m2"}, {"user": "U1"}, {"user": None},
     {"outcome": "1"}, {"category": "other"}, {"date": "03/01/2024"}, {"status": "void"}],
)  # fmt: skip
def test_anything_doubtful_is_left_to_the_readers(odd):
    options = ReadOptions(context="category", time="date")
    known = read_answers(SITUATED, options).answers
    plain = {"user": "u1", "a": "m0", "b": "m2", "outcome": "a", "category": "c0"}
    plain["date"] = "2024-01-09"
    assert read_live(plain, known, ["two sides"], options, False)
    assert read_live(plain | odd, known, ["two sides"], options, False) is None


@pytest.mark.parametrize("rating", [True, False])
def test_a_truth_value_is_no_rating(rating):
    model = druthers.fit(simulated("ratings"), threads=1)
    with pytest.raises(druthers.InputError, match="Give a number"):
        model.update({"user": "u1", "item": "item1", "rating": rating})


@pytest.mark.parametrize("method", ["hierarchical", "single-user"])
def test_sides_that_have_no_effect_are_saved_whole(method, tmp_path):
    rows = pd.DataFrame({"user": [*"uuvv"], "winner": [*"xyxz"], "loser": [*"yzzy"]})
    turned = {"user": "u", "a": "y", "b": "x", "outcome": "b"}
    model = druthers.fit(rows, method=method, threads=1).update(turned, refit=False)
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        druthers.load(tmp_path / "model").ranking("u"), model.ranking("u")
    )


def test_anchors_are_refused_beside_teams():
    model = druthers.fit(LAYOUTS["teams"][0].assign(user="u"), threads=1)
    with pytest.raises(druthers.InputError, match="single items"):
        model.update(LAYOUTS["anchored"][0])


def test_a_step_is_the_dense_gaussians():
    table, probed = RANDOM.normal(0, 0.25, (5, 7)), np.array([1, 3])
    pull = Pull(probed, np.array([0.7, -0.7]), np.array([[0.6, -0.6], [-0.6, 0.6]]))
    lines = np.eye(5)[probed]
    precision = np.linalg.inv(table[:, 1:] @ table[:, 1:].T) + lines.T @ pull.curvature @ lines
    mean = table[:, 0] + np.linalg.solve(precision, lines.T @ pull.slope)
    probes = Probes(table[probed, 1:], probed, is_exact=True, are_items=True)
    Step(probes, pull.blurred(probes.covariance)).move(table, probed)
    np.testing.assert_allclose(table[:, 0], mean)
    np.testing.assert_allclose(table[:, 1:] @ table[:, 1:].T, np.linalg.inv(precision), atol=1e-3)


def table_of(model):
    if model.attributes:
        worths = model.explain.part_worths()
        return worths["part_worth"], (worths["part_worth_high"] - worths["part_worth_low"]) / 3.3
    ranking = model.ranking().set_index("item").sort_index()
    return ranking["utility"], ranking["utility_sd"]


DATED = arena(620, 12, days=12, drift=0.3, memory=5).votes
STUDIES = {
    "dated": (
        DATED.assign(date=DATED["date"].mask(DATED.index >= 600, "2024-01-14")),
        {"time": "date"},
        1,
    ),
    "contexts": (arena(620, 8, contexts=3, deviation=0.4).votes, {"context": "category"}, 1),
    "teams": (games(620), {}, 4),
    "conjoint": (choices(62, 10), {}, 3),
    "people and teams": (games(620).assign(user=lambda rows: rows["question"] % 25), {}, 4),
}


@pytest.mark.parametrize("name", STUDIES)
def test_each_kind_follows_without_a_refit_and_is_saved(name, tmp_path):
    rows, options, size = STUDIES[name]
    if "a" in rows:
        rows = rows.assign(a=rows["a"].mask((rows.index >= 600) & (rows["a"] == "m01"), "new"))
    elif "team" in rows:
        rows = rows.assign(item=rows["item"].mask((rows.index >= 2400) & (rows["item"] == 1), 12))
    model = before = druthers.fit(rows[: 600 * size], threads=1, **options)
    asked = rows[580 * size :].drop(columns=["outcome", "rank", "chosen"], errors="ignore")
    earlier = before.predict(asked[: 20 * size])
    for row in range(600 * size, len(rows), size):
        model = model.update(rows[row : row + size], progress=pytest.fail)
    model.save(tmp_path / "model")
    whole, loaded = druthers.fit(rows, threads=1, **options), druthers.load(tmp_path / "model")
    pd.testing.assert_frame_equal(before.predict(asked[: 20 * size]), earlier)
    pd.testing.assert_frame_equal(loaded.predict(asked), model.predict(asked), atol=1e-4)
    (old, _), (found, width), (wanted, wanted_width) = map(table_of, (before, loaded, whole))
    assert np.square(found - wanted)[old.index].sum() < 0.2 * np.square(old - wanted).sum()
    np.testing.assert_allclose(found, wanted, atol=0.5 * wanted_width.max())
    np.testing.assert_allclose(width, wanted_width, rtol=0.2)


def test_a_click_keeps_the_items_passed_over_and_a_new_item_starts_low():
    felt = np.random.default_rng(0).gumbel(np.linspace(2.0, 0.0, 50), size=(60, 50))
    liked = felt.argsort()[:, -10:]
    clicks = pd.DataFrame({"user": np.arange(60).repeat(10), "item": liked.ravel()})
    before = druthers.fit(clicks, threads=1)
    after = before.update({"user": 7, "item": "new"}, progress=pytest.fail)
    old, new = (
        {*sets.item[sets.passed_over()]}
        for sets in (own._answers.of_users(np.array([7])).sets for own in (before, after))
    )
    assert old <= new and len(new) <= 11
    board = after.ranking().set_index("item")
    assert board["answers"].sum() == 601 and board.loc["new", "rank"] > 40
    assert "new" not in [*after.explain.recommend(7, 51)["item"]]


def test_votes_on_one_new_prompt_count_for_less_than_on_many():
    votes = arena(900, 6, prompts=60).votes
    before = druthers.fit(votes, cluster="prompt", threads=1)

    def gain(prompts):
        model = before
        for prompt in prompts:
            vote = {"a": "m0", "b": "m1", "outcome": "ab"[int(is_ahead)], "prompt": prompt}
            model = model.update(vote, progress=pytest.fail)
        return abs(table_of(model)[0]["m0"] - table_of(before)[0]["m0"])

    is_ahead = table_of(before)[0]["m0"] > table_of(before)[0]["m1"]
    assert gain(["x"] * 12) < 0.6 * gain([*"abcdefghijkl"])
