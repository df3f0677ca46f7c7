"""One shard's answers as the shared effects θ see them.

A *line* is a pair's lead, or the performance of one alternative in a set. It is a signed sum of
*members*, each an item in a situation, and those are Zθ. Down to each person's EP go a line's
cavity mean and variance, the latter as more noise; up come its slope g and curvature G.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats, Integers, owners
from druthers.core.likelihoods import are_wins
from druthers.ep import THRESHOLD, Setting, Shard
from druthers.model.terms.term import indicators, members_of


def sums_by(group: Integers, size: int, values: Floats | float = 1.0) -> sparse.csr_array:
    """(size, entries): adds up the entries of each group. A negative group is none."""
    return sparse.csr_array(indicators(group, size, values).T)


def scaled(matrix: sparse.csr_array, factors: Floats) -> sparse.csr_array:
    """With each row multiplied by its factor."""
    values = matrix.data * factors.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def squared(matrix: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array((np.square(matrix.data), matrix.indices, matrix.indptr), matrix.shape)


def side_by_side(blocks: Sequence[sparse.csr_array]) -> sparse.csr_array:
    return sparse.csr_array(sparse.hstack(blocks, format="csr"))


class Units(NamedTuple):
    """A person and an item, whose members have that person's taste for it in common."""

    of_member: Integers
    item: Integers  # (units,)


class Lines:
    def __init__(self, shard: Shard, items: int, makeup: Floats | sparse.csr_array | None) -> None:
        """`makeup` is (slots, items), unless each slot is just its item."""
        rows, self._items, self._latents = shard.rows, items, len(shard.rows.latent_slot)
        owner, slots = owners(rows.row_start), np.diff(rows.slot_start)
        is_pair = rows.first < slots[owner]
        self.pairs = np.flatnonzero(is_pair)
        self.copies = np.flatnonzero(rows.latent_slot != THRESHOLD)
        #: (rows, lines): a row of a set is the difference of two lines, or of one and a threshold.
        self.rows, row_of_copy, of_latents = self._rows(shard, is_pair)
        question, sets = of_latents[self.copies], of_latents.max(initial=-1) + 1
        self._thresholds = np.bincount(of_latents[rows.latent_slot == THRESHOLD], minlength=sets)
        #: (lines,) which set it is in; -1 for a pair.
        self.question = np.append(np.full(len(self.pairs), -1), question)
        row = np.append(self.pairs, row_of_copy)
        self._owner = owner[row]
        self.count = rows.count[row].astype(np.float64)
        self.weight = rows.weight[self._owner]
        self._row_levels = rows.level
        #: (lines,) whether it is a judge's chance, whose noise is not that of a vote.
        self.is_chance = rows.level[row] < 0

        begin, total = rows.slot_start[self._owner], len(rows.slot_item)
        first = begin + np.append(rows.first[self.pairs], rows.latent_slot[self.copies])
        second = np.full(len(row), -1)
        second[: len(self.pairs)] = begin[: len(self.pairs)] + rows.second[self.pairs]
        of_slots = indicators(first, total) - indicators(second, total)
        members = of_slots @ (
            indicators(rows.slot_item, items) if makeup is None else sparse.csr_array(makeup)
        )
        # A set does not measure what its profiles have in common.
        if is_centred := isinstance(makeup, np.ndarray):
            members -= self.of_sets.T @ (self._mean_of_sets @ members)
        members.eliminate_zeros()
        self._sizes = members.sum(axis=1) * sparse.issparse(makeup)
        #: (members,)
        self.line, self.value = owners(members.indptr), members.data
        #: (lines, members)
        each = np.arange(members.nnz, dtype=members.indptr.dtype)
        self.sum = sparse.csr_array((self.value, each, members.indptr), (len(row), members.nnz))
        size = np.append(np.diff(self.of_sets.indptr), 1)[self.question]
        #: (lines,) k/(k - 1) in a set of k, which measures only k - 1 differences.
        self.inflation = size / np.maximum(size - 1.0, 1.0)
        #: (members,) what a unit of its variance adds to its line's.
        self.square = self.value**2 * (self.inflation[self.line] if is_centred else 1.0)
        situation, leads = np.hsplit(shard.of_copies[self.copies], [shard.situation.shape[1]])
        self.situation = np.vstack([shard.situation[self.pairs], situation])
        #: (lines, covariates), as they favour its winner.
        self.leads = np.vstack([shard.covariates[self.pairs], leads])
        self.of_items = members
        self.usual_noise = np.where(self.question < 0, 1.0, 0.5)
        self.members = members_of(members, self.situation, self.leads)

    def _rows(
        self, shard: Shard, is_pair: np.ndarray
    ) -> tuple[sparse.csr_array, Integers, Integers]:
        """`rows`; a row that each copy is in; and a number for each latent's question."""
        rows, count = shard.rows, len(self.pairs) + len(self.copies)
        first, second = np.full((2, len(is_pair)), -1)
        first[self.pairs] = np.arange(len(self.pairs))
        if not len(self.copies):
            return indicators(first, count), self.copies, self.copies
        from scipy.sparse.csgraph import connected_components  # slow to import

        others, latents = np.flatnonzero(~is_pair), len(rows.latent_slot)
        shift = (rows.latent_start[:-1] - np.diff(rows.slot_start))[owners(rows.row_start)[others]]
        ends = rows.first[others] + shift, rows.second[others] + shift
        line, row = np.full(latents, -1), np.zeros(latents, np.int64)
        line[self.copies] = len(self.pairs) + np.arange(len(self.copies))
        first[others], second[others] = line[ends[0]], line[ends[1]]
        row[ends[0]] = row[ends[1]] = others
        graph = sparse.coo_array((np.ones(len(others), bool), ends), (latents, latents))
        question = connected_components(graph, directed=False)[1]
        return indicators(first, count) - indicators(second, count), row[self.copies], question

    def __len__(self) -> int:
        return len(self.question)

    @property
    def score(self) -> Floats:
        """(lines,) how many others it beat, less how many beat it."""
        return np.asarray(self.rows.T @ (1.0 * are_wins(self._row_levels)))

    @property
    def member_counts(self) -> Floats:
        return np.asarray(self.count[self.line])

    @cached_property
    def of_sets(self) -> sparse.csr_array:
        """(sets, lines)"""
        return sums_by(self.question, int(self.question.max(initial=-1)) + 1)

    @cached_property
    def _mean_of_sets(self) -> sparse.csr_array:
        return scaled(self.of_sets, 1.0 / np.diff(self.of_sets.indptr))

    @property
    def has_uneven_teams(self) -> bool:
        usual = self.question_means(self._sizes) * (self.question >= 0)
        return not np.allclose(self._sizes, usual)

    @cached_property
    def units(self) -> Units:
        keys = self._owner[self.line] * self._items + self.members.item
        distinct, place = np.unique(keys, return_inverse=True)
        return Units(place, distinct % self._items)

    def setting(self, offset: Floats, noise: Floats) -> Setting:
        """From each line's."""
        of_rows, of_latents = np.ones(self.rows.shape[0]), np.ones(self._latents)
        of_rows[self.pairs], of_latents[self.copies] = np.split(noise, [len(self.pairs)])
        return Setting(self.rows @ offset, of_rows, of_latents)

    def total(self, of_members: Floats) -> Floats:
        return np.bincount(self.line, of_members, len(self)).astype(np.float64, copy=False)

    def question_means(self, of_lines: Floats) -> Floats:
        """Each line's own, if it is a pair's."""
        if not len(self.copies):
            return of_lines
        means = self.of_sets.T @ (self._mean_of_sets @ of_lines)
        return np.where(self.question < 0, of_lines, means)

    def levels(self, precision: Floats, threshold_variance: float) -> sparse.csr_array:
        """(sets, lines): C, such that diag(precision) - C'C is blind to each set's level, but for
        what the prior of its thresholds says of that."""
        sets = self.of_sets
        if not sets.nnz:
            return sets
        total = sets @ precision + self._thresholds / threshold_variance + 1e-100
        values = precision[sets.indices] / np.sqrt(total).repeat(np.diff(sets.indptr))
        return sparse.csr_array((values, sets.indices, sets.indptr), sets.shape)
