"""Compiling and refitting, in a process of their own.

In a thread, their Python parts would hold the interpreter's lock against every request, and a
refit that ran out of memory would take the server with it. Run as a module, this is that process:
it reads one pickled `Plan` from its parent, and writes back `News`.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from threadpoolctl import threadpool_limits

from druthers.survey.refitting import Knowledge, Plan, Refitter, at_start
from druthers.survey.store import Usable, usable

#: What is now known; or a problem, in words; or None, when a refit begins.
News = Knowledge | str | None

_LEAST_REST = 1.0  # seconds between refits
_REST_AFTER_FAILURE = 5.0
_log = logging.getLogger("druthers.survey")


class Background:
    """Keeps the refitting process running, and holds the last thing it said."""

    def __init__(self, plan: Plan) -> None:
        #: None until this process can run the kernels without compiling them.
        self.knowledge: Knowledge | None = None
        self.problem: str | None = None
        self.refitting = False
        self._plan, self._stopped = plan, threading.Event()
        self._process: subprocess.Popen[bytes] | None = None
        self._starting, self._knowing = threading.Lock(), threading.Lock()
        self.erased = 0  # as `Store.erased`, when `forget` was last called

    def start(self) -> None:
        threading.Thread(target=self._supervise, daemon=True).start()

    def stop(self) -> None:
        with self._starting:
            self._stopped.set()
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def forget(self, erased: int) -> None:
        """Someone was deleted: drop every fit that may hold their answers, made or under way."""
        with self._knowing:
            self.erased = erased
            if self.knowledge is not None:
                self.knowledge = self._blank()

    def _blank(self) -> Knowledge:
        return at_start(replace(self._plan, start=None))

    def _supervise(self) -> None:
        while True:
            with suppress(EOFError, OSError, pickle.UnpicklingError):
                self._listen()
            if self._stopped.is_set():
                return
            self._take("The process that refits the ranking stopped, and is being restarted.")
            self._stopped.wait(_REST_AFTER_FAILURE)

    def _listen(self) -> None:
        with self._starting:
            if self._stopped.is_set():
                return
            # -P keeps the working folder's files from being imported. In a group of its own,
            # the process gets no Ctrl-C from the terminal.
            self._process = process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                process_group=0,
            )
        with process:
            assert process.stdin and process.stdout
            pickle.dump(self._plan, process.stdin)
            process.stdin.flush()
            while True:
                self._take(pickle.load(process.stdout))

    def _take(self, message: News) -> None:
        self.refitting = message is None
        if message is None:
            return
        if isinstance(message, str):
            self._report(message)
            return
        if self.knowledge is None:
            self._plan.warm_up()  # from the cache that the other process has just filled
        with self._knowing:
            known = self.knowledge
            if message.erased < self.erased:
                self.knowledge = known or self._blank()
            elif known is None or message.is_refit:  # a restarted process begins with nothing
                self.knowledge, self.problem = message, None

    def _report(self, problem: str) -> None:
        if problem != self.problem:
            _log.warning("%a", problem)
        self.problem = problem


def news(plan: Plan) -> Iterator[News]:
    """Without end: what is known at the start, then a refit whenever the answers change."""
    plan.warm_up()
    yield at_start(plan)
    refitter, fitted = Refitter(plan), Usable()
    while True:
        began, rest = time.monotonic(), _LEAST_REST
        try:
            if (stored := usable(plan.db, plan.study)) != fitted:
                yield None
                knowledge, fitted = refitter.refit_stored(), stored
                yield knowledge
        except Exception as error:  # whatever it was, more answers may mend it
            rest = _REST_AFTER_FAILURE
            yield f"The last refit failed ({str(error) or type(error).__name__})."
        # Resting as long as the work took leaves the machine to the respondents.
        time.sleep(max(rest, min(time.monotonic() - began, 10.0)))


def _end_with_parent() -> None:
    sys.stdin.buffer.read()  # returns once the pipe closes, even if the parent was killed
    os._exit(0)


def _work() -> None:
    plan, parent = pickle.load(sys.stdin.buffer), sys.stdout.buffer
    sys.stdout = sys.stderr
    threading.Thread(target=_end_with_parent, daemon=True).start()
    warnings.simplefilter("ignore")
    threadpool_limits(1)
    if hasattr(os, "nice"):
        os.nice(5)
    for message in news(plan):
        pickle.dump(message, parent)
        parent.flush()


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        _work()
    os._exit(0)  # the parent has gone; an orderly exit would wait for the thread on stdin
