"""`druthers simulate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

import druthers
from druthers.cli import destinations, options

if TYPE_CHECKING:
    from druthers.analysis.design.rehearsal import Rehearsal
    from druthers.analysis.evaluation.simulation import Simulation

EXAMPLES = (
    "simulate --out made-up.csv",
    "simulate --users 500 --items 30 --out many.csv --truth truth.csv",
    "simulate --kind best-worst --set-size 5 --out best-worst.csv",
    "simulate --design design.csv --users 300 --decreasing price --out rehearsal.csv",
)
#: Options that a design decides, or that are only for pairs.
_WITHOUT_DESIGN = "items answers kind set_size top tie_width side_bias covariate_effect"


def run(
    context: typer.Context,
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="FILE", help="Write the answers here.")
    ],
    users: Annotated[int, typer.Option(metavar="N", help="How many people.")] = 200,
    items: Annotated[int, typer.Option(metavar="N", help="How many items.")] = 12,
    answers: Annotated[int, typer.Option(metavar="N", help="Answers from each person.")] = 15,
    kind: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="pairs, ties, graded, choice, best-worst, ranking, top-k, approval or ratings.",
        ),
    ] = "pairs",
    set_size: Annotated[int, typer.Option(metavar="N", help="Items shown in a set.")] = 4,
    top: Annotated[int, typer.Option(metavar="K", help="Items ranked, for top-k.")] = 2,
    tie_width: Annotated[
        float, typer.Option(metavar="X", help="A smaller lead is a tie, for ties and graded.")
    ] = 0.5,
    side_bias: Annotated[
        float, typer.Option(metavar="X", help="The first side's advantage.")
    ] = 0.0,
    covariate_effect: Annotated[
        float, typer.Option(metavar="X", help="Add a column, covariate, with this effect.")
    ] = 0.0,
    design: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Answer this conjoint or MaxDiff design.")
    ] = None,
    increasing: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Of a design: more is better.")
    ] = None,
    decreasing: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Of a design: less is better.")
    ] = None,
    seed: options.SeedOption = 0,
    truth: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the true scores or part-worths here.")
    ] = None,
    overwrite: destinations.OverwriteOption = False,
) -> None:
    """Make up answers from people whose true tastes are known."""
    destinations.check_table_output(out, design)
    if truth is not None:
        destinations.check_table_output(truth, out, design)
    simulation: Simulation | Rehearsal
    if design is None:
        if increasing or decreasing:
            raise typer.BadParameter("--increasing and --decreasing need --design FILE.")
        simulation = druthers.simulate(
            users,
            items,
            answers,
            seed,
            kind=kind.lower(),
            set_size=set_size,
            top=top,
            tie_width=tie_width,
            side_bias=side_bias,
            covariate_effect=covariate_effect,
        )
    else:
        for name in _WITHOUT_DESIGN.split():
            if (source := context.get_parameter_source(name)) and source.name != "DEFAULT":
                flag = name.replace("_", "-")
                raise typer.BadParameter(f"the design decides the questions; leave out --{flag}.")
        simulation = druthers.rehearse(
            design, users, seed, increasing=increasing or (), decreasing=decreasing or ()
        )
    tables = {out: simulation.answers}
    if truth is not None:
        tables[truth] = simulation.truth
    destinations.write_tables(tables, overwrite)
