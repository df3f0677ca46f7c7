"""A conjoint study's results and simulator, against known truth and brute force."""

import io
import itertools
import json
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri
from studies import PRICES, model_of, study

import druthers
from druthers.analysis.insight import crowd, likeness, market, products, worths
from druthers.api import rank
from druthers.cli import main
from druthers.core.features import Features
from druthers.core.profiles import Profiles
from druthers.ep.choosing import choice_chances

pytestmark = [
    pytest.mark.usefixtures("quick"),
    pytest.mark.filterwarnings("ignore:.*(put off|may be zero):druthers.DruthersWarning"),
]

ANSWERS, TRUTH = study(400)
ROWS = [("x", "a", "small", 25), ("y", "b", "large", 20), ("z", "c", "small", 10)]
DESIGN = np.array([[1, 0, 0, 2.5, 0], [0, 1, 1, 2, 0], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])


def scenario(*rows, none=True):
    rows = [*rows, *[("none", "", "", None)] * none]
    return pd.DataFrame(rows, columns=["alternative", "brand", "size", "price"])


def costs(*rows):
    return pd.DataFrame(rows, columns=["attribute", "level", "cost"])


def true_shares(people):
    felt = np.tile(people @ DESIGN.T, (50_000 // len(people), 1))
    felt += np.random.default_rng(0).normal(0, 0.5**0.5, felt.shape)
    return 100 * np.bincount(felt.argmax(axis=1)) / len(felt)


def assert_near(table, name, truth, widths=1.0):
    """Within so many of the interval's widths, of which one is 3.3 deviations."""
    width = table[f"{name}_high"] - table[f"{name}_low"]
    assert ((table[name] - truth).abs() <= widths * width).all()


@pytest.fixture(scope="module")
def model():
    return model_of(ANSWERS)


def test_part_worths_and_importances_are_the_planted_ones(model):
    table = model.explain.part_worths()
    assert list(table["level"]) == ["a", "b", "c", "large", "small", "10", "15", "20", "30", "none"]
    own = np.c_[TRUTH[:, :2], 0 * TRUTH[:, 0]], np.outer(TRUTH[:, 2], [1, 0])
    own += (np.outer(TRUTH[:, 3], PRICES / 10),)
    centred = np.hstack([levels - levels.mean(axis=1, keepdims=True) for levels in own])
    ranges = np.column_stack([np.ptp(levels, axis=1) for levels in own])
    assert_near(table[:9], "part_worth", centred.mean(axis=0))
    scaled = model.explain.part_worths(zero_centred=True)
    assert_near(scaled[:9], "zero_centred", (300 * centred / ranges.sum(axis=1)[:, None]).mean(0))
    np.testing.assert_allclose(table["spread"][:9], centred.std(axis=0), atol=0.1)
    assert (table["part_worth_high"] - table["part_worth_low"]).max() < 0.35
    importance = model.explain.importance()
    assert_near(importance, "importance", 100 * (ranges / ranges.sum(axis=1)[:, None]).mean(axis=0))
    assert importance["importance"].sum() == pytest.approx(100)


def test_each_persons_rows_agree_with_the_export_and_average_to_the_whole(model):
    explain, each = model.explain, model.explain.part_worths(all_users=True)
    own = each[each["user"] == "u7"].drop(columns="user").reset_index(drop=True)
    pd.testing.assert_frame_equal(explain.part_worths("u7"), own)
    for name, scaled in ("part_worth", False), ("zero_centred", True):
        export = explain.respondents(zero_centred=scaled)
        own = explain.part_worths("u7", zero_centred=scaled)
        np.testing.assert_allclose(export.iloc[7, 6:16].astype(float), own[name])
    whole = explain.part_worths(zero_centred=True)[name]
    np.testing.assert_allclose(export.iloc[:, 6:16].mean(), whole, atol=1.5)
    importance = explain.importance("u7")["importance"]
    np.testing.assert_allclose(export.iloc[7, 16:].astype(float), importance)
    size = each[each["level"] == "large"]
    held = size["part_worth_low"].le(TRUTH[:, 2] / 2) & size["part_worth_high"].ge(TRUTH[:, 2] / 2)
    assert 0.84 < held.mean() < 0.96


def test_random_clickers_fit_worst():
    item = ANSWERS.sets.item.reshape(-1, 4).copy()
    item[:200] = np.random.default_rng(0).permuted(item[:200], axis=1)
    table = model_of(replace(ANSWERS, sets=replace(ANSWERS.sets, item=item.ravel())))
    table = table.explain.respondents()
    np.testing.assert_allclose(table["rlh_random"], 0.25)
    assert table["rlh"][:20].median() < table["rlh"][20:].quantile(0.15)
    assert table["hit_rate"][:20].mean() < 0.55 < 0.65 < table["hit_rate"][20:].mean()


def test_willingness_to_pay_is_the_median_and_is_missing_where_price_does_not_matter(model):
    table = model.explain.willingness_to_pay("PRICE")
    assert list(table["level"] + ">" + table["versus"]) == ["a>c", "b>c", "large>small"]
    assert_near(table, "wtp", np.median(TRUTH[:, :3] / (-TRUTH[:, 3:4] / 10).clip(1e-9), axis=0))
    blind = model_of(study(100, shift=np.array([2, 0, 0, 0.8, 0]))[0]).explain
    with pytest.warns(druthers.DruthersWarning, match="no amount bounds"):
        assert np.isnan(blind.willingness_to_pay("price")["wtp_high"][0])


def test_shares_are_those_of_the_people_with_or_without_their_answers(model, tmp_path):
    table = model.explain.shares(scenario=scenario(*ROWS))
    assert list(table) == ["alternative", "share", "share_low", "share_high"]
    assert table["share"].sum() == pytest.approx(100)
    assert_near(table, "share", true_shares(TRUTH), 0.6)
    model.save(tmp_path / "shared.druthers", with_answers=False)
    shared = druthers.load(tmp_path / "shared.druthers").explain
    assert_near(shared.shares(scenario=scenario(*ROWS)), "share", table["share"], 0.3)
    with pytest.raises(druthers.InputError, match="without its answers"):
        shared.respondents()


def test_twins_split_one_share_and_none_counts_only_if_listed(model):
    alone = model.explain.shares(scenario=scenario(*ROWS, none=False))
    assert len(alone) == 3
    assert "none" in alone.attrs["note"]
    twins = model.explain.shares(scenario=scenario(*ROWS, ("twin", *ROWS[0][1:]), none=False))
    np.testing.assert_allclose(twins["share"], alone["share"][[0, 1, 2, 0]] * [0.5, 1, 1, 0.5])


def test_weights_count():
    keen = np.arange(300) % 2
    answers, truth = study(300, shift=np.outer(keen, [2, 0, 0, 0, 0]))
    explain = model_of(replace(answers, weight=np.where(keen, 1.8, 0.2))).explain
    weighted = true_shares(truth.repeat(np.where(keen, 9, 1), axis=0))
    assert_near(explain.shares(scenario=scenario(*ROWS)), "share", weighted, 0.5)
    assert weighted[0] - true_shares(truth)[0] > 12
    assert list(explain.respondents()["weight"][:2]) == [0.2, 1.8]


@pytest.mark.parametrize("in_the_fit", [False, True])
def test_segments_differ_in_full_however_few_the_questions(in_the_fit):
    side = np.arange(1200) % 2
    answers, _ = study(1200, 4, shift=np.outer(2 * side - 1, [0.5, 0, 0, 0, 0]))
    features = Features(answers.users, ("side",), side[:, None] * 1.0) if in_the_fit else None
    explain = model_of(answers, user_features=features).explain
    later = None if in_the_fit else pd.DataFrame({"user": answers.users, "side": side})
    table = explain.part_worths(feature="side", user_features=later).query("level == 'a'")
    assert list(zip(table["group"], table["people"], strict=True)) == [("0", 600), ("1", 600)]
    assert table["part_worth"].diff().iloc[1] == pytest.approx(2 / 3, abs=0.12)


def test_a_price_curve_is_the_shares_and_falls_away_beyond_the_tested_prices(model):
    with pytest.warns(druthers.DruthersWarning, match="0, 40, 80, 1000 is outside .* 10 to 30"):
        curve = model.explain.price_curve(scenario(*ROWS), "price", at=[0, 25, 30, 40, 80, 1000])
    own = model.explain.shares(scenario=scenario(*ROWS)).iloc[0]
    assert curve.iloc[1][own.index[1:]].tolist() == pytest.approx(own.iloc[1:].tolist())
    assert (curve["share"].diff()[1:] < 0).all()
    assert (curve["revenue"].diff()[4:] < 0).all()
    assert curve["revenue"][1] == pytest.approx(25 * own["share"] / 100)


def test_a_share_falls_with_its_price_all_the_way_past_a_copy():
    explain = model_of(study(100, direction=-1)[0]).explain
    for copied in ("a", "large", 26), ("c", "small", 18):
        market = scenario(("w", *copied), ("copy", *copied), ROWS[1])
        curve = explain.price_curve(market, "price", at=np.arange(10, 31, 2))
        assert (curve["share"].diff()[1:] < 0).all()
        both = explain.shares(scenario=market)["share"]
        assert curve.set_index("price")["share"][copied[2]] == pytest.approx(both[1])


def test_a_near_copy_adds_almost_nothing_and_distinct_products_keep_their_own_noise(model):
    own = model.explain._conjoint

    def with_copy(price):
        rows = scenario(("copy", "a", "small", price), *ROWS)
        return model.explain.shares(scenario=rows)["share"][:2].sum()

    alone = model.explain.shares(scenario=scenario(*ROWS))["share"]
    assert with_copy(25.01) == pytest.approx(alone[0], abs=0.02)
    assert alone[0] < with_copy(26) < alone[0] + 0.5
    values = np.array([(0, 1, 25), (1, 0, 20), (2, 1, 10), [np.nan] * 3])
    profiles = Profiles(own.attributes, values, np.arange(4) == 3)
    apart = choice_chances(own.everyone.worths @ own.coding.weights(profiles).T)
    np.testing.assert_allclose(alone, 100 * own.everyone.weight @ apart)


def test_levels_are_alike_only_if_their_whole_attribute_matters_to_nobody(model):
    own = model.explain._conjoint
    worths = np.zeros((1, own.everyone.worths.shape[1]))
    worths[0, own.coding.span(0)], worths[0, own.coding.span(1)] = (0.5, 0.5, -1), (0.01, -0.01)
    worths[0, own.coding.span(2)] = -0.5, 0.5, 0.5, -0.5

    def parts(*values):
        profiles = Profiles(own.attributes, np.array(values, float), np.zeros(2, bool))
        return likeness.parts_of_offers(own.coding, profiles)(worths, np.ones(1))[0]

    assert parts((0, 0, 10), (0, 1, 10)) == pytest.approx(0.5, abs=0.01)
    assert parts((0, 0, 10), (1, 0, 10)) == pytest.approx(1)
    assert parts((0, 0, 10), (0, 0, 30)) == pytest.approx(1)  # either side of an ideal


def test_parts_of_an_offer_have_the_chances_of_their_noise():
    utilities, parts = np.array([0.3, 0.1, 0.0, -0.4]), np.array([0.2, 0.6, 1.0, 0.5])
    noise = ndtri(np.random.default_rng(0).random((100_000, 4)) ** (1 / parts)) / np.sqrt(2)
    won = np.bincount((utilities + noise).argmax(axis=1)) / len(noise)
    np.testing.assert_allclose(choice_chances(utilities, parts), won, atol=0.005)


def test_by_first_choice_people_take_their_best(model):
    rows = scenario(*ROWS, ("twin", *ROWS[0][1:]))
    table = model.explain.shares(scenario=rows, rule="first-choice")
    best = 100 * np.bincount((TRUTH @ DESIGN.T).argmax(axis=1)) / len(TRUTH)
    assert_near(table, "share", best[[0, 1, 2, 0, 3]] * [0.5, 1, 1, 0.5, 1], 0.6)
    dearer = scenario(("w", "a", "small", 30), ("v", "a", "small", 29.9), none=False)
    assert model.explain.shares(scenario=dearer, rule="first-choice")["share"][0] < 15


@pytest.mark.parametrize("rule", ["preference", "first-choice"])
def test_known_shares_are_reproduced(model, rule):
    known = scenario(*ROWS).assign(known_share=["60%", "2%", "8%", "30%"])
    table = model.explain.shares(scenario=known, rule=rule)
    np.testing.assert_allclose(table["share"], [60, 2, 8, 30], atol=0.3)
    among_buyers = model.explain.shares(scenario=known.assign(known_share=[0.5, 0.2, 0.3, None]))
    np.testing.assert_allclose(
        among_buyers["share"][:3] / among_buyers["share"][0], [1, 0.4, 0.6], 1e-3
    )


def test_calibration_follows_a_products_name_and_its_copies(model):
    explain, base = model.explain, scenario(*ROWS).assign(known_share=[60, 5, 15, 20])
    cheaper = scenario(ROWS[2], ("x", "a", "small", 15), ROWS[1])
    share = explain.shares(scenario=cheaper, base=base)["share"][1]
    assert share > 65 > explain.shares(scenario=cheaper)["share"][1]
    curve = explain.price_curve(base, "price", at=[15, 25])
    assert curve["share"].tolist() == pytest.approx([share, 60], abs=0.01)
    copied = scenario(("copy", "a", "small", 25.01), *ROWS).assign(
        known_share=[None, 60, 5, 15, 20]
    )
    assert explain.shares(scenario=copied)["share"][:2].sum() == pytest.approx(60, abs=0.05)
    best = explain.best_products(base, price="price")
    entered = pd.concat([best[base.columns[:4]], scenario(*ROWS)])
    assert explain.shares(scenario=entered, base=base)["share"][0] == pytest.approx(
        best["share"][0]
    )
    with pytest.warns(druthers.DruthersWarning, match="no 'X', which counts as new"):
        explain.shares(scenario=cheaper.replace({"x": "X"}), base=base)


def test_no_product_of_a_line_up_is_another_at_a_higher_price(model):
    rivals, fixed = scenario(ROWS[1]), {"brand": "a"}
    for price in "price", None:
        best = model.explain.best_products(rivals, 2, price=price, fixed=fixed)
        assert best.sort_values("price")["size"].tolist() == ["small", "large"]
        with pytest.raises(druthers.InputError, match="plainly worse"):
            model.explain.best_products(rivals, 2, price=price, fixed=fixed | {"size": "large"})


@pytest.mark.filterwarnings("ignore:.*outside the tested range")
def test_an_equal_share_price_restores_the_share(model):
    rows = [("w", "b", "small", 18), *ROWS]
    table = model.explain.equal_share_prices(scenario(*rows), "price").set_index("level")
    before = model.explain.shares(scenario=scenario(*rows))["share"][0]
    rows[0] = ("w", "b", "large", table["price"]["large"])
    after = model.explain.shares(scenario=scenario(*rows))["share"][0]
    assert after == pytest.approx(before, abs=0.01)
    assert 0 < table["wtp_low"]["large"] < table["wtp"]["large"] == table["price"]["large"] - 18


@pytest.mark.parametrize("search", ["exhaustive", "local"])
def test_the_best_line_up_is_that_of_brute_force(model, monkeypatch, search):
    monkeypatch.setattr(products, "_SHORTLIST", 5)
    if search == "local":
        monkeypatch.setattr(products, "_EXHAUSTIVE", 0)
    limits = {"fixed": {"brand": ["A", "b"]}, "barred": {"price": [10, 15]}}
    table = model.explain.best_products(scenario(*ROWS), 2, price="price", **limits)
    own, rivals = model.explain._conjoint, [(0, 1, 25), (1, 0, 20), (2, 1, 10)]

    def revenue(pair):
        values = np.array([*pair, *rivals, [np.nan] * 3])
        shares = market.shares(own.coding, Profiles(own.attributes, values, np.arange(6) == 5))
        return own.everyone.measured(shares)[:2] @ values[:2, 2]

    allowed = set(itertools.product([0, 1], [0, 1], [20, 30])) - set(rivals)
    # Within a brand, only the large size may cost more, and it must.
    pairs = itertools.combinations(sorted(allowed), 2)
    best = max(revenue([a, b]) for a, b in pairs if a[0] != b[0] or (a[1] < b[1] and a[2] > b[2]))
    assert table["revenue"].sum() == pytest.approx(best)
    assert list(table["search"]) == [search] * 2


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda own: own.willingness_to_pay("prize"), "Did you mean 'price'"),
        (lambda own: own.willingness_to_pay("brand"), "read as text"),
        (lambda own: own.part_worths("u1", all_users=True), "one user"),
        (lambda own: own.shares(scenario=scenario(*ROWS), rule="first"), "first-choice"),
        (lambda own: own.shares(scenario=scenario(*ROWS), base=scenario(*ROWS)), "known_share"),
        (lambda own: own.shares(scenario=scenario(*ROWS).assign(known_share=20)), "sum to 80"),
        (lambda own: own.shares(scenario=scenario(*ROWS).assign(known_share=0)), "above 0"),
        (lambda own: own.importance(level=90), "between 0 and 1"),
        (lambda own: own.importance(feature="age"), "no user features"),
        (lambda own: own.shares(scenario=scenario(("w", "d", "large", 10))), "'d'"),
        (lambda own: own.shares(scenario=scenario(ROWS[0], none=False)), "Add a rival"),
        (lambda own: own.price_curve(scenario(*ROWS), "price", "none"), "Name a product"),
        (lambda own: own.price_curve(scenario(*ROWS), "price", at=[np.nan]), "plain numbers"),
        (lambda own: own.best_products(scenario(), barred={"size": ["large", "small"]}), "Every"),
        (lambda own: own.best_products(scenario(), barred={"price": 11}), "cannot be barred"),
        (lambda own: own.price_curve(scenario(*ROWS), "price", cost=costs()), "no rows"),
        (lambda own: own.best_products(scenario(), cost=3), "A cost needs a price"),
        (lambda own: own.price_curve(scenario(*ROWS), "price", cost="1,5"), "plain number"),
        (lambda own: own.price_curve(scenario(*ROWS), "price", cost=np.nan), "plain number"),
        (
            lambda own: own.best_products(
                scenario(), price="price", cost=costs(("sise", "large", 1))
            ),
            "row 1: there is no attribute 'sise'",
        ),
        (
            lambda own: own.best_products(
                scenario(), price="price", cost=costs(("size", "big", 1))
            ),
            "no level 'big'",
        ),
        (
            lambda own: own.best_products(scenario(), price="price", cost=costs(("price", 10, 1))),
            "no cost is given for 'price' of '15'",
        ),
        (lambda own: own.best_products(scenario(), forbidden=[{"price": 11}]), "no level '11'"),
        (
            lambda own: own.shares(scenario=scenario(*ROWS).assign(Scenario=[1, 1, 2, 2])),
            "row 3 .* one market",
        ),
        (lambda own: own.best_products(scenario(), 3, fixed={"brand": "a", "price": 10}), "fewer"),
    ],
)
def test_mistakes_are_named(model, call, words):
    with pytest.raises(druthers.InputError, match=words):
        call(model.explain)


def test_profit_is_the_margin_times_the_share(model):
    table = costs(("Base", "", 4), ("size", "SMALL", 8), ("size", "large", 50), ("brand", "b", 9))
    curve = model.explain.price_curve(scenario(*ROWS), "price", cost=table)
    np.testing.assert_allclose(curve["profit"], (PRICES - 12) * curve["share"] / 100)
    assert curve["profit_low"][0] == pytest.approx(-2 * curve["share_high"][0] / 100)
    assert curve.equals(model.explain.price_curve(scenario(*ROWS), "price", cost=12))


@pytest.mark.parametrize("most", [0, 1000])
def test_the_most_profitable_allowed_product_is_that_of_brute_force(model, monkeypatch, most):
    monkeypatch.setattr(products, "_EXHAUSTIVE", most)
    monkeypatch.setattr(products, "_SHORTLIST", 5)
    table, rivals = costs(("base", "", 5), ("size", "large", 12)), scenario(ROWS[1])
    bans = [{"brand": "a", "price": 30}, {"brand": "a", "size": "small"}]
    best = model.explain.best_products(rivals, price="price", cost=table, forbidden=bans).iloc[0]
    own, profits = model.explain._conjoint, {}
    for brand, size, price in itertools.product(range(3), range(2), PRICES):
        values = np.array([(brand, size, price), (1, 0, 20), [np.nan] * 3])
        shares = market.shares(own.coding, Profiles(own.attributes, values, np.arange(3) == 2))
        profits[brand, size, price] = own.everyone.measured(shares)[0] * (price - (17, 5)[size])
    allowed = [won for (b, size, price), won in profits.items() if b or not (size or price == 30)]
    assert best["profit"] == pytest.approx(max(allowed))
    assert max(allowed) < max(profits.values())


def test_one_far_price_does_not_set_the_willingness_to_pay(model):
    coding = model.explain._conjoint.coding
    own = np.zeros(len(coding.table))
    own[coding.span(2)] = 3, 2, 1, 0
    assert worths.price_slopes(coding, own, 2) == pytest.approx(3 / 20)
    knots = coding.knots.copy()
    knots[coding.span(2)] = 10, 15, 20, 300
    assert worths.price_slopes(replace(coding, knots=knots), own, 2) == pytest.approx(2 / 10)


def test_printed_part_worths_show_the_part_worth(model):
    assert len(model.explain.part_worths().to_string().splitlines()[0]) <= 80


def test_a_column_that_the_study_lacks_is_mentioned(model):
    with pytest.warns(druthers.DruthersWarning, match="no attribute 'colour'"):
        model.explain.shares(scenario=scenario(*ROWS).assign(colour="red", share=1))


def test_confounded_attributes_are_named(tmp_path):
    plans = pd.DataFrame({"rate": ["fixed", "fixed", "daily"] * 2, "fee": [7, 9, 0] * 2})
    plans["term"] = np.repeat([1, 5], 3)
    shown = np.random.default_rng(0).random((120, 6)).argsort()[:, :2].ravel()
    rows = np.arange(240)
    answers = plans.iloc[shown].assign(user=rows // 8, question=rows // 2, chosen=rows % 2)
    model = druthers.fit(answers)
    with pytest.warns(druthers.DruthersWarning, match="confound 'rate', 'fee':"):
        model.explain.importance()
    model.report(tmp_path / "report.html")
    assert '"caution">The profiles shown confound' in (tmp_path / "report.html").read_text("utf-8")


def test_levels_are_named_with_their_units():
    design = druthers.design({"size": ["4 GB", "8 GB"], "price": ["€9,50", "€19,50"]}, 4, 2, 3)
    model = druthers.fit(druthers.rehearse(design, 30).answers)
    bans, rival = [{"size": "8 GB", "price": "€9,50"}], pd.DataFrame({"size": [4], "price": [19.5]})
    best = model.explain.best_products(rival, fixed={"size": "8 GB"}, forbidden=bans)
    assert best[["size", "price"]].values.tolist() == [[8, 19.5]]
    assert model.ask("new", 3, forbidden=bans).query("size == 8 and price == 9.5").empty
    wide = pd.DataFrame(
        [[1, 1, 4, 8, 9.5, 19.5]], columns=["id", "choice", "size1", "size2", "price1", "price2"]
    )
    long = pd.DataFrame({"user": 1, "question": 1, "size": ["4 GB", "8 GB"], "price": [9.5, 19.5]})
    assert model.predict(wide)["p"].tolist() == pytest.approx(model.predict(long)["p"].tolist())


def test_an_empty_cell_is_mentioned(model):
    with pytest.warns(druthers.DruthersWarning, match="'size' is empty for 'w'"):
        model.explain.shares(scenario=scenario(("w", "a", "", 10)))


def test_each_kind_of_model_refuses_the_others_topics(model, monkeypatch):
    plain = druthers.load(Path(__file__).parent / "fixtures/release-0.1.0/default.druthers")
    alone = "leaders head_to_head divisiveness axes segment_rankings reach line_ups"
    of_items = dict.fromkeys(alone.split(), ()) | {"groups": "x", "recommend": "x", "shares": "x"}
    of_study = dict.fromkeys(["part_worths", "importance", "segment_part_worths"], ())
    of_study |= {"willingness_to_pay": "x", "best_products": "x"}
    of_study |= {"price_curve": "xx", "equal_share_prices": "xx"}
    for own, topics in (model, of_items), (plain, of_study):
        for topic, arguments in topics.items():
            with pytest.raises(druthers.InputError, match=f"^{topic.replace('_', '-')} .*conjoint"):
                getattr(own.explain, topic)(*arguments)
    with pytest.raises(druthers.InputError, match="is for a conjoint study"):
        plain.explain.shares(scenario=scenario(*ROWS))
    two = list(plain.items[:2])
    with warnings.catch_warnings(action="ignore"):  # of its few people
        assert plain.explain.shares(two).equals(plain.explain.shares(items=iter(two)))
    assert model.ranking()["item"][0] == "brand=a, size=large, price=10"
    monkeypatch.setattr(rank, "_MOST_PROFILE_ROWS", 1000)
    with pytest.raises(druthers.InputError, match="25 profiles for each of 400 people"):
        model.ranking(all_users=True)


def test_one_taste_for_everyone_has_no_spread_and_few_people_get_a_warning():
    explain = model_of(study(5, 60)[0], "pooled").explain
    with pytest.warns(druthers.DruthersWarning, match="5 people"):
        table = explain.part_worths()
    assert not table["spread"].any()
    assert table["part_worth_low"][0] < table["part_worth"][0] < table["part_worth_high"][0]


def test_the_command_line_gives_pythons_tables(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(crowd, "_DRAWS", 128)
    monkeypatch.setattr(crowd, "_REPLICATES", 4)
    answers, _ = study(30)
    brand, size, price = answers.profiles.attributes
    odd = replace(brand, name="=b{0}", levels=("=a", "[bold]b", "c")), size, price
    profiles = replace(answers.profiles, attributes=odd)
    model = model_of(replace(answers, profiles=profiles, items=profiles.labels()))
    monkeypatch.chdir(tmp_path)
    model.save("m.druthers")
    rivals = scenario(("@x", "[bold]b", "small", 15), ROWS[2], none=False)
    rivals.rename(columns={"brand": "=b{0}"}).to_csv("s.csv", index=False)
    pd.DataFrame({"user": answers.users, "age": np.arange(30) % 2}).to_csv("u.csv", index=False)

    pd.read_csv("s.csv").assign(known_share=[70, 30]).to_csv("b.csv", index=False)
    Path("f.csv").write_text("size,price\nsmall,15\n")

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(["explain", "m.druthers", *line.split()])
        assert stop.value.code == 0
        return capsys.readouterr()

    explain, market = model.explain, "--scenario s.csv --price price"
    levels = "--fix price=15 --fix price=12 --bar size=large"
    with warnings.catch_warnings(action="ignore"):
        calls = {
            "part-worths --level 0.5": explain.part_worths(level=0.5),
            "part-worths --zero-centred": explain.part_worths(zero_centred=True),
            "importance --all-users": explain.importance(all_users=True),
            "willingness-to-pay --price price --user u1": explain.willingness_to_pay("price", "u1"),
            "respondents --zero-centred": explain.respondents(zero_centred=True),
            "shares --scenario s.csv --feature age --user-features u.csv": explain.shares(
                scenario="s.csv", feature="age", user_features="u.csv"
            ),
            f"price-curve {market} --alternative z --at 12 --cost 2.5": explain.price_curve(
                "s.csv", "price", "z", at=[12], cost=2.5
            ),
            "shares --scenario s.csv --rule first-choice": explain.shares(
                scenario="s.csv", rule="first-choice"
            ),
            f"equal-share-prices {market} --base b.csv": explain.equal_share_prices(
                "s.csv", "price", base="b.csv"
            ),
            f"best-products {market} {levels} --cost 3 --forbidden f.csv": explain.best_products(
                "s.csv",
                price="price",
                cost=3,
                forbidden="f.csv",
                fixed={"price": [15, 12]},
                barred={"size": "large"},
            ),
        }
    for line, table in calls.items():
        printed = pd.DataFrame(json.loads(run(f"{line} --format json").out)).fillna(np.nan)
        pd.testing.assert_frame_equal(printed, table, check_dtype=False)
        assert len(run(line).out.splitlines()) >= len(table) + 2
    assert "price=15" in run(f"best-products {market} --fix price=15 --cost 3").out
    assert "[bold]b" in run("part-worths").out
    assert "'=b{0}: =a" in pd.read_csv(io.StringIO(run("respondents --format csv").out))
    shares = run("shares --scenario s.csv --format csv")
    assert shares.out.startswith("alternative,share,share_low,share_high\n'@x,")
    assert "named none" in shares.err
