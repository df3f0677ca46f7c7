"""Anchored MaxDiff. A method fits the anchor as one more item, which nothing after it sees."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from druthers.core.answers import Anchoring, Answers, Pairs, Sets, Verdict
from druthers.core.arrays import Floats, Integers, owners, starts
from druthers.core.posterior import Population, Posterior
from druthers.core.situations import Standings, Worths, unspecified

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
        situation=_last_situations(answers)[direct.user],
    )
    pairs = Pairs.joined([pairs, more])
    return replace(
        answers,
        items=pd.Index([""], dtype=str).append(answers.items),
        pairs=pairs.by_user(),
        sets=_joining_sets(answers.sets.renumbered(users, items + 1)),
        anchoring=Anchoring.none(),
    )


def _last_situations(answers: Answers) -> Floats:
    """(users, circumstances): anchors are asked after a person's other questions."""
    last = unspecified(len(answers.circumstances), len(answers.users))
    if answers.circumstances:
        seen = answers.appearances()
        last[seen.user] = seen.situation
    return last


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
    joined = Sets(sets.user, start, item[order], group.astype(np.int32))
    if sets.covariates.size:
        # The anchor's are the set's average, so that their level cannot stand in for it.
        average = np.add.reduceat(sets.covariates, sets.start[:-1]) / size[:, None]
        joined = replace(joined, covariates=np.vstack([sets.covariates, average[asked]])[order])
    if sets.situation.size:
        of_anchors = sets.situation[sets.start[:-1][asked]]
        joined = replace(joined, situation=np.vstack([sets.situation, of_anchors])[order])
    return joined


@dataclass(frozen=True)
class _Unanchored(Standings):
    anchored: Standings

    @property
    def first(self) -> Floats:
        return self.anchored.first[1:]

    @property
    def last(self) -> Floats:
        return self.anchored.last[1:]

    def questions_in(self, column: int, level: int) -> int:
        return self.anchored.questions_in(column, level)

    def answers_in(self, column: int, level: int) -> Integers:
        return self.anchored.answers_in(column, level)[1:]

    def worths(self, items: Integers, situation: Floats) -> Worths:
        return self.anchored.worths(items + 1, situation)

    def scales(self) -> pd.DataFrame:
        return self.anchored.scales()


class AnchoredPosterior(Posterior):
    """Of the items alone, from beliefs about the answers `with_anchor`."""

    anchored: Posterior

    def __init__(self, anchored: Posterior) -> None:
        self.anchored, self.likelihood = anchored, anchored.likelihood
        self.standings = anchored.standings and _Unanchored(anchored.standings)
        self.has_tastes = anchored.has_tastes

    @cached_property
    def population(self) -> Population:  # type: ignore[override]
        return self.anchored.population.take(np.arange(1, self.anchored.items))

    def within(self, situation: Floats) -> Self:
        return type(self)(self.anchored.within(situation))

    def leads(self, pairs: Pairs, members: Any = None) -> tuple[Floats, Floats]:
        if members is None:
            return self.anchored.leads(replace(pairs, a=pairs.a + 1, b=pairs.b + 1))
        shifted = members.data, members.indices + 1, members.indptr
        return self.anchored.leads(pairs, type(members)(shifted, np.add(members.shape, (0, 1))))

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self.anchored.differences(users, a + 1, b + 1)

    def styles(self, users: Integers) -> Floats:
        return self.anchored.styles(users)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        return self.anchored.utilities(user, items + 1)

    def utilities_of(self, users: Integers, items: Integers) -> tuple[Floats, Floats]:
        return self.anchored.utilities_of(users, items + 1)

    def means(self, users: Integers, step: int) -> Iterator[Floats]:
        return (own[:, 1:] for own in self.anchored.means(users, step))

    def factored(self, user: int) -> tuple[Floats, Floats]:
        mean, root = self.anchored.factored(user)
        return mean[1:], root[1:]

    def folded(self, answers: Answers, users: Integers, around: Any = None) -> Self | None:
        after = self.anchored.folded(with_anchor(answers), users)
        return None if after is None else type(self)(after)
