"""Improving one attribute of each version, by swapping levels between two rows.

A swap keeps each level's count. With Y marking the rows' levels and S counting them in each
question, the cost is |Y'W - T|² + |S'S - U|² + tr(Y'PY). W holds the other attributes' levels, the
same less their question's mean, and the row's position; T and U are the even counts; P penalises
overlap and twins. Apart from the positions, that is -log det of the information, to second order.
"""

from typing import NamedTuple

import numpy as np

from druthers.analysis.design.space import Space
from druthers.core.arrays import Floats, Integers
from druthers.ep.compiled.jit import kernel, lean

_NEVER = 1e7  # the cost of a banned profile, or of one shown twice in a question
_POSITION = 0.5  # the weight of even positions; two levels of different attributes have about 3
_PARTNERS = 48  # rows tried for each swap


class Targets(NamedTuple):
    """The counts to aim for in each version. `levels` are those of all attributes."""

    together: Floats  # (versions, levels, levels) in one profile
    meetings: Floats  # (versions, levels, levels) in one question
    positions: Floats  # (versions, levels, alternatives)


def improve(
    design: Integers, at: int, space: Space, targets: Targets, random: np.random.Generator
) -> None:
    """Give each row one swap, in place. `design` is (versions, questions, alternatives, ...)."""
    versions, questions, size, _ = design.shape
    rows, own = questions * size, space.span(at)
    level, turns = design[..., at].reshape(versions, rows).copy(), random.permutation(rows)
    partners = np.tile(np.arange(rows), (rows, 1))
    if rows > _PARTNERS:
        at_home = np.arange(rows)[:, None] // size * size + np.arange(size)
        partners = np.hstack([at_home, random.choice(rows, (rows, _PARTNERS))])
    # Swaps that change nothing are taken too: they lead off a plateau.
    luck = 1e-4 * random.random((versions + rows, partners.shape[1]))
    squares, slopes = _quadratic(design, at, space, targets)
    for version, square in enumerate(np.broadcast_to(squares, (versions, rows, rows))):
        excess = np.ascontiguousarray(-targets.meetings[version, own, own])
        tried = turns, partners, luck[version:]
        _sweep(level[version], size, square, slopes[version].T.copy(), excess, *tried)
    design[..., at] = level.reshape(versions, questions, size)


@kernel
def _sweep(
    level: Integers,
    size: int,
    square: Floats,
    slope: Floats,
    excess: Floats,
    turns: Integers,
    partners: Integers,
    luck: Floats,
) -> None:
    """For one version. Until its rows are counted, `slope` is H' and `excess` is -U."""
    counts, dealt = np.zeros((len(level) // size, len(excess))), level.copy()
    level[:] = -1
    for row in range(len(level)):
        level[row] = dealt[row]
        _count(level, row, size, 1.0, square, slope, excess, counts)
    for row in turns:
        mine, home, least, best = level[row], row // size, 0.0, -1
        for at in range(partners.shape[1]):
            other = partners[row, at]
            theirs, away = level[other], other // size
            change = (
                slope[theirs, row] - slope[mine, row] + slope[mine, other] - slope[theirs, other]
            )
            change += square[row, row] + square[other, other] - 2.0 * square[row, other]
            if away != home:
                # S'S changes by dg' + gd', where d = theirs - mine, and g = S[home] - S[away] + d.
                moved = excess[mine, mine] + excess[theirs, theirs] - 2.0 * excess[mine, theirs]
                along = counts[home, theirs] - counts[away, theirs] + 2.0
                along -= counts[home, mine] - counts[away, mine]
                length = 2.0 * along - 2.0
                for place in range(size):
                    near, far = level[home * size + place], level[away * size + place]
                    moved += excess[theirs, near] - excess[mine, near]
                    moved -= excess[theirs, far] - excess[mine, far]
                    length += counts[home, near] - 2.0 * counts[home, far] + counts[away, far]
                change += 2.0 * moved + 2.0 * length + along * along
            if theirs != mine and change - luck[row, at] < least:
                least, best = change - luck[row, at], other
        if best >= 0:
            theirs = level[best]
            for moving, taken in ((row, theirs), (best, mine)):
                _count(level, moving, size, -1.0, square, slope, excess, counts)
                level[moving] = taken
                _count(level, moving, size, 1.0, square, slope, excess, counts)


@lean
def _count(
    level: Integers,
    row: int,
    size: int,
    sign: float,
    square: Floats,
    slope: Floats,
    excess: Floats,
    counts: Floats,
) -> None:
    """Add a row's level to (GY)', S and S'S, or take it away."""
    own, question = level[row], row // size
    for other in range(len(level)):
        slope[own, other] += sign * square[row, other]
    for other in range(question * size, (question + 1) * size):
        if other != row and level[other] >= 0:
            excess[own, level[other]] += sign
            excess[level[other], own] += sign
    excess[own, own] += sign
    counts[question, own] += sign


def _quadratic(design: Integers, at: int, space: Space, targets: Targets) -> tuple[Floats, Floats]:
    """G (versions, rows, rows) and H (versions, rows, levels) of the cost tr(Y'GY + 2Y'H)."""
    versions, questions, size, attributes = design.shape
    rows, own = questions * size, space.span(at)
    rest = np.delete(np.arange(space.start[-1]), own)
    alike = design[: versions if len(rest) else 1]  # with no other attribute, G is the same in all
    marks, versions = space.marks(alike)[..., rest], len(alike)
    centred = (marks - marks.mean(axis=2, keepdims=True)).reshape(versions, rows, -1)
    marks = marks.reshape(versions, rows, -1)
    weight = np.repeat(space.sizes, space.sizes)[rest]
    position, question = np.arange(rows) % size, np.arange(rows) // size

    square = (marks * weight) @ marks.mT + (centred * weight) @ centred.mT
    square += _POSITION * (position[:, None] == position)
    twins = marks @ marks.mT == attributes - 1
    overlap = 4.0 * questions + 4.0 * space.start[-1]
    square += (question[:, None] == question) * (overlap + _NEVER * twins)

    single = space.shares.diagonal()
    linked = rows * (space.shares[rest, own] - np.outer(single[rest], single[own]))
    slope = -(marks * weight) @ targets.together[:, rest, own] - (centred * weight) @ linked
    slope -= _POSITION * targets.positions[:, own].mT[:, position]
    slope += _NEVER * space.closed_levels(alike, at).reshape(versions, rows, -1)
    return square, slope
