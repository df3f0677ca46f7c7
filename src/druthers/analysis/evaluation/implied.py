"""Questions on sets as the pairs that they imply, so that every kind of answer can be scored."""

from dataclasses import replace
from typing import Any

import numpy as np

from druthers.core.answers import Pairs, Sets
from druthers.core.arrays import Floats, Integers, owners, starts
from druthers.core.posterior import Posterior
from druthers.core.teams import duels, line_ups

#: A question that implies more is scored on this many, evenly spaced among them.
MOST_PAIRS = 500


def implied_pairs(sets: Sets) -> tuple[Pairs, Integers]:
    """Each item against each in a lower group, the better as `a`; and each pair's question."""
    question = owners(sets.start)
    begins_group = (np.diff(question, prepend=-1) != 0) | (np.diff(sets.group, prepend=-1) != 0)
    next_group = np.append(np.flatnonzero(begins_group)[1:], len(question))
    first_below = next_group[np.cumsum(begins_group) - 1]
    # Pairs are numbered item by item, so any of them can be found without listing the others.
    first_pair = starts(sets.start[question + 1] - first_below)
    implied = np.diff(first_pair[sets.start])
    kept = np.minimum(implied, MOST_PAIRS)
    owner = np.repeat(np.arange(len(sets)), kept)
    place = np.arange(len(owner)) - starts(kept)[owner]
    number = first_pair[sets.start[owner]] + (2 * place + 1) * implied[owner] // (2 * kept[owner])
    above = np.searchsorted(first_pair, number, side="right") - 1
    below = first_below[above] + number - first_pair[above]
    pairs = Pairs.of(sets.user[owner], sets.item[above], sets.item[below])
    if sets.covariates.size:
        pairs = replace(pairs, covariates=sets.covariates[above] - sets.covariates[below])
    if sets.situation.size:
        first, second = sets.situation[above], sets.situation[below]
        pairs = replace(pairs, situation=np.where(first == second, first, np.nan))
    return pairs, owner


def as_pairs(pairs: Pairs, sets: Sets) -> tuple[Pairs, Floats, Integers]:
    """All questions as pairs, with each pair's weight and question. A set weighs one in all."""
    weight, question = pairs.count.astype(np.float64), np.arange(len(pairs))
    if not len(sets):
        return pairs, weight, question
    implied, owner = implied_pairs(sets)
    if not sets.covariates.size:
        implied = replace(implied, covariates=np.zeros((len(implied), pairs.covariates.shape[1])))
    return (
        Pairs.joined([pairs, implied]),
        np.concatenate([weight, 1.0 / np.bincount(owner)[owner]]),
        np.concatenate([question, len(pairs) + owner]),
    )


class _OfLineUps(Posterior):
    """For scoring: its items are the lines of `members`."""

    def __init__(self, whole: Posterior, members: Any) -> None:
        self._whole, self._members, self.likelihood = whole, members, whole.likelihood

    def leads(self, pairs: Pairs, members: Any = None) -> tuple[Floats, Floats]:
        return self._whole.leads(pairs, self._members)

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self.leads(Pairs.of(users, a, b))

    def styles(self, users: Integers) -> Floats:
        return self._whole.styles(users)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        raise TypeError("line-ups have only leads")


def with_teams_as_items(posterior: Posterior, sets: Sets, items: int = 0) -> tuple[Posterior, Sets]:
    """So that a team is scored as any item is. Other questions use at most so many `items`."""
    if not sets.teammate.size:
        return posterior, sets
    teams = line_ups(sets, max(posterior.items, items, int(sets.item.max()) + 1))
    return _OfLineUps(posterior, teams.members), teams.sets


def scorable(posterior: Posterior, pairs: Pairs, sets: Sets) -> tuple[Posterior, Pairs, Sets]:
    """Without teams. A game of two is a pair, which can be a tie."""
    if not sets.teammate.size:
        return posterior, pairs, sets
    items = int(max(pairs.a.max(initial=0), pairs.b.max(initial=0))) + 1
    posterior, sets = with_teams_as_items(posterior, sets, items)
    is_game, ties = np.diff(sets.start) == 2, posterior.likelihood.thresholds.size > 0
    return posterior, Pairs.joined([pairs, duels(sets, is_game, pairs, ties)]), sets.take(~is_game)
