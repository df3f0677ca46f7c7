"""Answers that the workers hold in any order, dealt out into blocks of consecutive users."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from operator import add
from typing import Any, Self

import numpy as np
import pandas as pd

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import Integers
from druthers.data.merge import in_columns, places_among
from druthers.data.situations import matched
from druthers.distributed.backend import Block
from druthers.distributed.parts import bare
from druthers.distributed.tally import Tally
from druthers.distributed.tasks import Tasks

_SENT_AT_ONCE = 1_000_000  # answers


def nameless(answers: Answers) -> Answers:
    users, items = pd.RangeIndex(len(answers.users)), pd.RangeIndex(len(answers.items))
    return replace(answers, users=users, items=items)


def _renumbered(pile: Block, labels: Answers) -> Block:
    own = pile.answers
    index = places_among(labels.users, own.users), places_among(labels.items, own.items)
    given = own.pairs.situation.reshape(len(own.pairs), len(own.circumstances))
    situation = matched(labels.circumstances, own.circumstances, given, "The answers")
    columns = replace(labels, covariate_names=own.covariate_names)  # those are recast later
    sets, idle = (in_columns(own, kind, columns) for kind in ("sets", "idle_ratings"))
    return Block(
        replace(
            nameless(columns),
            pairs=replace(own.pairs, situation=situation).renumbered(*index).by_user(),
            sets=sets.renumbered(*index).by_user(),
            idle_ratings=idle.renumbered(*index).by_user(),
        )
    )


def _tally(pile: Block, items: pd.Index) -> Tally:
    own = pile.answers
    index = np.arange(len(own.users), dtype=np.int32), places_among(items, own.items)
    pairs, sets = own.pairs.renumbered(*index), own.sets.renumbered(*index)
    return Tally.of(replace(own, items=items, pairs=pairs, sets=sets))


def _blocks_met(pile: Block, edges: Integers) -> list[int]:
    kinds = pile.answers.pairs, pile.answers.sets, pile.answers.idle_ratings
    before_edges = np.sum([kind.user.searchsorted(edges) for kind in kinds], axis=0)
    return np.flatnonzero(np.diff(before_edges)).tolist()


def _piece(pile: Block, begin: int, end: int) -> Block:
    own = pile.answers.of_users(np.arange(begin, end))
    return Block(replace(own, weight=own.weight[:0]))


def joined(labels: Answers, sided: bool, *pieces: Block) -> Block:
    """Each person's answers stay in the order of the pieces."""
    parts = [labels, *(piece.answers for piece in pieces)]
    pairs = Pairs.joined([own.pairs for own in parts])
    return Block(
        replace(
            labels,
            pairs=replace(pairs, sided=pairs.sided & sided).by_user(),
            sets=Sets.joined([own.sets for own in parts]).by_user(),
            idle_ratings=Sets.joined([own.idle_ratings for own in parts]).by_user(),
        )
    )


@dataclass
class Piles:
    """One person's answers may be in any of them."""

    tasks: Tasks
    futures: list[Any]  # of a `Block` with labels of its own
    labels: Answers  # of them all, with no question
    per_user: Integers

    def __post_init__(self) -> None:
        tallies = self.tasks.each(_tally, self.futures, self.tasks.shared(self.labels.items))
        self.tally: Tally = reduce(add, tallies)

    @classmethod
    def sent(cls, tasks: Tasks, answers: Answers) -> Self:
        edges = answers.user_edges(1 + len(answers.pairs) // _SENT_AT_ONCE)
        piles = [tasks.shared(Block(answers.of_users(np.arange(*run)))) for run in pairwise(edges)]
        return cls(tasks, piles, bare(answers), answers.per_user())

    def sizes(self, labels: Answers) -> Integers:
        """The number of answers of each of these users, who include all of the piles'."""
        size = np.zeros(len(labels.users), np.int64)
        size[places_among(labels.users, self.labels.users)] = self.per_user
        return size

    def dealt(self, labels: Answers, edges: Integers) -> list[list[Any]]:
        """For each run of these users, futures of the pieces that `joined` takes."""
        tasks, shared = self.tasks, self.tasks.shared(labels)
        piles = [tasks.submit(_renumbered, pile, shared) for pile in self.futures]
        self.futures = []  # the scheduler frees each once its pieces are cut
        pieces: list[list[Any]] = [[] for _ in edges[1:]]
        for pile, blocks in zip(piles, tasks.each(_blocks_met, piles, edges), strict=True):
            for block in blocks:
                pieces[block].append(tasks.submit(_piece, pile, *edges[block : block + 2]))
        return pieces
