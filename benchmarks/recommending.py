"""Everyone's ten best items, as a multiple of a bare matrix product and selection.

    python benchmarks/recommending.py [--users 70000] [--items 10000] [--answers 20]

The bare version is handed each person's factors, at the model's rank. It multiplies them by the
items' in blocks, and selects with `argpartition`. Time is CPU time on one thread, the least of the
turns, and the model is newly loaded for each.
"""

import argparse
import tempfile
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
from large import answers_of
from markdown import table
from threadpoolctl import threadpool_limits

import druthers
from druthers.model.constants import DEFAULTS

TOP, BLOCK, COMPARED = 10, 16, 50  # a block stays in the cache


def bare(people, items):
    best = np.empty((len(people), TOP), np.int64)
    for begin in range(0, len(people), BLOCK):
        scores = people[begin : begin + BLOCK] @ items
        top = np.argpartition(scores, -TOP, axis=1)[:, -TOP:]
        order = np.argsort(-np.take_along_axis(scores, top, axis=1), axis=1)
        best[begin : begin + BLOCK] = np.take_along_axis(top, order, axis=1)
    return best


def everyone(model):
    return model.explain.recommend(n=TOP, all_users=True)


def seconds(job, *arguments):
    start = time.process_time()
    job(*arguments)
    return time.process_time() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for name, default in (("users", 70_000), ("items", 10_000), ("answers", 20), ("turns", 3)):
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    random, rank = np.random.default_rng(0), DEFAULTS.most_factors
    factors = random.normal(size=(options.users, rank)), random.normal(size=(rank, options.items))
    with tempfile.TemporaryDirectory() as folder, threadpool_limits(1):
        path = Path(folder, "model.druthers")
        druthers.fit(answers_of(options.users, options.items, options.answers)).save(path)
        turns = [
            (seconds(bare, *factors), seconds(everyone, druthers.load(path)))
            for _ in range(options.turns)
        ]
        product, ours = np.min(turns, axis=0)
        model = druthers.load(path)
        tracemalloc.start()
        lists = everyone(model).groupby("user")["item"]
        peak = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        shared = [
            model.explain.recommend(user, TOP)["item"].isin(lists.get_group(user)).sum()
            for user in model.users[:COMPARED]
        ]
    headings = "`recommend`", "Bare", "Ratio", "Peak allocation", f"Also in the top {TOP} by score"
    times = f"{ours:.1f} s", f"{product:.1f} s", f"{ours / product:.1f}"
    print(table(headings, [[*times, f"{peak:.0f} MB", f"{np.mean(shared):.1f} of {TOP}"]], left=0))


if __name__ == "__main__":
    main()
