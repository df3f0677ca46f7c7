"""One person's scores for a few items, without the work of ranking them all."""

import numpy as np

from druthers.analysis.insight.scales import deviations_for
from druthers.core.arrays import Floats, Integers
from druthers.core.posterior import Posterior

_OPPONENTS = 64  # at most, at even quantiles of the person's utilities


def listed_scores(
    posterior: Posterior, user: int, items: Integers, field: Integers, means: Floats, level: float
) -> Floats:
    """(3, items) shares: the score against the `field`, and the two ends of its interval.

    An end is the score, given that the item's lead over the field's mean is at that quantile.
    """
    size, count, found = len(field), min(len(field), _OPPONENTS), []
    opponents = field[np.argsort(means[field])[(2 * np.arange(count) + 1) * size // (2 * count)]]
    steps = deviations_for(level) * np.array([0.0, -1.0, 1.0])[:, None, None]
    for some in np.split(items, range(_OPPONENTS, len(items), _OPPONENTS)):
        mean, covariance = posterior.utilities(user, np.append(opponents, some))
        variance, with_mean = covariance.diagonal(), covariance[:, :count].mean(axis=1)
        of_leads = variance - 2.0 * with_mean + with_mean[:count].mean()
        apart = variance[count:, None] + variance[:count] - 2.0 * covariance[count:, :count]
        # How far each difference moves with one deviation of the item's lead.
        own = of_leads[count:, None].clip(1e-12)
        moved = (apart + own - of_leads[:count]) / (2.0 * np.sqrt(own))
        gap, left = (
            mean[count:, None] - mean[:count] + steps * moved,
            apart - (steps != 0) * moved**2,
        )
        found.append(posterior.likelihood.exceeds(gap, left.clip(0.0)).mean(axis=2))
    score, low, high = ((size * np.hstack(found) - 0.5) / max(size - 1, 1)).clip(0.0, 1.0)
    return np.array([score, np.minimum(low, score), np.maximum(high, score)])
