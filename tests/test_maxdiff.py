"""Ratio scores, segments, banners and TURF, against plain oracles and known truth."""

import io
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from maxdiffs import NOISE, study, tastes, true_ratios, true_reach
from scipy import sparse, stats

import druthers
from druthers.analysis.insight import turf
from druthers.analysis.insight.banners import credibly_above
from druthers.analysis.insight.ratios import ratios
from druthers.cli import main
from druthers.data.respondents import read_respondents

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
PEOPLE, ITEMS = 240, 8
CAMP = (np.arange(PEOPLE) % 3 == 0).astype(int)
APART = np.array([0, 0, -3.0, -3.0, 0, 0, 3.0, 3.0])  # what the smaller camp adds
WEIGHT = np.where(CAMP, 4.0, 1.0)  # which makes it two thirds of the population


def by_item(table, column):
    return table.set_index("item")[column].sort_index().to_numpy()


@pytest.fixture(scope="module")
def camps():
    truth = study(PEOPLE, ITEMS, 8, shift=np.outer(CAMP, APART))
    weights = truth.answers["user"].map(dict(zip(truth.users, WEIGHT, strict=True)))
    people = {"user": truth.users, "Camp": np.array(["North", "South"])[CAMP]}
    people["coin"] = np.random.default_rng(0).integers(2, size=PEOPLE)
    model = druthers.fit(truth.answers.assign(weight=weights), threads=1)
    return model, truth, pd.DataFrame(people)


@pytest.fixture(scope="module")
def anchored():
    truth = study(150, 6, 6, anchor="direct")
    return druthers.fit(truth.answers, threads=1), truth


@pytest.mark.parametrize("size", [2, 4, 7])
def test_ratios_are_as_the_wins_against_average_items(size):
    utilities, random = np.array([2.5, 1.0, 0.7, 0.0, -0.2]), np.random.default_rng(0)
    noise = random.normal(0.0, NOISE, (size, 200_000))
    wins = (utilities[:, None] + noise[0] > utilities.mean() + noise[1:].max(axis=0)).mean(axis=1)
    assert ratios(utilities, size) == pytest.approx(wins / wins.sum(), abs=0.002)
    assert ratios(np.array([900.0, -900.0]), size) == pytest.approx([1, 0])


def test_the_draws_have_each_persons_posterior(camps):
    model = camps[0]
    draws, centring = model.explain._maxdiff.people.utilities, np.eye(ITEMS) - 1 / ITEMS
    errors = []
    for at, user in enumerate(model.users[:30]):
        mean, covariance = model.posterior(user)
        assert draws[at].mean(axis=0) == pytest.approx(centring @ mean, abs=0.1)
        errors.append(np.cov(draws[at].T) - centring @ covariance.to_numpy() @ centring)
    assert np.abs(np.mean(errors, axis=0)).max() < 0.03


def test_ratio_scores_are_the_weighted_average_of_each_persons(camps):
    model, truth, _ = camps
    ranking, rows = model.ranking(scale="ratio"), model.explain.respondents().set_index("user")
    scores = rows[model.items]
    assert scores.sum(axis=1).to_numpy() == pytest.approx(100)
    assert by_item(ranking, "ratio") == pytest.approx(np.average(scores, 0, rows["weight"]))
    assert ranking["ratio"].is_monotonic_decreasing
    assert by_item(model.ranking("u007", scale="ratio"), "ratio") == pytest.approx(
        scores.loc["u007"]
    )
    true = true_ratios(truth.utilities)
    assert by_item(ranking, "ratio") == pytest.approx(np.average(true, 0, WEIGHT), abs=1.5)
    assert np.abs(by_item(ranking, "ratio") - true.mean(axis=0)).max() > 4  # so weights matter
    assert np.corrcoef(scores.to_numpy().ravel(), true.ravel())[0, 1] > 0.9


def test_anchored_scores_have_the_anchor_as_zero(anchored):
    model, truth = anchored
    leads, ranking = truth.utilities - truth.thresholds[:, None], model.ranking(scale="utility")
    assert by_item(ranking, "utility") == pytest.approx(leads.mean(axis=0), abs=0.25)
    assert (ranking["utility_low"] + ranking["utility_high"]).to_numpy() == pytest.approx(
        2 * ranking["utility"]
    )
    assert by_item(ranking, "important") == pytest.approx(100 * (leads > 0).mean(axis=0), abs=7)
    assert by_item(model.ranking(anchor="item2"), "utility")[2] == 0
    own = model.explain.respondents(scale="utility").set_index("user")[model.items]
    assert by_item(model.ranking("u003"), "utility") == pytest.approx(own.loc["u003"])
    assert np.corrcoef(own.mean(axis=1), leads.mean(axis=1))[0, 1] > 0.7
    best = model.explain.reach(2)
    chosen = model.items.get_indexer(best["item"])
    assert best["reach"][1] == pytest.approx((leads[:, chosen] > 0).any(axis=1).mean(), abs=0.05)


def test_segments_come_in_the_number_asked_for(camps):
    model, truth, people = camps
    explain = model.explain
    two = explain.segments(2, user_features=people)
    assert two["share"].to_numpy() == pytest.approx([2 / 3, 1 / 3], abs=0.04)
    assert two["people"].to_numpy() == pytest.approx([80, 160], abs=8)
    assert two["marks"].str.partition(" (")[0].tolist() == ["Camp is South", "Camp is North"]
    assert (
        set(two["likes"][0].split("; "))
        == set(two["dislikes"][1].split("; "))
        == {"item6", "item7"}
    )
    members = explain.memberships(2)
    assert (members["segment"] == 2 - CAMP).mean() > 0.95
    placed = members["segment"] > 0
    assert (members["p_1"] + members["p_2"]).to_numpy() == pytest.approx(1.0 * placed.to_numpy())
    assert placed.mean() > 0.99
    for number, table in explain.segment_rankings(2, scale="ratio").groupby("segment"):
        true = true_ratios(truth.utilities[number == 2 - CAMP]).mean(axis=0)
        assert by_item(table, "ratio") == pytest.approx(true, abs=3)

    counts = explain.segment_counts(3)
    assert counts["bic"].idxmin() == counts["automatic"].idxmax() == 1
    assert counts["certainty"][1] > 0.85
    with pytest.warns(druthers.DruthersWarning, match="2 distinct kinds of people, so these 3"):
        assert explain.segments(3)["segment"].tolist() == [1, 2, 3]
    assert explain.segments(1)["people"].tolist() == [placed.sum()]


def test_a_banner_marks_true_differences(camps):
    model, truth, people = camps
    banner = model.explain.banner(user_features=people.sample(frac=1, random_state=0))
    groups = dict(list(banner.groupby("group", sort=False)))
    assert list(groups) == ["Total", "North", "South", "0", "1"]
    assert groups["Total"]["ratio"].tolist() == model.ranking(scale="ratio")["ratio"].tolist()
    assert groups["Total"]["effective"].iloc[0] == pytest.approx(480**2 / (160 + 16 * 80))
    for camp, name in enumerate(["North", "South"]):
        true = true_ratios(truth.utilities[camp == CAMP]).mean(axis=0)
        assert by_item(groups[name], "ratio") == pytest.approx(true, abs=3.5)
        assert groups[name]["ratio"].sum() == pytest.approx(100)
    assert by_item(groups["North"], "above")[[2, 3, 6, 7]].tolist() == ["B", "B", "", ""]
    assert by_item(groups["South"], "above")[[2, 3, 6, 7]].tolist() == ["", "", "A", "A"]
    assert not banner.query("feature == 'coin'")["above"].any()
    leads = model.explain.banner("Camp", user_features=people, scale="utility")
    total, *both = leads["utility"].to_numpy().reshape(3, ITEMS)
    assert np.average(both, 0, np.bincount(CAMP, WEIGHT)) == pytest.approx(total, abs=1e-6)
    late = model.explain.groups("camp", user_features=people)
    assert late["group"].unique().tolist() == ["North", "South"]


def test_groups_that_do_not_differ_are_seldom_marked(camps):
    people, random = camps[0].explain._maxdiff.people, np.random.default_rng(0)
    values, marked = sum(people.pulls(ratios(people.utilities, 4))[:2]), 0
    for _ in range(400):
        group = random.choice(3, PEOPLE, p=[0.6, 0.27, 0.13])
        members = [np.flatnonzero(group == at) for at in range(3)]
        marked += credibly_above(values, people.weight, members).any()
    assert 2 <= marked <= 28  # 5 % is 20


@pytest.mark.parametrize("seed", range(6))
def test_marks_of_equal_groups_are_students_test_with_the_false_discovery_rule(seed):
    random, groups = np.random.default_rng(seed), np.split(np.arange(60), 2)
    values = random.standard_normal((60, 20))
    values[:30] += np.linspace(-1.2, 1.2, 20)
    test = stats.ttest_ind(values[:30], values[30:])
    marked = stats.false_discovery_control(test.pvalue) <= 0.05
    above = credibly_above(values, np.ones(60), groups)
    assert 0 < marked.sum() < 20
    assert (above[0, 1] == marked & (test.statistic > 0)).all()
    assert (above[1, 0] == marked & (test.statistic < 0)).all()


def test_intervals_cover_the_population_and_groups_differ_in_full():
    """Three sets each leave people's own scores far nearer to the average than their true ones."""
    apart = np.outer(np.arange(20_000) % 2, [-1.0, 0, 0, 0, 0, 1.0])
    population = tastes(20_000, 6, seed=99)[0] + apart
    each = true_ratios(population)
    true = {"Total": each.mean(axis=0), "0": each[::2].mean(axis=0), "1": each[1::2].mean(axis=0)}
    held, gaps = {name: [] for name in ("total", "groups", "reach")}, []
    for seed in range(6):
        truth = study(120, 6, 3, seed, shift=apart[:120])
        explain = druthers.fit(truth.answers, threads=1).explain
        people = pd.DataFrame({"user": truth.users, "half": np.arange(120) % 2})
        groups = dict(list(explain.banner(user_features=people, level=0.7).groupby("group")))
        for name, own in groups.items():
            low, high = by_item(own, "ratio_low"), by_item(own, "ratio_high")
            inside = (low < true[name]) & (true[name] < high)
            held["total" if name == "Total" else "groups"] += list(inside)
        gaps.append(by_item(groups["1"], "ratio") - by_item(groups["0"], "ratio"))
        for row in explain.line_ups(2, runners_up=14, level=0.7).itertuples():
            reach = true_reach(population, [int(row.item_1[4:]), int(row.item_2[4:])], 1)
            held["reach"].append(row.reach_low < reach < row.reach_high)
    covered = {name: np.mean(own) for name, own in held.items()}
    assert covered == pytest.approx(dict.fromkeys(held, 0.7), abs=0.15)
    gap = true["1"] - true["0"]
    assert np.mean(gaps, axis=0) @ gap / (gap @ gap) == pytest.approx(1.0, abs=0.15)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 999), st.integers(1, 5), st.integers(0, 2), st.integers(0, 2))
def test_the_search_matches_trying_every_line_up(seed, size, forced, banned):
    random = np.random.default_rng(seed)
    liked, weight = random.random((40, 9)) < random.uniform(0.05, 0.5, 9), random.random(40)
    fixed, barred = np.arange(min(forced, size)), 8 - np.arange(banned)

    def reach(items):
        return weight @ liked[:, list(items)].any(axis=1)

    allowed = [own for own in combinations(range(9 - banned), size) if set(fixed) <= set(own)]
    search = turf.Search(sparse.csr_array(liked), weight, np.zeros(9))
    best, exhaustive = search.best(size, 7, fixed, barred)
    assert exhaustive
    assert list(map(reach, best)) == pytest.approx(sorted(map(reach, allowed))[::-1][:7])
    assert len({tuple(sorted(own)) for own in best} & set(allowed)) == len(best)


def test_a_search_that_runs_out_says_so(camps, monkeypatch):
    monkeypatch.setattr(turf, "_WORK", 0)
    found = camps[0].explain.line_ups(3, top=2)
    assert (len(found), set(found["search"])) == (10, {"local"})


def test_line_ups_reach_the_weighted_people(camps):
    model, truth, _ = camps
    table = model.explain.line_ups(2, top=2, runners_up=30)
    assert len(table) == 28
    chosen = table[["item_1", "item_2"]].map(lambda item: int(item[4:])).to_numpy()
    true = [true_reach(truth.utilities, own, 2, WEIGHT) for own in chosen]
    assert table["reach"].to_numpy() == pytest.approx(true, abs=0.08)
    assert table["behind"].to_numpy() == pytest.approx(table["reach"][0] - table["reach"])
    assert table["behind_low"].iloc[-1] > 0
    assert table["frequency"].mean() == pytest.approx(2 * 2 / ITEMS)
    steps = model.explain.reach(2, top=2)
    assert steps["item"].tolist() == table.loc[0, ["item_1", "item_2"]].tolist()
    assert steps["reach_low"][1] == pytest.approx(table["reach_low"][0])
    limited = model.explain.reach(3, fixed="item4", barred=steps["item"])["item"]
    assert limited[0] == "item4"
    assert not limited.isin(steps["item"]).any()


def test_models_without_people_or_tastes_give_what_they_can(camps, tmp_path):
    model, truth, people = camps
    model.save(tmp_path / "m", with_answers=False)
    shared, pooled = druthers.load(tmp_path / "m"), druthers.fit(truth.answers, method="pooled")
    whole = by_item(model.ranking(scale="ratio"), "ratio")
    assert by_item(shared.ranking(scale="ratio"), "ratio") == pytest.approx(whole, abs=2.5)
    assert shared.explain.line_ups()["reach_low"].gt(0).all()
    assert pooled.ranking(scale="ratio")["ratio"].sum() == pytest.approx(100)
    explain = model.explain
    refusals = {
        "without its answers": lambda: shared.explain.banner(user_features=people),
        "same taste": lambda: pooled.explain.banner(user_features=people),
        "no user features": explain.banner,
        "Did you mean 'Camp'": lambda: explain.banner("camps", user_features=people),
        "no row is of anyone": lambda: explain.banner(user_features=people.assign(user=range(240))),
        "'coin' has 1": lambda: explain.banner("coin", user_features=people.assign(coin=1)),
        "for an anchored study": lambda: explain.respondents(scale="important"),
        "zero of their own": lambda: model.ranking(scale="ratio", anchor="item0"),
        "limit of 12": lambda: explain.segments(13),
        "both fixed and barred": lambda: explain.reach(fixed=["item0"], barred=["item0"]),
        "cannot hold 2 fixed": lambda: explain.line_ups(1, fixed=["item0", "item1"]),
        "Every item is barred": lambda: explain.reach(barred=model.items),
    }
    for message, call in refusals.items():
        with pytest.raises(druthers.InputError, match=message):
            call()


def test_a_table_of_respondents_is_read_as_it_was_saved(tmp_path):
    path, users = tmp_path / "people.csv", pd.Index(["1", "2", "3", "4", "5"])
    rows = ["Age;Respondent;Region;wt", "10-14;1;UK;2", "5-9;2;uk;1", ";3;UK;1", "5-9;4;None;1"]
    path.write_text("\n".join([*rows, "99+;screened out;US;1", ";;;"]))
    with pytest.raises(druthers.InputError, match="'wt' seems to hold survey weights"):
        read_respondents(path, users, np.ones(5))
    found = read_respondents(path, users, np.array([2.0, 1, 1, 1, 9]))
    assert found.names == ("Age=5-9", "Age=10-14", "Region=None", "Region=UK")
    assert found.values[:, 3].tolist() == [1, 1, 1, 0]
    assert np.isnan(found.values[2, :2]).all()
    assert "no row for 1 person" in found.notes[-1]
    assert len(read_respondents(path, users[:4], np.array([1.6, 0.8, 0.8, 0.8])).notes) == 0


def test_the_commands_give_what_python_does(anchored, tmp_path, capsys, monkeypatch):
    model, truth = anchored
    monkeypatch.chdir(tmp_path)
    model.save("m")
    people = pd.DataFrame({"user": truth.users, "[red]": ["[b]x", "y", "z"] * 50, "n": range(150)})
    people.to_csv("p.csv", index=False)
    monkeypatch.setattr(druthers, "load", lambda _: model)  # which has done the slow work
    explain, limits = model.explain, {"fixed": ["item5"], "barred": ["item0"]}
    banner = "explain m banner --user-features p.csv --feature [red] --feature n --scale utility"
    expected = {
        "rank m --scale ratio": model.ranking(scale="ratio"),
        "explain m respondents --scale important": explain.respondents(scale="important"),
        "explain m memberships -n 2": explain.memberships(2),
        "explain m segment-counts -n 2": explain.segment_counts(2),
        "explain m segment-rankings -n 2 --scale ratio": explain.segment_rankings(2, scale="ratio"),
        "explain m line-ups --fix item5 --bar item0 --runners-up 2": explain.line_ups(
            runners_up=2, **limits
        ),
        banner: explain.banner(user_features=people, scale="utility"),
    }
    for words, table in expected.items():
        for form in ("csv", "table"):
            with pytest.raises(SystemExit) as stopped:
                main([*words.split(), "--format", form])
            out, err = capsys.readouterr()
            assert stopped.value.code == 0, err
            if form == "csv":
                printed, numbers = pd.read_csv(io.StringIO(out)), table.select_dtypes("number")
                pd.testing.assert_frame_equal(printed[numbers.columns], numbers)
    assert "utility by [red]" in out
    assert "[b]x (A)" in out
