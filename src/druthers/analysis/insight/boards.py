"""Items measured against a field of the active ones, on a scale that all boards share."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from druthers.analysis.insight.persons import own_posteriors
from druthers.analysis.insight.ranking import Columns, own_draws_for, own_ranking, ranking_of
from druthers.analysis.insight.scales import CENTRES, deviations_for
from druthers.analysis.insight.scores import merge_kinds, opponents_of
from druthers.core.arrays import Flags, Floats, Integers
from druthers.core.likelihoods import Likelihood
from druthers.core.linalg import squares
from druthers.core.posterior import Population, Posterior

_AT_ONCE = 200  # items
_SCORES, _RANKS = ("score", "score_low", "score_high"), ("rank", "rank_low", "rank_high")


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
    scores = _scores(population, likelihood, active, level, wanted)
    columns = utility_columns(population.mean, population.mean_root, active, level, scale, anchor)
    found = dict(zip(_SCORES, scores, strict=True))
    return pd.DataFrame(found | {name: own[wanted] for name, own in columns.items()})


def _centred(mean: Floats, root: Floats, active: Flags) -> tuple[Floats, Floats]:
    return (
        mean - mean[..., active].mean(axis=-1, keepdims=True),
        root - root[..., active, :].mean(axis=-2, keepdims=True),
    )


def _scores(
    population: Population, likelihood: Likelihood, active: Flags, level: float, wanted: Integers
) -> Floats:
    """(3, wanted), as in `_SCORES`."""
    reach, field = deviations_for(level), np.flatnonzero(active)
    mean, root = _centred(population.mean, population.mean_root, active)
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
        moments = (lead, noise + unsure.clip(0.0)), (lead - margin, noise), (lead + margin, noise)
        scores[:, items] = [np.sum(share * likelihood.exceeds(*own), 1) for own in moments]
    score, low, high = 100.0 * scores[:, wanted]
    return np.array([score, np.minimum(low, score), np.maximum(high, score)])


def utility_columns(
    mean: Floats,
    root: Floats,
    active: Flags,
    level: float,
    scale: tuple[str, Floats | float],
    anchor: int | None,
) -> Columns:
    """The arrays may have people on a first axis."""
    zero = active if anchor is None else np.arange(len(active)) == anchor
    (mean, root), (name, unit) = _centred(mean, root, zero), scale
    columns = {"utility": mean, "utility_sd": (deviation := np.sqrt(squares(root)))}
    if name != "score":
        value = unit * mean + (CENTRES[name] if anchor is None else 0.0)
        margin = unit * deviations_for(level) * deviation
        columns |= {name: value, f"{name}_low": value - margin, f"{name}_high": value + margin}
    return columns


def board(
    posterior: Posterior,
    active: Flags,
    level: float,
    seed: int,
    scale: tuple[str, float],
    anchor: int | None,
) -> Columns:
    """The population's, in the items' order. The others are ranked after the `active` ones."""
    population, likelihood = posterior.population, posterior.likelihood
    order = "score" if scale[0] == "score" else "utility"
    utilities = utility_columns(population.mean, population.mean_root, active, level, scale, anchor)
    parts = [
        ranking_of(population.take(items), likelihood, level, seed, order, None)
        for items in _parts(active)
    ]
    idle = (
        None
        if active.all()
        else _scores(population, likelihood, active, level, np.flatnonzero(~active))
    )
    return _joined(active, parts, idle, order) | utilities


def own_boards(
    posterior: Posterior,
    users: Integers,
    active: Flags,
    level: float,
    seed: int,
    scale: tuple[str, Floats],
    anchor: int | None,
) -> Iterator[Columns]:
    """As `board`, for runs of the ascending `users`, who each have a unit of the scale."""
    (name, units), likelihood, done = scale, posterior.likelihood, 0
    order = "score" if name == "score" else "utility"
    for mean, root in own_posteriors(posterior, users, own_draws_for(len(active), level)):
        unit, done, idle = units[done : done + len(mean), None], done + len(mean), None
        parts = [
            own_ranking(mean[:, items], root[:, items], likelihood, level, seed, order, None)
            for items in _parts(active)
        ]
        if not active.all():
            people, wanted = map(Population.of_one_kind, mean, root), np.flatnonzero(~active)
            idle = np.stack([_scores(own, likelihood, active, level, wanted) for own in people], 1)
        yield _joined(active, parts, idle, order) | utility_columns(
            mean, root, active, level, (name, unit), anchor
        )


def _parts(active: Flags) -> list[Integers]:
    return [np.flatnonzero(chosen) for chosen in (active, ~active) if chosen.any()]


def _joined(active: Flags, parts: list[Columns], idle: Floats | None, order: str) -> Columns:
    """From the rankings of the `_parts`, and the scores of the idle items against the field."""
    if idle is None:
        return {name: parts[0][name] for name in (*_SCORES, *_RANKS)}
    field, rest = parts
    rest |= dict(zip(_SCORES, idle, strict=True))
    rank = np.argsort(np.argsort(-rest[order], kind="stable")) + 1
    ranks = rank, np.minimum(rest["rank_low"], rank), np.maximum(rest["rank_high"], rank)
    rest |= {name: own + active.sum() for name, own in zip(_RANKS, ranks, strict=True)}
    places = np.argsort(np.concatenate(_parts(active)))
    return {
        name: np.concatenate([field[name], rest[name]], axis=-1)[..., places]
        for name in (*_SCORES, *_RANKS)
    }
