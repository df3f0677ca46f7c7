"""How alike products are. Those that differ little share their noise, and so count as one offer.

Two products' likeness is 1 less the sum of their `gaps` over the attributes, and at least 0.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.coding import Coding
from druthers.core.profiles import Profiles

#: The utility that alone makes two products distinct. A number's is one logit: with much less, a
#: product would gain more by parting from its copies than it loses by the higher price.
NUMBER_REACH, TEXT_REACH = 0.55, 0.3


def part_of_offer(likeness: Floats) -> Floats:
    """Of a product with this likeness to each product on the last axis, itself included.

    It is 1 / n among n copies. In general it is the geometric mean, over thresholds from 0 to 1,
    of one over the number that are so alike. Its log thus changes evenly as products part.
    """
    steps = np.diff(np.log(np.arange(1, likeness.shape[-1] + 1)), prepend=0.0)
    return np.asarray(np.exp(np.sort(-likeness) @ steps))


def varied(coding: Coding, product: Profiles, attribute: int, values: Floats) -> Floats:
    """(values, worths): the weights of one product, with each of these values of an attribute."""
    copies = product.take(np.zeros(len(values), np.int64))
    is_own = np.arange(len(product.attributes)) == attribute
    return coding.weights(replace(copies, values=np.where(is_own, values[:, None], copies.values)))


def gaps(
    coding: Coding, product: Profiles, attribute: int, others: Floats
) -> Callable[[Floats, Floats], Floats]:
    """From worths and weights, to the gaps (others, draws) from one product's value to `others`.

    For a number it is all that the utility rises and falls on the way. That is each person's own,
    or the share would rise with price among those who mind price least. Text levels are as far
    apart as their attribute matters on average, so that two brands of equal worth stay distinct.
    """
    values = np.append(product.values[0, attribute], others)
    rungs = np.union1d(values, coding.knots[coding.span(attribute)])
    weights, place = varied(coding, product, attribute, rungs), rungs.searchsorted(values)
    moved = np.flatnonzero(np.ptp(weights, axis=0))  # the other worths are the same on every rung
    weights = weights[:, moved]

    def of_number(worths: Floats, _: Floats) -> Floats:
        steps = np.abs(np.diff(weights, axis=0, prepend=weights[:1]) @ worths.T[moved])
        way = steps.cumsum(axis=0) / NUMBER_REACH
        return np.asarray(np.abs(way[place[1:]] - way[place[0]]))

    def of_text(worths: Floats, weight: Floats) -> Floats:
        matters = np.ptp(weights @ worths.T[moved], axis=0) @ weight
        return np.asarray((place[1:, None] != place[0]) * (matters / TEXT_REACH) ** 2)

    return of_number if product.attributes[attribute].is_number else of_text


def text_gaps(coding: Coding, profiles: Profiles, worths: Floats, weight: Floats) -> Floats:
    """(profiles, attributes): the gap that another level would open, and 0 for a number."""
    found = np.zeros(profiles.values.shape)
    for row, at in np.ndindex(found.shape):
        if not profiles.attributes[at].is_number:
            levels, product = coding.knots[coding.span(at)], profiles.take(np.array([row]))
            found[row, at] = gaps(coding, product, at, levels)(worths, weight).max()
    return found


def parts_of_offers(coding: Coding, profiles: Profiles) -> Callable[[Floats, Floats], Floats]:
    """From worths and weights, to the part of an offer (draws, profiles) that each profile is."""
    products = profiles.take(rows := np.flatnonzero(~profiles.is_none))
    codes = np.array([np.unique(own, return_inverse=True)[1] for own in products.values.T])
    # Text is cheaper, and settles most pairs.
    order = np.argsort([attribute.is_number for attribute in profiles.attributes]).tolist()

    @cache
    def gaps_from(product: int, at: int) -> Callable[[Floats, Floats], Floats]:
        return gaps(coding, products.take(np.array([product])), at, products.values[:, at])

    def parts(worths: Floats, weight: Floats) -> Floats:
        found = np.full((len(profiles), len(worths)), 1.0 / max(1, len(profiles) - len(rows)))
        for product, row in enumerate(rows):
            near, likeness = np.arange(len(rows)), np.ones((len(rows), 1))
            for at in order:
                if (codes[at, near] != codes[at, product]).any():
                    likeness = (likeness - gaps_from(product, at)(worths, weight)[near]).clip(0.0)
                    near, likeness = near[kept := likeness.any(axis=1)], likeness[kept]
                if len(near) == 1:
                    break
            found[row] = 1.0 if len(near) == 1 else part_of_offer(likeness.T)
        return found.T

    return parts
