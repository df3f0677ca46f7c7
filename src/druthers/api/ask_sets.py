"""The next sets, with labels: of items, or of a conjoint study's profiles."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

from druthers.analysis.questions import item_sets, profile_sets
from druthers.analysis.questions.sets import SET_STRATEGIES
from druthers.api.ask_buying import Buyer
from druthers.api.boards import Board, Boards, Context
from druthers.core import limits
from druthers.core.arguments import whole_number
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.profiles import NONE, Profiles
from druthers.data import ReadOptions, Source, formats
from druthers.data.labels import heading, unknown_item
from druthers.data.options import ReadKeywords
from druthers.data.plans import MOST_ALTERNATIVES, Forbidden, read_bans
from druthers.data.profiles import profiles_in
from druthers.data.table import Table

_USUAL_SIZE = 3  # if the answers were not kept


@dataclass(frozen=True)
class _Asked:
    user: str
    question: int
    shown: Integers | Profiles
    gain: float
    situation: Floats


class SetAsker:
    """Gathers one person's questions after another's."""

    def __init__(
        self,
        boards: Boards,
        context: Context | None,
        alternatives: int | None,
        strategy: str | None,
        candidates: Source | None,
        forbidden: Forbidden | None,
        balanced: bool,
        given: ReadKeywords,
    ) -> None:
        record, self._boards, self._board = boards.record, boards, boards.at(context)
        self._record, self._profiles = record, record.answers.profiles
        self._strategy, self._asked = strategy or SET_STRATEGIES[0], list[_Asked]()
        if self._strategy not in SET_STRATEGIES:
            raise InputError(
                f"The strategy {strategy!r} is for pairs. Sets have {', '.join(SET_STRATEGIES)}."
            )
        size = self._usual_size() if alternatives is None else alternatives
        self._size = whole_number("alternatives", size, 2)
        limits.check(self._size, MOST_ALTERNATIVES, "alternatives", "A set", "Ask for fewer.")
        if self._profiles is None and self._size > (items := len(record.answers.items)):
            raise InputError(f"The model has only {items} items. Ask for fewer alternatives.")
        self._shown = record.item_answers.copy() if balanced else None
        self._worst = item_sets.asks_worst(record.answers)
        self._table = None if candidates is None else self._read(candidates, given)
        self._rows: dict[str, Integers] = {}
        if self._table is not None:
            users = pd.Series(self._table.optional("user").texts())
            groups = users.groupby(users).indices
            self._rows = {str(name): np.asarray(own) for name, own in groups.items()}
        if self._profiles is None:
            self._items = self._candidate_items()
        elif balanced:
            raise InputError("Balanced exposure is for items. For balanced levels, use `design`.")
        else:
            self._catalogue = self._catalogues(self._profiles, forbidden)

    @property
    def named(self) -> list[str]:
        """The users for whom there are candidates."""
        return [name for name in self._rows if name]

    def _usual_size(self) -> int:
        answers = self._record.answers
        if self._profiles is None or not len(answers):
            return _USUAL_SIZE
        sets, is_real = answers.sets, ~self._profiles.is_none
        sizes = np.diff(np.append(0, is_real[sets.item].cumsum())[sets.start])
        sizes = np.append(sizes, np.full(len(answers.pairs), 2))
        return int(np.clip(np.bincount(sizes).argmax(), 2, MOST_ALTERNATIVES))

    def _read(self, candidates: Source, given: ReadKeywords) -> Table:
        options = ReadOptions(**given)
        if options.where:
            raise InputError(
                "--where is not for the candidates of sets. Give only the rows wanted."
            )
        names = {heading(role): heading(name) for role, name in options.columns.items()}
        item, user = names.get("item", "item"), names.get("user", "user")
        wanted = [heading(a.name) for a in self._profiles.attributes] if self._profiles else [item]

        def is_header(headings: Collection[str]) -> bool:
            return set(wanted) <= set(headings)

        table = formats.load(candidates, "candidates", is_header, options)
        roles = {"user": user, "alternative": "alternative"}
        if self._profiles is None:
            roles["item"] = item
            if item not in table.headings:
                raise table.missing_columns([item], "List the items to make sets from under it.")
        found = {role: table.position(n) for role, n in roles.items() if n in table.headings}
        return replace(table, roles=found).data_rows(range(len(table.names)))

    def _open_to(self, name: str) -> Integers:
        """Rows of the candidates."""
        nobody = np.empty(0, np.int64)
        return np.union1d(self._rows.get(name, nobody), self._rows.get("", nobody))

    def _candidate_items(self) -> Callable[[str], Integers]:
        known = self._record.answers.items
        if (table := self._table) is None:
            return lambda _: self._board.field
        table.require_filled("item")
        wanted = table.column("item").texts()
        found = known.get_indexer(wanted)
        if (found < 0).any():
            row = int(found.argmin())
            raise unknown_item(known, wanted[row], f"{table.source}, row {table.rows[row]}: ")
        return lambda name: np.unique(found[self._open_to(name)])

    def _catalogues(
        self, shown: Profiles, forbidden: Forbidden | None
    ) -> Callable[[str], profile_sets.Catalogue]:
        bans, counts = read_bans(forbidden, profile_sets.as_text(shown)), self._record.item_answers
        if self._table is None:
            for_all = profile_sets.Catalogue.of(shown, counts, bans)
            return lambda _: for_all
        own = profiles_in(self._table, shown)
        return lambda name: profile_sets.Catalogue.of(
            shown, counts, bans, own.take(self._open_to(name))
        )

    def ask(self, name: str, person: int | None, n: int, repeats: bool, seed: int) -> int:
        """How many of the `n` were left to ask. With no `person`, they are for the population."""
        answers = self._record.answers
        answered = [] if person is None else item_sets.answered_sets(answers, person)
        # Another person, or the same one after another answer, gets other draws.
        turn = len(answers) if person is None else len(answered)
        random = np.random.default_rng([seed, crc32(name.encode()), turn])
        boards = self._dealt(n, random) if person is None else [(self._board, n)]
        found = [
            (*each, board.situation[0])
            for board, count in boards
            for each in self._choose(board, name, person, count, answered, repeats, random)
        ]
        self._asked += (_Asked(name, len(answered) + at + 1, *own) for at, own in enumerate(found))
        return len(found)

    def buy(
        self, buyer: Buyer, situations: list[Floats], random: np.random.Generator, n: int
    ) -> int:
        """As `ask` for the population, but a set may come many times."""
        each, offers, sets = buyer.offers_for(n, len(situations)), [], []
        for board in map(self._boards.of, situations):
            if not (chosen := self._choose(board, "", None, each, [], True, random)):
                return 0
            batch: list[Any] = [own for own, _ in chosen]
            if self._profiles is None:
                whole, shown = board.whole, np.array(batch)
            else:
                whole = board.whole.about(reduce(Profiles.followed_by, batch))
                shown = np.arange(whole.items).reshape(len(batch), -1)
            offers.append(buyer.information(whole, shown, self._worst))
            sets += [(own, board.situation[0]) for own in batch]
        for number, (at, gain) in enumerate(buyer.buy(situations, offers, n), 1):
            own, situation = sets[at]
            order = np.append(random.permutation(self._size), np.arange(self._size, len(own)))
            self._asked.append(_Asked("", number, own.take(order), gain, situation))
        return n

    def _dealt(self, n: int, random: np.random.Generator) -> Iterator[tuple[Board, int]]:
        """Equal shares for the values of each column of contexts that is not named."""
        situations = np.tile(self._board.situation, (n, 1))
        if not (free := [at for at in self._boards.contexts if np.isnan(situations[0, at])]):
            yield self._board, n
            return
        for at in free:
            levels = random.permutation(len(self._boards.circumstances[at].levels))
            situations[:, at] = random.permutation(np.resize(levels, n))
        _, first, counts = np.unique(
            situations[:, free], return_index=True, return_counts=True, axis=0
        )
        for row, count in zip(first, counts.tolist(), strict=True):
            yield self._boards.of(situations[row, None]), count

    def _choose(
        self,
        board: Board,
        name: str,
        person: int | None,
        n: int,
        answered: list[list[int]],
        repeats: bool,
        random: np.random.Generator,
    ) -> Sequence[tuple[Integers | Profiles, float]]:
        posterior = board.whole
        chosen: Sequence[tuple[Integers | Profiles, float]]
        if (profiles := self._profiles) is None:
            chosen = batch = item_sets.choose_item_sets(
                posterior, person, random, self._size, n, items=self._items(name),
                answered=answered, repeats=repeats, shown=self._shown, strategy=self._strategy,
                worst=self._worst,
            )  # fmt: skip
            if self._shown is not None and batch:
                np.add.at(self._shown, np.concatenate([each.items for each in batch]), 1)
        else:
            closed = [] if repeats else [profiles.take(np.array(each)) for each in answered]
            chosen = profile_sets.choose_profile_sets(
                posterior, person, random, self._size, n, catalogue=self._catalogue(name),
                with_none=bool(profiles.is_none.any()), closed=closed, strategy=self._strategy,
            )  # fmt: skip
        return chosen

    def table(self) -> pd.DataFrame:
        asked = self._asked
        sizes = np.array([len(each.shown) for each in asked], np.int64)
        users = pd.Index([each.user for each in asked], dtype=str).repeat(sizes)
        numbers = np.array([each.question for each in asked], np.int64).repeat(sizes)
        if self._profiles is None:
            items = [np.empty(0, np.int64), *(np.asarray(each.shown) for each in asked)]
            shown = pd.DataFrame({"item": self._record.answers.items.take(np.concatenate(items))})
        else:
            sets = [each.shown for each in asked if isinstance(each.shown, Profiles)]
            sets.insert(0, self._profiles.take(slice(0)))
            values = np.concatenate([each.values for each in sets])
            is_none = np.concatenate([each.is_none for each in sets])
            shown = Profiles(self._profiles.attributes, values, is_none).table()
            places = np.arange(len(shown)) - np.repeat(sizes.cumsum() - sizes, sizes) + 1
            names = pd.Index(places).astype(str).where(~is_none, NONE)
            shown.insert(0, "alternative", names, allow_duplicates=True)
        shown.insert(0, "question", numbers)
        shown.insert(0, "user", users)
        for at in self._boards.contexts:
            own = self._boards.circumstances[at]
            levels = np.array([each.situation[at] for each in asked]).repeat(sizes)
            if len(levels) and not np.isnan(levels).any():
                cells = own.levels[levels.astype(np.int64)]
                shown.insert(shown.shape[1], own.name, cells, allow_duplicates=True)
        gains = np.array([each.gain for each in asked]).repeat(sizes)
        shown.insert(shown.shape[1], "gain", gains, allow_duplicates=True)
        return shown
