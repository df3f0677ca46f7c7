"""Anchored MaxDiff: reading its answers, and keeping the anchor out of the items."""

import numpy as np
import pandas as pd
import pytest
from maxdiffs import study
from pandas.testing import assert_frame_equal

import druthers
from druthers.core.anchoring import with_anchor
from druthers.data import ReadOptions, read_answers

pytestmark = pytest.mark.filterwarnings("error::druthers.DruthersWarning")

SETS = {
    "ana": [("tea", "milk", "soda"), ("milk", "gin", "tea")],
    "ben": [("gin", "tea", "soda")] * 2,
}
VERDICTS = ["all", "some", "none", ""]
DUAL = ["tea milk soda _", "milk gin=_ tea", "_ gin tea soda", "gin tea soda"]
DIRECT = {("ana", "tea", True), ("ana", "soda", False), ("ben", "milk", True)}


def long():
    rows = [
        (user, question, item, mark)
        for user, sets in SETS.items()
        for question, items in enumerate(sets)
        for item, mark in zip(items, ("best", "", "worst"), strict=True)
    ]
    return pd.DataFrame(rows, columns=["user", "question", "item", "best_worst"])


def by_set():
    rows = [(user, *items, items[0], items[2]) for user, sets in SETS.items() for items in sets]
    return pd.DataFrame(rows, columns=["user", "item1", "item2", "item3", "best", "worst"])


def by_person():
    answers = pd.DataFrame({"sys_RespNum": list(SETS), "sys_MXDVersion_MXD": [1, 2]})
    for task in (0, 1):
        for end, place in (("b", 0), ("w", 2)):
            answers[f"MXD_{task + 1}_{end}"] = [sets[task][place] for sets in SETS.values()]
    design = by_set().iloc[:, 1:4].assign(Version=[1, 1, 2, 2], Set=[1, 2, 1, 2])
    return answers, design


def qualtrics(**more):
    items, columns = ["tea", "milk", "soda", "gin"], {}
    columns["ResponseId"] = ["Response ID", '{"ImportId":"_recordId"}', *SETS]
    for task in (0, 1):
        shown = [sets[task] for sets in SETS.values()]
        for number, item in enumerate(items, 1):
            marks = [{own[0]: "2", own[2]: "1"}.get(item, "") for own in shown]
            columns[f"Q{task + 1}_{number}"] = [f"Which? - {item}", "{}", *marks]
        columns[f"Q{task + 1}_DO"] = ["Which? - Display Order", "{}", *map("|".join, shown)]
    return pd.DataFrame(columns | more)


def orders(table, **options):
    """Each set from best to worst, with _ for the anchor."""
    answers = with_anchor(read_answers(table, ReadOptions(**options)).answers)
    sets, names = answers.sets, answers.items.map(lambda name: name or "_")
    found = []
    for begin, end in zip(sets.start, sets.start[1:], strict=False):
        groups = pd.Series(names[sets.item[begin:end]]).groupby(sets.group[begin:end])
        assert list(groups.groups) == list(range(groups.ngroups))
        found.append(" ".join(groups.agg("=".join)))
    return found


def direct(table, **options):
    reading = read_answers(table, ReadOptions(**options))
    answers, own = reading.answers, reading.answers.anchoring
    assert len(answers) == 4
    assert not [note for note in reading.notes if note.startswith(("Left out", "Columns not"))]
    return set(zip(answers.users[own.user], answers.items[own.item], own.above, strict=True))


def test_dual_response_is_read_alike_from_every_layout():
    assert orders(long().assign(anchor=np.repeat(VERDICTS, 3))) == DUAL
    once = [text for verdict in VERDICTS for text in ("", verdict.title(), "")]
    assert orders(long().assign(Important=once)) == DUAL
    sentences = [verdict and f"{verdict} of these matter" for verdict in VERDICTS]
    assert orders(by_set().assign(anchor=sentences)) == DUAL
    answers, design = by_person()
    coded = answers.assign(MXD_1_anchor=[3, 1], MXD_2_anchor=[2, None])
    codes = {"1": "none", "2": "some", "3": "all"}
    assert orders(coded, design=design, outcomes=codes) == DUAL
    export = qualtrics(Q8=["All?", "{}", "All", "None"], Q9=["All?", "{}", "Some", ""])
    assert orders(export, columns={"anchor": "Q8,Q9"}) == DUAL


def test_some_is_placed_among_the_unmarked():
    choices = long().rename(columns={"best_worst": "chosen"}).assign(anchor="some")
    assert orders(choices.replace("worst", ""))[0] == "tea milk=soda=_"
    assert orders(long().replace("best", "").assign(anchor="some"))[0] == "milk=tea=_ soda"
    assert orders(long().query("best_worst != ''").assign(anchor="some"))[0] == "tea _ soda"


def test_direct_binary_is_read_alike_from_every_layout():
    rows = pd.DataFrame(sorted(DIRECT), columns=["user", "item", "anchor"])
    assert direct(pd.concat([long(), rows])) == DIRECT
    assert direct(long().merge(rows, how="outer")) == DIRECT  # tea is in two of ana's rows
    answers, design = by_person()
    wide = {"tea": ["yes", ""], "soda": ["no", ""], "milk": ["", "yes"]}
    columns = {f"anchor_{item}": cells for item, cells in wide.items()}
    assert direct(answers.assign(**columns), design=design) == DIRECT
    grid = {f"Q9_{at}": [f"Matters? - {item}", "{}", *wide[item]] for at, item in enumerate(wide)}
    assert direct(qualtrics(**grid), columns={"anchor": "Q9_*"}) == DIRECT

    numbers = {"tea": "1", "milk": "11", "soda": "2", "gin": "21"}
    coded = answers.replace(numbers).assign(Q5_r1=[1, None], Q5_r2=[2, None], Q5_r11=[None, 1])
    options = {"columns": {"anchor": "Q5_*"}, "outcomes": {"2": "below"}}
    found = direct(coded, design=design.replace(numbers), **options)
    assert found == {(user, numbers[item], above) for user, item, above in DIRECT}


def test_unclear_anchoring_answers_are_refused():
    answers, design = by_person()
    pairs = pd.DataFrame({"winner": ["a"], "loser": ["b"], "x": ["yes"]})
    cases = [
        ("row 2 .*'2', under 'anchor', is not known", by_set().assign(anchor=[1, 2, 3, 2]), {}),
        ("differs within one question", long().assign(anchor=["all", "none"] * 6), {}),
        ("both important and not", long().assign(anchor=np.repeat([1, 0, 1, 1], 3)), {}),
        ("not of which item", by_set().assign(anchor=[1, 0, 1, 1]), {}),
        ("2 sets, but 1 column", answers.assign(anchor="all"), {"design": design}),
        ("only best and worst", pairs, {"columns": {"anchor": "x"}}),
    ]
    for message, table, options in cases:
        with pytest.raises(druthers.InputError, match=message):
            read_answers(table, ReadOptions(**options))


def test_tick_boxes_are_asked_about_and_another_column_of_that_name_is_left_alone():
    ticked = long().assign(anchor=np.where(long()["item"] == "tea", "1", ""))
    with pytest.raises(druthers.InputError, match=r"--outcome =below.*--outcome =unasked"):
        read_answers(ticked)
    assert len(direct(ticked, outcomes={"": "unasked"})) == 2
    assert sum(above for *_, above in direct(ticked, outcomes={"": "below"})) == 2
    other = read_answers(long().assign(anchor="top left"))
    assert not other.answers.is_anchored
    assert "Columns not used: 'anchor'." in other.notes


@pytest.fixture(scope="module", params=["direct", "dual"])
def anchored(request):
    truth = study(60, 6, 5, anchor=request.param)
    return druthers.fit(truth.answers, threads=1), truth.answers


def test_the_anchor_is_no_item(anchored, tmp_path):
    model, answers = anchored
    items = sorted(set(answers["item"]))
    assert list(model.items) == sorted(model.ranking()["item"]) == items
    assert set(model.ask(all_users=True, alternatives=3)["item"]) <= set(items)
    assert set(model.ask(population=True, n=15)[["a", "b"]].stack()) == set(items)
    assert sorted(model.explain.reach(9)["item"]) == items
    assert sorted(set(model.explain.segment_rankings()["item"])) == items
    assert "300 answers, 60 people, 6 items" in str(model)
    assert model.evaluate(answers).hit_rate > 0.5


def test_the_anchor_survives_saving_and_updating(anchored, tmp_path):
    model, answers = anchored

    def leads(model, user=0):
        mean, _ = model._posterior.anchored.factored(user)
        return mean[1:] - mean[0]

    model.save(tmp_path / "m")
    loaded = druthers.load(tmp_path / "m")
    assert_frame_equal(loaded.ranking("u00"), model.ranking("u00"))
    assert leads(loaded) == pytest.approx(leads(model))
    model.save(tmp_path / "m", with_answers=False, overwrite=True)
    shared, whole = druthers.load(tmp_path / "m").ranking(), model.ranking()
    assert_frame_equal(shared.loc[:, :"utility_sd"], whole.loc[:, :"utility_sd"])
    assert shared["important"].to_numpy() == pytest.approx(whole["important"], abs=8)

    again = answers.query("user == 'u00'").assign(user="z")
    for refit in (False, True):
        updated = loaded.update(again.replace("item5", "new" if refit else "item5"), refit=refit)
        assert leads(updated, 60)[:5] == pytest.approx(leads(model)[:5], abs=0.5)
    assert leads(model.without(["u00"]), 0) == pytest.approx(leads(model, 1), abs=0.3)


def test_a_first_anchor_is_refitted_and_another_method_takes_one(anchored, tmp_path):
    answers = anchored[1]
    plain = druthers.fit(answers.dropna(subset="question").drop(columns="anchor"), max_passes=99)
    updated = plain.update(answers.query("user == 'u00'").assign(user="z"))
    assert updated._posterior.anchored is not None
    (pooled := druthers.fit(answers, method="pooled")).save(tmp_path / "m")
    assert_frame_equal(druthers.load(tmp_path / "m").ranking(), pooled.ranking())
    assert pooled.ranking()["item"].iloc[[0, -1]].tolist() == ["item0", "item5"]
