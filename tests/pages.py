"""What a reader sees of a report in a browser, and on paper."""

import io

import pypdf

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


def faults(page, size=PHONE):
    """The tables that are cut off at this size, and the words in them that are broken."""
    page.set_viewport_size(size)
    return page.evaluate(_FAULTS)


def printed(page):
    """The text of an A4 PDF, with single spaces."""
    margin = dict.fromkeys(["top", "right", "bottom", "left"], "1cm")
    sheets = pypdf.PdfReader(io.BytesIO(page.pdf(format="A4", margin=margin))).pages
    return " ".join(" ".join(sheet.extract_text() for sheet in sheets).split()).replace("ﬁ", "fi")
