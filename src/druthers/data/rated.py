"""Ratings. A person's are one set, however many files they came in."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers, Sets
from druthers.core.arrays import NO_MATRIX, Flags, Integers, owners
from druthers.core.errors import InputError
from druthers.core.wording import some
from druthers.data.clicked import topped_up
from druthers.data.table import Column


def scale_of(question: Column) -> Integers:
    """`Sets.scale` for each row, which is never 0."""
    hashes = pd.util.hash_array(question.values.to_numpy(object)).view(np.int64)
    return (hashes | 1)[question.codes]


@lru_cache(maxsize=64)
def scale_named(question: str) -> int:
    return int(scale_of(Column(np.zeros(1, np.int8), pd.Index([question])))[0])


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
    raters = rated.user[rated.scale == scale_named("")] if len(rated) else rated.user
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
    if not (len(new.sets) or len(new.idle_ratings)):
        return old
    # Only the run of users from the first that answered to the last is taken apart.
    users = np.append(new.sets.user, new.idle_ratings.user)
    ends = np.array([users.min(), users.max() + 1], users.dtype)
    (earlier, sets, later), (earlier_idle, idle, later_idle) = (
        own.split(own.user.searchsorted(ends)) for own in (old.sets, old.idle_ratings)
    )
    if len(new.idle_ratings) or new.sets.scale.any():
        ratings = all_ratings(new)
        in_sets = sets.are_ratings() & np.isin(sets.user, ratings.user)
        in_idle = np.isin(idle.user, ratings.user)
        rated = _regrouped(Sets.joined([sets.take(in_sets), idle.take(in_idle), ratings]), repeats)
        rated = topped_up(rated, old)
        is_said = rated.says_something()
        parts = [sets.take(~in_sets), new.sets.take(~new.sets.are_ratings()), rated.take(is_said)]
        idle = Sets.joined([idle.take(~in_idle), rated.take(~is_said)]).by_user()
        old = replace(old, idle_ratings=Sets.joined([earlier_idle, idle, later_idle]))
    else:
        parts = [sets, new.sets]
    parts = parts if ends[0] + 1 == ends[1] else [Sets.joined(parts).by_user()]
    return replace(old, sets=Sets.joined([earlier, *parts, later]))


def _regrouped(rated: Sets, repeats: bool) -> Sets:
    question = owners(rated.start)
    user, scale = rated.user[question], rated.scale[question]
    around = [own for own in (rated.situation, rated.covariates) if own.size]
    columns = (column for own in around for column in np.nan_to_num(own, nan=np.inf).T)
    keys = [user, scale, rated.item, *columns]
    row = np.lexsort(keys[::-1])
    is_first = _begins([key[row] for key in keys])
    rating, times = rated.rating[row], rated.times_rated[row]
    if not repeats:
        times[:-1] *= is_first[1:] | ((times[1:] <= times[:-1]) & (rating[1:] != rating[:-1]))
    first = np.flatnonzero(is_first)
    total, times, row = (
        np.add.reduceat(rating * times, first),
        np.add.reduceat(times, first),
        row[first],
    )
    # Rounded, so that equal means stay level. An item that was passed over was rated no times.
    rating = (total / times.clip(1)).round(9)
    order = np.lexsort((-rating, scale[row], user[row]))
    row, rating, times = row[order], rating[order], times[order]
    first = np.flatnonzero(_begins([user[row], scale[row]]))
    start, steps = np.append(first, len(row)), _begins([rating]).cumsum(dtype=np.int32)
    sizes, remedy = np.diff(start), "Split them, in a column named question."
    limits.check(sizes.max(), limits.SET_SIZE, "ratings by one person", "The model", remedy)
    return Sets(
        user[row[first]],
        start,
        rated.item[row],
        steps - steps[first].repeat(sizes),
        scale=scale[row[first]],
        rating=rating,
        times_rated=times.astype(np.int32),
        situation=rated.situation[row] if rated.situation.size else NO_MATRIX,
        covariates=rated.covariates[row] if rated.covariates.size else NO_MATRIX,
    )


def _begins(keys: list[np.ndarray]) -> Flags:
    """Where a run of equal keys does."""
    begins = np.ones(len(keys[0]), np.bool_)
    begins[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return begins
