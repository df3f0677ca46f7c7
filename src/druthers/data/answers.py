"""Read answers in any known layout, and say what was noticed."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from druthers.core.arrays import Flags, starts
from druthers.core.errors import InputError
from druthers.core.memory import release_unused
from druthers.core.notices import Code, Notice, code_of
from druthers.core.wording import some
from druthers.data import (
    coded,
    conjoint,
    interviews,
    layouts,
    margins,
    selecting,
    situations,
    spellings,
    statuses,
    teams,
)
from druthers.data.conjoint.shown import Shown, Study
from druthers.data.example import with_example
from druthers.data.formats import Source, load
from druthers.data.indexing import Part, stable_order
from druthers.data.labels import heading
from druthers.data.layouts import anchors, qualtrics, wide
from druthers.data.layouts.common import Layout
from druthers.data.options import DEFAULTS, ReadOptions
from druthers.data.reading import Reading, reading_of
from druthers.data.table import Table, combinations, index_labels

# The questions from `ask` come back answered, and a survey's export is fitted as it is.
OUR_COLUMNS = ("gain", "asked_at", "answered_at")


def read_answers(
    source: Source, options: ReadOptions = DEFAULTS, may_be_blank: bool = False
) -> Reading:
    """With `may_be_blank`, a header with no rows is no error. Rows that are all unusable are."""
    notes: list[str] = []
    table = _load(source, options)
    parts = rows_read(table, options, None, notes)
    reading = reading_of(parts, options, notes)
    is_blank = all(code_of(note) is Code.UNUSED_COLUMNS for note in reading.notes)
    if reading.is_empty(options) and not (may_be_blank and is_blank):
        raise _no_answers(parts, reading.notes)
    reading = replace(
        reading, background=interviews.background(table, reading.answers.users, options)
    )
    if not options.is_query:
        reading = with_example(reading, parts)
    if len(table) >= coded.RUN:  # or the fit's memory comes on top of the table's
        del table, parts
        release_unused()
    return reading


def read_answers_by(
    source: Source, column: str, options: ReadOptions = DEFAULTS
) -> dict[str, Reading]:
    """One reading for each value of a column, in sorted order.

    Notes on the file as a whole are in every reading.
    """
    notes: list[str] = []
    options = replace(options, by=column)
    parts = rows_read(_load(source, options), options, column, notes)
    position = parts[0].table.named(column, "--by COLUMN")
    values, codes = index_labels(*(part.table.column(position) for part in parts))
    rows = [
        np.split(stable_order(own), starts(np.bincount(own, minlength=len(values)))[1:])
        for own in codes
    ]
    readings = {}
    for place, value in enumerate(values):
        taken = (replace(p, table=p.table.take(r[place])) for p, r in zip(parts, rows, strict=True))
        kept = [_with_own_direct(part, position, value) for part in taken if len(part.table)]
        readings[value] = with_example(reading_of(kept, options, notes), kept)
    empty = [value for value, reading in readings.items() if reading.is_empty(options)]
    if len(empty) == len(readings):
        raise _no_answers(parts, tuple(notes))
    more = (f"Left out {some(empty)}, with no answers.",) if empty else ()
    return {
        value: replace(reading, notes=reading.notes + more)
        for value, reading in readings.items()
        if not reading.is_empty(options)
    }


def _with_own_direct(part: Part, position: int, value: str) -> Part:
    if part.direct is None:
        return part
    return replace(part, direct=part.direct.take(part.direct.column(position).among([value])))


def _load(source: Source, options: ReadOptions) -> Table:
    return load(source, "answers", lambda headings: is_header(headings, options), options)


def is_header(headings: Collection[str], options: ReadOptions) -> bool:
    return layouts.is_header(headings, options) or conjoint.is_header(headings, options)


def rows_read(table: Table, options: ReadOptions, by: str | None, notes: list[str]) -> list[Part]:
    """Every rule that looks at the whole table belongs here, so that a cluster obeys it too."""
    table = _prepared(table, options, by, notes)
    if study := _study(table, options, by, notes):
        part = conjoint.read(study, options, notes)
        if by is not None:
            conjoint.refuse_split_questions(part.table, by)
        return conjoint.with_ties_apart(_situated(part, options, notes))
    return _of_items(table, options, by, notes)


def profiles_shown(table: Table, options: ReadOptions, notes: list[str]) -> Shown:
    """A row for each, from any layout of a known study. Its answers are not read."""
    options = replace(options, needs_answers=False)
    study = _study(_prepared(table, options, None, notes), options, None, notes)
    if study is None:
        raise table.header_error("the model is of a conjoint study, but this is not one.")
    return conjoint.unfolded(study, options, notes)


def _prepared(table: Table, options: ReadOptions, by: str | None, notes: list[str]) -> Table:
    notes += table.notes
    table = interviews.answers_alone(table, options, by, notes)
    if not layouts.recognise(table.headings, options):
        table = wide.with_one_header(table)
    table = statuses.completed(margins.trimmed(table, notes), options, notes)
    layouts.check_named(table, options)
    for name, role in options.situated():
        table.named(name, f"--{role} COLUMN")
    return table


def _study(table: Table, options: ReadOptions, by: str | None, notes: list[str]) -> Study | None:
    if "anchor" in map(heading, options.columns) or not (study := conjoint.find(table, options)):
        return None
    table = _chosen_rows(study.table, study.table.roles.values(), options, by, notes)
    if table.has("question") or table.has("chosen"):
        margins.refuse_blocks(table, options, table.has("alternative"))
    return replace(study, table=spellings.tidied(table, options, notes))


def _of_items(table: Table, options: ReadOptions, by: str | None, notes: list[str]) -> list[Part]:
    options, anchoring = anchors.named(table, options)
    found = layouts.find(table := anchoring.hidden_in(table), options)
    table = table if found == [qualtrics.LAYOUT] else qualtrics.responses(table)
    used = {place for layout in found for place in layout.bind(table, options).roles.values()}
    anchoring = anchoring.found(found, used, options.spoken_for())
    table = _chosen_rows(anchoring.hidden_in(table), used, options, by, notes)
    split = None if by is None else table.named(by, "--by COLUMN")

    parts = []
    shares = _share_out(table, found, options)
    for layout, own in shares:
        if not layout.row_is_person:
            margins.refuse_blocks(own, options, "item" in layout.required and not own.has("rating"))
        own = selecting.with_users(selecting.without_void_rows(own, layout, options, notes))
        if split is None or own.roles.get("criterion") != split:
            own = selecting.one_criterion(own, layout, notes)
        own = layout.arrange(own, options, notes) if layout.arrange else own
        own = spellings.tidied(layout.read(own, options, notes), options, notes)
        if not layout.pairs:
            own = teams.settled(margins.without_subtotals(own, notes), options)
        own = selecting.usable(own, layout, options, notes)
        direct = None
        if anchoring.positions and anchors.can_anchor(layout):
            if own.has("team"):
                raise InputError(
                    f"Anchoring answers are about single items, but {own.name('team')} puts the "
                    "items in teams. Drop one of the two."
                )
            own, direct = anchoring.read(own, options.is_later, notes)
        if (
            "question" in own.roles
            and not own.has("rating")
            and not own.column("question").empty().all()
        ):
            own.require_filled("question")  # or the row's own set would lack it
        parts.append(Part(layout, own, direct=direct))
    if (cluster := _usual_cluster(parts, options)) is not None:
        options = replace(options, cluster=cluster)
        notes.append(situations.clustered(cluster))
    parts = [_situated(part, options, notes) for part in parts]
    notes[:] = dict.fromkeys(notes) if len(parts) > 1 else notes
    used = {place for part in parts for place in part.table.roles.values()}
    named = {*options.spoken_for(), "", *OUR_COLUMNS}
    named |= {heading(each.name) for each in parts[0].circumstances}
    unused = [n for at, n in enumerate(table.names) if at not in used and heading(n) not in named]
    if unused:
        notes.append(Notice(Code.UNUSED_COLUMNS, names=some(unused)))
    return parts


def _usual_cluster(parts: list[Part], options: ReadOptions) -> str | None:
    """Of sets, the column must be more than what tells their questions apart."""
    table = parts[0].table
    if parts[0].layout.pairs:
        return situations.usual_cluster(table, ("a", "b"), options)
    if not (table.has("question") and situations.shared_questions(table, options)):
        return None
    _, first = combinations(table.optional("user"), table.column("question"))
    return situations.usual_cluster(table.take(np.sort(first)), ("item",), options)


def _situated(part: Part, options: ReadOptions, notes: list[str]) -> Part:
    """With its contexts, clusters and times."""
    table, circumstances, dates = situations.bound(part.table, part.layout, options, notes)
    # Grades need the thresholds too, even if nobody chose the middle.
    is_vote = np.logical_not(table.numbers.get("is_chance", False))
    offers_tie = part.layout.pairs and bool((is_vote & (np.abs(table.numbers["grade"]) != 1)).any())
    return replace(
        part, table=table, offers_tie=offers_tie, circumstances=circumstances, dates=dates
    )


def _chosen_rows(
    table: Table, used: Collection[int], options: ReadOptions, by: str | None, notes: list[str]
) -> Table:
    table = selecting.where(table.data_rows(sorted(used)), options, notes)
    if by is None:
        return table
    split = table.named(by, "--by COLUMN")
    nameless = table.column(split).empty()
    return table.leave_out(nameless, f"with nothing under {table.name(split)}", notes)


def _share_out(
    table: Table, found: list[Layout], options: ReadOptions
) -> list[tuple[Layout, Table]]:
    """Each question goes to the first layout whose own columns it fills."""
    bound = [(layout, layout.bind(table, options)) for layout in found]
    if len(bound) == 1:
        return bound
    free = np.ones(len(table), np.bool_)
    shares: list[tuple[Layout, Table, Flags]] = []
    for layout, own in bound:
        rows = selecting.filled([own.column(role) for role in layout.required if role != "item"])
        if not layout.pairs:
            question, _ = combinations(own.optional("user"), own.optional("question"))
            rows = np.bincount(question, rows & free)[question] > 0
        if (rows := rows & free).any():
            shares.append((layout, own, rows))
            free &= ~rows
    if not shares:
        return bound[:1]
    shares[-1][2][free] = True  # unanswered rows, to be counted as left out
    return [(layout, own.take(rows)) for layout, own, rows in shares]


def _no_answers(parts: list[Part], notes: tuple[str, ...]) -> InputError:
    problem = "there are no answers. Add a row for each comparison of two different items."
    return InputError(" ".join([f"{parts[0].table.source}: {problem}", *notes]))
