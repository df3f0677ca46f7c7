"""Each person's own posterior, for many people at a time."""

from collections.abc import Iterator

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import FEW_ITEMS, symmetric_root
from druthers.core.posterior import Posterior
from druthers.core.progress import steps

DIGITS = 10  # numbers that agree this far are level, so rounding error cannot order them
_NUMBERS = 2**19  # in the covariances that are read at once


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
