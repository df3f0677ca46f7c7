"""Labels and numbers as a reader should see them."""

import math
import re
from collections.abc import Iterable
from unicodedata import bidirectional

# Control characters, which XML forbids or hides, and the overrides of text direction.
_INVISIBLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_FEW = 20


def visible(text: str) -> str:
    return _INVISIBLE.sub(lambda found: ascii(found[0])[1:-1], text)


def isolated(label: str) -> str:
    """A label that runs from right to left would else take the figures after it along."""
    is_leftward = any(bidirectional(letter) in ("R", "AL") for letter in label)
    return f"\u2068{label}\u2069" if is_leftward else label


def shortened(label: str, most: int) -> str:
    """Cut in the middle, since labels that begin alike tend to differ at the end."""
    label = visible(label)
    if len(label) <= most:
        return label
    tail = most // 3
    return f"{label[: most - tail - 1]}…{label[-tail:]}"


def quoted(label: str) -> str:
    return f"“{shortened(label, 120)}”"


def joined(phrases: Iterable[str], word: str = "and") -> str:
    *others, last = phrases
    return f"{', '.join(others)} {word} {last}" if others else last


def percent(chance: float) -> str:
    """Never 0% or 100%, which would claim a certainty that rounding made up."""
    if math.isnan(chance):
        return "none"
    return "<1%" if chance < 0.005 else ">99%" if chance >= 0.995 else f"{chance:.0%}"


def about(chance: float) -> str:
    """For a sentence."""
    words = {"<1%": "under 1%", ">99%": "over 99%"}
    return words.get(percent(chance), f"about {percent(chance)}")


def observed(share: float, count: int) -> str:
    """A share that was counted, and is no chance. Of a few, a percentage would seem too sure."""
    if math.isnan(share):
        return "none"
    if count < _FEW:
        return f"{share * count:.0f} of {count}"
    return percent(share) if 0 < share < 1 else f"{share:.0%}"
