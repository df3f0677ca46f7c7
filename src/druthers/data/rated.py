"""Ratings. A person's are one set, however many files they came in."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers, Sets
from druthers.core.arrays import Integers, owners
from druthers.core.errors import InputError
from druthers.core.wording import some
from druthers.data.table import Column


def scale_of(question: Column) -> Integers:
    """`Sets.scale` for each row, which is never 0."""
    hashes = pd.util.hash_array(question.values.to_numpy(object)).view(np.int64)
    return (hashes | 1)[question.codes]


def with_idle_ratings_apart(answers: Answers) -> Answers:
    """The engine and the analyses take every set to have two groups or more."""
    sets = answers.sets
    is_idle = ~sets.says_something() & sets.are_ratings()
    if not is_idle.any():
        return answers
    idle = Sets.joined([answers.idle_ratings, sets.take(is_idle)]).by_user()
    return replace(answers, sets=sets.take(~is_idle), idle_ratings=idle)


def all_ratings(answers: Answers) -> Sets:
    """The sets that are ratings, and then the idle ones."""
    return Sets.joined([answers.sets.take(answers.sets.are_ratings()), answers.idle_ratings])


def refuse_unplaced_ratings(old: Answers, new: Answers, unplaced_raters: int) -> None:
    """Of so many first users, the model has the order of their ratings, and not the numbers."""
    if not unplaced_raters:
        return
    rated = all_ratings(new)
    no_question = scale_of(Column(np.zeros(1, np.int8), pd.Index([""])))
    raters = rated.user[rated.scale == no_question] if len(rated) else rated.user
    raters = raters[raters < unplaced_raters]
    if len(unplaced := np.intersect1d(raters, old.sets.user[~old.sets.are_ratings()])):
        raise InputError(
            f"The model keeps only the order of the earlier ratings of {some(old.users[unplaced])},"
            " so new ones cannot be placed among them. Fit all of the ratings afresh, once."
        )


def with_sets_joined(old: Answers, new: Answers, repeats: bool) -> Answers:
    """`old` with the `new` sets. A person's ratings on one scale are one set, of the items' means.

    Unless `repeats`, the new file includes an item's earlier ratings if it has more, or the same.
    """
    is_rated, idle = new.sets.are_ratings(), old.idle_ratings
    later = all_ratings(new)
    if not len(later):
        return (
            replace(old, sets=Sets.joined([old.sets, new.sets]).by_user()) if len(new.sets) else old
        )
    in_sets = old.sets.are_ratings() & np.isin(old.sets.user, later.user)
    in_idle = np.isin(idle.user, later.user)
    rated = _regrouped(Sets.joined([old.sets.take(in_sets), idle.take(in_idle), later]), repeats)
    sets = Sets.joined([old.sets.take(~in_sets), new.sets.take(~is_rated), rated]).by_user()
    return with_idle_ratings_apart(replace(old, sets=sets, idle_ratings=idle.take(~in_idle)))


def _regrouped(rated: Sets, repeats: bool) -> Sets:
    question = owners(rated.start)
    keys = {"user": rated.user[question], "scale": rated.scale[question], "item": rated.item}
    around = {name: getattr(rated, name) for name in ("situation", "covariates")}
    keys |= {f"{name} {at}": own for name in around for at, own in enumerate(around[name].T)}
    rows = pd.DataFrame(keys | {"rating": rated.rating, "times": rated.times_rated})
    if not repeats:
        later = rows.groupby(list(keys), dropna=False)[["rating", "times"]].shift(-1)
        is_included = (later["times"] > rows["times"]) | (later["rating"] == rows["rating"])
        rows = rows.assign(times=rows["times"].mask(is_included, 0))
    rows = (
        rows.assign(rating=rows["rating"] * rows["times"]).groupby(list(keys), dropna=False).sum()
    )
    # Rounded, so that equal means stay level with each other.
    mean = (rows["rating"] / rows["times"]).round(9)
    rows = rows.assign(rating=mean).reset_index()
    rows = rows.sort_values(["user", "scale", "rating"], ascending=[True, True, False])
    group = rows.groupby(["user", "scale"])["rating"].rank(method="dense", ascending=False) - 1
    first = np.flatnonzero(~rows.duplicated(["user", "scale"]))
    start = np.append(first, len(rows))
    remedy = "Split them, in a column named question."
    limits.check(
        np.diff(start).max(), limits.SET_SIZE, "ratings by one person", "The model", remedy
    )
    return Sets(
        rows["user"].to_numpy(np.int32)[first],
        start,
        rows["item"].to_numpy(np.int32),
        group.to_numpy(np.int32),
        scale=rows["scale"].to_numpy()[first],
        rating=rows["rating"].to_numpy(),
        times_rated=rows["times"].to_numpy(np.int32),
        **{name: rows.filter(like=name).to_numpy(float) for name in around if around[name].size},
    )
