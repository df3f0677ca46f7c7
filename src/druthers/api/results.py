"""Every person's ranking or recommendations, written as Parquet a few people at a time."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from druthers.analysis.insight.favourites import Offer
from druthers.analysis.insight.scales import SCALES
from druthers.api import rank, recommend
from druthers.api.boards import Boards
from druthers.core.arguments import one_of, optional_count
from druthers.core.errors import InputError
from druthers.core.posterior import Arrays, Fit
from druthers.core.progress import steps
from druthers.distributed.cluster import connected
from druthers.distributed.parted import PartedPosterior
from druthers.distributed.parts import Part, Parts
from druthers.ep.posterior import PersonalPosterior
from druthers.storage.atomic import new_folder
from druthers.storage.record import Record, Settings

_ROWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Wanted:
    recommend: int | None
    seen: bool
    order: str
    level: float
    scale: str
    anchor: object

    def __post_init__(self) -> None:
        one_of(SCALES, self.scale, "scale", "scales")
        if optional_count("recommend", self.recommend) is None:
            if self.seen or self.order != recommend.ORDERS[0]:
                raise InputError(
                    "--seen and --order go with --recommend N (in Python, recommend=)."
                )
        elif (self.level, self.scale, self.anchor) != (rank.LEVEL, "score", None):
            raise InputError("Recommendations have no level, scale or anchor. Leave those out.")

    def table(self, record: Record, offer: Offer | None) -> pd.DataFrame:
        if offer is not None:
            return recommend.lists(record.fit.posterior, record.answers, offer)
        return rank.rank(record, None, True, self.level, self.scale, self.anchor)


@dataclass(frozen=True)
class _Job:
    """All that a part's results need, besides the part."""

    wanted: Wanted
    offer: Offer | None  # if it is recommendations that are wanted
    shared: Arrays
    settings: Settings
    folder: Path

    def tables(self, part: Part) -> Iterator[pd.DataFrame]:
        people, items = len(part.rows), len(part.answers.items)
        step = max(1, _ROWS_AT_ONCE // min(self.wanted.recommend or items, items))
        for begin in range(0, people, step):
            own = part.take(begin, min(begin + step, people))
            fit, answers = Fit(own.posterior(self.shared), 0.0, True, 0), own.answers
            record = Record(fit, self.settings, answers, answers.per_item(), None, None, ())
            yield self.wanted.table(record, self.offer)


def _write(tables: Iterator[pd.DataFrame], folder: Path, number: int) -> None:
    """Under a hidden name first, since a worker may die, and another write the same file."""
    draft, writer = folder / f".{secrets.token_hex(8)}", None
    with ExitStack() as stack:
        for frame in tables:
            table = pa.Table.from_pandas(frame, preserve_index=False)
            writer = writer or stack.enter_context(pq.ParquetWriter(draft, table.schema))
            writer.write_table(table)
    draft.replace(folder / f"part-{number:06}.parquet")


def _write_part(numbered: tuple[int, Parts], job: _Job) -> Exception | None:
    try:
        _write(job.tables(numbered[1].read(0)), job.folder, numbered[0])
    except OSError as error:
        return InputError(
            f"Cannot write in {job.folder.parent} ({error.strerror or error}). "
            "It needs room, and every worker must reach it by that path."
        )
    return None


def write_results(
    record: Record,
    uptake: recommend.KeptUptake,
    folder: Path,
    wanted: Wanted,
    workers: int | None,
    client: object,
    progress: Callable[[int, int], None] | None,
    overwrite: bool,
) -> None:
    record.require_people()
    replaces = f"part-{'[0-9]' * 6}.parquet" if overwrite else None
    posterior, workers = record.fit.posterior, optional_count("workers", workers)
    if record.answers.profiles is not None and wanted.recommend:
        raise InputError("A conjoint study has no items to recommend. Use explain's respondents.")
    offer = None
    if wanted.recommend:
        request = recommend.Request(wanted.recommend, wanted.seen, wanted.order)
        offer = request.offer(Boards(record), uptake)
    if not isinstance(posterior, PersonalPosterior):
        if workers is not None or client is not None:
            raise InputError(
                "Workers cannot write the results of a conjoint or an anchored study, of a model "
                "with contexts, clusters, times or teams, or of a method whose people "
                "are not fitted one by one. Leave out the workers."
            )
        with new_folder(folder, replaces) as draft:
            _write(iter([wanted.table(record, offer)]), draft, 0)
        return
    with new_folder(folder, replaces) as draft:
        parted = PartedPosterior.of(record.answers, posterior)
        job, parts = (
            _Job(wanted, offer, parted.shared, record.settings, draft),
            parted.answers.parts,
        )
        next(job.tables(parts.read(0).take(0, 1)))  # a wrong option shows before any worker starts
        with connected(workers, client) as cluster:
            parts, count = cluster.reaching(parts) if cluster else parts, len(parts.packed)
            each = ((number, parts.take(number, number + 1)) for number in range(count))
            written: Iterator[Exception | None] = (_write_part(own, job) for own in each)
            if cluster:
                written = cluster.tasks.each(_write_part, each, cluster.tasks.shared(job))
            for done, error in enumerate(steps(written, "files", count), 1):
                if error is not None:
                    raise error
                if progress:
                    progress(done, count)
        for left_over in draft.glob(".*"):  # by a worker that died
            left_over.unlink(missing_ok=True)
