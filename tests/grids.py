"""Studies of any kind of answer and any structure, in which one item's lead has a known cause."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

KINDS = (
    *("pairs", "ties", "grades", "choices", "best-worst", "rankings", "ratings", "anchors"),
    *("profiles", "teams"),
)
STRUCTURES = ("features", "embeddings", "context", "cluster", "time", "covariate", "weights")
#: Under each of these, the worst item is the best in the second half of the questions.
CAUSES = {"context": "wave", "time": "day", "covariate": "boost"}
ITEMS, PEOPLE = 8, 30


@dataclass
class Study:
    kind: str
    structures: tuple[str, ...]
    answers: pd.DataFrame
    options: dict = field(default_factory=dict)

    def asked(self):
        """Rows for `predict`: the worst item against the best, without the cause and with it."""
        rows = pd.DataFrame({"question": [1, 1, 2, 2], "item": ["i7", "i0"] * 2, "user": ""})
        rows["wave"], rows["day"] = np.repeat(["early", "late"], 2), np.repeat([3, 27], 2)
        rows["boost"] = [0, 0, 1, 0]
        if self.kind == "profiles":
            rows = rows.rename(columns={"item": "brand"}).assign(alternative=[1, 2] * 2, price=20)
        return rows.drop(columns=[CAUSES[each] for each in CAUSES if each not in self.structures])


def study(kind, *structures, seed=0, questions=300, people=PEOPLE):
    random, size = np.random.default_rng(seed), 2 if kind in KINDS[:3] else 4
    question = np.repeat(np.arange(questions), size)
    number = random.random((questions, ITEMS)).argsort()[:, :size].ravel()
    user, is_late = question % people, question >= questions // 2
    worth = 0.7 - 0.2 * np.arange(ITEMS)
    boost = is_late * (number == 7) * int(bool(set(structures) & set(CAUSES)))
    felt = worth[number] + 3.0 * boost + random.normal(0, 0.3, (people, ITEMS))[user, number]
    felt += random.normal(0, 0.7, len(felt))
    rows = pd.DataFrame({"user": user, "question": question, "item": [f"i{k}" for k in number]})
    columns = {
        "context": {"wave": np.where(is_late, "late", "early")},
        "time": {"day": question * 30 // questions},
        "cluster": {"prompt": question // 10},
        "covariate": {"boost": boost},
        "weights": {"weight": 1 + user % 2},
    }
    for structure in structures:
        rows = rows.assign(**columns.get(structure, {}))
    options = {
        "context": {"context": "wave"},
        "time": {"time": "day"},
        "cluster": {"cluster": "prompt"},
        "covariate": {"covariates": ["boost"]},
    }
    chosen = {key: own for each in structures for key, own in options.get(each, {}).items()}
    return Study(
        kind,
        structures,
        _answered(kind, rows, felt, random),
        chosen | _described(kind, structures, worth, people, random),
    )


def _described(kind, structures, worth, people, random):
    options, items = {}, pd.DataFrame({"item": [f"i{k}" for k in range(ITEMS)]})
    if "features" in structures:
        items["hint"] = worth + random.normal(0, 0.2, ITEMS)
        options["user_features"] = pd.DataFrame(
            {"user": range(people), "age": random.random(people)}
        )
    if "embeddings" in structures and kind != "profiles":  # whose features are their attributes
        items[["e0", "e1", "e2"]], options["vector"] = random.normal(size=(ITEMS, 3)), "e"
    return options | ({"item_features": items} if items.shape[1] > 1 and kind != "profiles" else {})


def _answered(kind, rows, felt, random):
    if kind in KINDS[:3]:
        lead, pairs = felt[::2] - felt[1::2], rows[::2].reset_index(drop=True)
        edges = {"pairs": [0.0], "ties": [0.3], "grades": [0.3, 1.2]}[kind]
        grade = np.sign(lead).astype(int) * np.searchsorted(edges, np.abs(lead))
        if "boost" in rows:
            pairs["boost"] -= rows.boost[1::2].to_numpy()
        pairs = pairs.drop(columns=["question", "item"])
        return pairs.assign(
            a=rows.item[::2].to_numpy(), b=rows.item[1::2].to_numpy(), outcome=grade
        )
    if kind == "ratings":
        stars = 1 + np.searchsorted([-1.0, -0.2, 0.5, 1.3], felt)
        return rows.drop(columns="question").assign(rating=stars)
    if kind == "teams":
        lead = felt.reshape(-1, 4) @ [1, 1, -1, -1]
        rank = 1 + (np.outer(lead, [-1, -1, 1, 1]) > 0.3).ravel()
        if "boost" in rows:  # a team's is the mean of its members'
            rows["boost"] = rows.groupby(rows.index // 2).boost.transform("max")
        return rows.assign(team=rows.index // 2 % 2, rank=rank)
    place = pd.Series(felt).groupby(rows.question).rank(ascending=False).astype(int)
    if kind == "rankings":
        return rows.assign(rank=place)
    if kind in ("best-worst", "anchors"):
        rows = rows.assign(best=1 * (place == 1), worst=1 * (place == 4))
        above = pd.Series(felt > 0).groupby(rows.question).transform("sum")
        verdict = np.select([above == 4, above == 0], ["all", "none"], "some")
        return rows.assign(anchor=verdict) if kind == "anchors" else rows
    rows = rows.assign(chosen=1 * (place == 1))
    if kind == "choices":
        return rows
    rows = rows.rename(columns={"item": "brand"})
    return rows.assign(alternative=rows.index % 4, price=random.choice([10, 20, 30], len(rows)))
