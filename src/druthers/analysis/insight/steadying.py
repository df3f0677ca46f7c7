"""Answers for analyses that know no situations or teams, with what those add as a covariate."""

from dataclasses import replace

import numpy as np

from druthers.core.answers import Answers, Sets
from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import NEW_PERSON, Posterior
from druthers.core.situations import columns_of


def steadied(answers: Answers, posterior: Posterior) -> tuple[Answers, Likelihood]:
    """A cluster's effect is left as noise, since it was learned from the very answer."""
    if not (answers.circumstances or answers.has_teams):
        return answers, posterior.likelihood
    pairs, mean = answers.pairs, posterior.population.mean
    situation = pairs.situation.copy()
    situation[:, columns_of(answers.circumstances, "cluster")] = np.nan
    nobody = np.full(len(pairs), NEW_PERSON, pairs.user.dtype)
    lead = posterior.leads(replace(pairs, user=nobody, situation=situation))[0]
    more = lead - mean[pairs.a] + mean[pairs.b]
    pairs = replace(pairs, covariates=more[:, None], situation=situation[:, :0])
    sets = _sets(answers.sets, posterior, mean) if len(answers.sets) else answers.sets
    answers = replace(
        answers, pairs=pairs, sets=sets, covariate_names=("situation",), circumstances=()
    )
    return answers, Likelihood(thresholds=posterior.likelihood.thresholds, effects=np.ones(1))


def _sets(sets: Sets, posterior: Posterior, mean: Floats) -> Sets:
    """A team is its first member, beside whom the others count at the population's mean."""
    assert posterior.standings is not None
    situation = sets.situation if sets.situation.size else np.empty((len(sets.item), 0))
    blocks = (slice(begin, begin + 10_000) for begin in range(0, len(sets.item), 10_000))
    worth = np.concatenate(
        [posterior.standings.worths(sets.item[b], situation[b]).mean for b in blocks]
    )
    is_first = ~np.resize(sets.teammate, len(sets.item))
    worth, sets = np.add.reduceat(worth, np.flatnonzero(is_first)), sets.keeping(is_first)
    if sets.covariates.size:
        worth += sets.covariates @ posterior.likelihood.effects[: sets.covariates.shape[1]]
    more = (worth - mean[sets.item])[:, None]
    sets = replace(sets, covariates=more, situation=NO_MATRIX, teammate=sets.teammate[:0])
    return sets.take(sets.says_something())
