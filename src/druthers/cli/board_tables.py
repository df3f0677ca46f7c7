"""The tables of `explain` on contexts, judges and time, narrowed to fit a terminal."""

from typing import TYPE_CHECKING

from druthers.cli.options import Format
from druthers.cli.output import as_they_are, show
from druthers.cli.terminal import tell

if TYPE_CHECKING:
    import pandas as pd

_LISTED = 12  # contexts in a sentence
_LISTS = {
    "higher": "better in",
    "lower": "worse in",
    "favours": "favoured by",
    "disfavours": "marked down by",
}


def show_board_table(table: "pd.DataFrame", form: Format, level: float, in_elo: bool) -> None:
    if form is not Format.TABLE:
        show(table, form, {})
    elif "agreement" in table:
        _show_summary(table, level)
    else:
        _show_items(table, level, in_elo)


def _show_items(table: "pd.DataFrame", level: float, in_elo: bool) -> None:
    name = [column for column in map(str, table) if column.endswith("_low")][-1].removesuffix(
        "_low"
    )
    digits = "z.1f" if name == "score" else "z.0f" if in_elo else "z.2f"
    columns = as_they_are(*(own for own in ("context", "item", "date", "answers") if own in table))
    columns[name] = f"{{{name}:{digits}}}"
    columns[f"{name} {level * 100:g}%"] = f"{{{name}_low:{digits}}} to {{{name}_high:{digits}}}"
    flag = "idle" if "idle" in table else "credible"
    marked = table.assign(**{flag: table[flag].map({True: "yes", False: ""})})
    show(marked, Format.TABLE, columns | as_they_are(flag))
    if "since" in table:
        from druthers.api.boards import date_text

        since, at = (date_text(table[own].iloc[0]) for own in ("since", "at"))
        tell(f"From {since} to {at}, against the average item that was active at both.")
    if flag == "credible":
        tell(
            f"Credible, allowing for the many comparisons: {table[flag].sum():,} of {len(table):,}."
        )
    if "log_bayes_factor" in table:
        # With several columns, each context is written COLUMN=VALUE.
        named = table["context"].str.extract(r"^(.+?)=", expand=False)
        names = named.map(repr) if named.nunique() > 1 else ["the context"] * len(table)
        tell_evidence(dict(zip(names, table["log_bayes_factor"], strict=True)))


def tell_evidence(log_bayes_factors: dict[str, float]) -> None:
    from druthers.api.support import verdict

    for column, evidence in log_bayes_factors.items():
        tell(verdict(column, evidence))


def _show_summary(table: "pd.DataFrame", level: float) -> None:
    name = str(table.columns[0])
    columns = {
        **as_they_are(name),
        "answers": "{answers:,}",
        "agreement": "{agreement:.0%}",
        f"{level * 100:g}%": "{agreement_low:.0%} - {agreement_high:.0%}",
        "sharpness": "{sharpness:.2f}",
        **({"side": "{side:z.2f}"} if table["side"].notna().any() else {}),
        "spread": "{spread:.2f}",
        **({"worth": "{worth:,.0f}", "each": "{worth_each:.2f}"} if "worth" in table else {}),
    }
    show(table, Format.TABLE, columns)
    for column, values in table.filter(regex="^(tie_width$|slope: )").items():
        each = [f"{own!r} {value:z.2f}" for own, value in zip(table[name], values, strict=True)]
        tell(f"{column} is {', '.join(each[:_LISTED])}{', ...' * (len(each) > _LISTED)}")
    for row in table.to_dict("records"):
        for column, words in _LISTS.items():
            if row.get(column):
                tell(f"Credibly {words} {row[name]!r}: {row[column]}")
