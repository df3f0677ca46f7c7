"""Kinds of people that the answers show, as many as they support or as are asked for."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import entr

from druthers.analysis.insight import ratios, strata
from druthers.analysis.insight.segments import (
    MOST_ASKED,
    Segmenter,
    Segments,
    can_be_judged,
    leanings,
)
from druthers.api.item_analyses import ItemAnalyses, stacked
from druthers.api.rank import rank
from druthers.api.study import PeopleTable, user_features_of
from druthers.core import limits
from druthers.core.arguments import one_of, optional_count, whole_number
from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.wording import counted

BY_SEGMENT = "part-worths or shares with --feature COLUMN, or respondents for a table to cluster"


class SegmentAnalyses(ItemAnalyses):
    """`n` asks for exactly so many segments. They are numbered from the largest, in every table."""

    def segments(
        self,
        n: int | None = None,
        *,
        features: str | Sequence[str] | None = None,
        user_features: PeopleTable | None = None,
    ) -> pd.DataFrame:
        """`segment,people,share,marks,likes,dislikes`; with no `n`, one row unless the answers
        support more.

        `marks` names the user features in which the segment stands out, if any: those of the table
        `user_features` or else the fit's, and of them only `features` if given. `likes` and
        `dislikes` are the items that it scores furthest above and below everyone else.
        """
        found = self._segments_for("segments", n)
        membership, weight = found.membership, self._posteriors.respondents.weight
        count, known = membership.shape[1], self._record.user_features
        if user_features is not None or features is not None:
            known = user_features_of(self._record, user_features, features)
        words = {name: [""] * count for name in ("marks", "likes", "dislikes")}
        if known is not None and count > 1:
            words["marks"] = strata.marks(known, self._answers.users, membership, weight)
        share = weight @ membership / weight.sum()
        if count > 1:
            scores = np.array([own.take(self._board.field).scores() for own in found.tastes])
            for name, items in zip(("likes", "dislikes"), leanings(scores, share), strict=True):
                words[name] = ["; ".join(self._items[own]) for own in items]
        # Rounding the running total keeps the sum at the number of people.
        running = np.rint(np.cumsum((self._answers.per_user() > 0) @ membership)).astype(np.int64)
        sizes = {"people": np.diff(running, prepend=0), "share": share}
        return pd.DataFrame({"segment": np.arange(count) + 1, **sizes, **words})

    def segment_rankings(self, n: int | None = None, *, scale: str = "score") -> pd.DataFrame:
        """`segment,item,score,rank`: each segment's items, best first.

        The `scale` "ratio" adds that column, which then decides the ranks.
        """
        tastes = self._segments_for("segment-rankings", n).tastes
        columns = ["segment", "item", "score", "rank"]
        if as_ratios := one_of(("score", "ratio"), scale, "scale", "scales") == "ratio":
            self._maxdiff.require("The ratio scale")
            columns.append("ratio")
        if len(tastes) == 1:
            ranking = rank(self._record, scale=scale, maxdiff=self._maxdiff) if as_ratios else None
            return stacked("segment", {1: self._ranking if ranking is None else ranking})[columns]
        tables = {}
        for number, own in enumerate(tastes, 1):
            more = {"ratio": ratios.of_tastes(own, self._maxdiff.set_size)} if as_ratios else {}
            tables[number] = self._ranked(**more, score=own.take(self._board.field).scores())
        return stacked("segment", tables)[columns]

    def memberships(self, n: int | None = None) -> pd.DataFrame:
        """`user,weight,segment,p_1,p_2,…`: each one's likeliest segment, and every chance."""
        answered = self._maxdiff.answered
        chances = self._segments_for("memberships", n).membership[answered]
        people = {"user": self._answers.users[answered], "weight": self._answers.weight[answered]}
        each = {f"p_{at + 1}": own for at, own in enumerate(chances.T)}
        return pd.DataFrame({**people, "segment": chances.argmax(axis=1) + 1, **each})

    def segment_counts(self, most: int = 6) -> pd.DataFrame:
        """`segments,log_likelihood,bic,certainty,smallest,automatic`, from 1 to `most`.

        A lower `bic` is better. `certainty` runs from 0, if nobody's segment can be told, to 1.
        `smallest` is a share, and `automatic` marks what `segments` finds.
        """
        self._of_items("segment-counts", BY_SEGMENT)
        most = self._checked_count(whole_number("most", most, 1))
        segmenter, weight = self._segmenter, self._posteriors.respondents.weight
        self._caution(self.doubt_of_segments)
        rows = []
        for count in range(1, most + 1):
            if (found := segmenter.exactly(count)) is None:
                continue
            shares = weight @ found.membership / weight.sum()
            unsure = weight @ entr(found.membership).sum(axis=1) / weight.sum()
            certainty = 1.0 - unsure / entr(shares).sum() if count > 1 else np.nan
            rows.append((count, *segmenter.fit(count), certainty, shares.min()))
        names = ["segments", "log_likelihood", "bic", "certainty", "smallest"]
        table = pd.DataFrame(rows, columns=names)
        return table.assign(automatic=table["segments"] == len(segmenter.supported.tastes))

    @property
    def doubt_of_segments(self) -> str:
        """Why finding only one segment says nothing; else empty."""
        self._of_items("doubt_of_segments", BY_SEGMENT)
        if len(self._segmenter.supported.tastes) > 1:
            return ""
        if not can_be_judged(self._posteriors.respondents):
            return "Too few people met each item to tell whether they fall into segments."
        return self.doubt_of_differences

    def _doubt_of_count(self, n: int | None) -> str:
        supported = len(self._segmenter.supported.tastes)
        if n is None or n <= supported:
            return ""
        shown = "no distinct kinds" if supported == 1 else f"{supported} distinct kinds"
        return (
            f"The answers show {shown} of people, so these {n} segments cut through tastes that "
            "vary by degrees. Another sample may be cut elsewhere."
        )

    @cached_property
    def _segmenter(self) -> Segmenter:
        self._varied_tastes()
        return Segmenter(self._posteriors, self._seed)

    def _checked_count(self, count: int) -> int:
        limits.check(count, MOST_ASKED, "segments", "The request", "Ask for fewer.")
        return count

    def _segments_for(self, topic: str, n: int | None) -> Segments:
        self._of_items(topic, BY_SEGMENT)
        if (count := optional_count("n", n)) is None:
            self._caution(self.doubt_of_segments)
            return self._segmenter.supported
        if (found := self._segmenter.exactly(self._checked_count(count))) is None:
            people = counted(self._answers.people(), "person", "people")
            raise InputError(
                f"The tastes of these {people} do not divide into {count} segments. Ask for "
                "fewer; segment-counts lists those that can be had."
            )
        self._caution(self.doubt_of_segments)
        if (doubt := self._doubt_of_count(count)) and not self._quiet:
            warn(doubt)
        return found
