"""How the population's mean μ follows one person's new answers, with all other sites held.

Their evidence has the slope g and the curvature G in μ, on the items that they met. If these change
by Δg and ΔG, and μ has the covariance Ψ, Newton's step is Ψ(I + ΔGΨ)⁻¹Δg.
"""

from typing import NamedTuple

import numpy as np

from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import FEW_ITEMS

#: In deviations. After a longer step, other people's sites and the items' loadings would move too.
_LONGEST_STEP = 1.0


class Pull(NamedTuple):
    """One person's, on the mean of the items that they met."""

    items: Integers  # ascending
    slope: Floats
    curvature: Floats

    def on(self, items: Integers) -> tuple[Floats, Floats]:
        """The slope and the curvature over these items, which are ascending and include its own."""
        slope, curvature = np.zeros(len(items)), np.zeros((len(items), len(items)))
        at = np.searchsorted(items, self.items)
        slope[at], curvature[np.ix_(at, at)] = self.slope, self.curvature
        return slope, curvature


def newton_step(root: Floats, before: Pull, after: Pull) -> tuple[Floats, Floats] | None:
    """The change in μ and the new `root` of Ψ; None if the step is too long to be trusted."""
    met = np.union1d(before.items, after.items)
    slope, curvature = (new - old for new, old in zip(after.on(met), before.on(met), strict=True))
    rows = root[met] - root.mean(axis=0)
    moved: Integers
    if len(root) <= FEW_ITEMS:
        moved, cross = np.arange(len(root)), root @ rows.T
        covariance = rows @ rows.T
    else:  # the root is a few draws, whose correlations are mostly noise
        moved, cross = met, np.diag(np.square(rows).sum(axis=1))
        covariance = cross
    damped = np.linalg.solve(
        np.eye(len(met)) + curvature @ covariance, np.column_stack([slope, curvature @ rows])
    )
    step, root = np.zeros(len(root)), root.copy()
    step[moved] = cross @ damped[:, 0]
    root[moved] -= 0.5 * cross @ damped[:, 1:]  # to first order, Ψ becomes (Ψ⁻¹ + ΔG)⁻¹
    is_short = np.square(step[met] - step.mean()) <= _LONGEST_STEP**2 * covariance.diagonal()
    return (step, root) if is_short.all() else None
