"""Later answers joined to earlier ones. Every old label keeps its index."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from druthers.core.answers import Anchoring, Answers, Pairs, Sets
from druthers.core.arrays import Flags, Floats, Integers, inserted
from druthers.core.errors import InputError
from druthers.core.profiles import Profiles
from druthers.core.wording import some, suggestion
from druthers.data import situations
from druthers.data.rated import with_sets_joined


def with_pairs(answers: Answers, more: Pairs) -> Answers:
    """`more` has the indices and the covariates of `answers`. Each goes after its user's own."""
    if not len(more):
        return answers
    more = more.by_user()
    places = answers.pairs.user.searchsorted(more.user, side="right")
    old, new = vars(answers.pairs), vars(more)
    columns = {name: inserted(old[name], places, new[name]) for name in old}
    return replace(answers, pairs=Pairs(**columns))


def next_place(answers: Answers) -> int:
    return 1 + int(max(answers.pairs.place.max(initial=0), answers.sets.place.max(initial=0)))


def merged(old: Answers, new: Answers, same_layout: bool) -> Answers:
    old, new, _ = aligned(old, new, same_layout, old.per_user() > 0)
    return appended(old, new)


def appended(old: Answers, new: Answers, repeats: bool = False) -> Answers:
    """Of answers that are `aligned`. With `repeats`, a rating that is given again counts again."""
    if len(new.anchoring):  # as within a file, a yes or no that is said again counts once
        direct = Anchoring.joined([old.anchoring, new.anchoring])
        old = replace(
            old, anchoring=direct.take(~pd.DataFrame(vars(direct)).duplicated().to_numpy())
        )
    places = np.concatenate([new.pairs.place, new.sets.place])
    if places.size and (shift := next_place(old) - places.min()):
        new = replace(new, pairs=replace(new.pairs, place=new.pairs.place + shift))
        new = replace(new, sets=replace(new.sets, place=new.sets.place + shift))
    return with_sets_joined(with_pairs(old, new.pairs), new, repeats)


def aligned(
    old: Answers, new: Answers, same_layout: bool, answered: Flags
) -> tuple[Answers, Answers, list[str]]:
    """Each with the labels, weights and columns of both; and what to warn of.

    `answered` marks the `old` users who did, whose answers may be on other machines.
    """
    if (old.has_teams and new.is_anchored) or (old.is_anchored and new.has_teams):
        raise InputError(
            "Anchoring answers are about single items, so a model cannot have both those and "
            "teams. Fit the new answers apart."
        )
    (users, user), (items, item) = _joined(old.users, new.users), _joined(old.items, new.items)
    known = _weighted(replace(old, users=users, items=items), answered, new, user)
    names = tuple(dict.fromkeys(old.covariate_names + new.covariate_names))
    if len(new) and (lacking := [n for n in names if n not in new.covariate_names]):
        raise InputError(
            f"The new answers have no column {some(lacking)}, which the model has as a covariate. "
            "Add it, with 0 where it favours neither side."
        )
    warnings = [
        f"The earlier answers have no column {name!r}, so that covariate was taken as 0 there."
        for name in names
        if len(old) and name not in old.covariate_names
    ]
    if old.profiles is not None and new.profiles is not None:
        added = new.profiles.take(new.items.get_indexer(known.items[len(old.items) :]))
        known = replace(known, profiles=_with_profiles(old.profiles, added, warnings))
    before, after = _agreeing_on_ties(_widened(old, names), _widened(new, names), same_layout)
    circumstances = situations.extended(old.circumstances, new.circumstances)
    situation = situations.matched(
        circumstances, new.circumstances, after.situation, "The new answers"
    )
    after = replace(after, situation=situation)
    known = replace(known, pairs=before, covariate_names=names, circumstances=circumstances)
    sets, idle = (in_columns(old, own, known) for own in ("sets", "idle_ratings"))
    known = replace(known, sets=sets, idle_ratings=idle)
    for had, has in zip(old.circumstances, circumstances, strict=True):
        if had.role == "context" and len(gained := has.levels[len(had.levels) :]):
            hint = suggestion(gained[0], had.levels)
            warnings.append(f"The contexts of {had.name!r} have gained {some(gained)}.{hint}")
    new = replace(
        known,
        pairs=after.renumbered(user, item),
        sets=in_columns(new, "sets", known).renumbered(user, item),
        anchoring=new.anchoring.renumbered(user, item),
        idle_ratings=in_columns(new, "idle_ratings", known).renumbered(user, item),
    )
    return known, new, warnings


def with_unranked(ballots: Sets, later: Integers) -> Sets:
    """Ballots that are all of one size, with the `later` items among their unranked ones."""
    item, group = (each.reshape(len(ballots), -1) for each in (ballots.item, ballots.group))
    last = group[:, -1:] + (group[:, -1:] > group[:, -2:-1])  # an item alone there was ranked
    added = np.broadcast_arrays(later, last)
    item, group = np.hstack([item, added[0]]), np.hstack([group, added[1]])
    longer = Sets(
        ballots.user, item.shape[1] * np.arange(len(item) + 1), item.ravel(), group.ravel()
    )
    if not ballots.situation.size:
        return longer
    return replace(longer, situation=ballots.situation[ballots.start[:-1]].repeat(item.shape[1], 0))


def places_among(known: pd.Index, labels: pd.Index) -> Integers:
    """The place of each of these distinct labels, or -1 if it is not known."""
    # Hashing the few labels is far quicker than hashing a million known ones.
    found = pc.index_in(_arrow(known), _arrow(labels)).fill_null(-1).to_numpy()
    places = np.full(len(labels), -1, np.int32)
    places[found[found >= 0]] = np.flatnonzero(found >= 0)
    return places


def _joined(known: pd.Index, labels: pd.Index) -> tuple[pd.Index, Integers]:
    """`known`, then the other labels in sorted order; and the place of each label."""
    places = places_among(known, labels)
    new = np.flatnonzero(places < 0)
    new = new[labels[new].argsort()]
    places[new] = len(known) + np.arange(len(new))
    return known.append(labels[new]) if len(new) else known, places


def _arrow(labels: pd.Index) -> Any:
    return pa.array(labels, pa.large_string())


def _with_profiles(old: Profiles, new: Profiles, warnings: list[str]) -> Profiles:
    """Levels are matched by name, since a group of answers may have met them in another order."""
    attributes, values = [], new.values.copy()
    for had, has, own in zip(old.attributes, new.attributes, values.T, strict=True):
        levels, shown = had.levels, ~np.isnan(own)
        if not had.is_number:
            names = pd.Index(has.levels).take(own[shown].astype(np.int64))
            levels = (*levels, *names.difference(list(levels)))
            own[shown] = pd.Index(levels).get_indexer(names)
        if added := levels[len(had.levels) :]:
            warnings.append(
                f"The attribute {had.name!r} has gained {some(added)}."
                f"{suggestion(added[0], had.levels)} If that is a slip, correct it and update the "
                "earlier model."
            )
        attributes.append(replace(had, levels=levels))
    return old.followed_by(Profiles(tuple(attributes), values, new.is_none))


def in_order(values: Floats, given: tuple[str, ...], names: tuple[str, ...]) -> Floats:
    if given == names:
        return values
    table = pd.DataFrame(values, columns=list(given)).reindex(columns=list(names), fill_value=0.0)
    return np.ascontiguousarray(table, np.float64)


def _widened(answers: Answers, names: tuple[str, ...]) -> Pairs:
    pairs = answers.pairs
    return replace(pairs, covariates=in_order(pairs.covariates, answers.covariate_names, names))


def in_columns(answers: Answers, kind: str, known: Answers) -> Sets:
    """Its sets or its idle ratings, with the covariates and the circumstances of `known`."""
    sets: Sets = getattr(answers, kind)
    if sets.covariates.size:
        names = answers.covariate_names, known.covariate_names
        sets = replace(sets, covariates=in_order(sets.covariates, *names))
    if known.circumstances and len(sets):
        given = sets.situation.reshape(len(sets.item), len(answers.circumstances))
        columns = known.circumstances, answers.circumstances
        sets = replace(sets, situation=situations.matched(*columns, given, "The new answers"))
    return sets


def _agreeing_on_ties(old: Pairs, new: Pairs, same_layout: bool) -> tuple[Pairs, Pairs]:
    """A file shows that ties were on offer only by holding one, which a short file may not."""
    if old.offers_tie.any():
        return old, new.offering_ties(new.sided | same_layout)
    if new.offers_tie.any():
        return old.offering_ties(old.sided | same_layout), new
    return old, new


def _weighted(known: Answers, answered: Flags, new: Answers, user: Integers) -> Answers:
    """With a weight for each new person: as in the file, on the scale of the earlier ones.

    `known` has the labels of both files, and the weights of the first. `user` places the second's.
    """
    added = (0, len(known.users) - len(answered))
    weight = np.pad(known.weight, added, constant_values=1.0)
    returning = np.pad(answered, added)[user]
    if new.weight_unit is None:  # its people are average ones
        return replace(known, weight=weight)
    given, unit = new.weight * new.weight_unit, known.weight_unit
    if unit is None and not (answered.any() and (np.ptp(given) or np.ptp(weight))):
        unit = new.weight_unit
    if unit is None and returning.any():  # people in both files give the scale
        unit = float(given[returning].sum() / weight[user[returning]].sum())
    if unit is None:
        raise InputError(
            "The new answers have weights, and the model does not know how its own people weigh "
            "beside them. Fit all of the answers afresh, with a weight for everyone."
        )
    changed = ~np.isclose(given[returning] / unit, weight[user[returning]], rtol=1e-6, atol=0.0)
    if changed.any():
        raise InputError(
            f"The weight of {some(new.users[returning][changed])} differs from the model's. "
            "A weight belongs to a person. To change it, fit all of the answers afresh."
        )
    weight[user[~returning]] = given[~returning] / unit
    return replace(known, weight=weight, weight_unit=unit)
