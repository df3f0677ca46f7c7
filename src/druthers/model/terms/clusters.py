"""Answers in one cluster, such as a prompt, share a part of each item's noise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats, Integers
from druthers.model.constants import DEFAULTS
from druthers.model.terms.census import Census, item_of, joined_keys, key_of, places_in
from druthers.model.terms.term import (
    Finding,
    Later,
    Learned,
    Members,
    Term,
    deviation_of,
    indicators,
)


@dataclass(frozen=True, eq=False)
class ByCluster(Term):
    keys: Integers
    is_noise = True

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        """An effect in one answer is just noise, and one in all an item's is its utility."""
        for column in census.columns("cluster"):
            keys, counts = census.cells(column)
            if (counts > 1).any() and (np.diff(item_of(keys)) == 0).any():
                yield cls(column, keys[counts > 1])

    @property
    def size(self) -> int:
        return len(self.keys)

    @property
    def typical(self) -> Floats:
        return np.log([DEFAULTS.situation_variance])

    @property
    def items(self) -> Integers:
        return item_of(self.keys)

    def design(self, members: Members) -> sparse.csr_array:
        keys = key_of(members.item, members.situation[:, self.column])
        return indicators(places_in(self.keys, keys), self.size)

    def noise_share(self, undetermined: float) -> float:
        return 1.0

    def forecast(self, members: Members, scales: Floats) -> tuple[sparse.csr_array, Floats]:
        design = self.design(members)
        return design, np.exp(scales[0]) * (np.diff(design.indptr) == 0)

    def including(self, items: Integers, situation: Floats, scales: Floats) -> Later | None:
        keys, places, both = joined_keys(self.keys, key_of(items, situation[self.column]))
        root = np.exp(0.5 * scales[0]) * np.eye(len(keys))
        return Later(replace(self, keys=both), places, root) if len(keys) else None

    def findings(self, learned: Learned) -> Iterator[Finding]:
        yield deviation_of("cluster", learned)
