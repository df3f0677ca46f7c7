"""The work on one shard of users: parameters come in, and sums go out."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from druthers.core.answers import Answers, components
from druthers.core.arrays import NOTHING, Floats, Integers, owners
from druthers.core.coding import Coding
from druthers.core.likelihoods import Likelihood
from druthers.core.profiles import Profiles
from druthers.ep import PLAIN, READ_ONLY, THRESHOLD, Effort, Shard, Sites, Summary, padded, solve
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
        self, shard: Shard, features: Floats, plan: Plan, profiles: Profiles | None
    ) -> None:
        self.shard, self.features, self._plan = shard, features, plan
        #: (slots, items) if a slot is a profile or a team. The `engine` then numbers slots apart.
        self.makeup: Any = None
        if plan.coding is not None and profiles is not None:
            self.makeup = plan.coding.coded(profiles.take(shard.rows.slot_item))
        elif shard.members is not None:
            self.makeup = shard.members[shard.rows.slot_item]
        self.engine = shard if self.makeup is None else shard.with_slots_apart()
        self.tastes = Tastes(*np.zeros((2, len(shard.users), plan.factors)))
        self.styles = OwnStyles(shard.rows)
        self._exchange: Exchange | None = None
        slots = np.diff(shard.rows.slot_start)
        telling = np.minimum(np.diff(shard.rows.row_start), _ROWS_A_SLOT * slots)
        self._telling_rows = float(shard.rows.weight @ telling)
        self._latent_thresholds = int(np.count_nonzero(shard.rows.latent_slot == THRESHOLD))
        lag = np.select([shard.space == PAIR_SPACE, shard.space == ALONE], [0.1, 0.0], 1.0)
        self._lagging_slots = float(slots @ lag)

    @cached_property
    def lines(self) -> Lines:
        return Lines(self.shard, self._plan.items, self.makeup)

    def count(self, tally: Callable[..., Any], *arguments: object) -> Any:
        return tally(self.lines, *arguments)

    def adopt(self, terms: tuple[Term, ...]) -> None:
        """From now on, θ reaches the people through their lines."""
        self._exchange = Exchange(self.lines, terms, self._plan.items, self._plan.is_personal)

    @cached_property
    def neighbours(self) -> Integers:
        """For each slot, with how many others its user compared it."""
        rows, (first, second) = self.shard.rows, self._edges()
        owner, is_copy = owners(rows.slot_start), rows.latent_slot != THRESHOLD
        slots, in_sets = len(owner), second >= len(owner)
        question = components(first[in_sets] - slots, second[in_sets] - slots, len(is_copy))
        rivals = np.append(np.ones(slots), np.bincount(question, is_copy)[question] - 1.0)
        # An edge between a slot and a copy counts for all of that copy's rivals.
        degree = np.bincount(first, minlength=slots)[:slots]
        degree = degree + np.bincount(second[~in_sets], rivals[first[~in_sets]], slots)
        neighbours = np.minimum(degree, np.diff(rows.slot_start)[owner] - 1).clip(1).astype(int)
        return np.asarray(neighbours, np.min_scalar_type(neighbours.max(initial=1)))

    def _edges(self) -> Integers:
        """(2, edges) between this shard's nodes, numbered with all slots before all latents."""
        rows = self.shard.rows
        owner, slots = owners(rows.row_start), np.diff(rows.slot_start)
        to_latent = rows.slot_start[-1] + rows.latent_start[:-1] - slots
        shift = np.where(rows.first < slots[owner], rows.slot_start[owner], to_latent[owner])
        copies = np.flatnonzero(rows.latent_slot != THRESHOLD)
        source = np.repeat(rows.slot_start[:-1], np.diff(rows.latent_start)) + rows.latent_slot
        ties = [rows.slot_start[-1] + copies, source[copies]]
        return np.hstack([[rows.first + shift, rows.second + shift], ties])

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
        responses, of_people = responses_of(shard, prior, summary, likelihood)
        styles = self.styles.assess(likelihood, summary, of_people)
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
            slope = np.sqrt(shard.rows.weight) @ self._by_item(summary.slope)
        responses = responses_of(shard, prior, summary, broadcast.likelihood)[0]
        return np.append(responses.effect_slope, slope)

    def _by_item(self, slope: Floats) -> sparse.csr_array:
        rows, makeup = self.engine.rows, self.makeup
        entries = slope * np.sqrt(self.slot_weights()), rows.slot_item, rows.slot_start
        if makeup is None:
            return sparse.csr_array(entries, (len(rows.weight), self._plan.items))
        return sparse.csr_array(sparse.csr_array(entries, (len(rows.weight), len(slope))) @ makeup)

    def slopes(self, broadcast: Broadcast) -> sparse.csr_array:
        """(users, items): each user's g, times the root of their weight."""
        return self._by_item(self.read(broadcast).slope)

    def curvature(self, broadcast: Broadcast | None, least_chance: float) -> Curvature:
        """At the last pass. With lines, its `broadcast` is not needed."""
        if self._exchange or broadcast is None:
            assert self._exchange is not None
            return self._exchange.curvature(broadcast.effects if broadcast else None, least_chance)
        from scipy.sparse.csgraph import connected_components  # slow to import

        rows, curvature = self.shard.rows, self.read(broadcast).curvature
        edges, nodes = self._edges(), len(rows.slot_item) + len(rows.latent_slot)
        graph = sparse.coo_array((np.ones(edges.shape[1], bool), tuple(edges)), (nodes, nodes))
        groups, group = connected_components(graph, directed=False)
        group = group[: len(curvature)]
        size = np.bincount(group)[group]
        conductance = (curvature + 1e-12) * self.slot_weights() * size / (size - 1)
        shape = groups, self._plan.items
        return Stars(sparse.csr_array((conductance, (group, rows.slot_item)), shape))

    def forget(self) -> None:
        """Drop what was kept between passes, after a step too far."""
        for state in (self.shard.sites.precision, self.shard.sites.shift, *self.tastes):
            state[:] = 0.0
        self.shard.sites.damping[:] = 0.5
        self.styles = OwnStyles(self.shard.rows)
        if self._exchange:
            self._exchange.forget()
