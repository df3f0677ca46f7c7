"""Items that were never compared, scored from their embeddings by what a fit knows of the others.

Under the prior aΦΦ' + bI, a new item's worth given the known ones is a ridge regression on Φ.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import independent_root, squares
from druthers.core.posterior import NEW_PERSON, ContentShares, Population, Posterior


def as_basis(vectors: Floats, like: Floats | None = None) -> Floats:
    """Centred, and of mean square length 1 among the vectors `like`, by default these.

    One scale serves all columns, since an embedding's distances are its meaning. An item with no
    vector, which is a line of NaN, is average. Only the lines' products matter, so there are no
    more columns than lines.
    """
    like = vectors if like is None else like
    is_given = ~np.isnan(like)
    counts = is_given.sum(axis=0).clip(1)
    mean = like.sum(axis=0, dtype=np.float64, where=is_given) / counts
    basis = _centred(vectors, mean)
    own = basis if like is vectors else _centred(like, mean)
    size = np.sqrt((squares(own.T) / counts).sum())
    if not size > 1e-6 * np.abs(mean).max(initial=0.0):
        return np.empty((len(vectors), 0))
    basis /= size
    if basis.shape[1] <= len(basis):
        return basis
    kernel = basis @ basis.T
    return np.linalg.cholesky(kernel + 1e-12 * kernel.diagonal().max() * np.eye(len(kernel)))


def _centred(vectors: Floats, mean: Floats) -> Floats:
    centred = vectors - mean
    centred[np.isnan(centred)] = 0.0
    return centred


class Regression(NamedTuple):
    known: Floats  # Φ
    weights: Floats  # (new items, columns of Φ): φ (Φ'Φ + b/a)⁻¹
    unexplained: Floats  # (new items,) the share of a + b that the known items leave open

    def extended(self, columns: Floats) -> Floats:
        """With the new items' lines after the known ones'."""
        return np.concatenate(
            [columns, columns.mean(axis=0) + self.weights @ (self.known.T @ columns)]
        )

    def own_variance(self, mean: Floats, root: Floats) -> Floats:
        """Of each item's worth, given this posterior of the known ones': none, for those."""
        spread = mean.var() + root.var(axis=0).sum()
        return np.append(np.zeros(len(mean)), spread * self.unexplained)


class NewItems:
    """How new items follow the known ones: in the population's mean, and in a person's taste."""

    def __init__(
        self, shares: ContentShares, known: int, vectors: Floats, features: Floats
    ) -> None:
        """Both arrays have the `known` items first. `features` is the basis of their kernel."""
        basis = np.hstack([features, as_basis(vectors, vectors[:known])])
        old, new = basis[:known], basis[known:]
        gram, missing = old.T @ old, np.isnan(vectors[known:]).mean(axis=1)
        is_feature = np.arange(len(gram)) < features.shape[1]

        def regression(of_vectors: float, of_features: float) -> Regression:
            own = 1.0 - of_vectors - of_features
            ridge = own / np.where(is_feature, of_features, of_vectors).clip(1e-9) + 1e-6
            weights = np.linalg.solve(gram + np.diag(ridge), new.T).T.astype(np.float64)
            unexplained = own * (1.0 + np.einsum("ik,ik->i", weights, new))
            return Regression(old, weights, unexplained + of_vectors * missing)

        self.of_mean = regression(shares.of_mean, shares.features_of_mean)
        self.of_taste = regression(shares.of_tastes, shares.features_of_tastes)


class WithNewItems(Posterior):
    """A fit's beliefs about its own items and then some new ones. It is for queries, not saving."""

    def __init__(self, base: Posterior, new: NewItems) -> None:
        self._base, self.likelihood, self.has_tastes = base, base.likelihood, base.has_tastes
        self._of_mean, self._of_taste = new.of_mean, new.of_taste

    @cached_property
    def _unsure(self) -> Floats:
        old = self._base.population
        return self._of_mean.own_variance(old.mean, old.mean_root)

    @cached_property
    def _unsure_for_one(self) -> Floats:
        """A person's root is extended as a taste is, which may lose some of the mean's doubt."""
        root, residual = self._base.population.mean_root, self.population.residual
        lost = squares(self._of_mean.extended(root)) - squares(self._of_taste.extended(root))
        is_new = np.arange(self.items) >= len(root)
        return np.asarray(self._unsure + lost.clip(0.0) + residual * is_new)

    @cached_property
    def population(self) -> Population:  # type: ignore[override]
        old = self._base.population
        loadings, known = self._of_taste.extended(old.loadings), len(old.mean)
        lost = squares(old.loadings).mean() - squares(loadings[known:]).mean()
        new = np.full(len(loadings) - known, old.residual.mean() + max(lost, 0.0))
        return replace(
            old,
            mean=self._of_mean.extended(old.mean),
            mean_root=np.hstack(
                [self._of_mean.extended(old.mean_root), independent_root(self._unsure)]
            ),
            loadings=loadings,
            residual=np.append(old.residual, new),
        )

    def factored(self, user: int) -> tuple[Floats, Floats]:
        population = self.population
        if population.is_unanimous:
            return population.mean, population.mean_root
        if user == NEW_PERSON:
            return population.factored()
        mean, root = self._base.factored(user)
        departure = self._of_taste.extended(mean - self._base.population.mean)
        return population.mean + departure, np.hstack(
            [self._of_taste.extended(root), independent_root(self._unsure_for_one)]
        )

    def styles(self, users: Integers) -> Floats:
        return self._base.styles(users)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        mean, root = self.factored(user)
        return mean[items], root[items] @ root[items].T

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        moments, is_old = (
            np.array(self.population.differences(a, b)),
            np.maximum(a, b) < self._base.items,
        )
        if is_old.any():
            moments[:, is_old] = self._base.differences(users[is_old], a[is_old], b[is_old])
        is_personal = ~is_old & (users != NEW_PERSON) & (not self.population.is_unanimous)
        for user in np.unique(users[is_personal]).tolist():
            (mean, root), own = self.factored(user), is_personal & (users == user)
            moments[:, own] = mean[a[own]] - mean[b[own]], squares(root[a[own]] - root[b[own]])
        return moments[0], moments[1]
