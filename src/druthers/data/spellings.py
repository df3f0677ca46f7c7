"""Labels that may be one label typed in two ways, or may stand for an empty cell.

"CO" and "Co" can be two things, and "NA" is also Namibia, so `--labels` has to say.
"""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from druthers.core.answers import Answers
from druthers.core.errors import InputError
from druthers.core.wording import some
from druthers.data import strings
from druthers.data.labels import spelling_keys
from druthers.data.options import ReadOptions
from druthers.data.table import TOTAL, Column, Table, index_labels, same_labels

if TYPE_CHECKING:
    from druthers.data.reading import Reading

#: What R, pandas, spreadsheets and databases write in an empty cell. "None" is too often a name.
_MISSING = ("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null", "\\N")
_PLAIN = re.compile(r"(?:[-\w.@#:']| (?! ))*[^\W_](?<!\.0)", re.ASCII)


def _keys(labels: pd.Index) -> pd.Index:
    """Also equal for 1 and 1.0, as when one of two columns was saved as floats."""
    keys = spelling_keys(labels)
    if strings.have(keys, r"\.0$").any():
        keys = keys.str.replace(r"^([0-9]+)\.0$", r"\1", regex=True)
    return keys


def respelled(*columns: Column) -> list[Column]:
    """With each label in its commonest spelling."""
    labels, places = index_labels(*columns)
    if (keys := _keys(labels)).is_unique:
        return list(columns)
    order = np.argsort(-np.bincount(np.concatenate(places)), kind="stable")
    commonest = order[~keys[order].duplicated()]
    values = labels[commonest][keys[commonest].get_indexer(keys)]
    return [Column(codes, values) for codes in places]


def as_known(labels: pd.Index, known: pd.Index) -> pd.Index:
    """Each distinct label that is not known takes a known spelling, if no other label has that."""
    is_new = known.get_indexer(labels) < 0
    if not is_new.any():
        return labels
    free = known[labels.get_indexer(known) < 0]
    keys, new_keys = _keys(free), _keys(labels[is_new])
    is_sole = ~keys.duplicated(keep=False)
    found = np.where(new_keys.duplicated(keep=False), -1, keys[is_sole].get_indexer(new_keys))
    texts = labels.to_numpy(object, copy=True)
    texts[np.flatnonzero(is_new)[found >= 0]] = free[is_sole][found[found >= 0]]
    spelled: pd.Index = pd.Index(texts, dtype=str)
    return spelled


def tidied(table: Table, options: ReadOptions, notes: list[str]) -> Table:
    """What `--labels tidy` does to the roles `user`, and `a` and `b` or `item`."""
    if options.labels != "tidy":
        return table
    user = table.optional("user")
    (user,) = respelled(replace(user, values=user.values.where(~user.values.isin(_MISSING), "")))
    table = table.with_columns(user=user.without_float_marks())
    roles = ["a", "b"] if "grade" in table.numbers else ["item"] * table.has("item")
    if not roles:
        return table
    is_missing = np.any([table.column(role).among(_MISSING) for role in roles], axis=0)
    table = table.leave_out(is_missing, "with a missing item", notes)
    table = table.with_columns(
        **dict(zip(roles, respelled(*map(table.column, roles)), strict=True))
    )
    if len(roles) == 1:
        return table
    itself = same_labels(table.column("a"), table.column("b")) & ~table.column("a").empty()
    return table.leave_out(itself, "comparing an item with itself", notes)


def matched(reading: "Reading", known: Answers | None, labels: str | None) -> Answers:
    """Refuse doubtful labels among those not `known`. With "tidy", they take the known spelling."""
    new = reading.answers
    if labels == "exact" or (labels is None and reading.has_exact_labels):
        return new
    users, items = (new.users[:0], new.items[:0]) if known is None else (known.users, known.items)
    new = replace(new, users=_matched(new.users, users, "users", labels == "tidy"))
    if new.profiles is not None:  # its items' labels are not typed by anyone
        return new
    return replace(new, items=_matched(new.items, items, "items", labels == "tidy"))


def is_clearly_new(label: str, known: pd.Index) -> bool:
    """Whether it is plain, and nothing like any that is known. It is quick for one label."""
    if not _PLAIN.fullmatch(label) or label in _MISSING or TOTAL.match(label):
        return False
    # Another spelling of it begins with it, or has unusual characters or spaces.
    near = rf"(?i)^\Q{label}\E(?:[^a-z0-9]|$)|[^ -~]|  "
    is_near = strings.have(known, near)
    return not is_near.any() or label.lower() not in _keys(known[is_near])


def _matched(labels: pd.Index, known: pd.Index, what: str, is_tidy: bool) -> pd.Index:
    labels = as_known(labels, known) if is_tidy and len(known) else labels
    new = labels[known.get_indexer(labels) < 0] if len(known) else labels
    if not len(new):
        return labels
    if (is_mark := strings.are_among(new, _MISSING)).any():
        raise InputError(
            f"Among the {what} is {some(new[is_mark])}, which may stand for an empty cell. If it "
            "does, use --labels tidy. If it is a name, use --labels exact (in Python, labels=)."
        )
    every = known.append(new) if len(known) else new
    keys = _keys(every)
    if len(doubtful := keys[len(known) :][keys.duplicated(keep=False)[len(known) :]]):
        is_twin = keys.isin(doubtful[:3])
        twins = [label for _, label in sorted(zip(keys[is_twin], every[is_twin], strict=True))]
        same = "spell them alike" if is_tidy else "use --labels tidy"
        raise InputError(
            f"Some {what} differ only in letter case, spacing, punctuation or a final '.0': "
            f"{some(twins, 6)}. If they are the same, {same}. If they are not, use --labels exact "
            "(in Python, labels=)."
        )
    return labels
