"""Choose a table's rows, and read the columns that any layout may have."""

import numpy as np

from druthers.core import limits
from druthers.core.arrays import Flags, Floats
from druthers.core.errors import InputError
from druthers.core.wording import quoted, some
from druthers.data import qualifiers
from druthers.data.labels import heading, labels, value_key
from druthers.data.layouts.codes import NO, YES, decode
from druthers.data.layouts.common import Layout
from druthers.data.numbers import checked_numbers, is_count, read_numbers
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, index_labels, same_labels

_COVARIATE = 1e50  # the largest size; its square and its inverse's are then far from overflow


def where(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    for name, value in options.where.items():
        position = table.named(name, "--where COLUMN=VALUE")
        column, wanted = table.column(position), labels([value])[0]
        chosen = column.among([wanted])
        if not chosen.any():
            chosen = np.asarray(column.values.map(value_key) == value_key(wanted))[column.codes]
        if not chosen.any():
            chosen = table.unlabelled().column(position).among([wanted])
        if not chosen.any():
            raise InputError(
                f"{table.source}: no row has {quoted(wanted)} under {table.name(position)}; found "
                f"{some(index_labels(column)[0], 12)}. Give one of these in --where COLUMN=VALUE."
            )
        why = f"where {table.name(position)} is not {quoted(wanted)}"
        table = table.leave_out(~chosen, why, notes)
    return table


def without_void_rows(
    table: Table, layout: Layout, options: ReadOptions, notes: list[str]
) -> Table:
    """Rows that count for nothing go first, so that no fault in them can cause a refusal."""
    if layout.required:  # else the headings are items' names
        table = qualifiers.without_excluded(table, options, notes)
    has_others = table.has("tie") or table.has("chance")
    if "outcome" in table.roles and not has_others and "" not in options.outcomes:
        table = table.leave_out(table.column("outcome").empty(), "with no outcome", notes)
    if _has_plain_sides(layout):
        table = _without_self_comparisons(table, notes)
    for role in ("count", "weight"):
        if role in table.roles:
            zero = read_numbers(table, table.roles[role]) == 0
            table = table.leave_out(zero, f"with a {role} of 0", notes)
    return table


def _has_plain_sides(layout: Layout) -> bool:
    return "a" in layout.required and layout.arrange is None


def _without_self_comparisons(table: Table, notes: list[str]) -> Table:
    itself = same_labels(table.column("a"), table.column("b"))
    if itself.any():
        itself &= ~table.column("a").empty()
    return table.leave_out(itself, "comparing an item with itself", notes)


def one_criterion(table: Table, layout: Layout, notes: list[str]) -> Table:
    """Answers to different questions, such as "important" and "entertaining", do not add up."""
    if not table.has("criterion"):
        return table
    criteria, _ = index_labels(table.column("criterion").lowered())
    if len(criteria) < 2:
        return table
    name = heading(table.names[table.roles["criterion"]])
    remedy = f"Choose with --where {name}=VALUE, or use --by {name}."
    if layout.main_criterion is None or layout.main_criterion not in criteria:
        raise InputError(f"{table.source}: the rows judge {some(criteria, 12)}. {remedy}")
    others = ~table.column("criterion").lowered().among([layout.main_criterion])
    table = table.leave_out(
        others, f"on criteria other than {quoted(layout.main_criterion)}", notes
    )
    notes[-1] += f" {remedy}"
    return table


def with_users(table: Table) -> Table:
    return table.with_columns(user=table.optional("user").without_float_marks())


def usable(table: Table, layout: Layout, options: ReadOptions, notes: list[str]) -> Table:
    """The rows that say something, with the numbers `count`, `weight` and `covariates`."""
    if layout.pairs:
        table.require_filled("a", "b")
        if not _has_plain_sides(layout):
            table = _without_self_comparisons(table, notes)
    else:
        table.require_filled("item")
    table = table.with_numbers(covariates=covariates(table, options))
    _refuse_tiny_covariates(table, options)
    if layout.required:
        qualifiers.refuse_unread(table, layout, options)
    if table.has("count"):
        remedy = f"Give a whole number from 0 to {limits.COUNT:,}."
        counts = checked_numbers(table, "count", is_count, remedy) * table.numbers.get("count", 1)
        table.refuse(~is_count(counts), lambda _: f"the count is too large. {remedy}")
        table = table.with_numbers(count=counts)
    if table.has("weight"):
        weights = checked_numbers(table, "weight", _not_negative, "Give a number, 0 or more.")
        table = table.with_numbers(weight=weights)
    return table


def covariates(table: Table, options: ReadOptions) -> Floats:
    names = options.covariates
    limits.check(len(names), limits.COVARIATES, "covariates", table.source, "Name fewer.")
    values = np.empty((len(table), len(names)))
    for place, name in enumerate(names):
        position = table.named(name, "--covariate NAME")
        flags = _flags(table, position)
        if flags is not None:
            values[:, place] = flags
            continue
        remedy = "A covariate is a number in every row: 0 if it favours neither side."
        values[:, place] = checked_numbers(table, position, np.isfinite, remedy)
        remedy = f"Divide the column by a power of ten, so that none is past {_COVARIATE:.0e}."
        if (np.abs(values[:, place]) > _COVARIATE).any():
            checked_numbers(table, position, lambda given: np.abs(given) <= _COVARIATE, remedy)
    return values


def _flags(table: Table, position: int) -> Floats | None:
    """1 and 0, if the column holds only true and false, or yes and no."""
    if table.raw(position).dtype.kind in "fiub":
        return None
    column = table.column(position)
    if len(column.values) > 100:
        return None
    flags = decode(column, {**dict.fromkeys(YES, 1), **dict.fromkeys(NO, 0)})
    return None if np.isnan(flags).any() else flags


def _refuse_tiny_covariates(table: Table, options: ReadOptions) -> None:
    sizes = np.abs(table.numbers["covariates"]).max(axis=0, initial=0.0)
    for name, size in zip(options.covariates, sizes, strict=True):
        if 0.0 < size < 1.0 / _COVARIATE:
            raise table.header_error(
                f"the covariate {quoted(name)} is never larger than {size:.0e}, which is too small "
                "to compute with. Multiply the column by a power of ten."
            )


def filled(columns: list[Column]) -> Flags:
    return np.asarray(np.any([~column.empty() for column in columns], axis=0))


def _not_negative(numbers: Floats) -> Flags:
    return numbers >= 0
