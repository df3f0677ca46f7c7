"""What is believed before any answer, whatever the method: items that look alike are alike."""

import numpy as np

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.content import as_basis
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import independent_root
from druthers.core.posterior import Fit, Population
from druthers.core.problem import Problem
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.constants import DEFAULTS
from druthers.model.tastes.nobody import SharedPosterior


def likeness(features: Floats, vectors: Floats = NO_MATRIX, most: int | None = None) -> Floats:
    """(items, k): a root of the default method's kernel, with a mean variance of 1.

    Its columns are orthogonal, the longest first; with no features or vectors there are none.
    """
    blocks = [features[:, :0], *([as_basis(vectors)] if vectors.size else [])]
    if features.size:
        inducing = inducing_points(features, DEFAULTS.inducing_items)
        blocks.append(KernelBasis(features, inducing, np.zeros(features.shape[1])).columns)
    if not (basis := np.hstack(blocks)).size:
        return basis
    spectrum, axes = np.linalg.eigh(basis.T @ basis)
    basis = basis @ axes[:, spectrum > 1e-9 * spectrum[-1]][:, ::-1][:, :most]
    return np.asarray(basis * np.sqrt(len(basis) / np.vdot(basis, basis)))


def fit(problem: Problem) -> Fit:
    """Content and each item's own part are given the same variance, as in the default's prior."""
    items = len(problem.answers.items)
    shared = likeness(problem.item_features, problem.item_vectors)
    root = np.hstack([shared, independent_root(np.ones(items))])
    population = Population.of_one_kind(np.zeros(items), root)
    return Fit(SharedPosterior(population, Likelihood()), 0.0, True, 0)
