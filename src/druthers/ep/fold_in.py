"""Carrying a fit over to more answers. Old labels keep their indices, and no answer is removed."""

from dataclasses import replace
from typing import TypeVar

import numpy as np

from druthers.core.arrays import Floats, Integers, spans
from druthers.core.posterior import Population
from druthers.ep.compiled.layout import Rows
from druthers.ep.shards import Shard
from druthers.ep.solve import Prior

Gaussian = TypeVar("Gaussian", bound=Population | Prior)


def grown(array: Floats, length: int, fill: Floats | float = 0.0) -> Floats:
    """With lines of `fill` added, up to `length`."""
    if len(array) == length:
        return array
    return np.concatenate([array, np.broadcast_to(fill, (length - len(array), *array.shape[1:]))])


def with_average_items(old: Gaussian, items: int) -> Gaussian:
    """Each new item has the average mean, loadings and variance, and is otherwise independent."""
    known, dense = len(old.mean), old.dense
    if known == items:
        return old
    if dense.size:
        dense = np.diag(np.full(items, dense.diagonal().mean() - dense.mean()))
        dense[:known, :known] = old.dense
    return replace(
        old,
        mean=grown(old.mean, items, old.mean.mean()),
        loadings=grown(old.loadings, items, old.loadings.mean(axis=0)),
        residual=grown(old.residual, items, old.residual.mean() + old.loadings.var(axis=0).sum()),
        dense=dense,
    )


def unknown_mean_variance(population: Population) -> float:
    """Of an item that is new: the spread of the known items' means."""
    return float(population.mean.var() + population.mean_root.var(axis=0).sum())


def with_new_items(population: Population, items: int) -> Population:
    """Each new item is an average one, as uncertain as items are varied."""
    new = items - len(population.mean)
    if not new:
        return population
    # Independent columns while they are few; beyond, draws, which are nearly independent.
    width = min(new, 160)
    own = np.eye(new) if new == width else np.random.default_rng(0).standard_normal((new, width))
    own *= np.sqrt(unknown_mean_variance(population) / np.square(own).sum(axis=1, keepdims=True))
    root = grown(population.mean_root, items, population.mean_root.mean(axis=0))
    root = np.hstack([root, np.vstack([np.zeros((items - new, width)), own])])
    return replace(with_average_items(population, items), mean_root=root)


def spliced(shard: Shard, part: Shard, users: Integers, total: int) -> Shard:
    """`total` users: those of `part` at the places `users`, the others as in `shard` or empty."""
    if len(users) == total:
        return part
    old, begin, end = len(shard.users), int(users[0]), int(users[-1]) + 1
    if end - begin > len(users) or begin > old or max(old, end) < total:
        none, source = np.zeros(2, np.int64), np.full(total, old + len(users))
        source[:old], source[users] = np.arange(old), old + np.arange(len(users))
        rows = Rows._make([none, none, none, *(own[:0] for own in part.rows[3:-1]), np.ones(1)])
        joined = Shard.joined([shard, part, Shard.of_rows(rows)])  # the last is one with no rows
        return replace(joined.take(source), users=np.arange(total))
    return Shard.joined([shard.take(slice(0, begin)), part, shard.take(slice(min(end, old), old))])


def with_line_ups_joined(shards: list[Shard], items: int) -> list[Shard]:
    """With one list of everyone's line-ups, after the items, which are now so many."""
    if all(own.members is None for own in shards):
        return shards
    from scipy import sparse  # slow to import

    lists, renumbered = [sparse.eye_array(items, format="csr")], []
    for own in shards:
        slot_item = own.rows.slot_item.copy()
        if own.members is not None:
            is_team = slot_item >= own.members.shape[1]
            used, place = np.unique(slot_item[is_team], return_inverse=True)
            slot_item[is_team] = place + sum(each.shape[0] for each in lists)
            lines = own.members[used]
            lists.append(
                sparse.csr_array((lines.data, lines.indices, lines.indptr), (len(used), items))
            )
        renumbered.append(own.rows._replace(slot_item=slot_item))
    members = sparse.vstack(lists, format="csr")
    return [
        replace(own, rows=rows, members=members)
        for own, rows in zip(shards, renumbered, strict=True)
    ]


def carry_sites(old: Shard, new: Shard) -> None:
    """Copy the sites of every user whose rows are as they were."""
    before, after = np.diff(old.rows.row_start), np.diff(new.rows.row_start)[: len(old.users)]
    same = np.flatnonzero(before == after)
    source, target = spans(old.rows.row_start, same), spans(new.rows.row_start, same)
    new.sites.precision[target] = old.sites.precision[source]
    new.sites.shift[target] = old.sites.shift[source]
    new.sites.damping[same] = old.sites.damping[same]
