"""No More Marking: `judgeName,chosen,notChosen`. The winner is always first."""

from dataclasses import replace

from druthers.data.layouts import winner_loser
from druthers.data.layouts.common import USER

LAYOUT = replace(
    winner_loser.LAYOUT,
    name="No More Marking",
    required={"winner": ("chosen",), "loser": ("notchosen",)},
    optional={"user": ("judgename", "judgeid", "judge", *USER)},
    is_export=True,
)
