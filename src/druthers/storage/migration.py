"""Posteriors that earlier releases kept in another form: with situations or a whole embedding.

They had blocks of effects by name, in units of a stranger's noise, and each person as a departure
from them. A file may have no answers to refit, so they are converted exactly.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Floats
from druthers.core.likelihoods import Likelihood
from druthers.core.posterior import Arrays, Population, Posterior, under, unflatten
from druthers.core.situations import columns_of
from druthers.ep import Shard
from druthers.ep.constraints import rows_of_pairs
from druthers.ep.posterior import PersonalPosterior
from druthers.model.field import Field, Fitted, Met
from druthers.model.posterior import Situated
from druthers.model.tastes.nobody import SharedPosterior
from druthers.model.terms.census import Cells, level_of
from druthers.model.terms.clusters import ByCluster
from druthers.model.terms.contexts import ByContext, Sharpness, SlopeByContext
from druthers.model.terms.term import Learned, Term
from druthers.model.terms.time import Newcomers, Paths

KIND = "situated"


def migrated(arrays: Arrays, answers: Answers) -> Posterior:
    old, likelihood = under("field", arrays), unflatten(Likelihood, "likelihood", arrays)
    unit = float(old["unit"])
    steady = unit * old["tables.steady"].astype(np.float64)
    effects = unit * old.get("tables.effects", steady[:0]) / old["lead_size"][:, None]
    likelihood = replace(likelihood, effect_root=effects[:, 1:])
    met = {}
    for column in columns_of(answers.circumstances, "context"):
        keys, counts = old[f"keys.context{column}"], old[f"counts.context{column}"]
        levels = len(answers.circumstances[column].levels)
        questions = np.asarray(0.5 * np.bincount(level_of(keys), counts, levels))
        met[column] = Met(keys, counts, questions)
    field = Field(
        tuple(_terms(old, answers, met)),
        met,
        steady,
        steady[:, :1],
        unit**2 * float(np.exp(old["log_scales.steady"]).sum()),
        np.array([old["first"], old["last"]]),
        effects,
    )
    people: Posterior = SharedPosterior(Population.of_one_kind(steady[:, 0]), likelihood)
    if departures := under("departures", arrays):
        leads = arrays.get("kept.leads", np.empty(0))
        people = _people(departures, answers, leads, steady[:, 0], likelihood)
    return Situated.overall(people, field, answers)


def _terms(old: Arrays, answers: Answers, met: dict[int, Met]) -> Iterator[Fitted]:
    unit, circumstances = float(old["unit"]), answers.circumstances

    def fitted(term: Term, names: list[str], factor: float = unit) -> Fitted:
        scales = [np.array(old[f"log_scales.{name}"]) for name in names]
        for own in scales:
            own[0] += 2.0 * np.log(factor)
        scales.append(old.get(f"log_scales.{names[0]}.stray", np.empty(0)))
        deviations = np.concatenate([old[f"scale_deviations.{name}"] for name in names])
        # A path's effects are now the sum of its drift and its form, and then the drift.
        tables = [factor * old[f"tables.{name}"] for name in names]
        table = np.stack([sum(tables), *tables[:-1]], axis=1).reshape(term.size, -1)
        as_noise = float(np.exp(scales[0][0])) * term.is_noise
        return Fitted(term, Learned(np.concatenate(scales), deviations, table), as_noise)

    for column, own in met.items():
        shares = Cells(own.keys, own.counts).shares(len(own.questions))
        yield fitted(ByContext(column, own.keys, shares), [f"context{column}"])
        none = np.zeros_like(shares)  # the overall board had a sharpness of exactly 1
        yield fitted(Sharpness(column, none, none), [f"sharpness{column}"], 1.0)
        if f"tables.side{column}" in old:
            yield fitted(
                SlopeByContext(column, shares, np.array([-1]), np.ones(1)), [f"side{column}"]
            )
    for column in columns_of(circumstances, "time") if "tables.drift" in old else ():
        paths = Paths(
            column,
            old["keys.drift"],
            old["knots"],
            np.array([old["era"][0], np.nanmax(old["last"])]),
        )
        yield fitted(paths, ["drift", "form"])
        yield fitted(
            Newcomers(column, old["first"], old["era"], np.nanmax(old["last"])), ["newcomer"]
        )
    for column in columns_of(circumstances, "cluster") if "tables.cluster" in old else ():
        yield fitted(ByCluster(column, old["keys.cluster"]), ["cluster"])


def _people(
    arrays: Arrays, answers: Answers, leads: Floats, mean: Floats, likelihood: Likelihood
) -> PersonalPosterior:
    """Each answer's lead was its one covariate, by which the sites were ordered and merged."""
    pairs = answers.pairs
    pairs = replace(
        pairs,
        sided=np.zeros_like(pairs.sided),
        covariates=leads[:, None].astype(np.float64),
        situation=pairs.situation[:, :0],
    )
    before = replace(answers, pairs=pairs, covariate_names=("lead",), circumstances=())
    old = PersonalPosterior.from_arrays(arrays, before)
    people = replace(old.people, mean=mean) if len(answers.users) else None
    shard = partial(_shard, old, before, answers, mean)
    return PersonalPosterior(replace(old.population, mean=mean), likelihood, shard, people)


def _shard(old: PersonalPosterior, before: Answers, answers: Answers, mean: Floats) -> Shard:
    """Sites multiply, so those of a merged row are their average. They now hold the mean too."""
    shard, pairs, sites = Shard.of(answers), answers.pairs, old.shard.sites
    (was, _), (now, sign) = rows_of_pairs(before), rows_of_pairs(answers)
    precision = sites.precision[was]
    shift = sites.shift[was] + precision * sign * (mean[pairs.a] - mean[pairs.b])
    for new, own in zip(shard.sites, (precision, shift), strict=False):
        new[:] = np.bincount(now, pairs.count * own, len(new)) / shard.rows.count
    return shard
