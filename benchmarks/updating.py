"""How far a run of updates strays from one fit to the same answers, and what an update costs.

    python benchmarks/updating.py

The later answers come from another simulated crowd, whose tastes are unrelated to the first's.
"""

import time
import warnings

import numpy as np
import pandas as pd
from markdown import decimal, number, table

import druthers

UPDATES, CHECKED_EVERY = 60, 3
#: The arguments of `simulate`, and the options of `fit`.
STUDIES = {
    "Pairs; 150 people, 20 items": ((150, 20, 15), {}, {}),
    "Pairs; 1,000 people, 100 items": ((1000, 100, 10), {}, {}),
    "Pairs; 1,000 people, 1,000 items": ((1000, 1000, 20), {}, {}),
    "Pairs; 10 people, 300 items": ((10, 300, 300), {}, {}),
    "Ties and contexts; 300 people, 20 items": (
        (300, 20, 15),
        {"kind": "ties"},
        {"context": "site"},
    ),
    "Best-worst; 300 people, 20 items": ((300, 20, 10), {"kind": "best-worst"}, {}),
    "Ratings; 500 people, 100 items": ((500, 100, 20), {"kind": "ratings"}, {}),
}


def gaps(updated, whole, asked):
    found, wanted = (each.ranking().set_index("item")["score"] for each in (updated, whole))
    chances = updated.predict(asked)["p_a"] - whole.predict(asked)["p_a"]
    return (found - wanted).abs().max(), chances.abs().mean(), chances.abs().max()


def measure(size, kind, options):
    first, later = (druthers.simulate(*size, seed=seed, **kind).answers for seed in (0, 1))
    if options:
        first, later = first.assign(site=first.index % 5), later.assign(site=0)
    questions = (
        later.groupby(["user", "question"]) if "question" in later else later.groupby(level=0)
    )
    batches = [batch.assign(user="late " + batch["user"]) for _, batch in questions][:UPDATES]
    model, random = druthers.fit(first, threads=1, **options), np.random.default_rng(0)
    found, passes, updating, fitting = [], [], [], []
    for done, batch in enumerate(batches, 1):
        start = time.process_time()
        model = model.update(batch, threads=1, progress=lambda at, _: passes.append(at))
        updating.append(time.process_time() - start)
        if done % CHECKED_EVERY == 0:
            start = time.process_time()
            whole = druthers.fit(pd.concat([first, *batches[:done]]), threads=1, **options)
            fitting.append(time.process_time() - start)
            a, b = random.random((200, len(whole.items))).argsort()[:, :2].T
            users = np.append(random.choice(whole.users, 150), [batch["user"].iloc[0]] * 50)
            asked = pd.DataFrame({"user": users, "a": whole.items[a], "b": whole.items[b]})
            found.append(gaps(model, whole, asked))
    score, mean, most = np.max(found, axis=0)
    cost = f"{np.mean(updating) / np.mean(fitting):.0%}"
    return [passes.count(1), number(score, 1), decimal(mean, 3), decimal(most, 3), cost]


if __name__ == "__main__":
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    headings = ["Study", "Refits", "Score", "Chance, mean", "Chance, largest", "Time, of a fit's"]
    print(table(headings, [[name, *measure(*study)] for name, study in STUDIES.items()]))
