"""The answers of a source, with what was noticed in reading them."""

from dataclasses import dataclass, replace

import numpy as np

from druthers.core.answers import Answers, Sets, mean_weight
from druthers.core.features import Features
from druthers.core.wording import counted_rows
from druthers.data import checks, conjoint
from druthers.data.indexing import Part, index
from druthers.data.layouts import anchors
from druthers.data.options import ReadOptions


@dataclass(frozen=True)
class Reading:
    answers: Answers  # labels are sorted, so the order of the rows does not change any index
    layout: str  # as in "two sides" or "Chatbot Arena"
    notes: tuple[str, ...]  # what was left out, and why
    warnings: tuple[str, ...]  # what may change how the result should be read
    has_users: bool  # if not, every answer is from the one user ""
    weight_unit: float | None = None  # what a weight of 1 was in the source, if it had any
    #: The heading and the value that say what was judged, if the source has such a column.
    criterion: tuple[str, str] | None = None
    #: Of a conjoint study: the sets, with any identical profiles that `answers` has only once.
    as_shown: Sets | None = None
    adds_none: bool = False  # as in `ReadOptions`
    dates: str | None = None  # the order in which days and months were read
    background: Features | None = None  # of the people, if a survey's export has any


def reading_of(
    parts: list[Part], options: ReadOptions, notes: list[str], among_others: bool = False
) -> Reading:
    """A rule here may look at one person's rows, but not at other people's.

    With `among_others`, these are the rows of only some of a table's people.
    """
    notes = list(notes)
    answers = index(parts, tuple(options.covariates), notes)
    as_shown = None
    if parts[0].profiles is not None:
        answers, as_shown = conjoint.with_profiles(answers, parts[0], notes)
    has_users = among_others or len(answers.users) != 1 or answers.users[0] != ""
    if has_users and len(answers.users) and answers.users[0] == "":
        nameless = [part.table.rows[part.table.column("user").empty()] for part in parts]
        rows = counted_rows(np.concatenate(nameless), "with no user")
        notes.append(f"Took {rows} as the answers of one person.")
    names = dict.fromkeys(part.table.program or part.layout.name for part in parts)
    unit = None
    if "weight" in parts[0].table.numbers and len(answers.users):
        unit = mean_weight(answers.weight)
        answers = replace(answers, weight=answers.weight / unit)
    warnings = (*checks.warnings_about(answers), *checks.missing_marks([p.table for p in parts]))
    warnings += (*parts[0].warnings, *anchors.warnings_about(answers, options))
    table, criterion = parts[0].table, None
    if table.has("criterion") and len(table):
        criterion = table.headings[table.roles["criterion"]], table.column("criterion")[0]
    reading = Reading(
        answers, " + ".join(names), tuple(notes), warnings, has_users, unit, criterion
    )
    return replace(reading, as_shown=as_shown, adds_none=parts[0].adds_none, dates=parts[0].dates)
