"""From a person's coefficients to their part-worths, and from those to a profile's utility.

    utility = weights(profiles) @ worths(coefficients)

A line of *worths* has the part-worth of each attribute's knots, which sum to zero; then that of
"none"; then each attribute's slope beyond its outer knots; then, for each pair of attributes that
interact, a *cell* for each two of their knots. The knots of a text attribute are its levels. A
number is interpolated between its knots.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import pairwise
from typing import Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import ndtr

from druthers.core.arrays import Flags, Floats, Integers, starts
from druthers.core.knots import knots_and_shapes
from druthers.core.profiles import Profiles

_LEAST_SLOPE = 0.25  # of the population's
_EASING_STEPS = 10


@dataclass(frozen=True)
class Coding:
    knots: Floats  # each attribute's in turn, ascending
    start: Integers  # (attributes + 1,) into `knots`, and into a line of worths
    table: Floats  # (worths, coefficients): the worths, before any direction is imposed
    owner: Integers  # (coefficients,) the attribute; then come "none", and each of the `pairs`
    is_bend: Flags  # (coefficients,) of a departure from a straight line, or from a plain sum
    direction: Integers  # (attributes,) as stated
    #: (attributes,) the sign of the population's slope, and a part of its size. Beyond the tested
    #: range everyone has at least that: else the few who seem blind to price would buy at any.
    trend: Integers
    least_slope: Floats
    pairs: Integers = field(default_factory=lambda: np.empty((0, 2), np.int64))  # that interact
    #: (worths,) added to everyone's part-worths before steps against a direction are cut to zero,
    #: so that the cuts do not make the population's mean steeper than the answers show.
    easing: Floats | float = 0.0

    @classmethod
    def of(cls, profiles: Profiles) -> Self:
        attributes, count = profiles.attributes, len(profiles.attributes)
        coded = [knots_and_shapes(*own) for own in zip(attributes, profiles.values.T, strict=True)]
        sizes = [len(knots) - 1 for knots, *_ in coded] + [int(profiles.is_none.any())]
        start, first = starts(np.add(sizes[:-1], 1)), starts(np.array(sizes))
        table = np.zeros((start[-1] + 1 + count, first[-1]))
        table[start[-1], first[-2] :] = 2.0  # people differ more in this than in any one level
        is_bend = np.zeros(first[-1], np.bool_)
        for at, (knots, straight, bends) in enumerate(coded):
            own = slice(first[at], first[at + 1])
            table[start[at] : start[at + 1], own] = block = np.hstack([straight, bends])
            if attributes[at].is_number and len(knots) > 1:
                table[start[-1] + 1 + at, own] = (block[-1] - block[0]) / np.ptp(knots)
                is_bend[own][straight.shape[1] :] = True
        direction = np.array([attribute.direction for attribute in attributes])
        knots, owner = (
            np.concatenate([k for k, *_ in coded]),
            np.repeat(np.arange(count + 1), sizes),
        )
        plain = cls(knots, start, table, owner, is_bend, direction, direction, np.zeros(count))
        return plain.crossed((a, b) for a, own in enumerate(attributes) for b in own.interacts)

    def crossed(self, pairs: Iterable[tuple[int, int]]) -> Self:
        """With more interactions. Their coefficients are products of the two's `straight` ones."""
        coding = self
        for pair in pairs:
            cells = np.kron(*(self.table[self.span(at), self.straight(at)] for at in pair))
            if size := cells.shape[1]:
                coding = replace(
                    coding,
                    table=block_diag(coding.table, cells),
                    owner=np.append(coding.owner, [len(self.start) + len(coding.pairs)] * size),
                    is_bend=np.append(coding.is_bend, [True] * size),
                    pairs=np.vstack([coding.pairs, pair]),
                )
        return coding

    def straight(self, attribute: int) -> Integers:
        """The coefficients of its levels, or of its slope."""
        return np.flatnonzero((self.owner == attribute) & ~self.is_bend)

    @property
    def none(self) -> int:
        """The place of "none" in a line of worths. The slopes follow it."""
        return int(self.start[-1])

    @property
    def has_none(self) -> bool:
        return bool(self.table[self.none].any())

    def span(self, attribute: int) -> slice:
        """Of the attribute's knots, in `knots` and in a line of worths."""
        return slice(self.start[attribute], self.start[attribute + 1])

    @property
    def slopes(self) -> slice:
        return slice(self.none + 1, self.none + len(self.start))

    def cells(self) -> Iterator[tuple[int, int, Integers]]:
        """Each pair, and the places (first's knots, second's knots) of its cells among worths."""
        begin, sizes = self.slopes.stop, np.diff(self.start)
        for a, b in self.pairs.tolist():
            places = begin + np.arange(sizes[a] * sizes[b]).reshape(sizes[a], sizes[b])
            yield a, b, places
            begin += places.size

    def cells_of(self, attribute: int) -> list[Integers]:
        """For each attribute that interacts with this, the places (its knots, this one's knots)."""
        return [at.T if a == attribute else at for a, b, at in self.cells() if attribute in (a, b)]

    def cut_cells(self, attribute: int) -> tuple[Integers | None, list[Integers]]:
        """`cells_of`: the first that may be cut to keep its direction, and the rest.

        Cells that are shared with another direction may not be.
        """
        cells, pairs = self.cells_of(attribute), self.pairs[(self.pairs == attribute).any(axis=1)]
        free = np.flatnonzero((self.direction[pairs] == 0).any(axis=1))
        return cells.pop(free[0]) if free.size else None, cells

    def directed_steps(self) -> Floats:
        """(steps, coefficients): those from knot to knot that a stated direction makes positive."""
        signs = np.repeat(self.direction, np.diff(self.start))
        signs[self.start[:-1]] = 0
        steps = signs[1:, None] * np.diff(self.table[: self.none], axis=0)
        return np.asarray(steps[signs[1:] != 0])

    def following(self, mean: Floats, root: Floats) -> Self:
        """With the trends and the easing for a population whose coefficients are N(mean, RR')."""
        easing, wanted = np.zeros(len(self.table)), self.table @ mean
        for _ in range(_EASING_STEPS * self.direction.any()):
            easing += wanted - replace(self, easing=easing).moments(mean, root)[0]
            easing[self.slopes] = 0.0
        slopes = self.table[self.slopes] @ mean
        trend = np.where(self.direction != 0, self.direction, np.sign(slopes).astype(np.int64))
        least = _LEAST_SLOPE * slopes * (trend * slopes > 0)
        return replace(self, trend=trend, least_slope=least, easing=easing)

    def weights(self, profiles: Profiles) -> Floats:
        """(profiles, worths). Every text level must be one of the knots."""
        weights = np.zeros((len(profiles), len(self.table)))
        weights[:, self.none] = profiles.is_none
        between, ends = np.empty(profiles.values.shape), self.start.tolist()
        for at, (begin, end) in enumerate(pairwise(ends)):
            between[:, at] = np.interp(
                profiles.values[:, at], self.knots[begin:end], range(begin, end)
            )
        rows, attribute = np.nonzero(~np.isnan(profiles.values))
        place, values = between[rows, attribute], profiles.values[rows, attribute]
        below = place.astype(np.int64)
        weights[rows, below] = 1.0 - (place - below)
        weights[rows, below + 1] += place - below
        least, most = self.knots[self.start[:-1]], self.knots[self.start[1:] - 1]
        beyond = values - values.clip(least[attribute], most[attribute])
        weights[rows, self.none + 1 + attribute] = beyond
        for a, b, places in self.cells():
            weights[:, places] = weights[:, self.span(a), None] * weights[:, None, self.span(b)]
        return weights

    def coded(self, profiles: Profiles) -> Floats:
        """X, (profiles, coefficients)."""
        return self.weights(profiles) @ self.table

    def worths(self, coefficients: Floats) -> Floats:
        """(..., worths). Any step against a stated direction is cut to zero."""
        return self._directed((coefficients @ self.table.T)[..., None], _clipped)[..., 0]

    def drawn_worths(self, mean: Floats, root: Floats, normals: Floats) -> Floats:
        """(..., worths, draws), as `worths`, for Gaussian coefficients and `normals` (draws, k)."""
        drawn = self.table @ root @ normals.T
        drawn += (mean @ self.table.T)[..., None]
        return self._directed(drawn.mT[..., None], _clipped)[..., 0].mT

    def moments(self, mean: Floats, root: Floats) -> tuple[Floats, Floats]:
        """The mean (..., worths) and a root (..., worths, k) of Gaussian coefficients' `worths`.

        The mean is exact within the tested range. The root is that of the best linear stand-in.
        """
        both = self.table @ np.concatenate([mean[..., None], root], axis=-1)
        both = self._directed(both, _censored)
        return both[..., 0], both[..., 1:]

    def _directed(self, both: Floats, censor: Callable[[Floats, int], Floats]) -> Floats:
        """Imposes directions and trends on (..., worths, columns), in place."""
        both[..., 0] += self.easing
        for at in np.flatnonzero(self.trend).tolist():
            own, knots = both[..., self.span(at), :], self.knots[self.span(at)]
            if len(knots) < 2:
                continue
            if self.direction[at]:
                # There is a line for each of one other attribute's knots, such as each brand.
                # Its steps must outweigh those of the remaining cells, whichever apply.
                sign, (cut, rest) = self.direction[at], self.cut_cells(at)
                lines = own[..., None, :, :] + (0.0 if cut is None else both[..., cut, :])
                floor = sum(_most(-np.diff(both[..., c, :], axis=-2), sign, censor) for c in rest)
                steps = floor + censor(np.diff(lines, axis=-2) - floor, sign)
                lines[..., 1:, :] = lines[..., :1, :] + steps.cumsum(axis=-2)
                lines -= lines.mean(axis=-2, keepdims=True)
                own[:] = lines.mean(axis=-3)
                if cut is not None:
                    both[..., cut, :] = lines - own[..., None, :, :]
            slope = (own[..., -1, :] - own[..., 0, :]) / np.ptp(knots)
            least = self.least_slope[at] * (np.arange(slope.shape[-1]) == 0)
            both[..., self.none + 1 + at, :] = least + censor(slope - least, self.trend[at])
        return both


def _most(values: Floats, sign: int, censor: Callable[[Floats, int], Floats]) -> Floats:
    """The furthest in this direction, along the third axis from the end."""
    each = np.split(values, values.shape[-3], axis=-3)
    return reduce(lambda a, b: a + censor(b - a, sign), each)


def _clipped(values: Floats, sign: int) -> Floats:
    return np.maximum(values, 0.0) if sign > 0 else np.minimum(values, 0.0)


def _censored(gaussian: Floats, sign: int) -> Floats:
    """Of x where it has this sign, else 0. The last axis holds the mean, then a root."""
    mean = sign * gaussian[..., 0]
    deviation = np.sqrt(np.square(gaussian[..., 1:]).sum(axis=-1)) + 1e-100
    ratio = (mean / deviation).clip(-40.0, 40.0)
    censored = ndtr(ratio)[..., None] * gaussian
    censored[..., 0] += sign * deviation * np.exp(-0.5 * ratio**2) / np.sqrt(2.0 * np.pi)
    return np.asarray(censored)
