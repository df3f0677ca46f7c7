"""A person's utility in a situation: the population's mean there, plus a steady departure."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from druthers.core.answers import Answers, Pairs
from druthers.core.arrays import Floats, Integers, starts
from druthers.core.content import NewItems, WithNewItems
from druthers.core.likelihoods import Likelihood, pair_levels
from druthers.core.linalg import independent_root
from druthers.core.newcomers import with_newcomers
from druthers.core.posterior import Arrays, Population, Posterior, flatten, unflatten
from druthers.core.situations import unspecified
from druthers.ep import Threads
from druthers.ep.posterior import PersonalPosterior
from druthers.methods.hierarchical.constants import DEFAULTS
from druthers.methods.hierarchical.situations.effects import Setting
from druthers.methods.hierarchical.situations.field import Field, WiderField, under
from druthers.methods.hierarchical.situations.scales import Kernel
from druthers.methods.hierarchical.situations.summary import Summary, settle

#: Past so many answers, the scales hardly move until the answers have grown by this factor.
_MANY_ANSWERS, _MOST_GROWTH = 100_000, 1.05


def about(answers: Answers, leads: Floats) -> Answers:
    """With these leads as the one covariate, in place of sides, covariates and situations."""
    pairs = answers.pairs
    pairs = replace(
        pairs,
        sided=np.zeros_like(pairs.sided),
        covariates=leads[:, None].astype(np.float64),
        situation=pairs.situation[:, :0],
    )
    return replace(answers, pairs=pairs, covariate_names=("lead",), circumstances=())


@dataclass(frozen=True)
class Kept:
    """What taking in more answers needs."""

    summary: Summary
    leads: Floats  # for each answer, as the others predict it; empty if people are all one
    kernel: Kernel
    learned_from: int  # how many answers the scales rest on


class SituatedPosterior(Posterior):
    kind = "situated"

    def __init__(
        self,
        field: Field,
        likelihood: Likelihood,
        answers: Answers,
        kept: Kept | None,
        departures: Posterior | None = None,
    ) -> None:
        self.field, self.standings = field, field if answers.circumstances else None
        self.likelihood, self._answers, self.kept = likelihood, answers, kept
        self._departures, self._situation = departures, unspecified(len(answers.circumstances))

    @property
    def items(self) -> int:
        return self.field.layout.items

    def within(self, situation: Floats) -> Self:
        view = copy(self)
        for cached in ("_shared", "population"):
            vars(view).pop(cached, None)
        view._situation = np.reshape(situation, self._situation.shape)
        return view

    def with_new_items(self, new: NewItems, answers: Answers) -> Self:
        """For queries only. The `answers` have their labels."""
        layout = self.field.layout.including(answers, answers.pairs.take(np.empty(0, np.int64)))
        field = WiderField.after_regression(self.field, layout, new.of_mean)
        departures = self._departures and WithNewItems(self._departures, new)
        return type(self)(field, self.likelihood, answers, None, departures)

    @cached_property
    def _shared(self) -> Population:
        mean, root, variance = self.field.worths(np.arange(self.items), self._situation)
        return Population.of_one_kind(mean, np.hstack([root, independent_root(variance)]))

    @cached_property
    def population(self) -> Population:  # type: ignore[override]
        if self._departures is None:
            return self._shared
        shared, varied = self._shared, self._departures.population
        return replace(varied, mean=shared.mean, mean_root=shared.mean_root)

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        mean, variance = self._shared.differences(a, b)
        own = self._departures.differences(users, a, b) if self._departures else (0.0, 0.0)
        return mean + own[0], variance + own[1]

    def leads(self, pairs: Pairs) -> tuple[Floats, Floats]:
        if not pairs.situation.shape[1]:
            pairs = replace(pairs, situation=self._situation.repeat(len(pairs), axis=0))
        mean, variance = self.field.leads(pairs)
        if self._departures is None:
            return mean, variance
        own = with_newcomers(
            self._departures.differences, self._shared.mean, pairs.user, pairs.a, pairs.b
        )
        return mean + own[0], variance + own[1]

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        mean, covariance = self._shared.utilities(items)
        own = self._departures.utilities(user, items) if self._departures else (0.0, 0.0)
        return mean + own[0], covariance + own[1]

    def factored(self, user: int) -> tuple[Floats, Floats]:
        mean, root = self._shared.mean, self._shared.mean_root
        if self._departures is None:
            return mean, root
        own_mean, own_root = self._departures.factored(user)
        return mean + own_mean, np.hstack([root, own_root])

    def absorbs(self, answers: Answers) -> bool:
        learned_from = self.kept.learned_from if self.kept else 0
        return learned_from >= _MANY_ANSWERS and len(answers) <= _MOST_GROWTH * learned_from

    def folded(self, answers: Answers, users: Integers, threads: int = 1) -> Self | None:
        """The population's mean moves too. Only the scales, and how people vary, are held."""
        old, kept, field, pairs = self._answers.pairs, self.kept, self.field, answers.pairs
        had, has = (np.bincount(own.user, minlength=len(answers.users)) for own in (old, pairs))
        is_new = np.arange(len(pairs)) >= (starts(has)[:-1] + had)[pairs.user]
        new = pairs.take(is_new)
        if kept is None or not self._can_fold(answers, new):
            return None
        layout = field.layout.including(answers, new)
        with Threads(threads) as pool:
            axes = np.pad(kept.kernel.axes, ((0, layout.items - self.items), (0, 0)))
            kernel = kept.kernel._replace(axes=axes)
            constants = replace(DEFAULTS, settling_time=field.settling_time)
            setting = Setting(kernel, constants, len(pairs), pool)
            effects = kept.summary.effects(layout, old, new, field.log_scales, setting)
            effects.thresholds, start = (
                self.likelihood.thresholds / field.unit,
                field.on(effects.layout),
            )
            settle(effects, start[:, 0], len(new))
            root = np.hstack([effects.root(), start[: layout.wanted, 1:]])
        field = field.after(effects, layout, root)
        own, sites = slice(len(effects.leads) - len(new), None), effects.sites
        summary = kept.summary.with_new(is_new, sites.copies[own], sites.precision[own])
        kept, departures = replace(kept, summary=summary, kernel=kernel), None
        if self._departures is not None:
            leads = np.empty(len(pairs), kept.leads.dtype)
            leads[~is_new], leads[is_new] = (
                kept.leads,
                effects.left_out(effects.layout.predicting)[own],
            )
            kept, departures = (
                replace(kept, leads=leads),
                self._departures.folded(about(answers, leads), users),
            )
        likelihood = field.likelihood(
            self.likelihood.thresholds, self.likelihood.threshold_deviations
        )
        return type(self)(field, likelihood, answers, kept, departures)

    def followed(self, answers: Answers, users: Integers, threads: int = 1) -> Self | None:
        """A few answers at the latest time can say much of how fast things change."""
        if self.field.layout.knots.size and not self.absorbs(answers):
            return None
        return self.folded(answers, users, threads)

    def _can_fold(self, answers: Answers, new: Pairs) -> bool:
        layout = self.field.layout
        if pair_levels(answers.pairs).max() >= len(self.likelihood.bounds) or (
            new.sided.any() and not layout.sided
        ):
            return False
        if layout.knots.size and not (
            layout.span and new.situation[:, layout.time].min(initial=np.inf) >= layout.era[0]
        ):
            return False
        return not len(answers.sets) and (answers.people() > 1) == (self._answers.people() > 1)

    def to_arrays(self, with_people: bool) -> Arrays:
        arrays = flatten(likelihood=self.likelihood)
        parts = {"field": self.field.to_arrays(with_people)}
        if self._departures:
            parts["departures"] = dict(self._departures.to_arrays(with_people))
        if with_people and (kept := self.kept):
            arrays |= flatten(summary=kept.summary)
            parts["kept"] = {
                "leads": kept.leads,
                "learned_from": np.array(kept.learned_from),
                **kept.kernel._asdict(),
            }
        return arrays | {
            f"{part}.{name}": own for part in parts for name, own in parts[part].items()
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        field, kept, departures = (
            Field.from_arrays(under("field", arrays), answers.circumstances),
            None,
            None,
        )
        if own := under("kept", arrays):
            kernel = Kernel(own["axes"], own["parts"])
            kept = Kept(
                unflatten(Summary, "summary", arrays),
                own["leads"],
                kernel,
                int(own["learned_from"]),
            )
        if own := under("departures", arrays):
            departures = PersonalPosterior.from_arrays(
                own, about(answers, kept.leads if kept else np.empty(0))
            )
        return cls(field, unflatten(Likelihood, "likelihood", arrays), answers, kept, departures)
