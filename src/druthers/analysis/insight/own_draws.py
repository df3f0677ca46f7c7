"""Draws of each person's utilities, with their scores and ranks.

They are (people, items, draws) in single precision, so that loops over the draws are vectorised.
The population's one ranking does without this module, and so without the compiler.
"""

import numpy as np

from druthers.core.arrays import Floats, Integers, Singles
from druthers.ep.compiled.jit import kernel, lean

#: The chance of winning is tabled for these leads, with `FINENESS` in a unit of utility.
FINENESS = 64
LEADS = np.arange(-32 * FINENESS, 32 * FINENESS + 1) / FINENESS
_MOST_KNOTS = 512


@kernel
def draw_and_score(
    noise: Singles,
    means: Floats,
    deviations: Floats,
    reach: float,
    chances: Floats,
    strides: Integers,
    drawn: Singles,
    scores: Singles,
    outside: Integers,
) -> None:
    """Fills the last three. `noise` is mirrored, and scaled to the `deviations`; `outside` counts
    the draws that lie `reach` of those below the mean.

    The scores are those of `scores_on_grid`, but for a constant. `chances` are at the `LEADS`,
    of which a person's grid takes one in `strides`.
    """
    people, size, draws = drawn.shape
    for person in range(people):
        low, high = np.inf, -np.inf
        for item in range(size):
            mean, deviation = means[person, item], deviations[person, item]
            outside[person, item], furthest = _draw(
                noise[person, item], mean, deviation, reach, drawn[person, item]
            )
            low, high = min(low, mean - furthest), max(high, mean + furthest)
        stride = max(strides[person], int((high - low) * FINENESS / _MOST_KNOTS) + 1)
        knots, per_unit = int((high - low) * FINENESS / stride) + 4, FINENESS / stride
        against, mass = np.empty((knots, knots), np.float32), np.zeros((draws, knots), np.float32)
        _tabulate(chances, stride, 1.0 / max(size - 1, 1), against)
        grid = np.float32(low - 0.5 / per_unit), np.float32(per_unit)
        _share_out(drawn[person], grid[0], grid[1], scores[person], mass)
        _read_off(np.dot(mass, against), scores[person])


@lean
def _draw(
    noise: Singles, mean: float, deviation: float, reach: float, drawn: Singles
) -> tuple[int, float]:
    """Returns how many draws lie `reach` deviations below the mean, and how far the furthest is."""
    half, total, furthest = len(noise), 0.0, 0.0
    for at in range(half):
        total += noise[at] * noise[at]
        furthest = max(furthest, abs(noise[at]))
    spread = np.sqrt(total / half + 1e-30)
    centre, scale = np.float32(mean), np.float32(deviation / spread)
    far, outside, mirrored = np.float32(reach * spread), 0, drawn[half:]
    for at in range(half):
        drawn[at], mirrored[at] = centre + scale * noise[at], centre - scale * noise[at]
        outside += abs(noise[at]) > far
    return outside, furthest * deviation / spread


@lean
def _tabulate(chances: Floats, stride: int, share: float, against: Singles) -> None:
    knots, middle, last = len(against), len(chances) // 2, len(chances) - 1
    for apart in range(1 - knots, knots):
        at = middle + stride * apart
        below, above = (
            chances[min(max(at - stride, 0), last)],
            chances[min(max(at + stride, 0), last)],
        )
        # Sharing out and reading off blur a difference by a variance of step² / 3.
        chance = (8.0 * chances[min(max(at, 0), last)] - below - above) / 6.0 - 0.5
        for theirs in range(max(-apart, 0), min(knots - apart, knots)):
            against[theirs, theirs + apart] = share * chance


@lean
def _share_out(
    drawn: Singles, start: np.float32, per_unit: np.float32, places: Singles, mass: Singles
) -> None:
    first, last = np.float32(0.0), np.float32(mass.shape[1] - 2)
    for item in range(len(drawn)):
        for draw in range(len(mass)):
            place = (drawn[item, draw] - start) * per_unit
            places[item, draw] = min(place, last) if place > first else first  # even from a NaN
        for draw in range(len(mass)):
            place = places[item, draw]
            knot, beyond = np.uint32(place), place - np.floor(place)
            mass[draw, knot] += np.float32(1.0) - beyond
            mass[draw, knot + np.uint32(1)] += beyond


@lean
def _read_off(wins: Singles, places: Singles) -> None:
    for item in range(len(places)):
        for draw in range(len(wins)):
            place = places[item, draw]
            knot, beyond = np.uint32(place), place - np.floor(place)
            below = wins[draw, knot]
            places[item, draw] = below + beyond * (wins[draw, knot + np.uint32(1)] - below)


@kernel
def ranks_at(values: Singles, places: Integers) -> None:
    """Replaces `places` (people, items, k) among each item's sorted ranks by those ranks."""
    people, size, draws = values.shape
    ahead, times = np.empty(draws, np.int32), np.empty(size, np.int64)
    for person in range(people):
        for item in range(size):
            _count_ahead(values[person], item, ahead, times)
            for at in range(places.shape[2]):
                rank, passed = 0, 0
                while passed <= places[person, item, at]:
                    rank, passed = rank + 1, passed + times[rank]
                places[person, item, at] = rank


@lean
def _count_ahead(values: Singles, item: int, ahead: Integers, times: Integers) -> None:
    """How many `times` so many items are ahead of this one."""
    size, draws = values.shape
    for draw in range(draws):
        ahead[draw] = 0
    for other in range(0, size, 4):  # four at once, for fewer stores
        b, c = other + 1 if other + 1 < size else item, other + 2 if other + 2 < size else item
        d = other + 3 if other + 3 < size else item
        for draw in range(draws):
            own = values[item, draw]
            two = (values[other, draw] > own) + (values[b, draw] > own)
            ahead[draw] += two + (values[c, draw] > own) + (values[d, draw] > own)
    for count in range(size):
        times[count] = 0
    for draw in range(draws):
        times[ahead[draw]] += 1
