"""Later answers, read in a model's own terms and joined to those that it has."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Integers
from druthers.core.errors import InputError
from druthers.core.notices import Code, Notice, code_of, excluding
from druthers.core.wording import name_of, some
from druthers.data import Reading, Source, read_answers, read_answers_by, spellings
from druthers.data.anonymous import (
    ANONYMOUS,
    is_anonymous,
    last_number,
    numbered_after,
    with_anonymous_apart,
)
from druthers.data.formats import rereadable
from druthers.data.inputs import FeatureTable
from druthers.data.labels import place_of
from druthers.data.later_files import reopened
from druthers.data.layouts import chances, clicks
from druthers.data.layouts.wide import by_place
from druthers.data.live import read_live
from druthers.data.merge import aligned, appended, with_unranked
from druthers.data.options import OF_ATTRIBUTES, ReadKeywords, ReadOptions
from druthers.data.rated import refuse_unplaced_ratings
from druthers.data.repeats import copies, may_be_copy, refuse_copies
from druthers.data.situations import check_situated
from druthers.distributed.cluster import Cluster
from druthers.methods import METHODS
from druthers.model.following import Change
from druthers.storage.record import Record

_NUMBERED = Notice(Code.NUMBERED_PEOPLE)


def read_later(
    record: Record, source: Source, given: ReadKeywords, cluster: Cluster | None
) -> tuple[Record, Reading | None, dict[str, Reading]]:
    """The record with the options to remember; the new answers; and those of each group."""
    whole: Reading | None
    parts: dict[str, Reading]
    remembered = record.later(adds_levels=True)
    remembered = replace(
        remembered, by=record.by, ballot_items=record.answers.items[_ballot_items(record)].tolist()
    )
    if record.is_start and METHODS[record.settings.method].takes_structure:
        remembered = replace(remembered, is_first=True)  # it may find the usual cluster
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
    first = readings[0]
    if record.is_start:
        found = first.answers.circumstances
        pairs = replace(record.answers.pairs, situation=np.empty((0, len(found))))
        answers = replace(record.answers, pairs=pairs, circumstances=found)
        record = replace(record, layout=first.layout, answers=answers)
    elif not (first.has_users or first.has_user_column or has_nameless(record.answers)):
        raise InputError(
            f"{name_of(source, 'answers')} does not say whose answers these are. "
            "Add a user column, or name it with --column user=NAME."
        )
    if given.keys() - {"where", "sheet", "design", "interaction", *OF_ATTRIBUTES}:
        old, new = record.reading, options.lasting()
        reading = replace(
            new,
            columns={**old.columns, **new.columns},
            outcomes=new.outcomes or old.outcomes,
            labels=new.labels or old.labels,
            covariates=(*old.covariates, *new.covariates),
        )
        record = replace(record, reading=reading)
    if first.dates and not record.reading.dates:
        record = replace(record, reading=replace(record.reading, dates=first.dates))
    whole = whole and _in_our_labels(whole, record, options)
    return record, whole, {name: _in_our_labels(parts[name], record, options) for name in parts}


def _ballot_items(record: Record) -> Integers:
    """If people listed only their favourites, all that anyone named, since the rest came below."""
    if record.layout in by_place.LAYOUTS and record.reading.unranked == "below":
        sets = record.answers.sets
        if (np.diff(sets.start) == len(named := np.unique(sets.item))).all():
            return named
    return np.empty(0, np.int32)


def _in_our_labels(reading: Reading, record: Record, options: ReadOptions) -> Reading:
    """People who were only numbered, as in a second wave of a form, are other people."""
    answers = reading.answers
    if (
        _NUMBERED in record.notes
        and reading.layout == record.layout
        and not reading.has_numbered_people
    ):
        known = record.answers.users[record.answers.per_user() > 0]
        if len(both := answers.users[answers.users.str.isdecimal()].intersection(known)):
            raise InputError(
                f"The model numbered people by their rows, and the new IDs {some(both)} are among "
                "those numbers. If they are other people, leave out the IDs, or put a letter "
                "before each. If they are the same, give IDs in both files, and fit them afresh."
            )
    for prefix in ["", ANONYMOUS] if reading.has_numbered_people else [ANONYMOUS]:
        if last_number(answers.users, prefix):
            fits = [each.answers for each in (record, *record.groups.values())]
            last = max(last_number(fit.users[fit.per_user() > 0], prefix) for fit in fits)
            answers = numbered_after(answers, last, prefix)
    answers = spellings.matched(replace(reading, answers=answers), record.answers, options.labels)
    return replace(reading, answers=answers)


def _require_situated(record: Record, options: ReadOptions, source: str) -> None:
    for name, role in record.later().situated():
        # With no cluster, each answer is one of its own, as a live answer is.
        if role == "cluster" or (name, role) in options.situated():
            continue
        raise InputError(
            f"{source} has no column {name!r}, which holds the model's {role}. "
            "Add it, with a value in every row."
        )


def live_change(record: Record, source: Source | None, repeats: bool) -> Change | None:
    """If the source is one answer that needs no more than `read_live`."""
    if record.by is not None or record.unplaced_raters or _NUMBERED in record.notes:
        return None
    likelihood, options = record.fit.posterior.likelihood, record.reading
    if record.is_start or likelihood.chance_noise:
        return None
    has_grades = likelihood.thresholds.size > 1 and not options.outcomes
    if (live := read_live(source, record.answers, layouts_of(record), options, has_grades)) is None:
        return None
    if not repeats and may_be_copy(*live):
        return None
    return Change(live.old, live.new, appended(live.old, live.new, repeats), np.array([live.user]))


def joined_to(record: Record, reading: Reading, repeats: bool) -> tuple[Change, list[str]]:
    """And what to warn of."""
    before, same_layout = record.answers.per_user(), reading.layout in layouts_of(record)
    old, new, warnings = aligned(record.answers, reading.answers, same_layout, before > 0)
    if not repeats:
        refuse_copies(copies(old, new, reading.has_numbered_people))
    refuse_unplaced_ratings(old, new, record.unplaced_raters)
    has_graded_chances = (
        chances.LAYOUT.name in layouts_of(record) and record.fit.posterior.likelihood.top_level > 2
    )
    if has_graded_chances and new.pairs.are_chances().any() and not old.pairs.are_chances().any():
        raise InputError(
            "The model keeps its earlier chances only as grades, so new ones cannot be set beside "
            "them. Fit all of the chances afresh, once."
        )
    if reading.layout == record.layout and len(named := _ballot_items(record)):
        old = replace(old, sets=with_unranked(old.sets, np.setdiff1d(new.sets.item, named)))
    both, notes = with_anonymous_apart(appended(old, new, repeats))
    check_situated(both)
    gave = [new.pairs.user, new.sets.user, new.idle_ratings.user, new.anchoring.user]
    if notes:  # the user with no name is now another person
        gave.append(np.flatnonzero(old.users == ""))
    users = np.unique(np.concatenate([*gave, np.arange(len(old.users), len(both.users))]))
    return Change(old, new, both, users.astype(np.int64)), [
        *warnings,
        *notes,
        *said_of(reading, record),
    ]


def layouts_of(record: Record) -> list[str]:
    return record.layout.split(" + ")


def with_layout(record: Record, reading: Reading) -> Record:
    names = f"{record.layout} + {reading.layout}".split(" + ")
    return replace(record, layout=" + ".join(filter(None, dict.fromkeys(names))))


def notes_after(record: Record, reading: Reading | None, result: Record) -> tuple[str, ...]:
    """The result's, with how the last file was read, and whether people were ever numbered."""
    said = reading.notes if reading else ()
    example = [note for note in said if code_of(note) is Code.EXAMPLE]
    numbered = [_NUMBERED] * (_NUMBERED in (*record.notes, *said))
    others = excluding(Code.EXAMPLE, result.notes) if example else result.notes
    return tuple(dict.fromkeys((*example, *numbered, *others)))


def said_of(reading: Reading, record: Record) -> list[str]:
    notes = [
        note
        for note in excluding(Code.EXAMPLE, reading.notes)
        if code_of(note) is not Code.UNUSED_COLUMNS or note not in record.notes
    ]
    others = excluding(Code.ISLANDS, reading.warnings)  # the old answers may join them
    return [*notes, *others]


def with_background(record: Record, reading: Reading, tables: Sequence[FeatureTable]) -> Record:
    """With a survey's new background answers among the user features, if those are used."""
    new, old = reading.background, record.user_features
    has_table = any(table.key == "user" and table.source is not None for table in tables)
    if new is None or has_table or "user" not in METHODS[record.settings.method].features:
        return record
    if old is not None:
        new = new.take(~new.labels.isin(old.labels))
    if not len(new.labels):
        return record
    return replace(record, user_features=new if old is None else old.with_rows(new))


def has_nameless(answers: Answers) -> bool:
    return place_of(answers.users, "") >= 0


def needs_all_answers(reading: Reading) -> bool:
    """People with no names are told from earlier ones by everyone's answers together.

    A click is set against everyone's items.
    """
    is_of_clicks = reading.layout == clicks.LAYOUT.name
    return (
        is_of_clicks
        or reading.has_numbered_people
        or bool(is_anonymous(reading.answers.users).any())
    )
