"""What every method returns. Results are written against this and never ask which method ran."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import NO_MATRIX, Floats, Integers
from druthers.core.choices import even_normals
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import DRAWS, FEW_ITEMS, squares, symmetric_root
from druthers.core.newcomers import with_newcomers
from druthers.core.part_worths import PartWorths
from druthers.core.profiles import Profiles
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


def unflatten(kind: type[Record], name: str, arrays: Arrays) -> Record:
    """Undo `flatten` for one record. A field that an older file lacks takes its default."""
    own = {key.partition(".")[2]: arrays[key] for key in arrays if key.partition(".")[0] == name}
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
        for begin in range(0, len(a), 10_000):  # bounds the memory
            part = slice(begin, begin + 10_000)
            variance[part] += np.square(root[a[part]] - root[b[part]]).sum(axis=1)
        return self.mean[a] - self.mean[b], np.where(a == b, 0.0, variance)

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


class Posterior(ABC):
    """Gaussian beliefs about each person's utilities. Users and items are indices."""

    #: Names the class in a model file.
    kind: ClassVar[str]

    population: Population
    likelihood: Likelihood
    part_worths: PartWorths | None = None  # if the items are profiles
    standings: Standings | None = None  # if the answers had situations
    anchored: "Posterior | None" = None  # if they had an anchor: of that, and then of the items

    @property
    def items(self) -> int:
        return len(self.population.mean)

    def is_finite(self) -> bool:
        return all(np.isfinite(values).all() for values in vars(self.population).values())

    def about(self, profiles: Profiles) -> "Posterior":
        """With `part_worths`: the same beliefs, with these as the items of every query."""
        raise TypeError("only part-worths can score a profile")

    def within(self, situation: Floats) -> "Posterior":
        """With `standings`: the same beliefs, with every query in this one situation."""
        return self

    def leads(self, pairs: Pairs) -> tuple[Floats, Floats]:
        """The mean and variance of `a`'s lead, with its side, covariates and situation.

        An index past the last item is a newcomer.
        """
        worth = self.population.mean
        mean, variance = with_newcomers(self.differences, worth, pairs.user, pairs.a, pairs.b)
        return mean + self.likelihood.offsets(pairs), variance

    @abstractmethod
    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        """The mean and variance of z[user, a] - z[user, b] for each query, in any order."""

    @abstractmethod
    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        """One person's mean (items,) and covariance (items, items)."""

    def factored(self, user: int) -> tuple[Floats, Floats]:
        """One person's mean for all items, and a root (items, k) of its covariance.

        The root is exact for a few hundred items. Beyond, its columns are k scaled draws.
        """
        mean, covariance = self.utilities(user, np.arange(len(self.population.mean)))
        return mean, symmetric_root(covariance)

    def drawn(self, users: Integers, items: Integers, count: int) -> Floats:
        """(sets, count, size) even draws of the utilities of `items` (sets, size), less a level.

        Those of a set are its user's. The variances of all differences give their covariance.
        """
        sets, size = items.shape
        a, b = np.triu_indices(size, 1)
        asked = users.repeat(len(a)), items[:, a].ravel(), items[:, b].ravel()
        lead, variance = np.zeros((2, sets, size, size))
        lead[:, a, b], variance[:, a, b] = np.reshape(self.differences(*asked), (2, sets, -1))
        centring = np.eye(size) - 1.0 / size
        spectrum, axes = np.linalg.eigh(-0.5 * centring @ (variance + variance.mT) @ centring)
        root = (axes * np.sqrt(spectrum.clip(0.0))[:, None])[:, :, :0:-1]  # the widest axis first
        return np.asarray(even_normals(count, size - 1) @ root.mT - lead[:, :1])

    def absorbs(self, answers: Answers) -> bool:
        """Whether `folded` is as good as a refit, for everyone, given all these answers."""
        return False

    def folded(self, answers: Answers, users: Integers, threads: int = 1) -> "Posterior | None":
        """With the population held fixed, take in more answers from `users`, which is ascending.

        `answers` holds the old answers too, with any new people and items last. None means that
        this posterior cannot take them in without a refit.
        """
        return None

    def followed(self, answers: Answers, users: Integers, threads: int = 1) -> "Posterior | None":
        """As `folded`, but close to a refit for everyone, provided that the new answers are few."""
        return self.folded(answers, users, threads)

    @abstractmethod
    def to_arrays(self, with_people: bool) -> Arrays:
        """Numeric arrays for the model file; without people, nothing about any one person."""

    @classmethod
    @abstractmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        """Undo `to_arrays`. If people were left out, `answers` has items but no users."""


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
