"""Where a command may write."""

from pathlib import Path
from typing import Annotated

import typer

from druthers.core.errors import InputError
from druthers.storage.atomic import check_replaceable

OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that would otherwise be kept.")
]


def check_model_output(path: Path, *others: str | Path | None) -> None:
    from druthers.storage.archive import check_model_path

    check_output(path, *others)
    check_model_path(path)


def check_output(path: Path, *others: str | Path | None) -> None:
    """Refuse a place that cannot be written, or that is another of the command's files."""
    check_replaceable(path)
    for other in map(Path, filter(None, others)):
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
