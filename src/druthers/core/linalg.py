"""Roots and inverses of covariances, and the size past which they are not formed."""

from collections.abc import Callable

import numpy as np

from druthers.core.arrays import Floats

#: Up to this many items, items × items matrices are formed.
FEW_ITEMS = 500
#: Beyond, a covariance is represented by this many draws.
DRAWS = 160


def symmetric_root(covariance: Floats) -> Floats:
    """The root that does not depend on the items' order."""
    values, vectors = np.linalg.eigh(covariance)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 0.0))) @ vectors.T)


def independent_root(variance: Floats) -> Floats:
    """Of a diagonal covariance. If many are above zero, their lines are only nearly orthogonal."""
    unsure = np.flatnonzero(variance > 1e-12)
    if len(unsure) <= FEW_ITEMS:
        directions = np.eye(len(unsure))
    else:
        directions = np.random.default_rng(0).choice([-1, 1], (len(unsure), DRAWS)) / DRAWS**0.5
    root = np.zeros((len(variance), directions.shape[1]))
    root[unsure] = np.sqrt(variance[unsure, None]) * directions
    return root


def with_eigenvalues_above(symmetric: Floats, least: float) -> Floats:
    values, vectors = np.linalg.eigh(symmetric)
    return np.asarray((vectors * np.maximum(values, least)) @ vectors.T)


def squares(root: Floats) -> Floats:
    """The diagonal of root @ root.T."""
    return np.asarray(np.einsum("...k,...k->...", root, root))


def conjugate_gradients(
    apply: Callable[[Floats], Floats],
    precondition: Callable[[Floats], Floats],
    right: Floats,
    tolerance: float = 1e-4,
    most_steps: int = 1000,
) -> Floats:
    """Solve for all the columns of `right` at once, which SciPy's solver cannot."""
    solution, residual = np.zeros_like(right), right.copy()
    direction = precondition(residual)
    size = np.einsum("ik,ik->k", residual, direction)
    goal = tolerance**2 * size
    for _ in range(most_steps):
        if not (size > goal).any():
            break
        image = apply(direction)
        step = size / np.maximum(np.einsum("ik,ik->k", direction, image), 1e-300)
        solution += step * direction
        residual -= step * image
        scaled = precondition(residual)
        size, previous = np.einsum("ik,ik->k", residual, scaled), size
        direction *= size / np.maximum(previous, 1e-300)
        direction += scaled
    return solution


def invert(matrix: Floats) -> tuple[Floats, float]:
    """The inverse, in the lower triangle alone, and the log determinant. May overwrite `matrix`."""
    from scipy.linalg import lapack  # slow to import, and no ranking needs it

    if not matrix.size:
        return matrix, 0.0
    root, failed = lapack.dpotrf(matrix, lower=1, overwrite_a=1)
    if failed:
        raise np.linalg.LinAlgError("the matrix is not positive definite")
    log_determinant = 2.0 * float(np.log(root.diagonal()).sum())
    return lapack.dpotri(root, lower=1, overwrite_c=1)[0], log_determinant


def mirror(lower: Floats) -> Floats:
    """The symmetric matrix, from one that is zero above its diagonal."""
    whole = lower + lower.T
    np.fill_diagonal(whole, lower.diagonal())
    return whole
