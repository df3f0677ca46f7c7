"""Expectation propagation on everything at once, with every matrix formed.

People, sets, teams and situations are all one Gaussian process on the alternatives that were shown.
"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import norm


@dataclass
class Alternatives:
    members: np.ndarray  # (alternatives, items) of ones
    user: np.ndarray  # -1 for the population's mean
    context: np.ndarray
    cluster: np.ndarray
    time: np.ndarray


def covariance(left, right, scales):
    """Without noise. `scales["tastes"]` is (items, items), and each other scale a number."""

    def same(name):
        one, other = getattr(left, name), getattr(right, name)
        return np.equal.outer(one, other) & (one >= 0)[:, None]

    apart = np.abs(np.subtract.outer(left.time, right.time))
    of_one_item = scales["steady"] + scales["context"] * same("context")
    of_one_item += scales["cluster"] * same("cluster")
    for path in ("drift", "form"):
        of_one_item += scales[path] * np.exp(-apart / scales[f"{path} time"])
    tastes = left.members @ scales["tastes"] @ right.members.T * same("user")
    return left.members @ right.members.T * of_one_item + tastes


def fit(shown, better, worse, scales):
    """Each of the alternatives `better` performed above the one in `worse`.

    Returns the log evidence, and a function from other alternatives to their mean and covariance.
    """
    noise = 0.5 - scales["as noise"] * shown.members.sum(axis=1)
    rows = np.eye(len(noise))[better] - np.eye(len(noise))[worse]
    prior = rows @ (covariance(shown, shown, scales) + np.diag(noise)) @ rows.T
    precision, shift = np.full(len(prior), 0.1), np.zeros(len(prior))
    for _ in range(30):
        inverse = np.linalg.inv(prior + np.diag(1.0 / precision))
        measured = shift / precision
        pull = inverse @ measured
        variance = 1.0 / inverse.diagonal() - 1.0 / precision  # of each cavity
        mean = measured - pull / inverse.diagonal()
        evidence = norm.logcdf(mean / np.sqrt(variance)).sum()
        evidence -= norm.logpdf(measured, mean, np.sqrt(variance + 1.0 / precision)).sum()
        evidence += 0.5 * (np.linalg.slogdet(inverse / (2.0 * np.pi))[1] - measured @ pull)

        lead = mean / np.sqrt(variance)
        ratio = np.exp(norm.logpdf(lead) - norm.logcdf(lead))
        tilted_mean = mean + ratio * np.sqrt(variance)
        tilted_variance = variance * (1.0 - ratio * (ratio + lead))
        precision += 0.6 * (1.0 / tilted_variance - 1.0 / variance + 1e-9 - precision)
        shift += 0.6 * (tilted_mean / tilted_variance - mean / variance - shift)

    def posterior(others):
        cross = covariance(others, shown, scales) @ rows.T
        return cross @ pull, covariance(others, others, scales) - cross @ inverse @ cross.T

    return evidence, posterior
