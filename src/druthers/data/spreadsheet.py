"""Labels that stay text when a spreadsheet opens the CSV, and that read back unchanged."""

from collections.abc import Collection

import pandas as pd

from druthers.data import strings

# Apostrophes that a label already has are skipped, so that escaping can always be undone.
_FORMULA = r"'*[=+\-@\t\r]"
_NEGATIVE_NUMBER = r"-[0-9]+(?:\.[0-9]+)?"


def escape(labels: "pd.Series[str]") -> "pd.Series[str]":
    """Put an apostrophe before each label that a spreadsheet would run as a formula."""
    text = labels.astype(str)
    unsafe = text.str.match(_FORMULA) & ~text.str.fullmatch(_NEGATIVE_NUMBER)
    return text.mask(unsafe, "'" + text) if unsafe.any() else text


def as_csv(frame: pd.DataFrame, separator: str = ",", labels: Collection[str] = ()) -> bytes:
    """UTF-8 whatever the locale, with the header, text and the columns of `labels` escaped."""
    safe = frame.copy(deep=False)
    for name in frame:
        if name in labels or pd.api.types.is_string_dtype(frame[name].dropna()):
            safe[name] = escape(frame[name]).where(frame[name].notna())
    header = escape(pd.Series(frame.columns)).tolist()
    return safe.to_csv(sep=separator, header=header, index=False, lineterminator="\n").encode()


def unescape(labels: pd.Index) -> pd.Index:
    """Undo `escape`."""
    escaped = strings.have(labels, "^'" + _FORMULA)
    return labels.where(~escaped, labels.str[1:]) if escaped.any() else labels
