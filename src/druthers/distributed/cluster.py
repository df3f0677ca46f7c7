"""Fitting on a Dask cluster: starting or joining one, and handing it the answers."""

import logging
import os
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.errors import FitError, InputError
from druthers.data import Reading, ReadOptions, Source, read_answers
from druthers.data.formats.folders import File, Folder
from druthers.distributed.backend import Block, Blocks
from druthers.distributed.dealing import Piles, nameless
from druthers.distributed.local import local_client
from druthers.distributed.merging import Merge
from druthers.distributed.packed import Packed, spooled
from druthers.distributed.parted import PartedAnswers
from druthers.distributed.partitions import Partitions
from druthers.distributed.parts import Parts
from druthers.distributed.reading import NotSeparableError
from druthers.distributed.tasks import Tasks
from druthers.model.data_summary import DataSummary

_LOG = logging.getLogger("druthers")
_BLOCK_ANSWERS = 2_000_000  # bounds what one task holds, and what a lost worker must redo at once


def folder_of(source: Source) -> Folder | None:
    is_folder = isinstance(source, str | os.PathLike) and Path(source).expanduser().is_dir()
    return Folder.at(Path(str(source)).expanduser()) if is_folder else None


def _names(file: File) -> tuple[str, ...] | InputError:
    try:
        return file.load().names
    except InputError as error:
        return error


class Cluster:
    def __init__(self, client: Any) -> None:
        self.tasks = Tasks(client)
        self._held: Partitions | Merge | None = None  # answers that only the workers have
        if not self.tasks.threads:  # no error: a cluster may add workers only once it has tasks
            _LOG.warning("The cluster has no workers yet. The work will wait for one to join.")

    @property
    def side_warning(self) -> str | None:
        return self._held.side_warning if self._held else None

    def read(self, source: Source, options: ReadOptions) -> Reading:
        """If the workers can read a folder, its reading holds only the labels."""
        if (folder := folder_of(source)) is None:
            return read_answers(source, options)
        try:
            self._held = Partitions(self.tasks, folder, options)
        except (NotSeparableError, InputError) as error:
            if len(folder) > limits.ROWS:
                raise InputError(
                    f"{folder.source} is too large for one machine, and the workers cannot read "
                    f"its files apart: {error}"
                ) from None
            why = str(error)
            if not isinstance(error, NotSeparableError):
                why = "a part of it is unclear alone"
        else:
            return self._held.reading
        reading = read_answers(source, options)
        note = f"The folder was read on this machine, not by the workers, because {why}."
        return replace(reading, notes=(*reading.notes, note))

    def header(self, source: Source) -> Source:
        """Of a folder, a frame with its columns and no rows. Any other source is given back."""
        if (folder := folder_of(source)) is None:
            return source
        names = {name: None for own in self.tasks.each(_names, folder.files) for name in own}
        return pd.DataFrame(columns=list(names))

    def merge(
        self, old: PartedAnswers, new: Reading | None, same_layout: bool, repeats: bool
    ) -> Merge:
        """`new` is what `read` gave. From here on, `distribute` takes the merge's labels."""
        piles = self._held.piles if isinstance(self._held, Partitions) else None
        if piles is None and new is not None:
            piles = Piles.sent(self.tasks, new.answers)
        self._held = Merge(self.tasks, old, self.reaching(old.parts), piles, same_layout, repeats)
        return self._held

    def reaching(self, parts: Parts) -> Parts:
        """The same parts: by their file's name if every worker can read it, or else to be sent."""
        if not parts.packed[0].has_a_name():  # as after a save to the file that it was loaded from
            parts = replace(parts, packed=spooled(own.read() for own in parts.packed))
        self._open = parts  # a temporary file ends with its last part
        named = tuple(own.by_name() for own in parts.packed)
        found = self.tasks.client.run(Packed.can_be_read, named[-1], on_error="ignore")
        return replace(parts, packed=named) if found and all(found.values()) else parts

    def distribute(self, answers: Answers) -> Blocks:
        """The answers as blocks of consecutive users, each of which one worker will hold."""
        size = self._held.size if self._held else len(answers)
        count = max(2 * self.tasks.threads, size // _BLOCK_ANSWERS, 1)
        if self._held:
            return self._held.distribute(answers, count)
        edges, everyone = answers.user_edges(count).tolist(), nameless(answers)
        runs = (everyone.of_users(np.arange(*run)) for run in pairwise(edges))
        blocks = [self.tasks.shared(Block(own)) for own in runs]
        return Blocks(self.tasks, blocks, edges, DataSummary.of(answers), answers)


@contextmanager
def connected(workers: int | None, client: object) -> Iterator[Cluster | None]:
    """A cluster of `workers` new processes, or the one that a `Client` or an address names."""
    if workers is None and client is None:
        yield None
        return
    if workers is not None and client is not None:
        raise InputError("Give either a number of workers to start or a scheduler, not both.")
    try:
        import distributed

        if workers is not None:
            import cryptography  # noqa: F401
    except ImportError:
        raise InputError("A cluster needs Dask: pip install 'druthers[dask]'") from None
    dask: Any = distributed
    with ExitStack() as stack:
        if workers is not None:
            client = stack.enter_context(local_client(dask, workers))
        elif isinstance(client, str):
            try:
                client = stack.enter_context(dask.Client(client, timeout=10, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"No scheduler answers at {client}: {error}") from None
        elif not isinstance(client, dask.Client):
            raise InputError("client must be a distributed.Client, or a scheduler's address.")
        try:
            yield Cluster(client)
        except dask.KilledWorker as error:
            raise FitError(
                "One task's workers kept dying, most likely for lack of memory. "
                "Use more machines, or fewer workers on each."
            ) from error
        except CancelledError as error:
            raise FitError(
                "The scheduler went away, or cancelled the work. Run it again."
            ) from error
