"""A fit's beliefs about more items, from their embeddings and any other features."""

from dataclasses import replace

import numpy as np

from druthers.core.anchoring import ANCHOR, AnchoredPosterior, with_anchor
from druthers.core.answers import Answers
from druthers.core.arrays import Floats
from druthers.core.content import NewItems, WithNewItems
from druthers.core.posterior import ContentShares, Posterior
from druthers.model.basis.kernel import KernelBasis, inducing_points
from druthers.model.constants import DEFAULTS
from druthers.model.field import Field
from druthers.model.posterior import Situated


def extended(
    posterior: Posterior, shares: ContentShares, answers: Answers, features: Floats, vectors: Floats
) -> Posterior:
    """The `answers`, `features` and `vectors` have the fit's items, and then the new ones."""
    if posterior.anchored is not None:  # the fit had the anchor first, as an item with no content
        features = np.insert(features, ANCHOR, 0.0, axis=0)
        vectors = np.insert(vectors, ANCHOR, np.nan, axis=0)
        joint = extended(posterior.anchored, shares, with_anchor(answers), features, vectors)
        return AnchoredPosterior(joint)
    known = features[: posterior.items]
    if features.size:
        inducing = inducing_points(known, DEFAULTS.inducing_items)
        features = KernelBasis(known, inducing, np.zeros(known.shape[1])).at(features)
    new = NewItems(shares, posterior.items, vectors, features)
    steady = WithNewItems(posterior.steady, new)
    if not isinstance(field := posterior.standings, Field):
        return steady
    ends = np.pad(field.ends, ((0, 0), (0, len(vectors) - len(known))), constant_values=np.nan)
    wider = replace(
        field,
        steady=new.of_mean.extended(field.steady),
        counted=new.of_mean.extended(field.counted),
        ends=ends if field.ends.size else field.ends,
    )
    return Situated.overall(steady, wider, answers)
