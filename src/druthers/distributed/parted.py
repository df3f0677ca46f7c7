"""Answers and a posterior whose people stay on disk, in `Parts`.

A question about some people reads only their parts. Whatever touches everyone's arrays at once
gathers them, the first time, and so gets what it would from any other fit.
"""

import logging
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import Floats, Integers, starts
from druthers.core.posterior import NEW_PERSON, Arrays
from druthers.distributed.packed import spooled
from druthers.distributed.parts import Part, Parts, bare, in_turn
from druthers.distributed.tally import Tally
from druthers.ep import Shard
from druthers.ep.following import Following
from druthers.ep.posterior import People, PersonalPosterior

_PARTS_KEPT = 2
_WORTH_A_NOTE = 10_000_000  # answers


class PartedAnswers(Answers):
    parts: Parts
    tally: Tally
    _per_user: Integers

    def __new__(cls, **fields: Any) -> Any:
        """What `dataclasses.replace` makes of these is plain, and holds them all."""
        return Answers(**fields)

    @classmethod
    def within(cls, parts: Parts, per_user: Integers, tally: Tally) -> Self:
        self = object.__new__(cls)
        labels = {name: own for name, own in vars(parts.labels).items() if name not in vars(cls)}
        read = lru_cache(_PARTS_KEPT)(parts.read)
        vars(self).update(labels, parts=parts, tally=tally, _per_user=per_user, _read=read)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return self.within, (self.parts, self._per_user, self.tally)

    def __repr__(self) -> str:
        return f"<{len(self):,} answers in {len(self.parts.packed):,} parts>"

    def part(self, number: int) -> Part:
        part: Part = vars(self)["_read"](number)
        return part

    @cached_property
    def gathered(self) -> Part:
        if len(self) > _WORTH_A_NOTE:
            logging.getLogger("druthers").warning(
                "This needs all %s answers in memory at once.", f"{len(self):,}"
            )
        return self.parts.joined()

    @property
    def is_gathered(self) -> bool:
        return "gathered" in vars(self)

    @property
    def pairs(self) -> Pairs:
        return self.gathered.answers.pairs

    @property
    def sets(self) -> Sets:
        return self.gathered.answers.sets

    @property
    def idle_ratings(self) -> Sets:
        return self.gathered.answers.idle_ratings

    def __len__(self) -> int:
        return int(self._per_user.sum())

    @property
    def is_anchored(self) -> bool:
        return False

    @property
    def has_teams(self) -> bool:
        return self.tally.has_teams

    def per_user(self) -> Integers:
        return self._per_user.copy()

    def per_item(self) -> Integers:
        return self.tally.per_item.copy()

    def set_sizes(self) -> Integers:
        return self.tally.set_sizes

    def islands(self) -> Integers:
        return self.tally.islands

    def of_users(self, users: Integers) -> Any:
        if self.is_gathered:
            return self.gathered.answers.of_users(users)
        runs = [
            self.part(number).answers.of_users(users[run] - self.parts.edges[number])
            for number, run in self.parts.runs(users)
        ]
        return in_turn(runs, self.parts.labels.of_users(users))


class PartedPosterior(PersonalPosterior):
    def __init__(self, shared: Arrays, answers: PartedAnswers) -> None:
        """`shared` are the arrays of the same posterior with nobody in it."""
        nobody = PersonalPosterior.from_arrays(shared, bare(answers, 0, 0))
        self.population, self.likelihood = nobody.population, nobody.likelihood
        self.learned, self.shared, self.answers = nobody.learned, shared, answers
        self._of_part = lru_cache(_PARTS_KEPT)(lambda at: answers.part(at).posterior(shared))

    @classmethod
    def of(cls, answers: Answers, posterior: PersonalPosterior) -> "PartedPosterior":
        """Any such fit, in parts."""
        if isinstance(posterior, PartedPosterior):
            return posterior
        sizes = []

        def packed() -> Iterator[bytes]:
            for part in Part.of(answers, posterior).cut():
                sizes.append(len(part.rows))
                yield part.packed()

        parts = Parts(bare(answers), spooled(packed()), starts(np.array(sizes)))
        parted = PartedAnswers.within(parts, answers.per_user(), Tally.of(answers))
        return cls(posterior.shared_arrays(), parted)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.shared, self.answers)

    @cached_property
    def _gathered(self) -> PersonalPosterior:
        return self.answers.gathered.posterior(self.shared)

    @cached_property
    def shard(self) -> Shard:
        return self._gathered.shard

    @cached_property
    def people(self) -> People:
        return self._gathered.people

    def _holding(self, users: Integers) -> Iterator[tuple[PersonalPosterior, slice, Integers]]:
        """For each run of `users`: a posterior that has them, the run, and their places there."""
        if self.answers.is_gathered:
            yield self._gathered, slice(None), users
            return
        parts = self.answers.parts
        for number, run in parts.runs(users):
            yield self._of_part(number), run, users[run] - parts.edges[number]

    def _known_differences(self, users: Integers, a: Integers, b: Integers) -> Floats:
        held = self._holding(users)
        return np.hstack([own.differences(at, a[run], b[run]) for own, run, at in held])

    def _known_styles(self, users: Integers) -> Floats:
        distinct, place = np.unique(users, return_inverse=True)
        return np.vstack([own.styles(at) for own, _, at in self._holding(distinct)])[place]

    def means(self, users: Integers, step: int) -> Iterator[Floats]:
        for own, _, places in self._holding(users):
            yield from own.means(places, step)

    def utilities_of(self, users: Integers, items: Integers) -> tuple[Floats, Floats]:
        held = (own.utilities_of(places, items) for own, _, places in self._holding(users))
        means, covariances = zip(*held, strict=True)
        return np.concatenate(means), np.concatenate(covariances)

    def factored(self, user: int) -> tuple[Floats, Floats]:
        if user == NEW_PERSON:
            return self.population.factored()
        own, _, places = next(self._holding(np.array([user])))
        return own.factored(int(places[0]))

    def folded(
        self, answers: Answers, users: Integers, around: Any = None
    ) -> PersonalPosterior | None:
        return self._gathered.folded(answers, users, around)

    def about_answers(self, answers: Answers) -> Following | None:
        return self._gathered.about_answers(answers)

    def shared_arrays(self) -> Arrays:
        return self.shared

    def to_arrays(self, with_people: bool) -> Arrays:
        return self._gathered.to_arrays(True) if with_people else super().to_arrays(False)
