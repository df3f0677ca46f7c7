"""Shares of choice among profiles that need not have been shown."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from druthers.analysis.insight.crowd import Crowd, Estimate, Measure
from druthers.analysis.insight.likeness import parts_of_offers
from druthers.analysis.insight.scales import deviations_for
from druthers.core.arrays import Floats
from druthers.core.coding import Coding
from druthers.core.profiles import Profiles
from druthers.ep.choosing import choice_chances

_PRICE_TOLERANCE, _PRICE_STEP = 1e-5, 0.05  # as parts of the tested range
_TIE = 1e-9  # in utility
_MATCHED, _MOST_STEPS = 1e-5, 200  # how near a calibrated share must come, relatively, and how soon


def shares(
    coding: Coding, profiles: Profiles, lifts: Floats | float = 0.0, first_choice: bool = False
) -> Measure:
    """`lifts` are added to everyone's utilities. By `first_choice`, people have no noise."""
    weights, parts = coding.weights(profiles), parts_of_offers(coding, profiles)

    def measure(worths: Floats, weight: Floats) -> Floats:
        utilities = worths @ weights.T + lifts
        if not first_choice:
            return weight @ choice_chances(utilities, parts(worths, weight))
        best = utilities >= utilities.max(axis=1, keepdims=True) - _TIE
        return np.asarray(weight @ (best / best.sum(axis=1, keepdims=True)))

    return measure


def calibrated(crowd: Crowd, base: Profiles, known: Floats, first_choice: bool) -> Floats | None:
    """The lifts that give the `known` shares, if any do. Over the products' buyers they average 0.

    If "none" has NaN, it has no lift, and the others' shares are among buyers.
    """
    coding, told = crowd.learned.coding, ~np.isnan(known)
    buyers, (lifts, last) = np.where(base.is_none, 0.0, known), np.zeros((2, len(base)))
    step, grain = np.full(len(base), 0.4), 2.0 * first_choice * crowd.weight.max()
    for _ in range(_MOST_STEPS):
        found = crowd.measured(shares(coding, base, lifts, first_choice)) + 1e-12
        found /= found[told].sum()
        if (np.abs(found - known) <= _MATCHED * known + grain)[told].all():
            return lifts
        # The log of the shortfall, in steps that grow until they overshoot.
        short = np.log(np.where(told, known / found, 1.0)).clip(-1.0, 1.0)
        step, last = step * np.where(short * last < 0.0, 0.5, 1.2), short
        lifts += step * short
        lifts -= told * np.average(lifts, weights=buyers)
    return None


@dataclass(frozen=True)
class Base:
    """The market whose shares were known."""

    profiles: Profiles
    lifts: Floats  # (profiles,)
    gaps: Floats  # as `text_gaps` gives them

    def inherited(self, new: Profiles) -> Floats:
        """The mean lift of the products nearest in their text levels, times the likeness in those.

        So a near-copy adds little, as without calibration, and the lift does not change with price.
        """
        ours, theirs = (np.nan_to_num(own.values, nan=-1.0) for own in (new, self.profiles))
        apart = ((ours[:, None] != theirs) * self.gaps).sum(axis=-1)
        alike = (1.0 - apart).clip(0.0) * (new.is_none[:, None] == self.profiles.is_none)
        nearest = alike == alike.max(axis=1, keepdims=True)
        return np.asarray((alike * nearest) @ self.lifts / nearest.sum(axis=1))


@dataclass(frozen=True)
class Market:
    profiles: Profiles
    lifts: Floats  # (profiles,)
    base: Base | None = None

    def inherited(self, new: Profiles) -> Floats:
        return np.zeros(len(new)) if self.base is None else self.base.inherited(new)

    def shares(self, coding: Coding, first_choice: bool = False) -> Measure:
        return shares(coding, self.profiles, self.lifts, first_choice)

    def changed(self, product: int, attribute: int, value: float) -> Self:
        values = self.profiles.values.copy()
        values[product, attribute] = value
        return replace(self, profiles=replace(self.profiles, values=values))

    def entered_by(self, new: Profiles) -> Self:
        """The `new` products come first."""
        lifts = np.append(self.inherited(new), self.lifts)
        return replace(self, profiles=new.followed_by(self.profiles), lifts=lifts)


def own_shares(coding: Coding, markets: list[Market], product: int) -> Measure:
    """One product's share in each market."""
    each = [own.shares(coding) for own in markets]
    return lambda worths, weight: np.array([own(worths, weight)[product] for own in each])


def equal_share_prices(
    crowd: Crowd, base: Market, variants: list[Market], product: int, price: int, level: float
) -> Estimate:
    """For each variant, the price at which the product has the share that it has in `base`.

    It is sought up to one tested range beyond the tested prices, and is NaN if not found.
    """
    from scipy.optimize import brentq  # slow to import

    coding, present = crowd.learned.coding, float(base.profiles.values[product, price])
    knots = coding.knots[coding.span(price)]
    width, target = float(np.ptp(knots)), crowd.measured(own_shares(coding, [base], product))[0]
    cheapest, dearest = min(knots[0], present), max(knots[-1], present) + width
    cheapest = max(cheapest - width, 0.0) if cheapest >= 0.0 else cheapest - width

    def gain(at: float, variant: Market) -> float:
        scenario = variant.changed(product, price, at)
        return float(crowd.measured(own_shares(coding, [scenario], product))[0] - target)

    prices, slopes = np.full((2, len(variants)), np.nan)
    for at, variant in enumerate(variants):
        first = gain(present, variant)
        end, step = dearest if first > 0.0 else cheapest, _PRICE_STEP * width
        if first * gain(end, variant) <= 0.0:
            prices[at] = own = brentq(gain, present, end, (variant,), _PRICE_TOLERANCE * width)
            slopes[at] = (gain(own - step, variant) - gain(own + step, variant)) / (2.0 * step)
    # In another population the two shares would differ, by as much as this much price makes up.
    found = np.flatnonzero(slopes > 0.0)
    restored = [variants[at].changed(product, price, prices[at]) for at in found]
    others = crowd.replicated(own_shares(coding, [base, *restored], product))[1]
    margin = np.full(len(variants), np.nan)
    margin[found] = deviations_for(level) * (others[:, 1:] - others[:, :1]).std(0) / slopes[found]
    return Estimate(prices, prices - margin, prices + margin)


def untested(coding: Coding, attribute: int, values: Floats) -> Floats:
    """Those of a number's values that lie outside the tested range."""
    knots = coding.knots[coding.span(attribute)]
    return np.unique(values[(values < knots[0]) | (values > knots[-1])])
