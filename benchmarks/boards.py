"""How often `explain` marks a difference or a change, rightly and wrongly; and a judge's worth.

    python benchmarks/boards.py [SEEDS]

Every arena is simulated.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import number, part, progress, span, table

import druthers
from druthers.api.support import TELLING

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from arenas import START, arena

LARGE = 0.3  # in utility, which is about 85 Elo
JUDGE_SEEDS = 3


def marks(seed: int, size: float) -> pd.DataFrame:
    """Every difference and change, beside the truth. Contexts and drift have this deviation."""
    truth = arena(6000, 20, seed, contexts=5, deviation=size, days=200, drift=size)
    explain = druthers.fit(truth.votes, context="category", time="date", threads=1).explain
    contexts = explain.contexts().rename(columns=lambda name: name.replace("difference", "change"))
    contexts["real"] = [
        (truth.board(int(context[1:])) - truth.board())[item]
        for context, item in zip(contexts["context"], contexts["item"], strict=True)
    ]
    changes = explain.changes(*(START + pd.Timedelta(days=day) for day in (20, 180)))
    changes["real"] = (truth.board(day=180) - truth.board(day=20))[changes["item"]].to_numpy()
    return pd.concat([contexts.assign(topic="contexts"), changes.assign(topic="changes")])


def width_ratio(seed: int, own: int, bias: float, shape: dict) -> tuple[float, float]:
    """A judge's worth; and people's intervals with it, over those with that many more votes."""
    shape = {"contexts": 2, "deviation": [0.0, bias], **shape}
    votes = arena(20_000, 20, seed, **shape).votes
    people, judge = (votes[votes["category"] == name] for name in ("c0", "c1"))
    model = druthers.fit(pd.concat([people.head(own), judge.head(5000)]), context="category")
    worth = model.explain.judges("c0").set_index("judge")["worth"]["c1"]
    more = arena(20_000, 20, seed, **shape | {"prompts": 0, "voters": 0}).votes
    more = more[more["category"] == "c0"].tail(round(worth))
    fresh = {
        name: [f"new{at}" for at in more.index] for name in ("prompt", "user") if name in votes
    }
    alone = druthers.fit(pd.concat([people.head(own), more.assign(**fresh)]))
    boards = model.ranking(context="c0"), alone.ranking()
    widths = [(board["score_high"] - board["score_low"]).mean() for board in boards]
    return worth, widths[0] / widths[1]


def judges() -> None:
    rows = []
    for name, *case in [
        ("Biased by 0.05", 1000, 0.05, {}),
        ("Biased by 0.15", 1000, 0.15, {}),
        ("Biased by 0.3", 1000, 0.3, {}),
        ("Votes at random", 1000, 0.0, {"sharpness": [1, 0]}),
        ("Biased by 0.1", 60, 0.1, {}),
        ("Biased by 0.1", 200, 0.1, {}),
        ("Biased by 0.1", 5000, 0.1, {}),
        ("The same, with 300 voters", 1000, 0.1, {"voters": 300}),
        ("The same, on 80 prompts", 1000, 0.1, {"prompts": 80}),
        ("The same, with ties", 1000, 0.1, {"tie_width": 0.4}),
    ]:
        worth, ratio = np.array([width_ratio(seed, *case) for seed in range(JUDGE_SEEDS)]).T
        rows.append([name, number(case[0]), number(worth.mean()), span(ratio, 2)])
        progress(*rows[-1])
    print(table(["The judge", "People's votes", "`worth`", "Ratio of widths"], rows))


def evidence(seeds: int) -> None:
    def of_contexts(seed: int, size: float) -> float:
        votes = arena(3000, 12, seed, contexts=4, deviation=size).votes
        return druthers.fit(votes, context="category").explain.contexts()["log_bayes_factor"][0]

    def of_groups(seed: int, size: float) -> float:
        votes = arena(3000, 12, seed, contexts=4, deviation=size, voters=400).votes
        votes["user"] += votes["category"]
        people = votes[["user", "category"]].drop_duplicates()
        explain = druthers.fit(votes).explain
        return explain.groups("category", user_features=people)["log_bayes_factor"][0]

    rows = []
    for size in (0.0, 0.1, 0.2):
        found = np.array([[of_contexts(at, size), of_groups(at, size)] for at in range(seeds)])
        rows.append([f"{size:g}", *(f"{own} of {seeds}" for own in (found > TELLING).sum(axis=0))])
        progress(*rows[-1])
    print(table(["True deviation", "`contexts`", "`groups`"], rows, left=0))


def main(seeds: int) -> None:
    rows = []
    for size in (0.0, 0.25):
        every = pd.concat([marks(seed, size) for seed in range(seeds)], ignore_index=True)
        for topic, own in every.groupby("topic", sort=False):
            marked, large = own[own["credible"]], own[own["real"].abs() > LARGE]
            wrong = (marked["change"] * marked["real"] <= 1e-9).sum()
            covered = own["real"].between(own["change_low"], own["change_high"]).mean()
            found = f"{large['credible'].sum()} of {len(large)}" if len(large) else ""
            counts = map(number, (len(own), len(marked), wrong))
            rows.append([f"{size:g}", f"`{topic}`", *counts, found, f"{covered:.0%}"])
            progress(*rows[-1])
    headings = "Rows", "Marked", "Marked wrongly", "Large effects found", "90% intervals that cover"
    print(table(["True deviation", "Topic", *headings], rows, left=2))

    print(part("judges"))
    judges()
    print(part("evidence"))
    evidence(4 * seeds)


if __name__ == "__main__":
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
