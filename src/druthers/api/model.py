"""The fitted model as users see it: labels in, DataFrames out.

Whatever ranking and predicting do not need is imported by the method that does, since it is slow.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from druthers.analysis.evaluation.metrics import Evaluation
from druthers.api import predict
from druthers.api.boards import Boards, Context
from druthers.api.effects import effects
from druthers.api.new_items import ranked_with, with_new_items
from druthers.api.rank import Where, rank, rank_groups
from druthers.core.arguments import optional_count, thread_count, whole_number
from druthers.core.notices import warn
from druthers.core.posterior import NEW_PERSON
from druthers.core.wording import counted
from druthers.data import Source, labels
from druthers.data.contents import Contents
from druthers.data.labels import find_items
from druthers.data.options import ReadKeywords, check_keywords
from druthers.data.plans import Forbidden
from druthers.data.situations import described
from druthers.storage.archive import check_model_path
from druthers.storage.atomic import check_writable
from druthers.storage.lineage import Lineage
from druthers.storage.model_file import read_model, write_model
from druthers.storage.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from druthers.api.explain import Explanation
    from druthers.api.recommend import KeptUptake


class Model:
    """What was learned from some answers. Get one from `fit` or `load`; it never changes."""

    def __init__(self, record: Record, lineage: Lineage | None = None) -> None:
        self._record, self._lineage = record, lineage or Lineage()
        self._answers = record.answers
        self._posterior = record.fit.posterior

    @property
    def items(self) -> pd.Index:
        """Every item's label, including those known only by their features."""
        return self._answers.items.rename("item")

    @property
    def users(self) -> pd.Index:
        """Every person's label; none if the model was saved without its answers."""
        return self._answers.users.rename("user")

    @property
    def attributes(self) -> tuple[str, ...]:
        """The names of a conjoint study's attributes; of any other answers, none."""
        profiles = self._answers.profiles
        return () if profiles is None else tuple(each.name for each in profiles.attributes)

    @property
    def method(self) -> str:
        """The name of the method that made the fit."""
        return self._record.settings.method

    @property
    def settings(self) -> dict[str, int | float | str | None]:
        """The method's settings, defaults included."""
        return dict(self._record.settings.of_method)

    @property
    def evidence(self) -> float:
        """The approximate log marginal likelihood of the answers, in nats."""
        return float(self._record.fit.log_evidence)

    @property
    def converged(self) -> bool:
        """Whether the fit had settled when it stopped."""
        return bool(self._record.fit.converged)

    @property
    def notes(self) -> tuple[str, ...]:
        """What the fit noticed in the data, and what it did about it."""
        return tuple(map(str, self._record.notes + self._record.fit.notes))

    @property
    def groups(self) -> dict[str, "Model"]:
        """A model for each value of the column that `fit` was given as `by`; else empty."""
        groups = self._record.groups.items()
        return {name: Model(record, Lineage(is_fresh=False)) for name, record in groups}

    @cached_property
    def explain(self) -> "Explanation":
        """Who leads, where people differ, what to offer, whom to trust, and whether to go on."""
        from druthers.api.explain import Explanation

        self._record.require_answers("explain anything")
        return Explanation(self._record, uptake=self._uptake)

    @cached_property
    def _uptake(self) -> "KeptUptake":
        from druthers.api.recommend import KeptUptake

        return KeptUptake()

    @cached_property
    def _boards(self) -> Boards:
        return Boards(self._record)

    def __getstate__(self) -> dict[str, object]:
        """For pickle and copy. What was cached is computed again when it is wanted."""
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def __str__(self) -> str:
        answers = self._answers
        data = counted(len(answers.items), "item")
        if self.attributes:
            made_of = counted(len(self.attributes), "attribute")
            data = f"{counted(len(answers.items), 'profile')} of {made_of}"
        if self._record.is_start:
            return f"{data}, no answers yet\n{self.method}: not fitted"
        if self._record.has_people:
            people = counted(answers.people(), "person", "people")
            data = f"{counted(len(answers), 'answer')}, {people}, {data}"
        if self._record.layout:
            data += f" (layout: {self._record.layout})"
        if answers.circumstances:
            data += f"\n{described(answers.circumstances, self._posterior.standings)}"
        data += "".join(f"\nWith {own.embedder}" for own in self._record.embeddings)
        state = "converged" if self.converged else "not converged"
        passes = counted(self._record.fit.passes, "pass", "passes")
        return f"{data}\n{self.method}: {state} after {passes}, log evidence {self.evidence:,.1f}"

    def __repr__(self) -> str:
        return f"<druthers.Model: {'; '.join(str(self).splitlines())}>"

    def _repr_html_(self) -> str | None:
        from druthers.report.page import notebook_summary

        return None if self._record.is_start else notebook_summary(self._record, str(self))

    def ranking(
        self,
        user: object = None,
        *,
        all_users: bool = False,
        level: float = 0.9,
        scale: str = "score",
        anchor: object = None,
        by: str | None = None,
        context: Context | None = None,
        all_contexts: bool = False,
        at: object = None,
        item_features: Source | None = None,
    ) -> pd.DataFrame:
        """The items, best first: for the population, one `user`, or each person in turn.

        `score` is the chance, in percent, that the item is picked over a random other one.
        The intervals hold the truth with probability `level`. A `scale` of "elo", "jod" or
        "utility" adds its columns, on which the item `anchor` is zero; "ratio" adds MaxDiff scores
        that sum to 100. An anchored study's utilities have its anchor as zero, and it adds
        `important`. `by` gives a ranking for each value of the column that `fit` was given as `by`.

        A model with contexts ranks over all of them, in one `context`, or in `all_contexts` in
        turn. One with time ranks at the last date, or `at` another, and adds `last_seen` and
        `idle`. Idle items come last, and every score is against the active ones.

        A model with texts, pictures or vectors takes `item_features` with new items. It scores
        those from their content, with no refit, and lists only that table's items.
        """
        if item_features is not None:
            record, listed = ranked_with(self._record, item_features, by is not None)
            table = Model(record).ranking(
                user, all_users=all_users, level=level, scale=scale, anchor=anchor, by=by,
                context=context, all_contexts=all_contexts, at=at,
            )  # fmt: skip
            return table[table["item"].isin(listed)].reset_index(drop=True)
        where = Where(context, all_contexts, at)
        if by is not None:
            return rank_groups(self._record, by, user, all_users, level, scale, anchor, where)
        return rank(self._record, user, all_users, level, scale, anchor, where, self._boards)

    def effects(self, *, level: float = 0.9) -> pd.DataFrame:
        """The tie width, grade thresholds, covariates' effects and the first side's advantage.

        The columns are `kind,name,estimate,low,high,sd`, in units of utility. A model with
        contexts, clusters or time also gives how much items vary by each; with time, `lasts` says
        for how long a change does.
        """
        return effects(self._record, level)

    def predict(
        self,
        pairs: Source,
        *,
        side_bias: bool = False,
        new_items: bool = False,
        item_features: Source | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """For each row `user,a,b`, the chances `p_a`, `p_tie` and `p_b`, in the same order.

        For sets, as `user,question` and `item` or else `alternative` and the attributes: the same
        rows with `p`, the chance of being the first choice. Rows that share a `team` get that
        team's; and `p_tie`, if the fit had draws.

        An unknown, empty or missing user is a new person from the population. Covariates count
        if the table has them. With `side_bias`, `a` has the advantage of being shown first.
        The model's contexts, cluster and time count too, and their columns are written back. With
        `new_items`, an unknown item is a newcomer. New items in `item_features` are scored as by
        `ranking`. A pandas frame's rows keep their index.
        """
        check_keywords("predict", reading)
        if side_bias and not self._posterior.likelihood.side_bias:
            warn("The model learned no side bias, so none was added.")
        record = with_new_items(self._record, item_features)
        return predict.predict(record, pairs, side_bias, new_items, reading)

    def posterior(
        self,
        user: object = None,
        items: Iterable[object] | None = None,
        *,
        context: Context | None = None,
        at: object = None,
    ) -> "tuple[pd.Series[float], pd.DataFrame]":
        """The mean and covariance of one person's utilities for `items` (default: all).

        Without a user, the person is a new one from the population. `context` and `at` are as for
        `ranking`. Only differences between the items have a meaning.
        """
        index = NEW_PERSON if user is None else self._record.find_user(user)
        wanted = self.items
        if items is not None:
            wanted = labels(items).rename("item")
        found = find_items(self.items, wanted, "Among the items asked for, ")
        mean, covariance = self._boards.at(context, at).whole.utilities(index, found)
        return pd.Series(mean, wanted, name="utility"), pd.DataFrame(covariance, wanted, wanted)

    def draws(self, n: int, *, context: Context | None = None, at: object = None) -> pd.DataFrame:
        """`n` draws of the population's utilities from their posterior, a column for each item.

        They are on the scale of `ranking`'s `utility`, and `context` and `at` are as there.
        """
        return self._boards.draws(self._boards.at(context, at), whole_number("n", n, 1))

    def evaluate(
        self,
        answers: Source,
        *,
        new_items: bool = False,
        item_features: Source | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> Evaluation:
        """Error, log-loss and calibration on answers, ideally ones that the fit has not seen.

        Of choices from sets, read `hit_rate` and `choice_log_loss`. With `new_items`, an unknown
        item is a newcomer, not an error. New items in `item_features` are scored as by `ranking`.
        """
        check_keywords("evaluate", reading)
        self._record.require_answers("be evaluated")
        record = with_new_items(self._record, item_features)
        return predict.evaluate(record, answers, new_items, reading)

    def ask(
        self,
        user: object = None,
        n: int = 1,
        *,
        all_users: bool = False,
        population: bool = False,
        context: Context | None = None,
        board: Context | None = None,
        cost: Mapping[Any, float] | None = None,
        strategy: str | None = None,
        candidates: Source | None = None,
        alternatives: int | None = None,
        forbidden: Source | Sequence[dict[str, object]] | None = None,
        repeats: bool = False,
        balanced: bool = False,
        seed: int | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> pd.DataFrame:
        """The next `n` pairs to show, as `user,a,b,gain`; fewer, with a warning, if none is left.

        With `alternatives`, they are sets: `user,question,item,gain`. A conjoint model always
        gives sets: `user,question,alternative`, the attributes, and `gain`.

        Args:
            user: Whom to ask. An unknown or missing user is a new person from the population.
            n: How many, for each person. Each allows for what the earlier ones will tell.
            all_users: Ask each person in turn.
            population: Sharpen the population's ranking, whoever answers. With contexts, sharpen
                each one's, and choose the context of each pair too.
            context: Ask in this one. The rows gain its column. With time, idle items are left out.
            board: Buy the votes, from any context, that sharpen this one's board most for their
                cost. They are for the population, and a question may come many times.
            cost: Of a vote, for each value of one column: {"human": 1, "judge": 0.02}. Without
                `board`, it is the overall one that is sharpened.
            strategy: "epig" learns most about their other answers, and "bald" (or
                "bald-closed-form") about their utilities; "eubo" finds a favourite; or "mes" or
                "random". The default is "epig" for a person and "bald" for the population.
            candidates: Only these pairs `a,b`. A row with a `user` is for that user alone.
                For sets, a table of `item`, or of profiles, to make them from.
            alternatives: The size of a set, besides "none"; by default, the study's usual one.
            forbidden: Combinations of levels never to show, as `design` takes them.
            repeats: Allow a question that the person has answered.
            balanced: Show all items about equally often.
            seed: Fixes the random draws; by default, the fit's.
        """
        from druthers.api import ask

        check_keywords("ask", reading)
        return ask.ask(
            self._boards, user, n, all_users=all_users, population=population, strategy=strategy,
            candidates=candidates, repeats=repeats, balanced=balanced, seed=seed, given=reading,
            alternatives=alternatives, forbidden=forbidden, context=context, board=board, cost=cost,
        )  # fmt: skip

    def update(
        self,
        answers: Source | None = None,
        *,
        refit: bool | None = None,
        repeats: bool = False,
        item_features: Source | None = None,
        user_features: Source | None = None,
        item_categorical: Sequence[str] | None = None,
        user_categorical: Sequence[str] | None = None,
        text: str | None = None,
        picture: str | None = None,
        vector: str | None = None,
        text_model: str | PathLike[str] | None = None,
        picture_model: str | PathLike[str] | None = None,
        threads: int | None = None,
        workers: int | None = None,
        client: object = None,
        max_passes: int | None = None,
        progress: Callable[[int, float], None] | None = None,
        **reading: Unpack[ReadKeywords],
    ) -> "Model":
        """A new model that also has these answers, which may bring new people, items and levels.

        It is close to one fit to all the answers. One person's few answers, or a few games, are
        taken in at once, and others are refitted; `refit` forces either way. Answers that the model
        already has are refused, unless they are real `repeats`. With no answers, the fit goes on
        from where it stopped.

        A feature table replaces the old one, but one with
        texts, pictures or vectors may also hold just the new items. The other options
        are those of `fit`, whose choices are remembered. With `workers` or a `client`, it refits.
        """
        from druthers.api import update

        check_keywords("update", reading)
        limit = optional_count("max_passes", max_passes)
        threads, earlier = thread_count(threads), self._record.item_features
        record = update.update(
            self._record,
            answers,
            {"item": (item_features, item_categorical), "user": (user_features, user_categorical)},
            update.Refit(
                refit, threads, limit, progress, optional_count("workers", workers), client
            ),
            reading,
            Contents.of(text, picture, vector, text_model, picture_model, threads, earlier),
            repeats,
        )
        later = Model(record, self._lineage.after_update())
        if "_uptake" in vars(self) and not refit:
            later._uptake = copy(self._uptake)
        return later

    def without(self, users: Iterable[object], *, threads: int | None = None) -> "Model":
        """A new model, fitted as this one was, but without these people and their answers."""
        from druthers.api import update

        record = update.without(self._record, users, thread_count(threads))
        return Model(record, self._lineage.after_update())

    def report(
        self,
        path: str | PathLike[str],
        *,
        title: str | None = None,
        user_features: Source | None = None,
        features: Iterable[str] | None = None,
        segments: int | None = None,
        line_up: int | None = None,
        top: int | None = None,
        fixed: Iterable[object] | None = None,
        barred: Iterable[object] | None = None,
        scenario: Source | None = None,
        base: Source | None = None,
        price: str | None = None,
        cost: float | Source | None = None,
        alternative: object = None,
        forbidden: Forbidden | None = None,
        name_people: bool = False,
        overwrite: bool = False,
    ) -> None:
        """Write one HTML page that explains the result and opens offline; or, if the name ends in
        .xlsx, an Excel workbook of its tables.

        Args:
            title: By default "What people prefer"; or "The standings", if no people are told apart.
            user_features: A table of users to split the results by, in place of the fit's.
            features: The columns to split by; by default, all that have a few values.
            segments: Exactly so many, and not as many as the answers support.
            line_up: How many items to offer. `top`, `fixed` and `barred` are as for `reach`.
                For a conjoint study's best products, `fixed`, `barred` and `forbidden` are as for
                `best_products`.
            scenario: A conjoint study's market, on which the page opens. `base` calibrates it.
            price: The attribute in which to give willingness to pay, and revenue.
            cost: A unit's, or a table of `attribute,level,cost`. It adds profit, and can be read
                by whoever gets the file.
            alternative: Whose price curve the workbook has; by default the first's.
            name_people: Show people's labels. By default they are numbered, since a report is
                made to be sent on.
            overwrite: Replace a file that is not an earlier report.
        """
        from druthers.report.brief import Brief, limited, listed
        from druthers.report.writing import write

        self._record.require_answers("write a report")
        brief = Brief(
            user_features, listed(features), segments, line_up, top, limited(fixed),
            limited(barred), scenario, base, price, cost, alternative, forbidden, name_people,
        )  # fmt: skip
        write(self._record, Path(path).expanduser(), title, brief, overwrite)

    def write_results(
        self,
        folder: str | PathLike[str],
        *,
        recommend: int | None = None,
        seen: bool = False,
        order: str = "choice",
        level: float = 0.9,
        scale: str = "score",
        anchor: object = None,
        workers: int | None = None,
        client: object = None,
        progress: Callable[[int, int], None] | None = None,
        overwrite: bool = False,
    ) -> None:
        """Write `ranking(all_users=True)` as Parquet files in a new folder, in little memory.

        With `recommend`, the rows are those of `explain.recommend` for all users. With `workers`
        or a `client`, as for `fit`, the workers compute and write them. `progress` is called with
        the files written and their total. The folder appears only once it is complete. With
        `overwrite`, it may replace one that holds only earlier results.
        """
        from druthers.api.results import Wanted, write_results

        wanted = Wanted(recommend, seen, order, level, scale, anchor)
        target = Path(folder).expanduser()
        write_results(
            self._record, self._uptake, target, wanted, workers, client, progress, overwrite
        )

    def chart(self, name: str = "ranking") -> "Figure":
        """One of the report's charts, as a matplotlib figure; docs/report.md lists the names."""
        from druthers.report.charts import draw
        from druthers.report.findings import Findings

        self._record.require_answers("draw a chart")
        return draw(Findings(self._record, strict=False), name)

    def save(
        self, path: str | PathLike[str], *, with_answers: bool = True, overwrite: bool = False
    ) -> None:
        """Write one file, which replaces any old one only once it is complete.

        `with_answers=False` leaves out the answers and the people, for sharing. Without
        `overwrite`, it is an error to replace a file that is no model, that has changed since this
        model came from it, or whose answers would be lost. A fresh fit may replace any other model.
        """
        target = Path(path).expanduser()
        check_writable(target)
        with self._lineage.saving(self._record, target, overwrite):
            check_model_path(target, with_answers, overwrite)
            write_model(target, self._record, with_answers)


def load(path: str | PathLike[str]) -> Model:
    """Read a file that `Model.save` or `druthers fit --out` wrote.

    It repeats the fit's warnings that bear on the result, such as that it had not converged.
    """
    source = Path(path).expanduser()
    lineage, record = Lineage.of_file(source), read_model(source)
    warn(*record.standing_warnings())
    return Model(record, lineage)
