"""SPSS data files. Cases are numbered from 1, and a value that is declared missing is empty."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, BinaryIO

import pandas as pd

from druthers.core import limits
from druthers.core.errors import InputError
from druthers.data.formats import compressed, frames
from druthers.data.labels import labels
from druthers.data.table import Table

SIGNATURES = (b"$FL2", b"$FL3")


def load(file: BinaryIO, source: str) -> Table:
    try:
        import pyreadstat
    except ImportError:
        raise InputError(
            f"{source}: an SPSS file needs pyreadstat: pip install 'druthers[spss]'"
        ) from None
    reader: Any = pyreadstat
    with compressed.named_copy(file, source, "data.sav") as path:  # older releases need a path
        try:
            _, about = reader.read_sav(str(path), metadataonly=True)
            cells = (about.number_rows or 0) * about.number_columns
            limits.check_unpacked(cells, file.tell(), source)  # it allocates what the header says
            frame, about = reader.read_sav(str(path))
        except (reader.ReadstatError, reader.PyreadstatError) as error:
            raise InputError(
                f"{source}: this is not a whole SPSS file ({error}). Save it again."
            ) from None
    table = frames.from_pandas(frame, source)
    codes = {name: table.cells[name] for name in about.variable_value_labels}
    names = {name: _distinct(about.variable_value_labels[name]) for name in codes}
    labelled = {name: _labelled(codes[name], names[name]) for name in codes}
    titles = {name: title for name, title in about.column_names_to_labels.items() if title}
    cells = table.cells.assign(**labelled)
    return replace(table, cells=cells, codes=codes, value_labels=names, titles=titles)


def _distinct(value_labels: Mapping[object, str]) -> dict[str, str]:
    """By the code as text. Codes that share a label stay apart."""
    uses = Counter(value_labels.values())
    named = zip(labels(list(value_labels)), value_labels.values(), strict=True)
    return {code: name if uses[name] == 1 else f"{name} [{code}]" for code, name in named if name}


def _labelled(codes: "pd.Series[Any]", names: Mapping[str, str]) -> "pd.Series[Any]":
    """A code with no label stays as it is."""
    written = pd.Series(labels(codes), codes.index)
    return written.map(names).fillna(written)
