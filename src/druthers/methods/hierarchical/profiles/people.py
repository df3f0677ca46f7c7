"""EP for some people, given the population's coefficients."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.coding import Coding
from druthers.core.likelihoods import Likelihood
from druthers.core.profiles import Profiles
from druthers.ep import Effort, Prior, Shard, Summary, solve

#: A person's own liking for one profile, beyond its attributes. The engine needs some.
RESIDUAL = 1e-3
_THRESHOLD_VARIANCE = 4.0  # between tied groups of profiles; about that of a utility


class Gaussian(NamedTuple):
    """β = mean + loadings @ u, with u ~ N(centres[user], I)."""

    mean: Floats
    loadings: Floats
    centres: Floats  # (users, coefficients)


@dataclass(frozen=True)
class CodedShard:
    """A shard in which every slot is an item of its own, so no array spans all the profiles."""

    shard: Shard
    design: Floats  # X, (slots, coefficients)

    @classmethod
    def of(cls, shard: Shard, profiles: Profiles, coding: Coding) -> Self:
        """The result shares its sites with `shard`."""
        item = shard.rows.slot_item
        rows = shard.rows._replace(slot_item=np.arange(len(item), dtype=np.int32))
        return cls(replace(shard, rows=rows), coding.weights(profiles.take(item)) @ coding.table)

    def solve(
        self, prior: Gaussian, likelihood: Likelihood, effort: Effort
    ) -> tuple[Floats, Summary]:
        """F, and the summary with `curved_loadings` as wide as F."""
        loadings = self.design @ prior.loadings
        own = Prior(
            self.design @ prior.mean,
            loadings,
            np.full(len(loadings), RESIDUAL),
            factor_mean=prior.centres[self.shard.users],
            threshold_variance=_THRESHOLD_VARIANCE,
        )
        summary = solve(
            own, self.shard, likelihood, effort, cavities=likelihood.thresholds.size > 0
        )
        curved = summary.curved_loadings[:, : loadings.shape[1]]
        return loadings, summary._replace(curved_loadings=curved)

    def by_user(self, of_slots: Floats) -> Floats:
        """Each user's sum of these lines."""
        start = self.shard.rows.slot_start
        answered, sums = np.diff(start) > 0, np.zeros((len(start) - 1, of_slots.shape[1]))
        if answered.any():
            sums[answered] = np.add.reduceat(of_slots, start[:-1][answered])
        return sums
