"""What taking in one answer costs, and how far a run of updates strays from one fit to them all.

    python benchmarks/updating.py [STUDY ...]

A STUDY is any part of a name. Nine tenths of the answers are fitted, and the rest come one at a
time. Half of the people who give those are new, and so is one item.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from markdown import decimal, number, progress, table

import druthers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import maxdiffs
from arenas import START, arena

LATER, CHECKS, EFFECTS = 0.1, 5, 2


def simulated(*size, **kind):
    return druthers.simulate(*size, **kind).answers


def votes(*size, **kind):
    return arena(*size, **kind).votes


def teams(games, players, days=1, people=1):
    random = np.random.default_rng(0)
    skill = random.normal(0, 0.5, players) + random.normal(0, 0.02, (days, players)).cumsum(axis=0)
    day = np.sort(random.integers(days, size=games)).repeat(4)
    item = random.random((games, players)).argsort()[:, :4].ravel()
    user = np.arange(games).repeat(4) % people
    taste = random.normal(0, 0.4, (people, players))[user, item] if people > 1 else 0.0
    felt = (skill[day, item] + taste).reshape(-1, 2, 2).sum(axis=2)
    felt += random.normal(0, 0.7, (games, 2))
    rows = pd.DataFrame({"question": np.arange(games).repeat(4), "item": [f"p{at}" for at in item]})
    rows["team"], rows["rank"] = np.tile([*"xxyy"], games), 1 + (-felt).argsort().repeat(2)
    rows = rows.assign(user=[f"u{at}" for at in user]) if people > 1 else rows
    return rows.assign(date=START + pd.to_timedelta(day, "D")) if days > 1 else rows


def conjoint(people, questions, interaction=0.0, idle=False):
    random, rows = np.random.default_rng(0), people * questions * 3
    user = np.arange(people).repeat(questions * 3)
    brand, size, colour, price = random.integers([4, 3, 3, 5], size=(rows, 4)).T
    worths = np.array([0.6, 0.2, -0.3, 0.5, 0.1, 0.4, 0.1, -0.3]) + random.normal(
        0, 0.4, (people, 8)
    )
    coded = np.column_stack(
        [np.eye(4)[brand, :3], np.eye(3)[size, :2], np.eye(3)[colour, :2], price]
    )
    coded[:, 5:7] *= not idle
    felt = np.vecdot(coded, worths[user]) + interaction * (brand == 0) * (price - 2)
    felt = (felt + random.normal(0, 0.7, rows)).reshape(-1, 3)
    return pd.DataFrame(
        {
            "user": [f"u{at}" for at in user],
            "question": np.arange(rows) // 3 % questions,
            "brand": np.array(["Acme", "Bolt", "Crest", "Dune"])[brand],
            "size": np.array(["small", "medium", "large"])[size],
            "colour": np.array(["red", "green", "blue"])[colour],
            "price": 10 + 5 * price,
            "chosen": (felt == felt.max(axis=1, keepdims=True)).ravel().astype(int),
        }
    )


def clicks(*size):
    rated = simulated(*size, kind="ratings")
    return rated.loc[rated["rating"] > rated["rating"].median(), ["user", "item"]].reset_index(
        drop=True
    )


def described(columns, **options):
    """Pairs, with features that say something of each item's mean."""
    made, random = druthers.simulate(300, 200, 20), np.random.default_rng(0)
    means = druthers.fit(made.answers, method="pooled").ranking().set_index("item")["score"]
    values = np.outer(means / means.std(), random.normal(size=columns))
    values += 2.0 * random.normal(size=values.shape)
    features = pd.DataFrame(values).add_prefix("v").assign(item=means.index)
    return made.answers, {"item_features": features, **options}


STUDIES = {
    "Pairs; 150 people, 20 items": lambda: (simulated(150, 20, 15), {}),
    "Pairs; 1,000 people, 100 items": lambda: (simulated(1000, 100, 10), {}),
    "Pairs; 1,000 people, 1,000 items": lambda: (simulated(1000, 1000, 20), {}),
    "Pairs; 10 people, 300 items": lambda: (simulated(10, 300, 300), {}),
    "Pairs; one person, 300 items": lambda: (simulated(1, 300, 3000), {}),
    "Pairs, pooled": lambda: (simulated(500, 100, 10), {"method": "pooled"}),
    "Pairs with item features": lambda: described(4),
    "Pairs with embeddings": lambda: described(64, vector="v"),
    "Ties": lambda: (simulated(300, 30, 15, kind="ties"), {}),
    "Grades": lambda: (simulated(300, 30, 15, kind="graded"), {}),
    "Ratings": lambda: (simulated(500, 100, 20, kind="ratings"), {}),
    "Clicks": lambda: (clicks(500, 100, 40), {}),
    "Best-worst": lambda: (simulated(300, 20, 10, kind="best-worst"), {}),
    "Rankings": lambda: (simulated(300, 30, 10, kind="ranking"), {}),
    "Anchored MaxDiff": lambda: (maxdiffs.study(300, 20, 10, anchor="dual").answers, {}),
    "Conjoint": lambda: (conjoint(300, 12), {}),
    "Conjoint, an interaction and an idle attribute": lambda: (conjoint(300, 12, 0.4, True), {}),
    "Games; 50 players": lambda: (votes(5000, 50, side=0.2), {}),
    "Games; 2,000 players": lambda: (votes(20000, 2000), {}),
    "Dated games; 30 players": lambda: (votes(3000, 30, days=700), {"time": "date"}),
    "Dated games; 500 players": lambda: (votes(10000, 500, days=1000), {"time": "date"}),
    "Teams": lambda: (teams(4000, 200), {}),
    "Teams and people": lambda: (teams(4000, 60, people=200), {}),
    "Dated teams": lambda: (teams(4000, 200, 500), {"time": "date"}),
    "Contexts and clusters": lambda: (
        votes(6000, 30, contexts=5, prompts=500, tie_width=0.3),
        {"context": "category", "cluster": "prompt"},
    ),
    "People, contexts and dates": lambda: (
        votes(5000, 30, contexts=4, days=300, voters=300),
        {"context": "category", "time": "date"},
    ),
}


def in_turn(rows):
    """The answers to fit, and a table for each later one."""
    random = np.random.default_rng(0)
    keys = [name for name in ("user", "question") if name in rows]
    answer = rows.groupby(keys, sort=False).ngroup() if "question" in rows else rows.index
    turn = pd.Series(random.random(answer.max() + 1)[answer])
    if "date" in rows:
        turn = pd.Series(answer / answer.max())
    elif "user" in rows and rows["user"].nunique() > 20:
        late = rows["user"].drop_duplicates().sample(frac=LATER / 2, random_state=0)
        turn = turn.mask(rows["user"].isin(late), 1.0 - turn * LATER / 2)
    is_later = turn > turn.quantile(1.0 - LATER)
    for name in {"a", "item"} & set(rows):  # the one item is given in another's place
        rows = rows.assign(
            **{name: rows[name].mask(is_later & (rows[name] == rows[name][0]), "new")}
        )
    later = [each for _, each in rows[is_later].groupby(answer[is_later], sort=False)]
    return rows[~is_later], later if "date" in rows else [
        later[at] for at in random.permutation(len(later))
    ]


def timed(call, *arguments, **options):
    start = time.process_time()
    return call(*arguments, threads=1, **options), time.process_time() - start


def chances(model, asked):
    """Of what was answered, in its context and time. Ratings and clicks are asked as pairs."""
    if "item" in asked and "question" not in asked:
        a, b = asked["item"], model.items[np.arange(len(asked)) % 20]
        asked = pd.DataFrame({"user": asked["user"], "a": a, "b": b})[a != b]
    unwanted = ["outcome", "rank", "chosen", "best_worst", "anchor", "prompt"]
    asked = asked.drop(columns=unwanted, errors="ignore")
    return model.predict(asked)["p_a" if "a" in asked else "p"].to_numpy()


def board(model):
    """Scores, and the widths of their intervals. A part-worth's are in hundredths."""
    if model.attributes:
        worths = model.explain.part_worths()
        return 100.0 * worths["part_worth"], worths["part_worth_high"] - worths["part_worth_low"]
    ranking = model.ranking().set_index("item").sort_index()
    return ranking["score"], ranking["score_high"] - ranking["score_low"]


def gaps(updated, whole, asked):
    (score, width), (wanted, wanted_width) = board(updated), board(whole)
    gap = np.abs(chances(updated, asked) - chances(whole, asked))
    widths = (width / wanted_width - 1.0).abs()
    scores = (score - wanted).abs()
    known = scores.drop("new", errors="ignore")
    return known.mean(), known.max(), scores.get("new", np.nan), widths.mean(), gap.mean()


def effect(model, first, later, options):
    """How far an answer moves the chance of itself, as a share of how far a new fit does."""
    known = [each for each in later if not each.eq("new").any(axis=None)][:EFFECTS]
    found, wanted = [], []
    for answer in known:
        before = chances(model, answer)
        found.append(chances(model.update(answer, threads=1), answer) - before)
        wanted.append(
            chances(druthers.fit(pd.concat([first, answer]), threads=1, **options), answer) - before
        )
    found, wanted = np.concatenate(found), np.concatenate(wanted)
    return found @ wanted / (wanted @ wanted)


def measure(rows, options):
    first, later = in_turn(rows)
    model, passes = druthers.fit(first, threads=1, **options), []
    own = effect(model, first, later, options)
    found, updating, fitting = [], [], []
    for done, answer in enumerate(later, 1):
        model, seconds = timed(model.update, answer, progress=lambda at, _: passes.append(at))
        updating.append(seconds)
        if done % (len(later) // CHECKS) == 0:
            whole, seconds = timed(druthers.fit, pd.concat([first, *later[:done]]), **options)
            fitting.append(seconds)
            found.append(gaps(model, whole, pd.concat(later[max(done - 100, 0) : done])))
    score, most, new, width, chance = np.fmax.reduce(found)
    fit, update = np.median(fitting), np.mean(updating)
    costs = [passes.count(1), number(1e3 * fit, 0), number(1e3 * update, 1)]
    scores = ["" if np.isnan(own) else number(own, 1) for own in (score, most, new)]
    closeness = [*scores, f"{width:.0%}", decimal(chance, 3)]
    return [*costs, f"{update / fit:.1%}", *closeness, number(own, 2)]


if __name__ == "__main__":
    warnings.simplefilter("ignore", druthers.DruthersWarning)
    lines = []
    for name, study in STUDIES.items():
        if any(part in name for part in sys.argv[1:] or [""]):
            lines.append([name, *measure(*study())])
            progress(" ".join(map(str, lines[-1])))
    costs = ["Refits", "Fit, ms", "Update, ms", "Of the fit"]
    closeness = ["Score, mean", "Score, largest", "New item", "Width", "Chance", "Own effect"]
    print(table(["Study", *costs, *closeness], lines))
