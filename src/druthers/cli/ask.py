"""`druthers ask`."""

from typing import Annotated

import typer

import druthers
from druthers.cli.options import Format, FormatOption, ModelArgument
from druthers.cli.output import show
from druthers.cli.reading import ColumnOption, SheetOption, WhereOption, read_keywords
from druthers.cli.terminal import tell, working

EXAMPLES = (
    "ask model.druthers --user u7 -n 3",
    "ask model.druthers --user u7 --strategy eubo",
    "ask model.druthers --all-users --candidates pairs.csv --format csv > next.csv",
    "ask model.druthers --population -n 50 --balanced",
)


def run(
    model: ModelArgument,
    user: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Ask this person, known or new.")
    ] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="Ask each person.")] = False,
    population: Annotated[
        bool, typer.Option("--population", help="Sharpen the population's ranking.")
    ] = False,
    n: Annotated[int, typer.Option("-n", metavar="N", help="Pairs for each person.")] = 1,
    strategy: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="bald learns tastes; epig, other answers; eubo finds a favourite; mes; random.",
        ),
    ] = "bald",
    candidates: Annotated[
        str | None,
        typer.Option(metavar="PAIRS", help="Only these: a file of a,b or user,a,b; - for stdin."),
    ] = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Allow pairs that the person has answered.")
    ] = False,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Show all items about equally often.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fixes the random draws; by default, the fit's.")
    ] = None,
    columns: ColumnOption = None,
    where: WhereOption = None,
    sheet: SheetOption = None,
    form: FormatOption = Format.TABLE,
) -> None:
    """Choose the pairs whose answers will tell most."""
    if (user is not None) + all_users + population != 1:
        raise typer.BadParameter("give one of --user LABEL, --all-users and --population.")
    with working("Choosing"):
        fitted = druthers.load(model)
        questions = fitted.ask(
            user,
            n,
            all_users=all_users,
            population=population,
            strategy=strategy.lower(),
            candidates=candidates,
            repeats=repeats,
            balanced=balanced,
            seed=seed,
            **read_keywords(columns, where, sheet),
        )
    users = questions["user"]
    strangers = users[(users != "") & ~users.isin(fitted.users)]
    if len(strangers):
        tell(
            f"Users that the model does not know, such as {strangers.iloc[0]!r}, count as new "
            "people.",
            "Note",
        )
    names = ("a", "b") if population else ("user", "a", "b")
    show(questions, form, {**{name: f"{{{name}}}" for name in names}, "gain": "{gain:.3f}"})
