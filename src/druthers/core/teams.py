"""Teams. A line-up is one alternative, whose utility is the sum of its members'."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import Flags, spans, starts

if TYPE_CHECKING:
    from scipy import sparse


class LineUps(NamedTuple):
    sets: Sets  # with an entry for each team, whose `item` is its line of `members`
    #: (items + line-ups, items), of ones. A team of one is that item, so it starts as the identity.
    members: "sparse.csr_array"


def line_ups(sets: Sets, items: int) -> LineUps:
    """Line-ups are in the order of a hash of their members, so any part of the answers has its own
    in the same order as the whole does. A team's covariates are the mean of its members'."""
    from scipy import sparse  # slow to import

    is_first = ~np.resize(sets.teammate, len(sets.item))
    start = np.append(np.flatnonzero(is_first), len(is_first))
    sizes, item = np.diff(start), sets.item[is_first]
    hashes = np.append(np.uint64(0), pd.util.hash_array(sets.item.astype(np.int64) + 1).cumsum())
    several = np.flatnonzero(sizes > 1)
    keys = np.diff(hashes[start])[several]
    _, first, number = np.unique(keys, return_index=True, return_inverse=True)
    item[several] = items + number
    member = np.append(np.arange(items), sets.item[spans(start, several[first])])
    ends = starts(np.append(np.ones(items, np.int64), sizes[several[first]]))
    members = sparse.csr_array((np.ones(len(member)), member, ends), (len(ends) - 1, items))
    teams = replace(sets.keeping(is_first), item=item, teammate=sets.teammate[:0])
    if sets.covariates.size:
        means = np.add.reduceat(sets.covariates, start[:-1]) / sizes[:, None]
        teams = replace(teams, covariates=means)
    return LineUps(teams, members)


def duels(sets: Sets, chosen: Flags, like: Pairs, offers_tie: bool) -> Pairs:
    """The `chosen` questions, each of two alternatives, as pairs with the columns of `like`."""
    first = sets.start[:-1][chosen]
    covariates = np.zeros((len(first), like.covariates.shape[1]))
    if sets.covariates.size:
        covariates = sets.covariates[first] - sets.covariates[first + 1]
    return Pairs.of(
        sets.user[chosen],
        sets.item[first],
        sets.item[first + 1],
        sets.group[first + 1],
        offers_tie=offers_tie,
        covariates=covariates,
        situation=sets.situations(like.situation.shape[1])[chosen],
        place=np.resize(sets.place, len(sets))[chosen],
    )


def has_draws(sets: Sets) -> bool:
    """Whether two teams were ever level."""
    return not sets.says_something().all()


def as_alternatives(answers: Answers, ties: bool) -> tuple[Answers, "sparse.csr_array | None"]:
    """The answers as the engine takes them, and the `members` if there are teams.

    Each line-up becomes an item after the others. A game of two teams becomes a pair, which can be
    a tie. With `ties`, so does a choice between two profiles: whoever chose could have tied.
    """
    sets, members = answers.sets, None
    if answers.has_teams:
        sets, members = line_ups(sets, len(answers.items))
        answers = replace(answers, items=pd.RangeIndex(members.shape[0]))
        is_pair = np.diff(sets.start) == 2
    elif ties and answers.profiles is not None:
        is_none, first = answers.profiles.is_none[sets.item], sets.start[:-1]
        is_pair = (np.diff(sets.start) == 2) & ~is_none[first] & ~is_none[first + 1]
    else:
        return answers, members
    pairs = Pairs.joined([answers.pairs, duels(sets, is_pair, answers.pairs, ties)])
    return replace(answers, pairs=pairs.by_user(), sets=sets.take(~is_pair)), members
