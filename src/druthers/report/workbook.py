"""The sheets of the Excel workbook: a study's tables, under headings that a client can read."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from druthers.analysis.insight.banners import FALSE_MARKS, FEWEST_TESTED
from druthers.analysis.insight.sample import effective
from druthers.api.rank import rank
from druthers.core import limits
from druthers.core.errors import DruthersError
from druthers.core.limits import SMALLEST_GROUP
from druthers.core.progress import steps
from druthers.data.respondents import natural_order
from druthers.report import board_sheets, excel, privacy, study, summary
from druthers.report.brief import Brief
from druthers.report.excel import Block, Column, Sheet
from druthers.report.findings import Findings
from druthers.report.headings import (
    COLUMNS,
    HUNDREDTHS,
    INTERVALS,
    MEANINGS,
    TENTHS,
    block_of,
    with_ends,
)
from druthers.report.standings import BoardFindings
from druthers.storage.atomic import replacing
from druthers.storage.record import Record

_MOST_CELLS = 2_000_000  # of a sheet
_MAY_BE_BETTER = "There were too many line-ups to rule out every other, so a better one may exist."


def write_workbook(
    record: Record, path: Path, title: str | None, brief: Brief, said: Callable[[], list[str]]
) -> None:
    """`said` gives the warnings so far."""
    found: Findings
    makers: dict[str, Callable[[Any], Iterable[Sheet]]]
    if record.fit.posterior.part_worths is not None:
        found = studied = study.StudyFindings(record, brief=brief)
        found.check_brief()
        makers = {"Part-worths": _part_worths, "Market": _market, "Best products": _best_products}
        makers |= {"Groups": _by_group, "Segments": _segments, "Holdouts": _holdouts}
        makers |= {"Respondents": _conjoint_respondents, "Flagged": _flagged}
        extent, cautions = study.extent(studied), study.cautions(studied)
        notes = [*study.notes(studied), *summary.small_groups(found)]
    else:
        found = boards = BoardFindings(record, brief=brief)
        found.check_brief()
        makers = {"Scores": _scores, **board_sheets.makers(boards)}
        if found.is_of_people or brief.asks_for_line_up:
            makers |= {"Banner": _banners, "Segments": _segments, "TURF": _turf}
            makers |= {"Respondents": _respondents, "Flagged": _flagged}
        extent, cautions = summary.extent(found), list(summary.cautions(found))
        notes = list(summary.notes(found))
    sheets, missing = list[Sheet](), []
    for name, make in steps(makers.items(), "tables"):
        try:
            for sheet in make(found):
                sheets.append(sheet)  # one at a time, since the next may be refused
        except DruthersError as error:
            is_asked = name == "Best products" and brief.asks_for_line_up
            if is_asked or name in ("Part-worths", "Market", "Groups", "Scores"):
                raise
            missing.append((name, str(error)))
    about = _about(found, extent, sheets, cautions, missing, [*notes, *said()])
    with replacing(path) as stream:
        excel.write(stream, [about, *sheets], found.title if title is None else title)


def _about(
    found: Findings,
    extent: str,
    sheets: list[Sheet],
    cautions: list[str],
    missing: list[tuple[str, str]],
    notes: list[str],
) -> Sheet:
    def block(rows: list[tuple[str, str]], left: str, right: str) -> list[Block]:
        columns = zip((left, right), zip(*rows, strict=True), strict=False)
        return [Block([Column(*own) for own in columns])] if rows else []

    answers, method = found.record.answers, found.record.settings.method
    weight, facts = answers.weight[answers.per_user() > 0], [("Answers", extent)]
    if len(weight) > 1:
        worth = f"Weighted. The sample is as precise as {effective(weight):,.0f} unweighted people."
        used = np.ptp(weight) > 0.0 and not found.record.fit.posterior.population.is_unanimous
        facts.append(("Weights", worth if used else "Not weighted."))
    facts.append(("Method", f"druthers {version('druthers')}, {method} method."))
    facts += [("Caution", caution) for caution in cautions]
    blocks = block(facts, "The study", "")
    blocks += block([(sheet.name, sheet.summary) for sheet in sheets], "Sheet", "Holds")
    blocks += block(missing, "Not included", "Why")
    blocks += block([("", note) for note in found.sendable(notes)], "Notes on the data", "")
    whom = "The figures speak for people like those who answered."
    return Sheet("About", whom if found.is_of_people else "What the sheets hold.", blocks)


def _scores(found: Findings) -> Iterator[Sheet]:
    """A study of people leads with ratio scores, and a leaderboard with Elo."""
    study, boards = found.maxdiff, found.boards
    is_board = not found.is_maxdiff and (bool(boards.circumstances) or not found.is_of_people)
    in_elo = partial(rank, found.record, scale="elo", boards=boards, maxdiff=study)
    if is_board or not found.has("ratios"):
        table, first = in_elo(), ["elo", "score"]
    else:
        table, first = found.ratios, ["ratio", "important"]
        if found.has("sample"):  # as the average of the respondents' rows
            utility = pd.Series(study.overall("utility").value, found.record.answers.items)
            table = table.assign(utility=table["item"].map(utility))
        if not found.is_maxdiff:  # votes on pairs, whose readers expect both
            table = table.merge(in_elo()[["item", *with_ends("elo")]], on="item")
    names = ["item", "rank", *with_ends(*first), "rank_low", "rank_high", "score", "utility"]
    names += [*with_ends("elo"), "answers", "last_seen", "idle"]
    names = [name for name in dict.fromkeys(names) if name in table]
    zero = (
        "the anchor, so an item above zero is important"
        if study.is_anchored
        else "the average item"
    )
    whose = "one person's " * found.is_of_people
    notes = [meaning for name, meaning in MEANINGS.items() if name in names]
    notes += [f"Utility: zero is {zero}. A lead of 1 wins 84% of {whose}choices between two."]
    block = block_of(table[names])
    yield Sheet("Scores", "Every item, best first.", [block], [*notes, INTERVALS])


def _group_scores(found: Findings) -> Sheet:
    """Where there are too many items for a banner."""
    tables = found.group_rankings
    _check_cells(sum(own.size for own in tables.values()), "groups --feature COLUMN")
    table = pd.concat(tables, names=["feature"]).reset_index("feature")
    notes = [*map(found.verdict_on, tables), MEANINGS["score"], INTERVALS]
    block = block_of(table.drop(columns="log_bayes_factor"))
    return Sheet("Scores by group", "Win scores, for each group of people.", [block], notes)


def _banners(found: Findings) -> Iterator[Sheet]:
    if not found.brief.has("user_features") and found.record.user_features is None:
        return
    if not found.has("sample"):
        yield _group_scores(found)
        return
    tables = {"ratio": found.banner}
    if found.maxdiff.is_anchored:
        tables["important"] = found.banner_on("important")
    marks = (
        "A letter beside a figure names a group of the same question that this one is credibly "
        f"above. About {FALSE_MARKS:.0%} of a question's marks, at most, are expected to be false. "
        f"Groups with an effective base under {FEWEST_TESTED} are not compared."
    )
    for scale, banner in tables.items():
        groups = [own for _, own in banner.groupby(["feature", "letter"], sort=False)]
        columns = [Column("Item", groups[0]["item"].tolist())]
        above: list[list[Any]] = [["", "", "People", "Effective base"]]
        for own in groups:
            first, marked = own.to_dict("records")[0], own["above"].ne("").tolist()
            columns.append(Column(first["letter"], own[scale].tolist(), TENTHS, marked))
            feature = first["feature"] * (first["letter"] == "A")
            above.append([feature, first["group"], first["people"], first["effective"]])
            if first["letter"]:
                columns.append(Column("", own["above"].tolist(), "", marked))
                above.append([""] * 4)
        name = "Banner" if scale == "ratio" else "Banner of importance"
        what = "Ratio scores" if scale == "ratio" else "The share to whom each item is important"
        block = Block(columns, above=list(zip(*above, strict=True)))
        yield Sheet(name, f"{what}, for each group of people.", [block], [marks, MEANINGS[scale]])
    blocks = [block_of(table) for table in tables.values()]
    yield Sheet("Banner intervals", "The banner's figures, a row each.", blocks, [INTERVALS])


def _segments(found: Findings) -> Iterator[Sheet]:
    sizes, counts = found.segments, found.segment_counts
    if len(sizes) > 1:
        shown, tables, meaning = found.large_segments, *_segment_figures(found)
        above = [
            ["People", found.people, *shown["people"].tolist()],
            ["Share, %", 100, *(100.0 * shown["share"]).tolist()],
        ]
        blocks = list[Block]()
        for caption, (table, form) in tables.items():
            columns = [Column(str(table.index.name).capitalize(), table.index.tolist())]
            columns.append(Column("Total", table["total"].tolist(), form))
            for number in shown["segment"]:
                highest = table[shown["segment"]].idxmax(axis=1).eq(number).tolist()
                columns.append(Column(f"Segment {number}", table[number].tolist(), form, highest))
            blocks.append(Block(columns, caption, [] if blocks else above))
        words = {"likes": "Likes more", "dislikes": "Likes less", "marks": "Who they are"}
        words = {name: heading for name, heading in words.items() if shown[name].ne("").any()}
        profile = [Column("", list(words.values())), Column("", [""] * len(words))]
        for number, own in zip(
            shown["segment"], shown[list(words)].to_numpy().tolist(), strict=True
        ):
            profile.append(Column(f"Segment {number}", own, is_prose=True))
        blocks += [Block(profile, "Beside everyone else")] * bool(words)
        notes = [found.doubt_of_count, "Each row's highest segment is shaded.", meaning]
        notes.append(sizes.attrs.get("note", ""))
        yield Sheet(
            "Segments", "Kinds of people, and what each likes.", blocks, [*filter(None, notes)]
        )
    table = counts.assign(used=counts["segments"].eq(len(sizes)))
    notes = [
        "A lower BIC is better. People may differ within a segment too, so one segment does not "
        "mean that they agree. Certainty runs from 0, if nobody's segment can be told, to 1. "
        "Automatic marks the number of clearly distinct segments."
    ]
    yield Sheet("Segment fit", "How well each number of segments fits.", [block_of(table)], notes)


def _segment_figures(found: Findings) -> tuple[dict[str, tuple[pd.DataFrame, str]], str]:
    """By caption, a table with a `total` and a column for each segment, and its format; a note."""
    if isinstance(found, study.StudyFindings):
        importance, worths = found.segment_importance, found.segment_part_worths
        return {"Importance, %": (importance, TENTHS), "Part-worths": (worths, HUNDREDTHS)}, ""
    scale = "ratio" if found.has("ratios") else "score"
    total = (found.ratios if scale == "ratio" else found.ranking).set_index("item")[scale]
    scores = found.segment_rankings_on(scale).pivot(index="item", columns="segment", values=scale)
    table = scores.loc[total.index].assign(total=total)
    return {f"{COLUMNS[scale][0]}s": (table, TENTHS)}, MEANINGS[scale]


def _turf(found: Findings) -> Iterator[Sheet]:
    line_ups, steps, brief = found.line_ups, found.reach, found.brief
    names = line_ups.filter(like="item_").agg(" + ".join, axis=1)
    table = line_ups[["rank", *with_ends("reach", "behind"), "frequency"]]
    table.insert(0, "line-up", names)
    steps = steps[["item", "step", *with_ends("reach"), "gain"]]
    notes = [
        f"A person is reached if the line-up has {found.reached_by}. Frequency is how many of its "
        "items would reach an average person.",
        f"{INTERVALS} A runner-up whose gap may be zero could truly be the best.",
        "No other line-up reaches more of the sample."
        if line_ups["search"].iloc[0] == "exhaustive"
        else _MAY_BE_BETTER,
    ]
    for words, items in ("Always offered", brief.fixed), ("Never offered", brief.barred):
        notes += [f"{words}: {'; '.join(map(str, items))}."] if items else []
    blocks = [block_of(table, "The best line-ups"), block_of(steps, "The first, item by item")]
    yield Sheet("TURF", "The line-ups that reach the most people.", blocks, notes)


def _people(
    found: Findings, table: pd.DataFrame, fixed: int, form: str, more: Iterable[Column] = ()
) -> Block:
    """The first `fixed` columns are the product's, and the rest have the users' labels."""
    about = found.of_people(table.iloc[:, :fixed])
    if not found.brief.name_people:
        about = about.assign(weight=privacy.shared_weights(about["weight"].to_numpy()))
    about = about.iloc[natural_order(pd.Index(about["user"]))]
    scores = table.iloc[:, fixed:].items()
    rest = [*more, *(Column(str(name), cells.tolist(), form) for name, cells in scores)]
    rest = [column._replace(cells=[column.cells[row] for row in about.index]) for column in rest]
    return Block([*block_of(about).columns, *rest])


def _about_people(found: Findings) -> list[str]:
    note = (
        "People are numbered at random, and the numbers are not their IDs. A weight that under "
        f"{SMALLEST_GROUP} of them have is averaged with the nearest."
    )
    return [] if found.brief.name_people else [note]


def _check_cells(cells: int, topic: str = "respondents") -> None:
    remedy = f"druthers explain MODEL {topic} --format csv writes them."
    limits.check(cells, _MOST_CELLS, "cells", "The sheet", remedy)


def _memberships(found: Findings) -> Iterator[Column]:
    if found.has("segments") and len(found.segments) > 1:
        members = found.explain.memberships(found.brief.segments)
        yield from block_of(members[["segment"]]).columns
        for number, (_, chances) in enumerate(members.iloc[:, 3:].items(), 1):
            yield Column(f"Chance of segment {number}", chances.tolist(), "0%")


def _respondents(found: Findings) -> Iterator[Sheet]:
    _check_cells(found.people * len(found.ranking))
    block = _people(found, found.explain.respondents(), 3, TENTHS, _memberships(found))
    yield Sheet("Respondents", "Each person's ratio scores.", [block], _about_people(found))
    zero = "the anchor" if found.maxdiff.is_anchored else "their average item"
    block = _people(found, found.explain.respondents(scale="utility"), 3, HUNDREDTHS)
    yield Sheet(
        "Utilities", f"Each person's utilities. Zero is {zero}.", [block], _about_people(found)
    )


def _part_worths(found: study.StudyFindings) -> Iterator[Sheet]:
    note = "An attribute's range of part-worths as a share of all, averaged over people."
    block = block_of(found.importance)
    yield Sheet("Importance", "How much each attribute matters.", [block], [note, INTERVALS])
    note = (
        "An attribute's part-worths sum to zero. A lead of 1 wins 84% of one person's choices "
        "between two. Zero-centred figures are scaled so that the average attribute spans 100."
    )
    block = block_of(found.part_worths)
    yield Sheet("Part-worths", "What each level is worth.", [block], [note, INTERVALS])


def _market(found: study.StudyFindings) -> Iterator[Sheet]:
    explain, brief, price = found.explain, found.brief, found.brief.price
    if price is not None:
        note = (
            "The median over people, in the units of the price. It ignores competition, and is "
            "empty where no amount bounds it."
        )
        block, what = block_of(explain.willingness_to_pay(price)), "What a level is worth in money."
        yield Sheet("Willingness to pay", what, [block], [note, INTERVALS])
    if brief.has("scenario"):
        (names, offered), shares = found.scenario, found.market_shares
        products = [Column("Alternative", list(names)), *_as_written(offered.profiles.table())]
        blocks, notes = [block_of(shares), Block(products, "The scenario")], _about_market(found)
        yield Sheet("Shares", "Shares of choice in the scenario.", blocks, notes)
        if price is not None:
            block = block_of(explain.price_curve(alternative=brief.alternative, **found.market))
            what = "One product at each price, with its rivals unchanged."
            yield Sheet("Price curve", what, [block], notes)


def _about_market(found: study.StudyFindings) -> list[str]:
    costed = "Profit is the price less the cost, times the share. The same costs apply to all."
    notes = found.market_shares.attrs.get("note"), costed * found.brief.has("cost"), INTERVALS
    return list(filter(None, notes))


def _as_written(table: pd.DataFrame) -> list[Column]:
    """For columns that have the user's names."""
    return [Column(str(name), cells.tolist()) for name, cells in table.items()]


def _best_products(found: study.StudyFindings) -> Iterator[Sheet]:
    if not (brief := found.brief).has("scenario"):
        return
    limits = {"fixed": brief.fixed, "barred": brief.barred, "forbidden": brief.forbidden}
    count = 1 if brief.line_up is None else brief.line_up
    table = found.explain.best_products(n=count, **found.market, **limits)
    made = table.iloc[:, 1 : 1 + len(found.importance)]
    name, *figures = block_of(table.drop(columns=[*made.columns, "search"])).columns
    goal = next(own for own in ("profit", "revenue", "share") if own in table)
    notes = ["Every product of the scenario counts as a rival, and stays on sale."]
    notes += [_MAY_BE_BETTER] * (table["search"].iloc[0] != "exhaustive")
    block = Block([name, *_as_written(made), *figures])
    what = f"What is expected to win the most {goal}, if added to the scenario."
    yield Sheet("Best products", what, [block], [*notes, *_about_market(found)])


def _holdouts(found: study.StudyFindings) -> Iterator[Sheet]:
    what = "Predicted and actual shares, in tasks that were hidden from a refit."
    yield Sheet("Holdouts", what, [block_of(found.holdouts)], [found.holdouts.attrs["note"]])


def _flagged(found: Findings) -> Iterator[Sheet]:
    table = found.listed_as_flagged
    table = table.assign(flag=np.where(table["random"], "random", "one side"))
    what = f"{len(table):,} of {len(found.raters):,} people seem to have answered carelessly."
    note = (
        "Clicking at random, or keeping to one side, explains their answers better than any steady "
        "taste. They are in the fit. To leave them out: druthers explain MODEL raters "
        "--without-flagged NEW"
    )
    block = block_of(table[["user", "flag", "answers", "accuracy"]])
    yield Sheet("Flagged", what, [block], [note, *_about_people(found)])


def _by_group(found: study.StudyFindings) -> Iterator[Sheet]:
    explain, brief, features = found.explain, found.brief, found.split_by
    calls: dict[str, Callable[..., pd.DataFrame]] = {
        "Importance": explain.importance,
        "Part-worths": explain.part_worths,
    }
    if brief.scenario is not None:
        calls["Shares"] = lambda **split: explain.shares(**found.market, **split)
    for name, call in calls.items() if features else ():
        tables = {own: call(feature=own, user_features=found.splits.features) for own in features}
        table = pd.concat(tables, names=["feature"]).reset_index("feature")
        yield Sheet(f"{name} by group", "For each group of people.", [block_of(table)], [INTERVALS])


def _conjoint_respondents(found: study.StudyFindings) -> Iterator[Sheet]:
    _check_cells(found.people * len(found.part_worths))
    block = _people(found, found.explain.respondents(), 6, HUNDREDTHS, _memberships(found))
    what = "Each person's part-worths and importances."
    yield Sheet("Respondents", what, [block], _about_people(found))
