"""NPCA, as in Khan, Ko and Seeger (2014): z ~ N(μ, Σ), with Σ free, by maximum likelihood."""

from dataclasses import dataclass

import numpy as np

from druthers.core.posterior import Fit
from druthers.core.problem import Problem
from druthers.ep import Threads
from druthers.methods.khan.e_step import centred
from druthers.methods.khan.em import Estimation, Watch, check_size
from druthers.methods.khan.m_steps import full_step


@dataclass(frozen=True)
class Settings:
    most_pairs: int | None = 400  # of each person, in each pass
    iterations: int | None = None  # of EM; by default, until the evidence settles


_DEFAULTS = Settings()


def fit(problem: Problem, settings: Settings = _DEFAULTS, watch: Watch | None = None) -> Fit:
    items = len(problem.answers.items)
    check_size("npca", items)
    with Threads(problem.threads) as threads:
        estimation = Estimation("npca", problem, threads, settings.most_pairs, watch=watch)
        return estimation.run(centred(items, 0.0, np.eye(items)), full_step, settings.iterations)
