"""The posterior of a conjoint study: of any profile, whether or not it was shown."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers
from druthers.core.coding import Coding
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares
from druthers.core.normals import even_normals
from druthers.core.part_worths import Coefficients, PartWorths
from druthers.core.posterior import (
    NEW_PERSON,
    Arrays,
    Population,
    Shown,
    flatten,
    under,
    unflatten,
)
from druthers.core.profiles import Profiles
from druthers.core.progress import steps
from druthers.ep import (
    CONVERGE,
    PLAIN,
    READ_ONLY,
    Effort,
    Prior,
    Rows,
    Shard,
    Sites,
    Summary,
    fold_in,
    solve,
)
from druthers.ep.following import Following, Pull
from druthers.ep.posterior import Surroundings, engine_shard, restored

#: A person's own liking for one profile, beyond its attributes. The engine needs some.
RESIDUAL = 1e-3
_THRESHOLD_VARIANCE = 4.0  # between tied groups of profiles; about that of a utility
_NUMBERS_AT_ONCE = 2_000_000
_DRAWN_AT_ONCE = 12  # people, whose draws then stay in the processor's cache


class Gaussian(NamedTuple):
    """β = mean + loadings @ u, with u ~ N(centres[user], I)."""

    mean: Floats
    loadings: Floats
    centres: Floats  # (users, coefficients)

    def of_profiles(self, coded: Floats, users: Integers | slice) -> Prior:
        return Prior(
            coded @ self.mean,
            coded @ self.loadings,
            np.full(len(coded), RESIDUAL),
            factor_mean=self.centres[users],
            threshold_variance=_THRESHOLD_VARIANCE,
        )


def by_user(rows: Rows, of_slots: Floats) -> Floats:
    """Each user's sum of these lines."""
    answered, sums = np.diff(rows.slot_start) > 0, np.zeros((len(rows.weight), of_slots.shape[1]))
    if answered.any():
        sums[answered] = np.add.reduceat(of_slots, rows.slot_start[:-1][answered])
    return sums


@dataclass(frozen=True, eq=False)
class ProfilePosterior(Following):
    kind, threshold_variance = "profiles", _THRESHOLD_VARIANCE

    shown: Profiles  # the items of the answers
    coding: Coding
    coefficients: Coefficients
    prior: Gaussian
    everyone: Shard | Callable[[], Shard]  # a function is called once a person is asked about
    learned: Arrays = field()  # for a later fit to start from
    likelihood: Likelihood = field(default_factory=Likelihood)  # with a width, if anyone tied
    asked: Profiles | None = None  # the items of queries, if not those shown

    @cached_property
    def shard(self) -> Shard:
        return self.everyone() if callable(self.everyone) else self.everyone

    @cached_property
    def part_worths(self) -> PartWorths:  # type: ignore[override]
        return PartWorths(self.shown.attributes, self.coding, self.coefficients, self._people)

    @property
    def items(self) -> int:
        return len(self.shown if self.asked is None else self.asked)

    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in vars(self.coefficients).values())

    def about(self, profiles: Profiles) -> Self:
        return replace(self, everyone=lambda: self.shard, asked=profiles)

    def with_mean(self, mean: Floats, root: Floats, variance: Floats) -> Self:
        old, more = self.coefficients, np.diag(np.sqrt(variance))
        root = np.hstack([root, old.mean_root[:, root.shape[1] :], more])
        spread = np.pad(old.spread_root, ((0, 0), (0, len(more))))
        moved = replace(old, mean=mean, mean_root=root, spread_root=spread)
        moved = moved.given(self.coding.directed_steps())
        return replace(self, everyone=lambda: self.shard, coefficients=moved)

    def coded(self, items: Integers) -> Floats:
        return self._weights(items) @ self.coding.table

    def _solved(
        self, shard: Shard, effort: Effort, around: Surroundings | None = None
    ) -> tuple[Floats, Summary]:
        """F, and the summary."""
        coded = self.coding.coded(self.shown.take(shard.rows.slot_item))
        prior, setting = self.prior.of_profiles(coded, shard.users), PLAIN
        if around is not None:
            setting = around(shard, coded, self.coefficients.mean - self.prior.mean)
        summary = solve(prior, shard.with_slots_apart(), self.likelihood, effort, setting=setting)
        return prior.loadings, summary

    def _weights(self, items: Integers) -> Floats:
        profiles = (self.shown if self.asked is None else self.asked).take(items.ravel())
        return self.coding.weights(profiles).reshape(*items.shape, len(self.coding.table))

    @cached_property
    def population(self) -> Population:  # type: ignore[override]
        coefficients, weights = self.coefficients, self._weights(np.arange(self.items))
        mean, root = self.coding.moments(
            coefficients.mean, np.hstack([coefficients.root, coefficients.mean_root])
        )
        loadings, mean_root = np.hsplit(root, [len(coefficients.mean)])
        parts = weights @ mean, weights @ mean_root, weights @ loadings
        return Population.of_one_kind(*parts, RESIDUAL)

    def _people(self, users: Integers) -> tuple[Floats, Floats]:
        """With K = I - F'GF, u has the covariance K, and follows a change in m by K as well."""
        prior, coefficients, size = self.prior, self.coefficients, len(self.coefficients.mean)
        anyone = (
            coefficients.root @ coefficients.root.T
            + coefficients.mean_root @ coefficients.mean_root.T
        )
        means = np.tile(coefficients.mean, (len(users), 1))
        roots = np.tile(np.linalg.cholesky(anyone), (len(users), 1, 1))
        if not (known := users != NEW_PERSON).any():
            return means, roots
        part = self.shard.take(users[known])
        loadings, summary = self._solved(part, READ_ONLY)
        moved = prior.centres[users[known]] + by_user(part.rows, loadings * summary.slope[:, None])
        kept = np.eye(size) - [
            loadings[begin:end].T @ summary.curved_loadings[begin:end, :size]
            for begin, end in pairwise(part.rows.slot_start)
        ]
        unsure = kept @ np.linalg.solve(prior.loadings, coefficients.mean_root)
        covariance = kept + unsure @ unsure.mT + 1e-9 * np.eye(size)
        means[known] = coefficients.mean + moved @ prior.loadings.T
        roots[known] = prior.loadings @ np.linalg.cholesky(covariance)
        return means, roots

    def _runs(
        self, users: Integers, width: int
    ) -> Iterator[tuple[Integers, list[slice], Floats, Floats]]:
        """Places in `users`, few enough for `width` numbers each; each person's run of those
        places; and those people's coefficients' means and roots."""
        order = np.argsort(users, kind="stable")
        firsts = np.flatnonzero(np.diff(users[order], prepend=NEW_PERSON - 1))
        by_people = firsts[:: 1 + _NUMBERS_AT_ONCE // self.coding.table.size // 4]
        cuts = np.union1d(by_people, np.arange(0, len(users), 1 + _NUMBERS_AT_ONCE // width))
        for places in steps(np.split(order, cuts)[1:], "people"):
            people, first = np.unique(users[places], return_index=True)
            own = [slice(*ends) for ends in pairwise([*first.tolist(), len(places)])]
            yield places, own, *self._people(people)

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        moments = np.empty((2, len(users)))
        for places, runs, *people in self._runs(users, 8 * len(self.coding.table)):
            means, roots = self.coding.moments(*people)
            gaps, both = (
                self._weights(a[places]) - self._weights(b[places]),
                np.dstack([means, roots]),
            )
            found = np.vstack([gaps[run] @ own for run, own in zip(runs, both, strict=True)])
            moments[:, places] = found[:, 0], squares(found[:, 1:])
        return moments[0], moments[1]

    def _factored(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        mean, root = self.coding.moments(*self._people(np.array([user])))
        weights = self._weights(items)
        return weights @ mean[0], weights @ root[0]

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        mean, root = self._factored(user, items)
        return mean, root @ root.T

    def factored(self, user: int) -> tuple[Floats, Floats]:
        return self._factored(user, np.arange(self.items))

    def drawn(self, shown: Shown, count: int) -> Floats:
        """Where a direction is stated it holds in every draw, which no Gaussian could ensure."""
        if not self.coding.direction.any():
            return super().drawn(shown, count)
        users, items = shown.users, shown.items
        draws, normals = np.empty((*items.shape, count)), even_normals(count, len(self.prior.mean))
        for places, runs, means, roots in self._runs(
            users, items.shape[1] * len(self.coding.table)
        ):
            weights = self._weights(items[places])
            for some in (
                slice(at, at + _DRAWN_AT_ONCE) for at in range(0, len(runs), _DRAWN_AT_ONCE)
            ):
                drawn = self.coding.drawn_worths(means[some], roots[some], normals)
                for run, worths in zip(runs[some], drawn, strict=True):
                    found = weights[run].reshape(-1, len(worths)) @ worths
                    draws[places[run]] = found.reshape(-1, *draws.shape[1:])
        draws += shown.offsets(self.likelihood)[..., None]
        return draws.mT

    @property
    def people_differ(self) -> bool:
        return not self.coefficients.is_unanimous

    def about_answers(self, answers: Answers) -> Self | None:
        """With the profiles and the people of more answers; None for a new level or a first tie."""
        profiles = answers.profiles
        if profiles is None or profiles.attributes != self.shown.attributes:
            return None
        if profiles.is_none.any() != self.coding.has_none:
            return None
        if answers.pairs.offers_tie.any() and not self.likelihood.thresholds.size:
            return None
        prior = self.prior._replace(centres=fold_in.grown(self.prior.centres, len(answers.users)))
        # Where people do not differ, their sites say nothing.
        everyone = (
            self.shard if self.people_differ else partial(restored, answers, self.likelihood, None)
        )
        return replace(self, shown=profiles, prior=prior, everyone=everyone)

    def _folded(
        self, theirs: Answers, users: Integers, around: Surroundings | None
    ) -> tuple[Self, Floats, Summary]:
        part = replace(engine_shard(theirs, self.likelihood.thresholds.size > 0), users=users)
        found = self._solved(part, CONVERGE, around)
        everyone = fold_in.spliced(self.shard, part, users, len(self.prior.centres))
        return replace(self, everyone=everyone), *found

    def folded(
        self, answers: Answers, users: Integers, around: Surroundings | None = None
    ) -> Self | None:
        if not self.people_differ or (wider := self.about_answers(answers)) is None:
            return None
        return wider._folded(answers.of_users(users), users, around)[0]

    def pulled(self, theirs: Answers, user: int, around: Surroundings | None) -> tuple[Self, Pull]:
        users, size = np.array([user]), len(self.prior.mean)

        def pull(loadings: Floats, summary: Summary) -> Floats:
            both = np.column_stack([summary.slope, summary.curved_loadings[:, :size]])
            return np.asarray(loadings.T @ both)

        after, loadings, summary = self._folded(theirs, users, around)
        change, inverse = pull(loadings, summary), np.linalg.inv(self.prior.loadings)
        if user < len(self.shard.users):
            change -= pull(*self._solved(self.shard.of_one(user), READ_ONLY))
        change = inverse.T @ change
        return after, Pull(np.arange(size), change[:, 0], change[:, 1:] @ inverse)

    def mean_table(self) -> Floats:
        """With the spread between people taken as known, since it is held."""
        mean, root = self.coefficients.mean, self.coefficients.mean_root
        return np.column_stack([mean, root[:, : len(mean)]])

    def with_table(self, old: Floats, new: Floats) -> Self:
        own, width = self.coefficients, old.shape[1] - 1
        root, spread = own.mean_root.copy(), own.spread_root
        root[:, :width] += new[:, 1 : 1 + width] - old[:, 1:]
        if (more := new[:, 1 + width :]).size:
            root = np.hstack([root[:, :width], more, root[:, width:]])
            spread = np.hstack([spread[:, :width], 0.0 * more, spread[:, width:]])
        step = new[:, 0] - old[:, 0]
        own = replace(own, mean=own.mean + step, mean_root=root, spread_root=spread)
        return replace(
            self, coefficients=own, prior=self.prior._replace(mean=self.prior.mean + step)
        )

    def to_arrays(self, with_people: bool) -> Arrays:
        arrays = flatten(
            coding=self.coding, coefficients=self.coefficients, likelihood=self.likelihood
        )
        if with_people:
            arrays |= {f"prior.{name}": value for name, value in self.prior._asdict().items()}
            arrays |= {f"sites.{name}": value for name, value in self.shard.sites._asdict().items()}
            arrays |= {f"learned.{name}": value for name, value in self.learned.items()}
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        coding, coefficients = (
            unflatten(Coding, "coding", arrays),
            unflatten(Coefficients, "coefficients", arrays),
        )
        size, sites = len(coefficients.mean), None
        prior = Gaussian(coefficients.mean, coefficients.root, np.empty((0, size)))
        if "sites.shift" in arrays:
            prior = Gaussian(*(arrays[f"prior.{name}"] for name in Gaussian._fields))
            sites = Sites(*(np.array(arrays[f"sites.{name}"], float) for name in Sites._fields))
        profiles, shapes = answers.profiles, [part.shape for part in prior]
        # Kernels do not check bounds.
        if profiles is None or shapes != [(size,), (size, size), (len(answers.users), size)]:
            raise ValueError("the posterior's arrays do not match the answers")
        learned, likelihood = under("learned", arrays), unflatten(Likelihood, "likelihood", arrays)
        everyone = partial(restored, answers, likelihood, sites)
        if answers.pairs.offers_tie.any() and not likelihood.thresholds.size:
            raise ValueError("the answers have ties, and the posterior no width for them")
        return cls(profiles, coding, coefficients, prior, everyone, learned, likelihood)
