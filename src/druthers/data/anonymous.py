"""People with no names. Nothing shows that two of their rows are from the same person."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.arrays import Flags
from druthers.core.wording import counted

ANONYMOUS = "anonymous "


def is_anonymous(users: pd.Index) -> Flags:
    return np.asarray(users.astype(str).str.fullmatch(f"(?:{ANONYMOUS}[0-9]+)?"))


def last_number(users: pd.Index, prefix: str) -> int:
    """The highest N among labels that are the prefix and then N; else 0."""
    numbered = users[users.str.fullmatch(f"{prefix}[0-9]{{1,18}}")]
    return int(numbered.str.removeprefix(prefix).astype("int64").to_numpy().max(initial=0))


def numbered_after(answers: Answers, last: int, prefix: str) -> Answers:
    """With the numbers of such labels going on from `last`."""
    users = answers.users.str.replace(
        f"^{prefix}([0-9]{{1,18}})$", lambda found: f"{prefix}{int(found[1]) + last}", regex=True
    )
    return replace(answers, users=users)


def with_anonymous_apart(answers: Answers) -> tuple[Answers, list[str]]:
    """If others are named, each answer of the user "" goes to a new person; and notes that say so.

    The first takes that user's place and the rest go last, so no other index changes its meaning.
    """
    is_nameless = answers.users == ""  # a look-up would hash every label, and keep the table
    nobody = int(is_nameless.argmax()) if is_nameless.any() else -1
    if nobody < 0 or not answers.per_user()[nobody] or answers.people() == 1:
        return answers, []
    pairs, sets, idle = answers.pairs, answers.sets, answers.idle_ratings
    in_pairs, in_sets = pairs.user == nobody, sets.user == nobody
    votes = int(pairs.count[in_pairs].sum(dtype=np.int64))
    limits.check_set_rows(votes, "The answers", "rows with no user, with their repeats,")
    nameless_pairs = pairs.take(np.flatnonzero(in_pairs).repeat(pairs.count[in_pairs]))
    nameless_sets = sets.take(in_sets & ~sets.are_ratings())
    people = votes + len(nameless_sets)
    more = max(people - 1, 0)
    user = np.append(nobody, len(answers.users) + np.arange(more)).astype(np.int32)[:people]
    nameless_pairs = replace(nameless_pairs, user=user[:votes], count=np.ones(votes, np.int32))
    pairs = pairs.joined([pairs.take(~in_pairs), nameless_pairs])
    sets = sets.joined([sets.take(~in_sets), replace(nameless_sets, user=user[votes:])])
    numbers = pd.Index(last_number(answers.users, ANONYMOUS) + 1 + np.arange(1 + more))
    labels = ANONYMOUS + numbers.astype(str)
    apart = replace(
        answers,
        users=answers.users.where(answers.users != "", labels[0]).append(labels[1:]),
        pairs=pairs.by_user(),
        sets=sets.by_user(),
        weight=np.append(answers.weight, np.full(more, answers.weight[nobody])),
        anchoring=answers.anchoring.take(answers.anchoring.user != nobody),
        idle_ratings=idle.take(idle.user != nobody),
    )
    notes = []
    if people:
        notes.append(f"Took each of {counted(people, 'answer')} with no user as another person's.")
    if len(apart) + len(apart.anchoring) < len(answers) + len(answers.anchoring):
        notes.append(
            "Left out the ratings or anchoring answers with no user: these count only beside the "
            "same person's other answers."
        )
    return apart, notes
