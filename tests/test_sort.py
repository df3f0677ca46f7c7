"""Sorting with a judge, checked against known orders."""

import asyncio
import io
import json
import os
import shlex
import signal
import subprocess
import sys
import threading
from collections import Counter
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.special import ndtr
from scipy.stats import spearmanr

import druthers
from druthers.analysis.questions.sorter import Sorter
from druthers.cli import main
from druthers.cli.sort import EXAMPLES
from druthers.core.answers import Pairs
from druthers.core.likelihoods import Likelihood
from druthers.sorting import calls
from druthers.sorting.answers_file import answers_file

pytestmark = pytest.mark.filterwarnings("ignore::druthers.DruthersWarning")


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(calls, "_PAUSES", (0.0,))


def larger(a, b):
    return "a" if int(a) > int(b) else "b"


class Noisy:
    def __init__(self, items, seed=0, bias=0.0, chances=False):
        self.random, self.bias, self.chances = np.random.default_rng(seed), bias, chances
        self.truth, self.asked = self.random.normal(0.0, 2.0, items), []

    def __call__(self, a, b):
        self.asked.append((a, b))
        lead = self.truth[a] - self.truth[b] + self.bias + self.random.normal()
        return ndtr(lead) if self.chances else "a" if lead > 0 else "b"

    def correlation(self, model):
        return -spearmanr(self.truth[order(model)], range(len(self.truth))).statistic


def order(model):
    return model.ranking()["item"].astype(int).tolist()


def saved(path="answers.csv"):
    return pd.read_csv(path)


def script(tmp_path, body):
    path = tmp_path / "judge.py"
    path.write_text(f"import json, os, sys, time\npair = json.load(sys.stdin)\n{body}\n")
    return [sys.executable, "-S", str(path)]


@pytest.mark.parametrize("size", [2, 3, 7, 16])
def test_a_judge_who_is_never_wrong_gives_the_exact_order(size):
    model = druthers.sort(range(size), larger, answers="answers.csv")
    assert order(model) == list(range(size))[::-1]
    assert not saved().duplicated(["a", "b"]).any()
    assert model.stopped == "sure" or size < 7


def test_the_top_takes_fewer_calls_than_the_order():
    whole = druthers.sort(range(24), larger, answers="whole.csv")
    top = druthers.sort(range(24), larger, top=3, answers="top.csv")
    assert (whole.stopped, top.stopped) == ("sure", "sure")
    assert set(order(top)[:3]) == {21, 22, 23}
    assert len(saved("top.csv")) < 0.7 * len(saved("whole.csv"))
    assert "the top 3 is sure" in " ".join(top.notes)
    assert "never contradicted itself" in " ".join(whole.notes)


@pytest.mark.parametrize("column", ["hint", "vector"])
def test_a_feature_that_hides_the_best_item_does_not_make_another_sure(column):
    hint = np.r_[np.arange(15.0), 2.0]
    table = pd.DataFrame({"item": range(16), column: hint})
    options = {}
    if column == "vector":
        table[column], options = list(np.outer(hint - 7, [1.0, -1.0])), {"vector": column}
    model = druthers.sort(table, larger, top=1, **options)
    assert (model.stopped, order(model)[0]) == ("sure", 15)


def test_a_goal_is_not_sure_while_the_returned_ranking_denies_it():
    """Odd items are alike, and beat even ones. But 0 has beaten every odd one."""
    random = np.random.default_rng(0)
    a, b = 1 + random.random((4000, 39)).argsort()[:, :2].T
    votes = pd.DataFrame({"a": a, "b": b, "outcome": a % 2 - b % 2 > random.normal(size=4000) / 2})
    odd = range(1, 40, 2)
    votes = pd.concat([votes, pd.DataFrame({"a": 0, "b": odd, "outcome": True})])
    votes["outcome"] = np.where(votes.outcome, "a", "b")
    votes.assign(chance_of_a="", fingerprint="", answered_at="").to_csv("answers.csv", index=False)
    table = pd.DataFrame({"item": range(40), "hint": np.arange(40) % 2})
    options = {"judge": larger, "top": 1, "budget": len(votes), "answers": "answers.csv"}
    plain, guided = druthers.sort(range(40), **options), druthers.sort(table, **options)
    assert (plain.stopped, order(plain)[0]) == ("sure", 0)
    assert guided.stopped == "budget"
    assert order(guided)[0] != 0


def test_uncertain_items_with_no_rival_do_not_use_up_the_calls():
    mean, deviation = np.r_[100.0 * np.arange(1, 9), np.zeros(22)], np.r_[[5.0] * 8, [0.5] * 22]
    population = SimpleNamespace(mean=mean, mean_root=np.diag(deviation))
    sorter = Sorter(30, None, False, 0, np.random.default_rng(0))
    fit = SimpleNamespace(population=population, likelihood=Likelihood())
    sorter.refresh(fit, Pairs.of(0, [0], [1], [-1], 1, False))
    sorter.is_flawless = True
    sorter.next_pair()  # finds that they have none
    assert min(sorter.next_pair()) >= 8


def test_a_biased_judge_is_measured_and_sees_each_item_on_both_sides():
    judge = Noisy(30, bias=1.0)
    model = druthers.sort(range(30), judge, budget=250)
    assert (model.stopped, len(judge.asked)) == ("budget", 250)
    assert judge.correlation(model) > 0.9
    side = model.effects(level=0.99).set_index("kind").loc["side"]
    assert 0.3 < side.low < 1.0 < side.high
    firsts, seconds = (Counter(side) for side in zip(*judge.asked, strict=True))
    assert min(min(firsts[item], seconds[item]) for item in range(30)) >= 1
    imbalance = np.mean([abs(firsts[item] - seconds[item]) for item in range(30)])
    assert imbalance < 2.7  # coins give 3.2


def test_a_search_for_the_top_still_shows_each_item_on_both_sides():
    judge = Noisy(31, bias=1.0)
    druthers.sort(range(31), judge, top=2, budget=62)
    assert [len(set(side)) for side in zip(*judge.asked, strict=True)] == [31, 31]


def test_embeddings_rank_items_that_the_judge_never_saw():
    judge = Noisy(120)
    vectors = judge.truth[:, None] * [1.0, -1.0, 0.5] + judge.random.normal(size=(120, 3))
    table = pd.DataFrame({"item": range(120), "v": list(vectors)})
    model = druthers.sort(table, judge, vector="v", budget=40)
    unseen = [item for item in order(model) if item not in np.ravel(judge.asked)]
    assert spearmanr(judge.truth[unseen], range(len(unseen))).statistic < -0.7


def test_a_list_of_texts_is_embedded():
    texts = ["A cat.", "A kitten.", "Income tax.", "A tax return."]
    model = druthers.sort(texts, lambda a, b: "tax" in b, text="item", budget=4)
    new = pd.DataFrame({"item": ["Two cats.", "Higher taxes."]})
    assert "Two cats." in model.ranking(item_features=new)["item"].tolist()


def test_pictures_are_found_beside_the_list(tmp_path):
    (tmp_path / "shots").mkdir()
    for colour in ("red", "blue"):
        Image.new("RGB", (40, 40), colour).save(tmp_path / "shots" / f"{colour}.png")
    (tmp_path / "shots" / "items.csv").write_text("item\nred.png\nblue.png\n")
    (pictures,) = druthers.start("shots/items.csv", picture="item")._record.embeddings
    assert pictures.has_vector.all()


def test_chances_tell_more_than_picks_and_fit_reads_them():
    plain, fine = Noisy(40), Noisy(40, chances=True)
    picks = druthers.sort(range(40), plain, budget=100)
    chances = druthers.sort(range(40), fine, budget=100, answers="answers.csv")
    assert fine.correlation(chances) > plain.correlation(picks)
    assert order(druthers.fit("answers.csv")) == order(chances)


@pytest.mark.parametrize("reply", ["a", "tie", 0.5, 0.9])
def test_a_judge_that_always_says_the_same_is_never_sure(reply):
    with pytest.warns(druthers.DruthersWarning, match="same"):
        model = druthers.sort(range(6), lambda a, b: reply, top=1, budget=24)
    assert model.stopped == "budget"


def test_a_judge_that_always_says_the_same_is_stopped_early():
    with pytest.raises(druthers.JudgeError, match="same reply, 'b', to all 50"):
        druthers.sort(range(80), lambda a, b: "b", answers="answers.csv")
    assert len(saved()) == 50


def test_the_pairs_run_out_unless_they_may_repeat():
    model = druthers.sort(range(3), lambda a, b: "tie", budget=20, answers="answers.csv")
    assert (model.stopped, len(saved())) == ("exhausted", 6)
    druthers.sort(range(3), lambda a, b: "tie", budget=9, answers="answers.csv", repeats=True)
    assert len(saved()) == 9


def test_each_answer_is_synced_before_the_next_question(monkeypatch):
    synced, seen, fsync = [], [], os.fsync
    monkeypatch.setattr(os, "fsync", lambda file: (fsync(file), synced.append(len(saved()))))
    judge = lambda a, b: seen.append(synced[-1]) or larger(a, b)  # noqa: E731
    druthers.sort(range(8), judge, budget=6, answers="answers.csv")
    assert seen == list(range(6))


@pytest.mark.parametrize("is_async", [False, True])
def test_several_calls_are_under_way_at_once(is_async):
    threads, tasks = threading.Barrier(4), asyncio.Barrier(4)

    def plain(a, b):
        threads.wait(30)
        return larger(a, b)

    async def awaited(a, b):
        await tasks.wait()
        return larger(a, b)

    judge = awaited if is_async else plain
    druthers.sort(range(12), judge, budget=12, concurrency=4, retries=0, answers="answers.csv")
    assert len(saved().drop_duplicates(["a", "b"])) == 12


def test_an_async_judge_works_inside_a_running_loop_and_is_timed():
    async def judge(a, b):
        await asyncio.sleep(60)

    async def notebook():
        druthers.sort(range(5), judge, timeout=0.01, retries=0)

    with pytest.raises(druthers.JudgeError, match=r"no reply in 0\.01 s"):
        asyncio.run(notebook())


@pytest.mark.parametrize("reply", ["Both are fine", None, 1.5, -1, float("nan"), ["a"], ""])
def test_nonsense_is_retried_and_then_reported(reply):
    asked = []
    with pytest.raises(druthers.JudgeError, match=r"3 pairs in a row.*replied"):
        druthers.sort(range(9), lambda *pair: asked.append(pair) or reply, retries=2)
    assert list(Counter(asked).values()) == [3, 3, 3]


def test_a_failure_that_passes_costs_no_answer():
    tries = Counter()

    def judge(a, b):
        tries[a, b] += 1
        if tries[a, b] == 1:
            raise ConnectionError
        return f" **{larger(a, b).upper()}**.\n"

    model = druthers.sort(range(8), judge, budget=10, answers="answers.csv")
    assert len(saved()) == 10
    assert "10 calls to the judge gave no answer." in model.notes


def test_an_item_that_the_judge_refuses_does_not_hold_up_the_rest():
    with pytest.warns(druthers.DruthersWarning, match="Stopped asking about '4'"):
        model = druthers.sort(range(9), lambda a, b: "no" if 4 in (a, b) else larger(a, b))
    assert [item for item in order(model) if item != 4] == [8, 7, 6, 5, 3, 2, 1, 0]


def test_an_interrupt_keeps_the_call_under_way_and_the_sort_goes_on():
    asked = []

    def judge(a, b):
        asked.append((a, b))
        if len(asked) == 5:
            signal.raise_signal(signal.SIGINT)
        return larger(a, b)

    with pytest.raises(KeyboardInterrupt):
        druthers.sort(range(10), judge, budget=14, answers="answers.csv")
    assert len(saved()) == 5
    for _ in range(2):
        model = druthers.sort(range(10), judge, budget=14, answers="answers.csv")
        assert len(set(asked)) == len(asked) == len(saved()) == 14
    assert "14 of them from before" in " ".join(model.notes)


def test_a_file_torn_anywhere_keeps_its_whole_rows(tmp_path):
    path, rows = tmp_path / "answers.csv", [{"item": 'x,\n"y"'}, {"item": "=é"}]
    with answers_file(path, rows) as file:
        file.add(0, 1, "a")
        first = path.stat().st_size
        file.add(1, 0, 0.125)
    whole, expected = path.read_bytes(), [(0, 1, 1.0), (1, 0, 0.125)]
    for size in [0, 9, *range(first, len(whole), 3)]:
        path.write_bytes(whole[:size])
        with answers_file(path, rows) as file:
            earlier = file.earlier
            file.add(0, 1, "tie")
        assert earlier == expected[: len(earlier)]
        assert len(earlier) >= (size >= first)
        with answers_file(path, rows) as file:
            assert file.earlier == [*earlier, (0, 1, 0.5)]


def test_two_sorts_on_one_file_pay_once():
    judge = Noisy(8)
    options = {"budget": 10, "answers": "answers.csv"}
    other = threading.Thread(target=druthers.sort, args=(range(8), judge), kwargs=options)
    other.start()
    druthers.sort(range(8), judge, **options)
    other.join()
    assert len(judge.asked) == len(saved()) == 10


def test_an_edited_list_is_noticed():
    table = pd.DataFrame({"item": range(4), "text": list("wxyz")})
    options = {"judge": larger, "answers": "answers.csv"}
    druthers.sort(table, budget=4, **options)
    with pytest.raises(druthers.InputError, match="'2' has changed"):
        druthers.sort(table.replace({"y": "other"}), **options)
    with pytest.raises(druthers.InputError, match="'3' is not among the items"):
        druthers.sort(table[:3], **options)
    longer = pd.concat([table[::-1], pd.DataFrame({"item": [9], "text": ["v"]})])
    with pytest.warns(druthers.DruthersWarning, match="list of items"):
        druthers.sort(longer, budget=5, **options)
    assert 9 in saved().iloc[-1][["a", "b"]].tolist()


def test_another_file_is_never_added_to(tmp_path):
    (tmp_path / "votes.csv").write_text("a,b,outcome\n1,2,a\n")
    with pytest.raises(druthers.InputError, match="not a file of answers from sort"):
        druthers.sort(range(3), larger, answers="votes.csv")
    assert (tmp_path / "votes.csv").read_text() == "a,b,outcome\n1,2,a\n"


def test_a_command_gets_text_as_data(tmp_path):
    texts = ["$(touch made)", "x; touch made", 'say "é"\nagain', "=1+1", "a", "NA"]
    judge = script(
        tmp_path,
        "print(json.dumps(pair), file=open('seen', 'a'))\n"
        "print('a' if len(pair['a']) > len(pair['b']) else 'b')",
    )
    for budget in (3, 4):
        model = druthers.sort(texts, judge, budget=budget, answers="answers.csv")
    seen = [json.loads(line) for line in (tmp_path / "seen").read_text().splitlines()]
    assert {pair[side] for pair in seen for side in "ab"} == set(texts) == set(model.items)
    assert len(seen) == 4
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("sys.exit('no key')", "status 1: 'no key'"),
        ("time.sleep(60)", "no reply"),
        ("while True: print('a' * 999)", "printed more than"),
    ],
)
def test_a_command_that_fails_is_reported(tmp_path, body, cause):
    timeout = 0.1 if "sleep" in body else 60
    with pytest.raises(druthers.JudgeError, match=cause):
        druthers.sort(range(6), script(tmp_path, body), retries=0, timeout=timeout)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"judge": "no-such-judge"}, "no program"),
        ({"judge": f"{sys.executable} x.py | head"}, "without a shell"),
        ({"judge": 3}, "function or a command"),
        ({"judge": None, "concurrency": 2}, "one question at a time"),
        ({"top": 4}, "less than the 4 items"),
        ({"budget": 0}, "budget"),
        ({"timeout": 0}, "timeout"),
        ({"concurrency": 257}, "256"),
    ],
)
def test_bad_options_are_refused_before_any_file_is_made(options, cause, tmp_path):
    with pytest.raises(druthers.InputError, match=cause):
        druthers.sort(range(4), **{"judge": larger, "answers": "answers.csv", **options})
    assert not list(tmp_path.iterdir())


def command(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    done = capsys.readouterr()
    assert stop.value.code == 0, done.err
    return done


def test_a_person_answers_at_the_terminal(tmp_path, monkeypatch, capsys):
    (tmp_path / "items.csv").write_text("item\ntea\ncof\x1b[2Jfee\ncocoa\nmilk\n")
    typed = iter(["A", "what?", "1", "s", "t", "b", "q"])
    monkeypatch.setattr("builtins.input", lambda: next(typed))
    done = command(["sort", "items.csv", "--answers", "answers.csv", "--format", "json"], capsys)
    assert saved().outcome.tolist() == ["a", "tie", "b"]
    assert len(json.loads(done.out)) == 4
    assert "you ended it" in done.err
    assert "\x1b" not in done.err


def test_an_item_that_is_skipped_twice_is_not_shown_again(monkeypatch, capsys):
    monkeypatch.setattr("builtins.input", lambda: "s" if "eel" in capsys.readouterr().err else "t")
    with pytest.warns(druthers.DruthersWarning, match="Stopped asking about 'eel',"):
        druthers.sort(["eel", "egg", "tuna", "crab", "roe"], budget=10)


def test_the_examples_in_the_help_run(tmp_path, monkeypatch, capsys):
    (tmp_path / "items.csv").write_text("item\n1\n2\n3\n4\n5\n")
    judge = shlex.join(script(tmp_path, "print('a' if pair['a'] > pair['b'] else 'b')"))
    monkeypatch.setattr(sys, "stdin", io.StringIO("a\nb\n"))
    for example in EXAMPLES:
        words = [judge if word == "python judge.py" else word for word in shlex.split(example)]
        done = command(words, capsys)
        assert len(saved(words[-1])) >= 2
        assert "--judge" not in words or done.out.splitlines()[2].split()[:2] == ["1", "5"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_same_command_goes_on_after_a_kill(tmp_path, capsys):
    (tmp_path / "items.csv").write_text("item\n" + "\n".join("12345678"))
    judge = script(
        tmp_path,
        "print(file=open('calls', 'a'), flush=True)\n"
        "if os.path.getsize('calls') == 4: os.kill(os.getppid(), 9)\n"
        "print('a' if pair['a'] > pair['b'] else 'b')",
    )
    words = ["sort", "items.csv", "--judge", shlex.join(judge), "--budget", "9"]
    words += ["--answers", "answers.csv"]
    killed = subprocess.run([sys.executable, "-m", "druthers", *words], check=False)
    assert (killed.returncode, len(saved())) == (-signal.SIGKILL, 3)
    assert "9 answers, 3 of them from before" in command(words, capsys).err
    assert (tmp_path / "calls").stat().st_size == 10
