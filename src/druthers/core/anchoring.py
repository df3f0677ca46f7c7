"""Anchored MaxDiff. A method fits the anchor as one more item, which nothing after it sees."""

from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd

from druthers.core.answers import Anchoring, Answers, Pairs, Sets, Verdict
from druthers.core.arrays import Floats, Integers, owners, starts
from druthers.core.posterior import Arrays, Posterior

#: Its index. It goes first, so that it stays there when items are added.
ANCHOR = 0


def with_anchor(answers: Answers) -> Answers:
    """Plain answers, about the anchor and the items. No item can have its label, the empty one."""
    users, items = (np.arange(len(own), dtype=np.int32) for own in (answers.users, answers.items))
    pairs, direct = answers.pairs.renumbered(users, items + 1), answers.anchoring
    more = Pairs.of(
        direct.user,
        direct.item + 1,
        ANCHOR,
        np.where(direct.above, 1, -1),
        covariates=np.zeros((len(direct), pairs.covariates.shape[1])),
    )
    pairs = Pairs.joined([pairs, more])
    return replace(
        answers,
        items=pd.Index([""], dtype=str).append(answers.items),
        pairs=pairs.by_user(),
        sets=_joining_sets(answers.sets.renumbered(users, items + 1)),
        anchoring=Anchoring.none(),
    )


def _joining_sets(sets: Sets) -> Sets:
    """The anchor goes last if all are important, and first if none is. If some are, it is one more
    item that is neither best nor worst."""
    if not sets.verdict.size:
        return sets
    question, size, asked = owners(sets.start), np.diff(sets.start), sets.verdict > 0
    last, on_top = sets.group[sets.start[1:] - 1], np.bincount(question, sets.group == 0)
    # In half steps: with only a best or a worst marked, the unmarked are the larger group.
    middle = np.select([size == 2, (last == 1) & (on_top > 1)], [1, 0], 2)
    is_all, is_none = sets.verdict == Verdict.ALL, sets.verdict == Verdict.NONE
    place = np.append(
        2 * sets.group, np.select([is_all, is_none], [2 * last + 1, -1], middle)[asked]
    )
    item = np.append(sets.item, np.full(asked.sum(), ANCHOR, sets.item.dtype))
    order = np.lexsort((place, np.append(question, np.flatnonzero(asked))))
    start, steps = starts(size + asked), np.cumsum(np.diff(place[order], prepend=0) != 0)
    group = steps - np.repeat(steps[start[:-1]], size + asked)
    return Sets(sets.user, start, item[order], group.astype(np.int32))


class AnchoredPosterior(Posterior):
    """Of the items alone, from beliefs about the answers `with_anchor`."""

    anchored: Posterior

    def __init__(self, anchored: Posterior) -> None:
        self.anchored, self.likelihood = anchored, anchored.likelihood
        self.population = anchored.population.take(np.arange(1, anchored.items))

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self.anchored.differences(users, a + 1, b + 1)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        return self.anchored.utilities(user, items + 1)

    def factored(self, user: int) -> tuple[Floats, Floats]:
        mean, root = self.anchored.factored(user)
        return mean[1:], root[1:]

    def folded(self, answers: Answers, users: Integers, threads: int = 1) -> Self | None:
        after = self.anchored.folded(with_anchor(answers), users, threads)
        return None if after is None else type(self)(after)

    def followed(self, answers: Answers, users: Integers, threads: int = 1) -> Self | None:
        after = self.anchored.followed(with_anchor(answers), users, threads)
        return None if after is None else type(self)(after)

    def to_arrays(self, with_people: bool) -> Arrays:
        return self.anchored.to_arrays(with_people)

    @classmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        raise TypeError("the arrays are those of the posterior that has the anchor")
