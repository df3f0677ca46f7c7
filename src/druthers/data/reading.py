"""The answers of a source, with what was noticed in reading them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from druthers.core.answers import Answers, Sets
from druthers.core.features import Features
from druthers.core.notices import Code, Notice
from druthers.data import checks, conjoint
from druthers.data.indexing import Part, index
from druthers.data.options import ReadOptions

#: Layouts whose items a program has told apart, by identifiers or as whole texts, as a survey has.
_EXACT = {"All Our Ideas", "Tournesol", "chosen and rejected", "PrefLib"}


@dataclass(frozen=True)
class Reading:
    answers: Answers  # labels are sorted, so the order of the rows does not change any index
    layout: str  # as in "two sides" or "Chatbot Arena"
    notes: tuple[str, ...]  # what was left out, and why
    warnings: tuple[str, ...]  # what may change how the result should be read
    has_users: bool  # if not, every answer is from the one user ""
    #: The heading and the value that say what was judged, if the source has such a column.
    criterion: tuple[str, str] | None = None
    #: Of a conjoint study: the sets, with any identical profiles that `answers` has only once.
    as_shown: Sets | None = None
    adds_none: bool = False  # as in `ReadOptions`
    dates: str | None = None  # the order in which days and months were read
    background: Features | None = None  # of the people, if a survey's export has any
    has_user_column: bool = False  # even if it is empty, as when a voter was logged out
    #: Which alternative each number stood for, if only the order of the columns said so.
    numbering: Mapping[str, str] = field(default_factory=dict)
    has_exact_labels: bool = False  # a program wrote them, so look-alikes are different

    @property
    def has_numbered_people(self) -> bool:
        """The source names nobody, and each of its rows or ballots was taken as one person."""
        return Notice(Code.NUMBERED_PEOPLE) in self.notes

    def is_empty(self, options: ReadOptions) -> bool:
        """Ratings that say nothing alone may join a model's earlier ones."""
        return not len(self.answers) and not (
            options.adds_levels and len(self.answers.idle_ratings)
        )


def reading_of(
    parts: list[Part], options: ReadOptions, notes: list[str], among_others: bool = False
) -> Reading:
    """A rule here may look at one person's rows, but not at other people's.

    With `among_others`, these are the rows of only some of a table's people.
    """
    notes = list(notes)
    answers = index(parts, options, notes)
    as_shown = None
    if parts[0].profiles is not None:
        answers, as_shown = conjoint.with_profiles(answers, parts[0], notes)
    has_users = among_others or answers.users[:2].tolist() != [""]
    names = dict.fromkeys(part.table.program or part.layout.name for part in parts)
    if "weight" in parts[0].table.numbers and len(answers.users):
        answers = replace(answers, weight_unit=1.0).with_mean_weight_of_one()
    warnings = (
        *checks.warnings_about(answers),
        *parts[0].warnings,
    )
    table, criterion = parts[0].table, None
    if table.has("criterion") and len(table):
        criterion = table.headings[table.roles["criterion"]], table.column("criterion")[0]
    return Reading(
        answers,
        " + ".join(names),
        tuple(notes),
        warnings,
        has_users,
        criterion,
        as_shown,
        parts[0].adds_none,
        parts[0].dates,
        numbering=conjoint.numbering(parts[0]),
        has_exact_labels="answered_at" in table.headings or not _EXACT.isdisjoint(names),
        has_user_column="user" in table.roles,
    )
