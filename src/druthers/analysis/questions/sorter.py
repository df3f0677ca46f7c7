"""Which pair to put to one judge next, to find the whole order or the best few.

Between fits, each item's utility is a Gaussian of its own that takes in one answer at a time, so
a question costs time in proportion to the items. A fit then restores what that leaves out.
"""

from collections import defaultdict
from itertools import pairwise

import numpy as np
from scipy.optimize import brentq
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, connected_components
from scipy.special import log_ndtr, ndtr

from druthers.analysis.insight.scores import expected_scores
from druthers.core.answers import Pairs
from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.likelihoods import Likelihood, chance_outcomes, pair_levels
from druthers.core.linalg import squares
from druthers.core.posterior import Posterior

Pair = tuple[int, int]

DOUBT = 0.1  # the most chance of any error in a goal that is called sure
_ANCHORS = 8  # items that are tried against all others
_INFORMATION_FALL = 0.38  # a probit's Fisher information is close to (2/π) exp(-0.38 z²)
#: What is left of a pair's gain if it was asked with the sides swapped, which may give the same
#: answer again; and for each unanswered question about one of its items.
_SWAPPED, _BUSY = 0.2, 0.3
_FEWEST_FOR_PROOF = 20  # answers, below which a careless judge may be consistent by luck
_UNTRIED = 0.5  # the share of neighbours that have not met, below which they are made to


class Sorter:
    def __init__(
        self, items: int, top: int | None, repeats: bool, cover: int, random: np.random.Generator
    ) -> None:
        """Before anything else, every item is shown on `cover` sides: none, one or both."""
        self._top, self._repeats, self._cover, self._random = top, repeats, cover, random
        self._mean, self._variance, self._likelihood = np.zeros(items), np.ones(items), Likelihood()
        self._order = np.arange(items)  # best first, at the last fit
        self._sides = np.zeros((2, items), np.int64)  # how often each was shown first, and second
        self._coins = random.random(items)  # settle the sides where both ways are as even
        # How far each item's best pair last fell short of its promise. Without it, an uncertain
        # item with no rival left would be asked about again and again.
        self._shortfall = np.zeros(items)
        self._busy = np.zeros(items, np.int64)
        self._seconds: defaultdict[int, set[int]] = defaultdict(set)  # asked after each item
        self._firsts: defaultdict[int, set[int]] = defaultdict(set)
        self._closed: defaultdict[int, set[int]] = defaultdict(set)  # never to be paired again
        self._open = np.ones(items, np.bool_)
        self._checks: list[Pair] = []  # would prove the order, if the judge keeps to it
        self.is_flawless = self.wants_fit = False

    @property
    def _unit(self) -> float:
        """Of the beliefs here: the noise in one of the judge's answers."""
        return float(np.sqrt(self._likelihood.chance_noise or 1.0))

    @property
    def _bias(self) -> float:
        return (
            float(self._likelihood.effects[-1]) / self._unit if self._likelihood.side_bias else 0.0
        )

    def ask(self, a: int, b: int) -> None:
        """Note that a pair is on its way to the judge."""
        self._seconds[a].add(b)
        self._firsts[b].add(a)
        self._sides[[0, 1], [a, b]] += 1
        self._busy[[a, b]] += 1

    def give_up(self, a: int, b: int) -> None:
        """A pair that was asked gets no answer, and is not asked again."""
        self._closed[a].add(b)
        self._closed[b].add(a)
        self._sides[[0, 1], [a, b]] -= 1
        self._busy[[a, b]] -= 1
        self._checks.clear()

    def retire(self, item: int) -> None:
        self._open[item] = False

    def learn(self, a: int, b: int, chance: float) -> None:
        """Assumed-density filtering: the Gaussians take the moments that the answer leaves."""
        self._busy[[a, b]] -= 1
        grade = np.sign(chance - 0.5)
        winner, loser, side = (a, b, 1.0) if grade >= 0 else (b, a, -1.0)
        if self._checks and not (grade and self._mean[winner] > self._mean[loser]):
            self._checks.clear()
        likelihood, pair = self._likelihood, [winner, loser]
        level = min(abs(int(grade)) + 1, likelihood.top_level)
        noise = self._unit**-2  # of a plain vote
        if likelihood.chance_noise and 0.0 < chance < 1.0:
            noise = 1.0
            (level,) = pair_levels(Pairs.of(0, [a], [b], chance_outcomes(np.array([chance]))))
        low, high = likelihood.bounds[level] / self._unit
        if not (grade or level):  # the first tie
            low = high = 0.0
        lead = self._mean[winner] - self._mean[loser]
        lead += side * self._bias
        spread = noise + self._variance[pair].sum()
        if np.isfinite(high):  # taken as a measurement at the middle of its interval
            curvature = 1.0 / (spread + (high - low) ** 2 / 12.0)
            slope = (0.5 * (low + high) - lead) * curvature
        else:
            z = (lead - low) / np.sqrt(spread)
            hazard = np.exp(-0.5 * z * z - log_ndtr(z)) / np.sqrt(2.0 * np.pi)
            slope, curvature = hazard / np.sqrt(spread), min(hazard * (hazard + z), 1.0) / spread
        if not self._checks:  # while they last, the order that they test must stand still
            self._mean[pair] += self._variance[pair] * [slope, -slope]
        self._variance[pair] *= 1.0 - self._variance[pair] * curvature

    def refresh(self, posterior: Posterior, pairs: Pairs) -> bool:
        """Take over a fit to all the answers, and say whether the goal is sure."""
        mean, root = posterior.population.mean, _of_order(posterior)
        self._likelihood, self._checks, self.wants_fit = posterior.likelihood, [], False
        self._mean, self._variance = mean / self._unit, squares(root / self._unit).clip(1e-9)
        self._shortfall[:] = 0.0
        self._order = order = np.argsort(-mean)
        # A judge who is never wrong still leaves a Gaussian unsure of neighbours, so what such
        # a judge says is proved instead.
        self.is_flawless = _is_flawless(pairs, len(mean))
        if self._top is None:
            if _chance_of_swaps(mean, root, order[:-1], order[1:]) <= DOUBT:
                return True
            return self.is_flawless and self._is_confirmed(order, pairs)
        best, rest = order[: self._top], order[self._top :]
        if _is_top_sure(mean, root, best, rest):
            return True
        is_implied = self.is_flawless and _is_top_implied(pairs, best, rest)
        return is_implied and self._is_confirmed(np.array([best[-1], rest[0]]), pairs)

    def agrees_with(self, posterior: Posterior) -> bool:
        """Whether a fit's ranking, which is by score, meets the goal as the last refresh did."""
        ranked = np.argsort(-expected_scores(posterior.population, posterior.likelihood))
        if self._top is None:
            return np.array_equal(ranked, self._order)
        return set(ranked[: self._top]) == set(self._order[: self._top])

    def _is_confirmed(self, order: Integers, pairs: Pairs) -> bool:
        """Whether each item beat the next from both sides. If nearly so, the rest is asked next."""
        shown = zip(pairs.a.tolist(), pairs.b.tolist(), strict=True)
        outcomes = dict(zip(shown, pairs.outcome.tolist(), strict=True))
        links = list(pairwise(order.tolist()))
        if any(outcomes.get((a, b), 1) < 0 or outcomes.get((b, a), -1) > 0 for a, b in links):
            return False
        untried = [(a, b) for a, b in links if (a, b) not in outcomes and (b, a) not in outcomes]
        missing = [pair for a, b in links for pair in ((a, b), (b, a)) if pair not in outcomes]
        if len(untried) <= max(1, _UNTRIED * len(links)):
            self._checks = [self._sided(*pair) for pair in untried] or missing
        return not missing

    def next_pair(self) -> Pair | None:
        """None if no pair is left."""
        while self._checks:
            a, b = self._checks.pop()
            self.wants_fit = not self._checks
            if self._open[[a, b]].all() and b not in self._seconds[a] | self._closed[a]:
                return a, b
        jitter = 1.0 + 1e-6 * self._random.random(len(self._mean))
        stake = (self._weights() + 1e-30) * self._variance**2 * jitter
        unseen = self._open & ~self._sides.any(axis=0)
        if self._cover and unseen.any():
            for partners in (unseen, self._open):
                if pair := self._best(np.flatnonzero(unseen), partners, stake):
                    return pair
        if self._cover > 1 and (pair := self._other_side(stake)):
            return pair
        return self._best(np.flatnonzero(self._open), self._open, stake)

    def _other_side(self, stake: Floats) -> Pair | None:
        """For an item that was shown on one side only; if possible, for two such items."""
        lacks = self._open & (self._sides == 0)
        for side, partners in ((0, lacks[1]), (0, self._open), (1, self._open)):
            if pair := self._best(np.flatnonzero(lacks[side]), partners, stake):
                return pair if lacks[side, pair[side]] else (pair[1], pair[0])
        return None

    def _weights(self) -> Floats:
        """What a unit of each item's variance costs."""
        mean, variance = self._mean, self._variance
        if self._top is None and self.is_flawless:  # the exact order is in reach; any bit counts
            return 1.0 / variance
        if self._top is None:  # its rank moves with the density of the others around it
            spread = mean.var() + variance.mean() + variance
            return np.asarray(np.exp(-((mean - mean.mean()) ** 2) / spread) / spread)
        deviation = np.sqrt(variance)
        far = np.abs(mean).max() + 8.0 * deviation.max()
        line = brentq(
            lambda x: ndtr((mean - x) / deviation).sum() - self._top, -far, far, rtol=1e-4
        )
        # The squared slope of its chance to be among the best.
        return np.asarray(np.exp(-((mean - line) ** 2) / variance) / variance)

    def _best(self, anchors: Integers, partners: Flags, stake: Floats) -> Pair | None:
        """The pair whose answer is expected to take the most off the weighted variance."""
        mean, variance = self._mean, self._variance
        self._coins = self._random.random(len(mean))
        lean = self._sides[0] - self._sides[1] + self._coins
        promise = np.log(stake / (1.0 + variance)) + np.log(_BUSY) * self._busy
        anchors = anchors[np.argsort(-(promise + self._shortfall)[anchors])]
        for begin in range(0, len(anchors), _ANCHORS):
            own = anchors[begin : begin + _ANCHORS]
            spread = 1.0 + variance[own, None] + variance
            side = np.where(lean[own, None] < lean, 1.0, -1.0)
            lead = mean[own, None] - mean + side * self._bias
            fall = _INFORMATION_FALL * lead**2 / spread
            gain = np.log((stake[own, None] + stake) / spread) - fall
            gain += np.log(_BUSY) * (self._busy[own, None] + self._busy)
            gain[:, ~partners] = -np.inf
            for line, item in zip(gain, own.tolist(), strict=True):
                seconds, firsts = self._seconds[item], self._firsts[item]
                if not self._repeats:
                    line[list(seconds ^ firsts)] += np.log(_SWAPPED)
                    line[list(seconds & firsts)] = -np.inf
                line[[item, *self._closed[item]]] = -np.inf
            self._shortfall[own] = np.minimum(gain.max(axis=1) - promise[own], 0.0)
            if gain.max() > -np.inf:
                place, partner = divmod(int(gain.argmax()), len(mean))
                return self._sided(int(own[place]), partner)
        return None

    def _sided(self, a: int, b: int) -> Pair:
        """The way round that was not asked yet, or else that evens out the two items' sides."""
        if (b in self._seconds[a]) != (a in self._seconds[b]):
            return (b, a) if b in self._seconds[a] else (a, b)
        lean_a, lean_b = self._sides[0, [a, b]] - self._sides[1, [a, b]] + self._coins[[a, b]]
        return (a, b) if lean_a < lean_b else (b, a)


def _of_order(posterior: Posterior) -> Floats:
    """A root of the covariance, less the common level and scale, on which no order depends."""
    mean, root = posterior.population.mean, posterior.population.mean_root
    root, direction = root - root.mean(axis=0), mean - mean.mean()
    if len(mean) < 5 or not direction.any():  # among so few, the scale is much of the order
        return np.asarray(root)
    root -= np.outer(direction, direction @ root) / (direction @ direction)
    return np.asarray(root * np.sqrt((len(mean) - 1) / (len(mean) - 2)))


def _chance_of_swaps(mean: Floats, root: Floats, above: Integers, below: Integers) -> float:
    """Summed over pairs, which bounds the chance that any of them is the wrong way round."""
    deviation = np.sqrt(squares(root[above] - root[below]) + 1e-18)
    return float(ndtr((mean[below] - mean[above]) / deviation).sum())


def _is_top_sure(mean: Floats, root: Floats, best: Integers, rest: Integers) -> bool:
    doubt = 0.0
    for item in best[::-1]:
        doubt += _chance_of_swaps(mean, root, np.array([item]), rest)
        if doubt > DOUBT:
            return False
    return True


def _wins(pairs: Pairs, items: int) -> csr_array:
    """The graph with an edge from each winner to the loser."""
    ends = np.where(pairs.outcome > 0, [pairs.a, pairs.b], [pairs.b, pairs.a])
    return csr_array((np.ones(len(pairs)), (ends[0], ends[1])), (items, items))


def _is_flawless(pairs: Pairs, items: int) -> bool:
    """Whether some order agrees with every answer, though they are too many for that to be luck."""
    if len(pairs) < max(_FEWEST_FOR_PROOF, 2 * items) or not pairs.outcome.all():
        return False
    return bool(connected_components(_wins(pairs, items), connection="strong")[0] == items)


def _is_top_implied(pairs: Pairs, best: Integers, rest: Integers) -> bool:
    """Whether a chain of wins leads from each of the `best` to each of the `rest`."""
    wins = _wins(pairs, len(best) + len(rest))
    return all(np.isin(rest, breadth_first_order(wins, item)[0]).all() for item in best[::-1])
