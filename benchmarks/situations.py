"""Contexts, clusters, judges and time: beside peers, in simulation, and at scale.

python benchmarks/situations.py contexts | time | clusters DATA      (time needs kickscore)
python benchmarks/situations.py judges | buying | scale
"""

import argparse
import resource
import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rating_peers
from markdown import decimal, number, part, progress, table
from scipy.special import ndtr

import druthers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from arenas import arena

YEARS, TUNING_YEARS = range(2015, 2020), (2013, 2014)
SIMULATIONS, RESAMPLES = 100, 400
VOTES, VOTERS, ITEMS = 3_000_000, 1_050_000, 300  # of the large arena
COSTS = {"c0": 1.0, "c1": 0.02}  # of a person's vote, and of the judge's
PILOT, BUDGETS, BUYERS = 100, (170, 300, 500), range(20)  # votes from each; costs in all; seeds


def timed(job, *arguments, clock=time.process_time, **options):
    began = clock()
    return job(*arguments, **options), clock() - began


def contexts(data):
    rows = []
    for task in sorted((data / "contexts").iterdir()):
        train, test = (pd.read_csv(task / f"{name}.csv") for name in ("train", "test"))
        model = druthers.fit(train, context=train.columns[-1])
        ours = model.evaluate(test, new_items=True).log_loss
        theirs = rating_peers.bradley_terry(train, test, train.columns[-1])
        rows.append([task.name, *map(decimal, (ours, *theirs))])
        progress(*rows[-1])
    peers = "one board", "separate boards", "shared and own effects"
    print(table(["task", "druthers", *peers], rows))


def dated(data):
    rows = []
    for task in sorted((data / "dated").iterdir()):
        games = pd.read_csv(task / "games.csv", parse_dates=["date"])
        options = {"context": "surface"} if "surface" in games else {"covariates": ["home"]}
        druthers.fit(games.head(300), time="date", **options)  # loads the kernels

        def before(year, games=games):
            return games[games.date.dt.year < year]

        last = rating_peers.scored(games, TUNING_YEARS[-1])
        setting = min(
            rating_peers.KICKSCORE_SETTINGS,
            key=lambda own: rating_peers.kickscore_fit(before(TUNING_YEARS[-1]), own)(last).mean(),
        )
        found, sizes = [], []
        for year in YEARS:
            later = rating_peers.scored(games, year)
            model, ours = timed(druthers.fit, before(year), time="date", threads=1, **options)
            losses, theirs = timed(rating_peers.kickscore_fit, before(year), setting)
            found.append([model.evaluate(later).log_loss, losses(later).mean(), ours, theirs])
            sizes.append(len(later))
        loss, kickscore, ours, theirs = np.average(found, axis=0, weights=sizes)
        elo = rating_peers.elo(games, TUNING_YEARS, YEARS)
        times = number(ours, 2), number(theirs, 1), number(theirs / ours, 1)
        rows.append([task.name, *map(decimal, (loss, elo, kickscore)), *times])
        progress(*rows[-1])
    timings = "seconds", "kickscore's", "times faster"
    print(table(["task", "druthers", "Elo", "kickscore", *timings], rows))


def covered(ranking, board):
    """The share of the true scores that the intervals hold, and their mean width."""
    chances = ndtr(np.subtract.outer(board.to_numpy(), board.to_numpy()))
    truth = pd.Series(100 * (chances.sum(axis=1) - 0.5) / (len(board) - 1), board.index)
    own = ranking.set_index("item").loc[truth.index]
    return 100 * truth.between(own.score_low, own.score_high).mean(), (
        own.score_high - own.score_low
    ).mean()


def clusters(data):
    simulated_clusters()
    print(part("bootstrap"))
    clusters_beside_bootstrap(data)


def simulated_clusters():
    rows = []
    for votes, items, prompts, share in [
        (2400, 6, 80, 0.6),
        (1500, 10, 20, 0.4),
        (3000, 20, 300, 0.5),
        (600, 8, 8, 0.3),
        (1500, 10, 50, 0.0),
    ]:
        found = []
        for seed in range(SIMULATIONS):
            made = arena(votes, items, seed, prompts=prompts, prompt_share=share)
            fits = (druthers.fit(made.votes, cluster=name) for name in ("prompt", "none"))
            found.append([covered(model.ranking(), made.board())[0] for model in fits])
        cells = (number(own, 1) for own in np.mean(found, axis=0))
        rows.append([f"{votes:,}; {items}; {prompts}", f"{share:g}", *cells])
        progress(*rows[-1])
    headings = "prompts' share of the noise", "coverage, %", "without `--cluster`"
    print(table(["votes; items; prompts", *headings], rows))


def clusters_beside_bootstrap(data):
    votes = pd.read_json(data / "exports" / "mtbench-gpt4.jsonl", lines=True)
    prompts, random = [own for _, own in votes.groupby("question_id")], np.random.default_rng(0)

    def elo(answers, **options):
        return druthers.fit(answers, **options).ranking(scale="elo").set_index("item")

    draws = (random.integers(len(prompts), size=len(prompts)) for _ in range(RESAMPLES))
    samples = (pd.concat([prompts[at] for at in draw]) for draw in draws)
    again = pd.concat([elo(sample, cluster="none").elo for sample in samples], axis=1)
    bootstrap = again.quantile(0.95, axis=1) - again.quantile(0.05, axis=1)
    ours, plain = (
        own.elo_high - own.elo_low
        for own in (elo(votes, cluster="question_id"), elo(votes, cluster="none"))
    )
    rows = [
        [
            item,
            number(own),
            number(bootstrap[item]),
            number(own / bootstrap[item], 2),
            number(plain[item]),
        ]
        for item, own in ours.items()
    ]
    headings = "`--cluster`", "bootstrap", "ratio", "without `--cluster`"
    print(table(["width of the 90% Elo interval", *headings], rows))


def judges(_):
    rows = []
    for items, human, judged, bias, sharpness in [
        (6, 100, 2400, 0.15, 1),
        (10, 200, 3000, 0.25, 1.5),
        (20, 400, 5000, 0.1, 1),
        (20, 400, 5000, 0.5, 0.7),
        (10, 300, 3000, 0.0, 0),
    ]:
        found = []
        for seed in range(SIMULATIONS):
            made = arena(
                human + judged,
                items,
                seed,
                contexts=2,
                deviation=[0, bias],
                shares=[human, judged],
                sharpness=[1, sharpness],
            )
            votes, board = made.votes, made.board(0)
            both = druthers.fit(votes, context="category").ranking(context="c0")
            alone, pooled = (
                druthers.fit(own).ranking() for own in (votes[votes.category == "c0"], votes)
            )
            found.append(
                [*covered(both, board), covered(alone, board)[1], covered(pooled, board)[0]]
            )
        cells = (number(own, 1) for own in np.mean(found, axis=0))
        rows.append([f"{items}; {human}; {judged:,}", f"{bias:g}; {sharpness:g}", *cells])
        progress(*rows[-1])
    case = "items; people's votes; judge's", "judge's bias; sharpness"
    figures = "coverage, %", "width", "width, people alone", "coverage pooled, %"
    print(table([*case, *figures], rows, left=2))


def squared_error(votes, truth):
    model = druthers.fit(votes, context="category", threads=1)
    miss = model.ranking(context="c0").set_index("item")["utility"] - truth.board(0)
    return model, miss.var()


def purchases(seed, bias, sharpness):
    """At each budget: the squared error, and the judge's votes."""
    truth = arena(4 * PILOT, 20, seed, contexts=2, deviation=[0, bias], sharpness=[1, sharpness])
    votes, random = truth.votes.groupby("category").head(PILOT), np.random.default_rng([seed, 1])
    model = squared_error(votes, truth)[0]
    for budget in BUDGETS:
        left = budget - votes.category.map(COSTS).sum()
        for n in (500, 5000):
            asked = model.ask(population=True, board="c0", cost=COSTS, n=n)
            if (spent := asked.category.map(COSTS).cumsum()).max() > left:
                break
        votes = pd.concat([votes, truth.answered(asked[spent <= left], random)])
        model, error = squared_error(votes, truth)
        yield error, votes.category.map(COSTS).sum(), (votes.category == "c1").sum()


def buying(_):
    """Precision grows evenly with random votes, which gives the number that would do as well."""
    sizes, errors, rows = np.array([100, 300, 1000, 4000]), [], []
    for seed in BUYERS:
        truth = arena(12_000, 20, seed, contexts=2, deviation=0)
        people = truth.votes[truth.votes.category == "c0"]
        errors.append(
            [squared_error(own(n), truth)[1] for own in (people.head, people.tail) for n in sizes]
        )
    precision = 1 / np.reshape(errors, (-1, len(sizes))).mean(axis=0)
    for bias, sharpness in [(0.05, 1), (0.1, 1), (0.15, 1), (0.3, 1), (0.0, 0)]:
        error, spent, judged = np.mean([[*purchases(s, bias, sharpness)] for s in BUYERS], 0).T
        shares = (f"{own:.0%}" for own in spent / np.interp(1 / error, precision, sizes))
        judge = f"Biased by {bias:g}" if sharpness else "Votes at random"
        rows.append([judge, *shares, f"{COSTS['c1'] * judged[-1] / spent[-1]:.0%}"])
        progress(*rows[-1])
    budgets = (f"With {budget} spent" for budget in BUDGETS)
    print(table(["The judge", *budgets, "Of that, on the judge"], rows))


def scale(_):
    """Wall seconds on two threads, from a frame to the model."""
    options = {"context": "category", "time": "date", "threads": 2, "clock": time.perf_counter}
    shape = {"contexts": 20, "deviation": 0.1, "days": 730, "drift": 0.1, "tie_width": 0.3}
    timed(druthers.fit, arena(3000, 10, voters=1000, **shape).votes, **options)  # loads the kernels
    votes = arena(VOTES, ITEMS, voters=VOTERS, side=0.05, **shape).votes
    is_new = votes.date == votes.date.max()
    votes, day = votes[~is_new], votes[is_new]
    plain = timed(druthers.fit, votes, threads=2, clock=time.perf_counter)[1]
    model, whole = timed(druthers.fit, votes, **options)
    update = timed(model.update, day, threads=2, clock=time.perf_counter)[1]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    rows = [
        ["Fit, without context and time", number(plain, 1), number(plain / whole, 2)],
        ["Fit, with both", number(whole, 1), "1"],
        [f"Update with a day's {len(day):,} votes", number(update, 1), number(update / whole, 2)],
    ]
    print(table(["job", "seconds", "ratio"], rows))
    print(f"\nThe model has {len(model.users):,} voters. Memory peaks at {peak:.2f} GiB.")


def main():
    parts = {
        "contexts": contexts,
        "time": dated,
        "clusters": clusters,
        "judges": judges,
        "buying": buying,
        "scale": scale,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, nargs="?")
    options = parser.parse_args()
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    parts[options.part](options.data)


if __name__ == "__main__":
    main()
