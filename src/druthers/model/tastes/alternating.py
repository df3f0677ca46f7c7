"""A quick fit of μ and V by alternating least squares, where items are too many for eigenvectors.

After a pass, a person's answers are about a measurement of each item that they met, as m + g/G with
precision G, less a level of their own.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats
from druthers.ep.compiled.ridge import Cells, Side, regress

_ROUNDS = 5
# Variational Bayes adds all of the other side's variance to a ridge, and switches off factors that
# the fit would keep. With none of it, weak factors fit noise.
_SHARE_OF_DOUBT = 0.3
_LEVEL_PRECISION = 1e-3


class Guess(NamedTuple):
    mean: Floats  # μ
    mean_variance: Floats
    factors: Floats  # V, with the strongest first
    variance: Floats


def _cells(table: sparse.csr_array | sparse.csc_array) -> Cells:
    said = table.data.view(np.float32).reshape(-1, 2)
    return Cells(table.indptr.astype(np.int64), table.indices.astype(np.int32, copy=False), said)


def alternated(said: sparse.csr_array, mean: Floats, spread: float, typical: Floats) -> Guess:
    """`said` is (users, items) of g + iG, and is overwritten. The priors' variances start as
    `spread` for μ, and `typical` for each factor."""
    root = np.sqrt(said.data.imag.clip(1e-9))
    said.data.real = said.data.real / root + root * mean.astype(np.float32)[said.indices]
    said.data.imag = root
    of_people, of_items = _cells(said), _cells(said.tocsc())
    weight = np.bincount(said.indices, np.square(root), len(mean)) + 1e-12
    # Random people, so that the start does not depend on the items' order.
    tastes = np.random.default_rng(0).standard_normal((said.shape[0], len(typical)))
    people, doubt = Side(np.zeros(len(tastes)), tastes, tastes[:0]), np.zeros(len(typical))
    items = regress(of_items, people, 1.0 / np.append(typical, spread), doubt)
    for done in range(_ROUNDS):
        blur = _SHARE_OF_DOUBT * np.average(items.variance, 0, weight) * bool(done)
        people = regress(of_people, items, np.append(np.ones_like(blur), _LEVEL_PRECISION), blur)
        # Tastes get their prior's covariance, and V orthogonal columns. That saves many rounds.
        doubt = people.variance.mean(axis=0) if done else np.square(people.factors).mean(axis=0)
        values, axes = np.linalg.eigh(
            people.factors.T @ people.factors / len(tastes) + np.diag(doubt)
        )
        values = values.clip(1e-12)
        stretch = axes * np.sqrt(values)
        turn = np.linalg.eigh(stretch.T @ (items.factors.T @ items.factors) @ stretch)[1][:, ::-1]
        stretch, whitening = stretch @ turn, axes / np.sqrt(values) @ turn
        if done:
            typical = np.mean(np.square(items.factors @ stretch) + items.variance @ stretch**2, 0)
        spread = items.offset.var() + np.mean(1.0 / (weight + 1.0 / spread))
        people = Side(people.offset - people.offset.mean(), people.factors @ whitening, tastes[:0])
        blur = _SHARE_OF_DOUBT * doubt @ whitening**2 * bool(done)
        items = regress(of_items, people, 1.0 / np.append(typical, spread), blur)
    mean = items.offset - items.offset.mean()
    return Guess(mean, 1.0 / (weight + 1.0 / spread), items.factors, items.variance)
