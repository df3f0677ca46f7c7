"""Making room for interactions, which need some of the overlap that a balanced design avoids.

Levels are swapped between rows in the same position, which keeps each one's count there. A swap is
taken if it raises det(M), where M is a version's information plus the others' average. If it moves
a row by d, and c was that row less its question's mean, M gains cd' + dc' + (1 - 1/size) dd'.
"""

from itertools import product

import numpy as np

from druthers.analysis.design.quality import information
from druthers.analysis.design.terms import Terms
from druthers.core.arrays import Floats, Integers
from druthers.core.progress import steps

PARTNERS = 16  # rows tried for each swap
_SWEEPS, _BATCHES = 3, 4
_NUMBERS_AT_ONCE = 2_000_000
_RIDGE = 1e-4  # so that a design that confounds something can find its way out


def exchange(design: Integers, terms: Terms, random: np.random.Generator) -> None:
    """In place. `design` is (versions, questions, alternatives, attributes)."""
    (versions, questions, size, attributes), unknowns = design.shape, terms.contrasts.shape[1]
    most = _NUMBERS_AT_ONCE // (unknowns * max(unknowns, questions * size, 4 * PARTNERS))
    step, total = max(1, min(versions // _BATCHES, most)), information(design, terms)
    for _, begin in steps(list(product(range(_SWEEPS), range(0, versions, step))), "interactions"):
        batch = design[begin : begin + step]
        total -= information(batch, terms)
        others = total / max(versions - len(batch), 1) + _RIDGE * np.eye(unknowns)
        for at in steps(range(attributes)):
            _swap_levels(batch, at, terms, others, random)
        total += information(batch, terms)


def _swap_levels(
    design: Integers, at: int, terms: Terms, others: Floats, random: np.random.Generator
) -> None:
    """Gives each row its best swap of one attribute, in all versions at once."""
    versions, questions, size, _ = design.shape
    coded, centred = terms.coded(design), terms.centred(design).reshape(versions, -1, len(others))
    inverse = np.linalg.inv(centred.mT @ centred + others)
    form = np.kron([[0.0, 1.0], [1.0, 1.0 - 1.0 / size]], np.eye(2))  # of both c, then both d
    for row in random.permutation(questions * size if questions > 1 else 0).tolist():
        home, place = divmod(row, size)
        away = random.permutation(np.delete(np.arange(questions), home))[:PARTNERS]
        both = np.column_stack([np.full_like(away, home), away])
        after = design[:, both, place]  # (versions, swaps, 2, attributes)
        after[..., at] = after[..., ::-1, at]
        before, recoded = coded[:, both, place], terms.coded(after)
        moves = np.concatenate([before - coded.mean(axis=2)[:, both], recoded - before], axis=2)
        solved = (moves.reshape(versions, -1, len(others)) @ inverse).reshape(moves.shape)
        factor = np.eye(4) + form @ solved @ moves.mT
        is_twin = (design[:, both] == after[..., None, :]).all(axis=-1).any(axis=-1)
        ratio = np.linalg.det(factor) * ~(is_twin | terms.space.is_banned(after)).any(axis=-1)
        better = np.flatnonzero(ratio.max(axis=1) > 1.0 + 1e-9)
        best = better, ratio[better].argmax(axis=1)
        rows = better[:, None], both[best[1]], place
        design[rows], coded[rows] = after[best], recoded[best]
        inverse[better] -= solved[best].mT @ np.linalg.solve(factor[best], form @ solved[best])
