"""`druthers results`."""

from pathlib import Path
from typing import Annotated

import typer

import druthers
from druthers.cli import destinations, options
from druthers.cli.terminal import tell, working

EXAMPLES = (
    "results model.druthers --out rankings",
    "results model.druthers --recommend 10 --out top-ten",
)


def run(
    model: options.ModelArgument,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FOLDER", help="A new folder, or an empty one.")
    ],
    recommend: Annotated[
        int | None,
        typer.Option(metavar="N", help="Each person's best N unseen items, and no whole ranking."),
    ] = None,
    seen: Annotated[
        bool, typer.Option("--seen", help="Recommend the items in their answers too.")
    ] = False,
    order: options.OrderOption = None,
    level: options.LevelOption = 0.9,
    scale: Annotated[
        str, typer.Option(metavar="NAME", help="score, utility, elo or jod.")
    ] = "score",
    anchor: Annotated[str | None, typer.Option(metavar="ITEM", help="Put it at zero.")] = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    overwrite: destinations.OverwriteOption = False,
) -> None:
    """Write each person's ranking or recommendations as Parquet, however many people there are."""
    with working("Writing"):
        fitted = druthers.load(model)
        fitted.write_results(
            out,
            recommend=recommend,
            seen=seen,
            order=(order or "choice").lower(),
            level=level,
            scale=scale.lower(),
            anchor=anchor,
            workers=workers,
            client=scheduler,
            overwrite=overwrite,
        )
    tell(f"Wrote {out}, with the {'recommendations' if recommend else 'ranking'} of each person.")
