"""Read pairs, with or without their answers."""

from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from druthers.core.errors import InputError
from druthers.core.wording import quoted
from druthers.data import layouts, selecting
from druthers.data.formats import Source, load
from druthers.data.layouts.common import Layout
from druthers.data.options import DEFAULTS, ReadOptions
from druthers.data.table import Table

_COLUMNS = ("user", "a", "b")
_OUTCOMES = ("outcome", "a_won", "b_won", "a_score", "b_score")


def read_pairs(source: Source, options: ReadOptions = DEFAULTS) -> pd.DataFrame:
    """`user,a,b` as text, in the source's order and indexed by row number. No user is "".

    A column of floats follows for each covariate, under its name in `options`.
    In a list of winners and losers, `a` is the winner.
    """
    if options.design is not None:
        raise InputError("A design goes with answers, not with pairs. Leave it out.")
    table = load(source, "pairs", lambda names: is_header(names, options), options)
    layouts.check_named(table, options)
    return pairs_in(asked_rows(table, options)[0], options)


def is_header(headings: Collection[str], options: ReadOptions) -> bool:
    return _recognise(headings, options) is not None


def asked_rows(table: Table, options: ReadOptions) -> tuple[Table, Layout]:
    layout = _recognise(table.headings, options)
    if layout is None:
        remedy = "Name the columns user,a,b, or use --column ROLE=NAME; user may be left out."
        remedy += " For sets, name them user,question,item."
        raise table.missing_columns(["a", "b"], remedy)
    table = layout.bind(table, options)
    table = selecting.where(table.data_rows(table.roles.values()), options, [])
    table = selecting.with_users(layout.arrange(table, options, []) if layout.arrange else table)
    table.require_filled("a", "b")
    return table, layout


def pairs_in(table: Table, options: ReadOptions) -> pd.DataFrame:
    """After `asked_rows`."""
    if clash := set(options.covariates) & set(_COLUMNS):
        raise InputError(f"A covariate cannot be named {quoted(min(clash))}. Rename that column.")
    texts = {role: table.column(role).texts() for role in _COLUMNS}
    numbers = dict(zip(options.covariates, selecting.covariates(table, options).T, strict=True))
    return pd.DataFrame({**texts, **numbers}, index=pd.Index(table.rows, name="row"))


def _recognise(headings: Collection[str], options: ReadOptions) -> Layout | None:
    present = set(headings)
    return next((layout for layout in _LAYOUTS if layout.fits(present, options)), None)


def _unanswered(layout: Layout) -> Layout:
    required = {role: names for role, names in layout.required.items() if role not in _OUTCOMES}
    return replace(layout, required=required, optional=layout.roles)


_LAYOUTS = (*layouts.PAIRS, *map(_unanswered, layouts.PAIRS))
