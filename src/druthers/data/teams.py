"""The column `team`: rows of one question that share it compete as one."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.arrays import Integers
from druthers.core.wording import quoted
from druthers.data.labels import heading
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, combinations


def numbered(table: Table, question: Integers) -> Integers:
    """A number for each row's team, which no other question has. A row with none is alone."""
    column = table.optional("team").without_float_marks()
    team = pd.factorize(column.lowered().texts(), sort=True)[0]
    team = np.where(column.empty(), len(table) + np.arange(len(table)), team)
    return np.unique(question.astype(np.int64) * 2 * len(table) + team, return_inverse=True)[1]


def members_agree(table: Table, team: Column) -> bool:
    """Whether rows of one question that share this column nearly always share their place."""
    asked = table.optional("user"), table.optional("question")
    codes, levels = pd.factorize(table.numbers["level"])
    named = ~team.empty()
    teams, places = (
        len(combinations(*(each.take(named) for each in (*asked, team, *more)))[1])
        for more in ([], [Column(codes, pd.Index(levels))])
    )
    return 10 * (places - teams) < len(combinations(*asked)[1])


def settled(table: Table, options: ReadOptions) -> Table:
    """Without the role, if the column only says whom each item belongs to, as a driver's does."""
    if not (table.has("team") and len(table)):
        return table
    question = combinations(table.optional("user"), table.optional("question"))[0]
    level, team = table.numbers["level"], numbered(table, question)
    first, first_of_question = (np.unique(own, return_index=True)[1] for own in (team, question))
    is_level = np.bincount(question, level != level[first_of_question][question]) == 0
    has_draws = (is_level & (np.bincount(question[first]) == 2)).any()
    are_alone, is_named = len(first) == len(table), "team" in map(heading, options.columns)
    if (are_alone and not has_draws) or not (
        is_named or members_agree(table, table.column("team"))
    ):
        roles = {role: at for role, at in table.roles.items() if role != "team"}
        roles |= {"teams of one": table.roles["team"]} if are_alone else {}
        return replace(table, roles=roles)
    table.refuse(
        level != level[first][team],
        lambda row: (
            f"the members of the team {quoted(table.column('team')[row])} have different results. "
            "Give each of a team's rows the same."
        ),
    )
    return table
