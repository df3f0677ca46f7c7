"""A later table of items for a model with embeddings: to score with no refit, or to add."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core.arguments import thread_count
from druthers.core.errors import InputError
from druthers.core.features import Features
from druthers.core.notices import warn
from druthers.core.wording import counted, name_of, some
from druthers.data import Source
from druthers.data.contents import Contents
from druthers.data.features import features_and_rows
from druthers.storage.record import Record

_SAME = 1e-3  # of a vector's length; more than rounding in a file or on another processor


def _read(record: Record, source: Source) -> Features:
    record.require_answers("score new items")
    if not record.embeddings:
        raise InputError(
            "Only a model that was fitted with --text, --picture or --vector scores new items "
            "without a refit. Give the item features to update instead."
        )
    contents = Contents.of(threads=thread_count(None), earlier=record.item_features)
    features, rows = features_and_rows(source, "item", contents=contents)
    return replace(features, embeddings=contents.read(rows, source))


def with_new_items(record: Record, source: Source | None) -> Record:
    """For queries only."""
    return record if source is None else _extended(record, _read(record, source), source)


def ranked_with(record: Record, source: Source, with_groups: bool) -> tuple[Record, pd.Index]:
    """`with_new_items`, and the table's labels."""
    new = _read(record, source)
    groups = {
        name: _extended(own, new, source) for name, own in record.groups.items() if with_groups
    }
    return replace(_extended(record, new, source), groups=groups), new.labels


def _extended(record: Record, new: Features, source: Source) -> Record:
    from druthers.model.new_items import extended

    old, known, name = record.item_features, record.answers.items, name_of(source, "items")
    if old is None or record.fit.content is None:
        raise InputError(
            "The fitted items' vectors are all alike or missing, so they say nothing of new items."
        )
    if len(clashes := _changed(old, new.take(new.labels.isin(known)))):
        raise InputError(
            f"{name}: the model already has {some(clashes)}, with other content or none. Give new "
            "items labels of their own. To change an item, give this table to update."
        )
    if not (is_new := ~new.labels.isin(known)).any():
        return record
    warn(*_lacking(old, new, name))
    features = old.with_rows(new.take(is_new))
    answers = record.answers.including(items=new.labels)
    encoded, vectors = features.encode(answers.items, len(known)), features.vectors(answers.items)
    posterior = extended(record.fit.posterior, record.fit.content, answers, encoded, vectors)
    return replace(
        record,
        fit=replace(record.fit, posterior=posterior),
        answers=answers,
        item_answers=np.pad(record.item_answers, (0, is_new.sum())),
        item_features=features,
    )


def added(old: Features, new: Features, warnings: list[str]) -> Features:
    """For an update. Texts are many and dear, so the `new` table need not repeat the old rows."""
    pairs = zip(old.embeddings, new.embeddings, strict=False)
    is_alike = len(old.embeddings) == len(new.embeddings) and all(
        before.embedder.is_like(after.embedder) for before, after in pairs
    )
    if not is_alike:
        return new
    described = old.labels[np.any([own.has_vector for own in old.embeddings], axis=0)]
    if len(changed := _changed(old, new.take(new.labels.isin(described)))):
        warnings.append(
            f"The content of {counted(len(changed), 'item')} has changed: {some(changed)}. "
            "Their old answers now count for the new content."
        )
    if old.labels.isin(new.labels).all():
        return new
    warnings += _lacking(old, new, "The new table of items")
    return old.with_rows(new)


def without_content(record: Record, before: int) -> list[str]:
    """Of the items after the first `before`."""
    features, items = record.item_features, record.answers.items
    if not (features and features.embeddings and len(items) > before):
        return []
    if not len(bare := items[before:].difference(features.labels)):
        return []
    return [
        f"There is no {features.embeddings[0].embedder.kind} for {counted(len(bare), 'new item')}: "
        f"{some(bare)}. Give their rows to update, with --item-features."
    ]


def _changed(old: Features, new: Features) -> pd.Index:
    """The labels to which `new` gives vectors that `old` does not have for them."""
    before, after = np.nan_to_num(old.vectors(new.labels)), new.vectors(new.labels)
    gap = np.linalg.norm(np.nan_to_num(after - before), axis=1)
    return new.labels.take(np.flatnonzero(gap > _SAME * np.linalg.norm(before, axis=1)))


def _lacking(old: Features, new: Features, name: str) -> list[str]:
    lacking = [column for column in old.columns if column not in new.columns]
    return [f"{name} has no column {some(lacking)}, so its items are average in that."] * bool(
        lacking
    )
