"""Which of the contexts' questions to pay for, given the board that is wanted and their costs."""

from collections.abc import Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from druthers.analysis.questions.buying import Source, information_in, purchases
from druthers.api.boards import Boards, Context
from druthers.core.answers import Appearances
from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.posterior import Posterior
from druthers.core.situations import Worths
from druthers.core.wording import quoted, some

OPTIONS = "--board and --cost (in Python, board= and cost=)"
_SPARE, _FOR_AN_ITEM, _FEWEST = 3, 10, 30  # of the offers
Costs = Mapping[Any, float]


class Buyer:
    def __init__(
        self, boards: Boards, board: Context | None, cost: Costs | None, context: Context | None
    ) -> None:
        boards.require("context", f"Asking with {OPTIONS}")
        self._boards, self.board = boards, boards.situation(board)
        #: Whose values are the sources of votes.
        self._column = max(boards.contexts, key=lambda at: bool(self.board[0, at] >= 0))
        mean = self._worths(self.board).mean
        self._stretch = mean / max(float(np.linalg.norm(mean)), 1e-12)
        self._costs = np.ones(len(boards.circumstances[self._column].levels))
        if cost is not None:
            self._read(cost, boards.situation(context)[0])

    def _read(self, cost: Costs, asked_in: Floats) -> None:
        if not isinstance(cost, Mapping) or not cost:
            raise InputError("Give cost as a mapping, such as {'human': 1, 'judge': 0.02}.")
        boards, found = self._boards, dict[tuple[int, int], float]()
        for name, amount in cost.items():
            situation = boards.situation([str(name)])[0]
            column = int(np.nanargmax(situation))
            if not (isinstance(amount, Real) and 0 < float(amount) < np.inf):
                raise InputError(
                    f"The cost of {quoted(str(name))} must be a number above 0; it is {amount!r}."
                )
            if found.setdefault((column, int(situation[column])), amount) != amount:
                raise InputError(f"{quoted(str(name))} has two costs. Give one.")
        if len(columns := {at for at, _ in found}) > 1:
            names = some([boards.circumstances[at].name for at in sorted(columns)])
            raise InputError(f"Give costs for the values of one column; these are of {names}.")
        levels = range(len(boards.circumstances[column].levels))
        self._column = column
        self._costs = np.array([found.get((column, level), np.nan) for level in levels])
        needed = levels if np.isnan(asked_in[column]) else [int(asked_in[column])]
        if lacking := [boards.name(column, at) for at in needed if (column, at) not in found]:
            raise InputError(
                f"There is no cost for {some(lacking)}. Give each one's, as --cost VALUE=AMOUNT."
            )

    def offers_for(self, n: int, contexts: int) -> int:
        """How many different questions each context offers. One may be bought many times."""
        return min(_SPARE * n // max(contexts, 1), _FOR_AN_ITEM * len(self._stretch)) + _FEWEST

    def information(self, board: Posterior, shown: Integers, worst: bool) -> sparse.csr_array:
        return information_in(board, shown, self._stretch, worst)

    def buy(
        self, situations: Sequence[Floats], offers: Sequence[sparse.csr_array], n: int
    ) -> list[tuple[int, float]]:
        """Places among all the offers, with gains. Each situation has its offers' `information`."""
        if not offers:
            return []
        items = np.unique(np.concatenate([own.indices for own in offers]))
        usual = np.mean([own.data.mean() for own in offers])
        levels = [int(own[0, self._column]) for own in situations]
        seen = self._boards.record.answers.appearances()
        sources = {level: self._source(level, seen, items, usual) for level in set(levels)}
        covariance = self._covariance([*situations, self.board], items)
        found = purchases(
            covariance, [own[:, items] for own in offers], [sources[at] for at in levels]
        )
        return list(islice(found, n))

    def _source(self, level: int, seen: Appearances, items: Integers, usual: float) -> Source:
        """The board's own votes come from new people. Others' come from those who voted before,
        as a judge that is one `user` does. `usual` is the information in a vote."""
        boards, column, taste = self._boards, self._column, 0.0
        if level != self.board[0, column]:
            votes = np.bincount(seen.user, seen.share * (seen.situation[:, column] == level))
            same_voter = float(votes @ votes / max(votes.sum(), 1.0) ** 2)
            taste = same_voter * boards.overall.whole.population.mean_personal_variance() / 2
        answers = boards.standings.answers_in(column, level)
        answers = np.append(np.resize(answers, len(self._stretch)), answers.mean())
        return Source(self._costs[level], taste, np.asarray(usual * answers[items], np.float64))

    def _covariance(self, situations: list[Floats], items: Integers) -> Floats:
        """(items, situations, situations). One past the last item is the stretch."""
        roots, variances = [], []
        for _, root, variance in map(self._worths, situations):
            roots.append(np.vstack([root, self._stretch @ root])[items])
            variances.append(np.append(variance, self._stretch**2 @ variance)[items])
        width = max(own.shape[1] for own in roots)
        root = np.stack([np.pad(own, ((0, 0), (0, width - own.shape[1]))) for own in roots], 1)
        # What no answer bears on, such as the form since the last, is common to them.
        unseen = np.stack(variances, 1)
        return np.asarray(root @ root.mT + np.minimum(unseen[:, None], unseen[:, :, None]))

    def _worths(self, situation: Floats) -> Worths:
        """Against the average active item; or in a conjoint study, of the coefficients."""
        boards, board = self._boards, self._boards.of(situation)
        if (learned := board.whole.part_worths) is not None:
            mean = learned.population.mean
            return Worths(mean, learned.population.mean_root, 0.0 * mean)
        mean, root, variance = boards.standings.worths(np.arange(board.whole.items), situation)
        mean = (mean - mean[board.field].mean()) * board.active
        return Worths(mean, root - root[board.field].mean(axis=0), variance)
