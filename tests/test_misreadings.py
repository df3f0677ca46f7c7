"""Files that are easy to misread, and the remedies that messages give."""

import re

import pytest
from test_layouts import said, saved  # noqa: F401

from druthers.core.errors import InputError
from druthers.data import ReadOptions, read_answers

# ruff: noqa: F811
IDEAS = "Winner ID,Winner Text,Loser ID,Loser Text,Left Choice ID,Valid\n1,x,2,y,1,TRUE\n"
PLACES = "a,b,outcome\nA,B,A\nB,A,A\nC,A,A"
WIN, TIE = ": x y +1", ": x y +0"


def qualtrics(names, titles, *rows):
    ids = "ImportId" + ",{}" * len(names.split(","))
    return "\n".join([f"ResponseId,{names}", f"Response ID,{titles}", ids, *rows])


def with_status(*codes):
    rows = (f"R{place},{code},2,,1" for place, code in enumerate(codes))
    return qualtrics("Status,Q1_1,Q1_2,Q1_3", "Type,Q - x,Q - y,Q - z", *rows)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model_a,model_b,winner,anony\nx,y,model_a,True\nx,y,model_b,False\n,,?,false", [WIN]),
        ("# FILE NAME: t\n# DATA TYPE: cat\n1: 1,2\n1: 2,3", ["1: 1 > 2", "2: 2 > 3"]),
        (with_status(16, 9, 12, 17, 40, 2, "Imported Spam", "8.0"), ["R0: x > y > z"]),
        (
            qualtrics("Q1_1,Q1_2,Q1_DO", "Q? - t - x,Q? - t - y,Q? - Display Order", "R,2,1,1|2"),
            ["R: t - x > t - y"],
        ),
        (
            qualtrics(
                "Q1_1,Q1_2,Q1_3,Q2_1,Q2_2,Q2_4",
                "Q - t - x,Q - t - y,Q - t - z,Q - t - x,Q - t - y,Q - w",
                "R,2,,1,,1,2",
            ),
            ["R: t - x > t - y > t - z", "R: w > t - x > t - y"],
        ),
        (
            qualtrics(
                "Q1_1,Q1_2,Q1_3,Q1_DO_1,Q1_DO_2,Q1_DO_3", "Q - x,Q - y,Q - z,,,", "R,1,,2,2,,1"
            ),
            ["R: z > x"],
        ),
        (
            qualtrics("Q1_1,Q1_2,Q1_3", "Q - x,Q \u2013 y,Q - z", "R,2,3,1", "S,,,"),
            ["R: z > x > y"],
        ),
        (IDEAS + ",,,,1,FALSE", [WIN]),
        ("a,b,outcome,count\nx,y,a,1\nx,,maybe,0\nz,z,maybe,1", [WIN]),
        ("item,rank,weight\nx,1,1\ny,2,1\n,first,0", [": x > y"]),
        ("winner,loser,Excluded\nx,y,\ny,,yes", [WIN]),
        ("condition_A,condition_B,selected_A\nx,y,1\nx,y,0", [WIN, ": x y -1"]),
        ("video_a,video_b,score,score_magnitude\nx,y,1,2", [": x y -5"]),
        ("winner,loser,Draw\nx,y,1E+00\nx,y,0", [TIE, WIN]),
        ("a,b,outcome,is_tie\nx,y,,true\nx,y,a,false", [TIE, WIN]),
        ("winner,loser,n\nx,y,1\nx,y,2\nx,y,3", [WIN] * 3),
        ('a,b,a_won,b_won\nx,y,"1,5","0,5"', [WIN, TIE]),
        ('winner,loser,why\nx,y,"one\ntwo, three, four"', [WIN]),
        ("[draft] votes\nwinner,loser\nx,y", [WIN]),
    ],
    ids=range(19),
)
def test_the_right_reading(saved, text, expected):
    assert said(read_answers(saved(text, "answers"))) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("winner,loser,Freq\nx,y,2", [WIN] * 2),
        ("user,winner,loser,wt\nu,x,y,2\nv,x,y,1", ["u" + WIN, "v" + WIN]),
        ("winner,loser,result\nx,y,draw\nx,y,1-0", [TIE, WIN]),
        (PLACES, [": A B +1", ": B A +1", ": C A +1"]),
        ("a,b,outcome\n" + "c,a,a\n" * 5, [": c a +1"] * 5),
        ("a,b,outcome\nx,y,1\nx,y,0", [WIN, ": x y -1"]),
    ],
)
def test_the_options_that_a_message_spells_out_work(saved, text, expected):
    with pytest.raises(InputError) as error:
        read_answers(saved(text))
    options = {
        f"{flag}s": dict(re.findall(rf"--{flag} ([a-z0-9]+)=(\w+)", str(error.value)))
        for flag in ("column", "outcome")
    }
    assert said(read_answers(saved(text), ReadOptions(**options))) == expected


LENGTH = {"covariates": ["len"]}


@pytest.mark.parametrize(
    ("text", "given", "message", "remedy", "expected"),
    [
        (PLACES, {}, "rename the item", ("A", "x"), [": x B +1", ": B x -1", ": C x -1"]),
        ("winner,loser,votes\nx,y,7", {}, "rename it", ("votes", "seen"), [WIN]),
        ("winner,loser,draw\nx,y,7", {}, "Write 1 or 0", ("7", "1"), [TIE]),
        ('winner\tloser\n"x\ty\nx\t7"', {}, "row 2.*quote", ('"x', "x"), [WIN, ': x 7" +1']),
        (
            'winner,loser\n"x,y\nz,7" y',
            {},
            'row 2.*"""a"',
            ('"x', '"""x"'),
            [': "x y +1', ': z 7" y +1'],
        ),
        ('winner,loser\n"x,y\n', {}, "Close or remove", ('"', ""), [WIN]),
        ("winner,loser\nx,y\nx,1,2", {}, "double quotes", ("1,2", '"1,2"'), [WIN, ": x 1,2 +1"]),
        (
            "user,item,rank\nu,x,1\nu,y,0\nv,x,1\nv,y,2",
            {},
            "from 0 and others from 1",
            ("0", ""),
            ["u: x > y", "v: x > y"],
        ),
        ("item,rank\nx,1\ny,0\nz,0", {}, "empty", ("0", ""), [": x > y z"]),
        ("a,b,a_won,b_won\nx,y,0.5,0", {}, "its half", (",0.5,0", ",0.5,0.5"), [TIE]),
        ("winner,loser,len\nx,y,2e300", LENGTH, "Divide", ("e300", ""), [WIN]),
        ("winner,loser,len\nx,y,2e-300", LENGTH, "Multiply", ("e-300", ""), [WIN]),
        ("winner,loser\nx,", {}, "Fill it in", ("x,", "x,y"), [WIN]),
        ("p,q\nx,y", {}, "--column", {"columns": {"winner": "p", "loser": "q"}}, [WIN]),
        ("a,b,outcome\nx,y,same", {}, "--outcome", {"outcomes": {"same": "tie"}}, [TIE]),
        ("left,right,label\nx,y,L", {}, "--outcome", {"outcomes": {"L": "a"}}, [WIN]),
        ("item,chosen\nx,2\ny,", {}, "--outcome", {"outcomes": {"2": "best"}}, [": x > y"]),
        (
            "id,block,p,q,value\n1,1,x,k,1\n1,1,y,k,-1",
            {},
            "--column item=",
            {"columns": {"item": "p"}},
            ["1: x > y"],
        ),
        (
            "item,rank,set\nx,1,1\ny,2,1\nx,2,2\ny,1,2",
            {},
            "--column question=",
            {"columns": {"question": "set"}},
            [": x > y", ": y > x"],
        ),
        (
            "winner,loser,weight\nx,y,1\nx,y,2",
            {},
            "--column count=",
            {"columns": {"count": "weight"}},
            [WIN] * 3,
        ),
        (
            "video_a,video_b,criteria,score\nx,y,p,-1\nx,y,q,5",
            {},
            "--where criteria=",
            {"where": {"criteria": "p"}},
            [WIN],
        ),
        (
            qualtrics("Q1_1,Q1_2,Q1_3", "Q - x,Q - y,Q - z", "R,Top,,Flop"),
            {},
            "--outcome",
            {"outcomes": {"Top": "best", "Flop": "worst"}},
            ["R: x > y > z"],
        ),
    ],
    ids=range(22),
)
def test_a_remedy_works(saved, text, given, message, remedy, expected):
    """A remedy is an option to add, or text to replace."""
    with pytest.raises(InputError, match=message):
        read_answers(saved(text), ReadOptions(**given))
    text, more = (text, remedy) if isinstance(remedy, dict) else (text.replace(*remedy), {})
    assert said(read_answers(saved(text), ReadOptions(**given, **more))) == expected


@pytest.mark.parametrize("text", ['[Event "?"]\n1. e4', "<?xml ?><a/>", "%PDF-1.7"])
def test_another_format_is_named_as_such(saved, text):
    with pytest.raises(InputError, match=r"not one that is read.*CSV"):
        read_answers(saved(text, "answers"))
