"""Quasi-random draws, over which an average needs fewer than it would of random ones."""

from functools import cache

import numpy as np
from scipy.special import ndtri

from druthers.core.arrays import Floats


@cache
def even_normals(count: int, dimensions: int) -> Floats:
    """(count, dimensions) standard normals that are spread evenly, and are always the same.

    The second half mirrors the first, so that equal items get equal chances.
    """
    from scipy.stats import qmc  # slow to import

    half = ndtri(qmc.Sobol(dimensions, rng=0).random(count // 2))
    return np.vstack([half, -half])
