"""How user features move factors: u ~ N(A'φ, I), each group of A's rows with a variance."""

import numpy as np

from druthers.core.arrays import Floats
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.constants import Constants
from druthers.model.optimiser import (
    Direction,
    Directions,
    Parameters,
    variance_direction,
)


class TastePrior:
    """φ is each feature, as a group of its own, and then one group of kernel columns."""

    def __init__(
        self, user_features: Floats, weight: Floats, factors: int, constants: Constants
    ) -> None:
        """`weight` is zero for users who gave no answer."""
        features = user_features / user_features.std(axis=0).clip(0.3)  # rare categories stay small
        self._group = np.arange(features.shape[1])
        if features.size and constants.inducing_users:
            inducing = inducing_points(features, constants.inducing_users)
            columns = KernelBasis(features, inducing, np.zeros(features.shape[1])).columns
            self._group = np.append(self._group, np.full(columns.shape[1], features.shape[1]))
            features = np.hstack([features, columns])
        self._people, self._width = weight.sum(), constants.vague_width
        self._typical = np.log(constants.taste_variance)
        self.features = features - weight @ features / self._people
        self._gram = (self.features.T * weight) @ self.features
        self.start: Parameters = {
            "taste_weights": np.zeros((len(self._group), factors)),
            "taste_variance": np.full(len(set(self._group)), self._typical),
        }

    def assess(
        self, x: Parameters, slope: Floats, gram: Floats, reaction: Floats | float = 0.0
    ) -> tuple[Directions, float]:
        """The directions, and what integrating A out takes from the evidence.

        `slope` is the evidence's in A. A's curvature is taken as φ'φ ⊗ the users' mean of V'GV,
        whose sum is `gram`. `reaction` adds to its diagonal.
        """
        if not self._group.size:
            return {}, 0.0
        weights, log_variance = x["taste_weights"], x["taste_variance"]
        deviation = np.exp(0.5 * log_variance)[self._group, None]
        spectrum, axes = np.linalg.eigh(deviation * self._gram * deviation.T)
        spectrum = spectrum.clip(0.0) / self._people
        slope = slope - weights / deviation**2
        stiffness, turn = np.linalg.eigh(gram + reaction * np.eye(len(gram)))
        step = axes.T @ (deviation * slope) @ turn / (1.0 + spectrum[:, None] * stiffness.clip(0.0))
        step = deviation * (axes @ step @ turn.T)
        kept = 1.0 / (1.0 + spectrum[:, None] * np.linalg.eigvalsh(gram).clip(0.0))
        fit = np.bincount(self._group, np.square(weights / deviation).sum(axis=1)).astype(float)
        freedom = np.bincount(self._group, axes**2 @ (1.0 - kept).sum(axis=1)).astype(float)
        variance = variance_direction(log_variance, fit, freedom, self._typical, self._width)
        directions = {"taste_weights": Direction(slope, step), "taste_variance": variance}
        return directions, 0.5 * float(fit.sum() - np.log(kept).sum())
