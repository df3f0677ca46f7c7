"""How a difference in utility becomes an answer."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import expit, logit, ndtr

from druthers.core.answers import Pairs
from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.limits import GRADE

TIE_LEVEL, EVEN_LEVEL = 1, -1
LOGITS_IN_A_PROBIT = 1.702  # Φ(z) and expit(1.702 z) differ by less than 0.01
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(41)

#: The columns of a style. The first three multiply the tie width, the gaps between grades, and the
#: inverse of the noise's deviation. The last is added to the variance of each utility.
TIE, STRETCH, CLARITY, STRAY = range(4)
ORDINARY = np.array([1.0, 1.0, 1.0, 0.0])

# A judge's chance is kept as a step of log-odds: 0.05 wide near even, and wider further out.
_STEPS = np.append(0.3 * np.sinh(np.arange(26) / 6), np.inf)
#: The bounds of the levels -1, -2 and so on: an even chance, and then each step.
_CHANCES = np.vstack([[-0.025, 0.025], np.column_stack([_STEPS[:-1], _STEPS[1:]])])


def chance_outcomes(chances: Floats) -> Floats:
    """As `Pairs.outcome`. 0 and 1 are plain votes, since no lead is so long."""
    step = GRADE + _STEPS.searchsorted(np.abs(logit(chances)))
    return np.asarray(np.sign(chances - 0.5) * np.where(chances % 1.0, step, 1))


def are_wins(levels: Integers) -> Flags:
    """Whether each favours one side."""
    return np.asarray((levels != TIE_LEVEL) & (levels != EVEN_LEVEL))


def pair_levels(pairs: Pairs) -> Integers:
    """Each answer's line in `Likelihood.bounds`: 0 is a forced choice, 1 a tie, 1 + k grade k.

    Those of chances are negative, and so count from the end.
    """
    size = np.abs(pairs.outcome.astype(np.int16))
    of_chances = -1 - (size - GRADE).clip(0)
    return np.where(pairs.are_chances(), of_chances, np.where(pairs.offers_tie, size + 1, 0))


@dataclass(frozen=True)
class Likelihood:
    """The link, and the thresholds that separate a tie from each grade of win."""

    logistic: bool = False
    thresholds: Floats = field(default_factory=lambda: np.empty(0))  # ascending; none without ties
    #: What a unit of each covariate adds to `a`'s lead; then, with `side_bias`, being first.
    effects: Floats = field(default_factory=lambda: np.empty(0))
    side_bias: bool = False
    #: Where covariates mostly tell who is first, as being at home does, their effects can hardly be
    #: told from the side's. A pair with no sides then has these multiples of them for its side.
    usual_side: Floats = field(default_factory=lambda: np.empty(0))
    #: Posterior deviations; empty if the method gives none.
    threshold_deviations: Floats = field(default_factory=lambda: np.empty(0))
    effect_deviations: Floats = field(default_factory=lambda: np.empty(0))
    #: (effects, k) a root of their covariance, whose columns are the first of the mean's root.
    effect_root: Floats = field(default_factory=lambda: np.empty((0, 0)))
    #: A chance measures the lead, with noise of this variance. Zero if there are none.
    chance_noise: float = 0.0
    #: (contexts, 2): each one's factors `TIE` and `STRETCH`; and (circumstances,) how many of those
    #: lines each column has. Both are empty if contexts have none.
    context_styles: Floats = field(default_factory=lambda: np.empty((0, 2)))
    context_counts: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    #: The prior of a person's style, as in `ep.styles`. It is empty if everyone answers alike.
    style_spreads: Floats = field(default_factory=lambda: np.empty(0))
    stray_share: float = 0.0
    stray_size: float = 0.0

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

    def leads(self, pairs: Pairs) -> Floats:
        """(pairs, effects): what each multiplies. Covariates that are not given count as 0."""
        leads = np.zeros((len(pairs), len(self.effects)))
        covariates = len(self.effects) - self.side_bias
        if covariates and pairs.covariates.size:
            leads[:, :covariates] = pairs.covariates
        usual = leads[:, : len(self.usual_side)] @ self.usual_side
        leads[:, covariates:] = np.where(pairs.sided, 1.0, usual)[:, None]
        return leads

    def offsets(self, pairs: Pairs) -> Floats:
        """What side and covariates add to `a`'s lead."""
        return self.leads(pairs) @ self.effects

    def offset_roots(self, pairs: Pairs) -> Floats:
        """(pairs, k): a root of the covariance of the `offsets`."""
        return self.leads(pairs)[:, : len(self.effect_root)] @ self.effect_root

    @cached_property
    def bounds(self) -> Floats:
        """(levels, 2): the interval of the winner's noisy lead, for each level."""
        edges = np.concatenate([-self.thresholds[:1], self.thresholds, [np.inf]])
        bounds = np.column_stack([np.append(0.0, edges[:-1]), np.append(np.inf, edges[1:])])
        of_chances = _CHANCES[::-1] / LOGITS_IN_A_PROBIT
        return np.vstack([bounds, of_chances]) if self.chance_noise else bounds

    @property
    def top_level(self) -> int:
        return len(self.thresholds) + bool(self.thresholds.size)

    def has_levels(self, levels: Integers) -> bool:
        has_chances = bool(self.chance_noise) or levels.min(initial=0) >= 0
        return bool(has_chances and levels.max(initial=0) <= self.top_level)

    def bounds_of(self, levels: Integers, style: Floats) -> Floats:
        """(2, answers), each in its own style."""
        bounds, width = self.bounds[levels].T, self.thresholds[:1].sum()
        styled = style[:, TIE] * width + style[:, STRETCH] * (np.abs(bounds) - width)
        return np.where(levels > 0, np.copysign(styled, bounds), bounds)

    def contexts_of(self, situation: Floats) -> Integers:
        """(answers, columns): lines of `context_styles`; one past the last for an unknown one."""
        counts = self.context_counts[: situation.shape[1]]
        if not (columns := np.flatnonzero(counts)).size:
            return np.empty((len(situation), 0), np.int64)
        levels = np.nan_to_num(situation[:, columns], nan=-1.0).astype(np.int64, order="C")
        is_known = (levels >= 0) & (levels < counts[columns])
        levels += (counts.cumsum() - counts)[columns]
        return np.asarray(np.where(is_known, levels, counts.sum()))

    def styles_in(self, situation: Floats) -> Floats:
        """(answers, 2)"""
        styles = np.vstack([self.context_styles, ORDINARY[:2]])
        return np.asarray(styles[self.contexts_of(situation)].prod(axis=1))

    def within(self, situation: Floats) -> Self:
        """With the thresholds of this one situation."""
        if not self.context_styles.size:
            return self
        levels = np.arange(1, self.top_level)
        thresholds = self.bounds_of(levels, self.styles_in(situation))[1]
        return replace(self, thresholds=thresholds, context_counts=self.context_counts[:0])

    def exceeds(self, mean: Floats, variance: Floats, threshold: Floats | float = 0.0) -> Floats:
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

    def chances(
        self, mean: Floats, variance: Floats, tie: Floats | float = 1.0
    ) -> tuple[Floats, Floats, Floats]:
        """The chances that `a` wins, of a tie, and that `b` wins. `tie` multiplies the width."""
        width = tie * self.thresholds[:1].sum()
        p_a, p_b = self.exceeds(mean, variance, width), self.exceeds(-mean, variance, width)
        behind = -np.abs(mean)  # in the left tail, a small tie chance keeps its digits
        p_tie = self.exceeds(behind, variance, -width) - self.exceeds(behind, variance, width)
        return p_a, p_tie, p_b
