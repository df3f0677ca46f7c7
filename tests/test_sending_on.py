"""What a report keeps from whoever it is sent to, and which files it may replace."""

import base64
import gc
import html
import re
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pages import shared_analyses

import druthers
from druthers.cli import main
from druthers.core.features import Features
from druthers.report import charts, drawing, findings, privacy, small_groups
from druthers.report.study import StudyFindings

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
NAMES = [f"O'Hush {at:02}" for at in range(40)]
TEAMS = ["Sales"] * 20 + ["Works"] * 14 + ["Legal"] * 5 + ["Hush board"]
ANONYMOUS = [f"anonymous {at}" for at in range(9)]
DRAW = charts.draw


@pytest.fixture(scope="module", autouse=True)
def _shared():
    with shared_analyses():
        yield


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(drawing, "as_svg", lambda *_: "")
    monkeypatch.setattr(charts, "draw", lambda *_: None)
    monkeypatch.setattr(findings.Findings, "check", property(lambda found: found._refuse("Out.")))


def named(answers):
    users = answers["user"].unique()
    return answers.assign(user=answers["user"].map(dict(zip(users, NAMES, strict=False))))


@pytest.fixture(scope="module")
def votes():
    """The first person always picks the first side."""
    answers = named(druthers.simulate(40, 4, 24, seed=1).answers)
    answers.loc[answers["user"] == NAMES[0], "outcome"] = "a"
    return answers.assign(team=answers["user"].map(dict(zip(NAMES, TEAMS, strict=True))))


@pytest.fixture(scope="module")
def people():
    emails = [f"hush{at}@example.org" for at in range(40)]
    table = {"user": NAMES, "team": TEAMS, "email": emails, "phone": 770_900_123 + np.arange(40)}
    return pd.DataFrame(table).drop(index=3)


@pytest.fixture(scope="module")
def model(votes, people):
    return druthers.fit(votes, user_features=people, user_categorical=["email"], threads=1)


def sent(model, path, **options):
    """Every byte of the file, as text."""
    model.report(path, **options)
    if path.suffix == ".html":
        return html.unescape(path.read_text("utf-8"))
    with zipfile.ZipFile(path) as files:
        return html.unescape(b"".join(map(files.read, files.namelist())).decode())


def sheet(path, name):
    return pd.read_excel(path, name, header=3).dropna(subset="Weight").set_index("Respondent")


@pytest.mark.parametrize("name", ["r.html", "r.xlsx"])
def test_no_label_or_small_group_is_sent(model, people, name, tmp_path):
    people.to_csv(table := tmp_path / "people.csv", index=False)
    assert "O'Hush 03" in " ".join(model.notes)
    for options in ({}, {"user_features": table}):
        text = sent(model, tmp_path / name, **options)
        assert not re.search(f"hush|7709001|>Row [0-9]+: |{tmp_path}", text, re.IGNORECASE)
        assert all(team in text.lower() for team in ("sales", "works", "legal"))
        assert "Groups of under 5 people are left out of 'team'" in text
        assert re.search(r"Respondent \d", text)
    assert "Hush" not in model._repr_html_()


def test_numbers_follow_no_order_of_labels_and_keep_their_scores(model, tmp_path):
    model.save(tmp_path / "m")
    model.report(tmp_path / "numbers.xlsx")
    with pytest.raises(SystemExit):
        main(["report", str(tmp_path / "m"), "-o", str(tmp_path / "names.xlsx"), "--name-people"])
    numbers = privacy.pseudonyms(model._record, model.users)
    assert abs(np.corrcoef(numbers.str[11:].astype(int), np.arange(40))[0, 1]) < 0.6
    for name in ("Respondents", "Utilities"):
        numbered, labelled = (
            sheet(tmp_path / f"{kind}.xlsx", name) for kind in ("numbers", "names")
        )
        assert list(numbered.index) == [f"Respondent {at + 1}" for at in range(40)]
        assert list(labelled.index) == NAMES
        np.testing.assert_allclose(numbered.loc[numbers].astype(float), labelled.astype(float))
    assert f">{numbers[NAMES[0]]}</td>" in sent(model, tmp_path / "r.html")


@pytest.mark.parametrize("boss", [NAMES[7], "hush@example.org"])
def test_a_group_is_not_named_after_a_person(model, boss, tmp_path):
    people = pd.DataFrame({"user": NAMES, "boss": [boss, "nobody"] * 20})
    text = sent(model, tmp_path / "r.html", user_features=people)
    assert "hush" not in text.lower()
    assert "Person 1" in text


def test_a_small_group_does_not_mark_a_segment():
    users = pd.Index(NAMES[:6])
    values = np.c_[np.arange(6) < 1, np.arange(6) >= 1, [1, 2, *[np.nan] * 4], np.arange(6)]
    features = Features(users, ("team=board", "team=works", "pay", "age"), values)
    assert small_groups.without_small(features, users).names == ("team=works", "age")


def shown(**columns):
    """How many people each group that is shown has."""
    table = pd.get_dummies(pd.DataFrame(columns), prefix_sep="=", dtype=float)
    users = table.index.astype(str)
    features = Features(users, tuple(table.columns), table.to_numpy())
    safe = small_groups.safe_splits(features, users, np.random.default_rng(0)).features
    return dict(zip(safe.names, safe.values.sum(axis=0), strict=True))


def test_subtraction_leaves_five_people_or_more():
    assert shown(x=[*"a" * 9, *"b" * 5]) == {"x=a": 9, "x=b": 5}
    assert shown(x=[*"a" * 9, *"b" * 5, *"cccdd"]) == {"x=a": 9, "x=b": 5}
    assert shown(x=[*"a" * 9, *"b" * 5, *"cc"]) == {"x=a": 6, "x=b": 5}
    assert shown(x=[*"a" * 7, *"b" * 6, *"c" * 5, "d"]) == {"x=b": 6, "x=c": 5}
    assert shown(x=[*"a" * 30, "b"]) == {}
    # The north, less its one large town, would be one person.
    nested = shown(region=[*"n" * 11, *"s" * 20], town=[*"a" * 10, "b", *"c" * 20])
    assert nested == {"region=n": 11, "region=s": 20, "town=a": 6, "town=c": 16}


def test_a_rare_weight_is_pooled():
    weight = np.array([9.0, *[1.0] * 6, *[2.0] * 6])
    assert privacy.shared_weights(weight).tolist() == [3, *[1] * 6, *[3] * 6]
    assert privacy.shared_weights(np.arange(12.0)).tolist() == [2] * 5 + [8] * 7


@pytest.mark.parametrize("role", ["context", "by"])
def test_small_contexts_and_parts_are_left_out(votes, role, tmp_path):
    model = druthers.fit(votes, **{role: "team"}, method="hierarchical", threads=1, max_passes=3)
    text = sent(model, tmp_path / "r.html")
    assert "Hush" not in text
    assert all(f">{team}<" in text for team in ("Sales", "Works", "Legal"))
    assert ">Hush board<" in sent(model, tmp_path / "r.html", name_people=True)
    assert "Hush" not in (book := sent(model, tmp_path / "r.xlsx"))
    assert ">Legal<" in book
    if role == "context":
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(charts, "draw", DRAW)
            legend = model.chart("contexts").legends[0]
        assert [text.get_text() for text in legend.get_texts()] == ["Sales", "Works", "Legal"]


@pytest.mark.parametrize(
    ("column", "people", "answers", "small"),
    [
        ("scene", {"day": "abc", "night": "abc"}, [9, 9], []),
        ("surface", {"clay": "a", "grass": "a"}, [9, 9], []),
        ("judge", {"Human": "a", "gpt": "a"}, [9, 9], []),
        ("Rater ID", {"ann": "a", "bob": "a"}, [9, 9], ["ann", "bob"]),
        ("from", {"a@example.org": "", "b@example.org": ""}, [9, 9], None),
        ("who", {"ann": ANONYMOUS, "bob": "b"}, [9, 9], None),
        ("topic", {"art": ANONYMOUS, "a@example.org": ANONYMOUS}, [9, 9], ["a@example.org"]),
        ("team", {"x": "abcde", "y": "fghij", "z": "k"}, [50, 40, 5], ["z"]),
        ("team", {"x": "abcde", "y": "fghij", "z": "k"}, [50, 40, 30], ["y", "z"]),
    ],
)
def test_which_values_stand_for_a_few_people(column, people, answers, small):
    people = {name: pd.Index(list(users), dtype=str) for name, users in people.items()}
    found = small_groups._are_small(column, people, np.array(answers))
    assert list(pd.Index(people)[found]) == (list(people) if small is None else small)


def test_a_small_segment_is_left_out(model, tmp_path, monkeypatch):
    sizes = model.explain.segments(3).assign(people=[30, 6, 4])
    monkeypatch.setattr(findings.Findings, "segments", sizes)
    for name in ("r.html", "r.xlsx"):
        text = sent(model, tmp_path / name, segments=3)
        assert "Segment 2" in text
        assert "Segment 3" not in text


def test_a_conjoint_study_names_nobody(people, tmp_path):
    design = druthers.design({"brand": ["a", "b"], "price": [10, 20, 30]}, 4, 2, 3)
    model = druthers.fit(named(druthers.rehearse(design, 40).answers), threads=1)
    text = sent(model, tmp_path / "r.xlsx", user_features=people)
    assert not re.search("hush|7709001", text, re.IGNORECASE)
    assert "Legal" in text
    assert "Respondent 40" in text
    data = StudyFindings(model._record).simulator()
    for draws in (data["draws"], data["others"]["sample"]):
        rows = np.frombuffer(base64.b64decode(draws["base64"]), "<i2").reshape(-1, data["size"])
        assert (np.diff(rows[:, -1]) >= 0).all()  # so their places say nothing of whose they are


def test_under_five_people_get_no_rows(votes, tmp_path):
    model = druthers.fit(votes[votes["user"].isin(NAMES[:4])], threads=1, max_passes=3)
    for name in ("r.html", "r.xlsx"):
        assert not re.search(r"Hush|Respondent \d", sent(model, tmp_path / name))


def test_anonymous_answers_are_not_listed_as_people(votes, tmp_path):
    nameless = votes.assign(user=votes["user"].where(votes["user"].isin(NAMES[:6]), ""))
    model = druthers.fit(nameless, threads=1, max_passes=3)
    assert "144 answers from 6 people and 816 anonymous" in sent(model, tmp_path / "r.xlsx")
    assert len(sheet(tmp_path / "r.xlsx", "Respondents")) == 6


def test_notes_keep_all_but_peoples_labels():
    long = "x" * 70
    note = f"""A person's 'tea', "O'Hush", {long[:60] + "..."!r} and 'ann' (ann@example.org)."""
    assert privacy.without_labels(note, ["O'Hush", "ann", long]) == (
        "A person's 'tea', (withheld), (withheld) and (withheld) ((withheld))."
    )


def test_what_was_asked_for_is_on_the_page_though_people_seem_alike(model, tmp_path, monkeypatch):
    monkeypatch.setattr("druthers.api.support._evidence_of_differences", lambda _: 0.0)
    assert 'id="offer"' not in sent(model, tmp_path / "r.html")
    text = sent(model, tmp_path / "r.html", line_up=2, segments=2)
    assert "would find their favourite. The answers do not show that people differ." in text
    assert 'id="offer"' in text
    assert "Segment 1" in text


def test_only_a_report_is_replaced(model, tmp_path):
    model.report(edited := tmp_path / "edited.xlsx")
    book = openpyxl.load_workbook(edited)
    book.properties.lastModifiedBy = "Ann"
    book.save(edited)
    openpyxl.Workbook().save(tmp_path / "data.xlsx")
    (tmp_path / "index.html").write_text("<p>My page</p>")
    for path in list(tmp_path.iterdir()):
        before = path.read_bytes()
        with pytest.raises(druthers.InputError, match="--overwrite"):
            model.report(path)
        assert path.read_bytes() == before
    model.save(tmp_path / "m")
    with pytest.raises(SystemExit):
        main(["report", str(tmp_path / "m"), "-o", str(tmp_path / "index.html"), "--overwrite"])
    assert "Made by druthers" in (tmp_path / "index.html").read_text("utf-8")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on a file's size")
@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_workbook_on_a_full_disk_is_one_error(model, tmp_path):
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (9000, before[1]))
    try:
        with pytest.raises(OSError, match=r"r\.xlsx"):
            model.report(tmp_path / "r.xlsx")
        gc.collect()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert list(tmp_path.iterdir()) == []
