"""The command line. Its modules import numerical code only inside a running command."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

import druthers
from druthers.cli import (
    ask,
    compare,
    design,
    evaluate,
    explain,
    export,
    fit,
    predict,
    rank,
    report,
    results,
    serve,
    simulate,
    sort,
    update,
    warm_up,
)
from druthers.cli.failures import reported
from druthers.cli.options import examples
from druthers.cli.terminal import show_log, tell

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Of an option given twice, as in --by a --by b, Click would quietly take the last."""
        given: Counter[Any] = Counter(self.make_parser(ctx).parse_args(list(args))[2])
        for option, times in given.items():
            if times > 1 and not option.multiple and not getattr(option, "is_flag", False):
                raise typer.BadParameter("it takes one value, so give it once.", ctx, option)
        return super().parse_args(ctx, args)


# A command is a module with `run` and `EXAMPLES`.
for _command in (
    fit,
    rank,
    explain,
    report,
    results,
    predict,
    ask,
    update,
    sort,
    evaluate,
    compare,
    design,
    simulate,
    serve,
    export,
    warm_up,
):
    _name = _command.__name__.rpartition(".")[2].replace("_", "-")
    app.command(_name, cls=_Command, epilog=examples(*_command.EXAMPLES))(_command.run)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"druthers {druthers.__version__}")
        raise typer.Exit


@app.callback(
    epilog=examples(
        "simulate --out answers.csv",
        "fit answers.csv --out model.druthers",
        "rank model.druthers --user u7",
    )
)
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Learn what people prefer from their comparisons."""


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command and exit: 0 for success, 1 for unusable input, 2 for a usage mistake."""
    show_log()
    with warnings.catch_warnings(), reported():
        warnings.simplefilter("always", druthers.DruthersWarning)
        warnings.showwarning = lambda message, *_, **__: tell(str(message), "Warning")
        app(arguments, prog_name="druthers")
