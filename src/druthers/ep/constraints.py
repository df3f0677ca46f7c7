"""From answers to the engine's rows: every kind of answer becomes intervals on differences."""

from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import Flags, Floats, Integers, gathered, owners, spans, starts
from druthers.core.likelihoods import pair_levels
from druthers.ep.compiled.layout import THRESHOLD, Rows
from druthers.ep.threads import ONE_THREAD, Threads

_SORTED_AT_ONCE = 30_000  # sorts of this size stay in the cache, and need little memory


class Constraints(NamedTuple):
    rows: Rows
    covariates: Floats  # (rows, covariates), as they favour the row's first node
    situation: Floats  # (rows, circumstances), which only a pair's row has
    of_copies: Floats  # (latents, circumstances + covariates)


class _PairRows(NamedTuple):
    user: Integers
    winner: Integers
    loser: Integers
    level: Integers
    repeats: Floats
    covariates: Floats
    situation: Floats
    order: Integers  # of the pairs, as the rows have them
    is_new: Flags  # in that order, whether a pair begins a row


class _SetRows(NamedTuple):
    latent_user: Integers
    latent_shown: Integers  # position in `Sets.item`, or THRESHOLD
    first: Integers  # latent
    second: Integers


_NO_SET_ROWS = _SetRows(*np.empty((4, 0), np.int64))


def _merge_repeats(pairs: Pairs, items: int, sided: bool) -> _PairRows:
    """Winner first, and identical answers as one."""
    flipped = (pairs.outcome < 0) | ((pairs.outcome == 0) & (pairs.a > pairs.b))
    first, second = np.where(flipped, pairs.b, pairs.a), np.where(flipped, pairs.a, pairs.b)
    covariates = pairs.leads(sided) * np.where(flipped, -1.0, 1.0)[:, None]
    level = pair_levels(pairs)
    key = (first.astype(np.int64) * items + second) * 256 + level
    order = np.lexsort((*pairs.situation.T, *covariates.T, key, pairs.user))
    key, user, covariates = key[order], pairs.user[order], covariates[order]
    is_new = np.ones(len(order), bool)
    is_new[1:] = (key[1:] != key[:-1]) | (user[1:] != user[:-1])
    is_new[1:] |= (covariates[1:] != covariates[:-1]).any(axis=1)
    for column in np.nan_to_num(pairs.situation[order], nan=-1.0).T:
        is_new[1:] |= column[1:] != column[:-1]
    count = np.bincount(np.cumsum(is_new) - 1, pairs.count[order]).astype(np.float64)
    kept = order[is_new]
    sides = user[is_new], first[kept], second[kept]
    around = covariates[is_new], pairs.situation[kept]
    return _PairRows(*sides, level[kept], count, *around, order, is_new)


def rows_of_pairs(answers: Answers) -> tuple[Integers, Floats]:
    """If there are no sets: each pair's row, and 1 if `a` is first in it or else -1."""
    pairs = answers.pairs
    merged = _merge_repeats(pairs, len(answers.items), bool(pairs.sided.any()))
    row = np.empty(len(pairs), np.int64)
    row[merged.order] = np.cumsum(merged.is_new) - 1
    return row, np.where(merged.winner[row] == pairs.a, 1.0, -1.0)


def _set_rows(sets: Sets) -> _SetRows:
    """Each group lies above the next.

    If one of the two is a single item, the other's items are compared with it. Otherwise both are
    compared with a threshold between them, so rows grow with the items and not with the pairs.
    """
    shown = len(sets.item)
    question = owners(sets.start)
    begins = np.flatnonzero(np.diff(question, prepend=-1) | np.diff(sets.group, prepend=-1))
    group_start = np.append(begins, shown)
    size = np.diff(group_start)
    upper = np.flatnonzero(np.diff(question[begins]) == 0)
    lone_above = size[upper] == 1
    lone_below = (size[upper + 1] == 1) & ~lone_above
    between = ~lone_above & ~lone_below
    pivot = np.where(lone_above, begins[upper], begins[upper + 1])
    pivot[between] = shown + np.arange(between.sum())
    above, below = upper[~lone_above], upper[~lone_below] + 1
    return _SetRows(
        sets.user[np.concatenate([question, question[begins[upper[between]]]])],
        np.concatenate([np.arange(shown), np.full(between.sum(), THRESHOLD)]),
        np.concatenate([spans(group_start, above), np.repeat(pivot[~lone_below], size[below])]),
        np.concatenate([np.repeat(pivot[~lone_above], size[above]), spans(group_start, below)]),
    )


def joined_rows(parts: Iterable[Rows]) -> Rows:
    sizes_and_rest = ((*map(np.diff, part[:3]), *part[3:]) for part in parts)
    columns = gathered(sizes_and_rest)
    return Rows._make([*map(starts, columns[:3]), *columns[3:]])


def constraints_of(
    answers: Answers, sided: bool | None = None, threads: Threads = ONE_THREAD
) -> Constraints:
    """The rows of every user, in an order that does not depend on how pairs were listed.

    Model files keep one site for each row, so this order is part of their format.
    """
    sided = bool(answers.pairs.sided.any()) if sided is None else sided
    runs = (len(answers.pairs) + len(answers.sets.item)) // _SORTED_AT_ONCE
    if runs < 2:
        return _constraints(answers, sided)
    parts = threads.map(
        lambda run: _constraints(answers.of_users(np.arange(*run)), sided),
        list(pairwise(answers.user_edges(runs))),
    )
    others = []

    def rows_of(part: Constraints) -> Rows:
        others.append(part[1:])
        return part.rows

    return Constraints(joined_rows(map(rows_of, parts)), *gathered(others))


def _constraints(answers: Answers, sided: bool) -> Constraints:
    users, items = len(answers.users), len(answers.items)
    pairs = _merge_repeats(answers.pairs, items, sided)
    sets = _set_rows(answers.sets) if len(answers.sets) else _NO_SET_ROWS
    size, is_copy = len(pairs.user), sets.latent_shown != THRESHOLD

    owner = np.concatenate([pairs.user, pairs.user, sets.latent_user[is_copy]])
    met = np.concatenate([pairs.winner, pairs.loser, answers.sets.item])
    slot_key, slot = np.unique(owner.astype(np.int64) * items + met, return_inverse=True)
    slot_start = np.searchsorted(slot_key, np.arange(users + 1) * items)
    slot -= slot_start[owner]

    latent_order = np.argsort(sets.latent_user, kind="stable")
    latent_start = starts(np.bincount(sets.latent_user, minlength=users))
    latent_node = (np.diff(slot_start) - latent_start[:-1])[sets.latent_user]
    latent_node[latent_order] += np.arange(len(latent_order))
    latent_slot = np.concatenate([slot[2 * size :], sets.latent_shown[~is_copy]])

    row_user = np.concatenate([pairs.user, sets.latent_user[sets.first]])
    order = np.argsort(row_user, kind="stable") if len(sets.first) else slice(None)

    def joined(of_pairs: np.ndarray, of_sets: np.ndarray | int, kind: type) -> np.ndarray:
        rest = np.full((len(sets.first), *of_pairs.shape[1:]), of_sets)
        return np.concatenate([of_pairs, rest], dtype=kind, casting="unsafe")[order]

    rows = Rows(
        row_start=starts(np.bincount(row_user, minlength=users)),
        slot_start=slot_start,
        latent_start=latent_start,
        slot_item=(slot_key % items).astype(np.int32),
        latent_slot=latent_slot[latent_order].astype(np.int32),
        first=joined(slot[:size], latent_node[sets.first], np.int32),
        second=joined(slot[size : 2 * size], latent_node[sets.second], np.int32),
        level=joined(pairs.level, 0, np.int16),
        count=joined(pairs.repeats, 1, np.float32),
        weight=np.array(answers.weight, np.float64),
    )

    def of_latents(of_shown: Floats, width: int) -> Floats:
        """A threshold has zeros."""
        lines = np.zeros((len(answers.sets.item) + 1, width))
        if of_shown.size:
            lines[:-1, : of_shown.shape[1]] = of_shown
        return lines[sets.latent_shown]

    covariates = of_latents(answers.sets.covariates, pairs.covariates.shape[1])
    columns = len(answers.circumstances)
    return Constraints(
        rows,
        joined(pairs.covariates, covariates[sets.first] - covariates[sets.second], np.float64),
        joined(pairs.situation.reshape(size, columns), 0, np.float64),
        np.hstack([of_latents(answers.sets.situation, columns), covariates])[latent_order],
    )
