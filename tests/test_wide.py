"""Layouts with a whole question in each row, as forms and survey tools save them."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

import druthers
from druthers.cli import main
from druthers.core.errors import InputError
from druthers.data import ReadOptions, read_answers, read_answers_by

DESIGN = "Version,Set,Item1,Item2,Item3\n1,1,4,2,3\n1,2,1,4,5\n2,1,5,3,1\n2,2,2,5,4\n"
BY_DESIGN = ["7: 3 > 2 > 4", "7: 4 > 5 > 1", "8: 1 > 3 > 5", "8: 2 > 5 > 4"]
TWO = ["1: x > y > z", "2: z > x > y"]


@pytest.fixture
def read(tmp_path):
    def read(text, name="answers.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        if isinstance(options.get("design"), str):
            (tmp_path / "design.csv").write_text(options["design"])
            options["design"] = tmp_path / "design.csv"
        return read_answers(tmp_path / name, ReadOptions(**options))

    return read


def orders(reading):
    """Each set as "user: best > next = equal"."""
    answers, found = reading.answers, []
    sets = answers.sets
    for user, at, end in zip(sets.user, sets.start, sets.start[1:], strict=False):
        items, group = answers.items[sets.item[at:end]], sets.group[at:end]
        order = " > ".join(" = ".join(sorted(items[group == each])) for each in np.unique(group))
        found.append(f"{answers.users[user]}: {order}")
    return sorted(found)


def wins(reading):
    pairs, items, found = reading.answers.pairs, reading.answers.items, {}
    for a, b, outcome, count in zip(pairs.a, pairs.b, pairs.outcome, pairs.count, strict=True):
        key = items[a] + items[b] if outcome > 0 else items[b] + items[a]
        found[key] = found.get(key, 0) + count
    return found


def remedies(message):
    """The columns of each --column option in a message, as a shell would pass them."""
    found = re.findall(r"--column ('[^']*'|[a-z_]+=(?:\S*[^\s.])?)", str(message))
    return [dict([shlex.split(each)[0].split("=", 1)]) for each in found]


@pytest.mark.parametrize(
    "text",
    [
        "Timestamp,Rank [x],Rank [y],Rank [z]\nt,1,2,3\nt,2,3,1",
        "Timestamp,Age,Which? [x],Which? [y],Which? [z]\nt,2,1st,2nd,3rd\nt,1,2nd,3rd,1st",
        "Q [x],Q [y],Q [z]\nFirst choice,2nd choice,Rank 3\n2 (fine),3 - worst,1",
        "Our poll\n\nRank [x];Rank [y];Rank [z]\n1;2;3\n;;\nRank [x];Rank [y];Rank [z]\n2;3;1",
        "id,rank_x,rank_y,rank_z,age_years,age_band\n1,1,2,3,1,1\n2,2,3,1,2,2",
        "x_rank,y_rank,z_rank\n1.0,2.0,3.0\n2.0,3.0,1.0",
        "ResponseId,Drinks? - x,Drinks? - y,Drinks? - z\n1,1,2,3\n2,2,3,1",
        "id,gender,x,y,z,household size\n1,1,1,2,3,4\n2,2,2,3,1,4",
        "pid,sex,x,y,z\n1,1,1,2,3\n2,2,2,3,1",
        "x,y,z\n1,2,\n2,,1",
        "when,Rank [x],Rank [y],Rank [z]\nt,1,2,3\nt,2,3,1\nTotal,3,5,4",
        "id,Rank [x],Rank [y],Rank [z]\n,1,2,3\n,2,3,1",
        "Respondent ID,Which?,,,Why?\n,x,y,z,Open-Ended Response\n1,1,2,3,so\n2,2,3,1,no",
        "Rank [x],Rank [y],Rank [z],Rate [us],Rate [them]\n1,2,3,5,4\n2,3,1,3,3",
        "voter,1st choice,2nd choice,3rd choice\n1,x,y,z\n2,z,x,y",
        "third,second,first\nz,y,x\ny,x,z",
        "What is your 1st choice?,What is your 2nd choice?\nx,y\nz,x",
        "rank1,rank2\nx,y\nz,x",
        "Vote [First choice],Vote [Second choice],Vote [Third choice]\nx,y,z\nz,x,y",
        "ID,Email,Your drinks,Ticked\n1,anonymous,x;y;z;,p;q;\n2,anonymous,z;x;y;,p;r;",
        "user,order,display order\n1,x > y > z,y|x|z\n2,z > x > y,x|y|z",
        'user,ranking\n1,"x, y"\n2,"z, x"',
        "id,x,y,z\n1,best,,worst\n2,,Worst,Best",
        "id,x,y,z\n1,1,0,-1\n2,0,-1,1",
        "Q [x],Q [y],Q [z]\nMost liked,,Least liked\n,Least liked,Most liked",
        "user,item1,item2,item3,best,worst\n1,y,x,z,x,z\n2,x,y,z,Z,y",
        "user,Option A,Option B,Option C,p1,p2,most,least\n1,y,x,z,1,2,B,C\n2,x,y,z,2,3,C,B",
        "user,alt_1,alt_2,alt_3,q1,q2,best,worst\n1,y,x,z,2,3,2,3\n2,x,y,z,3,2,3,2",
        "respondent,set,options,best,worst\n1,1,y|x|z,x,z\n2,1,x|y|z,z,y\n2,2,x|y|z,,",
    ],
)
def test_two_peoples_orders_in_every_wide_layout(read, text):
    assert orders(read(text)) == TWO


def test_choices_with_a_row_for_each_set(read):
    text = "user,drink1,drink2,drink3,choice\nu,x,y,z,y\nu,x,z,,x\nu,x,y,z,none"
    with pytest.raises(InputError, match=r"row 4.*'none'.*--outcome VALUE=skip"):
        read(text)
    assert orders(read(text, outcomes={"none": "skip"})) == ["u: x > z", "u: y > x = z"]
    assert wins(read("option1,option2,chosen\nx,y,y\nx,z,x")) == {"yx": 1, "xz": 1}


def test_answers_that_may_be_items_or_places(read):
    text = "item1,item2,item3,best,worst\n3,1,2,1,2"
    with pytest.raises(InputError, match="--outcome 1=item or --outcome 1=place"):
        read(text)
    assert orders(read(text, outcomes={"1": "item"})) == [": 1 > 3 > 2"]
    assert orders(read(text, outcomes={"1": "place"})) == [": 3 > 2 > 1"]
    assert orders(read("item1,item2,item3,best,worst\ni3,i1,i2,1,2")) == [": i3 > i2 > i1"]


def test_numbered_slots_hold_a_ranking_unless_they_repeat_a_word(read):
    assert orders(read("Q[1],Q[2],Q[3]\nx,y,z\nz,x,y\nx,z,y"))[:2] == TWO
    with pytest.raises(InputError):
        read("Q[1],Q[2],Q[3]\ngood,fair,bad\nbad,good,fair\nbad,bad,good")


def test_unranked_items_follow_the_option(read):
    for text in ("1st,2nd\nx,y\nz,x", "Rank [x],Rank [y],Rank [z]\n1,2,\n2,,1\n,,"):
        assert orders(read(text)) == TWO
        assert orders(read(text, unranked="not-shown")) == ["1: x > y", "2: z > x"]


def test_an_item_named_weight_is_no_weight(read):
    rows = [f"{1 + n % 2},{'1,2,3' if n % 3 else '3,1,2'},{1 + n % 3}" for n in range(8)]
    text = "\n".join(["smoker,price,weight,age,cars", *rows])
    reading = read(text, columns={"rank": "price,weight,age"})
    assert reading.answers.items.tolist() == ["age", "price", "weight"]
    assert np.ptp(reading.answers.weight) == 0
    assert "Columns not used: 'smoker', 'cars'." in reading.notes


def test_other_columns_keep_their_roles(read, tmp_path):
    text = "who,town,count,Rank [x],Rank [y],Rank [z]\nana,p,2,1,2,3\nben,q,1,2,3,1"
    reading = read(text, columns={"user": "who"}, where={"town": "p"})
    assert orders(reading) == ["ana: x > y > z"] * 2
    assert orders(read_answers_by(tmp_path / "answers.csv", "town")["q"]) == TWO[1:]


@pytest.mark.parametrize(
    ("text", "meanings"),
    [
        (
            "Rank (3 = best) [x],Rank (3 = best) [y],Rank (3 = best) [z]\n1,2,3",
            [TWO[0], "1: z > y > x"],
        ),
        ("Rate [x],Rate [y],Rate [z]\n1 - Excellent,2,5 - Poor", [TWO[0], "1: z > y > x"]),
        ("id,x,y,z\n1,1,2,2\n2,5,4,3", ["1: x > y = z", "1: y = z > x"]),
        ("Q [x],Q [y],Q [z]\n1,2,2\n5,4,3", ["1: x > y = z", "1: y = z > x"]),
        ("Rate [x],Rate [y],Rate [z]\n1,2,3\n3,2,1", ["1: x > y > z", "1: z > y > x"]),
        ("rank1,rank2,rank3\n2,3,1\n1,2,3", ["1: 2 > 3 > 1", "1: rank3 > rank1 > rank2"]),
        ("Rank, a [x];Rank, a [y];Rank b [x];Rank b [y]\n1;2;2;1", ["1: x > y", "1: y > x"]),
        ("id,drinks\n1,x;y\n2,z;x", ["1: x > y > z"]),
        ("Rank [x],Rank [y]\n1,99\n2,1", ["1: x > y"]),
        ("id,x,y,z\nx,,1,2\ny,1,,2\nz,2,1,", ["x: y > z > x"]),
    ],
)
def test_each_remedy_for_an_ambiguous_table_works(read, text, meanings):
    with pytest.raises(InputError) as refused:
        read(text)
    assert [orders(read(text, columns=each))[0] for each in remedies(refused.value)] == meanings


@pytest.mark.parametrize(
    "text", ["id,Q [x],Q [y],Q [z]\n1,1,2,3\n2,2,3,1", "id,Rate [x],Rate [y],Rate [z]\n1,5,4,1"]
)
def test_what_was_assumed_is_said_and_can_be_reversed(read, text):
    reading = read(text)
    (other,) = remedies(" ".join(reading.notes))
    assert orders(reading)[0] == TWO[0]
    assert orders(read(text, columns=other))[0] == "1: z > y > x"


@pytest.mark.parametrize(
    "text",
    [
        "item,price,size\nx,1,2\ny,2,1",
        "name,price [usd],price [eur]\nx,3,2\ny,5,4",
        "user,age,gender\n1,1,2\n2,2,1\n3,1,2",
        "user,score_math,score_art\n1,3,5\n2,4,4",
        "name,kind_hot,kind_cold\nx,1,0\ny,0,1",
        "country,rank_2019,rank_2020\nx,1,3\ny,2,2\nz,3,1",
        "user,first name,second name,hobbies\n1,Ana,Li,golf;chess\n2,Ben,Wu,chess;judo",
        "user,first,second,verdict\n1,x,y,left\n2,y,z,right",
        "id,x,y,z\n1,1,2,5\n2,2,1,4\n3,1,2,2",
        "order_id,order_size\n1,2\n2,1",
        "user,display_1,display_2\n1,1,2\n2,2,1",
        "city,x,y,z\nx,0,5,9\ny,5,0,7\nz,9,7,0",
        ",x,y\nx,1,0.3\ny,0.3,1",
    ],
)
def test_a_table_of_something_else_is_refused(read, text):
    with pytest.raises(InputError):
        read(text)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("Rank [x],Rank [y],Rank [z]\n1,2,3\n2,one,3\n3,2,1", r"row 3: 'one', under 'Rank \[y\]'"),
        ("item1,item2,item3,best,worst\nx,y,z,x,z\nx,y,z,w,z", "row 3: the best item, 'w'"),
        ("item1,item2,item3,best,worst\nx,y,z,x,x", "row 2: the same item"),
        ("item1,item2,item3,best,worst\nx,y,y,x,y", "row 2: an item is shown twice"),
        (",x,y\nx,0,0.7\ny,0.3,0", "not a number of wins"),
        (",x,y,z\nx,0,1,4\ny,3,0,1\nzz,1,1,0", "only its columns have 'z', 'zz'"),
    ],
)
def test_a_bad_cell_is_named(read, text, problem):
    with pytest.raises(InputError, match=problem):
        read(text)


def test_a_matrix_of_wins(read):
    body = ",x,y,z,Total,Notes\nZ,1,,-,1,new\nx,-,8,9,17\ny,2,-,7,9\nTotal,3,8,16,27"
    expected = {"xy": 8, "xZ": 9, "yx": 2, "yZ": 7, "Zx": 1}
    reading = read(body)
    assert wins(reading) == expected
    assert not reading.answers.pairs.sided.any()
    (reverse,) = remedies(" ".join(reading.notes))
    assert wins(read(body, columns=reverse)) == wins(read("loser" + body))
    assert wins(read("loser" + body)) == {key[::-1]: count for key, count in expected.items()}
    games = pd.DataFrame({"winner": list("xxy"), "loser": list("yyz")})
    assert wins(read_answers(pd.crosstab(games.winner, games.loser))) == {"xy": 2, "yz": 1}
    assert wins(read("winner,x,y,z\nx,0,1,2\ny,1,0,0\nz,2,0,0"))["zx"] == 2


def test_chosen_and_rejected(read):
    assert wins(read('{"prompt": "p", "chosen": "x", "rejected": "y"}', "a.jsonl")) == {"xy": 1}
    chats = '{"chosen": [1], "rejected": [2], "chosen_model": "y", "rejected_model": "x"}\n'
    assert wins(read(chats * 2, "a.jsonl")) == {"yx": 2}


@pytest.mark.parametrize(
    "text",
    [
        "sys_RespNum,MD_1_b,MD_1_w,MD_2_b,MD_2_w,sys_MXDVersion_MD\n7,3,4,4,1,1\n8,1,5,2,4,2\n9,,,,,",
        "Respondent,Version,Best1,Worst1,Best2,Worst2\n7,1,3,1,2,1\n8,2,3,1,1,3",
        "id,version,set,best,worst\n7,1,1,3,4\n7,1,2,4,1\n8,2,2,2,4\n8,2,1,1,5",
    ],
)
def test_maxdiff_answers_with_their_design(read, text):
    assert orders(read(text, design=DESIGN)) == BY_DESIGN
    with pytest.raises(InputError, match="--design FILE"):
        read(text)
    with pytest.raises(InputError, match="has no set '2' in version '2'"):
        read(text, design=DESIGN.replace("2,2,2", "3,2,2"))


def test_one_of_several_exercises_is_chosen_as_the_error_says(read):
    text = "sys_RespNum,A_1_b,A_1_w,B_1_b,B_1_w,sys_MXDVersion_A,sys_MXDVersion_B\n7,3,4,1,5,1,2"
    with pytest.raises(InputError, match="several exercises") as refused:
        read(text, design=DESIGN)
    assert orders(read(text, design=DESIGN, columns=remedies(refused.value)[0])) == BY_DESIGN[:1]


def test_a_design_that_nothing_uses_is_refused(read):
    with pytest.raises(InputError, match="no answers to go with the design"):
        read("winner,loser\nx,y", design=DESIGN)


def test_a_model_reads_later_wide_files_as_it_did_the_first(tmp_path):
    rated = pd.DataFrame({"id": ["ana", "ben"], "x": [5, 4], "y": [2, 2], "z": [1, 2]})
    druthers.fit(rated, columns={"rating": "x,y,z"}).save(tmp_path / "model")
    model = druthers.load(tmp_path / "model").update(rated.assign(id=["cy", "di"]))
    design = pd.DataFrame({"set": [1], "item1": "x", "item2": "y", "item3": "w"})
    picked = pd.DataFrame({"id": ["ed"], "best1": "x", "worst1": "w"})
    model = model.update(picked, design=design)
    assert model.ranking().item.tolist()[0] == "x"
    assert len(model.ranking()) == 4


def test_the_command_line_takes_a_design(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "design.csv").write_text(DESIGN)
    (tmp_path / "answers.csv").write_text("id,version,best1,worst1\n7,1,3,4\n8,2,3,5")
    for command in ("fit answers.csv --out model", "update model answers.csv"):
        with pytest.raises(SystemExit) as ended:
            main([*command.split(), "--design", "design.csv"])
        assert not ended.value.code
    assert druthers.load("model").ranking().item[0:1].tolist() == ["3"]
