"""The table of methods, with what each can do, and the table of their posteriors.

Both name their code as text and import it on first use, so that the command line's help, and
opening a model, need not wait for any learner.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from druthers.core.posterior import Fit, Posterior
    from druthers.core.problem import Problem
    from druthers.model.backend import Remote


@dataclass(frozen=True)
class Method:
    module: str  # within druthers
    features: tuple[str, ...] = ()  # whose it can use: "item", "user"
    learns_biases: bool = False  # the first side's advantage, and the effects of covariates
    runs_on_cluster: bool = False  # `fit` takes a `Remote`
    takes_structure: bool = False  # profiles of attributes; embeddings; situations; teams
    function: str = "fit"

    @property
    def fit(self) -> Callable[..., "Fit"]:
        """A function of a `Problem`, and of the settings if there are any."""
        fit: Callable[..., Fit] = resolve_name(f"druthers.{self.module}:{self.function}")
        return fit

    @property
    def settings(self) -> type | None:
        """The module's dataclass `Settings`, if it has one."""
        return getattr(resolve_name(f"druthers.{self.module}:"), "Settings", None)

    def run(
        self, problem: "Problem", settings: Mapping[str, object], remote: "Remote | None" = None
    ) -> "Fit":
        own = () if self.settings is None else (self.settings(**settings),)
        return self.fit(problem, *own) if remote is None else self.fit(problem, *own, remote=remote)


METHODS: Mapping[str, Method] = {
    "hierarchical": Method(
        "model.fit",
        ("item", "user"),
        learns_biases=True,
        runs_on_cluster=True,
        takes_structure=True,
    ),
    "gpvu": Method("methods.khan.gpvu", ("item",)),
    "gpvu-jaakkola": Method("methods.khan.gpvu", ("item",), function="fit_jaakkola"),
    "vu": Method("methods.khan.vu"),
    "npca": Method("methods.khan.npca"),
    "collab-gp": Method("methods.houlsby.collab_gp", ("item", "user")),
    "bonilla": Method("methods.houlsby.bonilla", ("item", "user")),
    "birlutiu": Method("methods.houlsby.birlutiu", ("item",)),
    "single-user": Method("methods.houlsby.single_user", ("item",)),
    "pooled": Method(
        "model.fit", ("item",), learns_biases=True, takes_structure=True, function="fit_pooled"
    ),
}
DEFAULT = "hierarchical"
#: The default with one taste for everyone, beside which `compare` tells whether people differ.
ONE_TASTE = "pooled"

#: By `Posterior.kind`, which a model file records.
POSTERIORS: Mapping[str, str] = {
    "personal": "druthers.ep.posterior:PersonalPosterior",
    "shared": "druthers.model.tastes.nobody:SharedPosterior",
    "profiles": "druthers.model.tastes.part_worths:ProfilePosterior",
    "bilinear": "druthers.methods.houlsby.collab_posterior:BilinearPosterior",
    "joint": "druthers.methods.houlsby.bonilla_posterior:JointPosterior",
}


def posterior_class(kind: str) -> "type[Posterior]":
    found: type[Posterior] = resolve_name(POSTERIORS[kind])
    return found
