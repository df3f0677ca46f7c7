"""Whether new answers are copies of earlier ones, as when an export overlaps the last.

People also repeat themselves, so equal answers prove nothing. Copies differ from honest repeats in
recurring more often than chance allows, and in never disagreeing.
"""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.situations import columns_of
from druthers.data.anonymous import is_anonymous

Hashes = NDArray[np.uint64]

# One person may well give fewer comparisons again alike. Several people, or on one date, will not.
_FEWEST, _FEWEST_APART = 10, 3
_INTERVIEW = "r[0-9a-f]{12}"  # a survey's own label, of someone who is asked nothing twice
_RUN = 6  # consecutive answers, which seldom recur by chance even where single ones do
_CLEAR = 3e-6  # the chance of so many matches among honest answers
_UNLIKELY = 1e-3  # for an upper bound on a chance, which is loose
_NO_CHANCE = 1e-9  # that strangers would all agree so; people agree with themselves far more
_CORRECTED = 0.02  # the share of an export's answers that may have been corrected since the last


class Tokens(NamedTuple):
    """A hash for each answer, in the order given."""

    setting: Hashes  # who answered, and in which situation
    question: Hashes
    answer: Hashes  # of the question and what was said
    times: Integers  # it was given, as in a tally
    comparisons: Integers  # in all those


def hashed(*columns: np.ndarray | pd.Index) -> Hashes:
    total = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        total = pd.util.hash_array(total + pd.util.hash_array(np.asarray(column)))
    return total


def refuse_copies(count: int) -> None:
    if count:
        raise InputError(
            f"About {count:,} of these answers are in the model already, and would count twice. "
            "If this export overlaps an earlier one, give only the new rows, or fit all of the "
            "answers afresh. If people really gave the same answers again, add --repeats "
            "(in Python, repeats=True)."
        )


def may_be_copy(old: Answers, new: Answers, user: int) -> bool:
    """Of one new question: whether `copies` could find it among the old ones. This is quick."""
    if re.fullmatch(_INTERVIEW, new.users[user]):
        return True
    is_dated = bool(columns_of(old.circumstances, "time"))
    if len(new.sets.item) <= (_FEWEST_APART if is_dated else _FEWEST):
        return False
    sets, items = old.sets, np.square(new.sets.item, dtype=np.int64).sum()
    is_alike = np.add.reduceat(np.square(sets.item, dtype=np.int64), sets.start[:-1]) == items
    alike = sets.take(is_alike & (sets.user == user))
    gaps = np.abs(alike.situations(len(old.circumstances)) - new.sets.situation[0])
    return not (gaps > 0.0).any(axis=1).all()


def copies(old: Answers, new: Answers, numbered: bool = False) -> int:
    """About how many of the `new` answers are copies; 0 unless it is clear that some are.

    Both have the same labels. If `numbered`, the new people's labels do not say who they are.
    """
    answered = np.flatnonzero(new.per_user())
    is_dated = bool(columns_of(old.circumstances, "time"))
    fewest = _FEWEST_APART if is_dated or len(answered) >= _FEWEST_APART else _FEWEST
    are_interviews = new.users[answered].astype(str).str.fullmatch(_INTERVIEW).all()
    if len(new) + len(new.sets.item) - 2 * len(new.sets) < (1 if are_interviews else fewest):
        return 0
    if not numbered:
        earlier = answered
        if is_anonymous(new.users[answered]).any():
            earlier = np.union1d(answered, np.flatnonzero(is_anonymous(old.users)))
        old, new = _unless_averaged(old.of_users(earlier)), _unless_averaged(new)
    # In a list of winners and losers, a pair's order is its answer, and no part of the question.
    by_side = all((each.pairs.outcome <= 0).any() for each in (old, new))
    before, after = ((_as_wholes if numbered else _tokens)(each, by_side) for each in (old, new))
    if are_interviews:
        return int(np.isin(after.setting + after.answer, before.setting + before.answer).sum())
    return _copies(before, after, fewest)


def _unless_averaged(answers: Answers) -> Answers:
    """A copy of a named person's rating changes nothing."""
    sets = answers.sets
    if not sets.are_ratings().any():
        return answers
    return replace(
        answers, sets=sets.take(~sets.are_ratings() | is_anonymous(answers.users)[sets.user])
    )


def hashed_people(users: pd.Index) -> Hashes:
    """Anonymous people share one hash, since an update renumbers them."""
    return hashed(users.where(~is_anonymous(users), ""))


def _tokens(answers: Answers, by_side: bool) -> Tokens:
    pairs, sets = answers.pairs, answers.sets
    is_turned = (pairs.a > pairs.b) & (not by_side)
    sign = np.where(is_turned, -1, 1)
    first, second = np.where(is_turned, [pairs.b, pairs.a], [pairs.a, pairs.b])
    asked = hashed(first, second, *(sign * pairs.covariates.T + 0.0))
    shown = np.add.reduceat(hashed(sets.item.astype(np.int64)), sets.start[:-1])
    ordered = np.add.reduceat(hashed(sets.item.astype(np.int64), sets.group), sets.start[:-1])
    users = hashed_people(answers.users)
    of_sets = hashed(users[sets.user], *sets.situations(pairs.situation.shape[1]).T)
    return Tokens(
        np.append(hashed(users[pairs.user], *pairs.situation.T), of_sets),
        np.append(asked, shown),
        np.append(hashed(asked, sign * pairs.outcome), ordered),
        np.append(pairs.count, np.ones(len(sets), np.int64)),
        np.append(pairs.count, np.diff(sets.start) - 1),
    )


def _as_wholes(answers: Answers, by_side: bool) -> Tokens:
    """A token for all of each person's answers, in the order of their numbers."""
    rows = pd.DataFrame(_tokens(answers, by_side)._asdict())[["question", "answer", "comparisons"]]
    people = rows.groupby(np.append(answers.pairs.user, answers.sets.user)).sum()
    labels = answers.users[people.index]
    question, answer, comparisons = (
        people[name].to_numpy()[np.lexsort((labels, labels.str.len()))] for name in people
    )
    return Tokens(0 * answer, question, answer, np.ones_like(comparisons), comparisons)


def _copies(old: Tokens, new: Tokens, fewest: int) -> int:
    old, new = _in_shared_settings(old, new)
    recurs = np.isin(new.setting + new.answer, old.setting + old.answer)
    if new.comparisons[recurs].sum() < fewest:
        return 0
    least = max(1.0, fewest * new.times[recurs].sum() / new.comparisons[recurs].sum())
    if found := _contained(old, new) or _identical(old, new):
        return found
    if not _is_retest(old, new) and (found := _excess(old, new, least)):
        return found
    old_runs, new_runs = _in_shared_settings(_runs(old), _runs(new))
    if not (runs := _excess(old_runs, new_runs, max(least - (_RUN - 1), 3.0))):
        return 0
    begins = np.isin(new_runs.setting + new_runs.answer, old_runs.setting + old_runs.answer)
    return runs + (_RUN - 1) * len(np.unique(new_runs.setting[begins]))


def _in_shared_settings(old: Tokens, new: Tokens) -> tuple[Tokens, Tokens]:
    """With each setting's tokens together, and still in their order."""

    def kept(tokens: Tokens, other: Tokens) -> Tokens:
        shared = np.flatnonzero(pd.Index(tokens.setting).isin(pd.unique(other.setting)))
        order = shared[np.argsort(tokens.setting[shared], kind="stable")]
        return Tokens._make(column[order] for column in tokens)

    return kept(old, new), kept(new, old)


def _runs(tokens: Tokens) -> Tokens:
    """A token for each `_RUN` consecutive answers, the same if they come in reverse."""
    first = np.flatnonzero(tokens.setting[: 1 - _RUN] == tokens.setting[_RUN - 1 :])

    def joined(hashes: Hashes) -> Hashes:
        members = [hashes[first + step] for step in range(_RUN)]
        return hashed(*members) + hashed(*members[::-1])

    answers, once = joined(hashed(tokens.answer, tokens.times)), np.ones_like(first)
    return Tokens(tokens.setting[first], joined(tokens.question), answers, once, once)


class _Counts(NamedTuple):
    """How often the old and the new answers have each distinct token, and its setting's index."""

    old: Floats
    new: Floats
    setting: Integers

    @classmethod
    def of(cls, old: Tokens, new: Tokens, field: str, by_setting: bool = True) -> "_Counts":
        settings = np.append(old.setting, new.setting)
        tokens = np.append(getattr(old, field), getattr(new, field))
        code, distinct = pd.factorize(tokens + settings if by_setting else tokens)
        setting = np.empty(len(distinct), np.int64)
        setting[code] = pd.factorize(settings)[0]
        in_old, in_new = (
            np.bincount(part, each.times, len(distinct)).astype(float)
            for part, each in zip(np.split(code, [len(old.setting)]), (old, new), strict=True)
        )
        return cls(in_old, in_new, setting)

    def sizes(self) -> tuple[Floats, Floats]:
        """Of each setting."""
        old, new = (np.bincount(self.setting, counts).astype(float) for counts in self[:2])
        return old, new

    def shared(self) -> float:
        """How many tokens of one file have a partner of their own in the other."""
        return float(np.minimum(self.old, self.new).sum())

    def matches(self) -> float:
        """How many pairs of an old and a new token are equal."""
        return float(self.old @ self.new)

    def chance_matches(self) -> Floats:
        """For each setting, how many would be if they were as often as within either file."""
        sizes, shares = np.array(self.sizes()), []
        for counts, size in zip((self.old, self.new), sizes, strict=True):
            equal = np.bincount(self.setting, counts * (counts - 1.0))
            shares.append(equal / (size * (size - 1.0)).clip(1.0))
        return np.asarray(sizes.prod(axis=0) * sum(shares) / (sizes > 1).sum(axis=0).clip(1))


def _contained(old: Tokens, new: Tokens) -> int:
    """How many are copies, if in every setting the fewer answers are all among the others."""
    from scipy.special import bdtr, gammaln  # slow to import

    counts = _Counts.of(old, new, "answer")
    old_size, new_size = counts.sizes()
    fewer, both = np.minimum(old_size, new_size), counts.old + counts.new
    if counts.shared() < fewer.sum():
        return 0
    if new.times.max() > 1 and (counts.new >= counts.old).all():
        return int(fewer.sum())  # a tally has no order by which to tell a running total

    def log_halvings(size: Floats) -> Floats:
        return np.asarray(gammaln(size + 1.0) - 2.0 * gammaln(size / 2.0 + 1.0))

    # Dealt at random, the smaller file would have to get at most half of each distinct answer;
    # or, if the files are of one size, exactly half.
    share = (fewer / (old_size + new_size))[counts.setting]
    at_most = np.bincount(counts.setting, np.log(bdtr(both // 2, both.astype(np.int64), share)))
    exactly = np.bincount(counts.setting, log_halvings(both)) - log_halvings(old_size + new_size)
    log_chance = np.where(old_size == new_size, exactly, at_most).sum()
    return int(fewer.sum()) if log_chance < np.log(_UNLIKELY) else 0


def _identical(old: Tokens, new: Tokens) -> int:
    """How many are copies, if people got the same questions again and nobody changed an answer."""
    before, after = (
        pd.DataFrame(
            {
                "question": each.question,
                "answer": hashed(each.answer, each.times),
                "size": each.times,
            }
        )
        .groupby(each.setting)
        .sum()
        for each in (old, new)
    )
    asked_again, is_same = (before[name] == after[name] for name in ("question", "answer"))
    if asked_again.mean() < 0.5 or is_same.sum() < (1.0 - _CORRECTED) * asked_again.sum():
        return 0
    chances = before["answer"].map(before["answer"].value_counts(normalize=True))[is_same]
    return int(after["size"][is_same].sum()) if np.log(chances).sum() < np.log(_NO_CHANCE) else 0


def _is_retest(old: Tokens, new: Tokens) -> bool:
    """Whether the files have the same questions, as two seasons do, and some other answers."""
    asked = _Counts.of(old, new, "question").shared()
    are_alike = asked >= 0.95 * max(old.times.sum(), new.times.sum())
    return bool(are_alike and _Counts.of(old, new, "answer").shared() < (1.0 - _CORRECTED) * asked)


def _excess(old: Tokens, new: Tokens, least: float) -> int:
    """How many more answers match than by chance, if that is clear and few of those disagree."""
    from scipy.special import gammainc

    answers, questions = _Counts.of(old, new, "answer"), _Counts.of(old, new, "question")
    if answers.matches() < least:
        return 0
    old_size, new_size = answers.sizes()
    agreeing = answers.chance_matches()
    asked = questions.chance_matches().sum()
    disagreeing = asked - agreeing.sum()
    variance = float(agreeing @ ((old_size + new_size) ** 2 / (2.0 * old_size * new_size)))

    # A questionnaire never repeats itself, so see too how often strangers' questions match.
    among_strangers = _with_strangers(old, new, "question", questions)
    further = max(among_strangers - asked, 0.0)
    excess = answers.matches() - agreeing.sum() - further
    strangers_agreeing = _with_strangers(old, new, "answer", answers)
    variance = max(variance + further, strangers_agreeing)  # of a Poisson count, for its tail
    if excess < 0.9 * least or gammainc(variance + excess, variance) > _CLEAR:
        return 0
    if further:  # such matches come only from fresh answers, most of which match no question
        unasked = questions.new[questions.old == 0].sum()
        fresh = min(unasked / max(new_size.sum() - among_strangers, 1.0), 1.0)
        differing = 1.0 - strangers_agreeing / among_strangers
        disagreeing, asked = disagreeing + fresh * further * differing, asked + fresh * further

    # Honest repeats would disagree at the usual rate, so at most half of that is put to chance.
    by_chance = min(3.0 * np.sqrt(2.0 * disagreeing), 0.5 * excess * disagreeing / (asked or 1.0))
    if questions.matches() - answers.matches() > disagreeing + by_chance + _CORRECTED * excess:
        return 0
    return int(min(round(excess), answers.shared()))


def _with_strangers(old: Tokens, new: Tokens, field: str, counts: _Counts) -> float:
    """How many matches there would be, if they were as common as between different settings."""
    old_size, new_size = counts.sizes()
    within = float(old_size @ new_size)
    between = float(old_size.sum() * new_size.sum()) - within
    matches = _Counts.of(old, new, field, by_setting=False).matches() - counts.matches()
    return within * matches / max(between, 1.0)
