"""One file for each arrangement of columns that holds answers."""

import re
from collections.abc import Collection, Sequence

from druthers.core.errors import InputError
from druthers.data.labels import heading
from druthers.data.layouts import (
    all_our_ideas,
    arena,
    bws_tools,
    chances,
    clicks,
    crowd_kit,
    evalica,
    hints,
    marks,
    no_more_marking,
    one_hot,
    pwcmp,
    qualtrics,
    rankings,
    ratings,
    rlhf,
    scores,
    tournesol,
    two_sides,
    wide,
    winner_loser,
)
from druthers.data.layouts.common import Layout
from druthers.data.layouts.wide import columns
from druthers.data.options import ReadOptions
from druthers.data.table import Table

#: Tried in order, so a layout goes before any whose columns are a part of its own.
PAIRS = (
    chances.LAYOUT,
    two_sides.LAYOUT,
    one_hot.LAYOUT,
    scores.LAYOUT,
    arena.LAYOUT,
    arena.ONE_HOT,
    evalica.LAYOUT,
    crowd_kit.LAYOUT,
    *pwcmp.LAYOUTS,
    tournesol.LAYOUT,
    all_our_ideas.LAYOUT,
    all_our_ideas.WITHOUT_SIDES,
    winner_loser.LAYOUT,
    no_more_marking.LAYOUT,
    *rlhf.LAYOUTS,
)
#: One table may hold several of these, and pairs too.
_SETS = (rankings.LAYOUT, marks.BEST_AND_WORST, marks.BEST_WORST, marks.CHOICES, ratings.LAYOUT)
_ALONE = (bws_tools.LAYOUT, qualtrics.LAYOUT)
_ROLES = (
    "Name the columns with --column ROLE=NAME. The roles are winner,loser; or a,b and one of "
    "outcome, a_score,b_score and a_won,b_won,tie; or item,rating; or question,item and one of "
    "rank, chosen and best_worst. "
    "user is optional. A conjoint study has question,alternative,chosen."
)


def recognise(headings: Collection[str], options: ReadOptions) -> list[Layout]:
    """The layouts whose columns are all there."""
    present = set(headings)
    pairs, sets, alone = (
        [layout for layout in group if layout.fits(present, options)]
        for group in (PAIRS, _SETS, _ALONE)
    )
    return pairs[:1] + sets or [clicks.LAYOUT] * clicks.is_all(present, options) or alone[:1]


def is_header(headings: Collection[str], options: ReadOptions) -> bool:
    return bool(recognise(headings, options)) or wide.is_header(headings)


def find(table: Table, options: ReadOptions) -> list[Layout]:
    """The layouts that the header names, or else a wide one that the cells show."""
    found = [] if options.design is not None else recognise(table.headings, options)
    if found and not _is_only_like_qualtrics(found[0], table, options):
        return found
    if layout := wide.find(qualtrics.responses(table), options):
        return [layout]
    if (
        found
        and "responseid" in table.headings
        and any(re.fullmatch(r"q[0-9.]+_[0-9]+", name) for name in table.headings)
    ):
        return found  # which then asks for its other header rows
    raise not_recognised(table, options)


def _is_only_like_qualtrics(layout: Layout, table: Table, options: ReadOptions) -> bool:
    """Any table may name its respondents as Qualtrics does, but has no more rows of headings."""
    return layout is qualtrics.LAYOUT and not qualtrics.is_export(layout.bind(table, options))


def has_named(headings: Sequence[str], role: str, name: str) -> bool:
    if heading(role) in (*columns.SEVERAL, "chosen", "buy", "anchor"):
        return bool(columns.named(headings, name))
    return heading(name) in headings


def check_named(table: Table, options: ReadOptions) -> None:
    for role, name in options.columns.items():
        if heading(name) in table.headings or not has_named(table.headings, role, name):
            table.named(name, "--column ROLE=NAME")


def not_recognised(table: Table, options: ReadOptions) -> InputError:
    """Names what is missing from the plainest layout that is near."""
    if "alternative" in (*table.headings, *options.columns) and "chosen" not in table.headings:
        remedy = "A conjoint study needs it, or rank. Name it with --column chosen=NAME."
        return table.missing_columns(["chosen"], remedy)
    plainest = (winner_loser.LAYOUT, two_sides.LAYOUT, one_hot.LAYOUT, scores.LAYOUT, *_SETS)
    if not (possible := [layout for layout in (*plainest, *PAIRS) if layout.takes(options)]):
        roles = ", ".join(options.columns)
        return InputError(f"No layout has all of the roles {roles}. Name those of one layout.")

    def nearness(layout: Layout) -> int:
        """One heading, such as score, does not make a table another program's export."""
        count = len(layout.required.keys() & layout.found(set(table.headings), options))
        return -1 if layout.is_export and count < 2 else count

    nearest = max(possible, key=nearness)
    rows = table.data_rows(table.readable())
    if not len(rows):
        hint = f"{_ROLES} There are no rows under this header."
    elif hint := hints.of_winners(rows, options):
        nearest = winner_loser.LAYOUT
    elif hint := hints.of_games(rows, options):
        nearest = two_sides.LAYOUT
    else:
        hint = _ROLES + wide.hint(rows, options)
        hint += f" {clicks.HINT}" * clicks.LAYOUT.fits(table.headings, options)
    found = nearest.found(set(table.headings), options)
    missing = [names[0] for role, names in nearest.required.items() if role not in found]
    return table.missing_columns(missing, hint)
