"""Items that are alike have like utilities: N(0, aΦΦ' + bI), for μ and for each factor.

Φ has a kernel's columns for the items' features, and then their embeddings.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.model.basis import KernelPull
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.constants import Constants
from druthers.model.optimiser import Directions, Parameters, under_prior, variance_direction
from druthers.model.priors import Given

# The share of a smooth column that leaves the basis when a relevance changes by a factor of e.
_BENDING = 0.01
#: Products with a larger Φ are most of a fit, and single precision halves them.
_MOST_DOUBLES = 500_000


class Columns:
    """Φ"""

    def __init__(self, *blocks: Floats) -> None:
        is_large = sum(block.size for block in blocks) > _MOST_DOUBLES
        self.matrix = np.hstack(blocks, dtype=np.float32 if is_large else np.float64)

    def times(self, weights: Floats) -> Floats:
        return np.asarray(self.matrix @ weights.astype(self.matrix.dtype, copy=False), np.float64)

    def gathered(self, columns: Floats) -> Floats:
        """Φ' times"""
        return np.asarray(columns.astype(self.matrix.dtype, copy=False).T @ self.matrix, float).T

    def gram(self, weight: Floats) -> Floats:
        weighted = self.matrix * np.sqrt(weight).astype(self.matrix.dtype)[:, None]
        return np.asarray(weighted.T @ weighted, np.float64)

    @cached_property
    def eigenpairs(self) -> tuple[Floats, Floats]:
        """Of Φ'Φ, in full precision: Q is a small difference of large terms."""
        matrix = self.matrix.astype(np.float64, copy=False)
        spectrum, axes = np.linalg.eigh(matrix.T @ matrix)
        return spectrum.clip(0.0), axes


class Integral(NamedTuple):
    """Columns integrated out by Laplace's method. Their `fit` is as in `variance_direction`."""

    smooth: tuple[Floats, Floats]  # each column's fit and freedom
    rough: tuple[Floats, Floats]
    pull: KernelPull


@dataclass(frozen=True)
class ItemCovariance:
    """A column is Φα + ε, with α ~ N(0, a) and ε ~ N(0, b). One a and b may serve any columns."""

    basis: Columns
    smooth: Floats  # (columns,) a
    rough: Floats  # (columns,) b

    def weights(self, columns: Floats) -> Floats:
        """The likeliest α."""
        spectrum, axes = self.basis.eigenpairs
        shrink = spectrum[:, None] + self.rough / self.smooth
        return np.asarray(axes @ (axes.T @ self.basis.gathered(columns) / shrink))

    def precision_times(self, effects: Floats) -> Floats:
        if not self.basis.matrix.size:
            return effects / self.rough
        return (effects - self.basis.times(self.weights(effects))) / self.rough

    def coloured(self, white: Floats) -> Floats:
        spectrum, axes = self.basis.eigenpairs
        whole = np.sqrt(self.rough + self.smooth * spectrum[:, None])
        extra = -self.smooth / (whole * (whole + np.sqrt(self.rough)))
        along = axes @ (extra * (axes.T @ self.basis.gathered(white)))
        return np.asarray((white + self.basis.times(along)) / np.sqrt(self.rough))

    def given(self, curvature: Floats) -> Given:
        return Measured(self, curvature[:, None]).as_given()


class Measured:
    """An `ItemCovariance` once each item is measured, with a precision for each column."""

    def __init__(self, prior: ItemCovariance, curvature: Floats) -> None:
        self._prior, self._basis = prior, prior.basis
        self._kept = 1.0 / (1.0 + prior.rough * curvature)
        self._seen = self._kept * curvature
        self.log_volume = -float(np.log(self._kept).sum())
        if rank := prior.basis.matrix.shape[1]:
            smooth = prior.smooth[:, None, None]
            gain = np.eye(rank) + smooth * np.array([prior.basis.gram(own) for own in self._seen.T])
            self.log_volume += float(np.linalg.slogdet(gain)[1].sum())
            self._of_weights = smooth * np.linalg.inv(gain)  # α's covariance

    def as_given(self) -> Given:
        return Given(self.solve, lambda: self.variance[:, 0], self.log_volume)

    def solve(self, force: Floats) -> Floats:
        if not self._basis.matrix.size:
            return self._kept * self._prior.rough * force
        gathered = self._basis.gathered(self._kept * force)
        weights = (self._of_weights @ gathered.T[:, :, None])[:, :, 0].T
        return self._kept * (self._prior.rough * force + self._basis.times(weights))

    @cached_property
    def _smooth(self) -> tuple[Floats, Floats]:
        """The variance of Φα; and the slope in Φ of half the log volume."""
        variance, slope = np.zeros_like(self._seen), np.zeros_like(self._basis.matrix)
        for column in range(variance.shape[1] if slope.size else 0):
            spread = self._basis.matrix @ self._of_weights[column].astype(slope.dtype)
            variance[:, column] = np.vecdot(spread, self._basis.matrix)
            slope += self._seen[:, column, None].astype(slope.dtype) * spread
        return variance, slope

    @cached_property
    def variance(self) -> Floats:
        return self._kept * (self._prior.rough + self._kept * self._smooth[0])

    def integral(self, columns: Floats, kernel_columns: int) -> Integral:
        prior, seen, (variance, volume_slope) = self._prior, self._seen, self._smooth
        weights = prior.weights(columns)
        explained = self._basis.times(weights)
        pull = (columns - explained) / prior.rough
        smooth = np.square(weights).sum(axis=0) / prior.smooth, (seen * variance).sum(axis=0)
        freedom = prior.rough * (seen * (1.0 - seen * variance)).sum(axis=0)
        own = slice(kernel_columns)
        bent = _BENDING * np.sum(np.square(explained) / prior.rough)
        of_kernel = KernelPull(
            pull @ weights[own].T - volume_slope[:, own], 0.125 * smooth[1].sum() + bent
        )
        return Integral(smooth, (np.square(pull).sum(axis=0) * prior.rough, freedom), of_kernel)


def variance_directions(
    x: Parameters, name: str, found: Integral, has_basis: bool, typical: float, width: float
) -> Directions:
    """For the parameters `name`_rough, and `name`_smooth if there is any Φ."""
    parts = {f"{name}_rough": found.rough} | ({f"{name}_smooth": found.smooth} if has_basis else {})
    return {key: variance_direction(x[key], *own, typical, width) for key, own in parts.items()}


class Items:
    def __init__(
        self,
        features: Floats,
        constants: Constants,
        content: Floats = NO_MATRIX,
        is_alone: bool = False,
    ) -> None:
        """`features` is (items, columns), and so is `content`, which is taken as it is.

        If μ `is_alone`, with no tastes beside it, the scale is only a part of its variance. The two
        priors are then joined into one, or the climb would crawl along the ridge between them.
        """
        self.is_alone = is_alone
        self.size, self.features, self.constants = len(features), features, constants
        self.content = content if content.size else features[:, :0]
        self.inducing = inducing_points(features, constants.inducing_items)

    def start(self) -> Parameters:
        alike = {
            "mean_smooth": np.zeros(1),
            "mean_rough": np.zeros(1),
            "feature_share": np.zeros(()),
        }
        return alike | {"relevance": np.zeros(self.features.shape[1])}

    @cached_property
    def _content_alone(self) -> Columns:
        return Columns(self.content)

    def at(self, parameters: Parameters, scale: float) -> "ItemMeans":
        x, kernel, columns = parameters, None, self.features
        if self.features.size:
            kernel = KernelBasis(self.features, self.inducing, x["relevance"])
            columns = np.exp(0.5 * x["feature_share"]) * kernel.columns
        basis = Columns(columns, self.content) if kernel else self._content_alone
        smooth, rough = scale**2 * np.exp(x["mean_smooth"]), scale**2 * np.exp(x["mean_rough"])
        return ItemMeans(basis, smooth, rough, self, x, kernel, columns)


@dataclass(frozen=True)
class ItemMeans(ItemCovariance):
    items: Items
    parameters: Parameters
    kernel: KernelBasis | None
    kernel_columns: Floats

    def assessed(
        self, mean: Floats, curvature: Floats, of_tastes: KernelPull
    ) -> tuple[Given, Directions]:
        x, constants = self.parameters, self.items.constants
        measured = Measured(self, curvature[:, None])
        found = measured.integral(mean[:, None], self.kernel_columns.shape[1])
        has_basis, width = bool(self.basis.matrix.size), constants.vague_width
        typical, whole_width = 0.0, width
        if self.items.is_alone:
            of_scale = constants.low_scale_width if self.rough[0] < 1.0 else width
            typical, whole_width = -2.0 * float(x["scale"]), np.hypot(width, 2.0 * of_scale)
        directions = variance_directions(x, "mean", found, has_basis, typical, whole_width)
        if self.kernel is None:
            return measured.as_given(), directions
        slope = found.pull.slope + (of_tastes.slope if of_tastes.slope.size else 0.0)
        firmness = found.pull.firmness + of_tastes.firmness
        directions["relevance"] = under_prior(
            x["relevance"],
            self.kernel.relevance_slope(slope * np.exp(0.5 * x["feature_share"])),
            self.kernel.shares * firmness,
            0.0,
            constants.relevance_width,
        )
        if self.items.content.size:
            of_share = 0.5 * float(np.vdot(slope, self.kernel_columns))
            most = min(firmness, 0.5 * self.kernel_columns.shape[1]) + abs(of_share)
            directions["feature_share"] = under_prior(
                x["feature_share"], of_share, most, 0.0, width
            )
        return measured.as_given(), directions
