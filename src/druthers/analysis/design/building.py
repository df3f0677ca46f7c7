"""A whole design: levels are dealt out evenly, and then swapped into balance."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from druthers.analysis.design.space import Space
from druthers.analysis.design.swapping import Targets, improve
from druthers.core.arrays import Floats, Integers
from druthers.core.progress import counting, steps

_SWEEPS, _FEWEST_IMPROVEMENTS = 4, 10
_NUMBERS_AT_ONCE = 2_000_000
_LEANING = 0.45  # under a half, so that it only decides which way a count is rounded


def build(
    space: Space, versions: int, questions: int, size: int, random: np.random.Generator
) -> Integers:
    """(versions, questions, size, attributes). The space must have `size` profiles or more."""
    rows, attributes, single = questions * size, len(space.sizes), space.shares.diagonal()
    dealt = [_dealt(single[space.span(at)], versions, rows, random) for at in range(attributes)]
    design = np.stack(dealt, axis=-1).reshape(versions, questions, size, attributes)
    even = _even_counts(space, questions, size)
    surplus = [np.zeros_like(counts) for counts in even]
    each_connects = attributes == 1 and questions * (size - 1) >= len(single) - 1
    for batch in _batches(design, _NUMBERS_AT_ONCE // max(rows, len(single)) ** 2):
        leanings = (_leaning(each, len(batch), random) for each in surplus)
        together, meetings, positions = map(np.subtract, even, leanings)
        targets = Targets(_symmetric(together), _symmetric(meetings), positions)
        sweeps = max(_SWEEPS, _FEWEST_IMPROVEMENTS // attributes)
        for sweep in steps(range(sweeps), "versions"):
            for at in steps(range(attributes)):
                improve(batch, at, space, targets, random)
            if sweep:
                _redraw_faults(batch, space, random)
        for version in batch[..., 0] if each_connects else ():
            _connect(version, len(single), random)
        for total, found, wanted in zip(surplus, _counts(batch, space), even, strict=True):
            total += found - len(batch) * wanted
    if attributes == 1 and not each_connects:
        _connect(design.reshape(-1, size), len(single), random)
    return design


def _batches(design: Integers, most: int) -> Iterator[Integers]:
    """Ever smaller ones, each of which makes up for what the earlier ones left uneven."""
    versions, done = len(design), 0
    with counting(versions, "versions") as reach:
        while done < versions:
            count = max(min((versions - done) // 2, most), 1)
            reach(done, count)
            yield design[done : done + count]
            done += count


def _dealt(shares: Floats, versions: int, rows: int, random: np.random.Generator) -> Integers:
    """(versions, rows) levels. The odd rows go to those that are furthest behind overall."""
    levels, behind = np.empty((versions, rows), np.int64), np.zeros(len(shares))
    for version in levels:
        counts = np.floor(rows * shares + 1e-9).astype(np.int64)
        behind += rows * shares - counts
        order = np.argsort(1e-6 * random.random(len(shares)) - behind)[: rows - counts.sum()]
        counts[order] += 1
        behind[order] -= 1.0
        version[:] = random.permutation(np.repeat(np.arange(len(shares)), counts))
    return levels


def _even_counts(space: Space, questions: int, size: int) -> Targets:
    """For one version. Only meetings within an attribute are used."""
    single, rows = space.shares.diagonal(), questions * size
    meetings = np.zeros_like(space.shares)
    for at, levels in enumerate(space.sizes.tolist()):
        own = space.span(at)
        each, extra = divmod(size, levels)
        alike = questions * (levels * each**2 + extra * (2 * each + 1))  # at the least overlap
        unlike = np.outer(single[own], single[own]) * (1.0 - np.eye(levels))
        meetings[own, own] = (rows * size - alike) * unlike / unlike.sum()
        meetings[own, own] += np.diag(alike * single[own])
    return Targets(rows * space.shares, meetings, questions * np.outer(single, np.ones(size)))


def _counts(design: Integers, space: Space) -> Targets:
    """Summed over the versions."""
    marks = space.marks(design.reshape(-1, *design.shape[2:]))
    of_rows, of_questions = marks.reshape(-1, marks.shape[-1]), marks.sum(axis=1)
    return Targets(of_rows.T @ of_rows, of_questions.T @ of_questions, marks.sum(axis=0).T)


def _leaning(surplus: Floats, versions: int, random: np.random.Generator) -> Floats:
    """Each unit of surplus goes to about one version. If all leaned, they would overshoot."""
    leans = versions * random.random((versions, *surplus.shape)) < np.abs(surplus)
    return np.asarray(_LEANING * np.sign(surplus) * leans)


def _symmetric(counts: Floats) -> Floats:
    return np.asarray(np.triu(counts) + np.triu(counts, 1).mT)


def _redraw_faults(design: Integers, space: Space, random: np.random.Generator) -> None:
    """Replace the banned and repeated profiles that no swap could mend."""
    same = (design[:, :, :, None] == design[:, :, None]).all(axis=-1)
    faults = space.is_banned(design) | np.tril(same, -1).any(axis=-1)
    for version, question, place in np.argwhere(faults):
        shown = design[version, question]
        others, drawn = np.delete(shown, place, axis=0), space.sample(random, len(shown) + 50)
        drawn = drawn[~(drawn[:, None] == others).all(axis=-1).any(axis=-1)]
        shown[place] = drawn[(drawn == shown[place]).sum(axis=1).argmax()]


def _connect(sets: Integers, items: int, random: np.random.Generator) -> None:
    """Swap items between islands, in place, until a chain of these sets joins every two items."""
    while True:
        links = sets[:, :1].repeat(sets.shape[1]), sets.ravel()
        graph = coo_array((np.ones(sets.size), links), shape=(items, items))
        island = connected_components(graph, directed=False)[1][sets[:, 0]]
        first, place = random.integers(len(sets)), random.integers(sets.shape[1])
        if not (apart := np.flatnonzero(island != island[first])).size:
            return
        pair = [first, random.choice(apart)]
        sets[pair, place] = sets[pair[::-1], place]
