"""Items with like embeddings are alike: a linear kernel, with one scale for all of its columns."""

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.content import as_basis
from druthers.core.posterior import ContentShares
from druthers.core.problem import Problem
from druthers.model.optimiser import Parameters

_MOST_BARE = 200  # with more items that lack content, the variance of items' own effects learns it


def content_basis(problem: Problem) -> Floats:
    """What an item's missing content would have explained is unknown, so it gets its own column."""
    vectors, items = problem.item_vectors, len(problem.answers.items)
    if not vectors.size or not (basis := as_basis(vectors)).size:
        return np.empty((items, 0))
    missing = np.isnan(vectors).mean(axis=1)
    if 0 < len(bare := np.flatnonzero(missing)) <= _MOST_BARE:
        basis = np.hstack([basis, np.equal.outer(np.arange(items), bare) * np.sqrt(missing[bare])])
    return basis


def leading(basis: Floats, most: int) -> Floats:
    """At most so many principal components, with the same total variance."""
    if basis.shape[1] <= most:
        return basis
    from scipy.linalg import eigh  # slow to import

    last = basis.shape[1] - 1
    kept = basis @ eigh(basis.T @ basis, subset_by_index=(last + 1 - most, last))[1]
    return np.asarray(kept * np.sqrt(np.vdot(basis, basis) / np.vdot(kept, kept)))


def content_shares(problem: Problem, x: Parameters) -> ContentShares | None:
    """From the learned variances: of μ, then of the factors and of each person's own."""
    if not problem.item_vectors.size:
        return None

    def variance(*names: str) -> float:
        return sum(float(np.exp(x[name]).sum()) for name in names if name in x)

    smooth = np.array([variance("mean_smooth"), variance("factor_smooth", "kernel")])
    rough = np.array([variance("mean_rough"), variance("factor_rough", "residual")])
    of_features = smooth * variance("feature_share") * bool(problem.item_features.size)
    whole = smooth + of_features + rough + 1e-300
    return ContentShares(*(smooth / whole).tolist(), *(of_features / whole).tolist())
