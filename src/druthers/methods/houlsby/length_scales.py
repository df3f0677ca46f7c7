"""Kernel length scales chosen by the evidence."""

from collections.abc import Callable
from dataclasses import replace
from itertools import count, product
from typing import Literal

from druthers.core.kernels import median_distance
from druthers.core.posterior import Fit
from druthers.core.problem import Problem

#: A number; None for the median distance; or the one that makes the answers most probable.
LengthScale = float | Literal["evidence"] | None
#: A whole fit, given the length scales on items and on users.
FitAt = Callable[[Problem, float | None, float | None], Fit]

# Steps and their limit, in doublings of the median distance.
_STEPS, _REACH = (1.0, 0.5, 0.25), 5.0
_LEAST_GAIN = 0.01  # nats; where the evidence is flat, the scale stays near the median
_NAMES = "length_scale", "user_length_scale"


def fit_tuned(fit_at: FitAt, problem: Problem, items: LengthScale, users: LengthScale) -> Fit:
    """The fit at these length scales, searching for those that are given as "evidence".

    It is a compass search over whole fits. The evidence of collab-gp jumps where a function is
    switched off, so its gradient would be a poor guide.
    """
    given, features = (items, users), (problem.item_features, problem.user_features)
    fixed = [None if scale == "evidence" else scale for scale in given]
    medians = {
        side: median_distance(points)
        for side, points in enumerate(features)
        if given[side] == "evidence" and points.size
    }
    if not medians:
        return fit_at(problem, *fixed)

    def scales_at(place: tuple[float, ...]) -> list[float | None]:
        # Rounded, so that the numbers in the note give the same fit again.
        return [
            float(f"{medians[side] * 2.0 ** place[side]:.3g}") if side in medians else scale
            for side, scale in enumerate(fixed)
        ]

    passes = count(1)
    trial = replace(problem, progress=lambda _, evidence: problem.progress(next(passes), evidence))
    place: tuple[float, ...] = (0.0, 0.0)
    best, tried = fit_at(trial, *scales_at(place)), {place}
    for step in _STEPS:
        start = None
        while place != start:
            start = place
            for side, move in product(medians, (-step, step)):
                while not problem.interrupted():
                    further = (*place[:side], place[side] + move, *place[side + 1 :])
                    if further in tried or abs(further[side]) > _REACH:
                        break
                    tried.add(further)
                    fit = fit_at(trial, *scales_at(further))
                    if not fit.log_evidence > best.log_evidence + _LEAST_GAIN:
                        break
                    best, place = fit, further

    notes = [
        f"The evidence chose {_NAMES[side]}={scales_at(place)[side]:g}"
        f"{', where the search ends' if abs(place[side]) == _REACH else ''}; "
        f"the median distance is {median:.3g}."
        for side, median in medians.items()
    ]
    converged = best.converged and not problem.interrupted()
    return replace(best, converged=converged, notes=(*best.notes, *notes))
