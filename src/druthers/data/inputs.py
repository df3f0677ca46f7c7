"""Answers and feature tables, read and matched to each other."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import pandas as pd

from druthers.core.answers import Answers
from druthers.core.errors import InputError
from druthers.core.features import EQUALS, Features
from druthers.core.wording import counted, name_of, some
from druthers.data import Reading, Source, spellings
from druthers.data.contents import NO_CONTENTS, Contents
from druthers.data.features import Key, features_and_rows
from druthers.data.labels import heading
from druthers.data.layouts.common import squeezed
from druthers.data.options import DEFAULTS, ReadOptions
from druthers.data.qualifiers import WEIGHTS
from druthers.data.sides import with_trusted_sides


class FeatureTable(NamedTuple):
    key: Key
    source: Source | None
    categorical: Sequence[str]
    contents: Contents = NO_CONTENTS

    @property
    def is_given(self) -> bool:
        return self.source is not None or bool(self.contents.embedders)


@dataclass(frozen=True)
class Inputs:
    """All that a fit is made from."""

    answers: Answers  # with the labels that only the features have
    item_features: Features | None = None
    user_features: Features | None = None
    notes: tuple[str, ...] = ()
    side_warning: str | None = None  # matters only to a method that learns side bias
    layout: str = ""
    options: ReadOptions = DEFAULTS  # for later files of the same kind

    def part(self, reading: Reading) -> "Inputs":
        """Some of the answers, with the same features but only their own items and people."""
        answers, side_warning = with_trusted_sides(reading.answers)
        items = _rows(self.item_features, answers.items)
        users = _rows(self.user_features, answers.users)
        notes, layout = reading.notes, reading.layout
        return Inputs(answers, items, users, notes, side_warning, layout, self.options)

    def keeping(self, keys: Collection[str]) -> "Inputs":
        """With only these kinds of features."""
        return replace(
            self,
            item_features=self.item_features if "item" in keys else None,
            user_features=self.user_features if "user" in keys else None,
        )


def _rows(features: Features | None, labels: pd.Index) -> Features | None:
    if features is None or not (kept := features.labels.isin(labels)).any():
        return None
    return features.take(kept)


def match_inputs(
    answers: Source,
    reading: Reading,
    options: ReadOptions,
    tables: Sequence[FeatureTable],
    usable: Collection[str],
) -> Inputs:
    """The `reading` of `answers`, with its features. Tables not `usable` are left unread."""
    notes = list(reading.notes)
    known, side_warning = with_trusted_sides(reading.answers)
    features: dict[Key, Features] = {}
    for key, source, categorical, contents in tables:
        if source is None and contents.embedders:
            source = _labels_as_contents(known.items, contents)
        if source is None and len(categorical):
            raise InputError(f"Categorical {key} columns were named, but no {key} features.")
        if source is None or key not in usable:
            continue
        if key == "item" and known.profiles is not None:
            raise InputError(
                "A conjoint study's items have attributes. Leave out the item features."
            )
        if key == "user" and not reading.has_users:
            raise InputError(
                f"{name_of(answers, 'answers')} has no user column, so user features cannot be "
                "matched. Add the column, or leave the features out."
            )
        columns = [categorical] if isinstance(categorical, str) else categorical
        features[key], rows = features_and_rows(source, key, columns, contents=contents)
        answered = known.items if key == "item" else known.users
        name, spelled = name_of(source, f"{key} features"), features[key].labels
        if key == "user":
            _refuse_weights(features[key], name)
        if options.labels != "exact":  # a row for Tea is tea's, if that has none of its own
            spelled = spellings.as_known(spelled, answered)
        if len(answered) and not contents.earlier:  # whose table may have only some rows
            notes.append(_match(spelled, answered, key, name))
        embeddings = contents.read(rows, source)
        features[key] = replace(features[key], labels=spelled, embeddings=embeddings)
        notes.extend(features[key].notes)

    if reading.background is not None and "user" in usable:
        given, background = features.get("user"), reading.background
        features["user"] = background if given is None else _with_background(given, background)
        role = "are the" if given is None else "were added to the"
        notes.append(f"The background answers {some(background.columns)} {role} user features.")
    items, users = features.get("item"), features.get("user")
    known = known.including(
        users=None if users is None else users.labels,
        items=None if items is None else items.labels,
    )
    lasting = replace(options.lasting(), adds_none=options.adds_none or reading.adds_none)
    lasting = replace(lasting, dates=reading.dates or options.dates)
    if reading.numbering.keys().isdisjoint(lasting.outcomes):
        lasting = replace(lasting, outcomes={**reading.numbering, **lasting.outcomes})
    return Inputs(known, items, users, tuple(notes), side_warning, reading.layout, lasting)


def _labels_as_contents(items: pd.Index, contents: Contents) -> pd.DataFrame:
    if any(heading(own.column) != "item" for own in contents.embedders):
        raise InputError(
            f"{contents.flags} names a column of the item features. Give them with "
            "--item-features; or name the column item, if the answers hold the texts or paths."
        )
    return pd.DataFrame({"item": items})


def _refuse_weights(features: Features, name: str) -> None:
    for column in features.names:
        if squeezed(heading(column)) in map(squeezed, ("weight", *WEIGHTS)):
            raise InputError(
                f"{name}: the column {column!r} could weight people or describe them. If it holds "
                "survey weights, move it to the answers, as the column weight. If it is a feature, "
                "rename it, as in body_weight."
            )


def _with_background(features: Features, background: Features) -> Features:
    """Of a column that both have, the table's is kept."""
    labels, taken = features.labels.union(background.labels), set(map(heading, features.columns))
    tables = [
        pd.DataFrame(each.values, each.labels, list(each.names)).reindex(labels)
        for each in (features, background)
    ]
    new = [name for name in background.names if heading(name.partition(EQUALS)[0]) not in taken]
    both = tables[0].join(tables[1][new])
    return Features(labels, tuple(both.columns), both.to_numpy(float), features.notes)


def _match(labels: pd.Index, answered: pd.Index, key: Key, name: str) -> str:
    """A note on how well the rows cover the labels in the answers."""
    missing = answered.difference(labels)
    matched, rows = len(answered) - len(missing), len(labels)
    if not matched:
        raise InputError(
            f"{name}: no row matches any {key} in the answers. The rows have labels like "
            f"{labels[0]!r}, the answers like {answered[0]!r}. "
            f"Put the same labels in a column named {key}."
        )
    note = f"{key.capitalize()} features: {matched:,} of {counted(rows, 'row')} matched"
    if rows > matched:
        note += f"; {counted(rows - matched, key)} known by features alone"
    if len(missing):
        note += f"; {counted(len(missing), key)} with no row got average features"
        note += f" (such as {missing[0]!r})"
    return f"{note}."
