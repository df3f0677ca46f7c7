"""The comparisons of Khan, Ko and Seeger (2014), ours beside theirs, in bits.

    python benchmarks/khan.py DATA [--only NAME ...] [--results FILE] [--plot FILE.svg]

DATA holds ml-100k/, ml-1m/ and sushi/. The held-out pairs come in two halves, and each half is
scored at the number of passes and the length scale that the other half chooses. With --results,
runs that the file already holds are not repeated.
"""

import argparse
import json
import time
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import decimal, number, part, progress, span, table, with_error

import druthers
from druthers.core.answers import Answers, Pairs
from druthers.core.likelihoods import Likelihood
from druthers.core.problem import Problem
from druthers.ep import Effort
from druthers.ep.posterior import PersonalPosterior
from druthers.ep.shards import Shard
from druthers.ep.threads import Threads
from druthers.methods import METHODS
from druthers.methods.khan.e_step import fit_sites

SUSHI_TRAINING, SUSHI_HALF = 10, 3  # pairs of each person
SUBSAMPLE = 50  # training pairs a person, where the paper thins them for Jaakkola's bound
SCORED_PASSES = (1, 2, 4, 7, 11, 16, 23, 32, 45, 64, 90, 128, 180, 256, 360)
LOG_PSI = (-1, 1, 3)  # the kernel is exp(-d²/ψ); on MovieLens the paper fixes log ψ = 1

# The published log-loss of each run; the paper gives some only as curves.
PUBLISHED = {
    "100K": {"gpvu": 0.483, "npca": 0.525, "hierarchical": None},
    "1M": {"gpvu": 0.368, "npca": 0.375, "hierarchical": None},
    "1M-subsampled": {"gpvu": None, "gpvu-jaakkola": None, "hierarchical": None},
    "Sushi-B": {"gpvu-jaakkola": 0.690, "vu": 0.715, "gpvu": None, "hierarchical": None},
}


@dataclass(frozen=True)
class Task:
    problem: Problem
    halves: tuple[Pairs, Pairs]  # held out


def places(pairs):
    """Each row's place among its person's, in a random order."""
    return pairs.sample(frac=1, random_state=0).groupby("user").cumcount().sort_index()


def split_pairs(pairs):
    """Training pairs, and the two held-out halves."""
    half = places(pairs) // SUSHI_HALF
    training = pairs[(half >= 2) & (places(pairs) < 2 * SUSHI_HALF + SUSHI_TRAINING)]
    return training, pairs[half == 0], pairs[half == 1]


def split_films(pairs, most):
    """As `split_pairs`, with one pair held out from each person and at most `most` to train on.

    Training pairs that share a film with it are removed. A film always wins or always loses for
    one person, so they would give the answer away.
    """
    held = pairs[places(pairs) == 0]
    own = held.set_index("user").loc[pairs["user"]].to_numpy()
    training = pairs[(pairs[["winner", "loser"]].to_numpy() != own).all(axis=1)]
    return training[places(training) < most], held.iloc[::2], held.iloc[1::2]


def task_of(parts, features):
    whole = pd.concat(parts)
    users = pd.Index(np.unique(whole["user"]))
    items = pd.Index(np.unique(whole[["winner", "loser"]]))
    training, *halves = (
        Pairs.of(users.get_indexer(own.user), *map(items.get_indexer, (own.winner, own.loser)))
        for own in parts
    )
    values = features.loc[items].to_numpy(float)
    encoded = values - values.mean(axis=0), np.empty((len(users), 0))
    return Task(Problem(Answers.of(users, items, training), *encoded), tuple(halves))


def fives_over_ones(ratings):
    fives, ones = (ratings.loc[ratings["rating"] == stars, ["user", "movie"]] for stars in (5, 1))
    return fives.merge(ones, on="user").set_axis(["user", "winner", "loser"], axis=1)


def movielens_100k(folder):
    ratings = pd.read_csv(folder / "u.data", sep="\t", names=["user", "movie", "rating", "time"])
    films = pd.read_csv(folder / "u.item", sep="|", header=None, index_col=0, encoding="latin-1")
    return ratings, films.iloc[:, 4:]


def movielens_1m(folder):
    options = {"sep": "::", "header": None, "engine": "python", "encoding": "latin-1"}
    if (folder / "ratings.dat").exists():
        names = ["user", "movie", "rating", "time"]
        ratings = pd.read_csv(folder / "ratings.dat", names=names, **options)
    else:
        ratings = pd.read_csv(folder / "ratings.csv.gz")
    films = pd.read_csv(folder / "movies.dat", index_col=0, **options)
    return ratings, films[2].str.get_dummies("|")


def sushi_b(folder):
    orders = np.loadtxt(folder / "sushi3b.5000.10.order", int, skiprows=1)[:, 2:]
    better, worse = np.triu_indices(orders.shape[1], 1)
    user = np.repeat(np.arange(len(orders)), len(better))
    winner, loser = orders[:, better].ravel(), orders[:, worse].ravel()
    sushi = pd.read_csv(folder / "sushi3.idata", sep="\t", header=None, index_col=0)
    amounts = sushi[[5, 6, 7, 8]]
    kinds = [sushi[[2, 3]], pd.get_dummies(sushi[4])]
    features = pd.concat([*kinds, (amounts - amounts.mean()) / amounts.std()], axis=1)
    return pd.DataFrame({"user": user, "winner": winner, "loser": loser}), features


@cache
def load(name, data):
    if name == "Sushi-B":
        pairs, features = sushi_b(data / "sushi")
        return task_of(split_pairs(pairs), features)
    small = name.startswith("100K")
    ratings, features = movielens_100k(data / "ml-100k") if small else movielens_1m(data / "ml-1m")
    most = SUBSAMPLE if name.endswith("subsampled") else np.inf
    return task_of(split_films(fives_over_ones(ratings), most), features)


def mean_and_error(bits, weights):
    shares = weights / weights.sum()
    return [shares @ bits, np.linalg.norm(shares * (bits - shares @ bits))]


def scores(posterior, task):
    """For each way of scoring, each half's mean loss in bits and its standard error.

    `probit` puts a logistic posterior through Φ(mean/√(1 + variance)). `weighted` counts a person
    by their training pairs, as a test set drawn from all pairs alike would.
    """
    answers, found = task.problem.answers, defaultdict(list)
    trained = np.bincount(answers.pairs.user, minlength=len(answers.users))
    for pairs in task.halves:
        lead, variance = posterior.differences(pairs.user, pairs.a, pairs.b)
        bits, probit = (
            -np.log2(link.exceeds(pairs.outcome * lead, variance))
            for link in (posterior.likelihood, Likelihood())
        )
        found["own"].append(mean_and_error(bits, np.ones(len(pairs))))
        if posterior.likelihood.logistic:
            found["probit"].append(mean_and_error(probit, np.ones(len(pairs))))
        if np.ptp(trained):
            found["weighted"].append(mean_and_error(bits, trained[pairs.user]))
    return found


def losses(points, scoring):
    """(points, halves)"""
    return np.array([point["bits"][scoring] for point in points])[:, :, 0]


def crossed(points, scoring):
    """The loss, its standard error, and the point at which each half was scored."""
    chosen = [points[place] for place in losses(points, scoring).argmin(axis=0)[::-1]]
    loss, error = np.array([point["bits"][scoring][half] for half, point in enumerate(chosen)]).T
    return loss.mean(), np.hypot(*error) / 2, chosen


class Stop(Exception):
    """Every held-out loss has turned, or the time is up."""


class Trace:
    """Scores the population as EM moves it. The clock stands still meanwhile."""

    def __init__(self, task, logistic, limit):
        self.task, self.logistic, self.limit = task, logistic, limit
        self.shard = Shard.of(task.problem.answers)
        self.points, self.passes, self.seconds = [], 0, 0.0
        self.resumed = time.process_time()

    def __call__(self, prior):
        self.seconds += time.process_time() - self.resumed
        self.passes, self.prior = self.passes + 1, prior
        if self.seconds > self.limit:
            raise Stop
        if self.passes in SCORED_PASSES:
            self.score()
            course = np.hstack([losses(self.points, own) for own in self.points[0]["bits"]])
            if (course[-1] > course.min(axis=0)).all():
                raise Stop
        self.resumed = time.process_time()

    def score(self):
        """Each person's posterior rests on all of their training pairs."""
        if self.points and self.points[-1]["passes"] == self.passes:
            return
        link = Likelihood(self.logistic)
        with Threads(1) as threads:
            fit_sites(self.shard, self.prior, link, Effort(30, 1e-2), threads)
        posterior = PersonalPosterior(self.prior.as_population(), link, self.shard)
        bits = scores(posterior, self.task)
        self.points.append({"passes": self.passes, "seconds": self.seconds, "bits": bits})
        progress(f"  {self.passes} passes, {self.seconds:.0f} s:", losses(self.points, "own")[-1])


def trace(task, method, settings, limit):
    chosen = METHODS[method]
    watch = Trace(task, method in ("gpvu-jaakkola", "vu"), limit)
    with suppress(Stop):
        chosen.fit(task.problem, chosen.settings(iterations=SCORED_PASSES[-1], **settings), watch)
    watch.score()
    return watch.points


def run(name, task, method, limit):
    """Every scored point, of every length scale that is tried."""
    if method == "hierarchical":  # as a user gets it: nothing is chosen on held-out pairs
        began = time.process_time()
        fit = METHODS[method].run(task.problem, {})
        seconds = time.process_time() - began
        return [{"passes": fit.passes, "seconds": seconds, "bits": scores(fit.posterior, task)}]
    if "item" not in METHODS[method].features:
        return trace(task, method, {}, limit)
    jitter, grid = (0.1, LOG_PSI) if name == "Sushi-B" else (1.0, (1,))
    points = []
    for log_psi in grid:
        settings = {"jitter": jitter, "length_scale": np.exp(log_psi / 2)}
        points += [{**own, "log_psi": log_psi} for own in trace(task, method, settings, limit)]
    return points


@cache
def compile_engine():
    """So that no run's clock includes compiling."""
    for items, each in ((20, 3), (5, 30), (200, 200)):
        answers = druthers.simulate(5, items, each).answers
        for method in ("gpvu", "hierarchical"):
            with warnings.catch_warnings(action="ignore"):
                druthers.fit(answers, method=method, max_passes=2).evaluate(answers)


def print_table(name, runs, task):
    films = name != "Sushi-B"
    scorings = {"own": "Over people", "weighted": "Weighted"}
    if not films:
        scorings = {"probit": "The paper's formula", "own": "druthers' formula"}
    rows, errors = [], []
    for method, points in runs.items():
        published = PUBLISHED[name][method]
        cells = [f"`{method}`", decimal(published, 3) if published else ""]
        for scoring in scorings:
            # A probit fit has no other formula, and equal numbers of pairs need no weights.
            loss, error, _ = crossed(points, scoring if scoring in points[0]["bits"] else "own")
            cells.append(with_error(loss, error, 2) if films else decimal(loss, 3))
            errors.append(error)
        last = max(crossed(points, "own")[2], key=lambda point: point["passes"])
        rows.append([*cells, last["passes"], number(last["seconds"])])
    print(part(name))
    print(table(["Method", "Published", *scorings.values(), "Passes", "Seconds"], rows), end="\n\n")
    if films:
        answers = task.problem.answers
        sizes = len(answers.users), len(answers), len(answers.items)
        print("{:,} people give {:,} training pairs on {:,} films.".format(*sizes))
    else:
        print(f"Standard errors are {span(errors, 3, decimal)}.")


def plot(results, path):
    import matplotlib as mpl
    from matplotlib.figure import Figure

    colours = {"gpvu": "C0", "npca": "C1", "gpvu-jaakkola": "C2", "vu": "C3", "hierarchical": "k"}
    figure = Figure((3.4 * len(results) + 2.4, 3.6), layout="constrained")
    for place, (name, runs) in enumerate(results.items(), 1):
        axes = figure.add_subplot(1, len(results), place)
        for method, points in runs.items():
            log_psi = crossed(points, "own")[2][0].get("log_psi")
            course = [point for point in points if point.get("log_psi") == log_psi]
            seconds = [point["seconds"] for point in course]
            for scoring in course[0]["bits"]:
                own, loss = scoring == "own", losses(course, scoring).mean(axis=1)
                style = ("*" if own else "x") if len(course) == 1 else (".-" if own else "--")
                label = method if own else f"{method}, {scoring}"
                axes.plot(seconds, loss, style, color=colours[method], label=label)
            if published := PUBLISHED[name][method]:
                label = f"{method}, published"
                axes.axhline(published, color=colours[method], linestyle=":", label=label)
        axes.set(title=name, xscale="log", xlabel="CPU seconds", ylabel="test log-loss, bits")
        axes.tick_params(which="minor", labelbottom=False)
    lines = {line.get_label(): line for axes in figure.axes for line in axes.lines}
    figure.legend(handles=[lines[label] for label in sorted(lines)], loc="outside right center")
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "khan"}):
        figure.savefig(path, metadata={"Date": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=PUBLISHED, default=list(PUBLISHED))
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--limit", type=float, default=60, help="CPU seconds for one run of EM")
    parser.add_argument("--results", type=Path, help="JSON of every run's course")
    parser.add_argument("--plot", type=Path, help="needs matplotlib")
    options = parser.parse_args()

    kept = options.results and options.results.exists()
    results = json.loads(options.results.read_text()) if kept else {}
    for name in options.only:
        for method in PUBLISHED[name]:
            if method in options.methods and method not in results.get(name, {}):
                compile_engine()
                task = load(name, options.data)
                progress(name, method)
                results.setdefault(name, {})[method] = run(name, task, method, options.limit)
                if options.results:
                    options.results.write_text(json.dumps(results, indent=1))
    results = {
        name: {method: results[name][method] for method in methods if method in results[name]}
        for name, methods in PUBLISHED.items()
        if name in results
    }
    for name, runs in results.items():
        print_table(name, runs, load(name, options.data))
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
