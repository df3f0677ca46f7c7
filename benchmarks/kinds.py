"""Every kind of answer: interval coverage, recovered biases, ties on real votes, whole rankings.

    python benchmarks/kinds.py [DATA] [--draws N] [--splits N] [--parts NAME ...]

DATA holds exports/llmfao.csv, exports/mtbench-human.jsonl, cems/preferences.csv and
sushi/sushi3a.5000.10.order. Without it, only the simulations run.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import decimal, part, signed, table, with_error

import druthers
from druthers.analysis.evaluation import splits
from druthers.analysis.evaluation.metrics import answer_losses
from druthers.analysis.evaluation.paired import Estimate, clustered_mean
from druthers.analysis.evaluation.questions import KINDS, STRONG
from druthers.core.problem import Problem
from druthers.data import ReadOptions, read_answers
from druthers.data.sides import with_trusted_sides
from druthers.methods import METHODS

TIE_WIDTH, SIDE_BIAS, EFFECT = 0.5, 0.3, 0.4
TRUE_EFFECTS = {
    "tie": TIE_WIDTH,
    "grade": STRONG * TIE_WIDTH,
    "covariate": EFFECT,
    "side": SIDE_BIAS,
}
CEMS = {
    "user": "student",
    "a": "school1",
    "b": "school2",
    "a_won": "win1",
    "b_won": "win2",
    "tie": "tied",
}
VOTES = {
    "llmfao": ("exports/llmfao.csv", {}),
    "mtbench-human": ("exports/mtbench-human.jsonl", {}),
    "cems": ("cems/preferences.csv", CEMS),
}
SUSHI_PEOPLE, SUSHI_HELD_OUT, SUSHI_KNOWN = 200, 200, 6

#: The cells of each row of a table.
Rows = Iterator[list[str]]


def coverage(options: argparse.Namespace) -> Rows:
    for kind in KINDS:
        if kind == "pairs":  # the first study of intervals.py
            continue
        covered, widths = [], []
        answers = 10 if kind in ("ties", "graded") else 6 if kind == "ratings" else 4
        for seed in range(options.draws):
            simulation = druthers.simulate(60, 10, answers, seed, kind=kind)
            ranking = druthers.fit(simulation.answers, threads=1).ranking().set_index("item")
            true = simulation.truth.set_index("item")["score"][ranking.index]
            covered.append(100 * true.between(ranking["score_low"], ranking["score_high"]).mean())
            widths.append((ranking["score_high"] - ranking["score_low"]).mean())
        mean, error = np.mean(covered), np.std(covered, ddof=1) / np.sqrt(options.draws)
        yield [kind, str(answers), f"{mean:.1f} ± {error:.1f}", f"{np.mean(widths):.1f}"]


def effects(options: argparse.Namespace) -> Rows:
    biases = {"tie_width": TIE_WIDTH, "side_bias": SIDE_BIAS, "covariate_effect": EFFECT}
    found = pd.concat(
        druthers.fit(
            druthers.simulate(60, 10, 20, seed, kind="graded", **biases).answers,
            covariates=["covariate"],
            threads=1,
        ).effects()
        for seed in range(2 * options.draws)
    )
    for kind, true in TRUE_EFFECTS.items():
        own = found[found["kind"] == kind]
        estimate, covered = own["estimate"], ((own["low"] <= true) & (true <= own["high"])) * 100.0
        yield [
            own["name"].iloc[0],
            f"{true:g}",
            f"{estimate.mean():.3f} ± {estimate.sem():.3f}",
            f"{covered.mean():.0f} ± {covered.sem():.0f}",
        ]


def ties(options: argparse.Namespace) -> Rows:
    for name, (path, columns) in VOTES.items():
        reading = read_answers(options.data / path, ReadOptions(columns=columns))
        answers, _ = with_trusted_sides(reading.answers)
        plain = np.empty((len(answers.items), 0)), np.empty((len(answers.users), 0))
        losses, held_out = {"hierarchical": [], "pooled": []}, []
        for seed in range(options.splits):
            training, held = splits.holdout(answers, 0.2, seed)
            held_out.append(held.pairs)
            for method, own in losses.items():
                fit = METHODS[method].run(Problem(training, *plain, 0, 1, None), {})
                own.append(answer_losses(fit.posterior, held.pairs)[0])
        ours, pooled = (np.concatenate(own) for own in losses.values())
        count = np.concatenate([pairs.count for pairs in held_out])
        user = np.concatenate([pairs.user for pairs in held_out])
        means = [decimal(np.average(loss, weights=count)) for loss in (ours, pooled)]
        yield with_gain([name, *means], clustered_mean(pooled - ours, count, user))


def rankings(options: argparse.Namespace) -> Rows:
    """Held-out people give the order of some items; the order of the others is predicted."""
    orders = np.loadtxt(options.data / "sushi/sushi3a.5000.10.order", int, skiprows=1)[:, 2:]
    for name in ("their last four", "four at random"):
        losses, users = {"whole": [], "broken": []}, []
        for seed in range(options.splits):
            random = np.random.default_rng(seed)
            people = random.choice(len(orders), SUSHI_PEOPLE + SUSHI_HELD_OUT, replace=False)
            places = np.tile(np.arange(10), (len(people), 1))
            turn = places if name == "their last four" else random.permuted(places, axis=1)
            hidden = (turn >= SUSHI_KNOWN) & (np.arange(len(people)) >= SUSHI_PEOPLE)[:, None]
            columns = {"user": people.repeat(10), "question": 1, "item": orders[people].ravel()}
            ranks = pd.DataFrame({**columns, "rank": places.ravel() + 1})
            known, test = ranks[~hidden.ravel()], broken(ranks[hidden.ravel()])
            users.append(test["user"])
            for form, answers in (("whole", known), ("broken", broken(known))):
                model = druthers.fit(answers, threads=1)
                chances = model.predict(test.rename(columns={"winner": "a", "loser": "b"}))
                losses[form].append(-np.log(chances["p_a"]))
        whole, pairs = (np.concatenate(own) for own in losses.values())
        gain = clustered_mean(pairs - whole, np.ones(len(whole)), np.concatenate(users))
        yield with_gain([name, decimal(whole.mean()), decimal(pairs.mean())], gain)


def broken(ranks: pd.DataFrame) -> pd.DataFrame:
    """Each person's ranking as all of its pairs."""
    both = ranks.merge(ranks, on="user").query("rank_x < rank_y")
    return both.rename(columns={"item_x": "winner", "item_y": "loser"})[["user", "winner", "loser"]]


def with_gain(cells: list[str], gain: Estimate) -> list[str]:
    return [*cells, with_error(gain.mean, gain.standard_error, style=signed)]


PARTS = {
    "coverage": (coverage, "kind | answers each | coverage, % | mean width"),
    "effects": (effects, "effect | truth | mean estimate | coverage, %"),
    "ties": (ties, "data | hierarchical | pooled | gain"),
    "rankings": (rankings, "items predicted | whole | broken into pairs | gain"),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--draws", type=int, default=100)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--parts", nargs="+", choices=PARTS)
    options = parser.parse_args()
    parts = options.parts or list(PARTS)[: None if options.data else 2]
    if not options.data and {"ties", "rankings"} & set(parts):
        parser.error("ties and rankings need DATA")
    for name in parts:
        measure, headings = PARTS[name]
        print(part(name), table(headings.split(" | "), measure(options)), sep="\n")


if __name__ == "__main__":
    main()
