"""Intervals where answers depart from the simplest story, and the checks of a fit.

python benchmarks/checking.py coverage | flips | cycles
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
from markdown import decimal, number, progress, table, with_error
from scipy.stats import mannwhitneyu

import druthers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import departures
from arenas import arena

STUDIES = {
    "each generation is better, with `--time`": departures.generations,
    "one year is mistyped": departures.mistyped_year,
    "8 people stretch a graded scale differently": departures.stretched_grades,
    "people differ in their tie width": departures.own_tie_widths,
    "people differ in their noise": departures.own_noise,
    "one in ten strays far from the crowd": departures.some_stray,
    "a judge gives chances": departures.chances,
    "home is nearly always first": departures.home,
    "only people call ties, and not the judge": departures.only_people_tie,
    "only the judge likes long replies": departures.judge_likes_length,
    "the judge casts 80 % of the votes, at random": departures.random_judge,
}


def coverage(seeds):
    rows = []
    for name, simulate in STUDIES.items():
        studies = (simulate(np.random.default_rng(seed)) for seed in seeds)
        found = [own.coverage(druthers.fit(own.votes, **own.options)) for own in studies]
        error = np.std(found, ddof=1) / np.sqrt(len(found))
        rows.append([name, with_error(np.mean(found), error, 1, number)])
        progress(*rows[-1])
    print(table(["study", "coverage, %"], rows))


def flips(seeds):
    rows = []
    for people, items, votes, taste in [
        (50, 40, 3000, 0),
        (1, 100, 2000, 0),
        (1, 200, 1000, 0),
        (30, 15, 3000, 0.7),
    ]:
        found = []
        for random in map(np.random.default_rng, seeds[:20]):
            worth = random.normal(0, 1.7, items) + random.normal(0, taste, (people, items))
            (a, b), user = (
                departures.pairs(random, items, votes),
                random.integers(people, size=votes),
            )
            lead, flipped = worth[user, a] - worth[user, b], random.random(votes) < 0.05
            said = (lead + random.normal(size=votes)) * np.where(flipped, -1, 1)
            ours = druthers.fit(departures.table(a, b, said, user=user)).explain.answers().p
            both = (
                mannwhitneyu(own[~flipped], own[flipped]) for own in (ours, lead * np.sign(said))
            )
            found.append([own.statistic / flipped.sum() / (~flipped).sum() for own in both])
        cells = (decimal(own, 3) for own in np.mean(found, axis=0))
        rows.append([f"{people}; {items}; {votes:,}", f"{taste:g}", *cells])
        progress(*rows[-1])
    print(
        table(["people; items; votes", "tastes' deviation", "AUC", "by the true utilities"], rows)
    )


def cycles(seeds):
    def circle(seed):
        random = np.random.default_rng(seed)
        worth, (a, b) = (
            np.append(np.zeros(3), random.normal(0, 0.5, 7)),
            departures.pairs(random, 10, 3000),
        )
        lead = (
            worth[a] - worth[b] + 0.6 * (np.maximum(a, b) < 3) * np.where((b - a) % 3 == 1, 1, -1)
        )
        return departures.table(a, b, lead + random.normal(size=len(a)))

    studies = {
        "3 equal items": lambda seed: arena(300, 3, seed, spread=0.0).votes,
        "30 equal items": lambda seed: arena(10_000, 30, seed, spread=0.0).votes,
        "8 close items, 5 voters who differ": lambda seed: (
            arena(3000, 8, seed, spread=0.1, voters=5, taste_share=0.6).votes
        ),
        "8 close items, 10 prompts": lambda seed: (
            arena(3000, 8, seed, spread=0.1, prompts=10).votes
        ),
        "best-worst, 10 items": lambda seed: (
            druthers.simulate(100, 10, 6, seed, kind="best-worst").answers
        ),
        "one circle among 10 items, each won 73 % of the time": circle,
    }
    rows = []
    for name, simulate in studies.items():
        found = [len(druthers.fit(simulate(seed)).explain.cycles()) > 0 for seed in seeds]
        rows.append([name, number(100 * np.mean(found))])
        progress(*rows[-1])
    print(table(["study", "with a circle reported, %"], rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["coverage", "flips", "cycles"])
    parser.add_argument("--seeds", type=int, nargs=2, default=(0, 100), metavar=("FROM", "TO"))
    options = parser.parse_args()
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    globals()[options.what](range(*options.seeds))


if __name__ == "__main__":
    main()
