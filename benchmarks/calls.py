"""Every public call beside its fit: at an ordinary size, and at ten times each dimension.

    python benchmarks/calls.py [--study NAME ...] [--call TEXT ...] [--size NAME ...] [--only HOW]

Each call or command runs on one thread, in a fork of the process that made the fit, so it finds
nothing cached, and does not pay for starting Python. A command stands beside `druthers fit`. Every
figure goes to stderr. It needs Linux.
"""

import argparse
import inspect
import json
import os
import pkgutil
import resource
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from functools import partial
from importlib import import_module
from io import StringIO
from pathlib import Path
from typing import NamedTuple

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np
import pandas as pd
from markdown import number, progress, table

import druthers
from druthers import cli
from druthers.api.explain import Explanation

LONGEST = 60  # seconds, after which a call is stopped
ORDINARY = "ordinary"

# Python, and after a bar the command, in which M is the model's file.
ANY = """
model.ranking() | rank M
model.effects()
model.predict(answers) | predict M answers.csv
model.evaluate(answers) | evaluate M answers.csv
model.ask(population=True, n=10) | ask M -n 10
model.save("copy.druthers")
druthers.load("model.druthers")
explain.progress() | explain M progress
"""
REFITS = """
model.update(few, repeats=True) | update M few.csv --repeats --out updated.druthers
model.report("page.html") | report M --out command.html
explain.answers() | explain M answers
"""
ITEMS = """
model.ranking(scale="elo")
model.posterior(items=model.items[:20])
model.draws(100)
model.chart()
explain.leaders() | explain M leaders
explain.head_to_head() | explain M head-to-head
explain.shares(model.items[:5])
explain.cycles() | explain M cycles
"""
PERSON = """
model.ranking("u7") | rank M --user u7
model.ask("u7") | ask M --user u7
"""
EVERYONE = """
model.ranking(all_users=True) | rank M --all-users
model.ask(all_users=True) | ask M --all-users
explain.recommend("u7") | explain M recommend --user u7
explain.recommend(all_users=True) | explain M recommend --all-users
"""
TASTES = """
model.without(["u7"])
model.write_results("results") | results M --out command
explain.segments() | explain M segments
explain.segment_counts() | explain M segment-counts
explain.memberships(3) | explain M memberships -n 3
explain.segment_rankings(3) | explain M segment-rankings -n 3
explain.raters() | explain M raters
explain.divisiveness() | explain M divisiveness
explain.axes() | explain M axes
explain.groups("region", user_features=users) | explain M groups --feature region --user-features users.csv
explain.reach() | explain M reach
explain.line_ups() | explain M line-ups
"""  # noqa: E501
MAXDIFF = """
model.ranking(scale="ratio") | rank M --scale ratio
model.ask("u7", alternatives=4) | ask M --user u7 --alternatives 4
model.report("page.html") | report M --out command.html
model.report("book.xlsx") | report M --out command.xlsx
explain.banner(user_features=users) | explain M banner --user-features users.csv
explain.respondents() | explain M respondents
"""
CONJOINT = """
model.ask(all_users=True)
explain.part_worths() | explain M part-worths
explain.part_worths(all_users=True) | explain M part-worths --all-users
explain.importance() | explain M importance
explain.importance(all_users=True)
explain.willingness_to_pay("price") | explain M willingness-to-pay --price price
explain.respondents() | explain M respondents
explain.segment_part_worths(3) | explain M segment-part-worths -n 3
explain.shares(scenario=market) | explain M shares --scenario market.csv
explain.shares(scenario=market, feature="region", user_features=users)
explain.price_curve(market, "price") | explain M price-curve --scenario market.csv --price price
explain.equal_share_prices(market, "price") | explain M equal-share-prices --scenario market.csv --price price
explain.best_products(market) | explain M best-products --scenario market.csv
explain.holdouts() | explain M holdouts
druthers.design(levels, questions, 3, 20) | design levels.csv --questions {questions} --alternatives 3 --versions 20
druthers.precision(design, people)
druthers.rehearse(design, people) | simulate --design design.csv --users {people} --out made.csv
"""  # noqa: E501
CONTEXTS = """
model.ranking(all_contexts=True) | rank M --all-contexts
model.ask(n=100, board="human", cost=dict.fromkeys(answers["source"], 1))
explain.contexts() | explain M contexts
explain.context_summary() | explain M context-summary
explain.judges() | explain M judges
"""
DATED = """
model.ranking(at=100) | rank M --at 100
explain.history() | explain M history
explain.history(["item7"]) | explain M history --item item7
explain.changes() | explain M changes
"""
PLANNING = """
druthers.design(list(model.items), 15, 5, versions) | design items.csv --questions 15 --alternatives 5 --versions {versions}
druthers.simulate(300, items, 20) | simulate --users 300 --items {items} --answers 20 --out made.csv
druthers.start(list(model.items)).ask(n=10)
druthers.sort(list(model.items), lambda a, b: "ab"[a > b])
druthers.compare(answers) | compare answers.csv
"""  # noqa: E501
BATCH = "model.ask(population=True, n=n) | ask M -n {n}"
#: These cost many fits, or a search, by their nature. Only Python runs them at ten times the size.
ASIDE = "report", "compare", "judges", "holdouts", "best", "reach", "line", "sort", "counts"
#: The survey has survey_load.py, and compiling has startup.py.
ELSEWHERE = {"serve", "export", "warm_up", "preference_kernel"}


def survey(kind):
    def make(people, items, answers):
        return {"answers": druthers.simulate(people, items, answers, kind=kind).answers}

    return make


def waves(**size):
    answers = survey("pairs")(**size)["answers"]
    return {"answers": answers.assign(wave=answers.index % 3), "options": {"context": "wave"}}


def games(items, answers, contexts=0, days=0, **_):
    """Nobody's votes, `answers` for each item. Items drift, and differ by context."""
    random, count = np.random.default_rng(0), items * answers
    a = random.integers(items, size=count)
    b = (a + random.integers(1, items, count)) % items
    context, day = (
        random.integers(contexts or 1, size=count),
        random.integers(days or 1, size=count),
    )
    worth, trend = random.standard_normal((2, items))
    own = 0.3 * random.standard_normal((contexts or 1, items))
    lead = worth[a] - worth[b] + own[context, a] - own[context, b]
    lead += (trend[a] - trend[b]) * day / (days or 1) + random.standard_normal(count)
    names = np.array([f"item{at}" for at in range(items)])
    votes = {"winner": names[np.where(lead > 0, a, b)], "loser": names[np.where(lead > 0, b, a)]}
    options = {"context": "source"} if contexts else {"time": "day"} if days else {}
    if contexts:
        votes["source"] = np.where(context, np.char.add("judge ", context.astype(str)), "human")
    if days:
        votes["day"] = day
    listed = pd.DataFrame({"item": names})
    return {"answers": pd.DataFrame(votes), "options": options, "items.csv": listed}


def conjoint(people, attributes, questions):
    levels = {f"feature {at}": list("xyz") for at in range(1, attributes)}
    levels["price"] = [10, 20, 30, 40]
    design = druthers.design(levels, questions, 3, 20, none=True, holdouts=2)
    answers = druthers.rehearse(design, people, decreasing=["price"]).answers
    rows = [(name, level) for name, own in levels.items() for level in own]
    return {
        "answers": answers,
        "options": {"decreasing": "price"},
        "design": design,
        "market": design[:4].drop(columns=["version", "question"]),
        "levels": pd.DataFrame(rows, columns=["attribute", "level"]),
    }


class Study(NamedTuple):
    make: Callable[..., dict]
    size: dict[str, int]
    calls: str


CROWD = {"people": 300, "items": 20}
STUDIES = {
    "pairs": Study(
        survey("pairs"), CROWD | {"answers": 20}, ANY + REFITS + ITEMS + PERSON + EVERYONE + TASTES
    ),
    "MaxDiff": Study(survey("best-worst"), CROWD | {"answers": 12}, ANY + PERSON + MAXDIFF),
    "ratings": Study(
        survey("ratings"), CROWD | {"items": 100, "answers": 8}, ANY + PERSON + EVERYONE
    ),
    "waves": Study(waves, CROWD | {"answers": 20}, ANY + PERSON + EVERYONE),
    "conjoint": Study(
        conjoint, {"people": 300, "attributes": 4, "questions": 10}, ANY + PERSON + CONJOINT
    ),
    "board": Study(games, {"items": 1000, "answers": 10}, ANY + REFITS + ITEMS),
    "batch": Study(partial(games, 1000, 10), {"n": 3000}, BATCH),
    "contexts": Study(games, {"items": 30, "answers": 200, "contexts": 4}, ANY + ITEMS + CONTEXTS),
    "dated": Study(games, {"items": 100, "answers": 25, "days": 200}, ANY + ITEMS + DATED),
    "planning": Study(partial(games, answers=100), {"items": 20, "versions": 30}, PLANNING),
}


def cost(run, call, names):
    """CPU seconds, and the megabytes that the call adds at its peak. NaN past a stated limit."""
    Path("cost").write_text("[NaN, NaN]")
    if not (child := os.fork()):
        try:
            signal.setitimer(signal.ITIMER_PROF, LONGEST)
            before, begun = resource.getrusage(resource.RUSAGE_SELF), time.process_time()
            run(call, names)
            added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before.ru_maxrss
            Path("cost").write_text(json.dumps([time.process_time() - begun, added / 1e3]))
        except druthers.InputError as refusal:
            progress(refusal)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    return (LONGEST, np.nan) if os.waitpid(child, 0)[1] else json.loads(Path("cost").read_text())


def python(call, names):
    eval(call, names)


def command(call, names):
    words = call.format(**names).replace(" M", " model.druthers").split()
    with (
        Path("printed").open("w") as printed,
        redirect_stdout(printed),
        redirect_stderr(said := StringIO()),
    ):
        try:
            cli.main(words)
        except SystemExit as end:
            if end.code:
                raise druthers.InputError(said.getvalue()) from None


def prepared(study, size):
    """What the calls may name. Its tables and the model are also written to files."""
    names = size | {"druthers": druthers, "options": {}} | study.make(**size)
    people = np.arange(size.get("people", 1))
    names["users"] = pd.DataFrame({"user": [f"u{at}" for at in people], "region": people % 4})
    names["few"] = names["answers"][:12]
    for name, value in names.items():
        if isinstance(value, pd.DataFrame):
            value.to_csv(Path(name).with_suffix(".csv"), index=False)
    model = druthers.fit(names["answers"], threads=1, **names["options"])
    model.save("model.druthers")
    return names | {"model": model, "explain": model.explain}


def measured(study, size, wanted, interfaces):
    """(interface, call, seconds, megabytes, the fit's seconds) for each call."""
    names = prepared(study, size)
    flags = "".join(f" --{name} {value}" for name, value in names["options"].items())
    fits = "druthers.fit(answers, threads=1, **options)", f"fit answers.csv --threads 1{flags}"
    lines = [line.split(" | ") for line in study.calls.splitlines() if line]
    for at, run in enumerate((python, command)):
        calls = [own[at] for own in lines if own[at:] and any(text in own[at] for text in wanted)]
        if run is command and size != study.size:
            calls = [call for call in calls if not any(word in call for word in ASIDE)]
        if run.__name__ in interfaces and calls:
            fit = cost(run, fits[at], names)
            yield run.__name__, fits[at], *fit, fit[0]
            for call in calls:
                yield run.__name__, call, *cost(run, call, names), fit[0]


def check_coverage():
    public = {*druthers.__all__, *dir(druthers.Model), *dir(Explanation)} - ELSEWHERE - {"fit"}
    text = "".join(study.calls for study in STUDIES.values())
    for name in sorted(public):
        found = (getattr(home, name, None) for home in (druthers, druthers.Model, Explanation))
        if name[0] != "_" and any(map(inspect.isfunction, found)) and f".{name}(" not in text:
            sys.exit(f"No study calls {name}.")


def summary(found):
    keys = ["study", "interface", "call"]
    found = found.merge(found[found["size"] == ORDINARY], "left", keys, suffixes=("", " before"))
    found["size"] = found["size"].where(found["size"] == ORDINARY, "more " + found["size"])
    found["fits"] = found["seconds"] / found["fit"]
    found["growth"] = found["seconds"] / found["seconds before"]
    long = found[found["seconds"] > 1.0]
    slow, steep = long["fits"] > 2.0, long["growth"] > 12.0
    # A fork takes some 20 MB to copy the pages that it touches.
    heavy = found["megabytes"] > 12.0 * found["megabytes before"].clip(20.0)
    print(
        f"Of {found['seconds'].count():,} timings, {len(long)} are over a second. Of those, "
        f"{slow.sum()} are over twice the fit, and {steep.sum()} over 12 times the ordinary. "
        f"Memory grew over 12 times in {heavy.sum()}.\n"
    )
    worst = long[(slow | steep) & (long["interface"] == "python")].sort_values("fits")[::-1]
    names = worst["call"].str.replace(r"^\w+\.|\((?!all_users).*", "", regex=True)
    worst = worst.assign(call="`" + names + "`").drop_duplicates("call")
    figures = worst[["seconds", "fits", "growth"]].map(lambda value: number(value, 1))
    rows = worst[["call", "study", "size"]].join(figures).to_numpy().tolist()
    print(table(["call", "study", "size", "CPU s", "fits", "times the ordinary"], rows, left=3))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--study", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--call", nargs="+", default=[""], help="calls that hold any such text")
    parser.add_argument("--size", nargs="+", help=f"{ORDINARY}, or dimensions to multiply")
    parser.add_argument("--only", choices=["python", "command"])
    options = parser.parse_args()
    check_coverage()
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    for package in ("api", "cli", "report"):  # so that no fork pays for an import
        for module in pkgutil.iter_modules([Path(druthers.__file__).parent / package]):
            import_module(f"druthers.{package}.{module.name}")
    druthers.warm_up()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        command("simulate --out answers.csv", {})
    rows, interfaces = [], [options.only] if options.only else ["python", "command"]
    for name in options.study:
        study = STUDIES[name]
        for grown in (own for own in (ORDINARY, *study.size) if own in (options.size or [own])):
            size = {key: value * (10 if key == grown else 1) for key, value in study.size.items()}
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                for *call, seconds, megabytes, fit in measured(
                    study, size, options.call, interfaces
                ):
                    rows.append([name, grown, *call, seconds, megabytes, fit])
                    cost = f"{seconds:6.2f} s {seconds / fit:6.1f} fits {megabytes:5.0f} MB"
                    progress(f"{name:9}{grown:11}{cost}  {call[1]}")
    columns = ["study", "size", "interface", "call", "seconds", "megabytes", "fit"]
    summary(pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main()
