"""Arguments and help text that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from druthers.core.errors import InputError
from druthers.methods import METHODS

if TYPE_CHECKING:
    from druthers.data.options import ReadKeywords


class Format(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


FormatOption = Annotated[
    Format,
    typer.Option(
        "--format",
        case_sensitive=False,
        metavar="FORMAT",
        help="table to read; csv or json for every row at full precision.",
    ),
]
ModelArgument = Annotated[
    Path, typer.Argument(metavar="MODEL", help="A model file from druthers fit --out.")
]
AnswersArgument = Annotated[
    str,
    typer.Argument(
        metavar="ANSWERS", help="A file of answers, such as user,winner,loser; - for stdin."
    ),
]
SeedOption = Annotated[int, typer.Option(metavar="N", help="Fixes every random draw.")]
LevelOption = Annotated[
    float, typer.Option(metavar="P", help="The chance that an interval holds the truth.")
]
OrderOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of recommendations: choice, or liking for utility alone."),
]
WorkersOption = Annotated[
    int | None, typer.Option(metavar="N", help="Run on this many local Dask workers.")
]
SchedulerOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on an existing Dask cluster.")
]
ThreadsOption = Annotated[
    int | None, typer.Option(metavar="N", help="Cores to use; by default, all.")
]
MaxPassesOption = Annotated[
    int | None, typer.Option(metavar="N", help="Stop after N passes, even if not converged.")
]
SettingsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set",
        metavar="NAME=VALUE",
        help="A setting of the method, such as factors=5 or kernel=matern. Repeat for more.",
    ),
]
FeaturesOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        rich_help_panel="Features",
        help="A table of a label, then any other columns.",
    ),
]
CategoricalOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="COLUMN",
        rich_help_panel="Features",
        help="Its numbers are codes, not amounts. Repeat for more columns.",
    ),
]


def _of_content(flag: str, meaning: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel="Features")


TextOption = Annotated[
    str | None, _of_content("--text", "Embed these texts of the item features; needs an extra.")
]
PictureOption = Annotated[
    str | None, _of_content("--picture", "The same for paths, from that file's folder.")
]
VectorOption = Annotated[
    str | None, _of_content("--vector", "Your own embeddings: lists, or COLUMN0, COLUMN1...")
]
TextModelOption = Annotated[
    str | None, _of_content("--text-model", "A folder, or a name on the hub.", "NAME")
]
PictureModelOption = Annotated[
    str | None, _of_content("--picture-model", "The same for pictures.", "NAME")
]
NewContentOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", help="New items to score from their text, picture or vector, with no refit."
    ),
]
METHOD_NAMES = ", ".join(METHODS)


class Unranked(StrEnum):
    BELOW = "below"
    NOT_SHOWN = "not-shown"


def _reading(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(
        flag, metavar=metavar, help=meaning, rich_help_panel="Reading", case_sensitive=False
    )


ColumnOption = Annotated[
    list[str] | None,
    _reading("--column", "ROLE=NAME", "Name a column, as in user=student. Repeat for more."),
]
OutcomeOption = Annotated[
    list[str] | None,
    _reading("--outcome", "VALUE=MEANING", "What a value means: a, b, tie, skip or a grade."),
]
CovariateOption = Annotated[
    list[str] | None,
    _reading("--covariate", "COLUMN", "Numbers that may favour a. Repeat for more."),
]
WhereOption = Annotated[
    list[str] | None, _reading("--where", "COLUMN=VALUE", "Read only these rows. Repeat for more.")
]
UnrankedOption = Annotated[
    Unranked | None,
    _reading("--unranked", "MEANING", "Items with no rank are below (default) or not-shown."),
]
SheetOption = Annotated[
    str | None, _reading("--sheet", "SHEET", "A workbook's sheet, by name or number.")
]
DatesOption = Annotated[
    str | None,
    _reading("--dates", "ORDER", "day-first, month-first or year-first; or numbers, if no dates."),
]
LabelsOption = Annotated[
    str | None,
    _reading("--labels", "HOW", "tidy: Tea is tea, and NA is empty. exact: all are as written."),
]
DesignOption = Annotated[
    Path | None, _reading("--design", "FILE", "What each version of the questionnaire showed.")
]


def _situated(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="COLUMN", help=meaning, rich_help_panel="Situations")


ContextOption = Annotated[
    list[str] | None,
    _situated("--context", "Items may stand differently in each value. Repeat for more."),
]
ClusterOption = Annotated[
    str | None,
    _situated("--cluster", "Answers that share a value, such as a prompt, go together; or none."),
]
TimeOption = Annotated[str | None, _situated("--time", "Dates or numbers; items may change.")]
NewItemsOption = Annotated[
    bool, typer.Option("--new-items", help="Take an unknown item as a newcomer, not as an error.")
]


def _of_attributes(flag: str, meaning: str, metavar: str = "COLUMN") -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel="Conjoint studies")


AttributeOption = Annotated[
    list[str] | None, _of_attributes("--attribute", "Use only these columns. Repeat for more.")
]
IncreasingOption = Annotated[
    list[str] | None, _of_attributes("--increasing", "A number of which nobody prefers less.")
]
DecreasingOption = Annotated[
    list[str] | None, _of_attributes("--decreasing", "A number of which nobody prefers more.")
]
CodesOption = Annotated[
    list[str] | None, _of_attributes("--categorical", "Its numbers are codes, not amounts.")
]

NumericOption = Annotated[
    list[str] | None, _of_attributes("--numeric", "Its numbers are amounts, each as written.")
]
InteractionOption = Annotated[
    list[str] | None,
    _of_attributes("--interaction", "Keep this interaction, whatever the evidence.", "A:B"),
]


def attribute_keywords(*lists: list[str] | None) -> "ReadKeywords":
    """From the options above, in their order."""
    keys = "attributes", "increasing", "decreasing", "categorical", "numeric", "interaction"
    return cast("ReadKeywords", {key: own or [] for key, own in zip(keys, lists, strict=True)})


def parse_levels(written: list[str] | None) -> dict[str, list[str]] | None:
    levels: dict[str, list[str]] = {}
    for text in written or []:
        form = "--fix and --bar as NAME=LEVEL, such as brand=Nikon"
        for name, own in parse_assignments([text], form).items():
            levels.setdefault(name, []).append(own)
    return levels or None


def parse_assignments(written: list[str], form: str, at_last: bool = False) -> dict[str, str]:
    """Each NAME=VALUE, cut at its first equals sign or its last. `form` shows how to write one."""
    assignments: dict[str, str] = {}
    for text in written:
        name, equals, value = text.rpartition("=") if at_last else text.partition("=")
        if not equals:
            raise InputError(f"Write {form}, not {text!r}.")
        if (earlier := assignments.get(name, value)) != value:
            raise InputError(f"{name!r} was given twice: {earlier!r} and {value!r}. Give one.")
        assignments[name] = value
    return assignments


def parse_settings(written: list[str] | None) -> dict[str, str]:
    return parse_assignments(written or [], "a setting as NAME=VALUE, such as factors=5")


def read_keywords(
    columns: list[str] | None,
    where: list[str] | None,
    sheet: str | None,
    outcomes: list[str] | None = None,
    unranked: Unranked | None = None,
    covariates: list[str] | None = None,
    design: Path | None = None,
    dates: str | None = None,
    labels: str | None = None,
) -> "ReadKeywords":
    """Only what was given, so that a model can supply the rest."""
    given: ReadKeywords = {"sheet": sheet}
    if columns:
        given["columns"] = parse_assignments(columns, "--column as ROLE=NAME, such as user=student")
    if where:
        given["where"] = parse_assignments(where, "--where as COLUMN=VALUE, such as language=en")
    if outcomes:
        form = "--outcome as VALUE=MEANING, such as 1=a"
        given["outcomes"] = parse_assignments(outcomes, form, at_last=True)
    if unranked:
        given["unranked"] = "below" if unranked is Unranked.BELOW else "not-shown"
    if covariates:
        given["covariates"] = covariates
    if design:
        given["design"] = design
    if dates:
        given["dates"] = dates.lower()
    if labels:
        given["labels"] = labels.lower()
    return given


def examples(*commands: str) -> str:
    return "\n\n".join(["[bold]Examples[/bold]", *(f"druthers {line}" for line in commands)])
