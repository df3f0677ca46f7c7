"""Messages and progress on stderr. Users' text is never read as markup or terminal codes."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from druthers.core.printing import spelled_out
from druthers.core.progress import watching

_COLOURS = {"Error": "bold red", "Warning": "bold yellow", "Note": "bold cyan"}
# One for messages and the bar, so that a message is printed above a running bar, not into it.
_console = Console(stderr=True)
_noted: set[str] = set()


def plain(text: str) -> Text:
    """`text` as it is, but with what a terminal would obey spelled out as escapes."""
    return Text(spelled_out(text))


def tell(message: str, kind: str | None = None) -> None:
    """One message; its `kind` is Error, Warning or Note."""
    label = Text.assemble((f"{kind}:", _COLOURS[kind]), " ") if kind else Text()
    # In a log, a message stays on one line, where it can be searched for.
    _console.print(label + plain(message), soft_wrap=not _console.is_terminal)


def note_once(message: str) -> None:
    """Each of a cluster's workers logs the same, and a model's notes repeat what was logged."""
    if message not in _noted:
        _noted.add(message)
        tell(message, "Note")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name == "druthers":
            note_once(record.getMessage())
        else:
            tell(record.getMessage(), "Note")


_NOTES = _Notes()


def show_log() -> None:
    """Print what the library logs, such as that it is compiling."""
    logging.getLogger("druthers").addHandler(_NOTES)
    _noted.clear()


@contextmanager
def working(activity: str) -> Iterator[Callable[[str], None]]:
    """A bar that follows the block's work, on a terminal only. Yields a way to reword it."""
    bar = Progress(
        BarColumn(bar_width=16),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}{task.fields[what]}", markup=False),
        console=_console,
        transient=True,
        redirect_stdout=False,
        disable=not _console.is_terminal,
    )
    bar.add_task(activity, total=None, what="")
    task = bar.tasks[0]

    def show(what: str, share: float | None) -> None:
        # `update` cannot make a total unknown again, and would stop the clock at a full bar.
        task.total, task.completed = (None, 0.0) if share is None else (1.0, share)
        task.fields["what"] = what and f": {what}"

    def reword(activity: str) -> None:
        task.description, task.fields["what"] = activity, ""

    with bar, watching(show):
        yield reword
