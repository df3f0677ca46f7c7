"""Data that is known to break ranking software, from the file to the result."""

import csv
import io
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import druthers
from druthers.cli import main


def wins(*rows):
    return pd.DataFrame(rows, columns=["user", "winner", "loser"])


def ranked(answers, **options):
    table = druthers.fit(answers, threads=1).ranking(**options).set_index("item")
    assert np.isfinite(table.to_numpy(float)).all()
    return table


@pytest.mark.parametrize("people", [1, 12])
def test_an_unbeaten_item_is_first_with_a_wide_interval(people):
    rest = [
        (n % people, *pair[:: 1 if n % 3 else -1]) for n in range(12) for pair in ("BC", "CD", "BD")
    ]
    table = ranked(wins(*rest, *[(n % people, "A", "BCD"[n % 3]) for n in range(12)]))
    assert table.index[0] == "A"
    assert table.score["A"] < 99.9
    assert table.score_high["A"] - table.score_low["A"] > 10


@pytest.mark.parametrize("rows", [[(1, "B", "A")], [(1, "B", "A"), (2, "B", "A"), (3, "A", "B")]])
def test_one_answer_or_two_items_give_a_ranking(rows):
    table = ranked(wins(*rows))
    assert list(table.index) == ["B", "A"]
    assert table.score_low["B"] < 50 < table.score["B"]


def test_groups_that_never_met_are_listed_and_far_from_settled():
    rows = [(n, *pair[:: 1 if n % 4 else -1]) for n in range(100) for pair in ("AB", "CD")]
    with pytest.warns(druthers.DruthersWarning, match=r"\['A', 'B'\]; \['C', 'D'\]"):
        table = ranked(wins(*rows), anchor="A")
    assert table.utility_sd["C"] > 1.8 * table.utility_sd["B"]
    assert table.utility_low["C"] < 0 < table.utility_high["C"]


@pytest.mark.parametrize("people", [1, 50])
def test_one_upset_after_thousands_changes_little(people):
    rows = [(n % people, *pair) for n in range(5000) for pair in ("AB", "BC", "AC")]
    before, after = ranked(wins(*rows)), ranked(wins(*rows, (0, "C", "A")))
    assert list(after.index) == list("ABC")
    assert (after.score - before.score).abs().max() < 2


def test_twenty_people_outvote_one_who_repeats():
    table = ranked(wins(*[("keen", "A", "B")] * 1000, *[(n, "B", "A") for n in range(20)]))
    assert table.score_low["B"] > 50


@pytest.mark.parametrize("pairs", [("AB", "BA"), ("AB", "BC", "CA")])
def test_contradictions_and_cycles_all_count(pairs):
    table = ranked(wins(*[("u", *pair) for pair in pairs]))
    assert table.score.to_numpy() == pytest.approx(50, abs=0.1)
    assert (table.answers == 2).all()


def test_rows_that_say_nothing_are_left_out_counted_and_said(tmp_path):
    path = tmp_path / "answers.csv"
    path.write_text("user,a,b,outcome\n1,A,B,a\n1,A,A,a\n2,A,B,\n2,B,A,skip\n2,B,A,b\n")
    model = druthers.fit(path)
    assert str(model).startswith("2 answers")
    for row in (3, 4, 5):
        assert any(f"(row {row})" in note for note in model.notes), model.notes


def test_an_unknown_outcome_is_named():
    answers = pd.DataFrame({"a": ["A", "B"], "b": ["B", "A"], "outcome": ["a", "dunno"]})
    with pytest.raises(druthers.InputError, match="dunno"):
        druthers.fit(answers)


@pytest.mark.parametrize("method", ["gpvu", "vu", "collab-gp"])
def test_more_factors_than_items(method):
    answers = wins(*[(n, *pair) for n in range(6) for pair in ("AB", "BC", "AC")], (0, "B", "A"))
    model = druthers.fit(answers, method=method, settings={"factors": 10}, threads=1)
    assert list(model.ranking().item) == list("ABC")


@pytest.mark.parametrize("kind", ["ties", "best-worst"])
def test_shuffled_rows_and_new_labels_change_nothing(kind):
    answers = druthers.simulate(40, 6, 10, 3, kind=kind).answers
    items = {f"item{n}": f"thing{5 - n}" for n in range(6)}
    other = answers.sample(frac=1, random_state=0).replace(items)
    other["user"] = other.user.str[::-1]
    first, second = ranked(answers).rename(index=items), ranked(other)
    for column in ("score", "score_low", "score_high"):
        assert (first[column] - second[column]).abs().max() < 0.5


def test_a_ranking_of_ten_is_one_answer_not_forty_five():
    items = list("ABCDEFGHIJ")
    orders = [np.random.default_rng(n).normal(np.arange(10), 3).argsort() for n in range(8)]
    rows = [(n, items[i], place + 1) for n in range(8) for place, i in enumerate(orders[n])]
    whole = ranked(pd.DataFrame(rows, columns=["question", "item", "rank"]))
    pairs = [("", items[i], items[j]) for order in orders for i, j in combinations(order, 2)]
    broken = ranked(wins(*pairs))
    assert (whole.answers == 8).all()
    width = lambda table: (table.score_high - table.score_low).mean()  # noqa: E731
    assert width(whole) > 1.2 * width(broken)


@pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")
def test_memory_is_linear_in_items():
    def peak(items):
        item = np.arange(0, items, 2)
        answers = pd.DataFrame({"user": item % 997, "winner": item, "loser": item + 1})
        tracemalloc.start()
        try:
            assert len(druthers.fit(answers, max_passes=6, threads=1).ranking()) == items
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # A matrix of items by items would grow a hundredfold, to 7 GB.
    small, large = peak(3000), peak(30_000)
    assert large < min(15 * small, 1.5e9)


def test_formulas_and_markup_stay_text_and_read_back(tmp_path, capsys):
    labels = ["=1+1", "[bold]x[/bold]", "<b>y</b>"]
    answers = wins(*[(n, *pair) for n in range(3) for pair in combinations(labels, 2)])
    answers.assign(topic="=cmd()").to_csv(tmp_path / "answers.csv", index=False)
    model = str(tmp_path / "model")

    def run(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(arguments)
        return capsys.readouterr().out

    shown = run("fit", str(tmp_path / "answers.csv"), "--by", "topic", "--out", model)
    assert all(label in shown for label in labels)
    written = run("rank", model, "--by", "topic", "--format", "csv")
    assert list(csv.reader(io.StringIO(written)))[1][:2] == ["'=cmd()", "'=1+1"]
    (tmp_path / "items.csv").write_text(written, "utf-8")
    again = druthers.fit(answers, item_features=tmp_path / "items.csv")
    assert sorted(again.items) == sorted(labels)
