"""Where the model does not fit: answers that surprise it, and circles that no order describes."""

from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd

from druthers.analysis.evaluation import left_out
from druthers.analysis.evaluation.implied import as_pairs, scorable
from druthers.analysis.insight.cycles import cycles
from druthers.analysis.insight.respondents import forced
from druthers.api.item_analyses import ItemAnalyses
from druthers.api.solve import require_structure
from druthers.core.answers import Answers, Pairs, Sets
from druthers.core.arrays import Floats
from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.situations import columns_of
from druthers.core.wording import quoted
from druthers.data.situations import time_labels


class Checks(ItemAnalyses):
    def answers(self) -> pd.DataFrame:
        """A row for each question, in the order read, with `p`: the chance of the answer given,
        from all the other answers. The lowest are the likeliest to be mistakes.

        A pair has `user,a,b,outcome` and a set has `user,order`, with any contexts, time and count.
        """
        self._require_answers()
        require_structure(self._record.settings.method, "check its answers")
        answers, clusters = self._answers, columns_of(self._answers.circumstances, "cluster")

        def apart(situation: Floats) -> Floats:
            """A cluster's effect is noise, which the very answer has told of."""
            return np.where(np.isin(np.arange(situation.shape[1]), clusters), np.nan, situation)

        pairs, sets = answers.pairs, answers.sets
        place = np.append(pairs.place, np.resize(sets.place, len(sets)))
        number = np.arange(len(place), dtype=np.int32)
        posterior, pairs, sets = scorable(
            self._record.fit.posterior,
            replace(pairs, situation=apart(pairs.situation), place=number[: len(pairs)]),
            replace(sets, situation=apart(sets.situation), place=number[len(pairs) :]),
        )
        chances = np.empty(len(place))
        chances[pairs.place] = left_out.of_pairs(posterior, pairs)
        chances[sets.place] = left_out.of_sets(posterior, sets)
        if np.isnan(chances).any():
            largest = left_out.LARGEST_QUESTION
            warn(f"Ratings, and questions of more than {largest} items, have no p. Use raters.")
        table = _questions(answers).assign(p=chances)
        return table.iloc[np.argsort(place, kind="stable")].reset_index(drop=True)

    def cycles(self) -> pd.DataFrame:
        """`a,b,c,chance`, surest first: circles in which a beats b, b beats c and c beats a.

        Only those with a chance of 90 % or more are listed. No one order describes such answers.
        """
        self._of_items("cycles", "answers")
        self._require_answers()
        if self._answers.has_teams:
            raise InputError("cycles is for items that meet alone. For teams, use answers.")
        return self._cycles.copy()

    @cached_property
    def _cycles(self) -> pd.DataFrame:
        answers, (steady, likelihood) = self._answers, self._boards.steadied
        pairs = as_pairs(steady.pairs, steady.sets)[0]
        clusters = np.empty((len(pairs), 0))
        if columns := columns_of(answers.circumstances, "cluster"):
            clusters = as_pairs(answers.pairs, answers.sets)[0].situation[:, columns]
        clusters, pairs = clusters[pairs.outcome != 0], forced(pairs)
        offset = likelihood.offsets(pairs) / likelihood.probit_unit
        table = cycles(pairs, offset, clusters, self._record.fit.posterior.population)
        return table.assign(**{name: answers.items[table[name]] for name in "abc"})

    @property
    def doubt_of_order(self) -> str:
        """Why no one order describes the answers; else empty."""
        answers = self._answers
        if not self._record.has_people or answers.has_teams or answers.profiles is not None:
            return ""
        if not len(self._cycles):
            return ""
        a, b, c = map(quoted, self._cycles.iloc[0, :3])
        return (
            f"No one order describes the answers: {a} beats {b}, which beats {c}, which beats {a}."
        )


def _questions(answers: Answers) -> pd.DataFrame:
    """The pairs and then the sets, as a person would write them."""
    pairs, sets, items = answers.pairs, answers.sets, answers.items
    parts = [pd.DataFrame({"a": items[pairs.a], "b": items[pairs.b], "outcome": _outcomes(pairs)})]
    parts = parts[: len(pairs)] + [pd.DataFrame({"order": _orders(sets, items)})][: len(sets)]
    table = pd.concat(parts, ignore_index=True)
    table.insert(0, "user", answers.users[np.append(pairs.user, sets.user)])
    for own, values in zip(answers.circumstances, answers.situations().T, strict=True):
        name = f"{own.name} ({own.role})" if own.name in (*table, "count", "p") else own.name
        if own.role == "time":
            table[name] = time_labels(own, values)
        else:
            table[name] = np.append(own.levels, "")[np.nan_to_num(values, nan=-1.0).astype(int)]
    if (pairs.count > 1).any():
        table["count"] = np.append(pairs.count, np.ones(len(sets), pairs.count.dtype))
    return table


def _outcomes(pairs: Pairs) -> np.ndarray:
    """Grades if there are any, or else words. A judge's chance is the side that it favours."""
    grades = np.where(pairs.are_chances(), np.sign(pairs.outcome), pairs.outcome)
    return grades if (np.abs(grades) > 1).any() else np.array(["tie", "a", "b"])[grades]


def _orders(sets: Sets, items: pd.Index) -> list[str]:
    """Such as "tea > milk, juice > water". The members of a team are joined by a plus."""
    joint = np.where(np.diff(sets.group, prepend=0) > 0, " > ", ", ").astype(object)
    joint[np.flatnonzero(sets.teammate)], joint[sets.start[:-1]] = " + ", ""
    words = joint + items.to_numpy(object)[sets.item]
    return list(np.add.reduceat(words, sets.start[:-1])) if len(sets) else []
