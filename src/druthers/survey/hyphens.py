"""Where a long word may break. Not every browser has a dictionary for the study's language."""

import re
from collections.abc import Iterator

import pyphen

_LONG_WORD = re.compile(r"(?<![^\W\d_])[^\W\d_]{8,60}(?![^\W\d_])")


class Hyphens:
    def __init__(self, language: str) -> None:
        known = pyphen.language_fallback(language)
        self._dictionary = known and pyphen.Pyphen(lang=known, left=3, right=3)

    def of(self, texts: object) -> dict[str, list[int]]:
        """For each long word in some JSON, after how many letters it may break."""
        words = _long_words(texts) if self._dictionary else ()
        return {word: at for word in words if (at := self._dictionary.positions(word))}


def _long_words(texts: object) -> Iterator[str]:
    if isinstance(texts, str):
        yield from _LONG_WORD.findall(texts)
    elif isinstance(texts, dict | list):
        for each in texts.values() if isinstance(texts, dict) else texts:
            yield from _long_words(each)
