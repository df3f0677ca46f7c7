"""Whether people fall into distinct kinds, or only vary by degrees.

People's posterior means cannot settle this. With few answers they bunch up, one bunch for each
pattern of answers, even in a Gaussian population. So they only propose mixtures, and each proposal
is judged by the evidence of the answers themselves, with EP run afresh under each of its parts.

Careless people are no kind. Every mixture has a class for them, and they are in no segment.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import logsumexp, ndtri, softmax
from scipy.stats import qmc

from druthers.analysis.insight.mixture import Mixture, deconvolve, weighed
from druthers.analysis.insight.raters import Accounts
from druthers.analysis.insight.respondents import Posteriors
from druthers.analysis.insight.tastes import Tastes
from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import squares
from druthers.core.normals import even_normals

MOST_ASKED = 12
_MOST_SEGMENTS, _MOST_AXES = 6, 5
_MOST_LEANINGS, _LEAST_LEANING = 3, 0.05  # items named, and the gap in score that is worth it
_LEAST_AXIS = 0.03  # of the first axis's variance
_LEAST_SHARE, _LEAST_PEOPLE = 0.03, 5
# With fewer, the axes echo the very answers that judge them, and any population seems to split.
_LEAST_PEOPLE_AN_ITEM = 20
_LEAST_SEPARATION = 2.1  # nearer parts describe one skewed population
_PRICED_AS = 400  # people, at least: among few, a part gains as much by chance as among so many
# The search uses a sample of at most this many people, and rows if that leaves enough people.
_SAMPLED_PEOPLE, _SAMPLED_ROWS, _ENOUGH_PEOPLE = 1500, 30_000, 200
# One Gaussian is learned again from at least so many people, and kept if it gains so many nats.
_ROUNDS, _FEWEST_RELEARNED, _RELEARNED_GAIN = 2, 20, 3.0
_NARROW, _WIDER, _DRAWS = 0.05, 1.2, 16  # for importance sampling
_DRAWN_PEOPLE = 2048


class Segments(NamedTuple):
    """Largest first."""

    membership: Floats  # (users, segments), a line sums to one, or to zero for the careless
    tastes: list[Tastes]


class Segmenter:
    """Mixtures are proposed and judged on one sample of people, and then everyone is placed."""

    def __init__(
        self, posteriors: Posteriors, accounts: Accounts, of_profiles: bool, seed: int
    ) -> None:
        self._accounts, self._tastes, self._seed = accounts, posteriors.tastes, seed
        self._everyone = everyone = posteriors.respondents
        chosen = np.random.default_rng(seed).permutation(np.flatnonzero(everyone.weight))
        met = everyone.shard.rows.slot_item
        # Profiles seldom recur, but everyone meets their attributes.
        people_an_item = len(chosen) if of_profiles else len(met) / len(np.unique(met))
        self.can_be_judged = people_an_item >= _LEAST_PEOPLE_AN_ITEM
        rows = np.cumsum(np.diff(everyone.shard.rows.row_start)[chosen])
        size = np.clip(np.searchsorted(rows, _SAMPLED_ROWS), _ENOUGH_PEOPLE, _SAMPLED_PEOPLE)
        self._chosen = np.sort(chosen[:size])
        self._sample = everyone.take(self._chosen).posteriors(self._tastes)
        odds = accounts.careless - accounts.decided.summary.log_evidence[:, None]
        self._careless = odds[self._chosen] + self._sample.summary.log_evidence[:, None]
        # Uneven weights make the sample worth fewer people.
        weight, lengths = everyone.weight[self._chosen], np.square(self._tastes.axes).sum(axis=0)
        self._weight = weight * weight.sum() / np.square(weight).sum()
        self._axes = min(int(np.count_nonzero(lengths >= _LEAST_AXIS * lengths[:1])), _MOST_AXES)
        # One more part has a share and a distance, at BIC's price. The covariance that it replaces
        # had all but told its direction, which costs only a nat for each further axis.
        self._cost = float(np.log(max(self._weight.sum(), _PRICED_AS))) + self._axes - 1
        self._mixture, self._log_likelihood = cache(self._propose), cache(self._judge)
        self.exactly = cache(self._placed)

    @cached_property
    def supported(self) -> int:
        """As many as the criterion allows, if they are distinct."""
        can_split = self._axes and len(self._chosen) >= 2 * _LEAST_PEOPLE
        return self._best() if can_split and self.can_be_judged else 1

    @cached_property
    def flags(self) -> pd.DataFrame:
        """random,one_sided for each user, beside the kinds that are `supported`."""
        if self.supported > 1 and (mixture := self._mixture(self.supported)):
            return self._accounts.flags(mixture.parts(self._tastes), mixture.shares)
        return self._accounts.flags([self._one_kind.tastes], np.ones(1))

    def fit(self, parts: int) -> tuple[float, float]:
        """The log likelihood of the sample's answers, and the criterion."""
        value = self._log_likelihood(parts)
        if parts == 1 and self._axes:
            value = max(value, self._of_one_gaussian)
        return value, 2.0 * (self._cost * (parts - 1) - value)

    def _total(self, evidence: Floats) -> float:
        """The sample's log likelihood, if the attentive have this."""
        return weighed(evidence, self._careless, self._weight)[1]

    def _deconvolved(self, sample: Posteriors, parts: int) -> Mixture:
        careless = self._careless - sample.summary.log_evidence[:, None]
        places = sample.factor_scores(self._axes)
        return deconvolve(*places, careless, self._weight, parts, self._seed)

    @cached_property
    def _one_kind(self) -> Posteriors:
        """The fit took careless people for a faint taste, so it is learned again without them."""
        found = self._sample
        for _ in range(_ROUNDS if self._axes and len(self._chosen) >= _FEWEST_RELEARNED else 0):
            found = found.respondents.posteriors(self._deconvolved(found, 1).parts(found.tastes)[0])
        now, before = (self._total(own.summary.log_evidence) for own in (found, self._sample))
        return found if now > before + _RELEARNED_GAIN else self._sample

    def _propose(self, parts: int) -> Mixture | None:
        if not self._axes or len(self._chosen) < parts * _LEAST_PEOPLE:
            return None
        mixture = self._deconvolved(self._sample, parts)
        return mixture if len(mixture.shares) == parts else None

    def _judge(self, parts: int) -> float:
        if parts == 1:
            return self._total(self._one_kind.summary.log_evidence)
        if (mixture := self._mixture(parts)) is None:
            return -np.inf
        kinds = mixture.parts(self._tastes)
        return self._total(self._sample.respondents.evidence(kinds, mixture.shares))

    @cached_property
    def _of_one_gaussian(self) -> float:
        return self._total(_gaussian_evidence(self._one_kind, self._axes, self._seed))

    def _best(self) -> int:
        least = max(_LEAST_SHARE, _LEAST_PEOPLE / len(self._chosen))
        best, record, misses = 1, self._log_likelihood(1), 0
        for parts in range(2, _MOST_SEGMENTS + 1):
            mixture, misses = self._mixture(parts), misses + 1
            if (
                mixture
                and mixture.shares.min() >= least
                and mixture.separation >= _LEAST_SEPARATION
            ):
                value = self._log_likelihood(parts) - self._cost * (parts - 1)
                if value > record:
                    best, record, misses = parts, value, 0
            if misses == (2 if best > 1 else 3):
                break
        return best if best > 1 and record > self._of_one_gaussian else 1

    def _placed(self, count: int) -> Segments | None:
        """None if people do not divide into so many."""
        everyone, flagged = self._everyone, self.flags.any(axis=1).to_numpy()
        flagged = flagged & everyone.weight[~flagged].any()  # if that is everyone, they all stay
        attentive, weight = np.where(flagged, 0.0, 1.0)[:, None], everyone.weight * ~flagged
        if count == 1:
            if attentive.all():
                return Segments(attentive, [self._tastes])
            everyones = everyone.posteriors(self._one_kind.tastes)
            return Segments(attentive, [everyones.centred_on(weight)])
        if (mixture := self._mixture(count)) is None:
            return None
        parts = [everyone.posteriors(own) for own in mixture.parts(self._tastes)]
        evidence = np.column_stack([own.summary.log_evidence for own in parts])
        shares = mixture.shares
        for _ in range(20):
            membership = softmax(evidence + np.log(shares), axis=1)
            shares = weight @ membership / weight.sum() + 1e-12
        order = np.argsort(-shares)
        found = [parts[part].centred_on(weight * membership[:, part]) for part in order]
        return Segments(attentive * membership[:, order], found)


def drawn_coefficients(tastes: Tastes, coded: Floats) -> Floats:
    """(draws, coefficients) of people with these tastes for the `coded` profiles."""
    design = np.column_stack([coded, np.ones(len(coded))])
    utilities = tastes.unit * np.column_stack([tastes.mean, tastes.axes])
    mean, root = np.hsplit(np.linalg.lstsq(design, utilities)[0][:-1], [1])
    return np.asarray(mean.T + even_normals(_DRAWN_PEOPLE, root.shape[1]) @ root.T)


def leanings(scores: Floats, shares: Floats) -> tuple[list[Integers], list[Integers]]:
    """For each line of `scores` (segments, items or levels): those furthest above everyone
    else's, and those furthest below."""
    others = (shares @ scores - shares[:, None] * scores) / (1.0 - shares[:, None] + 1e-12)

    def furthest(gaps: Floats) -> list[Integers]:
        order = np.argsort(-gaps, axis=1, kind="stable")[:, :_MOST_LEANINGS]
        return [own[gap[own] >= _LEAST_LEANING] for own, gap in zip(order, gaps, strict=True)]

    return furthest(scores - others), furthest(others - scores)


def _gaussian_evidence(posteriors: Posteriors, axes: int, seed: int) -> Floats:
    """Each person's evidence under the one Gaussian, by importance sampling on the first axes.

    EP understates the evidence of a wide prior, so a mixture of narrow parts would gain from that
    alone. Here the Gaussian is itself a mixture of narrow parts, about centres ~ N(0, wide I).
    """
    respondents, tastes = posteriors.respondents, posteriors.tastes
    (mean, covariance), wide = posteriors.factor_scores(axes), 1.0 - _NARROW
    identity, random = np.eye(mean.shape[1]), np.random.default_rng(seed)
    root = np.linalg.cholesky(_WIDER * wide * (_NARROW * identity + wide * covariance))
    narrow = tastes.narrowed(_NARROW * identity)
    # Evenly spread draws, shifted at random for each person so that their errors cancel.
    shifts = random.random(mean.shape)
    weights = []
    for point in qmc.Sobol(len(identity), scramble=False).random(_DRAWS):
        noise = ndtri((point + shifts) % 1.0)
        centres = wide * mean + np.einsum("nab,nb->na", root, noise)
        evidence = respondents.posteriors(narrow, centres / np.sqrt(_NARROW)).summary.log_evidence
        weights.append(evidence + 0.5 * (squares(noise) - squares(centres) / wide))
    volume = np.linalg.slogdet(root / np.sqrt(wide))[1]
    return np.asarray(logsumexp(weights, axis=0) + volume - np.log(_DRAWS))
