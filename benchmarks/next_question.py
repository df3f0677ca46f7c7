"""The time to fold in one answer and choose the next question, beside BoTorch's PairwiseGP.

    python benchmarks/next_question.py        # pip install "druthers[benchmarks]"

A person who has given 10 answers gives 20 more, each to the pair just chosen by BALD. Neither side
learns its hyperparameters again. Times are medians of CPU time, on one thread.
"""

import time
import warnings
from dataclasses import replace
from importlib.metadata import version
from itertools import islice

import numpy as np
import pandas as pd
import torch
from botorch.acquisition.preference import PairwiseBayesianActiveLearningByDisagreement
from botorch.models.pairwise_gp import PairwiseGP
from markdown import number, table
from threadpoolctl import threadpool_limits

import druthers
from druthers.analysis.questions import Rules, answered_pairs, choose
from druthers.api.folding import followed
from druthers.core.answers import Pairs
from druthers.data.merge import appended
from druthers.model.following import Change

PEOPLE, EACH, STEPS, FEATURES = 1000, 10, 20, 4
FEW, MANY, USER = 100, 10_000, "u0"


def fitted(items):
    """A model with random item features, which BoTorch needs, and the person's true utilities."""
    simulation = druthers.simulate(PEOPLE, items, EACH)
    truth = simulation.utilities.loc[USER]
    points = np.random.default_rng(0).random((items, FEATURES))
    features = pd.DataFrame(points, columns=list("wxyz")).assign(item=truth.index)
    model = druthers.fit(simulation.answers, item_features=features, threads=1)
    return model, truth[model.items], points[truth.index.get_indexer(model.items)]


def by_labels(model, truth, _):
    a, b = model.ask(USER, strategy="bald").loc[0, ["a", "b"]]
    while True:
        outcome = "a" if truth[a] > truth[b] else "b"
        answer = pd.DataFrame({"user": [USER], "a": a, "b": b, "outcome": outcome})
        start = time.process_time()
        model = model.update(answer)
        question = model.ask(USER, strategy="bald")
        yield time.process_time() - start
        a, b = question.loc[0, ["a", "b"]]


def by_indices(model, truth, _):
    record, user, random = model._record, model.users.get_loc(USER), np.random.default_rng(0)
    a, b, truth = 0, 1, truth.to_numpy()
    while True:
        start = time.process_time()
        answer = Pairs.of(user, [a], [b], 1 if truth[a] > truth[b] else -1, sided=True)
        old, new = record.answers, replace(record.answers, pairs=answer)
        record = followed(record, Change(old, new, appended(old, new), np.array([user])))
        rules = Rules(answered_pairs(record.answers, user))
        ((a, b, _),) = choose(record.fit.posterior, user, random, rules, strategy="bald")
        yield time.process_time() - start


def _pairwise_gp(model, truth, points, best_pair):
    points, truth = torch.tensor(points), truth.to_numpy()
    own = answered_pairs(model._record.answers, model.users.get_loc(USER)).T
    wins = torch.tensor([sorted(pair, key=lambda item: -truth[item]) for pair in own.tolist()])
    met, wins = wins.unique(return_inverse=True)
    gp, pairs = PairwiseGP(points[met], wins).eval(), torch.combinations(torch.arange(len(points)))
    pair = pairs[0]
    while True:
        pairs = pairs[(pairs != pair).any(dim=1)]
        start = time.process_time()
        won = torch.tensor([[0, 1] if truth[pair[0]] > truth[pair[1]] else [1, 0]])
        with torch.no_grad():
            gp = gp.condition_on_observations(points[pair], won)
            pair = pairs[best_pair(gp, points, pairs)]
        yield time.process_time() - start


def botorch(*task):
    def best_pair(gp, points, pairs):
        return PairwiseBayesianActiveLearningByDisagreement(gp)(points[pairs]).argmax()

    return _pairwise_gp(*task, best_pair)


def botorch_closed_form(*task):
    """Not BoTorch's own acquisition: one joint posterior, then Houlsby's approximation."""

    def best_pair(gp, points, pairs):
        posterior, (a, b) = gp.posterior(points), pairs.T
        mean, covariance = posterior.mean[:, 0], posterior.covariance_matrix
        lead = mean[a] - mean[b]
        variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
        chance, width = torch.special.ndtr(lead / (1 + variance).sqrt()), np.pi * np.log(2) / 2
        entropy = (torch.special.entr(chance) + torch.special.entr(1 - chance)) / np.log(2)
        left = (width / (variance + width)).sqrt() * (-(lead**2) / (2 * (variance + width))).exp()
        return (entropy - left).argmax()

    return _pairwise_gp(*task, best_pair)


def milliseconds(way, task):
    return 1e3 * np.median(list(islice(way(*task), 1, STEPS + 1)))  # the first step warms up


def main():
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with threadpool_limits(1):
        tasks = fitted(FEW), fitted(MANY)
        labels, indices = (
            [milliseconds(way, own) for own in tasks] for way in (by_labels, by_indices)
        )
        sampled, closed = (milliseconds(way, tasks[0]) for way in (botorch, botorch_closed_form))
    ours = {"`update`, then `ask`": labels, "The same on indices, without pandas": indices}
    theirs = {
        f"BoTorch {version('botorch')}: `PairwiseGP` with its BALD on every pair": sampled,
        "`PairwiseGP` with a closed-form BALD written for the benchmark": closed,
    }
    rows = [
        [name, f"{few:.1f} ms", f"{many:.0f} ms ({many / few:.1f} times as long)"]
        for name, (few, many) in ours.items()
    ] + [
        [name, f"{number(own)} ms ({own / labels[0]:.1f} times `update` and `ask`)", "not run"]
        for name, own in theirs.items()
    ]
    print(table(["", f"{FEW:,} items", f"{MANY:,} items"], rows))


if __name__ == "__main__":
    main()
