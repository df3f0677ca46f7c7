"""A model with contexts or time as it stands in one of them, and on one date."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from druthers.analysis.insight import boards
from druthers.analysis.insight.activity import Activity, Timeline, activity_from_ends
from druthers.analysis.insight.among import among
from druthers.analysis.insight.ranking import Columns, best_first
from druthers.analysis.insight.scales import on_scale
from druthers.analysis.insight.steadying import steadied
from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.arrays import Flags, Floats, Integers, tally
from druthers.core.errors import InputError
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Population, Posterior
from druthers.core.situations import Role, Standings, columns_of, unspecified
from druthers.core.wording import quoted
from druthers.data import labels
from druthers.data.labels import find_items
from druthers.data.situations import situation_of, time_labels
from druthers.distributed.parted import PartedAnswers
from druthers.storage.record import Record

#: A value; COLUMN=VALUE; several of those; or a value for each of some columns.
Context = str | int | float | Sequence[str] | Mapping[str, object]

MOST_CONTEXTS, MOST_ROWS = 2_000, 5_000_000

_MOST_DRAWN = 100_000_000


@dataclass(frozen=True)
class Board:
    situation: Floats  # (1, circumstances)
    whole: Posterior  # of all the model's items
    listed: Flags  # those that had appeared
    active: Flags
    last_seen: Floats

    @cached_property
    def field(self) -> Integers:
        return np.flatnonzero(self.active)

    @cached_property
    def posterior(self) -> Posterior:
        """Of the `field` alone."""
        return among(self.whole, self.field)

    def including(self, items: Integers) -> "Board":
        """With these in the field, even if they are idle."""
        active = self.active.copy()
        active[items] = True
        return replace(self, active=active)


class Boards:
    """Any model has one board at least: that of all its items."""

    def __init__(self, record: Record) -> None:
        self.record, self.circumstances = record, record.answers.circumstances
        self._posterior, self._answers = record.fit.posterior, record.answers
        #: At hand. Those that workers read stay on disk, and the field's counts stand in for them.
        self._has_answers = record.has_people and not isinstance(record.answers, PartedAnswers)
        self.contexts = columns_of(self.circumstances, "context")
        self.time = next(iter(columns_of(self.circumstances, "time")), None)

    def require(self, role: Role, what: str) -> int:
        """The first column that has this role."""
        if not (columns := columns_of(self.circumstances, role)):
            raise InputError(
                f"{what} needs a model with a {role} column, and this one has none. "
                f"Fit it again with --{role} COLUMN (in Python, {role}=)."
            )
        return columns[0]

    @property
    def standings(self) -> Standings:
        assert self._posterior.standings is not None
        return self._posterior.standings

    @cached_property
    def span(self) -> tuple[float, float]:
        """The times of the first answer and of the latest."""
        return float(np.nanmin(self.standings.first)), float(np.nanmax(self.standings.last))

    @cached_property
    def appearances(self) -> Timeline | None:
        if self.time is None or not self._has_answers or self._posterior.steady.coded:
            return None
        return Timeline.of(self._answers, self.time, self.span)

    def dates(self, times: Floats) -> Any:
        """As users write them; missing for NaN."""
        assert self.time is not None
        return time_labels(self.circumstances[self.time], times)

    def date(self, time: float) -> str:
        return date_text(pd.Series(self.dates(np.array([time]))).iloc[0])

    def situation(self, context: Context | None = None, at: object = None) -> Floats:
        if context is not None:
            self.require("context", "--context (in Python, context=)")
        if at is not None:
            self.require("time", "--at (in Python, at=)")
        if context is None and at is None:
            return unspecified(len(self.circumstances))
        return np.reshape(situation_of(self.circumstances, context, at), (1, -1))

    def at(self, context: Context | None = None, at: object = None) -> Board:
        return (
            self.overall if context is None and at is None else self.of(self.situation(context, at))
        )

    @cached_property
    def overall(self) -> Board:
        return self.of(unspecified(len(self.circumstances)))

    def of(self, situation: Floats) -> Board:
        is_plain = np.isnan(situation).all()
        whole, size = (
            self._posterior if is_plain else self._posterior.within(situation),
            self._posterior.items,
        )
        if self.time is None:
            everyone = np.ones(size, np.bool_)
            return Board(situation, whole, everyone, everyone, np.full(size, np.nan))
        time = float(situation[0, self.time])
        if time < self.span[0]:
            raise InputError(
                f"The first answer is from {self.date(self.span[0])}, so there is no board for "
                f"{self.date(time)}. Choose a later date."
            )
        is_past = time < self.span[1]
        last_seen, idle = self._activity(time) if is_past else self._latest
        listed = ~np.isnan(last_seen) | (not is_past)  # items known only by features are new
        return Board(situation, whole, listed, listed & ~idle, last_seen)

    @cached_property
    def _latest(self) -> Activity:
        return self._activity(self.span[1])

    def _activity(self, time: float) -> Activity:
        if self.appearances is not None:
            return self.appearances.at(time)
        ends = self.standings.first, self.standings.last
        found = activity_from_ends(*ends, self.record.item_answers, time)
        few = np.count_nonzero(~np.isnan(found.last_seen) & ~found.idle) < 2
        return found._replace(idle=found.idle & (not few))

    def name(self, column: int, level: int) -> str:
        """As `--context` takes it."""
        own = self.circumstances[column]
        return (
            f"{own.name}={own.levels[level]}" if len(self.contexts) > 1 else str(own.levels[level])
        )

    def each_context(
        self, columns: Sequence[int], base: Floats
    ) -> Iterator[tuple[int, int, Floats]]:
        """Every level of these columns, and `base` with that level."""
        count = sum(len(self.circumstances[column].levels) for column in columns)
        remedy = "Ask for one at a time, or fit a column with many values as --cluster."
        limits.check(count, MOST_CONTEXTS, "contexts", "The model", remedy)
        limits.check(count * self._posterior.items, MOST_ROWS, "rows", "The table", remedy)
        for column in columns:
            for level in range(len(self.circumstances[column].levels)):
                situation = base.copy()
                situation[0, column] = level
                yield column, level, situation

    def fitting(self, situation: Floats, given: Floats) -> Flags:
        """Which of the `given` situations are in this context, and by this time."""
        kept = np.ones(len(given), np.bool_)
        for column in np.flatnonzero(~np.isnan(situation[0])):
            own, wanted = given[:, column], situation[0, column]
            kept &= own <= wanted if column == self.time else own == wanted
        return kept

    def own_counts(self, situation: Floats | None, users: Integers) -> Integers:
        """(users, items) as `counts`, for the ascending `users`."""
        answers, size = self._answers, len(self._answers.items)
        seen = (
            answers if len(users) == len(answers.users) else answers.of_users(users)
        ).appearances()
        repeats = seen.repeats * (situation is None or self.fitting(situation, seen.situation))
        return tally(
            seen.user.astype(np.int64) * size + seen.item, repeats, len(users) * size
        ).reshape(-1, size)

    def counts(self, situation: Floats) -> Integers:
        """(items,) those answers that each was in. Without the answers, of all time."""
        if self._has_answers:
            seen = self._answers.appearances()
            repeats = seen.repeats * self.fitting(situation, seen.situation)
            return tally(seen.item, repeats, len(self._answers.items))
        given = [at for at in self.contexts if not np.isnan(situation[0, at])]
        each = [self.standings.answers_in(at, int(situation[0, at])) for at in given]
        return np.asarray(np.min([self.record.item_answers, *each], axis=0))

    def unit(self, scale: str, user: int | None = None) -> float:
        """That of the overall board at the last date, which makes all boards comparable."""
        if scale in ("score", "utility"):
            return 1.0
        population = _population(self.overall.posterior, user)
        return on_scale(scale, population, self._posterior.likelihood)[1]

    def anchor(self, label: object, board: Board) -> int | None:
        """Its place among the items listed."""
        if label is None:
            return None
        item = int(find_items(self._answers.items, labels([label]), "For the anchor, ")[0])
        if not board.listed[item]:
            raise InputError(
                f"The anchor {quoted(str(self._answers.items[item]))} had not appeared by then. "
                "Choose another, or a later date."
            )
        return int(np.count_nonzero(board.listed[:item]))

    def ranking(
        self, board: Board, level: float, scale: tuple[str, float], anchor: object
    ) -> pd.DataFrame:
        items, seed = np.flatnonzero(board.listed), self.record.settings.seed
        asked = board.active[items], level, seed, scale, self.anchor(anchor, board)
        columns = boards.board(among(board.whole, items), *asked)
        return self._table(board, [columns], self.counts(board.situation), None)

    def own_rankings(
        self, board: Board, users: Integers, level: float, scale: tuple[str, Floats], anchor: object
    ) -> pd.DataFrame:
        """Of the ascending `users`, each of whom has their own `unit` of the scale."""
        items, seed = np.flatnonzero(board.listed), self.record.settings.seed
        asked = board.active[items], level, seed, scale, self.anchor(anchor, board)
        runs = list(boards.own_boards(among(board.whole, items), users, *asked))
        return self._table(
            board, runs, self.own_counts(board.situation, users), self._answers.users[users]
        )

    def _table(
        self, board: Board, runs: list[Columns], counts: Integers, users: pd.Index | None
    ) -> pd.DataFrame:
        items = np.flatnonzero(board.listed)
        more: Columns = {"answers": counts[..., items].ravel()}
        if self.time is not None:
            more |= {"last_seen": self.dates(board.last_seen[items]), "idle": ~board.active[items]}
        return best_first(runs, more, self._answers.items[items], users)

    def draws(self, board: Board, count: int) -> pd.DataFrame:
        items, anchored = np.flatnonzero(board.listed), board.whole.anchored
        limits.check(count * len(items), _MOST_DRAWN, "numbers", "The draws", "Ask for fewer.")
        population = (anchored or board.whole).population
        table = np.column_stack([population.mean, population.mean_root])
        table = (
            table[items + 1] - table[0] if anchored else table[items] - table[board.field].mean(0)
        )
        noise = np.random.default_rng(self.record.settings.seed).normal(
            size=(count, table.shape[1])
        )
        noise[:, 0] = 1.0
        return pd.DataFrame(noise @ table.T, columns=self._answers.items[items].rename("item"))

    @cached_property
    def steadied(self) -> tuple[Answers, Likelihood]:
        return steadied(self._answers, self._posterior)

    def held_still(self, board: Board) -> Record:
        """The model as if all of its answers had been given in this situation."""
        answers, likelihood = steadied(self._answers, board.whole)
        posterior = copy(board.whole)
        posterior.likelihood = likelihood
        fit, counts = replace(self.record.fit, posterior=posterior), self.counts(board.situation)
        return replace(self.record, fit=fit, answers=answers, item_answers=counts)


def _population(posterior: Posterior, user: int | None) -> Population:
    return (
        posterior.population if user is None else Population.of_one_kind(*posterior.factored(user))
    )


def date_text(label: object) -> str:
    """One of `Boards.dates`, for a sentence."""
    if isinstance(label, float):
        return "" if np.isnan(label) else f"{label:.10g}"
    return "" if label is pd.NaT or label is pd.NA else str(label).removesuffix(" 00:00:00")
