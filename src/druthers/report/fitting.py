"""The room that a table needs, so that style.css can stack one that would be cut off."""

import html
import re
from collections.abc import Sequence
from itertools import zip_longest
from unicodedata import east_asian_width

_CELL = re.compile(r"<td([^>]*)>(.*?)</td>", re.DOTALL)
_PADDING, _BOLD = 1.4, 1.1  # a cell's, in digits; and a heading's width
_WRAPS = re.compile(r"\s+|(?<=[^\W\d]-)")  # where a browser may break a line


def fitting(headings: Sequence[str], rows: str, spare: bool) -> tuple[float, str]:
    """A table's least width in digits, with no word broken; and its style. That has the width, that
    on a phone, which drops the last column if it is `spare`, and the headings for stacked cells."""
    cells = [_CELL.findall(row) for row in rows.split("</tr>")[:-1]]
    widths = [
        _PADDING + max([_BOLD * _width(heading, True), *(_cell_width(*own) for own in set(column))])
        for heading, *column in zip_longest(headings, *cells, fillvalue=("", ""))
    ]
    style = [f"--needs:{sum(widths):.0f}", f"--on-a-phone:{sum(widths) - spare * widths[-1]:.0f}"]
    style += [f"--h{at}:'{_escaped(own)}'" for at, own in enumerate(headings, 1)]
    return sum(widths), ";".join(style)


def _cell_width(attributes: str, content: str) -> float:
    lines = re.split("<br>|</div>", content)
    texts = (html.unescape(re.sub("<[^>]*>", "", line)) for line in lines)
    return max(_width(text, "text" in attributes) for text in texts)


def _width(text: str, wraps: bool) -> float:
    words = _WRAPS.split(text) if wraps else [text.strip()]
    return max(sum(map(_letter_width, word)) for word in words)


def _letter_width(letter: str) -> float:
    if east_asian_width(letter) == "W":
        return 0.0  # a line may break after each
    if letter in "fijlrtI.,:;' -":
        return 0.55
    return 1.6 if letter in "mwMW%" else 1 + letter.isupper() / 5


def _escaped(text: str) -> str:
    """As a CSS string, which no label can end."""
    return re.sub(r"[^A-Za-z0-9 ]", lambda found: f"\\{ord(found[0]):06x} ", text)
