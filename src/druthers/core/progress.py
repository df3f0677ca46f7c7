"""How far long work has come, for whoever is `watching` in this thread. Otherwise it costs nothing.

Work that is counted within a step of other work moves the whole through that step.
"""

from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar, cast

Thing = TypeVar("Thing")
#: Takes what is going on, and the share of it that is done, if that is known.
Show = Callable[[str, float | None], None]


@dataclass(eq=False)
class _Count:
    total: float
    what: str
    done: float = 0.0
    step: float = 1.0  # the size of the one under way


@dataclass
class _Watcher:
    show: Show
    counts: list[_Count] = field(default_factory=list)  # the outermost first
    share: float = 0.0

    def update(self) -> None:
        share = 0.0
        for count in reversed(self.counts):
            share = min((count.done + share * count.step) / count.total, 1.0)
        # A step may hold several counts in turn, and the whole must not go back.
        self.share = max(self.share, share) if self.counts else 0.0
        self.show(*((self.counts[0].what, self.share) if self.counts else ("", None)))


_watcher = ContextVar[_Watcher | None]("watcher", default=None)


@contextmanager
def watching(show: Show) -> Iterator[None]:
    token = _watcher.set(_Watcher(show))
    try:
        yield
    finally:
        _watcher.reset(token)


def say(what: str) -> None:
    """For work of unknown length, such as a fit. Within counted work it is not shown."""
    if (watcher := _watcher.get()) and not watcher.counts:
        watcher.show(what, None)


@contextmanager
def counting(total: float, what: str = "") -> Iterator[Callable[[float, float], None]]:
    """Yields a way to tell how much of the `total` is done, and how large the next step is."""
    if not (watcher := _watcher.get()) or total <= 1:
        yield lambda done, step: None
        return
    count = _Count(total, what)

    def reach(done: float, step: float) -> None:
        count.done, count.step = done, step
        watcher.update()

    watcher.counts.append(count)
    try:
        watcher.update()
        yield reach
    finally:
        watcher.counts.remove(count)  # a generator that was dropped may end out of turn
        watcher.update()


def steps(things: Iterable[Thing], what: str = "", total: int | None = None) -> Iterator[Thing]:
    """Each of the `things` is one step. Their `total` is needed if they have no length."""
    with counting(len(cast(Sized, things)) if total is None else total, what) as reach:
        for done, thing in enumerate(things, 1):
            yield thing
            reach(done, 1)


def filling(found: Sized, total: int, what: str, most: int = 1) -> Iterator[int]:
    """Until `found` has the `total`: how many more the next turn should add, up to `most`."""
    with counting(total, what) as reach:
        while (wanted := min(total - len(found), most)) > 0:
            reach(len(found), wanted)
            yield wanted
