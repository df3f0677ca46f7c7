"""Chatbot Arena and MT-Bench: `judge,model_a,model_b`, then `winner` or one-hot columns."""

from functools import partial

from druthers.data.layouts import one_hot, two_sides
from druthers.data.layouts.common import USER, Layout

_TIES = ("tie (bothbad)", "tie (inconsistent)", "both_bad", "tievote", "bothbad_vote")
WORDS = {"model_a": 1, "leftvote": 1, "model_b": -1, "rightvote": -1, **dict.fromkeys(_TIES, 0)}
_SIDES = {"a": ("model_a",), "b": ("model_b",)}
_JUDGE = {"user": ("judge", *USER)}

LAYOUT = Layout(
    "Chatbot Arena",
    {**_SIDES, "outcome": ("winner",)},
    partial(two_sides.read, words=WORDS),
    _JUDGE,
    is_export=True,
)
ONE_HOT = Layout(
    "Chatbot Arena",
    {**_SIDES, "a_won": ("winner_model_a",), "b_won": ("winner_model_b",)},
    one_hot.read,
    {**_JUDGE, "tie": ("winner_tie",)},
    is_export=True,
)
