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
    question, level = (
        combinations(table.optional("user"), table.optional("question"))[0],
        table.numbers["level"],
    )
    team = numbered(table, question)
    first = np.unique(team, return_index=True)[1]
    is_level = (
        np.bincount(question, level != level[np.unique(question, return_index=True)[1]][question])
        == 0
    )
    has_draws = (is_level & (np.bincount(question[first]) == 2)).any()
    is_named = "team" in map(heading, options.columns)
    if (len(first) == len(table) and not has_draws) or not (
        is_named or members_agree(table, table.column("team"))
    ):
        kept = {role: at for role, at in table.roles.items() if role != "team"}
        return replace(
            table,
            roles=kept
            | ({"teams of one": table.roles["team"]} if len(first) == len(table) else {}),
        )
    table.refuse(
        level != level[first][team],
        lambda row: (
            f"the members of the team {quoted(table.column('team')[row])} have different results. "
            "Give each of a team's rows the same."
        ),
    )
    return table
