"""The flat arrays that kernels read and write.

A *row* is one constraint `low < first - second + offset < high` on two of a user's *nodes*. A
user's nodes are their *slots* (the distinct items they met) followed by their *latents* (an item's
noisy value within one question, or a threshold between two rating levels).
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from druthers.core.arrays import Floats, Integers

#: `latent_slot` of a threshold, which is no item's copy.
THRESHOLD = -1
#: As in `core.likelihoods`.
TIE, STRETCH, CLARITY, STRAY = range(4)
#: Doubles in one register. Matrices are padded to a multiple of this width.
LANES = 4


class Rows(NamedTuple):
    """The constraints of some users. Each `*_start` has one entry per user, plus the end."""

    row_start: Integers
    slot_start: Integers
    latent_start: Integers
    slot_item: Integers
    latent_slot: Integers  # numbered within the user
    first: Integers  # node, numbered within the user
    second: Integers
    level: Integers  # which of `Prior.bounds` applies
    count: NDArray[np.float32]  # type: ignore[assignment]  # identical rows share one site
    weight: Floats  # of each user in the population's sums


class Sites(NamedTuple):
    """Each row's Gaussian stand-in, exp(shift * t - precision * t² / 2)."""

    precision: Floats
    shift: Floats
    damping: Floats  # of each user's parallel updates


class Prior(NamedTuple):
    """z ~ N(mean + F @ factor_mean[user], FF' + diag(residual) + dense), with F the loadings."""

    mean: Floats  # (items,)
    loadings: Floats  # (items, rank), rank padded
    residual: Floats  # (items,)
    dense: Floats  # (items, items), or empty
    factor_mean: Floats  # (users, rank), or empty
    bounds: Floats  # (levels, 2)
    offset: Floats  # (rows,), or empty
    noise: Floats  # (rows,) the variance of a pair's; empty for 1
    copy_noise: Floats  # (latents,) of a copy's; empty for ½
    threshold_variance: float
    style: Floats  # (users, 4), or empty if all are ordinary
    context_style: Floats  # (rows, 2), or empty
    chance_noise: float


class Effort(NamedTuple):
    """When a user's sweeps stop. With no sweeps, the sites are only read."""

    sweeps: int
    tolerance: float
    logistic: bool = False  # Jaakkola's bound in place of EP


class Summary(NamedTuple):
    """What each user's answers say: g = ∂ log Z/∂m and G = -∂² log Z/∂m², on their slots.

    Arrays marked optional are filled only when they are not empty.
    """

    log_evidence: Floats  # (users,)
    change: Floats  # (users,) how far the last sweep moved the sites
    threshold_slope: Floats  # (users,) ∂ log Z/∂ log threshold_variance
    slope: Floats  # (slots,) g
    curvature: Floats  # (slots,) diag G
    curved_loadings: Floats  # (slots, rank) G @ loadings
    cavity_mean: Floats  # (rows,) optional, without the offset
    cavity_variance: Floats  # (rows,) optional
    force: Floats  # (rows,) optional, g in the row's offset, for one of its repeats
    copy_curvature: Floats  # (latents,) optional, diag G in a copy's own offset
    information: Floats  # (items, items) optional, the lower half of the weighted sum of G
    blocks: Floats  # optional, each user's G, flat
    block_start: Integers  # (users + 1,); a user whose block is empty is skipped


def pad(matrix: Floats) -> Floats:
    """With columns of zeros added, to the width that kernels need."""
    rows, width = matrix.shape
    padded = np.zeros((rows, width + -width % LANES))
    padded[:, :width] = matrix
    return padded
