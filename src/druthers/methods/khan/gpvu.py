"""GPVU (Khan, Ko and Seeger 2014): z ~ N(μ, VV' + σ²(K + εI)), by maximum likelihood."""

from dataclasses import dataclass

from druthers.core.errors import InputError
from druthers.core.posterior import Fit
from druthers.core.problem import Problem
from druthers.ep import Threads
from druthers.methods.khan.e_step import centred
from druthers.methods.khan.em import Estimation, Watch, item_kernel
from druthers.methods.khan.m_steps import FactorStep


@dataclass(frozen=True)
class Settings:
    factors: int = 30  # fewer than the items are used
    kernel: str = "squared-exponential"
    length_scale: float | None = None  # the median distance; the paper searches a grid
    jitter: float = 0.1  # ε; the paper has 0.1 on Sushi and 1 on MovieLens
    most_pairs: int | None = 400  # of each person, in each pass
    iterations: int | None = None  # of EM; by default, until the evidence settles


_DEFAULTS = Settings()


def fit(problem: Problem, settings: Settings = _DEFAULTS, watch: Watch | None = None) -> Fit:
    """With the probit likelihood, by EP."""
    return _fit("gpvu", False, problem, settings, watch)


def fit_jaakkola(
    problem: Problem, settings: Settings = _DEFAULTS, watch: Watch | None = None
) -> Fit:
    """With the logistic likelihood, by Jaakkola's bound."""
    return _fit("gpvu-jaakkola", True, problem, settings, watch)


def _fit(
    method: str, logistic: bool, problem: Problem, settings: Settings, watch: Watch | None
) -> Fit:
    if settings.factors < 1:
        raise InputError(f"The number of factors must be at least 1, not {settings.factors}.")
    with Threads(problem.threads) as threads:
        kernel, jitter = item_kernel(
            method, problem, settings.kernel, settings.length_scale, settings.jitter
        )
        estimation = Estimation(method, problem, threads, settings.most_pairs, logistic, watch)
        start = centred(len(problem.answers.items), jitter, kernel)
        return estimation.run(
            start, FactorStep(kernel, jitter, settings.factors), settings.iterations
        )
