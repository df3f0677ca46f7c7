"""What was learned of the population's mean utilities, in every situation."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse

from druthers.core.arrays import Floats, Integers, owners
from druthers.core.posterior import Arrays, flatten, under, unflatten
from druthers.core.situations import Standings, Worths
from druthers.model.lines import squared
from druthers.model.terms import Term, kinds
from druthers.model.terms.census import key_of, places_in
from druthers.model.terms.contexts import SlopeByContext
from druthers.model.terms.term import Learned, indicators, members_of


class Forecast(NamedTuple):
    """For each of some signed sums of items."""

    table: Floats  # (queries, 1 + k): the mean, then a root of the covariance
    variance: Floats  # more, of effects that no answer bears on
    noise: Floats  # more again, which one answer has and a board does not
    noise_explained: Floats  # what is taken off that answer's own noise


@dataclass(frozen=True)
class Fitted:
    term: Term
    learned: Learned  # the table of a term that is noise has each effect's deviation, not a root
    as_noise: float  # the variance of an answer's noise that it stands for, on each side

    def with_items(self, items: int) -> "Fitted":
        if not (grain := self.learned.grain).size:
            return self
        grain = np.pad(grain, (0, items - len(grain)), "median")
        return Fitted(self.term, self.learned._replace(grain=grain), self.as_noise)

    def with_table(self, table: Floats) -> "Fitted":
        return Fitted(self.term, self.learned._replace(table=table), self.as_noise)


@dataclass(frozen=True)
class Met:
    """For one column of contexts."""

    keys: Integers
    counts: Floats
    questions: Floats  # in each context


@dataclass(frozen=True)
class Field(Standings):
    terms: tuple[Fitted, ...]
    met: dict[int, Met]
    steady: Floats  # (items, 1 + k). The columns mean the same in every table.
    counted: Floats  # likewise: what people's own posterior already has of it
    new_variance: float  # of a new item's steady utility
    ends: Floats  # (2, items) the times of each one's first and last answers; or empty
    effects: Floats  # (covariates, 1 + k): the likelihood's, over all contexts
    #: In a conjoint study the above are of coefficients. This codes the items, and is their number.
    coded: tuple[Callable[[Integers], Floats], int] | None = None

    def sums_of(self, items: Integers, size: int = 0) -> sparse.csr_array:
        """Lines for `forecast`, one for each item. One past the last is a newcomer."""
        if self.coded:
            return sparse.csr_array(self.coded[0](items))
        return indicators(items, max(size, len(self.steady), int(items.max(initial=0)) + 1))

    def _product(
        self,
        lines: sparse.csr_array,
        table: Floats,
        design: sparse.csr_array | None = None,
        values: Floats | None = None,
    ) -> Floats:
        """The table of each line. A `design` has a row for each of their entries, and
        `values` stand in for theirs."""
        values = lines.data if values is None else values
        effects, start = lines.indices, lines.indptr
        if design is not None:
            values = design.data * values.repeat(np.diff(design.indptr))
            effects, start = design.indices, design.indptr[start]
        if lines.shape[1] > len(table) and design is None:  # a newcomer has no line
            values, effects = values * (effects < len(table)), effects.clip(0, len(table) - 1)
        parts = values.astype(table.dtype, copy=False), effects, start
        return np.asarray(sparse.csr_array(parts, (len(start) - 1, len(table))) @ table, np.float64)

    def already_counted(self, lines: sparse.csr_array) -> Floats:
        counted = self._product(lines, self.counted)
        return np.pad(counted, ((0, 0), (0, self.steady.shape[1] - counted.shape[1])))

    def forecast(
        self, lines: sparse.csr_array, situation: Floats, leads: Floats | None = None
    ) -> Forecast:
        """`situation` is (queries, circumstances), or one line for all."""
        count = lines.shape[0]
        situation = np.broadcast_to(situation, (count, situation.shape[1]))
        leads = np.zeros((count, len(self.effects))) if leads is None else leads
        members = members_of(lines, situation, leads)
        line, squares = owners(lines.indptr), np.square(lines.data)

        def summed(variances: Floats | float) -> Floats:
            return np.bincount(line, squares * variances, count).astype(np.float64, copy=False)

        consensus = self._product(lines, self.steady)
        unsure = summed(np.where(lines.indices < len(self.steady), 0.0, self.new_variance))
        others, sharpness = np.zeros((2, *consensus.shape))
        variance, noise = np.zeros((2, count))
        for fitted in self.terms:
            term, table = fitted.term, fitted.learned.table
            design, unseen = term.forecast(members, fitted.learned.scales)
            noise += summed(term.added_noise(members, fitted.learned.scales))
            if term.is_noise:
                others[:, :1] += self._product(lines, table[:, :1], design)
                noise += summed(unseen + squared(design) @ np.square(table[:, 1]))
            elif term.is_sharpness:  # which is the same for all of a line's members
                is_first = np.diff(line, prepend=-1) > 0
                sharpness += self._product(lines, table, design, is_first.astype(np.float64))
            elif term.is_consensus:
                consensus += self._product(lines, table, design)
                unsure += summed(unseen)
            else:
                others += self._product(lines, table, design)
                variance += summed(unseen)
        explained = summed(sum(own.as_noise for own in self.terms))
        stretch = 1.0 + sharpness[:, :1]
        table = stretch * consensus + others
        table[:, 1:] += consensus[:, :1] * sharpness[:, 1:]
        return Forecast(table, variance + stretch[:, 0] ** 2 * unsure, noise, explained)

    def worths(self, items: Integers, situation: Floats) -> Worths:
        found = self.forecast(self.sums_of(items), situation)
        return Worths(found.table[:, 0], found.table[:, 1:], found.variance)

    def _end(self, which: int) -> Floats:
        if self.coded and self.ends.size:  # a profile is never new, nor idle
            return np.full(self.coded[1], (np.nanmin, np.nanmax)[which](self.ends[which]))
        return np.asarray(self.ends[which])

    @property
    def first(self) -> Floats:
        return self._end(0)

    @property
    def last(self) -> Floats:
        return self._end(1)

    def questions_in(self, column: int, level: int) -> int:
        return round(float(self.met[column].questions[level]))

    def answers_in(self, column: int, level: int) -> Integers:
        if self.coded:
            return np.full(self.coded[1], self.questions_in(column, level))
        met, keys = self.met[column], key_of(np.arange(len(self.steady)), np.array(level))
        return np.append(met.counts, 0).astype(np.int64)[places_in(met.keys, keys)]

    def _findings(self) -> Iterator[tuple[Any, ...]]:
        for fitted in self.terms:
            term, learned = fitted.term, fitted.learned
            found = term.findings(learned)
            if isinstance(term, SlopeByContext):
                found = term.in_full(learned, self.effects)
            for kind, level, estimate, deviation in found:
                yield kind, term.column, level, float(estimate), deviation

    def scales(self) -> pd.DataFrame:
        return pd.DataFrame(self._findings(), columns=["kind", "column", "level", "estimate", "sd"])

    def to_arrays(self) -> Arrays:
        arrays = {own.name: np.asarray(getattr(self, own.name)) for own in fields(self)[2:-1]}
        for number, fitted in enumerate(self.terms):
            arrays |= flatten(**{f"{number}-{type(fitted.term).__name__}": fitted.term})
            learned = fitted.term.packed(fitted.learned) | {"as_noise": fitted.as_noise}
            arrays |= {f"{number}.{name}": np.asarray(value) for name, value in learned.items()}
        return arrays | flatten(**{f"met{column}": own for column, own in self.met.items()})

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        names, terms = {key.partition(".")[0] for key in arrays}, {}
        for name in (name for name in names if "-" in name):
            number, kind = name.split("-")
            own, term = under(number, arrays), unflatten(kinds()[kind], name, arrays)
            as_noise, learned = float(own.pop("as_noise")), term.unpacked(own)
            if len(learned.table) != term.size:
                raise ValueError("a term's table is of other effects")
            terms[int(number)] = Fitted(term, learned, as_noise)
        met = {int(name[3:]): unflatten(Met, name, arrays) for name in names if name[:3] == "met"}
        rest = {own.name: arrays[own.name] for own in fields(cls)[2:-1]}
        rest["new_variance"] = float(rest["new_variance"])  # type: ignore[assignment]
        return cls(tuple(terms[number] for number in sorted(terms)), met, **rest)  # type: ignore[arg-type]
