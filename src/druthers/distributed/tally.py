"""What can be said of answers without having them: counts that add up over any split."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import Floats, Integers
from druthers.data.sides import side_counts


@dataclass(frozen=True)
class Tally:
    per_item: Integers
    islands: Integers
    set_sizes: Integers
    sides: Floats  # as `side_counts` gives them
    pairs: int
    offers_tie: bool
    has_teams: bool = False

    @classmethod
    def of(cls, answers: Answers) -> Self:
        counts = answers.per_item(), answers.islands(), answers.set_sizes(), side_counts(answers)
        ties = bool(answers.pairs.offers_tie.any())
        return cls(*counts, len(answers.pairs), ties, answers.has_teams)

    def links(self) -> Pairs:
        """A pair for each item, which together join the same items as the answers do."""
        first = np.unique(self.islands, return_index=True)[1]
        return Pairs.of(0, np.arange(len(self.islands)), first[self.islands])

    def __add__(self, other: Self) -> Self:
        links = Pairs.joined([self.links(), other.links()])
        linked = Answers.of(pd.RangeIndex(1), pd.RangeIndex(len(self.islands)), links)
        longest = max(len(self.set_sizes), len(other.set_sizes))
        sizes = [np.pad(own.set_sizes, (0, longest - len(own.set_sizes))) for own in (self, other)]
        return type(self)(
            self.per_item + other.per_item,
            linked.islands(),
            sizes[0] + sizes[1],
            self.sides + other.sides,
            self.pairs + other.pairs,
            self.offers_tie or other.offers_tie,
            self.has_teams or other.has_teams,
        )
