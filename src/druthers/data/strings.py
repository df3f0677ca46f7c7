"""Searching labels with Arrow itself. On a few, pandas' way there takes most of the time."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from druthers.core.arrays import Flags


def as_arrow(labels: pd.Index) -> Any:
    return pa.array(labels, pa.large_string())


def have(labels: pd.Index, pattern: str) -> Flags:
    """Whether each has a match, anywhere in it, of a pattern in the syntax of RE2."""
    return np.asarray(pc.match_substring_regex(as_arrow(labels), pattern), np.bool_)


def are_among(labels: pd.Index, texts: Collection[str]) -> Flags:
    if not isinstance(labels.dtype, pd.StringDtype):  # such as the numbers of a study's profiles
        return labels.isin(texts)
    wanted = pa.array(list(texts), pa.large_string())
    return np.asarray(pc.is_in(as_arrow(labels), wanted), np.bool_)
