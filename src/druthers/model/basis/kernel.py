"""A squared-exponential kernel as a few columns: K ≈ ΦΦ', through inducing points."""

import warnings

import numpy as np

from druthers.core.arrays import Floats

_MOST_CLUSTERED = 5000


def inducing_points(features: Floats, most: int) -> Floats:
    """Chosen from the sorted rows, so that the labels' order does not matter."""
    if not features.size:
        return features[:0]
    distinct = np.unique(features, axis=0)
    if len(distinct) <= most:
        return distinct
    sample = features[np.lexsort(features.T)][:: 1 + len(features) // _MOST_CLUSTERED]
    if len(np.unique(sample, axis=0)) <= most:
        sample = distinct
    from scipy.cluster.vq import kmeans2  # slow to import

    with warnings.catch_warnings(action="ignore"):  # an emptied cluster keeps its place
        return np.asarray(kmeans2(sample, most, minit="++", rng=0)[0])


def _kernel(left: Floats, right: Floats) -> Floats:
    distance = (left**2).sum(axis=1)[:, None] + (right**2).sum(axis=1) - 2.0 * left @ right.T
    return np.asarray(np.exp(-distance))


class KernelBasis:
    """k(x, y) = exp(-Σ relevance (x - y)² / the mean squared distance).

    The columns are centred, since a shared level says nothing about preferences, and scaled so
    that the variance is 1 on average.
    """

    def __init__(self, features: Floats, inducing: Floats, log_relevance: Floats) -> None:
        self._features, self._inducing, self.log_relevance = features, inducing, log_relevance
        self._variance = features.var(axis=0)
        self._weight = np.exp(log_relevance) / (2.0 * self._variance.sum())
        scale = np.sqrt(self._weight)
        inducing = self._inducing * scale
        self._cross = _kernel(self._features * scale, inducing)
        self._inner = _kernel(inducing, inducing)
        self._whiten = np.linalg.inv(np.linalg.cholesky(self._inner + 1e-6 * np.eye(len(inducing))))
        columns = self._cross @ self._whiten.T
        self._centre = columns.mean(axis=0)
        columns -= self._centre
        self._norm = np.sqrt(np.vdot(columns, columns) / len(columns)) + 1e-12
        self.columns: Floats = columns / self._norm

    def at(self, features: Floats) -> Floats:
        """The same columns for any points."""
        scale = np.sqrt(self._weight)
        columns = _kernel(features * scale, self._inducing * scale) @ self._whiten.T
        return np.asarray((columns - self._centre) / self._norm)

    @property
    def shares(self) -> Floats:
        """Each feature's share of the squared distance."""
        return np.asarray(self._weight * self._variance / (self._weight @ self._variance))

    def relevance_slope(self, column_slope: Floats) -> Floats:
        """Carry the slope of a function of ΦΦ' from the columns back to the log relevances."""
        slope = column_slope - column_slope.mean(axis=0)
        slope -= self.columns * np.vdot(slope, self.columns) / len(slope)
        cross = slope @ self._whiten / self._norm * self._cross
        inner = -0.5 * self._whiten.T @ (self.columns.T @ slope) @ self._whiten * self._inner
        distance = self._distance(cross, self._features) + self._distance(inner, self._inducing)
        return np.asarray(-self._weight * distance)

    def _distance(self, weights: Floats, points: Floats) -> Floats:
        """Σᵢⱼ weightsᵢⱼ (pointᵢ - inducingⱼ)², for each feature."""
        squares = weights.sum(axis=1) @ points**2 + weights.sum(axis=0) @ self._inducing**2
        return np.asarray(squares - 2.0 * (weights @ self._inducing * points).sum(axis=0))
