"""Terms: what else moves an item's utility for everyone, besides its steady one.

A term is a block of effects with a Gaussian prior. Any subclass of `Term` in a module of this
package is found, fitted, predicted, updated, saved and run on Dask; see docs/contributing.md.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from druthers.model.terms.census import Census
from druthers.model.terms.term import Term

__all__ = ["Census", "Term", "kinds", "terms_for"]


@cache
def kinds() -> dict[str, type[Term]]:
    """Each kind of term by its class's name, which a model file records."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return dict(sorted((kind.__name__, kind) for kind in Term.__subclasses__()))


def terms_for(census: Census) -> tuple[Term, ...]:
    """Those that are only noise come last."""
    terms = (term for kind in kinds().values() for term in kind.found(census))
    return tuple(sorted(terms, key=lambda term: term.is_noise))
