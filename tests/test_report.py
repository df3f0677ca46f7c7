"""The report, its charts, and a model's summary in a notebook."""

import html
import re
import subprocess
import sys

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pages import left_to_right

import druthers
from druthers.report import calibration, charts
from druthers.report.page import _templates
from druthers.report.text import observed, shortened

ODD_LABELS = [
    "<img src=x alt=loaded>",
    "</text></svg><b>b</b>",
    r"$5 or \nope{$6",
    "{{ 7 * 7 }} &amp; co",
    "寿司 🍣",
    "bell\x07",
]


def fit(answers, **keywords):
    return druthers.fit(answers, threads=1, **keywords)


def words(model, tmp_path):
    """The report's text, without its styles and charts."""
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    page = re.sub(r"<(svg|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    text = html.unescape(re.sub(r"<[^>]*>", "", page))
    assert not re.search(r"\b(nan|inf|None)\b|<NA>", text)
    return text


@pytest.fixture
def no_charts(monkeypatch):
    """Drawing takes most of a report's time."""
    monkeypatch.setattr(charts, "draw", lambda found, name: None)
    monkeypatch.setattr("druthers.report.drawing.as_svg", lambda figure, name: "")


@pytest.fixture(scope="module")
def camps():
    """Two camps with opposed tastes, and one person who always picks the first side."""
    random, people, each = np.random.default_rng(0), 120, 25
    tastes = np.array([[3, 2, 1, 0, -1, -2], [3, -2, -1, 0, 1, 2]])
    camp = (np.arange(people) % 3 == 0).astype(int)
    user = np.repeat(np.arange(people), each)
    a = random.integers(6, size=len(user))
    b = (a + random.integers(1, 6, len(user))) % 6
    lead = tastes[camp[user], a] - tastes[camp[user], b] + random.normal(size=len(user))
    names, items = np.array([f"<i>{n}</i>" for n in range(people)]), np.array(ODD_LABELS)
    outcome = np.where((lead > 0) | (user == 5), "a", "b")
    answers = pd.DataFrame({"user": names[user], "a": items[a], "b": items[b], "outcome": outcome})
    features = pd.DataFrame({"user": names, "<u>town</u>": np.where(camp, "<s>north", "south")})
    return fit(answers, user_features=features)


def test_in_a_browser_charts_draw_offline_and_labels_stay_text(camps, page, tmp_path):
    path, requests, messages = tmp_path / "report.html", [], []
    camps.report(path, title="<em>Lunch</em>", name_people=True)
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: messages.append(message.text))
    page.goto(path.as_uri())

    drawn = page.locator("figure").evaluate_all("all => all.map(figure => figure.id)")
    assert drawn == [f"chart-{name}" for name in charts.CHARTS if name != "overview"]
    for chart in page.locator("figure svg").all():
        assert chart.bounding_box()["height"] > 100
        assert chart.locator("path").count() > 3
    shown = {label.replace("\x07", r"\x07") for label in ODD_LABELS}
    assert shown <= set(page.locator("#chart-ranking text").all_text_contents())
    assert shown == set(page.locator("#ranking td.text").all_text_contents())
    assert page.title() == page.inner_text("h1") == "<em>Lunch</em>"
    assert "<i>5</i>" in page.inner_text("#trust")
    assert "<u>town</u> is <s>north" in page.inner_text("#differences")
    assert page.locator("img, b, i, u, s, em, script").count() == 0

    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert requests == [path.as_uri()]
    assert messages == []


def test_the_summary_tells_what_was_planted(camps, tmp_path, no_charts):
    text = words(camps, tmp_path)
    assert "3,000 answers from 120 people, on 6 items." in text
    assert f"“{ODD_LABELS[0]}” is clearly first" in text
    assert "They fall into 2 segments." in text
    assert "Of 120 people, 1 seems to have kept to one side." in text


def test_charts_show_the_models_figures(camps):
    ranking, axes = camps.ranking(), camps.chart("ranking").axes[0]
    np.testing.assert_array_equal(axes.lines[0].get_xdata(), ranking["score"])
    ends = [segment[:, 0] for segment in axes.collections[0].get_segments()]
    np.testing.assert_array_equal(ends, ranking[["score_low", "score_high"]])

    cells = {
        text.get_position(): text.get_text() for text in camps.chart("head_to_head").axes[0].texts
    }
    first_over_last = camps.predict(
        pd.DataFrame({"a": [ranking["item"][0]], "b": [ranking["item"][5]]})
    )
    assert cells[5, 0] == f"{100 * first_over_last['p_a'].item():.0f}"
    with pytest.raises(druthers.InputError, match="'leaders'"):
        camps.chart("leader")


def test_a_report_is_the_same_whatever_matplotlibs_settings_and_leaves_them(tmp_path):
    model = fit(druthers.simulate(1, 4, 10).answers)
    model.report(tmp_path / "plain.html")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30, "svg.fonttype": "path"}):
        before = matplotlib.rcParams.copy()
        model.report(tmp_path / "styled.html")
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert (tmp_path / "plain.html").read_bytes() == (tmp_path / "styled.html").read_bytes()


def test_a_notebook_shows_the_ranking_as_text(camps):
    summary = camps._repr_html_()
    assert "<img" not in summary
    assert html.escape(ODD_LABELS[0]) in summary
    assert f"<td>{camps.ranking()['score'][0]:.1f}</td>" in summary
    assert camps.chart()._repr_svg_().startswith("<svg")


def test_matplotlib_is_imported_only_to_draw():
    script = "import sys, druthers.report.page; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_a_model_without_answers_names_nobody(camps, tmp_path, no_charts):
    camps.save(tmp_path / "shared.druthers", with_answers=False)
    text = words(druthers.load(tmp_path / "shared.druthers"), tmp_path)
    assert "is clearly first" in text
    assert "saved without its answers" in text
    assert "<i>" not in text


@pytest.mark.parametrize("method", ["pooled", "single-user", "gpvu-jaakkola", "birlutiu"])
def test_other_methods_get_a_report(method, tmp_path, no_charts):
    model = fit(druthers.simulate(15, 5, 10).answers, method=method)
    text = words(model, tmp_path)
    assert f"“{model.ranking()['item'][0]}”" in text
    assert ("gives everyone the same taste" in text) == (method == "pooled")


@pytest.mark.parametrize("kind", ["graded", "best-worst", "ratings"])
def test_other_kinds_of_answer_are_checked(kind, tmp_path, no_charts):
    text = words(fit(druthers.simulate(60, 6, 4, kind=kind).answers), tmp_path)
    assert "Tested on answers hidden from it" in text
    assert ("tie width" in text) == (kind == "graded")


def test_one_answer_is_enough_for_a_report(tmp_path):
    text = words(fit(pd.DataFrame({"winner": ["tea"], "loser": ["coffee"]})), tmp_path)
    assert "1 answer on 2 items." in text
    assert "clearly first" not in text
    assert "person" not in text  # it may be a game


def test_items_never_compared_get_no_overall_leader(tmp_path, no_charts):
    answers = druthers.simulate(20, 4, 10).answers
    other = answers.assign(a="other " + answers["a"], b="other " + answers["b"], scene="night")
    both = pd.concat([answers.assign(scene="day"), other])
    text = words(fit(both, by="scene"), tmp_path)
    assert "2 groups that were never compared" in text
    assert "No item leads overall" in text
    assert "For each scene" in text


def test_many_items_are_all_listed_and_found_but_few_are_drawn(page, tmp_path):
    model = fit(druthers.simulate(30, 70, 30).answers, method="pooled")
    model.report(tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    assert set(model.items) == set(page.locator(".searched td.text").all_text_contents())
    assert page.locator("#chart-ranking text", has_text="item").count() == charts.RANKED
    page.get_by_label("Find an item").fill("item6")
    assert page.locator("#search td.text").first.inner_text() == "item6"
    page.get_by_label("Find an item").fill("item")
    assert page.locator("#search td.text").count() == 50


def test_the_check_is_not_fooled_by_answers_that_are_noise():
    """With few answers for each item, a check that had seen them would beat a coin by far."""
    answers = druthers.simulate(100, 150, 20, mean_sd=0, factors=0, personal_sd=0).answers
    model = fit(answers)
    assert calibration.held_out_check(model._record).scores.error == pytest.approx(0.5, abs=0.06)


def test_the_check_samples_whole_people_from_large_data(camps, monkeypatch):
    monkeypatch.setattr(calibration, "_MOST_ROWS", 600)
    check = calibration.held_out_check(camps._record)
    assert 600 <= check.used < 1500  # a repeated answer may share a row
    assert check.scores.error < 0.2


def test_a_failed_report_leaves_the_old_file(camps, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text(old := "<footer>Made by druthers 0.1</footer>")
    monkeypatch.setattr(charts, "draw", lambda found, name: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        camps.report(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == [old]


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text(), st.integers(6, 30))
def test_a_shortened_label_fits_and_has_no_control_character(label, most):
    short = shortened(label, most)
    assert len(short) <= most
    assert all(character >= " " for character in short)
    if label.isprintable() and len(label) <= most:
        assert short == label


def test_a_counted_share_is_never_surer_than_its_count():
    assert [observed(1.0, 1), observed(0.5, 4), observed(1.0, 50)] == ["1 of 1", "2 of 4", "100%"]
    assert observed(0.999, 1000) == ">99%"


def test_a_label_that_runs_leftward_moves_nothing_beside_it(page):
    first, second = "نجم", "כוכב"
    template = _templates().from_string("<p>{{ sentence }}<p>{{ labels|few(2) }}")
    page.set_content(template.render(sentence=f"“{first}” (41%)", labels=[first, second]))
    assert left_to_right(page.locator("p").first, first, "41")
    assert left_to_right(page.locator("p").last, first, second)
