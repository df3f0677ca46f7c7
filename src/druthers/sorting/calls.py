"""Putting pairs to the judge: several at once, with retries, and each answer saved as it comes."""

import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from queue import Empty, SimpleQueue
from typing import NamedTuple

from druthers.core.wording import quoted
from druthers.sorting.answers_file import Answer, AnswersFile
from druthers.sorting.judges import Judge, NonsenseError, Quit, Skip, understood

_PAUSES = (0.0, 0.5, 2.0, 8.0, 30.0)  # seconds before each retry; the last is repeated
_HANGUP = getattr(signal, "SIGHUP", None)  # Windows has none
_SECONDS_AFTER_HANGUP = 3.0  # for calls to finish, since nobody is left to give them up


class Unanswered(NamedTuple):
    a: int
    b: int
    error: Exception | None  # None if it was skipped


class Calls:
    """One at a time, the judge runs in the caller's thread, where its resources may belong."""

    def __init__(self, judge: Judge, file: AnswersFile, at_once: int, retries: int) -> None:
        self._judge, self._file, self._at_once, self._retries = judge, file, at_once, retries
        self._waiting: SimpleQueue[tuple[int, int] | None] = SimpleQueue()
        self._done: SimpleQueue[Answer | Unanswered | BaseException] = SimpleQueue()
        self._workers = 0
        self._first = threading.Lock()  # taken for good by the first answer
        self.first_reply = ""  # how it was read, in words
        self.under_way = 0
        self.wasted = 0  # calls that gave no answer
        self.ending = threading.Event()  # once it is set, nothing is tried again
        self.signal = 0

    @property
    def has_room(self) -> bool:
        return self.under_way < self._at_once and not self.ending.is_set() and not self.signal

    def start(self, a: int, b: int) -> None:
        if self._at_once == 1:
            self._done.put(self._ask(a, b))  # if it raises, nothing is under way
            self.under_way += 1
            return
        self.under_way += 1
        if self._workers < self.under_way:
            self._workers += 1
            # Daemons, so that a call which never returns cannot keep the program from ending.
            threading.Thread(target=copy_context().run, args=[self._work], daemon=True).start()
        self._waiting.put((a, b))

    def next_result(self) -> Answer | Unanswered | BaseException:
        while True:
            if self.signal:
                self.ending.set()
            try:
                result = self._done.get(timeout=0.2)  # so that a signal is noticed
            except Empty:
                continue
            self.under_way -= 1
            return result

    def close(self) -> None:
        self.ending.set()
        self._judge.close()
        for _ in range(self._workers):
            self._waiting.put(None)

    def _work(self) -> None:
        while pair := self._waiting.get():
            try:
                self._done.put(self._ask(*pair))
            except BaseException as error:  # for the loop to raise, once the others are in
                self.ending.set()
                self._done.put(error)

    def _ask(self, a: int, b: int) -> Answer | Unanswered:
        tries = 0
        while True:
            try:
                reply = self._judge(a, b)
                meaning = understood(reply)
            except Skip:
                return Unanswered(a, b, None)
            except Quit:
                raise
            except Exception as error:
                self.wasted += 1
                pause = _PAUSES[min(tries, len(_PAUSES) - 1)] * (
                    not isinstance(error, NonsenseError)
                )
                if tries == self._retries or self.signal or self.ending.wait(pause) or self.signal:
                    return Unanswered(a, b, error)
                tries += 1
            else:
                answer = self._file.add(a, b, meaning)
                if self._first.acquire(blocking=False):
                    self._tell_first(reply, answer)
                return answer

    def _tell_first(self, reply: object, answer: Answer) -> None:
        """At once, so that a judge who means the opposite is caught before more is spent."""
        a, b = (quoted(self._file.labels[item]) for item in answer[:2])
        plain = {1.0: f"{a} beat {b}", 0.0: f"{b} beat {a}", 0.5: f"{a} tied with {b}"}
        meaning = plain.get(answer.chance, f"{a} beats {b} with a chance of {answer.chance:g}")
        self.first_reply = (
            f"The judge's first reply, {quoted(str(reply))} to a = {a} and b = {b}, "
            f"was read as: {meaning}."
        )
        logging.getLogger("druthers").warning("%s", self.first_reply)

    @contextmanager
    def finishing_on_signal(self) -> Iterator[None]:
        """Ctrl-C or a request to end waits for the calls under way. A second one does not."""
        usual = {}
        abandoning = threading.Timer(_SECONDS_AFTER_HANGUP, self._judge.abandon)

        def notice(number: int, _: object) -> None:
            if number == _HANGUP:
                signal.signal(
                    number, lambda *_: None
                )  # the terminal and its shell may each send one
                self.signal = number
                abandoning.start()
                return
            if self.signal:
                raise _ending(number)
            self.signal = number
            logging.getLogger("druthers").warning(
                "Stopping once the calls under way are saved. Interrupt again to give them up."
            )

        if threading.current_thread() is threading.main_thread():
            for number in filter(None, (signal.SIGINT, signal.SIGTERM, _HANGUP)):
                if signal.getsignal(number) not in (None, signal.SIG_IGN):
                    usual[number] = signal.signal(number, notice)
        try:
            yield
        finally:
            abandoning.cancel()
            for number, handler in usual.items():
                signal.signal(number, handler)
        if self.signal:
            raise _ending(self.signal)


def _ending(number: int) -> BaseException:
    return KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number)
