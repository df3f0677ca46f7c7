"""Comparing two models' answers, whatever their order and however their labels are numbered."""

import numpy as np
import pandas as pd

from druthers.core.answers import Answers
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
    users, items = _hash(answers.users), _hash(answers.items)
    pairs, sets, direct = answers.pairs, answers.sets, answers.anchoring
    shown = np.add.reduceat(_hash(items[sets.item], sets.group), sets.start[:-1])
    hashes = [
        _hash(users[pairs.user], items[pairs.a], items[pairs.b], pairs.outcome),
        _hash(users[sets.user], shown),
        _hash(users[direct.user], items[direct.item], direct.above),
    ]
    counts = np.concatenate([pairs.count, np.ones(len(sets) + len(direct), np.int64)])
    return pd.Series(counts, np.concatenate(hashes))


def _hash(*columns: np.ndarray | pd.Index) -> np.ndarray:
    rows = pd.DataFrame(dict(enumerate(columns)))
    return pd.util.hash_pandas_object(rows, index=False).to_numpy()
