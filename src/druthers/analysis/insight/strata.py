"""People's features in words: the strata that one makes, and what sets some people apart."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from druthers.core.arrays import Floats, Integers
from druthers.core.features import EQUALS, Features

MOST_NUMBERS = 8  # a number with more values than this is cut into quarters
_MOST_MARKS = 3
_FALSE_MARKS = 0.01  # the chance that a set of people gets any mark by luck


def feature_columns(features: Features) -> list[str]:
    return list(dict.fromkeys(name.partition(EQUALS)[0] for name in features.names))


def _values(features: Features, users: pd.Index) -> Floats:
    return pd.DataFrame(features.values, features.labels).reindex(users).to_numpy(np.float64)


def strata(features: Features, column: str, users: pd.Index) -> tuple[list[str], Integers]:
    """The names of the column's groups, and each user's group; -1 where it is not known."""
    own = [at for at, name in enumerate(features.names) if name.partition(EQUALS)[0] == column]
    values = _values(features, users)[:, own]
    if EQUALS in features.names[own[0]]:
        names = [features.names[at].partition(EQUALS)[2] for at in own]
        known, code = (values == 1.0).any(axis=1), (values == 1.0).argmax(axis=1)
        used, codes = np.unique(code[known], return_inverse=True)
        names = [names[at] for at in used]
    else:
        known = ~np.isnan(values[:, 0])
        numbers = code = values[known, 0]
        if len(np.unique(numbers)) > MOST_NUMBERS:
            code = np.searchsorted(np.quantile(numbers, [0.25, 0.5, 0.75]), numbers)
        codes = np.unique(code, return_inverse=True)[1]
        ends = pd.Series(numbers).groupby(codes).agg(["min", "max"]).to_numpy()
        names = [" to ".join(f"{end:.10g}" for end in np.unique(both)) for both in ends]
    group = np.full(len(users), -1)
    group[known] = codes
    return names, group


def marks(features: Features, users: pd.Index, membership: Floats, weight: Floats) -> list[str]:
    """For each column of `membership`, the features in which its people clearly stand out."""
    values = _values(features, users)
    known = weight[:, None] * ~np.isnan(values)
    values, total = np.nan_to_num(values), known.sum(axis=0) + 1e-300
    overall = (known * values).sum(axis=0) / total
    gap = known * (values - overall)
    clear = ndtri(1.0 - _FALSE_MARKS / (2 * max(len(features.names), 1)))

    def describe(belongs: Floats) -> str:
        terms = gap * (belongs[:, None] - belongs @ known / total)
        z = terms.sum(axis=0) / np.sqrt(np.square(terms).sum(axis=0) + 1e-18)
        own = overall + belongs @ gap / (belongs @ known + 1e-300)
        phrases = []
        for at in np.argsort(-np.abs(z))[: np.count_nonzero(np.abs(z) > clear)]:
            column, is_category, value = features.names[at].partition(EQUALS)
            if not is_category:
                way = "higher" if z[at] > 0.0 else "lower"
                phrases.append(f"{way} {column} ({own[at]:.3g}; overall {overall[at]:.3g})")
            elif z[at] > 0.0:
                phrases.append(f"{column} is {value} ({own[at]:.0%}; overall {overall[at]:.0%})")
        return ", ".join(phrases[:_MOST_MARKS])

    return [describe(belongs) for belongs in membership.T]
