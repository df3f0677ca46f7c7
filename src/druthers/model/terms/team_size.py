"""What one more member adds to a team, whoever it is."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter
from typing import Self

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats
from druthers.model.terms.census import Census
from druthers.model.terms.term import Finding, Learned, Members, Term, effects_of, indicators


@dataclass(frozen=True, eq=False)
class TeamSize(Term):
    """It is the level of all utilities, which cancels unless teams of unequal size meet."""

    @classmethod
    def found(cls, census: Census) -> Iterator[Self]:
        if census.summary.teams and any(census.each(attrgetter("has_uneven_teams"))):
            yield cls(-1)

    @property
    def size(self) -> int:
        return 1

    @property
    def typical(self) -> Floats:
        return np.zeros(1)

    def design(self, members: Members) -> sparse.csr_array:
        return indicators(np.zeros_like(members.item), 1)

    def findings(self, learned: Learned) -> Iterator[Finding]:
        return effects_of("team size", learned.table)
