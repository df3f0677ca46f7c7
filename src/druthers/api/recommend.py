"""What to offer one person, a visitor, or everyone."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from os import PathLike
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from druthers.analysis.insight.favourites import Favourites, Offer
from druthers.analysis.insight.listed import listed_scores
from druthers.analysis.insight.uptake import Uptake, met_by, uptake_of
from druthers.api.boards import Boards
from druthers.api.rank import LEVEL
from druthers.core import limits
from druthers.core.answers import Answers
from druthers.core.arguments import one_of, whole_number
from druthers.core.arrays import Integers, even_edges
from druthers.core.posterior import NEW_PERSON, Posterior
from druthers.core.progress import steps
from druthers.data import Source, labels
from druthers.data.items import read_item_table
from druthers.data.labels import find_items, heading, label, place_of
from druthers.data.layouts.common import USER, squeezed
from druthers.storage.record import Record

ORDERS = ("choice", "liking")
Candidates = Source | Iterable[object]

_CELLS = 2**18  # people times items at once, which stay in the cache
_RUN = 200_000  # answers and results, handled at once
_MOST_GROWTH = 1.02


@dataclass
class KeptUptake:
    """Learned when first wanted, and handed on by updates until the answers have grown by 2 %."""

    learned: tuple[Uptake | None, int] = None, 0

    def of(self, record: Record) -> Uptake | None:
        if (shown := int(record.item_answers.sum())) > _MOST_GROWTH * self.learned[1]:
            self.learned = uptake_of(record.answers, record.fit.posterior.population.mean), shown
        return self.learned[0]


class Request(NamedTuple):
    n: int
    seen: bool = False
    order: str = ORDERS[0]
    candidates: Candidates | None = None

    def offer(self, boards: Boards, kept: KeptUptake) -> Offer:
        """Of all the active items."""
        n, field = whole_number("n", self.n, 1), boards.overall.field
        one_of(ORDERS, self.order, "order", "orders")
        boards.record.require_people()
        uptake = kept.of(boards.record) if self.order == "choice" else None
        return Offer(field, field, n, self.seen, uptake)


def for_one(boards: Boards, kept: KeptUptake, user: object, request: Request) -> pd.DataFrame:
    """Anyone unknown is a new person from the population."""
    answers, posterior = boards.record.answers, boards.overall.whole
    name = "" if user is None else label(user)
    listed = _candidates(boards.record, request.candidates)
    offer = _narrowed(request.offer(boards, kept), listed, name)
    place = -1 if user is None else place_of(answers.users, name)
    if place < 0:
        place, means = NEW_PERSON, posterior.population.mean[None].copy()
        met = sparse.csr_array(means.shape, dtype=np.float32)
    else:
        users = np.array([place])
        (means,), met = posterior.means(users, 1), met_by(answers.of_users(users))
    best = offer.to([means], met)
    scores = 100.0 * listed_scores(posterior, place, best.item, offer.field, means[0], LEVEL)
    columns = dict(zip(("score", "score_low", "score_high"), scores, strict=True))
    return pd.DataFrame(
        {"item": answers.items.array.take(best.item), **columns, "rank": best.rank}, copy=False
    )


def for_all(boards: Boards, kept: KeptUptake, request: Request) -> pd.DataFrame:
    answers = boards.record.answers
    listed = _candidates(boards.record, request.candidates)
    rows = len(answers.users) * min(whole_number("n", request.n, 1), len(answers.items))
    limits.check(rows, limits.ROWS, "rows", "The recommendations", "Ask for fewer for each person.")
    return lists(boards.overall.whole, answers, request.offer(boards, kept), listed)


def lists(
    posterior: Posterior, answers: Answers, offer: Offer, listed: dict[str, Integers] | None = None
) -> pd.DataFrame:
    edges = np.arange(len(answers.users) + 1)
    if listed is None or listed.keys() <= {""}:
        work = len(answers) + min(offer.n, len(offer.items)) * len(answers.users)
        edges = even_edges(answers.per_user() + 1, 1 + work // _RUN)
    parts, step = [], max(1, _CELLS // posterior.items)
    for begin, end in steps(pairwise(edges.tolist()), "people", len(edges) - 1):
        users, own = np.arange(begin, end), _narrowed(offer, listed, answers.users[begin])
        means = posterior.means(users, step)
        best = own.to(
            steps(means, "people", -(-len(users) // step)), met_by(answers.of_users(users))
        )
        parts.append(best._replace(user=users[best.user]))
    best = Favourites._make(map(np.concatenate, zip(*parts, strict=True)))
    named = {"user": answers.users[best.user], "item": answers.items[best.item]}
    return pd.DataFrame({**named, "utility": best.utility, "rank": best.rank})


def _candidates(record: Record, given: Any) -> dict[str, Integers] | None:
    """The items that are for each user alone, and under "" those for anyone."""
    if given is None:
        return None
    known, where = record.answers.items, "Among the candidates, "
    is_table = isinstance(given, str | PathLike | Mapping) or hasattr(given, "columns")
    if not (is_table or (isinstance(given, Sequence) and given and isinstance(given[0], Mapping))):
        return {"": find_items(known, labels(given), where)}
    table = read_item_table(given)
    table = replace(table, roles={"item": table.position("item")})
    table.require_filled("item")
    found = pd.Series(find_items(known, table.column("item").texts(), where))
    written = {squeezed(name): name for name in table.headings}
    usual = map(squeezed, (heading(record.reading.columns.get("user", "user")), *USER))
    whose = next((written[name] for name in usual if name in written), None)
    users = table.column(table.position(whose)).texts() if whose else [""] * len(found)
    return {str(name): own.to_numpy() for name, own in found.groupby(np.asarray(users))}


def _narrowed(offer: Offer, listed: dict[str, Integers] | None, user: str) -> Offer:
    if listed is None:
        return offer
    open_to = np.concatenate([listed.get(name, offer.field[:0]) for name in ("", user)])
    return replace(offer, items=np.intersect1d(offer.field, open_to))
