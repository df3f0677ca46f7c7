"""The little that the population's learner must know of the answers, which may be elsewhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Floats


@dataclass(frozen=True)
class DataSummary:
    items: int
    answers: int  # a question on k items counts as k - 1
    weight: Floats  # (users,) zero for those who gave no answer
    pairs: int
    lead_squares: Floats  # the sum of squares of each of `Pairs.leads`
    thresholds: int  # the tie width, and one for each further grade
    sided: bool

    @cached_property
    def lead_size(self) -> Floats:
        """The typical size of each of `Pairs.leads`."""
        size = np.sqrt(self.lead_squares / max(self.pairs, 1))
        return np.where(size > 0.0, size, 1.0)

    @classmethod
    def of(cls, answers: Answers, sided: bool | None = None) -> Self:
        pairs = answers.pairs
        sided = bool(pairs.sided.any()) if sided is None else sided
        grades = np.abs(pairs.outcome[pairs.offers_tie])
        squares = np.square(pairs.covariates).sum(axis=0)
        return cls(
            len(answers.items),
            int(pairs.count.sum(dtype=np.int64)) + len(answers.sets.item) - len(answers.sets),
            answers.weight * (answers.per_user() > 0),
            len(pairs),
            np.append(squares, np.count_nonzero(pairs.sided)) if sided else squares,
            int(grades.max(initial=1)) if grades.size else 0,
            sided,
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of consecutive runs of users."""
        return cls(
            parts[0].items,
            sum(part.answers for part in parts),
            np.concatenate([part.weight for part in parts]),
            sum(part.pairs for part in parts),
            np.sum([part.lead_squares for part in parts], axis=0),
            max(part.thresholds for part in parts),
            parts[0].sided,
        )
