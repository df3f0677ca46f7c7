"""Where a long word may break. Not every browser has a dictionary for the study's language."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import pyphen

_LONG_WORD = re.compile(r"(?<![^\W\d_])[^\W\d_]{8,60}(?![^\W\d_])")


def hyphens(texts: object, language: str) -> dict[str, list[int]]:
    """For each long word in some JSON, after how many letters it may break."""
    if (dictionary := _dictionary(language)) is None:
        return {}
    return {word: places for word in _long_words(texts) if (places := dictionary.positions(word))}


@cache
def _dictionary(language: str) -> Any:
    known = pyphen.language_fallback(language)
    return known and pyphen.Pyphen(lang=known, left=3, right=3)


def _long_words(texts: object) -> Iterator[str]:
    if isinstance(texts, str):
        yield from _LONG_WORD.findall(texts)
    elif isinstance(texts, dict | list):
        for each in texts.values() if isinstance(texts, dict) else texts:
            yield from _long_words(each)
