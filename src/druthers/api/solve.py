"""From `Inputs` to a `Record`: the one path of every fit, first or later."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.anchoring import AnchoredPosterior, with_anchor
from druthers.core.answers import Answers
from druthers.core.arrays import NO_MATRIX, Floats
from druthers.core.errors import FitError, InputError
from druthers.core.features import Features
from druthers.core.memory import release_unused
from druthers.core.notices import Code, Notice
from druthers.core.posterior import Posterior
from druthers.core.problem import Problem
from druthers.core.progress import say
from druthers.core.wording import counted
from druthers.data import coded
from druthers.data.anonymous import with_anonymous_apart
from druthers.data.clicked import with_passed_over
from druthers.data.inputs import Inputs
from druthers.data.sides import first_side_share
from druthers.data.situations import check_situated
from druthers.distributed.cluster import Cluster
from druthers.distributed.parted import PartedPosterior
from druthers.methods import METHODS, blank
from druthers.storage.record import Record, Settings

Progress = Callable[[int, float], None]


class _Watch:
    """Passes progress on. As in SciPy, a callback stops the fit by raising StopIteration."""

    def __init__(self, progress: Progress | None) -> None:
        self._progress, self.stopped = progress, False

    def __call__(self, passes: int, log_evidence: float) -> None:
        say(f"pass {passes}, log evidence {log_evidence:,.1f}")
        try:
            if self._progress:
                self._progress(passes, log_evidence)
        except StopIteration:
            self.stopped = True


def fitted(
    inputs: Inputs,
    settings: Settings,
    threads: int = 1,
    progress: Progress | None = None,
    start: Posterior | None = None,
    cluster: Cluster | None = None,
) -> Record:
    """One fit, which is finite throughout or not returned at all. It warns of nothing itself."""
    answers, notes = with_anonymous_apart(inputs.answers)
    if notes:
        answers = answers.with_mean_weight_of_one()
        inputs = replace(inputs, answers=answers, notes=(*inputs.notes, *notes))
    answers = with_passed_over(answers)  # an update's new items are to be among them too
    inputs = replace(inputs, answers=answers)
    method, watch = METHODS[settings.method], _Watch(progress)
    check_structure(inputs, settings.method)
    if answers.is_anchored:
        return _anchored(inputs, settings, threads, progress, start, cluster)
    inputs = inputs.keeping(method.features)
    vectors = NO_MATRIX
    if inputs.item_features is not None and method.takes_structure:
        vectors = inputs.item_features.vectors(answers.items)
    problem = Problem(
        answers,
        _encoded(inputs.item_features, answers.items),
        _encoded(inputs.user_features, answers.users),
        settings.seed,
        threads,
        settings.max_passes,
        watch,
        start,
        item_vectors=vectors,
        interrupted=lambda: watch.stopped,
    )
    remote = cluster.distribute(answers) if cluster else None
    failure = f"The {settings.method} fit broke down numerically. Try another method or seed."
    try:
        is_start = cluster is None and not len(answers)  # a cluster's workers hold the answers
        fit = blank.fit(problem) if is_start else method.run(problem, settings.of_method, remote)
    except np.linalg.LinAlgError as error:
        raise FitError(failure) from error
    if not (np.isfinite(fit.log_evidence) and fit.posterior.is_finite()):
        raise FitError(failure)
    if len(answers) >= coded.RUN:
        release_unused()
    if isinstance(steady := fit.posterior.steady, PartedPosterior):
        answers = steady.answers
    side_warning = inputs.side_warning or (cluster.side_warning if cluster else None)
    return Record(
        fit,
        settings,
        answers,
        answers.per_item(),
        inputs.item_features,
        inputs.user_features,
        (*inputs.notes, *ignored_sides(settings.method, answers)),
        inputs.options,
        inputs.layout,
        warnings=(side_warning,) if side_warning and method.learns_biases else (),
    )


def _anchored(
    inputs: Inputs,
    settings: Settings,
    threads: int,
    progress: Progress | None,
    start: Posterior | None,
    cluster: Cluster | None,
) -> Record:
    answers, joint = inputs.answers, replace(inputs, answers=with_anchor(inputs.answers))
    record = fitted(joint, settings, threads, progress, start and start.anchored, cluster)
    fit = replace(record.fit, posterior=AnchoredPosterior(record.fit.posterior))
    return replace(record, fit=fit, answers=answers, item_answers=answers.per_item())


def check_structure(inputs: Inputs, method: str) -> None:
    answers = inputs.answers
    for own in answers.circumstances:
        require_structure(method, f"use --{own.role}")
    check_situated(answers)
    if answers.profiles is not None:
        require_structure(method, "fit a conjoint study")
    if answers.has_teams:
        require_structure(method, "fit teams")


def require_cluster(method: str) -> None:
    if not METHODS[method].runs_on_cluster:
        able = " or ".join(name for name, other in METHODS.items() if other.runs_on_cluster)
        raise InputError(f"Only {able} runs on a cluster. Fit {method} without one.")


def require_structure(method: str, task: str) -> None:
    if not METHODS[method].takes_structure:
        able = " or ".join(name for name, other in METHODS.items() if other.takes_structure)
        raise InputError(f"The method {method} cannot {task}. Use {able}.")


def warnings_of(fresh: Record) -> list[str]:
    """What to say of the result of `fitted`."""
    passes = counted(fresh.fit.passes, "pass", "passes")
    unconverged = [] if fresh.fit.converged else [Notice(Code.UNCONVERGED, passes=passes)]
    return [*fresh.warnings, *unconverged]


def ignored_features(method: str, given: Iterable[str]) -> list[str]:
    return [
        f"The method {method} cannot use {key} features, so they were ignored."
        for key in given
        if key not in METHODS[method].features
    ]


def ignored_sides(method: str, answers: Answers) -> list[str]:
    """Sides are mentioned only where one clearly won more often, so a plain file gets no note."""
    if METHODS[method].learns_biases or (share := first_side_share(answers)) is None:
        return []
    others = " and ".join(name for name, other in METHODS.items() if other.learns_biases)
    return [
        f"The first side won {share:.0%} of the decided answers. "
        f"The method {method} does not allow for that; {others} do."
    ]


def _encoded(features: Features | None, labels: pd.Index) -> Floats:
    return np.empty((len(labels), 0)) if features is None else features.encode(labels)
