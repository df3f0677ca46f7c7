"""The table of rankings that the formats with one ballot a line share."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.arrays import spans, starts
from druthers.core.notices import Code, Notice
from druthers.data.table import Table


@dataclass(frozen=True)
class Ballot:
    line: int
    people: int
    items: list[int]  # places among the labels
    ranks: list[int]


def table_of(
    ballots: Sequence[Ballot],
    labels: Sequence[str],
    source: str,
    program: str,
    with_unranked: bool = False,
) -> Table:
    """`user,item,rank`. People are numbered in the file's order; an unranked item has no rank."""
    sizes = [len(labels) if with_unranked else len(ballot.items) for ballot in ballots]
    total = sum(ballot.people * max(size, 1) for ballot, size in zip(ballots, sizes, strict=True))
    limits.check_set_rows(total, source, "places in rankings")
    start = starts(np.array(sizes, np.int64))
    item, rank = np.empty(start[-1], np.int32), np.full(start[-1], np.nan, np.float32)
    for ballot, begin, end in zip(ballots, start[:-1], start[1:], strict=True):
        if with_unranked:
            item[begin:end], rank[begin:end][ballot.items] = np.arange(len(labels)), ballot.ranks
        else:
            item[begin:end], rank[begin:end] = ballot.items, ballot.ranks

    cast = np.repeat(np.arange(len(ballots)), np.array([each.people for each in ballots], int))
    shown, size = spans(start, cast), np.diff(start)[cast]
    columns = {
        "user": np.repeat(np.arange(1, len(cast) + 1), size),
        "item": pd.Categorical.from_codes(item[shown], pd.Index(labels, dtype=str)),
        "rank": rank[shown],
    }
    lines = np.repeat(np.array([ballot.line for ballot in ballots], int)[cast], size)
    notes = (Notice(Code.NUMBERED_PEOPLE),)
    return Table(source, tuple(columns), pd.DataFrame(columns, lines), program=program, notes=notes)
