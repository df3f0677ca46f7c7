"""Bonilla, Guo and Sanner (2010): one GP over (user, item), with the kernel k_user × k_item."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr

from druthers.core.arrays import Floats, Integers
from druthers.core.errors import InputError
from druthers.core.kernels import kernel_matrix
from druthers.core.linalg import invert, mirror
from druthers.core.posterior import Fit
from druthers.core.problem import Problem
from druthers.ep.threads import Threads
from druthers.methods.houlsby.bonilla_posterior import Joint, JointPosterior
from druthers.methods.houlsby.length_scales import LengthScale, fit_tuned
from druthers.methods.wins import Wins, checked_wins, matched_likelihood, notes_on, probit_site

#: The most people, the most items, and the most (person, item) combinations in the answers.
MOST = 3000

_PASSES, _TOLERANCE = 100, 1e-3


@dataclass(frozen=True)
class Settings:
    kernel: str = "squared-exponential"  # on items and on users
    length_scale: LengthScale = None  # on items; the median distance
    user_length_scale: LengthScale = None
    jitter: float = 1e-3  # only to keep the items' kernel invertible
    user_jitter: float = 1e-3  # more lets people with the same features differ


_DEFAULTS = Settings()


def fit(problem: Problem, settings: Settings = _DEFAULTS) -> Fit:
    answers = problem.answers
    _check_size(len(answers.users), "people")
    _check_size(len(answers.items), "items")
    wins = checked_wins("bonilla", answers)
    _check_size(len(slots_of(wins, len(answers.items))[0]), "combinations of a person and an item")
    fit_at = partial(_fit_at, wins, settings)
    return fit_tuned(fit_at, problem, settings.length_scale, settings.user_length_scale)


def _fit_at(
    wins: Wins,
    settings: Settings,
    problem: Problem,
    item_scale: float | None,
    user_scale: float | None,
) -> Fit:
    answers = problem.answers

    def covariance(points: Floats, length_scale: float | None, jitter: float) -> Floats:
        if not points.size:
            return np.eye(len(points))
        return kernel_matrix(points, settings.kernel, length_scale) + jitter * np.eye(len(points))

    with Threads(1):
        state = JointEP(
            wins,
            covariance(problem.user_features, user_scale, settings.user_jitter),
            covariance(problem.item_features, item_scale, settings.jitter),
        )
        history, settled = problem.iterate(
            state.refine, lambda _: state.change < _TOLERANCE, _PASSES
        )
        joint = state.result()
        shares = answers.weight * (np.bincount(wins.user, minlength=len(answers.users)) > 0)
        population = joint.population(shares / shares.sum())
    posterior = JointPosterior(population, matched_likelihood(answers, population, False), joint)
    return Fit(posterior, history[-1], settled, len(history), notes_on("bonilla", answers))


def _check_size(size: int, what: str) -> None:
    if size > MOST:
        raise InputError(
            f"The method bonilla is cubic, so it takes at most {MOST:,} {what}, and there are "
            f"{size:,}. Use the method hierarchical or collab-gp, which are linear in people."
        )


def slots_of(wins: Wins, items: int) -> tuple[Integers, Integers]:
    """Each slot as `user * items + item`, and (2, wins): the slots of winners and of losers."""
    keys = wins.user.astype(np.int64) * items + [wins.winner, wins.loser]
    slots, ends = np.unique(keys, return_inverse=True)
    return slots.astype(np.int64), ends.reshape(2, -1)


class JointEP:
    """Damped parallel EP. A pass inverts one slots × slots matrix."""

    def __init__(self, wins: Wins, user_kernel: Floats, item_kernel: Floats) -> None:
        slots, self._ends = slots_of(wins, len(item_kernel))
        user, item = np.divmod(slots, len(item_kernel))
        self._points = user_kernel, item_kernel, user, item
        kernel = user_kernel[np.ix_(user, user)] * item_kernel[np.ix_(item, item)]
        self._prior_precision, self._prior_log_determinant = invert(kernel)
        nodes = sparse.eye_array(len(slots), format="csr")
        self._rows, self._count = nodes[self._ends[0]] - nodes[self._ends[1]], wins.count
        self._site = self._next_site = np.zeros((2, len(wins.user)))
        self._damping, self._step = 0.8, np.zeros(len(wins.user))
        self._lead = np.full(len(wins.user), np.inf)
        #: How far the last pass moved any answer's lead, in posterior deviations.
        self.change = np.inf

    def _information(self) -> sparse.coo_array:
        weighted = sparse.diags_array(self._count * self._site[0]) @ self._rows
        return sparse.coo_array(self._rows.T @ weighted)

    def refine(self) -> float:
        """Find the posterior under the sites, and then better sites. Returns the log evidence."""
        precision, shift = self._site = self._next_site
        system, information = self._prior_precision.copy("F"), self._information()
        system[information.coords] += information.data
        self._lower, log_determinant = invert(system)
        self._pull = (self._count * shift) @ self._rows
        diagonal = self._lower.diagonal()
        self._mean = self._lower @ self._pull + self._pull @ self._lower - diagonal * self._pull
        low, high = np.sort(self._ends, axis=0)
        lead = self._rows @ self._mean
        variance = diagonal[low] + diagonal[high] - 2.0 * self._lower[high, low]

        others = 1.0 - precision * variance
        cavity_mean, cavity_variance = (lead - variance * shift) / others, variance / others
        step = probit_site(cavity_mean, cavity_variance) - self._site
        if step[0] @ self._step < -0.5 * self._step @ self._step:  # redundant sites overshoot
            self._damping *= 0.7
        self._next_site, self._step = self._site + self._damping * step, step[0]
        self.change = np.max(np.abs(lead - self._lead) / np.sqrt(variance)) / self._damping
        self._lead = lead

        log_site = 0.5 * (np.log(others) + lead**2 / variance - cavity_mean**2 / cavity_variance)
        log_tilted = log_ndtr(cavity_mean / np.sqrt(1.0 + cavity_variance))
        log_mass = 0.5 * (self._pull @ self._mean - log_determinant - self._prior_log_determinant)
        return float(log_mass + self._count @ (log_tilted - log_site))

    def result(self) -> Joint:
        information = self._information().tocsr()
        explained = information @ (information @ mirror(self._lower)).T
        return Joint(
            *self._points, self._pull - information @ self._mean, information.toarray() - explained
        )
