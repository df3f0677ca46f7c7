"""From the answers so far to the population's results and the next respondents' prior."""

import sqlite3
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from druthers.api.model import Model
from druthers.api.rank import rank
from druthers.api.solve import fitted
from druthers.api.study import BY
from druthers.core.answers import Answers
from druthers.core.posterior import Posterior
from druthers.core.profiles import NONE, Profiles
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
_LEAST_OVERLAP = 3  # answers; fewer may well end one wave and begin the next by chance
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

    def warm_up(self) -> None:
        warm_up(self.study.questions, self.study.kind != "pairs")


@dataclass(frozen=True)
class Knowledge:
    prior: Prior
    results: list[dict[Any, Any]] = field(default_factory=list)  # the ranking, or the part-worths
    answers: int = 0  # of this survey's, that the results rest on
    earlier_answers: int = 0  # of the starting model's
    erased: int = 0  # as `Store.erased`, when the answers were read
    is_refit: bool = False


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


class _Overlap(NamedTuple):
    """An interview that the starting model has under its panel ID."""

    panel_id: str
    earlier: int  # how many answers of other waves come before it


class Refitter:
    """Fits the survey's answers and the starting model's, each time from the fit before."""

    def __init__(self, plan: Plan) -> None:
        self._plan, start = plan, plan.start
        self._erased = 0
        self._overlaps: dict[str, _Overlap] | None = None
        default = Settings(DEFAULT, 0, None, complete(DEFAULT, {}))
        self._settings = start.settings if start else default
        self._of_items = plan.study.items.features or (start.item_features if start else None)
        self._start_again()

    def _start_again(self) -> None:
        start = self._plan.start
        earlier = start if start and start.has_people else None
        self._of_users = earlier.user_features if earlier else None
        #: The starting model's answers, with every label so far: a warm start needs their indices.
        self._earlier: Answers | None = earlier.answers if earlier else None
        self._last: Posterior | None = earlier.fit.posterior if earlier else None
        self._users = set[str]()

    def refit_stored(self) -> Knowledge:
        study = self._plan.study
        with reading(self._plan.db) as database:
            (erased,) = database.execute("SELECT count(*) FROM erased").fetchone()
            exported = answers_in(database, study, study.used_statuses)
            start = self._plan.start if erased != self._erased else None
            gone = erased_among(database, start.answers.users) if start else []
            if self._overlaps is None:
                self._overlaps = _overlaps(database, self._plan)
        if start and (gone or hides_its_people(start)):
            self._plan = replace(self._plan, start=_without(start, gone))
            self._start_again()
        self._erased = erased
        return replace(self.refit(exported), erased=erased, is_refit=True)

    def refit(self, exported: pd.DataFrame) -> Knowledge:
        if not self._users <= (users := set(exported["user"].unique())):
            self._start_again()  # someone was deleted or turned away, and must leave no trace
        if not users:
            return at_start(self._plan)
        self._users = users
        plan, start, labels = self._plan, self._plan.start, self._plan.study.items.labels
        answers = own = read_answers(exported, ReadOptions(known=plan.levels)).answers
        if plan.levels is None:  # a conjoint study's warm start rests on no labels
            joined = _joined(self._earlier, own, self._overlaps or {}).including(items=labels)
            nobodys = joined.of_users(np.empty(0, np.int64))
            earlier = nobodys if self._earlier is None else self._earlier
            self._earlier = replace(
                earlier, users=joined.users, items=joined.items, weight=joined.weight
            )
            answers, _ = with_trusted_sides(joined)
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
        results = _ranking(record) if plan.levels is None else _part_worths(record, plan)
        return Knowledge(prior, results, len(own), len(answers) - len(own))


def _overlaps(database: sqlite3.Connection, plan: Plan) -> dict[str, _Overlap]:
    """By label. An ID alone shows no overlap, since the model may be of an earlier wave."""
    if plan.start is None:
        return {}
    modelled = plan.start.answers
    people = database.execute("SELECT label, panel_id FROM respondents WHERE panel_id NOT NULL")
    shared = {label: panel_id for label, panel_id in people if panel_id in modelled.users}
    if not shared or (exported := answers_in(database, plan.study)).empty:
        return {}
    gone = set(erased_among(database, shared.values()))
    here = read_answers(exported).answers
    found = {}
    for label in here.users.intersection(list(shared)):
        if (panel_id := shared[label]) in gone:
            continue
        had, given = _spelled_out(modelled, panel_id), _spelled_out(here, label)
        least = max(min(_LEAST_OVERLAP, len(had), plan.study.questions), 1)
        for earlier in range(len(had) - least + 1):
            if had[earlier:] == given[: len(had) - earlier]:
                found[label] = _Overlap(panel_id, earlier)
                break
    return found


def _spelled_out(answers: Answers, user: str) -> list[object]:
    """One person's answers in order, in a form that does not depend on indices."""
    theirs = answers.of_users(np.array([answers.users.get_loc(user)]))
    pairs, sets, items = theirs.pairs, theirs.sets, answers.items
    members = list(zip(items[sets.item], sets.group, strict=True))
    return [
        *zip(items[pairs.a], items[pairs.b], pairs.outcome, strict=True),
        *(set(members[start:end]) for start, end in pairwise(sets.start)),
    ]


def hides_its_people(start: Record) -> bool:
    """Saved without its answers, so that nobody can be taken out, or shown not to be in it."""
    return not (start.has_people or start.is_start)


def _without(start: Record, users: list[str]) -> Record | None:
    """The starting model as if these people had never answered."""
    if not start.answers.per_user()[~start.answers.users.isin(users)].any():
        return None
    return Model(replace(start, groups={})).without(users, threads=1)._record


def _joined(known: Answers | None, own: Answers, overlaps: dict[str, _Overlap]) -> Answers:
    """The starting model's answers, then the survey's `own`.

    A model that was fitted to an earlier export has some of those too. Its copies are left out,
    as their people may have undone them since.
    """
    if known is None:
        return own
    theirs = [overlaps.get(label, _Overlap(label, 0)) for label in own.users]
    users = pd.Index([each.panel_id for each in theirs], dtype=str)
    earlier = pd.Series([each.earlier for each in theirs], users)
    kept = earlier.reindex(known.users, fill_value=len(known)).to_numpy()
    user = np.append(known.pairs.user, known.sets.user)  # in the order of `_spelled_out`
    is_kept = pd.Series(user).groupby(user).cumcount().to_numpy() < kept[user]
    rest = known.take(is_kept[: len(known.pairs)], is_kept[len(known.pairs) :])
    rest = replace(rest, anchoring=known.anchoring.take(kept[known.anchoring.user] > 0))
    return merged(rest, replace(own, users=users), same_layout=False)


def _ranking(record: Record) -> list[dict[Any, Any]]:
    return rank(record).head(_RANKED).to_dict("records")


def _part_worths(record: Record, plan: Plan) -> list[dict[Any, Any]]:
    """With the levels in the study's own words: the fit has "$10" as the number 10."""
    written, rows = Levels(plan.study).as_written(), Model(record).explain.part_worths()
    none = plan.study.all_words["none"]
    for row in (found := rows.to_dict("records")):
        name, level = row["attribute"], row["level"]
        if name == NONE:
            row.update(attribute=none, level=none)
        elif (name, level) in written:
            row["level"] = written[name, level]
        else:  # of two attributes that interact
            parts = zip(name.split(BY), level.split(BY), strict=False)
            row["level"] = BY.join(written.get(part, part[1]) for part in parts)
    return found
