"""A model's chances for the pairs or sets of a file, and its score on the answers of a file."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.analysis.evaluation.choices import LARGEST_SET, first_choice_chances
from druthers.analysis.evaluation.implied import with_teams_as_items
from druthers.analysis.evaluation.metrics import Evaluation, score_pairs
from druthers.core.answers import Pairs, Sets
from druthers.core.arrays import Floats, Integers, starts
from druthers.core.errors import InputError
from druthers.core.notices import Code, excluding, warn
from druthers.core.posterior import NEW_PERSON, Posterior
from druthers.core.profiles import Profiles
from druthers.core.situations import Circumstance
from druthers.core.teams import duels
from druthers.core.wording import counted, name_of, quoted, some, suggestion
from druthers.data import (
    ReadOptions,
    Source,
    answers,
    conjoint,
    formats,
    layouts,
    pairs,
    selecting,
    sets,
    situations,
    spellings,
    teams,
)
from druthers.data.clicked import without_known_clicks
from druthers.data.labels import find_people, heading, spelling_keys, unknown_item
from druthers.data.later_files import known_places, reopened
from druthers.data.layouts import rankings
from druthers.data.layouts.common import Layout
from druthers.data.options import ReadKeywords
from druthers.data.table import Table
from druthers.storage.record import Record


def predict(
    record: Record, source: Source, side_bias: bool, new_items: bool, given: ReadKeywords
) -> pd.DataFrame:
    with reopened(source, "pairs", _options(record, new_items), given) as (opened, options):

        def is_header(headings: Collection[str]) -> bool:
            return any(own.is_header(headings, options) for own in (pairs, sets, answers))

        what = "pairs" if options.known is None else "sets"
        asked = _asked(formats.load(opened, what, is_header, options), options)
        if not isinstance(asked, sets.AskedSets):
            result = _of_pairs(record, *asked, options, side_bias, new_items)
        elif side_bias:
            raise InputError("Only pairs have sides. Leave out side_bias (--side-bias).")
        else:
            result = _of_sets(record, asked, options, new_items)
    if not isinstance(source, pd.DataFrame):
        return result.reset_index(drop=True)
    # So that `pairs["p"] = result["p_a"]` lines up. A name could clash with a column's.
    index = source.index.take(result.index.to_numpy() - 1)
    return result.set_axis(index.set_names([None] * index.nlevels))


def _asked(table: Table, options: ReadOptions) -> sets.AskedSets | tuple[Table, Layout]:
    """Sets; or else the rows of pairs, and their layout."""
    layouts.check_named(table, options)
    if options.design is None and pairs.is_header(table.headings, options):
        return pairs.asked_rows(table, options)
    if options.known is not None:
        return sets.profiles_in(table, options.known, options)
    if sets.is_header(table.headings, options):
        return sets.items_in(table, options)
    if options.design is None and not answers.is_header(table.headings, options):
        try:  # only the cells tell some layouts
            layouts.find(table, options)
        except InputError:
            return pairs.asked_rows(table, options)
    part = answers.rows_read(table, options, None, [])[0]
    return (part.table, part.layout) if part.layout.pairs else sets.items_of(part)


def _options(record: Record, new_items: bool) -> ReadOptions:
    if new_items and record.answers.profiles is not None:
        raise InputError(
            "A conjoint model scores any profile of its levels. Leave out new_items (--new-items)."
        )
    return replace(record.later(), is_query=True)


def _items(record: Record, asked: pd.Index, new_items: bool, name: str) -> pd.Index:
    """The model's, followed by any newcomers that are allowed."""
    known = record.answers.items
    if not (new_items or record.embeddings) or not len(new := asked.unique().difference(known)):
        return known
    if not new_items:
        raise InputError(
            f"{name}: the model has no item {some(new)}.{suggestion(new[0], known)} To score a new "
            f"item from its {record.embeddings[0].embedder.kind}, give its row with "
            "--item-features (item_features=). If you have none, add --new-items (new_items=True)."
        )
    warn(
        f"{name} has {counted(len(new), 'new item')}, of which the model knows nothing: "
        f"{some(new)}.{suggestion(new[0], known)}"
    )
    return known.append(new)


def _people(record: Record, asked: pd.Index, options: ReadOptions, name: str) -> Integers:
    """An unknown user is someone new."""
    known = record.answers.users
    if options.labels == "tidy":
        places, distinct = asked.factorize()
        asked = spellings.as_known(pd.Index(distinct), known)[places]
    found = find_people(known, asked)
    if options.labels != "exact":
        remedy = "Spell it so. If it is a new person, use --labels exact (in Python, labels=)."
        _refuse_slips(known, asked[found == NEW_PERSON], f"{name}: the user", remedy)
    return found


def _situation(
    record: Record, given: tuple[Circumstance, ...], situation: Floats, name: str
) -> Floats:
    """In the model's columns and levels. An unknown context is a new one."""
    known = record.answers.circumstances
    contexts = {heading(column.name): column.levels for column in known if column.role == "context"}
    for column in (column for column in given if heading(column.name) in contexts):
        levels = contexts[heading(column.name)]
        remedy = "Spell it so, or give a new context a name of its own."
        _refuse_slips(levels, column.levels.difference(levels), f"{name}: the context", remedy)
    return situations.matched(known, given, situation, name)


def _situated(
    record: Record, table: Table, layout: Layout, options: ReadOptions, name: str
) -> tuple[Table, tuple[Circumstance, ...], Floats]:
    """The table, the circumstances that it has, and each row's `_situation`."""
    notes: list[str] = []
    table, columns, _ = situations.bound(table, layout, options, notes)
    given, (situation,) = situations.indexed([table], columns)
    situation = _situation(record, given, situation, name)
    warn(*notes, *situations.warnings_about_query(record.answers.circumstances, given, name))
    return table, given, situation


def _refuse_slips(known: pd.Index, unknown: pd.Index, opening: str, remedy: str) -> None:
    """A label that is a known one but for its case, spacing or leading zeros is probably that."""
    if not len(unknown := unknown[unknown != ""].unique()):
        return
    keys, wanted = (
        spelling_keys(labels).str.replace(r"^0+([0-9]+)$", r"\1", regex=True)
        for labels in (known, unknown)
    )
    if keys.is_unique and (is_slip := wanted.isin(keys)).any():  # else such differences matter
        meant = known[keys == wanted[is_slip][0]][0]
        raise InputError(
            f"{opening} {quoted(unknown[is_slip][0])} is unknown, but the model has "
            f"{quoted(meant)}. {remedy}"
        )


def _of_pairs(
    record: Record,
    table: Table,
    layout: Layout,
    options: ReadOptions,
    side_bias: bool,
    new_items: bool,
) -> pd.DataFrame:
    asked, name = pairs.pairs_in(table, options), table.source
    items = _items(record, pd.Index(pd.concat([asked["a"], asked["b"]])), new_items, name)
    a, b = known_places(asked, items, name, may_be_new=record.answers.profiles is None)
    table, given, situation = _situated(record, table, layout, options, name)
    users = _people(record, pd.Index(asked["user"]), options, name)
    covariates = _in_order(record, asked.iloc[:, 3:])
    shown = Pairs.of(users, a, b, sided=side_bias, covariates=covariates, situation=situation)
    p_a, p_tie, p_b = record.fit.posterior.chances(shown)
    result = asked.iloc[:, :3].copy()
    for column, cells in situations.as_given(table, given).items():
        result[column] = cells
    return result.assign(p_a=p_a, p_tie=p_tie, p_b=p_b)


def _of_sets(
    record: Record, asked: sets.AskedSets, options: ReadOptions, new_items: bool
) -> pd.DataFrame:
    table, known = asked.table, record.answers
    _, first, question = np.unique(table.numbers["question"], True, True)
    has_teams = table.has("team") and options.has_teams is not False
    if options.has_teams and not has_teams:
        warn(
            f"{table.source} has no column 'team', so each item competes alone. "
            "If another column has the teams, use --column team=NAME."
        )
    team = teams.numbered(table, question) if has_teams else np.arange(len(table))
    table.refuse(
        np.bincount(question[np.unique(team, return_index=True)[1]])[question] > LARGEST_SET,
        lambda _: (
            f"a question has more than the limit of {LARGEST_SET} rows. Give each set its own "
            "value, in a column named question."
        ),
    )
    if known.profiles is None or asked.profiles is None:
        names = table.column("item").texts()
        posterior = record.fit.posterior
        item = _items(record, names, new_items, table.source).get_indexer(names)
        table.refuse(item < 0, lambda row: str(unknown_item(known.items, names[row], "", True)))
    else:
        profiles, item = conjoint.distinct(asked.profiles)
        posterior = _about(record.fit.posterior, known.profiles, profiles, table.source)
    users = _people(record, table.column("user").take(first).texts(), options, table.source)
    table, _, situation = _situated(record, table, rankings.LAYOUT, options, table.source)
    situations.settled(table, situation, question, known.circumstances)
    covariates = pd.DataFrame(
        selecting.covariates(table, options), columns=list(options.covariates)
    )
    order = np.lexsort((item, team, question))
    teammate = np.diff(team[order], prepend=-1) == 0
    table.refuse(
        (teammate & (np.diff(item[order], prepend=-1) == 0))[np.argsort(order)],
        lambda _: "an item is in one team twice. Remove one of the rows.",
    )
    shown = Sets(
        users,
        starts(np.bincount(question)),
        item[order],
        np.zeros(len(order), np.int32),
        situation=situation[order],
        covariates=_in_order(record, covariates)[order],
        teammate=teammate[: len(order) * has_teams],
    )
    of_rows = (np.cumsum(~teammate) - 1)[np.argsort(order)]
    chances = _chances(*with_teams_as_items(posterior, shown), shown.teammate.size > 0)
    size = len(asked.written)  # a row that was not on offer has no chance
    return asked.written.assign(
        **{name: np.bincount(asked.places, own[of_rows], size) for name, own in chances.items()}
    )


def _chances(posterior: Posterior, shown: Sets, are_teams: bool) -> dict[str, Floats]:
    """For each alternative. A game of two teams is a pair, which can be a tie."""
    sizes, (p, p_tie) = np.diff(shown.start), np.zeros((2, len(shown.item)))
    is_game = (sizes == 2) & are_teams
    p[~is_game.repeat(sizes)] = first_choice_chances(posterior, shown.take(~is_game))
    if is_game.any():
        columns = {name: getattr(shown, name)[:0] for name in ("covariates", "situation")}
        games = duels(shown, is_game, Pairs.of([], [], [], **columns), True)
        first = shown.start[:-1][is_game]
        p[first], tie, p[first + 1] = posterior.chances(games)
        p_tie[first] = p_tie[first + 1] = tie
    has_draws = are_teams and posterior.likelihood.thresholds.size
    return {"p": p, "p_tie": p_tie} if has_draws else {"p": p}


def _about(posterior: Posterior, tested: Profiles, profiles: Profiles, name: str) -> Posterior:
    if profiles.is_none.any() and not tested.is_none.any():
        raise InputError(
            f'{name} offers "none of these", which the study did not, so the model cannot tell '
            "its worth. Remove those rows."
        )
    _mention_untested(tested, profiles, name)
    return posterior.about(profiles)


def _mention_untested(tested: Profiles, profiles: Profiles, name: str) -> None:
    low, high = np.fmin.reduce(tested.values), np.fmax.reduce(tested.values)
    is_beyond = ((profiles.values < low) | (profiles.values > high)).any(axis=0)
    numbers = zip(tested.attributes, is_beyond, strict=True)
    if names := [each.name for each, beyond in numbers if beyond and each.is_number]:
        warn(f"{name} goes beyond the tested range of {some(names)}, so the trend was continued.")
    was_blank, is_blank = (np.isnan(own.values[~own.is_none]).any(0) for own in (tested, profiles))
    if names := [tested.attributes[at].name for at in np.flatnonzero(is_blank & ~was_blank)]:
        warn(f"{name} has empty cells under {some(names)}, which count as the average level.")


def evaluate(record: Record, source: Source, new_items: bool, given: ReadKeywords) -> Evaluation:
    with reopened(source, "answers", _options(record, new_items), given) as (opened, options):
        reading = answers.read_answers(opened, options)
    held_out, name, posterior = reading.answers, name_of(source, "answers"), record.fit.posterior
    if reading.has_numbered_people:  # its first row is not the fit's first
        users = np.full(len(held_out.users), NEW_PERSON)
    else:
        users = _people(record, held_out.users, options, name)
    if held_out.profiles is None or record.answers.profiles is None:
        items = _items(record, held_out.items, new_items, name).get_indexer(held_out.items)
        for label in held_out.items[items < 0]:
            may_be_new = record.answers.profiles is None
            raise unknown_item(record.answers.items, label, f"{name}: ", may_be_new)
    else:
        items = np.arange(len(held_out.items))
        posterior = _about(posterior, record.answers.profiles, held_out.profiles, name)
    asked = held_out.pairs.renumbered(users, items)
    shown = (reading.as_shown or held_out.sets).renumbered(users, items)
    shown = without_known_clicks(shown, record.answers)
    covariates = _in_order(record, pd.DataFrame(asked.covariates, None, held_out.covariate_names))
    known, columns = record.answers.circumstances, held_out.circumstances
    situation = _situation(record, columns, asked.situation, name)
    asked = replace(asked, covariates=covariates, situation=situation)
    if len(shown):
        of_sets = shown.situation.reshape(len(shown.item), len(columns))
        covariates = shown.covariates.reshape(len(shown.item), len(held_out.covariate_names))
        covariates = _in_order(record, pd.DataFrame(covariates, None, held_out.covariate_names))
        shown = replace(
            shown, situation=_situation(record, columns, of_sets, name), covariates=covariates
        )
    evaluation = score_pairs(posterior, asked, shown)

    warnings = [*reading.notes, *excluding(Code.ISLANDS, reading.warnings)]
    warnings += [
        f"{name} has no column {covariate!r}, so that covariate was taken as 0."
        for covariate in record.answers.covariate_names
        if covariate not in held_out.covariate_names
    ]
    warnings += situations.warnings_about_query(known, columns, name)
    if evaluation.ties_left_out:
        ties = counted(evaluation.ties_left_out, "tie")
        warnings.append(f"Left out {ties}, since the model was fitted without any.")
    warn(*warnings)
    return evaluation


def _in_order(record: Record, covariates: pd.DataFrame) -> Floats:
    """A column for each of the model's covariates; 0 for one that is not given."""
    names = list(record.answers.covariate_names)
    return covariates.reindex(columns=names, fill_value=0.0).to_numpy(np.float64)
