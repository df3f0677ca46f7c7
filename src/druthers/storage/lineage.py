"""Which model may take the place of which, so that saving loses no answers."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from druthers.core.errors import ModelFileError
from druthers.core.wording import counted
from druthers.storage.archive import fingerprint, holds_answers, is_model
from druthers.storage.atomic import OVERWRITE
from druthers.storage.locking import locked
from druthers.storage.model_file import read_model
from druthers.storage.overlap import answers_only_in
from druthers.storage.record import Record


@dataclass(frozen=True)
class Lineage:
    """The files that a model, or one that it was updated from, was read from or saved to."""

    known: dict[Path, str | None] = field(default_factory=dict)  # each one's fingerprint then
    #: What any model of the same `fit` or `load` has saved. They all share this set.
    written: set[str | None] = field(default_factory=set)
    #: Straight from `fit` or `sort`, and so meant to start over.
    is_fresh: bool = True
    made_at: float = field(default_factory=time.time)

    @classmethod
    def of_file(cls, path: Path) -> Self:
        """Call it before reading: a change in between then gives a refusal, and never a loss."""
        return cls({path.resolve(): fingerprint(path)}, is_fresh=False)

    def after_update(self) -> Self:
        return replace(self, known=dict(self.known), is_fresh=False)

    @contextmanager
    def saving(self, record: Record, path: Path, overwrite: bool) -> Iterator[None]:
        target = path.resolve()
        with locked(target):
            if not overwrite and is_model(target):
                self._check(record, path)
            yield
            self.known[target] = saved = fingerprint(target)
            self.written.add(saved)

    def _check(self, record: Record, path: Path) -> None:
        target, now = path.resolve(), fingerprint(path)
        is_known = target in self.known
        starts_over = self.is_fresh and not record.is_start
        is_newer = now in self.written or path.stat().st_mtime > self.made_at
        may_go = self.known[target] == now if is_known else starts_over and not is_newer
        if may_go or not holds_answers(path):
            return
        try:
            held = read_model(path)
        except ModelFileError as error:
            if starts_over:
                return
            raise ModelFileError(f"{error} It was left as it is. {OVERWRITE}") from error
        lost, gained = answers_only_in(held, record)
        if not lost and not gained and held.fit.log_evidence == record.fit.log_evidence:
            return
        if is_known:
            raise ModelFileError(
                f"{path} has changed since this model was read from it or saved to it, so saving "
                f"would lose that change. Load it again and repeat any update. {OVERWRITE}"
            )
        is_later_version = not gained or now in self.written
        if lost and (is_later_version or not starts_over):
            raise ModelFileError(
                f"{path} holds {counted(lost, 'answer')} that this model lacks, and saving would "
                f"lose {'it' if lost == 1 else 'them'}. {OVERWRITE}"
            )
