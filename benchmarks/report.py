"""A report's time beside its fit's, and its size; and how often it claims what is not there.

python benchmarks/report.py DATA [--tasks NAME ...] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
import time
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy import features_of
from markdown import number, part, progress, table

import druthers
from druthers.report import standings, study, summary

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from arenas import arena

TASKS = ("llmfao", "light-field", "sushi-b", "movielens")
FIRST_SEED = 1000  # the rules were chosen on the first fifty
CLAIMS = {
    "An item is clearly first": "is clearly first",
    "People fall into segments": "They fall into",
    "An item differs by context": "Most clearly,",
    "An item rose or fell": "clearly moved",
    "An attribute matters most": "Over the levels tested",
    "A level is preferred": "clearly prefer",
}


def said(seed: int, people: int) -> str:
    """The summaries of a survey, an arena and a conjoint study, all answered at random."""
    votes = druthers.simulate(people, 8, 15, seed=seed, mean_sd=0, factor_sd=0, personal_sd=0)
    lines = [*summary.summary(standings.BoardFindings(druthers.fit(votes.answers)._record))]
    # Here the items do differ, but not by context or date.
    votes = arena(50 * people, 12, seed, contexts=4, deviation=0, days=300, drift=0).votes
    model = druthers.fit(votes, context="category", time="date")
    lines += standings.summary(standings.BoardFindings(model._record))
    random, rows = np.random.default_rng(seed), np.arange(people * 12 * 3)
    choices = pd.DataFrame({"user": rows // 36, "question": rows // 3, "alternative": rows % 3 + 1})
    choices["chosen"] = (rows % 3 == random.integers(3, size=people * 12).repeat(3)).astype(int)
    for name, levels in {"brand": "abcd", "size": "sml", "colour": "xy"}.items():
        choices[name] = random.choice([f"{name} {own}" for own in levels], len(rows))
    lines += study.lines(study.StudyFindings(druthers.fit(choices)._record))
    return " ".join(line.answer for line in lines)


def claims(seeds: int) -> None:
    counts, sizes = Counter[tuple[str, int]](), (3, 20, 100)
    for people in sizes:
        for text in (said(seed, people) for seed in range(FIRST_SEED, FIRST_SEED + seeds)):
            counts.update((claim, people) for claim, words in CLAIMS.items() if words in text)
        progress(people, *(counts[claim, people] for claim in CLAIMS))
    rows = [[claim, *(f"{counts[claim, own]} of {seeds}" for own in sizes)] for claim in CLAIMS]
    print(table(["False claim", *(f"{own} people" for own in sizes)], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    parser.add_argument("--seeds", type=int, default=50)
    options = parser.parse_args()
    druthers.fit(druthers.simulate(20, 5, 5).answers)  # loads the engine before the clock starts
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.tasks:
            task = options.data / "tasks" / name
            page = (options.keep or Path(scratch)) / f"{name}.html"
            start = time.process_time()
            model = druthers.fit(task / "train.csv", threads=1, **features_of(task))
            fitted = time.process_time()
            model.report(page)
            fit, report = fitted - start, time.process_time() - fitted
            size = page.stat().st_size / 1e6
            sizes = [number(len(model.items)), str(model).split()[0]]
            rows.append([name, *sizes, number(fit, 1), number(report, 1), number(size, 2)])
    print(table(["task", "items", "answers", "fit, s", "report, s", "size, MB"], rows))
    print(part("claims"))
    claims(options.seeds)


if __name__ == "__main__":
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    main()
