"""Ctrl-C during a fit ends it after the current pass, so that the work so far is kept."""

import signal
import threading
from typing import Any, Self

import typer

from druthers.cli.terminal import tell


class Passes:
    """A fit's `progress` callback. Before the first pass, or a second time, Ctrl-C aborts."""

    def __init__(self) -> None:
        self._usual: dict[int, Any] = {}
        self._signal = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)

    def __call__(self, passes: int, evidence: float) -> None:
        if self._signal:
            raise StopIteration
        if not self._usual and threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                self._usual[number] = signal.signal(number, self._interrupt)

    def _interrupt(self, number: int, _: object) -> None:
        self._signal = number
        self.__exit__()
        tell("Stopping after this pass. Interrupt again to give up the fit.", "Note")

    def exit_if_interrupted(self) -> None:
        if self._signal:
            raise typer.Exit(128 + self._signal)
