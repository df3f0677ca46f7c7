"""Every layout, from small files of our own in the shapes that other programs write."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from druthers.core import limits
from druthers.core.errors import InputError
from druthers.data import ReadOptions, read_answers, read_answers_by, read_pairs
from druthers.data.indexing import stable_order

QUALTRICS = """ResponseID,Status,Q1_1,Q1_2,Q1_3,Q1_4,Q2_1,Q2_2,DO-Q-Q1,DO-Q-Q2
ResponseID,Status,Best-liked?-x,Best-liked?-y-y,Best-liked?-z,Best-liked?-w,Age-a,Age-b,Order,Order
{'ImportId': 'responseId'},{},{},{},{},{},{},{},{},{}
R_1,0,2,,1,,5,4,3|1|2,1|2
R_2,0,,1,,2,3,3,4|2|1,2|1
R_3,1,,1,,2,3,3,4|2|1,2|1
"""
NEW_QUALTRICS = """ResponseId,Q1_1,Q1_2,Q1_3,Q1_DO
Response ID,Pick - x,Pick - y,Pick - z,Pick - Display Order
"{""ImportId"":""_recordId""}",{},{},{},{}
R_1,Least,,Most,z|x|y
"""
IDEAS = """Session ID,Winner ID,Winner Text,Loser ID,Loser Text,Left Choice ID,Valid
s,1,x,2,y,1,TRUE
s,3,y,1,x,1,TRUE
s,2,y,1,x,2,FALSE
"""
PREFLIB = """# FILE NAME: tiny.toi
# ALTERNATIVE NAME 1: x
# ALTERNATIVE NAME 2: y
# ALTERNATIVE NAME 3: z
2: 3, 1
1: {1,2},3
"""
TOURNESOL = """public_username,video_a,video_b,criteria,weight,score
u,x,y,largely_recommended,1,-7.0
u,x,y,pedagogy,3,10
u,y,z,largely_recommended,2,0
"""


@pytest.fixture
def saved(tmp_path):
    def save(text, name="answers.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return save


def said(reading):
    """Each answer in words: "u: x y +1" for a pair, "u: x > y z" for a set."""
    answers = reading.answers
    pairs, sets, users, items = answers.pairs, answers.sets, answers.users, answers.items
    columns = zip(pairs.user, pairs.a, pairs.b, pairs.outcome, pairs.count, strict=True)
    lines = [
        f"{users[u]}: {items[a]} {items[b]} {o:+}" for u, a, b, o, n in columns for _ in range(n)
    ]
    for user, begin, end in zip(sets.user, sets.start[:-1], sets.start[1:], strict=True):
        item, group = sets.item[begin:end], sets.group[begin:end]
        assert group[0] == 0 and set(np.diff(group)) <= {0, 1}
        groups = (" ".join(items[item[group == each]]) for each in range(group[-1] + 1))
        lines.append(f"{users[user]}: {' > '.join(groups)}")
    return lines


PROGRAMS = [
    ("two sides", "a,b,outcome\nx,y,+2\nx,y,-1\nx,y,0", [": x y +2", ": x y -1", ": x y +0"]),
    ("two sides", "a,b,outcome\nb,a,a", [": b a +1"]),
    ("two sides", "a,b,winner\nb,c,c\nb,a,a", [": b c -1", ": b a -1"]),
    (
        "Chatbot Arena",
        "model_a,model_b,winner,judge\nx,y,model_b,u\nx,y,tie (bothbad),u\nx,y,both_bad,u\n"
        "x,y,tie (inconsistent),u\nx,y,tievote,u\nx,y,bothbad_vote,u\nx,y,model_a,u",
        ["u: x y -1", *["u: x y +0"] * 5, "u: x y +1"],
    ),
    (
        "Chatbot Arena",
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie\nx,y,0,1,0\nx,y,0,0,1",
        [": x y -1", ": x y +0"],
    ),
    ("evalica", "left,right,winner,worker\nx,y,right,u\nx,y,tie,u", ["u: x y -1", "u: x y +0"]),
    ("crowd-kit", "worker,left,right,label\nu,1,2,2\nu,2,1,2", ["u: 1 2 -1", "u: 2 1 +1"]),
    ("All Our Ideas", IDEAS, ["s: x y [2] +1", "s: x y [3] -1"]),
    ("pwcmp", "observer,condition_A,condition_B,is_A_selected\nu,x,y,0", ["u: x y -1"]),
    ("pwcmp", "observer,condition_A,condition_B,selected\nu,x,y,1", ["u: x y +1"]),
    (
        "pwcmp",
        "observer,scene,dist_type1,dist_level1,dist_type2,dist_level2,selected\nu,s,x,1,y,4,2",
        ["u: s/x/1 s/y/4 -1"],
    ),
    ("No More Marking", "judgeName,chosen,notChosen\nu,x,y", ["u: x y +1"]),
    ("Tournesol", TOURNESOL, ["u: x y +7", "u: y z +0"]),
    ("Tournesol", "video_a,video_b,score,score_max\nx,y,1,2", [": x y -5"]),
    ("Qualtrics MaxDiff", QUALTRICS, ["R_1: x > y-y > z", "R_2: w > x > y-y"]),
    ("Qualtrics MaxDiff", NEW_QUALTRICS, ["R_1: z > y > x"]),
    ("bwsTools", "id,block,pie,value\n1.0,1,x,-1.0\n1.0,1,y,0\n1.0,1,z,1", ["1: z > y > x"]),
    ("rankings", "user,item,rank\nu,x,10\nu,y,2\nu,z,\nu,w,2", ["u: w y > x > z"]),
    (
        "choices from sets",
        "user,question,item,chosen\nu,1,x,0\nv,1,x,1\nu,1,y,TRUE\nv,1,y,1\nv,1,z,\nu,2,x,0\nu,2,y,0",
        ["u: y > x", "v: x y > z"],
    ),
    ("best and worst", "question,item,mark\n1,x,Worst\n1,y,\n1,z,best", [": z > y > x"]),
    ("best and worst", "question,item,best,worst\n1,x,0,1\n1,y,0,0\n1,z,1,0", [": z > y > x"]),
    ("ratings", "user,item,rating\nu,x,1\nu,y,3.5\nu,x,5\nu,z,3\nv,x,2", ["u: y > x z"]),
    ("rankings", "question,item,rank,count\n1,x,1,2\n1,y,2,2", [": x > y"] * 2),
    (
        "two sides + rankings + choices from sets",
        "a,b,outcome,question,item,rank,chosen\nx,y,b,,,,\n,,,1,x,2,\n,,,1,z,1,\n,,,2,x,,1\n,,,2,y,,",
        [": x y -1", ": z > x", ": x > y"],
    ),
]


@pytest.mark.parametrize(("layout", "text", "expected"), PROGRAMS, ids=[p[0] for p in PROGRAMS])
def test_a_layout_is_recognised_and_read_the_right_way_round(saved, layout, text, expected):
    header, rest = text.split("\n", 1)
    untidy = f"\ufeffOur survey\n\n{header.upper()}\n{rest}\n\n".replace(",", ";")
    for form in (text, untidy.replace("\n", "\r\n")):
        reading = read_answers(saved(form))
        assert (reading.layout, said(reading)) == (layout, expected)
    assert (reading.answers.pairs.sided == (layout != "No More Marking")).all()


def test_preflib_counts_people_and_places_the_unranked(saved):
    path = saved(PREFLIB, "tiny.toi")
    assert said(read_answers(path)) == ["1: z > x > y", "2: z > x > y", "3: x y > z"]
    assert said(read_answers(path, ReadOptions(unranked="not-shown")))[0] == "1: z > x"
    approval = read_answers(saved(PREFLIB.split("2: 3")[0] + "4: {},{1,2,3}\n1: 2,{1,3}", "a.cat"))
    assert said(approval) == ["5: y > x z"]
    assert "Left out 4 questions" in approval.notes[1]


def test_an_order_line_starts_with_two_numbers_that_are_not_items(saved):
    reading = read_answers(saved("9 1\n0 3 8 0 3\n0 2 3 8\n", "tiny.order"))
    assert said(reading) == ["1: 8 > 0 > 3", "2: 3 > 8"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (
            "who,p,q,w1,w2,tied\nu,x,y,0.0,1.0,0.0\nu,x,z,,,\nu,y,z,2,0,1",
            {"columns": {"user": "Who", "a": "p", "b": "q", "a_won": "w1", "b_won": "w2"}},
            ["u: x y -1", "u: y z +1", "u: y z +1", "u: y z +0"],
        ),
        ("winner,loser\nx,y", {"columns": {"winner": "loser", "loser": "winner"}}, [": y x +1"]),
        (
            "a,b,outcome\nx,y,1.0\nx,y,0\nx,y,Much\nx,y,?",
            {"outcomes": {"1": "a", "0": "b", "much": -2, "?": "skip"}},
            [": x y +1", ": x y -1", ": x y -2"],
        ),
        (QUALTRICS, {"outcomes": {"1": "best"}}, ["R_1: z > y-y > x", "R_2: y-y > x > w"]),
        (TOURNESOL, {"where": {"criteria": "Pedagogy"}}, ["u: x y -10"]),
    ],
)
def test_options_say_what_the_header_does_not(saved, text, options, expected):
    assert said(read_answers(saved(text), ReadOptions(**options))) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        *(
            ("a,b,outcome\n" + "".join(f"1,2,{v}\n" for v in values), {}, "ambiguous.*--outcome")
            for values in ([0, 1], [1, 2], [0, 0.5, 1], [1, 3, 5])
        ),
        ("a,b,winner\nb,a,a", {}, "both a side and an item"),
        ("a,b,outcome\nx,y,-101", {}, "'-101' is not known"),
        ("a,b,outcome\nx,y,a", {"outcomes": {"a": "best"}}, "'best' is not a meaning"),
        ("left,right,label\nx,y,z", {}, "row 2: the label 'z' is neither"),
        ("winner,loser\nx,y", {"columns": {"user": "who"}}, "named 'who'.*--column ROLE=NAME"),
        ("winner,loser\nx,y", {"columns": {"victor": "winner"}}, "not a role"),
        ("winner,loser\nx,y", {"covariates": ["len"]}, "named 'len'.*--covariate NAME"),
        ("winner,loser,len\nx,y,", {"covariates": ["len"]}, "row 2.*a number in every row"),
        ("winner,loser,k\nx,y,1", {"where": {"k": "2"}}, "no row has '2'.*found '1'"),
        ("winner,loser,weight\nx,y,1\ny,x,2", {}, "row 3: the weight differs"),
        ("item,rank\nx,1\ny,2\nx,3", {}, "row 4: the item 'x' is in one question twice"),
        ("item,rank\nx,1\ny,0\nz,0", {}, "rank 0"),
        ("item,rank,count\nx,1,1\ny,2,2", {}, "count differs"),
        ("item,chosen\nx,1\ny,2", {}, "row 3: the mark '2'"),
        ("item,rating\nx,good", {}, "row 2: the rating 'good'"),
        ("id,block,p,q,value\n1,1,x,y,1", {}, "--column item=NAME"),
        (TOURNESOL.replace("largely_", ""), {}, "--where criteria=VALUE"),
        (QUALTRICS.replace("Best-liked?-x", "Liked?-x"), {}, "row 2: the titles from 'Q1_1'"),
        (QUALTRICS.replace("3|1|2", "3|4|2"), {}, "row 4: 'Q1_1' has a mark"),
        ("item,rank,count\nx,1,999999999\ny,2,999999999", {}, "limit of 100,000,000"),
        (PREFLIB + "999999999999: 1,2", {}, "limit of 100,000,000"),
        (PREFLIB + "1: 1,4", {}, "row 7: the alternative 4"),
    ],
)
def test_what_cannot_be_read_names_the_remedy(saved, text, options, message):
    with pytest.raises(InputError, match=message):
        read_answers(saved(text, "answers"), ReadOptions(**options))


def test_covariates_counts_and_weights_follow_their_rows(saved):
    path = saved(
        "user;a;b;outcome;Len;weight;count\nv;x;y;a;1,5;3;2\nu;y;z;b;-2;1;5\nu;x;x;a;9;1;1"
    )
    options = ReadOptions(covariates=["len"])
    answers = read_answers(path, options).answers
    assert answers.pairs.covariates.tolist() == [[-2.0], [1.5]]
    assert answers.pairs.count.tolist() == [5, 2]
    assert answers.weight == pytest.approx([0.5, 1.5])
    assert read_pairs(path, options)["len"].tolist() == [1.5, -2.0, 9.0]


def test_pairs_come_from_any_layout_of_pairs(saved):
    for text in ("user,winner,loser\nu,x,y", "judge,model_a,model_b\nu,x,y", TOURNESOL):
        assert read_pairs(saved(text)).iloc[0].tolist() == ["u", "x", "y"]


def test_each_category_is_read_apart(saved):
    path = saved("a,b,outcome,scene\nx,y,1,s\nx,z,-1,t\nx,y,0,s\nx,y,1,\nx,x,1,t")
    readings = read_answers_by(path, "Scene")
    assert {name: said(each) for name, each in readings.items()} == {
        "s": [": x y +1", ": x y +0"],
        "t": [": x z -1"],
    }
    assert readings["t"].answers.items.tolist() == ["x", "z"]
    assert "nothing under 'scene' (row 5)" in readings["s"].notes[0]
    assert list(read_answers_by(saved(TOURNESOL), "criteria")) == [
        "largely_recommended",
        "pedagogy",
    ]
    silent = read_answers_by(saved("item,rank,k\nx,1,s\ny,2,s\nx,1,t"), "k")
    assert list(silent) == ["s"] and "'t', with no answers" in silent["s"].notes[-1]


def test_sets_that_never_meet_are_warned_of(saved):
    (warning,) = read_answers(saved("user,item,rank\nu,A,1\nu,B,2\nv,C,1\nv,D,2")).warnings
    assert "['A', 'B']; ['C', 'D']" in warning


@pytest.mark.parametrize("limit", ["ITEMS", "SET_SIZE", "ROWS", "SET_ROWS", "COLUMNS"])
def test_a_limit_is_the_largest_size_accepted(saved, monkeypatch, limit):
    path = saved("user,item,rank\nu,x,1\nu,y,2\nu,z,3\n")
    monkeypatch.setattr(limits, limit, 3)
    assert len(read_answers(path).answers) == 1
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(InputError, match="past the limit of 2"):
        read_answers(path)


@settings(derandomize=True, max_examples=30, deadline=None)
@given(st.dictionaries(st.tuples(*[st.sampled_from("uvw")] * 2), st.integers(1, 3)))
def test_ratings_keep_each_order_within_a_person(ratings):
    ratings = {**ratings, ("z", "u"): 1, ("z", "v"): 2}
    frame = pd.DataFrame(
        [(*key, v) for key, v in ratings.items()], columns=["user", "item", "rating"]
    )
    expected = []
    for user, own in frame.sort_values("item").groupby("user"):
        groups = [" ".join(level["item"]) for _, level in own.groupby("rating")][::-1]
        expected += [f"{user}: {' > '.join(groups)}"] * (len(groups) > 1)
    assert said(read_answers(frame)) == expected


@pytest.mark.parametrize("top", [5, 2**31 - 1])
def test_packed_sorting_is_a_stable_sort(top):
    keys = np.random.default_rng(0).choice([0, 1, top], (2, 500)).astype(np.int32)
    assert (stable_order(*keys) == np.lexsort(keys[::-1])).all()
