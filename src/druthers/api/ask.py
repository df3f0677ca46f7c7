"""The next questions, with labels: for one person, for each person, or for the population."""

from collections.abc import Callable
from zlib import crc32

import numpy as np
import pandas as pd

from druthers.analysis.insight.persons import ReadAhead
from druthers.analysis.questions import STRATEGIES, Question, Rules, answered_pairs, choose
from druthers.analysis.questions.shortlist import ALL_PAIRS_UP_TO
from druthers.api.ask_buying import OPTIONS, Buyer, Costs
from druthers.api.ask_sets import SetAsker
from druthers.api.ask_situated import MOST_OVER_CONTEXTS, SituatedAsker, situated_candidates
from druthers.api.boards import Boards, Context
from druthers.core import limits
from druthers.core.arguments import one_of, whole_number
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.posterior import NEW_PERSON
from druthers.core.progress import steps
from druthers.core.wording import counted
from druthers.data import Source, labels
from druthers.data.labels import find_people, place_of
from druthers.data.later_files import read_known_pairs
from druthers.data.options import ReadKeywords
from druthers.data.plans import Forbidden
from druthers.storage.record import Record

_NO_PAIRS = np.empty((2, 0), np.int64)


def ask(
    boards: Boards,
    user: object,
    n: int,
    *,
    all_users: bool,
    population: bool,
    strategy: str | None,
    candidates: Source | None,
    repeats: bool,
    balanced: bool,
    seed: int | None,
    given: ReadKeywords,
    alternatives: int | None,
    forbidden: Forbidden | None,
    context: Context | None,
    board: Context | None,
    cost: Costs | None,
) -> pd.DataFrame:
    record, buyer = boards.record, None
    if (user is not None) + all_users + population > 1:
        raise InputError("Ask for one user, for all users or for the population: one of the three.")
    if strategy is not None:
        one_of(STRATEGIES, strategy, "strategy", "strategies")
    n = whole_number("n", n, 1)
    seed = record.settings.seed if seed is None else whole_number("seed", seed, 0)
    if board is not None or cost is not None:
        if user is not None or all_users:
            raise InputError(f"{OPTIONS} are for the population. Leave out the user, or all users.")
        if strategy is not None or balanced:
            raise InputError(f"{OPTIONS} choose by gain for cost, with no strategy or balance.")
        limits.check(n, MOST_OVER_CONTEXTS, "votes to buy", "n", "Ask for fewer at a time.")
        buyer, population, strategy = Buyer(boards, board, cost, context), True, "epig"
    answers, situated = record.answers, SituatedAsker(boards, context, strategy)
    balanced = balanced or record.is_start  # every item is asked about before any is repeated
    if forbidden is not None and answers.profiles is None:
        raise InputError(
            "Forbidden combinations are for conjoint studies. Give candidates instead."
        )
    if alternatives is not None or answers.profiles is not None:
        limits.check(n, limits.QUESTIONS, "questions in a batch", "n", "Ask for fewer at a time.")
        asker = SetAsker(
            boards, context, alternatives, strategy, candidates, forbidden, balanced, given
        )
        names, people = _people(record, user, all_users, asker.named)
        if buyer:
            random = np.random.default_rng([seed, len(answers)])
            options = situated.options(None, random, None, None, 0, buyer.board[0])
            found = [asker.buy(buyer, [situation for situation, _ in options], random, n)]
        else:
            found = [
                asker.ask(name, None if population else person, n, repeats, seed)
                for name, person in zip(steps(names, "people"), people, strict=True)
            ]
        _mention_shortage("set", names, np.array(found), n, population, repeats, asker.named)
        return asker.table()

    named, offered = ([], None) if candidates is None else _candidates(record, candidates, given)
    names, people = _people(record, user, all_users, named)
    each = min(n, len(answers.items) * (len(answers.items) - 1) // 2)
    limits.check(each, limits.QUESTIONS, "questions in a batch", "n", "Ask for fewer at a time.")

    shown = record.item_answers.copy() if balanced else None
    posterior, batches = record.fit.posterior, list[list[Question]]()
    if all_users and len(answers.items) <= ALL_PAIRS_UP_TO:
        posterior = ReadAhead(posterior, len(answers.users))
    for name, person in zip(steps(names, "people"), people, strict=True):
        asked = _NO_PAIRS if population else answered_pairs(answers, person)
        # Another person, or the same one after another answer, gets other draws.
        turn = len(answers.pairs) if population else asked.shape[1]
        random = np.random.default_rng([seed, crc32(name.encode()), turn])
        if record.is_start and name:  # or people who are asked apart would get the same pairs
            shown = random.permutation(len(answers.items))
        pairs, situation = offered(name) if offered else (None, None)
        rules, whose = (
            Rules(_NO_PAIRS if repeats else asked, pairs, shown),
            None if population else person,
        )
        if buyer:
            batches.append(situated.buy(buyer, random, rules, situation, n))
        elif answers.circumstances:
            batches.append(situated.ask(whose, random, rules, situation, n))
        else:
            batches.append(choose(posterior, whose, random, rules, n, strategy))
        if shown is not None:
            np.add.at(shown, [item for pair in batches[-1] for item in pair[:2]], 1)

    a, b, gain = np.array([pair for batch in batches for pair in batch]).reshape(-1, 3).T
    sizes = np.array([len(batch) for batch in batches])
    columns = {
        "user": pd.Index(np.repeat(np.array(names, object), sizes), dtype=str).array,
        "a": answers.items.array.take(a.astype(np.int64)),
        "b": answers.items.array.take(b.astype(np.int64)),
        **{name: levels.array for name, levels in situated.columns().items()},
        "gain": gain,
    }
    _mention_shortage("pair", names, sizes, n, population, repeats, named)
    return pd.DataFrame(columns, copy=False)


def _people(
    record: Record, user: object, all_users: bool, named: list[str]
) -> tuple[list[str], list[int]]:
    """Whom to ask, as labels and as indices. `named` are those whom the candidates name."""
    answers = record.answers
    if all_users:
        record.require_people()
        strangers = pd.Index(named, dtype=str).difference(answers.users).tolist()
        names = [*answers.users.tolist(), *strangers]
        people = [*range(len(answers.users)), *[NEW_PERSON] * len(strangers)]
    elif user != "" and (place := place_of(answers.users, user)) >= 0:
        names, people = [str(user)], [place]
    else:
        wanted = labels([user])
        names, people = wanted.tolist(), find_people(answers.users, wanted).tolist()
    return names, people


def _mention_shortage(
    what: str,
    names: list[str],
    sizes: Integers,
    n: int,
    population: bool,
    repeats: bool,
    named: list[str],
) -> None:
    if not (short := np.flatnonzero(sizes < n)).size:
        return
    name, left = names[short[0]], int(sizes[short[0]])
    who = "the population" if population else repr(name) if name else "this person"
    amount = f"Only {counted(left, what)}" if left else "Nothing"
    message = f"{amount} left to ask {who}"
    if len(short) > 1:
        message += f"; {counted(len(short) - 1, 'other person', 'other people')} also ran out"
    message += f". A batch has each {what} once"
    if not (population or repeats):
        message += f", and answered {what}s are left out unless repeats are allowed (--repeats)"
    if named:
        message += ". A candidate with a user is offered only to that user"
    warn(f"{message}.")


def _candidates(
    record: Record, candidates: Source, given: ReadKeywords
) -> tuple[list[str], Callable[[str], tuple[Integers, Floats]]]:
    """The users who are named, and a way to get one's open (2, pairs) and their situations."""
    if record.answers.circumstances:
        table, pairs, situation = situated_candidates(record, candidates, given)
    else:
        items = record.answers.items
        table, pairs = read_known_pairs(candidates, "candidates", items, record.reading, given)
        situation = np.empty((len(table), 0))
    rows = {str(name): own for name, own in table.groupby("user").indices.items()}
    nobody = np.empty(0, np.int64)
    for_all = rows.pop("", nobody)

    def offered(name: str) -> tuple[Integers, Floats]:
        own = np.concatenate([rows.get(name, nobody), for_all])
        return pairs[:, own], situation[own]

    return list(rows), offered
