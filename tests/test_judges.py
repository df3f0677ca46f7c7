"""A sort goes on only with the judge that began it, says how it read it, and takes it along."""

import operator
import os
import shlex
import signal
import subprocess
import sys
from dataclasses import asdict, make_dataclass
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pandas as pd
import pytest

import druthers
from druthers.cli import main
from druthers.sorting import calls
from druthers.sorting.identity import Identity, traits_of
from druthers.sorting.judges import Command

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs sh and process groups")


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sort(judge, budget=2, items="pqrs", **options):
    return druthers.sort(list(items), judge, budget=budget, answers="answers.csv", **options)


def earlier(a, b, sign=1):
    return (a < b) == (sign > 0)


class Counting:
    def __init__(self, sign):
        self.sign, self.asked = sign, []

    def __call__(self, a, b):
        self.asked.append((a, b))
        self.last = a
        return earlier(a, b, self.sign)

    def method(self, a, b):
        return self(a, b)


def in_a_script(text):
    exec(text, names := {})
    return names["judge"]


def of_table(table):
    return lambda a, b: table[a] > table[b]


def by(key):
    return lambda a, b: "a" if key(a) > key(b) else "b"


def passing_on(settings, how):
    return lambda a, b: how(settings)


def inheriting(sign):
    class Base:
        @property
        def sign(self):
            return sign

        def __call__(self, a, b):
            return self.sign

    class Derived(Base):
        def __call__(self, a, b):
            return super().__call__(a, b)

    return Derived()


Score = make_dataclass("Score", ["value"])
Score.__module__ = __name__

JUDGES = {
    "built-in method": lambda sign: by({"p": sign, "q": 0}.get),
    "getter": lambda sign: by(operator.itemgetter(min(sign, 0))),
    "items named as replies": lambda sign: (
        lambda a, b, scores={"a": 1, "p": sign, "q": 0}: "a" if scores[a] > scores[b] else "b"
    ),
    "unpacked": lambda sign: (
        lambda a, b, how={"model": "m", "sign": sign}: how["model"] and dict(**how)
    ),
    "dataclass": lambda sign: passing_on(Score(sign), asdict),
    "namespace": lambda sign: passing_on(SimpleNamespace(sign=sign), str),
    "objects in a table": lambda sign: passing_on([Score(sign)], str),
    "functions in a table": lambda sign: passing_on([lambda: sign], len),
    "inherited property": inheriting,
    "wrapped by a library": lambda sign: Mock(side_effect=lambda a, b: earlier(a, b, sign)),
    "code": lambda sign: (lambda a, b: a < b) if sign > 0 else (lambda a, b: a > b),
    "closure": lambda sign: lambda a, b: earlier(a, b, sign),
    "default": lambda sign: lambda a, b, sign=sign: earlier(a, b, sign),
    "partial": lambda sign: partial(earlier, sign=sign),
    "cached": lambda sign: lru_cache(lambda a, b: earlier(a, b, sign)),
    "object": Counting,
    "method": lambda sign: Counting(sign).method,
    "dict": lambda sign: of_table({"p": sign, "q": 0}),
    "series": lambda sign: of_table(pd.Series({"p": sign, "q": 0})),
    "prompt": lambda sign: in_a_script(
        f"PROMPT, calls = 'Is it {sign}?', 0\n"
        "def ask():\n global calls\n calls += 1\n return PROMPT\n"
        "def judge(a, b): return ask()"
    ),
}


@pytest.mark.parametrize("make", JUDGES.values(), ids=JUDGES)
def test_a_function_is_known_by_what_decides_its_replies_and_not_by_its_state(make):
    identity = Identity(partial(traits_of, used := make(1)))
    used("p", "q")
    mark = identity.mark_of_answer()
    used("q", "p")
    judges = used, make(1), make(-1)
    found = [Identity(partial(traits_of, judge)).matches(mark, True) for judge in judges]
    assert found == [True, True, False]


def test_settings_that_a_judge_does_not_read_are_no_part_of_it():
    def marked(model, budget):
        arguments, options = SimpleNamespace(model=model, budget=budget), {"n": 1, "top": budget}
        identity = Identity(partial(traits_of, lambda a, b: arguments.model * options["n"]))
        return identity.mark_of_answer()

    assert marked("small", 10) == marked("small", 20) != marked("large", 10)


def test_another_judge_is_refused_and_the_remedy_works():
    sort(Counting(1))
    before = Path("answers.csv").read_bytes()
    for other in (Counting(-1), None):
        with pytest.raises(druthers.InputError, match=r"another judge.*same_judge=True"):
            sort(other)
    assert Path("answers.csv").read_bytes() == before
    sort(earlier, 3, same_judge=True)
    assert "4 answers, 3 of them from before" in " ".join(sort(earlier, 4).notes)


def test_a_judges_table_may_grow_with_the_items():
    sort(of_table({"p": 1, "q": 2, "r": 3}), items="pqr")
    with pytest.warns(druthers.DruthersWarning, match="list of items"):
        sort(of_table({"p": 1, "q": 2, "r": 3, "s": 4}), 3)


def test_a_file_with_no_record_of_its_judge_opens_whole():
    Path("answers.csv").write_text(  # as release 0.1.0 wrote it
        "a,b,outcome,chance_of_a,fingerprint,answered_at\n"
        "p,q,a,,1897e219-a02b857c-8824bd4f,2027-01-02T12:11:43+00:00\n"
        "r,s,a,,b29e2a92-0a224df7-8824bd4f,2027-01-02T12:11:43+00:00\n"
    )
    with pytest.warns(druthers.DruthersWarning, match="does not record its judge"):
        assert "3 answers, 2 of them from before" in " ".join(sort(earlier, 3).notes)
    with pytest.raises(druthers.InputError, match="another judge"):
        sort(Counting(-1), 4)


@posix
def test_a_command_is_known_by_its_words_and_scripts_but_not_by_its_log(capsys):
    Path("items.csv").write_text("item\np\nq\nr\n")
    Path("judge.sh").write_text('echo >> "$1"; echo 0')

    def run(judge, *more):
        with pytest.raises(SystemExit) as ended:
            main(["sort", "items.csv", "--answers", "a.csv", "--judge", judge, "--budget=2", *more])
        return ended.value.code

    assert run("sh judge.sh log") == 0
    assert capsys.readouterr().err.count("The judge's first reply, '0'") == 1
    assert [run("sh ./judge.sh log"), run("sh judge.sh log --fast")] == [0, 1]
    Path("judge.sh").write_text("echo 1")
    assert [run("sh judge.sh log"), run("sh judge.sh log", "--same-judge")] == [1, 0]


@pytest.mark.parametrize("words", [["-m", "judge"], ["-c", "run judge.py"], ["@judge.py"]])
def test_a_script_is_found_in_a_module_or_a_shells_words(words):
    Path("judge.py").write_text("print('a')")
    before = (judge := Command([sys.executable, *words], [], 1)).traits()
    Path("judge.py").write_text("print('b')")
    assert judge.traits() != before


@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        ("B.", "{b!r} beat {a!r}"),
        (1, "{a!r} beat {b!r}"),
        (0.2, "{a!r} beats {b!r} with a chance of 0.2"),
    ],
)
def test_the_first_reply_is_told_in_words_before_the_next_call(reply, meaning, caplog):
    asked = []
    model = sort(lambda a, b: asked.append({"a": a, "b": b, "log": caplog.text}) or reply)
    words = f"was read as: {meaning.format(**asked[0])}."
    assert words in asked[1]["log"]
    assert any(note.endswith(words) and repr(str(reply)) in note for note in model.notes)


def with_a_child(then):
    """A command that starts a child, and a pipe that ends only once both have."""
    os.mkfifo("alive")
    pipe = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(pipe, True)
    return ["sh", "-c", f"exec 3>alive; (sleep 20; echo late >&3) >&- 2>&- & {then}"], pipe


@posix
def test_a_hangup_ends_the_judge_and_its_children(monkeypatch):
    monkeypatch.setattr(calls, "_SECONDS_AFTER_HANGUP", 0.0)
    judge, pipe = with_a_child("kill -HUP $PPID; wait")
    usual = signal.signal(signal.SIGHUP, lambda *_: None)  # which nohup would have ignored
    try:
        with pytest.raises(SystemExit, match="129"):
            sort(judge)
    finally:
        signal.signal(signal.SIGHUP, usual)
    assert os.read(pipe, 9) == b""


@posix
def test_what_a_finished_call_left_running_ends_with_the_sort():
    words, pipe = with_a_child("echo a")
    judge = Command(words, [{"item": "p"}, {"item": "q"}], 60)
    assert judge(0, 1) == "a"
    judge.close()
    assert os.read(pipe, 9) == b""


@posix
def test_a_sort_that_is_killed_takes_its_judge_along():
    words, pipe = with_a_child("read question; sleep 0.2; kill -KILL $PPID; wait")
    program = (
        "from druthers.sorting.judges import Command\n"
        f"Command({shlex.join(words)!r}, [{{'item': 'p'}}], 60)(0, 0)"
    )
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == -9
    assert os.read(pipe, 9) == b""
