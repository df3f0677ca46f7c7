"""A fit with more answers, or without some people's.

One person's new answers are folded in, and more are refitted from a warm start.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from druthers.api.new_items import added, without_content
from druthers.api.solve import (
    Progress,
    fitted,
    ignored_features,
    require_cluster,
    require_structure,
    warnings_of,
)
from druthers.core.answers import GRADES, Answers, Pairs
from druthers.core.arrays import Integers
from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.notices import Code, code_of, excluding, of_groups, warn
from druthers.core.posterior import Posterior
from druthers.core.wording import counted, name_of, some
from druthers.data import Reading, Source, labels, read_answers, read_answers_by
from druthers.data.contents import NO_CONTENTS, Contents
from druthers.data.features import Key
from druthers.data.formats import rereadable
from druthers.data.inputs import FeatureTable, Inputs, match_inputs
from druthers.data.labels import place_of
from druthers.data.later_files import reopened
from druthers.data.merge import merged, warnings_about_merge, with_pairs
from druthers.data.options import DEFAULTS, OF_ATTRIBUTES, ReadKeywords, ReadOptions
from druthers.data.sides import with_trusted_sides
from druthers.data.situations import check_situated
from druthers.distributed.cluster import Cluster, connected
from druthers.distributed.parted import PartedPosterior
from druthers.ep.posterior import PersonalPosterior
from druthers.methods import METHODS
from druthers.storage.record import Record

FOLDED = (
    "Answers were folded in since the last fit. They count for those who gave them, and for the "
    "population's ranking after a refit (update with no answers)."
)
FOLDED_FOR_ALL = (
    "Answers were folded in since the last fit, and count in every ranking. Only the scales, and "
    "how people vary, wait for a refit (update with no answers)."
)
_WITHOUT_BACKGROUND = (
    "An update does not take background answers, so new people have average features. "
    "To use them, fit the survey's whole export."
)
_NEEDS_REFIT = "Leave out refit=False (--no-refit)."


@dataclass(frozen=True)
class Refit:
    wanted: bool | None  # None refits only what cannot be folded in
    threads: int
    max_passes: int | None
    progress: Progress | None = None
    workers: int | None = None
    client: object = None
    cluster: Cluster | None = None  # of those two, once it is reached


def folded(record: Record, answers: Answers, users: Integers, threads: int = 1) -> Record | None:
    """The record with `answers`, in which only `users` (ascending) have new ones.

    The population is held fixed, unless it `folds_for_all`. None means that a refit is needed.
    """
    if answers.is_anchored and record.fit.posterior.anchored is None:
        return None
    posterior = record.fit.posterior.folded(answers, users, threads)
    if posterior is None:
        return None
    has_moved = posterior.folds_for_all
    return replace(
        record,
        fit=replace(record.fit, posterior=posterior),
        answers=answers,
        item_answers=answers.per_item(),
        notes=tuple(dict.fromkeys((*record.notes, FOLDED_FOR_ALL if has_moved else FOLDED))),
    )


def with_folded_pairs(record: Record, pairs: Pairs) -> Record | None:
    """`folded` for answers that are already indices of the record's people and items."""
    return folded(record, with_pairs(record.answers, pairs), np.unique(pairs.user).astype(np.int64))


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
        return _update(record, source, tables, replace(refit, cluster=cluster), given)


def _update(
    record: Record,
    source: Source | None,
    tables: Sequence[FeatureTable],
    refit: Refit,
    given: ReadKeywords,
) -> Record:
    keys = [table.key for table in tables if table.source is not None]
    plain = not (refit.wanted or given or keys or any(table.categorical for table in tables))
    pair = _one_known_pair(record, source) if plain else None
    if pair is not None and (result := with_folded_pairs(record, pair)) is not None:
        return result

    # Groups, and the weights of an embedding, are fitted on this machine from all the answers.
    embeds = record.embeddings or any(table.contents.embedders for table in tables)
    is_plain = isinstance(record.fit.posterior, PersonalPosterior) and not record.is_start
    merging = refit.cluster if is_plain and not (record.by or embeds) else None
    whole: Reading | None = None
    parts: dict[str, Reading] = {}
    if source is not None:
        if refit.max_passes is None:  # with nothing new, the old limit would stop it as before
            refit = replace(refit, max_passes=record.settings.max_passes)
        record, whole, parts = _read(record, source, given, merging)
    if refit.wanted is False and parts.keys() - record.groups.keys():
        raise InputError(f"The answers have a new value of {record.by!r}. {_NEEDS_REFIT}")
    has_tables = _has_features(record, tables)
    everything = source is None or has_tables or bool(refit.wanted)

    result, warnings = record, ignored_features(record.settings.method, keys)
    if merging:
        result = _updated_on_workers(record, whole, tables, refit, warnings, merging)
    elif whole is not None or everything:
        result = _updated(record, whole, tables, refit, warnings)
    warnings += without_content(result, len(record.answers.items))
    refit = replace(refit, cluster=None)
    inputs, groups = result.inputs(result.answers), dict(record.groups)
    changed = sorted(parts.keys() | (groups.keys() if everything else set()))
    of_each: dict[str, list[str]] = {name: [] for name in changed}
    for name, own in of_each.items():
        if name in groups:
            shared = inputs if has_tables else None
            groups[name] = _updated(groups[name], parts.get(name), (), refit, own, shared)
        else:
            settings = replace(record.settings, max_passes=refit.max_passes)
            groups[name] = fitted(inputs.part(parts[name]), settings, refit.threads, refit.progress)
            own += warnings_of(groups[name])
    warn(*warnings, *of_groups(record.by, of_each, warnings))
    return replace(result, groups=dict(sorted(groups.items())))


def _one_known_pair(record: Record, source: Source | None) -> Pairs | None:
    """A live answer: a frame of one row `user,a,b,outcome`, in the model's own labels.

    The readers would give the same, in several times what the rest of the update takes.
    """
    if not isinstance(source, pd.DataFrame) or source.shape != (1, 4 + ("gain" in source)):
        return None
    answers, row = record.answers, dict(zip(source.columns, source.to_numpy()[0], strict=True))
    user, a, b, outcome = cells = [row.get(name) for name in ("user", "a", "b", "outcome")]
    if record.by is not None or record.reading != DEFAULTS or answers.covariate_names:
        return None
    if answers.profiles is not None or answers.circumstances or _is_lone_source(record, answers):
        return None
    if not all(isinstance(cell, str) and cell for cell in cells) or outcome not in GRADES:
        return None
    offers_tie = answers.pairs.offers_tie.any()
    found = [place_of(answers.users, user), place_of(answers.items, a), place_of(answers.items, b)]
    if min(found) < 0 or a == b or (outcome == "tie" and not offers_tie):
        return None
    return Pairs.of(found[0], found[1:2], found[2:], GRADES[outcome], 1, offers_tie, sided=True)


def _is_lone_source(record: Record, answers: Answers) -> bool:
    """Whether one person's answers are all that the scales of situations or content learn from."""
    return bool(answers.circumstances or record.embeddings) and len(answers.users) == 1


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


def _read(
    record: Record, source: Source, given: ReadKeywords, cluster: Cluster | None
) -> tuple[Record, Reading | None, dict[str, Reading]]:
    """The record with the options to remember; the new answers; and those of each group."""
    whole: Reading | None
    parts: dict[str, Reading]
    remembered = record.later(adds_levels=True)
    # Seeing which of the remembered columns a folder has must not bring its rows here.
    has_names = bool(remembered.columns or remembered.covariates)
    shown = cluster.header(source) if cluster and has_names else source
    with reopened(shown, "answers", remembered, given) as (opened, options):
        _require_situated(record, options, name_of(source, "answers"))
        if cluster:
            whole, parts = cluster.read(opened if shown is source else source, options), {}
        elif record.by is None:
            whole, parts = read_answers(opened, options), {}
        else:
            with rereadable(opened) as again:
                parts = read_answers_by(again, record.by, options)
                alone = record.stands_for
                whole = parts.get(alone) if alone else read_answers(again, options)
    readings = list(parts.values()) if whole is None else [whole]
    if record.is_start:
        record = _expecting(record, readings[0])
    if not readings[0].has_users and "" not in record.answers.users:
        raise InputError(
            f"{name_of(source, 'answers')} does not say whose answers these are. "
            "Add a user column, or name it with --column user=NAME."
        )
    if given.keys() - {"where", "sheet", "design", *OF_ATTRIBUTES}:
        old, new = record.reading, options.lasting()
        reading = replace(
            new,
            columns={**old.columns, **new.columns},
            outcomes=new.outcomes or old.outcomes,
            covariates=(*old.covariates, *new.covariates),
        )
        record = replace(record, reading=reading)
    if readings[0].dates and not record.reading.dates:
        record = replace(record, reading=replace(record.reading, dates=readings[0].dates))
    return record, whole, parts


def _expecting(start: Record, first: Reading) -> Record:
    """A model's first answers settle its layout, and who its people are."""
    known, new = start.answers.including(users=first.answers.users), first.answers
    known.weight[known.users.get_indexer(new.users)] = new.weight
    return replace(start, answers=known, layout=first.layout)


def _require_situated(record: Record, options: ReadOptions, source: str) -> None:
    for name, role in record.later().situated():
        if (name, role) in options.situated():
            continue
        if role != "cluster":
            raise InputError(
                f"{source} has no column {name!r}, which holds the model's {role}. "
                "Add it, with a value in every row."
            )
        warn(f"{source} has no column {name!r}, so each answer is a cluster of its own.")


def _updated(
    record: Record,
    reading: Reading | None,
    tables: Sequence[FeatureTable],
    refit: Refit,
    warnings: list[str],
    whole: Inputs | None = None,
) -> Record:
    """One fit's update, which adds to `warnings`. A group takes new features from the `whole`."""
    answers, users = record.answers, np.empty(0, np.int64)
    if reading is not None:
        unsided, side_warning = with_trusted_sides(reading.answers)
        # A few answers cannot show that their sides were random, so only clear signs count.
        new = unsided if side_warning or record.is_start else reading.answers
        same_layout = reading.layout == record.layout
        is_more = same_layout and len(new) < len(answers)
        if (
            (answers.circumstances or record.embeddings)
            and is_more
            and not answers.pairs.sided.any()
        ):
            # The fit found such files' sides of no use, and a first side would force a refit.
            new = replace(new, pairs=replace(new.pairs, sided=np.zeros(len(new.pairs), bool)))
        answers, users, of_merge = merged(answers, new, same_layout)
        check_situated(answers)
        warnings += of_merge + _said_of(reading, record, tables)
        warnings += warnings_about_merge(record.answers, answers, users)
        if side_warning and record.answers.pairs.sided.any():
            warnings.append(f"In the new answers: {side_warning}")

    is_one = len(users) == 1 and not _is_lone_source(record, answers)
    few = is_one or (len(users) > 0 and record.fit.posterior.absorbs(answers))
    few = few if refit.wanted is None else not refit.wanted
    same_columns = answers.covariate_names == record.answers.covariate_names
    if few and same_columns and whole is None and not _has_features(record, tables):
        result = folded(record, answers, users, refit.threads) if len(users) else record
        if result is not None:
            return result
    if refit.wanted is False:
        raise InputError(
            "These answers cannot be folded in: the method has no part that is one person's own, "
            "or they bring a first tie or grade, a level, an anchor, a covariate, features "
            f"or a time before the model's first. {_NEEDS_REFIT}"
        )

    both = _as_read(record, answers)
    inputs = _matched(record, both, tables, warnings) if whole is None else whole.part(both)
    start = None if record.is_start else record.fit.posterior
    return _refitted(record, inputs, refit, warnings, start)


def _updated_on_workers(
    record: Record,
    reading: Reading | None,
    tables: Sequence[FeatureTable],
    refit: Refit,
    warnings: list[str],
    cluster: Cluster,
) -> Record:
    """As `_updated`, with only the labels on this machine."""
    assert isinstance(record.fit.posterior, PersonalPosterior)
    start = PartedPosterior.of(record.answers, record.fit.posterior)
    merge = cluster.merge(start.answers, reading, bool(reading and reading.layout == record.layout))
    warnings += _said_of(reading, record, tables) if reading else []
    inputs = _matched(record, _as_read(record, merge.labels), tables, warnings)
    result = _refitted(record, inputs, refit, warnings, start)
    warnings += merge.warnings  # some of which only the workers could find
    return result


def _said_of(reading: Reading, record: Record, tables: Sequence[FeatureTable]) -> list[str]:
    is_unused = reading.background is not None and not _has_features(record, tables)
    notes = [
        note
        for note in reading.notes
        if code_of(note) is not Code.UNUSED_COLUMNS or note not in record.notes
    ]
    others = excluding(Code.ISLANDS, reading.warnings)  # the old answers may join them
    return [*[_WITHOUT_BACKGROUND] * is_unused, *notes, *others]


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
    return replace(new, by=old.by, stands_for=old.stands_for, warnings=of_sides)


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
    inputs = record.inputs(replace(answers, weight=answers.weight / answers.weight.mean()))
    if features is not None:
        inputs = replace(inputs, user_features=features.take(~features.labels.isin(unwanted)))
    result = _refitted(record, inputs, Refit(True, threads, record.settings.max_passes), warnings)
    people = counted(len(old.users) - len(kept), "person", "people")
    note = f"Refitted without {people} and their {counted(len(old) - len(answers), 'answer')}."
    return replace(result, notes=(*dict.fromkeys((*record.notes, *result.notes)), note))
