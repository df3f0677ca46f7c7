"""A leaderboard's sheets: its contexts, its judges and its past."""

from collections.abc import Callable, Iterator

import pandas as pd

from druthers.api.rank import rank
from druthers.report.excel import Sheet
from druthers.report.headings import INTERVALS, MEANINGS, block_of, with_ends
from druthers.report.standings import BoardFindings

_MOST_ROWS, _MOST_BOARDS = 50_000, 200  # of one sheet, which then takes seconds
_BOARD = ["item", "rank", *with_ends("elo", "score"), "rank_low", "rank_high", "answers"]
_NOTES = [MEANINGS["elo"], MEANINGS["score"], INTERVALS]
_AGREEMENT = (
    "Agreement: the share of pairs of items that it orders as {} does. Sharpness: above 1, the "
    "better item wins more often there. Figures are empty where the answers are too few."
)


def makers(found: BoardFindings) -> dict[str, Callable[[BoardFindings], Iterator[Sheet]]]:
    """Those for the columns that the model has."""
    every = [
        ("Boards by group", _parts, bool(found.record.groups)),
        ("Contexts", _contexts, bool(found.boards.contexts)),
        ("Judges", _judges, bool(found.explain.default_reference)),
        ("History", _history, found.boards.time is not None),
    ]
    return {name: make for name, make, is_wanted in every if is_wanted}


def _largest(names: list[str], items: int, command: str) -> tuple[list[str], list[str]]:
    """As many as a sheet holds; and a note, if that is not all."""
    kept = names[: max(1, min(_MOST_BOARDS, _MOST_ROWS // items))]
    note = f"These are the {len(kept):,} largest. druthers rank MODEL {command} gives all."
    return kept, [note] * (len(kept) < len(names))


def _stacked(name: str, boards: dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(boards, names=[name]).reset_index(name)[[name, *_BOARD]]


def _parts(found: BoardFindings) -> Iterator[Sheet]:
    names, notes = _largest(found.large_parts, len(found.ranking), "--by COLUMN")
    if boards := {name: rank(found.record.groups[name], scale="elo") for name in names}:
        what = f"For each {found.record.by}, fitted on its own answers."
        yield Sheet("Boards by group", what, [block_of(_stacked("group", boards))], notes + _NOTES)


def _contexts(found: BoardFindings) -> Iterator[Sheet]:
    names, notes = _largest(list(found.contexts["context"]), len(found.ranking), "--all-contexts")
    boards = {name: found.board(name, "elo") for name in names}
    table = found.contexts.head(len(names))[
        ["context", "answers", *with_ends("agreement", "sharpness")]
    ]
    highest, chances = zip(*(found.leader(*own) for own in boards.items()), strict=True)
    block = block_of(table.assign(highest=highest, p_best=chances))
    meanings = [_AGREEMENT.format("the overall board"), "Highest: of the items with answers there."]
    yield Sheet("Contexts", "Each context, largest first.", [block], [*notes, *meanings, INTERVALS])
    notes += ["A board borrows from the others; for an item with no answers there, wholly."]
    block = block_of(_stacked("context", boards))
    yield Sheet("Boards by context", "Each context's active items.", [block], notes + _NOTES)
    table = found.differences.query("credible").head(_MOST_ROWS)
    figures = table[with_ends("difference")] * found.boards.unit("elo")
    block = block_of(table[["context", "item", "answers"]].join(figures))
    what = f"Credible differences between a context and overall: {len(table):,}."
    yield Sheet("Differences", what, [block], [INTERVALS])


def _judges(found: BoardFindings) -> Iterator[Sheet]:
    names = ["judge", "answers", *with_ends("agreement", "sharpness", "side"), "worth"]
    block = block_of(found.judges[[*names, "worth_each", "favours", "disfavours"]])
    worth = "Worth: how many of the reference's votes would tell as much of its board."
    notes = [_AGREEMENT.format("the reference"), worth, INTERVALS]
    yield Sheet("Judges", f"Each judge beside the reference, {found.reference}.", [block], notes)


def _history(found: BoardFindings) -> Iterator[Sheet]:
    what = f"Clear rises and falls, from an item's lowest or highest point: {len(found.swings)}."
    yield Sheet("Changes", what, [block_of(found.swings)], [INTERVALS])
    table = found.histories.table(found.every_item["item"])
    notes = [MEANINGS["elo"], "Each point draws on the answers before and after it.", INTERVALS]
    if len(table) > _MOST_ROWS:
        table = table[table["item"].isin(table["item"].head(_MOST_ROWS))]
        notes += ["These are the best items. druthers explain MODEL history gives any other."]
    yield Sheet("History", "Each item's Elo over time.", [block_of(table)], notes)
