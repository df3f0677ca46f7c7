"""The posterior where answers had situations or teams: people's own, moved by the field."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import independent_root, squares
from druthers.core.newcomers import with_newcomers
from druthers.core.posterior import NEW_PERSON, Population, Posterior, Shown
from druthers.core.profiles import Profiles
from druthers.core.progress import steps
from druthers.core.situations import unspecified
from druthers.ep import Setting, Shard
from druthers.ep.posterior import Surroundings
from druthers.model.exchange import MOST_SHARED_NOISE
from druthers.model.field import Field
from druthers.model.lines import Lines

_AT_ONCE = 4000  # queries


class Situated(Posterior):
    """`steady` knows how people differ, about a mean that is the field's `counted`."""

    standings: Field

    def __init__(self, steady: Posterior, field: Field, situation: Floats) -> None:
        """Queries that name no situation are in this one, which is (1, circumstances)."""
        self._steady, self._situation = steady, situation
        self.likelihood, self.learned = steady.likelihood, steady.learned
        if not np.isnan(situation).all():
            self.likelihood = self.likelihood.within(situation)
        self.standings = replace(field, coded=steady.coded and (steady.coded, steady.items))

    @classmethod
    def overall(cls, steady: Posterior, field: Field, answers: Answers) -> Self:
        return cls(steady, field, unspecified(len(answers.circumstances)))

    @property
    def steady(self) -> Posterior:
        return self._steady

    @property
    def items(self) -> int:
        return self._steady.items

    @cached_property
    def part_worths(self) -> Any:  # type: ignore[override]
        if self._steady.part_worths is None or np.isnan(self._situation).all():
            return self._steady.part_worths
        return self._moved(self._situation).part_worths

    def _moved(self, situation: Floats) -> Posterior:
        """In a conjoint study, the steady posterior about this situation's mean coefficients."""
        field = replace(self.standings, coded=None)
        mean, root, variance = field.worths(np.arange(len(field.steady)), situation)
        return self._steady.with_mean(mean, root, variance)

    def is_finite(self) -> bool:
        tables = [self.standings.steady, *(own.learned.table for own in self.standings.terms)]
        return self._steady.is_finite() and all(np.isfinite(table).all() for table in tables)

    def about(self, profiles: Profiles) -> Self:
        return type(self)(self._steady.about(profiles), self.standings, self._situation)

    def within(self, situation: Floats) -> Self:
        return type(self)(self._steady, self.standings, situation.reshape(self._situation.shape))

    @cached_property
    def _shift(self) -> tuple[Floats, Floats]:
        """For every item, what the field adds to the table that is counted; and more variance."""
        lines = self.standings.sums_of(np.arange(self.items))
        found = self.standings.forecast(lines, self._situation)
        return found.table - self.standings.already_counted(lines), found.variance

    @cached_property
    def population(self) -> Population:  # type: ignore[override]
        (shift, variance), steady = self._shift, self._steady.population
        root = np.zeros((self.items, max(shift.shape[1] - 1, steady.mean_root.shape[1])))
        root[:, : shift.shape[1] - 1] = shift[:, 1:]
        root[:, : steady.mean_root.shape[1]] += steady.mean_root
        root = np.hstack([root, independent_root(variance)])
        return replace(steady, mean=steady.mean + shift[:, 0], mean_root=root)

    def _are_strangers(self, users: Any) -> Any:
        return (users == NEW_PERSON) | (not self._steady.has_tastes)

    def styles(self, users: Integers) -> Floats:
        return self._steady.styles(users)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        if self._are_strangers(user):
            return self.population.utilities(items)
        return self._shifted(*self._steady.utilities(user, items), items)

    def utilities_of(self, users: Integers, items: Integers) -> tuple[Floats, Floats]:
        if not self._steady.has_tastes:
            return super().utilities_of(users, items)
        return self._shifted(*self._steady.utilities_of(users, items), items)

    def _shifted(self, mean: Floats, covariance: Floats, items: Integers) -> tuple[Floats, Floats]:
        shift, variance = (own[items] for own in self._shift)
        more = shift[:, 1:] @ shift[:, 1:].T + (items[:, None] == items) * variance
        return mean + shift[:, 0], covariance + more

    def means(self, users: Integers, step: int) -> Iterator[Floats]:
        return (own + self._shift[0][:, 0] for own in self._steady.means(users, step))

    def factored(self, user: int) -> tuple[Floats, Floats]:
        if not self._steady.has_tastes:
            return self.population.mean, self.population.mean_root
        if user == NEW_PERSON:
            return self.population.factored()
        (mean, root), (shift, variance) = self._steady.factored(user), self._shift
        return mean + shift[:, 0], np.hstack([root, shift[:, 1:], independent_root(variance)])

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        (mean, variance), (shift, more) = self._steady.differences(users, a, b), self._shift
        gap, is_new = shift[a] - shift[b], self._are_strangers(users)
        variance = variance + squares(gap[:, 1:]) + (more[a] + more[b]) * (a != b)
        if is_new.any():
            variance[is_new] = self.population.differences(a[is_new], b[is_new])[1]
        return mean + gap[:, 0], variance

    def _departures(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        """The steady `differences`, less what is counted in them."""
        mean, variance = self._steady.differences(users, a, b)
        counted = self.standings.already_counted(self._between(a, b))
        return mean - counted[:, 0], variance - self._are_strangers(users) * squares(counted[:, 1:])

    def _between(self, a: Integers, b: Integers) -> Any:
        size = int(max(a.max(initial=0), b.max(initial=0))) + 1
        return self.standings.sums_of(a, size) - self.standings.sums_of(b, size)

    def leads(self, pairs: Pairs, members: Any = None) -> tuple[Floats, Floats]:
        moments = np.empty((2, len(pairs)))
        order = np.argsort(pairs.user, kind="stable")  # so that each person is solved about once
        for some in steps(np.split(order, range(_AT_ONCE, len(pairs), _AT_ONCE)), "pairs"):
            moments[:, some] = self._leads(pairs.take(some), members)
        return moments[0], moments[1]

    def _leads(self, pairs: Pairs, members: Any) -> tuple[Floats, Floats]:
        field, is_new = self.standings, self._are_strangers(pairs.user)
        if members is None:
            lines, worth = self._between(pairs.a, pairs.b), np.zeros(self.items)
            if max(pairs.a.max(initial=0), pairs.b.max(initial=0)) >= self.items:
                worth = self.population.mean
            mean, variance = with_newcomers(self._departures, worth, pairs.user, pairs.a, pairs.b)
        else:
            lines = members[pairs.a] - members[pairs.b]
            mean, variance = self._steady.sums(pairs.user, lines[:, : self.items])
            counted = field.already_counted(lines)
            mean, variance = mean - counted[:, 0], variance - is_new * squares(counted[:, 1:])
        situation = pairs.situation if pairs.situation.shape[1] else self._situation
        found = field.forecast(lines, situation, self.likelihood.leads(pairs))
        root = found.table[:, 1:]
        # A known person's own posterior has the rest: what they say of an item's level is theirs.
        if field.counted.shape[1] > 1:
            root[~is_new] -= field.already_counted(lines[np.flatnonzero(~is_new)])[:, 1:]
        of_effects = (
            self.likelihood.offset_roots(pairs) * (is_new | (field.counted.shape[1] == 1))[:, None]
        )
        root[:, : of_effects.shape[1]] += of_effects
        noise = found.noise - np.minimum(found.noise_explained, MOST_SHARED_NOISE)
        variance = variance + squares(root) + found.variance + noise
        return mean + found.table[:, 0] + self.likelihood.offsets(pairs), variance

    def drawn(self, shown: Shown, count: int) -> Floats:
        """Where a direction is stated, it must hold in each situation."""
        learned = self._steady.part_worths
        if learned is None or not learned.coding.direction.any():
            return super().drawn(shown, count)
        situation = shown.situation if shown.situation.shape[1] else self._situation
        situation = np.nan_to_num(situation, nan=np.inf) + np.zeros((len(shown.users), 1))
        draws = np.empty((len(shown.users), count, shown.items.shape[1]))
        distinct, which = np.unique(situation, axis=0, return_inverse=True)
        for number, line in enumerate(distinct):
            moved, own = self._moved(np.where(np.isinf(line), np.nan, line)[None]), which == number
            draws[own] = moved.drawn(Shown._make(part[own] for part in shown), count)
        return draws

    def _can_hold(self, answers: Answers) -> bool:
        """Whether the field has all that a board of these answers needs."""
        field = self.standings
        has_levels = all(
            len(answers.circumstances[column].levels) == len(met.questions)
            for column, met in field.met.items()
        )
        has_items = answers.profiles is not None or len(answers.items) == self.items
        return has_levels and has_items and not field.ends.size and not answers.has_teams

    def folded(self, answers: Answers, users: Integers, around: Any = None) -> Self | None:
        if not self._can_hold(answers):
            return None
        steady = self._steady.folded(answers, users, surroundings(self.standings))
        return None if steady is None else type(self)(steady, self.standings, self._situation)


def surroundings(field: Field) -> Surroundings:
    field = replace(field, coded=None)

    def setting(shard: Shard, makeup: Any, lift: Floats | None) -> Setting:
        lines = Lines(shard, len(field.steady), makeup)
        found = field.forecast(lines.of_items, lines.situation, lines.leads)
        shift, usual = found.table - field.already_counted(lines.of_items), lines.usual_noise
        noise = found.noise - np.minimum(found.noise_explained, MOST_SHARED_NOISE * usual)
        offset = shift[:, 0] if lift is None else shift[:, 0] + lines.of_items @ lift
        return lines.setting(offset, usual + squares(shift[:, 1:]) + found.variance + noise)

    return setting
