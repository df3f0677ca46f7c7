"""The posterior of methods that run EP for each person: their prior, and their sites."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from druthers.core.answers import Answers
from druthers.core.arrays import Flags, Floats, Integers, owners
from druthers.core.errors import ModelFileError
from druthers.core.likelihoods import CLARITY, ORDINARY, STRAY, Likelihood, pair_levels
from druthers.core.linalg import DRAWS, FEW_ITEMS, conjugate_gradients, squares, symmetric_root
from druthers.core.posterior import (
    NEW_PERSON,
    Arrays,
    Population,
    flatten,
    under,
    unflatten,
)
from druthers.core.progress import steps
from druthers.core.teams import as_alternatives
from druthers.ep import fold_in
from druthers.ep.compact import Compact
from druthers.ep.compiled.layout import THRESHOLD, Sites, Summary, pad
from druthers.ep.following import Following, Pull
from druthers.ep.shards import Shard
from druthers.ep.solve import PLAIN, READ_ONLY, Prior, Setting, padded, solve
from druthers.ep.styles import solve_with_styles
from druthers.ep.threads import ONE_THREAD, Threads

# A person with more items than this never has their whole G formed.
_LARGEST_BLOCK = 3000
#: The arrays of `People` that have a line for each person.
PERSONAL = ("factor_mean", "exposure", "style")
#: From a shard to what situations add to its answers. If slots are not items, it is also given
#: their makeup, and how far the mean that people's prior has lies below the overall one.
Surroundings = Callable[[Shard, Floats | None, Floats | None], Setting]


@dataclass(frozen=True, kw_only=True)
class People(Prior):
    """The prior under which each person's sites were fitted, if it is not the population's.

    `factor_mean` is (users, rank), and `style` is (users, 4) unless all are ordinary.
    """

    #: The variance that a person inherits from uncertain shared parameters: doubt @ exposure[user].
    doubt: Floats  # (items, k)
    exposure: Floats  # (users, k)

    @classmethod
    def from_population(cls, population: Population, users: int) -> Self:
        items, rank = population.loadings.shape
        prior = population.mean, population.loadings, population.residual, population.dense
        doubt, exposure = np.empty((items, 0)), np.empty((users, 0))
        return cls(*prior, np.zeros((users, rank)), doubt=doubt, exposure=exposure)

    def styles(self, users: Integers) -> Floats:
        return self.style[users] if self.style.size else np.tile(ORDINARY, (len(users), 1))

    def of(self, users: Integers) -> Self:
        """The prior of their shard."""
        return self.of_people(self.factor_mean[users], self.styles(users))

    def including(self, users: int, population: Population) -> Self:
        """With new people, and the items that `population` is about to gain."""
        items, doubt, exposure = len(population.mean), self.doubt, self.exposure
        if (items, users) == (len(doubt), len(exposure)):
            return self
        if items > len(doubt) and doubt.size:  # the first column is the mean's
            unknown = np.eye(doubt.shape[1])[0] * fold_in.unknown_mean_variance(population)
            doubt = fold_in.grown(doubt, items, unknown)
        if users > len(exposure):
            exposure = fold_in.grown(exposure, users, exposure.mean(axis=0))
        return replace(
            fold_in.with_average_items(self, items),
            factor_mean=fold_in.grown(self.factor_mean, users),
            style=fold_in.grown(self.styles(np.arange(len(self.exposure))), users, ORDINARY),
            doubt=fold_in.grown(doubt, items),
            exposure=exposure,
        )


class PersonalPosterior(Following):
    kind = "personal"

    def __init__(
        self,
        population: Population,
        likelihood: Likelihood,
        shard: Shard | Callable[[], Shard],
        people: People | None = None,
        learned: Arrays | None = None,
    ) -> None:
        """`learned` holds the method's own parameters, for a later fit to start from.

        A `shard` that is a function is called once a person is asked about.
        """
        self.population, self.likelihood, self.learned = population, likelihood, learned or {}
        self._shard, self._own_people = shard, people

    @cached_property
    def shard(self) -> Shard:
        return self._shard() if callable(self._shard) else self._shard

    @cached_property
    def people(self) -> People:
        """If there are teams, each line-up is one more item here, which no query names."""
        people = self._of_items
        if (members := self.shard.members) is None:
            return people
        return replace(people.of_sums(members), doubt=members @ people.doubt)

    @cached_property
    def _of_items(self) -> People:
        people = self._own_people or People.from_population(self.population, len(self.shard.users))
        if people.factor_mean.dtype != np.float64:  # as a large fit leaves them
            wide: dict[str, Any] = {name: getattr(people, name).astype(float) for name in PERSONAL}
            people = replace(people, **wide)
        return people

    @cached_property
    def _doubt(self) -> Floats:
        return pad(self.people.doubt)

    def _read(self, shard: Shard, blocks: bool = True) -> tuple[Prior, Summary]:
        prior = self.people.of(shard.users)
        largest = (len(prior.mean) if prior.dense.size else _LARGEST_BLOCK) if blocks else 0
        return prior, solve(prior, shard, self.likelihood, READ_ONLY, blocks_up_to=largest)

    def styles(self, users: Integers) -> Floats:
        styles, is_known = super().styles(users), users != NEW_PERSON
        if is_known.any() and self.likelihood.style_spreads.size:
            styles[is_known] = self._known_styles(users[is_known])
        return styles

    def _known_styles(self, users: Integers) -> Floats:
        return self.people.styles(users)

    def differences(self, users: Integers, a: Integers, b: Integers) -> tuple[Floats, Floats]:
        moments = np.empty((2, len(users)))
        new = users == NEW_PERSON
        moments[:, new] = self.population.differences(a[new], b[new])
        order = np.argsort(users, kind="stable")[new.sum() :]
        if order.size:
            moments[:, order] = self._known_differences(users[order], a[order], b[order])
        return moments[0], moments[1]

    def _known_differences(self, users: Integers, a: Integers, b: Integers) -> Floats:
        """(2, queries), for ascending `users`."""
        from druthers.ep.compiled.differences import posterior_differences

        people, moments = self.people, []
        asked = self.shard.take(np.unique(users)).suited_to(people.dense.size > 0, False)
        for shard in steps(asked.split(people.loadings.shape[1], 0), "pairs"):
            own = slice(*np.searchsorted(users, [shard.users[0], shard.users[-1] + 1]))
            queries = np.array([np.searchsorted(shard.users, users[own]), a[own], b[own]], np.int64)
            exposure, out = pad(people.exposure[shard.users]), np.empty((2, queries.shape[1]))
            prior, summary = self._read(shard)
            flat = padded(prior, shard, self.likelihood)
            posterior_differences(shard.rows, flat, summary, self._doubt, exposure, queries, out)
            moments.append(out)
        return np.hstack(moments)

    def means(self, users: Integers, step: int) -> Iterator[Floats]:
        """(step, items) expected utilities for each run of `users`: the prior's mean plus Σg."""
        from scipy import sparse  # slow to import

        shard = self.shard.take(users)
        prior, summary = self._read(shard, blocks=False)
        seen, start = shard.rows.slot_item, shard.rows.slot_start
        items = len(prior.mean)
        slopes = sparse.csr_array((summary.slope, seen, start), (len(users), items))
        tastes = np.column_stack([prior.factor_mean + slopes @ prior.loadings, np.ones(len(users))])
        basis = np.ascontiguousarray(np.vstack([prior.loadings.T, prior.mean]))
        owner = owners(start)
        cells = owner % step * items + seen
        own = (prior.residual[seen] + prior.style[owner, STRAY]) * summary.slope
        for begin in range(0, len(users), step):
            end = min(begin + step, len(users))
            means, slots = tastes[begin:end] @ basis, slice(start[begin], start[end])
            means.ravel()[cells[slots]] += own[slots]
            yield (
                means + slopes[begin:end] @ prior.dense
                if prior.dense.size
                else means[:, : self.items]
            )

    def utilities(self, user: int, items: Integers) -> tuple[Floats, Floats]:
        if user == NEW_PERSON:
            return self.population.utilities(items)
        means, covariances = self.utilities_of(np.array([user]), items)
        return means[0], 0.5 * (covariances[0] + covariances[0].T)

    def utilities_of(self, users: Integers, items: Integers) -> tuple[Floats, Floats]:
        people = self.people
        shard = self.shard if len(self.shard.users) == 1 else self.shard.take(users)
        if np.diff(shard.rows.slot_start).max() > _LARGEST_BLOCK and not people.dense.size:
            means, roots = map(np.array, zip(*map(self.factored, users.tolist()), strict=True))
            return means[:, items], roots[:, items] @ roots[:, items].mT
        prior, summary = self._read(shard)
        seen, slope, curvature, is_real = side_by_side(shard, summary)
        is_seen = (items[:, None] == seen[:, None]) & is_real[:, None]
        met, place = np.unique(seen, return_inverse=True)
        cross = people.covariance(met, items)[place.reshape(seen.shape)].mT
        cross = cross + is_seen * (stray := prior.style[:, STRAY, None])[..., None]
        means = people.mean[items] + prior.factor_mean @ people.loadings[items].T
        # Σ - ΣGΣ; and (I - ΣG)Ψ(I - GΣ), from the seen items and then from the others.
        explained, doubt = cross @ curvature, people.exposure[users] @ people.doubt.T
        left_over = is_seen - explained
        of_seen = left_over * np.take_along_axis(doubt, seen, axis=1)[:, None]
        covariances = np.dstack([of_seen, -explained]) @ np.dstack([left_over, cross]).mT
        covariances += people.covariance(items, items)
        alone = stray + ~is_seen.any(axis=2) * doubt[:, items]
        line, column = np.nonzero(items[:, None] == items)
        covariances[:, line, column] += alone[:, line]
        return means + np.vecdot(cross, slope[:, None]), covariances

    def factored(self, user: int) -> tuple[Floats, Floats]:
        if user == NEW_PERSON:
            return self.population.factored()
        people = self.people
        if self.items <= FEW_ITEMS or people.dense.size:
            return super().factored(user)
        shard = self.shard.of_one(user)
        prior, summary = self._read(shard, blocks=False)
        prior = replace(prior, residual=prior.residual + prior.style[0, STRAY])
        seen, loadings = shard.rows.slot_item, prior.loadings
        curved_loadings = summary.curved_loadings[:, : loadings.shape[1]]
        mean = prior.mean + loadings @ (prior.factor_mean[0] + summary.slope @ loadings[seen])
        mean[seen] += prior.residual[seen] * summary.slope
        random = np.random.default_rng(0)
        # Draw the factors, then the items given the factors.
        identity = np.eye(loadings.shape[1])
        factor_covariance = identity - loadings[seen].T @ curved_loadings
        root = symmetric_root(factor_covariance + 1e-12 * identity)
        deviation = np.sqrt(prior.residual + people.doubt @ people.exposure[user])
        draws = loadings @ root @ random.standard_normal((len(root), DRAWS))
        draws += deviation[:, None] * random.standard_normal(draws.shape)
        draws[seen] = _condition(shard, prior, draws[seen], random)
        return mean[: self.items], draws[: self.items] / np.sqrt(DRAWS)

    def folded(
        self, answers: Answers, users: Integers, around: Surroundings | None = None
    ) -> "PersonalPosterior | None":
        total = len(answers.users)
        theirs = answers if len(users) == total else answers.of_users(users)
        found = self._folded(theirs, users, total, around)
        return found and found[0]

    def _folded(
        self, theirs: Answers, users: Integers, total: int, around: Surroundings | None
    ) -> tuple["PersonalPosterior", Shard, Summary] | None:
        likelihood = self.likelihood
        if theirs.has_teams and self.shard.members is None:
            return None
        # Sides keep rows apart even where they have no effect, as they will when a file is opened.
        part = engine_shard(theirs, likelihood.thresholds.size > 0, likelihood.side_bias or None)
        if not likelihood.has_levels(part.rows.level):
            return None  # the first tie or chance, or a new grade
        if (self._of_items.dense.size or likelihood.logistic) and part.rows.latent_slot.size:
            return None
        population = fold_in.with_new_items(self.population, len(theirs.items))
        people = self._of_items.including(total, population)
        prior, makeup = people.of(users), None
        if part.members is not None:
            prior, makeup = prior.of_sums(part.members), part.members[part.rows.slot_item]
        setting = around(part, makeup, None) if around else PLAIN
        own_style, summary = solve_with_styles(prior, part, likelihood, setting)
        if likelihood.style_spreads.size:
            style = people.style.copy() if people.style.size else people.styles(np.arange(total))
            style[users] = own_style
            people = people.of_people(people.factor_mean, style)
        shard, part = fold_in.with_line_ups_joined([self.shard, part], len(theirs.items))
        shard = replace(fold_in.spliced(shard, part, users, total), members=part.members)
        own = people if self._own_people or likelihood.style_spreads.size else None
        after = PersonalPosterior(population, likelihood, shard, own, self.learned)
        after._of_items = people  # already padded
        return after, part, summary

    def pulled(
        self, theirs: Answers, user: int, around: Surroundings | None
    ) -> tuple["PersonalPosterior", Pull] | None:
        known = len(self.shard.users)
        if (found := self._folded(theirs, np.array([user]), max(known, user + 1), around)) is None:
            return None
        after, part, summary = found
        before = np.zeros((2, self.items))
        if user < known:
            earlier = self.shard.of_one(user)
            before = self._pull(earlier, self._read(earlier, blocks=False)[1])
        return after, Pull.between(before, self._pull(part, summary))

    def _pull(self, shard: Shard, summary: Summary) -> Floats:
        """(2, items) one person's slopes and curvatures. A line-up's are each member's."""
        members = shard.members
        pull = np.zeros((2, self.items if members is None else members.shape[0]))
        pull[:, shard.rows.slot_item] = summary.slope, summary.curvature
        return pull if members is None else np.asarray(members.T @ pull.T).T

    def with_table(self, old: Floats, new: Floats) -> "PersonalPosterior":
        mean, root = np.ascontiguousarray(new[:, 0]), new[:, 1:]
        population = fold_in.with_average_items(self.population, len(new))
        population = replace(population, mean=mean, mean_root=root)
        people = self._of_items.including(len(self._of_items.exposure), population)
        doubt = people.doubt.copy()  # whose first column is the mean's variance
        doubt[:, 0] = np.minimum(doubt[:, 0], squares(root))
        people = replace(people, mean=mean, doubt=doubt)
        shard = self.shard
        if len(new) > self.items:
            (shard,) = fold_in.with_line_ups_joined([shard], len(new))
        return PersonalPosterior(population, self.likelihood, shard, people, self.learned)

    def to_arrays(self, with_people: bool) -> Arrays:
        arrays = flatten(population=self.population, likelihood=self.likelihood)
        if with_people:
            held = vars(self).get("shard", self._shard)
            sites = (held.narrow if isinstance(held, Compact) else self.shard).sites
            arrays |= {f"sites.{name}": value for name, value in sites._asdict().items()}
            arrays |= flatten(people=self._own_people) if self._own_people else {}
            arrays |= {f"learned.{name}": value for name, value in self.learned.items()}
        return arrays

    def shared_arrays(self) -> Arrays:
        """All that belongs to no one person: the arrays of this posterior with nobody in it."""
        own = self._own_people or self.people
        nobody = replace(own, **{name: getattr(own, name)[:0] for name in PERSONAL})
        learned = {f"learned.{name}": value for name, value in self.learned.items()}
        return {**self.to_arrays(False), **flatten(people=nobody), **learned}

    @classmethod
    def from_arrays(cls, arrays: Arrays, answers: Answers) -> Self:
        population = unflatten(Population, "population", arrays)
        likelihood = unflatten(Likelihood, "likelihood", arrays)
        people = unflatten(People, "people", arrays) if "people.mean" in arrays else None
        sites = None
        if "sites.shift" in arrays:
            sites = Sites(*(np.array(arrays[f"sites.{name}"], float) for name in Sites._fields))
        prior = people or People.from_population(population, len(answers.users))
        _check(prior, likelihood, answers)
        shard = partial(restored, answers, likelihood, sites)
        return cls(population, likelihood, shard, people, under("learned", arrays))


def side_by_side(shard: Shard, summary: Summary) -> tuple[Integers, Floats, Floats, Flags]:
    """Each person's items (people, most), and g and G on them, padded with zeros; and which of
    those places are real."""
    met = np.diff(shard.rows.slot_start)
    is_real = np.arange(met.max()) < met[:, None]
    seen, slope = np.zeros(is_real.shape, np.int64), np.zeros(is_real.shape)
    curvature = np.zeros((*is_real.shape, is_real.shape[1]))
    seen[is_real], slope[is_real] = shard.rows.slot_item, summary.slope
    curvature[is_real[:, :, None] & is_real[:, None]] = summary.blocks
    return seen, slope, 0.5 * (curvature + curvature.mT), is_real


def _check(people: People, likelihood: Likelihood, answers: Answers) -> None:
    """Kernels do not check bounds, so a file's arrays must be shown to fit each other."""
    users, items = len(answers.users), len(answers.items)
    rank, kinds = people.loadings.shape[1], people.doubt.shape[1]
    if not (
        people.mean.shape == people.residual.shape == (items,)
        and len(people.loadings) == len(people.doubt) == items
        and people.dense.shape in ((0, 0), (items, items))
        and (people.factor_mean.shape, people.exposure.shape) == ((users, rank), (users, kinds))
        and all(len(column) == len(answers.pairs) for column in vars(answers.pairs).values())
        and (not people.style.size or people.style.shape == (users, len(ORDINARY)))
        and likelihood.has_levels(pair_levels(answers.pairs))
    ):
        raise ValueError("the posterior's arrays do not match the answers")


def damaged_people() -> ModelFileError:
    """For damage that shows only after loading, when a person is first asked about."""
    return ModelFileError(
        "The model's file is damaged or incomplete. Copy it again, or fit the model anew."
    )


def engine_shard(
    answers: Answers, ties: bool, sided: bool | None = None, threads: Threads = ONE_THREAD
) -> Shard:
    """`Shard.of`, with each team as one alternative."""
    alternatives, members = as_alternatives(answers, ties)
    return replace(Shard.of(alternatives, sided, threads), members=members)


def restored(answers: Answers, likelihood: Likelihood, sites: Sites | None) -> Shard:
    """A model file's shard. Its sites can be checked only now, once its rows are known."""
    try:
        shard = engine_shard(answers, likelihood.thresholds.size > 0)
        shard = replace(shard, sites=sites or shard.sites)
        size = shard.rows.first.shape
        if not likelihood.has_levels(shard.rows.level):
            raise ValueError("the answers have grades that the likelihood lacks")
        if [part.shape for part in shard.sites] != [size, size, shard.users.shape]:
            raise ValueError("the sites do not match the answers")
    except (IndexError, TypeError, ValueError) as error:
        raise damaged_people() from error
    return shard


def _condition(shard: Shard, prior: Prior, draws: Floats, random: np.random.Generator) -> Floats:
    """Turn prior draws of one user's items into posterior draws, both about their means."""
    from scipy import sparse  # slow to import, and the population's results do not need it

    rows, slots = shard.rows, len(draws)
    copies = np.flatnonzero(rows.latent_slot != THRESHOLD)
    first = np.concatenate([rows.first, slots + copies])
    second = np.concatenate([rows.second, rows.latent_slot[copies]])
    of_copies = np.full(len(copies), 2.0 * prior.style[0, CLARITY] ** 2)
    conductance = np.concatenate([rows.count * shard.sites.precision, of_copies])
    threshold_ground = (rows.latent_slot == THRESHOLD) / prior.threshold_variance
    ground = np.concatenate([1.0 / prior.residual[rows.slot_item], threshold_ground])
    nodes = sparse.eye_array(len(ground), format="csr")
    root = sparse.diags_array(np.sqrt(conductance)) @ (nodes[first] - nodes[second])
    precision = (root.T @ root + sparse.diags_array(ground)).tocsr()
    right = np.sqrt(ground)[:, None] * random.standard_normal((len(ground), DRAWS))
    right[:slots] = ground[:slots, None] * draws
    for begin in range(0, len(first), 50_000):  # bounds the noise held at once
        part = root[begin : begin + 50_000]
        right += part.T @ random.standard_normal((part.shape[0], DRAWS))
    diagonal = precision.diagonal()[:, None]
    return conjugate_gradients(precision.dot, lambda force: force / diagonal, right)[:slots]
