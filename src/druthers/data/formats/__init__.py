"""One file for each way a table is stored."""

import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import BinaryIO

import pandas as pd

from druthers.core.errors import InputError, WriteError
from druthers.data.formats import (
    compressed,
    delimited,
    excel,
    folders,
    frames,
    json_records,
    kamishima,
    parquet,
    preflib,
    spss,
)
from druthers.data.options import DEFAULTS, ReadOptions
from druthers.data.options import Source as Source
from druthers.data.table import IsHeader, Table

_JSON_START = re.compile(rb"\{|\[\s*(?:[\[\]{\"0-9]|$)")
#: Chess games, markup, PDF, R, Arrow, NumPy, HDF5, pickles and pictures.
_OTHER_START = re.compile(
    rb'\[\w+ "|<\?xml|<!(?i:doctype)|<html|<stata_dta>|%PDF|RD[AX][23]\n|X\n\0'
    rb"|ARROW1|\x93NUMPY|\x89HDF|\x80[\x02-\x05]|\x89PNG|\xff\xd8\xff"
)
_OTHER_SUFFIXES = (".pgn", ".sgf", ".xml", ".yaml", ".yml", ".toml", ".dta", ".sas7bdat", ".wmd")


def load(
    source: Source,
    what: str,
    is_header: IsHeader,
    options: ReadOptions = DEFAULTS,
    lists: str | None = None,
) -> Table:
    """`what` names the contents in messages, as in "answers". The path "-" is standard input.

    Cells that hold lists are left unread, except under the heading `lists`.
    """
    if isinstance(source, pd.DataFrame):
        return frames.from_pandas(source, f"The {what} frame")
    if hasattr(source, "get_columns"):
        return frames.from_polars(source.get_columns(), f"The {what} frame", lists)
    if isinstance(source, list | tuple | Mapping):
        return json_records.from_python(source, f"The table of {what}", lists)
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"The {what} cannot be read from a {type(source).__name__}. "
            "Give the path of a file, a pandas or polars DataFrame, or a list of dicts."
        )
    path = Path(source).expanduser()
    piped = str(path) == "-"
    name = "Standard input" if piped else str(path)
    if path.is_dir():
        return folders.Folder.at(path).load()
    try:
        with ExitStack() as stack:
            file = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
            if piped or not file.seekable():
                file = stack.enter_context(compressed.spooled(file, name))
            file, inner = stack.enter_context(compressed.unpacked(file, path, name, options.sheet))
            return _parse(file, inner, name, is_header, options, lists)
    except WriteError:
        raise
    except OSError as error:
        reason = error.strerror or error
        raise InputError(f"{name}: cannot read the {what} ({reason}). Check the path.") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{name}: this is not UTF-8 text. Save it with the UTF-8 encoding."
        ) from None


def _parse(
    file: BinaryIO,
    path: PurePath,
    source: str,
    is_header: IsHeader,
    options: ReadOptions,
    lists: str | None,
) -> Table:
    """The first bytes tell the format where the name does not, as on standard input."""
    start, suffix = file.read(256), path.suffix.lower()
    file.seek(0)
    if start.startswith(excel.SIGNATURES):
        return excel.load(file, source, is_header, options.sheet)
    if start.startswith(parquet.SIGNATURE):
        return parquet.load(file, source, lists)
    if start.startswith(spss.SIGNATURES):
        return spss.load(file, source)
    if start.startswith(b"SQLite format 3"):
        raise InputError(
            f"{source}: this is a database. For a survey's answers, run `druthers export`."
        )
    text = b"" if suffix in (".csv", ".tsv") else start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if suffix in preflib.SUFFIXES or text.startswith(preflib.SIGNATURE):
        return preflib.load(file, source, suffix, with_unranked=options.unranked == "below")
    if suffix == ".order":
        return kamishima.load(file, source)
    if suffix in json_records.SUFFIXES or _JSON_START.match(text):
        return json_records.load(file, source, is_header, lists)
    if suffix in _OTHER_SUFFIXES or _OTHER_START.match(text):
        raise InputError(
            f"{source}: this format is not one that is read. Save the table as CSV, TSV, Excel "
            "(.xlsx), SPSS (.sav), Parquet, JSON or JSON Lines. PrefLib and .order are read too."
        )
    return delimited.load(file, source, is_header)


@contextmanager
def rereadable(source: Source) -> Iterator[Source]:
    """The source itself; or, of standard input or a pipe, a copy that can be read again."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path is None or not (str(path) == "-" or path.is_fifo()):
        yield source
        return
    with ExitStack() as stack:
        piped = str(path) == "-"
        name = "Standard input" if piped else str(path)
        stream = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        copy = stack.enter_context(compressed.named_copy(stream, name, path.name))
        try:
            yield copy
        except InputError as error:
            raise InputError(str(error).replace(str(copy), name)) from None
