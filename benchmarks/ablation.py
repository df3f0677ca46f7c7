"""What each of the default method's constants is worth, on validation folds of training answers.

    python benchmarks/ablation.py DATA [--only CONSTANT ...] [--tasks NAME ...]

No test answer is read. Each row switches one thing off, or makes it neutral, and gives the rise in
validation log-loss: above zero, the constant pays.
"""

import argparse
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import progress, signed, table, with_error

from druthers.analysis.evaluation import splits
from druthers.core.answers import Answers, Pairs
from druthers.core.problem import Problem
from druthers.data import read_answers, read_features
from druthers.model.constants import DEFAULTS, Constants
from druthers.model.fit import fit

OFF = 1e-3  # a prior this narrow holds its parameter at the centre
TRIALS = [
    ("reaction", False),
    ("leverage", False),
    ("softening", False),
    ("most_leverage_boost", 1.0),
    ("leaning_width", OFF),
    ("item_width", OFF),
    ("stray_share", 1e-9),
    ("relevance_width", OFF),
    ("inducing_items", 16),
    ("inducing_users", 0),
    ("most_factors", 8),
    ("low_scale_width", DEFAULTS.vague_width),
    ("factor_variance", 1.0),
    ("taste_variance", 1.0),
]
MOST_PASSES = 100
ENOUGH = 4000  # validation answers; a large task needs fewer than its five folds


def folds(name: str, answers: Answers) -> list[tuple[Answers, Answers]]:
    if name != "movielens":
        return list(islice(splits.folds(answers, 5), 1 + 5 * ENOUGH // len(answers)))
    # Its test is of films that the person did not rate in training, so films are held out.
    pairs, none = answers.pairs, np.zeros(0, bool)
    held = np.random.default_rng(0).random((len(answers.users), len(answers.items))) < 0.25
    a, b = held[pairs.user, pairs.a], held[pairs.user, pairs.b]
    return [(answers.take(~a & ~b, none), answers.take(a & b, none))]


def problems(task: Path) -> list[tuple[Problem, Answers]]:
    answers = read_answers(task / "train.csv").answers
    features = [
        read_features(path, key).encode(labels) if path.exists() else np.empty((len(labels), 0))
        for key, labels in (("item", answers.items), ("user", answers.users))
        for path in [task / f"{key}s.csv"]
    ]
    return [
        (Problem(shown, *features, max_passes=MOST_PASSES), held)
        for shown, held in folds(task.name, answers)
    ]


def validate(own: list[tuple[Problem, Answers]], constants: Constants) -> tuple[np.ndarray, int]:
    """Each held-out answer's loss, and the most passes."""
    losses, passes = [], 0
    for problem, held in own:
        result, pairs = fit(problem, constants=constants), held.pairs
        lead, variance = result.posterior.differences(pairs.user, pairs.a, pairs.b)
        losses.append(-np.log(result.posterior.likelihood.exceeds(pairs.outcome * lead, variance)))
        passes = max(passes, result.passes)
    return np.concatenate(losses), passes


def made_up(kind: str, seed: int) -> tuple[Problem, Answers]:
    """What none of the tasks has: 20 answers in all, or a taste that is bent in a user feature."""
    random = np.random.default_rng(seed)
    users, items, each = {"few": (5, 12, 4), "bent": (300, 10, 3)}[kind]
    age = random.normal(size=(users, 1))
    taste = np.abs(age) * 2.0 - 1.6 if kind == "bent" else age
    utilities = random.normal(size=items) + taste * random.normal(size=items)
    utilities += 0.5 * random.normal(size=(users, items))

    def answered(count: int) -> Answers:
        user = np.repeat(np.arange(users), count)
        a = random.integers(items, size=len(user))
        b = (a + random.integers(1, items, len(user))) % items
        noise = random.normal(size=len(user))
        outcome = np.sign(utilities[user, a] - utilities[user, b] + noise)
        return Answers.of(pd.RangeIndex(users), pd.RangeIndex(items), Pairs.of(user, a, b, outcome))

    features = age if kind == "bent" else age[:, :0]
    problem = Problem(answered(each), np.empty((items, 0)), features, max_passes=MOST_PASSES)
    return problem, answered(3000 // users)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--tasks", nargs="+")
    options = parser.parse_args()
    names = options.tasks or sorted(p.parent.name for p in options.data.glob("tasks/*/train.csv"))
    tasks = [problems(options.data / "tasks" / name) for name in names]
    tasks += [[made_up(kind, seed) for seed in range(n)] for kind, n in (("few", 30), ("bent", 3))]
    usual, passes = zip(*(validate(own, DEFAULTS) for own in tasks), strict=True)
    rows = [["as they are", *[""] * 6, max(passes)]]
    for name, value in TRIALS:
        if options.only and name not in options.only:
            continue
        constants = replace(DEFAULTS, **{name: value})
        losses, passes = zip(*(validate(own, constants) for own in tasks), strict=True)
        *rises, few, bent = [new - old for new, old in zip(losses, usual, strict=True)]
        means = np.array([rise.mean() for rise in rises])
        error = np.sqrt(sum(rise.var() / len(rise) for rise in rises)) / len(rises)
        row = [f"`{name}`", f"{getattr(DEFAULTS, name):g}", f"{value:g}"]
        row += [with_error(means.mean(), error, style=signed)]
        row += [f"{signed(means.max())}, {names[means.argmax()]}"]
        rows.append([*row, signed(few.mean()), signed(bent.mean()), max(passes)])
        progress(*rows[-1])
    headings = ["constant", "is", "tried", "mean rise", "largest rise", "few answers", "bent"]
    print(table([*headings, "most passes"], rows))


if __name__ == "__main__":
    main()
