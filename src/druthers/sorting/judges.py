"""A function, a command or a person, each as something that compares two items by their index."""

import asyncio
import getpass
import inspect
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import IO, Any, SupportsFloat

import numpy as np

from druthers.core.errors import InputError
from druthers.core.printing import spelled_out
from druthers.core.wording import quoted
from druthers.data.layouts.chances import CHANCES
from druthers.sorting.identity import Trait, Traits, file_or_word, traits_of
from druthers.sorting.watchdog import Watchdog

Row = dict[str, str]

_MOST_OUTPUT = 65_536  # bytes
_SHELL_WORDS = {"|", "||", "&&", ";", "<", ">", ">>", "2>", "2>&1"}


class CallError(Exception):
    """A call that gave no answer. The message completes "the judge ..."."""


class NonsenseError(CallError):
    pass


class Quit(Exception):
    """The person has had enough."""


class Skip(Exception):
    """The person will not answer about this pair."""


def understood(reply: object) -> str | float:
    """The word "a", "b" or "tie", or the chance that `a` wins."""
    if isinstance(reply, str):
        if (word := reply.strip().strip("\"'`*.").casefold()) in CHANCES:
            return word
    elif isinstance(reply, bool | np.bool_):
        return "a" if reply else "b"
    if isinstance(reply, str | SupportsFloat):
        with suppress(TypeError, ValueError, OverflowError):
            if 0.0 <= (chance := float(reply)) <= 1.0:
                return chance
    raise NonsenseError(f"replied {quoted(str(reply))}, not a, b, tie or a chance from 0 to 1")


class Judge(ABC):
    @abstractmethod
    def __call__(self, a: int, b: int) -> object:
        """Its reply, which is yet to be `understood`."""

    @abstractmethod
    def traits(self) -> Traits:
        """What tells it from another judge."""

    def abandon(self) -> None:  # noqa: B027
        """End the calls that are under way, if that can be done."""

    def close(self) -> None:
        self.abandon()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One that outlives a sort, since an async client stays bound to the loop that first ran it.

    It has a thread of its own, as the caller's may be running a loop already, in a notebook.
    """
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="druthers judge", daemon=True).start()
    return loop


async def _awaited(reply: Awaitable[object]) -> tuple[object, BaseException | None]:
    try:
        return await reply, None
    except (KeyboardInterrupt, SystemExit) as error:  # either would end the loop for good
        return None, error


class Function(Judge):
    def __init__(
        self, function: Callable[[Any, Any], object], items: Sequence[object], timeout: float
    ) -> None:
        self._function, self._items, self._timeout = function, items, timeout
        self._running: set[Any] = set()
        self._starting = threading.Lock()

    def __call__(self, a: int, b: int) -> object:
        reply = self._function(self._items[a], self._items[b])
        return self._wait(reply) if inspect.isawaitable(reply) else reply

    def traits(self) -> Traits:
        return traits_of(self._function)

    def _wait(self, awaitable: Awaitable[object]) -> object:
        with self._starting:
            future = asyncio.run_coroutine_threadsafe(_awaited(awaitable), _event_loop(os.getpid()))
        self._running.add(future)
        try:
            reply, ending = future.result(self._timeout)
        except TimeoutError:
            if future.done():  # the judge's own
                raise
            raise CallError(f"gave no reply in {self._timeout:g} s") from None
        finally:
            future.cancel()
            self._running.discard(future)
        if ending:
            raise ending
        return reply

    def abandon(self) -> None:
        for future in list(self._running):
            future.cancel()


class Command(Judge):
    """Run once for each pair, with no shell. The items reach it only on its standard input."""

    def __init__(self, command: str | Sequence[str], rows: Sequence[Row], timeout: float) -> None:
        self._words = _split(command) if isinstance(command, str) else list(map(str, command))
        if not self._words or not shutil.which(self._words[0]):
            raise InputError(
                f"The judge {quoted(''.join(self._words[:1]))} is no program that can be run. "
                'Check its path and permissions, or name its interpreter: "python judge.py".'
            )
        self._rows, self._timeout = rows, timeout
        self._running: set[subprocess.Popen[bytes]] = set()
        self._starting = threading.Lock()
        self._watchdog: Watchdog | None = None
        self._is_abandoned = False

    def traits(self) -> Traits:
        words = [shutil.which(self._words[0]) or ""]
        for before, word in pairwise(self._words):
            # As in `sh -c "python judge.py"`, and `python -m judge`.
            words += word.split() if before == "-c" else [word]
            words += [f"{word.replace('.', '/')}.py"] * (before == "-m")
        traits: Traits = {}
        for at, word in enumerate(words):
            traits |= file_or_word(f"word {at}", word)
        return traits

    def __call__(self, a: int, b: int) -> str:
        first, second = self._rows[a], self._rows[b]
        question = {"a": first["item"], "b": second["item"], "a_row": first, "b_row": second}
        with tempfile.TemporaryFile() as given:  # unlike a pipe, it never waits to be read
            given.write(f"{json.dumps(question)}\n".encode())
            given.seek(0)
            process = self._start(given)
        reply, complaint = self._outputs(process)
        if len(reply) > _MOST_OUTPUT:
            raise NonsenseError(f"printed more than {_MOST_OUTPUT:,} bytes")
        if process.returncode:
            last = complaint.decode(errors="replace").strip().rpartition("\n")[2][-300:]
            raise CallError(f"ended with status {process.returncode}" + (last and f": {last!r}"))
        return reply.decode("utf-8-sig", errors="replace").strip()

    def _start(self, question: IO[bytes]) -> subprocess.Popen[bytes]:
        with self._starting:
            if self._is_abandoned:
                raise CallError("was not started")
            if self._watchdog is None and sys.platform != "win32":
                self._watchdog = Watchdog()
            # In a session of its own, Ctrl-C does not end a call that is being paid for.
            process = subprocess.Popen(
                self._words, stdin=question, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                start_new_session=True,
            )  # fmt: skip
            if self._watchdog:
                self._watchdog.watch(process.pid)
            self._running.add(process)
        return process

    def _outputs(self, process: subprocess.Popen[bytes]) -> tuple[bytes, bytes]:
        """The start of its standard output, and the end of its standard error."""
        reply, complaint, late = bytearray(), bytearray(), threading.Event()

        def read(stream: IO[bytes], into: bytearray) -> None:
            with stream:
                while len(into) <= _MOST_OUTPUT and (chunk := os.read(stream.fileno(), 8192)):
                    into += chunk
                    del complaint[:-8192]
                if len(into) > _MOST_OUTPUT:
                    _kill(process)

        def give_up() -> None:
            late.set()
            _kill(process)

        timer = threading.Timer(self._timeout, give_up)
        readers = [
            threading.Thread(target=read, args=own)
            for own in ((process.stdout, reply), (process.stderr, complaint))
        ]
        try:
            for thread in (timer, *readers):
                thread.daemon = True
                thread.start()
            process.wait()
        finally:
            timer.cancel()
            if process.poll() is None:
                _kill(process)
                process.wait()
            self._running.discard(process)
        for thread in readers:
            thread.join(1.0)  # a server that the command has started may keep the pipe open
        if late.is_set() and process.returncode:
            raise CallError(f"gave no reply in {self._timeout:g} s")
        return bytes(reply), bytes(complaint)

    def abandon(self) -> None:
        with self._starting:
            self._is_abandoned = True
        for process in list(self._running):
            _kill(process)

    def close(self) -> None:
        self.abandon()
        if self._watchdog:
            self._watchdog.close()


def _kill(process: subprocess.Popen[bytes]) -> None:
    """With whatever it has started."""
    with suppress(OSError):
        if sys.platform == "win32":
            process.kill()
        elif process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)


def _split(command: str) -> list[str]:
    try:
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise InputError(f"The judge {quoted(command)} cannot be split: {error}.") from None
    if found := _SHELL_WORDS.intersection(words):
        raise InputError(
            f"The judge is run without a shell, so {min(found)!r} has no meaning in it. "
            "Put the commands in a script, and name that."
        )
    return words


class Person(Judge):
    """Asked on standard error, which leaves standard output to the result."""

    def __init__(self, rows: Sequence[Row]) -> None:
        self._rows = rows

    def traits(self) -> Traits:
        with suppress(KeyError, OSError):  # an account with no name
            return {"person": Trait(getpass.getuser())}
        return {"person": Trait("")}

    def __call__(self, a: int, b: int) -> str:
        print(
            "\nWhich is better?",
            *self._shown("a", a),
            *self._shown("b", b),
            sep="\n",
            file=sys.stderr,
        )
        while True:
            print("a, b, t (tie), s (skip) or q (quit): ", end="", file=sys.stderr, flush=True)
            try:
                typed = input().strip().casefold()
            except (EOFError, OSError):
                raise Quit from None
            if typed in ("q", "quit"):
                raise Quit
            if typed in ("s", "skip"):
                raise Skip
            if typed in ("t", *CHANCES):  # no chances: 1 might be meant as the first
                return "tie" if typed == "t" else typed

    def _shown(self, side: str, item: int) -> list[str]:
        row = self._rows[item]
        others = [f"{name}: {text}" for name, text in row.items() if name != "item" and text]
        first, *rest = map(spelled_out, "\n".join([row["item"], *others]).splitlines())
        return [f"  {side}) {first}", *(f"     {line}" for line in rest)]
