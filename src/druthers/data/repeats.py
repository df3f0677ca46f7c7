"""Whether new answers are copies of earlier ones, as when an export overlaps the last.

People also repeat themselves, so equal answers prove nothing. Copies differ from honest repeats in
recurring more often than chance allows, and in never disagreeing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers, owners
from druthers.core.errors import InputError
from druthers.data.anonymous import is_anonymous

Hashes = NDArray[np.uint64]

# Fewer comparisons may well be given again alike; on the same date, that is less likely.
_FEWEST, _FEWEST_DATED = 10, 3
_RUN = 6  # consecutive answers, which seldom recur by chance even where single ones do
_CLEAR = 3e-6  # the chance of so many matches among honest answers
_UNLIKELY = 1e-3  # for an upper bound on a chance, which is loose
_CORRECTED = 0.02  # the share of an export's answers that may have been corrected since the last


class Tokens(NamedTuple):
    """A hash for each answer, in the order given."""

    setting: Hashes  # who answered, and in which situation
    question: Hashes
    answer: Hashes  # of the question and what was said
    comparisons: Integers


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


def copies(old: Answers, new: Answers, numbered: bool = False) -> int:
    """About how many of the `new` answers are copies; 0 unless it is clear that some are.

    Both have the same labels. If `numbered`, the new people's labels do not say who they are.
    """
    is_dated = any(each.role == "time" for each in old.circumstances)
    fewest = _FEWEST_DATED if is_dated else _FEWEST
    if len(new.pairs) + len(new.sets.item) - len(new.sets) < fewest:
        return 0
    answered = np.flatnonzero(new.per_user())
    if numbered:
        return _copies(_as_wholes(old), _as_wholes(new), fewest)
    is_nameless = is_anonymous(new.users[answered])
    if not is_nameless.any():
        return _copies(_tokens(old.of_users(answered))[0], _tokens(new)[0], fewest)
    nameless = is_anonymous(old.users)
    earlier = old.of_users(np.union1d(answered, np.flatnonzero(nameless)))
    earlier, new = (
        replace(each, users=each.users.where(~is_anonymous(each.users), ""))
        for each in (earlier, new)
    )
    return _copies(_tokens(earlier)[0], _tokens(new)[0], fewest)


def _tokens(answers: Answers) -> tuple[Tokens, Integers]:
    """And the user of each. Ratings have none, since a copy of one changes nothing."""
    pairs, sets = answers.pairs, answers.sets.take(~answers.sets.are_ratings())
    # Winner first or not, a pair is one question.
    low, high = np.minimum(pairs.a, pairs.b), np.maximum(pairs.a, pairs.b)
    sign = np.where(pairs.a < pairs.b, 1, -1)
    asked = hashed(low, high, *(sign * pairs.covariates.T + 0.0))
    said = hashed(asked, pairs.a, pairs.outcome, pairs.count)
    shown = np.add.reduceat(hashed(sets.item.astype(np.int64)), sets.start[:-1])
    ordered = np.add.reduceat(hashed(sets.item.astype(np.int64), sets.group), sets.start[:-1])
    users = hashed(answers.users)
    tokens = Tokens(
        np.append(hashed(users[pairs.user], *pairs.situation.T), users[sets.user]),
        np.append(asked, shown),
        np.append(said, ordered),
        np.append(np.ones(len(pairs), np.int64), np.diff(sets.start) - 1),
    )
    return tokens, np.append(pairs.user, sets.user)


def _as_wholes(answers: Answers) -> Tokens:
    """A token for all of each person's answers, in the order of their numbers."""
    tokens, user = _tokens(answers)
    rated = answers.sets.take(answers.sets.are_ratings())
    rater = rated.user[owners(rated.start)]
    rows = pd.DataFrame(
        {
            "question": np.append(tokens.question, hashed(rated.item)),
            "answer": np.append(tokens.answer, hashed(rated.item, rated.group)),
            "comparisons": np.append(tokens.comparisons, np.ones(len(rater), np.int64)),
        }
    )
    people = rows.groupby(np.append(user, rater)).sum()
    labels = answers.users[people.index]
    people = people.iloc[np.lexsort((labels, labels.str.len()))]
    return Tokens(np.zeros(len(people), np.uint64), *(people[name].to_numpy() for name in people))


def _copies(old: Tokens, new: Tokens, fewest: int) -> int:
    old, new = _in_settings_of(new, old), _in_settings_of(old, new)
    recurs = np.isin(new.setting + new.answer, old.setting + old.answer)
    if not recurs.any() or new.comparisons[recurs].sum() < fewest:
        return 0
    least = max(1.0, fewest / new.comparisons[recurs].mean())
    if found := _contained(old, new) or _excess(old, new, least):
        return found
    old_runs, new_runs = _runs(old), _runs(new)
    if not _excess(old_runs, new_runs, max(least - (_RUN - 1), 3.0)):
        return 0
    begins = np.isin(new_runs.setting + new_runs.answer, old_runs.setting + old_runs.answer)
    return int(begins.sum() + (_RUN - 1) * len(np.unique(new_runs.setting[begins])))


def _in_settings_of(other: Tokens, tokens: Tokens) -> Tokens:
    """Those in a setting that the `other` has too, with each setting's together."""
    shared = np.flatnonzero(pd.Index(tokens.setting).isin(pd.unique(other.setting)))
    order = shared[np.argsort(tokens.setting[shared], kind="stable")]
    return Tokens._make(column[order] for column in tokens)


def _runs(tokens: Tokens) -> Tokens:
    """A token for each `_RUN` consecutive answers, the same if they come in reverse."""
    first = np.flatnonzero(tokens.setting[: 1 - _RUN] == tokens.setting[_RUN - 1 :])

    def joined(hashes: Hashes) -> Hashes:
        members = [hashes[first + step] for step in range(_RUN)]
        return hashed(*members) + hashed(*members[::-1])

    return Tokens(tokens.setting[first], joined(tokens.question), joined(tokens.answer), first)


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
            np.bincount(part, minlength=len(distinct)).astype(float)
            for part in np.split(code, [len(old.setting)])
        )
        return cls(in_old, in_new, setting)

    def sizes(self) -> tuple[Floats, Floats]:
        """Of each setting."""
        old, new = (np.bincount(self.setting, counts).astype(float) for counts in self[:2])
        return old, new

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
    if np.minimum(counts.old, counts.new).sum() < fewer.sum():
        return 0

    def log_halvings(size: Floats) -> Floats:
        return np.asarray(gammaln(size + 1.0) - 2.0 * gammaln(size / 2.0 + 1.0))

    # Dealt at random, the smaller file would have to get at most half of each distinct answer;
    # or, if the files are of one size, exactly half.
    share = (fewer / (old_size + new_size))[counts.setting]
    at_most = np.bincount(counts.setting, np.log(bdtr(both // 2, both.astype(np.int64), share)))
    exactly = np.bincount(counts.setting, log_halvings(both)) - log_halvings(old_size + new_size)
    log_chance = np.where(old_size == new_size, exactly, at_most).sum()
    return int(fewer.sum()) if log_chance < np.log(_UNLIKELY) else 0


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
    return int(min(round(excess), np.minimum(answers.old, answers.new).sum()))


def _with_strangers(old: Tokens, new: Tokens, field: str, counts: _Counts) -> float:
    """How many matches there would be, if they were as common as between different settings."""
    old_size, new_size = counts.sizes()
    within = float(old_size @ new_size)
    between = float(old_size.sum() * new_size.sum()) - within
    matches = _Counts.of(old, new, field, by_setting=False).matches() - counts.matches()
    return within * matches / max(between, 1.0)
