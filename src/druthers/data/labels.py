"""Cells as labels, and labels as a model's indices."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from druthers.core.arrays import Integers
from druthers.core.errors import InputError
from druthers.core.posterior import NEW_PERSON
from druthers.core.wording import suggestion
from druthers.data import coded, strings

_NOT_PLAIN = "[^ -~]|^ | $"  # any other text is already a label
_MISSING = pd.Index([""], dtype=str)
_ARROW_TEXT = pd.ArrowDtype(pa.string())
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2010\u2013\u2014\u2212", "''\"\"----")
_FLOATS = (float, np.floating)


def labels(values: Iterable[Any]) -> pd.Index:
    """One value or many as text labels, in order. 1.0 is "1", and a missing value is ""."""
    if not pd.api.types.is_list_like(values):
        values = [values]
    if not isinstance(values, pd.Series | pd.Index):
        values = pd.Series(list(values), dtype=object)
    codes, distinct = factorize(pd.Series(values))
    return distinct.take(codes)


def factorize(cells: "pd.Series[Any]") -> tuple[np.ndarray, pd.Index]:
    """Labels, and each cell's place among them. Only distinct values are converted.

    A label may be listed more than once, or be used by no cell.
    """
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes, distinct = cells.cat.codes.to_numpy(), cells.cat.categories
    elif coded.is_coded(cells):
        codes, values = coded.parts(cells)
        is_text = values.dtype == _ARROW_TEXT
        distinct = _as_index(values.array.__arrow_array__()) if is_text else pd.Index(values)
        if values.hasnans:  # only a frame that was made elsewhere
            return factorize(coded.decoded(cells))
    elif cells.dtype == _ARROW_TEXT:
        codes, distinct = _factorize_arrow(cells.array.__arrow_array__())
    else:
        codes, distinct = pd.factorize(cells)
    codes = coded.narrowed(codes, len(distinct))
    # The code of a missing value is -1, which picks the empty label at the end.
    return codes, _as_labels(distinct).append(_MISSING)


def _as_labels(distinct: pd.Index) -> pd.Index:
    """Plain text and whole numbers need no loop in Python."""
    if isinstance(distinct.dtype, pd.StringDtype) and not strings.have(distinct, _NOT_PLAIN).any():
        return distinct.astype(str)
    if pd.api.types.is_integer_dtype(distinct.dtype):
        return _as_index(pa.array(distinct).cast(pa.string()))
    return pd.Index(list(map(label, distinct.tolist())), dtype=str)


def _factorize_arrow(cells: Any) -> tuple[np.ndarray, pd.Index]:
    if (
        numbers := coded.whole_numbers(cells)
    ) is not None:  # several times faster than hashing text
        codes, distinct = coded.code_numbers([numbers])
        return codes, _as_index(pa.array(distinct).cast(pa.string()))
    encoded = cells.dictionary_encode().combine_chunks()
    return encoded.indices.fill_null(-1).to_numpy(), _as_index(encoded.dictionary)


def _as_index(texts: Any) -> pd.Index:
    index: pd.Index = pd.Index(texts.to_pandas(), dtype=str)
    return index


def label(value: object) -> str:
    if isinstance(value, _FLOATS) and float(value).is_integer():
        return str(int(value))
    return unicodedata.normalize("NFC", str(value).strip())


def spelling_keys(names: pd.Index) -> pd.Index:
    """Equal for labels that a reader would take for one."""
    keys: pd.Index = names.str.lower()
    unusual = strings.have(keys, "[^ -~]|  |[.,;:]$")
    if not unusual.any():
        return keys
    texts = keys.to_numpy(object, copy=True)
    texts[unusual] = [_spelling_key(text) for text in texts[unusual]]
    loose_keys: pd.Index = pd.Index(texts, dtype=str)
    return loose_keys


def _spelling_key(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    visible = "".join(letter for letter in text if letter.isprintable() or letter.isspace())
    return " ".join(visible.split()).rstrip(".,;:\u3002 ") or text


def heading(name: object) -> str:
    """A column's name as it is matched."""
    return label(name).casefold()


def value_key(value: object) -> str:
    """A coded answer as it is matched: in any letter case, and with 1, +1 and 1,0 alike."""
    text = heading(value).replace("\u2212", "-")
    if re.fullmatch(r"[+-]?[0-9]{1,15}(?:[.,][0-9]{1,2}|\.[0-9]+)?(?:e[+-]0[0-9])?", text):
        return label(float(text.replace(",", ".")))
    return text


def find_people(known: pd.Index, wanted: pd.Index) -> Integers:
    """Each user's index, or `NEW_PERSON`."""
    found = known.get_indexer(wanted)
    # An empty user is someone new, unless the fit had no user column and so only that one.
    nameless = (wanted == "") & (len(known) > 1)
    return np.where((found < 0) | nameless, NEW_PERSON, found)


def place_of(known: pd.Index, text: object) -> int:
    """The index of exactly this label, or -1. For one label, far quicker than `get_indexer`."""
    place = known.get_loc(text) if isinstance(text, str) and text in known else -1
    return place if isinstance(place, int) else -1


def with_label(known: pd.Index, text: str) -> tuple[pd.Index, int]:
    """`known`, or a copy with this label last; and its place. No label is hashed."""
    texts = pa.chunked_array([strings.as_arrow(known)])
    if (place := pc.index(texts, text).as_py()) >= 0:
        return known, place
    longer = pa.concat_arrays([*texts.chunks, pa.array([text], pa.large_string())])
    return pd.Index(pd.array(longer, known.dtype)), len(known)


def find_items(known: pd.Index, wanted: pd.Index, where: str = "") -> Integers:
    """Each item's index; `where` opens the message if one is unknown."""
    found = known.get_indexer(wanted)
    if (found < 0).any():
        raise unknown_item(known, wanted[found < 0][0], where)
    return found


def unknown_item(known: pd.Index, label: str, where: str, may_be_new: bool = False) -> InputError:
    flag = "If it is a newcomer, add --new-items (new_items=True). " * may_be_new
    return InputError(
        f"{where}the model has no item {label!r}.{suggestion(label, known)} {flag}"
        "To include an item that nobody has compared, list it in the item features and fit again."
    )
