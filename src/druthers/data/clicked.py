"""Clicks say that a person put those items above the rest. A sample stands for the rest."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.answers import Answers, Sets
from druthers.core.arrays import Flags, Integers, owners, starts

_FEWEST_DRAWS, _ALL_UP_TO = 8, 30  # items


def without_known_clicks(held_out: Sets, known: Answers) -> Sets:
    """What a person clicked before was not passed over. Both have the same users and items."""

    def cells(sets: Sets) -> Integers:
        return (sets.user.astype(np.int64) << 32).repeat(np.diff(sets.start)) + sets.item

    if not held_out.are_clicks().any():
        return held_out
    is_known = np.isin(cells(held_out), known.sets.met(cells(known.sets)))
    kept = held_out.keeping(~(is_known & held_out.passed_over()))
    return kept.take(kept.says_something())


def with_passed_over(answers: Answers) -> Answers:
    """With a new sample below each person's clicks: about one item for each.

    It depends on labels alone, so a refit draws what one fit to all the clicks would.
    """
    both = answers.sets, answers.idle_ratings
    if not any(own.are_clicks().any() for own in both):
        return answers
    clicks = Sets.joined([own.take(own.are_clicks()) for own in both])
    pool = answers.items.argsort()
    clicks = _above_others(
        clicks.keeping(~clicks.passed_over()), answers.users, pool[_are_chosen(answers)[pool]]
    )
    sets, idle = (
        Sets.joined([own.take(~own.are_clicks()), clicks.take(clicks.says_something() == says)])
        for own, says in zip(both, (True, False), strict=True)
    )
    return replace(answers, sets=sets.by_user(), idle_ratings=idle.by_user())


def topped_up(rated: Sets, answers: Answers) -> Sets:
    """Some people's sets of ratings, with enough passed over for the clicks that they have gained.

    The earlier sample stays, so that one click changes no more than it says.
    """
    if not (are_clicks := rated.are_clicks()).any():
        return rated
    is_chosen = _are_chosen(answers)
    is_chosen[rated.item] = True
    clicks = _above_others(rated.take(are_clicks), answers.users, np.flatnonzero(is_chosen))
    return Sets.joined([rated.take(~are_clicks), clicks]).by_user()


def _are_chosen(answers: Answers) -> Flags:
    """Any other item may not have been on offer."""
    is_chosen = np.zeros(len(answers.items), np.bool_)
    for own in (answers.sets, answers.idle_ratings):
        is_chosen[own.met(own.item)] = True
    return is_chosen


def _dealt(users: pd.Index, draws: Integers, counts: Integers) -> Integers:
    """From shuffled packs, so that no item is passed over more often than another by luck.

    The shuffle depends on the items' `counts` of clicks, so held-out clicks get another sample.
    """
    keys, items = pd.util.hash_array(users.to_numpy(object)), len(counts)
    random = np.random.default_rng(np.append(keys.min() >> 32, counts).astype(np.uint32))
    packs = np.tile(np.arange(items), (-(-draws.sum() // items), 1))
    cards = random.permuted(packs, axis=1).ravel()
    return cards[keys.repeat(draws).argsort(kind="stable").argsort()]


def _above_others(clicks: Sets, users: pd.Index, pool: Integers) -> Sets:
    items, sizes = len(pool), clicks.answers()
    lacking = (sizes.clip(_FEWEST_DRAWS) - (np.diff(clicks.start) - sizes)).clip(0)
    draws = np.full_like(sizes, items) if items <= _ALL_UP_TO else lacking
    person = owners(starts(draws))
    turn = np.arange(len(person)) - starts(draws)[person]
    counts = np.bincount(clicks.item, minlength=pool.max() + 1)[pool]
    drawn = turn if items <= _ALL_UP_TO else _dealt(users[clicks.user], draws, counts)
    item = np.append(clicks.item, pool[drawn])
    person = np.append(owners(clicks.start), person)
    is_passed = np.append(clicks.passed_over(), np.ones(len(drawn), np.bool_))
    kept = np.flatnonzero(~(is_passed & pd.Index(person * (pool.max() + 1) + item).duplicated()))
    kept = kept[np.argsort(person[kept], kind="stable")]
    # An item is passed over in the situation of one of the person's clicks.
    like = np.append(
        np.arange(len(clicks.item)), clicks.start[:-1].repeat(draws) + turn % sizes.repeat(draws)
    )
    whole = clicks.of(np.arange(len(clicks)), like[kept], starts(np.bincount(person[kept])))
    is_passed = is_passed[kept]
    return replace(
        whole,
        item=item[kept].astype(np.int32),
        group=is_passed.astype(np.int32),
        rating=whole.rating * ~is_passed,
        times_rated=whole.times_rated * ~is_passed,
    )
