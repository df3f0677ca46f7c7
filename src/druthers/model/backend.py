"""The pass over people: a map over the shards, and a sum in a fixed order."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import NO_MATRIX, Floats, gathered
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import FEW_ITEMS
from druthers.core.memory import release_unused
from druthers.core.posterior import Arrays, Population, Posterior
from druthers.ep import Shard, Sites, Threads
from druthers.ep.compact import TASTE_KIND, Compact
from druthers.ep.fold_in import carry_sites
from druthers.ep.posterior import People, PersonalPosterior, restored
from druthers.model.curvature import Curvatures
from druthers.model.data_summary import DataSummary
from druthers.model.people import Broadcast, Plan, Result, ShardState, Totals

if TYPE_CHECKING:
    from druthers.model.tastes.factors import FactorSpread


def add_totals(left: Any, right: Any) -> Any:
    if isinstance(left, tuple):
        return type(left)(*map(add_totals, left, right))
    return left + right


class Held(Protocol):
    """`Curvatures`, wherever they are."""

    def sum(self, method: str, *arguments: Any) -> Floats: ...


def _personal(state: ShardState, spread: "FactorSpread", usual: Floats) -> tuple[Floats, ...]:
    """The `PERSONAL` arrays of these people."""
    squares = np.where(state.has_answered()[:, None], np.square(state.tastes.mean), usual)
    means = np.zeros((len(squares), spread.population.loadings.shape[1]))
    means[:, : squares.shape[1]] = spread.factor_mean(state)
    own = means, np.column_stack([np.ones(len(squares)), squares]), state.styles.values
    if not state.plan.is_compact:
        return own
    return tuple(map(np.asarray, own, (TASTE_KIND, TASTE_KIND, np.float32)))


@dataclass(frozen=True)
class Outcome:
    """All of a posterior with factors that belongs to no one person."""

    population: Population
    likelihood: Likelihood
    learned: Arrays
    spread: "FactorSpread"
    #: (factors,) the mean square of people's tastes. Someone with no answer yet is as unusual.
    usual_squares: Floats

    def with_people(
        self,
        shard: Shard | Callable[[], Shard],
        factor_mean: Floats,
        exposure: Floats,
        style: Floats,
    ) -> PersonalPosterior:
        prior, doubt = self.spread.population, self.spread.doubt
        people = People(
            prior.mean,
            prior.loadings,
            prior.residual,
            factor_mean=factor_mean,
            threshold_variance=prior.threshold_variance,
            doubt=np.column_stack([doubt.mean, doubt.factors]),
            exposure=exposure,
            style=style,
        )
        return PersonalPosterior(self.population, self.likelihood, shard, people, self.learned)

    def with_nobody(self, shard: Callable[[], Shard]) -> PersonalPosterior:
        rank, factors = self.spread.population.loadings.shape[1], len(self.usual_squares)
        return self.with_people(shard, np.empty((0, rank)), np.empty((0, 1 + factors)), NO_MATRIX)


class Backend(ABC):
    #: Above 1, only every so-manyth shard is visited: a minibatch.
    stride = 1

    @abstractmethod
    def map(self, visit: Callable[..., Result], *arguments: object) -> Iterator[Result]:
        """Call a function of a `ShardState` on each shard."""

    @abstractmethod
    def sum(self, visit: Callable[..., Result], *arguments: object) -> Result:
        """Of arrays, or of named tuples of them."""

    @abstractmethod
    def curvature(self, broadcast: Broadcast | None, least_chance: float = 1.0) -> Held: ...

    @abstractmethod
    def shard(self, likelihood: Likelihood) -> Shard | Callable[[], Shard]:
        """Everyone, with their sites."""

    def totals(self, broadcast: Broadcast) -> Totals:
        return self.sum(ShardState.totals, broadcast)

    def restorer(self, answers: Answers, likelihood: Likelihood) -> Callable[[], Shard]:
        return partial(restored, answers, likelihood, Sites(*gathered(self.map(ShardState.sites))))

    def posterior(self, outcome: Outcome) -> Posterior:
        own = gathered(self.map(_personal, outcome.spread, outcome.usual_squares))
        return outcome.with_people(self.shard(outcome.likelihood), *own)


class Remote(Protocol):
    """Answers that are held on other machines."""

    @property
    def summary(self) -> DataSummary: ...

    def backend(self, features: Floats, plan: Plan) -> Backend: ...


class LocalBackend(Backend):
    def __init__(
        self,
        answers: Answers,
        features: Floats,
        plan: Plan,
        threads: Threads,
        earlier: Shard | None = None,
    ) -> None:
        """Sites start as in the `earlier` shard, wherever a person's answers are the same."""
        shard = plan.shard(answers, threads)
        if earlier is not None:
            carry_sites(earlier, shard)
        features = features if features.size else np.empty((len(shard.users), 0))
        for_each_item = plan.rank + plan.factors + 5 + plan.items * (plan.items <= FEW_ITEMS)
        compact = Compact.of(shard) if plan.is_compact else None
        if compact:
            shard = compact.narrow
            release_unused()
        self._shard, self._compact, self._threads = shard, compact, threads

        def state(part: Shard) -> ShardState:
            kept = replace(compact, narrow=part) if compact else part
            return ShardState(kept, features[part.users], plan, answers.profiles)

        self._states = list(threads.map(state, shard.split(plan.rank, plan.items * for_each_item)))

    def __sizeof__(self) -> int:
        return 40 * len(self._shard.rows.first)  # so that a scheduler knows better than to move it

    def __setstate__(self, state: dict[str, Any]) -> None:
        """In a copy, the whole shard no longer shares its sites with the states."""
        vars(self).update(state, _is_copy=True)

    def map(self, visit: Callable[..., Result], *arguments: object) -> Iterator[Result]:
        states = self._states[:: self.stride]
        return self._threads.map(lambda state: state.visited(visit, *arguments), states)

    def sum(self, visit: Callable[..., Result], *arguments: object) -> Result:
        return reduce(add_totals, self.map(visit, *arguments))

    def curvature(self, broadcast: Broadcast | None, least_chance: float = 1.0) -> Curvatures:
        parts = list(self.map(ShardState.curvature, broadcast, least_chance))
        # Joining them pays only for the many products that draws take.
        return Curvatures([parts[0].joined(parts)] if broadcast else parts)

    def shard(self, likelihood: Likelihood) -> Shard | Compact:
        shard = self._shard
        if "_is_copy" in vars(self):
            shard = replace(shard, sites=Sites(*gathered(self.map(ShardState.sites))))
        return replace(self._compact, narrow=shard) if self._compact else shard
