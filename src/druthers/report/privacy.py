"""A report is made to be sent on, so it numbers people, and keeps their labels out of its notes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.arrays import Floats
from druthers.core.features import EQUALS, Features
from druthers.core.limits import SMALLEST_GROUP
from druthers.core.wording import quoted
from druthers.storage.record import Record

EMAIL = r"[\w.%+-]+@[\w.-]+\.[A-Za-z]{2,}"
_WITHHELD = "(withheld)"
#: As `repr` writes a text. It only looks ahead, so that a stray quotation mark hides no other.
_QUOTED = re.compile(r"""(?=('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"))""")
#: Before the name of the file that opens a note.
_FOLDER = re.compile(r"^[^'\"]*[\\/](?=[^\\/'\"]+\.\w+(?::| has ))")


def secret_random(record: Record) -> np.random.Generator:
    """The same for the same model. A report prints the seed, but not the evidence's 64 bits."""
    return np.random.default_rng(int(np.float64(record.fit.log_evidence).view(np.uint64)))


def pseudonyms(record: Record, users: pd.Index) -> "pd.Series[str]":
    """Labels are sorted, so the numbers are shuffled."""
    numbers = secret_random(record).permutation(len(users)) + 1
    return pd.Series([f"Respondent {number}" for number in numbers], users)


def without_names(features: Features, users: pd.Index) -> Features:
    """Groups may be named after people, as by a column of managers. Those get numbers too."""
    names = []
    people = Counter[str]()
    for name in features.names:
        column, _, value = name.partition(EQUALS)
        # A number or a letter is more likely a code that some user's label happens to equal.
        if re.search(EMAIL, value) or (value in users and re.search(r"[^\W\d]{2}", value)):
            people[column] += 1
            name = f"{column}{EQUALS}Person {people[column]}"
        names.append(name)
    return replace(features, names=tuple(names))


def shared_weights(weight: Floats) -> Floats:
    """A rare weight would mark its owner, so it is averaged with the nearest ones."""
    _, value, counts = np.unique(weight, return_inverse=True, return_counts=True)
    classes = np.empty(len(counts), np.int64)
    current = members = 0
    remaining = len(weight)
    for at, count in enumerate(counts):
        if members >= SMALLEST_GROUP and remaining >= SMALLEST_GROUP:
            current += 1
            members = 0
        classes[at] = current
        members += count
        remaining -= count
    return pd.Series(weight).groupby(classes[value]).transform("mean").to_numpy()


def without_folder(note: str) -> str:
    return _FOLDER.sub("", note)


def without_labels(note: str, labels: Iterable[str]) -> str:
    """With no e-mail address, and none of these labels, which a note always puts in quotes."""
    if found := set(_QUOTED.findall(note)):
        spellings = (spelling for label in labels for spelling in (repr(label), quoted(label)))
        for spelling in sorted(found.intersection(spellings), key=len, reverse=True):
            note = note.replace(spelling, _WITHHELD)
    return re.sub(f"'{EMAIL}'|{EMAIL}", _WITHHELD, note)
