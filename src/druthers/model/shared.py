"""The shared effects θ, integrated out item by item.

Each item's effects are taken as if its opponents were known, and as if it met each term's levels in
proportion. Its terms then interact only through its *level*: its utility averaged over its own
answers. That gives the evidence, the slopes of the scales, and a preconditioner for exact solves.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats
from druthers.model.exchange import LineSums
from druthers.model.lines import sums_by
from druthers.model.priors import Given, Prior
from druthers.model.terms import Term

_UNSEEN = 1e-9  # the precision of what no answer bears on


class Integral(NamedTuple):
    """One term's effects, given what answers say of them apart from their items' levels."""

    given: Given  # as if the levels were measured too
    with_level: Floats  # (effects,) each one's covariance with its item's level
    left: Floats  # (items,) the precision of a shift in that level which the term cannot take up
    level_variance: Floats  # (items,) what it adds to that level's
    log_volume: float


class Block:
    """One term, and the curvature of the evidence in its effects."""

    def __init__(self, term: Term, prior: Prior, span: slice, sums: LineSums) -> None:
        self.term, self.prior, self.span, self._items = term, prior, span, term.items
        whole, raw = sums.curvature[: len(sums.blurred)] + _UNSEEN, sums.curvature[span] + 1e-100
        lost = sums.absorbed_squares[span]
        if self._items is not None:
            # What people absorb in proportion to each effect's share is only their item's level.
            share = (raw / whole[self._items]).clip(None, 1.0 - 1e-6)
            lost = (lost - share * sums.absorbed[span]) / (1.0 - share)
        #: The share of its curvature that people's own tastes leave.
        self.kept = (1.0 - lost / raw).clip(1e-6, 1.0)
        self.curvature, self._coupling = raw * self.kept, sums.coupling[span] * self.kept
        self._whole = whole
        if self._items is not None:
            taken = sums.coupling[span] ** 2 / raw * (1.0 - self.kept)
            self._whole = np.maximum(whole - self._by_item(taken), 1e-6 * whole)
        self.integral = self.integrated(prior)

    def _by_item(self, values: Floats) -> Floats:
        assert self._items is not None
        return np.bincount(self._items, values, len(self._whole)).astype(np.float64, copy=False)

    def integrated(self, prior: Prior) -> Integral:
        given, whole = prior.given(self.curvature), self._whole
        if self._items is None:
            return Integral(given, 0.0 * self.curvature, whole, 0.0 * whole, given.log_volume)
        absorbed = given.solve(self._coupling[:, None])[:, 0]  # of a shift in the item's level
        left = np.maximum(whole - self._by_item(self._coupling * absorbed), 1e-12 * whole)
        log_volume = given.log_volume + float(np.log(left / whole).sum())
        return Integral(given, absorbed / left[self._items], left, 1 / left - 1 / whole, log_volume)

    @cached_property
    def to_levels(self) -> sparse.csr_array | None:
        """(items, effects): `with_level`, as a matrix."""
        if self._items is None:
            return None
        return sums_by(self._items, len(self._whole), self.integral.with_level)

    @cached_property
    def from_levels(self) -> sparse.csc_array:
        assert self.to_levels is not None
        return self.to_levels.T

    def averages(self) -> sparse.csr_array | None:
        """(items, effects): what each effect adds to its item's level."""
        if self._items is None:
            return None
        return sums_by(self._items, len(self._whole), self._coupling / self._whole[self._items])

    def of_items(self, values: Floats) -> Floats:
        """Each effect's item's; zero if it has none."""
        return np.zeros(self.term.size) if self._items is None else values[self._items]

    @cached_property
    def variance(self) -> Floats:
        """Of each effect, before its item's level is measured."""
        own = self.integral
        return own.given.variance() + own.with_level**2 * self.of_items(own.left)


class Itemwise:
    def __init__(self, blocks: Sequence[Block], measured: Floats) -> None:
        """`measured` is the precision with which answers give each item's level."""
        self.blocks, self.measured = blocks, measured + _UNSEEN
        #: (items,) what the terms add to the variance of each level.
        self.spread = sum((block.integral.level_variance for block in blocks), 0.0 * measured)
        #: With which that level then tells of μ.
        self.precision = self.measured / (1.0 + self.measured * self.spread)

    def log_volume(self, steady: Given) -> float:
        """log |I + CH|. `steady` is μ's prior, given `precision`."""
        of_terms = sum(block.integral.log_volume for block in self.blocks)
        return steady.log_volume + of_terms + float(np.log1p(self.measured * self.spread).sum())

    def level_variance(self, of_steady: Floats) -> Floats:
        """Of each item's level, from the variance of its μ."""
        follows = self.precision / self.measured
        return np.asarray(follows * (follows * of_steady + self.spread))

    def solve(self, steady: Given, force: Floats) -> Floats:
        if not self.blocks:
            return steady.solve(force)
        items, precision = len(self.measured), self.precision[:, None]
        levels = [
            None if block.to_levels is None else block.to_levels @ force[block.span]
            for block in self.blocks
        ]
        total = sum(level for level in levels if level is not None)
        result = np.empty_like(force)
        result[:items] = steady.solve(force[:items] - precision * total)
        miss = precision * (total + result[:items])
        for block, level in zip(self.blocks, levels, strict=True):
            result[block.span] = block.integral.given.solve(force[block.span])
            if level is not None:
                unmet = block.integral.left[:, None] * level - miss
                result[block.span] += block.from_levels @ unmet
        return result
