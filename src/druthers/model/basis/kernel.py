"""A squared-exponential kernel as a few columns: K ≈ ΦΦ', through inducing points."""

import warnings

import numpy as np

from druthers.core.arrays import Floats, Integers, blocks

_MOST_CLUSTERED = 5000


def inducing_points(features: Floats, most: int) -> Floats:
    """Chosen from the sorted rows, so that the labels' order does not matter."""
    if not features.size:
        return features[:0]
    if len(distinct := _distinct(features)) <= most:
        return features[distinct]
    sample = features[np.lexsort(features.T)[:: 1 + len(features) // _MOST_CLUSTERED]]
    if len(_distinct(sample)) <= most:
        sample = features[distinct]
    from scipy.cluster.vq import kmeans2  # slow to import

    with warnings.catch_warnings(action="ignore"):  # an emptied cluster keeps its place
        return np.asarray(kmeans2(sample, most, minit="++", rng=0)[0])


def _distinct(rows: Floats) -> Integers:
    """The places of `np.unique`'s rows, without its copies of them all."""
    order = np.lexsort(rows.T[::-1])
    before, after = order[:-1], order[1:]
    differs = [(rows[before[at]] != rows[after[at]]).any(axis=1) for at in blocks(*rows.shape)]
    return np.asarray(order[np.concatenate([[True], *differs])])


def _kernel(left: Floats, right: Floats, weight: Floats) -> Floats:
    """Nothing as large as `left` is made."""
    of_left, of_right = (np.einsum("if,if,f->i", own, own, weight) for own in (left, right))
    return np.asarray(np.exp(left @ (2.0 * weight * right).T - of_left[:, None] - of_right))


class KernelBasis:
    """k(x, y) = exp(-Σ relevance (x - y)² / the mean squared distance).

    The columns are centred, since a shared level says nothing about preferences, and scaled so
    that the variance is 1 on average.
    """

    def __init__(self, features: Floats, inducing: Floats, log_relevance: Floats) -> None:
        self._features, self._inducing, self.log_relevance = features, inducing, log_relevance
        self._variance = np.concatenate(
            [features[:, some].var(axis=0) for some in blocks(*features.T.shape)]
        )
        self._weight = np.exp(log_relevance) / (2.0 * self._variance.sum())
        self._cross = _kernel(features, inducing, self._weight)
        self._inner = _kernel(inducing, inducing, self._weight)
        self._whiten = np.linalg.inv(np.linalg.cholesky(self._inner + 1e-6 * np.eye(len(inducing))))
        columns = self._cross @ self._whiten.T
        self._centre = columns.mean(axis=0)
        columns -= self._centre
        self._norm = np.sqrt(np.vdot(columns, columns) / len(columns)) + 1e-12
        self.columns: Floats = columns / self._norm

    def at(self, features: Floats) -> Floats:
        """The same columns for any points."""
        columns = _kernel(features, self._inducing, self._weight) @ self._whiten.T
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
        squares = np.einsum("i,if,if->f", weights.sum(axis=1), points, points)
        linear = weights.sum(axis=0)[:, None] * self._inducing - 2.0 * (weights.T @ points)
        return np.asarray(squares + (linear * self._inducing).sum(axis=0))
