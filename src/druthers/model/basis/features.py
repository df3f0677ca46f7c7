"""Items that are alike have like utilities: N(0, aΦΦ' + bI), for μ and for each factor.

Φ has a kernel's columns for the items' features, and then their embeddings.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple
from weakref import proxy

import numpy as np

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.linalg import squares
from druthers.model.basis import KernelPull
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.constants import Constants
from druthers.model.optimiser import Directions, Parameters, under_prior, variance_direction
from druthers.model.priors import Given

# The share of a smooth column that leaves the basis when a relevance changes by a factor of e.
_BENDING = 0.01
#: Products with a larger Φ are most of a fit, and single precision halves them.
_MOST_DOUBLES = 500_000
_AT_ONCE = 8192  # items
_ROUNDING = 8  # in units of the last place, which could leave a Gram with no Cholesky factor


class Columns:
    """Φ"""

    def __init__(self, *blocks: Floats) -> None:
        is_large = sum(block.size for block in blocks) > _MOST_DOUBLES
        self.matrix: np.ndarray = np.hstack(blocks, dtype=np.float32 if is_large else np.float64)

    def times(self, weights: Floats) -> Floats:
        return np.asarray(self.matrix @ weights.astype(self.matrix.dtype, copy=False), np.float64)

    def gathered(self, columns: Floats) -> Floats:
        """Φ' times"""
        return np.asarray(columns.astype(self.matrix.dtype, copy=False).T @ self.matrix, float).T

    def gram(self, weight: Floats) -> Floats:
        """Φ' diag(weight) Φ"""
        return self._gram(np.sqrt(weight).astype(self.matrix.dtype))

    @cached_property
    def square(self) -> Floats:
        """Φ'Φ, in full precision: Q is a small difference of large terms."""
        return self._gram(np.ones(len(self.matrix)))

    def _gram(self, factors: Floats) -> Floats:
        parts = (self.matrix[some] * factors[some, None] for some in self.runs())
        grams = (part.T @ part for part in parts)
        whole = np.asarray(sum(grams, next(grams)), np.float64)
        whole.flat[:: len(whole) + 1] *= 1.0 + _ROUNDING * float(np.finfo(factors.dtype).eps)
        return whole

    def runs(self) -> Iterator[slice]:
        """Of items, so that nothing else is as large as Φ."""
        return (slice(at, at + _AT_ONCE) for at in range(0, len(self.matrix), _AT_ONCE))


class Ridge:
    """Cholesky's factors L of Grams, each with a number added to its diagonal."""

    def __init__(self, grams: Iterable[Floats], added: Floats) -> None:
        """The `grams` are overwritten."""
        from scipy.linalg import lapack  # slow to import

        self.roots = []
        for gram, own in zip(grams, added, strict=True):
            gram.flat[:: len(gram) + 1] += own
            root, failed = lapack.dpotrf(gram.T, lower=1, overwrite_a=1)
            self.roots.append(root * np.nan if failed else root)  # after a step too far
        self._solve = lapack.dpotrs

    def solve(self, columns: Floats) -> Floats:
        """With one matrix for all the columns, or one for each."""
        each = zip(self.roots, np.hsplit(columns, len(self.roots)), strict=True)
        return np.hstack([self._solve(root, own, lower=1)[0] for root, own in each])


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

    @cached_property
    def _ridge(self) -> Ridge:
        return Ridge((self.basis.square.copy() for _ in self.rough), self.rough / self.smooth)

    def weights(self, columns: Floats) -> Floats:
        """The likeliest α."""
        gathered = self.basis.gathered(columns)
        return self._ridge.solve(gathered) if gathered.size else gathered

    def precision_times(self, effects: Floats) -> Floats:
        if not self.basis.matrix.size:
            return effects / self.rough
        return (effects - self.basis.times(self.weights(effects))) / self.rough

    def coloured(self, white: Floats) -> Floats:
        """By the square root of Andrews (1968): I - Φ L'⁻¹ (L + √(b/a) I)⁻¹ Φ'."""
        if self.basis.matrix.size:
            from scipy.linalg import solve_triangular  # slow to import

            root, solve = self._ridge.roots[0], partial(solve_triangular, lower=True)
            wider = root + np.sqrt(self.rough / self.smooth) * np.eye(len(root))
            along = solve(root, solve(wider, self.basis.gathered(white)), trans="T")
            white = white - self.basis.times(along)
        return np.asarray(white / np.sqrt(self.rough))

    def given(self, curvature: Floats) -> Given:
        return self.measured(curvature).as_given()

    def measured(self, curvature: Floats) -> "Measured":
        """A pass often asks twice, and with a wide Φ this is most of its work."""
        if not (self._latest and np.array_equal(self._latest[0].curvature[:, 0], curvature)):
            self._latest[:] = [Measured(proxy(self), curvature[:, None])]  # a cycle would linger
        return self._latest[0]

    @cached_property
    def _latest(self) -> list["Measured"]:
        return []


class Measured:
    """An `ItemCovariance` once each item is measured, with a precision for each column."""

    def __init__(self, prior: ItemCovariance, curvature: Floats) -> None:
        self.curvature, self._prior, self._basis, self._rough = (
            curvature,
            prior,
            prior.basis,
            prior.rough,
        )
        self._kept = 1.0 / (1.0 + prior.rough * curvature)
        self._seen = self._kept * curvature
        self.log_volume = -float(np.log(self._kept).sum())
        if rank := prior.basis.matrix.shape[1]:
            #: α's precision
            self._ridge = Ridge(map(prior.basis.gram, self._seen.T), 1.0 / prior.smooth)
            self.log_volume += rank * float(np.log(prior.smooth).sum())
            self.log_volume += 2.0 * float(np.log([*map(np.diagonal, self._ridge.roots)]).sum())

    def as_given(self) -> Given:
        return Given(self.solve, lambda: self.variance[:, 0], self.log_volume)

    def solve(self, force: Floats) -> Floats:
        if not self._basis.matrix.size:
            return self._kept * self._rough * force
        weights = self._ridge.solve(self._basis.gathered(self._kept * force))
        return self._kept * (self._rough * force + self._basis.times(weights))

    @cached_property
    def _smooth(self) -> Floats:
        """The variance of Φα."""
        variance, matrix = np.zeros_like(self._seen), self._basis.matrix
        if matrix.size:
            from scipy.linalg import get_blas_funcs, lapack  # slow to import

            times = get_blas_funcs("trmm", [matrix])
            for column, root in enumerate(self._ridge.roots):
                inverse = lapack.dtrtri(root, lower=1)[0].astype(matrix.dtype, copy=False)
                for some in self._basis.runs():
                    variance[some, column] = squares(times(1.0, inverse, matrix[some].T, lower=1).T)
        return variance

    def _volume_slope(self, count: int) -> Floats:
        """Of half the log volume, in Φ's first columns."""
        slope, columns = np.zeros((len(self._seen), count)), self._seen.shape[1]
        if count:
            first = np.tile(np.eye(self._basis.matrix.shape[1], count), columns)
            covariances = np.hsplit(self._ridge.solve(first), columns)
            for seen, covariance in zip(self._seen.T, covariances, strict=True):
                slope += seen[:, None] * self._basis.times(covariance)
        return slope

    @cached_property
    def variance(self) -> Floats:
        return self._kept * (self._rough + self._kept * self._smooth)

    def integral(self, columns: Floats, kernel_columns: int) -> Integral:
        if not self._basis.matrix.size:
            rough = squares(columns.T) / self._rough, self._rough * self._seen.sum(axis=0)
            return Integral((0.0 * self._rough,) * 2, rough, KernelPull(columns[:, :0], 0.0))
        prior, seen, variance = self._prior, self._seen, self._smooth
        weights = prior.weights(columns)
        explained = self._basis.times(weights)
        pull = (columns - explained) / prior.rough
        smooth = np.square(weights).sum(axis=0) / prior.smooth, (seen * variance).sum(axis=0)
        freedom = prior.rough * (seen * (1.0 - seen * variance)).sum(axis=0)
        bent = _BENDING * np.sum(np.square(explained) / prior.rough)
        of_kernel = KernelPull(
            pull @ weights[:kernel_columns].T - self._volume_slope(kernel_columns),
            0.125 * smooth[1].sum() + bent,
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
        measured = self.measured(curvature)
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
