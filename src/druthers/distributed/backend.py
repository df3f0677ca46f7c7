"""The pass over users on a Dask cluster, whose workers each hold some `LocalBackend`s.

Only parameters and sums travel. A block's state after each pass is a task of its own, so if a
worker dies, Dask replays its blocks' passes elsewhere and reaches the very same state.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import chain, pairwise
from operator import add, attrgetter, itemgetter
from typing import Any

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers, starts
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Posterior
from druthers.distributed.packed import spooled
from druthers.distributed.parted import PartedAnswers, PartedPosterior
from druthers.distributed.parts import Part, Parts
from druthers.distributed.tally import Tally
from druthers.distributed.tasks import Tasks
from druthers.ep.posterior import PersonalPosterior
from druthers.ep.shards import Shard
from druthers.ep.threads import ONE_THREAD
from druthers.model.backend import Backend, Held, LocalBackend, Outcome, add_totals
from druthers.model.curvature import Curvatures
from druthers.model.data_summary import DataSummary
from druthers.model.people import Broadcast, Plan, Result


@dataclass(frozen=True)
class Block:
    """The answers of a run of users, numbered from zero."""

    answers: Answers

    def __sizeof__(self) -> int:
        return 20 * len(self.answers.pairs) + 8 * len(self.answers.sets.item)  # work comes to it

    def summary(self, sided: bool) -> DataSummary:
        return DataSummary.of(self.answers, sided)


@dataclass(frozen=True)
class Blocks:
    """Answers cut into consecutive runs of users."""

    tasks: Tasks
    answers: list[Any]  # a future of each `Block`
    edges: list[int]  # the first user of each block, and the end
    summary: DataSummary
    known: Answers  # what this machine has of them
    #: Whether that is only their labels. The fit's people then stay in parts.
    is_bare: bool = False
    #: In an update, for each block: a future of a function that gives its earlier shard, or None.
    earlier: list[Any] | None = None

    @classmethod
    def on_workers(
        cls, tasks: Tasks, answers: list[Any], edges: Integers, labels: Answers, sided: bool
    ) -> "Blocks":
        summary = DataSummary.joined(list(tasks.each(Block.summary, answers, sided)))
        return cls(tasks, answers, edges.tolist(), summary, labels, True)

    def backend(self, features: Floats, plan: Plan) -> Backend:
        return DaskBackend(self, features, plan)


_State = tuple[LocalBackend, Any]  # and what its latest visit gave


def _form(
    block: Block, earlier: Callable[[], Shard] | None, features: Floats, plan: Plan
) -> _State:
    return LocalBackend(block.answers, features, plan, ONE_THREAD, earlier and earlier()), None


def _step(state: _State, call: tuple[str, tuple[object, ...], int]) -> _State:
    backend, (method, arguments, stride) = state[0], call
    backend.stride = stride
    result = getattr(backend, method)(*arguments)
    return backend, list(result) if isinstance(result, Iterator) else result


def _measurements(state: _State) -> int:
    return len(state[1])


def _placed(state: _State, first: int) -> Curvatures:
    return replace(state[1], first=first)  # type: ignore[no-any-return]


def _summed(curvatures: Curvatures, call: tuple[str, tuple[object, ...]]) -> Floats:
    return curvatures.sum(call[0], *call[1])


@dataclass(frozen=True)
class _HeldByWorkers:
    tasks: Tasks
    curvatures: list[Any]

    def sum(self, method: str, *arguments: Any) -> Floats:
        call = self.tasks.shared((method, arguments))
        return np.asarray(reduce(add, self.tasks.each(_summed, self.curvatures, call)))


@dataclass(frozen=True)
class _Contents:
    people: list[int]  # in each part
    per_user: Integers
    tally: Tally


@dataclass(frozen=True)
class _Finished:
    contents: _Contents
    parts: list[bytes]

    def __sizeof__(self) -> int:
        return sum(map(len, self.parts))


def _finish(state: _State, block: Block, outcome: Outcome) -> _Finished:
    answers, people, packed = block.answers, [], []
    posterior = state[0].posterior(outcome)
    assert isinstance(posterior, PersonalPosterior)
    for part in Part.of(answers, posterior).cut():
        people.append(len(part.rows))
        packed.append(part.packed())
    return _Finished(_Contents(people, answers.per_user(), Tally.of(answers)), packed)


def _part(number: int, finished: _Finished) -> bytes:
    return finished.parts[number]


class DaskBackend(Backend):
    def __init__(self, blocks: Blocks, features: Floats, plan: Plan) -> None:
        self._tasks, self._blocks, shared = blocks.tasks, blocks, blocks.tasks.shared(plan)
        earlier = blocks.earlier or [None] * len(blocks.answers)
        self._states = [
            self._tasks.submit(_form, block, before, features[slice(*run)], shared)
            for block, before, run in zip(
                blocks.answers, earlier, pairwise(blocks.edges), strict=True
            )
        ]

    def _advance(self, method: str, *arguments: object) -> list[Any]:
        call = self._tasks.shared((method, arguments, self.stride))
        self._states = [self._tasks.submit(_step, state, call) for state in self._states]
        return self._states

    def map(self, visit: Callable[..., Result], *arguments: object) -> Iterator[Result]:
        states = self._advance("map", visit, *arguments)
        return chain.from_iterable(self._tasks.each(itemgetter(1), states))

    def sum(self, visit: Callable[..., Result], *arguments: object) -> Result:
        states = self._advance("sum", visit, *arguments)
        total: Result = reduce(add_totals, self._tasks.each(itemgetter(1), states))
        return total

    def curvature(self, broadcast: Broadcast | None, least_chance: float = 1.0) -> Held:
        tasks, states = self._tasks, self._advance("curvature", broadcast, least_chance)
        firsts = starts(np.array(list(tasks.each(_measurements, states)))).tolist()
        held = [tasks.submit(_placed, own, at) for own, at in zip(states, firsts, strict=False)]
        return _HeldByWorkers(tasks, held)

    def shard(self, likelihood: Likelihood) -> Callable[[], Shard]:
        return self.restorer(self._blocks.known, likelihood)

    def posterior(self, outcome: Outcome) -> Posterior:
        """If the workers read the answers, they pack the parts, and each goes straight to disk."""
        tasks, labels = self._tasks, self._blocks.known
        if not self._blocks.is_bare:
            return super().posterior(outcome)
        shared = tasks.shared(outcome)
        held = zip(self._states, self._blocks.answers, strict=True)
        finished = [tasks.submit(_finish, state, block, shared) for state, block in held]
        self._states = []  # the scheduler frees each once it is packed
        people, per_user, tallies = list[int](), list[Integers](), list[Tally]()

        def fetched() -> Iterator[bytes]:
            while finished:
                block = finished.pop(0)
                contents: _Contents = tasks.submit(attrgetter("contents"), block).result()
                people.extend(contents.people)
                per_user.append(contents.per_user)
                tallies[:] = [reduce(add, tallies, contents.tally)]
                yield from tasks.each(_part, range(len(contents.people)), block)

        parts = Parts(labels, spooled(fetched()), starts(np.array(people)))
        answers = PartedAnswers.within(parts, np.concatenate(per_user), tallies[0])
        nobody = outcome.with_nobody(partial(Shard.of, labels))
        return PartedPosterior(nobody.shared_arrays(), answers)
