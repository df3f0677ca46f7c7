"""In what context, on which prompt and at what time a question was answered.

`Answers.circumstances` names the columns of each question's `situation`. A context or a cluster is
stored as the place of its value among the levels; a time as a number, or as days since 1970 if it
is a date.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd

from druthers.core.arrays import Floats, Integers

Role = Literal["context", "cluster", "time"]

#: A level that the fit has not seen. NaN, in contrast, means that nothing was said: then a context
#: is the average of all, a cluster is a new one, and the time is that of the latest answer.
NEW_LEVEL = -1


@dataclass(frozen=True)
class Circumstance:
    name: str  # of the column
    role: Role
    levels: pd.Index = field(default_factory=lambda: pd.Index([], dtype=str))  # none for a time
    is_date: bool = False

    def written(self, time: float) -> str:
        return str(np.datetime64(int(np.floor(time)), "D")) if self.is_date else f"{time:.15g}"


def columns_of(circumstances: tuple[Circumstance, ...], role: Role) -> list[int]:
    return [at for at, own in enumerate(circumstances) if own.role == role]


class Worths(NamedTuple):
    """Gaussian beliefs about the population's mean utilities. Their common level means nothing."""

    mean: Floats  # (queries,)
    root: Floats  # (queries, k) of the covariance; its columns mean the same in every call
    #: (queries,) more, of what no answer bears on. It is independent between items; and between
    #: contexts, and times that have one of the item's answers between them.
    variance: Floats


class Standings(ABC):
    """How the items stand in any situation."""

    @property
    @abstractmethod
    def first(self) -> Floats:
        """(items,) the time of each one's first answer, or NaN; empty if there is no time."""

    @property
    @abstractmethod
    def last(self) -> Floats:
        """Likewise, of its latest."""

    @abstractmethod
    def questions_in(self, column: int, level: int) -> int: ...

    @abstractmethod
    def answers_in(self, column: int, level: int) -> Integers:
        """(items,) how many answers in this context each was part of."""

    @abstractmethod
    def worths(self, items: Integers, situation: Floats) -> Worths:
        """`situation` is (queries, circumstances), or one line for all.

        An index past the last item is a newcomer. Clusters are integrated out.
        """

    @abstractmethod
    def scales(self) -> pd.DataFrame:
        """What was learned of the variation, as `kind,column,level,estimate,sd`.

        `column` and `level` are places, or -1. The kinds are the deviations "context", "cluster",
        "drift" and "form", with an `sd` of their logarithm; the times "drift time" and "form time",
        likewise; and effects with their own, such as "sharpness", "side" and "slope 0", which is of
        the first covariate.
        """


def unspecified(circumstances: int, queries: int = 1) -> Floats:
    return np.full((queries, circumstances), np.nan)
