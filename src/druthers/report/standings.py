"""The tables and words of a report on a model with contexts or time."""

from collections.abc import Iterator
from functools import cached_property

import pandas as pd

from druthers.api.boards import date_text
from druthers.api.rank import LEVEL, Where, rank
from druthers.api.support import verdict
from druthers.core.errors import InputError
from druthers.core.limits import SMALLEST_GROUP
from druthers.core.wording import counted
from druthers.report.findings import Findings, WithheldError
from druthers.report.summary import Line
from druthers.report.text import percent, quoted

MOST_CONTEXTS = 25
_PATHS, _DATES = 6, 80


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
        return self._large(self.explain.context_summary())

    @cached_property
    def context_boards(self) -> dict[str, pd.DataFrame]:
        """The active items, for the largest contexts."""
        tables = {}
        for name in self.contexts["context"].head(MOST_CONTEXTS):
            table = rank(self.record, where=Where(name), boards=self.boards)
            tables[name] = table.head(len(self.ranking))
        return tables

    @cached_property
    def differences(self) -> pd.DataFrame:
        if (table := self.explain.contexts()).empty:
            raise InputError("No context has two active items, so there are no differences.")
        return self._large(table)

    @cached_property
    def judges(self) -> pd.DataFrame:
        """Without the reference."""
        table = self.explain.judges()
        if (table := table[table["agreement_low"].ne(1.0) | table["worth_each"].ne(1.0)]).empty:
            raise InputError("There is no judge besides the reference.")
        return self._large(table, "judge")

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
    def history(self) -> pd.DataFrame:
        """Of the present leaders."""
        table = self.explain.history(self.ranking["item"].head(_PATHS), n=_DATES, scale="elo")
        if table["date"].nunique() < 2:
            raise InputError("The leaders' answers are all from one time, so they have no history.")
        return table

    @cached_property
    def changes(self) -> pd.DataFrame:
        return self.explain.changes()

    @cached_property
    def movers(self) -> pd.DataFrame:
        """The credible changes, largest first."""
        return self.changes.query("credible").sort_values("change", key=abs, ascending=False)


def summary(found: BoardFindings) -> Iterator[Line]:
    if found.has("differences"):
        yield Line("contexts", "Does context matter?", _contexts(found))
    if found.has("judges"):
        yield Line("judges", "Do judges agree?", _judges(found))
    if found.has("changes"):
        yield Line("history", "What has changed?", _changes(found))


def _contexts(found: BoardFindings) -> str:
    which = "the most telling column" if len(found.boards.contexts) > 1 else "the context"
    evidence = found.differences["log_bayes_factor"].max()
    said = "" if pd.isna(evidence) else f" {verdict(which, evidence)}"
    if (clear := found.differences.query("credible")).empty:
        return (
            f"No item clearly does better or worse in any one context than it does overall.{said}"
        )
    first = clear.iloc[0]
    return (
        f"Yes, for {counted(clear['item'].nunique(), 'item')}. Most clearly, "
        f"{quoted(first['item'])} does {'better' if first['difference'] > 0 else 'worse'} in "
        f"{quoted(first['context'])} than overall.{said}"
    )


def _judges(found: BoardFindings) -> str:
    first, others = found.judges.iloc[0], len(found.judges) - 1
    worth = float(f"{first['worth']:.2g}")
    return (
        f"{quoted(first['judge'])} orders about {percent(first['agreement'])} of pairs of items as "
        f"{quoted(found.reference)} does. Its {counted(int(first['answers']), 'vote')} tell as "
        f"much of that board as about {worth:,.0f} of theirs."
    ) + f" The table has {counted(others, 'other judge')}." * bool(others)


def _changes(found: BoardFindings) -> str:
    since = f"Since {date_text(found.changes['since'].iloc[0])}"
    if found.movers.empty:
        return f"{since}, no item has clearly risen or fallen."
    first = found.movers.iloc[0]
    return (
        f"{since}, {counted(len(found.movers), 'item')} clearly moved. {quoted(first['item'])} "
        f"{'rose' if first['change'] > 0 else 'fell'} most."
    )
