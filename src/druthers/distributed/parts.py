"""A fit's people in parts: runs of them, each with their answers and posteriors in a few megabytes.

Workers pack the parts, and the model file stores them as they are. See docs/model-file.md.
"""

import io
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import NO_MATRIX, Floats, Integers, even_edges, starts
from druthers.core.posterior import Arrays, flatten, under, unflatten
from druthers.distributed.packed import Packed
from druthers.ep import Sites
from druthers.ep.posterior import PERSONAL, PersonalPosterior, damaged_people

_PART_SIZE = 200_000  # pairs and sites, which take about 16 bytes each
_PERSON_SIZE = 16  # as many take the room of a person's own arrays


def bare(answers: Answers, begin: int = 0, end: int | None = None) -> Answers:
    """The labels of some consecutive users, or of all, with no question."""
    nobody = answers.of_users(np.empty(0, np.int64))
    return replace(nobody, users=answers.users[begin:end], weight=answers.weight[begin:end])


def in_turn(runs: Sequence[Answers], labels: Answers) -> Answers:
    """The questions of consecutive runs of these users, each run's numbered from zero."""
    firsts = starts(np.array([len(run.users) for run in runs], np.int64)).tolist()

    def joined(name: str) -> Any:
        kinds = [getattr(run, name) for run in runs]
        moved = [
            replace(kind, user=kind.user + at) for kind, at in zip(kinds, firsts, strict=False)
        ]
        return getattr(labels, name).joined([getattr(labels, name), *moved])

    return replace(labels, **{name: joined(name) for name in ("pairs", "sets", "idle_ratings")})


@dataclass(frozen=True)
class Part:
    answers: Answers  # with its people numbered from zero
    rows: Integers  # (people,) how many sites each has
    sites: Sites
    own: dict[str, Floats]  # those of `PERSONAL`

    @classmethod
    def of(cls, answers: Answers, posterior: PersonalPosterior) -> Self:
        shard, people = posterior.shard, posterior.people
        rows = np.diff(shard.rows.row_start)
        return cls(answers, rows, shard.sites, {name: getattr(people, name) for name in PERSONAL})

    @classmethod
    def joined(cls, parts: Sequence[Self], labels: Answers) -> Self:
        return cls(
            in_turn([part.answers for part in parts], labels),
            np.concatenate([part.rows for part in parts]),
            Sites._make(map(np.concatenate, zip(*(part.sites for part in parts), strict=True))),
            {name: np.concatenate([part.own[name] for part in parts]) for name in PERSONAL},
        )

    def take(self, begin: int, end: int) -> Self:
        people, own = slice(begin, end), slice(self.rows[:begin].sum(), self.rows[:end].sum())
        sites = Sites(self.sites.precision[own], self.sites.shift[own], self.sites.damping[people])
        answers = self.answers.of_users(np.arange(begin, end))
        theirs = {name: array[people] for name, array in self.own.items()}
        return type(self)(answers, self.rows[people], sites, theirs)

    def cut(self) -> Iterator[Self]:
        """Into parts of the usual size."""
        size = self.rows + np.bincount(self.answers.pairs.user, minlength=len(self.rows))
        size += _PERSON_SIZE
        edges = even_edges(size, 1 + int(size.sum()) // _PART_SIZE)
        return (self.take(*run) for run in pairwise(edges.tolist()))

    def _own_arrays(self) -> dict[str, np.ndarray]:
        sites = {f"sites.{name}": value for name, value in self.sites._asdict().items()}
        return sites | {f"people.{name}": array for name, array in self.own.items()}

    def posterior(self, shared: Arrays) -> PersonalPosterior:
        try:
            return PersonalPosterior.from_arrays({**shared, **self._own_arrays()}, self.answers)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            raise damaged_people() from error

    def packed(self) -> bytes:
        """As a `.npz` file. Sites are unrelated floats, and not worth deflating."""
        questions = flatten(pairs=self.answers.pairs)
        for name, sets in (("sets", self.answers.sets), ("idle", self.answers.idle_ratings)):
            questions |= {f"{name}.{field}": array for field, array in sets.stored().items()}
        arrays, buffer = questions | self._own_arrays() | {"rows": self.rows}, io.BytesIO()
        with zipfile.ZipFile(buffer, "w", compresslevel=1) as archive:
            for name, array in arrays.items():
                is_sites = name in ("sites.precision", "sites.shift")
                archive.compression = zipfile.ZIP_STORED if is_sites else zipfile.ZIP_DEFLATED
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
        return buffer.getvalue()

    @classmethod
    def unpacked(cls, data: bytes, labels: Answers) -> Self:
        try:
            with np.load(io.BytesIO(data), allow_pickle=False) as file:
                arrays = dict(file)
            pairs, sets = Pairs.of(**under("pairs", arrays)), unflatten(Sets, "sets", arrays)
            idle = unflatten(Sets, "idle", arrays) if "idle.user" in arrays else Sets.none()
            answers = replace(labels, pairs=pairs, sets=sets, idle_ratings=idle)
            rows = arrays["rows"]
            answers.check_indices()
            sites = Sites._make(arrays[f"sites.{name}"] for name in Sites._fields)
            if (len(rows), rows.sum()) != (len(labels.users), len(sites.shift)):
                raise ValueError("the sites are of other people")
            # Files of format 2 have no styles.
            return cls(answers, rows, sites, {"style": NO_MATRIX} | under("people", arrays))
        except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
            raise damaged_people() from error


@dataclass(frozen=True)
class Parts:
    labels: Answers  # with no question
    packed: tuple[Packed, ...]
    edges: Integers  # the first user of each, and the end

    def read(self, number: int) -> Part:
        labels = bare(self.labels, self.edges[number], self.edges[number + 1])
        return Part.unpacked(self.packed[number].read(), labels)

    def joined(self) -> Part:
        return Part.joined([self.read(number) for number in range(len(self.packed))], self.labels)

    def take(self, first: int, end: int) -> Self:
        """Consecutive parts, by their numbers."""
        labels, edges = bare(self.labels, self.edges[first], self.edges[end]), self.edges
        return type(self)(labels, self.packed[first:end], edges[first : end + 1] - edges[first])

    def holding(self, users: Integers) -> Integers:
        """The number of each one's part."""
        return np.asarray(np.searchsorted(self.edges, users, side="right") - 1)

    def runs(self, users: Integers) -> Iterator[tuple[int, slice]]:
        """Each run of `users` that lies within one part, with that part's number."""
        number = self.holding(users)
        for begin, end in pairwise(np.flatnonzero(np.diff(number, prepend=-2, append=-2))):
            yield int(number[begin]), slice(begin, end)
