"""What the analyses of items share. A conjoint study's items are its profiles."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from druthers.analysis.insight.respondents import Posteriors, Respondents
from druthers.analysis.insight.tastes import Tastes
from druthers.api import support
from druthers.api.boards import Board, Boards
from druthers.api.maxdiff import MaxDiff
from druthers.api.rank import LEVEL, rank
from druthers.api.study import Analyses
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.posterior import Posterior
from druthers.data import labels
from druthers.data.labels import find_items
from druthers.storage.record import Record


class ItemAnalyses(Analyses):
    def __init__(self, record: Record, quiet: bool = False) -> None:
        super().__init__(record, quiet)
        self._quiet = quiet
        self._record, self._seed = record, record.settings.seed
        self._answers, self._boards = record.answers, Boards(record)
        self._maxdiff = MaxDiff(self._boards)

    @cached_property
    def doubt_of_differences(self) -> str:
        """Why the differences that the model has may be only its prior's; else empty."""
        return support.doubt_of_differences(self._record) if self._differ else ""

    @property
    def _differ(self) -> bool:
        study = self._conjoint
        return not study.learned.population.is_unanimous if study else self._tastes.differ

    @property
    def doubt_of_shares(self) -> str:
        """Why those who answered cannot stand for other people; else empty."""
        return support.doubt_of_shares(self._record)

    def _caution(self, doubt: str) -> None:
        if doubt and not self._quiet:
            warn(f"{doubt} These figures rest more on the model's assumptions than on the answers.")

    @cached_property
    def _board(self) -> Board:
        return self._boards.overall

    @property
    def _posterior(self) -> Posterior:
        """Of `_items`."""
        return self._board.posterior

    @cached_property
    def _items(self) -> pd.Index:
        """The active ones, which without time are all."""
        return self._answers.items[self._board.field]

    @cached_property
    def _ranking(self) -> pd.DataFrame:
        if not self._answers.circumstances:
            return rank(self._record, maxdiff=self._maxdiff)
        board = replace(self._board, listed=self._board.active)
        return self._boards.ranking(board, LEVEL, ("score", 1.0), None)

    @cached_property
    def _tastes(self) -> Tastes:
        return Tastes.of(self._posterior, self._record.item_answers if self._conjoint else None)

    @cached_property
    def _posteriors(self) -> Posteriors:
        self._require_answers()
        if self._answers.people() < 2:
            raise InputError(
                "All answers are one person's, so there are no people to compare. "
                "Fit answers that have a user column."
            )
        tastes = self._tastes if self._board.active.all() else Tastes.of(self._board.whole)
        return Respondents.of(*self._boards.steadied, tastes.unit).posteriors(tastes)

    def _require_answers(self) -> None:
        self._record.require_people("which this analysis needs. Use the full model file.")

    def _varied_tastes(self) -> Tastes:
        if not self._differ:
            raise InputError(
                "This model gives everyone the same taste, so it cannot say where people differ. "
                "Fit answers that have a user column, by the default method."
            )
        return self._tastes

    def _find(self, items: Iterable[object]) -> Integers:
        """Their places among all of the model's items."""
        wanted = labels([items] if isinstance(items, str) else list(items)).unique()
        return find_items(self._answers.items, wanted, "Among the items asked for, ")

    def _ranked(self, **scores: Floats) -> pd.DataFrame:
        """By the first of these shares, which become percentages."""
        percent = {name: 100.0 * score for name, score in scores.items()}
        table = descending(pd.DataFrame({"item": self._items, **percent}), next(iter(scores)))
        return table.assign(rank=np.arange(len(table)) + 1)


def descending(table: pd.DataFrame, column: str) -> pd.DataFrame:
    return table.sort_values(column, ascending=False, kind="stable", ignore_index=True)


def stacked(name: str, tables: dict[int, pd.DataFrame] | dict[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=[name]).reset_index(name).reset_index(drop=True)
