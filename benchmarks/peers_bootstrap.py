"""A leaderboard with 90% intervals on LLMFAO, beside evalica's bootstrap of Bradley–Terry.

    python benchmarks/peers_bootstrap.py DATA

Each side is timed from the CSV file of all votes, ties included, to the intervals. Log-loss comes
from a separate fit to the task's training answers, and no side is told who gave a test answer.
"""

import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import decimal, number, table
from side_by_side import Side, take_turns

RESAMPLES, LEVEL = 1000, 0.9


class Druthers:
    def __init__(self, data, method):
        import druthers

        self.fit, self.data, self.method = druthers.fit, data, method
        self.run(0)  # loads the kernels

    def run(self, seed):
        votes = self.data / "exports" / "llmfao.csv"
        self.table = self.fit(
            votes, method=self.method, cluster="none", threads=1, seed=seed
        ).ranking(level=LEVEL)

    def scores(self):
        return self.table.set_index("item").score

    def log_loss(self, train, test):
        model = self.fit(train, method=self.method, threads=1)
        pairs = pd.DataFrame({"a": test.winner, "b": test.loser})
        return -np.log(model.predict(pairs).p_a).mean()


class Evalica:
    def __init__(self, data):
        import evalica

        self.evalica, self.data = evalica, data
        self.run(0, resamples=10)

    def run(self, seed, resamples=RESAMPLES):
        evalica, winner = self.evalica, self.evalica.Winner
        votes = pd.read_csv(self.data / "exports" / "llmfao.csv")
        outcomes = votes.winner.map({"left": winner.X, "right": winner.Y, "tie": winner.Draw})
        # Each resample looks its items up again, which is quicker for numbers than for names.
        sides, self.items = pd.factorize(pd.concat([votes.left, votes.right]))
        self.result = evalica.bootstrap(
            evalica.bradley_terry,
            *sides.reshape(2, -1).tolist(),
            outcomes.tolist(),
            n_resamples=resamples,
            confidence_level=LEVEL,
            bootstrap_method="percentile",  # the default, BCa, adds a fit for each vote
            random_state=seed,
        )

    def scores(self):
        return self.result.result.scores.sort_index().set_axis(self.items)

    def log_loss(self, train, test):
        outcomes = [self.evalica.Winner.X] * len(train)
        strength = self.evalica.bradley_terry(train.winner, train.loser, outcomes).scores
        return np.log1p(test.loser.map(strength) / test.winner.map(strength)).mean()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--turns", type=int, default=3)
    options = parser.parse_args()
    task = options.data / "tasks" / "llmfao"
    train, test = (pd.read_csv(task / name, dtype=str) for name in ("train.csv", "test.csv"))
    with ExitStack() as stack:
        sides = {
            "evalica": Side(Evalica, options.data),
            "druthers": Side(Druthers, options.data, "hierarchical"),
            "druthers, `pooled`": Side(Druthers, options.data, "pooled"),
        }
        times = take_turns([stack.enter_context(side) for side in sides.values()], options.turns)
        theirs = sides["evalica"].call("scores")
        rows = []
        for (name, side), seconds in zip(sides.items(), times, strict=True):
            is_ours, peak = name != "evalica", side.megabytes()
            faster = number(times[0] / seconds) if is_ours else ""
            tau = decimal(side.call("scores").corr(theirs, method="kendall"), 2) if is_ours else ""
            loss = decimal(side.call("log_loss", train, test))
            rows.append([name, number(seconds, 2), faster, number(peak), loss, tau])
    headings = "CPU seconds", "times faster", "peak MB", "log-loss", "Kendall's τ with evalica"
    print(table(["method", *headings], rows))


if __name__ == "__main__":
    main()
