"""Comparing two models' answers, whatever their order and however their labels are numbered."""

import numpy as np
import pandas as pd

from druthers.core.answers import Answers
from druthers.core.arrays import owners
from druthers.data.rated import all_ratings
from druthers.data.repeats import hashed, hashed_people
from druthers.storage.record import Record


def answers_only_in(first: Record, second: Record) -> tuple[int, int]:
    """How many answers only the first has, and how many only the second."""
    excess = _counts(first).sub(_counts(second), fill_value=0)
    return int(excess[excess > 0].sum()), int(-excess[excess < 0].sum())


def _counts(record: Record) -> "pd.Series[int]":
    """How often each answer was given, by its hash."""
    records = [record] if record.stands_for is None else record.groups.values()
    return pd.concat([_hashed(each.answers) for each in records]).groupby(level=0).sum()


def _hashed(answers: Answers) -> "pd.Series[int]":
    """An update renumbers anonymous people and regroups ratings, and neither changes a hash."""
    users, items = hashed_people(answers.users), hashed(answers.items)
    pairs, direct = answers.pairs, answers.anchoring
    sets, rated = answers.sets.take(~answers.sets.are_ratings()), all_ratings(answers)
    shown = np.add.reduceat(hashed(items[sets.item], sets.group), sets.start[:-1])
    question = owners(rated.start)
    hashes = [
        hashed(users[pairs.user], items[pairs.a], items[pairs.b], pairs.outcome),
        hashed(users[rated.user[question]], rated.scale[question], items[rated.item]),
        hashed(users[sets.user], shown),
        hashed(users[direct.user], items[direct.item], direct.above),
    ]
    counts = [pairs.count, rated.times_rated, np.ones(len(sets) + len(direct), np.int64)]
    return pd.Series(np.concatenate(counts), np.concatenate(hashes))
