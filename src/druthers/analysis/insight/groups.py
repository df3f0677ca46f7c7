"""The tastes of known groups of people, each shrunk toward the population's."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from druthers.analysis.insight.respondents import Posteriors
from druthers.analysis.insight.tastes import Tastes
from druthers.core.arrays import Floats, Integers
from druthers.core.linalg import squares, with_eigenvalues_above

# How much groups may differ, as a share of how much people do.
_SHARES = np.geomspace(0.005, 4.0, 13)
_LEAST_WITHIN = 0.05
_SHUFFLES = 19
_STEP_ERROR = 0.1  # of a shift, since the likelihood is quadratic only near the population


class _Shifts(NamedTuple):
    """For each group, away from the population."""

    place: Floats  # (groups, axes)
    mean: Floats  # (groups, items)
    variance: Floats
    log_bayes_factor: float  # over no shifts at all


def group_tastes(posteriors: Posteriors, group: Integers) -> list[tuple[Tastes, Floats]]:
    """For each group from 0 up: its tastes, and the posterior deviation (items,) of their mean.

    People in group -1 are in none.
    """
    tastes = posteriors.tastes
    weights = [posteriors.respondents.weight * (group == own) for own in range(group.max() + 1)]
    place, shifts, variances, _ = _shifts(posteriors, weights, weights)
    variances += squares(tastes.mean_root) + np.square(_STEP_ERROR * shifts)

    sizes = np.sum(weights, axis=1)
    between = (place.T * sizes) @ place / sizes.sum()
    within = tastes.narrowed(with_eigenvalues_above(np.eye(len(between)) - between, _LEAST_WITHIN))
    return [
        (replace(within, mean=tastes.mean + shift), np.sqrt(own))
        for shift, own in zip(shifts, variances, strict=True)
    ]


def evidence_of_groups(posteriors: Posteriors, group: Integers, seed: int) -> float:
    """The log Bayes factor that they differ, less any that shuffled groups get on average.

    They get some where the model misses a part of people's tastes. A useless feature then
    reaches a factor of 20 only by beating every shuffle, which it does once in 20 times.
    """
    if (evidence := _between(posteriors, group)) <= 0.0:
        return evidence
    random, shuffled, by_chance = np.random.default_rng(seed), group.copy(), []
    for _ in range(_SHUFFLES):
        shuffled[group >= 0] = random.permutation(group[group >= 0])
        by_chance.append(_between(posteriors, shuffled))
    return evidence - float(np.clip(logsumexp(by_chance) - np.log(_SHUFFLES), 0.0, evidence))


def _between(posteriors: Posteriors, group: Integers) -> float:
    """Each group is set against all earlier ones, so a shift that they share does not count.

    Survey weights add no answers, and are not used.
    """
    contrasts = []
    for own in range(1, group.max() + 1):
        these, earlier = group == own, (group >= 0) & (group < own)
        gap = these / these.sum() - earlier / earlier.sum()
        contrasts.append(np.sqrt(2.0) * gap / (gap @ gap))  # as unsure beforehand as one shift
    return (
        _shifts(posteriors, contrasts, np.square(contrasts)).log_bayes_factor if contrasts else 0.0
    )


def _shifts(
    posteriors: Posteriors, of_g: Iterable[Floats], of_curvature: Iterable[Floats]
) -> _Shifts:
    """A shift has the log likelihood g'δ - δ'Gδ / 2, with g and G summed over people by these
    weights. It is found first along the axes, then for each item alone."""
    tastes, summary, axes = posteriors.tastes, posteriors.summary, posteriors.tastes.axes
    slope = np.array([posteriors.by_item(weight) @ summary.slope for weight in of_g])
    columns = np.column_stack([summary.curvature, posteriors.curved_axes])
    sums = np.array([posteriors.by_item(weight) @ columns for weight in of_curvature])
    curvature, curved = sums[..., 0], sums[..., 1:]

    # A shift that is each item's own has a part along the axes too, which matters for weak ones.
    lengths = np.square(axes).sum(axis=0)
    spill = tastes.residual @ np.square(axes) / lengths**2
    precision, axis_slope = axes.T @ curved, slope @ axes

    def posterior(variance: Floats) -> tuple[float, Floats, Floats]:
        covariance = np.linalg.inv(precision + np.diag(1.0 / variance))
        place = np.einsum("gab,gb->ga", covariance, axis_slope)
        volume = np.linalg.slogdet(covariance / variance)[1].sum()
        return 0.5 * (np.vdot(place, axis_slope) + volume), place, covariance

    priors = (shared + own * spill for shared, own in product(_SHARES[::2], repeat=2))
    evidences, *moments = map(np.array, zip(*map(posterior, priors), strict=True))
    place, covariance = _averaged(evidences, *moments)

    deviation = np.sqrt(tastes.residual)
    left_over = slope - np.einsum("gia,ga->gi", curved, place)
    own, unsure, more = _shrunk(deviation * left_over, tastes.residual * curvature.clip(0.0))
    variance = np.einsum("gia,ia->gi", axes @ covariance, axes) + tastes.residual * unsure
    evidence = sum(logsumexp(each) - np.log(len(each)) for each in (evidences, more))
    return _Shifts(place, place @ axes.T + deviation * own, variance, float(evidence))


def _averaged(log_evidence: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The moments of a mixture of posteriors, one for each prior."""
    chance = softmax(log_evidence)
    mean = np.tensordot(chance, means, 1)
    spread = np.einsum("p,pga,pgb->gab", chance, means - mean, means - mean)
    return mean, np.tensordot(chance, covariances, 1) + spread


def _shrunk(slope: Floats, curvature: Floats) -> tuple[Floats, Floats, Floats]:
    """Posterior means and variances of independent shifts; and each prior's log evidence."""

    def log_evidence(share: float) -> float:
        gain = slope**2 / (curvature + 1.0 / share) - np.log1p(share * curvature)
        return float(0.5 * gain.sum())

    evidences = np.array([log_evidence(share) for share in _SHARES])
    mean, square = np.zeros_like(slope), np.zeros_like(slope)
    for chance, share in zip(softmax(evidences), _SHARES, strict=True):
        variance = 1.0 / (curvature + 1.0 / share)
        mean += chance * variance * slope
        square += chance * (variance + np.square(variance * slope))
    return mean, square - mean**2, evidences
