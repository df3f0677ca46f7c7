"""The tables behind a report, each worked out once, when it is first wanted."""

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any

import pandas as pd

from druthers.api.effects import effects
from druthers.api.explain import Explanation
from druthers.api.rank import LEVEL, rank
from druthers.api.study import user_features_of
from druthers.api.support import may_be_chance, verdict
from druthers.core.errors import DruthersError, InputError
from druthers.core.features import Features
from druthers.core.limits import SMALLEST_GROUP
from druthers.core.notices import Code, excluding
from druthers.core.situations import columns_of
from druthers.data.anonymous import is_anonymous
from druthers.report import privacy, small_groups
from druthers.report.brief import USUAL, Brief
from druthers.report.calibration import Check, held_out_check
from druthers.report.text import quoted
from druthers.storage.record import Record

TOP = 3
_CONTENDERS = 6  # items that meet head to head
_OFFERED = 5  # items in a line-up
_RUNNERS_UP, _IN_A_BANNER = 9, 40
_MOST_FEATURES = 6
_MOST_GROUPS = 25  # values of one feature
_LEAST_GAIN = 0.01  # in reach, that makes a second item worth offering
_JOINED = 0.9  # the share of answered items that must be linked for one ranking to mean much


class UnsupportedError(DruthersError):
    """The model has the table, but it would show the prior more than the answers."""


class WithheldError(InputError):
    """The table would be about too few people to be sent on."""


class Findings:
    """A table that this model cannot give raises a `DruthersError`; ask `has` first.

    No table has a small group, or a person's label unless the brief asks for those.
    """

    def __init__(self, record: Record, strict: bool = True, brief: Brief = USUAL) -> None:
        """A table that the answers cannot support is refused if `strict`; otherwise it warns."""
        self.record, self.explain = record, Explanation(record, quiet=strict)
        self._strict, self.boards = strict, self.explain._boards
        self.brief, self.maxdiff = brief, self.explain._maxdiff
        self._refusals: dict[str, DruthersError] = {}

    def check_brief(self) -> None:
        """Raise if a table that was asked for cannot be had, where others are only left out."""
        splits = self.brief.asks_for_splits
        asked = {
            "banner" if splits and self.has("sample") else "group_rankings": splits,
            "segments": self.brief.has("segments"),
            "line_ups": self.brief.asks_for_line_up,
        }
        for table in (table for table in asked if asked[table]):
            with suppress(WithheldError):
                getattr(self, table)

    def refusal(self, table: str) -> str:
        """Why the table cannot be had, or nothing if it can."""
        if table not in self._refusals:
            try:
                getattr(self, table)
            except DruthersError as error:
                self._refusals[table] = error
        return str(self._refusals.get(table, ""))

    def _refuse(self, doubt: str) -> None:
        if doubt and self._strict:
            raise UnsupportedError(doubt)

    def has(self, table: str) -> bool:
        return not self.refusal(table)

    @cached_property
    def people(self) -> int:
        return self.record.answers.people()

    @property
    def is_of_people(self) -> bool:
        """Whether people are told apart, as they are not in games, or in votes with no voter."""
        return self.people > 1 if self.record.has_people else self.explain._differ

    @property
    def title(self) -> str:
        is_study = self.record.answers.profiles is not None
        return "What people prefer" if self.is_of_people or is_study else "The standings"

    @cached_property
    def respondents(self) -> "pd.Series[int]":
        """How many answers each person gave, but for those who stand for one row with no user."""
        answers = self.record.answers
        counts = pd.Series(answers.per_user(), answers.users)
        return counts[(counts > 0) & (~is_anonymous(answers.users) | (self.people == 1))]

    def of_people(self, table: pd.DataFrame) -> pd.DataFrame:
        """A table with a row for each `user`, as it can be sent on."""
        table = table[table["user"].isin(self.respondents.index)]
        if self.brief.name_people:
            return table
        if len(self.respondents) < SMALLEST_GROUP:
            raise WithheldError(
                f"With under {SMALLEST_GROUP} respondents, numbers would hide nobody."
            )
        numbers = privacy.pseudonyms(self.record, self.respondents.index)
        return table.assign(user=table["user"].map(numbers))

    def sendable(self, notes: Iterable[str]) -> list[str]:
        """Each once, with no folder, and with no label that the tables withhold."""
        texts = [privacy.without_folder(note) for note in notes]
        if not self.brief.name_people:
            texts = excluding(Code.EXAMPLE, texts)  # whose row may be known to be someone's
            texts = [privacy.without_labels(text, self._private_labels) for text in texts]
        return list(dict.fromkeys(texts))

    @cached_property
    def _private_labels(self) -> set[str]:
        labels = {*self.small_parts, *self.small_contexts.values()}
        for record in (self.record, *self.record.groups.values()):
            circumstances = record.answers.circumstances
            labels.update(record.answers.users.tolist())
            for column in columns_of(circumstances, "cluster"):
                labels.update(circumstances[column].levels.tolist())
        return labels

    @cached_property
    def small_contexts(self) -> dict[str, str]:
        return {} if self.brief.name_people else small_groups.small_contexts(self.boards)

    @cached_property
    def small_parts(self) -> list[str]:
        return [] if self.brief.name_people else small_groups.small_parts(self.record)

    @cached_property
    def features(self) -> Features:
        """Of people: the brief's, or else the fit's."""
        record, brief = self.record, self.brief
        record.require_people("so it cannot tell groups apart. Use the full model file.")
        features = user_features_of(record, brief.user_features, brief.features)
        people = record.answers.users
        return features if brief.name_people else privacy.without_names(features, people)

    @cached_property
    def splits(self) -> small_groups.Splits:
        features = self.features
        users = self.record.answers.users[self.maxdiff.answered]
        return small_groups.safe_splits(features, users, privacy.secret_random(self.record))

    @cached_property
    def every_item(self) -> pd.DataFrame:
        return rank(self.record, boards=self.boards, maxdiff=self.maxdiff)

    @cached_property
    def ratios(self) -> pd.DataFrame:
        return rank(self.record, scale="ratio", maxdiff=self.maxdiff)

    @property
    def is_maxdiff(self) -> bool:
        """Whether its readers will expect ratio scores."""
        return (self.maxdiff.set_size > 2 or self.maxdiff.is_anchored) and self.has("ratios")

    @property
    def sample(self) -> object:
        return self.maxdiff.require_sample("a banner")

    @cached_property
    def banner(self) -> pd.DataFrame:
        return self.banner_on("ratio")

    def _large_groups(self) -> Features:
        if not (features := self.splits.features).names:
            raise WithheldError(
                f"No user feature has two groups of {SMALLEST_GROUP} people or more."
            )
        return features

    def banner_on(self, scale: str) -> pd.DataFrame:
        self.maxdiff.require_sample("a banner")
        features = self._large_groups()
        named = features.columns if self.brief.features else None
        return self.explain.banner(named, user_features=features, scale=scale)

    @cached_property
    def banners(self) -> dict[str, tuple[pd.DataFrame, list[pd.DataFrame]]]:
        """For the page: the total and the groups of the features named, or else of the first few,
        on the best items."""
        if not (self.brief.asks_for_splits or self.is_maxdiff) or not self.has("banner"):
            return {}
        groups = self.banner.groupby(["feature", "letter"], sort=False)
        total, *columns = (own.head(_IN_A_BANNER) for _, own in groups)
        most = len(self.brief.features or ()) or _MOST_FEATURES
        return {
            name: (total, [own for own in columns if own["feature"].iloc[0] == name])
            for name in self.banner["feature"].unique()[1 : 1 + most]
        }

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """Of the active items."""
        return self.every_item.head(len(self.boards.overall.field))

    @cached_property
    def idle(self) -> pd.DataFrame:
        return self.every_item.iloc[len(self.ranking) :]

    @cached_property
    def leaders(self) -> pd.DataFrame:
        return self.explain.leaders(TOP)

    @cached_property
    def tiers(self) -> pd.DataFrame:
        """tier,members."""
        return self.leaders.groupby("tier")["item"].agg(list).reset_index(name="members")

    @cached_property
    def contenders(self) -> list[str]:
        return list(self.ranking["item"].head(_CONTENDERS))

    @cached_property
    def head_to_head(self) -> pd.DataFrame:
        return self.explain.head_to_head(self.contenders)

    @cached_property
    def duel(self) -> dict[Any, Any]:
        """First place against second."""
        first, second = self.contenders[:2]
        table = self.head_to_head
        return table[(table["a"] == first) & (table["b"] == second)].to_dict("records")[0]

    @cached_property
    def islands(self) -> list[list[str]]:
        """The groups of answered items that no comparison joins, largest first, each best first."""
        answers, answered = self.record.answers, self.ranking.query("answers > 0")["item"]
        if not self.record.has_people:
            return []
        island = answers.islands()[answers.items.get_indexer(pd.Index(answered))]
        return sorted(answered.groupby(island).agg(list), key=len, reverse=True)

    @cached_property
    def split(self) -> bool:
        """Whether the items are in islands to a degree that leaves no overall leader."""
        sizes = [len(island) for island in self.islands]
        return len(sizes) > 1 and sizes[0] < _JOINED * sum(sizes)

    @cached_property
    def large_parts(self) -> list[str]:
        """The values of the column `by` that may be shown, largest first."""
        groups = self.record.groups
        names = (name for name in groups if name not in self.small_parts)
        return sorted(names, key=lambda name: -groups[name].item_answers.sum())

    @cached_property
    def parts(self) -> dict[str, pd.DataFrame]:
        """The rankings for the largest."""
        return {name: rank(self.record.groups[name]) for name in self.large_parts[:_MOST_GROUPS]}

    def leader_of_part(self, name: str) -> "pd.Series[Any]":
        """item,p_best."""
        return Explanation(self.record.groups[name], quiet=True).leaders(1).iloc[0]

    @cached_property
    def effects(self) -> pd.DataFrame:
        table = effects(self.record, LEVEL)
        return table.assign(doubtful=list(map(may_be_chance, table.to_dict("records"))))

    @cached_property
    def divisiveness(self) -> pd.DataFrame:
        table = self.explain.divisiveness()
        self._refuse(self.explain.doubt_of_differences or self.explain.doubt_of_shares)
        return table

    @property
    def doubts_differences(self) -> bool:
        """Whether the model has differences between people that the answers cannot support."""
        return not self.has("divisiveness") and isinstance(
            self._refusals["divisiveness"], UnsupportedError
        )

    @property
    def speaks_for_people(self) -> bool:
        """Whether enough people answered to give shares of people."""
        return self.is_of_people and not self.explain.doubt_of_shares

    @cached_property
    def axes(self) -> pd.DataFrame:
        table = self.explain.axes()
        if table.empty:
            raise InputError("People's tastes follow no common pattern, so there is no axis.")
        return table

    @cached_property
    def segments(self) -> pd.DataFrame:
        brief, explain = self.brief, self.explain
        if brief.segments is None:
            self._refuse(explain.doubt_of_segments)
        table = explain.segments(brief.segments)
        if len(table) == 1 or not self.has("features"):
            return table
        marking = small_groups.without_small(self.features, self.respondents.index)
        if not marking.names:
            return table.assign(marks="")
        return explain.segments(brief.segments, user_features=marking)

    @cached_property
    def large_segments(self) -> pd.DataFrame:
        """Those that are shown."""
        return self.segments[self.segments["people"] >= min(SMALLEST_GROUP, self.people)]

    @property
    def doubt_of_count(self) -> str:
        """Why the segments that were asked for may not be real; else empty."""
        return self.explain.doubt_of_segments or self.explain._doubt_of_count(self.brief.segments)

    @cached_property
    def segment_counts(self) -> pd.DataFrame:
        return self.explain.segment_counts(max(self.brief.segments or 0, 6))

    @cached_property
    def segment_rankings(self) -> pd.DataFrame:
        return self.segment_rankings_on("score")

    def segment_rankings_on(self, scale: str) -> pd.DataFrame:
        table = self.explain.segment_rankings(self.brief.segments, scale=scale)
        return table[table["segment"].isin(self.large_segments["segment"])]

    @cached_property
    def group_rankings(self) -> dict[str, pd.DataFrame]:
        """For the largest groups of the features named, or else of the first few. Unlike a banner,
        it takes any number of items."""
        self.explain._varied_tastes()
        features, tables = self._large_groups(), {}
        for feature in features.columns[: len(self.brief.features or ()) or _MOST_FEATURES]:
            with suppress(InputError):
                table = self.explain.groups(feature, user_features=features)
                largest = table.drop_duplicates("group").nlargest(_MOST_GROUPS, "people")
                tables[feature] = table[table["group"].isin(largest["group"])]
        return tables

    def verdict_on(self, feature: str) -> str:
        return verdict(quoted(feature), self.group_rankings[feature]["log_bayes_factor"].iloc[0])

    @property
    def _turf(self) -> dict[str, Any]:
        brief = self.brief
        usual = max(min(_OFFERED, max(2, len(self.ranking) // 2)), len(brief.fixed or ()))
        size = usual if brief.line_up is None else brief.line_up
        if 0 < size < len(set(brief.fixed or ())):
            raise InputError("More items are fixed than --line-up (in Python, line_up=) can hold.")
        return {"k": size, "top": brief.top, "fixed": brief.fixed, "barred": brief.barred}

    @cached_property
    def _line_ups(self) -> pd.DataFrame:
        return self.explain.line_ups(runners_up=_RUNNERS_UP, **self._turf)

    @cached_property
    def reach(self) -> pd.DataFrame:
        """Of the first of the line-ups."""
        best = self._line_ups.filter(like="item_").iloc[0].tolist()
        return self.explain.reach(len(best), top=self.brief.top, fixed=best)

    @cached_property
    def line_ups(self) -> pd.DataFrame:
        if not self.brief.asks_for_line_up:
            self._refuse(self.refusal("divisiveness"))
        return self._line_ups

    @property
    def offers(self) -> bool:
        """Whether a line-up was asked for, or is worth choosing."""
        if self.brief.asks_for_line_up:
            return True
        if not self.has("divisiveness") or self.split or len(self.ranking) < 3:
            return False
        return bool(self.reach["gain"].iloc[1] >= _LEAST_GAIN)

    @property
    def reached_by(self) -> str:
        if (top := self.explain._favourites(self.brief.top)) is None:
            return "an item that is important to them"
        return "their favourite" if top == 1 else f"one of their top {top}"

    @cached_property
    def shares(self) -> "pd.Series[float]":
        if len(items := self.reach["item"]) == 1:
            return pd.Series(1.0, items)
        return self.explain.shares(items).set_index("item")["share"]

    @cached_property
    def raters(self) -> pd.DataFrame:
        table = self.explain.raters()
        return table[table["user"].isin(self.respondents.index)]

    @cached_property
    def flagged(self) -> pd.DataFrame:
        return self.raters[self.raters["random"] | self.raters["one_sided"]]

    @cached_property
    def listed_as_flagged(self) -> pd.DataFrame:
        return self.of_people(self.flagged)

    @cached_property
    def progress(self) -> dict[Any, Any]:
        return self.explain.progress().to_dict("records")[0]

    @cached_property
    def check(self) -> Check:
        return held_out_check(self.record)
