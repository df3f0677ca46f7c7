"""What every layout of a conjoint study is turned into: a row for each profile that was shown."""

import re
import shlex
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.notices import Code, Notice
from druthers.core.wording import quoted, some
from druthers.data.labels import heading, value_key
from druthers.data.layouts import codes, common
from druthers.data.layouts.common import Roles
from druthers.data.layouts.wide.columns import PERSON
from druthers.data.options import ReadOptions
from druthers.data.table import Column, Table, combinations, index_labels


def _numbered(*nouns: str) -> tuple[str, ...]:
    return tuple(noun + end for noun in nouns for end in ("", "id", "no", "num", "number"))


#: As `squeezed` gives them.
USER = (
    *dict.fromkeys(re.sub("[ _]", "", name) for name in PERSON if name != "id"),
    *_numbered("resp", "individual", "customer", "consumer", "household"),
    *("pid", "uid", "id"),
)
QUESTION = (
    *_numbered("question", "task", "set", "choiceset", "choicetask", "choicesituation"),
    *_numbered("situation", "scenario", "trial", "screen", "contest", "obs", "ques", "q"),
    *("chid", "choiceid", "qes", "round"),
)
ALTERNATIVE = _numbered("alternative", "alt", "concept", "option", "profile")
VERSION = (*_numbered("version", "block"), "questionset", "verscbconjoint", "survey")
CHOSEN = ("chosen", "choice", "selected", "choose", "chose", "picked", "ischosen", "response")
#: The roles that hold an answer. The first that a table has is read.
ANSWERS: Roles = {
    "chosen": (*CHOSEN, "answer", "selection", "y"),
    "best": ("best", "most"),
    "best_worst": ("bestworst", "mark"),
    "rank": ("rank", "ranking"),
    "rating": ("rating",),
}
_BUY = (
    *("buy", "wouldbuy", "purchase", "wouldpurchase", "dualresponse", "dual"),
    *(f"wouldyoubuy{it}{mark}" for it in ("", "it", "this") for mark in ("", "?")),
)
_NONE = (
    *("none", "noneofthese", "noneofthem", "noneoftheabove", "noneoption", "neither"),
    *("nochoice", "nopurchase", "nobuy", "optout", "isnone", "ascnone", "noneasc"),
)
COMMON: Roles = {
    "user": USER,
    "question": QUESTION,
    "weight": ("weight", "surveyweight", "sampleweight", "respondentweight", "wgt"),
    "count": ("count",),
    "worst": ("worst", "least"),
    "buy": _BUY,
    "none": _NONE,
}
#: A yes or no under these may also describe a product, and people do choose those with a no.
PERHAPS_AVAILABLE = ("available", "available?", "availability", "shown", "displayed")
AVAILABLE = (
    *("av", "avl", "avail", "isavail", "isavailable", "offered", "isoffered", "inchoiceset"),
    *PERHAPS_AVAILABLE,
)
#: What programs write in an empty cell.
MISSING = ("", "na", "#n/a", "<na>", "nan", "null")
#: What people write there, though a study may as well show it as a level.
NOT_APPLICABLE = "n/a"
ABSENT = (*MISSING, NOT_APPLICABLE)
#: What people, SPSS and Stata write where there is no amount.
DASHES = ("-", "\u2013", ".")
ZEROS = ("0", "0.0", "0,0")
#: Something in fewer of a column's cells than this is a slip, and no pattern.
RARE = 0.02
_PLACES = {"left": 1, "right": 2, "first": 1, "second": 2, "third": 3, "fourth": 4, "fifth": 5}


@dataclass(frozen=True)
class Shown:
    table: Table  # with `user`, `question`, `alternative` and the answer
    #: As many rows, of the table that describes them. Its `derived` columns may be attributes.
    cells: Table
    layout: str
    adds_none: bool = False  # "none of these" was on offer, though the file has no row for it
    #: Sawtooth numbers "none of these" after the concepts, and "would buy" and "would not" 1 and 2.
    is_sawtooth: bool = False

    def take(self, chosen: Flags | Integers) -> Self:
        return replace(self, table=self.table.take(chosen), cells=self.cells.take(chosen))

    def leave_out(self, rows: Flags, why: str, notes: list[str]) -> Self:
        table = self.table.leave_out(rows, why, notes)
        return replace(self, table=table, cells=self.cells.take(~rows))

    def with_numbers(self, **numbers: np.ndarray) -> Self:
        return replace(self, table=self.table.with_numbers(**numbers))


@dataclass(frozen=True)
class Study:
    """A table that was recognised. `unfold` is given its chosen rows, and appends to the notes."""

    table: Table  # with a role for each column that is not an attribute
    unfold: Callable[[Table, list[str]], Shown]


def squeezed(name: str) -> str:
    return common.squeezed(name.casefold())


def outcome_options(meanings: Mapping[str, str]) -> str:
    """As they would be typed."""
    return " ".join(f"--outcome {shlex.quote('='.join(each))}" for each in meanings.items())


def bound(table: Table, roles: Roles, options: ReadOptions) -> Table:
    """With the roles that its columns play. One that was named as an attribute plays none."""
    named = {heading(role): name for role, name in options.columns.items()}
    taken = {*map(heading, (*named.values(), *options.of_attributes()))}
    if options.known is not None:
        taken |= {heading(each.name) for each in options.known.attributes} - {"alternative"}
    free = {squeezed(name): name for name in table.headings if name not in taken}
    found = {}
    for role, usual in roles.items():
        if role in named and heading(named[role]) in table.headings:
            found[role] = table.position(heading(named[role]))
        elif role not in named and (name := next((n for n in usual if n in free), None)):
            found[role] = table.position(free.pop(name))
    return replace(table, roles=found)


def with_one_answer(table: Table, options: ReadOptions) -> Table:
    """Beside a choice, a column such as `rating` describes the product."""
    named = {*map(heading, options.columns)}
    present = [role for role in ANSWERS if table.has(role)]
    kept = {*([role for role in present if role in named] or present)[:1]}
    kept |= {"worst"} if kept & {"best", "chosen"} else set()
    idle = {*ANSWERS, "worst"} - kept
    return replace(table, roles={role: at for role, at in table.roles.items() if role not in idle})


def column_at(table: Table, position: int) -> Column:
    """As `Table.column`, but quick for a frame's fractions, of which there may be millions."""
    if not pd.api.types.is_float_dtype(table.cells.dtypes.iloc[position]):
        return table.column(position)
    places, distinct = pd.factorize(table.raw(position))
    texts = pa.array(np.asarray(distinct) + 0.0).cast(pa.string()).to_pandas()
    return Column(places.astype(np.int32), pd.Index(texts, dtype=str).insert(len(texts), ""))


def other_columns(table: Table) -> dict[str, Column]:
    """Those with a name and no role."""
    free = [at for at, name in enumerate(table.names) if name and at not in table.roles.values()]
    return {table.names[at]: column_at(table, table.position(table.headings[at])) for at in free}


def using(table: Table, roles: Mapping[str, int], positions: Collection[int]) -> Table:
    """With these roles, and with these other columns counted as used."""
    return replace(table, roles={**roles, **{f"column {at}": at for at in positions}})


def mention_unused(table: Table, notes: list[str]) -> None:
    used = set(table.roles.values())
    if unused := [name for at, name in enumerate(table.names) if name and at not in used]:
        notes.append(Notice(Code.UNUSED_COLUMNS, names=some(unused)))


def interleaved(table: Table, positions: Sequence[int | None]) -> Column:
    """These cells of the first row, then of the second. None stands for an empty one."""
    own = (table.optional("") if at is None else column_at(table, at) for at in positions)
    texts, places = index_labels(*own)
    return Column(np.column_stack(places).ravel(), texts)


def describing(table: Table, columns: Mapping[str, Column]) -> Table:
    """For `Shown.cells`."""
    return replace(table, roles={}, derived=dict(columns), numbers={})


def questions_of(table: Table) -> Integers:
    """A number for each row's question, in order of appearance."""
    return combinations(table.optional("user"), table.optional("question"))[0]


def _trimmed(column: Column) -> Column:
    """A few rows of a column need no work on its million other values."""
    if len(column.codes) >= len(column.values):
        return column
    return Column(np.arange(len(column.codes)), column.texts())


def among(column: Column, texts: Collection[str]) -> Flags:
    column = _trimmed(column)
    return np.asarray(column.values.str.lower().isin(texts))[column.codes]


def says_none(column: Column) -> Flags:
    column = _trimmed(column)
    texts = column.values.str.lower().str.replace(r"[\s_.!-]", "", regex=True)
    found = texts.isin(_NONE) | texts.str.match("noneof|none:|neitherof|iwould(?:not|n.t)")
    return np.asarray(found)[column.codes]


def undescribed(columns: Sequence[Column], size: int, fillers: Collection[str] = ()) -> Flags:
    """The rows with no attributes. N/A, dashes and `fillers` are empty unless others show them."""
    fillers = (NOT_APPLICABLE, *DASHES, *fillers)
    empty, filled_in = np.full((2, size), bool(columns))
    for column in columns:
        if filled_in.any():
            rest = column.take(filled_in)
            is_empty = among(rest, MISSING) | says_none(rest)
            empty[filled_in] &= is_empty
            filled_in[filled_in] = is_empty | among(rest, fillers)
    if (filled_in & ~empty).any():
        is_level = any(among(column.take(~filled_in), fillers).any() for column in columns)
        return np.asarray(empty if is_level else filled_in)
    return np.asarray(empty)


def place_of(text: str) -> float:
    """From 1, if the text is only a position, as "2", "B" and "Option 2" are; else NaN."""
    key = value_key(text)
    if found := re.fullmatch(r"(?:[^\W\d]+[\s_.#-]*)?([0-9]{1,9})", key):
        return float(found[1])
    found = re.fullmatch(r"(?:[^\W\d]+[\s_.-]+|alt|option)?([a-z])", key)
    return ord(found[1]) - ord("a") + 1.0 if found else _PLACES.get(key, np.nan)


def places_in(column: Column) -> Floats:
    return np.array(list(map(place_of, column.values.tolist())), np.float64)[column.codes]


def names_places(
    column: Column, most: int, names: Collection[str] = (), share: float = 1.0
) -> bool:
    """Whether this share of the answers is a place up to `most`, in `names`, a tie or none."""
    column = column.take(~among(column, (*ABSENT, "-99")))
    if not 0 < column.used().sum() <= 10 * most:
        return False
    places = places_in(column)
    is_named = codes.among(column, [*map(value_key, names), *codes.TIE_WORDS])
    fits = ((places >= 1) & (places <= most)) | says_none(column) | is_named
    return bool(fits.mean() >= share)


def varies(values: np.ndarray, group: Integers) -> Flags:
    """For each group, whether its rows have different values."""
    size = int(group.max(initial=-1)) + 1
    one = np.zeros(size, values.dtype)
    one[group] = values
    return np.bincount(group, values != one[group], size) > 0


def distinct_codes(column: Column) -> Integers:
    """Equal only where the cells are."""
    return np.asarray(pd.factorize(column.values)[0].astype(np.int32)[column.codes])


def refuse_repeated_names(table: Table, question: Integers) -> None:
    """Numbers of questions that start again in each block would else run two together."""
    if not table.has("alternative"):
        return
    alternative = table.column("alternative")
    key = question * len(alternative.values) + distinct_codes(alternative)
    repeats = ~alternative.empty() & pd.Index(key).duplicated()
    table.refuse(
        repeats,
        lambda row: (
            f"the alternative {quoted(alternative[row])} is in one question twice. Remove the "
            "row, or give each person and each of their questions its own value, in columns "
            "named with --column user=NAME and --column question=NAME."
        ),
    )
