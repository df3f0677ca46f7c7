"""Validated, indexed answers: flat arrays sorted by user, and the labels they point to."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from enum import IntEnum
from itertools import pairwise
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from druthers.core.arrays import (
    NO_MATRIX,
    Flags,
    Floats,
    Integers,
    even_edges,
    owners,
    spans,
    starts,
    tally,
)
from druthers.core.limits import GRADE
from druthers.core.profiles import Profiles
from druthers.core.situations import Circumstance

#: `Pairs.outcome` for each plain answer, as `ask` and the survey spell it.
GRADES = {"a": 1, "tie": 0, "b": -1}


def mean_weight(weight: Floats) -> float:
    """Scaled down first, so that the sum cannot overflow."""
    return float(weight.max() * (weight / weight.max()).mean())


def design_effect(weight: Floats) -> float:
    """Kish's, for weights with a mean of 1: they say whom people stand for, and add no answers."""
    return float(weight @ weight / weight.sum())


def components(a: Integers, b: Integers, size: int) -> Integers:
    """A number for each node of the graph with edges a-b, shared within a connected component.

    Every model is checked as it is opened, and SciPy's routine takes longer to import than to run.
    """
    root = np.arange(size, dtype=np.int32)
    while (apart := root[a] != root[b]).any():
        a, b = root[a[apart]], root[b[apart]]
        np.minimum.at(root, np.maximum(a, b), np.minimum(a, b))
        while (root != root[root]).any():
            root = root[root]
    return np.unique(root, return_inverse=True)[1]


@dataclass(frozen=True)
class Pairs:
    """Questions that showed two items. Every array has one entry for each question."""

    user: Integers
    a: Integers
    b: Integers
    #: A signed grade, positive for `a`; 0 is a tie. Past `limits.GRADE`, it is the step of a
    #: judge's chance, as in `core.likelihoods`; and 0 with no tie on offer is an even chance.
    outcome: Integers
    count: Integers  # repeats of this answer
    offers_tie: Flags  # the tie width and the grade thresholds apply
    sided: Flags  # `a` was shown first; not so in a list of winners and losers
    covariates: Floats  # (questions, covariates), each as it favours `a`
    situation: Floats  # (questions, circumstances); see `core.situations`
    place: Integers  # ascends in the order in which they, and the sets, were read

    @classmethod
    def of(
        cls,
        user: ArrayLike,
        a: ArrayLike,
        b: ArrayLike,
        outcome: ArrayLike = 1,
        count: ArrayLike = 1,
        offers_tie: ArrayLike = False,
        sided: ArrayLike = False,
        covariates: Floats | None = None,
        situation: Floats | None = None,
        place: ArrayLike = 0,
    ) -> Self:
        """Single values are repeated; by default `a` won."""
        size = np.size(a)

        def column(values: ArrayLike, kind: type) -> np.ndarray:
            return np.broadcast_to(np.asarray(values, kind), size)

        return cls(
            column(user, np.int32),
            column(a, np.int32),
            column(b, np.int32),
            column(outcome, np.int8),
            column(count, np.int32),
            column(offers_tie, np.bool_),
            column(sided, np.bool_),
            np.empty((size, 0)) if covariates is None else covariates,
            np.empty((size, 0)) if situation is None else situation,
            column(place, np.int32),
        )

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One part's questions after another's."""
        return cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))

    def __len__(self) -> int:
        return len(self.a)

    def are_chances(self) -> Flags:
        return np.asarray((np.abs(self.outcome) > GRADE) | ((self.outcome == 0) & ~self.offers_tie))

    def offering_ties(self, where: Flags | bool) -> Self:
        return replace(self, offers_tie=self.offers_tie | (where & ~self.are_chances()))

    def chances_as_votes(self) -> Self:
        """Each counts for the side that it favours, and an even one is left out."""
        if not (are_chances := self.are_chances()).any():
            return self
        votes = replace(self, outcome=np.where(are_chances, np.sign(self.outcome), self.outcome))
        return votes.take(~are_chances | (self.outcome != 0))

    def by_user(self) -> Self:
        """Sorted by user, keeping each user's order."""
        is_sorted = (np.diff(self.user) >= 0).all()
        return self if is_sorted else self.take(np.argsort(self.user, kind="stable"))

    def renumbered(self, users: Integers, items: Integers) -> Self:
        """With the new index of each old one."""
        return replace(self, user=users[self.user], a=items[self.a], b=items[self.b])

    def leads(self, sided: bool) -> Floats:
        """What favours `a` besides its utility: the covariates, then, if `sided`, its side."""
        return np.column_stack([self.covariates, self.sided]) if sided else self.covariates

    def take(self, chosen: Integers | Flags | slice) -> Self:
        return type(self)(*[column[chosen] for column in vars(self).values()])


class Verdict(IntEnum):
    """How many of a set's items are above the anchor. 0 stands for no answer."""

    ALL = 1
    SOME = 2
    NONE = 3


#: `Sets.scale` of a person's clicks. These are rated 1, above a sample of other items at 0.
CLICKS = 2

#: Each optional array of `Sets`, and the array that it is as long as.
_OPTIONAL_OF_SETS = {
    **dict.fromkeys(("verdict", "scale", "place"), "user"),
    **dict.fromkeys(("rating", "times_rated", "situation", "covariates", "teammate"), "item"),
    "position": "item",
}


@dataclass(frozen=True)
class Sets:
    """Questions that showed several items, each answered by sorting them into ordered groups.

    A choice is one item, then the rest; best-worst is one, the middle, one; a ranking has one item
    in each group. Approval and ratings have a group for each level. Every array after `group` is
    empty unless the study has such a thing.
    """

    user: Integers  # (questions,)
    start: Integers  # (questions + 1,) into `item` and `group`
    item: Integers
    group: Integers  # 0 is best; within a question, ascending and without gaps
    verdict: Integers = field(default_factory=lambda: np.empty(0, np.int8))  # (questions,)
    #: Ratings are kept so that later ones can join them. (questions,) a hash of the question's
    #: label, or 0 if it holds no ratings; and for each of `item`, their mean and their number.
    scale: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    rating: Floats = field(default_factory=lambda: np.empty(0))
    times_rated: Integers = field(default_factory=lambda: np.empty(0, np.int32))
    #: Each has a line for each of `item`. Only ratings differ in situation within a question.
    situation: Floats = field(default_factory=lambda: NO_MATRIX)
    covariates: Floats = field(default_factory=lambda: NO_MATRIX)
    #: For each of `item`, whether it is in one team with the item before.
    teammate: Flags = field(default_factory=lambda: np.empty(0, np.bool_))
    place: Integers = field(default_factory=lambda: np.empty(0, np.int32))  # as for `Pairs`
    #: For each of `item`, where its question listed it, from 1; or 0 if that is not known.
    position: Integers = field(default_factory=lambda: np.empty(0, np.uint8))

    @classmethod
    def none(cls) -> Self:
        empty = np.empty(0, np.int32)
        return cls(empty, np.zeros(1, np.int64), empty, empty)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """One part's questions after another's."""
        if len(parts := [part for part in parts if len(part)] or parts[:1]) == 1:
            return parts[0]

        def optional(name: str, key: str) -> np.ndarray:
            columns = [getattr(part, name) for part in parts]
            if not (filled := [column for column in columns if column.size]):
                return np.asarray(columns[0])
            if len(filled) == len(parts):
                return np.concatenate(filled)
            like = filled[0]
            shapes = [(len(getattr(part, key)), *like.shape[1:]) for part in parts]
            return np.concatenate([np.resize(*each) for each in zip(columns, shapes, strict=True)])

        return cls(
            np.concatenate([part.user for part in parts]),
            starts(np.concatenate([part.start[1:] - part.start[:-1] for part in parts])),
            np.concatenate([part.item for part in parts]),
            np.concatenate([part.group for part in parts]),
            **{name: optional(name, key) for name, key in _OPTIONAL_OF_SETS.items()},
        )

    def __len__(self) -> int:
        return len(self.user)

    def renumbered(self, users: Integers, items: Integers) -> Self:
        return replace(self, user=users[self.user], item=items[self.item])

    def take(self, chosen: Integers | Flags) -> Self:
        questions: Any = np.flatnonzero(chosen) if chosen.dtype == np.bool_ else chosen
        if len(questions) == 0 or (chosen.dtype == np.bool_ and len(questions) == len(self)):
            return self._run(0, len(questions))
        sizes = self.start[questions + 1] - self.start[questions]
        return self.of(questions, spans(self.start, questions), starts(sizes))

    def split(self, places: Integers) -> list[Self]:
        """Views of the runs of questions that begin at 0 and at these places."""
        return [self._run(*ends) for ends in pairwise([0, *places.tolist(), len(self)])]

    def _run(self, begin: int, end: int) -> Self:
        if end - begin == len(self):
            return self
        start = self.start[begin : end + 1]
        return self.of(slice(begin, end), slice(start[0], start[-1]), start - start[0])

    def keeping(self, shown: Flags) -> Self:
        """Some of the items of each question, with its groups numbered afresh."""
        sizes = np.bincount(owners(self.start)[shown], minlength=len(self))
        kept = self.of(np.flatnonzero(sizes), np.flatnonzero(shown), starts(sizes[sizes > 0]))
        steps = np.cumsum(np.diff(kept.group, prepend=0) != 0, dtype=np.int32)
        return replace(kept, group=steps - steps[kept.start[:-1]].repeat(np.diff(kept.start)))

    def of(self, questions: Integers | slice, shown: Integers | slice, start: Integers) -> Self:
        places = {"user": questions, "item": shown}
        optional = {
            name: column[places[key]] if (column := getattr(self, name)).size else column
            for name, key in _OPTIONAL_OF_SETS.items()
        }
        user, item, group = self.user[questions], self.item[shown], self.group[shown]
        return type(self)(user, start, item, group, **optional)

    def situations(self, columns: int) -> Floats:
        """(questions, columns): what each question's items have in common, and otherwise NaN."""
        if not self.situation.size:
            return np.empty((len(self), columns))
        low, high = (
            each.reduceat(self.situation, self.start[:-1]) for each in (np.minimum, np.maximum)
        )
        return np.where(low == high, low, np.nan)

    def says_something(self) -> Flags:
        """Which questions put one item above another."""
        return np.asarray(self.group[self.start[1:] - 1] > 0)

    def by_user(self) -> Self:
        """Sorted by user, keeping each user's order."""
        is_sorted = (np.diff(self.user) >= 0).all()
        return self if is_sorted else self.take(np.argsort(self.user, kind="stable"))

    def are_ratings(self) -> Flags:
        return self.scale != 0 if self.scale.size else np.zeros(len(self), np.bool_)

    def answers(self) -> Integers:
        """How many answers each stands for: one, or one for each rating or click."""
        sizes = np.diff(self.start)
        if self.are_clicks().any():
            sizes = np.add.reduceat(~self.passed_over(), self.start[:-1], dtype=np.int64)
        return np.where(self.are_ratings(), sizes, 1)

    def are_clicks(self) -> Flags:
        return self.scale == CLICKS if self.scale.size else np.zeros(len(self), np.bool_)

    def met(self, values: Integers) -> Integers:
        """Of one value for each of `item`, those not passed over. Without clicks, no copy."""
        return values[~self.passed_over()] if self.are_clicks().any() else values

    def passed_over(self) -> Flags:
        """Which of `item` are there only to stand below someone's clicks."""
        return np.asarray(self.are_clicks().repeat(np.diff(self.start)) & (self.group > 0))

    def stored(self) -> dict[str, np.ndarray]:
        """The arrays for a model file, which leaves out those that are optional and empty."""
        required = ("user", "start", "item", "group")
        return {name: each for name, each in vars(self).items() if each.size or name in required}


@dataclass(frozen=True)
class Anchoring:
    """Answers to "is this important at all?", each about one item. They are sorted by user."""

    user: Integers
    item: Integers
    above: Flags

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.bool_))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        whole = cls(*(np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(cls)))
        return whole.take(np.argsort(whole.user, kind="stable"))

    def __len__(self) -> int:
        return len(self.user)

    def renumbered(self, users: Integers, items: Integers) -> Self:
        return replace(self, user=users[self.user], item=items[self.item])

    def take(self, chosen: Integers | Flags | slice) -> Self:
        return type(self)(self.user[chosen], self.item[chosen], self.above[chosen])


class Appearances(NamedTuple):
    """An entry for each item in each question."""

    user: Integers
    item: Integers
    situation: Floats
    repeats: Integers  # of the question
    share: Floats  # of those, so that a question's entries add up to them


_Questions = TypeVar("_Questions", Pairs, Sets, Anchoring)


@dataclass(frozen=True)
class Answers:
    """Everything that was answered. A user or an item may have no answer at all."""

    users: pd.Index  # labels, as text
    items: pd.Index
    pairs: Pairs
    sets: Sets
    weight: Floats  # (users,) survey weights, with mean 1
    covariate_names: tuple[str, ...] = ()
    profiles: Profiles | None = None  # in a conjoint study, what each item is made of
    circumstances: tuple[Circumstance, ...] = ()  # the columns of each question's `situation`
    anchoring: Anchoring = field(default_factory=Anchoring.none)  # not counted among the answers
    #: Ratings that put no item above another, as a person's first does. They wait for later ones.
    idle_ratings: Sets = field(default_factory=Sets.none)
    weight_unit: float | None = None  # what a weight of 1 was in the source, if it had any

    @classmethod
    def of(
        cls,
        users: pd.Index,
        items: pd.Index,
        pairs: Pairs,
        sets: Sets | None = None,
        weight: Floats | None = None,
        covariate_names: tuple[str, ...] = (),
    ) -> Self:
        """Sorts the questions by user, keeping each user's order."""
        sets = Sets.none() if sets is None else sets.by_user()
        weight = np.ones(len(users)) if weight is None else weight
        return cls(users, items, pairs.by_user(), sets, weight, covariate_names)

    def __len__(self) -> int:
        return int(self.pairs.count.sum(dtype=np.int64) + self.sets.answers().sum())

    @property
    def is_anchored(self) -> bool:
        return len(self.anchoring) > 0 or bool(self.sets.verdict.any())

    @property
    def has_teams(self) -> bool:
        return self.sets.teammate.size > 0

    def situations(self) -> Floats:
        """(questions, circumstances): of the pairs, and then of the sets."""
        columns = len(self.circumstances)
        of_pairs = self.pairs.situation.reshape(len(self.pairs), columns)
        return np.vstack([of_pairs, self.sets.situations(columns)])

    def appearances(self) -> Appearances:
        pairs, sets, columns = self.pairs, self.sets, len(self.circumstances)
        of_pairs, sizes = pairs.situation.reshape(len(pairs), columns), np.diff(sets.start)
        count = np.concatenate([pairs.count, pairs.count, np.int32(1) * ~sets.passed_over()])
        return Appearances(
            np.concatenate([pairs.user, pairs.user, sets.user.repeat(sizes)]),
            np.concatenate([pairs.a, pairs.b, sets.item]),
            np.vstack([of_pairs, of_pairs, sets.situation.reshape(len(sets.item), columns)]),
            count,
            count / np.append(np.full(2 * len(pairs), 2), sizes.repeat(sizes)),
        )

    def per_user(self) -> Integers:
        """How many answers each user gave."""
        size = len(self.users)
        pairs = tally(self.pairs.user, self.pairs.count, size)
        return pairs + tally(self.sets.user, self.sets.answers(), size)

    def people(self) -> int:
        """How many users gave any answer."""
        return int(np.count_nonzero(self.per_user()))

    def per_item(self) -> Integers:
        """How many answers each item was part of."""
        pairs, sets, size = self.pairs, self.sets, len(self.items)
        shown = tally(pairs.a, pairs.count, size) + tally(pairs.b, pairs.count, size)
        return shown + np.bincount(sets.met(sets.item), minlength=size)

    def set_sizes(self) -> Integers:
        """For each number of items, how often one was picked as the best from so many."""
        sets = self.sets
        sizes = np.diff(sets.start)[sets.group[sets.start[:-1] + 1] > 0]
        counts = np.bincount(sizes, minlength=3)
        counts[2] += self.pairs.count.sum(dtype=np.int64)
        return counts

    def usual_set_size(self) -> int:
        return int(self.set_sizes()[2:].argmax()) + 2

    def check_indices(self) -> None:
        """The compiled kernels do not check bounds, so no index may point past its labels."""
        pairs, others = self.pairs, (self.sets, self.anchoring, self.idle_ratings)
        for labels, columns in (
            (self.users, (pairs.user, *(each.user for each in others))),
            (self.items, (pairs.a, pairs.b, *(each.item for each in others))),
        ):
            if any(((column < 0) | (column >= len(labels))).any() for column in columns):
                raise ValueError("an answer points past the labels")
        widths = pairs.covariates.shape[1], pairs.situation.shape[1]
        if len(pairs) and widths != (len(self.covariate_names), len(self.circumstances)):
            raise ValueError("the pairs have other columns")
        for name, key in _OPTIONAL_OF_SETS.items():
            column = getattr(self.sets, name)
            if column.size and len(column) != len(getattr(self.sets, key)):
                raise ValueError("the sets' arrays differ in length")
        situations = self.appearances().situation.T if self.circumstances else ()
        for circumstance, places in zip(self.circumstances, situations, strict=True):
            if circumstance.role != "time" and (places >= len(circumstance.levels)).any():
                raise ValueError("an answer points past the levels")

    def islands(self) -> Integers:
        """A number for each item, shared by those that a chain of comparisons joins."""
        pairs, sets, size = self.pairs, self.sets, len(self.items)
        if self.profiles is not None:  # their attributes join them all
            return np.zeros(size, np.int64)
        # Joining each item of a set to the set's first joins them all.
        first = np.repeat(sets.item[sets.start[:-1]], np.diff(sets.start))
        # Most data is joined up by a small part of its rows, which spares sorting them all.
        for step in dict.fromkeys([max(1, (len(pairs) + len(first)) // (20 * size)), 1]):
            a = np.concatenate([pairs.a[::step], first[::step]])
            b = np.concatenate([pairs.b[::step], sets.item[::step]])
            if not (island := components(a, b, size)).any():
                break
        return island

    def including(self, users: pd.Index | None = None, items: pd.Index | None = None) -> Self:
        """Also know these labels. New ones go last, so every index keeps its meaning."""
        users = self.users if users is None else self.users.append(users.difference(self.users))
        items = self.items if items is None else self.items.append(items.difference(self.items))
        weight = np.concatenate([self.weight, np.ones(len(users) - len(self.users))])
        return replace(self, users=users, items=items, weight=weight)

    def take(self, pairs: Flags, sets: Flags) -> Self:
        """Some of the questions, with all of the labels."""
        return replace(self, pairs=self.pairs.take(pairs), sets=self.sets.take(sets))

    def with_circumstances(self, columns: Sequence[int]) -> Self:
        """As if the other columns of the situation had not been named."""

        def narrowed(sets: Sets) -> Sets:
            situation = sets.situation.reshape(len(sets.item), len(self.circumstances))
            return replace(sets, situation=situation[:, list(columns)])

        return replace(
            self,
            pairs=replace(self.pairs, situation=self.pairs.situation[:, list(columns)]),
            sets=narrowed(self.sets),
            idle_ratings=narrowed(self.idle_ratings),
            circumstances=tuple(self.circumstances[at] for at in columns),
        )

    def of_users(self, users: Integers) -> Self:
        """Some users' answers, with the users numbered from zero. `users` is ascending."""

        def theirs(questions: _Questions) -> _Questions:
            if not len(questions):
                return questions
            # Of another type, the few sought would have all of `user` converted.
            sought = np.add.outer(users, (0, 1)).astype(questions.user.dtype).ravel()
            rows = spans(questions.user.searchsorted(sought), 2 * np.arange(len(users)))
            taken = questions.take(rows)
            return replace(taken, user=np.searchsorted(users, taken.user).astype(np.int32))

        return replace(
            self,
            users=self.users[users],
            pairs=theirs(self.pairs),
            sets=theirs(self.sets),
            anchoring=theirs(self.anchoring),
            idle_ratings=theirs(self.idle_ratings),
            weight=self.weight[users],
        )

    def with_mean_weight_of_one(self) -> Self:
        """Over those who answered, if any did."""
        answered = self.weight[self.per_user() > 0] if np.ptp(self.weight) else self.weight
        mean = mean_weight(answered if len(answered) else self.weight)
        unit = self.weight_unit and self.weight_unit * mean
        return replace(self, weight=self.weight / mean, weight_unit=unit)

    def user_edges(self, runs: int) -> Integers:
        """Cut the users into at most this many runs with about as many questions each."""
        size = np.bincount(self.pairs.user, minlength=len(self.users))
        size += np.bincount(self.sets.user, np.diff(self.sets.start), len(self.users)).astype(int)
        return even_edges(size, runs)
