"""What a term is, and what it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from scipy import sparse

from druthers.core.arrays import NO_MATRIX, NOTHING, Floats, Integers, owners, starts
from druthers.model.priors import Independent, Prior

if TYPE_CHECKING:
    from druthers.model.terms.census import Census


class Members(NamedTuple):
    """An entry for each item in each alternative; or for each coefficient, in a conjoint study."""

    item: Integers
    situation: Floats  # (entries, circumstances)
    leads: Floats  # (entries, covariates): its share of its line's, as in `Pairs.leads`


class Learned(NamedTuple):
    """A term's posterior. Scales are logarithms."""

    scales: Floats
    scale_deviations: Floats
    table: Floats  # (effects, 1 + k): the mean, then a root of the covariance
    grain: Floats = NOTHING  # (items,) to which that root was rounded, if it was `coarsened`


class Later(NamedTuple):
    """A term with more effects. Each is a sum of its old ones, plus something new."""

    term: "Term"
    places: Integers = np.empty(0, np.int64)  # ascending: the old effect before which each goes
    root: Floats = NO_MATRIX  # (effects, effects) of the covariance of what is new
    sources: Integers = np.empty((1, 0), np.int64)  # (effects, some) old ones, with these weights
    weights: Floats = np.empty((1, 0))


#: A row of `Standings.scales`, less its column: the kind, the level, an estimate and its deviation.
Finding = tuple[str, int, float, float]


def members_of(lines: sparse.csr_array, situation: Floats, leads: Floats) -> Members:
    """Of (lines, items), given the situation and the leads of each line."""
    line = owners(lines.indptr)
    share = lines.data / np.bincount(line, lines.data**2)[line] if leads.size else lines.data
    return Members(lines.indices, situation[line], leads[line] * share[:, None])


@dataclass(frozen=True, eq=False)
class Term(ABC):
    """Its fields are saved with the model, so they must be numbers or arrays."""

    column: int  # the circumstance that it reads, or -1

    #: Whether a context's sharpness multiplies it, as it does the steady utilities.
    is_consensus: ClassVar[bool] = False
    #: Whether its effects are that sharpness.
    is_sharpness: ClassVar[bool] = False
    #: Whether it is a share of the noise that some answers have in common. No board shows it.
    is_noise: ClassVar[bool] = False

    #: For each scale, or for all.
    are_variances: ClassVar[bool | list[bool]] = True

    @classmethod
    @abstractmethod
    def found(cls, census: "Census") -> Iterator[Self]:
        """Those that these answers call for. One that could explain nothing is left out."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def typical(self) -> Floats:
        """The centres of the priors on its log scales, of which the first is a variance."""

    @abstractmethod
    def design(self, members: Members) -> sparse.csr_array:
        """(entries, effects): what each effect adds to each entry."""

    @property
    def name(self) -> str:
        return f"{type(self).__name__}{self.column}"

    @property
    def items(self) -> Integers | None:
        """(effects,) whose each is, if it is one item's and can stand in for its steady utility."""
        return None

    @property
    def groups(self) -> Integers | None:
        """(effects,) if each group has a variance of its own. Their scales follow the others."""
        return None

    @property
    def first_effects(self) -> Floats:
        """Where the climb begins."""
        return np.zeros(self.size)

    def prior(self, scales: Floats) -> Prior:
        return Independent(np.full(self.size, np.exp(scales[0])))

    def forecast(self, members: Members, scales: Floats) -> tuple[sparse.csr_array, Floats]:
        """`design` for any items and situations, and the variance of effects that it lacks."""
        return self.design(members), np.zeros(len(members.item))

    def including(self, items: Integers, situation: Floats, scales: Floats) -> Later | None:
        """For an update about these items, which ascend; None if it already has all it needs."""
        return None

    def noise_share(self, undetermined: float) -> float:
        """How much of its variance counts as noise, if the answers leave this share of it open.

        Utility is in units of that noise, so a term that explains nothing cannot stretch it.
        """
        return 0.0

    def added_noise(self, members: Members, scales: Floats) -> Floats | float:
        """Variance that a single answer has, and a board does not."""
        return 0.0

    def coarsened(self, learned: Learned, measured: Floats) -> Learned:
        """Nearly the same, but small once `packed`. It may overwrite the table.

        `measured` is the precision with which answers give each item's level.
        """
        return learned

    def packed(self, learned: Learned) -> dict[str, np.ndarray]:
        """For the model file."""
        return learned._asdict()

    def unpacked(self, arrays: dict[str, np.ndarray]) -> Learned:
        return Learned(**arrays)

    def findings(self, learned: Learned) -> Iterator[Finding]:
        return iter(())


def indicators(places: Integers, size: int, values: Floats | float = 1.0) -> sparse.csr_array:
    """A design with one effect for each entry, or none where its place is negative."""
    values = np.broadcast_to(values, places.shape)
    kept = (places >= 0) & (values != 0.0)
    return _design(values[kept], places[kept], kept.astype(np.int8), size)


def dense_design(values: Floats) -> sparse.csr_array:
    """Of (entries, effects), several times sooner than SciPy's own way if they are few."""
    kept = values != 0.0
    return _design(values[kept], kept.nonzero()[1], kept.sum(axis=1), values.shape[1])


def _design(values: Floats, effects: Integers, sizes: Integers, size: int) -> sparse.csr_array:
    index = np.int32 if max(size, len(sizes), len(values)) < 2**31 else np.int64  # half the memory
    parts = values, effects.astype(index), starts(sizes).astype(index)
    return sparse.csr_array(parts, (len(sizes), size))


def deviation_of(kind: str, learned: Learned, at: int = 0) -> Finding:
    """From a log variance: the deviation, with the deviation of its logarithm."""
    return kind, -1, np.exp(0.5 * learned.scales[at]), 0.5 * learned.scale_deviations[at]


def effects_of(kind: str, table: Floats) -> Iterator[Finding]:
    for level, line in enumerate(table):
        yield kind, level, line[0], float(np.linalg.norm(line[1:]))
