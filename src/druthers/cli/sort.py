"""`druthers sort`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

import druthers
from druthers.cli import destinations, options
from druthers.cli.fit import _in_words
from druthers.cli.options import Format
from druthers.cli.output import describe, show_ranking
from druthers.cli.terminal import tell, working
from druthers.core.progress import counting

EXAMPLES = (
    "sort items.csv --answers mine.csv",
    'sort items.csv --judge "python judge.py" --budget 30 --answers judged.csv',
    'sort items.csv --judge "python judge.py" --top 3 --concurrency 4 --answers best.csv',
)
_LEVEL = 0.9


def run(
    items: Annotated[
        str,
        typer.Argument(metavar="ITEMS", help="A file with the column item; others are features."),
    ],
    answers: Annotated[
        Path,
        typer.Option(
            metavar="FILE", help="Gets each answer as it comes. If it has some, the sort goes on."
        ),
    ],
    judge: Annotated[
        str | None,
        typer.Option(
            metavar="COMMAND",
            help="Reads a pair as JSON; prints a, b, tie or the chance of a. With none, you judge.",
        ),
    ] = None,
    same_judge: Annotated[
        bool,
        typer.Option("--same-judge", help="It was edited since the answers, but judges as it did."),
    ] = False,
    budget: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="The most answers, earlier ones too; by default n (2 + log2 n)."
        ),
    ] = None,
    top: Annotated[
        int | None, typer.Option(metavar="K", help="Find the best K, not the whole order.")
    ] = None,
    concurrency: Annotated[int, typer.Option(metavar="N", help="Calls to make at once.")] = 1,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Ask again: the judge may answer differently.")
    ] = False,
    retries: Annotated[
        int, typer.Option(metavar="N", help="How often a failed call is made again.")
    ] = 3,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="For one call.")] = 120.0,
    item_categorical: options.CategoricalOption = None,
    text: options.TextOption = None,
    picture: options.PictureOption = None,
    vector: options.VectorOption = None,
    text_model: options.TextModelOption = None,
    picture_model: options.PictureModelOption = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    overwrite: destinations.OverwriteOption = False,
    seed: options.SeedOption = 0,
    form: options.FormatOption = Format.TABLE,
) -> None:
    """Put items in order, or find the best few, by asking a program or you about pairs."""
    if items == "-" and judge is None:
        raise druthers.InputError("Your answers come on standard input, so give ITEMS as a file.")
    destinations.check_output(answers, items)
    if out is not None:
        destinations.check_model_output(out, items, answers, overwrite=overwrite)
    with nullcontext(tell) if judge is None else working("Sorting") as say, counting(100) as reach:

        def report(done: int, most: int) -> None:
            reach(100 * done / max(most, 1), 0)
            say(f"Answered {done:,} of at most {most:,}")

        model = druthers.sort(
            items,
            judge,
            budget=budget,
            top=top,
            answers=answers,
            same_judge=same_judge,
            concurrency=concurrency,
            repeats=repeats,
            retries=retries,
            timeout=timeout,
            item_categorical=item_categorical or (),
            text=text,
            picture=picture,
            vector=vector,
            text_model=text_model,
            picture_model=picture_model,
            seed=seed,
            progress=report,
        )
        if out is not None:
            model.save(out, overwrite=overwrite)
    describe(model)
    for effect in model.effects(level=_LEVEL).to_dict("records"):
        if effect["kind"] == "side":
            tell(_in_words(effect))
    ranking = model.ranking(level=_LEVEL)
    shortened = form is Format.TABLE and top is not None
    show_ranking(ranking.head(top or 0) if shortened else ranking, form, _LEVEL)
    tell(f"The answers are in {answers}" + (f", and the model in {out}." if out else "."))
