"""In each context, items depart from the consensus, which it sees more or less sharply."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats, Integers
from druthers.model.constants import DEFAULTS
from druthers.model.priors import Centred, Independent, Prior
from druthers.model.terms.census import Census, item_of, joined_keys, key_of, level_of, places_in
from druthers.model.terms.term import (
    Finding,
    Later,
    Learned,
    Members,
    Term,
    deviation_of,
    effects_of,
    indicators,
)


def _levels(members: Members, column: int, known: int) -> Integers:
    """-1 for one that is new or not given."""
    levels = np.nan_to_num(members.situation[:, column], nan=-1.0).astype(np.int64)
    return np.where(levels < known, levels, -1)


@dataclass(frozen=True, eq=False)
class ByContext(Term):
    """An effect for each item in each context that it met. Some contexts depart further."""

    keys: Integers
    shares: Floats  # of the answers, for each context

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        for column in census.telling_contexts():
            yield cls(column, census.cells(column).keys, census.shares(column))

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def typical(self) -> Floats:
        return np.log([DEFAULTS.situation_variance])

    @property
    def items(self) -> Integers:
        return item_of(self.keys)

    @property
    def groups(self) -> Integers:
        return level_of(self.keys)

    def _variances(self, scales: Floats) -> Floats:
        """In each context; and last, in a new one."""
        strays = np.append(scales[1:], np.zeros(len(self.shares) + 2 - len(scales)))
        return np.asarray(np.exp(scales[0] + strays))

    def prior(self, scales: Floats) -> Prior:
        return Independent(self._variances(scales)[self.groups])

    def design(self, members: Members) -> sparse.csr_array:
        keys = key_of(members.item, members.situation[:, self.column])
        return indicators(places_in(self.keys, keys), self.size)

    def forecast(self, members: Members, scales: Floats) -> tuple[sparse.csr_array, Floats]:
        """With no context given, it is the average over the answers' contexts."""
        design, variances = self.design(members), self._variances(scales)
        levels = _levels(members, self.column, len(self.shares))
        unseen = variances[levels] * (np.diff(design.indptr) == 0)
        if not (is_overall := np.isnan(members.situation[:, self.column])).any():
            return design, unseen
        count, level = int(max(members.item.max(), self.items.max())) + 1, self.groups
        entries = self.shares[level], (self.items, np.arange(self.size))
        averages = sparse.csr_array(entries, (count, self.size))
        each = self.shares**2 * variances[:-1]
        lacking = (each.sum() - np.bincount(self.items, each[level], count)).clip(0.0)
        design += indicators(np.where(is_overall, members.item, -1), count) @ averages
        return design, np.where(is_overall, lacking[members.item], unseen)

    def including(self, items: Integers, situation: Floats, scales: Floats) -> Later | None:
        keys, places, both = joined_keys(self.keys, key_of(items, situation[self.column]))
        root = np.diag(np.sqrt(self._variances(scales)[level_of(keys)]))
        return Later(replace(self, keys=both), places, root) if len(keys) else None

    def noise_share(self, undetermined: float) -> float:
        return undetermined

    def added_noise(self, members: Members, scales: Floats) -> Floats:
        """An answer with no context is in any one of them."""
        between = self.shares * (1.0 - self.shares) @ self._variances(scales)[:-1]
        return np.asarray(between * np.isnan(members.situation[:, self.column]))

    def findings(self, learned: Learned) -> Iterator[Finding]:
        yield deviation_of("context", learned)
        for level, variance in enumerate(self._variances(learned.scales)[:-1]):
            yield "context", level, np.sqrt(variance), np.nan


@dataclass(frozen=True, eq=False)
class Sharpness(Term):
    """Each context multiplies the consensus by one plus its effect.

    The effects average zero over contexts, not over answers: a dull judge may cast most votes.
    """

    shares: Floats
    guess: Floats
    is_sharpness = True

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        for column in census.telling_contexts():
            clarity = census.clarity(column)
            yield cls(column, census.shares(column), clarity / clarity.mean() - 1.0)

    @property
    def size(self) -> int:
        return len(self.shares)

    @property
    def typical(self) -> Floats:
        return np.log([DEFAULTS.sharpness_variance])

    @property
    def first_effects(self) -> Floats:
        """From zero, a climb would find no consensus if most votes are cast at random."""
        return self.guess / max(self.guess.max(), 1.0)

    def prior(self, scales: Floats) -> Prior:
        # Beyond a variance of 1, it would only stand in for departures from a consensus of 0.
        return Centred(1.0 / (1.0 + np.exp(-scales[0])), np.sign(self.shares))

    def design(self, members: Members) -> sparse.csr_array:
        """With no context given, it is the average over the answers' contexts."""
        design = indicators(_levels(members, self.column, self.size), self.size)
        if (is_overall := np.isnan(members.situation[:, self.column])).any():
            design += sparse.csr_array(is_overall[:, None]) @ sparse.csr_array(self.shares[None])
        return design

    def findings(self, learned: Learned) -> Iterator[Finding]:
        """As a multiple of the overall board's."""
        one = np.eye(learned.table.shape[1], 1)[:, 0]
        table, overall = learned.table + one, self.shares @ learned.table + one
        table[:, 1:] -= np.outer(table[:, 0], overall[1:] / overall[0])
        return effects_of("sharpness", table / overall[0])


@dataclass(frozen=True, eq=False)
class SlopeByContext(Term):
    """How far the first side's effect, or each covariate's, in a context is from that in all."""

    shares: Floats
    leads: Integers  # their places among the likelihood's effects; -1 for the side
    units: Floats  # their typical sizes

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        sided, units = census.summary.sided, census.summary.lead_size
        for column in census.telling_contexts():
            for leads in (np.arange(len(units) - sided), np.full(int(sided), -1)):
                if leads.size:
                    yield cls(column, census.shares(column), leads, units[leads])

    @property
    def name(self) -> str:
        return f"{super().name}-{self.leads[0]}"

    @property
    def size(self) -> int:
        return len(self.leads) * len(self.shares)

    @property
    def typical(self) -> Floats:
        return np.log([DEFAULTS.side_variance])

    def prior(self, scales: Floats) -> Prior:
        return Centred(np.exp(scales[0]), self.shares)

    def design(self, members: Members) -> sparse.csr_array:
        count = len(self.shares)
        levels, values = _levels(members, self.column, count), members.leads[:, self.leads].T
        blocks = [indicators(levels, count, own) for own in values / self.units[:, None]]
        return sparse.csr_array(sparse.hstack(blocks, format="csr")) if blocks[1:] else blocks[0]

    def in_full(self, learned: Learned, overall: Floats) -> Iterator[Finding]:
        """Its findings, given the table of the likelihood's effects."""
        tables = np.split(learned.table, len(self.leads))
        for lead, unit, table in zip(self.leads, self.units, tables, strict=True):
            kind = "side" if lead < 0 else f"slope {lead}"
            yield from effects_of(kind, overall[lead] + table / unit)
