"""The chance of being chosen from a set, when each item's utility gets noise of variance ½."""

from functools import cache

import numpy as np
from scipy.special import ndtr

from druthers.core.arrays import NO_MATRIX, Floats

#: The winner's noisy utility less the highest utility, in deviations of the noise. The trapezoid
#: rule is exact to about 1e-6 on these for ten items, and to 0.002 for a hundred.
NODES = np.linspace(-4.75, 5.0, 16)
_FINENESS, _FURTHEST = 256.0, 16.0  # of the tables: rows in a unit of utility, and units


@cache
def _tables() -> tuple[Floats, Floats, Floats]:
    """Φ, log Φ and φ / Φ at each node, for an item that lies so far behind the highest."""
    lead = NODES + np.sqrt(2.0) * np.arange(_FINENESS * _FURTHEST)[:, None] / _FINENESS
    below = ndtr(lead)
    return below, np.log(below), np.exp(-0.5 * lead**2) / below


def choice_chances(utilities: Floats, parts: Floats | None = None) -> Floats:
    """Of each item on the last axis: ∫ φ(t - zₖ) Πⱼ Φ(t - zⱼ) dt, over j ≠ k.

    An item that is only a part w of an offer has Φʷ for Φ, so the best of an offer's parts has Φ.
    """
    from druthers.ep.compiled.winners import winners  # slow to import

    flat = np.ascontiguousarray(utilities, np.float64).reshape(-1, utilities.shape[-1])
    parts = NO_MATRIX if parts is None else np.ascontiguousarray(parts).reshape(flat.shape)
    winners(flat, parts, *_tables(), _FINENESS, chances := np.empty_like(flat))
    return chances.reshape(utilities.shape)
