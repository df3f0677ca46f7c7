"""A table's columns in a workbook: headings that a client can read, and formats."""

import pandas as pd

from druthers.api.rank import LEVEL
from druthers.report.excel import Block, Column

_INTERVAL = f"{LEVEL:.0%}"
_WHOLE, TENTHS, HUNDREDTHS, _PERCENT, _MONEY = "#,##0", "#,##0.0", "0.00", "0.0%", "#,##0.00"
#: For each column of a table, its heading and the format of its numbers.
COLUMNS = {
    "user": ("Respondent", ""),
    "weight": ("Weight", HUNDREDTHS),
    "answers": ("Answers", _WHOLE),
    "people": ("People", _WHOLE),
    "effective": ("Effective base", _WHOLE),
    "rank": ("Rank", "0"),
    "step": ("Step", "0"),
    "rank_low": ("Could rank from", "0"),
    "rank_high": ("Could rank to", "0"),
    "ratio": ("Ratio score", TENTHS),
    "important": ("Important to, %", TENTHS),
    "score": ("Win score", TENTHS),
    "utility": ("Utility", HUNDREDTHS),
    "elo": ("Elo", _WHOLE),
    "change": ("Change in Elo", _WHOLE),
    "difference": ("Difference in Elo", _WHOLE),
    "since": ("From", ""),
    "at": ("To", ""),
    "p_best": ("Chance of being first", "0%"),
    "agreement": ("Agreement", "0%"),
    "sharpness": ("Sharpness", HUNDREDTHS),
    "side": ("First side's lead", HUNDREDTHS),
    "worth": ("Worth", _WHOLE),
    "worth_each": ("Worth of each", HUNDREDTHS),
    "above": ("Credibly above", ""),
    "segment": ("Segment", "0"),
    "segments": ("Segments", "0"),
    "log_likelihood": ("Log likelihood", TENTHS),
    "bic": ("BIC", TENTHS),
    "certainty": ("Certainty", HUNDREDTHS),
    "smallest": ("Smallest", _PERCENT),
    "reach": ("Reach", _PERCENT),
    "gain": ("Adds", _PERCENT),
    "behind": ("Behind the first", _PERCENT),
    "frequency": ("Frequency", HUNDREDTHS),
    "part_worth": ("Part-worth", HUNDREDTHS),
    "spread": ("Spread between people", HUNDREDTHS),
    "zero_centred": ("Zero-centred", TENTHS),
    "importance": ("Importance, %", TENTHS),
    "wtp": ("Willing to pay", _MONEY),
    "share": ("Share, %", TENTHS),
    "price": ("Price", _MONEY),
    "revenue": ("Revenue a person", _MONEY),
    "profit": ("Profit a person", _MONEY),
    "task": ("Task", "0"),
    "predicted": ("Predicted, %", TENTHS),
    "actual": ("Actual, %", TENTHS),
    "accuracy": ("Pairs predicted", "0%"),
    "rlh": ("Fit (RLH)", HUNDREDTHS),
    "rlh_random": ("Fit by chance", HUNDREDTHS),
    "hit_rate": ("Hit rate", "0%"),
}
MEANINGS = {
    "ratio": "Ratio scores sum to 100. An item with twice the score is twice as likely to be "
    "picked as best from a set of otherwise average items.",
    "important": "Important to: the share of people who put the item above the anchor.",
    "score": "Win score: the chance, in percent, of winning against a random other item.",
    "elo": "Elo: 1000 is the average active item, and a lead of 100 wins about 64% of the time.",
}
INTERVALS = f"The true figure is {_INTERVAL} likely to lie between its low and high ends."


def block_of(table: pd.DataFrame, caption: str = "") -> Block:
    """For a table whose columns are all the product's own."""
    columns = []
    for name in table.columns:
        stem, _, end = name.rpartition("_")
        heading, form = COLUMNS.get(name, (name.replace("_", " ").capitalize(), ""))
        if name not in COLUMNS and end in ("low", "high"):
            heading, form = f"{_INTERVAL} {end}", COLUMNS[stem][1]
        cells = (
            table[name].map({True: "yes", False: ""}) if table[name].dtype == bool else table[name]
        )
        columns.append(Column(heading, cells.tolist(), form))
    return Block(columns, caption)


def with_ends(*names: str) -> list[str]:
    return [name + end for name in names for end in ("", "_low", "_high")]
