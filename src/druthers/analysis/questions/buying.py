"""The votes that sharpen one board most for their cost, from contexts that each have their own.

Each item has a covariance C over the boards. A vote in context s, with the information h on the
item, takes h C[s] C[s]' / (1 + h C[s, s]) off it. So a judge's votes lose their gain as its own
board becomes known, whatever is left of the one wanted. Items are taken as independent, since a
root that is made of draws would tie every board to every other. What that misses most is the
board's stretch, of which close pairs tell little, so it counts as one more item.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from druthers.analysis.questions.gains import shrinkage
from druthers.core.arrays import Floats, Integers, owners
from druthers.core.posterior import Posterior


class Source(NamedTuple):
    cost: float
    taste: float  # the variance that all its votes on an item share, if few people cast them
    known: Floats  # (items,) the information in its votes so far


def information_in(
    board: Posterior, shown: Integers, stretch: Floats, asks_worst: bool
) -> sparse.csr_array:
    """For (questions, size): on each item or coefficient, and last on the direction `stretch`.

    A choice among K even items tells 4 / K² of what all its pairs would.
    """
    count, size = shown.shape
    a, b = (shown[:, side].ravel() for side in np.triu_indices(size, 1))
    each = shrinkage(board.likelihood, *board.population.differences(a, b))
    each *= 4.0 / size**2 * (1 + (asks_worst and size > 2))
    sums = sparse.csr_array((each, np.arange(len(a)), np.arange(count + 1) * (len(a) // count)))
    coded: Any = board.steady.coded or sparse.eye_array(board.items, format="csr").__getitem__
    lines = sparse.csr_array(coded(a) - coded(b))
    along = sparse.csr_array((lines @ stretch)[:, None])
    return sparse.csr_array(sums @ sparse.hstack([lines, along], "csr").power(2))


def purchases(
    covariance: Floats, offers: Sequence[sparse.csr_array], sources: Sequence[Source]
) -> Iterator[tuple[int, float]]:
    """Without end: the best offer, and what it takes off the summed variance of the last board.

    `covariance` is (items, boards, boards), and is used up. The other boards are the `sources`',
    each of which `offers` questions with this `information_in` them.
    """
    cost, taste, known = map(np.array, zip(*sources, strict=True))
    context = np.repeat(np.arange(len(offers)), [own.shape[0] for own in offers])
    information = sparse.vstack(offers, "csr")
    offer, item, each = owners(information.indptr), information.indices, information.data
    source, repeated = context[offer], np.zeros(len(offer))
    shared, own = covariance[:, -1], covariance.diagonal(axis1=1, axis2=2)
    while True:
        # Votes with the information P and a taste in common tell only P / (1 + P taste).
        told = each / (1.0 + taste[source] * known[source, item]) ** 2
        # One question, however often it is asked, tells only of its own items' differences.
        fall = told * (shared[item, source] / (1.0 + repeated * own[item, source])) ** 2
        gain = np.bincount(offer, fall, len(context))
        best = int(np.argmax(gain / cost[context]))
        yield best, float(gain[best])
        at, asked = slice(*information.indptr[best : best + 2]), context[best]
        repeated[at] += told[at]
        known[asked, item[at]] += each[at]
        line = covariance[item[at], asked]
        step = told[at] / (1.0 + told[at] * line[:, asked])
        covariance[item[at]] -= step[:, None, None] * line[:, :, None] * line[:, None]
