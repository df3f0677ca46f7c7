"""A leaderboard's report: in a browser, on a phone, on paper, and as a workbook."""

import re

import numpy as np
import pandas as pd
import pytest
from arenas import START, arena
from matplotlib.figure import Figure
from pages import faults, left_to_right, printed, shared_analyses

import druthers
from druthers.report import charts, standings
from druthers.report.findings import Findings

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
DATES = 15
STAR, COMET = "</script><img src=x> Café", "Donaudampfschifffahrtskapitän"
RETIRED, JUDGE = "O\u2019Brien\u2013Søren", "_<b>$x$_a_judge_with_a_long_name"
ARABIC = "نجم"


@pytest.fixture(scope="module")
def model():
    """The star never meets the judge. The comet rises most and falls back, and one item retires."""
    votes, random = arena(2500, 23, contexts=2, days=200).votes, np.random.default_rng(0)
    day = (votes["date"] - START).dt.days
    swings = {"m01": 2.5, "m03": -1.2, "m04": 1.2, "m05": -1.2}
    a, b = (
        3.0 * (own == "m00") + own.map(swings).fillna(0.0) * np.sin(np.pi * day / 200) ** 2
        for own in (votes["a"], votes["b"])
    )
    votes["outcome"] = np.where(a - b + random.normal(size=len(votes)) > 0, "a", "b")
    votes.loc[votes[["a", "b"]].eq("m00").any(axis=1), "category"] = "c0"
    votes = votes[~(votes[["a", "b"]].eq("m02").any(axis=1) & (day > 80))]
    votes.loc[:2, "category"] = "rare"
    names = {"m00": STAR, "m01": COMET, "m02": RETIRED, "m22": ARABIC}
    names |= {"c0": "people", "c1": JUDGE}
    return druthers.fit(votes.replace(names), context="category", time="date", threads=1)


@pytest.fixture(scope="module", autouse=True)
def _quick():
    """Fewer dates, only a leaderboard's own charts, and no refit but for the judge."""
    with pytest.MonkeyPatch.context() as patch, shared_analyses():
        patch.setattr("druthers.report.histories._MOST_DATES", DATES)
        patch.setattr("druthers.api.contexts.evidence_of_context", lambda *_: np.nan)
        patch.setattr(Findings, "check", property(lambda found: found._refuse("Left out.")))
        for name in "ranking", "overview", "leaders", "head_to_head":
            patch.setitem(charts.CHARTS, name, lambda _: Figure())
        yield


@pytest.fixture(scope="module")
def history(model):
    return model.explain.history(n=DATES, scale="elo")


@pytest.fixture(scope="module")
def address(model, tmp_path_factory):
    model.report(path := tmp_path_factory.mktemp("report") / "page.html")
    return path.as_uri()


def test_any_item_is_found_and_its_history_drawn(history, address, page):
    page.goto(address)

    def found(text):
        page.get_by_label("Find an item").fill(text)
        return page.locator("#search td.text").all_text_contents()

    assert found("CAFE <img") == [STAR]
    assert found(".*") == []
    assert "Found 0 of the 23" in page.inner_text("#search")
    assert found("obrien soren") == found("o'brien-s") == [RETIRED]
    page.locator("#search").get_by_role("link").click()
    page.get_by_role("combobox", name="Beside").select_option(COMET)
    page.reload()
    retired, comet = page.locator("#picker li").all_text_contents()
    assert retired.startswith(RETIRED)
    true = history.query("item == @COMET")
    last, top = true.iloc[-1], true.loc[true["elo"].idxmax()]
    assert comet.startswith(f"{COMET}: {last.elo:.0f} ± {last.elo_high - last.elo:.0f} at")
    assert f"highest {top.elo:.0f} ±" in comet
    assert page.locator("#picker polyline").count() == 2
    assert page.locator("#picker select").first.locator("option").count() == 23

    page.get_by_role("combobox", name="History of").select_option(ARABIC)
    last = history.query("item == @ARABIC").iloc[-1]
    figures = f": {last.elo:.0f}", f"± {last.elo_high - last.elo:.0f}"
    assert left_to_right(page.locator("#picker li").first, ARABIC, *figures)

    page.goto(f"{address}#item=<b>nobody&find=<b>")
    assert page.inner_text("#picker li").startswith(STAR)
    assert page.locator("img, b").count() == 0
    assert page.locator("#chart-differences, #chart-judges, #chart-history").count() == 3
    assert any(
        own.startswith("_<b>$x$")
        for own in page.locator("#chart-contexts text").all_text_contents()
    )


def test_it_claims_what_the_answers_show_and_speaks_of_no_people(model, address, page):
    page.goto(address)
    assert f"“{COMET}”" in re.search("clearly moved.*", page.inner_text("#summary"))[0]
    assert not model.explain.changes().set_index("item")["credible"][COMET]  # between the ends
    _, since, at, change, _ = (
        page.locator(".swings tbody tr").first.locator("td").all_text_contents()
    )
    changes = model.explain.changes(since, at, scale="elo").set_index("item")["change"]
    assert float(change) == round(changes[COMET])

    rows = page.locator("#contexts tbody").first.locator("tr")
    people, judge, rare = (row.locator("td").all_text_contents() for row in rows.all())
    assert people[:3] == ["people", STAR, ">99%"]
    assert model.ranking(context=JUDGE)["item"][0] == STAR != judge[1]
    assert rare[4] == "too few answers"
    assert f"{STAR} (no answers)" in page.text_content("#contexts")
    assert not re.search("person|of people|People|user column|prefer", page.inner_text("body"))


def test_nothing_is_cut_off_on_a_phone_or_left_out_on_paper(model, address, page):
    page.goto(f"{address}#find=m1&item=m20")
    text, board = printed(page), model.ranking(context="rare")
    assert "Found 10 of the 23 items listed for “m1”" in text
    assert re.search(r"m20: \d+ ±", text)
    for row in (model.ranking().iloc[21], board.iloc[3]):
        assert re.search(rf"{row['rank']} {row['item']} (\(no answers\) )?{row.score:.1f}", text)
    assert RETIRED in text
    assert faults(page) == faults(page, {"width": 800, "height": 800}) == []


def test_the_workbook_has_elo_contexts_and_histories(model, history, tmp_path):
    model.report(path := tmp_path / "board.xlsx")
    book = pd.read_excel(path, None, header=3)
    names = "Scores", "Contexts", "Boards by context", "Differences", "Judges", "Changes", "History"
    assert tuple(book) == ("About", *names)
    assert not re.search("person|people like|user column", book["About"].to_csv())
    scores, true = book["Scores"].dropna(subset="Elo"), model.ranking(scale="elo")
    assert scores["Elo"].tolist() == pytest.approx(true["elo"].tolist())
    assert scores["Last seen"].tolist() == true["last_seen"].tolist()
    board = book["Boards by context"].query("Context == @JUDGE")
    true = model.ranking(context=JUDGE, scale="elo").query("not idle")
    assert board["Elo"].tolist() == pytest.approx(true["elo"].tolist())
    true = history.query("item == @STAR")
    path = book["History"].query("Item == @STAR")
    assert path["90% low"].tolist() == pytest.approx(true["elo_low"].tolist())


@pytest.mark.parametrize("fault", ["few", "idle"])
def test_no_judge_is_set_beside_people_who_hardly_voted_on_the_board(fault):
    votes = arena(160, 4, days=100).votes.assign(source="bot")
    if fault == "few":
        votes = votes.drop(columns="date")
        votes.loc[:2, "source"] = "human"
    else:
        votes.loc[:29, ["a", "b"]] = "old " + votes.loc[:29, ["a", "b"]]
        votes.loc[:29, "source"] = "human"
    model = druthers.fit(votes, context="source", time="date" if "date" in votes else None)
    found = standings.BoardFindings(model._record)
    assert found.judges[["agreement", "worth"]].isna().all(axis=None)
    assert "too early to say" in standings._judges(found)
    assert model.explain.judges()["worth"].isna().any() == (fault == "idle")


def test_a_chart_tells_contexts_apart_whose_names_hold_an_equals_sign():
    votes = arena(60, 3, contexts=2).votes.replace({"c0": "age<=18", "c1": "age>=18"})
    names = druthers.fit(votes, context="category").chart("differences").axes[0].get_yticklabels()
    assert {own.get_text().partition(" · ")[2] for own in names} == {"age<=18", "age>=18"}
