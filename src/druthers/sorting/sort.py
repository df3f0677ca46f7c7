"""`druthers.sort`."""

import logging
import math
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from druthers.analysis.questions.sorter import Sorter
from druthers.api.model import Model
from druthers.api.start import ItemList, Items, item_list, started
from druthers.core import limits
from druthers.core.arguments import optional_count, whole_number
from druthers.core.errors import InputError, JudgeError
from druthers.core.notices import warn
from druthers.core.wording import counted, some
from druthers.data.contents import Contents
from druthers.sorting.answers_file import AnswersFile, answers_file
from druthers.sorting.calls import Calls
from druthers.sorting.identity import Identity
from druthers.sorting.judges import Command, Function, Judge, Person, Row
from druthers.sorting.loop import Loop, Progress, Reason
from druthers.storage.record import Record

_ROW_NUMBERS = ("", "unnamed: 0")  # their headings, as R and pandas write them
_WHY = {
    "budget": "the budget is spent, and {goal} is not yet sure",
    "sure": "{goal} is sure",
    "exhausted": (
        "no pair is left to ask, and {goal} is not yet sure. If the judge may answer the same "
        "question differently, allow repeats (--repeats)"
    ),
    "quit": "you ended it, and {goal} is not yet sure",
}


class SortedModel(Model):
    """A `Model` that also says why the sort `stopped`: budget, sure, exhausted or quit."""

    def __init__(self, record: Record, stopped: Reason) -> None:
        super().__init__(record)
        self.stopped = stopped


def sort(
    items: Items,
    judge: Callable[[Any, Any], object] | str | Sequence[str] | None = None,
    *,
    budget: int | None = None,
    top: int | None = None,
    answers: str | PathLike[str] | None = None,
    same_judge: bool = False,
    concurrency: int = 1,
    repeats: bool = False,
    retries: int = 3,
    timeout: float = 120.0,
    item_categorical: Sequence[str] = (),
    text: str | None = None,
    picture: str | None = None,
    vector: str | None = None,
    text_model: str | PathLike[str] | None = None,
    picture_model: str | PathLike[str] | None = None,
    seed: int = 0,
    progress: Progress | None = None,
) -> SortedModel:
    """Put items in order, or find the best few, with as few questions to a judge as can be.

    Args:
        items: As for `start`: a list, or a table with the column `item` and any features.
        judge: A function, plain or async, that is given two of the items and returns "a", "b",
            "tie" or the chance that `a` wins. Or a command, which reads them as JSON and prints
            the same. With none, the person at the terminal is asked.
        budget: The most answers, earlier ones included. By default n (2 + log2 n), for n items.
        top: Find which are the best so many, rather than the whole order.
        answers: A CSV file that gets each answer as it comes. If it has some, the sort goes on.
        same_judge: The judge has been edited or moved since those answers, but judges as it did.
            Without this, a file of another judge's answers is refused.
        concurrency: How many calls may be under way at once. A plain function then runs on threads.
        repeats: Ask the same question again, if the judge may answer it differently.
        retries: How often a call that fails, or talks nonsense, is made again.
        timeout: Seconds for one call of a command or an async function.
        item_categorical: As for `fit`.
        text: A column to embed, as for `fit`, like the next four options. It may be `item`.
        seed: Fixes the questions, when they are asked one at a time, and the fit.
        progress: Called with the number of answers and the budget. If it raises StopIteration,
            the sort ends there and is returned.
    """
    budget, top = optional_count("budget", budget), optional_count("top", top)
    concurrency, retries = (
        whole_number("concurrency", concurrency, 1),
        whole_number("retries", retries, 0),
    )
    limits.check(concurrency, limits.CALLS, "calls at once", "concurrency", "Make fewer.")
    if not isinstance(timeout, Real) or not float(timeout) > 0.0:
        raise InputError(f"timeout must be a number of seconds above 0; it is {timeout!r}.")
    if judge is None and concurrency > 1:
        raise InputError("A person answers one question at a time. Leave out the concurrency.")
    with item_list(items) as listed:
        size = len(listed.labels)
        if top is not None and top >= size:
            raise InputError(f"top must be less than the {size:,} items. Leave it out to sort all.")
        order = listed.labels.argsort().tolist()  # as in a model
        rows, given = _rows(listed, order, vector), [listed.given[at] for at in order]
        asked = _judge(judge, given, rows, min(timeout, threading.TIMEOUT_MAX))
        start = started(
            listed,
            item_categorical=item_categorical,
            text=text,
            picture=picture,
            vector=vector,
            text_model=text_model,
            picture_model=picture_model,
            seed=seed,
        )
    budget = budget or math.ceil(size * (2 + math.log2(size)))

    with _kept(answers, rows, Identity(asked.traits), same_judge) as file:
        random = np.random.default_rng([seed, file.count])
        sorter = Sorter(size, top, repeats, min(budget // size, 2), random)
        with closing(Calls(asked, file, concurrency, retries)) as calls:
            loop = Loop(start._record, sorter, calls, file.earlier, budget)
            with nullcontext() if judge is None else calls.finishing_on_signal():
                reason = loop.run(progress)
        record = (start.update(file.path, repeats=True) if file.count else start)._record
        warn(*loop.warnings())
    goal = "the order" if top is None else "the best item" if top == 1 else f"the top {top:,}"
    earlier = f", {len(file.earlier):,} of them from before" * bool(file.earlier)
    why = _WHY[reason].format(goal=goal)
    notes = [calls.first_reply] if calls.first_reply else []
    notes.append(f"Stopped after {counted(file.count, 'answer')}{earlier}: {why}.")
    if reason == "sure" and sorter.is_flawless:
        notes.append("The judge never contradicted itself. The intervals still allow for noise.")
    if record.item_features and record.item_features.names:
        notes.append(f"The items' features were used too: {some(record.item_features.names)}.")
    if calls.wasted:
        notes.append(f"{counted(calls.wasted, 'call')} to the judge gave no answer.")
    return SortedModel(replace(record, notes=(*record.notes, *notes)), reason)


def _rows(listed: ItemList, order: list[int], vector: str | None) -> list[Row]:
    """What a command or a person is shown of each item."""
    table = listed.table
    hidden = set(Contents.of(vector=vector).positions(table))
    columns = {
        "item" if heading == "item" else name.strip(): table.column(at).texts().take(order).tolist()
        for at, (name, heading) in enumerate(zip(table.names, table.headings, strict=True))
        if at not in hidden and heading not in _ROW_NUMBERS
    }
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _judge(judge: object, given: list[object], rows: list[Row], timeout: float) -> Judge:
    if judge is None:
        return Person(rows)
    if callable(judge):
        return Function(judge, given, timeout)
    if isinstance(judge, PathLike):
        judge = [judge]
    if isinstance(judge, str | list | tuple):
        return Command(judge, rows, timeout)
    raise InputError(f"The judge must be a function or a command, not a {type(judge).__name__}.")


@contextmanager
def _kept(
    path: str | PathLike[str] | None, rows: list[Row], judge: Identity, same_judge: bool
) -> Iterator[AnswersFile]:
    """If no file is named, a temporary one outlives a sort that ends badly."""
    folder = Path(tempfile.mkdtemp(prefix="druthers-")) if path is None else None
    named = folder / "answers.csv" if folder else Path(path or "").expanduser()
    with answers_file(named, rows) as file:
        file.begin(judge, same_judge)
        try:
            yield file
        except BaseException as error:
            if not file.count:
                if folder:
                    shutil.rmtree(folder, ignore_errors=True)
                raise
            again = "Give that as answers=" if folder else "Run the same sort again"
            kept = f"{named} keeps {counted(file.count, 'answer')}. {again} to go on."
            if isinstance(error, JudgeError):
                raise JudgeError(f"{error} {kept}") from error.__cause__
            logging.getLogger("druthers").warning("%s", kept)
            raise
    if folder:
        shutil.rmtree(folder, ignore_errors=True)
