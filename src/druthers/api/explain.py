"""`Model.explain`: what a fit means for a decision, as labelled tables."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from druthers.analysis.insight import offers, raters
from druthers.analysis.insight.order import OrderPosterior
from druthers.analysis.insight.sample_size import NeededGrowth, needed_growth
from druthers.analysis.insight.tastes import divisiveness
from druthers.api import part_worths, recommend, support
from druthers.api.boards import Board, Boards, Context
from druthers.api.checking import Checks
from druthers.api.contexts import ContextAnalyses
from druthers.api.groups import GroupAnalyses
from druthers.api.history import TimeAnalyses
from druthers.api.holdouts import HoldoutAnalyses
from druthers.api.item_analyses import descending
from druthers.api.line_ups import LineUpAnalyses
from druthers.api.market import MarketAnalyses, scenario_shares
from druthers.api.part_worths import PartWorthAnalyses
from druthers.api.rank import LEVEL
from druthers.api.segments import SegmentAnalyses
from druthers.api.study import PeopleTable
from druthers.core.arguments import whole_number
from druthers.core.arrays import Integers
from druthers.core.errors import InputError
from druthers.core.situations import columns_of
from druthers.core.wording import counted
from druthers.data import Source
from druthers.storage.record import Record

_MET_BY_DEFAULT, _MOST_MET = 10, 1000  # items, head to head
_ITEMS_AT_AN_END = 3
_LEAST_AXIS_SHARE = 0.01


class Explanation(
    SegmentAnalyses,
    GroupAnalyses,
    LineUpAnalyses,
    PartWorthAnalyses,
    MarketAnalyses,
    HoldoutAnalyses,
    ContextAnalyses,
    TimeAnalyses,
    Checks,
):
    """Analyses of one model. Each call returns a new DataFrame; see docs/explaining.md,
    docs/maxdiff.md, docs/leaderboards.md for contexts and time, and docs/conjoint.md.

    A table that the answers cannot support comes with a warning, unless the caller is `quiet`
    because it reads the doubts itself.
    """

    def __init__(
        self, record: Record, quiet: bool = False, uptake: recommend.KeptUptake | None = None
    ) -> None:
        super().__init__(record, quiet)
        self._uptake = uptake or recommend.KeptUptake()

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        """For pickle and copy. What was cached is computed again when it is wanted."""
        return type(self), (self._record, self._quiet)

    def leaders(
        self, top: int = 3, *, context: Context | None = None, at: object = None
    ) -> pd.DataFrame:
        """`item,p_best,p_top,tier`, best first: the chances of being first, and in the `top`.

        The data cannot separate the items of a tier from its first item.
        """
        self._of_items("leaders", "best-products --scenario FILE, or rank")
        if context is not None or at is not None:
            return self._on(self._boards.at(context, at)).leaders(top)
        best, among = self._order_posterior.chances(whole_number("top", top, 1), self._seed)
        order = self._order
        columns = {"p_best": best[order], "p_top": among[order]}
        tier = self._order_posterior.tiers(order)
        return pd.DataFrame({"item": self._items[order], **columns, "tier": tier})

    def head_to_head(
        self,
        items: Iterable[object] | None = None,
        *,
        context: Context | None = None,
        at: object = None,
    ) -> pd.DataFrame:
        """`a,b,p_ahead,p_picked` for each ordered pair of `items` (default: the best ten).

        `p_ahead` is the chance that `a` truly has the higher score. `p_picked` is the chance that
        a random person, made to choose, picks `a`.
        """
        self._of_items("head-to-head", "shares --scenario FILE")
        if context is not None or at is not None:
            return self._on(self._boards.at(context, at)).head_to_head(items)
        met = self._order[:_MET_BY_DEFAULT] if items is None else self._line_up(items)
        if len(met) > _MOST_MET:
            raise InputError(f"At most {_MOST_MET:,} items can meet head to head. Name fewer.")
        if items is not None:
            if not self._board.active[met].all():
                return self._on(self._board.including(met)).head_to_head(self._answers.items[met])
            met = self._board.field.searchsorted(met)
        a, b = (met[side] for side in np.nonzero(~np.eye(len(met), dtype=bool)))
        picked = self._posterior.likelihood.exceeds(*self._posterior.population.differences(a, b))
        chances = {"p_ahead": self._order_posterior.ahead(a, b), "p_picked": picked}
        return pd.DataFrame({"a": self._items[a], "b": self._items[b], **chances})

    def divisiveness(self) -> pd.DataFrame:
        """`item,spread,divisiveness`, most divisive first.

        `spread` is the standard deviation of people's utilities. `divisiveness` is 0 if everyone
        puts the item on the same side of each other item, and 100 if they always split evenly.
        """
        self._of_items("divisiveness", "the column spread of part-worths")
        tastes = self._varied_tastes()
        self._caution(self.doubt_of_differences or self.doubt_of_shares)
        spread, measure = tastes.unit * np.sqrt(tastes.variance), 100.0 * divisiveness(tastes)
        table = pd.DataFrame({"item": self._items, "spread": spread, "divisiveness": measure})
        return descending(table, "divisiveness")

    def axes(self, count: int = 3) -> pd.DataFrame:
        """`axis,share,item,loading`: the main axes of taste, by the items at both ends.

        `share` is the axis's part of all variance between people; axes under 1 % are left out.
        `loading` is the utility that the item gains one standard deviation along the axis.
        """
        self._of_items("axes", "respondents, for each person's part-worths")
        tastes = self._varied_tastes()
        self._caution(self.doubt_of_differences or self.doubt_of_shares)
        axes = tastes.axes[:, : whole_number("count", count, 1)]
        share = np.square(axes).sum(axis=0) / tastes.variance.sum()
        ends = min(_ITEMS_AT_AN_END, len(self._items) // 2)
        order = np.argsort(-axes[:, share >= _LEAST_AXIS_SHARE], axis=0, kind="stable").T
        item = np.hstack([order[:, :ends], order[:, -ends:]]).ravel()
        axis = np.arange(len(item)) // (2 * ends)
        ends_of = {"item": self._items[item], "loading": tastes.unit * axes[item, axis]}
        return pd.DataFrame({"axis": axis + 1, "share": share[axis], **ends_of})

    def recommend(
        self,
        user: object = None,
        n: int = 5,
        *,
        all_users: bool = False,
        seen: bool = False,
        candidates: recommend.Candidates | None = None,
        order: str = "choice",
    ) -> pd.DataFrame:
        """`item,score,score_low,score_high,rank`: the best `n` items that `user` was not shown.

        Where people chose their own items, the best are those that a person is likeliest to take
        up and then like. Elsewhere, or with the `order` "liking", they follow expected utility.
        An unknown or missing user gets the population's list. `all_users` gives everyone's, as
        `user,item,utility,rank`. With `seen`, the items in a person's answers are offered too.
        `candidates` are labels, or a table of `item` in which a row with a `user` is theirs alone.
        """
        self._of_items("recommend", "part-worths --user LABEL")
        if all_users and user is not None:
            raise InputError("Ask for one user or for all users, not both.")
        request = recommend.Request(n, seen, order, candidates)
        if all_users:
            return recommend.for_all(self._boards, self._uptake, request)
        return recommend.for_one(self._boards, self._uptake, user, request)

    def shares(
        self,
        items: Iterable[object] | None = None,
        *,
        scenario: Source | None = None,
        base: Source | None = None,
        rule: str | None = None,
        price: str | None = None,
        cost: float | Source | None = None,
        feature: str | None = None,
        user_features: PeopleTable | None = None,
        level: float = LEVEL,
        context: Context | None = None,
        at: object = None,
    ) -> pd.DataFrame:
        """`item,share`, largest first: who would pick each of `items`, if shown just these.

        A conjoint study takes a `scenario`, a table of `alternative` and the attributes, and gives
        `alternative,share,share_low,share_high` in percent. People can decline only if it has a
        row `none`. A column `known_share`, in it or in a `base` market, calibrates it. By the
        `rule` "first-choice", each person takes their best, with no noise. `price` and `cost`
        add revenue and profit, as for `price_curve`.
        `feature`, `user_features`, `context` and `at` are as for `part_worths`.
        """
        of_study = scenario, base, rule, price, cost, feature, user_features, context, at
        if items is not None:
            self._of_items("shares --item", "shares --scenario FILE (in Python, scenario=)")
        if any(option is not None for option in of_study) or level != LEVEL:
            topic = "shares with a scenario, a feature, a level, a context or a date"
            study = self._study(topic, ", or use --item", context, at)
            if scenario is not None:
                return scenario_shares(
                    study, scenario, base, rule, price, cost, feature, user_features, level
                )
        if items is None:
            raise InputError("shares needs items, or for a conjoint study a scenario.")
        offered = np.sort(self._line_up(items))
        self._caution(self.doubt_of_shares)
        share = offers.choice_shares(self._board.whole, offered, self._seed)
        table = pd.DataFrame({"item": self._answers.items[offered], "share": share})
        return descending(table, "share")

    def respondents(self, *, zero_centred: bool = False, scale: str | None = None) -> pd.DataFrame:
        """A row for each person: `user,weight,answers`, then a column for each item, with their
        score on the `scale` "ratio" (the default), "utility" or, if anchored, "important".

        In a conjoint study: `rlh,rlh_random,hit_rate`, a column "attribute: level" for each
        part-worth, and "importance: attribute" for each attribute. `rlh` is the geometric mean of
        the chances that the person's part-worths give to their own first choices, and `rlh_random`
        is what equal chances would give.
        """
        if scale is not None:
            self._of_items("respondents --scale", "--zero-centred, or no option")
        if zero_centred or self._conjoint is not None:
            study = self._study("respondents --zero-centred", ", or use --scale utility")
            return part_worths.respondents(study, zero_centred)
        self._maxdiff.require("A table of respondents")
        self._record.require_people()
        scale, answered = self._checked_scale(scale or "ratio"), self._maxdiff.answered
        about = {"user": self._answers.users, "weight": self._answers.weight}
        table = pd.DataFrame(about | {"answers": self._answers.per_user()}).iloc[answered]
        names = [f"{item} (item)" if item in table.columns else item for item in self._items]
        scores = self._maxdiff.each(scale) * (1.0 if scale == "utility" else 100.0)
        return table.reset_index(drop=True).join(pd.DataFrame(scores, columns=names))

    def raters(self) -> pd.DataFrame:
        """`user,answers,accuracy,log_loss,random,one_sided`: flagged people, then the worst fits.

        Each answer is predicted from the population and the person's other answers. A flag says
        that random clicking, or keeping to one place, explains them better than any steady taste.
        """
        flags, answers = self._segmenter.flags, self._boards.steadied[0]
        table = pd.DataFrame({"user": answers.users, "answers": answers.per_user()})
        table = table.join([raters.predictability(self._posteriors, answers, self._seed), flags])
        order = np.lexsort((-table["log_loss"], ~flags.any(axis=1)))
        return table.iloc[order].query("answers > 0").reset_index(drop=True)

    def progress(self) -> pd.DataFrame:
        """One row: `settled,interval_width,more_answers,more_people,advice`.

        `settled` is the expected rank correlation with the truth. Either `more_answers` from the
        same people, or `more_people` like them, would halve the mean 90 % interval of a score.
        Each is missing where no sensible number would. A conjoint study's items are the profiles.
        """
        self._require_answers()
        other_advice, people = _advice_on_situations(self._boards), self._answers.people()
        if self.doubt_of_order:
            other_advice = f"{self.doubt_of_order} More answers will not mend that."
        ahead = (
            NeededGrowth(None, None, 1)
            if other_advice
            else needed_growth(self._tastes, self._answers)
        )
        if support.is_scant(self._record):
            ahead = ahead._replace(answers=None, people=None)
        more_answers = _further(len(self._answers), ahead.answers)
        more_people = _further(people, ahead.people)
        only_people = more_answers is None and more_people is not None
        differ = only_people and self._differ and not self.doubt_of_differences
        return pd.DataFrame(
            {
                "settled": [self._order_posterior.settled(self._seed)],
                "interval_width": (self._ranking["score_high"] - self._ranking["score_low"]).mean(),
                "more_answers": pd.array([more_answers], "Int64"),
                "more_people": pd.array([more_people], "Int64"),
                "advice": other_advice or _advice(ahead, more_answers, more_people, differ),
            }
        )

    def _on(self, board: Board) -> "Explanation":
        other = Explanation(self._record, self._quiet)
        other._boards, other._board = self._boards, board
        return other

    @cached_property
    def _order(self) -> Integers:
        return self._items.get_indexer(pd.Index(self._ranking["item"]))

    @cached_property
    def _order_posterior(self) -> OrderPosterior:
        return OrderPosterior.of(self._tastes)

    def _line_up(self, items: Iterable[object]) -> Integers:
        """Their places among all of the model's items."""
        if len(found := self._find(items)) < 2:
            raise InputError("Name at least two different items.")
        return found


def _further(present: int, growth: float | None) -> int | None:
    """To two digits, which is all that the estimate is good for."""
    return None if growth is None else int(np.ceil(float(f"{present * (growth - 1.0):.2g}")))


def _advice_on_situations(boards: Boards) -> str:
    """Where `needed_growth` does not hold; else empty."""
    if boards.time is not None:
        return (
            "Items change with time, so old answers lose their worth and no total halves the "
            "intervals. They narrow only while answers come in faster."
        )
    for column in columns_of(boards.circumstances, "cluster"):
        people = " and from new people" * (boards.record.answers.people() > 1)
        return (
            "To halve the intervals, collect about three times as many answers again, with new "
            f"values of {boards.circumstances[column].name!r}{people}. More on the "
            "same ones tell less."
        )
    return ""


def _advice(ahead: NeededGrowth, answers: int | None, people: int | None, differ: bool) -> str:
    newcomers = counted(people or 0, "more person", "more people")
    if answers is not None:
        advice = f"To halve the intervals, collect about {counted(answers, 'more answer')}"
        if people is None:
            return f"{advice}."
        return f"{advice} from the same people, or ask about {newcomers} as much as these."
    if people is not None and not differ:
        return (
            f"About {newcomers} would halve the intervals. The answers do not show whether more "
            "from the same people would do as well."
        )
    if people is not None:
        return (
            "More people are needed, not more answers: people differ, and those who answered have "
            f"told much of what they can. About {newcomers} would halve the intervals."
        )
    if ahead.islands > 1:
        return (
            f"The items fall into {ahead.islands:,} groups that were never compared with each "
            "other, so more of the same answers will not halve the intervals. Compare items "
            "across the groups, or rank each group alone."
        )
    return "There are too few answers yet to say how many more would halve the intervals."
