"""What it takes to reach each limit: CPU time on one thread, and the process's peak memory.

    python benchmarks/limits.py [CASE ...]

A CASE is any part of a name. A fit is also ranked and saved. A case with a share is run at that
share of the limit and at half of it, and its figures are carried on in a straight line.
"""

import itertools
import resource
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import number, progress, table
from memory import apart

import druthers
from druthers.core import limits

RANDOM, FOLDER = np.random.default_rng(0), tempfile.TemporaryDirectory()


def pairs(count, items, people=1):
    worth, a = RANDOM.normal(size=items), np.arange(count) % items
    b = (a + RANDOM.integers(1, items, count)) % items
    won = worth[a] - worth[b] + RANDOM.normal(size=count) > 0
    sides = {"winner": np.where(won, a, b), "loser": np.where(won, b, a)}
    return pd.DataFrame({"user": RANDOM.integers(people, size=count), **sides}, dtype=np.int32)


def sets(count, size, items, people=1, kind="rank"):
    shown = RANDOM.integers(items, size=(count, 1)) + RANDOM.permutation(items)[:size]
    felt = RANDOM.normal(size=items)[shown % items] + RANDOM.normal(size=shown.shape)
    rank, question = 1 + (-felt).argsort().argsort().ravel(), np.arange(count).repeat(size)
    said = {"rank": rank, "chosen": rank == 1, "rating": 5 - 5 * (rank - 1) // size}[kind]
    rows = {"user": question % people, "question": question, "item": shown.ravel() % items}
    rows = pd.DataFrame(rows | {kind: said}, dtype=np.int32)
    return rows.drop(columns="question") if kind == "rating" else rows


def profiles(people, levels, questions=20):
    rows = people * questions * 3
    shown = RANDOM.integers(levels, size=(rows, len(levels)))
    felt = sum(RANDOM.normal(0, 0.3, own)[shown[:, at]] for at, own in enumerate(levels))
    felt = (felt + RANDOM.normal(size=rows)).reshape(-1, 3)
    attributes = {
        f"x{at}": pd.Categorical.from_codes(shown[:, at], [f"level {n}" for n in range(own)])
        for at, own in enumerate(levels)
    }
    answers = {"user": np.arange(rows) // (3 * questions), "question": np.arange(rows) // 3}
    chosen = (felt == felt.max(axis=1, keepdims=True)).ravel().astype(int)
    return pd.DataFrame(answers | attributes | {"chosen": chosen})


def numbers(rows, columns, key="item"):
    values = RANDOM.standard_normal((rows, columns), np.float32)
    return pd.DataFrame(values).add_prefix("v").assign(**{key: np.arange(rows)})


def fit(answers, **options):
    def call():
        model = druthers.fit(answers, threads=1, **options)
        model.explain.part_worths() if model.attributes else model.ranking()
        model.save(Path(FOLDER.name) / "model.druthers")

    return call


def small():
    return druthers.fit(pairs(10_000, 1000, 100), threads=1)


def with_covariates(count):
    answers = pairs(20_000, 100, 100).rename(columns={"winner": "a", "loser": "b"})
    answers = answers.assign(outcome="a").join(numbers(20_000, count).drop(columns="item"))
    return fit(answers, covariates=[f"v{at}" for at in range(count)])


def with_features(items, count, **options):
    return fit(pairs(5 * items, items), item_features=numbers(items, count), **options)


def design(levels, *size, **options):
    named = {f"x{at}": [f"level {n}" for n in range(own)] for at, own in enumerate(levels)}
    return partial(druthers.design, named if len(levels) > 1 else named["x0"], *size, **options)


def with_text(size):
    """A CSV of so many bytes, nearly all in a column of a thousand prompts."""
    path, rows = Path(FOLDER.name) / "answers.csv", size // 500
    prompts = itertools.cycle([RANDOM.bytes(243).hex() for _ in range(1000)])
    with path.open("w") as file:
        file.write("user,winner,loser,remark\n")
        for user, winner, loser in pairs(rows, 20, rows // 20).itertuples(index=False):
            file.write(f"{user},{winner},{loser},{next(prompts)}\n")
    return fit(path)


def with_picture(pixels):
    from PIL import Image

    from druthers.embedding.pictures import opened

    path, side = Path(FOLDER.name) / "picture.png", int(pixels**0.5)
    Image.new("RGB", (side, side), "teal").save(path, compress_level=1)
    return partial(opened, path, 256)


def sort(calls):
    def judge(a, b):
        time.sleep(0.2)
        return "a" if int(a) > int(b) else "b"

    return partial(druthers.sort, [*map(str, range(1000))], judge, budget=2000, concurrency=calls)


# fmt: off
#: The limit, the share of it that is run, and what makes the call of a size.
CASES = {
    "rows: pairs of 20 items, 20 a person": (
        limits.ROWS, 0.015, lambda n: fit(pairs(n, 20, n // 20))),
    "rows: one person's pairs of 1,000 items": (limits.ROWS, 0.03, lambda n: fit(pairs(n, 1000))),
    "rows: choices of 4 in 20 items, 10 a person": (
        limits.SET_ROWS, 0.03, lambda n: fit(sets(n // 4, 4, 20, n // 40, "chosen"))),
    "rows: ratings of 100 in 1,000 items": (
        limits.SET_ROWS, 0.02, lambda n: fit(sets(n // 100, 100, 1000, n // 100, "rating"))),
    "bytes of CSV, 500 a row, in texts that repeat": (limits.BYTES, 0.04, with_text),
    "columns": (limits.COLUMNS, 1, lambda n: fit(pairs(1000, 20).join(numbers(1000, n - 4, "x")))),
    "items: one person, 5 pairs an item": (limits.ITEMS, 1, lambda n: fit(pairs(5 * n, n))),
    "items: 5 pairs an item, 50 a person": (
        limits.ITEMS, 0.06, lambda n: fit(pairs(5 * n, n, n // 10))),
    "profiles of 10 attributes": (limits.ITEMS, 0.1, lambda n: fit(profiles(n // 60, [5] * 10))),
    "items in one ranking": (limits.SET_SIZE, 1, lambda n: fit(sets(1, n, n))),
    "one person's ratings": (limits.SET_SIZE, 1, lambda n: fit(sets(1, n, n, 1, "rating"))),
    "rows in each of 100 questions to `predict`": (
        100, 1, lambda n: partial(small().predict, sets(100, n, 1000).drop(columns="rank"))),
    "levels, with 100 people": (limits.LEVELS, 1, lambda n: fit(profiles(100, [n, 3, 3]))),
    "part-worths, with 100 people": (
        limits.PART_WORTHS, 1, lambda n: fit(profiles(100, [11] * (n // 10)))),
    "a count": (limits.COUNT, 1, lambda n: fit(pairs(1000, 20, 50).assign(count=n))),
    "covariates of 20,000 pairs": (limits.COVARIATES, 1, with_covariates),
    "contexts of 100 items": (limits.CONTEXTS, 1, lambda n: fit(
        pairs(100 * n, 100).assign(c=RANDOM.integers(n, size=100 * n)), context="c")),
    "features of 1,000 items": (limits.FEATURES, 1, partial(with_features, 1000)),
    "features of 1,000 people": (limits.USER_FEATURES, 1, lambda n: fit(
        pairs(20_000, 20, 1000), user_features=numbers(1000, n, "user"))),
    "cells: 10,000 features an item": (
        limits.FEATURE_CELLS, 0.1, lambda n: with_features(n // 10_000, 10_000)),
    "cells: vectors of 1,000 numbers": (
        limits.FEATURE_CELLS, 0.1, lambda n: with_features(n // 1000, 1000, vector="v")),
    "numbers in a vector, for 2,000 items": (
        limits.DIMENSIONS, 1, partial(with_features, 2000, vector="v")),
    "pixels in a picture, to open it": (170_000_000, 1, with_picture),
    "questions from `ask`": (limits.QUESTIONS, 1, lambda n: partial(small().ask, n=n)),
    "alternatives in 100 sets from `ask`": (
        30, 1, lambda n: partial(small().ask, n=100, alternatives=n)),
    "numbers from `draws`": (10**8, 1, lambda n: partial(small().draws, n // 1000)),
    "calls to a judge at once, 2,000 in all": (limits.CALLS, 1, sort),
    "design: profiles in a version": (3000, 1, lambda n: design([30] * 5, n // 30, 30)),
    "design: profiles in all": (10**6, 0.1, lambda n: design([4] * 6, 10, 4, n // 40)),
    "design: part-worths, with 50 holdouts": (
        limits.PART_WORTHS, 1, lambda n: design([11] * (n // 10), 20, 4, 100, holdouts=50)),
    "design: items": (1000, 1, lambda n: design([n], 600, 5, 2)),
}
# fmt: on


def measure(name, size):
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    call, start = CASES[name][2](size), time.process_time()
    call()
    FOLDER.cleanup()
    unit = 1 if sys.platform == "darwin" else 1024
    peak = unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return np.array([time.process_time() - start, peak / 1e9])


def reached(name):
    limit, share, _ = CASES[name]
    found = apart(measure, name, round(share * limit))
    if share < 1:
        half = apart(measure, name, round(share * limit / 2))
        progress(name, half, found)
        found += (found - half) * 2.0 * (1.0 - share) / share
    line = [
        name,
        f"{limit:,}",
        f"{100 * share:g} %" * (share < 1),
        number(found[0]),
        number(found[1], 1),
    ]
    progress(*line)
    return line


if __name__ == "__main__":
    apart(druthers.warm_up)
    names = [name for name in CASES if any(part in name for part in sys.argv[1:] or [""])]
    print(table(["case", "size", "run at", "CPU s", "GB"], list(map(reached, names))))
