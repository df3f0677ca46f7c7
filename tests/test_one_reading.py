"""Where two readings are possible, a file is refused with the options for each."""

import re
import shlex
import sys

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest
from test_layouts import said, saved  # noqa: F401
from test_misreadings import qualtrics

import druthers
from druthers.core.errors import DruthersWarning, InputError
from druthers.core.notices import Code, code_of
from druthers.data import ReadOptions, read_answers, read_answers_by, read_features, spellings

# ruff: noqa: F811
WIN, LOSS, TIE = ": x y +1", ": x y -1", ": x y +0"
GAMES = "Home,Away,FTR\nx,y,H\ny,x,A\nx,y,D"
SIDES = {"a": "Home", "b": "Away", "outcome": "FTR"}
DESIGN = pd.DataFrame({"set": [1, 2], "item1": "x", "item2": ["y", "w"], "item3": "z"})
FIELDS = qualtrics(
    "C1_1,C1_2,C1_3,1.1_MAXDIFF,1.2_MAXDIFF,1.3_MAXDIFF",
    ",".join([*(f"Best? - [Field-1.{n}_MAXDIFF]" for n in "123"), "f", "f", "f"]),
    "R,1,,2,x,y,z",
    "S,,1,2,z,w,x",
)


def printed_options(message):
    """Each run of options in a message, as keywords."""
    option = r"--(column|outcome|where) ('[^']*'|\S*[^\s.,])"
    found = []
    for run in re.finditer(rf"{option}(?: {option})*", str(message)):
        keywords = {}
        for flag, text in re.findall(option, run[0]):
            name, value = shlex.split(text)[0].split("=", 1)
            keywords.setdefault(flag + "s" * (flag != "where"), {})[name] = value
        found += [keywords] * ("ROLE" not in run[0])
    return found


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        (
            "week,home,away,home_goals,away_goals\n1,x,y,2,0\n2,y,x,0,0",
            [[WIN, ": y x +0"], [WIN, WIN]],
        ),
        ("winner_id,winner_name,loser_id,loser_name,score\n1,x,2,y,6-4", [[WIN]]),
        ("a,b,outcome\nx,y,1\nx,y,0\nx,y,0.5", [[LOSS, WIN, TIE], [WIN, LOSS, TIE]]),
        (FIELDS, [["R: x > y > z", "S: w > z > x"], ["R: z > y > x", "S: x > z > w"]]),
        ("item,mark,anchor\nx,best,yes\ny,worst,", [[": x > y"]] * 2),
        ("item,chosen,Avail\nx,1,yes\ny,0,yes\nz,0,no", [[": x > y"]]),
        ("sys_RespNum,sys_RespStatus,Rank [x],Rank [y]\n7,2,1,2", [["7: x > y"]]),
    ],
    ids=range(7),
)
def test_each_reading_that_a_refusal_prints_works(saved, text, readings):
    with pytest.raises(InputError) as refused:
        read_answers(saved(text))
    ways = printed_options(refused.value)
    assert [said(read_answers(saved(text), ReadOptions(**way))) for way in ways] == readings


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (GAMES, {"columns": SIDES}, "'H' is not known.*likewise for 'A', 'D'"),
        (GAMES, {"columns": SIDES, "outcomes": {"H": "a", "D": "tie"}}, "row 3.*--outcome A=b"),
        ("Home,Away,FTR\nx,y,A", {"columns": SIDES}, "--outcome A=b"),
        ("a,b,outcome\nx,y,1\nx,y,-1", {"outcomes": {"1": "b"}}, "--outcome -1=a"),
        ("item,mark\nx,2\ny,1\nz,", {"outcomes": {"2": "best"}}, "--outcome 1=worst"),
        ("item,mark\nx,O\ny,X\nz,", {"outcomes": {"O": "best"}}, "--outcome X=worst"),
        ("a,b,outcome\n" + "b,a,a\n" * 5, {}, "both a side and an item"),
        ("p,q,score\nx,y,3", {"columns": {"a": "p", "b": "q"}}, "named 'outcome'"),
        ("a,b,a_won,b_won\nx,y,1,0\nx,y,0,0", {}, "row 3: neither side won"),
        ("a,b,a_score,b_score\nx,y,1,", {}, "only one side has a score"),
        ("question,Crew,item,rank\n1,1,x,1\n1,1,y,1\n1,2,z,2", {}, "'Crew'.*--column team="),
        ("winner,loser,criterion\nx,y,fun\ny,x,cheap", {}, "--where criterion=VALUE"),
        ("user,winner,loser\nu,x,y\n,x,z\nv,y,z\n,x,y", {}, "row 3.*first row of each block"),
        ("user,question,item,rank\nu,1,x,1\nu,,y,2\nv,1,x,2\nv,,y,1", {}, "'question' is filled"),
        ("question,item,rank\n1,x,1\n1,y,2\n,z,3", {}, "row 4: the cell under 'question'"),
        ("winner,loser\nx,y\ny,z\nTotal,2 games", {}, "row 4.*holds totals"),
        ("user,item,rating\nid,name,stars\nu,x,1\nu,y,2", {}, "row 2.*holds units"),
        (
            qualtrics("Q1_1,Q1_2,Q1_3,Q2_1,Q2_2,Q2_3", "Q - x,Q - y,Q - z," * 2, "R,2,1,,,1,2"),
            {},
            "viewing order",
        ),
    ],
    ids=range(18),
)
def test_a_doubtful_file_is_refused_with_its_cause(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read_answers(saved(text), ReadOptions(**options))


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            GAMES,
            {"columns": SIDES, "outcomes": {"H": "a", "D": "tie", "A": "b"}},
            [WIN, ": y x -1", TIE],
        ),
        ("Home,Away,FTR\nx,y,away", {"columns": SIDES}, [LOSS]),
        ("a,b,outcome\nx,y,b", {"outcomes": {"1": "a"}}, [LOSS]),
        ("a,b,winner\nx,y,Y", {}, [LOSS]),
        ("a,b,Score A,Score B\nx,y,0,0\nx,y,-1,2.5\nx,y,,", {}, [TIE, LOSS]),
        ("User ID,Item,Best-Worst\nu,x,worst\nu,y,best", {}, ["u: y > x"]),
        ("Rater,winner,loser\nu,x,y\nv,x,y", {}, ["u" + WIN, "v" + WIN]),
        (
            "user,n,winner,loser\n" + "u,1,x,y\nu,2,x,y\nv,1,x,y\nv,2,x,y",
            {},
            ["u" + WIN] * 2 + ["v" + WIN] * 2,
        ),
        ("winner,loser,count\n(name),(name),[games]\nx,y,1\nx,y,1\nTotal,,2\n,,", {}, [WIN] * 2),
        ("item,rating\nx,1\ny,2\nz,4\nGrand total:,7", {}, [": z > y > x"]),
        (
            "user,item,rank\n1,Total,1\n1,x,2\n2,x,1\n2,Total,2",
            {},
            ["1: Total > x", "2: x > Total"],
        ),
        ("id,B1,W1,B2,W2\nu,1,3,2,1", {"design": DESIGN}, ["u: x > y > z", "u: w > z > x"]),
        (
            "id,top2,flop2,top1,flop1\nu,w,x,x,z",
            {"design": DESIGN, "columns": {"best": "top*", "worst": "flop*"}},
            ["u: w > z > x", "u: x > y > z"],
        ),
        (
            "sys_RespNum,sys_RespStatus,M_1_b,M_1_w\n1,2,x,?\n2,4,x,z\n3,5,z,x",
            {"design": DESIGN},
            ["3: z > y > x"],
        ),
        ("ResponseId,Status,Finished,winner,loser\nR,1,1,y,x\nS,0,0,y,x\nT,0,1,x,y", {}, [WIN]),
        (
            "id,Rank [x],Rank [y]\nu,1,2\n,2,1\nv,1,2\n,1,2",
            {},
            ["anonymous 1: y > x", "anonymous 2: x > y", "u: x > y", "v: x > y"],
        ),
        ("user,winner,loser\nU,x,Y\nu,X,y\nu,x,y\nu,NA,y", {"labels": "tidy"}, ["u" + WIN] * 3),
    ],
    ids=range(17),
)
def test_the_right_reading(saved, text, options, expected):
    assert sorted(said(read_answers(saved(text), ReadOptions(**options)))) == sorted(expected)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Title\nuser,a,b,outcome\nann,x,y,tie\nann,x,y,b",
            "Row 4: y beat x ('b' under 'outcome').",
        ),
        ("a,b,outcome\nx,y,tie", "Row 2: x tied with y ('tie' under 'outcome')."),
        ("a,b,outcome\nx,y,-2", "Row 2: y beat x by a grade of 2 ('-2' under 'outcome')."),
        (
            "a,b,a_won,b_won\nx,y,0,3",
            "Row 2: y beat x 3 times ('0' under 'a_won', '3' under 'b_won').",
        ),
        ("a,b,chance_of_a\nx,y,0.2", "Row 2: y beat x ('0.2' under 'chance_of_a')."),
        ("winner,loser\nx\x1b,y", r"Row 2: 'x\x1b' beat y."),
        ("user,item,rating\nu,x,3\nv,x,1\nv,y,4", "Row 4: y beat x ('4' under 'rating')."),
        ("item,chosen\nx,0\ny,1\nz,0", "Row 3: y beat x and z ('1' under 'chosen')."),
        ("ranking\n\ny > x > z", "Row 3: y beat x and z, which came last."),
        (
            "question,alternative,size,chosen\n1,1,big,0\n1,2,small,1",
            "Row 3: (size=small) beat (size=big) ('1' under 'chosen').",
        ),
    ],
    ids=range(10),
)
def test_one_row_is_said_in_words(saved, text, expected):
    example = read_answers(saved(text)).notes[-1]
    assert (example, code_of(str(example))) == (expected, Code.EXAMPLE)


def test_each_group_says_one_of_its_own_rows(saved):
    groups = read_answers_by(saved("winner,loser,k\nx,y,s\nz,x,t"), "k")
    assert [each.notes for each in groups.values()] == [
        ("Row 2: x beat y.",),
        ("Row 3: z beat x.",),
    ]


@pytest.mark.parametrize("twin", ["Tea 1", "tea  1", "tea 1.", "\uff54ea\u00a01"])
def test_labels_that_look_alike_need_a_word_from_the_user(twin):
    frame = pd.DataFrame({"winner": ["tea 1", "tea 1", twin], "loser": "z"})
    with pytest.raises(InputError, match=r"--labels tidy.*--labels exact"):
        druthers.fit(frame)
    assert read_answers(frame, ReadOptions(labels="tidy")).answers.items.tolist() == ["tea 1", "z"]
    both, old, new = (read_answers(rows) for rows in (frame, frame[:2], frame[2:]))
    assert len(spellings.matched(both, None, "exact").items) == 3
    assert set(spellings.matched(new, old.answers, "tidy").items) == {"tea 1", "z"}
    with pytest.raises(InputError, match="differ only in"):
        spellings.matched(new, old.answers, None)


@pytest.mark.parametrize(("other", "message"), [("1.0", "'1', '1.0'"), ("NA", "an empty cell")])
def test_a_float_or_a_missing_value_is_not_taken_for_another_item(other, message):
    rows = [{"winner": "1", "loser": "C++"}, {"winner": other, "loser": "C#"}]
    with pytest.raises(InputError, match=message):
        druthers.fit(rows)


def test_python_lists_and_dicts_are_tables():
    one = {"winner": "x", "loser": "y"}
    for source in ([one], one, {"winner": ["x"], "loser": np.array(["y"])}):
        assert said(read_answers(source)) == [WIN]
    with pytest.raises(InputError, match="one length"):
        read_answers({"winner": ["x"], "loser": ["y", "z"]})


def test_features_meet_their_answers():
    answers = [
        {"user": "u", "winner": "x", "loser": "y"},
        {"user": "v", "winner": "x", "loser": "z"},
    ]
    items = {"item": ["X", "y", "z", "Total"], "price": [1, 2, 4, 7]}
    model = druthers.fit(answers, item_features=items)
    assert sorted(model.ranking()["item"]) == ["x", "y", "z"]
    assert "Row 1: x beat y." in model.notes
    with pytest.raises(InputError, match=r"'Weight'.*move it to the answers.*rename it"):
        druthers.fit(answers, user_features={"user": ["u", "v"], "Weight": [1, 3]})
    with pytest.raises(InputError, match=r"'4\+'.*--item-categorical rooms"):
        read_features({"item": list("xyz"), "rooms": [1, 2, "4+"]}, "item")


def test_a_covariate_may_be_true_or_false(saved):
    path = saved("winner,loser,home\nx,y,TRUE\ny,x,false")
    covariates = read_answers(path, ReadOptions(covariates=["home"])).answers.pairs.covariates
    assert covariates.tolist() == [[1.0], [0.0]]


def test_merged_cells_take_their_value(tmp_path):
    book = openpyxl.Workbook()
    for row in (["user", "winner", "loser"], ["u", "x", "y"], [None, "x", "y"], ["v", "x", "y"]):
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.active.merge_cells("C3:C4")
    book.save(tmp_path / "book.xlsx")
    assert said(read_answers(tmp_path / "book.xlsx")) == ["u" + WIN, "u" + WIN, "v" + WIN]


@pytest.fixture
def spss(tmp_path):
    def write(columns, labels, **more):
        path = tmp_path / "data.sav"
        pyreadstat.write_sav(pd.DataFrame(columns), str(path), variable_value_labels=labels, **more)
        return path

    return write


def test_spss_labels_name_items_and_codes_keep_their_order(spss):
    names = {1: "x", 2: "y", 3: "z"}
    path = spss(
        {"item": [1, 2, 3], "rating": [1, 5, 99]},
        {"item": names, "rating": {1: "Poor", 5: "Good", 99: "Refused"}},
        missing_ranges={"rating": [99]},
    )
    assert said(read_answers(path)) == [": y > x"]
    path = spss({"item": [1, 2], "mark": [1, 2]}, {"item": names, "mark": {1: "Least", 2: "Most"}})
    assert said(read_answers(path)) == [": y > x"]
    path = spss({"item": [1, 2], "chosen": [1, 0]}, {"item": names, "chosen": {0: "Nee", 1: "Ja"}})
    assert said(read_answers(path)) == [": x > y"]
    path = spss({"id": [7], "M_1_b": [3], "M_1_w": [1]}, {"M_1_b": names, "M_1_w": names})
    design = pd.DataFrame({"set": [1], "item1": 3, "item2": 1, "item3": 2})
    assert said(read_answers(path, ReadOptions(design=design, outcomes={"3": "item"}))) == [
        "7: z > y > x"
    ]
    path = spss({"Q1_1": [2], "Q1_2": [1]}, {}, column_labels=["Rank - x", "Rank - y"])
    assert said(read_answers(path, ReadOptions(columns={"rank": "Q1*"}))) == ["1: y > x"]


def test_spss_features_and_faults(spss, monkeypatch):
    labels = {"area": {1: "north", 2: "south"}, "age": {90: "90 or more"}}
    path = spss({"user": [1, 2, 3], "area": [1, 2, 1], "age": [30, 40, 90]}, labels)
    features = read_features(path, "user")
    assert features.names == ("area=north", "area=south", "age")
    assert features.values[:, 2].tolist() == [30, 40, 90]
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(InputError, match="not a whole SPSS file"):
        read_features(path, "user")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"druthers\[spss\]"):
        read_features(path, "user")


def test_ballots_say_that_their_people_were_numbered(saved):
    notes = read_answers(saved("0 2 3 8\n", "tiny.order")).notes
    assert Code.NUMBERED_PEOPLE in map(code_of, notes)


def test_votes_on_one_question_go_together_by_default():
    random = np.random.default_rng(0)
    question = np.arange(240) // 30
    a, b = random.permuted(np.tile([0, 1, 2], (240, 1)), axis=1).T[:2]
    utility = 2.0 * random.normal(size=(8, 3))
    won = utility[question, a] - utility[question, b] > random.normal(size=240)
    votes = pd.DataFrame({"Question ID": question, "model_a": a, "model_b": b})
    votes["winner"] = np.where(won, "model_a", "model_b")
    usual, named, without = (
        druthers.fit(votes, cluster=name).ranking() for name in (None, "Question ID", "none")
    )
    pd.testing.assert_frame_equal(usual, named)
    assert usual["utility_sd"].mean() > 1.5 * without["utility_sd"].mean()
    with pytest.warns(DruthersWarning, match="the method birlutiu cannot allow"):
        druthers.fit(votes, method="birlutiu")
    weighted = read_answers(votes.assign(user=question % 2, weight=1 + question % 2))
    assert weighted.answers.circumstances[0].role == "cluster"
    for apart in (votes.assign(**{"Question ID": range(240)}), votes[:30]):
        assert not read_answers(apart).answers.circumstances
