"""A study file's [[background]] and [[quota]] tables."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from druthers.core.wording import quoted, some, suggestion
from druthers.data import labels
from druthers.data.labels import heading, spelling_keys
from druthers.survey.replies import BODY_BYTES
from druthers.survey.screening import KINDS, BackgroundQuestion, Condition, Quota
from druthers.survey.sections import Section

_MOST_OPTIONS, _LONGEST_OPTION = 100, 200
_LARGEST = 1e12  # which is exact with two decimals
_NONE = re.compile(r"none( of (these|them|those|the above))?\.?", re.IGNORECASE)
_KEYS = {"one": ["options"], "several": ["options", "none"], "number": ["min", "max", "decimals"]}


def read_background(
    sections: list[Section], above: Collection[str], none: str
) -> list[BackgroundQuestion]:
    """`above` is as for `Section.allow`, and `none` is the study's "None of these"."""
    questions: list[BackgroundQuestion] = []
    for each in sections:
        question = _question(each, above, none)
        taken = {heading(name) for other in questions for name in (other.name, *other.columns())}
        for name in (own for own in (question.name, *question.columns()) if heading(own) in taken):
            raise each.error("name", f"is {quoted(name)} again. Give each question its own.")
        questions.append(question)
    return questions


def _question(section: Section, above: Collection[str], none: str) -> BackgroundQuestion:
    kind = section.one_of("kind", KINDS, "one")
    for key in (section.values.keys() & {"options", *_KEYS["number"]}) - {*_KEYS[kind]}:
        raise section.error(key, f'does not go with kind = "{kind}". Remove it, or set kind.')
    section.allow(("name", "question", "kind", "screen_out", *_KEYS[kind]), above)
    section.require("name", "question")
    name = labels(section.text("name"))[0]
    if "=" in name or len(name) > _LONGEST_OPTION or heading(name) == "user":
        raise section.error("name", "must be short, without =, and not 'user'. Rename it.")
    question = BackgroundQuestion(name, section.text("question"), [], [], kind)
    if kind == "number":
        section.require("min", "max")
        least, most = _range(section, -_LARGEST, _LARGEST)
        decimals = section.number("decimals", 0, 0, 2)
        if (round(least, decimals), round(most, decimals)) != (least, most):
            raise section.error("decimals", f"is {decimals}, too few for min and max. Raise it.")
        question = replace(question, least=least, most=most, decimals=decimals)
        everyone: Condition = [[least, most]]
    else:
        question = _with_options(question, section, none)
        everyone = question.options
    screen_out = _condition(section, "screen_out", question)
    if all(each in screen_out for each in everyone):
        raise section.error("screen_out", "has every answer, so nobody could take part.")
    return replace(question, screen_out=screen_out)


def _with_options(question: BackgroundQuestion, section: Section, none: str) -> BackgroundQuestion:
    section.require("options")
    options = section.texts("options")
    if question.kind == "several" and section.values.get("none") is not False:
        usual = next((each for each in options if _NONE.fullmatch(each)), none)
        none = labels(section.text("none", usual))[0]
        *keys, own = spelling_keys(pd.Index([*options, none]))
        options += [none] * (own not in keys)
        question = replace(question, none=options[[*keys, own].index(own)])
    if not 2 <= len(options) <= _MOST_OPTIONS or max(map(len, options)) > _LONGEST_OPTION:
        raise section.error(
            "options", f"needs 2 to {_MOST_OPTIONS}, of up to {_LONGEST_OPTION} characters."
        )
    if (twice := spelling_keys(pd.Index(options)).duplicated()).any():
        raise section.error("options", f"has {quoted(options[twice.argmax()])} twice. Keep one.")
    question = replace(question, options=options)
    if question.longest_reply() > BODY_BYTES:
        raise section.error(
            "options", f"takes over {BODY_BYTES:,} bytes in all. Shorten them, or ask in two parts."
        )
    return question


def _range(section: Section, least: float, most: float) -> list[float]:
    """`min` and `max`, which lie within these, and are these if left out."""
    ends = [section.values.get("min", least), section.values.get("max", most)]
    for key, end in zip(("min", "max"), ends, strict=True):
        if type(end) not in (int, float) or not least <= end <= most:
            raise section.error(key, f"must be a number from {least:g} to {most:g}, unquoted.")
    if ends[0] > ends[1]:
        raise section.error("min", "is above max. Swap them.")
    return ends


def _condition(section: Section, key: str, question: BackgroundQuestion) -> Condition:
    if question.kind == "number":
        value = section.values.get(key, [])
        tables = value if isinstance(value, list) else [value]
        if not all(isinstance(each, dict) for each in tables):
            raise section.error(key, "must be a range, such as { min = 18, max = 39 }, or a list.")
        ranges = [section.within(key, each) for each in tables]
        for each in ranges:
            each.allow(("min", "max"))
        return [_range(each, question.least, question.most) for each in ranges]
    for text in (text for text in section.texts(key) if text not in question.options):
        hint = suggestion(text, question.options) or f" Use {some(question.options, 12)}."
        raise section.error(key, f"has {quoted(text)}, which is not one of the options.{hint}")
    return section.texts(key)


def read_quota(
    section: Section, above: Collection[str], background: list[BackgroundQuestion]
) -> Quota:
    section.allow(("limit", "when"), above)
    section.require("limit")
    when, questions = section.section("when"), {each.name: each for each in background}
    if when.values and not questions:
        raise section.error("when", "needs a [[background]] question to refer to. Add one.")
    when.allow(questions)
    conditions = {name: _condition(when, name, questions[name]) for name in when.values}
    for name in (name for name, own in conditions.items() if not own):
        raise when.error(name, "lists no option, so the quota would count nobody.")
    return Quota(section.number("limit", 0, 0, 10**9), conditions)
