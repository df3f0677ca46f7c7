"""A large shard between uses, in a third of the bytes: small integers, and single precision."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from druthers.ep.compiled.layout import Rows, Sites
from druthers.ep.shards import Shard

#: Of people's factors, which have a prior variance of 1 and are never known to three digits.
TASTE_KIND = np.float16


def _narrowed(whole: np.ndarray) -> np.ndarray:
    low, high = (whole.min(), whole.max()) if whole.size else (0, 0)
    if low == high:
        return np.broadcast_to(low, whole.shape)
    return whole.astype(np.min_scalar_type(min(int(low), -int(high) - 1)))


def _single(values: np.ndarray) -> np.ndarray:
    """Fresh zeros take no memory until they are written to."""
    return values.astype(np.float32) if values.any() else np.zeros(len(values), np.float32)


@dataclass(frozen=True)
class Compact:
    """Called, it gives the shard as kernels take it, with a copy of the sites."""

    narrow: Shard  # which can be split, and nothing else
    kinds: tuple[np.dtype, ...]  # of the rows' arrays

    @classmethod
    def of(cls, shard: Shard) -> Self:
        rows = Rows._make([*map(_narrowed, shard.rows[:-1]), shard.rows.weight])
        sites = Sites._make(map(_single, shard.sites))
        users, space = _narrowed(shard.users), _narrowed(shard.space)
        narrow = replace(shard, users=users, rows=rows, sites=sites, space=space)
        return cls(narrow, tuple(own.dtype for own in shard.rows))

    def __call__(self) -> Shard:
        shard = self.narrow
        rows = Rows._make(map(np.array, shard.rows, self.kinds))
        sites = Sites._make(own.astype(np.float64) for own in shard.sites)
        users, space = (own.astype(np.int64) for own in (shard.users, shard.space))
        return replace(shard, users=users, rows=rows, sites=sites, space=space)

    @np.errstate(over="ignore")  # after a step too far, which is taken back
    def keep(self, sites: Sites) -> None:
        for kept, own in zip(self.narrow.sites, sites, strict=True):
            kept[:] = own
