"""Rankings with labels: for the population, for people, and for each group of answers."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from druthers.analysis.insight.ranking import (
    best_first,
    personal_rankings,
    population_ranking,
    ratio_columns,
)
from druthers.analysis.insight.scales import SCALES
from druthers.api.boards import MOST_ROWS, Boards, Context
from druthers.core import limits
from druthers.core.arguments import one_of
from druthers.core.errors import InputError
from druthers.core.progress import steps
from druthers.data import labels
from druthers.data.labels import find_items, heading
from druthers.storage.record import Record

if TYPE_CHECKING:
    from druthers.api.maxdiff import MaxDiff

LEVEL = 0.9  # of intervals, unless another is asked for
_MOST_PROFILES, _MOST_PROFILE_ROWS = 50_000, 1_000_000


class Where(NamedTuple):
    """In which context, and when. By default: over all contexts, at the last date."""

    context: Context | None = None
    all_contexts: bool = False
    at: object = None


_OVERALL = Where()


def rank(
    record: Record,
    user: object = None,
    all_users: bool = False,
    level: float = LEVEL,
    scale: str = "score",
    anchor: object = None,
    where: Where = _OVERALL,
    boards: Boards | None = None,
    maxdiff: "MaxDiff | None" = None,
) -> pd.DataFrame:
    if all_users and user is not None:
        raise InputError("Ask for one user or for all users, not both.")
    one_of((*SCALES, "ratio"), scale, "scale", "scales")
    answers, posterior, seed = record.answers, record.fit.posterior, record.settings.seed
    if answers.profiles is not None:
        _check_profiles(len(answers.items), len(answers.users) if all_users else 1)
    if answers.circumstances or where != _OVERALL:
        return _rank_boards(boards or Boards(record), user, all_users, level, scale, anchor, where)
    zero, as_ratios = None, scale == "ratio"
    if maxdiff is None and (as_ratios or posterior.anchored is not None):
        from druthers.api.maxdiff import MaxDiff  # slow to import

        maxdiff = MaxDiff(boards or Boards(record))
        if as_ratios and user is None and not all_users:
            maxdiff.caution_of_few()
    if maxdiff and as_ratios:
        maxdiff.require("The ratio scale")
        if anchor is not None:
            raise InputError("Ratio scores have a zero of their own. Leave out the anchor.")
        scale = "score"
    if anchor is not None:
        zero = int(find_items(answers.items, labels([anchor]), "For the anchor, ")[0])
        scale = "utility" if scale == "score" else scale  # a score has no zero to move

    if user is None and not all_users:
        table = population_ranking(posterior, level, seed, scale, zero)
        if maxdiff and as_ratios:
            table = table.assign(
                **ratio_columns(table["rank"].to_numpy(), *maxdiff.ratios(level), level)
            )
        if maxdiff and maxdiff.is_anchored:
            table = table.assign(**maxdiff.important(level))
        table["answers"] = record.item_answers
        table.insert(0, "item", answers.items)
        return table.sort_values("rank", kind="stable", ignore_index=True)

    record.require_people()
    users = np.arange(len(answers.users)) if all_users else np.array([record.find_user(user)])
    runs = []
    for columns, mean, root in personal_rankings(posterior, users, level, seed, scale, zero):
        if maxdiff and as_ratios:
            columns |= ratio_columns(columns["rank"], *maxdiff.own_ratios(mean, root, level), level)
        if maxdiff and maxdiff.is_anchored:  # one person's is itself a chance
            columns["important"] = 100.0 * maxdiff.means("important", mean, root)
        runs.append(columns)
    counts = (boards or Boards(record)).own_counts(None, users).ravel()
    return best_first(
        runs, {"answers": counts}, answers.items, answers.users if all_users else None
    )


def _rank_boards(
    boards: Boards,
    user: object,
    all_users: bool,
    level: float,
    scale: str,
    anchor: object,
    where: Where,
) -> pd.DataFrame:
    record, base = boards.record, boards.situation(where.context, where.at)
    situations, people = {"": base}, None if user is None else np.array([record.find_user(user)])
    if where.all_contexts:
        boards.require("context", "--all-contexts (in Python, all_contexts=)")
        if not (columns := [at for at in boards.contexts if np.isnan(base[0, at])]):
            raise InputError("Ask for one context or for all contexts, not both.")
        each = boards.each_context(columns, base)
        situations = {boards.name(column, place): own for column, place, own in each}
    if all_users:
        record.require_people()
        people = np.arange(len(record.answers.users))
    if all_users and where.all_contexts:
        rows = len(situations) * len(record.answers.users) * len(record.answers.items)
        limits.check(rows, MOST_ROWS, "rows", "The ranking", "Ask for one user, or one context.")
    is_of_maxdiff = scale == "ratio" or record.fit.posterior.anchored is not None
    if anchor is not None and scale == "score":  # a score has no zero to move
        scale = "utility"
    whose = [None] if people is None or is_of_maxdiff else people.tolist()
    units, tables = np.array([is_of_maxdiff or boards.unit(scale, own) for own in whose]), []
    for name, situation in steps(situations.items(), "contexts"):
        board = boards.of(situation)
        if is_of_maxdiff:
            table = rank(boards.held_still(board), user, all_users, level, scale, anchor)
        elif people is None:
            table = boards.ranking(board, level, (scale, units[0]), anchor)
        else:
            table = boards.own_rankings(board, people, level, (scale, units), anchor)
            table = table if all_users else table.drop(columns="user")
        if where.all_contexts:
            table.insert(0, "context", name)
        tables.append(table)
    return pd.concat(tables, ignore_index=True)


def _check_profiles(profiles: int, rankings: int) -> None:
    """A conjoint study may have as many profiles as it has rows."""
    if profiles > _MOST_PROFILES or profiles * rankings > _MOST_PROFILE_ROWS:
        each = f" for each of {rankings:,} people" * (rankings > 1)
        raise InputError(
            f"rank would list {profiles:,} profiles{each}, which is too many. For a conjoint "
            "study, use explain's part-worths, respondents or best-products."
        )


def rank_groups(
    record: Record,
    by: str,
    user: object,
    all_users: bool,
    level: float,
    scale: str,
    anchor: object,
    where: Where,
) -> pd.DataFrame:
    """One ranking after another, with a `group` column in front."""
    if record.by is None or heading(by) != heading(record.by):
        fitted = "as one whole" if record.by is None else f"by {record.by!r}"
        raise InputError(
            f"The model was fitted {fitted}, so it has no ranking for each {by!r}. "
            "Fit it again with --by COLUMN (in Python, by=)."
        )
    person = None if user is None else labels([user])[0]
    tables = {}
    for name, group in steps(record.groups.items(), "groups"):
        if person is not None and person not in group.answers.users:
            continue
        # Where each scene has items of its own, their labels start with the scene's.
        own = f"{name}/{anchor}"
        zero = own if anchor is not None and own in group.answers.items else anchor
        if zero is not None:
            find_items(group.answers.items, labels([zero]), f"For the anchor of {name!r}, ")
        tables[name] = rank(group, user, all_users, level, scale, zero, where)
    if not tables:
        record.find_user(user)  # names a typo
        raise InputError(f"The user {person!r} has no answer in any group. Leave out --by.")
    return pd.concat(tables, names=["group"]).reset_index("group").reset_index(drop=True)
