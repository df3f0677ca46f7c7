"""The charts of a model with contexts or time."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure

from druthers.report.drawing import BLUE, COLOURS, GREY, MARKERS, Chart, rows
from druthers.report.standings import BoardFindings
from druthers.report.text import shortened

_ITEMS, _CONTEXTS = 12, 8


def contexts(findings: BoardFindings) -> Figure:
    """The leaders' scores in the largest contexts, where they have answers."""
    items = findings.ranking["item"].head(_ITEMS)
    boards = list(findings.context_boards.items())[:_CONTEXTS]
    answered = (own[own["answers"] > 0].set_index("item")["score"] for _, own in boards)
    scores = np.array([own.reindex(items) for own in answered])
    figure, axes = rows(items, "Score within the context", extra=0.5 + 0.1 * len(boards))
    heights = np.arange(len(items))
    axes.hlines(heights, np.fmin.reduce(scores), np.fmax.reduce(scores), color=GREY, lw=0.8)
    marks = [
        axes.plot(own, heights, marker, color=colour, markersize=5, alpha=0.85)[0]
        for own, colour, marker in zip(scores, COLOURS, MARKERS, strict=False)
    ]
    names = [shortened(name, 24) for name, _ in boards]
    legend = figure.legend(marks, names, loc="outside upper right", ncols=2, handletextpad=0.1)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def _clearest(findings: BoardFindings, table: pd.DataFrame, meaning: str) -> Figure:
    table = table.head(_ITEMS).sort_values("difference", ascending=False)
    values = table["context"]
    if len(findings.boards.contexts) > 1:  # each is then COLUMN=VALUE
        values = values.str.partition("=")[2]
    names = [
        f"{shortened(item, 20)} · {shortened(value, 14)}"
        for item, value in zip(table["item"], values, strict=True)
    ]
    figure, axes = rows(names, meaning, extra=0.6, longest=37)
    axes.locator_params(axis="x", nbins="auto")  # long names leave little room
    heights, is_credible = np.arange(len(table)), table["credible"].to_numpy()
    low, high = table["difference_low"], table["difference_high"]
    axes.hlines(heights, low, high, colors=list(np.where(is_credible, BLUE, GREY)), alpha=0.4, lw=5)
    for name, chosen, fill in ("Credible", is_credible, BLUE), ("May be chance", ~is_credible, "w"):
        if chosen.any():
            own = table["difference"][chosen]
            axes.plot(own, heights[chosen], "o", color=BLUE, mfc=fill, markersize=5, label=name)
    axes.axvline(0, color=GREY, lw=1)
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def differences(findings: BoardFindings) -> Figure:
    return _clearest(findings, findings.differences, "Utility there, less that overall")


def judges(findings: BoardFindings) -> Figure:
    return _clearest(findings, findings.favours, "Utility for the judge, less the reference's")


def history(findings: BoardFindings) -> Figure:
    """A panel for each leader, so that the bands do not hide each other."""
    table = findings.histories.table(pd.Series(findings.contenders))
    paths = dict(list(table.groupby("item")))
    items = [item for item in findings.contenders if item in paths]
    lines = -(-len(items) // 2)
    figure = Chart(figsize=(4.7, 0.5 + 1.25 * lines), layout="constrained")
    panels = figure.subplots(lines, 2, sharex=True, sharey=True, squeeze=False).ravel()
    for axes, item in zip(panels, items, strict=False):
        for other in paths.values():
            axes.plot(other["date"], other["elo"], color=GREY, lw=0.5, alpha=0.6)
        own = paths[item]
        axes.fill_between(
            own["date"], own["elo_low"], own["elo_high"], color=BLUE, alpha=0.25, lw=0
        )
        axes.plot(own["date"], own["elo"], color=BLUE, marker="o" if len(own) == 1 else "")
        axes.set_title(shortened(item, 24), loc="left", fontsize="medium", parse_math=False)
        axes.grid(axis="y")
    for axes in panels[len(items) :]:
        axes.set_visible(False)
    if pd.api.types.is_datetime64_any_dtype(table["date"]):
        ticks = AutoDateLocator(minticks=2, maxticks=5)  # type: ignore[no-untyped-call]
        panels[0].xaxis.set_major_locator(ticks)
        panels[0].xaxis.set_major_formatter(ConciseDateFormatter(ticks))  # type: ignore[no-untyped-call]
    else:
        panels[0].locator_params(axis="x", nbins=4)
    figure.supylabel("Elo, with its 90% band", fontsize="medium")
    return figure


BOARD_CHARTS: dict[str, Callable[[BoardFindings], Figure]] = {
    "contexts": contexts,
    "differences": differences,
    "judges": judges,
    "history": history,
}
