"""Models with every structure that the release at commit 5185ee6 had, and what it made of them.

The files in fixtures/format-2 were written by that release itself and are never made again:

    PYTHONPATH=<its src> python tests/released_structures.py
"""

import json
import warnings
from pathlib import Path

import grids
import pandas as pd

import druthers

FOLDER = Path(__file__).parent / "fixtures" / "format-2"
#: The kind of answer, the structures, and the number of people.
STUDIES = {
    "everything": ("ties", ("context", "cluster", "time", "covariate"), 6),
    "one-person-in-time": ("pairs", ("time",), 1),
    "one-person-with-vectors": ("pairs", ("embeddings",), 1),
    "contexts-and-vectors": ("pairs", ("context", "embeddings"), 6),
    "profiles": ("profiles", (), 6),
    "anchors": ("anchors", (), 6),
}
NAMES = [*STUDIES, *(f"{name}-without-answers" for name in STUDIES)]


def study(name):
    kind, structures, people = STUDIES[name.removesuffix("-without-answers")]
    made = grids.study(kind, *structures, questions=60, people=people)
    if "day" in made.answers:
        made.answers["day"] //= 6
    return made


def results(model, made):
    rows = made.answers.head(16)
    tables = {"ranking": model.ranking()[["item", "score", "utility", "utility_sd", "answers"]]}
    tables["effects"] = model.effects()[["name", "estimate", "sd"]].sort_values("name")
    for who, asked in (("known", rows), ("stranger", rows.assign(user=""))):
        tables[who] = model.predict(asked).filter(regex="^p$|^p_")
    if "day" in rows:
        tables["later"] = model.predict(rows.assign(day=7.5)).filter(regex="^p_")
        tables["earlier"] = model.ranking(at=2.5)[["item", "utility", "utility_sd"]]
    if "wave" in rows:
        tables["late"] = model.ranking(context="late")[["item", "utility", "utility_sd"]]
        summary = model.explain.context_summary()
        tables["contexts"] = summary[["context", "answers", "sharpness", "sharpness_low", "spread"]]
    if len(model.users):
        mean, covariance = model.posterior("0")
        tables["own"] = pd.DataFrame({"mean": mean, "covariance": covariance.iloc[0]})
    if "vector" in made.options:
        new = made.options["item_features"].head(2).assign(item=["new", "newer"], e0=0.5)
        tables["new"] = model.ranking(item_features=new)[["item", "utility"]]
    return {f"{name}: {key}": own[key].tolist() for name, own in tables.items() for key in own}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    FOLDER.mkdir()
    for name in NAMES:
        made, path = study(name), FOLDER / f"{name}.druthers"
        druthers.fit(made.answers, **made.options).save(path, with_answers=name in STUDIES)
        found = json.dumps(results(druthers.load(path), made))
        rounded = json.loads(found, parse_float=lambda text: round(float(text), 7))
        path.with_suffix(".json").write_text(json.dumps(rounded) + "\n")
