"""Questions on sets, scored as a whole: the chance of each item being the first choice."""

import numpy as np

from druthers.core.answers import Sets
from druthers.core.arrays import Flags, Floats, owners, starts
from druthers.core.posterior import Posterior, Shown
from druthers.core.progress import steps
from druthers.ep.choosing import choice_chances

#: The most distinct items in a set that is given chances.
LARGEST_SET = 100
_DRAWS = 512
_DRAWN_AT_ONCE = 2_000_000
_IN_CACHE = 16  # sets


def first_choice_chances(posterior: Posterior, sets: Sets) -> Floats:
    """For each of `sets.item`, whatever its group.

    An item that a question has twice, with no covariates, is one offer. Its rows share its chance.
    """
    question, items = owners(sets.start), int(sets.item.max(initial=0)) + 1
    key = np.arange(len(question)) if sets.covariates.size else question * items + sets.item
    _, row, offer, repeats = np.unique(key, True, True, True)
    sizes = np.bincount(question[row], minlength=len(sets))
    start, chances = starts(sizes), np.ones(len(row))
    covariates = sets.covariates if sets.covariates.size else np.empty((len(question), 0))
    situation = sets.situations(sets.situation.shape[1])
    unit, average = posterior.likelihood.probit_unit, np.full(_DRAWS, 1.0 / _DRAWS)
    for size in steps(np.unique(sizes[sizes > 1]), "sets"):
        alike, step = np.flatnonzero(sizes == size), _DRAWN_AT_ONCE // (_DRAWS * size)
        for some in steps(np.split(alike, range(step, len(alike), step)), "sets"):
            places = start[some, None] + np.arange(size)
            rows = row[places]
            shown = Shown(sets.user[some], sets.item[rows], situation[some], covariates[rows])
            draws = posterior.drawn(shown, _DRAWS)
            for begin in range(0, len(some), _IN_CACHE):
                own = np.divide(draws[begin : begin + _IN_CACHE], unit, order="C")
                chances[places[begin : begin + _IN_CACHE]] = average @ choice_chances(own)
    return np.asarray((chances / repeats)[offer])


def has_first_choice(sets: Sets) -> Flags:
    """Which questions have one item above all the others, and are small enough to be scored."""
    return np.asarray((sets.group[sets.start[:-1] + 1] > 0) & (np.diff(sets.start) <= LARGEST_SET))


def first_choice_losses(posterior: Posterior, sets: Sets) -> Floats:
    """(2, questions): the log-loss and the error, where each has a first choice."""
    question, first = owners(sets.start), sets.start[:-1]
    chances = first_choice_chances(posterior, sets)
    # Items that are equally likely share the credit.
    likeliest = chances >= np.maximum.reduceat(chances, first)[question] - 1e-12
    nats = -np.log(np.maximum(chances[first], np.finfo(np.float64).tiny))
    return np.array([nats, 1.0 - likeliest[first] / np.bincount(question, likeliest)])
