"""From the answers so far to the population's results and the next respondents' prior."""

import sqlite3
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from druthers.api.model import Model
from druthers.api.rank import rank
from druthers.api.solve import fitted
from druthers.core.answers import Answers
from druthers.core.posterior import Posterior
from druthers.core.profiles import Profiles
from druthers.data import ReadOptions, read_answers
from druthers.data.inputs import Inputs
from druthers.data.merge import merged
from druthers.data.sides import with_trusted_sides
from druthers.methods import DEFAULT
from druthers.methods.settings import complete
from druthers.storage.record import Record, Settings
from druthers.survey.exporting import answers_in
from druthers.survey.levels import Levels
from druthers.survey.prior import Prior, warm_up
from druthers.survey.schema import reading
from druthers.survey.store import erased_among
from druthers.survey.study import Study

_FEWEST_PEOPLE = 5  # below which a fit says little about how people differ
_RANKED = 500  # items on the owner's page


@dataclass(frozen=True)
class Plan:
    """What stays the same while a survey runs."""

    db: Path
    study: Study
    start: Record | None = None  # a fitted model to carry on from

    @cached_property
    def levels(self) -> Profiles | None:
        return Levels(self.study).singly if self.study.attributes else None

    def with_nobody(self) -> Self:
        """Without a starting model that holds people's answers."""
        return replace(self, start=None) if self.start and self.start.has_people else self

    def warm_up(self) -> None:
        warm_up(self.study.questions, self.study.kind != "pairs")


@dataclass(frozen=True)
class Knowledge:
    prior: Prior
    results: list[dict[Any, Any]] = field(default_factory=list)  # the ranking, or the part-worths
    answers: int = 0  # of this survey's, that the results rest on
    earlier_answers: int = 0  # of the starting model's
    erased: int = 0  # as `Store.erased`, when the answers were read


def at_start(plan: Plan) -> Knowledge:
    start, items = plan.start, plan.study.items
    if plan.levels is not None:
        return Knowledge(Prior.of_levels(plan.levels))
    if start is None:
        return Knowledge(Prior.blank(items.labels, items.features))
    prior = Prior.learned(start, items.labels)
    if not start.has_people:
        return Knowledge(prior)
    return Knowledge(prior, _ranking(start), 0, len(start.answers))


class Refitter:
    """Fits the survey's answers and the starting model's, each time from the fit before.

    New answers are joined to those it has, since a warm start needs every label to keep its index.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, start = plan, plan.start
        self._erased = 0
        self._renamed: dict[str, str] | None = None
        default = Settings(DEFAULT, 0, None, complete(DEFAULT, {}))
        self._settings = start.settings if start else default
        self._of_items = plan.study.items.features or (start.item_features if start else None)
        self._start_again()

    def _start_again(self) -> None:
        start = self._plan.start
        earlier = start if start and start.has_people else None
        self._of_users = earlier.user_features if earlier else None
        self._answers: Answers | None = earlier.answers if earlier else None
        self._last: Posterior | None = earlier.fit.posterior if earlier else None
        self._users = set[str]()

    def refit_stored(self) -> Knowledge:
        study = self._plan.study
        start = self._plan.start
        with reading(self._plan.db) as database:
            (erased,) = database.execute("SELECT count(*) FROM erased").fetchone()
            exported = answers_in(database, study, study.used_statuses)
            if self._renamed is None:
                self._renamed = _named_by_id(database, self._plan)
            is_new = erased != self._erased
            gone = erased_among(database, start.answers.users) if start and is_new else []
        if start and gone:
            self._plan = replace(self._plan, start=_without(start, gone))
            self._start_again()
        self._erased = erased
        if self._renamed:
            exported["user"] = exported["user"].map(self._renamed).fillna(exported["user"])
        return replace(self.refit(exported), erased=erased)

    def refit(self, exported: pd.DataFrame) -> Knowledge:
        if not self._users <= (users := set(exported["user"].unique())):
            self._start_again()  # someone was deleted or turned away, and must leave no trace
        if not users:
            return at_start(self._plan)
        self._users = users
        plan, start, labels = self._plan, self._plan.start, self._plan.study.items.labels
        if plan.levels is not None:  # whose warm start rests on no labels
            answers = read_answers(exported, ReadOptions(known=plan.levels)).answers
        else:
            self._answers = _joined(self._answers, exported).including(items=labels)
            answers, _ = with_trusted_sides(self._answers)
        inputs = Inputs(answers, self._of_items, self._of_users)
        last, self._last = self._last, None  # so that after a failure the next try starts cold
        record = fitted(inputs, self._settings, start=last)
        self._last = record.fit.posterior

        # A model that came without its answers guides the questions until it is outweighed.
        outweighed = start is None or record.item_answers.sum() >= start.item_answers.sum()
        if not outweighed or answers.people() < _FEWEST_PEOPLE:
            prior = at_start(plan).prior
        elif plan.levels is not None:
            prior = Prior.of_levels(plan.levels, record)
        else:
            prior = Prior.learned(record, labels)
        own = int((_turns(exported).groupby(exported["user"]).max() + 1).sum())
        results = _ranking(record) if plan.levels is None else _part_worths(record)
        return Knowledge(prior, results, own, max(len(answers) - own, 0))


def _named_by_id(database: sqlite3.Connection, plan: Plan) -> dict[str, str]:
    """The panel ID of each label whose interview the starting model has under that ID.

    An ID alone does not show that, since the model may be of an earlier wave.
    """
    if plan.start is None:
        return {}
    modelled = plan.start.answers
    people = database.execute("SELECT label, panel_id FROM respondents WHERE panel_id NOT NULL")
    shared = {label: panel_id for label, panel_id in people if panel_id in modelled.users}
    if not shared or (exported := answers_in(database, plan.study)).empty:
        return {}
    here = read_answers(exported).answers

    def is_same(label: str) -> bool:
        earlier = _spelled_out(modelled, shared[label])
        return earlier == _spelled_out(here, label)[: len(earlier)]

    return {label: shared[label] for label in here.users if label in shared and is_same(label)}


def _spelled_out(answers: Answers, user: str) -> list[object]:
    """One person's answers in order, in a form that does not depend on indices."""
    theirs = answers.of_users(np.array([answers.users.get_loc(user)]))
    pairs, sets, items = theirs.pairs, theirs.sets, answers.items
    members = list(zip(items[sets.item], sets.group, strict=True))
    return [
        *zip(items[pairs.a], items[pairs.b], pairs.outcome, strict=True),
        *(set(members[start:end]) for start, end in pairwise(sets.start)),
    ]


def _without(start: Record, users: list[str]) -> Record | None:
    """The starting model as if these people had never answered."""
    if not start.answers.per_user()[~start.answers.users.isin(users)].any():
        return None
    return Model(replace(start, groups={})).without(users, threads=1)._record


def _turns(exported: pd.DataFrame) -> "pd.Series[int]":
    """For each row, how many questions its person had answered before."""
    if "question" in exported:
        return exported["question"] - 1
    return exported.groupby("user").cumcount()


def _joined(known: Answers | None, exported: pd.DataFrame) -> Answers:
    """With each person's answers past those that are known.

    The starting model has some of them too, if it was fitted to an earlier export.
    """
    if known is None:
        return read_answers(exported).answers
    had = exported["user"].map(pd.Series(known.per_user(), known.users)).fillna(0)
    fresh = exported[_turns(exported) >= had]
    if fresh.empty:
        return known
    return merged(known, read_answers(fresh).answers, same_layout=False)[0]


def _ranking(record: Record) -> list[dict[Any, Any]]:
    return rank(record).head(_RANKED).to_dict("records")


def _part_worths(record: Record) -> list[dict[Any, Any]]:
    return Model(record).explain.part_worths().to_dict("records")
