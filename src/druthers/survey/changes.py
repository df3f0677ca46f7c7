"""Taking a study into a database that may hold an earlier one's answers."""

from collections.abc import Iterator
from dataclasses import replace
from math import comb
from pathlib import Path

import pandas as pd

from druthers.core.errors import InputError
from druthers.core.wording import quoted, some
from druthers.data.labels import spelling_keys
from druthers.survey.items import Items
from druthers.survey.screening import meets, picked
from druthers.survey.store import Invitations, Store
from druthers.survey.study import Study


def adopt(store: Store, path: Path, study: Study, invitations: Invitations, reword: bool) -> Study:
    """The study as it is kept. Refuses if the answers so far would not mean what they meant."""
    with store.transaction():
        answered = sorted(store.times_shown(answered=True))
        # Schema 1 kept no study.
        old = store.study() or Study(Items(pd.Index(answered, dtype=str)), prompt=study.prompt)
        # A second survey in one folder would otherwise land in the first one's default database.
        if old.is_plain and answered and not study.places.keys() & set(answered):
            raise InputError(
                f"{path} holds a survey of other items: {some(answered)}. "
                "Give this survey a --db of its own."
            )
        if study.is_plain and not old.is_plain:
            raise InputError(
                f"{path} holds a study that came from a study file. To carry on with it, give "
                "that file or only --db. Give any other survey a --db of its own."
            )
        spoiling = [] if study.is_plain else list(_spoiling(old, study, store))
        if spoiling and store.has_answers():
            raise InputError(
                f"{path} has answers that this change would spoil: {'; '.join(spoiling)}. "
                "Undo it, or give the new study a --db of its own."
            )
        reworded = [] if reword else list(_reworded(old, study))
        if reworded and store.has_answers():
            raise InputError(
                f"{path} holds answers to another question: {'; '.join(reworded)}. Give a new "
                "survey a --db of its own. If only the wording is new, add --reword (reword=True)."
            )
        if study.id_parameter and old.id_parameter:
            names = dict.fromkeys(
                [study.id_parameter, old.id_parameter, *old.earlier_id_parameters]
            )
            study = replace(study, earlier_id_parameters=list(names)[1:])
        store.keep(study, starts_afresh=bool(spoiling or reworded))
        if study.consent and study.consent.split() != old.consent.split():
            store.ask_consent_again()
        store.invite(invitations)
        if old.is_plain:  # whose interviews may have no status yet
            asked = min(old.questions, study.questions, comb(len(study.places), 2))
            for person in store.unfinished_with(max(asked, 1)):
                store.end(person.id, "complete")
    return study


def _reworded(old: Study, new: Study) -> Iterator[str]:
    before = {each.name: each.question for each in old.background}
    wordings = [
        (before[each.name], each.question) for each in new.background if each.name in before
    ]
    if new.anchor:
        wordings.append(
            (old.all_words[f"anchor_{new.anchor}"], new.all_words[f"anchor_{new.anchor}"])
        )
    for was, now in [(old.prompt, new.prompt), *wordings]:
        if spelling_keys(pd.Index([was, now])).is_unique:
            yield f"{was!r} is now {now!r}"


def _spoiling(old: Study, new: Study, store: Store) -> Iterator[str]:
    """Each change to what was shown, or to whom, under its name in the study file."""
    for name in ("kind", "alternatives", "none", "hide_labels"):
        if (was := getattr(old, name)) != (now := getattr(new, name)):
            yield f"{name} was {was} and is {now}".lower()
    if old.anchor != new.anchor:
        yield f"anchor was {old.anchor or 'not set'}"
    if old.design != new.design:
        yield "design is not the same"
    had, has = old.items.labels.tolist(), new.items.labels.tolist()
    yield from _difference("items", had, has, may_grow=old.is_plain)
    if list(old.attributes) != list(new.attributes):
        yield f"attributes were {some(list(old.attributes), 12) or 'none'}, in that order"
    for name in (name for name in old.attributes if name in new.attributes):
        yield from _difference(f"attribute {name!r}", old.attributes[name], new.attributes[name])
    if bool(old.id_parameter) != bool(new.id_parameter):
        yield f"id in [panel] was {'set' if old.id_parameter else 'not set'}"
    before, after = ({each.name: each for each in own.background} for own in (old, new))
    yield from _difference("background", list(before), list(after))
    let_in = [own for own, _ in store.backgrounds("complete", "unfinished")]
    anyone = let_in + [own for own, _ in store.backgrounds("screened_out", "quota_full")]
    for name, question in after.items():
        if name in before and before[name].kind != question.kind:
            yield f"kind of {quoted(name)} was {before[name].kind}"
            continue
        given = {option for own in anyone for option in picked(own.get(name))}
        if lost := sorted(given - set(question.options)):
            yield f"options of {quoted(name)} lacks {some(lost)}, which people have picked"
        if any(meets(own.get(name), question.screen_out) for own in let_in):
            yield f"screen_out of {quoted(name)} has an answer with which people were let in"


def _difference(name: str, old: list[str], new: list[str], may_grow: bool = False) -> Iterator[str]:
    if lost := sorted(set(old) - set(new)):
        yield f"{name} has lost {some(lost)}"
    if not may_grow and (gained := sorted(set(new) - set(old))):
        yield f"{name} has gained {some(gained)}"
