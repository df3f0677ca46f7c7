"""Everyone has the same utilities: there is one person, or the crowd is pooled."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from druthers.core.answers import Answers
from druthers.core.arrays import NOTHING, Floats, Integers
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Arrays, Population, Posterior, flatten, under, unflatten
from druthers.core.teams import as_alternatives
from druthers.ep import Prior, Shard
from druthers.ep.following import Following
from druthers.ep.shards import ALONE
from druthers.model.optimiser import Parameters
from druthers.model.tastes import Assessed, Means, Tastes

if TYPE_CHECKING:
    from druthers.model.backend import Backend
    from druthers.model.learner import Pass, Point
    from druthers.model.people import ShardState, Totals

RESIDUAL = 1e-6  # the engine needs some


def by_question(answers: Answers, ties: bool, sided: bool) -> Shard:
    """Given θ, questions are independent. The first "user" has the pairs, and each other a set."""
    answers, members = as_alternatives(answers, ties)
    count = 1 + len(answers.sets)
    pairs = replace(answers.pairs, user=np.zeros_like(answers.pairs.user))
    sets = replace(answers.sets, user=np.arange(1, count, dtype=np.int32))
    users, weight = pd.RangeIndex(count), np.ones(count)
    shard = Shard.of(replace(answers, users=users, pairs=pairs, sets=sets, weight=weight), sided)
    shard.space[0] = ALONE
    return replace(shard, members=members)


@dataclass(frozen=True)
class _NoSpread:
    threshold_variance: float

    def variance(self) -> Floats:
        return NOTHING

    def prior(self, state: "ShardState") -> Prior:
        zeros = np.zeros(state.engine.rows.slot_item.max(initial=0) + 1)
        loadings, variance = np.empty((len(zeros), 0)), self.threshold_variance
        return Prior(zeros, loadings, zeros + RESIDUAL, threshold_variance=variance)

    def sums(self, *_: Any) -> float:
        return 0.0


class Nobody(Tastes):
    is_personal = False

    def at(self, x: Parameters, scale: float, steady: Any, threshold_variance: float) -> _NoSpread:
        return _NoSpread(threshold_variance)

    def assess(self, point: "Point", totals: "Totals") -> Assessed:
        return Assessed(
            totals.lines.slope[: len(totals.lines.blurred)], totals.lines.blurred, {}, {}
        )

    def more_root(self, last: "Pass", precision: Any) -> Floats:
        """Few answers hardly say how noisy they are.

        The log scale then has a deviation of about ½, whose pull on utilities fades as 1/answers.
        """
        mean = last.point.steady_mean
        deviation = 2.0 / (last.totals.responses.scale_curvature + 4.0)
        return np.asarray(deviation * (mean - mean.mean())[:, None])

    def posterior(
        self, last: "Pass", backend: "Backend", likelihood: Likelihood, means: Means
    ) -> tuple[Posterior, Floats]:
        population = Population.of_one_kind(means.steady[:, 0], means.steady[:, 1:])
        return SharedPosterior(population, likelihood, last.parameters), means.steady


class SharedPosterior(Following):
    kind, has_tastes = "shared", False

    def __init__(
        self, population: Population, likelihood: Likelihood, learned: Arrays | None = None
    ) -> None:
        self.population, self.likelihood, self.learned = population, likelihood, learned or {}

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        return self.population.differences(a, b)

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        return self.population.utilities(items)

    def factored(self, user: int) -> tuple[Floats, Floats]:
        return self.population.mean, self.population.mean_root

    def with_table(self, old: Floats, new: Floats) -> Self:
        population = Population.of_one_kind(new[:, 0], new[:, 1:])
        return type(self)(population, self.likelihood, self.learned)

    def to_arrays(self, with_people: bool) -> Arrays:
        learned = {f"learned.{name}": value for name, value in self.learned.items() if with_people}
        return flatten(population=self.population, likelihood=self.likelihood) | learned

    @classmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        population = unflatten(Population, "population", arrays)
        return cls(
            population, unflatten(Likelihood, "likelihood", arrays), under("learned", arrays)
        )
