"""An update's blocks: the workers join a model's parts to the new answers.

What depends on all the answers is settled on the client first, from labels and tallies, by the
rules of `data.merge` and `data.sides`.
"""

from dataclasses import dataclass, replace
from itertools import pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import Integers, even_edges
from druthers.core.situations import unspecified
from druthers.data.merge import aligned, appended, in_order, places_among
from druthers.data.repeats import copies, refuse_copies
from druthers.data.sides import judge_sides
from druthers.distributed.backend import Block, Blocks
from druthers.distributed.dealing import Piles, joined, nameless
from druthers.distributed.parted import PartedAnswers
from druthers.distributed.parts import Part, Parts, bare
from druthers.distributed.tally import Tally
from druthers.distributed.tasks import Tasks
from druthers.ep import Shard
from druthers.ep.posterior import engine_shard


@dataclass(frozen=True)
class _Earlier:
    """Those of a block's people whom the model has. Called, it gives their shard."""

    parts: Parts
    begin: int
    end: int

    def part(self) -> Part:
        return self.parts.joined().take(self.begin, self.end)

    def __call__(self) -> Shard:
        part = self.part()
        # Whether ties are on offer changes no row's place.
        return replace(engine_shard(part.answers, ties=True), sites=part.sites)


@dataclass(frozen=True)
class _Recast:
    """How the old answers, or the new, are brought to agree with the others."""

    covariate_names: tuple[str, ...]
    keeps_sides: bool
    gains_ties: bool
    same_layout: bool

    def __call__(self, answers: Answers, names: tuple[str, ...]) -> Block:
        pairs, sets = answers.pairs, answers.sets
        covariates = in_order(pairs.covariates, self.covariate_names, names)
        if sets.covariates.size:
            sets = replace(sets, covariates=in_order(sets.covariates, self.covariate_names, names))
        sided = pairs.sided & self.keeps_sides
        pairs = replace(pairs, covariates=covariates, sided=sided)
        pairs = pairs.offering_ties(self.gains_ties & (sided | self.same_layout))
        return Block(replace(answers, pairs=pairs, sets=sets))


@dataclass(frozen=True)
class _Rules:
    old: _Recast
    new: _Recast
    sided: bool
    repeats: bool


@dataclass(frozen=True)
class _Merged(Block):
    copies: int  # of old answers, among the new


def _merged(labels: Answers, rules: _Rules, earlier: _Earlier | None, *pieces: Block) -> _Merged:
    names = labels.covariate_names
    before = [rules.old(earlier.part().answers, names)] if earlier else []
    after = [rules.new(piece.answers, names) for piece in pieces]
    old, new = (joined(labels, rules.sided, *blocks).answers for blocks in (before, after))
    return _Merged(appended(old, new, rules.repeats), 0 if rules.repeats else copies(old, new))


def _stand_in(labels: Answers, tally: Tally) -> Answers:
    """With one pair if there are any, which is all that merging labels needs to know."""
    first = np.zeros(min(tally.pairs, 1))
    covariates = np.zeros((len(first), len(labels.covariate_names)))
    situation = unspecified(len(labels.circumstances), len(first))
    pairs = Pairs.of(first, first, first, covariates=covariates, situation=situation)
    return replace(labels, pairs=pairs)


class Merge:
    def __init__(
        self,
        tasks: Tasks,
        old: PartedAnswers,
        parts: Parts,
        new: Piles | None,
        same_layout: bool,
        repeats: bool,
    ) -> None:
        """`parts` are those of `old`, as the workers can reach them."""
        self._tasks, self._old, self._parts, self._new = tasks, old, parts, new
        self.labels, self.warnings, self.size = parts.labels, list[str](), len(old)
        before = after = _Recast(old.covariate_names, True, False, same_layout)
        sides = old.tally.sides
        if new is not None:
            stand_ins = _stand_in(parts.labels, old.tally), _stand_in(new.labels, new.tally)
            both, _, self.warnings = aligned(*stand_ins, same_layout, old.per_user() > 0)
            self.labels, self.size = (
                bare(both).with_mean_weight_of_one(),
                self.size + int(new.per_user.sum()),
            )
            had_ties = old.tally.offers_tie
            # If the model kept its sides, all are judged together, as in one fit.
            keeps_sides = bool(sides.any()) or not judge_sides(new.tally.sides)[1]
            before = replace(before, gains_ties=new.tally.offers_tie and not had_ties)
            after = _Recast(new.labels.covariate_names, keeps_sides, had_ties, same_layout)
            sides = np.pad(sides, ((0, 0), (0, len(both.items) - len(old.items))))
            item = places_among(both.items, new.labels.items)
            sides[:, item] += after.keeps_sides * new.tally.sides
        sided, self.side_warning = judge_sides(sides)
        self._rules = _Rules(before, after, sided, repeats)

    def _earlier(self, begin: int, end: int) -> Any:
        parts, end = self._parts, min(end, len(self._old.users))
        if begin >= end:
            return None
        first, last = parts.holding(np.array([begin, end - 1])).tolist()
        own, at = parts.take(first, last + 1), int(parts.edges[first])
        own = replace(own, labels=nameless(own.labels))
        return self._tasks.shared(_Earlier(own, begin - at, end - at))

    def distribute(self, labels: Answers, count: int) -> Blocks:
        """`labels` are the merged ones, followed by any that only the features have."""
        tasks, new = self._tasks, self._new
        size: Integers = np.pad(self._old.per_user(), (0, len(labels.users) - len(self._old.users)))
        edges = even_edges(size + new.sizes(labels) if new else size, count)
        runs = list(pairwise(edges.tolist()))
        earlier = [self._earlier(*run) for run in runs]
        dealt = new.dealt(labels, edges) if new else [[] for _ in runs]
        blocks = [
            tasks.submit(_merged, nameless(bare(labels, *run)), self._rules, before, *pieces)
            for run, before, pieces in zip(runs, earlier, dealt, strict=True)
        ]
        del dealt  # the scheduler frees each piece once it is joined
        refuse_copies(sum(tasks.each(attrgetter("copies"), blocks)))
        made = Blocks.on_workers(tasks, blocks, edges, labels, self._rules.sided)
        return replace(made, earlier=earlier)
