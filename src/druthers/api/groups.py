"""Results for known groups of people: each one's ranking, and banner tables that compare them."""

from collections.abc import Sequence
from itertools import islice
from string import ascii_uppercase

import numpy as np
import pandas as pd

from druthers.analysis.insight import strata
from druthers.analysis.insight.banners import credibly_above
from druthers.analysis.insight.groups import evidence_of_groups, group_tastes
from druthers.analysis.insight.sample import Average, effective
from druthers.analysis.insight.scales import deviations_for
from druthers.api.item_analyses import ItemAnalyses, stacked
from druthers.api.rank import LEVEL
from druthers.api.study import PeopleTable, user_features_of
from druthers.core import limits
from druthers.core.arguments import one_of
from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.wording import quoted, some
from druthers.data.respondents import MOST_GROUPS

TOTAL = "Total"
_MOST_COLUMNS = 300  # of one banner


class GroupAnalyses(ItemAnalyses):
    """A feature is one of the fit's user features, or any column of the table `user_features`."""

    @property
    def features(self) -> list[str]:
        """The fit's user features, which `groups` and `banner` take."""
        features = self._record.user_features
        return [] if features is None else strata.feature_columns(features)

    def groups(
        self, feature: str, *, user_features: PeopleTable | None = None, level: float = LEVEL
    ) -> pd.DataFrame:
        """`group,people,item,score,score_low,score_high,rank` for each value of a user feature.

        A number with many values is cut into quarters. Small groups lean on the population.
        A last column, `log_bayes_factor`, is the evidence that the feature matters at all; above 3
        it is telling.
        """
        self._of_items("groups", "part-worths or shares with --feature COLUMN")
        self._varied_tastes()
        posteriors, reach = self._posteriors, deviations_for(level)
        features = user_features_of(self._record, user_features, [feature])
        (column,), answered = strata.feature_columns(features), self._maxdiff.answered
        group = np.full(len(self._answers.users), -1)
        names, group[answered] = strata.strata(features, column, self._answers.users[answered])
        if not names:
            raise InputError(f"Nobody who answered has a value of {column!r}. Choose another.")
        self._caution(self.doubt_of_differences)
        tables, size = {}, len(self._items)
        for at, (whole, unsure) in enumerate(group_tastes(posteriors, group)):
            tastes, deviation = whole.take(self._board.field), unsure[self._board.field]
            margin = reach * deviation * size / (size - 1)  # its lead over the others' average
            score, low, high = tastes.scores(), tastes.scores(-margin), tastes.scores(margin)
            tables[names[at]] = table = self._ranked(score=score, score_low=low, score_high=high)
            table.insert(0, "people", np.count_nonzero(group == at))
        evidence = evidence_of_groups(posteriors, group, self._seed)
        return stacked("group", tables).assign(log_bayes_factor=evidence)

    def banner(
        self,
        features: str | Sequence[str] | None = None,
        *,
        user_features: PeopleTable | None = None,
        scale: str = "ratio",
        level: float = LEVEL,
    ) -> pd.DataFrame:
        """`feature,group,letter,people,effective,item`, the `scale` with its interval, and `above`.

        The total comes first, then each group of each of `features` (default: all). `above` has the
        letters of the feature's groups that this one is credibly above. `effective` is the number
        of people that the weighted group is worth. The `scale` is "ratio", "utility" or, in an
        anchored study, "important".
        """
        study = self._maxdiff
        sample = study.require_sample("a banner")
        deviations_for(level)
        figures = study.figures(self._checked_scale(scale))
        splits, is_share = self._splits(features, user_features), scale != "utility"
        total = study.exactly(scale, sample.average(pulls := sample.pulls(figures)))
        order = np.argsort(-total.value, kind="stable")
        self._caution(self.doubt_of_shares)

        def column(found: Average, weight: np.ndarray, **heading: str) -> pd.DataFrame:
            sizes = {"people": len(weight), "effective": effective(weight)}
            numbers = found.interval(level, is_share).columns(scale, 100.0 if is_share else 1.0)
            return pd.DataFrame({**heading, **sizes, "item": self._items, **numbers, "above": ""})

        tables = [column(total, sample.weight, feature="", group=TOTAL, letter="")]
        means, more, _ = pulls
        every = [members for groups in splits.values() for members in groups.values()]
        averages = iter(sample.averages(figures, pulls, every, is_share))
        for name, groups in splits.items():
            above = credibly_above(means + more, sample.weight, list(groups.values()))
            letters = np.array(list(ascii_uppercase[: len(groups)]))
            own_averages, values = list(islice(averages, len(groups))), means.copy()
            for members, found in zip(groups.values(), own_averages, strict=True):
                values[members] = found.value
            # The groups must average to the total, which their corrections do only to first order.
            shift = total.value - np.average(values, 0, sample.weight)
            for at, (group, members) in enumerate(groups.items()):
                found = own_averages[at]
                value = np.clip(found.value + shift, 0.0, 1.0) if is_share else found.value + shift
                found = found._replace(value=value / value.sum() if scale == "ratio" else value)
                heading = {"feature": name, "group": group, "letter": str(letters[at])}
                table = column(found, sample.weight[members], **heading)
                tables.append(table.assign(above=["".join(letters[own]) for own in above[at].T]))
        return pd.concat([table.iloc[order] for table in tables], ignore_index=True)

    def _checked_scale(self, scale: str) -> str:
        one_of(("ratio", "utility", "important"), scale, "scale", "scales")
        if scale == "important" and not self._maxdiff.is_anchored:
            raise InputError(
                "The scale important is for an anchored study, and these answers do not say "
                "whether any item is important. Use ratio or utility."
            )
        return scale

    def _splits(
        self, wanted: str | Sequence[str] | None, source: PeopleTable | None
    ) -> dict[str, dict[str, np.ndarray]]:
        """For each feature, the members of each group, as places among those who answered."""
        features = user_features_of(self._record, source, wanted)
        known, users = strata.feature_columns(features), self._answers.users[self._maxdiff.answered]
        splits, unfit = {}, []
        for column in known:
            names, group = strata.strata(features, column, users)
            if 2 <= len(names) <= MOST_GROUPS:
                splits[column] = {
                    name: np.flatnonzero(group == at) for at, name in enumerate(names)
                }
            elif wanted:
                raise InputError(
                    f"A banner needs from 2 to {MOST_GROUPS} groups, and among those who answered, "
                    f"{quoted(column)} has {len(names)}. Choose another, or merge its values."
                )
            else:
                unfit.append(column)
        if not splits:
            raise InputError(f"No user feature has from 2 to {MOST_GROUPS} values to compare.")
        if unfit and not self._quiet:
            warn(f"The banner leaves out {some(unfit)}, with under 2 or over {MOST_GROUPS} values.")
        remedy = "Name those to split by, with --feature (features=)."
        limits.check(sum(map(len, splits.values())), _MOST_COLUMNS, "groups", "The banner", remedy)
        return splits
