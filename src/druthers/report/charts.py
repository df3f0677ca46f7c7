"""The report's charts. Each shows a bounded number of rows, however many items there are."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from scipy.special import betaincinv

from druthers.core.arguments import one_of
from druthers.core.errors import InputError
from druthers.report.drawing import BLUE, COLOURS, GREY, INK, MARKERS, ORANGE, blank, rows, styled
from druthers.report.findings import TOP, Findings
from druthers.report.standings import BoardFindings
from druthers.report.standings_charts import BOARD_CHARTS
from druthers.report.study import StudyFindings
from druthers.report.study_charts import STUDY_CHARTS
from druthers.report.text import percent

RANKED = 20  # items in the ranking's chart
_FEW = 8  # items in a smaller chart
_POINTS = 250  # along a curve


def ranking(findings: Findings) -> Figure:
    table = findings.ranking.head(RANKED)
    figure, axes = rows(table["item"], "Score, with its 90% interval", extra=0.4)
    heights = np.arange(len(table))
    axes.hlines(heights, table["score_low"], table["score_high"], color=BLUE, alpha=0.4, lw=5)
    axes.plot(table["score"], heights, "o", color=BLUE, markersize=5)
    return figure


def overview(findings: Findings) -> Figure:
    """Every item's score against its rank."""
    table = findings.ranking
    table = table.iloc[np.unique(np.linspace(0, len(table) - 1, _POINTS).astype(int))]
    figure, axes = blank(2.4)
    low, high = table["score_low"], table["score_high"]
    axes.fill_between(table["rank"], low, high, color=BLUE, alpha=0.25, lw=0, label="90% interval")
    axes.plot(table["rank"], table["score"], color=BLUE)
    axes.set(xlabel="Rank", ylabel="Score", ylim=(0, 100), xlim=(1, max(2, table["rank"].max())))
    axes.grid(axis="y")
    axes.legend(loc="upper right")
    return figure


def leaders(findings: Findings) -> Figure:
    table = findings.leaders.nlargest(_FEW, ["p_best", "p_top"])
    figure, axes = rows(table["item"], "Chance, given the answers so far", extra=0.6)
    heights = np.arange(len(table))
    axes.barh(heights, table["p_top"], 0.75, color=BLUE, alpha=0.25, label=f"In the top {TOP}")
    axes.barh(heights, table["p_best"], 0.4, color=BLUE, label="First")
    axes.set_xlim(0, 1.06)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=2, reverse=True)
    return figure


def head_to_head(findings: Findings) -> Figure:
    items = findings.contenders
    table = findings.head_to_head.pivot(index="a", columns="b", values="p_picked")
    shares = table.reindex(index=items, columns=items).to_numpy()
    numbered = [f"{place}. {item}" for place, item in enumerate(items, 1)]
    of = "people who pick" if findings.speaks_for_people else "wins for"
    figure, axes = rows(numbered, f"% of {of} the row over the column", extra=0.7)
    places = np.arange(len(items))
    # The range is widened to keep the cells pale enough for dark digits.
    axes.pcolormesh(places, places, shares, cmap="RdBu", vmin=-0.25, vmax=1.25, edgecolor="white")
    for row, column in zip(*np.nonzero(np.isfinite(shares)), strict=True):
        axes.text(column, row, f"{100 * shares[row, column]:.0f}", ha="center", va="center")
    axes.set_xticks(places, [f"{place + 1}." for place in places])
    axes.tick_params(axis="x", length=0, labeltop=True, labelbottom=False)
    axes.spines["bottom"].set_visible(False)
    axes.grid(visible=False)
    return figure


def divisiveness(findings: Findings) -> Figure:
    """The most divisive items, and the least."""
    table, half = findings.divisiveness, _FEW // 2
    if len(table) > _FEW:
        table = pd.concat([table.head(half), table.tail(half)])
    figure, axes = rows(table["item"], "Divisiveness, from 0 to 100", extra=0.3)
    bars = axes.barh(np.arange(len(table)), table["divisiveness"], 0.6, color=BLUE)
    axes.bar_label(bars, fmt="{:.0f}", padding=3)
    axes.set(xlim=(0, 112), xticks=[0, 50, 100])
    if between := len(findings.divisiveness) - len(table):
        axes.axhline(half - 0.5, color=INK, ls=":", lw=1, label=f"{between:,} more in between")
        figure.legend(loc="outside upper right")
    return figure


def taste(findings: Findings) -> Figure:
    """The items at the two ends of the first axis."""
    table = findings.axes
    table = table[table["axis"] == 1]
    figure, axes = rows(table["item"], "Items on the same side are liked together", extra=0.2)
    colours = np.where(table["loading"] > 0, BLUE, ORANGE)
    axes.barh(np.arange(len(table)), table["loading"], 0.6, color=list(colours))
    axes.axvline(0, color=GREY, lw=1)
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)
    return figure


def segments(findings: Findings) -> Figure:
    """Each segment's scores, for the items that some segment puts near its top."""
    table = findings.segment_rankings
    scores = table.pivot(index="item", columns="segment", values="score")
    items = table.sort_values("rank", kind="stable")["item"].unique()[: _FEW + 4]
    scores = scores.loc[items].sort_values(scores.columns[0], ascending=False)
    figure, axes = rows(scores.index, "Score within the segment", extra=0.7)
    heights = np.arange(len(scores))
    axes.hlines(heights, scores.min(axis=1), scores.max(axis=1), color=GREY, lw=0.8)
    for name, colour, marker in zip(scores, cycle(COLOURS), cycle(MARKERS), strict=False):
        fill = colour if int(name) <= len(COLOURS) else "none"
        axes.plot(scores[name], heights, marker, color=colour, mfc=fill, label=f"Segment {name}")
    figure.legend(loc="outside upper right", ncols=3, handletextpad=0.1, columnspacing=1)
    return figure


def reach(findings: Findings) -> Figure:
    table = findings.reach
    names = [item if step == 0 else f"+ {item}" for step, item in enumerate(table["item"])]
    figure, axes = rows(names, "People reached", extra=0.3)
    heights, before = np.arange(len(table)), table["reach"] - table["gain"]
    axes.barh(heights, before, 0.6, color=BLUE, alpha=0.25)
    added = axes.barh(heights, table["gain"], 0.6, left=before, color=BLUE)
    axes.bar_label(added, [percent(share) for share in table["reach"]], padding=3)
    axes.set(xlim=(0, 1.2), xticks=[0, 0.5, 1])
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    return figure


def raters(findings: Findings) -> Figure:
    table = findings.raters.dropna(subset="accuracy")
    flagged = table["random"] | table["one_sided"]
    figure, axes = blank(2.6)
    bins = np.arange(11) / 10
    bottom = np.zeros(len(bins) - 1)
    kinds = ("Not flagged", ~flagged, BLUE, ""), ("Flagged", flagged, ORANGE, "////")
    for name, chosen, colour, hatch in kinds:
        counts = np.histogram(table.loc[chosen, "accuracy"], bins)[0]
        if chosen.any():
            style: dict[str, Any] = {"color": colour, "hatch": hatch, "edgecolor": "white"}
            axes.bar(bins[:-1], counts, bins[1], bottom, align="edge", label=name, **style)
        bottom = bottom + counts
    axes.axvline(0.5, color=INK, ls="--", lw=1, label="Guessing")
    axes.set(xlabel="Share of a person's answers that were predicted", ylabel="People", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="y", integer=True)
    axes.legend(loc="upper left")
    return figure


def calibration(findings: Findings) -> Figure:
    table = findings.check.scores.calibration
    figure, axes = blank(2.9)
    right = table["observed"] * table["answers"]  # Jeffreys's interval
    low, high = (betaincinv(right + 0.5, table["answers"] - right + 0.5, q) for q in (0.05, 0.95))
    axes.vlines(table["predicted"], low, high, color=BLUE, alpha=0.4)
    lowest = np.floor(10 * min(table["predicted"].min(), table["observed"].min(), 0.5)) / 10
    axes.plot([lowest, 1], [lowest, 1], color=INK, ls="--", lw=1, label="As sure as it should be")
    sizes = 12 + 150 * table["answers"] / table["answers"].max()
    axes.scatter(table["predicted"], table["observed"], sizes, color=BLUE, zorder=3)
    axes.set(xlabel="How sure the model was", ylabel="How often it was right")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid()
    axes.legend(loc="lower right")
    return figure


CHARTS: dict[str, Callable[[Findings], Figure]] = {
    "ranking": ranking,
    "overview": overview,
    "leaders": leaders,
    "head_to_head": head_to_head,
    "divisiveness": divisiveness,
    "axes": taste,
    "segments": segments,
    "reach": reach,
    "raters": raters,
    "calibration": calibration,
}


def draw(findings: Findings, name: str) -> Figure:
    """A conjoint study's part-worths stand in for its ranking, which is the default chart."""
    record = findings.record
    of_study = record.fit.posterior.part_worths is not None
    name = "part_worths" if of_study and name == "ranking" else name
    if name in (CHARTS if of_study else STUDY_CHARTS):
        kind, own = ("a list of items", STUDY_CHARTS) if of_study else ("a conjoint study", CHARTS)
        raise InputError(f"The chart {name!r} is for {kind}. This model has {', '.join(own)}.")
    one_of(STUDY_CHARTS if of_study else CHARTS | BOARD_CHARTS, name, "chart", "charts")
    with styled():
        if of_study:
            found = (
                findings if isinstance(findings, StudyFindings) else StudyFindings(record, False)
            )
            return STUDY_CHARTS[name](found)
        if name in BOARD_CHARTS:
            is_ready = isinstance(findings, BoardFindings)
            return BOARD_CHARTS[name](findings if is_ready else BoardFindings(record, False))  # type: ignore[arg-type]
        return CHARTS[name](findings)
