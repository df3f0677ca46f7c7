"""What every method returns. Results are written against this and never ask which method ran."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from types import MappingProxyType
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import NO_MATRIX, Floats, Integers
from druthers.core.likelihoods import CLARITY, ORDINARY, STRETCH, TIE, Likelihood
from druthers.core.linalg import DRAWS, FEW_ITEMS, squares, symmetric_root
from druthers.core.newcomers import with_newcomers
from druthers.core.normals import even_normals
from druthers.core.part_worths import PartWorths
from druthers.core.profiles import Profiles
from druthers.core.progress import steps
from druthers.core.situations import Standings

#: In place of a user's index: someone from the population of whom nothing is known.
NEW_PERSON = -1

Arrays = Mapping[str, np.ndarray]
Record = TypeVar("Record")


def flatten(**records: Any) -> dict[str, np.ndarray]:
    """The fields of dataclasses as arrays, named `record.field`."""
    return {
        f"{name}.{field.name}": np.asarray(getattr(record, field.name))
        for name, record in records.items()
        for field in fields(record)
    }


def under(name: str, arrays: Arrays) -> dict[str, np.ndarray]:
    """Those named `name.KEY`, by KEY."""
    return {key[len(name) + 1 :]: arrays[key] for key in arrays if key.startswith(f"{name}.")}


def unflatten(kind: type[Record], name: str, arrays: Arrays) -> Record:
    """Undo `flatten` for one record. A field that an older file lacks takes its default."""
    own = under(name, arrays)
    return kind(**{key: value if value.ndim else value.item() for key, value in own.items()})


@dataclass(frozen=True)
class Population:
    """A random person's utilities.

    They are `mean + loadings @ centre + noise`, where `centre` is a random line of `centres` and
    the noise has covariance `loadings @ loadings.T + diag(residual) + dense`.
    """

    mean: Floats  # (items,)
    mean_root: Floats  # (items, k); the posterior covariance of `mean` is mean_root @ mean_root.T
    loadings: Floats  # (items, rank); the rank may be 0
    residual: Floats  # (items,)
    dense: Floats  # (items, items), or (0, 0)
    centres: Floats  # (kinds, rank); one line of zeros unless user features move the mean
    shares: Floats  # (kinds,) summing to one; the centres average to zero under them

    @classmethod
    def of_one_kind(
        cls,
        mean: Floats,
        mean_root: Floats | None = None,
        loadings: Floats | None = None,
        residual: Floats | float = 0.0,
        dense: Floats = NO_MATRIX,
    ) -> Self:
        """One Gaussian. A part that is left out adds no variance."""
        none = np.empty((len(mean), 0))
        root, loadings = (none if part is None else part for part in (mean_root, loadings))
        centres = np.zeros((1, loadings.shape[1]))
        return cls(mean, root, loadings, np.full(len(mean), residual), dense, centres, np.ones(1))

    def take(self, items: Integers, scale: float = 1.0) -> Self:
        """Of just these items, with every utility multiplied by `scale`."""
        return replace(
            self,
            mean=scale * self.mean[items],
            mean_root=scale * self.mean_root[items],
            loadings=scale * self.loadings[items],
            residual=scale**2 * self.residual[items],
            dense=scale**2 * self.dense[np.ix_(items, items)] if self.dense.size else NO_MATRIX,
        )

    def in_factor_form(self) -> Self:
        """The same Gaussian with no dense part, which questions on sets need."""
        if not self.dense.size:
            return self
        certain = replace(self, mean_root=self.mean_root[:, :0])
        values, vectors = np.linalg.eigh(certain.utilities(np.arange(len(self.mean)))[1])
        residual = 0.9 * values[0]
        loadings = vectors * np.sqrt(values - residual)
        return self.of_one_kind(self.mean, self.mean_root, loadings, residual)

    @property
    def is_unanimous(self) -> bool:
        """Whether everyone has the same utilities."""
        return not (self.loadings.size or self.residual.any() or self.dense.size)

    def taste_root(self) -> Floats:
        """(items, k): a root of the covariance among people of one kind, less `residual`."""
        if not self.dense.size:
            return self.loadings
        return np.hstack([self.loadings, symmetric_root(self.dense)])

    def _own_variance(self, a: Integers, b: Integers) -> Floats:
        """What `residual` and `dense` add to the variance of z[a] - z[b]."""
        variance = self.residual[a] + self.residual[b]
        if self.dense.size:
            variance += self.dense[a, a] + self.dense[b, b] - 2.0 * self.dense[a, b]
        return variance

    def personal_variance(self, a: Integers, b: Integers) -> Floats:
        """The variance of z[a] - z[b] among people of one kind; `a` and `b` broadcast."""
        shared = squares(self.loadings[a] - self.loadings[b])
        return np.where(a == b, 0.0, shared + self._own_variance(a, b))

    def personal_variances(self, a: Integers, b: Integers) -> Floats:
        """(len(a), len(b)): `personal_variance` for each of `a` against each of `b`, faster."""
        left, right = self.loadings[a], self.loadings[b]
        variance = squares(left)[:, None] + squares(right) - 2.0 * left @ right.T
        variance += self._own_variance(a[:, None], b)
        return np.where(a[:, None] == b, 0.0, np.maximum(variance, 0.0))

    def mean_personal_variance(self) -> float:
        """Over all pairs: twice the centred covariance's trace, over items - 1."""
        items = len(self.mean)
        trace = np.square(self.loadings - self.loadings.mean(axis=0)).sum()
        trace += np.trace(self.dense) - self.dense.sum() / items
        return float(2.0 * (trace / max(items - 1, 1) + self.residual.mean()))

    def _shared_root(self) -> Floats:
        """A root of a new person's covariance, less its residual and dense parts."""
        between = (self.centres.T * self.shares) @ self.centres
        spread = np.linalg.cholesky(np.eye(len(between)) + between)
        return np.hstack([self.loadings @ spread, self.mean_root])

    def differences(self, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        """The mean and variance of z[a] - z[b] for a new person."""
        variance = self._own_variance(a, b)
        root = self._shared_root() if len(a) else self.mean_root
        for begin in steps(range(0, len(a), 10_000), "pairs"):  # bounds the memory
            part = slice(begin, begin + 10_000)
            variance[part] += np.square(root[a[part]] - root[b[part]]).sum(axis=1)
        return self.mean[a] - self.mean[b], np.where(a == b, 0.0, variance)

    def sums(self, lines: Any) -> tuple[Floats, Floats]:
        """Likewise, of any signed sums of utilities, given as sparse (queries, items)."""
        variance = squares(lines @ self._shared_root()) + lines.power(2) @ self.residual
        if self.dense.size:
            variance += lines.multiply(lines @ self.dense).sum(axis=1)
        return lines @ self.mean, variance

    def utilities(self, items: Integers) -> tuple[Floats, Floats]:
        """A new person's mean and covariance."""
        root = self._shared_root()[items]
        covariance = root @ root.T + (items[:, None] == items) * self.residual[items]
        if self.dense.size:
            covariance += self.dense[np.ix_(items, items)]
        return self.mean[items], covariance

    def factored(self) -> tuple[Floats, Floats]:
        """A new person's mean, and a root of their covariance."""
        if len(self.mean) <= FEW_ITEMS or self.dense.size:
            return self.mean, symmetric_root(self.utilities(np.arange(len(self.mean)))[1])
        random, root = np.random.default_rng(0), self._shared_root()
        draws = root @ random.standard_normal((root.shape[1], DRAWS))
        draws += np.sqrt(self.residual)[:, None] * random.standard_normal(draws.shape)
        return self.mean, draws / np.sqrt(DRAWS)


class Shown(NamedTuple):
    """Sets of one size."""

    users: Integers
    items: Integers  # (sets, size)
    situation: Floats  # (sets, circumstances)
    covariates: Floats  # (sets, size, covariates)

    def pairs(self, a: Integers, b: Integers) -> Pairs:
        """Those at these places within each set."""
        gaps = self.covariates[:, a] - self.covariates[:, b]
        return Pairs.of(
            self.users.repeat(len(a)),
            self.items[:, a].ravel(),
            self.items[:, b].ravel(),
            covariates=gaps.reshape(len(self.users) * len(a), gaps.shape[2]),
            situation=self.situation.repeat(len(a), axis=0),
        )

    def offsets(self, likelihood: Likelihood) -> Floats:
        """(sets, size) what the covariates add."""
        return self.covariates @ likelihood.effects[: self.covariates.shape[2]]


class Posterior(ABC):
    """Gaussian beliefs about each person's utilities. Users and items are indices."""

    #: Names the class in a model file.
    kind: ClassVar[str]

    population: Population
    likelihood: Likelihood
    part_worths: PartWorths | None = None  # if the items are profiles
    coded: Callable[[Integers], Floats] | None = None  # likewise, (items, coefficients)
    standings: Standings | None = None  # if the answers had situations or teams
    has_tastes = True  # whether people may differ
    learned: Arrays = MappingProxyType({})  # the method's own parameters, for a later fit
    anchored: "Posterior | None" = None  # if they had an anchor: of that, and then of the items

    @property
    def items(self) -> int:
        return len(self.population.mean)

    @property
    def steady(self) -> "Posterior":
        """How people differ, without the `standings`."""
        return self

    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in vars(self.population).values())

    def about(self, profiles: Profiles) -> "Posterior":
        """With `part_worths`: the same beliefs, with these as the items of every query."""
        raise TypeError("only part-worths can score a profile")

    def with_mean(self, mean: Floats, root: Floats, variance: Floats) -> "Posterior":
        """With `part_worths`: the same people, about these `Worths` of the mean coefficients."""
        raise TypeError("only part-worths have mean coefficients")

    def within(self, situation: Floats) -> "Posterior":
        """With `standings`: the same beliefs, with every query in this one situation."""
        return self

    def leads(self, pairs: Pairs, members: Any = None) -> tuple[Floats, Floats]:
        """The mean and variance of `a`'s lead, with its side, covariates and situation.

        An index past the last item is a newcomer. With `members`, as in `core.teams.LineUps`, the
        indices are its lines.
        """
        population = self.population
        if members is not None:
            mean, variance = self.sums(pairs.user, members[pairs.a] - members[pairs.b])
            return mean + self.likelihood.offsets(pairs), variance
        mean, variance = with_newcomers(
            self.differences, population.mean, pairs.user, pairs.a, pairs.b
        )
        is_shared = (pairs.user == NEW_PERSON) | (not self.has_tastes)
        if self.likelihood.effect_root.size and is_shared.any():
            # A covariate that goes with the items is as unsure as they are, but their sum is not.
            own = pairs.take(is_shared & (np.maximum(pairs.a, pairs.b) < self.items))
            of_effects = self.likelihood.offset_roots(own)
            root = population.mean_root[:, : of_effects.shape[1]]
            more = np.vecdot(of_effects, of_effects + 2.0 * (root[own.a] - root[own.b]))
            variance[is_shared & (np.maximum(pairs.a, pairs.b) < self.items)] += more
        return mean + self.likelihood.offsets(pairs), variance

    def styles(self, users: Integers) -> Floats:
        """(users, 4): how each answers, as in `core.likelihoods`."""
        return np.tile(ORDINARY, (len(users), 1))

    def felt(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        """The `leads`, and the factors of the thresholds, in units of each answer's own noise."""
        (mean, variance), style = self.leads(pairs), self.styles(pairs.user)
        clarity = style[:, CLARITY]
        factors = style[:, : STRETCH + 1] * self.likelihood.styles_in(pairs.situation)
        # A variance below zero stands for less noise, which is in those units already.
        variance = variance * np.where(variance > 0.0, clarity**2, 1.0)
        return mean * clarity, variance, factors * clarity[:, None]

    def chances(self, pairs: Pairs) -> tuple[Floats, Floats, Floats]:
        """That `a` wins, of a tie, and that `b` wins."""
        mean, variance, factors = self.felt(pairs)
        return self.likelihood.chances(mean, variance, factors[:, TIE])

    def sums(self, users: Integers, lines: Any) -> tuple[Floats, Floats]:
        """The mean and variance of signed sums of utilities, given as sparse (queries, items).

        A column past the last item is a newcomer, who is like one of the others at random.
        """
        population, known, new = self.population, lines[:, : self.items], lines[:, self.items :]
        mean, variance = population.sums(known)
        for user in np.unique(users[(users != NEW_PERSON) & self.has_tastes]).tolist():
            own = known[np.flatnonzero(users == user)]
            met = np.unique(own.indices)
            utility, covariance = self.utilities(user, met)
            mean[users == user] = own[:, met] @ utility
            variance[users == user] = own[:, met].multiply(own[:, met] @ covariance).sum(axis=1)
        spread = population.mean.var() + 0.5 * population.mean_personal_variance()
        mean += population.mean.mean() * new.sum(axis=1)
        return mean, variance + spread * new.power(2).sum(axis=1)

    @abstractmethod
    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        """The mean and variance of z[user, a] - z[user, b] for each query, in any order."""

    @abstractmethod
    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        """One person's mean (items,) and covariance (items, items)."""

    def utilities_of(self, users: Integers, items: Integers) -> tuple[Floats, Floats]:
        """The `utilities` of each of the ascending known `users`, along a first axis."""
        means, covariances = zip(*(self.utilities(at, items) for at in users.tolist()), strict=True)
        return np.array(means), np.array(covariances)

    def means(self, users: Integers, step: int) -> Iterator[Floats]:
        """New arrays (at most `step` users, items) of utilities, each line up to a constant."""
        if self.population.is_unanimous:
            for begin in range(0, len(users), step):
                yield np.tile(self.population.mean, (min(step, len(users) - begin), 1))
            return
        items = np.arange(self.items)
        for user in users:
            yield self.differences(np.full_like(items, user), items, np.zeros_like(items))[0][None]

    def factored(self, user: int) -> tuple[Floats, Floats]:
        """One person's mean for all items, and a root (items, k) of its covariance.

        The root is exact for a few hundred items. Beyond, its columns are k scaled draws.
        """
        mean, covariance = self.utilities(user, np.arange(len(self.population.mean)))
        return mean, symmetric_root(covariance)

    def drawn(self, shown: Shown, count: int) -> Floats:
        """(sets, count, size) even draws of the alternatives' performances, less noise and a level.

        The variances of all `leads` within a set give their covariance.
        """
        sets, size = shown.items.shape
        a, b = np.triu_indices(size, 1)
        lead, variance = np.zeros((2, sets, size, size))
        found = self.felt(shown.pairs(a, b))[:2]
        lead[:, a, b], variance[:, a, b] = np.reshape(found, (2, sets, -1))
        centring = np.eye(size) - 1.0 / size
        spectrum, axes = np.linalg.eigh(-0.5 * centring @ (variance + variance.mT) @ centring)
        root = (axes * np.sqrt(spectrum.clip(0.0))[:, None])[:, :, :0:-1]  # the widest axis first
        return np.asarray(even_normals(count, size - 1) @ root.mT - lead[:, :1])

    def folded(self, answers: Answers, users: Integers, around: Any = None) -> "Posterior | None":
        """With the population held fixed, take in more answers from `users`, which is ascending.

        `answers` holds the old answers too, with any new people and items last. None means that
        this posterior cannot take them in without a refit. `around` is `ep.posterior.Surroundings`.
        """
        return None

    def to_arrays(self, with_people: bool) -> Arrays:
        """Numeric arrays for the model file; without people, nothing about any one person."""
        raise TypeError("this is a view of another posterior, which is the one to save")

    @classmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        """Undo `to_arrays`. If people were left out, `answers` has items but no users."""
        raise TypeError("this is a view of another posterior, which is the one to load")


class ContentShares(NamedTuple):
    """How much of the variance between items their embeddings, and other features, explain."""

    of_mean: float
    of_tastes: float
    features_of_mean: float = 0.0
    features_of_tastes: float = 0.0


@dataclass(frozen=True)
class Fit:
    posterior: Posterior
    log_evidence: float
    converged: bool
    passes: int
    notes: tuple[str, ...] = ()  # what the method did that the user should be told
    content: ContentShares | None = None  # if the items had embeddings
