"""The little that the population's learner must know of the answers, which may be elsewhere."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import NOTHING, Floats
from druthers.core.teams import has_draws


@dataclass(frozen=True)
class DataSummary:
    items: int
    answers: int  # a question on k items counts as k - 1
    weight: Floats  # (users,) zero for those who gave no answer
    pairs: int
    leads: int  # pairs, and items in sets that have covariates
    lead_products: Floats  # X'X, for X the `Pairs.leads`
    thresholds: int  # the tie width, and one for each further grade
    sided: bool
    teams: bool
    chances: bool

    @property
    def people(self) -> int:
        return int(np.count_nonzero(self.weight))

    @cached_property
    def lead_size(self) -> Floats:
        """The typical size of each of `Pairs.leads`."""
        size = np.sqrt(self.lead_products.diagonal() / max(self.leads, 1))
        return np.where(size > 0.0, size, 1.0)

    @cached_property
    def usual_side(self) -> Floats:
        """As in `Likelihood`: the regression of being first on the covariates, if it tells most."""
        products = self.lead_products / np.outer(self.lead_size, self.lead_size)
        if not self.sided or len(products) == 1:
            return NOTHING
        slopes = np.linalg.lstsq(products[:-1, :-1], products[:-1, -1])[0]
        tells_most = slopes @ products[:-1, -1] > 0.5 * products[-1, -1]
        return slopes * self.lead_size[-1] / self.lead_size[:-1] if tells_most else NOTHING

    @classmethod
    def of(cls, answers: Answers, sided: bool | None = None) -> Self:
        pairs = answers.pairs
        sided = bool(pairs.sided.any()) if sided is None else sided
        grades = np.abs(pairs.outcome[pairs.offers_tie])
        leads, of_sets = pairs.leads(sided), answers.sets.covariates
        products, size = leads.T @ leads, of_sets.shape[1]
        if of_sets.size:
            products[:size, :size] += of_sets.T @ of_sets
        thresholds = int(grades.max(initial=1)) if grades.size else int(has_draws(answers.sets))
        return cls(
            len(answers.items),
            int(pairs.count.sum(dtype=np.int64)) + len(answers.sets.item) - len(answers.sets),
            answers.weight * (answers.per_user() > 0),
            len(pairs),
            len(pairs) + len(of_sets),
            products,
            thresholds,
            sided,
            answers.has_teams,
            bool(pairs.are_chances().any()),
        )

    @classmethod
    def joined(cls, parts: list[Self]) -> Self:
        """Of consecutive runs of users."""
        return cls(
            parts[0].items,
            sum(part.answers for part in parts),
            np.concatenate([part.weight for part in parts]),
            sum(part.pairs for part in parts),
            sum(part.leads for part in parts),
            np.sum([part.lead_products for part in parts], axis=0),
            max(part.thresholds for part in parts),
            parts[0].sided,
            any(part.teams for part in parts),
            any(part.chances for part in parts),
        )
