"""Each person's own posterior, for many people at a time."""

from collections.abc import Iterator

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import FEW_ITEMS, symmetric_root
from druthers.core.posterior import NEW_PERSON, Posterior
from druthers.core.progress import steps

DIGITS = 10  # numbers that agree this far are level, so rounding error cannot order them
_NUMBERS = 2**19  # in the covariances that are read at once


class ReadAhead(Posterior):
    """For one person after another, with few items: a run of people is read at once."""

    def __init__(self, posterior: Posterior, people: int) -> None:
        self._posterior, self._people, self._run = posterior, people, range(0)
        self.population, self.likelihood = posterior.population, posterior.likelihood

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self._posterior.differences(users, a, b)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        if user == NEW_PERSON:
            return self._posterior.utilities(user, items)
        if user not in self._run:
            self._run = range(user, min(user + 1 + _NUMBERS // self.items**2, self._people))
            self._read = self._posterior.utilities_of(np.array(self._run), np.arange(self.items))
        mean, covariance = (own[user - self._run.start] for own in self._read)
        covariance = covariance[items].take(items, axis=1)
        return mean[items], 0.5 * (covariance + covariance.T)


def own_posteriors(
    posterior: Posterior, users: Integers, width: int
) -> Iterator[tuple[Floats, Floats]]:
    """The means (people, items) and roots (people, items, k) of runs of the ascending `users`.

    The runs are short enough that `width` numbers for each item stay in the processor's cache.
    A common level may be left out of the roots.
    """
    size = posterior.items
    if size > FEW_ITEMS:
        for mean, root in map(posterior.factored, steps(users.tolist(), "people")):
            yield mean[None], root[None]
        return
    for some in steps(_runs(users, _NUMBERS // size**2), "people"):
        means, covariances = posterior.utilities_of(some, np.arange(size))
        covariances -= covariances.mean(axis=1, keepdims=True)
        covariances -= covariances.mean(axis=2, keepdims=True)
        step = _NUMBERS // (size * width)
        yield from zip(
            _runs(means, step), _runs(_ordered_roots(means, covariances), step), strict=True
        )


def _ordered_roots(means: Floats, covariances: Floats) -> Floats:
    """Cholesky's, with the columns in order of utility. So a draw depends only on each Gaussian,
    and not on what its items are called."""
    variances, roots = covariances.diagonal(0, 1, 2), np.empty_like(covariances)
    orders, size = np.lexsort((variances.round(DIGITS), means.round(DIGITS))), means.shape[1]
    for order, least, covariance, root in zip(
        orders, 1e-11 * variances.max(axis=1), covariances, roots, strict=True
    ):
        ordered = covariance[order].take(order, axis=1)
        ordered.flat[:: size + 1] += least
        try:
            root[order] = np.linalg.cholesky(ordered)
        except np.linalg.LinAlgError:
            root[order] = symmetric_root(ordered)
    return roots


def _runs(values: np.ndarray, step: int) -> list[np.ndarray]:
    return np.split(values, range(step or 1, len(values), step or 1))
