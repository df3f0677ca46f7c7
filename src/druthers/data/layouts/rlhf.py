"""Preference data for language models: `chosen,rejected`, or the models that wrote the two."""

from dataclasses import replace

from druthers.data.layouts import winner_loser

LAYOUTS = tuple(
    replace(
        winner_loser.LAYOUT,
        name="chosen and rejected",
        required={"winner": (form.format("chosen"),), "loser": (form.format("rejected"),)},
        is_export=True,
    )
    for form in ("{}_model", "model_{}", "{}")
)
