"""The report of a conjoint study, and its simulator in a real browser."""

import html
import re
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from pages import faults, printed
from studies import model_of, study

import druthers
from druthers.report import drawing
from druthers.report.study import StudyFindings, lines

pytestmark = pytest.mark.usefixtures("quick")

BRAND = "</script><u>brand</u>"
BRANDS = "<img src=x alt=loaded>", "</text></svg><b>b</b>", r"{{ 7 * 7 }} $5 \x{$"


def odd_model(direction=0):
    """With a direction, both other attributes interact with the price too."""
    answers, _ = study(60, direction=direction, interaction=-0.7 * direction)
    brand, *others = answers.profiles.attributes
    odd = replace(brand, name=BRAND, levels=BRANDS), *others
    odd = tuple(replace(own, interacts=(2,) * bool(direction and own.levels)) for own in odd)
    profiles, weight = replace(answers.profiles, attributes=odd), np.linspace(0.2, 1.8, 60)
    return model_of(replace(answers, profiles=profiles, items=profiles.labels(), weight=weight))


@pytest.fixture(scope="module")
def model():
    return odd_model()


@pytest.fixture(autouse=True)
def _one_chart(monkeypatch):
    """A page's other chart is not looked at, and drawing takes long."""
    svg = drawing.as_svg
    monkeypatch.setattr(
        drawing, "as_svg", lambda own, name: "" if name == "importance" else svg(own, name)
    )


@pytest.mark.filterwarnings("ignore:.*outside the tested range")
@pytest.mark.parametrize("direction", [0, -1])
def test_in_a_browser_the_simulator_agrees_with_python(direction, model, page, tmp_path):
    model, path, requests = (
        odd_model(direction) if direction else model,
        tmp_path / "report.html",
        [],
    )
    model.report(path)
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    cards = page.locator(".products fieldset:visible")

    def agrees(rows, none):
        for at, (brand, size, price) in enumerate(rows):
            cards.nth(at).get_by_label(BRAND).select_option(label=brand)
            cards.nth(at).get_by_label("size").select_option(label=size)
            cards.nth(at).get_by_label("price").fill(str(price))
        page.get_by_label("People may choose none").set_checked(none)
        cards.last.get_by_text("90%:").wait_for()
        texts = cards.locator("output, .interval").all_text_contents()
        shown = np.array(re.findall(r"\d+\.\d", " ".join(texts)), float).reshape(-1, 3)
        table = pd.DataFrame([*rows, *[("", "", None)] * none], columns=[BRAND, "size", "price"])
        table["alternative"] = [*range(len(rows)), *["none"] * none]
        np.testing.assert_allclose(
            shown, model.explain.shares(scenario=table).iloc[:, 1:], atol=0.06
        )

    rows = [(BRANDS[0], "small", 27.5), (BRANDS[1], "large", 20), (BRANDS[2], "small", 10)]
    agrees(rows, none=True)
    assert "No answer" not in page.inner_text(".products")
    page.get_by_role("button", name="Add a product").click()
    agrees([rows[1], (BRANDS[0], "large", 45), rows[1], (BRANDS[2], "small", 5)], none=False)
    warning = cards.nth(1).get_by_text("Outside the tested range, 10 to 30").bounding_box()
    assert 0 < warning["y"] - cards.nth(1).get_by_label("price").bounding_box()["y"] < 50
    agrees([rows[1], (BRANDS[1], "large", 21), (BRANDS[1], "large", 17), rows[2]], none=True)
    page.get_by_label("People may choose none").uncheck()
    cards.first.get_by_role("button", name="Remove").click()
    cards.first.get_by_label("price").fill("")
    assert cards.locator("output").all_text_contents() == ["\u2013"] * 3

    assert set(BRANDS) <= set(page.locator("#chart-part_worths text").all_text_contents())
    assert BRAND in page.locator("#importance td.text").all_text_contents()
    assert page.locator("img, b, u").count() == 0
    assert faults(page, {"width": 360, "height": 700}) == []
    assert requests == [path.as_uri()]


@pytest.mark.filterwarnings("ignore:.*outside the tested range")
def test_the_page_opens_on_a_calibrated_market_and_follows_its_profit(model, page, tmp_path):
    rows = [("<b>ours", BRANDS[0], "large", 20, 30), ("theirs", BRANDS[1], "small", 15, 70)]
    base = pd.DataFrame(rows, columns=["alternative", BRAND, "size", "price", "known_share"])
    base.loc[2, "alternative"] = "none"
    costs = {"attribute": ["base", "size"], "level": ["", "large"], "cost": [12, 5]}
    market = base.drop(columns="known_share")
    options = {"base": base, "price": "price", "cost": pd.DataFrame(costs)}
    model.report(path := tmp_path / "report.html", scenario=market, **options)
    page.goto(path.as_uri())
    cards = page.locator(".products fieldset:visible")

    def agrees(margins):
        cards.last.get_by_text("90%:").wait_for()
        shares = model.explain.shares(scenario=market, base=base)["share"].to_numpy()
        shown = [float(text[:-1]) for text in cards.locator("output").all_text_contents()]
        np.testing.assert_allclose(shown, shares, atol=0.06)
        profits = re.findall(r"Profit a person: (\S+)", page.inner_text(".products"))
        np.testing.assert_allclose(np.array(profits, float), shares[:-1] * margins / 100, atol=0.01)
        return shares

    assert page.locator("section").first.get_attribute("id") == "simulator"
    assert cards.locator("legend").all_text_contents()[:2] == ["<b>ours", "theirs"]
    ours, theirs, _ = agrees([3, 3])
    assert ours / theirs == pytest.approx(30 / 70, rel=1e-3)
    assert f"{theirs:.0f}% for “theirs”" in page.inner_text("#summary")
    cards.first.get_by_label("price").fill("14")
    page.get_by_role("button", name="Add a product").click()
    cards.nth(2).get_by_label("price").fill("16")
    market.loc[0, "price"], market.loc[1.5] = 14, ("new", BRANDS[1], "small", 16)
    market = market.sort_index()
    agrees([-3, 3, 4])
    assert page.locator("b").count() == 0

    # The market outlasts a link within the page, leaving it, and a new visit.
    page.get_by_label("People may choose none").uncheck()
    shares = cards.locator("output").all_text_contents()
    page.get_by_role("link", name="What is liked?").click()
    page.wait_for_url("**#market=*")
    built = page.url
    page.goto("about:blank")
    page.go_back()
    assert not page.get_by_label("People may choose none").is_checked()
    assert cards.locator("output").all_text_contents() == shares
    assert cards.locator("legend").all_text_contents() == ["<b>ours", "theirs", "New product 1"]
    assert f"{BRANDS[1]}sizesmallprice16" in printed(page).replace(" ", "")  # whole, if wrapped
    for part, wrong in [
        ("p=0,0", "p=0,3"),
        ("p=0,", "p=2,"),
        (",16", ",<b>"),
        ("market=", "market=0"),
    ]:
        page.goto(built.replace(part, wrong))
        page.get_by_text("does not fit this report").wait_for()
        assert cards.first.get_by_label("price").input_value() == "20"
        page.goto(built)
        page.get_by_text("New product 1").wait_for()
    page.get_by_role("button", name="Start again").click()
    assert cards.last.locator("legend").inner_text() == "None of these"
    assert "market" not in page.url


def test_no_level_or_attribute_is_called_best_on_too_little(model):
    def said(own):
        return " ".join(line.answer for line in islice(lines(StudyFindings(own._record)), 2))

    assert "clearly prefer “10” for “price”" in said(model)
    few = said(model_of(study(3, 3)[0]))
    assert "No attribute clearly matters most" in few
    assert "“brand”" in few.partition("No one level is clearly best")[2]


def test_charts_and_the_notebook_show_part_worths(model):
    table = model.explain.part_worths()
    assert set(model.chart().axes[0].lines[-1].get_xdata()) == set(table["part_worth"][:-1])
    widths = [bar.get_width() for bar in model.chart("importance").axes[0].patches]
    assert widths == sorted(model.explain.importance()["importance"], reverse=True)
    with pytest.raises(druthers.InputError, match=r"'reach' is for a list .* has part_worths"):
        model.chart("reach")
    summary = model._repr_html_()
    assert html.escape(BRANDS[0]) in summary
    assert f"<td>{table['part_worth'][0]:.2f}</td>" in summary


def test_a_model_without_answers_still_has_a_simulator(model, tmp_path):
    model.save(tmp_path / "shared.druthers", with_answers=False)
    druthers.load(tmp_path / "shared.druthers").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "saved without its answers" in page
    assert '"draws":{' in page
