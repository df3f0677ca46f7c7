"""Tables as people keep them: with totals, codes for no answer, teams and columns to spare."""

import errno
import io

import pandas as pd
import pyreadstat
import pytest
from test_layouts import said, saved  # noqa: F401
from test_misreadings import qualtrics
from test_one_reading import printed_options

from druthers.cli.options import parse_assignments
from druthers.core.errors import InputError, WriteError
from druthers.data import ReadOptions, read_answers
from druthers.data.formats import compressed

# ruff: noqa: F811
WIN, LOSS = ": x y +1", ": x y -1"
RATED = ["u: x > y", "v: y > x"]
DOUBLES = "question,{},item,rank\n1,A,x,1\n1,A,y,1\n1,B,z,2\n1,B,w,2"
FORM = "Rank [x],Rank [y]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("user,item,rating\nu,x,5\nu,y,3\nu,Total,8\nv,x,1\nv,y,4\nv,Total,5", RATED),
        ("user,item,rating\nu,x,5\nu,y,3\n,Average,4\nv,x,1\nv,y,4\n,Average,2.5", RATED),
        ("id,Rate [x],Rate [y],Rate [Total]\nu,5,3,8\nv,1,4,5", RATED),
        ("id,Rate [x],Rate [y]\nu,5,3\nv,1,4\nMean score,3,3.5\nSD,2,0.5", RATED),
        ("user,item,rating\nu,Total,4\nu,x,5\nu,y,3", ["u: x > Total > y"]),
        ("a,b,a_score,b_score\nx,y,2,1\nx,y,3,1\nx,y,0,1\n,,5,3", [WIN, WIN, LOSS]),
        ("user,item,rating,votes\nu,x,5,120\nu,y,3,4", ["u: x > y"]),
        ("team,item,rank\nA,x,1\nB,y,2", [": x > y"]),
        ("team,item,rank\nA,x,1\nB,y,2\nA,z,3", [": x > y > z"]),
        (f"StartDate,Status,Finished,{FORM}\nt,0,1,1,2\nt,1,1,2,1", ["1: x > y"]),
        ("id,Rate [x],Rate [y]\nu,5,3\nv,1,4\nw,5,1\nGesamt,11,8", [*RATED, "w: x > y"]),
        (qualtrics("a,b,outcome", "First,Second,Which?", "R,x,y,a"), [WIN]),
    ],
    ids=range(12),
)
def test_the_right_reading(saved, text, expected):
    assert sorted(said(read_answers(saved(text)))) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DOUBLES.format("team_name"), "--column team="),
        (DOUBLES.format("Side"), "--column team="),
        ("winner,winner2,loser,loser_partner\nx,y,z,w\ny,z,w,x", "question,team,item,rank"),
        ("a,b,outcome\nx,y,1\nx,y,2\nx,y,-9", "ambiguous"),
        ("a,b,outcome\nx,y,-1" + "\nx,y,1\nx,y,2" * 10, "ambiguous"),
        ("item,rating\nx,1\ny,99\nz,5", "row 3.*no answer"),
        ("item,rating\nname,1-5\nx,1\ny,2", "row 2.*units"),
        ("a,b,a_won,b_won,count\nx,y,2,1,5", "more than the tallies"),
        ("model_a,model_b,verdict\nx,y,A>B\ny,z,B>A\nz,x,A>B", "--column outcome=verdict"),
        ("Q1_1,Q1_2,Q1_3\n1,2,3\n2,3,1", "--column 'rank=Q1_"),
        (
            "Time,HomeTeam,AwayTeam,FTHG,FTAG,FTR,B365H,B365D,B365A\n"
            "15:00,x,y,0,3,A,8,5.5,1.3\n20:00,y,x,2,1,H,1.2,7,15",
            "a_score=FTHG --column b_score=FTAG.*outcome=FTR",
        ),
        ("home,away,away_goals,home_goals\nx,y,2,1\ny,x,0,1", "a_score=home_goals"),
        ("winner_entry,winner_name,loser_entry,loser_name\nQ,x,,y\n,y,Q,x", "winner=winner_name"),
        ("task,item,chosen\n1,x,1\n1,y,0\n2,z,1\n2,w,0", "--column question=task"),
        ("customer,item,rating\n1,x,1\n1,y,2\n2,x,5\n2,y,4", "--column user=customer"),
        ("winner,loser,winner_score,loser_score\nx,y,2,0\ny,x,1,1", "row 3.*same score"),
        ("a,b,winner\nx,y,x\nx,y,y\nx,y,no result", "row 4.*no result=skip"),
    ],
    ids=range(17),
)
def test_a_refusal_names_its_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        read_answers(saved(text))


@pytest.mark.parametrize("total", ["count", "n"])
def test_the_total_of_tallies_does_not_repeat_them(saved, total):
    reading = read_answers(saved(f"a,b,a_won,b_won,{total}\nx,y,1,5,6"))
    assert len(reading.answers) == 6
    assert reading.notes[-1].startswith("Row 2: y beat x 5 times")


@pytest.mark.parametrize(("corner", "words"), [("winner", "y beat x"), ("loser", "x beat y")])
def test_a_matrix_names_the_row_that_holds_the_tally(saved, corner, words):
    assert (
        read_answers(saved(f"{corner},x,y\nx,0,0\ny,8,0")).notes[-1] == f"Row 3: {words} 8 times."
    )


def test_a_judges_settings_are_no_user():
    rows = [{"a": "x", "b": "y", "outcome": "a", "judge": {"model": "m"}}]
    assert said(read_answers(rows)) == [WIN]


def test_spss_labels_for_no_answer_and_in_other_languages(tmp_path):
    frame = pd.DataFrame({"item": [*"vwxyz"], "rating": [5, 9, 1, 3, 2], "sys_RespStatus": 5})
    frame.loc[4, "sys_RespStatus"] = 2
    labels = {
        "rating": {1: "Poor", 3: "Not sure", 5: "Good", 9: "Don't know"},
        "sys_RespStatus": {2: "Abbruch", 5: "Fertig"},
    }
    pyreadstat.write_sav(frame, str(tmp_path / "a.sav"), variable_value_labels=labels)
    assert said(read_answers(tmp_path / "a.sav")) == [": v > y > x"]


def test_statuses_in_another_language_need_a_choice(saved):
    titles = "f,Rank - x,Rank - y,Rank - z"
    text = qualtrics("Finished,Q1_1,Q1_2,Q1_3", titles, "R,Wahr,1,2,3", "S,Falsch,3,2,1")
    with pytest.raises(InputError) as refusal:
        read_answers(saved(text))
    options = ReadOptions(**printed_options(refusal.value)[0])
    assert said(read_answers(saved(text), options)) == ["R: x > y > z"]


def test_a_qualtrics_grid_of_ratings_takes_its_items_from_the_titles(saved):
    text = qualtrics("Q1_1,Q1_2", "How good? - x,How good? - y", "R,1,5")
    text = text.replace("Response ID", "Antwort-ID")
    reading = read_answers(saved(text), ReadOptions(columns={"rating": "Q1_*"}))
    assert reading.notes[-1] == "Row 4: y beat x."


def test_a_name_cannot_be_given_two_values():
    with pytest.raises(InputError, match="given twice"):
        parse_assignments(["k=1", "k=2"], "--where COLUMN=VALUE")


def test_a_full_temporary_folder_is_named(monkeypatch):
    class Full(io.BytesIO):
        def write(self, _):
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(compressed.tempfile, "TemporaryFile", Full)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"winner,loser\nx,y")))
    with pytest.raises(WriteError, match="a temporary copy in"):
        read_answers("-")
