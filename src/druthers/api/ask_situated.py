"""Pairs for a model with contexts or time: at the last date, among the active items."""

from dataclasses import replace
from math import prod

import numpy as np
import pandas as pd

from druthers.analysis.insight.among import places_among
from druthers.analysis.questions import Question, Rules, choose
from druthers.analysis.questions.contexts import merged
from druthers.api.ask_buying import Buyer
from druthers.api.boards import Board, Boards, Context
from druthers.core import limits
from druthers.core.arrays import Floats, Integers
from druthers.core.progress import steps
from druthers.core.situations import NEW_LEVEL
from druthers.core.wording import name_of, quoted
from druthers.data import Source, formats, layouts, situations
from druthers.data.later_files import known_places, reopened
from druthers.data.options import ReadKeywords
from druthers.data.pairs import asked_rows, is_header, pairs_in
from druthers.storage.record import Record

_MOST_TRIED = 32  # contexts, unless the batch is larger
MOST_OVER_CONTEXTS = 5_000  # questions
_SPARE = 3  # times its even share of a batch is what a context offers


def situated_candidates(
    record: Record, source: Source, given: ReadKeywords
) -> tuple[pd.DataFrame, Integers, Floats]:
    """As `read_known_pairs`, and the contexts that the rows name."""
    name, known = name_of(source, "candidates"), record.answers.circumstances
    remembered = replace(record.later(), cluster=None, time=None, is_query=True)
    with reopened(source, "pairs", remembered, given) as (opened, options):
        table = formats.load(opened, "pairs", lambda names: is_header(names, options), options)
        layouts.check_named(table, options)
        table, layout = asked_rows(table, options)
        asked = pairs_in(table, options)
        table, columns, _ = situations.bound(table, layout, options, [])
        columns, (situation,) = situations.indexed([table], columns)
        situation = situations.matched(known, columns, situation, name)
    is_new = situation == NEW_LEVEL
    table.refuse(
        is_new.any(axis=1),
        lambda row: (
            f"the model has no such {quoted(known[is_new[row].argmax()].name)}. "
            "Correct it, or leave the cell empty."
        ),
    )
    return asked, known_places(asked, record.answers.items, name), situation


class SituatedAsker:
    def __init__(self, boards: Boards, context: Context | None, strategy: str | None) -> None:
        self._boards, self._base, self._strategy = boards, boards.situation(context), strategy
        self._situations: list[Floats] = []  # of every question so far
        self._known: dict[bytes, Board] = {}

    def ask(
        self,
        person: int | None,
        random: np.random.Generator,
        rules: Rules,
        of_candidates: Floats | None,
        n: int,
    ) -> list[Question]:
        """As `choose`. `of_candidates` is the situation that each of the candidates names."""
        options = self.options(person, random, rules.candidates, of_candidates, n)
        is_even = rules.shown is not None or self._strategy == "random"
        if len(options) > 1 and not is_even:
            what, remedy = "questions in a batch over contexts", "Ask for fewer, or name a context."
            limits.check(n, MOST_OVER_CONTEXTS, what, "n", remedy)
        shown = None if rules.shown is None else rules.shown.copy()
        each = min(n, _SPARE * (n // max(len(options), 1) + 1))
        sizes = [np.inf if pairs is None else pairs.shape[1] for _, pairs in options]
        each = each if sum(min(each, size) for size in sizes) >= n else n
        batches: list[list[Question]] = []
        for done, (situation, candidates) in enumerate(steps(options, "contexts")):
            if is_even:
                each = -((sum(map(len, batches)) - n) // (len(options) - done))
            own = replace(rules, candidates=candidates, shown=shown)
            batches.append(self._within(situation, person, random, own, each))
            if shown is not None:
                np.add.at(shown, [item for pair in batches[-1] for item in pair[:2]], 1)
        chosen = [(at, question) for at, batch in enumerate(batches) for question in batch]
        if len(options) > 1 and chosen and not is_even:
            leads = [
                self._leads(own[0], batch) for own, batch in zip(options, batches, strict=True)
            ]
            chosen = merged(self._boards.overall.whole.likelihood, batches, leads, n)
        self._situations += [options[at][0] for at, _ in chosen]
        return [question for _, question in chosen]

    def buy(
        self, buyer: Buyer, random: np.random.Generator, rules: Rules, named: Floats | None, n: int
    ) -> list[Question]:
        """As `ask` for the population, but a pair may come many times."""
        options = self.options(None, random, rules.candidates, named, 0, buyer.board[0])
        each, situations, offers, pairs = buyer.offers_for(n, len(options)), [], [], []
        for situation, candidates in options:
            if batch := self._within(situation, None, random, Rules(candidates=candidates), each):
                shown = np.array([pair[:2] for pair in batch])
                offers.append(buyer.information(self._board(situation).whole, shown, False))
                situations.append(situation)
                pairs += [(situation, pair.a, pair.b) for pair in batch]
        questions = []
        for at, gain in buyer.buy(situations, offers, n):
            situation, a, b = pairs[at]
            swap = rules.candidates is None and random.random() < 0.5
            questions.append(Question(b, a, gain) if swap else Question(a, b, gain))
            self._situations.append(situation)
        return questions

    def columns(self) -> dict[str, pd.Index]:
        """The contexts of all the questions, under the names that `update` reads."""
        situation, columns = np.vstack([self._base[:0], *self._situations]), {}
        for at in self._boards.contexts:
            own, levels = self._boards.circumstances[at], situation[:, at]
            if not np.isnan(np.append(levels, self._base[0, at])).all():
                places = np.nan_to_num(levels, nan=-1.0).astype(np.int64)
                columns[own.name] = own.levels.append(pd.Index([""], dtype=str))[places]
        return columns

    def options(
        self,
        person: int | None,
        random: np.random.Generator,
        candidates: Integers | None,
        of_candidates: Floats | None,
        n: int,
        wanted: Floats | None = None,
    ) -> list[tuple[Floats, Integers | None]]:
        """The situations to choose between, in random order, each with its own candidates.

        If they are only a sample, each is also tried with the values of the board that is `wanted`.
        """
        contexts, base = self._boards.contexts, self._base[0]
        if candidates is None or of_candidates is None:
            starts, named = base[None], None
        else:
            named = np.tile(base, (len(of_candidates), 1))
            named[:, contexts] = np.where(of_candidates >= 0, of_candidates, base)[:, contexts]
            fits = ((named == base) | np.isnan(base)).all(axis=1)
            named, candidates = named[fits], candidates[:, fits]
            starts = np.unique(np.nan_to_num(named, nan=-1.0), axis=0)
            starts[starts < 0] = np.nan
        most, lines = max(_MOST_TRIED, n), {}
        for start in starts:
            free = [at for at in contexts if np.isnan(start[at]) and person is None]
            shape = [len(self._boards.circumstances[at].levels) for at in free]
            if prod(shape) <= most:
                levels = np.array(list(np.ndindex(*shape)))
            else:
                levels = random.integers(shape, size=(most, len(shape)))
            for own in levels:
                line = start.copy()
                line[free] = own
                lines[line.tobytes()] = line
        tried = random.permutation(np.reshape([*lines.values()], (-1, len(base))))[:most]
        if wanted is not None:
            moved = np.where(np.isnan(base) & (wanted >= 0), wanted, tried)
            tried = np.array([*{line.tobytes(): line for line in (*tried, *moved)}.values()])
        options: list[tuple[Floats, Integers | None]] = []
        for line in tried:
            if named is None or candidates is None:
                options.append((line[None], candidates))
            else:
                is_open = (named == line) | (np.isnan(named) & (np.isnan(line) | (person is None)))
                options.append((line[None], candidates[:, is_open.all(axis=1)]))
        return options

    def _board(self, situation: Floats) -> Board:
        if (key := situation.tobytes()) not in self._known:
            if len(self._known) >= _MOST_TRIED:
                self._known.clear()
            self._known[key] = self._boards.of(situation)
        return self._known[key]

    def _within(
        self,
        situation: Floats,
        person: int | None,
        random: np.random.Generator,
        rules: Rules,
        n: int,
    ) -> list[Question]:
        board, asked = self._board(situation), rules.asked
        if rules.candidates is not None:  # whoever names an idle item wants it asked about
            board = board.including(rules.candidates.ravel())
        if asked.size:  # a pair is a new question in another context
            pairs = self._boards.record.answers.of_users(np.array([person])).pairs
            asked = asked[:, self._boards.fitting(situation, pairs.situation)]
        field = board.field
        rules = Rules(
            places_among(field, asked),
            None if rules.candidates is None else places_among(field, rules.candidates),
            None if rules.shown is None else rules.shown[field],
        )
        batch = choose(board.posterior, person, random, rules, n, self._strategy)
        return [Question(int(field[a]), int(field[b]), gain) for a, b, gain in batch]

    def _leads(self, situation: Floats, batch: list[Question]) -> tuple[Floats, Floats, Floats]:
        a, b = np.array([pair[:2] for pair in batch], np.int64).reshape(-1, 2).T
        first, second = (self._boards.standings.worths(side, situation) for side in (a, b))
        mean, variance = self._board(situation).whole.population.differences(a, b)
        return mean, variance, first.root - second.root
