"""Beliefs about some of the items, so that any analysis can leave the others out."""

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.core.posterior import Posterior


class _Among(Posterior):
    def __init__(self, whole: Posterior, items: Integers) -> None:
        self._whole, self._items = whole, items
        self.population, self.likelihood = whole.population.take(items), whole.likelihood

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self._whole.differences(users, self._items[a], self._items[b])

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        return self._whole.utilities(user, self._items[items])

    def utilities_of(self, users: Integers, items: Integers) -> tuple[Floats, Floats]:
        return self._whole.utilities_of(users, self._items[items])

    def factored(self, user: int) -> tuple[Floats, Floats]:
        mean, root = self._whole.factored(user)
        return mean[self._items], root[self._items]


def among(posterior: Posterior, items: Integers) -> Posterior:
    """With the ascending `items` numbered from zero."""
    return posterior if len(items) == posterior.items else _Among(posterior, items)


def places_among(items: Integers, pairs: Integers) -> Integers:
    """(2, pairs) in the numbers of `among`, without those that have any other item."""
    return np.asarray(items.searchsorted(pairs[:, np.isin(pairs, items).all(axis=0)]))
