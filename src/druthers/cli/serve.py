"""druthers serve"""

import signal
from pathlib import Path
from typing import Annotated

import typer

import druthers
from druthers.cli import options

EXAMPLES = (
    "serve items.csv --db survey.db",
    "serve items.csv --prompt 'Which is tastier?' --questions 12 --host 0.0.0.0",
    "serve study.toml --db study.db",
    "serve --db study.db",
    "serve model.druthers --db second.db",
)


def run(
    items: Annotated[
        str | None,
        typer.Argument(
            metavar="ITEMS",
            help="A .toml study file; a table with an item column, and perhaps a picture column "
            "and features; or a .druthers model. Left out, the study that --db remembers.",
        ),
    ] = None,
    db: Annotated[
        Path, typer.Option(metavar="FILE", help="Keeps the study and its answers.")
    ] = Path("survey.db"),
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A fitted model to start from.")
    ] = None,
    prompt: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="The question. At first, 'Which do you prefer?'"),
    ] = None,
    questions: Annotated[
        int | None, typer.Option(metavar="N", help="For each respondent. At first, 20.")
    ] = None,
    reword: Annotated[
        bool, typer.Option("--reword", help="A new prompt asks the same: keep the old answers.")
    ] = False,
    hide_labels: Annotated[
        bool | None,
        typer.Option("--hide-labels/--show-labels", help="Of items that have pictures."),
    ] = None,
    item_categorical: options.CategoricalOption = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="0.0.0.0 lets other computers in.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", help="0 takes any free one.")] = 8000,
) -> None:
    """Collect answers with a web survey that adapts to each person."""
    # Stopped by a service manager, the survey closes as tidily as by Ctrl-C.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        druthers.serve(
            items,
            db=db,
            model=model,
            prompt=prompt,
            questions=questions,
            reword=reword,
            hide_labels=hide_labels,
            item_categorical=item_categorical or (),
            host=host,
            port=port,
        )
    finally:
        signal.signal(signal.SIGTERM, before)
