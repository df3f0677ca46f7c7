"""Long work tells how far it has come."""

import io
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from rich.console import Console

import druthers
from druthers.analysis.evaluation import choices
from druthers.analysis.insight import persons
from druthers.api import recommend
from druthers.cli import terminal
from druthers.core.progress import filling, say, steps, watching


def shown(work):
    seen = []
    with watching(lambda what, share: seen.append((what, share))):
        work()
    return seen


def test_inner_work_moves_through_its_step_and_never_back():
    def work():
        for _ in steps("ab", "outer"):
            say("hidden")
            list(steps("wxyz", "first"))
            list(steps("wxyz", "second"))
        say("pass 1")

    eighths = [("outer", done / 8) for done in range(9)]
    assert list(dict.fromkeys(seen := shown(work))) == [*eighths, ("", None), ("pass 1", None)]
    assert seen[:-2] == sorted(seen[:-2])


def test_work_that_ends_early_or_is_in_another_thread_leaves_no_trace():
    def work():
        found = []
        for wanted in filling(found, 5, "questions", most=3):
            found += [wanted]
            if len(found) == 4:
                break
        assert found == [3, 3, 3, 2]
        with ThreadPoolExecutor(1) as pool:
            pool.submit(list, steps("ab", "elsewhere")).result()

    assert shown(work)[-2:] == [("questions", 0.6), ("", None)]


@pytest.fixture(scope="module")
def study():
    answers = druthers.simulate(users=12, items=8, answers=8, kind="choice", seed=1).answers
    return druthers.fit(answers), answers


CALLS = {
    "rank": ("people", lambda model, answers: model.ranking(all_users=True)),
    "evaluate": ("sets", lambda model, answers: model.evaluate(answers)),
    "predict": ("sets", lambda model, answers: model.predict(answers.drop(columns="chosen"))),
    "ask": ("questions", lambda model, answers: model.ask(n=6)),
    "ask for sets": ("questions", lambda model, answers: model.ask(n=6, alternatives=3)),
    "ask everyone": ("people", lambda model, answers: model.ask(all_users=True)),
    "recommend": ("people", lambda model, answers: model.explain.recommend(all_users=True)),
    "design": ("versions", lambda *_: druthers.design(list("abcdef"), 6, 3, 5)),
    "report": ("tables", lambda model, answers: model.report("report.xlsx")),
}


@pytest.mark.parametrize("call", CALLS)
def test_calls_count_their_work(call, study, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(persons, "_NUMBERS", 200)
    monkeypatch.setattr(choices, "_DRAWN_AT_ONCE", 40_000)
    monkeypatch.setattr(recommend, "_CELLS", 16)
    what, work = CALLS[call]
    shares = [share for told, share in shown(lambda: work(*study)) if told == what]
    assert shares == sorted(shares) and len(set(shares)) > 3 and shares[-1] == pytest.approx(1.0)


def test_a_terminal_shows_the_share(monkeypatch):
    console = Console(file=io.StringIO(), force_terminal=True, width=80, _environ={"NO_COLOR": "1"})
    monkeypatch.setattr(terminal, "_console", console)
    bars, start = [], terminal.Progress.start
    monkeypatch.setattr(terminal.Progress, "start", lambda bar: (bars.append(bar), start(bar)))
    with terminal.working("Ranking"):
        for _ in steps(range(4), "people"):
            bars[0].refresh()
        say("pass 2")
    assert re.search(r"75%.*Ranking: people.*Ranking: pass 2", console.file.getvalue(), re.DOTALL)
