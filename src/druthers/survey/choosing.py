"""What to show a respondent next: what tells most about them, while all is shown about evenly.

With no prior, as before the engine is compiled or in a rush, a choice is only even and random.
"""

import json
from collections.abc import Mapping, Sequence
from itertools import combinations
from math import comb

import numpy as np

from druthers.analysis.design.holdouts import holdout_turns
from druthers.analysis.questions import Rules, choose
from druthers.analysis.questions.item_sets import choose_item_sets
from druthers.analysis.questions.sets import SetChooser
from druthers.core.answers import GRADES, Pairs, Sets
from druthers.core.arrays import Integers, starts
from druthers.core.posterior import NEW_PERSON, Posterior
from druthers.survey.levels import Levels
from druthers.survey.own_ranking import agreeing_order
from druthers.survey.prior import Prior
from druthers.survey.store import Question
from druthers.survey.study import Answer, Shown, Study

#: One pair in this many goes to the least shown items, so that the population's ranking does not
#: rest on the few that tell people apart.
_BALANCED_EVERY = 4
_POOL = 48  # items or profiles that a set is chosen from
_SAMPLE = 120  # profiles that the pool is drawn from
#: A profile is e times less likely to be in the pool when its levels are this many showings ahead.
_SLACK = 10.0
_OWN_RANKING = 50  # items
_NO_PAIRS = Pairs.of(0, [], [])

#: A question's members as indices, and its answer.
Answered = tuple[list[int], Answer]


def _as_answers(answered: Sequence[Answered]) -> tuple[Pairs, Sets | None]:
    if not answered:
        return _NO_PAIRS, None
    if isinstance(answered[0][1], str):
        a, b, grade = np.array([(*pair, GRADES[str(outcome)]) for pair, outcome in answered]).T
        return Pairs.of(0, a, b, grade, offers_tie=True), None
    members, groups = (np.array(each, np.int32) for each in zip(*answered, strict=True))
    order, (count, size) = groups.argsort(axis=1, kind="stable"), groups.shape
    members, groups = (np.take_along_axis(each, order, 1).ravel() for each in (members, groups))
    start = starts(np.full(count, size))
    return _NO_PAIRS, Sets(np.zeros(count, np.int32), start, members, groups)


def _believed(prior: Prior, answered: Sequence[Answered]) -> tuple[Posterior, int]:
    """The posterior, and the respondent's index in it."""
    return prior.given(*_as_answers(answered)), 0 if answered else NEW_PERSON


class ItemChooser:
    def __init__(self, study: Study, shown: Mapping[str, int], random: np.random.Generator) -> None:
        self._study, self._random = study, random
        self._labels: list[str] = study.items.labels.tolist()
        self._shown = np.array([shown.get(label, 0) for label in self._labels], np.int64)
        self._possible = comb(len(self._labels), study.alternatives)

    def _answered(self, history: Sequence[Question]) -> list[Answered]:
        """But for questions with an item that has been withdrawn, and for verdicts on sets."""
        place = self._study.places
        return [
            (
                [place[label] for label in shown],
                answer if isinstance(answer, str) else answer[: len(shown)],
            )
            for _, shown, answer in history
            if answer and self.can_show(shown)
        ]

    def can_show(self, shown: Shown) -> bool:
        return all(map(self._study.places.__contains__, shown))

    def left(self, history: Sequence[Question]) -> int:
        """How many more questions this person could be asked, as none is asked twice."""
        if self._possible >= 2 * self._study.questions + len(history):
            return self._study.questions
        return self._possible - len(self._answered(history))

    def choose(self, history: Sequence[Question], prior: Prior | None) -> Shown:
        answered, size, random = self._answered(history), self._study.alternatives, self._random
        asked = [members for members, _ in answered]
        if prior is None:
            closed, sets = set(map(frozenset, asked)), combinations(self._least_shown(asked), size)
            chosen = random.permutation(next(s for s in sets if frozenset(s) not in closed))
        elif self._study.kind == "pairs":
            balance = self._shown if len(history) % _BALANCED_EVERY == 0 else None
            rules = Rules(np.array(asked, np.int64).reshape(-1, 2).T, shown=balance)
            (pair,) = choose(*_believed(prior, answered), random, rules, strategy="epig")
            chosen = np.array(pair[:2])
        else:
            ((chosen, _),) = choose_item_sets(
                *_believed(prior, answered), random, size,
                items=self._least_shown(asked)[:_POOL], answered=asked, shown=self._shown,
                worst=self._study.kind != "choice",
            )  # fmt: skip
        self._shown[chosen] += 1
        return [self._labels[item] for item in chosen.tolist()]

    def _least_shown(self, asked: list[list[int]]) -> Integers:
        """All items: first those that this person has seen least, and of those, that anyone has."""
        own = np.bincount([item for each in asked for item in each], minlength=len(self._labels))
        return np.lexsort((self._random.random(len(own)), self._shown, own))

    def ranking(
        self, history: Sequence[Question], important: Mapping[str, bool], prior: Prior | None
    ) -> list[str]:
        """This person's best items."""
        answered, items = self._answered(history), len(self._labels)
        grouped = [
            (members, [0, GRADES[answer]] if isinstance(answer, str) else answer)
            for members, answer in answered
        ]
        if prior is None:
            seen, net = np.zeros((2, items))
            for members, groups in grouped:
                seen[members] += 1
                net[members] += np.mean(groups) - np.array(groups)
            merit = net / (seen + 1)
        else:
            (posterior, person), everything = _believed(prior, answered), np.arange(items)
            merit, _ = posterior.differences(np.full(items, person), everything, 0 * everything)
        anchored = [self._study.places[label] for label in important]
        grouped.append((anchored, [int(not is_so) for is_so in important.values()]))
        return [self._labels[item] for item in agreeing_order(merit, grouped, _OWN_RANKING)]


class ProfileChooser:
    def __init__(self, study: Study, shown: Mapping[str, int], random: np.random.Generator) -> None:
        self._study, self._random, self._levels = study, random, Levels(study)
        self._space = space = self._levels.space
        self._shares = space.shares.diagonal()
        self._ahead = np.zeros(len(self._shares))  # each level's showings, past its share
        if shown:
            profiles = np.array(self._levels.places(list(map(json.loads, shown))))
            self._ahead += np.array(list(shown.values())) @ (space.marks(profiles) - self._shares)
        self._possible = comb(int(min(space.count(), 10**6)), study.alternatives)

    def can_show(self, shown: Shown) -> bool:
        return True  # levels never change

    def left(self, history: Sequence[Question]) -> int:
        return self._possible - sum(past.answer is not None for past in history)

    def choose(self, history: Sequence[Question], prior: Prior | None) -> Shown:
        if holdout := self._holdout_due([past.shown for past in history]):
            return holdout  # which the balance ignores, as the other questions must do without it
        size, space, random = self._study.alternatives, self._space, self._random
        sample = space.sample(random, _SAMPLE)
        lead = self._ahead[sample + space.start[:-1]].sum(axis=1)
        pool = sample[np.argsort(lead / _SLACK - random.gumbel(size=len(sample)))[:_POOL]]
        # The pool, then any other profile that they have seen, then "none".
        index = {profile: at for at, profile in enumerate(map(tuple, pool.tolist()))}
        asked = [
            [index.setdefault(profile, len(index)) for profile in self._levels.places(past.shown)]
            for past in history
        ]
        if prior is None:
            closed, sets = set(map(frozenset, asked)), combinations(range(len(pool)), size)
            chosen = random.permutation(next(s for s in sets if frozenset(s) not in closed))
        else:
            marks, none = space.marks(np.array(list(index))), [len(index)] * self._study.none
            if none:
                marks = np.pad(marks, (0, 1))
                marks[-1, -1] = 1.0
            answered = [  # later questions must not betray the answer to a holdout
                (members + none, past.answer or [])
                for members, past in zip(asked, history, strict=True)
                if past.shown not in self._study.holdouts
            ]
            posterior, person = _believed(prior.about(marks), answered)
            scored = np.array([*range(len(pool)), *none])
            chooser = SetChooser(posterior, person, scored, random, last_is_none=bool(none))
            chooser.close(members for members in asked if max(members) < len(pool))
            found = chooser.choose(size, np.arange(len(pool)), [])
            assert found is not None  # `left` has seen to that
            chosen = found.items
        self._ahead += (space.marks(pool[chosen]) - self._shares).sum(axis=0)
        return self._levels.texts(pool[chosen])

    def _holdout_due(self, seen: list[Shown]) -> Shown | None:
        """By what they have seen, since the turns move if the owner changes `questions`."""
        holdouts = self._study.holdouts
        for at, turn in enumerate(holdout_turns(self._study.questions, len(holdouts))):
            if turn <= len(seen) and seen.count(holdouts[at]) <= holdouts[:at].count(holdouts[at]):
                return holdouts[at]
        return None
