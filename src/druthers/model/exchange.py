"""What passes between the shared effects θ and one shard's people, in each pass.

An answer must not read back what it put into θ. So its line gets the cavity's mean m - d·g, and
the cavity's variance d as more noise (Thouless, Anderson and Palmer 1977).
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from druthers.core.arrays import Floats, Integers
from druthers.ep import PLAIN, Setting, Shard, Summary
from druthers.model.curvature import LineCurvature
from druthers.model.lines import Lines, scaled, side_by_side, squared, sums_by
from druthers.model.terms import Term
from druthers.model.terms.term import indicators

MOST_SHARED_NOISE = 0.9
_LEAST_KEPT = 0.02  # of a variance, once an answer's own part is taken out
_NO_SHARE = 0.01
_KEPT_A_FREEDOM = 16


class Effects(NamedTuple):
    """θ's posterior, in the itemwise form of `shared`. The first effects are the steady μ."""

    mean: Floats  # (effects,)
    variance: Floats  # (effects,) were its item's level not measured; for μ, with it measured
    with_level: Floats  # (effects,) its covariance with that level, likewise
    level_precision: Floats  # (items,) with which that level tells of μ
    as_noise: Floats  # (effects,) how much of the noise's variance it stands for


class LineSums(NamedTuple):
    """Weighted sums over members, for each effect. H is the precision that θ's sites have."""

    slope: Floats
    curvature: Floats  # diag Z'HZ
    coupling: Floats  # its entry with its item's μ
    blurred: Floats  # (items,) μ's curvature as people's EP has it, with d in the noise
    #: What people's own tastes take up of the coupling, and of the curvature.
    absorbed: Floats
    absorbed_squares: Floats
    noise_slope: Floats  # of the evidence, in `Effects.as_noise`
    log_volume: float  # twice what the lines' evidence, taken at their cavities, has lost


def effect_flags(terms: Sequence[Term], items: int, steady: bool, flags: list[bool]) -> np.ndarray:
    return np.repeat([steady, *flags], [items, *(term.size for term in terms)])


class Exchange:
    def __init__(self, lines: Lines, terms: Sequence[Term], items: int, has_tastes: bool) -> None:
        self.lines, self._items, self._has_tastes = lines, items, has_tastes
        members = lines.members
        blocks = [indicators(members.item, items), *(term.design(members) for term in terms)]
        self._design = side_by_side(blocks)
        self._is_consensus = effect_flags(terms, items, True, [t.is_consensus for t in terms])
        self._is_sharpness = effect_flags(terms, items, False, [t.is_sharpness for t in terms])
        self._is_global = effect_flags(terms, items, False, [t.items is None for t in terms])
        self._is_owned = effect_flags(terms, items, False, [t.items is not None for t in terms])
        self.forget()

    def forget(self) -> None:
        self._mean, self._force, self._precision = np.zeros((3, len(self.lines)))
        self._told, self._setting = np.zeros(len(self.lines.line)), PLAIN

    def _linearise(self, mean: Floats) -> Floats:
        """Sharpness multiplies the consensus, so Z depends on θ. Returns each member's utility."""
        design = self._design
        self._linear, self._sharpness = design, np.ones(design.shape[0])
        if not self._is_sharpness.any():
            return np.asarray(design @ mean)
        consensus = design @ (mean * self._is_consensus)
        self._sharpness += design @ (mean * self._is_sharpness)
        sizes, effect = np.diff(design.indptr), design.indices
        factor = np.where(self._is_consensus[effect], self._sharpness.repeat(sizes), 1.0)
        factor = np.where(self._is_sharpness[effect], consensus.repeat(sizes), factor)
        self._linear = sparse.csr_array((design.data * factor, effect, design.indptr), design.shape)
        return np.asarray(self._linear @ (mean * ~self._is_sharpness))

    def _variance(self, effects: Effects, given_steady: bool) -> Floats:
        """Of each member's utility. Effects that are no one item's are too well known to count."""
        item = self.lines.members.item
        steady = effects.variance[item] * (not given_steady)
        if not self._is_owned.any():
            return np.asarray(steady)
        with_level = self._linear @ effects.with_level
        taken = with_level * effects.level_precision[item]
        apart = squared(self._linear) @ (effects.variance * self._is_owned) - with_level * taken
        return np.asarray(apart + np.square(self._sharpness - taken) * steady).clip(0.0)

    def _with_consensus(self, effects: Effects) -> Floats:
        """The covariance of each member's utility with its consensus."""
        item, is_own = self.lines.members.item, self._is_consensus & self._is_owned
        precision, own = effects.level_precision[item], self._design @ (effects.with_level * is_own)
        taken = precision * (self._linear @ effects.with_level)
        given_steady = self._sharpness * (self._design @ (effects.variance * is_own)) - own * taken
        follows = (1.0 - own * precision) * (self._sharpness - taken)
        return np.asarray(given_steady + follows * effects.variance[item])

    def down(self, effects: Effects, shard: Shard, threshold_variance: float) -> Setting:
        """With tastes, μ is in each person's prior, and their leverage allows for its variance."""
        lines, utility = self.lines, self._linearise(effects.mean)
        self._threshold_variance = threshold_variance
        variance = self._variance(effects, self._has_tastes)
        self._cavity = variance / np.maximum(1.0 - variance * self._told, _LEAST_KEPT)
        self._spread = lines.total(lines.square * self._cavity)

        mean, noise = lines.sum @ utility, lines.usual_noise + self._spread
        force = self._force - self._precision * (mean - self._mean)
        self._mean, offset = mean, mean - self._spread * np.minimum(lines.weight, 1.0) * force
        if self._has_tastes:
            offset -= lines.sum @ effects.mean[lines.members.item]
        self._can_give = np.zeros(len(lines), np.bool_)
        if effects.as_noise.any():
            shared = lines.total(lines.square * (self._design @ effects.as_noise))
            shared[lines.is_chance] = 0.0
            self._can_give = (shared < MOST_SHARED_NOISE * lines.usual_noise) & ~lines.is_chance
            noise -= np.minimum(shared, MOST_SHARED_NOISE * lines.usual_noise)

        setting = lines.setting(offset, noise)
        if (
            before := self._setting.offset
        ).size:  # a site is of the lead, and is held as if it were of the person's part
            shard.sites.shift[:] -= shard.sites.precision * (setting.offset - before)
        self._setting = setting
        return setting

    def nudged(self, change: Floats) -> Setting:
        """The last setting, had each row's lead moved by this much. Its cavity moves further."""
        rows = abs(self.lines.rows)
        gain = 1.0 + rows @ (self._spread * self._precision)
        return self._setting._replace(offset=self._setting.offset + gain * change)

    def slope(self, summary: Summary) -> Floats:
        """Z'g"""
        lines = self.lines
        force = lines.weight * lines.count * (lines.rows.T @ summary.force)
        return np.asarray(self._linear.T @ (lines.value * force[lines.line]))

    def up(self, effects: Effects, shard: Shard, summary: Summary, taste: Floats) -> LineSums:
        """`taste` is each item's variance between people, if slots are not items; else empty."""
        lines, items, linear = self.lines, self._items, self._linear
        site, cavity = shard.sites.precision[lines.pairs], summary.cavity_variance[lines.pairs]
        curvature = np.append(site / (1.0 + site * cavity), summary.copy_curvature[lines.copies])
        self._force, weight = lines.rows.T @ summary.force, lines.weight * lines.count
        # In a set, an alternative is measured against the others' average, which is blurred too.
        others = lines.inflation * lines.question_means(self._spread)
        others = (others - (lines.inflation - 1.0) * self._spread) * (lines.inflation - 1.0)
        kept = np.maximum(1.0 - curvature * (self._spread + others), _LEAST_KEPT)
        self._precision = curvature / kept
        self._line_precision = weight * self._precision * lines.inflation
        self._levels = lines.levels(self._line_precision, self._threshold_variance)

        blurred = lines.square * curvature[lines.line]
        self._told = blurred / np.maximum(1.0 - blurred * self._cavity, _LEAST_KEPT)
        member_weight = weight[lines.line]
        told = member_weight * self._told
        absorbed = self._absorbed(blurred * lines.member_counts, told, summary, taste)
        slope = self.slope(summary)
        if self._is_sharpness.any():
            slope -= self._volume_slope(effects, told)
        raw, noise_slope = squared(linear).T @ told, np.zeros_like(slope)
        if effects.as_noise.any():
            in_noise = 0.5 * weight * self._can_give * (np.square(self._force) - curvature)
            noise_slope -= self._design.T @ (lines.square * in_noise[lines.line])
        if self._is_global.any():
            raw, absorbed = self._of_lines(raw, absorbed)
        reaction = self._spread * np.minimum(lines.weight, 1.0) * np.square(self._force)
        return LineSums(
            slope,
            raw,
            linear.T @ (told * self._sharpness),
            np.bincount(lines.members.item, member_weight * blurred, items).astype(np.float64),
            absorbed[0],
            absorbed[1],
            noise_slope,
            float(member_weight @ np.log1p(self._cavity * self._told) + weight @ reaction),
        )

    def _volume_slope(self, effects: Effects, told: Floats) -> Floats:
        """Of half the log volume. Sharpness and consensus each set the other's curvature, and
        without this both would gain from fitting noise. What tastes take up is no curvature."""
        lines, design = self.lines, self._design
        left = self._of_units[1][lines.units.of_member] if self._of_units else 1.0
        consensus = lines.sum @ (design @ (effects.mean * self._is_consensus))
        precision, levels = self._line_precision, self._levels
        force = precision * consensus - levels.T @ (levels @ consensus)  # blind to a set's level
        pull = lines.value * force[lines.line] * (design @ (effects.variance * self._is_sharpness))
        of_sharpness = design.T @ (left * told * self._with_consensus(effects))
        return np.asarray(
            self._is_sharpness * of_sharpness + self._is_consensus * (design.T @ (left * pull))
        )

    def _absorbed(self, blurred: Floats, told: Floats, summary: Summary, taste: Floats) -> Floats:
        """A person's taste for an item takes up a share of what their answers say of it."""
        self._of_units = None
        if not self._has_tastes or len(self.lines.units.item) == len(told):
            return np.zeros((2, self._design.shape[1]))
        unit, item = self.lines.units
        total = np.bincount(unit, blurred) + 1e-100
        if taste.size:
            alone = np.bincount(unit, np.square(blurred) / self.lines.member_counts) / total
            left = 1.0 / (1.0 + taste[item] * (total - alone).clip(0.0))
        else:
            left = (summary.curvature / total).clip(1e-9, 1.0)
        precision = np.bincount(unit, told) + 1e-100
        share = told / precision[unit]
        means = sums_by(unit, len(item), share)
        self._of_units, effects = (means, left), means @ self._linear
        # An answer's own curvature already allows for the taste: only two together lose more.
        own = np.square(share) / self.lines.member_counts
        lost = (1.0 - left) * precision / (1.0 - np.bincount(unit, own)).clip(1e-6)
        own *= lost[unit]
        coupling = effects.T @ lost - self._linear.T @ own
        return np.array([coupling, squared(effects).T @ lost - squared(self._linear).T @ own])

    def _of_lines(self, raw: Floats, absorbed: Floats) -> tuple[Floats, Floats]:
        """An effect that is no one item's may cancel within a line, or within a set."""
        own, precision = np.flatnonzero(self._is_global), self._line_precision
        design = self.lines.sum @ self._linear[:, own]
        curvature = squared(design).T @ precision - squared(self._levels @ design).sum(axis=0)
        absorbed[:, own] *= curvature.clip(0.0) / (raw[own] + 1e-100)
        raw[own] = curvature.clip(0.0)
        return raw, absorbed

    def curvature(self, effects: Effects | None = None, least_chance: float = 1.0) -> LineCurvature:
        """At the last pass. Of many pairs, each may be kept with a chance that grows with its
        leverage, and count for those that were not (Spielman and Srivastava 2011)."""
        lines, precision, levels = self.lines, self._line_precision, self._levels
        sums = lines.sum
        kept: slice | Integers = slice(None)
        if effects is not None and least_chance < 1.0:
            leverage = precision * lines.total(lines.square * self._variance(effects, False))
            chance = np.where(lines.question < 0, _KEPT_A_FREEDOM * leverage, 1.0).clip(
                least_chance, 1.0
            )
            kept = np.flatnonzero(np.random.default_rng(len(lines)).random(len(lines)) < chance)
            precision, levels, sums = (precision / chance)[kept], levels[:, kept], sums[kept]
        design = sums @ self._linear
        if self._of_units is None:
            means, taken = map(sparse.csr_array, [(0, design.shape[1]), (design.shape[0], 0)])
            return LineCurvature(design, means, taken, precision, levels)
        (means, left), unit = self._of_units, lines.units.of_member
        typical = lines.total(lines.square * left[unit]) / (lines.total(lines.square) + 1e-100)
        # One share for a whole question keeps it blind to a shift in all of its items.
        share = 1.0 - np.sqrt(lines.question_means(typical))[kept]
        taken = scaled(sums, share * (share > _NO_SHARE)) @ indicators(unit, len(left))
        used = np.flatnonzero(np.bincount(taken.indices, minlength=len(left)))
        return LineCurvature(design, means[used] @ self._linear, taken[:, used], precision, levels)
