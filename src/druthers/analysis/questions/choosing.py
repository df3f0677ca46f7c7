"""A batch of questions, each the best given that the earlier ones will be answered."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from druthers.analysis.questions import shortlist
from druthers.analysis.questions.beliefs import Belief, Joint, Moments
from druthers.analysis.questions.rules import Rules, least_shown
from druthers.analysis.questions.shortlist import ALL_PAIRS_UP_TO, Shortlist
from druthers.analysis.questions.strategies import Strategy, strategy_named
from druthers.core.arrays import Floats, Integers
from druthers.core.posterior import Posterior
from druthers.core.progress import filling, steps

_FINALISTS = 48  # pairs whose gain is worked out in full
_CONTENDERS = 256  # pairs that are scored again after each question, if items are many
_FROM_ONE_SHORTLIST = 40  # questions, after which its best items are used up
_ALL_SCORED = 10**6  # pairs times questions, past which few items have contenders too
_LEVEL = 1e-9  # gains that differ by a smaller share are equal
_NO_RULES = Rules()


class Question(NamedTuple):
    a: int
    b: int
    gain: float


def choose(
    posterior: Posterior,
    user: int | None,
    random: np.random.Generator,
    rules: Rules = _NO_RULES,
    n: int = 1,
    strategy: str | None = None,
) -> list[Question]:
    """`n` different pairs, or as many as the rules leave, with their sides in random order.

    `user` may be `NEW_PERSON`; None asks for the sake of the population's ranking.
    With no `strategy`, it is "epig" for a person and "bald" for the population.
    """
    belief = Belief(posterior, user)
    batch = _Batch(belief, strategy_named(strategy, user is None), rules, random)
    most = _FROM_ONE_SHORTLIST if belief.items > ALL_PAIRS_UP_TO else n
    for wanted in filling(batch.questions, n, "questions", most):
        listed = batch.next_shortlist()
        if not len(listed.a):
            break
        batch.extend(listed, wanted)
    return batch.questions


class _Batch:
    def __init__(
        self, belief: Belief, strategy: Strategy, rules: Rules, random: np.random.Generator
    ) -> None:
        self._belief, self._strategy, self._rules, self._random = belief, strategy, rules, random
        self.questions: list[Question] = []
        self._precisions: list[float] = []  # that each adds to its pair
        self._uses = np.zeros(belief.items, np.int64)  # of each item, in this batch
        self._before = np.bincount(rules.asked.ravel(), minlength=belief.items)
        self._pairs = np.empty((2, 0), np.int64)
        self._merit: Floats | None = None

    def _chosen(self) -> Integers:
        """(2, questions) so far."""
        new = [pair[:2] for pair in self.questions[self._pairs.shape[1] :]]
        self._pairs = np.hstack([self._pairs, np.array(new, np.int64).reshape(-1, 2).T])
        return self._pairs

    def next_shortlist(self) -> Shortlist:
        belief, strategy, rules, random = self._belief, self._strategy, self._rules, self._random
        closed = np.hstack([rules.asked, self._chosen()])
        uses = np.zeros_like(self._uses) if strategy.at_random else self._uses
        if rules.shown is not None:  # in the order of `least_shown`
            anyone = rules.shown + self._uses
            uses = (self._before + self._uses) * (2 * anyone.max() + 1) + anyone
        if rules.candidates is not None:
            pairs = shortlist.without(rules.candidates, closed, belief.items)
            return shortlist.of_candidates(belief, strategy, pairs, uses, random)
        if belief.items <= ALL_PAIRS_UP_TO:
            return shortlist.among(np.arange(belief.items), closed)
        if not strategy.at_random or rules.shown is not None:
            shuffled = random.permutation(belief.items)  # so that equal items have equal chances
            if self._merit is None or strategy.at_random:
                self._merit = shortlist.item_merits(belief, strategy, shuffled, random)
            listed = shortlist.of_many(self._merit, shuffled, closed, uses)
            if len(listed.a):
                return listed
        return shortlist.listing(shortlist.random_pairs(belief.items, closed, random))

    def extend(self, listed: Shortlist, wanted: int) -> None:
        items, a, b = listed
        joint, shown = (
            self._belief.joint(items, self._strategy.loss, self._told(items)),
            self._rules.shown,
        )
        wanted = min(wanted, len(a))
        few = 1 if self._belief.items > ALL_PAIRS_UP_TO else _ALL_SCORED // len(a)
        if shown is not None:
            picks = self._evenly(joint, listed, shown)
        elif wanted > few and not self._strategy.at_random:
            picks = self._among_contenders(joint, a, b)
        else:
            picks = self._among_all(joint, a, b)
        for _ in steps(range(wanted)):
            first, second, gain = next(picks)
            pair = [int(items[first]), int(items[second])]
            if self._rules.candidates is None and self._random.random() < 0.5:
                pair.reverse()
            self.questions.append(Question(pair[0], pair[1], gain))
            self._uses[pair] += 1
            self._precisions.append(joint.expect_answer(first, second))

    def _told(self, items: Integers) -> Floats | None:
        """The precision that the batch's questions among these items will add."""
        if not self.questions:
            return None
        kept, (a, b) = shortlist.places(items, self._chosen())
        between = np.zeros((len(items), len(items)))
        between[a, b] = between[b, a] = [self._precisions[at] for at in kept.tolist()]
        return np.asarray(np.diag(between.sum(axis=1)) - between)

    def _among_all(self, joint: Joint, a: Integers, b: Integers) -> Iterator[Question]:
        """Each pair once, as places in the shortlist. `joint` narrows between the turns."""
        while True:
            best, gain = self._best(joint, a, b)
            yield Question(a[best], b[best], gain)
            a, b = np.delete(a, best), np.delete(b, best)

    def _evenly(self, joint: Joint, listed: Shortlist, shown: Integers) -> Iterator[Question]:
        items, a, b = listed
        while True:
            uses = self._uses[items]
            even = least_shown(a, b, self._before[items] + uses, shown[items] + uses)
            best, gain = self._best(joint, a[even], b[even])
            yield Question(a[even[best]], b[even[best]], gain)
            a, b = np.delete(a, even[best]), np.delete(b, even[best])

    def _among_contenders(self, joint: Joint, a: Integers, b: Integers) -> Iterator[Question]:
        """An answer seldom makes another pair more telling. So only the best pairs are scored
        again, until none of them is as good as the best of the others was."""
        strategy, likelihood = self._strategy, self._belief.likelihood
        every, closed = joint.moments(a, b), np.zeros(len(a))  # -inf once asked
        while True:
            rough = strategy.rough(likelihood, every) + closed
            kept = self._highest(rough, _CONTENDERS)
            moments, rough, first, second = every.take(kept), rough[kept], a[kept], b[kept]
            bar, best = rough[-1] - _LEVEL * abs(rough[-1]), 0
            while True:
                gain = float(rough[best])
                if strategy.gain is not strategy.rough:
                    best, gain = self._best_of(moments, rough)
                yield Question(first[best], second[best], gain)
                closed[kept[best]] = -np.inf
                moments = joint.after_last(moments, first, second)
                rough = strategy.rough(likelihood, moments) + closed[kept]
                if not rough[best := int(rough.argmax())] > bar:
                    break
            every = joint.now(every, a, b)

    def _best(self, joint: Joint, a: Integers, b: Integers) -> tuple[int, float]:
        """The place of the best pair, and its gain."""
        strategy, likelihood = self._strategy, self._belief.likelihood
        if strategy.at_random:
            drawn = self._random.integers(len(a), size=1)
            gain = strategy.gain(likelihood, joint.moments(a[drawn], b[drawn]))
            return int(drawn[0]), float(gain[0])
        moments = joint.moments(a, b)
        return self._best_of(moments, strategy.rough(likelihood, moments))

    def _best_of(self, moments: Moments, rough: Floats) -> tuple[int, float]:
        """Of the pairs whose `rough` gain is finite."""
        finalists = self._highest(rough, _FINALISTS)
        finalists = finalists[rough[finalists] != -np.inf]
        gain = self._strategy.gain(self._belief.likelihood, moments.take(finalists))
        best = np.argmax(gain >= gain.max() - _LEVEL * abs(gain.max()))
        return int(finalists[best]), float(gain[best])

    def _highest(self, gains: Floats, count: int) -> Integers:
        """Their places, highest first. Equal pairs have equal chances."""
        losses = -gains * (1.0 + _LEVEL * self._random.random(len(gains)))
        places = np.argpartition(losses, min(count, len(gains)) - 1)[:count]
        return np.asarray(places[np.argsort(losses[places])])
