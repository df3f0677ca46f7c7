"""The Excel workbook, read back as a spreadsheet would; and the page's MaxDiff tables."""

import re
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from maxdiffs import study
from pages import faults, printed, shared_analyses

import druthers
from druthers.cli import main
from druthers.report import charts, drawing, excel, findings

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
LABELS = ["=1+1", "#N/A", "007", "<b>a\x07", "weight", "_x0041_"]
SHOWN = ["=1+1", "#N/A", "007", r"<b>a\x07", "weight", "_x0041_"]
CAMP = np.arange(60) % 2


@pytest.fixture(scope="module", autouse=True)
def _shared():
    with shared_analyses():
        yield


@pytest.fixture(scope="module")
def odd():
    truth = study(60, 6, 6, anchor="dual", shift=np.outer(CAMP, [-3.0, 0, 0, 0, 0, 3.0]))
    answers = truth.answers.replace({f"item{at}": label for at, label in enumerate(LABELS)})
    answers["user"] = "+" + answers["user"]
    people = {"user": np.char.add("+", truth.users), "@camp": np.array(["-North", "=South"])[CAMP]}
    answers["weight"] = 1.0 + answers.index // 24 % 3
    return druthers.fit(answers, labels="exact"), pd.DataFrame(people)


def sheets(path):
    """Each sheet's rows under its title, with the escapes undone as Excel does."""

    def shown(cell):
        return openpyxl.utils.escape.unescape(cell) if isinstance(cell, str) else cell

    book = openpyxl.load_workbook(path)
    assert {cell.data_type for page in book for row in page for cell in row} <= {"s", "n"}
    return {page.title: [list(map(shown, row)) for row in page.values][3:] for page in book}


def frame(rows, length):
    return pd.DataFrame(rows[1 : 1 + length], columns=rows[0])


def test_a_maxdiff_workbook_has_the_models_figures_and_labels_stay_text(odd, tmp_path):
    (model, people), path = odd, tmp_path / "results.xlsx"
    people[1:].to_csv(table := tmp_path / "people.csv", index=False)
    limits = {"fixed": "007", "barred": ["=1+1"]}
    options = {"user_features": table, "segments": 2, "line_up": 2, "name_people": True}
    with pytest.warns(druthers.DruthersWarning) as warned:
        model.report(path, title="=Lunch", **options, **limits)
    assert ["no row for 1 person" in str(own.message) for own in warned] == [True]
    book, explain = sheets(path), model.explain
    with zipfile.ZipFile(path) as files:
        text = b"".join(map(files.read, files.namelist())).decode()
    assert not re.search("<f[ >]", text)
    assert "people.csv has no row" in text
    assert str(tmp_path) not in text
    assert "as precise as 51 unweighted people" in text
    assert set(book) - {"About"} <= {row[0] for row in book["About"]}

    scores, ranking = frame(book["Scores"], 6), model.ranking(scale="ratio")
    assert scores["Item"].tolist() == [SHOWN[LABELS.index(item)] for item in ranking["item"]]
    assert scores["Ratio score"].tolist() == pytest.approx(ranking["ratio"].tolist())
    assert scores["Important to, %"].tolist() == pytest.approx(ranking["important"].tolist())
    for name, column in ("Respondents", "Ratio score"), ("Utilities", "Utility"):
        rows = frame(book[name], 60).rename(columns={"weight (item)": "weight"})
        assert rows["Respondent"].tolist() == list(model.users)
        average = np.average(rows[scores["Item"]], 0, rows["Weight"])
        assert average == pytest.approx(scores[column])
    assert frame(book["Respondents"], 60)["Segment"].equals(explain.memberships(2)["segment"])

    features, groups, counts, _, letters, *rows = book["Banner"]
    assert [features[2], *groups[1:5], *counts[1:5:3]] == [
        "@camp", "Total", "-North", None, "=South", 60, 30
    ]  # fmt: skip
    south = explain.banner(user_features=table).query("letter == 'B'")
    assert letters[4] == "B"
    assert [row[4] for row in rows[:6]] == pytest.approx(south["ratio"].tolist())
    assert [row[5] or "" for row in rows[:6]] == south["above"].tolist() != [""] * 6

    line_ups = frame(book["TURF"][1:], 4)
    assert line_ups["Line-up"].str.startswith("007 + ").all()
    assert line_ups["Reach"].tolist() == pytest.approx(explain.line_ups(2, **limits)["reach"])


@pytest.fixture
def bare(monkeypatch):
    """A page without its charts, or its test of predictions."""
    monkeypatch.setattr(charts, "draw", lambda *_: None)
    monkeypatch.setattr(drawing, "as_svg", lambda *_: "")
    monkeypatch.setattr(findings.Findings, "check", property(lambda own: own._refuse("Left out.")))


def test_the_page_has_the_same_tables_and_prints_them_whole(odd, tmp_path, bare, page, monkeypatch):
    monkeypatch.setattr(findings.Findings, "flagged", property(lambda own: own.raters.head(13)))
    (model, people), path = odd, tmp_path / "page.html"
    people = people.assign(town=[f"<'Llanfairpwll{at % 12:02}" for at in range(60)])
    model.report(path, user_features=people, segments=3, line_up=2)
    page.goto(path.as_uri())
    text, best = printed(page), model.ranking(scale="ratio").iloc[0]
    assert f"{best['ratio']:.1f} {best['ratio_low']:.1f}" in text
    assert "They were divided into 3 segments, as asked." in text
    assert "would find an item that is important to them." in text
    assert all(town in text for town in [*people["town"], "=South (B)"])
    assert len(set(re.findall(r"Respondent \d+", text))) == 13
    assert re.search(r"<strong>[\d.]+<br>A<", page.content())
    assert page.locator("b").count() == 0
    assert faults(page) == []


def test_too_many_items_for_a_banner_get_scores_by_group(odd, tmp_path, bare, monkeypatch):
    monkeypatch.setattr("druthers.api.maxdiff.FEW_ITEMS", 5)
    model, people = odd
    for name in "r.html", "r.xlsx":
        model.report(tmp_path / name, user_features=people, features=["@camp"])
    assert "<summary>By @camp" in (tmp_path / "r.html").read_text("utf-8")
    scores = frame(sheets(tmp_path / "r.xlsx")["Scores by group"], 12)["Win score"].tolist()
    assert scores == pytest.approx(
        model.explain.groups("@camp", user_features=people)["score"].tolist()
    )


def test_a_table_wider_than_excel_goes_on_underneath(tmp_path, monkeypatch):
    monkeypatch.setattr(excel, "_MOST_COLUMNS", 3)
    block = excel.Block([excel.Column(name, [at]) for at, name in enumerate("abcd")])
    with (path := tmp_path / "wide.xlsx").open("wb") as stream:
        excel.write(stream, [excel.Sheet("Wide", "", [block])], "")
    rows = [row for row in sheets(path)["Wide"] if row[1]]
    assert rows == [["a", "b", "c"], [0, 1, 2], ["a", "d", None], [0, 3, None]]


def test_a_conjoint_workbook(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    levels = {"attribute": ["brand"] * 2 + ["price"] * 3, "level": ["=a", "b", 10, 20, 30]}
    answers = druthers.rehearse(druthers.design(pd.DataFrame(levels), 4, 2, 3), 40).answers
    (model := druthers.fit(answers, threads=1)).save("m")
    Path("market.csv").write_text("alternative,brand,price\nx,=a,10\ny,b,20\n")
    pd.DataFrame({"id": model.users, "Town": ["Ayr", "Ely"] * 20}).to_csv("p.csv", index=False)
    line = "report m -o c.XLSX --scenario market.csv --price price --user-features p.csv"
    line += " --cost 4 --alternative y --line-up 2 --bar price=10"
    with pytest.raises(SystemExit) as stopped:
        main(line.split())
    assert stopped.value.code == 0, capsys.readouterr().err
    book, explain = sheets("c.XLSX"), model.explain
    shares, curve = (
        explain.shares(scenario="market.csv"),
        explain.price_curve("market.csv", "price", "y"),
    )
    best = explain.best_products("market.csv", 2, price="price", cost=4, barred={"price": 10})
    expected = {
        ("Part-worths", "Part-worth"): explain.part_worths()["part_worth"],
        ("Shares", "Share, %"): shares["share"],
        ("Shares", "Profit a person"): shares["share"] * [0.06, 0.16],
        ("Price curve", "Profit a person"): curve["share"] * [0.06, 0.16, 0.26],
        ("Best products", "brand"): best["brand"],
        ("Best products", "Profit a person"): best["profit"],
        ("Holdouts", "Predicted, %"): explain.holdouts()["predicted"],
        ("Willingness to pay", "Level"): explain.willingness_to_pay("price")["level"],
        ("Importance by group", "Group"): pd.Series(["Ayr", "Ayr", "Ely", "Ely"]),
    }
    for (name, column), cells in expected.items():
        assert frame(book[name], len(cells))[column].tolist() == pytest.approx(cells.tolist())
    assert "brand: =a" in book["Respondents"][0]
    for name, message, options in [
        ("c.xlsx", "not a conjoint study", {"top": 2}),
        ("c.html", "needs a workbook", {"scenario": "market.csv", "line_up": 2}),
        ("c.html", "price.*needs --scenario", {"price": "price"}),
        ("c.html", "cost.*needs --price", {"scenario": "market.csv", "cost": 4}),
        ("c.xlsx", "levels by attribute", {"scenario": "market.csv", "fixed": ["b"]}),
        ("c.xlsx", "no level 'c'", {"scenario": "market.csv", "fixed": {"brand": "c"}}),
    ]:
        with pytest.raises(druthers.InputError, match=message):
            model.report(name, **options)


def test_what_cannot_be_given_is_listed_or_if_asked_for_refused(odd, tmp_path):
    (model, people), path = odd, tmp_path / "results.xlsx"
    model.save(tmp_path / "m", with_answers=False)
    (shared := druthers.load(tmp_path / "m")).report(path)
    book, before = sheets(path), path.read_bytes()
    assert list(book) == ["About", "Scores", "TURF"]
    assert "saved without its answers" in {row[0]: row[1] for row in book["About"]}["Respondents"]
    for own, message, options in [
        (shared, "without its answers", {"user_features": people}),
        (model, "no item 'tea'", {"fixed": ["tea"]}),
        (model, "no user feature 'age'", {"user_features": people, "features": "age"}),
        (model, "than --line-up", {"fixed": ["007", "weight"], "line_up": 1}),
        (model, "is for a conjoint study", {"price": "price"}),
    ]:
        with pytest.raises(druthers.InputError, match=message):
            own.report(path, **options)
    assert path.read_bytes() == before
