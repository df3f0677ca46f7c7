"""`druthers report`."""

from pathlib import Path
from typing import Annotated

import typer

import druthers
from druthers.cli import destinations, options
from druthers.cli.terminal import tell, working

EXAMPLES = (
    "report model.druthers --out report.html",
    "report model.druthers --out flavours.html --title Flavours",
    "report model.druthers --out tables.xlsx --segments 2 --line-up 3 --fix item0",
)


def run(
    model: options.ModelArgument,
    out: Annotated[
        Path,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="Write the page (.html) or the Excel workbook (.xlsx) here.",
        ),
    ],
    title: Annotated[str, typer.Option(metavar="TEXT", help="The heading.")] = "What people prefer",
    user_features: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of users to split the results by."),
    ] = None,
    features: Annotated[
        list[str] | None,
        typer.Option("--feature", metavar="COLUMN", help="Split by only this. Repeat for more."),
    ] = None,
    segments: Annotated[
        int | None, typer.Option(metavar="N", help="Exactly so many segments.")
    ] = None,
    line_up: Annotated[
        int | None, typer.Option(metavar="N", help="TURF: how many items to offer.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="TURF: any of their N favourites reaches them.")
    ] = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option("--fix", metavar="ITEM", help="TURF: always offer this. Repeat for more."),
    ] = None,
    barred: Annotated[
        list[str] | None,
        typer.Option("--bar", metavar="ITEM", help="TURF: never offer this. Repeat for more."),
    ] = None,
    scenario: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Conjoint workbook: a market to simulate.")
    ] = None,
    price: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Conjoint workbook: the price attribute.")
    ] = None,
    name_people: Annotated[
        bool, typer.Option("--name-people", help="Show people's labels, not numbers.")
    ] = False,
    overwrite: destinations.OverwriteOption = False,
) -> None:
    """Write one HTML page that explains the result, or an Excel workbook of its tables."""
    destinations.check_output(out, model, user_features, scenario)
    with working("Writing the report"):
        druthers.load(model).report(
            out, title=title, user_features=user_features, features=features, segments=segments,
            line_up=line_up, top=top, fixed=fixed, barred=barred, scenario=scenario, price=price,
            name_people=name_people, overwrite=overwrite,
        )  # fmt: skip
    tell(f"Wrote {out}." + " Open it in a browser." * (out.suffix.lower() != ".xlsx"))
