"""`druthers explain`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

import druthers
from druthers.cli import destinations, maxdiff_tables, options
from druthers.cli.board_tables import show_board_table, tell_evidence
from druthers.cli.options import Format
from druthers.cli.output import as_they_are, show
from druthers.cli.rank import ContextOption
from druthers.cli.study_tables import show_study_table
from druthers.cli.terminal import tell, working

if TYPE_CHECKING:
    import pandas as pd

EXAMPLES = (
    "explain model.druthers leaders --top 5",
    "explain model.druthers groups --feature age",
    "explain model.druthers banner --feature age",
    "explain model.druthers segments -n 2",
    "explain model.druthers line-ups -n 3 --fix item0 --bar item1",
    "explain model.druthers shares --item item0 --item item1 --item item2",
    "explain model.druthers raters --without-flagged careful.druthers",
    "explain study.druthers part-worths --zero-centred",
    "explain study.druthers shares --scenario market.csv",
    "explain study.druthers price-curve --scenario market.csv --price price --cost 10",
)


class Topic(StrEnum):
    """Each is a method of `Model.explain`."""

    LEADERS = "leaders"
    HEAD_TO_HEAD = "head-to-head"
    DIVISIVENESS = "divisiveness"
    AXES = "axes"
    SEGMENTS = "segments"
    SEGMENT_RANKINGS = "segment-rankings"
    SEGMENT_PART_WORTHS = "segment-part-worths"
    SEGMENT_COUNTS = "segment-counts"
    MEMBERSHIPS = "memberships"
    GROUPS = "groups"
    BANNER = "banner"
    RECOMMEND = "recommend"
    SHARES = "shares"
    REACH = "reach"
    LINE_UPS = "line-ups"
    RATERS = "raters"
    ANSWERS = "answers"
    CYCLES = "cycles"
    PROGRESS = "progress"
    CONTEXTS = "contexts"
    CONTEXT_SUMMARY = "context-summary"
    JUDGES = "judges"
    HISTORY = "history"
    CHANGES = "changes"
    PART_WORTHS = "part-worths"
    IMPORTANCE = "importance"
    WILLINGNESS_TO_PAY = "willingness-to-pay"
    RESPONDENTS = "respondents"
    PRICE_CURVE = "price-curve"
    EQUAL_SHARE_PRICES = "equal-share-prices"
    BEST_PRODUCTS = "best-products"
    HOLDOUTS = "holdouts"


class _Call(NamedTuple):
    keywords: dict[str, str]  # for each option that the topic takes
    required: tuple[str, ...] = ()
    of_study: bool = False


_CROWD = {"--feature": "feature", "--user-features": "user_features", "--level": "level"}
_PEOPLE = _CROWD | {"--user": "user", "--all-users": "all_users"}
_MARKET = _CROWD | {"--scenario": "scenario", "--base": "base", "--price": "price"}
_PRICING = _MARKET | {"--alternative": "alternative"}
_LIMITS = {"--fix": "fixed", "--bar": "barred", "--forbidden": "forbidden"}
_TURF = {"-n": "k", "--top": "top", "--fix": "fixed", "--bar": "barred", "--level": "level"}
_WHERE = {"--context": "context", "--at": "at"}
_SCALED = {"--scale": "scale", "--level": "level"}
_OF_BOARDS = {
    Topic.CONTEXTS: _Call(_SCALED | {"--reference": "reference"}),
    Topic.CONTEXT_SUMMARY: _Call({"--level": "level"}),
    Topic.JUDGES: _Call({"--reference": "reference", "--level": "level"}),
    Topic.HISTORY: _Call(
        _SCALED | {"--item": "items", "-n": "n", "--context": "context", "--anchor": "anchor"}
    ),
    Topic.CHANGES: _Call(_SCALED | _WHERE | {"--since": "since"}),
}
_CALLS = _OF_BOARDS | {
    Topic.LEADERS: _Call(_WHERE | {"--top": "top"}),
    Topic.HEAD_TO_HEAD: _Call(_WHERE | {"--item": "items"}),
    Topic.AXES: _Call({"-n": "count"}),
    Topic.RECOMMEND: _Call(
        {"--user": "user", "--all-users": "all_users", "--seen": "seen", "-n": "n"}
        | {"--candidates": "candidates", "--order": "order"}
    ),
    Topic.SEGMENTS: _Call({"-n": "n", "--feature": "features", "--user-features": "user_features"}),
    Topic.SEGMENT_RANKINGS: _Call({"-n": "n", "--scale": "scale"}),
    Topic.SEGMENT_PART_WORTHS: _Call({"-n": "n"}, (), True),
    Topic.SEGMENT_COUNTS: _Call({"-n": "most"}),
    Topic.MEMBERSHIPS: _Call({"-n": "n"}),
    Topic.GROUPS: _Call(_CROWD, ("--feature",)),
    Topic.BANNER: _Call(_CROWD | _SCALED | {"--feature": "features"}),
    Topic.SHARES: _Call(_MARKET | _WHERE | {"--item": "items", "--rule": "rule", "--cost": "cost"}),
    Topic.REACH: _Call(_TURF),
    Topic.LINE_UPS: _Call(_TURF | {"--runners-up": "runners_up"}),
    Topic.HOLDOUTS: _Call({}, (), True),
    Topic.PART_WORTHS: _Call(_PEOPLE | _WHERE | {"--zero-centred": "zero_centred"}, (), True),
    Topic.IMPORTANCE: _Call(_PEOPLE | _WHERE, (), True),
    Topic.WILLINGNESS_TO_PAY: _Call(_PEOPLE | {"--price": "price"}, ("--price",), True),
    Topic.RESPONDENTS: _Call({"--zero-centred": "zero_centred", "--scale": "scale"}, (), True),
    Topic.PRICE_CURVE: _Call(
        _PRICING | {"--at": "at", "--cost": "cost"}, ("--scenario", "--price"), True
    ),
    Topic.EQUAL_SHARE_PRICES: _Call(_PRICING, ("--scenario", "--price"), True),
    Topic.BEST_PRODUCTS: _Call(
        _MARKET | _LIMITS | {"-n": "n", "--cost": "cost"}, ("--scenario",), True
    ),
}
_OF_MAXDIFF = {
    Topic.BANNER: maxdiff_tables.show_banner,
    Topic.LINE_UPS: maxdiff_tables.show_line_ups,
    Topic.MEMBERSHIPS: maxdiff_tables.show_people,
    Topic.RESPONDENTS: maxdiff_tables.show_people,
}
_FORMATS = {
    **dict.fromkeys(("p", "chance", "p_best", "p_top", "p_ahead", "p_picked"), ".1%"),
    **dict.fromkeys(("share", "reach", "gain", "accuracy", "smallest"), ".1%"),
    **dict.fromkeys(("reach_low", "reach_high"), ".1%"),
    **dict.fromkeys(("log_likelihood", "bic", "ratio"), ",.1f"),
    **dict.fromkeys(("certainty", "weight"), ".2f"),
    **dict.fromkeys(("score", "score_low", "score_high", "divisiveness", "interval_width"), ".1f"),
    **dict.fromkeys(("spread", "loading", "utility", "log_loss", "settled"), "z.2f"),
    **dict.fromkeys(("people", "answers", "more_answers", "more_people"), ","),
}


def _conjoint(flag: str, metavar: str | None, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel="Conjoint studies")


def _boards(flag: str, metavar: str, meaning: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=meaning, rich_help_panel="Contexts and time")


def run(
    model: options.ModelArgument,
    topic: Annotated[
        Topic, typer.Argument(metavar="TOPIC", case_sensitive=False, help=f"{', '.join(Topic)}.")
    ],
    top: Annotated[
        int | None,
        typer.Option(
            metavar="N", help="leaders: the top N. reach, line-ups: each person's N favourites."
        ),
    ] = None,
    count: Annotated[
        int | None,
        typer.Option(
            "-n",
            metavar="N",
            help="How many segments, axes, items or products. history: dates.",
        ),
    ] = None,
    items: Annotated[
        list[str] | None,
        typer.Option(
            "--item", metavar="LABEL", help="head-to-head, shares, history: repeat for each."
        ),
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(metavar="LABEL", help="recommend, part-worths and the like: for whom."),
    ] = None,
    all_users: Annotated[
        bool, typer.Option("--all-users", help="In place of --user: each person in turn.")
    ] = False,
    seen: Annotated[
        bool, typer.Option("--seen", help="recommend: offer the items in their answers too.")
    ] = False,
    candidates: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="recommend: only these, under item, and perhaps user."),
    ] = None,
    order: options.OrderOption = None,
    feature: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="The user feature to split by. banner, segments: repeatable."
        ),
    ] = None,
    user_features: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table of users, in place of the fit's features."),
    ] = None,
    scale: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="banner, respondents: ratio, utility or important. segment-rankings: ratio. "
            "contexts, history, changes: utility, elo or jod.",
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None,
        typer.Option(
            "--fix",
            metavar="WHAT",
            help="reach, line-ups: always offer this item. best-products: allow only NAME=LEVEL. "
            "Repeat for more.",
        ),
    ] = None,
    barred: Annotated[
        list[str] | None,
        typer.Option("--bar", metavar="WHAT", help="Never this item, or NAME=LEVEL; as --fix."),
    ] = None,
    runners_up: Annotated[
        int | None, typer.Option(metavar="N", help="line-ups: how many; 9 by default.")
    ] = None,
    level: Annotated[
        float | None,
        typer.Option(metavar="P", help="The level of a topic's intervals; 0.9 by default."),
    ] = None,
    without_flagged: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="raters: save here a refit without flagged people."),
    ] = None,
    overwrite: destinations.OverwriteOption = False,
    context: ContextOption = None,
    at: Annotated[
        list[str] | None,
        _boards("--at", "VALUE", "The date of a board or of part-worths. price-curve: each price."),
    ] = None,
    since: Annotated[str | None, _boards("--since", "DATE", "changes: the earlier date.")] = None,
    reference: Annotated[
        str | None,
        _boards("--reference", "VALUE", "judges, contexts: the context to compare with."),
    ] = None,
    anchor: Annotated[str | None, _boards("--anchor", "ITEM", "history: keep it at zero.")] = None,
    scenario: Annotated[
        str | None,
        _conjoint("--scenario", "FILE", "alternative, then the attributes; a row for each."),
    ] = None,
    base: Annotated[
        str | None,
        _conjoint("--base", "FILE", "Today's market, with a column known_share to calibrate to."),
    ] = None,
    rule: Annotated[
        str | None, _conjoint("--rule", "NAME", "shares: preference (default) or first-choice.")
    ] = None,
    price: Annotated[
        str | None,
        _conjoint("--price", "COLUMN", "The price attribute. best-products then seeks revenue."),
    ] = None,
    alternative: Annotated[
        str | None,
        _conjoint("--alternative", "NAME", "Whose price changes; by default the first's."),
    ] = None,
    forbidden: Annotated[
        str | None,
        _conjoint("--forbidden", "FILE", "best-products: combinations of levels to avoid."),
    ] = None,
    cost: Annotated[
        str | None,
        _conjoint("--cost", "AMOUNT|FILE", "A unit's cost, or attribute,level,cost. Adds profit."),
    ] = None,
    zero_centred: Annotated[
        bool,
        _conjoint("--zero-centred", None, "part-worths, respondents: zero-centred differences."),
    ] = False,
    threads: options.ThreadsOption = None,
    form: options.FormatOption = Format.TABLE,
) -> None:
    """Say who leads, where people differ, what to offer, whom to trust, or whether to go on.

    With contexts or time: what differs by context, how judges compare, and what has changed.
    For MaxDiff: segments, banner tables, TURF line-ups, and a row for each respondent.
    For a conjoint study: part-worths, importances, willingness to pay, segments and a simulator.
    """
    flags = {"--top": top, "-n": count, "--item": items or None, "--user": user}
    crowd = {
        "--feature": _features(topic, feature),
        "--level": level,
        "--user-features": user_features,
    }
    market = {"--scenario": scenario, "--price": price, "--alternative": alternative}
    market |= {"--cost": cost, "--forbidden": forbidden, "--base": base, "--rule": rule}
    named = (
        options.parse_levels if topic is Topic.BEST_PRODUCTS else lambda written: written or None
    )
    lists = {"--at": _at(topic, at), "--fix": named(fixed), "--bar": named(barred)}
    flags["--runners-up"] = runners_up
    switches = {"--all-users": all_users or None, "--zero-centred": zero_centred or None}
    switches |= {"--seen": seen or None}
    offer = {"--candidates": candidates, "--order": order and order.lower()}
    boards = {"--context": context or None, "--since": since, "--reference": reference}
    scales = {"--scale": scale and scale.lower(), "--anchor": anchor}
    call = _CALLS.get(topic, _Call({}))
    keywords = _keywords(
        topic, call, {**flags, **crowd, **market, **lists, **switches, **boards, **scales, **offer}
    )
    if without_flagged is not None:
        if topic is not Topic.RATERS:
            raise typer.BadParameter("--without-flagged goes only with raters.")
        destinations.check_model_output(without_flagged, model, overwrite=overwrite)
    with working("Explaining") as reword:
        fitted = druthers.load(model)
        table = getattr(fitted.explain, topic.name.lower())(**keywords)
        if without_flagged is not None:
            reword("Refitting")
            flagged = table.loc[table["random"] | table["one_sided"], "user"]
            fitted.without(flagged, threads=threads).save(without_flagged, overwrite=overwrite)
            tell(f"Saved {without_flagged}. People left out: {len(flagged):,}.")
    if topic in _OF_BOARDS:
        show_board_table(table, form, level or 0.9, keywords.get("scale") == "elo")
        return
    if topic in _OF_MAXDIFF and form is Format.TABLE and not (call.of_study and fitted.attributes):
        _OF_MAXDIFF[topic](table, level or 0.9)
        return
    if call.of_study or scenario is not None:
        show_study_table(table, form, level or 0.9)
        return
    if topic is Topic.GROUPS and form is Format.TABLE:
        _show(table.drop(columns="log_bayes_factor"), form)
        tell_evidence({repr(keywords["feature"]): table["log_bayes_factor"].iloc[0]})
        return
    _show(table, form)
    if topic is Topic.RECOMMEND and user is not None and user.strip() not in fitted.users:
        tell(f"The model has no user {user!r}, so this is the population's list.", "Note")
    if table.empty:
        seen_all = f"{'Everyone' if all_users else 'This person'} has seen all that is on offer."
        why = {Topic.RECOMMEND: seen_all, Topic.CYCLES: "The answers show no credible circle."}
        tell(why.get(topic, "People share no axis of taste."), "Note")


def _features(topic: Topic, written: list[str] | None) -> list[str] | str | None:
    if not written or topic in (Topic.BANNER, Topic.SEGMENTS):
        return written or None
    if len(written) > 1:
        raise typer.BadParameter("give --feature once. For several, use banner.")
    return written[0]


def _at(topic: Topic, written: list[str] | None) -> list[float] | str | None:
    """A price curve's prices, or one date."""
    if not written:
        return None
    if topic is not Topic.PRICE_CURVE:
        if len(written) > 1:
            raise typer.BadParameter("give --at once.")
        return written[0]
    try:
        return [float(text) for text in written]
    except ValueError:
        raise typer.BadParameter("price-curve takes numbers in --at.") from None


def _keywords(topic: Topic, call: _Call, flags: dict[str, Any]) -> dict[str, Any]:
    given = {option: value for option, value in flags.items() if value is not None}
    if unused := sorted(given.keys() - call.keywords.keys()):
        raise typer.BadParameter(f"{topic} does not take {' or '.join(unused)}.")
    if missing := [option for option in call.required if option not in given]:
        raise typer.BadParameter(f"{topic} needs {' and '.join(missing)}.")
    if topic is Topic.RECOMMEND and given.keys() >= {"--user", "--all-users"}:
        raise typer.BadParameter("recommend takes --user or --all-users, and not both.")
    if topic is Topic.SHARES and not given.keys() & {"--item", "--scenario"}:
        raise typer.BadParameter("shares needs --item, or for a conjoint study --scenario.")
    return {call.keywords[option]: value for option, value in given.items()}


def _show(table: "pd.DataFrame", form: Format) -> None:
    if form is Format.TABLE:
        for name in table.columns.intersection(list(_FORMATS)):
            template = f"{{:{_FORMATS[name]}}}"
            texts = table[name].astype(object).map(template.format, na_action="ignore")
            table[name] = texts.fillna("-")
        for name in table.select_dtypes(bool).columns:
            table[name] = table[name].map({True: "yes", False: ""})
    advice = table.pop("advice")[0] if form is Format.TABLE and "advice" in table else None
    show(table, form, as_they_are(*table.columns))
    if advice:
        typer.echo(f"\n{advice}")
    if note := table.attrs.get("note"):
        tell(note, "Note")
