"""`druthers update`."""

import warnings
from pathlib import Path
from typing import Annotated

import typer

import druthers
from druthers.cli.interrupting import Passes
from druthers.cli.options import (
    CategoricalOption,
    FeaturesOption,
    MaxPassesOption,
    ModelArgument,
    ThreadsOption,
    check_output,
)
from druthers.cli.reading import (
    ColumnOption,
    CovariateOption,
    OutcomeOption,
    SheetOption,
    UnrankedOption,
    WhereOption,
    read_keywords,
)
from druthers.cli.terminal import tell, working

EXAMPLES = (
    "update model.druthers more.csv",
    "update model.druthers more.csv --item-features items.csv --out new.druthers",
    "update model.druthers",
)


def run(
    model: ModelArgument,
    answers: Annotated[
        str | None,
        typer.Argument(metavar="[ANSWERS]", help="Only the new answers; - for stdin."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="MODEL", help="Save here, and keep the old model.")
    ] = None,
    refit: Annotated[
        bool | None,
        typer.Option(
            "--refit/--no-refit",
            help="Learn the population again; by default, unless the answers are one person's.",
        ),
    ] = None,
    item_features: FeaturesOption = None,
    user_features: FeaturesOption = None,
    item_categorical: CategoricalOption = None,
    user_categorical: CategoricalOption = None,
    threads: ThreadsOption = None,
    max_passes: MaxPassesOption = None,
    columns: ColumnOption = None,
    outcomes: OutcomeOption = None,
    covariates: CovariateOption = None,
    where: WhereOption = None,
    unranked: UnrankedOption = None,
    sheet: SheetOption = None,
) -> None:
    """Take in new answers, people and items.

    Without --out, MODEL is replaced once the new file is complete. Without ANSWERS, it is refitted.
    """
    target = out or model
    with working("Updating") as reword, Passes("Refitting", reword) as passes:
        with warnings.catch_warnings(action="ignore", category=druthers.DruthersWarning):
            old = druthers.load(model)  # this update may be what mends them
        check_output(target, Path(answers) if answers else None, item_features, user_features)
        new = old.update(
            answers,
            refit=refit,
            item_features=item_features,
            user_features=user_features,
            item_categorical=item_categorical or None,
            user_categorical=user_categorical or None,
            threads=threads,
            max_passes=max_passes,
            progress=passes,
            **read_keywords(columns, where, sheet, outcomes, unranked, covariates),
        )
        reword("Saving")
        new.save(target)
    for line in str(new).splitlines():
        tell(line)
    for note in new.notes:
        tell(note, "Note")
    if len(items := new.items[len(old.items) :]):
        tell(f"New items: {len(items):,}, such as {items[0]!r}.", "Note")
    tell(f"Saved {target}, with the answers.")
    passes.exit_if_interrupted()
