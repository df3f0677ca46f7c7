"""The default method: z = μ + Vu + s, with a prior on every part and every scale learned."""

from dataclasses import replace

import numpy as np

from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.linalg import symmetric_root
from druthers.core.posterior import Fit, Population
from druthers.ep import Shard, Threads
from druthers.ep.fold_in import carry_sites
from druthers.ep.posterior import PersonalPosterior
from druthers.methods.hierarchical import pooled
from druthers.methods.hierarchical.backend import (
    Backend,
    LocalBackend,
    Outcome,
    Remote,
    has_answered,
)
from druthers.methods.hierarchical.constants import DEFAULTS, Constants
from druthers.methods.hierarchical.data_summary import DataSummary
from druthers.methods.hierarchical.optimiser import Ascent
from druthers.methods.hierarchical.population import PopulationModel
from druthers.methods.hierarchical.priors import ItemPrior
from druthers.methods.hierarchical.priors.content import (
    content_shares,
    prior_for,
    takes_whole_embedding,
    with_factors_for,
)
from druthers.methods.hierarchical.profiles.fit import fit as fit_profiles
from druthers.methods.hierarchical.shard_sums import Broadcast, ShardState
from druthers.methods.hierarchical.situations.fit import fit as fit_situations
from druthers.methods.hierarchical.start import cold_start, warm_start
from druthers.methods.hierarchical.uncertainty import (
    mean_root,
    prior_uncertainty,
    spread_uncertainty,
    with_design_effect,
    with_deviations,
)
from druthers.methods.problem import Problem

_MOST_KINDS = 32


def fit(
    problem: Problem,
    remote: Remote | None = None,
    constants: Constants = DEFAULTS,
    item_prior: ItemPrior | None = None,
    with_intervals: bool = True,
) -> Fit:
    """With `remote`, the problem's answers need hold only labels."""
    if problem.answers.profiles is not None:
        return fit_profiles(problem, problem.answers.profiles, constants)
    if problem.answers.circumstances or (item_prior is None and takes_whole_embedding(problem)):

        def fit_people(plain: Problem) -> Fit:
            remote = plain.distribute(plain.answers) if plain.distribute else None
            prior = item_prior or prior_for(plain, constants)
            return fit(plain, remote, constants, prior, with_intervals=False)  # the field has them

        return fit_situations(problem, constants, fit_people)
    summary = remote.summary if remote else DataSummary.of(problem.answers)
    if np.count_nonzero(summary.weight) == 1:
        note = "All answers are one person's, so the ranking is theirs and no variety is modelled."
        return replace(pooled.fit(problem, constants, item_prior), notes=(note,))
    with Threads(problem.threads) as threads:
        item_prior = item_prior or prior_for(problem, constants)
        constants = with_factors_for(problem, constants)
        model = PopulationModel(summary, item_prior, problem.user_features, constants)
        backend = _backend(problem, remote, model, threads)
        ascent = Ascent(problem, model, backend)
        start = warm_start(model, problem.start) or cold_start(model, backend, ascent)
        last = ascent.run(start, ascent.left)
        root, likelihood = np.empty((summary.items, 0)), last.point.broadcast.likelihood
        if with_intervals:
            root = mean_root(last, backend, problem.seed, threads)
            likelihood, pull = with_deviations(model.scales, last, backend, root)
            scales = spread_uncertainty(last), prior_uncertainty(last, root, constants.vague_width)
            root = np.hstack([root, root @ (root.T @ pull), *scales])
            root = with_design_effect(root, last.point.broadcast.prior.mean, summary.weight)
        broadcast = last.point.broadcast
        squares = np.sum(list(backend.map(_taste_squares)), axis=0) / summary.weight.sum()
        population = _population(model, broadcast, squares, root)
        outcome = Outcome(population, likelihood, last.parameters, broadcast, squares)
        posterior = backend.posterior(outcome)
    shares = content_shares(problem, last.parameters)
    return Fit(posterior, float(last.log_evidence), last.converged, ascent.passes, (), shares)


def _backend(
    problem: Problem, remote: Remote | None, model: PopulationModel, threads: Threads
) -> Backend:
    items, rank = model.at(model.start()).broadcast.prior.loadings.shape
    if remote:
        return remote.backend(model.tastes.features, model.factors, rank)
    shard = Shard.of(problem.answers, threads=threads)
    if isinstance(problem.start, PersonalPosterior):
        carry_sites(problem.start.shard, shard)
    return LocalBackend(shard, model.tastes.features, model.factors, rank, items, threads)


def _taste_squares(state: ShardState) -> Floats:
    weight = state.shard.rows.weight * has_answered(state)
    return np.asarray(weight @ np.square(state.taste_means()))


def _population(
    model: PopulationModel, broadcast: Broadcast, taste_squares: Floats, root: Floats
) -> Population:
    weight, people = model.summary.weight, broadcast.prior
    residual = people.residual + broadcast.doubt.factors @ taste_squares
    if not model.tastes.features.size:
        return Population.of_one_kind(people.mean, root, people.loadings, residual)
    answered = weight > 0.0
    shares = weight[answered] / weight.sum()
    centres = np.zeros((len(shares), people.loadings.shape[1]))
    centres[:, : model.factors] = model.tastes.features[answered] @ broadcast.taste_weights
    # One projection tells kinds of people apart, and is far quicker to sort than whole rows.
    _, first, kind = np.unique(centres.sum(axis=1).round(9), return_index=True, return_inverse=True)
    loadings = people.loadings
    if len(first) <= _MOST_KINDS:
        centres, shares = centres[first], np.bincount(kind, shares)
    else:  # so many kinds are as good as a Gaussian spread
        loadings = loadings @ symmetric_root(
            np.eye(centres.shape[1]) + (centres.T * shares) @ centres
        )
        centres, shares = np.zeros_like(centres[:1]), np.ones(1)
    return Population(people.mean, root, loadings, residual, NO_MATRIX, centres, shares)
