"""What a question is to teach us: one person's utilities, or the population's mean."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np

from druthers.analysis.questions.gains import shrinkage
from druthers.core.arrays import Floats, Integers
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import NEW_PERSON, Posterior

#: What an error in the utilities is taken to cost: wrong answers, wrong ranks, or it is not asked.
Loss = Literal["answers", "ranks", None]
_MOST_WAITING = 64


@dataclass(frozen=True)
class Moments:
    """Of some pairs' differences. Every array has one entry for each pair."""

    first: Floats  # the mean utility of `a`, less that of the best item
    lead: Floats
    variance: Floats  # of what we want to learn
    revealed: Floats  # the part of it that the batch's earlier questions will remove
    noise: Floats  # the variance between people, if it is the population that we want to learn
    impact: Floats  # s'Ss, with s the utilities' covariance with it, and S the loss matrix; or zero

    def take(self, chosen: Integers) -> "Moments":
        return Moments(*(values[chosen] for values in vars(self).values()))


@lru_cache(maxsize=4)
def all_pairs(items: int) -> tuple[Integers, Integers]:
    first, second = np.triu_indices(items, 1)
    return first, second


def _of_differences(covariance: Floats, a: Integers, b: Integers) -> Floats:
    diagonal = covariance.diagonal()
    between = covariance.take(a * len(covariance) + b)
    return np.asarray(np.maximum(diagonal.take(a) + diagonal.take(b) - 2.0 * between, 0.0))


def rank_slopes(mean: Floats, covariance: Floats) -> Floats:
    """(items, items): how each item's expected rank moves with each utility.

    The rank of i is Σ over j of Φ((mean[j] - mean[i]) / deviation[i, j]), so an item far from all
    others can be unsure in utility and still sure in rank.
    """
    diagonal = covariance.diagonal()
    variance = np.maximum(diagonal[:, None] + diagonal - 2.0 * covariance, 1e-12)
    lead = mean[:, None] - mean
    slopes = np.exp(-0.5 * lead**2 / variance) / np.sqrt(2.0 * np.pi * variance)
    np.fill_diagonal(slopes, 0.0)
    return np.asarray(slopes - np.diag(slopes.sum(axis=1)))


def answer_loss_matrix(likelihood: Likelihood, mean: Floats, covariance: Floats) -> Floats:
    """(items, items): the Laplacian with J / (2 ln 2) on each pair, averaged over the pairs.

    Two answers whose differences have the covariance w share about J J' w² / (2 ln 2) bits.
    """
    items = len(mean)
    a, b = all_pairs(items)
    loss_matrix = np.zeros((items, items))
    fall = shrinkage(likelihood, mean.take(a) - mean.take(b), _of_differences(covariance, a, b))
    loss_matrix[a, b] = loss_matrix[b, a] = fall / (2.0 * np.log(2.0) * len(a))
    return np.asarray(np.diag(loss_matrix.sum(axis=1)) - loss_matrix)


class Joint:
    """The belief about a few items, which narrows as questions join a batch.

    Their answers are not known yet, so the mean stays and the covariance takes its expected fall.
    `loss_matrix` is the matrix S by which an error e in the utilities costs e'Se. `told` is
    the precision that earlier questions will add.
    """

    def __init__(
        self,
        likelihood: Likelihood,
        mean: Floats,
        covariance: Floats,
        noise: Floats | None,
        loss_matrix: Floats | None,
        told: Floats | None = None,
    ) -> None:
        self._likelihood, self._mean, self._noise = likelihood, mean, noise
        self._covariance = self._left = covariance
        if told is not None:
            self._left = np.asarray(
                np.linalg.solve(np.eye(len(mean)) + covariance @ told, covariance), np.float64
            )
        self._impact = None if loss_matrix is None else self._left @ loss_matrix @ self._left
        # An answer takes ss' off the covariance C, and su' + us' off CSC. Those not yet taken off
        # wait here as vectors, since most questions need only a few entries of either.
        self._s, self._u = np.zeros((2, _MOST_WAITING, len(mean)))
        self._waiting = 0

    def moments(self, a: Integers, b: Integers) -> Moments:
        first, zero = self._mean.take(a), np.zeros(len(a))
        variance = _of_differences(self._covariance, a, b)
        noise = zero if self._noise is None else _of_differences(self._noise, a, b)
        return self.now(
            Moments(first, first - self._mean.take(b), variance, zero, noise, zero), a, b
        )

    def now(self, pairs: Moments, a: Integers, b: Integers) -> Moments:
        """The same pairs' moments, allowing for every answer that has been expected."""
        self._settle()
        revealed, impact = pairs.revealed, pairs.impact
        if self._left is not self._covariance:
            revealed = np.maximum(pairs.variance - _of_differences(self._left, a, b), 0.0)
        if self._impact is not None:
            impact = _of_differences(self._impact, a, b)
        return Moments(pairs.first, pairs.lead, pairs.variance, revealed, pairs.noise, impact)

    def after_last(self, pairs: Moments, a: Integers, b: Integers) -> Moments:
        """As `now`, but quicker, for moments that lack only the answer just expected."""
        s, u = self._s[self._waiting - 1], self._u[self._waiting - 1]
        told = s[a] - s[b]
        revealed = np.minimum(pairs.revealed + told * told, pairs.variance)
        impact = np.maximum(pairs.impact - 2.0 * told * (u[a] - u[b]), 0.0)
        return Moments(pairs.first, pairs.lead, pairs.variance, revealed, pairs.noise, impact)

    def expect_answer(self, a: int, b: int) -> float:
        """Returns the precision that it adds to their difference."""
        if self._waiting == _MOST_WAITING:
            self._settle()
        s, u = self._s[: self._waiting], self._u[: self._waiting]
        told = s[:, a] - s[:, b]
        shared = self._left[a] - self._left[b] - told @ s
        variance = left = max(shared[a] - shared[b], 0.0)
        if (noise := self._noise) is not None:
            variance += max(noise[a, a] + noise[b, b] - 2.0 * noise[a, b], 0.0)
        lead = self._mean[a] - self._mean[b]
        fall = float(shrinkage(self._likelihood, lead, np.asarray(variance)))
        self._s[self._waiting] = step = fall**0.5 * shared
        if self._impact is not None:  # u = CSs - s(s'Ss) / 2
            pull = self._impact[a] - self._impact[b] - told @ u - (u[:, a] - u[:, b]) @ s
            self._u[self._waiting] = fall**0.5 * pull - 0.5 * fall * (pull[a] - pull[b]) * step
        self._waiting += 1
        return float(fall / max(1.0 - fall * left, 1e-12))

    def _settle(self) -> None:
        if not self._waiting:
            return
        s, u, self._waiting = self._s[: self._waiting], self._u[: self._waiting], 0
        self._left = self._left - s.T @ s
        if self._impact is not None:
            self._impact -= np.vstack([s, u]).T @ np.vstack([u, s])


class Belief:
    """About `user`, who may be `NEW_PERSON`; or, if that is None, about the population's mean."""

    def __init__(self, posterior: Posterior, user: int | None) -> None:
        self._posterior, self.of_population = posterior, user is None
        self._user = NEW_PERSON if user is None else user
        self.likelihood, self.items = posterior.likelihood, len(posterior.population.mean)

    @cached_property
    def mean(self) -> Floats:
        """Of every item, less the highest."""
        mean = self._posterior.population.mean
        if self._user != NEW_PERSON:
            mean, _ = self._differences(np.arange(self.items), np.zeros(self.items, np.int64))
        return np.asarray(mean - mean.max())

    def _differences(self, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self._posterior.differences(np.full(len(a), self._user), a, b)

    def moments(self, a: Integers, b: Integers, loss: Loss) -> Moments:
        """For any pairs, with no items × items matrix."""
        lead, variance = self._differences(a, b)
        zero = noise = impact = np.zeros(len(a))
        if self.of_population:
            noise = np.minimum(self._posterior.population.personal_variance(a, b), variance)
            variance = variance - noise
        if loss:  # as if the two were independent of all others, among normally spread means
            spread = self.mean.var() + variance.mean() + 1e-12
            density = np.exp(-((self.mean - self.mean.mean()) ** 2) / spread)
            impact = variance**2 * (density[a] + density[b])
        return Moments(self.mean[a], lead, variance, zero, noise, impact)

    def joint(self, items: Integers, loss: Loss, told: Floats | None = None) -> Joint:
        noise = None
        if self.of_population:
            population = self._posterior.population.take(items)
            root, certain = population.mean_root, np.empty((len(items), 0))
            mean, noise = replace(population, mean_root=certain).utilities(np.arange(len(items)))
            covariance = root @ root.T
        else:
            mean, covariance = self._posterior.utilities(self._user, items)
        mean = mean - mean.max() if len(items) == self.items else self.mean[items]
        loss_matrix = None
        if loss == "answers":
            whole = covariance if noise is None else covariance + noise
            loss_matrix = answer_loss_matrix(self.likelihood, mean, whole)
        if loss == "ranks":
            slopes = rank_slopes(mean, covariance)
            loss_matrix = slopes.T @ slopes
        return Joint(self.likelihood, mean, covariance, noise, loss_matrix, told)
