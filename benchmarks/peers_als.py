"""`druthers.fit` beside cmfrec's alternating least squares, on the ratings of MovieLens 1M.

    python benchmarks/peers_als.py DATA

Ten of each person's films are held out, and the score is on the pairs among them that have
different ratings. ALS is tuned on five more of each person's films, then fitted to all but the ten.
"""

import argparse
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from markdown import decimal, number, progress, table, with_error
from scipy.optimize import minimize_scalar
from scipy.sparse import coo_matrix
from side_by_side import Side

TEST_FILMS, VALIDATION_FILMS = 10, 5
FACTORS, RIDGES = 50, (0.05, 0.08, 0.12)  # a ridge is for each rating of a person or a film
# Where each side is stopped, to show its error against time.
PASSES, ITERATIONS = (4, 5, 8, None), (2, 3, 5, 10)


def split(ratings, films, seed):
    """Ratings to fit, and the pairs among the held-out films that someone else has rated."""
    held = ratings.sample(frac=1.0, random_state=seed).groupby("user").head(films)
    kept = ratings.drop(held.index)
    held = held[held.item.isin(kept.item)]
    pairs = held.merge(held, on="user").query("rating_x > rating_y")
    return kept, pairs.rename(columns={"item_x": "a", "item_y": "b"})[["user", "a", "b"]]


def load(data):
    ratings = pd.read_csv(data / "ml-1m" / "ratings.csv.gz").rename(columns={"movie": "item"})
    return split(ratings, TEST_FILMS, seed=0)


def mistakes(margins):
    """1 where the better film is put lower, and a half where the two are level."""
    return (1.0 - np.sign(margins)) / 2


def logistic_loss(margins):
    return np.logaddexp(0.0, -margins).mean()


def best_scale(margins):
    """What turns differences of score into log odds."""
    return minimize_scalar(lambda scale: logistic_loss(scale * margins), bounds=(0.0, 100.0)).x


class Druthers:
    def __init__(self, data):
        import druthers

        self.fit, (self.train, self.test) = druthers.fit, load(data)
        warnings.simplefilter("ignore", druthers.DruthersWarning)  # that a fit was stopped early
        self.fit(self.train[self.train.user <= 30], threads=1)  # loads the kernels

    def run(self, most_passes):
        passes, self.model = [], None
        self.model = self.fit(
            self.train, threads=1, max_passes=most_passes, progress=lambda n, _: passes.append(n)
        )
        self.steps = f"{passes[-1]} passes" + ", converged" * self.model.converged

    def score(self):
        chances = self.model.predict(self.test).p_a.to_numpy()
        return self.steps, mistakes(chances - 0.5), -np.log(chances).mean()


class Als:
    def __init__(self, data):
        from cmfrec import CMF

        self.kind, (self.train, self.test) = CMF, load(data)

    def run(self, ridge, iterations):
        self.fit(self.train, ridge, iterations)
        self.steps = f"{iterations} iterations"

    def score(self, scale):
        margins = self.margins(self.test)
        return self.steps, mistakes(margins), logistic_loss(scale * margins)

    def fit(self, ratings, ridge, iterations):
        self.model = self.kind(
            k=FACTORS, lambda_=ridge, scale_lam=True, niter=iterations, nthreads=1, verbose=False,
            precompute_for_predictions=False,
        )  # fmt: skip
        self.model.fit(coo_matrix((ratings.rating, (ratings.user, ratings.item)), dtype=np.float32))

    def margins(self, pairs):
        first, second = (self.model.predict(pairs.user, pairs[side]) for side in "ab")
        return np.float64(first - second)

    def tune(self):
        """The ridge with the least error on other held-out films, and its scale."""
        (ratings, pairs), found = split(self.train, VALIDATION_FILMS, seed=1), []
        for ridge in RIDGES:
            self.fit(ratings, ridge, ITERATIONS[-1])
            margins = self.margins(pairs)
            found.append((mistakes(margins).mean(), ridge, best_scale(margins)))
            progress(f"validation error {found[-1][0]:.4f} with a ridge of {ridge}")
        return min(found)[1:]


class Run(NamedTuple):
    seconds: float
    megabytes: float
    steps: str
    wrong: np.ndarray  # for each pair
    loss: float


def report(ours, theirs, ridge, train, test):
    rows = [
        [name, run.steps, number(run.seconds, 1), decimal(run.wrong.mean()), decimal(run.loss)]
        for name, runs in (("druthers", ours), ("ALS", theirs))
        for run in runs
    ]
    means = train.groupby("item").rating.mean()
    plain = mistakes(test.a.map(means) - test.b.map(means))
    rows.append(["each film's mean rating", "", "", decimal(plain.mean()), ""])
    print(table(["method", "stopped after", "CPU seconds", "error", "log-loss"], rows, left=2))
    last, peer = ours[-1], theirs[-1]
    level = next((run for run in ours if run.wrong.mean() <= peer.wrong.mean()), None)
    reach = f"is passed in {level.seconds / peer.seconds:.2f} of its time" if level else "is lower"
    # One person's pairs share films, so the standard error is clustered by person.
    gains = peer.wrong - last.wrong
    spread = np.linalg.norm(np.bincount(test.user, gains - gains.mean())) / len(gains)
    print(
        f"\nALS's final error {reach}. The whole fit takes {last.seconds / peer.seconds:.1f} times "
        f"ALS's time. With predicting, the peak is {last.megabytes:.0f} MB against "
        f"{peer.megabytes:.0f}.\n"
        f"ALS's error less ours is then {with_error(gains.mean(), spread, 3)}, "
        f"on {len(test):,} pairs, from {len(train):,} ratings.\n"
        f"ALS chose a ridge of {ridge}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    options = parser.parse_args()
    with Side(Als, options.data) as tuner:
        ridge, scale = tuner.call("tune")
    ours, theirs = [], []
    with Side(Druthers, options.data) as own, Side(Als, options.data) as peer:
        for passes, iterations in zip(PASSES, ITERATIONS, strict=True):
            ours.append(Run(own.seconds("run", passes), own.megabytes(), *own.call("score")))
            seconds = peer.seconds("run", ridge, iterations)
            theirs.append(Run(seconds, peer.megabytes(), *peer.call("score", scale)))
    report(ours, theirs, ridge, *load(options.data))


if __name__ == "__main__":
    main()
