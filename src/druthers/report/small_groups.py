"""Which groups of people are too small for a report to show."""

import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np
import pandas as pd

from druthers.analysis.insight import strata
from druthers.api.boards import Boards
from druthers.api.contexts import HUMAN
from druthers.core.arrays import Flags, Integers
from druthers.core.features import EQUALS, Features
from druthers.core.limits import SMALLEST_GROUP
from druthers.data.anonymous import is_anonymous
from druthers.data.labels import heading
from druthers.report.privacy import EMAIL
from druthers.storage.record import Record

_MOST_FEATURES = 300  # more than any table takes
_DIGITS = 4  # of a long number, which may be an ID, and would be printed as the end of a quarter
_TELLING = 0.1  # a smaller share of the answers is lost in the rounding and shrinkage of the rest
#: A heading that says who answered.
_PERSON = re.compile(
    r"(user|respondent|participant|person|voter|judge|subject|rater|annotator|worker|observer"
    r"|assessor|reviewer|evaluator|panell?ist|taster|listener|student|employee|customer|member"
    r"|author|grader|labell?er|coder|marker|expert|who|name|e-?mail)[ _]?(id|name|e-?mail|address)?"
)


class Splits(NamedTuple):
    features: Features  # an indicator for each group that can be shown
    reduced: list[str]  # the features that lost a group


def safe_splits(features: Features, users: pd.Index, random: np.random.Generator) -> Splits:
    """The groups that `features` make of `users`, less the small ones.

    The total less the other groups would give a small group away, and so would a group of another
    feature less those inside it. So people are drawn at random and left out too, until enough are.
    """
    features = _coarsened(features)
    names, groups, small = {}, {}, {}
    for column in strata.feature_columns(features)[:_MOST_FEATURES]:
        names[column], group = strata.strata(features, column, users)
        small[column] = (group >= 0) & (np.bincount(group + 1)[group + 1] < SMALLEST_GROUP)
        groups[column] = np.where(small[column], -1, group)
    reduced = [column for column in groups if small[column].any()]
    wholes = [np.zeros(len(users), np.int64), *groups.values()]
    while any(
        _hide_more(groups[column], small[column], whole, random)
        for column in reduced
        for whole in wholes
    ):
        pass
    indicators: dict[str, Flags] = {}
    for column, group in groups.items():
        shown = np.unique(group[group >= 0])
        if len(shown) > 1 or column not in reduced:
            indicators |= {f"{column}{EQUALS}{names[column][at]}": group == at for at in shown}
    values = np.array(list(indicators.values()), np.float64).reshape(-1, len(users)).T
    return Splits(Features(users, tuple(indicators), values), reduced)


def without_small(features: Features, users: pd.Index) -> Features:
    """Without the values and the columns that only a few of these people have."""
    values = features.values[features.labels.isin(users)]
    is_indicator = np.array([EQUALS in name for name in features.names], np.bool_)
    people = np.where(is_indicator, values == 1.0, ~np.isnan(values)).sum(axis=0)
    kept = people >= SMALLEST_GROUP
    names = tuple(compress(features.names, kept))
    return replace(features, names=names, values=features.values[:, kept])


def _coarsened(features: Features) -> Features:
    values = features.values.copy()
    for numbers in values.T:
        known = numbers[~np.isnan(numbers)]
        digits = int(np.log10(np.abs(known).max(initial=1.0))) + 1
        if digits > _DIGITS and len(np.unique(known)) > strata.MOST_NUMBERS:
            numbers[:] = numbers.round(_DIGITS - digits)
    return replace(features, values=values)


def _hide_more(
    group: Integers, is_small: Flags, whole: Integers, random: np.random.Generator
) -> bool:
    """If a group of `whole`, less the groups inside it, is a few people, some of them from a small
    group: take more people out of `group`, in place, and say so."""
    for outer in np.unique(whole[is_small & (whole >= 0)]):
        inside = whole == outer
        subtracted = inside & (group >= 0) & ~np.isin(group, group[~inside])
        lacking = SMALLEST_GROUP - np.count_nonzero(inside & ~subtracted)
        if lacking > 0 and subtracted.any():
            largest = np.flatnonzero(group == np.bincount(group[subtracted]).argmax())
            can_spare = len(largest) - lacking >= SMALLEST_GROUP
            group[random.choice(largest, lacking, replace=False) if can_spare else largest] = -1
            return True
    return False


def small_contexts(boards: Boards) -> dict[str, str]:
    """Each one's value, by the name that tables give it."""
    answers = boards.record.answers
    found: dict[str, str] = {}
    for column in boards.contexts:
        levels = boards.circumstances[column].levels
        seen = answers.appearances()
        level = seen.situation[:, column]
        users = {name: seen.user[level == at] for at, name in enumerate(levels)}
        people = {name: answers.users[np.unique(voters)] for name, voters in users.items()}
        sizes = [boards.standings.answers_in(column, at).sum() for at in range(len(levels))]
        is_small = _are_small(boards.circumstances[column].name, people, np.array(sizes))
        found |= {boards.name(column, at): levels[at] for at in np.flatnonzero(is_small).tolist()}
    return found


def small_parts(record: Record) -> list[str]:
    """Among the values of the column `by`."""
    parts = record.groups
    people = {name: part.answers.users[part.answers.per_user() > 0] for name, part in parts.items()}
    sizes = np.array([part.item_answers.sum() for part in parts.values()])
    return list(compress(parts, _are_small(record.by or "", people, sizes)))


def _are_small(column: str, people: Mapping[str, pd.Index], answers: Integers) -> Flags:
    """Which values of a column stand for a few people. `answers` is how many each has.

    A value that everyone answered under, such as a scene, singles nobody out. Nor does one beside
    the value "human", which is a judge model. Where the answers name nobody, a value counts as a
    person if it is an e-mail address, or if its column's heading says so.
    """
    names = pd.Index(list(people), dtype=str)
    counts = np.array([len(users) for users in people.values()], np.int64)

    def count_among(chosen: Flags) -> int:
        return len({user for name in names[chosen] for user in people[name]})

    # Each anonymous answer counts as a person, but under a person's name they are all that one's.
    named = np.array([np.count_nonzero(~is_anonymous(users)) for users in people.values()])
    is_small = np.asarray(names.str.contains(EMAIL), np.bool_) & (named < SMALLEST_GROUP)
    if any(heading(name) in HUMAN for name in names):
        return is_small
    if _PERSON.fullmatch(heading(column)):
        is_small |= named < SMALLEST_GROUP
    else:
        is_small |= counts < min(SMALLEST_GROUP, count_among(np.ones(len(names), np.bool_)))
    is_telling = answers[is_small].sum() > _TELLING * answers.sum()
    if is_telling and count_among(is_small) < SMALLEST_GROUP and not is_small.all():
        is_small[np.where(is_small, np.inf, answers).argmin()] = True  # or subtraction would tell
    return is_small
