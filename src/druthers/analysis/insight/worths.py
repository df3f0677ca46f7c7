"""What is read from lines of worths: importances, willingness to pay, and how well they fit."""

from collections.abc import Callable

import numpy as np

from druthers.analysis.insight.crowd import Crowd, Estimate, posteriors
from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers
from druthers.core.coding import Coding
from druthers.core.normals import even_normals
from druthers.core.part_worths import PartWorths
from druthers.core.profiles import Profiles
from druthers.ep.choosing import choice_chances

_DRAWS = 256  # of one person
_FAR = 3.0  # times the range of the other prices
_NUMBERS_AT_ONCE = 2_000_000
_MIDDLE = 0.1  # the share of people who stand in for the median, which is rough in a small sample


def ranges(coding: Coding, worths: Floats) -> Floats:
    """(..., attributes): from the worst level to the best. Each interaction adds what it does to
    that, on average over the other attribute's levels."""
    levels, first = worths[..., : coding.none], coding.start[:-1]
    best, worst = (end.reduceat(levels, first, -1) for end in (np.maximum, np.minimum))
    plain = np.asarray(best - worst)
    found = plain.copy()
    for at in np.unique(coding.pairs).tolist():
        for cells in coding.cells_of(at):
            each = np.ptp(worths[..., None, coding.span(at)] + worths[..., cells], axis=-1)
            found[..., at] += each.mean(axis=-1) - plain[..., at]
    return found


def _total(own_ranges: Floats) -> Floats:
    return np.asarray(own_ranges.sum(axis=-1, keepdims=True) + 1e-300)


def importances(coding: Coding, worths: Floats) -> Floats:
    """(..., attributes): each range as a share of all."""
    own = ranges(coding, worths)
    return own / _total(own)


def mean_importances(crowd: Crowd, level: float) -> Estimate:
    """An idle attribute's interval reaches up to the spread that may have gone unseen, and down to
    nothing if its mean may be nothing too."""
    coding, population = crowd.learned.coding, crowd.learned.population
    value, low, high = crowd.estimate(lambda own, weight: weight @ importances(coding, own), level)
    other = crowd.weight @ importances(coding, crowd.more_varied().worths)
    doubt = np.linalg.norm(np.hstack([population.mean_root, crowd.unsure]), axis=1)
    is_nothing = (np.abs(crowd.weight @ crowd.coefficients) < 2.0 * doubt) & population.is_idle
    matters = np.isin(
        np.arange(len(value)), [*coding.owner[~is_nothing & ~coding.is_bend], *coding.pairs.flat]
    )
    return Estimate(
        value, matters * np.minimum(low, other).clip(0.0), np.maximum(high, other).clip(0.0, 1.0)
    )


def levels(coding: Coding, worths: Floats) -> Floats:
    """(..., levels): the part-worths, that of "none" if the study had it, and the cells."""
    return np.delete(worths, np.s_[coding.none + coding.has_none : coding.slopes.stop], axis=-1)


def zero_centred(coding: Coding, worths: Floats) -> Floats:
    """(..., levels): the part-worths, scaled so that the average attribute has a range of 100."""
    own = ranges(coding, worths)
    return np.asarray(levels(coding, worths) * (100.0 * own.shape[-1] / _total(own)))


def price_slopes(coding: Coding, worths: Floats, price: int) -> Floats:
    """(...) the utility lost for each unit of price, from the lowest tested to the highest.

    An end that lies far from all other prices is left out, or its long stretch would set the slope.
    """
    own, knots = worths[..., coding.span(price)], coding.knots[coding.span(price)]
    first = int(len(knots) > 2 and knots[1] - knots[0] > _FAR * np.ptp(knots[1:]))
    last = -1 - int(len(knots) > 2 and knots[-1] - knots[-2] > _FAR * np.ptp(knots[:-1]))
    return np.asarray((own[..., first] - own[..., last]) / (knots[last] - knots[first]))


def payments(coding: Coding, worths: Floats, price: int, versus: Integers) -> Floats:
    """(..., levels): the price that offsets each level's lead over the one that it is `versus`.

    Whoever does not mind a higher price would pay any amount for what they prefer. A plain ratio
    would turn their sign round, and count them among those who want to be paid for it.
    """
    lead, slope = (
        worths[..., : coding.none] - worths[..., versus],
        price_slopes(coding, worths, price),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(
            np.abs(lead) < 1e-12, 0.0, lead / np.where(slope > 1e-300, slope, 0.0)[..., None]
        )


def median_payments(crowd: Crowd, price: int, versus: Integers, level: float) -> Estimate:
    """A figure that no amount bounds is not finite."""
    coding = crowd.learned.coding

    def middle(worths: Floats, _: Floats) -> Floats:
        cut = int(len(worths) * (1.0 - _MIDDLE) / 2)
        return np.asarray(np.sort(payments(coding, worths, price, versus), 0)[cut:-cut].mean(0))

    each = payments(coding, crowd.worths, price, versus)
    median = np.quantile(each, 0.5, axis=0, weights=crowd.weight, method="inverted_cdf")
    with np.errstate(invalid="ignore"):
        base, others = crowd.replicated(middle)
        ends = np.quantile(others, [(1.0 - level) / 2, (1.0 + level) / 2], 0, method="nearest")
        low, high = ends - base
        return Estimate(median, median + np.minimum(low, 0.0), median + np.maximum(high, 0.0))


def personal(
    learned: PartWorths,
    users: Integers,
    figures: Callable[[Floats], Floats],
    level: float | None,
    median: bool = False,
) -> Estimate:
    """(users, figures): the posterior mean, or `median`, of each person's, with its interval.

    With no `level`, there are only the means.
    """
    normals, parts = even_normals(_DRAWS, len(learned.population.mean)), []
    tail = int(_DRAWS * (1.0 - (level or 0.0)) / 2)
    for _, means, roots in posteriors(learned, users, _DRAWS):
        drawn = figures(learned.coding.worths(means[:, None] + normals @ roots.mT))
        if level is None:
            parts.append(np.array([drawn.mean(axis=1)] * 3))
            continue
        drawn = np.ascontiguousarray(drawn.mT)
        drawn.sort()
        centre = drawn[..., _DRAWS // 2] if median else drawn.mean(axis=-1)
        parts.append(np.array([centre, drawn[..., tail], drawn[..., -1 - tail]]))
    return Estimate(*np.concatenate(parts, axis=1))


def fits(coding: Coding, answers: Answers, profiles: Profiles, worths: Floats) -> Floats:
    """(3, users), of first choices under each user's line of `worths`: the geometric mean of their
    chances, the same for random clicking, and the share that went to the likeliest."""
    sets, pairs = answers.sets, answers.pairs.take(answers.pairs.outcome != 0)
    won = np.where(pairs.outcome > 0, [pairs.a, pairs.b], [pairs.b, pairs.a]).T
    batches = [(pairs.user, won, pairs.count)]
    sizes, has_first = np.diff(sets.start), sets.group[sets.start[:-1] + 1] > 0
    for size in np.unique(sizes[has_first]):
        alike = np.flatnonzero(has_first & (sizes == size))
        shown = sets.item[sets.start[alike, None] + np.arange(size)]
        batches.append((sets.user[alike], shown, np.ones(len(alike), np.int32)))

    totals = np.zeros((4, len(answers.users)))
    for user, shown, count in batches:
        size = shown.shape[1]
        step = 1 + _NUMBERS_AT_ONCE // (size * worths.shape[1])
        for run in (slice(begin, begin + step) for begin in range(0, len(user), step)):
            weights = coding.weights(profiles.take(shown[run].ravel()))
            weights = weights.reshape(-1, size, worths.shape[1])
            chances = choice_chances(np.einsum("qkw,qw->qk", weights, worths[user[run]]))
            likeliest = chances >= chances.max(axis=1, keepdims=True) - 1e-12
            hit, nats = likeliest[:, 0] / likeliest.sum(axis=1), np.log(chances[:, 0] + 1e-300)
            for total, own in zip(
                totals, np.broadcast_arrays(1.0, nats, -np.log(size), hit), strict=True
            ):
                total += np.bincount(user[run], count[run] * own, len(total))
    means = totals[1:] / np.where(totals[0] > 0, totals[0], np.nan)
    return np.vstack([np.exp(means[:2]), means[2]])
