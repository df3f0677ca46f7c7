"""The simulator where a study's prices depend on the brand, and one attribute matters to nobody."""

import numpy as np
import pandas as pd
import pytest

import druthers
from druthers.analysis.design.tested import restrictions
from druthers.analysis.insight import products
from druthers.core.profiles import Attribute, Profiles

pytestmark = [pytest.mark.usefixtures("quick"), pytest.mark.filterwarnings("error")]

PRICES = {"A": [150, 225, 300, 375, 450], "B": [60, 90, 120, 150, 180], "C": [20, 30, 40, 50, 60]}
MARKET = pd.DataFrame(
    [("c", "C", 40, "steel", "x"), ("a", "A", 300, "steel", "x"), ("b", "B", 120, "gold", "x")],
    columns=["alternative", "brand", "price", "finish", "box"],
)
BASE = MARKET.assign(known_share=[4, 48, 48])


def with_copy(**changes):
    return pd.concat([MARKET, MARKET[:1].assign(alternative="copy", **changes)])


@pytest.fixture(scope="module")
def model():
    """C never comes in gold, which everyone likes."""
    random, rows = np.random.default_rng(0), np.arange(6000)
    brand, step, gold, box = random.integers([3, 5, 2, 2], size=(len(rows), 4)).T
    gold *= brand < 2
    price = np.array(list(PRICES.values()))[brand, step]
    utility = np.array([3, 1, 0.5])[brand] - price / 100 + gold + random.normal(0, 0.7, len(rows))
    table = {
        "user": rows // 60,
        "question": rows // 3,
        "chosen": (utility == utility.reshape(-1, 3).max(axis=1).repeat(3)) * 1,
        "brand": np.array(list(PRICES))[brand],
        "price": price,
        "finish": np.where(gold, "gold", "steel"),
        "box": np.where(box, "x", "y"),
    }
    return druthers.fit(pd.DataFrame(table), decreasing="price", threads=1)


def test_a_copy_in_a_box_that_matters_to_nobody_inherits_the_lift(model):
    shares = model.explain.shares(scenario=with_copy(box="y"), base=BASE)["share"]
    assert shares[0] + shares[3] == pytest.approx(4, abs=1)
    best = model.explain.best_products(BASE, fixed={"brand": "C", "price": 40}).iloc[0]
    assert (best["box"], best["share"]) == ("y", pytest.approx(shares[3]))


def test_a_copy_has_its_originals_lift_and_not_that_of_a_near_copy(model):
    base = with_copy(box="y").assign(known_share=[4, 30, 30, 36])
    again = pd.concat([with_copy(box="y"), MARKET[:1].assign(alternative="again")])
    shares = model.explain.shares(scenario=again, base=base)["share"]
    assert shares[4] == pytest.approx(shares[0])


def test_a_price_curve_keeps_to_the_prices_of_its_brand(model):
    for brand, prices in PRICES.items():
        assert model.explain.price_curve(MARKET, "price", brand)["price"].tolist() == prices
    with pytest.warns(druthers.DruthersWarning, match="90 is outside .* 'brand' 'C', 20 to 60"):
        model.explain.price_curve(MARKET, "price", at=[35, 90])


@pytest.mark.parametrize("most", [0, 1000])
def test_the_best_products_are_tested_combinations(model, monkeypatch, most):
    monkeypatch.setattr(products, "_EXHAUSTIVE", most)
    best = model.explain.best_products(MARKET).iloc[0]
    assert (best["brand"], best["price"], best["finish"]) == ("A", 150, "gold")
    best = model.explain.best_products(MARKET, fixed={"price": 35}).iloc[0]
    assert (best["brand"], best["finish"]) == ("C", "steel")
    assert model.explain.best_products(MARKET, fixed={"price": 180})["brand"][0] == "A"


def test_an_untested_combination_is_offered_only_if_fixed_and_then_with_a_warning(model):
    with pytest.warns(druthers.DruthersWarning, match="'gold' was never shown with 'brand' 'C'"):
        model.explain.best_products(MARKET, fixed={"brand": "C", "finish": "gold"})
    with pytest.raises(druthers.InputError, match="only if both attributes are fixed"):
        model.explain.best_products(MARKET, fixed={"price": 20, "finish": "gold"})


def test_a_scenario_beyond_its_brands_prices_gets_a_warning(model):
    with pytest.warns(druthers.DruthersWarning, match="40 is outside .* 'A', 150 to 450"):
        model.explain.shares(scenario=with_copy(brand="A"))


def test_chance_restricts_no_range_and_a_design_does_though_no_price_recurs():
    random, attributes = np.random.default_rng(0), (Attribute("p"), Attribute("b", ("u", "v", "w")))
    values = np.c_[random.random(900), random.integers(3, size=900)]
    values[:50, 0] = values[50:99, 1] = np.nan
    shown, counts = Profiles(attributes, values, np.zeros(900, bool)), np.ones(900, int)
    assert not list(restrictions(shown, counts))
    values[values[:, 1] == 2, 0] *= 0.5
    (found,) = restrictions(shown, counts)
    assert (found.level, *found.knots[[0, -1]]) == pytest.approx((2, 0, 0.5), abs=0.02)


def test_the_page_inherits_and_warns_alike(model, page, tmp_path):
    model.report(path := tmp_path / "report.html", scenario=MARKET, base=BASE)
    page.goto(path.as_uri())
    page.get_by_role("button", name="Add a product").click()
    cards = page.locator(".products fieldset:visible")
    cards.last.get_by_label("brand").select_option(label="C")
    assert "range, 20 to 60, for “C”" in cards.last.inner_text()
    assert page.get_by_label("People may choose none").is_hidden()  # as nobody ever could
    assert "“gold” was never shown with “C”" in cards.last.inner_text()
    cards.last.get_by_label("finish").select_option(label="steel")
    cards.last.get_by_label("box").select_option(label="y")
    cards.last.get_by_label("price").fill("35")
    assert "No answer" not in page.inner_text(".products")
    shown = [float(text[:-1]) for text in cards.locator("output").all_text_contents()]
    shares = model.explain.shares(scenario=with_copy(box="y", price=35), base=BASE)["share"]
    np.testing.assert_allclose(shown, shares, atol=0.06)
