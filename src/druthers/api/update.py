"""A fit with more answers, or without some people's. Either is what one fit to them all gives."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from druthers.api.folding import HELD, folded, followed
from druthers.api.later_answers import (
    has_nameless,
    joined_to,
    layouts_of,
    live_change,
    needs_all_answers,
    notes_after,
    read_later,
    said_of,
    with_background,
    with_layout,
)
from druthers.api.new_items import added, without_content
from druthers.api.solve import (
    Progress,
    fitted,
    ignored_features,
    require_cluster,
    require_structure,
    warnings_of,
)
from druthers.core.answers import Answers
from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.notices import Code, excluding, of_groups, warn
from druthers.core.posterior import Posterior
from druthers.core.wording import counted, some
from druthers.data import Reading, Source, labels
from druthers.data.contents import NO_CONTENTS, Contents
from druthers.data.features import Key
from druthers.data.inputs import FeatureTable, Inputs, match_inputs
from druthers.data.options import ReadKeywords
from druthers.distributed.cluster import Cluster, connected
from druthers.distributed.parted import PartedPosterior
from druthers.ep.posterior import PersonalPosterior
from druthers.methods import METHODS
from druthers.model.following import Change
from druthers.storage.record import Record

_NEEDS_REFIT = "Leave out refit=False (--no-refit)."


@dataclass(frozen=True)
class Refit:
    wanted: bool | None  # None refits unless folding in is as good
    threads: int
    max_passes: int | None
    progress: Progress | None = None
    workers: int | None = None
    client: object = None
    cluster: Cluster | None = None  # of those two, once it is reached


def update(
    record: Record,
    source: Source | None,
    features: dict[Key, tuple[Source | None, Sequence[str] | None]],
    refit: Refit,
    given: ReadKeywords,
    contents: Contents = NO_CONTENTS,
    repeats: bool = False,
) -> Record:
    """`features` has each new table, and its categorical columns if they are not the old ones."""
    if not record.is_start:
        record.require_people("so it cannot be updated. Use the full model file.")
    elif source is None:
        record.require_answers("be refitted")
    if contents.embedders:
        require_structure(record.settings.method, f"use {contents.flags}")
    tables = [_table(record, key, *table, contents) for key, table in features.items()]
    if refit.workers is not None or refit.client is not None:
        require_cluster(record.settings.method)
        if refit.wanted is False:
            raise InputError(f"An update on a cluster is always a refit. {_NEEDS_REFIT}")
        refit = replace(refit, wanted=True)
    with connected(refit.workers, refit.client) as cluster:
        return _update(record, source, tables, replace(refit, cluster=cluster), given, repeats)


def _update(
    record: Record,
    source: Source | None,
    tables: Sequence[FeatureTable],
    refit: Refit,
    given: ReadKeywords,
    repeats: bool,
) -> Record:
    keys = [table.key for table in tables if table.source is not None]
    plain = not (refit.wanted or given or keys or any(table.categorical for table in tables))
    change = live_change(record, source, repeats) if plain else None
    if change and (result := _quickly(record, change, refit)):
        warn(*without_content(result, len(record.answers.items)))
        return result

    # Groups are fitted on this machine, from all the answers.
    is_plain = isinstance(record.fit.posterior.steady, PersonalPosterior) and not record.is_start
    merges_apart = is_plain and not (record.by or has_nameless(record.answers))
    merging = refit.cluster if merges_apart else None
    whole: Reading | None = None
    parts: dict[str, Reading] = {}
    if source is not None:
        if refit.max_passes is None:  # with nothing new, the old limit would stop it as before
            refit = replace(refit, max_passes=record.settings.max_passes)
        record, whole, parts = read_later(record, source, given, merging)
    if refit.wanted is False and parts.keys() - record.groups.keys():
        raise InputError(f"The answers have a new value of {record.by!r}. {_NEEDS_REFIT}")
    has_tables = _has_features(record, tables)
    everything = source is None or has_tables or bool(refit.wanted)

    result, warnings = record, ignored_features(record.settings.method, keys)
    if merging and not (whole and needs_all_answers(whole)):
        result = _updated_on_workers(record, whole, tables, refit, warnings, merging, repeats)
    elif whole is not None or everything:
        result = _updated(record, whole, tables, refit, warnings, repeats)
    warnings += without_content(result, len(record.answers.items))
    refit = replace(refit, cluster=None)
    inputs, groups = result.inputs(result.answers), dict(record.groups)
    changed = sorted(parts.keys() | (groups.keys() if everything else set()))
    of_each: dict[str, list[str]] = {name: [] for name in changed}
    for name, own in of_each.items():
        if name in groups:
            shared = inputs if has_tables else None
            groups[name] = _updated(groups[name], parts.get(name), (), refit, own, repeats, shared)
        else:
            settings = replace(record.settings, max_passes=refit.max_passes)
            groups[name] = fitted(inputs.part(parts[name]), settings, refit.threads, refit.progress)
            own += warnings_of(groups[name])
    warn(*warnings, *of_groups(record.by, of_each, warnings))
    notes = notes_after(record, whole, result)
    return replace(result, notes=notes, groups=dict(sorted(groups.items())))


def _quickly(record: Record, change: Change, refit: Refit) -> Record | None:
    if refit.wanted is None:
        return followed(record, change)
    return None if refit.wanted else folded(record, change) or followed(record, change, forced=True)


def _table(
    record: Record,
    key: Key,
    source: Source | None,
    categorical: Sequence[str] | None,
    contents: Contents,
) -> FeatureTable:
    old = record.item_features if key == "item" else record.user_features
    if key == "user":
        contents = NO_CONTENTS
    elif source is None:
        if contents.embedders != tuple(own.embedder for own in record.embeddings):
            raise InputError("To change what is embedded, or how, give --item-features too.")
        contents = NO_CONTENTS
    if categorical is None:
        categorical = old.categories if old and source is not None and not contents.earlier else ()
    return FeatureTable(key, source, categorical, contents)


def _has_features(record: Record, tables: Sequence[FeatureTable]) -> bool:
    usable = METHODS[record.settings.method].features
    return any(table.source is not None and table.key in usable for table in tables)


def _updated(
    record: Record,
    reading: Reading | None,
    tables: Sequence[FeatureTable],
    refit: Refit,
    warnings: list[str],
    repeats: bool,
    whole: Inputs | None = None,
) -> Record:
    """One fit's update, which adds to `warnings`. A group takes new features from the `whole`."""
    answers, has_features = record.answers, whole is not None or _has_features(record, tables)
    if reading is None and refit.wanted is False and not has_features:
        return record
    if reading is not None:
        change, said = joined_to(record, reading, repeats)
        answers = change.both
        warnings += said
        described = with_background(record, reading, tables)
        # A fit that left out the sides has no use for them until a refit looks at them again.
        unsided = reading.layout == record.layout and not record.answers.pairs.sided.any()
        has_sides = unsided and answers.pairs.sided.any()
        if not has_features and (described is record or refit.wanted is False):
            if has_sides:
                new, unsided_both = (_with_sides(own, False) for own in (change.new, answers))
                change = replace(change, new=new, both=unsided_both)
            if result := _quickly(described, change, refit):
                return with_layout(result, reading)
        answers = _with_sides(answers, True) if has_sides else answers
        record = with_layout(described, reading)
    # Situations and teams have effects that everyone shares, which only the learner can move.
    if refit.wanted is False and (has_features or record.fit.posterior.standings is None):
        raise InputError(
            "These answers cannot be folded in: the method has no part that is one person's own, "
            "or they bring a first tie or grade, a level, an anchor, a covariate or features. "
            f"{_NEEDS_REFIT}"
        )

    both = _as_read(record, answers.with_mean_weight_of_one())
    inputs = _matched(record, both, tables, warnings) if whole is None else whole.part(both)
    start = None if record.is_start else record.fit.posterior
    return _refitted(record, inputs, refit, warnings, start)


def _with_sides(answers: Answers, sided: bool) -> Answers:
    return replace(answers, pairs=replace(answers.pairs, sided=np.full(len(answers.pairs), sided)))


def _updated_on_workers(
    record: Record,
    reading: Reading | None,
    tables: Sequence[FeatureTable],
    refit: Refit,
    warnings: list[str],
    cluster: Cluster,
    repeats: bool,
) -> Record:
    """As `_updated`, with only the labels on this machine."""
    people = record.fit.posterior.steady
    assert isinstance(people, PersonalPosterior)
    start = PartedPosterior.of(record.answers, people)
    same_layout = reading is not None and reading.layout in layouts_of(record)
    merge = cluster.merge(start.answers, reading, same_layout, repeats)
    if reading is not None:
        warnings += said_of(reading, record)
        record = with_layout(with_background(record, reading, tables), reading)
    inputs = _matched(record, _as_read(record, merge.labels), tables, warnings)
    result = _refitted(record, inputs, refit, warnings, start)
    warnings += merge.warnings  # some of which only the workers could find
    return result


def _as_read(record: Record, answers: Answers) -> Reading:
    return Reading(answers, record.layout, (), (), answers.users[:2].tolist() != [""])


def _matched(
    record: Record, both: Reading, tables: Sequence[FeatureTable], warnings: list[str]
) -> Inputs:
    usable = METHODS[record.settings.method].features
    inputs = match_inputs("The model", both, record.reading, tables, usable)
    items = inputs.item_features
    if items and record.item_features and record.embeddings:
        items = added(record.item_features, items, warnings)
    return replace(
        inputs,
        item_features=_newer(record.item_features, items, "item"),
        user_features=_newer(record.user_features, inputs.user_features, "user"),
    )


def _refitted(
    old: Record, inputs: Inputs, refit: Refit, warnings: list[str], start: Posterior | None = None
) -> Record:
    settings = replace(old.settings, max_passes=refit.max_passes)
    new = fitted(inputs, settings, refit.threads, refit.progress, start, refit.cluster)
    warnings += warnings_of(new)
    # A refit cannot see the sides that were left out, so the warning is handed on.
    of_sides = () if new.fit.posterior.likelihood.side_bias else new.warnings or old.warnings
    return replace(
        new,
        by=old.by,
        stands_for=old.stands_for,
        warnings=of_sides,
        unplaced_raters=old.unplaced_raters,
    )


def _newer(old: Features | None, new: Features | None, key: Key) -> Features | None:
    if old is not None and new is not None and len(lost := old.labels.difference(new.labels)):
        raise InputError(
            f"The new {key} features replace the old, but have no row for {some(lost)}. "
            "Give the whole table, old rows and new."
        )
    return new or old


def without(record: Record, users: Iterable[object], threads: int) -> Record:
    """Every item stays, even one that only they compared. A group with nobody left is dropped."""
    record.require_people()
    unwanted = labels(users)
    if len(unknown := unwanted.difference(record.answers.users)):
        record.find_user(unknown[0])  # names the typo

    def has_others(part: Record) -> bool:
        return bool(part.answers.per_user()[~part.answers.users.isin(unwanted)].any())

    if not has_others(record):
        raise InputError("Without these people there would be no answers. Leave out fewer.")
    warnings: list[str] = []
    result = _without(record, unwanted, threads, warnings)
    of_each: dict[str, list[str]] = {n: [] for n, part in record.groups.items() if has_others(part)}
    groups = {n: _without(record.groups[n], unwanted, threads, own) for n, own in of_each.items()}
    warn(*warnings, *of_groups(record.by, of_each, warnings))
    return replace(result, groups=groups)


def _without(record: Record, unwanted: pd.Index, threads: int, warnings: list[str]) -> Record:
    old, features = record.answers, record.user_features
    kept = np.flatnonzero(~old.users.isin(unwanted))
    if len(kept) == len(old.users):
        return record
    answers = old.of_users(kept)
    inputs = record.inputs(answers.with_mean_weight_of_one())
    if features is not None:
        inputs = replace(inputs, user_features=features.take(~features.labels.isin(unwanted)))
    result = _refitted(record, inputs, Refit(True, threads, record.settings.max_passes), warnings)
    people = counted(len(old.users) - len(kept), "person", "people")
    note = f"Refitted without {people} and their {counted(len(old) - len(answers), 'answer')}."
    earlier = [each for each in excluding(Code.EXAMPLE, record.notes) if each != HELD]
    return replace(result, notes=(*dict.fromkeys((*earlier, *result.notes)), note))
