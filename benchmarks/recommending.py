"""Lists of ten: how good they are beside EASE and implicit's ALS, and what they cost.

    python benchmarks/recommending.py DATA [--only quality|cost]

A fifth of the ratings is held out at random. The peers are tuned on a fifth of the rest, and then
fitted to all of it. "Bare" is handed each person's factors, and only multiplies and selects.
"""

import argparse
import time
import warnings
from functools import cache, partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import decimal, number, part, progress, table
from scipy.linalg import inv
from scipy.sparse import csr_matrix
from side_by_side import Side
from threadpoolctl import threadpool_limits

import druthers
from druthers.model.constants import DEFAULTS

TOP, LIKED = 10, 4
#: People, items, and each person's mean number of clicks.
SHOPS = (1_000, 1_700, 80), (70_000, 10_000, 20), (50_000, 50_000, 30)


def movielens(data):
    names = ["user", "item", "rating"]
    yield "100K", pd.read_csv(data / "ml-100k" / "u.data", sep="\t", names=names, usecols=range(3))
    yield (
        "1M",
        pd.read_csv(data / "ml-1m" / "ratings.csv.gz").rename(columns={"movie": "item"})[names],
    )


def split(ratings, seed):
    is_held = np.random.default_rng(seed).random(len(ratings)) < 0.2
    return ratings[~is_held], ratings[is_held]


def matrix(rows, shape):
    return csr_matrix((np.ones(len(rows), np.float32), (rows["user"], rows["item"])), shape)


def best_of(scores):
    top = np.argpartition(scores, -TOP, axis=1)[:, -TOP:]
    return np.take_along_axis(top, np.argsort(-np.take_along_axis(scores, top, 1), axis=1), 1)


def ndcg(lists, wanted):
    counts, gains = np.diff(wanted.indptr), 1.0 / np.log2(np.arange(TOP) + 2)
    found = np.take_along_axis(wanted.toarray(), lists, axis=1) @ gains
    return (found / gains.cumsum()[np.minimum(counts, TOP) - 1])[counts > 0].mean()


def popularity(met):
    return np.tile(met.sum(axis=0).A1, (met.shape[0], 1))


def ease(met, penalty):
    gram = (met.T @ met).toarray()
    inverse = inv(gram + penalty * np.eye(len(gram), dtype=np.float32))
    return met @ (np.eye(len(gram), dtype=np.float32) - inverse / inverse.diagonal())


def als(met, factors, penalty, confidence):
    from implicit.cpu.als import AlternatingLeastSquares

    model = AlternatingLeastSquares(factors, penalty, confidence, num_threads=1, random_state=0)
    model.fit(met, show_progress=False)
    return model.user_factors @ model.item_factors.T


PEERS = {
    "Popularity": (popularity, []),
    "EASE": (ease, [(200, 400, 800, 1600, 3200)]),
    "ALS": (als, [(8, 16, 32, 64, 128, 256), (2, 5, 15, 40, 100, 250), (0.5, 1, 2, 4, 8)]),
}


def climbed(grid, score):
    """From the middle of the grid, to a point that no neighbour betters, diagonal ones included."""

    def values(point):
        return [axis[at] for axis, at in zip(grid, point, strict=True)]

    height = cache(lambda point: score(values(point)))
    last, point = None, tuple(len(axis) // 2 for axis in grid)
    while point != last:
        near = [
            range(max(at - 1, 0), min(at + 2, len(axis)))
            for axis, at in zip(grid, point, strict=True)
        ]
        last, point = point, max(product(*near), key=height)
    return values(point)


def of_peer(name, train, test, least, shape):
    """Given ratings, a peer also chooses between learning from all films and from the liked."""
    method, grid = PEERS[name]

    def scored(train, test, choice):
        scores = method(matrix(train[train["rating"] >= choice[0]], shape), *choice[1:])
        scores[train["user"], train["item"]] = -np.inf
        return ndcg(best_of(scores), matrix(test[test["rating"] >= least], shape))

    best = climbed([sorted({0, least}), *grid], partial(scored, *split(train, 1)))
    progress(name, best)
    return scored(train, test, best)


def of_ours(model, order, wanted):
    found = model.explain.recommend(n=TOP, all_users=True, order=order)
    lists = np.zeros((wanted.shape[0], TOP), np.int64)
    lists[found["user"].astype(int)[::TOP]] = found["item"].astype(int).to_numpy().reshape(-1, TOP)
    return ndcg(lists, wanted)


def quality(data):
    rows = []
    for size, ratings in movielens(data):
        shape, (train, test) = ratings[["user", "item"]].max() + 1, split(ratings, 0)
        for task, least in (("ratings", LIKED), ("clicks", 0)):
            model = druthers.fit(train if least else train[["user", "item"]], threads=1)
            wanted = matrix(test[test["rating"] >= least], tuple(shape))
            found = [of_ours(model, order, wanted) for order in ("choice", "liking")]
            found += [of_peer(name, train, test, least, tuple(shape)) for name in PEERS]
            rows.append([f"{size}, {task}", *(decimal(each, 3) for each in found)])
            progress(*rows[-1])
    return table(["MovieLens", "druthers", "`--order liking`", *PEERS], rows)


def clicks_of(people, items, each):
    """Popularity has a long tail. Half of a person's clicks are within one of 100 genres."""
    random = np.random.default_rng(0)
    user = np.arange(people).repeat(random.geometric(1 / each, people))
    item = (items * random.random(len(user)) ** 2.5).astype(np.int64)
    item = np.where(random.random(len(user)) < 0.5, item, item // 100 * 100 + user % 100)
    return pd.DataFrame({"user": user, "item": item}).drop_duplicates()


class Shop:
    def __init__(self, people, items, each):
        warnings.simplefilter("ignore", druthers.DruthersWarning)
        random, rank = np.random.default_rng(0), DEFAULTS.most_factors
        self.tastes, self.loadings = (
            random.normal(size=(people, rank)),
            random.normal(size=(rank, items)),
        )
        self.answers = clicks_of(people, items, each)
        quality = random.normal(size=items)[self.answers["item"]]
        self.answers["rating"] = (quality + random.normal(size=len(quality))).round()
        druthers.fit(self.answers[:3000], threads=1).explain.recommend(0)  # loads the kernels

    def fit(self):
        self.model = druthers.fit(self.answers, threads=1)

    def first(self):
        self.model.explain.recommend(0, TOP)

    def one(self):
        def seconds(user):
            start = time.process_time()
            self.model.explain.recommend(user, TOP)
            return time.process_time() - start

        return np.mean([seconds(user) for user in range(500)])

    def everyone(self):
        self.model.explain.recommend(n=TOP, all_users=True)

    def bare(self):
        for begin in range(0, len(self.tastes), 16):  # a block stays in the cache
            best_of(self.tastes[begin : begin + 16] @ self.loadings)


def cost():
    rows = []
    for shop in SHOPS:
        with Side(Shop, *shop) as side:
            times = [number(side.seconds(job), 1) for job in ("fit", "first", "everyone", "bare")]
            one, peak = number(1e3 * side.call("one"), 1), number(side.megabytes())
            rows.append([*map(number, shop[:2]), *times, one, peak])
            progress(*rows[-1])
    headings = "Fit, s", "First list, s", "Everyone's, s", "Bare, s", "One list, ms", "Peak MB"
    return table(["People", "Items", *headings], rows, left=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", choices=("quality", "cost"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    with threadpool_limits(1):
        for name, job in (("cost", cost), ("quality", partial(quality, options.data))):
            if options.only in (None, name):
                print(part(name), job(), sep="\n")


if __name__ == "__main__":
    main()
