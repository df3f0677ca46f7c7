"""Answers as plain wins, which is all that the published methods learn from."""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri

from druthers.core.answers import Answers
from druthers.core.arrays import Floats, Integers, owners
from druthers.core.errors import InputError
from druthers.core.likelihoods import Likelihood, are_wins
from druthers.core.posterior import Population
from druthers.ep.constraints import constraints_of


@dataclass(frozen=True)
class Wins:
    user: Integers
    winner: Integers
    loser: Integers
    count: Floats  # repeats, which share one site


def probit_site(cavity_mean: Floats, cavity_variance: Floats) -> Floats:
    """(2, sites): the precision and shift with which a Gaussian site matches Φ(t)'s moments."""
    deviation = np.sqrt(1.0 + cavity_variance)
    lead = cavity_mean / deviation
    hazard = np.exp(-0.5 * (lead**2 + np.log(2.0 * np.pi)) - log_ndtr(lead))
    curvature = hazard * (lead + hazard) / deviation**2
    site = np.array([curvature, hazard / deviation + cavity_mean * curvature])
    return np.asarray(site / (1.0 - curvature * cavity_variance))


def require_a_win(method: str, answers: Answers) -> None:
    if not (len(answers.sets) or answers.pairs.outcome.any()):
        raise InputError(
            f"Every answer is a tie, and the method {method} leaves ties out. "
            "Use the method hierarchical."
        )


def checked_wins(method: str, answers: Answers) -> Wins:
    """The pairs that are not ties, sorted by user."""
    if len(answers.sets):
        raise InputError(
            f"The method {method} takes only questions on two items. Use the method hierarchical."
        )
    require_a_win(method, answers)
    rows = constraints_of(answers).rows
    won = are_wins(rows.level)
    user = owners(rows.row_start)[won]
    slots = np.array([rows.first[won], rows.second[won]], np.int64) + rows.slot_start[user]
    winner, loser = rows.slot_item[slots]
    return Wins(user, winner, loser, rows.count[won].astype(np.float64))


def matched_likelihood(answers: Answers, population: Population, logistic: bool) -> Likelihood:
    """Thresholds at which ties and grades are predicted about as often as they were given."""
    pairs = answers.pairs.take(answers.pairs.offers_tie)
    if not len(pairs):
        return Likelihood(logistic)
    grades = np.bincount(np.abs(pairs.outcome), pairs.count, 2) + 0.5
    lead = population.mean[pairs.a] - population.mean[pairs.b]
    spread = lead**2 + population.personal_variance(pairs.a, pairs.b)
    noise = np.pi**2 / 3 if logistic else 1.0
    deviation = np.sqrt(noise + np.average(spread, weights=pairs.count))
    return Likelihood(logistic, deviation * ndtri(0.5 + grades.cumsum()[:-1] / grades.sum() / 2))


def notes_on(method: str, answers: Answers) -> tuple[str, ...]:
    pairs, method = answers.pairs, f"The method {method}"
    ties = pairs.count[pairs.outcome == 0].sum()
    notes = {
        f"{method} leaves ties out of the ranking ({ties:,} here).": ties > 0,
        f"{method} counts every grade of win alike.": (
            pairs.offers_tie & (abs(pairs.outcome) > 1)
        ).any(),
        f"{method} takes chances for wins, and so overstates gaps.": pairs.are_chances().any(),
        f"{method} ignores side bias and covariates.": pairs.covariates.size > 0,
    }
    return tuple(note for note, applies in notes.items() if applies)
