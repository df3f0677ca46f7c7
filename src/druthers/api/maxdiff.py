"""What the results of a MaxDiff study share: its people's draws, and the scores read from them."""

from functools import cached_property

import numpy as np
from scipy.special import ndtr

from druthers.analysis.insight import ratios
from druthers.analysis.insight.crowd import Estimate
from druthers.analysis.insight.persons import own_posteriors
from druthers.analysis.insight.respondents import Respondents
from druthers.analysis.insight.sample import Average, Sample, Strangers, from_zero
from druthers.analysis.insight.tastes import Tastes
from druthers.api import support
from druthers.api.boards import Boards
from druthers.core import limits
from druthers.core.anchoring import with_anchor
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.linalg import FEW_ITEMS, squares, symmetric_root
from druthers.core.normals import even_normals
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
        self._each: dict[str, Floats] = {}

    def require(self, what: str) -> None:
        """Refuse a model that can have no ratio scores."""
        answers = self.record.answers
        if answers.profiles is not None:
            raise InputError(
                f"{what} is for a fixed list of items, and this model is of a conjoint study. "
                "Use explain's part-worths, importance or shares, with --feature for groups."
            )
        remedy = "The commands rank and explain groups give scores and utilities for any number."
        limits.check(len(answers.items), FEW_ITEMS, "items", what, remedy)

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
            found = np.empty_like(utilities)
            for person, own in enumerate(utilities):  # which keeps the work in the cache
                found[person] = ratios.ratios(own, self.set_size)
            return found
        if scale == "important":
            return utilities > 0.0
        return utilities * np.float32(self._posterior.likelihood.probit_unit)

    def each(self, scale: str) -> Floats:
        """(people, items): each respondent's posterior mean."""
        if scale not in self._each:
            whole = self._posterior.anchored or self._posterior
            runs = own_posteriors(whole, self.answered, ratios.DRAWS)
            self._each[scale] = np.concatenate([self.means(scale, *run) for run in runs])
        return self._each[scale]

    def means(self, scale: str, mean: Floats, root: Floats) -> Floats:
        """(people, items), from their `own_posteriors`, in which any anchor is the first item."""
        if scale == "ratio":
            return np.asarray(self._drawn(mean, root).mean(axis=1, dtype=np.float64))
        mean, root = from_zero(mean, self.is_anchored), from_zero(root.mT, self.is_anchored).mT
        return mean if scale == "utility" else ndtr(mean / np.sqrt(squares(root) + 1e-300))

    def _drawn(self, mean: Floats, root: Floats) -> Floats:
        items, unit = slice(self.is_anchored, None), self._posterior.likelihood.probit_unit
        return ratios.drawn_ratios(mean[..., items], root[..., items, :], unit, self.set_size)

    def overall(self, scale: str) -> Average:
        """Everyone's, which is the weighted average of the respondents' own."""
        return self.exactly(scale, self.people.average(self.figures(scale)))

    def exactly(self, scale: str, found: Average) -> Average:
        """With the value of `overall` in place of the draws' own."""
        if not isinstance(self.people, Sample) or len(self.answered) > _AVERAGED_PEOPLE:
            return found
        return found._replace(value=np.average(self.each(scale), 0, self.people.weight))

    def important(self, level: float) -> dict[str, Floats]:
        """The columns that an anchor adds to everyone's ranking."""
        if self._posterior.items > FEW_ITEMS:
            return {}
        return self.overall("important").interval(level, True).columns("important", 100.0)

    def own_ratios(self, mean: Floats, root: Floats, level: float) -> tuple[Estimate, Floats]:
        """As `ratios`, of people with these `own_posteriors`."""
        return ratios.summarised(drawn := self._drawn(mean, root), level), drawn

    def ratios(self, level: float) -> tuple[Estimate, Floats]:
        """Everyone's, and draws (draws, items) of what they may truly be."""
        if self._posterior.population.is_unanimous:
            whole = self._posterior.anchored or self._posterior
            return self.own_ratios(*whole.factored(NEW_PERSON), level)
        found = self.overall("ratio")
        errors = even_normals(_DRAWS, len(found.value)) @ symmetric_root(found.root @ found.root.T)
        return found.interval(level, True), found.value + errors
