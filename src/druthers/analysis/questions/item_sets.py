"""Choice and best-worst questions on items."""

from collections.abc import Collection
from itertools import pairwise

import numpy as np

from druthers.analysis.questions.rules import answered_pairs
from druthers.analysis.questions.sets import SetChooser, SetQuestion
from druthers.core.answers import Answers
from druthers.core.arrays import Integers
from druthers.core.posterior import Posterior
from druthers.core.progress import filling, steps

_POOL = 120  # items that are scored; of more, those least used in the batch


def answered_sets(answers: Answers, user: int) -> list[list[int]]:
    """The items of each question that one person has answered; none for `NEW_PERSON`."""
    if user < 0:
        return []
    sets = answers.sets
    begin, end = sets.user.searchsorted(np.array([user, user + 1], sets.user.dtype))
    own = [sets.item[a:b].tolist() for a, b in pairwise(sets.start[begin : end + 1].tolist())]
    return [*own, *answered_pairs(answers, user).T.tolist()]


def asks_worst(answers: Answers) -> bool:
    """Whether most of the answers to sets single out a last item as well as a first."""
    sets = answers.sets
    return bool(len(sets) and np.mean(sets.group[sets.start[1:] - 1] > 1) > 0.5)


def choose_item_sets(
    posterior: Posterior,
    user: int | None,
    random: np.random.Generator,
    size: int,
    n: int = 1,
    *,
    items: Integers,
    answered: Collection[list[int]] = (),
    repeats: bool = False,
    shown: Integers | None = None,
    strategy: str = "epig",
    worst: bool = False,
) -> list[SetQuestion]:
    """`n` different sets of the distinct `items`, or as many as are left.

    With `shown`, how often each item was shown to anyone, exposure is balanced.
    """
    questions, uses = list[SetQuestion](), np.zeros(posterior.items, np.int64)
    before = np.bincount([item for each in answered for item in each], minlength=len(uses))
    most = 0 if len(items) < size else n if len(items) <= _POOL else _POOL // (2 * size)
    for wanted in filling(questions, n, "questions", most):
        keys = (uses,) if shown is None else (shown + uses, before + uses)
        shuffled = random.permutation(items)
        pool = shuffled[np.lexsort([key[shuffled] for key in keys])[:_POOL]]
        place = {item: at for at, item in enumerate(pool.tolist())}
        chooser = SetChooser(posterior, user, pool, random, strategy, asks_worst=worst and size > 2)
        earlier = [each.items.tolist() for each in questions]
        closed = (each for each in (*earlier, *(() if repeats else answered)) if len(each) == size)
        chooser.close([place[i] for i in each] for each in closed if place.keys() >= set(each))
        for each in (each for each in earlier if place.keys() >= set(each)):
            chooser.expect_answer(np.array([place[item] for item in each]))
        for _ in steps(range(wanted)):
            found = None
            if shown is not None:
                even = _least_shown((before + uses)[pool], (shown + uses)[pool], size)
                found = chooser.choose(size, *even)
            if not (found := found or chooser.choose(size, np.arange(len(pool)), [])):
                return questions
            questions.append(SetQuestion(pool[found.items], found.gain))
            uses[pool[found.items]] += 1
            if len(questions) < n:
                chooser.expect_answer(found.items)
    return questions


def _least_shown(own: Integers, anyone: Integers, size: int) -> tuple[Integers, list[int]]:
    """The items to choose among, and those that must be shown, as `rules.least_shown` has it."""
    order = np.lexsort((anyone, own))
    last = own[order[size - 1]]
    forced = max(1, int((own < last).sum()))
    tier = order[forced : (own <= last).sum()]
    return tier[: max(size - forced, (len(tier) + 1) // 2)], order[:forced].tolist()
