"""What is believed of a respondent before they answer, and after.

A person's few answers are folded into the latest prior afresh for each question. So the cost does
not grow with the number of respondents, and a refit or a restart has no state to carry over.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from druthers.analysis.insight.scores import merge_kinds
from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import Floats
from druthers.core.features import Features
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares
from druthers.core.posterior import Population, Posterior
from druthers.core.profiles import Profiles
from druthers.ep import Shard
from druthers.ep.fold_in import with_new_items
from druthers.ep.posterior import PersonalPosterior
from druthers.methods.blank import likeness
from druthers.storage.record import Record

_ORDINARY = Likelihood(thresholds=np.array([0.2]))  # until someone has been unable to decide
_FEATURE_DIRECTIONS = 8
#: Even where people have agreed so far, the next one's own answers must be able to count.
_LEAST_RESIDUAL = 0.25
_LEVEL_DEVIATION, _NONE_DEVIATION = 0.7, 1.5  # between people, before there is a fit
_PROFILE_RESIDUAL = 1e-3  # the engine needs some
_RESPONDENT = pd.RangeIndex(1)


@dataclass(frozen=True)
class Prior:
    """Over the survey's items, or its attributes' levels, in their order, under the probit."""

    population: Population
    likelihood: Likelihood = _ORDINARY

    @classmethod
    def blank(cls, items: pd.Index, features: Features | None = None) -> Self:
        """No item is favoured. Items with like features are expected to be liked alike."""
        size = len(items)
        encoded = np.empty((size, 0)) if features is None else features.encode(items)
        loadings = likeness(encoded, most=_FEATURE_DIRECTIONS)  # as much as the residual
        return cls(Population.of_one_kind(np.zeros(size), loadings=loadings, residual=1.0))

    @classmethod
    def learned(cls, record: Record, items: pd.Index) -> Self:
        """A new person under a fit, which may have other items than these."""
        posterior, known = record.fit.posterior, record.answers.including(items=items).items
        scale = posterior.likelihood.slope_variance**-0.5
        fitted = with_new_items(posterior.population, len(known))
        fitted = merge_kinds(fitted, 1).take(known.get_indexer(items), scale)
        # The mean's variance counts as each item's own, which keeps the rank low. It also draws
        # questions to the items that the population knows least.
        residual = fitted.residual + squares(fitted.mean_root - fitted.mean_root.mean(axis=0))
        residual = np.maximum(residual, _LEAST_RESIDUAL)
        population = replace(fitted, mean_root=fitted.mean_root[:, :0], residual=residual)
        learned = posterior.likelihood
        thresholds = (
            scale * learned.thresholds[:1] if learned.thresholds.size else _ORDINARY.thresholds
        )
        styles = {
            name: getattr(learned, name) for name in ("style_spreads", "stray_share", "stray_size")
        }
        return cls(population, Likelihood(thresholds=thresholds, **styles))

    @classmethod
    def of_levels(cls, levels: Profiles, record: Record | None = None) -> Self:
        """`levels` has a profile for each. With no fit, none is favoured."""
        if record is None:
            loadings = np.diag(np.where(levels.is_none, _NONE_DEVIATION, _LEVEL_DEVIATION))
            return cls(Population.of_one_kind(np.zeros(len(levels)), loadings=loadings))
        fitted = record.fit.posterior.about(levels).population
        axes, lengths, _ = np.linalg.svd(np.hstack([fitted.loadings, fitted.mean_root]), False)
        loadings = (axes * lengths)[:, lengths > 1e-6 * lengths[0]]
        return cls(Population.of_one_kind(fitted.mean, loadings=loadings))

    def about(self, marks: Floats) -> Self:
        """Of levels: the prior of the profiles that have those marked, (profiles, levels)."""
        mean, loadings = marks @ self.population.mean, marks @ self.population.loadings
        profiles = Population.of_one_kind(mean, loadings=loadings, residual=_PROFILE_RESIDUAL)
        return replace(self, population=profiles)

    def given(self, pairs: Pairs, sets: Sets | None = None) -> Posterior:
        """The posterior of user 0, who gave these answers. With none, no kernel is run."""
        before = self._before_sets if sets else self._before_pairs
        if not (pairs or sets):
            return before
        after = before.folded(self._answers(pairs, sets), np.arange(1))
        if after is None:
            raise ValueError("a survey's answers have no grades")
        return after

    def _answers(self, pairs: Pairs, sets: Sets | None = None) -> Answers:
        items = pd.RangeIndex(len(self.population.mean))
        return Answers(_RESPONDENT, items, pairs, sets or Sets.none(), np.ones(1))

    @cached_property
    def _before_pairs(self) -> Posterior:
        silent = Shard.of(self._answers(Pairs.of(0, [], [])))
        return PersonalPosterior(self.population, self.likelihood, silent)

    @cached_property
    def _before_sets(self) -> Posterior:
        return replace(self, population=self.population.in_factor_form())._before_pairs


def warm_up(questions: int, with_sets: bool) -> None:
    """Compile, or load from the cache, every kernel that a survey of this length can need."""
    styled = replace(_ORDINARY, style_spreads=np.ones(3), stray_share=0.1, stray_size=1.0)
    prior = replace(Prior.blank(pd.RangeIndex(questions + 5)), likelihood=styled)
    # The solver depends on the shape of a person's answers: spread out, or dense among few items.
    chain = np.arange(questions) + np.array([[0], [1]])
    for pairs in (chain[:, :1], chain, np.array(np.triu_indices(5, 1))):
        posterior = prior.given(Pairs.of(0, pairs[0], pairs[1], offers_tie=True))
        posterior.utilities(0, np.arange(2))
        posterior.differences(np.zeros(pairs.shape[1], np.int64), *pairs)
    if with_sets:  # a set of two goes to the solvers above, and any larger to that of graphs
        groups = np.array([0, 1, 1, 2], np.int32)
        best_worst = Sets(groups[:1], np.array([0, 4]), np.arange(4, dtype=np.int32), groups)
        posterior = prior.given(Pairs.of(0, [], []), best_worst)
        posterior.utilities(0, np.arange(2))
        posterior.differences(*np.array([[0], [0], [1]]))
