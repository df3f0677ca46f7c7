"""Requests that arrive together share one transaction, and so one wait for the disk.

The work runs on the event loop itself. On a thread it would be no quicker, for the interpreter's
lock, and handing that lock back and forth would cost as much as a question.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

Result = TypeVar("Result")
#: Is told whether to hurry.
Job = Callable[[bool], Result]

#: Once a batch has taken this many seconds, the rest of it hurries. That bounds everyone's wait
#: when more people ask than the processor can choose questions for.
_PATIENCE = 0.008
_TIDY_AGAIN = 0.05  # seconds


class Batches:
    def __init__(
        self, transaction: Callable[[], AbstractContextManager[None]], tidy: Callable[[], bool]
    ) -> None:
        """`tidy` is called after each batch, and again until it says that it is done."""
        self._transaction, self._tidy = transaction, tidy
        self._tidying: asyncio.TimerHandle | None = None
        self._waiting: list[tuple[Job[Any], asyncio.Future[Any]]] = []

    async def run(self, job: Job[Result]) -> Result:
        """Returns, or raises, only when all that the job wrote or saw is on disk."""
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run_all)
        future: asyncio.Future[Result] = loop.create_future()
        self._waiting.append((job, future))
        return await future

    def _run_all(self) -> None:
        batch, self._waiting = self._waiting, []
        try:
            with self._transaction():
                deadline = time.monotonic() + _PATIENCE
                outcomes = [self._outcome(job, time.monotonic() > deadline) for job, _ in batch]
        except Exception as error:
            outcomes = [error] * len(batch)
        for (_, future), outcome in zip(batch, outcomes, strict=True):
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)
        self._tidy_up()

    def _tidy_up(self) -> None:
        if self._tidying:
            self._tidying.cancel()
        if not self._tidy():
            self._tidying = asyncio.get_running_loop().call_later(_TIDY_AGAIN, self._tidy_up)

    def _outcome(self, job: Job[Any], hurry: bool) -> Any:
        try:
            with self._transaction():
                return job(hurry)
        except sqlite3.OperationalError:  # which may have undone the whole batch
            raise
        except Exception as error:
            return error
