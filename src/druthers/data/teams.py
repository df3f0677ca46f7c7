"""The column `team`: rows of one question that share it compete as one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.arrays import Flags, Integers
from druthers.core.wording import quoted
from druthers.data.labels import heading
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, combinations

_MERGED = ("team", "rank", "chosen")
_IF_ALONE = "If each item competed alone, remove the column of teams."


def numbered(table: Table, question: Integers) -> Integers:
    """A number for each row's team, which no other question has. A row with none is alone."""
    column = table.optional("team").without_float_marks()
    team = pd.factorize(column.lowered().texts(), sort=True)[0]
    team = np.where(column.empty(), len(table) + np.arange(len(table)), team)
    return np.unique(question.astype(np.int64) * 2 * len(table) + team, return_inverse=True)[1]


def members_agree(table: Table, column: Column) -> bool:
    """Whether rows of one question that share this column share their place too: nearly always,
    or mostly if one of them won."""
    table, column = table.take(named := ~column.empty()), column.take(named)
    asked = table.optional("user"), table.optional("question")
    (question, questions), (team, first) = combinations(*asked), combinations(*asked, column)
    level = pd.Series(table.numbers["level"])
    is_split = np.bincount(team, level != level.to_numpy()[first][team]) > 0
    is_best = level == level.groupby(question).transform("min")
    has_won = (np.bincount(team, is_best) > 0) & (np.bincount(team) > 1)
    return bool(10 * is_split.sum() < len(questions) or 2 * is_split[has_won].sum() < has_won.sum())


def _refuse_merged_cells(table: Table, is_first: Flags, opens_question: Integers) -> None:
    """A team, or its result, that is written only in the team's first row."""
    is_empty = {role: table.column(role).empty() for role in _MERGED if role in table.roles}
    if is_first.all():
        is_first = ~is_empty["team"]
        if not is_first[opens_question].all():
            return
    for role, empty in is_empty.items():
        if np.count_nonzero(~is_first) >= len(opens_question) and empty[~is_first].all():
            message = (
                f"{table.name(role)} is filled only in the first row of each team, as when cells "
                f"were merged. Fill it in on every row. {_IF_ALONE}"
            )
            table.refuse(~is_first, message)


def settled(table: Table, options: ReadOptions) -> Table:
    """Without the role, if the column only says whom each item belongs to, as a driver's does."""
    if not (table.has("team") and len(table)):
        return table
    question, opens_question = combinations(table.optional("user"), table.optional("question"))
    level, team = table.numbers["level"], numbered(table, question)
    first = np.unique(team, return_index=True)[1]
    is_level = np.bincount(question, level != level[opens_question][question]) == 0
    has_draws = (is_level & (np.bincount(question[first]) == 2)).any()
    are_alone, are_teams = len(first) == len(table), options.has_teams
    if are_teams is not False:
        _refuse_merged_cells(table, first[team] == np.arange(len(table)), opens_question)
    if "team" in map(heading, options.columns):
        are_teams = True
    elif are_teams is None:
        are_teams = members_agree(table, table.column("team"))
    if (are_alone and not has_draws) or not are_teams:
        roles = {role: at for role, at in table.roles.items() if role != "team"}
        roles |= {"teams of one": table.roles["team"]} if are_alone else {}
        return replace(table, roles=roles)
    table.refuse(
        level != level[first][team],
        lambda row: (
            f"the members of the team {quoted(table.column('team')[row])} have different results. "
            f"Give each of a team's rows the same. {_IF_ALONE}"
        ),
    )
    return table
