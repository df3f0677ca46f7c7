"""`druthers ask`."""

from typing import Annotated

import typer

import druthers
from druthers.cli import options
from druthers.cli.design import ForbiddenOption, show_rows
from druthers.cli.options import Format
from druthers.cli.output import as_they_are, mention_strangers, show
from druthers.cli.rank import ContextOption
from druthers.cli.terminal import working

EXAMPLES = (
    "ask model.druthers --user u7 -n 3",
    "ask model.druthers --user u7 --strategy eubo",
    "ask model.druthers --all-users --candidates pairs.csv --format csv > next.csv",
    "ask model.druthers --population -n 50 --balanced",
)


def run(
    model: options.ModelArgument,
    user: Annotated[
        str | None, typer.Option(metavar="LABEL", help="Ask this person, known or new.")
    ] = None,
    all_users: Annotated[bool, typer.Option("--all-users", help="Ask each person.")] = False,
    population: Annotated[
        bool, typer.Option("--population", help="Sharpen the population's ranking (default).")
    ] = False,
    context: ContextOption = None,
    board: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE", help="Buy the votes that sharpen this context's board most."),
    ] = None,
    cost: Annotated[
        list[str] | None,
        typer.Option(metavar="VALUE=AMOUNT", help="What a vote costs in a context. Give each."),
    ] = None,
    n: Annotated[int, typer.Option("-n", metavar="N", help="Questions for each person.")] = 1,
    alternatives: Annotated[
        int | None,
        typer.Option(metavar="K", help="Ask about sets of K. A conjoint model always gets sets."),
    ] = None,
    strategy: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="epig (the default) learns a person's other answers; bald (the default with "
            "--population) or bald-closed-form, tastes; eubo finds a favourite; mes; random.",
        ),
    ] = None,
    candidates: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Only these: a,b or user,a,b; for sets, an item column or profiles; - for stdin.",
        ),
    ] = None,
    forbidden: ForbiddenOption = None,
    repeats: Annotated[
        bool, typer.Option("--repeats", help="Allow questions that the person has answered.")
    ] = False,
    balanced: Annotated[
        bool, typer.Option("--balanced", help="Show all items about equally often.")
    ] = False,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Fixes the random draws; by default, the fit's.")
    ] = None,
    columns: options.ColumnOption = None,
    where: options.WhereOption = None,
    sheet: options.SheetOption = None,
    form: options.FormatOption = Format.TABLE,
) -> None:
    """Choose the questions whose answers will tell most."""
    if (user is not None) + all_users + population > 1:
        raise typer.BadParameter("give only one of --user LABEL, --all-users and --population.")
    population = user is None and not all_users
    with working("Choosing"):
        fitted = druthers.load(model)
        questions = fitted.ask(
            user,
            n,
            all_users=all_users,
            population=population,
            context=context or None,
            board=board or None,
            cost=_costs(cost) if cost else None,
            strategy=strategy and strategy.lower(),
            candidates=candidates,
            alternatives=alternatives,
            forbidden=forbidden,
            repeats=repeats,
            balanced=balanced,
            seed=seed,
            **options.read_keywords(columns, where, sheet),
        )
    mention_strangers(questions["user"], fitted)
    if "question" in questions:
        unnamed = population and form is Format.TABLE
        show_rows(questions.drop(columns="user") if unnamed else questions, form, "#.3g")
        return
    names: tuple[str, ...] = ("a", "b") if population else ("user", "a", "b")
    if form is Format.TABLE and len(contexts := questions.columns[3:-1]):
        questions = questions.assign(
            context=[", ".join(row) for row in questions[contexts].to_numpy()]
        )
        names = (*names, "context")
    show(questions, form, {**as_they_are(*names), "gain": "{gain:#.3g}"})


def _costs(written: list[str]) -> dict[str, float]:
    form = "--cost as VALUE=AMOUNT, such as judge=0.02"
    amounts = options.parse_assignments(written, form, at_last=True)
    try:
        return {name: float(amount) for name, amount in amounts.items()}
    except ValueError:
        raise typer.BadParameter(f"write {form}; each amount is a number.") from None
