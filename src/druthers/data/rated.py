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
    is_idle = sets.group[sets.start[1:] - 1] == 0
    if not is_idle.any():
        return answers
    idle = Sets.joined([answers.idle_ratings, sets.take(is_idle)]).by_user()
    return replace(answers, sets=sets.take(~is_idle), idle_ratings=idle)


def refuse_unplaced_ratings(old: Answers, new: Answers) -> None:
    """Model files of versions 1 and 2 hold the order of a person's ratings, and not the numbers."""
    rated = Sets.joined([new.sets.take(new.sets.are_ratings()), new.idle_ratings])
    no_question = scale_of(Column(np.zeros(1, np.int8), pd.Index([""])))
    raters = rated.user[rated.scale == no_question] if len(rated) else rated.user
    if len(unplaced := np.intersect1d(raters, old.sets.user[~old.sets.are_ratings()])):
        raise InputError(
            f"The model keeps only the order of the earlier ratings of {some(old.users[unplaced])},"
            " so new ones cannot be placed among them. Fit all of the ratings afresh, once."
        )


def with_ratings_joined(answers: Answers, users: Integers, repeats: bool) -> Answers:
    """With each of these users' sets on one scale as one set, in which an item has its mean.

    A later rating that equals the item's so far is the same row again, unless `repeats`.
    """
    sets, idle = answers.sets, answers.idle_ratings
    if not (sets.scale.size or len(idle)):
        return answers
    in_sets, in_idle = sets.are_ratings() & np.isin(sets.user, users), np.isin(idle.user, users)
    rated = Sets.joined([sets.take(in_sets), idle.take(in_idle)])
    if not len(rated):
        return answers
    sets = Sets.joined([sets.take(~in_sets), _regrouped(rated, repeats)]).by_user()
    return with_idle_ratings_apart(replace(answers, sets=sets, idle_ratings=idle.take(~in_idle)))


def _regrouped(rated: Sets, repeats: bool) -> Sets:
    question = owners(rated.start)
    keys = {"user": rated.user[question], "scale": rated.scale[question], "item": rated.item}
    rows = pd.DataFrame(keys | {"rating": rated.rating, "times": rated.times_rated})
    if not repeats:
        rows = rows.sort_values("times").drop_duplicates([*keys, "rating"], keep="last")
    rows = rows.assign(rating=rows["rating"] * rows["times"]).groupby(list(keys)).sum()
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
    )
