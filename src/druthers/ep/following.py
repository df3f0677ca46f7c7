"""How the effects that people share follow new answers, with all earlier sites held.

A *table* has a line for each effect: its mean, and then a root of the covariance, whose columns
mean the same in every table. New answers bear on a few sums of effects, the *probes*, with the
slope g and the curvature G once the probes are integrated out. An effect whose covariance with them
is c moves by c'g, and loses the variance c'Gc.
"""

from abc import abstractmethod
from typing import Any, NamedTuple, Self

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.linalg import squares
from druthers.core.posterior import Posterior

#: With more probes, the correlations among a few draws would be mostly noise.
MOST_TOGETHER = 32
_ROOT_ROUNDS = 3
_CLEAR = 3.0  # standard errors
_SLIGHT = 0.03  # of the largest change in a pull


def are_felt(change: Floats) -> Flags:
    """Of (2, items) changes in slopes and in curvatures."""
    change = np.abs(change)
    return np.asarray((change > _SLIGHT * change.max(axis=1, keepdims=True)).any(axis=0))


class Pull(NamedTuple):
    """The slope and the curvature of some evidence, in the means of these items."""

    items: Integers  # ascending
    slope: Floats
    curvature: Floats  # (items, items)

    @classmethod
    def between(cls, before: Floats, after: Floats) -> Self:
        """The change in (2, all items) slopes and diagonal curvatures, where it is not slight."""
        items = np.flatnonzero(are_felt(after - before))
        slope, curvature = after[:, items] - before[:, items]
        return cls(items, slope, np.diag(curvature))

    def blurred(self, covariance: Floats) -> Self:
        """Were the means that unsure, by Laplace's method."""
        both = np.column_stack([self.slope, self.curvature])
        both[:] = np.linalg.solve(np.eye(len(both)) + self.curvature @ covariance, both)
        return self._replace(slope=both[:, 0], curvature=both[:, 1:])


class Following(Posterior):
    """A posterior with no terms of its own, whose mean can follow new answers."""

    @property
    def people_differ(self) -> bool:
        return self.has_tastes

    @property
    def threshold_variance(self) -> float:
        """Between the groups of a set, if people do not differ."""
        return float(np.exp(2.0 * self.learned["scale"] + self.learned["threshold_variance"]))

    def about_answers(self, answers: Answers) -> "Following | None":
        """Ready for these answers, which begin with its own; None if it cannot follow them."""
        return self if self.learned else None  # other methods do not say how unsure their mean is

    def pulled(self, theirs: Answers, user: int, around: Any) -> "tuple[Following, Pull] | None":
        """If people differ: with all of one's answers folded in, and the change in their pull."""
        return None

    def mean_table(self) -> Floats:
        return np.column_stack([self.population.mean, self.population.mean_root])

    @abstractmethod
    def with_table(self, old: Floats, new: Floats) -> "Following":
        """With the mean's table changed so. It may have gained items and columns."""


class Probes:
    def __init__(self, root: Floats, items: Integers, is_exact: bool, are_items: bool) -> None:
        """`root` has a line for each. They are made of the `items`, or each is one of those."""
        self.root, self.items, self.is_exact = root, items, is_exact
        self.are_apart = are_items and not is_exact and len(root) > MOST_TOGETHER
        self.covariance = root @ root.T
        if self.are_apart:
            self.covariance = np.diag(self.covariance.diagonal())


class Step:
    def __init__(self, probes: Probes, pull: Pull) -> None:
        self.probes, self.pull = probes, pull
        # A root R loses cB of itself, where 2B - BCB = G; C is the probes' own covariance.
        felt: Any = slice(None)
        if probes.are_apart:
            felt = are_felt(np.array([pull.slope, pull.curvature.diagonal()]))
        share = half = 0.5 * pull.curvature[felt][:, felt]
        covariance, self._felt = probes.covariance[felt][:, felt], felt
        for _ in range(_ROOT_ROUNDS):
            share = half + 0.5 * share @ covariance @ share
        self._change = np.column_stack([pull.slope[felt], -share @ probes.root[felt]])

    @property
    def length(self) -> float:
        """The longest move of a probe, in its deviations."""
        covariance = self.probes.covariance
        moves = np.square(covariance @ self.pull.slope) / (covariance.diagonal() + 1e-12)
        return float(np.sqrt(moves.max(initial=0.0)))

    def bears_on(self, table: Floats) -> Integers:
        """The lines that go with the step more than draws would by chance."""
        root, along = table[:, 1:], self.pull.slope @ self.probes.root
        by_chance = squares(root) * (along @ along) / len(along)
        return np.flatnonzero(np.square(root @ along) > _CLEAR**2 * by_chance)

    def move(self, table: Floats, lines: Integers, items: Integers | None = None) -> None:
        """In place. If the root is draws, only these `lines` move, which are of these `items`."""
        probes = self.probes
        moved = slice(None) if probes.is_exact else lines
        cross = table[moved, 1:] @ probes.root[self._felt].T
        if probes.are_apart and items is not None:
            cross *= items[:, None] == probes.items[self._felt]
        table[moved] += cross @ self._change
