"""What a reader sees of a report in a browser, and on paper; and analyses that reports share."""

import io
from contextlib import contextmanager

import numpy as np
import pypdf
import pytest

from druthers.api import support
from druthers.api.explain import Explanation

PHONE = {"width": 390, "height": 844}

_FAULTS = r"""() => {
  const faults = [];
  document.querySelectorAll("details").forEach((own) => (own.open = true));
  for (const own of [document.documentElement, ...document.querySelectorAll(".scroll")])
    if (own.scrollWidth > own.clientWidth + 1) faults.push(`cut: ${own.innerText.slice(0, 40)}`);
  for (const cell of document.querySelectorAll("td.text, .products label > span")) {
    const [texts, range] = [document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), new Range()];
    while (texts.nextNode())
      for (const word of texts.currentNode.data.matchAll(/\w+/g)) {
        range.setStart(texts.currentNode, word.index);
        range.setEnd(texts.currentNode, word.index + word[0].length);
        if (range.getClientRects().length > 1) faults.push(`broken: ${word[0]}`);
      }
  }
  return faults;
}"""

_CORNERS = """(element, texts) => texts.map((text) => {
  const [nodes, range] = [document.createTreeWalker(element, NodeFilter.SHOW_TEXT), new Range()];
  while (nodes.nextNode() && !nodes.currentNode.data.includes(text));
  const at = nodes.currentNode.data.indexOf(text);
  range.setStart(nodes.currentNode, at);
  range.setEnd(nodes.currentNode, at + text.length);
  return [range.getBoundingClientRect().left, range.getBoundingClientRect().top];
})"""


def faults(page, size=PHONE):
    """The tables that are cut off at this size, and the words in them that are broken."""
    page.set_viewport_size(size)
    return page.evaluate(_FAULTS)


def left_to_right(element, *texts):
    """Whether these texts, in the element, are drawn in this order on one line."""
    corners = element.evaluate(_CORNERS, texts)
    return sorted(corners) == corners and np.ptp([top for _, top in corners]) < 9


def printed(page):
    """The text of an A4 PDF, with single spaces."""
    margin = dict.fromkeys(["top", "right", "bottom", "left"], "1cm")
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4", margin=margin))).pages
    return " ".join(" ".join(sheet.extract_text() for sheet in sheets).split()).replace("ﬁ", "fi")


@contextmanager
def shared_analyses():
    """A model's slowest analyses are done once, however many reports are made of it."""

    def once(analysis):
        done = {}

        def shared(own):
            record = getattr(own, "_record", own)
            if id(record) not in done:
                done[id(record)] = analysis(own), record  # kept, so that its id is not used again
            return done[id(record)][0]

        return shared

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(support, "_evidence_of_differences", once(support._evidence_of_differences))
        patch.setattr(Explanation, "_segmenter", property(once(Explanation._segmenter.func)))
        patch.setattr(Explanation, "judges", once(Explanation.judges))
        yield
