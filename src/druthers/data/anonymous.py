"""People with no names. Nothing shows that two of their rows are from the same person."""

from dataclasses import replace

import numpy as np
import pandas as pd

from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.arrays import Flags
from druthers.core.wording import counted
from druthers.data.labels import place_of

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

    No index changes its meaning: "" stays, with no answers, and so stands for anyone new.
    """
    nobody = place_of(answers.users, "")
    if nobody < 0 or not answers.per_user()[nobody] or answers.people() == 1:
        return answers, []
    pairs, sets, known = answers.pairs, answers.sets, len(answers.users)
    in_pairs, in_sets = pairs.user == nobody, sets.user == nobody
    votes = int(pairs.count[in_pairs].sum(dtype=np.int64))
    limits.check_rows(votes, "The answers", "rows with no user, with their repeats,")
    nameless_pairs = pairs.take(np.flatnonzero(in_pairs).repeat(pairs.count[in_pairs]))
    nameless_sets = sets.take(in_sets & ~sets.are_ratings())
    people = votes + len(nameless_sets)
    user = known + np.arange(people, dtype=np.int32)
    nameless_pairs = replace(nameless_pairs, user=user[:votes], count=np.ones(votes, np.int32))
    numbers = pd.Index(last_number(answers.users, ANONYMOUS) + 1 + np.arange(people))
    apart = replace(
        answers,
        users=answers.users.append(ANONYMOUS + numbers.astype(str)),
        pairs=pairs.joined([pairs.take(~in_pairs), nameless_pairs]),
        sets=sets.joined([sets.take(~in_sets), replace(nameless_sets, user=user[votes:])]),
        weight=np.append(answers.weight, np.full(people, answers.weight[nobody])),
        anchoring=answers.anchoring.take(answers.anchoring.user != nobody),
    )
    notes = [f"Took each of {counted(people, 'answer')} with no user as another person's."]
    if lost := len(answers) + len(answers.anchoring) - len(apart) - len(apart.anchoring):
        notes.append(
            f"Left out {counted(lost, 'rating or anchoring answer')} with no user: these count "
            "only beside the same person's other answers."
        )
    return apart.with_mean_weight_of_one(), notes[not people :]
