"""`druthers fit`."""

from math import floor, log10
from pathlib import Path
from typing import Annotated, Any

import typer

import druthers
from druthers.cli import destinations, options
from druthers.cli.interrupting import Passes
from druthers.cli.options import Format
from druthers.cli.output import describe, show_part_worths, show_ranking
from druthers.cli.terminal import tell, working
from druthers.core.progress import say
from druthers.methods import DEFAULT

EXAMPLES = (
    "fit answers.csv --out model.druthers",
    "fit answers.csv --item-features items.csv --out model.druthers",
    "fit votes.csv --column user=judge --by topic --out votes.druthers",
    "fit votes.csv --context topic --cluster judge",
    "fit answers.csv --method pooled --format csv > ranking.csv",
    "fit answers.csv --method gpvu --set factors=5",
)
_SHOWN = 10
_LEVEL = 0.9


def run(
    answers: Annotated[
        str | None,
        typer.Argument(
            metavar="[ANSWERS]",
            help="A file such as user,winner,loser; - for stdin. With none, start from the items.",
        ),
    ] = None,
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    without_answers: Annotated[
        bool,
        typer.Option("--without-answers", help="Save no answers and no people, for sharing."),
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
    by: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Also fit each of its values alone.")
    ] = None,
    context: options.ContextOption = None,
    cluster: options.ClusterOption = None,
    time: options.TimeOption = None,
    method: Annotated[str, typer.Option(metavar="NAME", help=f"{options.METHOD_NAMES}.")] = DEFAULT,
    settings: options.SettingsOption = None,
    seed: options.SeedOption = 0,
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
    labels: options.LabelsOption = None,
    design: options.DesignOption = None,
    attributes: options.AttributeOption = None,
    increasing: options.IncreasingOption = None,
    decreasing: options.DecreasingOption = None,
    categorical: options.CodesOption = None,
    numeric: options.NumericOption = None,
    interaction: options.InteractionOption = None,
    form: options.FormatOption = Format.TABLE,
) -> None:
    """Learn from answers, and show the top of the ranking, or a conjoint study's part-worths."""
    if out is None:
        tell("Nothing will be saved; add --out MODEL to keep the model.", "Note")
    else:
        inputs = answers, item_features, user_features, design
        destinations.check_model_output(
            out, *inputs, overwrite=overwrite, with_answers=not without_answers
        )
    with working("Fitting") as reword, Passes() as passes:
        say("reading")
        model = druthers.fit(
            answers,
            item_features=item_features,
            user_features=user_features,
            item_categorical=item_categorical or (),
            user_categorical=user_categorical or (),
            text=text,
            picture=picture,
            vector=vector,
            text_model=text_model,
            picture_model=picture_model,
            by=by,
            context=context or (),
            cluster=cluster,
            time=time,
            method=method,
            settings=options.parse_settings(settings),
            seed=seed,
            threads=threads,
            workers=workers,
            client=scheduler,
            max_passes=max_passes,
            progress=passes,
            **options.read_keywords(
                columns, where, sheet, outcomes, unranked, covariates, design, dates, labels
            )
            | options.attribute_keywords(
                attributes, increasing, decreasing, categorical, numeric, interaction
            ),
        )
        if out is not None:
            reword("Saving")
            model.save(out, with_answers=not without_answers, overwrite=overwrite)
        reword("Summing up" if model.attributes else "Ranking")
        summary = model.explain.part_worths if model.attributes else model.ranking
        ranking = summary(level=_LEVEL)
    describe(model)
    for effect in model.effects(level=_LEVEL).to_dict("records"):
        tell(_in_words(effect))
    if by is not None:
        where_to = "Model.groups holds" if model.attributes else "druthers rank --by shows"
        count = f"{len(model.groups):,}"
        tell(f"Each of the {count} values of {by!r} has its own fit, which {where_to}.", "Note")
    if context or time:
        shown = ["over all contexts"] * bool(context) + ["at the latest time"] * bool(time)
        flags = ["--context"] * bool(context) + ["--at"] * bool(time)
        others = f"druthers rank {' or '.join(flags)} gives others"
        tell(f"The ranking is {', '.join(shown)}; {others}.", "Note")
    shortened = form is Format.TABLE and len(ranking) > _SHOWN and not model.attributes
    show = show_part_worths if model.attributes else show_ranking
    show(ranking.head(_SHOWN) if shortened else ranking, form, _LEVEL)
    if shortened:
        rest = "--format csv" if out is None else "druthers rank"
        tell(f"The top {_SHOWN} of {len(ranking):,} items; {rest} shows all.")
    if out is not None:
        tell(f"Saved {out}, with{'out' if without_answers else ''} the answers.")
    passes.exit_if_interrupted()


def _in_words(effect: dict[Any, Any]) -> str:
    """A row of `Model.effects`. An estimate that may well be zero is not given as a finding."""
    from druthers.api.support import may_be_chance

    name, low, high = effect["name"], effect["low"], effect["high"]
    name = f"Effect of a unit of {name!r}" if effect["kind"] == "covariate" else name.capitalize()
    if not effect["sd"] > 0:  # the method gives no interval
        return f"{name}: {effect['estimate']:.3g} in utility"
    places = max(2, 1 - floor(log10(high - low)))  # two figures of the interval's width
    interval = f"{_LEVEL:.0%}: {low:z.{places}f} to {high:z.{places}f}"
    if may_be_chance(effect):
        near = "" if low < 0.0 < high else ", which chance alone can give"
        return f"{name}: none detected ({interval} in utility{near})"
    return f"{name}: {effect['estimate']:.{places}f} in utility ({interval})"
