"""Draws of people's part-worths, over which every result of a conjoint study is averaged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit

from druthers.analysis.insight.scales import deviations_for
from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.normals import even_normals
from druthers.core.part_worths import PartWorths

_DRAWS = 8192  # of everyone together, but at least two of each person
_REPLICATES, _REPLICATED_DRAWS = 128, 512
_NUMBERS_AT_ONCE = 2_000_000
_SEGMENT_VARIANCE = 0.25  # the prior's for a segment's mean, as a part of that between people
_TINY = 1e-12

#: From worths (draws, worths) and weights (draws,) that sum to one, to some figures.
Measure = Callable[[Floats, Floats], Floats]


class Estimate(NamedTuple):
    value: Floats
    low: Floats
    high: Floats

    def columns(self, name: str, unit: float = 1.0) -> dict[str, Floats]:
        names = name, f"{name}_low", f"{name}_high"
        return {key: unit * own.ravel() for key, own in zip(names, self, strict=True)}


@dataclass(frozen=True)
class Crowd:
    learned: PartWorths
    coefficients: Floats  # (draws, coefficients)
    weight: Floats  # (draws,) summing to one
    unsure: Floats  # (coefficients, k) a root of what is unsure of its mean but not of everyone's

    @classmethod
    def of_population(cls, learned: PartWorths) -> Self:
        mean, root = learned.population.mean, learned.population.root
        draws = mean + even_normals(_DRAWS, len(mean)) @ root.T
        return cls(learned, draws, np.full(_DRAWS, 1.0 / _DRAWS), root[:, :0])

    @cached_property
    def worths(self) -> Floats:
        return self.learned.coding.worths(self.coefficients)

    def measured(self, measure: Measure) -> Floats:
        return measure(self.worths, self.weight)

    def sample(self, count: int) -> Self:
        """Draws of equal weight, in no order."""
        order = np.random.default_rng(0).permutation(len(self.weight))
        taken = order[self.weight[order].cumsum().searchsorted((np.arange(count) + 0.5) / count)]
        return replace(self, coefficients=self.coefficients[taken], weight=np.ones(count) / count)

    def more_varied(self) -> Self:
        """With as much spread in the idle attributes as the answers leave open."""
        noise = np.random.default_rng(0).standard_normal(self.coefficients.shape)
        return replace(
            self, coefficients=self.coefficients + noise * self.learned.population.unseen
        )

    def others(self) -> tuple[Self, Floats, Floats]:
        """A sample of the draws, and the means and stretches of other populations that fit."""
        random = np.random.default_rng(0)
        means, stretches = self.learned.population.replicates(random, _REPLICATES)
        means += random.standard_normal((_REPLICATES, self.unsure.shape[1])) @ self.unsure.T
        return self.sample(_REPLICATED_DRAWS), means, stretches

    def replicated(self, measure: Measure) -> tuple[Floats, Floats]:
        """For the sample: as it is, and in each of the `others`."""
        (sample, means, stretches), coding = self.others(), self.learned.coding
        apart = sample.coefficients - self.learned.population.mean
        others = [
            measure(coding.worths(mean + apart @ stretch.T), sample.weight)
            for mean, stretch in zip(means, stretches, strict=True)
        ]
        return sample.measured(measure), np.array(others)

    def estimate(self, measure: Measure, level: float) -> Estimate:
        reach, value = deviations_for(level), self.measured(measure)
        margin = reach * self.replicated(measure)[1].std(axis=0)
        return Estimate(value, value - margin, value + margin)

    def estimate_shares(self, measure: Measure, level: float) -> Estimate:
        """Of figures from 0 to 1, whose intervals are symmetric in the log odds."""
        odds = self.estimate(lambda *own: logit(measure(*own).clip(_TINY, 1.0 - _TINY)), level)
        return Estimate(*map(expit, odds))


def posteriors(
    learned: PartWorths, users: Integers, draws: int
) -> Iterator[tuple[slice, Floats, Floats]]:
    """Runs of `users`, few enough for `draws` of each, with their coefficients' means and roots."""
    worths, size = learned.coding.table.shape
    step = 1 + _NUMBERS_AT_ONCE // (worths * max(draws, 4 * size))
    for begin in range(0, len(users), step):
        run = slice(begin, begin + step)
        yield run, *learned.people(users[run])


@dataclass(frozen=True)
class Panel:
    """The respondents. Their posteriors keep what a Gaussian population would smooth away."""

    learned: PartWorths
    draws: Floats  # (people, draws, coefficients), in mirrored pairs
    weight: Floats  # (people,) summing to one
    features: Floats  # (people, features), those that the fit had
    doubt: Floats  # the average covariance of a person's posterior

    @classmethod
    def of(cls, learned: PartWorths, users: Integers, weight: Floats, features: Floats) -> Self:
        size, pairs = len(learned.population.mean), max(1, _DRAWS // 2 // len(users))
        normals, weight = even_normals(_DRAWS, size)[: _DRAWS // 2], weight / weight.sum()
        draws, doubt = np.empty((len(users), 2 * pairs, size)), np.zeros((size, size))
        turn = np.arange(len(users) * pairs).reshape(-1, pairs) % len(normals)
        for run, means, roots in posteriors(learned, users, 2 * pairs):
            away = normals[turn[run]] @ roots.mT
            draws[run] = means[:, None] + np.concatenate([away, -away], axis=1)
            doubt += np.tensordot(weight[run], roots @ roots.mT, 1)
        # For an idle attribute, that would be mostly the doubt of the mean, which all share.
        root, is_idle = learned.population.root, learned.population.is_idle
        doubt[is_idle], doubt[:, is_idle] = 0.0, 0.0
        doubt += np.diag(is_idle * np.square(root).sum(axis=1))
        return cls(learned, draws, weight, features, doubt)

    def _crowd(self, draws: Floats, weight: Floats, unsure: Floats) -> Crowd:
        each = np.repeat(weight / weight.sum() / draws.shape[1], draws.shape[1])
        return Crowd(self.learned, draws.reshape(len(each), -1), each, unsure)

    def crowd(self) -> Crowd:
        return self._crowd(self.draws, self.weight, self.doubt[:, :0])

    @cached_property
    def _reliability(self) -> tuple[Floats, Floats, Floats]:
        """Axes along which people of like features have variance one; the part of it that their
        answers reveal; and each person's posterior mean along them, less what features predict."""
        root, means = np.sqrt(self.weight)[:, None], self.draws.mean(axis=1)
        design = np.column_stack([np.ones(len(means)), self.features])
        own = means - design @ np.linalg.lstsq(root * design, root * means)[0]
        revealed = (own.T * self.weight) @ own
        whole = np.linalg.cholesky(revealed + self.doubt)
        part, turn = np.linalg.eigh(np.linalg.solve(whole, np.linalg.solve(whole, revealed).T))
        return whole @ turn, part.clip(0.0, 1.0), np.linalg.solve(whole @ turn, own.T).T

    def segment(self, members: Flags) -> Crowd:
        """The fit drew these people towards everyone's mean, which would hide how they differ.

        Were the segment's mean δ away, a share r of that would show in its people's means. So δ is
        estimated from those, and everyone is moved by the (1 - r) δ that did not show.
        """
        (axes, shown, own), weight = self._reliability, self.weight[members]
        people = weight.sum() ** 2 / (weight @ weight)
        unseen = np.square(np.linalg.inv(axes) * self.learned.population.unseen).sum(axis=1)
        variance = 1.0 / (people * shown + 1.0 / (_SEGMENT_VARIANCE + unseen))
        away = variance * people * (weight @ own[members]) / weight.sum()
        unsure = axes * np.sqrt(variance * self.weight[~members].sum())
        return self._crowd(self.draws[members] + axes @ ((1.0 - shown) * away), weight, unsure)
