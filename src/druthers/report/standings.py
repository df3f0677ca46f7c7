"""The tables and words of a report on a model with contexts or time."""

import math
from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from druthers.api.boards import date_text
from druthers.api.rank import LEVEL, Where, rank
from druthers.api.support import TELLING, verdict
from druthers.core.errors import InputError
from druthers.core.limits import SMALLEST_GROUP
from druthers.core.wording import counted
from druthers.report.findings import Findings, WithheldError
from druthers.report.histories import Histories
from druthers.report.summary import Line, interval
from druthers.report.text import about, quoted

MOST_CONTEXTS = 25
_ENOUGH = 20  # answers in a context; with fewer, its agreement is only what it borrowed


class BoardFindings(Findings):
    """A table is refused by name on a model that lacks its column."""

    def _large(self, table: pd.DataFrame, column: str = "context") -> pd.DataFrame:
        """Without the rows of small contexts."""
        kept = table[~table[column].isin(self.small_contexts)]
        if kept.empty and not table.empty:
            raise WithheldError(
                f"The contexts are left out, as they stand for under {SMALLEST_GROUP} people. "
                "--name-people shows them."
            )
        return kept

    @cached_property
    def contexts(self) -> pd.DataFrame:
        """Largest first."""
        table = self._large(self.explain.context_summary())
        return _only_where(self._has_enough(table, "context"), table)

    def _has_enough(self, table: pd.DataFrame, column: str) -> "pd.Series[bool]":
        """Answers on idle items tell nothing of a board. Each answer names two items, or more."""
        boards, overall = self.boards, self.boards.overall
        named = {
            boards.name(at, level): boards.standings.answers_in(at, level)[overall.field].sum()
            for at, level, _ in boards.each_context(boards.contexts, overall.situation)
        }
        return (table["answers"] >= _ENOUGH) & (table[column].map(named) >= 2 * _ENOUGH)

    def board(self, context: str, scale: str = "score") -> pd.DataFrame:
        """Of the active items."""
        table = rank(self.record, scale=scale, where=Where(context), boards=self.boards)
        return table.head(len(self.ranking))

    @cached_property
    def context_boards(self) -> dict[str, pd.DataFrame]:
        """For the largest contexts."""
        return {name: self.board(name) for name in self.contexts["context"].head(MOST_CONTEXTS)}

    def leader(self, context: str, board: pd.DataFrame) -> tuple[str, float]:
        """The highest of the items that have answers there, and its chance of being first."""
        if (answered := board[board["answers"] > 0]).empty:
            return "", math.nan
        chances = self.explain.leaders(1, context=context).set_index("item")["p_best"]
        return (item := answered["item"].iloc[0]), float(chances[item])

    @cached_property
    def differences(self) -> pd.DataFrame:
        if (table := self.explain.contexts()).empty:
            raise InputError("No context has two active items, so there are no differences.")
        return self._large(table)

    @cached_property
    def judges(self) -> pd.DataFrame:
        """Without the reference."""
        table = self.explain.judges()
        is_reference = table["agreement_low"].eq(1.0) & table["worth_each"].eq(1.0)
        if is_reference.all():
            raise InputError("There is no judge besides the reference.")
        enough = self._has_enough(table, "judge")
        table = _only_where(enough & bool(enough[is_reference].all()), table)
        return self._large(table[~is_reference], "judge")

    @cached_property
    def reference(self) -> str:
        return next(iter((self.explain.default_reference or {}).values()), "")

    @cached_property
    def favours(self) -> pd.DataFrame:
        if not self.has("judges"):
            raise InputError(self.refusal("judges"))
        table = self.explain._differences(self.explain.default_reference, "utility", LEVEL)
        return table[~table["context"].isin(self.small_contexts)]

    @cached_property
    def histories(self) -> Histories:
        return Histories(self.boards)

    @cached_property
    def swings(self) -> pd.DataFrame:
        return self.histories.swings()


def _only_where(enough: "pd.Series[bool]", table: pd.DataFrame) -> pd.DataFrame:
    """Without the figures that the other rows would only have borrowed."""
    return table.assign(**table.filter(regex="^(agreement|sharpness|side|worth)").where(enough))


def summary(found: BoardFindings) -> Iterator[Line]:
    if found.has("differences"):
        yield Line("contexts", "Does context matter?", _contexts(found))
    if found.has("judges"):
        yield Line("judges", "Do judges agree?", _judges(found))
    if found.has("swings"):
        yield Line("history", "What has changed?", _changes(found))


def _contexts(found: BoardFindings) -> str:
    table, which = found.differences, "the context"
    evidence = table["log_bayes_factor"].max()
    if len(found.boards.contexts) > 1 and not pd.isna(evidence):
        which = quoted(table["context"].iloc[table["log_bayes_factor"].argmax()].partition("=")[0])
    said = "" if pd.isna(evidence) else f"{verdict(which, evidence)} "
    if (clear := table.query("credible")).empty:
        return f"{said}No one item clearly does better or worse in a context than it does overall."
    first, count = clear.iloc[0], counted(clear["item"].nunique(), "item")
    return (
        f"{said}It {'seems to' if evidence < TELLING else 'does'} for {count}. Most clearly, "
        f"{quoted(first['item'])} does {'better' if first['difference'] > 0 else 'worse'} in "
        f"{quoted(first['context'])} than overall."
    )


def _judges(found: BoardFindings) -> str:
    first, others = found.judges.iloc[0], len(found.judges) - 1
    judge, votes = quoted(first["judge"]), counted(int(first["answers"]), "vote")
    reference = quoted(found.reference)
    if pd.isna(first["agreement"]):
        return f"It is too early to say: {reference} or {judge} has too few votes on ranked items."
    worth = f"tell as much of that board as about {float(f'{first.worth:.2g}'):,.0f} of theirs"
    return (
        f"{judge} orders {about(first['agreement'])} of pairs of items"
        f"{interval(first, 'agreement')} as {reference} does. Its {votes} "
        f"{worth if first['worth'] >= 1 else 'were not found to make that board any surer'}."
    ) + f" The table has {counted(others, 'other judge')}." * bool(others)


def _changes(found: BoardFindings) -> str:
    if found.swings.empty:
        return "No clear rise or fall was found, at any time. That of one item alone can be missed."
    first = found.swings.iloc[0]
    low, high = sorted(abs(first[end]) for end in ("change_low", "change_high"))
    return (
        f"At least {counted(len(found.swings), 'item')} clearly moved. From "
        f"{date_text(first['since'])} to {date_text(first['at'])}, {quoted(first['item'])} "
        f"{'rose' if first['change'] > 0 else 'fell'} by about {abs(first['change']):,.0f} Elo "
        f"(90% interval: {low:,.0f} to {high:,.0f})."
    )
