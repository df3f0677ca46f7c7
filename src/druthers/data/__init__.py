"""From a file or a frame to indexed answers, features or pairs.

A file in `formats` turns bytes into a `Table`; a file in `layouts` turns a table into answers.
"""

from druthers.data.answers import read_answers, read_answers_by
from druthers.data.features import read_features
from druthers.data.formats import Source
from druthers.data.labels import labels
from druthers.data.options import ReadOptions
from druthers.data.pairs import read_pairs
from druthers.data.reading import Reading

__all__ = [
    "ReadOptions",
    "Reading",
    "Source",
    "labels",
    "read_answers",
    "read_answers_by",
    "read_features",
    "read_pairs",
]
