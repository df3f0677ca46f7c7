"""Results on stdout, as a table, CSV or JSON, and what several commands say beside them."""

import json
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from druthers.cli.options import Format
from druthers.cli.terminal import note_once, plain, tell

if TYPE_CHECKING:
    import pandas as pd

    from druthers import Model

#: More rows than anyone reads; laying them all out could take minutes.
TABLE_ROWS = 1000
_LABEL_COLUMNS = (
    "group",
    "context",
    "judge",
    "user",
    "item",
    "a",
    "b",
    "method",
    "c",
    "order",
    "outcome",
    "marks",
    "likes",
    "dislikes",
    "advice",
    "attribute",
    "level",
    "alternative",
)
_GAP = "  "  # between columns, as Rich leaves it
_DECIMALS = {"ratio": 1, "elo": 0, "jod": 2, "utility": 2, "score": 1}


def show(frame: "pd.DataFrame", form: Format, columns: Mapping[str, str]) -> None:
    """`columns` gives the table's headings, and for each a template over the frame's columns."""
    frame = with_dates_as_text(frame)
    if form is Format.CSV:
        _write(as_csv(frame))
    elif form is Format.JSON:
        has_gaps = frame.isna().any(axis=None)
        filled = frame.astype(object).where(frame.notna(), None) if has_gaps else frame
        show_json(filled.to_dict("records"))
    else:
        _show_table(frame, columns)


def with_dates_as_text(frame: "pd.DataFrame") -> "pd.DataFrame":
    """As in ISO 8601, with the time of day only in a column that has any."""
    for name in frame.select_dtypes("datetime").columns:
        dates = frame[name]
        has_hours = (dates.dropna() != dates.dropna().dt.normalize()).any()
        frame = frame.assign(**{name: dates.dt.strftime("%Y-%m-%d" + " %H:%M:%S" * int(has_hours))})
    return frame


def as_they_are(*names: str) -> dict[str, str]:
    """Columns for `show` that need no formatting."""
    return {name: f"{{{name}}}" for name in names}


def show_json(value: object) -> None:
    # Not pandas' to_json, which rounds to 15 digits.
    _write(f"{json.dumps(value, allow_nan=False)}\n".encode())


def show_ranking(ranking: "pd.DataFrame", form: Format, level: float) -> None:
    scale = next(name for name in _DECIMALS if f"{name}_low" in ranking)
    digits = f"z.{_DECIMALS[scale]}f"
    interval = f"{{{scale}_low:{digits}}} to {{{scale}_high:{digits}}}"
    usual = scale == "score"
    columns = {
        **as_they_are(
            *(name for name in ("group", "context", "user") if name in ranking), "rank", "item"
        ),
        scale: f"{{{scale}:{digits}}}",
        f"{scale} {level * 100:g}%": "{score_low:.1f} - {score_high:4.1f}" if usual else interval,
        f"rank {level * 100:g}%": "{rank_low}-{rank_high}",
        **({"utility": "{utility:z.2f} ± {utility_sd:.2f}"} if usual else {"score": "{score:.1f}"}),
        "answers": "{answers:,}",
    }
    if "important" in ranking:  # in place of a column, to keep within the terminal
        del columns["answers"]
        columns["important"] = "{important:.0f}%"
    if form is not Format.TABLE:
        show(ranking, form, columns)
        return
    active = ranking[~ranking["idle"]] if "idle" in ranking else ranking
    if len(active) < len(ranking):  # in place of a column, to keep within the terminal
        del columns["utility" if usual else "score"]
        since = (
            with_dates_as_text(ranking)["last_seen"]
            .astype(str)
            .str.replace(r" .*|\.0$", "", regex=True)
        )
        ranking, columns["idle since"] = (
            ranking.assign(since=since.where(ranking["idle"], "")),
            "{since}",
        )
    show(ranking, form, columns)
    if scale != "ratio":
        _mention_other_order(active.head(TABLE_ROWS), scale)


def show_part_worths(worths: "pd.DataFrame", form: Format, level: float) -> None:
    columns = {
        **as_they_are("attribute", "level"),
        "part-worth": "{part_worth:z.2f}",
        f"part-worth {level * 100:g}%": "{part_worth_low:z.2f} to {part_worth_high:z5.2f}",
        "spread between people": "{spread:.2f}",
    }
    show(worths, form, columns)


def _mention_other_order(ranking: "pd.DataFrame", scale: str) -> None:
    """If the column that does not decide the ranks is visibly out of order."""
    other = "utility" if scale == "score" else "score"
    rises = ranking[other].round(_DECIMALS[other]).diff().gt(0) & ranking["rank"].gt(1)
    if rises.any():
        item = ranking["item"][rises].iloc[0]
        tell(
            f"Ranks follow {scale}; by {other}, {item!r} would be higher. A score is drawn towards "
            "50 where people differ about the item, or little is known of it; a utility is not.",
            "Note",
        )


def describe(model: "Model") -> None:
    for line in str(model).splitlines():
        tell(line)
    for note in model.notes:
        note_once(note)


def mention_strangers(users: "pd.Series[str]", model: "Model") -> None:
    if len(strangers := users[(users != "") & ~users.isin(model.users)]):
        tell(
            f"Users that the model does not know, such as {strangers.iloc[0]!r}, count as new "
            f"people ({len(strangers):,} of {len(users):,} rows).",
            "Note",
        )


def as_csv(frame: "pd.DataFrame", separator: str = ",") -> bytes:
    from druthers.data import spreadsheet

    return spreadsheet.as_csv(frame, separator, _LABEL_COLUMNS)


def _write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def _padded(cell: Text, width: int, heading: str) -> str:
    room = " " * (width - cell.cell_len)
    return cell.plain + room if heading in _LABEL_COLUMNS else room + cell.plain


def _show_table(frame: "pd.DataFrame", columns: Mapping[str, str]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    # In less room, Rich would squeeze out the labels and cut digits off the numbers.
    console = Console(width=max(Console().width, 80))
    rows = frame.head(TABLE_ROWS).to_dict("records")
    values = [{str(name): value for name, value in row.items()} for row in rows]
    cells = {name: [plain(own.format_map(row)) for row in values] for name, own in columns.items()}
    widths = [max(own.cell_len for own in (plain(name), *cells[name])) for name in columns]
    # Rich takes a millisecond a row, so it gets only the headings if no label must be folded.
    fits = sum(widths) + len(_GAP) * len(widths) <= console.width
    for heading, width in zip(columns, widths, strict=True):
        if heading in _LABEL_COLUMNS:
            table.add_column(plain(heading), overflow="fold", min_width=fits * width)
        else:
            table.add_column(plain(heading), justify="right", no_wrap=True, min_width=fits * width)
    lines = []
    for row in zip(*cells.values(), strict=True):
        if fits:
            lines.append(_GAP.join(map(_padded, row, widths, columns)) + "\n")
        else:
            table.add_row(*row)
    console.print(table)
    console.file.write("".join(lines))
    console.file.flush()
    if len(frame) > TABLE_ROWS:
        tell(f"These are {TABLE_ROWS:,} of {len(frame):,} rows; --format csv gives all.", "Note")
