"""A fit's shared effects, as later answers add to them and move them. The fit's own stay."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from druthers.core.answers import Answers, Sets
from druthers.core.arrays import Floats, Integers, inserted, spans
from druthers.core.linalg import FEW_ITEMS
from druthers.core.situations import Standings, columns_of
from druthers.ep import THRESHOLD, Shard
from druthers.ep.fold_in import grown, unknown_mean_variance
from druthers.ep.following import Following, Probes, Step
from druthers.model.field import Field, Met
from druthers.model.terms.census import Cells, key_of
from druthers.model.terms.term import Members

#: Of the answers' span. A time further beyond it may be a slip, which only a fit can tell.
_FURTHEST = 0.2


class LaterEffects:
    def __init__(self, steady: Following, field: Standings | None) -> None:
        self._steady = steady
        self.field = replace(field, coded=None) if isinstance(field, Field) else None
        #: The table of what people's own posterior has of the effects.
        self.counted: Floats = self.field.counted if self.field else self._steady.mean_table()
        self._situations = np.empty((len(self.counted), 0))  # in which each item was last seen
        #: For each term of noise: its place, and the effects, probes and values of its entries.
        self._cells: list[tuple[int, Integers, Integers, Floats]] = []

    @property
    def _is_exact(self) -> bool:
        """If there are no more effects than draws, their correlations are good enough too."""
        terms = self.field.terms if self.field else ()
        effects = len(self.counted) + sum(own.term.size for own in terms if not own.term.is_noise)
        return bool(effects < self.counted.shape[1])

    def include(self, new: Answers) -> bool:
        """Adds the effects that these answers bear on, unless only a fit could."""
        coded = self._steady.coded
        if not coded and len(new.items) > len(self.counted):
            are_clicked = new.sets.are_clicks().any() or new.idle_ratings.are_clicks().any()
            self._add_items(len(new.items), bool(are_clicked))
        if self.field is None:
            return True
        if len(new.idle_ratings):
            new = replace(new, sets=Sets.joined([new.sets, new.idle_ratings]))
        if not new.circumstances:
            self._situations = np.empty((len(self.counted), 0))
            return True
        seen = new.appearances()
        if not self._can_hold(new, seen.situation):
            return False
        self._situations = seen.situation[-1] + np.zeros((len(self.counted), 1))
        keys = np.array([line.tobytes() for line in seen.situation])
        for key in dict.fromkeys(keys):
            own = keys == key
            items, situation = seen.item[own], seen.situation[own][0]
            counts = np.bincount(items, seen.repeats[own])
            if coded:
                counts = np.abs(np.sign(coded(items))).sum(axis=0)
            items = np.flatnonzero(counts)
            self._situations[items] = situation
            self._add_effects(items, situation)
            self._count(new, items, situation, counts[items], seen.share[own].sum())
        return True

    def _can_hold(self, new: Answers, situation: Floats) -> bool:
        """Not a new context; nor any time, if the fit had only one."""
        assert self.field is not None
        for column, met in self.field.met.items():
            if len(new.circumstances[column].levels) > len(met.questions):
                return False
        for column in columns_of(new.circumstances, "time"):
            first, last = np.fmin.reduce(self.field.ends[0]), np.fmax.reduce(self.field.ends[1])
            times = situation[:, column]
            if (times < first).any() or (times > last + _FURTHEST * (last - first)).any():
                return False
        return True

    def _directions(self, count: int) -> Floats:
        """(count, 1 + k) lines of unit variance that are independent of all others.

        They are new columns, with which all tables are widened; or beyond an exact root, draws.
        """
        width = self.counted.shape[1]
        if not self._is_exact or width > FEW_ITEMS:
            signs = np.random.default_rng(self._seed()).choice([-1.0, 1.0], (count, width))
            signs[:, 0] = 0.0
            return np.asarray(signs / np.sqrt(width - 1))

        def widened(table: Floats) -> Floats:
            return np.hstack([table, np.zeros((len(table), count), table.dtype)])

        self.counted = widened(self.counted)
        if field := self.field:
            terms = tuple(
                own if own.term.is_noise else own.with_table(widened(own.learned.table))
                for own in field.terms
            )
            steady, effects = widened(field.steady), widened(field.effects)
            self.field = replace(
                field, terms=terms, steady=steady, counted=self.counted, effects=effects
            )
        return np.eye(count, width + count, width)

    def _seed(self) -> int:
        terms = self.field.terms if self.field else ()
        return len(self.counted) + sum(own.term.size for own in terms)

    def _add_items(self, items: int, are_clicked: bool) -> None:
        """Each is an average one; or as nobody has clicked it before, like the least liked."""
        own, field = self._directions(items - len(self.counted)), self.field
        if are_clicked:
            least = self.counted[self.counted[:, 0].argmin()]
            mean, variance = least[0], least[1:] @ least[1:]
        elif field:
            mean, variance = 0.0, field.new_variance
        else:
            mean = self.counted[:, 0].mean()
            variance = unknown_mean_variance(self._steady.population)
        own *= np.sqrt(variance)
        own[:, 0] = mean
        self.counted = np.vstack([self.counted, own])
        if field is None:
            return
        steady = np.vstack([field.steady, own])
        ends = grown(field.ends.T, items, np.nan).T if field.ends.size else field.ends
        terms = tuple(own.with_items(items) for own in field.terms)
        self.field = replace(field, terms=terms, steady=steady, counted=self.counted, ends=ends)

    def _add_effects(self, items: Integers, situation: Floats) -> None:
        assert self.field is not None
        for at, fitted in enumerate(self.field.terms):
            if (more := fitted.term.including(items, situation, fitted.learned.scales)) is None:
                continue
            table = fitted.learned.table
            if fitted.term.is_noise:
                table = inserted(table, more.places, more.root.diagonal()[:, None] * [0.0, 1.0])
            elif len(more.places):
                lines = more.root @ self._directions(len(more.places))
                table = self.field.terms[at].learned.table
                lines += np.einsum("es,esk->ek", more.weights, table[more.sources])
                table = inserted(table, more.places, lines)
            terms = list(self.field.terms)
            terms[at] = replace(fitted.with_table(table), term=more.term)
            self.field = replace(self.field, terms=tuple(terms))

    def _count(
        self, new: Answers, items: Integers, situation: Floats, counts: Integers, questions: float
    ) -> None:
        assert self.field is not None
        met, ends = dict(self.field.met), self.field.ends.copy()
        for column, old in met.items():
            keys = np.append(old.keys, key_of(items, situation[column]))
            is_level = np.arange(len(old.questions)) == situation[column]
            cells = Cells.of(keys, np.append(old.counts, counts))
            met[column] = Met(*cells, old.questions + questions * is_level)
        for column in columns_of(new.circumstances, "time"):
            ends[0, items] = np.fmin(ends[0, items], situation[column])
            ends[1, items] = np.fmax(ends[1, items], situation[column])
        self.field = replace(self.field, met=met, ends=ends)

    def of_items(self, items: Integers) -> Probes:
        """Each in the situation of the new answers. Their common level is not one of them."""
        table = self._forecast(items, None, self._situations[items] if self.field else None)[0]
        if not self._steady.coded:
            table[:, 1:] -= self.counted[:, 1:].mean(axis=0)
        return self._probes(table, items, True)

    def of_slots(self, shard: Shard) -> tuple[Floats, Probes, Floats]:
        """Of one question's alternatives: their means, their probes, and more of their noise."""
        rows, items, makeup = shard.rows, shard.rows.slot_item, None
        if coded := self._steady.coded:
            makeup = coded(items)
            makeup -= makeup.mean(axis=0)  # a set does not measure what its profiles share
            items = np.arange(makeup.shape[1])
        elif (members := shard.members) is not None:
            member = members.indices[spans(members.indptr, items)]
            slot = np.arange(len(items)).repeat(np.diff(members.indptr)[items])
            items, place = np.unique(member, return_inverse=True)
            makeup = np.zeros((len(rows.slot_item), len(items)))
            makeup[slot, place] = 1.0
        around = np.zeros((len(rows.slot_item), shard.of_copies.shape[1]))
        situation, leads = np.hsplit(around, [shard.situation.shape[1]])
        if (is_copy := rows.latent_slot != THRESHOLD).any():
            around[rows.latent_slot[is_copy]] = shard.of_copies[is_copy]
        else:
            situation[:], leads[rows.first] = shard.situation, shard.covariates
        table, noise = self._forecast(items, makeup, situation, leads)
        if not coded and len(table) > 2:
            table[:, 1:] -= table[:, 1:].mean(axis=0)
        return table[:, 0], self._probes(table, items, makeup is None), noise

    def _forecast(
        self,
        items: Integers,
        makeup: Floats | None,
        situation: Floats | None,
        leads: Floats | None = None,
    ) -> tuple[Floats, Floats]:
        """The table of each line of (probes, items), or else of each item; and more noise."""
        field, self._cells = self.field, []
        if field is None or situation is None or not field.terms:
            table = self.counted[items] if makeup is None else makeup @ self.counted[items]
            return table, np.zeros(len(table))
        makeup = np.eye(len(items)) if makeup is None else makeup
        line, member = makeup.nonzero()
        parts = makeup[line, member], items[member], line.searchsorted(np.arange(len(makeup) + 1))
        found = field.forecast(
            sparse.csr_array(parts, (len(makeup), len(field.steady))), situation, leads
        )
        for at, fitted in enumerate(field.terms):
            if fitted.term.is_noise:
                design = fitted.term.design(Members(parts[1], situation[line], np.empty((0, 0))))
                effect = design.indices
                entry = np.flatnonzero(np.diff(design.indptr))
                self._cells.append((at, effect, line[entry], parts[0][entry]))
        return found.table, found.variance + found.noise - found.noise_explained

    def _probes(self, table: Floats, items: Integers, are_items: bool) -> Probes:
        """The covariates' effects are held, and so are taken as known."""
        root, of_effects = table[:, 1:], self._steady.likelihood.effect_root
        root[:, np.flatnonzero(of_effects.any(axis=0))] = 0.0
        return Probes(root, items, self._is_exact, are_items)

    def move(self, step: Step) -> None:
        items = step.probes.items
        self.counted = self.counted.copy()
        step.move(self.counted, items, items)
        if (field := self.field) is None:
            return
        steady, terms, is_probed = field.steady.copy(), [], np.zeros(len(field.steady), np.bool_)
        step.move(steady, items, items)
        is_probed[items] = True
        for fitted in field.terms:
            table, owner = fitted.learned.table.copy(), fitted.term.items
            if owner is None:
                step.move(table, step.bears_on(table))
            elif not fitted.term.is_noise:
                lines = np.flatnonzero(is_probed[owner])
                step.move(table, lines, owner[lines])
            terms.append(fitted.with_table(table))
        for at, effect, probe, value in self._cells:  # each of which is independent of all else
            table, pull = terms[at].learned.table, step.pull
            variance = np.square(table[effect, 1])
            np.add.at(table[:, 0], effect, variance * value * pull.slope[probe])
            kept = 1.0 - variance * value**2 * pull.curvature.diagonal()[probe]
            table[effect, 1] *= np.sqrt(kept.clip(0.1, 1.0))
        self.field = replace(field, terms=tuple(terms), steady=steady, counted=self.counted)
