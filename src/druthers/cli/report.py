"""`druthers report`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import druthers
from druthers.cli import destinations, options
from druthers.cli.terminal import tell, working

EXAMPLES = (
    "report model.druthers --out report.html",
    "report model.druthers --out flavours.html --title Flavours",
    "report study.druthers --out client.html --scenario market.csv --price price --cost 10",
    "report model.druthers --out tables.xlsx --segments 2 --line-up 3 --fix item0",
)


def _conjoint(metavar: str, meaning: str) -> Any:
    return typer.Option(metavar=metavar, help=meaning, rich_help_panel="Conjoint studies")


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
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="The heading.")] = None,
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
        int | None, typer.Option(metavar="N", help="How many items, or new products, to offer.")
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="N", help="TURF: any of their N favourites reaches them.")
    ] = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option(
            "--fix", metavar="WHAT", help="Always this item, or only NAME=LEVEL. Repeatable."
        ),
    ] = None,
    barred: Annotated[
        list[str] | None,
        typer.Option("--bar", metavar="WHAT", help="Never this item, or NAME=LEVEL. Repeatable."),
    ] = None,
    scenario: Annotated[Path | None, _conjoint("FILE", "The market to simulate.")] = None,
    base: Annotated[Path | None, _conjoint("FILE", "A market with a column known_share.")] = None,
    price: Annotated[str | None, _conjoint("COLUMN", "The price attribute. Adds revenue.")] = None,
    cost: Annotated[
        str | None, _conjoint("AMOUNT|FILE", "Adds profit. Readers can then see the costs.")
    ] = None,
    alternative: Annotated[str | None, _conjoint("NAME", "Whose price curve to give.")] = None,
    forbidden: Annotated[Path | None, _conjoint("FILE", "Combinations not to offer.")] = None,
    name_people: Annotated[
        bool, typer.Option("--name-people", help="Show people's labels, not numbers.")
    ] = False,
    overwrite: destinations.OverwriteOption = False,
) -> None:
    """Write one HTML page that explains the result, or an Excel workbook of its tables."""
    destinations.check_output(
        out, model, user_features, scenario, base, forbidden, Path(cost) if cost else None
    )
    with working("Writing the report"):
        fitted = druthers.load(model)
        named = options.parse_levels if fitted.attributes else lambda written: written
        fitted.report(
            out, title=title, user_features=user_features, features=features, segments=segments,
            line_up=line_up, top=top, fixed=named(fixed), barred=named(barred), scenario=scenario,
            base=base, price=price, cost=cost, alternative=alternative, forbidden=forbidden,
            name_people=name_people, overwrite=overwrite,
        )  # fmt: skip
    tell(f"Wrote {out}." + " Open it in a browser." * (out.suffix.lower() != ".xlsx"))
