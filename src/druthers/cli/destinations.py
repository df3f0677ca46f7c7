"""Where a command may write."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from druthers.cli.output import as_csv
from druthers.cli.terminal import tell
from druthers.core.errors import InputError
from druthers.storage.atomic import check_kept, check_replaceable, replacing
from druthers.storage.suffixes import check_suffix

if TYPE_CHECKING:
    import pandas as pd

OverwriteOption = Annotated[
    bool, typer.Option("--overwrite", help="Replace a file that would otherwise be kept.")
]


def check_model_output(
    path: Path, *others: str | Path | None, overwrite: bool = False, with_answers: bool = True
) -> None:
    """Whatever `Model.save` would refuse that can be known before the model is."""
    from druthers.storage.archive import check_model_path

    check_output(path, *others)
    check_model_path(path, with_answers, overwrite)


def check_table_output(path: Path, *others: str | Path | None) -> None:
    check_output(path, *others)
    check_suffix(path, "comma-separated text", ".csv", ".tsv")


def write_tables(tables: Mapping[Path, "pd.DataFrame"], overwrite: bool) -> None:
    """All or none. Nothing tells a table of ours from real answers, unless it is the very same."""
    with ExitStack() as stack:
        for path, frame in tables.items():
            data = as_csv(frame, "\t" if path.suffix.lower() == ".tsv" else ",")
            stream = stack.enter_context(replacing(path))
            if not overwrite:
                check_kept(path, "the same table", partial(_holds, data))
            stream.write(data)
            stream.flush()
    for path, frame in tables.items():
        tell(f"Wrote {len(frame):,} rows of {','.join(frame.columns)} to {path}.")


def _holds(data: bytes, path: Path) -> bool:
    return path.stat().st_size == len(data) and path.read_bytes() == data


def check_output(path: Path, *others: str | Path | None) -> None:
    """Refuse a place that cannot be written, or that is another of the command's files."""
    check_replaceable(path)
    for other in map(Path, filter(None, others)):
        both_exist = path.exists() and other.exists()
        if path.samefile(other) if both_exist else path.resolve() == other.resolve():
            raise InputError(f"Writing {path} would overwrite {other}. Choose another name.")
