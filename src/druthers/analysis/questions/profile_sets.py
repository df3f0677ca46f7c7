"""Choice questions for a conjoint study, on profiles that need not have been shown."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from druthers.analysis.design.space import ANY, Space
from druthers.analysis.design.tested import kept_apart, together
from druthers.analysis.questions.sets import SetChooser
from druthers.core.arrays import Floats, Integers
from druthers.core.posterior import Posterior
from druthers.core.profiles import Attribute, Profiles
from druthers.core.progress import filling

_POOL = 120  # profiles that are scored; of more, a random sample
_MOST_LEVELS = 100  # a number with more values is taken to vary freely


def tested_levels(shown: Profiles) -> list[Floats]:
    """Each attribute's values, ascending."""
    return [np.unique(values[~np.isnan(values)]) for values in shown.values.T]


def as_text(shown: Profiles) -> list[Attribute]:
    """The attributes with their `tested_levels` as text, which is how a ban names them."""
    levels = zip(shown.attributes, tested_levels(shown), strict=True)
    return [replace(each, levels=tuple(map(each.text, values))) for each, values in levels]


@dataclass(frozen=True)
class Catalogue:
    """The profiles that may be asked about. Make it once for a fit, not for each question."""

    listed: Profiles  # those to draw from, if there is no `space`
    levels: list[Floats]
    space: Space | None = None

    @classmethod
    def of(
        cls, shown: Profiles, counts: Integers, bans: Integers, candidates: Profiles | None = None
    ) -> Self:
        """`counts` is how often each was shown. `bans` has places among the `tested_levels`.

        Without candidates, tested levels are combined anew, unless the study kept two apart. If
        attributes are missing from some profiles, or vary freely, only shown profiles are offered.
        """
        levels, listed = tested_levels(shown), shown if candidates is None else candidates
        sizes, real = np.array(list(map(len, levels))), listed.take(~listed.is_none)
        places = np.full(real.values.shape, ANY)
        for at, (own, values) in enumerate(zip(levels, real.values.T, strict=True)):
            tested = np.isin(values, own)
            places[tested, at] = own.searchsorted(values[tested])
        if candidates is None and (places != ANY).all() and sizes.max() <= _MOST_LEVELS:
            bans = np.vstack([bans, *_kept_apart(places, counts[~shown.is_none], sizes)])
            return cls(real, levels, Space(sizes, bans))
        real = real.take(~Space(sizes, bans).is_banned(places))
        first = np.unique(np.nan_to_num(real.values, nan=np.inf), axis=0, return_index=True)[1]
        return cls(real.take(first), levels)

    def sample(self, random: np.random.Generator) -> Profiles:
        if self.space is None:
            size = len(self.listed)
            return self.listed.take(random.choice(size, min(size, _POOL), replace=False))
        places = self.space.sample(random, _POOL).T
        values = np.column_stack([own[at] for own, at in zip(self.levels, places, strict=True)])
        return replace(self.listed, values=values, is_none=np.zeros(len(values), np.bool_))


def _kept_apart(places: Integers, counts: Integers, sizes: Integers) -> list[Integers]:
    bans = []
    for a, b in combinations(range(len(sizes)), 2):
        for pair in np.argwhere(kept_apart(together(places[:, a], places[:, b], counts))):
            bans.append(np.full(len(sizes), ANY))
            bans[-1][[a, b]] = pair
    return bans


def choose_profile_sets(
    posterior: Posterior,
    user: int | None,
    random: np.random.Generator,
    size: int,
    n: int = 1,
    *,
    catalogue: Catalogue,
    with_none: bool,
    closed: Collection[Profiles] = (),
    strategy: str = "epig",
) -> list[tuple[Profiles, float]]:
    """`n` different sets that are not `closed`, or as many as are left, and their gains.

    Each has `size` profiles, and then "none" if it is offered.
    """
    pool = catalogue.sample(random)
    among, place = np.arange(len(pool)), {key: at for at, key in enumerate(_keys(pool.values))}
    if len(pool) < size:
        return []
    if with_none:
        none = np.full((1, len(pool.attributes)), np.nan)
        pool = pool.followed_by(Profiles(pool.attributes, none, np.ones(1, np.bool_)))
    everything = np.arange(len(pool))
    chooser = SetChooser(
        posterior.about(pool), user, everything, random, strategy, last_is_none=with_none
    )
    chooser.close([place.get(key, -1) for key in _keys(s.values[~s.is_none])] for s in closed)
    questions = list[tuple[Profiles, float]]()
    for _ in filling(questions, n, "questions"):
        if not (found := chooser.choose(size, among, [])):
            break
        questions.append((pool.take(np.append(found.items, everything[len(among) :])), found.gain))
        if len(questions) < n:
            chooser.expect_answer(found.items)
    return questions


def _keys(values: Floats) -> list[bytes]:
    return [row.tobytes() for row in np.where(np.isnan(values), np.inf, values + 0.0)]
