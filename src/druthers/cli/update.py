"""`druthers update`."""

import warnings
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import druthers
from druthers.cli import destinations, options
from druthers.cli.interrupting import Passes
from druthers.cli.output import describe
from druthers.cli.terminal import tell, working
from druthers.storage.locking import locked

EXAMPLES = (
    "update model.druthers more.csv",
    "update model.druthers more.csv --item-features items.csv --out new.druthers",
    "update model.druthers",
)


def run(
    model: options.ModelArgument,
    answers: Annotated[
        str | None,
        typer.Argument(metavar="[ANSWERS]", help="Only the new answers; - for stdin."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", metavar="MODEL", help="Save here, and keep the old model."),
    ] = None,
    refit: Annotated[
        bool | None,
        typer.Option(
            "--refit/--no-refit",
            help="Learn the population again; by default, whenever that would change a result.",
        ),
    ] = None,
    repeats: Annotated[
        bool,
        typer.Option("--repeats", help="Answers that equal earlier ones are real: count them."),
    ] = False,
    overwrite: destinations.OverwriteOption = False,
    item_features: options.FeaturesOption = None,
    user_features: options.FeaturesOption = None,
    item_categorical: options.CategoricalOption = None,
    user_categorical: options.CategoricalOption = None,
    text: options.TextOption = None,
    picture: options.PictureOption = None,
    vector: options.VectorOption = None,
    text_model: options.TextModelOption = None,
    picture_model: options.PictureModelOption = None,
    threads: options.ThreadsOption = None,
    workers: options.WorkersOption = None,
    scheduler: options.SchedulerOption = None,
    max_passes: options.MaxPassesOption = None,
    columns: options.ColumnOption = None,
    outcomes: options.OutcomeOption = None,
    covariates: options.CovariateOption = None,
    where: options.WhereOption = None,
    unranked: options.UnrankedOption = None,
    sheet: options.SheetOption = None,
    dates: options.DatesOption = None,
    design: options.DesignOption = None,
    labels: options.LabelsOption = None,
    numeric: options.NumericOption = None,
) -> None:
    """Take in new answers, people and items.

    Without --out, MODEL is replaced once the new file is complete. Without ANSWERS, it is refitted.
    """
    target = out or model
    if model.is_file():  # if not, loading says so
        destinations.check_model_output(
            target, answers, item_features, user_features, design, overwrite=overwrite
        )
    # Held from reading to saving, so that another update of this file starts from the result.
    turn = locked(target) if model.is_file() else nullcontext()
    with turn, working("Updating") as reword, Passes() as passes:
        with warnings.catch_warnings(action="ignore", category=druthers.DruthersWarning):
            old = druthers.load(model)  # this update may be what mends them
        new = old.update(
            answers,
            refit=refit,
            repeats=repeats,
            item_features=item_features,
            user_features=user_features,
            item_categorical=item_categorical or None,
            user_categorical=user_categorical or None,
            text=text,
            picture=picture,
            vector=vector,
            text_model=text_model,
            picture_model=picture_model,
            threads=threads,
            workers=workers,
            client=scheduler,
            max_passes=max_passes,
            progress=passes,
            **options.read_keywords(
                columns, where, sheet, outcomes, unranked, covariates, design, dates, labels
            )
            | {"numeric": numeric or []},
        )
        reword("Saving")
        new.save(target, overwrite=overwrite)
    describe(new)
    if not new.attributes and len(items := new.items[len(old.items) :]):
        tell(f"New items: {len(items):,}, such as {items[0]!r}.", "Note")
    tell(f"Saved {target}, with the answers.")
    passes.exit_if_interrupted()
