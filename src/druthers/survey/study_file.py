"""A study from its TOML file. Whatever is wrong with it is said before anyone is asked."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd

from druthers.analysis.design.holdouts import MOST_HOLDOUTS, holdout_tasks
from druthers.core import limits
from druthers.core.errors import InputError
from druthers.core.notices import warn
from druthers.core.profiles import Attribute
from druthers.core.wording import quoted, some
from druthers.data.formats import load
from druthers.data.plans import MOST_ALTERNATIVES, read_bans, read_levels, read_plan
from druthers.survey import words
from druthers.survey.ids import is_id
from druthers.survey.items import Items, read_items
from druthers.survey.levels import Levels
from druthers.survey.screening_file import read_background, read_quota
from druthers.survey.sections import Section
from druthers.survey.store import Invitations
from druthers.survey.study import MOST_QUESTIONS, Shown, Study

_TOP = (
    *("kind", "items", "item_categorical", "hide_labels", "model", "attributes", "forbidden"),
    *("design", "none", "alternatives", "questions", "prompt", "introduction", "consent"),
    *("language", "direction", "own_ranking", "shared_device", "use_unfinished"),
    *("speeder_seconds", "holdouts", "anchor", "background", "quota", "panel", "words"),
)
_ENDINGS = ("complete", "screened_out", "quota_full")
_ALTERNATIVES = {  # the least, the usual and the most
    "pairs": (2, 2, 2),
    "best-worst": (3, 4, MOST_ALTERNATIVES),
    "choice": (2, 3, MOST_ALTERNATIVES),
    "ranking": (2, 4, 10),
}
_MOST_INVITATIONS = 1_000_000
_LANGUAGE = r"(?i)[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-[0-9]{3})?"


def read_study(path: Path) -> tuple[Study, Invitations]:
    top = Section.of_file(path)
    for table in ("words", "panel", "attributes"):  # a line that slipped below a heading
        if isinstance(below := top.values.get(table), dict):
            for key in below.keys() & {"kind", "items", "design", "questions", "alternatives"}:
                top.section(table).allow(below.keys() - {key}, [key])
    top.allow(_TOP)
    language, panel = top.text("language", "en"), top.section("panel")
    if not re.fullmatch(_LANGUAGE, language):
        raise top.error("language", 'must be a code, such as "de", "pt-BR" or "ar".')
    speed = top.values.get("speeder_seconds")
    if speed is not None and not (type(speed) in (int, float) and 0 <= speed < np.inf):
        raise top.error("speeder_seconds", "must be a number of seconds, without quotes.")
    panel.allow(("id", "invitations", *_ENDINGS), _TOP)
    invitations, own_words = _invitations(panel), _words(top.section("words"))
    none = (words.WORDS | own_words)["none"]
    background = read_background(top.sections("background"), _TOP, none)
    study = _asking(top)
    study = replace(
        study,
        is_plain=False,
        prompt=top.text("prompt", words.PROMPTS[study.kind]),
        language=language,
        direction=top.one_of("direction", ("ltr", "rtl"), words.direction_of(language)),
        words=own_words,
        introduction=top.text("introduction"),
        consent=top.text("consent"),
        own_ranking=top.flag("own_ranking"),
        shared_device=top.flag("shared_device"),
        background=background,
        quotas=[read_quota(each, _TOP, background) for each in top.sections("quota")],
        use_unfinished=top.flag("use_unfinished"),
        speeder_seconds=speed,
        id_parameter=panel.text("id", "id" if invitations else ""),
        by_invitation=bool(invitations),
        redirects={name: _address(panel, name) for name in _ENDINGS if name in panel.values},
    )
    if not re.fullmatch(r"[\w.-]*", study.id_parameter, re.ASCII):
        raise panel.error("id", 'must be a name in the link: for ?pid=123, write id = "pid".')
    if not study.id_parameter and any("{id}" in each for each in study.redirects.values()):
        raise panel.error("id", 'is missing, but an address has {id}. Add it, as in id = "pid".')
    if study.id_parameter and study.shared_device:
        raise top.error("shared_device", "cannot go with an ID in the link. Remove one of them.")
    _mention_english(top, study)
    return study, invitations


def _asking(top: Section) -> Study:
    """The kind of question, and what it is about."""
    study = _designed(top) if "design" in top.values else _adaptive(top)
    kind = top.one_of("kind", words.PROMPTS, "choice" if study.attributes else "pairs")
    if study.attributes:
        for key in top.values.keys() & {"items", "item_categorical", "hide_labels", "model"}:
            raise top.error(key, "is for a study of items, and this has attributes. Remove it.")
        if kind != "choice":
            raise top.error("kind", 'must be "choice" in a study of attributes.')
        if top.flag("own_ranking"):
            raise top.error("own_ranking", "is for a study of items. Remove it.")
    elif odd := ["none"] * study.none + sorted(top.values.keys() & {"forbidden", "holdouts"}):
        raise top.error(odd[0], "needs attributes. Remove it.")
    if "anchor" in top.values:
        if study.attributes or kind not in ("best-worst", "choice"):
            raise top.error("anchor", 'needs items, and the kind "best-worst" or "choice".')
        study = replace(study, anchor=top.one_of("anchor", ("dual", "direct"), ""))
    least, usual, most = _ALTERNATIVES[kind]
    if study.design:
        size, questions = len(study.design[0][0]), len(study.design[0])
        if not least <= size <= most:
            raise top.error("kind", f"is {kind!r}, which cannot show the design's {size} at once.")
        found = {"alternatives": size, "questions": questions, "none": study.none}
        for key, value in found.items():
            if top.values.get(key, value) != value:
                raise top.error(key, f"is {str(value).lower()} in the design. Remove it here.")
    else:
        try:
            count = Levels(study).space.count() if study.attributes else len(study.items.labels)
        except InputError as error:
            raise InputError(f"{top.path}: {error}") from None
        if most == 2 and top.values.get("alternatives", 2) != 2:
            raise top.error("kind", 'must be "best-worst", "choice" or "ranking" to show over 2.')
        size = top.number("alternatives", max(least, int(min(usual, count))), least, most)
        questions = top.number("questions", 20 if kind == "pairs" else 10, 1, MOST_QUESTIONS)
        if size > count:
            raise top.error("alternatives", f"is {size}, but there are only {count:g} to show.")
    study = replace(study, kind=kind, alternatives=size, questions=questions)
    if study.attributes:
        Levels(study).check_readable(str(top.path))
    if "holdouts" in top.values:
        study = replace(study, holdouts=_holdouts(top, study))
    model = top.file("model").resolve() if "model" in top.values else None
    return replace(study, hide_labels=top.flag("hide_labels"), model=model)


def _holdouts(top: Section, study: Study) -> list[Shown]:
    if study.design:
        raise top.error("holdouts", "must be in the design: use design --holdouts. Remove it here.")
    is_file, levels = isinstance(top.values["holdouts"], str), Levels(study)
    given = top.file("holdouts") if is_file else top.number("holdouts", 0, 0, MOST_HOLDOUTS)
    named = [Attribute(name, tuple(own)) for name, own in study.attributes.items()]
    return list(map(levels.texts, holdout_tasks(given, named, levels.space, study.alternatives)))


def _items(top: Section) -> Items:
    is_list = isinstance(top.values["items"], list)
    source = pd.DataFrame({"item": top.texts("items")}) if is_list else top.file("items")
    return read_items(source, top.texts("item_categorical"))


def _adaptive(top: Section) -> Study:
    if "attributes" not in top.values:
        if "items" not in top.values:
            raise InputError(f"{top.path}: say what to ask about, in items, attributes or design.")
        return Study(_items(top), none=top.flag("none"))
    if isinstance(top.values["attributes"], str):
        attributes = read_levels(top.file("attributes"))
    else:
        listed = top.section("attributes")
        for name in (name for name in listed.values if name in _TOP):
            if not isinstance(listed.values[name], list):
                raise listed.error(name, "belongs above the first [heading]. Move it there.")
        attributes = read_levels({name: listed.texts(name) for name in listed.values})
    if len(attributes) < 2:
        raise top.error("attributes", "has only items. Name the file under items instead.")
    size = sum(len(each.levels) - 1 for each in attributes)
    limits.check(size, limits.PART_WORTHS, "part-worths", str(top.path), "List fewer levels.")
    forbidden = top.values.get("forbidden")
    if isinstance(forbidden, str):
        forbidden = top.file("forbidden")
    elif forbidden is not None:
        forbidden = [each.values for each in top.sections("forbidden")]
    return Study(
        Items(pd.Index([], dtype=str)),
        attributes={each.name: list(each.levels) for each in attributes},
        bans=read_bans(forbidden, attributes).tolist(),
        none=top.flag("none"),
    )


def _designed(top: Section) -> Study:
    for key in top.values.keys() & {"attributes", "forbidden"}:
        raise top.error(key, "is not used beside a design, which says what is shown. Remove it.")
    plan = read_plan(top.file("design"))
    levels = [np.array(each.levels, object) for each in plan.attributes]
    shown = np.stack([own[plan.design[..., at]] for at, own in enumerate(levels)], axis=-1)
    if not plan.is_maxdiff:
        return Study(
            Items(pd.Index([], dtype=str)),
            attributes={each.name: list(each.levels) for each in plan.attributes},
            design=shown.tolist(),
            none=plan.has_none or top.flag("none"),
        )
    design, named = shown[..., 0].tolist(), pd.Index(levels[0], dtype=str)
    for question in (each for version in design for each in version if len({*each}) < len(each)):
        raise top.error("design", f"shows an item twice in {some(question)}. Correct it.")
    items = _items(top) if "items" in top.values else Items(named)
    if len(odd := named.symmetric_difference(items.labels)):
        raise top.error("design", f"and the items must agree, but only one has {some(odd)}.")
    return Study(items, design=design, none=plan.has_none or top.flag("none"))


def _invitations(panel: Section) -> Invitations:
    if not isinstance(panel.values.get("invitations", 0), str):
        least = int("invitations" in panel.values)
        return panel.number("invitations", 0, least, _MOST_INVITATIONS)
    table = load(panel.file("invitations"), "invitations", lambda names: "id" in names)
    if "id" not in table.headings:
        raise table.missing_columns(["id"], "Put the word id above the list of IDs.")
    table = table.data_rows([table.position("id")])
    ids: list[str] = table.column(table.position("id")).texts().tolist()
    limits.check(len(ids), _MOST_INVITATIONS, "invitations", table.source, "List fewer.")
    if not ids:
        raise InputError(f"{table.source}: there are no IDs. Add one for each person invited.")
    table.refuse(
        ~np.array(list(map(is_id, ids))),
        lambda row: f"{quoted(ids[row])} cannot be an ID. Use up to 200 visible characters.",
    )
    return ids


def _address(panel: Section, key: str) -> str:
    """Only what follows the host may depend on the link, so no link can lead elsewhere."""
    address = panel.text(key)
    try:
        parts = urlsplit(address)
        is_web = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_web = False
    if not is_web or re.search(r"[\s\\]", address) or "{" in parts.netloc:
        raise panel.error(key, "must be an address such as https://panel.example/done?pid={id}.")
    for name in words.placeholders(address) - {"{id}"}:
        raise panel.error(key, f"has {quoted(name)}. Write {{id}} where the person's ID goes.")
    return address


def _words(section: Section) -> dict[str, str]:
    section.allow(words.WORDS, _TOP)
    own = {name: section.text(name) for name in section.values}
    for name, text in own.items():
        known = words.placeholders(words.WORDS[name])
        for unknown in words.placeholders(text) - known:
            hint = f"Use {' and '.join(sorted(known))}." if known else "Remove it."
            raise section.error(name, f"has {quoted(unknown)}, which nothing fills in. {hint}")
    return own


def _mention_english(top: Section, study: Study) -> None:
    if study.language.lower().split("-")[0] == "en":
        return
    kinds = {each.kind for each in study.background}
    nones, is_direct = {each.none for each in study.background}, study.anchor == "direct"
    is_used = {
        "always": True,
        study.kind: True,
        "form": study.kind != "pairs" or study.background,
        "profiles": study.attributes,
        "none": study.none or is_direct or words.WORDS["none"] in nones,
        study.anchor: True,
        "several": is_direct or "several" in kinds,
        "number": "number" in kinds,
        "pictures": study.items.pictures,
        "introduction": study.introduction and not study.consent,
        "consent": study.consent,
        "screening": study.consent or any(each.screen_out for each in study.background),
        "quotas": study.quotas,
        "panel": study.id_parameter,
        "redirects": study.redirects,
        "own_ranking": study.own_ranking,
        "shared_device": study.shared_device,
    }
    used = [name for group, own in words.GROUPS.items() if is_used.get(group) for name in own]
    if "prompt" not in top.values:
        warn(f"{top.path}: the prompt is still in English. Set prompt.")
    if missing := [name for name in used if name not in study.words]:
        warn(f"{top.path}: these are still in English: {', '.join(missing)}. Set them in [words].")
