"""How a difference in utility becomes an answer."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy.special import expit, ndtr

from druthers.core.answers import Pairs
from druthers.core.arrays import Floats, Integers

TIE_LEVEL = 1
LOGITS_IN_A_PROBIT = 1.702  # Φ(z) and expit(1.702 z) differ by less than 0.01
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(41)


def pair_levels(pairs: Pairs) -> Integers:
    """Each answer's line in `Likelihood.bounds`: 0 is a forced choice, 1 a tie, 1 + k grade k."""
    return np.where(pairs.offers_tie, np.abs(pairs.outcome.astype(np.int16)) + 1, 0)


@dataclass(frozen=True)
class Likelihood:
    """The link, and the thresholds that separate a tie from each grade of win."""

    logistic: bool = False
    thresholds: Floats = field(default_factory=lambda: np.empty(0))  # ascending; none without ties
    #: What a unit of each covariate adds to `a`'s lead; then, with `side_bias`, being first.
    effects: Floats = field(default_factory=lambda: np.empty(0))
    side_bias: bool = False
    #: Posterior deviations; empty if the method gives none.
    threshold_deviations: Floats = field(default_factory=lambda: np.empty(0))
    effect_deviations: Floats = field(default_factory=lambda: np.empty(0))
    #: (effects, k) a root of their covariance, whose columns are the first of the mean's root.
    effect_root: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @property
    def probit_unit(self) -> float:
        """The deviation of the normal noise whose chances are closest to the link's everywhere."""
        return LOGITS_IN_A_PROBIT if self.logistic else 1.0

    @property
    def slope_variance(self) -> float:
        """The variance of the normal noise that has the link's slope at an even match."""
        return 8.0 / np.pi if self.logistic else 1.0

    @property
    def tail_variance(self) -> float:
        """The variance of a normal noise that covers the link's tails, out to six deviations."""
        return 6.0 if self.logistic else 1.0

    def offsets(self, pairs: Pairs) -> Floats:
        """What side and covariates add to `a`'s lead. Covariates that are not given count as 0."""
        effects = self.effects[: len(self.effects) - self.side_bias]
        offsets = pairs.sided * (self.effects[-1] if self.side_bias else 0.0)
        if effects.size and pairs.covariates.size:
            offsets = offsets + pairs.covariates @ effects
        return np.asarray(offsets)

    def offset_roots(self, pairs: Pairs) -> Floats:
        """(pairs, k): a root of the covariance of the `offsets`."""
        root, roots = self.effect_root, np.zeros((len(pairs), self.effect_root.shape[1]))
        if root.size and pairs.covariates.size:
            roots += pairs.covariates @ root[: len(root) - self.side_bias]
        return roots + pairs.sided[:, None] * root[-1] if root.size and self.side_bias else roots

    @cached_property
    def bounds(self) -> Floats:
        """(levels, 2): the interval of the winner's noisy lead, for each level."""
        edges = np.concatenate([-self.thresholds[:1], self.thresholds, [np.inf]])
        return np.column_stack([np.append(0.0, edges[:-1]), np.append(np.inf, edges[1:])])

    def exceeds(self, mean: Floats, variance: Floats, threshold: float = 0.0) -> Floats:
        """The chance that a difference with this posterior, plus noise, is above `threshold`."""
        if not self.logistic:
            return np.asarray(ndtr((mean - threshold) / np.sqrt(1.0 + variance)))
        # Logistic noise is a normal whose variance is random; quadrature over the difference
        # is accurate while that is narrow, and the moment-matched probit once it is wide.
        deviation = np.sqrt(variance)
        narrow = sum(
            weight * expit(mean - threshold + deviation * node)
            for node, weight in zip(_NODES, _WEIGHTS / _WEIGHTS.sum(), strict=True)
        )
        wide = ndtr((mean - threshold) / np.sqrt(np.pi**2 / 3 + variance))
        return np.where(variance < 16.0, narrow, wide)

    def chances(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats, Floats]:
        """The chances that `a` wins, of a tie, and that `b` wins."""
        width = float(self.thresholds[0]) if self.thresholds.size else 0.0
        p_a, p_b = self.exceeds(mean, variance, width), self.exceeds(-mean, variance, width)
        behind = -np.abs(mean)  # in the left tail, a small tie chance keeps its digits
        p_tie = self.exceeds(behind, variance, -width) - self.exceeds(behind, variance, width)
        return p_a, p_tie, p_b
