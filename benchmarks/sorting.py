"""How well `sort` ranks for a number of calls, beside random pairs, Swiss rounds and merge sort.

    python benchmarks/sorting.py [accuracy] [worth] [stopping] [speed]

True utilities are normal. The judge picks the first item if its lead, plus a side bias of 0.3,
exceeds standard normal noise. The other schedules get random sides, and the same fit to their
answers as `sort` makes, so only the choice of pairs differs.
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from markdown import number, part, progress, table, with_error
from scipy.special import ndtr
from scipy.stats import spearmanr

import druthers

ITEMS, TOP, BIAS = 200, 10, 0.3
FEW = 30  # items, where "sure" is in reach
#: The judge, the top that is sought, and how many of the best items a feature misleads about.
GOALS = [
    ("exact", None, 0), ("exact", 3, 0), ("noisy", 1, 0), ("noisy", 3, 0),
    ("exact", None, 3), ("exact", 1, 1), ("exact", 3, 3), ("noisy", 1, 1),
]  # fmt: skip


class Judge:
    """`kind` is "noisy", "fixed" (the same noise whenever a pair returns), "chances" or "exact"."""

    def __init__(self, items, spread, kind, seed):
        self.random, self.kind, self.rows = np.random.default_rng(seed), kind, []
        self.truth = self.random.normal(0.0, spread, items)
        noise = np.triu(self.random.normal(size=(items, items)))
        self.noise = noise - noise.T

    def __call__(self, a, b):
        lead = self.truth[a] - self.truth[b]
        if self.kind != "exact":
            lead += BIAS + (self.random.normal() if self.kind == "noisy" else self.noise[a, b])
        self.rows.append((a, b, "a" if lead > 0 else "b"))
        return ndtr(lead) if self.kind == "chances" else self.rows[-1][2]

    def winner(self, one, other):
        a, b = self.random.permutation([one, other]).tolist()
        return a if self(a, b) == "a" else b

    def correlation(self, order):
        return -spearmanr(self.truth[order], range(len(order))).statistic

    def fitted(self):
        answers = pd.DataFrame(self.rows, columns=["a", "b", "outcome"])
        return druthers.fit(answers, item_features=pd.DataFrame({"item": range(ITEMS)}), threads=1)


def best_first(model):
    return model.ranking()["item"].astype(int).to_numpy()


def random_pairs(judge, calls):
    for _ in range(calls):
        judge.winner(*judge.random.choice(ITEMS, 2, replace=False))
    return best_first(judge.fitted())


def swiss(judge, calls):
    """In each round, an item meets the nearest in wins that it has not met."""
    wins, met = np.zeros(ITEMS), set()
    for _ in range(2 * calls // ITEMS):
        waiting = np.argsort(-wins - 0.5 * judge.random.random(ITEMS)).tolist()
        while waiting:
            one = waiting.pop(0)
            other = next((own for own in waiting if frozenset((one, own)) not in met), waiting[0])
            waiting.remove(other)
            met.add(frozenset((one, other)))
            wins[judge.winner(one, other)] += 1
    return best_first(judge.fitted())


def merge_sort(judge, items):
    if len(items) < 2:
        return items
    halves = merge_sort(judge, items[::2]), merge_sort(judge, items[1::2])
    merged = []
    while all(halves):
        merged.append(halves[judge.winner(halves[0][0], halves[1][0]) != halves[0][0]].pop(0))
    return merged + halves[0] + halves[1]


def merge_sort_then_fit(judge):
    merge_sort(judge, list(range(ITEMS)))
    return best_first(judge.fitted())


def sorting(calls, top=None):
    return lambda judge: best_first(druthers.sort(range(ITEMS), judge, budget=calls, top=top))


SCHEDULES = {
    "random pairs, 2,000": lambda judge: random_pairs(judge, 2000),
    "random pairs, 1,200": lambda judge: random_pairs(judge, 1200),
    "Swiss, 12 rounds": lambda judge: swiss(judge, 1200),
    "Swiss, 7 rounds": lambda judge: swiss(judge, 700),
    "merge sort": lambda judge: merge_sort(judge, list(range(ITEMS))),
    "merge sort, then a fit": merge_sort_then_fit,
    "sort": sorting(1200),
    f"sort, top {TOP}": sorting(700, TOP),
}


def mean_and_error(values, places):
    error = np.std(values, ddof=1) / np.sqrt(len(values))
    return with_error(np.mean(values), error, places, number)


def accuracy(seeds, cases):
    for case in cases:
        (kind, spread), rows = case.split(":"), []
        for name, schedule in SCHEDULES.items():
            if kind == "chances" and not name.startswith("sort"):
                continue
            progress(case, name)
            calls, correlations, found = [], [], []
            for seed in seeds:
                judge = Judge(ITEMS, float(spread), kind, seed)
                order = schedule(judge)
                calls.append(len(judge.rows))
                correlations.append(judge.correlation(order))
                found.append(np.isin(order[:TOP], np.argsort(-judge.truth)[:TOP]).sum())
            figures = mean_and_error(correlations, 3), mean_and_error(found, 1)
            rows.append([name, number(np.mean(calls)), *figures])
        print(part(f"{kind}-{spread}"))
        print(table(["schedule", "calls", "Spearman", f"of the top {TOP}"], rows))


def worth(seeds):
    """How many random calls the chosen ones are worth. Ten runs are too few to tell."""
    rows, schedules = [], [("sort", 1200, sorting(1200))]
    schedules += [("random pairs", n, partial(random_pairs, calls=n)) for n in (1500, 1700, 2000)]
    for name, calls, schedule in schedules:
        progress(name, calls)
        judges = (Judge(ITEMS, 1.0, "noisy", seed) for seed in seeds)
        correlations = [judge.correlation(schedule(judge)) for judge in judges]
        rows.append([name, number(calls), mean_and_error(correlations, 3)])
    print(table(["schedule", "calls", "Spearman"], rows))


def goal(top):
    return f"top {top}" if top else "order"


def stopping(seeds):
    rows = []
    for kind, top, misled in GOALS:
        sure = []
        for seed in seeds:
            judge, items = Judge(FEW, 2.0, kind, seed), pd.DataFrame({"item": range(FEW)})
            true = np.argsort(-judge.truth)
            if misled:
                items["hint"] = judge.truth + judge.random.normal(0.0, 0.1, FEW)
                items.loc[true[:misled], "hint"] = -2.0
            model = druthers.sort(items, judge, top=top, budget=600, repeats=kind == "noisy")
            found = best_first(model)
            if model.stopped == "sure":
                is_right = set(found[:top]) == set(true[:top]) if top else (found == true).all()
                sure.append((is_right, len(judge.rows)))
        right, calls = np.array(sure).reshape(-1, 2).T
        figures = f"{len(sure)} of {len(seeds)}", right.sum(), number(np.median(calls))
        rows.append([kind, goal(top), f"the best {misled}" if misled else "no feature", *figures])
    print(part("stopping"))
    headings = ["judge", "goal", "a feature hides", "sure", "of those, right", "median calls"]
    print(table(headings, rows))


def speed():
    """With the fits, the last one too, and the writing of each answer. The judge takes no time."""
    druthers.sort(range(1000), Judge(1000, 2.0, "noisy", 0), budget=1000)  # compiles
    rows = []
    for items, top, calls in ((1000, None, 1000), (1000, None, 6000), (1000, TOP, 3500)):
        judge, began = Judge(items, 2.0, "noisy", 0), time.process_time()
        druthers.sort(range(items), judge, budget=calls, top=top)
        each = 1000 * (time.process_time() - began) / len(judge.rows)
        rows.append([goal(top), number(items), number(len(judge.rows)), number(each, 1)])
    print(table(["goal", "items", "calls", "CPU ms a call"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["accuracy", "worth", "stopping", "speed"])
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--cases", nargs="+", default=["noisy:1", "noisy:2", "fixed:2", "chances:2"]
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    chosen = range(given.first_seed, given.first_seed + given.seeds)
    parts = {
        "accuracy": lambda: accuracy(chosen, given.cases),
        "worth": lambda: worth(chosen),
        "stopping": lambda: stopping(chosen),
        "speed": speed,
    }
    for name in given.parts:
        parts[name]()
