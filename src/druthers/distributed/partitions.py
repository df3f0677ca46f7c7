"""A folder of Parquet files, read by a cluster's workers and dealt out by user among them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import pairwise

import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.arrays import even_edges
from druthers.core.errors import InputError
from druthers.core.situations import Circumstance
from druthers.data import Reading, ReadOptions
from druthers.data.checks import warnings_about
from druthers.data.formats.folders import File, Folder
from druthers.data.labels import spelling_keys
from druthers.data.sides import judge_sides
from druthers.data.table import Table
from druthers.distributed.backend import Block, Blocks
from druthers.distributed.dealing import Piles, joined, nameless
from druthers.distributed.parts import bare
from druthers.distributed.reading import (
    NotSeparableError,
    Sample,
    read_file,
    sample_of,
    summed_notes,
)
from druthers.distributed.tasks import Tasks

_FOLDED = {"answers": "sum", "lightest": "min", "heaviest": "max", "rated": "sum"}


@dataclass(frozen=True)
class _Outline:
    """What the client learns of one file: its labels and some counts, but no answer."""

    reading: Reading  # with no users
    notes: list[str]  # as in `FileReading`
    people: pd.DataFrame  # by label, with the columns of `_FOLDED`


@dataclass(frozen=True)
class _File(Block):
    outline: _Outline


def _sample(file: File, options: ReadOptions) -> Table | Exception:
    try:
        return sample_of(file.load(), options)
    except InputError as error:
        return error


def _read(file: File, sample: Sample, options: ReadOptions) -> _File | Exception:
    try:
        read = read_file(file, sample, options)
    except (InputError, NotSeparableError) as error:
        return error
    answers = read.reading.answers
    of_labels = warnings_about(answers)  # the client finds these anew, for the whole folder
    warnings = tuple(each for each in read.reading.warnings if each not in of_labels)
    reading = replace(read.reading, answers=bare(answers, 0, 0), warnings=warnings)
    weight = answers.weight * (answers.weight_unit or 1.0)  # it was scaled to this file's mean
    counts = {"answers": answers.per_user(), "lightest": weight, "heaviest": weight, "rated": 0}
    people = pd.DataFrame(counts, answers.users)
    if read.rated:  # who need not have a usable answer
        rated = pd.DataFrame({"answers": 0, "rated": 1}, pd.Index(read.rated, dtype=str))
        people = pd.concat([people, rated])
    return _File(answers, _Outline(reading, read.notes, people))


def _outline(file: _File | Exception) -> _Outline | Exception:
    return file if isinstance(file, Exception) else file.outline


def _folded(tables: list[pd.DataFrame]) -> pd.DataFrame:
    """In order of appearance, so that answers already grouped by user hardly have to move."""
    return pd.concat(tables).groupby(level=0, sort=False).agg(_FOLDED)


def _with_levels(
    more: tuple[Circumstance, ...], known: tuple[Circumstance, ...]
) -> tuple[Circumstance, ...]:
    both = zip(more, known or more, strict=True)
    joined = tuple(replace(own, levels=own.levels.union(old.levels)) for own, old in both)
    for own in joined:
        if own.role == "context" and not spelling_keys(own.levels).is_unique:
            raise NotSeparableError(f"its files spell a value of {own.name!r} in different ways")
    return joined


class _Census:
    """The outlines, folded as they come: every file may list every person and item."""

    def __init__(self, outlines: Iterable[_Outline]) -> None:
        self.items: pd.Index = pd.Index([], dtype=str)
        self.readings: list[Reading] = []
        self.circumstances: tuple[Circumstance, ...] = ()
        self.notes: list[list[str]] = []
        self.first: Reading | None = None  # that has people
        tables: list[pd.DataFrame] = []
        for outline in outlines:
            reading = outline.reading
            self.items = self.items.append(reading.answers.items).unique()
            self.circumstances = _with_levels(reading.answers.circumstances, self.circumstances)
            unlabelled = replace(nameless(reading.answers), circumstances=())
            self.readings.append(replace(reading, answers=unlabelled))
            self.notes.append(outline.notes)
            if self.first is None and outline.people["answers"].any():
                self.first = reading
            tables.append(outline.people)
            if sum(map(len, tables)) > 2 * len(tables[0]):  # so the work stays linear
                tables = [_folded(tables)]
        people = _folded(tables)
        if (people["rated"] > 1).any():
            raise NotSeparableError("one person's ratings or sets are in several files")
        self.people = people = people[people["heaviest"].notna()]
        if (differs := people["heaviest"] > (1.0 + 1e-9) * people["lightest"]).any():
            raise NotSeparableError(f"the weight of {differs.idxmax()!r} differs between files")


class Partitions:
    def __init__(self, tasks: Tasks, folder: Folder, options: ReadOptions) -> None:
        """Raises `NotSeparableError` or `InputError` where only the whole table can tell."""
        samples = folder.joined(list(tasks.each(_sample, folder.files, options)))
        sample = Sample.read(sample_of(samples, options), options)
        shared = tasks.submit(Sample.read, sample.table, options)  # sent only once
        files = [tasks.submit(_read, file, shared, options) for file in folder.files]
        census = _Census(tasks.each(_outline, files))
        people, first, readings = census.people, census.first, census.readings
        if len(people) < 2 or first is None:
            raise NotSeparableError("it does not hold the answers of several people")
        if "" in people.index:
            raise NotSeparableError("some of its rows have no user")
        items = census.items.sort_values()
        limits.check(len(items), limits.ITEMS, "items", folder.source, "Use a part of the data.")
        weight = people["heaviest"].to_numpy(float)
        labels = replace(first.answers, users=people.index, items=items, weight=weight)
        labels = replace(labels, circumstances=census.circumstances)
        labels = replace(labels, weight_unit=labels.weight_unit and 1.0).with_mean_weight_of_one()
        self.piles = Piles(tasks, files, labels, people["answers"].to_numpy(int, copy=True))
        self.size = int(self.piles.per_user.sum())
        self._sided, self.side_warning = judge_sides(self.piles.tally.sides)
        warnings = [*warnings_about(replace(labels, pairs=self.piles.tally.links()))]
        warnings += summed_notes([reading.warnings for reading in readings])
        notes = summed_notes(census.notes, sample.notes)
        notes += summed_notes([reading.notes for reading in readings])
        #: Has every label, and no question.
        self.reading = replace(
            first,
            answers=labels,
            notes=tuple(notes),
            warnings=tuple(warnings),
        )

    def distribute(self, labels: Answers, count: int) -> Blocks:
        """`labels` are this folder's, followed by any that only the features have."""
        tasks, edges = self.piles.tasks, even_edges(self.piles.sizes(labels), count)
        blocks = [
            tasks.submit(joined, nameless(bare(labels, *run)), self._sided, *pieces)
            for run, pieces in zip(pairwise(edges), self.piles.dealt(labels, edges), strict=True)
        ]
        return Blocks.on_workers(tasks, blocks, edges, labels, self._sided)
