"""What shapes an answer besides the items' overall standings."""

import numpy as np
import pandas as pd

from druthers.analysis.insight.effects import effects_table
from druthers.analysis.insight.scales import deviations_for
from druthers.storage.record import Record

_NAMES = {
    "context": "spread by {}",
    "cluster": "spread by {}",
    "drift": "slow drift",
    "form": "quick form",
    "newcomer": "newcomers' lead",
    "generations": "latest arrivals' lasting lead",
    "team size": "one more member",
}
_SIGNED = ("newcomer", "generations", "team size")


def effects(record: Record, level: float) -> pd.DataFrame:
    posterior, circumstances = record.fit.posterior, record.answers.circumstances
    table = effects_table(posterior.likelihood, record.answers.covariate_names, level)
    if posterior.standings is None:
        return table
    learned, reach, rows = posterior.standings.scales(), deviations_for(level), []
    names = [*(own.name for own in circumstances), ""]  # the column -1 is none
    both = np.array([0.0, -reach, reach])
    of = {row["kind"]: row for row in learned.to_dict("records")}
    for row in learned.to_dict("records"):
        kind, estimate, deviation = row["kind"], row["estimate"], row["sd"]
        if kind not in _NAMES or (kind == "context" and row["level"] >= 0):
            continue
        # A spread and a time are positive, so their intervals are symmetric in the logarithm.
        ends = (
            estimate + both * deviation if kind in _SIGNED else estimate * np.exp(both * deviation)
        )
        own = {"kind": kind, "name": _NAMES[kind].format(names[row["column"]])}
        own |= zip(("estimate", "low", "high"), ends, strict=True)
        own["sd"] = deviation if kind in _SIGNED else deviation * estimate
        if time := of.get(f"{kind} time"):
            lasts = time["estimate"] * np.exp(both * time["sd"])
            own |= zip(("lasts", "lasts_low", "lasts_high"), lasts, strict=True)
            unit = (
                "days"
                if circumstances[row["column"]].is_date
                else f"in {circumstances[row['column']].name}"
            )
            own["name"] += f" (lasts about {float(f'{lasts[0]:.2g}'):,g} {unit})"
        rows.append(own)
    return pd.DataFrame([*table.to_dict("records"), *rows]) if rows else table
