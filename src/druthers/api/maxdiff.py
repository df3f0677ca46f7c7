"""What the results of a MaxDiff study share: its people's draws, and the scores read from them."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from druthers.analysis.insight import ratios
from druthers.analysis.insight.crowd import Estimate
from druthers.analysis.insight.respondents import Respondents
from druthers.analysis.insight.sample import Average, Sample, Strangers, from_zero
from druthers.analysis.insight.tastes import Tastes
from druthers.api import support
from druthers.api.boards import Boards
from druthers.core import limits
from druthers.core.anchoring import with_anchor
from druthers.core.arrays import Floats, Integers
from druthers.core.choices import even_normals
from druthers.core.errors import InputError
from druthers.core.linalg import FEW_ITEMS, squares, symmetric_root
from druthers.core.notices import warn
from druthers.core.posterior import NEW_PERSON

MOST_SCORES = 4_000_000  # people times items
_DRAWS = 1024
_AVERAGED_PEOPLE = 5_000  # beyond, the draws' own average is as good, and much quicker


class MaxDiff:
    """Any fixed list of items can be read this way, whatever the kind of question."""

    def __init__(self, boards: Boards) -> None:
        self._boards, self.record = boards, boards.record
        self._posterior = self.record.fit.posterior
        self.is_anchored = self._posterior.anchored is not None

    def require(self, what: str) -> None:
        """Refuse a model that can have no ratio scores."""
        answers = self.record.answers
        if answers.profiles is not None:
            raise InputError(
                f"{what} is for a fixed list of items, and this model is of a conjoint study. "
                "Use explain's part-worths, importance or shares, with --feature for groups."
            )
        limits.check(len(answers.items), FEW_ITEMS, "items", what, "Use score or utility.")

    def caution_of_few(self) -> None:
        if len(self.answered) > 1 and (doubt := support.doubt_of_shares(self.record)):
            warn(f"{doubt} The intervals of ratio scores may be too narrow.")

    def require_sample(self, what: str) -> Sample:
        self.require(what)
        self.record.require_people(f"so it cannot give {what}. Use the full model file.")
        if isinstance(people := self.people, Sample):
            return people
        scores = len(self.answered) * self._posterior.items
        limits.check(scores, MOST_SCORES, "people times items", what, "Fit a sample of the people.")
        raise InputError(
            "This model gives everyone the same taste, so it cannot say where people differ. "
            "Fit answers that have a user column, by the default method."
        )

    @cached_property
    def answered(self) -> Integers:
        return np.flatnonzero(self.record.answers.per_user())

    @cached_property
    def set_size(self) -> int:
        return self.record.usual_set_size() or 2

    @cached_property
    def people(self) -> Sample | Strangers:
        """Draws for the active items, of which there are at most `FEW_ITEMS`."""
        board, seed, people = self._boards.overall, self.record.settings.seed, len(self.answered)
        whole = board.posterior.anchored or board.posterior
        if people > 1 and board.active.all() and people * board.posterior.items <= MOST_SCORES:
            tastes, (answers, likelihood) = Tastes.of(whole), self._boards.steadied
            if tastes.differ:
                answers = with_anchor(answers) if self.is_anchored else answers
                respondents = Respondents.of(answers, likelihood, tastes.unit).take(self.answered)
                return Sample.of(respondents, tastes, self.is_anchored, seed)
        return Strangers.of(whole, self.is_anchored, seed)

    def figures(self, scale: str) -> np.ndarray:
        """(people, draws, items) on the scale "ratio", "important" or "utility"."""
        utilities = self.people.utilities
        if scale == "ratio":
            return ratios.ratios(utilities, self.set_size)
        if scale == "important":
            return utilities > 0.0
        return utilities * np.float32(self._posterior.likelihood.probit_unit)

    @cached_property
    def _own_ratios(self) -> Floats:
        drawn = (ratios.drawn_ratios(self._posterior, at, self.set_size) for at in self.answered)
        return np.array([own.mean(axis=0) for own in drawn])

    def each(self, scale: str) -> Floats:
        """(people, items): each respondent's posterior mean."""
        if scale == "ratio":
            return self._own_ratios
        return np.asarray(self._own_utilities[int(scale == "important")])

    @cached_property
    def _own_utilities(self) -> Floats:
        return np.stack([self.utilities_of(int(user)) for user in self.answered], axis=1)

    def utilities_of(self, user: int) -> Floats:
        """(2, items): one person's, from their zero, and the chance that each is above it."""
        mean, root = (self._posterior.anchored or self._posterior).factored(user)
        mean, root = from_zero(mean, self.is_anchored), from_zero(root.T, self.is_anchored).T
        return np.array([mean, ndtr(mean / np.sqrt(squares(root) + 1e-300))])

    def overall(self, scale: str) -> Average:
        """Everyone's, which is the weighted average of the respondents' own."""
        found = self.people.average(self.figures(scale))
        if not isinstance(self.people, Sample) or len(self.answered) > _AVERAGED_PEOPLE:
            return found
        return found._replace(value=np.average(self.each(scale), 0, self.people.weight))

    def important(self, user: int | None, level: float) -> dict[str, Floats]:
        """The columns that an anchor adds to a ranking. One person's is itself a chance."""
        if user is not None:
            return {"important": 100.0 * self.utilities_of(user)[1]}
        if self._posterior.items > FEW_ITEMS:
            return {}
        return self.overall("important").interval(level, True).columns("important", 100.0)

    def ratios(self, user: int | None, level: float) -> tuple[Estimate, Floats]:
        """Everyone's or one person's, and draws (draws, items) of what they may truly be."""
        if user is not None or self._posterior.population.is_unanimous:
            whose = NEW_PERSON if user is None else user
            drawn = ratios.drawn_ratios(self._posterior, whose, self.set_size)
            return ratios.summarised(drawn, level), drawn
        found = self.overall("ratio")
        errors = even_normals(_DRAWS, len(found.value)) @ symmetric_root(found.root @ found.root.T)
        return found.interval(level, True), found.value + errors
