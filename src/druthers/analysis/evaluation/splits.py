"""Seeded splits: within each person, or else forward in time or by cluster, if there are any.

Both parts keep every label, so they share their indices. A row with a count stays whole.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Flags, Integers, starts
from druthers.core.errors import InputError
from druthers.core.situations import columns_of
from druthers.core.wording import counted

Split = tuple[Answers, Answers]  # to fit, and to score


def folds(answers: Answers, count: int = 5, seed: int = 0) -> Iterator[Split]:
    """Each question is held out once, and each person's are spread evenly over the folds.

    But a cluster is held out whole; and with times, the later half is held out a stretch at a time.
    """
    questions = len(answers.pairs) + len(answers.sets)
    if not 2 <= count <= questions:
        raise InputError(f"Cannot cut {questions:,} questions into {count} folds. Use 2 or more.")
    for column in columns_of(answers.circumstances, "time"):
        return _forward(answers, column, count)
    for column in columns_of(answers.circumstances, "cluster"):
        cluster = _clusters(answers, column)
        if (found := len(np.unique(cluster))) < count:
            raise InputError(f"{counted(found, 'cluster')} cannot fill {count} folds. Use fewer.")
        places = np.unique(cluster, return_inverse=True)[1]
        dealt = np.random.default_rng(seed).permutation(found)[places] % count
        return (_split(answers, dealt == each) for each in range(count))
    # Dealing on from one person to the next keeps the folds level, however few each person has.
    fold = _shuffled_places(_users(answers), np.random.default_rng(seed)) % count
    return (_split(answers, fold == each) for each in range(count))


def _clusters(answers: Answers, column: int) -> Integers:
    """A number for each question's cluster. One with none has a negative one of its own."""
    levels = answers.situations()[:, column]
    return np.where(np.isnan(levels), -1 - np.arange(len(levels)), levels).astype(np.int64)


def _forward(answers: Answers, column: int, count: int) -> Iterator[Split]:
    """Each stretch is predicted from all that came before it. Equal times are never parted."""
    sets, times = answers.sets, answers.situations()[:, column]
    if len(sets):  # ratings count at the time of the last
        times[len(answers.pairs) :] = np.maximum.reduceat(
            sets.situation[:, column], sets.start[:-1]
        )
    distinct, sizes = np.unique(times, return_counts=True)
    if len(distinct) <= count:
        raise InputError(
            f"{counted(len(distinct), 'time')} cannot fill {count} folds, each with an earlier "
            "time to learn from. Use fewer folds, or leave out --time."
        )
    steps = np.arange(count)
    first = starts(sizes).searchsorted(len(times) * (1.0 + steps / count) / 2.0)
    first = np.maximum.accumulate(first - steps).clip(1, len(distinct) - count) + steps
    return (
        (_taken(answers, times < begin), _taken(answers, (times >= begin) & (times < end)))
        for begin, end in pairwise([*distinct[first], np.inf])
    )


def holdout(answers: Answers, share: float = 0.2, seed: int = 0) -> Split:
    """Hold out this share of each person's questions, rounded at random, but never all."""
    if not 0.0 < share < 1.0:
        raise InputError(f"The share to hold out must lie between 0 and 1; it is {share}.")
    random, user = np.random.default_rng(seed), _users(answers)
    sizes = np.bincount(user, minlength=len(answers.users))
    held = np.minimum(np.floor(share * sizes + random.random(len(sizes))), sizes - 1)
    return _split(answers, _shuffled_places(user, random) - starts(sizes)[user] < held[user])


def _users(answers: Answers) -> Integers:
    return np.concatenate([answers.pairs.user, answers.sets.user])


def _shuffled_places(user: Integers, random: np.random.Generator) -> Integers:
    """Each question's place when they are sorted by user, and at random within a user."""
    return np.argsort(np.lexsort((random.random(len(user)), user)))


def _split(answers: Answers, held: Flags) -> Split:
    return _taken(answers, ~held), _taken(answers, held)


def _taken(answers: Answers, chosen: Flags) -> Answers:
    return answers.take(*np.split(chosen, [len(answers.pairs)]))
