"""Cross-validation of several methods on the same answers."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from time import perf_counter
from typing import NamedTuple, Self, Unpack

import numpy as np
import pandas as pd

from druthers.analysis.evaluation import splits
from druthers.analysis.evaluation.choices import first_choice_losses, has_first_choice
from druthers.analysis.evaluation.implied import as_pairs, scorable
from druthers.analysis.evaluation.metrics import answer_losses
from druthers.analysis.evaluation.paired import Estimate, clustered_mean
from druthers.api.solve import check_structure, fitted, ignored_features, ignored_sides
from druthers.core.answers import Answers
from druthers.core.arguments import one_of, optional_count, thread_count, whole_number
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.notices import Code, Notice, warn
from druthers.core.progress import steps
from druthers.core.situations import Circumstance, columns_of
from druthers.core.wording import counted, quoted, some
from druthers.data import ReadOptions, Source, read_answers, spellings
from druthers.data.anonymous import with_anonymous_apart
from druthers.data.contents import Contents
from druthers.data.inputs import FeatureTable, match_inputs
from druthers.data.options import ReadKeywords, check_keywords
from druthers.data.situations import check_situated
from druthers.methods import DEFAULT, METHODS, ONE_TASTE
from druthers.methods.settings import Value, complete, field_name, idle, names_of
from druthers.storage.record import Settings

# A smaller gain, in nats an answer, changes no decision, however surely it is measured.
_WORTHWHILE = 0.002


@dataclass(frozen=True)
class Comparison:
    #: Best first: method,log_loss,log_loss_se,gap,gap_se,error,error_se,error_gap,error_gap_se,
    #: seconds. A gap is the excess over the first row, on the same answers.
    table: pd.DataFrame
    findings: tuple[str, ...]  # what the table says, in sentences
    notes: tuple[str, ...]  # about the input and the scoring

    def __str__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.4f}".format)
        return "\n".join([table, "", *self.findings])


@dataclass(frozen=True)
class _Entrant:
    method: str
    without: str | None = None  # "item" or "user": features that it is not given
    blind_to: tuple[str, ...] = ()  # columns of contexts, clusters or times that it is not given

    def __str__(self) -> str:
        features = f", no {self.without} features" if self.without else ""
        return self.method + features + (f", no {' or '.join(self.blind_to)}" * bool(self.blind_to))

    def view(self, answers: Answers) -> Answers:
        able = METHODS[self.method].takes_structure
        seen = [own.name not in self.blind_to and able for own in answers.circumstances]
        return answers.with_circumstances(np.flatnonzero(seen).tolist())


class _Held(NamedTuple):
    """Of each of one fold's scored answers."""

    user: Integers
    weight: Floats
    question: Integers  # unique over all folds
    cluster: Integers  # the question again, but negative, if it is in none

    @classmethod
    def of(
        cls, held: Answers, user: Integers, weight: Floats, question: Integers, situation: Floats
    ) -> Self:
        cluster = -1 - question
        for column in columns_of(held.circumstances, "cluster"):
            levels = situation[:, column]
            cluster = np.where(np.isnan(levels), cluster, levels).astype(np.int64)
        return cls(user, weight, question, cluster)


def compare(
    answers: Source,
    methods: Sequence[str] = (),
    *,
    item_features: Source | None = None,
    user_features: Source | None = None,
    item_categorical: Sequence[str] = (),
    user_categorical: Sequence[str] = (),
    text: str | None = None,
    picture: str | None = None,
    vector: str | None = None,
    text_model: str | PathLike[str] | None = None,
    picture_model: str | PathLike[str] | None = None,
    context: str | Sequence[str] = (),
    cluster: str | None = None,
    time: str | None = None,
    settings: Mapping[str, object] | None = None,
    folds: int = 5,
    seed: int = 0,
    threads: int | None = None,
    max_passes: int | None = None,
    progress: Callable[[int, str], None] | None = None,
    **reading: Unpack[ReadKeywords],
) -> Comparison:
    """Cross-validate methods on your answers, each person's being spread over the folds.

    Without `methods`, it finds out whether personal rankings help and whether the features do.
    With `context`, `cluster` or `time` it also finds out whether those do; then the folds go
    forward in time, or else hold out whole clusters.

    Each of the `settings` goes to every method that has it. `progress` is called before each fit,
    with the fold's number and the method. The other arguments are those of `fit`.
    """
    named = list(dict.fromkeys([methods] if isinstance(methods, str) else methods))
    own_settings = _share_out(settings or {}, named or [DEFAULT, ONE_TASTE])
    seed, folds = whole_number("seed", seed, 0), whole_number("folds", folds, 2)
    max_passes, threads = optional_count("max_passes", max_passes), thread_count(threads)
    check_keywords("compare", reading)
    options = ReadOptions(**reading, context=context, cluster=cluster, time=time)
    contents = Contents.of(text, picture, vector, text_model, picture_model, threads)
    tables = (
        FeatureTable("item", item_features, item_categorical, contents),
        FeatureTable("user", user_features, user_categorical),
    )
    given = [table.key for table in tables if table.is_given]
    usable = {key for method in own_settings for key in METHODS[method].features}
    whole = read_answers(answers, options)
    spellings.matched(whole, None, options.labels)
    apart, said = with_anonymous_apart(whole.answers)
    whole = replace(whole, answers=apart, notes=(*whole.notes, *said))
    inputs = match_inputs(answers, whole, options, tables, usable)
    warn(*whole.warnings, *idle(settings or {}, given))
    if inputs.side_warning and any(METHODS[method].learns_biases for method in own_settings):
        warn(inputs.side_warning)
    notes = list(inputs.notes)
    situated = tuple(own.name for own in inputs.answers.circumstances)
    check_situated(inputs.answers)
    for method in named:
        if situated and not METHODS[method].takes_structure:
            notes.append(f"The method {method} cannot use {some(situated)}, so it ran without.")
        else:
            check_structure(inputs, method)
        if contents.embedders and not METHODS[method].takes_structure:
            notes.append(f"The method {method} cannot use {contents.flags}, so it ran without.")
        notes += ignored_features(method, given) + ignored_sides(method, inputs.answers)
        if inputs.answers.covariate_names and not METHODS[method].learns_biases:
            notes.append(f"The method {method} cannot use covariates, so it ran without them.")
    questions = len(inputs.answers.pairs) + len(inputs.answers.sets)
    if questions < folds:
        raise InputError(
            f"{counted(questions, 'question')} cannot fill {folds} folds. "
            "Use fewer folds, or more answers."
        )

    if is_conjoint := inputs.answers.profiles is not None:
        notes.append("The log-loss and the error are those of each question's first choice.")
    entrants = [_Entrant(method) for method in own_settings]
    entrants += [] if named else [_Entrant(DEFAULT, key) for key in given]
    blinds = [situated] * bool(situated)
    blinds += [(name,) for name in situated if not named and len(situated) > 1]
    able = [method for method in named or [DEFAULT] if METHODS[method].takes_structure]
    entrants += [_Entrant(method, blind_to=names) for method in able for names in blinds]
    losses: dict[_Entrant, list[Floats]] = {entrant: [] for entrant in entrants}
    seconds, unsettled, held_out = dict.fromkeys(entrants, 0.0), Counter[_Entrant](), []
    for fold, (training, held) in enumerate(
        steps(splits.folds(inputs.answers, folds, seed), total=folds), 1
    ):
        posteriors = {}
        for entrant in steps(entrants):
            if progress:
                progress(fold, str(entrant))
            choices = Settings(entrant.method, seed, max_passes, own_settings[entrant.method])
            own = replace(inputs, answers=entrant.view(training)).keeping(
                usable - {entrant.without}
            )
            began = perf_counter()
            fit = fitted(own, choices, threads).fit
            seconds[entrant] += (perf_counter() - began) / folds
            unsettled[entrant] += not fit.converged
            posteriors[entrant] = fit.posterior
        # If one knows of no ties, the others must not pay for the chance that they give them.
        decided = not all(each.likelihood.thresholds.size for each in posteriors.values())
        for entrant, posterior in posteriors.items():
            seen = entrant.view(held)
            posterior, pairs, sets = scorable(posterior, seen.pairs, seen.sets)
            if is_conjoint:
                found = first_choice_losses(posterior, sets.take(has_first_choice(sets)))
            else:
                found = answer_losses(posterior, as_pairs(pairs, sets)[0], decided)
            losses[entrant].append(found)
        _, pairs, sets = scorable(fit.posterior, held.pairs, held.sets)
        pairs, weight, question = as_pairs(pairs, sets)
        user, situation = pairs.user, pairs.situation
        if is_conjoint:
            chosen = sets.take(has_first_choice(sets))
            user, weight, question = chosen.user, np.ones(len(chosen)), np.arange(len(chosen))
            situation = chosen.situations(len(situated))
        held_out.append(_Held.of(held, user, weight, question * folds + fold, situation))
    for entrant, times in (+unsettled).items():
        warn(Notice(Code.FOLDS_UNCONVERGED, method=str(entrant), count=times, folds=folds))

    scores = _Scores(losses, held_out)
    if time is not None:
        notes.append("The later half of the answers was forecast, each fold from all before it.")
    elif columns_of(inputs.answers.circumstances, "cluster"):
        notes.append("Each cluster was held out whole.")
    notes.extend(scores.notes(folds))
    findings = scores.verdicts() if named else scores.answers_to_questions(given)
    findings += scores.of_circumstances(inputs.answers.circumstances)
    return Comparison(scores.table(seconds), tuple(findings), tuple(map(str, notes)))


def _share_out(settings: Mapping[str, object], methods: list[str]) -> dict[str, dict[str, Value]]:
    names = {method: names_of(one_of(METHODS, method, "method", "methods")) for method in methods}
    known = {name: None for own in names.values() for name in own}
    for name in settings:
        if field_name(name) not in known:
            remedy = f"Their settings are {', '.join(known)}." if known else "They take none."
            raise InputError(f"None of {', '.join(methods)} has a setting {name!r}. {remedy}")
    return {
        method: complete(
            method, {name: settings[name] for name in settings if field_name(name) in own}
        )
        for method, own in names.items()
    }


class _Scores:
    """Every entrant's losses, on the answers that all of them could score."""

    def __init__(
        self,
        losses: Mapping[_Entrant, list[Floats]],
        held_out: list[_Held],
    ) -> None:
        joined = {entrant: np.hstack(parts) for entrant, parts in losses.items()}
        scored = ~np.isnan(sum(joined.values(), np.zeros(1))).any(axis=0)
        if scored.sum() < 2:
            raise InputError("Too few answers have a winner to compare methods. Collect more.")
        self._losses = {entrant: values[:, scored] for entrant, values in joined.items()}
        held = _Held(*(np.concatenate(parts)[scored] for parts in zip(*held_out, strict=True)))
        self._count, self._people = held.weight, len(np.unique(held.user))
        self._answers = round(sum(each.weight.sum() for each in held_out))
        self._units = {"person": held.user} if self._people > 1 else {}
        if held.cluster.max() >= 0 and np.ptp(held.cluster):
            self._units["cluster"] = held.cluster
        self._units = self._units or {"question": held.question}
        self._order = sorted(joined, key=lambda entrant: self._mean(entrant)[0].mean)

    def _mean(self, entrant: _Entrant, less: _Entrant | None = None) -> list[Estimate]:
        """The log-loss and the error; or their excess over those of `less`, answer by answer."""
        values = self._losses[entrant] - (self._losses[less] if less else 0.0)
        return [
            max(
                (clustered_mean(line, self._count, unit) for unit in self._units.values()),
                key=lambda estimate: estimate.margin,
            )
            for line in values
        ]

    def table(self, seconds: Mapping[_Entrant, float]) -> pd.DataFrame:
        rows = []
        for entrant in self._order:
            (loss, error), gaps = self._mean(entrant), self._mean(entrant, self._order[0])
            figures = {"log_loss": loss, "gap": gaps[0], "error": error, "error_gap": gaps[1]}
            row: dict[str, object] = {"method": str(entrant)}
            for name, estimate in figures.items():
                row |= {name: estimate.mean, f"{name}_se": estimate.standard_error}
            rows.append(row | {"seconds": seconds[entrant]})
        return pd.DataFrame(rows)

    def notes(self, folds: int) -> list[str]:
        scored, answers = round(self._count.sum()), self._answers
        people = counted(self._people, "person", "people")
        unit = " or each ".join(self._units) + ", whichever is less sure," * (len(self._units) > 1)
        notes = [
            f"Scored {counted(scored, 'answer')} from {people} in {folds} folds. "
            f"Standard errors take each {unit} as one independent sample."
        ]
        if scored < answers:
            notes.append(
                f"Not scored: {counted(answers - scored, 'answer')}, being "
                "ties that a fit had no example of."
            )
        return notes

    def verdicts(self) -> list[str]:
        best, verdicts = self._order[0], []
        for other in self._order[1:]:
            gap = self._mean(other, best)[0]
            relation = "predicts better than" if gap.is_clear else "cannot be told apart from"
            verdicts.append(f"{best} {relation} {other}: {_change(gap)}.")
        return verdicts

    def answers_to_questions(self, features: Sequence[str]) -> list[str]:
        full = _Entrant(DEFAULT)
        personal = "The answers are all one person's, so they cannot tell."
        if self._people > 1:
            personal = _does_it_help(self._mean(_Entrant(ONE_TASTE), full)[0])
        findings = [f"Do people differ enough for personal rankings to help? {personal}"]
        for key in features:
            gain = self._mean(_Entrant(DEFAULT, key), full)[0]
            findings.append(f"Do the {key} features help? {_does_it_help(gain)}")
        if features:
            findings.append(
                "This is for people and items like those in the answers. Features matter more "
                "for those with few answers or none."
            )
        return findings

    def of_circumstances(self, circumstances: Sequence[Circumstance]) -> list[str]:
        roles, findings = {own.name: own.role for own in circumstances}, []
        for blind in (entrant for entrant in self._losses if entrant.blind_to):
            what = " and ".join(f"the {roles[name]}s of {quoted(name)}" for name in blind.blind_to)
            gain = self._mean(blind, _Entrant(blind.method))[0]
            findings.append(f"Do {what} help {blind.method}? {_does_it_help(gain)}")
        if findings and "cluster" in roles.values():
            findings.append("Clusters are chiefly for honest intervals, which this does not test.")
        return findings


def _change(gain: Estimate) -> str:
    direction = "lower" if gain.mean >= 0.0 else "higher"
    return f"the log-loss is {abs(gain.mean):.4f} ± {gain.standard_error:.4f} nats {direction}"


def _does_it_help(gain: Estimate) -> str:
    if gain.mean + gain.margin < _WORTHWHILE:
        verdict = "No"
    elif gain.is_clear:
        verdict = "Yes" if gain.mean >= _WORTHWHILE else "Hardly"
    else:
        verdict = "Not clearly"
    return f"{verdict}: with them, {_change(gain)}."
