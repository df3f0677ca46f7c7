"""Ask, judge, learn, until the budget is spent or the goal is sure."""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np
import pandas as pd

from druthers.analysis.questions.sorter import Sorter
from druthers.api.solve import fitted
from druthers.core.answers import Pairs
from druthers.core.errors import FitError, JudgeError
from druthers.core.likelihoods import chance_outcomes
from druthers.core.posterior import Posterior
from druthers.core.wording import counted, quoted, some
from druthers.data.inputs import Inputs
from druthers.data.layouts.chances import WORDS, are_votes
from druthers.data.sides import with_trusted_sides
from druthers.sorting.answers_file import Answer
from druthers.sorting.calls import Calls, Unanswered
from druthers.sorting.judges import CallError, Quit
from druthers.storage.record import Record

Reason = Literal["budget", "sure", "exhausted", "quit"]
Progress = Callable[[int, int], None]

_GROWTH = 1 / 8  # of the answers between fits, so that all fits cost about nine of the last
_GUIDED_EACH, _GUIDED_SHARE = 3, 3 / 4  # answers an item, and of the budget
_FAILURES_IN_A_ROW = 3  # pairs, each after all of its tries
_FAILURES_ALLOWED = 10  # pairs, beyond one for every ten answers
_SAME_TO_WARN, _SAME_TO_STOP = 10, 50  # answers from the start that are all alike


class Loop:
    def __init__(
        self, start: Record, sorter: Sorter, calls: Calls, earlier: list[Answer], budget: int
    ) -> None:
        self._start, self._sorter, self._calls, self._budget = start, sorter, calls, budget
        self._items = start.answers.items
        features = start.item_features
        self._is_guided = bool(features and (features.names or features.embeddings))
        self._answers: list[Answer] = []
        self._fit_at = min(len(earlier), self._between_fits()) or self._between_fits()
        self._failed: list[Unanswered] = []
        self._in_a_row = 0
        self._standing: Counter[int] = Counter()  # each item's answers, less its failures and skips
        self._retired: list[int] = []
        for answer in earlier:
            sorter.ask(answer.a, answer.b)
            self._learn(answer)
        self._earlier = len(earlier)

    def run(self, progress: Progress | None) -> Reason:
        """Whatever ends it, the calls under way are waited for, since they are paid for."""
        reason: Reason | None = None
        error: BaseException | None = None
        calls = self._calls
        while True:
            try:
                if not (reason or error):
                    reason = self._step(progress)
            except (Quit, StopIteration):
                reason = "quit"
            except Exception as raised:
                error = raised
            if reason or error:
                calls.ending.set()
            if not calls.under_way:
                break
            result = calls.next_result()
            if isinstance(result, Answer):
                self._learn(result)
                if len(self._answers) == _SAME_TO_STOP and (sameness := self._sameness()):
                    error = error or JudgeError(sameness)
            elif isinstance(result, Unanswered):
                error = error or (None if calls.ending.is_set() else self._give_up(result))
            else:
                error = error or result
        if error:
            raise error
        if self._failed and not calls.signal and len(self._answers) == self._earlier:
            raise self._report("The judge answered none of the pairs")
        return reason or "quit"

    def _step(self, progress: Progress | None) -> Reason | None:
        """Start as many calls as there is room for, or say why no more will be started."""
        calls, sorter, answered = self._calls, self._sorter, len(self._answers)
        if progress:
            progress(answered, self._budget)
        if calls.signal:
            return "quit"
        is_last = answered >= self._budget
        if (is_last or sorter.wants_fit or answered >= self._fit_at) and self._is_sure():
            sorter.wants_fit = True  # the answers on their way may yet unsettle it
            return None if calls.under_way else "sure"
        while calls.has_room and answered + calls.under_way < self._budget:
            if not (pair := sorter.next_pair()):
                if not calls.under_way:
                    return "sure" if answered and self._is_sure() else "exhausted"
                break
            sorter.ask(*pair)
            calls.start(*pair)
        return "budget" if is_last else None

    def _between_fits(self) -> int:
        return int(max(4, min(len(self._items) / 5, 200), _GROWTH * len(self._answers)))

    def _is_sure(self) -> bool:
        """Fits all the answers, which the sorter then goes on from."""
        self._fit_at, self._sorter.wants_fit = len(self._answers) + self._between_fits(), False
        a, b, chance = np.array(self._answers).T
        grades = np.sign(chance - 0.5) if are_votes(chance) else chance_outcomes(chance)
        pairs = Pairs.of(0, a, b, grades, 1, are_votes(chance) and not grades.all(), sided=True)
        answers = replace(self._start.answers, users=pd.Index([""]), weight=np.ones(1), pairs=pairs)
        inputs = self._start.inputs(with_trusted_sides(answers)[0])
        with suppress(FitError):  # the sorter's own beliefs serve until the next
            # Features that suit most items may hide the worth of one, which is then not asked
            # about. So they only guide: the goal must be sure without them, and hold with them.
            if self._is_guided:
                if not (self._sorter.refresh(self._fit(inputs), pairs) or self._is_late()):
                    return False
                self._is_guided = False
            is_sure = self._sorter.refresh(self._fit(inputs.keeping(())), pairs)
            if not is_sure or inputs.item_features is None:  # the same fit would agree
                return is_sure
            return self._sorter.agrees_with(self._fit(inputs))
        return False

    def _fit(self, inputs: Inputs) -> Posterior:
        return fitted(inputs, self._start.settings).fit.posterior

    def _is_late(self) -> bool:
        """Whether features have guided long enough. They can block a flawless judge's proof."""
        answered = len(self._answers)
        return answered >= _GUIDED_EACH * len(self._items) and (
            answered >= _GUIDED_SHARE * self._budget or self._sorter.is_flawless
        )

    def _learn(self, answer: Answer) -> None:
        self._answers.append(answer)
        self._standing.update(answer[:2])
        self._in_a_row = 0
        self._sorter.learn(*answer)

    def _give_up(self, pair: Unanswered) -> JudgeError | None:
        """An item that the judge refuses or skips is set aside, so as not to hold up the rest."""
        self._sorter.give_up(pair.a, pair.b)
        self._standing.subtract(pair[:2])
        for item in pair[:2]:
            if self._standing[item] <= -2 and item not in self._retired:
                self._sorter.retire(item)
                self._retired.append(item)
        if pair.error is None:
            return None
        self._failed.append(pair)
        self._in_a_row += 1
        if self._in_a_row >= _FAILURES_IN_A_ROW:
            return self._report(f"The judge failed on {self._in_a_row} pairs in a row")
        if len(self._failed) > _FAILURES_ALLOWED + (len(self._answers) - self._earlier) / 10:
            return self._report(f"The judge failed on {len(self._failed):,} pairs")
        return None

    def _last_failure(self) -> str:
        a, b, error = self._failed[-1]
        what = str(error) if isinstance(error, CallError) else f"raised {error!r:.300}"
        return f"For {quoted(self._items[a])} and {quoted(self._items[b])}, it {what}."

    def _report(self, what: str) -> JudgeError:
        error = JudgeError(f"{what}. {self._last_failure()}")
        error.__cause__ = self._failed[-1].error
        return error

    def _sameness(self) -> str | None:
        chances = {answer.chance for answer in self._answers}
        if len(chances) > 1 or len(self._answers) < _SAME_TO_WARN:
            return None
        (chance,) = chances
        return (
            f"The judge gave the same reply, {WORDS.get(chance, chance)!r}, to all "
            f"{len(self._answers):,} pairs, which tells nothing of the order. Check that it sees "
            "both items. Once it is mended, name a new file for the answers."
        )

    def warnings(self) -> list[str]:
        told = [sameness] if (sameness := self._sameness()) else []
        if self._failed:
            pairs, last = counted(len(self._failed), "pair"), self._last_failure()
            told.append(f"Left out {pairs} on which the judge failed at every try. {last}")
        if self._retired:
            names = some(self._items[self._retired])
            told.append(f"Stopped asking about {names}, whose pairs kept going unanswered.")
        return told
