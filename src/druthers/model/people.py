"""The work on one shard of users: parameters come in, and sums go out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from druthers.core.answers import Answers
from druthers.core.arrays import NOTHING, Floats, Integers
from druthers.core.coding import Coding
from druthers.core.likelihoods import Likelihood
from druthers.core.profiles import Profiles
from druthers.ep import PLAIN, READ_ONLY, THRESHOLD, Effort, Shard, Sites, Summary, padded, solve
from druthers.ep.compact import TASTE_KIND, Compact
from druthers.ep.compiled.links import links_of
from druthers.ep.compiled.responses import Responses
from druthers.ep.compiled.sums import Tastes
from druthers.ep.posterior import engine_shard
from druthers.ep.shards import ALONE, PAIR_SPACE
from druthers.ep.styles import responses_of
from druthers.ep.threads import Threads
from druthers.model.curvature import Curvature, Stars
from druthers.model.exchange import Effects, Exchange
from druthers.model.lines import Lines
from druthers.model.styles import OwnStyles
from druthers.model.tastes import SETTLED
from druthers.model.tastes.nobody import by_question
from druthers.model.terms import Term

Result = TypeVar("Result")

_ROWS_A_SLOT = 5
_TIGHT = Effort(sweeps=40, tolerance=1e-4)


@dataclass(frozen=True)
class Plan:
    """What stays the same throughout a fit, and so is sent to the people only once."""

    items: int  # or coefficients
    sided: bool
    ties: bool
    is_personal: bool
    factors: int
    rank: int
    coding: Coding | None
    is_compact: bool = False  # whether people are kept in less precision between passes

    def shard(self, answers: Answers, threads: Threads) -> Shard:
        if self.is_personal:
            return engine_shard(answers, self.ties, self.sided, threads)
        return by_question(answers, self.ties, self.sided)


@dataclass(frozen=True)
class Broadcast:
    """All that a shard needs to know of the population."""

    spread: Any  # a `Spread`
    likelihood: Likelihood
    effects: Effects
    information: bool  # whether to add up every user's whole G
    effort: Effort
    common_step: Floats  # as in `StyleSums`


class Totals(NamedTuple):
    """Sums over users, which add up from shard to shard."""

    log_evidence: float
    threshold_variance_slope: float
    information: Floats  # the lower half of Σ G
    tastes: Any  # from `Spread.sums`
    lines: Any  # `LineSums`; or 0, if θ is just μ and people's own sums are of that
    responses: Responses
    styles: Any  # `styles.OfPeople`; or 0, if people have none
    #: Repeats of an answer, and rows far beyond a person's items, tell little of the population.
    telling_rows: float
    site_change: float  # Σ of each user's excess over `SETTLED`
    latent_thresholds: int
    lagging_slots: float  # those whose sites take more than a pass to follow the prior


class ShardState:
    """One shard, with what its users keep between passes."""

    def __init__(
        self, kept: Shard | Compact, features: Floats, plan: Plan, profiles: Profiles | None
    ) -> None:
        self._compact = kept if isinstance(kept, Compact) else None
        shard = kept() if isinstance(kept, Compact) else kept
        self.shard, self.features, self.plan = shard, features, plan
        #: (slots, items) if a slot is a profile or a team. The `engine` then numbers slots apart.
        self.makeup: Any = None
        if plan.coding is not None and profiles is not None:
            self.makeup = plan.coding.coded(profiles.take(shard.rows.slot_item))
        elif shard.members is not None:
            self.makeup = shard.members[shard.rows.slot_item]
        self.tastes = Tastes(*np.zeros((2, len(shard.users), plan.factors)))
        self.styles = OwnStyles(shard.rows)
        self._exchange: Exchange | None = None
        #: g + i diag G at the last pass, which saves a pass to read them; unless all of G was used.
        self._said = np.empty(0, np.complex64)
        slots = np.diff(shard.rows.slot_start)
        telling = np.minimum(np.diff(shard.rows.row_start), _ROWS_A_SLOT * slots)
        self._telling_rows = float(shard.rows.weight @ telling)
        self._latent_thresholds = int(np.count_nonzero(shard.rows.latent_slot == THRESHOLD))
        lag = np.select([shard.space == PAIR_SPACE, shard.space == ALONE], [0.1, 0.0], 1.0)
        self._lagging_slots = float(slots @ lag)
        if self._compact:
            self._hold(self._compact.narrow, TASTE_KIND, np.float32)

    def visited(self, visit: Callable[..., Result], *arguments: object) -> Result:
        """A compact state is in full precision only for as long as that takes."""
        if self._compact is None:
            return visit(self, *arguments)
        self._hold(self._compact(), np.float64, np.float64)
        result = visit(self, *arguments)
        self._compact.keep(self.shard.sites)
        self._hold(self._compact.narrow, TASTE_KIND, np.float32)
        return result

    @np.errstate(over="ignore")  # after a step too far, which is taken back
    def _hold(self, shard: Shard, of_tastes: type, of_styles: type) -> None:
        self.shard, self.tastes = shard, Tastes._make(own.astype(of_tastes) for own in self.tastes)
        self.styles.hold_as(of_styles)

    @property
    def engine(self) -> Shard:
        return self.shard if self.makeup is None else self.shard.with_slots_apart()

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.shard, self.plan.items, self.makeup)

    def count(self, tally: Callable[..., Any], *arguments: object) -> Any:
        return tally(self.lines, *arguments)

    def adopt(self, terms: tuple[Term, ...]) -> None:
        """From now on, θ reaches the people through their lines."""
        self._exchange = Exchange(self.lines, terms, self.plan.items, self.plan.is_personal)

    @cached_property
    def neighbours(self) -> Integers:
        """For each slot, with how many others its user compared it."""
        neighbours = links_of(self.shard.rows)[0]
        return neighbours.astype(np.min_scalar_type(neighbours.max(initial=1)))

    def slot_weights(self) -> Floats:
        return np.repeat(self.shard.rows.weight, np.diff(self.shard.rows.slot_start))

    def has_answered(self) -> np.ndarray:
        return np.asarray(np.diff(self.shard.rows.slot_start) > 0)

    def sites(self) -> Sites:
        return self.shard.sites

    def read(self, broadcast: Broadcast) -> Summary:
        return solve(broadcast.spread.prior(self), self.engine, broadcast.likelihood, READ_ONLY)

    @np.errstate(all="ignore")  # the ascent checks the result
    def totals(self, broadcast: Broadcast) -> Totals:
        shard, spread, likelihood = self.engine, broadcast.spread, broadcast.likelihood
        self.styles.advance(likelihood, broadcast.common_step)
        exchange, own = self._exchange, spread.prior(self)
        setting = (
            exchange.down(broadcast.effects, shard, own.threshold_variance) if exchange else PLAIN
        )
        summary = solve(
            own, shard, likelihood, broadcast.effort,
            setting=setting, cavities=True, information=broadcast.information,
        )  # fmt: skip
        prior, weight, of_lines = padded(own, shard, likelihood, setting), shard.rows.weight, None
        if exchange:
            taste = NOTHING if self.makeup is None else spread.variance()
            of_lines = exchange.up(broadcast.effects, shard, summary, taste)
        if self.plan.factors and not broadcast.information:
            self._said = (summary.slope + 1j * summary.curvature).astype(np.complex64)
        responses, of_people = responses_of(shard, prior, summary, likelihood)
        styles = self.styles.assess(likelihood, shard.rows, summary, of_people)
        return Totals(
            float(weight @ summary.log_evidence),
            float(weight @ summary.threshold_slope),
            summary.information,
            spread.sums(self, prior, summary),
            of_lines or 0.0,
            responses,
            styles or 0.0,
            self._telling_rows,
            float(weight @ (summary.change - SETTLED).clip(0.0)),
            self._latent_thresholds,
            self._lagging_slots,
        )

    def nudged_slopes(self, broadcast: Broadcast, nudge: Floats) -> Floats:
        """The evidence's slopes in the likelihood's effects and in θ, were the former moved."""
        shard = replace(self.engine, sites=Sites._make(map(np.copy, self.shard.sites)))
        own, change = broadcast.spread.prior(self), shard.covariates @ nudge
        setting = self._exchange.nudged(change) if self._exchange else PLAIN._replace(offset=change)
        summary = solve(own, shard, broadcast.likelihood, _TIGHT, setting=setting, cavities=True)
        prior = padded(own, shard, broadcast.likelihood, setting)
        if self._exchange:
            slope = self._exchange.slope(summary)
        else:
            slope = np.sqrt(shard.rows.weight) @ self.by_item(summary.slope)
        responses = responses_of(shard, prior, summary, broadcast.likelihood)[0]
        return np.append(responses.effect_slope, slope)

    def by_item(self, slope: np.ndarray) -> sparse.csr_array:
        """(users, items), times the root of each user's weight."""
        rows, makeup = self.engine.rows, self.makeup
        entries = slope * np.sqrt(self.slot_weights()), rows.slot_item, rows.slot_start
        if makeup is None:
            return sparse.csr_array(entries, (len(rows.weight), self.plan.items))
        return sparse.csr_array(sparse.csr_array(entries, (len(rows.weight), len(slope))) @ makeup)

    def said(self) -> sparse.csr_array:
        """(users, items): g + i diag G."""
        said: sparse.csr_array = self.by_item(self._said)
        said.data = said.data.astype(np.complex64)
        return said

    def curvature(self, broadcast: Broadcast | None, least_chance: float) -> Curvature:
        """At the last pass. With lines, its `broadcast` is not needed."""
        if self._exchange or broadcast is None:
            assert self._exchange is not None
            return self._exchange.curvature(broadcast.effects if broadcast else None, least_chance)
        rows, curvature, group = self.shard.rows, self._said.imag, links_of(self.shard.rows)[1]
        size = np.bincount(group)[group]
        conductance = (curvature + 1e-12) * self.slot_weights() * size / (size - 1)
        shape = group.max(initial=-1) + 1, self.plan.items
        return Stars(sparse.csr_array((conductance, (group, rows.slot_item)), shape))

    def forget(self) -> None:
        """Drop what was kept between passes, after a step too far."""
        for state in (self.shard.sites.precision, self.shard.sites.shift, *self.tastes):
            state[:] = 0.0
        self.shard.sites.damping[:] = 0.5
        self.styles = OwnStyles(self.shard.rows)
        if self._exchange:
            self._exchange.forget()
