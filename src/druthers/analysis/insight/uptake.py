"""Which items a person is likely to take up, from those that they and others have met.

Each item is a ridge regression on the others, and one inverse gives them all (EASE; Steck 2019).
Where it predicts better, a person's projection on the leading factors is added, to smooth it.
A large catalogue is cut into blocks by popularity, each of which sees the rest through a few
factors. `met` is a sparse (people, items) matrix of ones throughout.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers, owners
from druthers.core.linalg import squares
from druthers.core.progress import steps

_LARGEST_BLOCK, _MOST_WEIGHTS, _FACTORS = 4096, 2**27, 64
_FLOOR = 0.01  # times an item's popularity, which orders what nothing else speaks for
# The trial that sets the penalty: its items and people at most, and the share that it hides.
_TRIAL_ITEMS, _TRIAL_PEOPLE, _HIDDEN = 1024, 2000, 0.2
_PENALTIES, _RANKS = (np.log(4.0), np.log(16384.0)), (0, 8, 16, 32, 64)
# A balanced deal is slightly predictable, so popularity must be beaten by a margin, and surely.
_LEAST_LIFT, _SURE = 1.02, 2.5
_MOST_ANSWERS = 20_000_000  # past which a sample of the people is learned from


def met_by(answers: Answers) -> Any:
    """Ratings count even if they put no item above another."""
    pairs, users, items = answers.pairs, [answers.pairs.user] * 2, []
    for sets in filter(len, (answers.sets, answers.idle_ratings)):
        users.append(sets.met(sets.user.repeat(np.diff(sets.start))))
        items.append(sets.met(sets.item))
    cells = np.concatenate(users), np.concatenate([pairs.a, pairs.b, *items])
    shape = len(answers.users), len(answers.items)
    met = sparse.csr_array((np.ones(len(cells[0]), np.float32), cells), shape)
    met.data[:] = 1.0
    return met


@dataclass(frozen=True)
class Uptake:
    place: Integers  # (items,) in order of popularity, which the blocks follow
    within: Floats  # (items, width) each item's weight for those of its block
    loadings: Floats  # (items, factors)
    across: Floats  # (factors, blocks × width)
    popularity: Floats  # (items,) shares
    is_of_clicks: bool  # which say nothing more of liking

    @classmethod
    def learn(cls, met: Any, penalty: float, rank: int, is_of_clicks: bool) -> Self:
        items, by_item = met.shape[1], _weighted(met).T.tocsr()
        count = -(-items // min(_LARGEST_BLOCK, _MOST_WEIGHTS // items))
        width = -(-items // count)
        loadings, back = _factors(by_item, _FACTORS if count > 1 else rank)
        shared = loadings.shape[1] if count > 1 else 0  # one block has no others to see
        factors = by_item.T @ loadings[:, :shared]
        of_factors, with_factors = factors.T @ factors, by_item @ factors
        counts, within = met.sum(axis=0) + 0.5, np.zeros((items, width), np.float32)
        order = np.argsort(-counts, kind="stable")
        across = np.zeros((loadings.shape[1], count * width), np.float32)
        across[:, :items] = _tapered(back, rank)[:, order]
        for begin in steps(range(0, items, width), "what goes with what"):
            block = order[begin : begin + width]
            size, own = len(block), loadings[block, :shared]
            gram = (by_item[block] @ by_item[block].T).toarray()
            # The factors leave out the block's own items, so that none predicts itself.
            cross = with_factors[block] - gram @ own
            outside = of_factors - with_factors[block].T @ own - own.T @ cross
            weights = _regressions(np.block([[gram, cross], [cross.T, outside]]), penalty)
            across[:shared, begin : begin + size] += weights[size:, :size]
            within[block, :size] = weights[:size, :size] - own @ weights[size:, :size]
        return cls(
            np.argsort(order),
            within,
            loadings,
            across,
            (counts / counts.sum()).astype(np.float32),
            is_of_clicks,
        )

    def of(self, met: Any) -> Floats:
        """(people, items), positive, and for each person in proportion to the chances.

        Items that came after those learned from are as likely as the least popular.
        """
        (people, items), (known, width) = met.shape, self.within.shape
        met = met[:, :known] if items > known else met
        blocks = self.across.shape[1] // width
        line = owners(met.indptr) * blocks + self.place[met.indices] // width
        by_block = sparse.csr_array((met.data, (line, met.indices)), (people * blocks, known))
        scores = (by_block @ self.within).reshape(people, -1)
        if self.across.size:
            scores += (met @ self.loadings) @ self.across
        scores = scores.take(self.place, axis=1)
        scores = np.maximum(scores, 0.0, out=scores) + _FLOOR * self.popularity
        if items > known:
            least = _FLOOR * self.popularity.min()
            return np.pad(scores, ((0, 0), (0, items - known)), constant_values=least)
        return np.asarray(scores)


def uptake_of(answers: Answers, mean: Floats) -> Uptake | None:
    """None unless the answers show that people chose their items. `mean` is the population's.

    A click is a choice. Otherwise, people's items must tell more of their others than popularity
    does, which a survey's random or versioned deal does not. Someone else put a pair or a set
    together, perhaps by topic or in waves, so there the popular items must be the liked ones too.
    """
    if (step := -(-len(answers) // _MOST_ANSWERS)) > 1:
        answers = answers.of_users(np.arange(0, len(answers.users), step))
    met, sets = met_by(answers), answers.sets
    is_of_clicks = 2 * sets.answers()[sets.are_clicks()].sum() > len(answers)
    if not is_of_clicks and 2 * sets.answers()[sets.are_ratings()].sum() <= len(answers):
        counts = met.sum(axis=0)
        popularity, liking = (own - own.mean() for own in (counts[counts > 0], mean[counts > 0]))
        if not _is_positive(popularity * liking):
            return None
    penalty, rank, gains = _trial(met)
    is_choice = is_of_clicks or _is_positive(gains)
    return Uptake.learn(met, penalty, rank, is_of_clicks) if is_choice else None


def _is_positive(sample: Floats) -> bool:
    return bool(sample.sum() > _SURE * np.sqrt(sample @ sample))


def _trial(met: Any) -> tuple[float, int, Floats]:
    """The penalty and rank that best predict hidden items from people's others; and the gains.

    There is a gain on popularity for each person tried, unless another has the very same items.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    random = np.random.default_rng(0)
    _, alike, copies = np.unique(
        met @ random.random(met.shape[1]), return_inverse=True, return_counts=True
    )
    items, kept = np.argsort(-met.sum(axis=0), kind="stable")[:_TRIAL_ITEMS], met.copy()
    kept.data *= random.random(met.nnz) >= _HIDDEN
    kept.eliminate_zeros()
    weighted, kept = _weighted(kept)[:, items], kept[:, items]
    gram, counts = (weighted.T @ weighted).toarray(), kept.sum(axis=0)
    people = random.permutation(np.flatnonzero(np.diff(kept.indptr)))[:_TRIAL_PEOPLE]
    known = kept[people]
    is_open = 1.0 - known.toarray()
    hidden = met[people][:, items].toarray() * is_open

    def cosines(scores: Floats) -> Floats:
        """With each person's hidden items. Like a list, it does not depend on the scores' scale."""
        scores = np.maximum(scores, 0.0) * is_open
        return np.asarray(
            np.vecdot(scores, hidden) / np.sqrt(squares(scores) * hidden.sum(axis=1) + 1e-20)
        )

    @cache
    def regressed(log_penalty: float) -> Floats:
        return np.asarray(known @ _regressions(gram.copy(), float(np.exp(log_penalty))))

    best = minimize_scalar(
        lambda at: -cosines(regressed(at)).sum(), bounds=_PENALTIES, options={"xatol": 0.3}
    ).x
    loadings, back = _factors(weighted.T.tocsr(), max(_RANKS))
    factors = known @ loadings
    rank = max(_RANKS, key=lambda at: cosines(regressed(best) + factors @ _tapered(back, at)).sum())
    odds = counts / (np.count_nonzero(np.diff(met.indptr)) + 1.0 - counts)
    gains = cosines(regressed(best)) - _LEAST_LIFT * cosines(odds)
    return float(np.exp(best)), rank, gains[copies[alike[people]] == 1]


def _weighted(met: Any) -> Any:
    """In the squares, a person with n items weighs 1/√n, or the busiest would decide everything."""
    counts = np.diff(met.indptr)
    weight = np.maximum(counts, 1) ** -0.5
    root = np.sqrt(weight * met.nnz / max(weight @ counts, 1.0)).astype(np.float32)
    return sparse.csr_array((root.repeat(counts), met.indices, met.indptr), met.shape)


def _regressions(gram: Floats, penalty: float) -> Floats:
    """Column j has the others' weights for j, which are -P[:, j] / P[j, j]. `gram` is used up.

    A popular item's weights are held a little tighter, since it is in most of the sums.
    """
    np.fill_diagonal(gram, gram.diagonal() + penalty * (np.abs(gram.diagonal()) + 1.0) ** 0.25)
    root, failed = lapack.spotrf(gram.T, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the items' regressions are singular")
    upper = lapack.spotri(root, overwrite_c=True)[0]
    weights = upper + upper.T
    weights /= -upper.diagonal()
    np.fill_diagonal(weights, 0.0)
    return np.ascontiguousarray(weights)


def _factors(by_item: Any, factors: int) -> tuple[Floats, Floats]:
    """To the leading singular vectors, with popular items damped, and back again."""
    if (factors := min(factors, min(by_item.shape) - 1)) < 1 or not by_item.nnz:
        return (none := np.empty((by_item.shape[0], 0), np.float32)), none.T
    from scipy.sparse.linalg import svds  # slow to import

    damping = (by_item.power(2).sum(axis=1)[:, None] + 1.0) ** -0.25
    vectors, values, _ = svds(
        (by_item * damping).tocsr(), factors, tol=0.1, rng=0, return_singular_vectors="u"
    )
    vectors = vectors[:, np.argsort(-values)]
    return np.ascontiguousarray(damping * vectors), (vectors / damping).T


def _tapered(back: Floats, rank: int) -> Floats:
    """The first factor counts half as much as the regression, and those past `rank` nothing."""
    left = (rank - np.arange(len(back), dtype=np.float32)).clip(0.0)
    return np.asarray(back * (0.5 * left[:, None] / max(rank, 1)))
