"""The fit to a conjoint study."""

from functools import partial, reduce

import numpy as np

from druthers.core import limits
from druthers.core.coding import Coding
from druthers.core.errors import InputError
from druthers.core.posterior import Fit
from druthers.core.profiles import Profiles
from druthers.ep import Shard, Threads
from druthers.methods.hierarchical.backend import add_totals
from druthers.methods.hierarchical.constants import DEFAULTS, Constants
from druthers.methods.hierarchical.optimiser import MOST_PASSES, Parameters, State, step
from druthers.methods.hierarchical.profiles.learner import Learner, Sums, score_products, sums_of
from druthers.methods.hierarchical.profiles.people import CodedShard
from druthers.methods.hierarchical.profiles.posterior import ProfilePosterior
from druthers.methods.hierarchical.profiles.ties import has_ties, with_tie_on_offer
from druthers.methods.problem import Problem

_TOLERANCE, _TOLERANCE_A_PERSON = 0.02, 2e-5  # nats


def fit(
    problem: Problem, profiles: Profiles, constants: Constants = DEFAULTS, pooled: bool = False
) -> Fit:
    answers, coding, notes = problem.answers, Coding.of(profiles), []
    size, remedy = len(coding.owner), "Leave out attributes, or merge their rare levels."
    limits.check(size, limits.PART_WORTHS, "part-worths", "The study", remedy)
    if not size:
        raise InputError("No attribute has two levels. Give profiles that differ.")
    if answers.people() == 1 and not pooled:
        notes.append("All answers are one person's, so no variety between people is modelled.")
    weight = answers.weight * (answers.per_user() > 0)
    learner = Learner(coding, problem.user_features, weight, constants, pooled or bool(notes))
    tolerance = max(_TOLERANCE, _TOLERANCE_A_PERSON * answers.people())
    state = State.at(_start(problem, learner, coding))

    with Threads(problem.threads) as threads:
        shard = Shard.of(with_tie_on_offer(answers), threads=threads)
        code = partial(CodedShard.of, profiles=profiles, coding=coding)
        parts = list(threads.map(code, shard.split(size, 3 * size**2)))
        x, sums, settled = state.parameters, list[Sums](), False

        def refine() -> float:
            nonlocal state, x, sums, settled
            x = state.parameters
            visit = partial(
                sums_of,
                prior=learner.prior(x),
                likelihood=learner.likelihood(x),
                features=learner.tastes.features,
            )
            sums = [reduce(add_totals, threads.map(visit, parts))]
            found = learner.assess(x, sums[0])
            settled = found.promise < tolerance and sums[0].site_change < 50.0 * tolerance
            state = step(state, found, tolerance)
            return found.log_evidence

        history, _ = problem.iterate(refine, lambda _: settled, MOST_PASSES)
        prior, likelihood = learner.prior(x), learner.likelihood(x, sums[0])
        visit = partial(score_products, prior=prior, likelihood=likelihood, owners=learner.owners)
        learned = learner.population(x, sums[0], reduce(np.add, threads.map(visit, parts)))
    coding = coding.following(x["mean"])
    posterior = ProfilePosterior(profiles, coding, learned, prior, shard, x, likelihood)
    return Fit(posterior, history[-1], settled, len(history), tuple(notes))


def _start(problem: Problem, learner: Learner, coding: Coding) -> Parameters:
    """The earlier fit's parameters, if its coefficients mean what these do."""
    start, earlier = learner.start(has_ties(problem.answers)), problem.start
    if not isinstance(earlier, ProfilePosterior) or earlier.coefficients.is_unanimous:
        return start
    same = earlier.coding.table.shape == coding.table.shape
    if not (same and np.allclose(earlier.coding.table, coding.table, atol=0.1)):
        return start
    kept = {
        name: value
        for name, value in earlier.learned.items()
        if name in start and value.shape == start[name].shape
    }
    return start | kept
