import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from druthers.core.errors import InputError
from druthers.data import labels, read_answers, read_pairs
from druthers.data.spreadsheet import escape

CLEAN = "user,winner,loser\nbo,tea,milk\nal,0042,42\nal,None,tea\nbo,42,tea\n"
ROWS = [
    ("al", "0042", "42", 1),
    ("al", "None", "tea", 1),
    ("bo", "tea", "milk", 1),
    ("bo", "42", "tea", 1),
]


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "votes.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def rows(reading):
    answers, pairs = reading.answers, reading.answers.pairs
    columns = answers.users[pairs.user], answers.items[pairs.a], answers.items[pairs.b]
    return list(zip(*columns, pairs.outcome, strict=True))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("user,winner", '"User",WINNER'),
        CLEAN.replace("al,None", "user,winner,loser\nal,None"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "\n\n" + CLEAN,
        "Drinks, hot, cold, and other\n\n" + CLEAN,
        '"A title on\ntwo lines";;\n;;\n' + CLEAN.replace(",", ";"),
        ("Title\n\n" + CLEAN).replace("\n", "\r"),
    ],
)
def test_a_file_as_people_save_it_reads_as_the_clean_one(saved, text):
    reading = read_answers(saved(text))
    assert rows(reading) == ROWS
    assert (reading.layout, reading.warnings) == ("winner and loser", ())
    assert reading.notes in (("Row 2: tea beat milk.",), ("Row 4: tea beat milk.",))
    assert not reading.answers.pairs.sided.any()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_frames_hold_whole_floats_as_integer_labels(frame):
    reading = read_answers(frame({"User": [7, 7], "winner": [1.0, 2.5], "loser": ["2.5", "1"]}))
    assert rows(reading) == [("7", "1", "2.5", 1), ("7", "2.5", "1", 1)]


def test_labels_are_text():
    values = [1.0, 2, np.float32(3), 2.5, "1.0", " 007 ", None, np.nan, "None", 2**60 + 1]
    expected = ["1", "2", "3", "2.5", "1.0", "007", "", "", "None", str(2**60 + 1)]
    assert labels(values).tolist() == expected
    assert labels([]).tolist() == []


def test_two_sides_with_rows_left_out(saved):
    text = "a,b,outcome,day\nx,y,A,1\nx,y,b,1\ny,z,Tie,1\n\nq,q,a,1\nx,r,,1\nx,s,skip,1\n"
    reading = read_answers(saved(text))
    assert rows(reading) == [("", "x", "y", 1), ("", "x", "y", -1), ("", "y", "z", 0)]
    assert reading.answers.items.tolist() == ["x", "y", "z"]
    assert reading.answers.pairs.offers_tie.all() and reading.answers.pairs.sided.all()
    assert not reading.has_users
    assert reading.notes == (
        "Left out 1 row with no outcome (row 7).",
        "Left out 1 row comparing an item with itself (row 6).",
        "Left out 1 row marked as skipped (row 8).",
        "Columns not used: 'day'.",
        "Row 2: x beat y ('A' under 'outcome').",
    )


def test_a_file_without_ties_offered_none(saved):
    assert not read_answers(saved("a,b,outcome\nx,y,a\n")).answers.pairs.offers_tie.any()


def test_counts_repeat_an_answer(saved):
    reading = read_answers(saved("winner,loser,count\nx,y,3\ny,x,2.0\nx,z,0\n"))
    assert reading.answers.pairs.count.tolist() == [3, 2]
    assert "count of 0 (row 4)" in reading.notes[0]


def test_warns_of_groups_that_never_met(saved):
    (groups,) = read_answers(saved("winner,loser\n" + "A,B\n" * 500 + "C,a\n")).warnings
    assert "['A', 'B']; ['C', 'a']" in groups


def test_one_row_among_many_joins_two_groups(saved):
    assert not read_answers(saved("winner,loser\nA,B\nB,C\n" + "A,B\nC,D\n" * 500)).warnings


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "file is empty"),
        ("\n , \n", "file is empty"),
        ("user,winner,loser\n", "no answers"),
        ("winner,loser\nx,x\n", "no answers.*with itself"),
        ("Title\nuser,winner,looser\nu,x,y\n", "row 2: no column is named 'loser'.*'looser'"),
        ("user,a,b\nu,x,y\n", "row 1: no column is named 'outcome'"),
        ("Title\n\na,b,outcome\nx,y,a\n\nx,y,maybe\n", "row 6: the outcome 'maybe'.*maybe=tie"),
        ("a,b,outcome\nx,y,1\nx,y,0\n", r"row 2 \(and 1 more\): the outcome '1'"),
        ("a,b,outcome\nx,y,\x1b[2J\n", r"'\\x1b\[2J'"),
        ("winner,loser\nx,y\nx\n", "row 3: the cell under 'loser' is empty"),
        ("winner,loser\nx,y\nx,y,z\n", "row 3: there are more cells"),
        ("Title\nwinner,loser\n" + "x,y\n" * 200 + "x,y,z\n", "row 203: there are more cells"),
        ('Title\nwinner,loser\nx,y\n"x,y\nx,y\n', "row 4: a double quote"),
        ("winner,Winner,loser\nx,y,z\n", "two columns are named 'winner'"),
        ("winner,loser,count\nx,y,1.5\n", "row 2: the count '1.5'"),
        ("winner,loser\ncafé,tea\n".encode("latin-1"), "not UTF-8"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_input_names_the_file_and_the_cause(saved, content, message):
    with pytest.raises(InputError, match=f"votes.csv.*{message}"):
        read_answers(saved(content))


def test_what_is_no_table_is_refused(tmp_path):
    for source in (tmp_path / "absent.csv", tmp_path, [("x", "y")], pd.DataFrame()):
        with pytest.raises(InputError):
            read_answers(source)


def test_pairs_keep_their_order_and_row_numbers(saved):
    pairs = read_pairs(saved("Title\nB;A;user\ny;x;\n\nx;x;7\n"))
    assert pairs.to_dict("index") == {
        3: {"user": "", "a": "x", "b": "y"},
        5: {"user": "7", "a": "x", "b": "x"},
    }
    assert read_pairs(pd.DataFrame({"a": [1], "b": [2]})).loc[1].tolist() == ["", "1", "2"]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(st.permutations(ROWS))
def test_the_order_of_rows_changes_no_index(shuffled):
    reading = read_answers(pd.DataFrame(shuffled, columns=["user", "winner", "loser", "_"]))
    assert reading.answers.items.tolist() == ["0042", "42", "None", "milk", "tea"]
    assert reading.answers.users.tolist() == ["al", "bo"]
    assert sorted(rows(reading)) == sorted(ROWS)


LABELS = st.text("='+-@\",;\n 1é<", min_size=1, max_size=5).map(str.strip).filter(bool)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(LABELS, min_size=1, max_size=6))
def test_escaped_labels_are_no_formulas_and_read_back(tmp_path_factory, names):
    safe = escape(pd.Series(names))
    assert not any(text[0] in "=+-@" and not text[1:].isdigit() for text in safe)
    assert not any(text[0] in "=+@" for text in safe)
    path = tmp_path_factory.getbasetemp() / "escaped.csv"
    pd.DataFrame({"a": safe, "b": "x"}).to_csv(path, index=False)
    assert read_pairs(path)["a"].tolist() == names
