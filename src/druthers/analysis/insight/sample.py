"""Draws of the respondents' utilities, from which an average over people gets its error.

A fit draws each person towards everyone's mean, so the posterior means of a group understate how it
differs, and their spread understates the error of an average. Each person is therefore given a
pseudo-value: their posterior mean of the figure, plus what their answers would do to everyone's
through the population's mean. To first order, the weighted average of pseudo-values is
unbiased for any group, and they are independent, so the usual errors of a survey apply.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit, logit, stdtrit

from druthers.analysis.insight.crowd import Estimate
from druthers.analysis.insight.offers import new_people
from druthers.analysis.insight.respondents import Respondents, prior_of
from druthers.analysis.insight.tastes import Tastes
from druthers.core.arrays import Floats, Integers, Singles, blocks
from druthers.core.linalg import squares
from druthers.core.posterior import Posterior
from druthers.ep import Prior
from druthers.ep.posterior import side_by_side

_DRAWS, _USUAL_EACH, _NUMBERS, _LEAST_EACH = 2**16, (32, 512), 2**23, 4
_AT_ONCE = 2**21  # numbers in a working array
_VAGUE = 4.0  # the prior variance of an item's mean, for what no answer bears on
_MOST_AXES = 40  # along which the covariance is unsure; the cost grows with their square
_TINY = 1e-6


def from_zero(utilities: np.ndarray, anchored: bool) -> np.ndarray:
    """Along the last axis: less the anchor, which is first and is dropped; or less the average."""
    if anchored:
        return np.asarray(utilities[..., 1:] - utilities[..., :1])
    return np.asarray(utilities - utilities.mean(axis=-1, keepdims=True))


def effective(weight: Floats) -> float:
    """Kish's: how many people of equal weight would be as precise."""
    return float(weight.sum() ** 2 / (weight @ weight))


def root_of_mean(values: Floats, weight: Floats) -> Floats:
    """(figures, people): a root of the covariance of the weighted mean of independent lines.

    Each residual is scaled up by its own pull on that mean, which matters where a few people have
    much of the weight.
    """
    share = weight / weight.sum()
    return np.asarray((values - share @ values).T * share / np.sqrt((1.0 - share).clip(_TINY)))


class Average(NamedTuple):
    value: Floats
    root: Floats  # (figures, k), of the covariance of its error
    freedom: float = np.inf

    def interval(self, level: float, is_share: bool) -> Estimate:
        """That of a share from 0 to 1 is symmetric in the log odds."""
        margin = stdtrit(self.freedom, (1.0 + level) / 2) * np.sqrt(squares(self.root))
        if not is_share:
            return Estimate(self.value, self.value - margin, self.value + margin)
        inside = self.value.clip(_TINY, 1.0 - _TINY)
        margin = margin / (inside * (1.0 - inside))
        low, high = expit(logit(inside) - margin), expit(logit(inside) + margin)
        return Estimate(self.value, np.minimum(low, self.value), np.maximum(high, self.value))


class Pulls(NamedTuple):
    """(people, figures): the parts of each person's pseudo-value."""

    means: Floats  # of their own posterior
    through_mean: Floats
    through_covariance: Floats


def _slopes(utilities: Singles, figures: np.ndarray, share: Floats) -> Floats:
    """(items, figures): how the figures follow the utilities, among each person's own draws."""
    items = utilities.shape[2]
    gram, cross = np.zeros((items, items)), np.zeros((items, figures.shape[2]))
    for run in blocks(len(share), utilities[0].size, _AT_ONCE):
        apart = utilities[run] - utilities[run].mean(axis=1, keepdims=True)
        root = np.sqrt(share[run, None, None]).astype(np.float32)
        weighted = np.multiply(apart, root, out=apart).reshape(-1, items)
        gram += weighted.T @ weighted
        cross += weighted.T @ np.multiply(figures[run], root, dtype=np.float32).reshape(
            len(weighted), -1
        )
    ridge = 1e-4 * np.trace(gram) / items + 1e-30  # centred utilities lack one direction
    return np.asarray(np.linalg.solve(gram + ridge * np.eye(items), cross), np.float64)


@dataclass(frozen=True)
class Strangers:
    """New people from the population, where the respondents cannot be had. Only the doubt about the
    population's mean reaches an average's error."""

    utilities: Singles  # (1, draws, items), from their zero
    mean_root: Floats

    @classmethod
    def of(cls, posterior: Posterior, anchored: bool, seed: int) -> Self:
        unit = posterior.likelihood.probit_unit
        draws = np.concatenate([*new_people(posterior, np.arange(posterior.items), 0.0, seed)])
        root = from_zero(posterior.population.mean_root.T, anchored).T
        return cls(from_zero(draws / np.float32(unit), anchored)[None], root / unit)

    @property
    def weight(self) -> Floats:
        return np.ones(1)

    def average(self, figures: np.ndarray) -> Average:
        moved = _slopes(self.utilities, figures, self.weight).T @ self.mean_root
        return Average(figures[0].mean(axis=0, dtype=np.float64), moved)


@dataclass(frozen=True)
class Sample:
    """The respondents. Their features play no part, so no difference is the prior's."""

    utilities: Singles  # (people, draws, items), from their zero
    weight: Floats  # (people,)
    hidden: Floats  # (people, items): the part of each one's pull on the mean that does not show

    @classmethod
    def of(cls, respondents: Respondents, tastes: Tastes, anchored: bool, seed: int) -> Self:
        """Every one of `respondents` has an answer."""
        prior, weight, random = prior_of(tastes), respondents.weight, np.random.default_rng(seed)
        people, items, share = len(weight), len(tastes.mean), weight / weight.sum()
        count = min(int(np.clip(_DRAWS // people, *_USUAL_EACH)), _NUMBERS // (people * items))
        count, covariance = 2 * (max(count, _LEAST_EACH) // 2), prior.covariance()

        utilities = np.empty((people, count, items - anchored), np.float32)
        slope, information = np.zeros((people, items)), np.zeros((items, items))
        most = int(np.diff(respondents.shard.rows.slot_start).max())
        for run in blocks(people, count * items + most**2, _AT_ONCE):
            own = respondents.take(np.arange(people)[run])
            summary = own.posteriors(tastes, with_blocks=True).summary
            seen, on_seen, curvature, is_real = side_by_side(own.shard, summary)
            slope[run][np.nonzero(is_real)[0], seen[is_real]] = on_seen[is_real]
            pairs = seen[:, :, None] * items + seen[:, None]
            weighted = share[run, None, None] * curvature
            information += np.bincount(pairs.ravel(), weighted.ravel(), items**2).reshape(items, -1)
            between = covariance.ravel()[pairs]
            away = _posterior_noise(prior, seen, curvature, between, count // 2, random)
            apart = (slope[run] @ covariance)[:, None] + np.concatenate([away, -away], axis=1)
            utilities[run] = from_zero(prior.mean + apart, anchored)

        # With g and G a person's slope and curvature, their answers move the mean by Ḡ⁻¹g, of which
        # Σg shows in their own posterior.
        pull = np.linalg.inv(information + np.eye(items) / (_VAGUE * effective(weight)))
        hidden = (slope - share @ slope) @ (pull - covariance)
        return cls(utilities, weight, from_zero(hidden, anchored))

    def _pseudo_values(
        self, figures: np.ndarray, members: Integers | slice = slice(None)
    ) -> tuple[Floats, Floats]:
        """The members' posterior means, and what to add."""
        figures, weight = figures[members], self.weight[members]
        slopes = _slopes(self.utilities[members], figures, weight / weight.sum())
        return figures.mean(axis=1, dtype=np.float64), self.hidden[members] @ slopes

    def pulls(self, figures: np.ndarray) -> Pulls:
        """For `figures` (people, draws, figures)."""
        return Pulls(*self._pseudo_values(figures), self._through_covariance(figures))

    def average(self, figures: np.ndarray | Pulls) -> Average:
        """Over everyone."""
        pulls = figures if isinstance(figures, Pulls) else self.pulls(figures)
        root = root_of_mean(np.sum(pulls, axis=0), self.weight)
        return Average(np.average(pulls.means, 0, self.weight), root, _freedom(self.weight))

    def averages(
        self, figures: np.ndarray, pulls: Pulls, groups: list[Integers], is_share: bool
    ) -> list[Average]:
        """A share is corrected in the log odds, which keeps it between 0 and 1."""
        found, shared = [], root_of_mean(pulls.through_covariance, self.weight)
        for members in groups:
            (means, more), weight = self._pseudo_values(figures, members), self.weight[members]
            value, change = np.average(means, 0, weight), np.average(more, 0, weight)
            if is_share:
                inside = value.clip(_TINY, 1.0 - _TINY)
                change = expit(logit(inside) + change / (inside * (1.0 - inside))) - inside
            own = root_of_mean(means + more, weight) * (1.0 if len(members) > 1 else np.nan)
            found.append(Average(value + change, np.hstack([own, shared]), _freedom(weight)))
        return found

    @cached_property
    def _whitened(self) -> tuple[Singles, Floats, Floats]:
        """On axes along which people vary by one: the draws (people × draws, axes), each person's
        mean, and the part of each axis's variance that the answers reveal."""
        share, (_, draws, items) = self.weight / self.weight.sum(), self.utilities.shape
        means = self.utilities.mean(axis=1, dtype=np.float64)
        apart = (self.utilities - (share @ means).astype(np.float32)).reshape(-1, items)
        weighted = apart.T * (share / draws).astype(np.float32).repeat(draws)
        variances, axes = np.linalg.eigh((weighted @ apart).astype(np.float64))
        kept = np.flatnonzero(variances > 1e-5 * variances[-1])[-_MOST_AXES:]
        axes = axes[:, kept] / np.sqrt(variances[kept])
        own = (means - share @ means) @ axes
        revealed, turn = np.linalg.eigh((own.T * share) @ own)
        return apart @ (axes @ turn).astype(np.float32), own @ turn, revealed.clip(0.0)

    def _through_covariance(self, figures: np.ndarray) -> Floats:
        """(people, figures): each one's pull on everyone's figures, since Σ was learned too.

        With a their whitened mean and r the parts revealed, they move its entry ij by aᵢaⱼ / rᵢrⱼ.
        That moves the figures by half their posterior covariance with xᵢxⱼ.
        """
        (draws, means, revealed), count = self._whitened, figures.shape[1]
        share = (self.weight / self.weight.sum() / count).astype(np.float32)[:, None, None]
        a, b = np.triu_indices(len(revealed))
        moved = np.zeros((len(a), figures.shape[2]))
        for run in blocks(len(means), 8 * count * len(a), _AT_ONCE):
            own, axes = figures[run].astype(np.float32), draws.reshape(len(means), count, -1)[run]
            own = share[run] * (own - own.mean(axis=1, keepdims=True))
            axes = axes.reshape(-1, len(revealed)).T.copy()
            moved += (axes[a] * axes[b]) @ own.reshape(axes.shape[1], -1)
        information = revealed[a] * revealed[b] + 1.0 / effective(self.weight)
        moved *= (np.where(a == b, 0.5, 1.0) / information)[:, None]
        return np.vstack(
            [
                (means[run, a] * means[run, b]) @ moved
                for run in blocks(len(means), len(a), _AT_ONCE)
            ]
        )


def _freedom(weight: Floats) -> float:
    return max(effective(weight) - 1.0, 1.0)


def _posterior_noise(
    prior: Prior,
    seen: Integers,
    curvature: Floats,
    between: Floats,
    count: int,
    random: np.random.Generator,
) -> Floats:
    """(people, count, items) with the covariance Σ - ΣGΣ, at a cost that is linear in the items.

    That is z - Σ(Gz + e), for z from the prior and e ~ N(0, G - GΣG).
    """
    people, (items, rank) = len(seen), prior.loadings.shape
    draws = random.standard_normal((people, count, rank)) @ prior.loadings.T
    draws += np.sqrt(prior.residual) * random.standard_normal((people, count, items))
    values, vectors = np.linalg.eigh(curvature - curvature @ between @ curvature)
    root = vectors * np.sqrt(values.clip(0.0))[:, None]
    pull = np.take_along_axis(draws, seen[:, None], axis=2) @ curvature
    pull += random.standard_normal(pull.shape) @ root.mT
    pull *= np.asarray(curvature.any(axis=1))[:, None]  # none in the padding
    draws -= (pull @ prior.loadings[seen]) @ prior.loadings.T
    for place in range(seen.shape[1]):
        own = seen[:, place]
        draws[np.arange(people), :, own] -= prior.residual[own, None] * pull[:, :, place]
    return draws
