"""Everything that a fitted model is made of."""

import re
from dataclasses import dataclass, field, replace

from druthers.core.answers import Answers
from druthers.core.arrays import Integers
from druthers.core.embeddings import Embedding
from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.notices import Code, Notice, of_groups
from druthers.core.posterior import Fit
from druthers.core.wording import suggestion
from druthers.data import ReadOptions, labels
from druthers.data.checks import separate_groups
from druthers.data.inputs import Inputs

_MOST_WARNINGS_OF_GROUPS = 3  # there may be hundreds, and they are said at every loading
_NO_ONE_PERSON = (
    "so it knows no one person. Ask for the population instead, or use the full model file."
)

#: The fit found that such a column only says whom each item belongs to.
_TEAM_UNUSED = re.compile(r"Columns not used:.*'team(.?id)?'", re.IGNORECASE)


@dataclass(frozen=True)
class Settings:
    """The choices that decide a fit's result; the number of threads is not one."""

    method: str
    seed: int
    max_passes: int | None
    #: The method's own, defaults included.
    of_method: dict[str, int | float | str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    """A fit, with all that went into it, so that it can be made again with more answers."""

    fit: Fit
    settings: Settings
    answers: Answers  # items but no users or questions, if saved without them
    item_answers: Integers  # (items,) how many answers each was in; outlives the answers
    item_features: Features | None
    user_features: Features | None
    notes: tuple[str, ...]  # about the input; the method's own are in `fit`
    reading: ReadOptions = field(default_factory=ReadOptions)  # for later files of the same kind
    layout: str = ""
    by: str | None = None  # the column whose values name the groups
    groups: dict[str, "Record"] = field(default_factory=dict)  # a fit to each one's answers alone
    warnings: tuple[str, ...] = ()  # those that `answers` no longer show
    #: If the groups could not be read as one, the group whose answers this fit has.
    stands_for: str | None = None
    set_size: int | None = None  # the usual one, if saved without the answers
    #: The share of what is known that was folded in since the population was last fitted.
    lag: float = 0.0
    #: How many of the first users gave ratings whose numbers an earlier model file did not keep.
    unplaced_raters: int = 0

    @property
    def has_people(self) -> bool:
        return len(self.answers.users) > 0

    @property
    def embeddings(self) -> tuple[Embedding, ...]:
        return self.item_features.embeddings if self.item_features else ()

    @property
    def is_start(self) -> bool:
        """Whether it was made from items alone, and is yet to get its first answers."""
        return not self.item_answers.any()

    def require_answers(self, task: str) -> None:
        if self.is_start:
            raise InputError(
                f"This model has no answers yet, so it cannot {task}. "
                "Get questions from ask, and give their answers to update."
            )

    def usual_set_size(self) -> int | None:
        return self.answers.usual_set_size() if self.has_people else self.set_size

    def require_people(self, consequence: str = _NO_ONE_PERSON) -> None:
        if not self.has_people:
            self.require_answers("speak of any one person")
            raise InputError(f"This model was saved without its answers, {consequence}")

    def find_user(self, user: object) -> int:
        """The index of a user whom the model must know."""
        self.require_people()
        known, wanted = self.answers.users, labels([user])
        index = int(known.get_indexer(wanted)[0])
        if index < 0:
            hint = suggestion(wanted[0], known) or " Leave the user out for the population."
            raise InputError(f"The model has no user {wanted[0]!r}.{hint}")
        return index

    def inputs(self, answers: Answers) -> Inputs:
        """For a fit like this one, to other answers."""
        features = self.item_features, self.user_features
        return Inputs(answers, *features, layout=self.layout, options=self.reading)

    def later(self, adds_levels: bool = False) -> ReadOptions:
        """For reading a file that is given to this model."""
        known, circumstances = self.answers.profiles, self.answers.circumstances
        options = self.reading.with_situated((own.name, own.role) for own in circumstances)
        if self.answers.has_teams or any(map(_TEAM_UNUSED.match, self.notes)):
            options = replace(options, has_teams=self.answers.has_teams)
        if any(own.role == "time" and not own.is_date for own in self.answers.circumstances):
            options = replace(options, dates="numbers")
        likelihood = self.fit.posterior.likelihood
        return replace(
            options,
            has_chances=likelihood.chance_noise > 0.0,
            has_grades=likelihood.thresholds.size > 1 and not options.outcomes,
            known=known,
            adds_levels=adds_levels,
            is_of_items=not known,
            is_later=True,
        )

    def warnings_of_answers(self) -> tuple[str, ...]:
        """Islands are looked for afresh, so an update that joins them also ends the warning."""
        # Groups need not share any items.
        if self.is_start or not self.has_people or self.by is not None:
            return self.warnings
        return (*self.warnings, *separate_groups(self.answers))

    def standing_warnings(self) -> list[str]:
        """What still holds, for whoever opens the model later: of the whole, then of groups."""
        whole = list(self.warnings_of_answers())
        if not self.fit.converged:
            remedy = " An update with no new answers continues it." if self.has_people else ""
            whole.append(Notice(Code.SAVED_UNCONVERGED, remedy=remedy))
        if self.stands_for is not None and len(self.groups) > 1:
            whole.append(f"Without --by, the model speaks only of {self.by} {self.stands_for!r}.")
        groups = {name: group.standing_warnings() for name, group in self.groups.items()}
        return whole + of_groups(self.by, groups, whole, _MOST_WARNINGS_OF_GROUPS)
