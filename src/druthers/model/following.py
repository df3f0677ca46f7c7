"""A fit that takes in a few more answers at once, and stays close to a refit.

The scales and the shape of people's tastes are held. The shared effects gain any that they lack,
and then take one step of `ep.following`. If people differ, the step is on the change in one
person's evidence. If not, each question is one step of assumed-density filtering.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from druthers.core.anchoring import AnchoredPosterior, with_anchor
from druthers.core.answers import Answers, Sets, design_effect
from druthers.core.arrays import Floats, Integers
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Posterior
from druthers.ep import THRESHOLD, Prior, Setting, Shard, solve
from druthers.ep.following import MOST_TOGETHER, Following, Probes, Pull, Step
from druthers.ep.posterior import engine_shard
from druthers.model.exchange import MOST_SHARED_NOISE
from druthers.model.later_effects import LaterEffects
from druthers.model.posterior import Situated, surroundings
from druthers.model.tastes.nobody import RESIDUAL

#: In deviations. After a longer step, earlier answers' sites would have moved too.
_LONGEST_STEP = 3.0
_MOST_QUESTIONS = 16  # taken one by one; for more, a refit may be quicker


@dataclass(frozen=True)
class Change:
    old: Answers
    new: Answers  # with the labels of `both`
    both: Answers
    users: Integers  # whose answers have changed, ascending
    as_fitted: Callable[[Answers], Answers] = lambda answers: answers

    def theirs(self) -> Answers:
        return self.as_fitted(self.both.of_users(self.users))

    def questions(self) -> Iterator[tuple[Answers, Answers | None]]:
        """Each new one as if from one user, and any that it replaces, as a set of ratings does."""
        new = self.as_fitted(self.new)
        raters = np.union1d(new.idle_ratings.user, new.sets.user[new.sets.are_ratings()])
        for user in raters.reshape(-1, 1):
            after, before = (self.as_fitted(own.of_users(user)) for own in (self.both, self.old))
            for at in np.flatnonzero(after.sets.are_ratings()).tolist():
                is_earlier = np.resize(before.sets.scale, len(before.sets)) == after.sets.scale[at]
                earlier = [
                    _alone(before, own, False) for own in np.flatnonzero(is_earlier).tolist()
                ]
                yield _alone(after, at, False), earlier[0] if earlier else None
        for at in range(len(new.pairs)):
            yield _alone(new, at, True), None
        for at in np.flatnonzero(~new.sets.are_ratings()).tolist():
            yield _alone(new, at, False), None


def _alone(answers: Answers, at: int, is_pair: bool) -> Answers:
    pairs, sets, nobody = answers.pairs, answers.sets, np.zeros(1, np.int32)
    if len(pairs) + len(sets) > 1:
        pairs = pairs.take(np.arange(at, at + is_pair))
        sets = Sets.none() if is_pair else sets.take(np.array([at]))
    if len(answers.users) > 1:
        pairs = replace(pairs, user=nobody[: len(pairs)])
        sets = replace(sets, user=nobody[: len(sets)])
        answers = replace(answers, users=answers.users[:1], weight=np.ones(1))
    return replace(answers, pairs=pairs, sets=sets)


def followed(posterior: Posterior, change: Change) -> Posterior | None:
    """None if only a refit will do."""
    if posterior.anchored is not None:
        after = followed(posterior.anchored, replace(change, as_fitted=with_anchor))
        return after and AnchoredPosterior(after)
    fitted = posterior.steady
    if not isinstance(fitted, Following) or not (steady := fitted.about_answers(change.both)):
        return None
    effects = LaterEffects(steady, posterior.standings)
    before = effects.counted
    if not effects.include(change.as_fitted(change.new)):
        return None
    if effects.counted is not before:
        steady = steady.with_table(before, effects.counted)
    before = effects.counted
    if not (
        steady := (_of_person if steady.people_differ else _of_anyone)(steady, effects, change)
    ):
        return None
    steady = steady.with_table(before, effects.counted)
    return Situated.overall(steady, effects.field, change.both) if effects.field else steady


def _of_person(steady: Following, effects: LaterEffects, change: Change) -> Following | None:
    if len(change.users) != 1:
        return None
    around = effects.field and surroundings(effects.field)
    found = steady.pulled(change.theirs(), int(change.users[0]), around)
    if found is None:
        return None
    after, pull = found
    if change.both.weight_unit is not None or np.ptp(change.both.weight):
        # The root was widened by the design effect, which must not lengthen the step.
        weight = change.both.weight
        share = weight[change.users[0]] / design_effect(weight[change.both.per_user() > 0])
        pull = pull._replace(slope=share * pull.slope, curvature=share * pull.curvature)
    probes = effects.of_items(pull.items)
    step = Step(probes, pull.blurred(probes.covariance))
    effects.move(step)
    return after if step.length <= _LONGEST_STEP else None


def _of_anyone(steady: Following, effects: LaterEffects, change: Change) -> Following | None:
    likelihood, new = steady.likelihood, change.new
    if len(new.pairs) + len(new.sets) + len(new.idle_ratings) > _MOST_QUESTIONS:
        return None
    for question, replaced in change.questions():
        shard = _shard(question, likelihood)
        if not likelihood.has_levels(shard.rows.level):
            return None  # the first tie or chance, or a new grade
        mean, probes, noise = effects.of_slots(shard)
        about = mean, probes, noise, likelihood, steady.threshold_variance
        pull = _evidence(shard, np.arange(len(mean)), *about)
        if replaced is not None:
            earlier = _shard(replaced, likelihood)
            slots = shard.rows.slot_item.searchsorted(earlier.rows.slot_item)
            _, slope, curvature = _evidence(earlier, slots, *about)
            pull.slope[slots] -= slope
            pull.curvature[np.ix_(slots, slots)] -= curvature
        if (step := Step(probes, pull)).length > _LONGEST_STEP:
            return None
        effects.move(step)
    return steady


def _shard(question: Answers, likelihood: Likelihood) -> Shard:
    return engine_shard(question, likelihood.thresholds.size > 0, likelihood.side_bias)


def _evidence(
    shard: Shard,
    slots: Integers,
    mean: Floats,
    probes: Probes,
    noise: Floats,
    likelihood: Likelihood,
    threshold_variance: float,
) -> Pull:
    """Of one question, whose alternatives are these of the probes, with those integrated out."""
    covariance, rows = probes.covariance[slots[:, None], slots], shard.rows
    noise = 0.5 + noise[slots].clip(-0.5 * MOST_SHARED_NOISE)
    if are_few := len(slots) <= MOST_TOGETHER:
        loadings: Any = np.linalg.cholesky(covariance + RESIDUAL * np.eye(len(slots)))
        prior = Prior(mean[slots], loadings, np.full(len(slots), RESIDUAL))
    else:
        prior = Prior(mean[slots], np.empty((len(slots), 0)), covariance.diagonal() + RESIDUAL)
    of_copies = np.where(rows.latent_slot == THRESHOLD, 1.0, noise[rows.latent_slot])
    setting = Setting(noise=np.full(len(rows.first), noise.sum()), copy_noise=of_copies)
    prior = replace(prior, threshold_variance=threshold_variance)
    found = solve(
        prior, shard.with_slots_apart(), likelihood, setting=setting, blocks_up_to=MOST_TOGETHER
    )
    curvature = found.blocks.reshape(len(slots), -1) if are_few else np.diag(found.curvature)
    return Pull(slots, found.slope, curvature)
