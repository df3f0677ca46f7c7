"""evalica: `worker,left,right,winner`, where the winner is a side."""

from druthers.data.layouts import two_sides
from druthers.data.layouts.common import USER, Layout

LAYOUT = Layout(
    "evalica",
    {"a": ("left",), "b": ("right",), "outcome": ("winner",)},
    two_sides.read,
    {"user": ("worker", *USER)},
    is_export=True,
)
