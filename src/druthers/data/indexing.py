"""From rows that a layout has read to indexed answers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import CLICKS, Anchoring, Answers, Pairs, Sets
from druthers.core.arrays import Flags, Floats, Integers, starts
from druthers.core.profiles import Profiles
from druthers.core.wording import counted_rows, quoted
from druthers.data import situations, teams
from druthers.data.clicked import with_passed_over
from druthers.data.layouts import clicks, ratings
from druthers.data.layouts.common import Layout
from druthers.data.options import ReadOptions
from druthers.data.rated import scale_of, with_idle_ratings_apart
from druthers.data.table import Table, combinations, index_labels

_BLOCK = 2**16
# If this share of the questions list their best at one end, the rows are not as they were shown.
_SORTED = 0.9


@dataclass(frozen=True)
class Part:
    """The rows that are in one layout."""

    layout: Layout
    table: Table
    offers_tie: bool = False
    profiles: Profiles | None = None  # of a conjoint study; see `conjoint.read`
    adds_none: bool = False  # as in `ReadOptions`
    warnings: tuple[str, ...] = ()
    circumstances: situations.Circumstances = ()  # with no levels yet
    dates: str | None = None  # the order in which days and months were read
    direct: Table | None = None  # anchoring answers: `user`, `item` and the numbers `above`


def index(parts: Sequence[Part], options: ReadOptions, notes: list[str]) -> Answers:
    """At most one part holds pairs, and it comes first. Weights are left as they were given."""
    of_sets = sum(len(part.table) for part in parts if not part.layout.pairs)
    limits.check_set_rows(of_sets, parts[0].table.source, "rows of sets or ratings")
    covariate_names = tuple(options.covariates)
    circumstances, situated = situations.indexed([p.table for p in parts], parts[0].circumstances)
    parts = [
        replace(part, table=part.table.with_numbers(situation=own), circumstances=circumstances)
        for part, own in zip(parts, situated, strict=True)
    ]
    del situated
    tables = [
        part.table if part.layout.pairs else _questions(part, options, notes) for part in parts
    ]
    roles = [("a", "b") if part.layout.pairs else ("item",) for part in parts]
    shown = [table.column(role) for table, own in zip(tables, roles, strict=True) for role in own]
    direct = [part.direct for part in parts if part.direct is not None]
    if not options.adds_levels:  # in an update, their sets may have come earlier
        direct = _of_those_who_chose(direct, tables, notes)
    items, item = index_labels(*shown, *(table.column("item") for table in direct))
    del item[len(shown) :]
    remedy = "Check that the columns of items hold items, or use a part of the data."
    limits.check(len(items), limits.ITEMS, "items", tables[0].source, remedy)
    users, user = index_labels(*(table.column("user") for table in (*tables, *direct)))
    del user[len(tables) :]
    weight = _weights(tables, user, users)

    pairs = Pairs.of([], [], [], covariates=np.empty((0, len(covariate_names))))
    pairs = replace(pairs, situation=np.empty((0, len(circumstances))))
    if parts[0].layout.pairs:
        pairs = _pairs(parts[0], user[0], item[0], item[1])
        tables, user, item = tables[1:], user[1:], item[2:]
    sets = Sets.joined(list(map(_sets, tables, user, item))) if tables else None
    answers = with_idle_ratings_apart(
        Answers.of(users, items, pairs, sets, weight, covariate_names)
    )
    anchoring = Anchoring.joined([answers.anchoring, *(_direct(own, answers) for own in direct)])
    answers = replace(answers, circumstances=circumstances, anchoring=anchoring)
    return answers if options.adds_levels else with_passed_over(answers)


def _of_those_who_chose(
    direct: Sequence[Table], tables: Sequence[Table], notes: list[str]
) -> list[Table]:
    users = index_labels(*(table.column("user") for table in tables))[0] if direct else ()
    why = "with anchoring answers from people who answered no set"
    return [own.leave_out(~own.column("user").among(list(users)), why, notes) for own in direct]


def _direct(table: Table, answers: Answers) -> Anchoring:
    user, item = (
        known.get_indexer(table.column(role).texts()).astype(np.int32)
        for known, role in ((answers.users, "user"), (answers.items, "item"))
    )
    return Anchoring(user, item, table.numbers["above"]).take(np.lexsort((item, user)))


def _pairs(part: Part, user: Integers, a: Integers, b: Integers) -> Pairs:
    numbers, situation = part.table.numbers, part.table.numbers["situation"]
    grade = numbers["grade"].astype(np.int8)
    order: Integers | slice = slice(None)
    if (user[1:] < user[:-1]).any():
        order = stable_order(user).astype(np.int32)
        user.sort()  # in place, like the rest: this is the peak of reading's memory
        for column in (a, b, grade):
            column[:] = column[order]
    is_vote = ~numbers["is_chance"][order] if "is_chance" in numbers else True
    return Pairs.of(
        user,
        a,
        b,
        grade,
        numbers["count"][order] if "count" in numbers else 1,
        part.offers_tie & is_vote,
        part.layout.sided,
        numbers["covariates"][order] if numbers["covariates"].size else numbers["covariates"],
        situation[order] if situation.size else situation,
        part.table.rows_as(np.int32)[order],
    )


def _questions(part: Part, options: ReadOptions, notes: list[str]) -> Table:
    """The rows sorted into questions, best first, with the numbers `group` and `first`."""
    table = part.table
    asked = [table.column(role) for role in ("user", "question") if table.has(role)]
    question = combinations(*asked)[0] if len(asked) > 1 else index_labels(*asked)[1][0]
    _, (item,) = index_labels(table.column("item"))
    if _holds_ratings(part.layout):  # an item that is rated in another situation is rated anew
        item = _told_apart(item, table.numbers["situation"], table.numbers["covariates"])
    elif part.circumstances:
        question = _within_situations(table, question)
        situations.settled(table, table.numbers["situation"], question, part.circumstances)
    if table.has("team"):  # an item may be in several
        table = table.with_numbers(team=teams.numbered(table, question))
        item = _told_apart(table.numbers["team"], item[:, None])
    elif not _holds_ratings(part.layout):
        position = pd.Series(question).groupby(question).cumcount().to_numpy() + 1
        narrow = np.min_scalar_type(position.max(initial=0))
        table = table.with_numbers(position=position.astype(narrow))
    order = stable_order(question, item)
    size = np.bincount(question)
    question = np.repeat(np.arange(len(size), dtype=np.int32), size)
    table, item = table.take(order), item[order]
    is_first = np.diff(question, prepend=-1) != 0
    if "count" in table.numbers:
        table.refuse(
            ~is_first & (np.diff(table.numbers["count"], prepend=0) != 0),
            lambda _: "the count differs within one question. Give all of its rows the same count.",
        )
    is_rated = _holds_ratings(part.layout) and not table.has("count")
    if is_rated:
        scale = scale_of(table.optional("question"))
        if part.layout is clicks.LAYOUT:
            scale[:] = CLICKS
        table = table.with_numbers(scale=scale, times_rated=np.ones(len(table), np.int32))
    is_new = is_first | (np.diff(item, prepend=-1) != 0)
    if not is_new.all():
        table = _average_repeats(table, part.layout, is_new, notes)
        question, is_first = question[is_new], is_first[is_new]
        size = np.bincount(question)
    remedy = "Split it, in a column named question."
    largest = size.max(initial=0)
    limits.check(largest, limits.SET_SIZE, "items in one question", table.source, remedy)

    level, _ = pd.factorize(table.numbers["level"], sort=True)
    order = stable_order(question, level)
    start = starts(size)
    steps = np.cumsum(np.diff(level[order], prepend=0) != 0, dtype=np.int32)
    group = steps - np.repeat(steps[start[:-1]], size)
    says_nothing = np.repeat(group[start[1:] - 1] == 0, size)
    table = table.take(order).with_numbers(group=group, first=is_first)
    if table.has("team"):
        teammate = np.diff(table.numbers["team"], prepend=-1) == 0
        table = table.with_numbers(teammate=teammate)
        says_nothing &= np.repeat(
            np.add.reduceat(~teammate, start[:-1], dtype=int) != 2, size
        )  # a draw
    silent = int((says_nothing & is_first).sum())
    # Later ratings join the earlier ones, and clicks stand above the items passed over.
    if silent and not (is_rated and options.adds_levels) and part.layout is not clicks.LAYOUT:
        rows = counted_rows(table.rows[says_nothing], "of the table")
        questions = f"{silent:,} question{'s' * (silent != 1)}"
        notes.append(f"Left out {questions} with no item put above another, in {rows}.")
    return table if is_rated else table.take(~says_nothing)


def _told_apart(codes: Integers, *others: np.ndarray) -> Integers:
    """New codes, in the same order, that also differ wherever the lines of the `others` do."""
    for column in np.hstack(others).T:
        more, distinct = pd.factorize(column, sort=True, use_na_sentinel=False)
        codes = np.unique(codes.astype(np.int64) * len(distinct) + more, return_inverse=True)[1]
    return codes


def _within_situations(table: Table, question: Integers) -> Integers:
    """Questions may be numbered afresh in each wave or season, if each then has its own best."""
    parts, level = _told_apart(question, table.numbers["situation"]), table.numbers["level"]
    best = pd.Series(level).groupby(question).transform("min").to_numpy()
    is_whole = (np.bincount(parts, level == best) > 0) & (np.bincount(parts) > 1)
    is_split = np.bincount(question, ~is_whole[parts]) == 0
    return _told_apart(question, np.where(is_split[question], parts, 0)[:, None])


def _holds_ratings(layout: Layout) -> bool:
    """In a long table, or in a form's grid; or clicks."""
    return layout.name.startswith((ratings.LAYOUT.name, clicks.LAYOUT.name))


def _average_repeats(table: Table, layout: Layout, is_new: Flags, notes: list[str]) -> Table:
    """Only a rating may be given again. Repeats follow their first row."""
    if not _holds_ratings(layout):
        table.refuse(
            ~is_new,
            lambda row: (
                f"the item {quoted(table.column('item')[row])} is in one question twice. Give "
                "each of a person's questions its own value, named with --column question=NAME."
            ),
        )
    if layout is clicks.LAYOUT:
        rows = counted_rows(table.rows[~is_new], "naming a person's item again")
        notes.append(f"Left out {rows}: each item counts once.")
    else:
        rows = counted_rows(table.rows[~is_new], "rating an item again")
        notes.append(f"Averaged {rows} with that person's earlier rating.")
    place = np.cumsum(is_new) - 1
    times = np.bincount(place).astype(np.int32)
    mean = np.bincount(place, table.numbers["level"]) / times
    return table.take(is_new).with_numbers(level=mean, times_rated=times)


def stable_order(*keys: Integers) -> Integers:
    """By the first key, then the next. None is negative.

    Several times faster than `lexsort`: keys and position are sorted as one number, if they fit.
    """
    size = len(keys[0])
    widths = [int(key.max(initial=0)).bit_length() for key in keys]
    if sum(widths) + size.bit_length() > 63:
        return np.lexsort(keys[::-1])
    packed = np.arange(size, dtype=np.int64)
    shift = size.bit_length()
    for key, width in zip(keys[::-1], widths[::-1], strict=True):
        for block in range(0, size, _BLOCK):  # no second array as large as the first
            packed[block : block + _BLOCK] |= key[block : block + _BLOCK].astype(np.int64) << shift
        shift += width
    packed.sort()
    packed &= (1 << size.bit_length()) - 1
    return packed


def _sets(table: Table, user: Integers, item: Integers) -> Sets:
    numbers, is_first = table.numbers, table.numbers["first"]
    start = np.append(np.flatnonzero(is_first), len(is_first))
    sets = Sets(user[is_first], start, item, numbers["group"].astype(np.int32))
    sets = replace(sets, place=np.minimum.reduceat(table.rows, start[:-1]).astype(np.int32))
    around = {
        name: numbers[name] for name in ("situation", "covariates", "teammate") if name in numbers
    }
    sets = replace(sets, **{name: own for name, own in around.items() if own.size})
    if "position" in numbers and len(sets):
        ends = 1, np.diff(start).repeat(np.diff(start))
        if all((sets.group[numbers["position"] == end] == 0).mean() < _SORTED for end in ends):
            sets = replace(sets, position=numbers["position"])
    if "verdict" in numbers and numbers["verdict"].any():
        sets = replace(sets, verdict=numbers["verdict"][is_first])
    if "scale" in numbers:
        rating, times = -numbers["level"].astype(np.float64), numbers["times_rated"]
        sets = replace(sets, scale=numbers["scale"][is_first], rating=rating, times_rated=times)
    if not table.has("count"):
        return sets
    limits.check_set_rows(int(numbers["count"].sum()), table.source, "rows, with their repeats,")
    return sets.take(np.repeat(np.arange(len(sets)), numbers["count"][is_first].astype(np.int64)))


def _weights(tables: Sequence[Table], user: list[Integers], users: pd.Index) -> Floats | None:
    if "weight" not in tables[0].numbers or not len(users):
        return None
    weight = np.ones(len(users))
    for table, own in zip(tables[::-1], user[::-1], strict=True):
        weight[own[::-1]] = table.numbers["weight"][::-1]  # the first row is written last
    for table, own in zip(tables, user, strict=True):
        differs = ~np.isclose(table.numbers["weight"], weight[own], rtol=1e-9, atol=0.0)
        table.refuse(
            differs & table.column("user").empty() & (len(users) > 1),
            lambda _: (
                "the row has a weight of its own, but no user. Give it one, such as its number."
            ),
        )
        table.refuse(
            differs,
            lambda _: (
                "the weight differs from that in this person's other rows. A weight belongs to "
                "a person; for repeats of an answer, use --column count=NAME."
            ),
        )
    return weight
