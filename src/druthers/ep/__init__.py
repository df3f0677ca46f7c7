"""Expectation propagation for one person, given a prior: `solve(prior, Shard.of(answers), ...)`."""

from druthers.ep.compiled.layout import THRESHOLD, Rows, Sites, Summary
from druthers.ep.shards import Shard
from druthers.ep.solve import (
    CONVERGE,
    PLAIN,
    READ_ONLY,
    Effort,
    Prior,
    Setting,
    log_interval_chance,
    padded,
    solve,
)
from druthers.ep.threads import Threads

__all__ = [
    "CONVERGE", "PLAIN", "READ_ONLY", "THRESHOLD", "Effort", "Prior", "Rows", "Setting", "Shard",
    "Sites", "Summary", "Threads", "log_interval_chance", "padded", "solve",
]  # fmt: skip
