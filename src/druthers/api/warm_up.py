"""Compiling the engine ahead of its first use."""

import warnings

import numpy as np

from druthers import ep
from druthers.analysis.evaluation.simulation import simulate
from druthers.api.design import design
from druthers.api.fit import fit
from druthers.core.errors import DruthersWarning
from druthers.core.linalg import FEW_ITEMS
from druthers.ep.choosing import choice_chances


def warm_up() -> None:
    """Compile every kernel into Numba's cache, or load it from there, for images and servers."""
    # The solver depends on a person's answers: few pairs, many pairs among few items, or sets.
    for kind, items, answers in (("pairs", 12, 3), ("pairs", 4, 12), ("best-worst", 6, 2)):
        with warnings.catch_warnings(action="ignore", category=DruthersWarning):
            made = simulate(users=20, items=items, answers=answers, kind=kind)
            model = fit(made.answers, threads=1)
            if kind == "pairs":
                model.predict(made.answers[["user", "a", "b"]])
                model.ranking("u0")
    ep.log_interval_chance(np.zeros(1), np.ones(1))
    design(list("abc"), 2, 2)
    choice_chances(np.zeros(2))
    # One person with time has the paths' kernels; and with many items, a fit has the rest.
    many = simulate(users=20, items=2 * FEW_ITEMS, answers=30).answers
    with warnings.catch_warnings(action="ignore", category=DruthersWarning):
        fit(many, threads=1, max_passes=2)
        fit(many.drop(columns="user").assign(day=many.index), time="day", threads=1, max_passes=1)
