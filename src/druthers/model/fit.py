"""The fit of the one model: `hierarchical`, and `pooled`, in which people do not differ."""

from dataclasses import replace
from functools import partial

import numpy as np

from druthers.core.arrays import Floats
from druthers.core.coding import Coding
from druthers.core.likelihoods import Likelihood
from druthers.core.notices import Code
from druthers.core.posterior import Fit
from druthers.core.problem import Problem
from druthers.core.situations import unspecified
from druthers.ep import Threads
from druthers.ep.fold_in import grown
from druthers.ep.posterior import PersonalPosterior
from druthers.model.backend import Backend, LocalBackend, Remote
from druthers.model.basis import Basis
from druthers.model.basis.attributes import Attributes
from druthers.model.basis.content import content_basis, content_shares
from druthers.model.basis.features import Items
from druthers.model.constants import DEFAULTS, Constants
from druthers.model.data_summary import DataSummary
from druthers.model.field import Field, Fitted, Met
from druthers.model.learner import Ascent, Learner, Pass
from druthers.model.optimiser import Parameters
from druthers.model.people import Plan, ShardState
from druthers.model.posterior import Situated
from druthers.model.start import abridged, warm_start
from druthers.model.styles import StylePriors
from druthers.model.tastes import Means, Tastes
from druthers.model.tastes.covariance import Covariance
from druthers.model.tastes.factors import Factors
from druthers.model.tastes.nobody import Nobody
from druthers.model.term_scales import scales_of
from druthers.model.terms import Census, Term, terms_for
from druthers.model.terms.term import Learned
from druthers.model.uncertainty import shared_table

_MOST_REVISIONS = 3
_COMPACT_FROM_ANSWERS = 1_000_000  # of fewer, the libraries are most of the memory


def fit(
    problem: Problem,
    remote: Remote | None = None,
    constants: Constants = DEFAULTS,
    pooled: bool = False,
) -> Fit:
    """With `remote`, the problem's answers need hold only labels."""
    answers = problem.answers
    summary = remote.summary if remote else DataSummary.of(answers)
    basis, tastes = _parts(problem, summary, constants, pooled or summary.people == 1)
    begun, passes = Parameters(), 0
    with Threads(problem.threads) as threads:
        for revisions in range(_MOST_REVISIONS + 1):
            backend = _backend(problem, remote, summary, basis, tastes, threads)
            each = partial(backend.map, ShardState.count)
            census = Census(each, answers.circumstances, basis.size, summary)
            terms = terms_for(census)
            if terms or summary.teams or not tastes.is_personal:  # else people's sums are all of θ
                list(backend.map(ShardState.adopt, terms))
            styles = StylePriors(summary, census, tastes.factors > 0, constants)
            learner = Learner(summary, basis, tastes, terms, styles, constants)
            ascent = Ascent(problem, learner, backend, passes)
            last = ascent.run(_start(problem, learner, begun, backend, ascent), ascent.left)
            passes, is_final = ascent.passes, revisions == _MOST_REVISIONS or ascent.left < 1
            if is_final or not last.converged or not (found := tastes.revised(last, backend)):
                break
            basis, tastes, begun = found

        table, likelihood = shared_table(learner, last, backend, problem.seed, threads)
        last = replace(last, parameters=abridged(last.parameters))
        steady = table[: basis.size].astype(np.float64)
        field, means = None, Means(steady, steady)
        if answers.circumstances or summary.teams or terms:
            field = _field(learner, last, census, steady, table, likelihood)
            overall = field.worths(np.arange(basis.size), unspecified(len(answers.circumstances)))
            means = Means(field.counted, np.column_stack(overall[:2]))
        posterior, counted = tastes.posterior(last, backend, likelihood, means)
        if field is not None:
            posterior = Situated.overall(posterior, replace(field, counted=counted), answers)
        notes = _notes(problem, summary, census, terms, pooled)
        if isinstance(basis, Attributes) and answers.profiles is not None:
            names = [attribute.name for attribute in answers.profiles.attributes]
            notes += tuple(basis.notes(names, means.overall))
    shares = content_shares(problem, last.parameters)
    return Fit(posterior, float(last.log_evidence), last.converged, ascent.passes, notes, shares)


def fit_pooled(problem: Problem) -> Fit:
    evenly = replace(problem.answers, weight=np.ones_like(problem.answers.weight))
    found = fit(replace(problem, answers=evenly), pooled=True)
    if np.ptp(problem.answers.weight):
        note = "Pooling counts every answer once, so the weights were not used."
        return replace(found, notes=(*found.notes, note))
    return found


def _parts(
    problem: Problem, summary: DataSummary, constants: Constants, is_one: bool
) -> tuple[Basis, Tastes]:
    answers, features = problem.answers, problem.user_features
    if answers.profiles is not None:
        attributes = Attributes(Coding.of(answers.profiles), constants)
        return attributes, Covariance(answers, summary.weight, attributes, features, is_one)
    items = Items(problem.item_features, constants, content_basis(problem), is_one)
    return items, Nobody() if is_one else Factors(summary, items, features)


def _start(
    problem: Problem, learner: Learner, begun: Parameters, backend: Backend, ascent: Ascent
) -> Parameters:
    if begun:
        return learner.start() | begun | {"shared": grown(begun["shared"], learner.size)}
    start = warm_start(learner, problem.start.learned if problem.start else {})
    return start or learner.tastes.started(learner.start(), backend, ascent)


def _backend(
    problem: Problem,
    remote: Remote | None,
    summary: DataSummary,
    basis: Basis,
    tastes: Tastes,
    threads: Threads,
) -> Backend:
    coding = basis.coding if isinstance(basis, Attributes) else None
    sizes = tastes.is_personal, tastes.factors, tastes.rank
    is_compact = tastes.factors > 0 and summary.answers > _COMPACT_FROM_ANSWERS
    plan = Plan(basis.size, summary.sided, summary.thresholds > 0, *sizes, coding, is_compact)
    if remote:
        return remote.backend(tastes.features, plan)
    earlier = problem.start and problem.start.steady
    shard = earlier.shard if isinstance(earlier, PersonalPosterior) and tastes.factors else None
    return LocalBackend(problem.answers, tastes.features, plan, threads, shard)


def _field(
    learner: Learner,
    last: Pass,
    census: Census,
    steady: Floats,
    table: Floats,
    likelihood: Likelihood,
) -> Field:
    point, shared, items, fitted = last.point, last.shared, learner.basis.size, []
    levels = table[:items].copy()
    for block, climb in zip(shared.itemwise.blocks, shared.climbs, strict=True):
        own = table[block.span]
        if block.term.is_noise:
            own = np.column_stack(
                [point.mean[block.span], np.sqrt(shared.variance[block.span].clip(0.0))]
            )
        elif (averages := block.averages()) is not None:
            levels[:, 1:] += (averages.astype(own.dtype) @ own)[:, 1:]
        scales = scales_of(block.term, point.parameters)
        variances = np.linalg.inv(climb.information)
        if groups := len(scales) - len(variances):  # the usual variance is known only from so many
            variances[0, 0] += learner.constants.context_width**2 / groups
        learned = Learned(scales, np.sqrt(variances.diagonal()), own.astype(np.float32, copy=False))
        learned = block.term.coarsened(learned, shared.itemwise.measured)
        as_noise = point.broadcast.effects.as_noise[block.span.start]
        fitted.append(Fitted(block.term, learned, as_noise))
    met = {at: Met(*census.cells(at), census.questions(at)) for at in census.columns("context")}
    effects = np.column_stack([likelihood.effects, likelihood.effect_root])
    effects = np.pad(effects, ((0, 0), (0, table.shape[1] - effects.shape[1])))
    new_variance = float(point.steady.given(np.zeros(items)).variance().mean())
    return Field(
        tuple(fitted), met, steady, levels.astype(np.float64), new_variance, census.ends, effects
    )


def _notes(
    problem: Problem, summary: DataSummary, census: Census, terms: tuple[Term, ...], pooled: bool
) -> tuple[str, ...]:
    notes = []
    if summary.people == 1 and not pooled and not census.circumstances and not summary.teams:
        notes.append(Code.ONE_PERSON.value)
    for column, own in enumerate(census.circumstances):
        if all(term.column != column for term in terms):
            notes.append(_IDLE[own.role].format(name=own.name))
        ends = zip(census.written_era, census.era, strict=True) if own.role == "time" else ()
        for written, counted in (map(own.written, each) for each in ends if each[0] != each[1]):
            notes.append(
                f"A few answers have a {own.name} far from all others, as far as {written}. "
                f"In case that is a slip, the history is taken to reach only {counted}."
            )
    return tuple(notes)


_IDLE = {
    "cluster": "No item is in two answers with the same {name} and in one with another, so they "
    "count as independent.",
    "time": "All answers are from one time, so no change is modelled.",
    "context": "All answers have the same {name}, so it changes nothing.",
}
