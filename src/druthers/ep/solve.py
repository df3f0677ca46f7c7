"""The one way in to EP: a prior, some people's answers and a likelihood give a `Summary`.

Kernels are imported when they are first called, since importing Numba takes most of a second.
"""

from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from druthers.core.arrays import NO_MATRIX, NOTHING, Floats, Integers, starts
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Population
from druthers.ep.compiled import layout
from druthers.ep.compiled.layout import Summary, pad
from druthers.ep.shards import Shard


class Effort(NamedTuple):
    """A user's sweeps stop after so many, or once no site moves by more than the tolerance."""

    sweeps: int
    tolerance: float


#: Enough for one person's posterior, from flat sites.
CONVERGE = Effort(sweeps=100, tolerance=1e-4)
#: Summarises the sites as they are.
READ_ONLY = Effort(sweeps=0, tolerance=0.0)


class Setting(NamedTuple):
    """What surrounds each answer besides the person's utilities. An empty array adds nothing."""

    offset: Floats = NOTHING  # (rows,) added to the lead
    noise: Floats = NOTHING  # (rows,) the variance of a pair's noise, in place of 1
    copy_noise: Floats = NOTHING  # (latents,) of a shown item's, in place of ½


PLAIN = Setting()


@dataclass(frozen=True)
class Prior:
    """z ~ N(mean + F @ factor_mean[user], Σ), with Σ = FF' + diag(residual) + dense.

    The arrays must not be changed in place.
    """

    mean: Floats  # (items,)
    loadings: Floats  # F, (items, rank); the rank may be 0
    residual: Floats  # (items,)
    dense: Floats = field(default_factory=lambda: NO_MATRIX)  # (items, items), or empty
    #: (users of the shard, at most rank), or empty. Columns that are left out count as zero.
    factor_mean: Floats = field(default_factory=lambda: NO_MATRIX)
    threshold_variance: float = 1.0  # of the thresholds between a set's groups
    style: Floats = field(default_factory=lambda: NO_MATRIX)  # (users of the shard, 4), or empty

    def times(self, vector: Floats) -> Floats:
        """Σ @ vector"""
        product = self.loadings @ (vector @ self.loadings) + self.residual * vector
        return product + self.dense @ vector if self.dense.size else product

    def covariance(self, left: Integers | None = None, right: Integers | None = None) -> Floats:
        """Σ, or its lines `left` and columns `right`."""
        left, right = (np.arange(len(self.mean)) if at is None else at for at in (left, right))
        covariance = self.loadings[left] @ self.loadings[right].T
        covariance += (left[:, None] == right) * self.residual[right]
        return covariance + self.dense[np.ix_(left, right)] if self.dense.size else covariance

    def of_sums(self, members: Any) -> Self:
        """Of sums of items, given as sparse (sums, items). Their residuals count as independent."""
        mean, loadings, residual = (
            members @ own for own in (self.mean, self.loadings, self.residual)
        )
        return replace(self, mean=mean, loadings=loadings, residual=residual)

    def as_population(self, mean_root: Floats | None = None) -> Population:
        return Population.of_one_kind(
            self.mean, mean_root, self.loadings, self.residual, self.dense
        )

    def of_people(self, factor_mean: Floats, style: Floats) -> Self:
        """The prior of one shard. Unlike `replace`, this does not pad the loadings again."""
        own = object.__new__(type(self))
        vars(own).update(vars(self), factor_mean=factor_mean, style=style)
        vars(own).update(_for_kernels=self._for_kernels)
        return own

    @cached_property
    def _for_kernels(self) -> tuple[Floats, Floats, Floats, Floats]:
        mean, residual, dense = map(np.ascontiguousarray, (self.mean, self.residual, self.dense))
        return mean, pad(self.loadings), residual, dense

    def __getstate__(self) -> dict[str, Any]:
        """The padded copy is not sent to workers."""
        return {own.name: getattr(self, own.name) for own in fields(self)}


def padded(
    prior: Prior, shard: Shard, likelihood: Likelihood, setting: Setting = PLAIN
) -> layout.Prior:
    """The prior and the likelihood as kernels read them, for this shard's users and rows.

    The rank is padded with zeros, and `factor_mean` has a line for each user.
    """
    mean, loadings, residual, dense = prior._for_kernels
    factor_mean = np.zeros((len(shard.users), loadings.shape[1]))
    if prior.factor_mean.size:
        factor_mean[:, : prior.factor_mean.shape[1]] = prior.factor_mean
    offset = shard.offsets(likelihood) if likelihood.effects.size else NOTHING
    if setting.offset.size:
        offset = offset + setting.offset if offset.size else setting.offset
    in_context = (
        likelihood.styles_in(shard.situation) if likelihood.context_styles.size else NO_MATRIX
    )
    return layout.Prior(
        mean, loadings, residual, dense, factor_mean, likelihood.bounds, offset,
        setting.noise, setting.copy_noise, float(prior.threshold_variance),
        prior.style, in_context, float(likelihood.chance_noise),
    )  # fmt: skip


def solve(
    prior: Prior,
    shard: Shard,
    likelihood: Likelihood,
    effort: Effort = CONVERGE,
    *,
    setting: Setting = PLAIN,
    cavities: bool = False,
    information: bool = False,
    blocks_up_to: int = 0,
) -> Summary:
    """Run EP for every user of the shard, moving their sites in place, and summarise.

    Users with at most `blocks_up_to` slots hand back their whole G. The summary's
    `curved_loadings` has the padded rank: its columns past the prior's are zero.
    """
    from druthers.ep.compiled.graph_space import solve_in_graph_space
    from druthers.ep.compiled.item_space import solve_in_item_space
    from druthers.ep.compiled.pair_space import solve_in_pair_space
    from druthers.ep.compiled.sites import solve_alone

    shard = shard.suited_to(prior.dense.size > 0, likelihood.logistic)
    flat = padded(prior, shard, likelihood, setting)
    sweeping = layout.Effort(*effort, likelihood.logistic)
    rows, (items, rank) = shard.rows, flat.loadings.shape
    if rank and not (flat.loadings[:1].any() or flat.loadings.any()):  # as at the start of a fit
        flat = flat._replace(loadings=np.empty((items, 0)), factor_mean=NO_MATRIX)
    users, slots, size = len(rows.weight), len(rows.slot_item), len(rows.first) if cavities else 0
    block_start = np.zeros(users + 1, np.int64)
    if blocks_up_to:
        met = np.diff(rows.slot_start)
        block_start = starts(np.where(met <= blocks_up_to, met**2, 0))
    summary = Summary(
        log_evidence=np.zeros(users),
        change=np.zeros(users),
        threshold_slope=np.zeros(users),
        slope=np.zeros(slots),
        curvature=np.zeros(slots),
        curved_loadings=np.zeros((slots, flat.loadings.shape[1])),
        cavity_mean=np.empty(size),
        cavity_variance=np.empty(size),
        force=np.empty(size),
        copy_curvature=np.zeros(len(rows.latent_slot) if cavities else 0),
        information=np.zeros((items, items)) if information else NO_MATRIX,
        blocks=np.empty(block_start[-1]),
        block_start=block_start,
    )
    solvers = solve_in_pair_space, solve_in_item_space, solve_in_graph_space, solve_alone
    for solver, own in zip(solvers, shard.users_by_space, strict=True):
        if own.size:  # a space that nobody needs is never compiled
            solver(rows, shard.sites, flat, sweeping, summary, own)
    if flat.loadings.shape[1] < rank:
        return summary._replace(curved_loadings=np.zeros((slots, rank)))
    return summary


def log_interval_chance(low: Floats, high: Floats) -> Floats:
    """log P(low < t < high) for a standard normal t, accurate in the far tails."""
    from druthers.ep.compiled.sites import interval_terms

    terms = np.empty((3, len(low)))
    interval_terms(np.ascontiguousarray(low), np.ascontiguousarray(high), terms)
    return np.asarray(terms[0])
