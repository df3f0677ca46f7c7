"""Items measured against a field of the active ones, on a scale that all boards share."""

import numpy as np
import pandas as pd

from druthers.analysis.insight.ranking import ranking_of
from druthers.analysis.insight.scales import CENTRES, deviations_for
from druthers.analysis.insight.scores import merge_kinds, opponents_of
from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares
from druthers.core.posterior import Population

_AT_ONCE = 200  # items


def against_field(
    population: Population,
    likelihood: Likelihood,
    active: Flags,
    level: float,
    scale: tuple[str, float],
    anchor: int | None,
    wanted: Integers,
) -> pd.DataFrame:
    """A ranking's columns but the ranks, for the `wanted` items. `scale` is a name, and its units
    in one of utility."""
    reach, field = deviations_for(level), np.flatnonzero(active)
    mean = population.mean - population.mean[field].mean()
    root = population.mean_root - population.mean_root[field].mean(axis=0)
    variance, opponents = squares(root), field[opponents_of(mean[field])]
    merged, scores = merge_kinds(population, 1), np.zeros((3, len(mean)))
    for items in np.array_split(wanted, 1 + len(wanted) // _AT_ONCE):
        other = items[:, None] != opponents
        share = other / other.sum(axis=1, keepdims=True)
        lead, noise = (
            mean[items, None] - mean[opponents],
            merged.personal_variances(items, opponents),
        )
        unsure = variance[items, None] + variance[opponents] - 2.0 * root[items] @ root[opponents].T
        margin = reach * np.sqrt(squares(root[items] - share @ root[opponents]))[:, None]
        for row, (shift, more) in enumerate(
            ((0.0, unsure.clip(0.0)), (-margin, 0.0), (margin, 0.0))
        ):
            scores[row, items] = np.sum(share * likelihood.exceeds(lead + shift, noise + more), 1)
    score, low, high = 100.0 * scores
    if anchor is not None:
        mean, variance = mean - mean[anchor], squares(root - root[anchor])
    columns: dict[str, Floats] = {
        "score": score,
        "score_low": np.minimum(low, score),
        "score_high": np.maximum(high, score),
        "utility": mean,
        "utility_sd": np.sqrt(variance),
    }
    name, unit = scale
    if name != "score":
        value = unit * mean + (CENTRES[name] if anchor is None else 0.0)
        margin = unit * reach * np.sqrt(variance)
        columns |= {name: value, f"{name}_low": value - margin, f"{name}_high": value + margin}
    return pd.DataFrame({name: own[wanted] for name, own in columns.items()})


def board(
    population: Population,
    likelihood: Likelihood,
    active: Flags,
    level: float,
    seed: int,
    scale: tuple[str, float],
    anchor: int | None,
) -> pd.DataFrame:
    """A row for each item, in the items' order. The others are ranked after the `active` ones."""
    table = against_field(
        population, likelihood, active, level, scale, anchor, np.arange(len(active))
    )
    order = "score" if scale[0] == "score" else "utility"
    ranks = np.empty((len(table), 3), np.int64)
    for chosen, ahead in ((active, 0), (~active, int(active.sum()))):
        if not (items := np.flatnonzero(chosen)).size:
            continue
        own = pd.DataFrame(ranking_of(population.take(items), likelihood, level, seed, order, None))
        if not ahead:  # draws of the whole field give better intervals
            scores = ["score", "score_low", "score_high"]
            table.loc[chosen, scores] = own[scores].to_numpy()
        place = (
            table.loc[chosen, order].rank(method="first", ascending=False) if ahead else own["rank"]
        )
        rank, low, high = place.to_numpy(), own["rank_low"].to_numpy(), own["rank_high"].to_numpy()
        ranks[items] = ahead + np.column_stack(
            [rank, np.minimum(low, rank), np.maximum(high, rank)]
        )
    for at, name in enumerate(("rank", "rank_low", "rank_high")):
        table.insert(3 + at, name, ranks[:, at])
    return table
