"""Telling one judge from another without asking it anything, since a call may cost money.

A judge is described by its traits: a command's words and the files that they name; a function's
code and the values that it refers to. A trait that changes while the judge works, such as a count
of calls, a cache or a log, is its state and is left out.
"""

import dis
import inspect
import re
import site
import sysconfig
from argparse import Namespace
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from enum import Enum
from functools import cached_property, partial
from itertools import islice
from numbers import Number
from operator import attrgetter, itemgetter, methodcaller
from pathlib import Path
from types import (
    CodeType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

from druthers.data.layouts.chances import CHANCES

_PLAIN = (
    str, bytes, Number, np.generic, Enum, type(None), range, date, timedelta, re.Pattern,
    attrgetter, itemgetter, methodcaller,
)  # fmt: skip
_TABLES = (dict, list, tuple, set, frozenset, np.ndarray, pd.Index, pd.Series, pd.DataFrame)
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_MOST_DEPTH, _MOST_ENTRIES, _MOST_BYTES = 8, 10_000, 2**24
_UNPACKS = "**"  # among the words of code that passes on all of a dict


class Trait(NamedTuple):
    text: str
    is_table: bool = False  # which may hold a row for each item, and so grow with the list


Traits = dict[str, Trait]


class Identity:
    """A mark is `settings.tables`, two checksums, and then one of each name that is state."""

    def __init__(self, describe: Callable[[], Traits]) -> None:
        self._describe = describe
        self._traits = self._by_checksum()
        self._state: set[str] = set()
        self._answers = 0
        self._mark = ""

    def matches(self, mark: str, has_same_items: bool) -> bool:
        recorded = mark.split(".")
        compared = 2 if has_same_items else 1
        if self._checksums(recorded[2:])[:compared] != recorded[:compared]:
            return False
        self._state.update(recorded[2:])
        return True

    def mark_of_answer(self) -> str:
        self._answers += 1
        if self._answers.bit_count() == 1:  # ever more rarely, as a judge may refer to much data
            self._state.update(
                name for name, _ in self._by_checksum().items() ^ self._traits.items()
            )
            self._mark = ".".join([*self._checksums(self._state), *sorted(self._state)])
        return self._mark

    def _by_checksum(self) -> Traits:
        return {_checksum(name): trait for name, trait in self._describe().items()}

    def _checksums(self, state: Collection[str]) -> list[str]:
        kept = sorted((name, trait) for name, trait in self._traits.items() if name not in state)
        return [
            _checksum(
                repr([(name, trait.text) for name, trait in kept if trait.is_table == tables])
            )
            for tables in (False, True)
        ]


def _checksum(text: str) -> str:
    return f"{crc32(text.encode(errors='backslashreplace')):08x}"


def file_or_word(name: str, word: str) -> Traits:
    """A file is known by its name and contents, however the path to it is written."""
    option, _, path = word.rpartition("=")
    with suppress(OSError, ValueError):
        if (file := Path(path.removeprefix("@")).resolve()).is_file():
            with file.open("rb") as stream:
                contents = Trait(str(crc32(stream.read(_MOST_BYTES))))
            return {name: Trait(f"{option}={file.name}"), f"{name} contents": contents}
    return {name: Trait(word)}


def traits_of(function: object) -> Traits:
    return dict(_walk(function, ("judge",), set(), set()))


def _walk(
    value: object, path: tuple[str, ...], words: set[str], seen: set[int]
) -> Iterator[tuple[str, Trait]]:
    """`words` are the names and strings in the code that refers to the value."""
    name = " ".join(path)
    if isinstance(value, dict) and (keys := words & value.keys()):
        members = {key: value.get(key) for key in keys}  # of some settings, those that it reads
        if _UNPACKS in words:
            members[_UNPACKS] = [entry for entry in list(value.items()) if entry[0] not in keys]
    elif isinstance(value, Path):
        yield from file_or_word(name, str(value)).items()
        return
    elif isinstance(value, (*_PLAIN, *_TABLES, CodeType)):
        yield name, Trait(_text(value, {}), isinstance(value, _TABLES))
        return
    else:
        yield name, Trait("" if isinstance(value, FunctionType) else _kind(value))
        if id(value) in seen or len(path) > _MOST_DEPTH:
            return
        seen.add(id(value))
        members, words = _members(value, words)
    for key in sorted(members):
        yield from _walk(members[key], (*path, key), words, seen)


def _members(value: object, words: set[str]) -> tuple[dict[str, object], set[str]]:
    """What decides its behaviour, and the words that say which parts of those matter."""
    if isinstance(value, partial):
        arguments = {str(at): argument for at, argument in enumerate(value.args)}
        return {"()": value.func, **arguments, **value.keywords}, words | _words(value.func)
    if isinstance(value, MethodType):
        return {"()": value.__func__, "self": value.__self__}, {value.__name__}
    if inspect.isbuiltin(value):  # such as the `get` of some scores
        return {"self": value.__self__}, set()
    if isinstance(value, FunctionType):
        return _of_function(value), _words(value)
    if isinstance(value, property | cached_property):
        return {"()": _unwrapped(value)}, words
    if isinstance(value, ModuleType) and _is_library(value):
        return {}, words
    return _of_object(value, words)


def _of_object(value: object, words: set[str]) -> tuple[dict[str, object], set[str]]:
    attributes = dict(getattr(value, "__dict__", {}))
    wanted = words | {"__call__", "__wrapped__"}
    members: dict[str, object] = {}
    kinds = type(value).__mro__
    for kind in reversed(kinds):
        for name, method in vars(kind).items():
            method = _unwrapped(method)
            if not callable(method) or (name.startswith("__") and name != "__call__"):
                continue
            if not _is_library(kind):
                wanted |= _words(method)
                if name in wanted and kind is not kinds[0]:  # for `super()`
                    members[f"{kind.__name__}.{name}"] = method
            elif name in wanted:  # as of a provider's client, whose settings it may all use
                wanted |= {key for key, each in attributes.items() if _is_setting(key, each)}
    is_users = isinstance(value, Namespace | SimpleNamespace) or not _is_library(kinds[0])
    if is_users and not wanted & attributes.keys():  # then it is passed on whole
        wanted |= attributes.keys()
    for name in wanted:
        with suppress(AttributeError):
            member = inspect.getattr_static(value, name)  # a property could make a call
            is_slot = isinstance(member, MemberDescriptorType)
            members[name] = getattr(value, name) if is_slot else member
    return members, wanted


def _is_setting(name: str, value: object) -> bool:
    """Of a library's object. It may also wrap a function of the user's, under any name."""
    if isinstance(value, FunctionType):
        return not _is_library(value.__code__)
    return name[0] != "_" and isinstance(value, (*_PLAIN, np.ndarray))


def _unwrapped(method: object) -> object:
    if isinstance(method, property):
        return method.fget
    if isinstance(method, cached_property):
        return method.func
    return method.__func__ if isinstance(method, classmethod | staticmethod) else method


def _of_function(function: FunctionType) -> dict[str, object]:
    code = function.__code__
    members: dict[str, object] = {"()": function.__qualname__}
    if not _is_library(code):  # whose upgrade makes no other judge
        used = _globals(code) & function.__globals__.keys()
        members = {"()": code} | {name: function.__globals__[name] for name in used}
        members |= {f".{name}": each for name, each in dict(vars(function)).items()}
    members |= {str(at): default for at, default in enumerate(function.__defaults__ or ())}
    members |= function.__kwdefaults__ or {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not yet set
            members[name] = cell.cell_contents
    return members


def _globals(code: CodeType) -> set[str]:
    loaded = (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    return set(loaded).union(*map(_globals, filter(inspect.iscode, code.co_consts)))


def _is_library(value: type | ModuleType | CodeType) -> bool:
    try:
        return inspect.getfile(value).startswith(_LIBRARIES)
    except (OSError, TypeError):  # built in, or typed at a prompt
        return "__main__" not in (getattr(value, "__module__", ""), getattr(value, "__name__", ""))


def _words(function: object) -> set[str]:
    code = getattr(function, "__code__", function)
    wrapped = inspect.getattr_static(function, "__wrapped__", None) if callable(function) else None
    words = set() if wrapped is None else _words(wrapped)
    if not isinstance(code, CodeType) or _is_library(code):
        return words
    # A reply would pick the items "a" and "b" out of a table of scores, and hide the others.
    words |= {constant for constant in code.co_consts if isinstance(constant, str)} - CHANCES.keys()
    if any(step.opname == "DICT_MERGE" for step in dis.get_instructions(code)):
        words.add(_UNPACKS)
    return words.union(code.co_names, *map(_words, code.co_consts))


def _kind(value: object) -> str:
    named = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
    return str(getattr(named, "__qualname__", ""))


def _text(value: object, seen: dict[int, object], depth: int = 0) -> str:
    """The same in every process, unlike `repr`, which may give an address or a set's order."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if depth > _MOST_DEPTH or id(value) in seen:
        return _kind(value)
    if not isinstance(value, tuple | frozenset):  # which Python may or may not share
        seen[id(value)] = value  # kept, or its number could be used again
    entries = [_text(entry, seen, depth + 1) for entry in islice(_entries(value), _MOST_ENTRIES)]
    return _checksum(repr([_kind(value), entries]))


def _entries(value: object) -> Iterable[object]:
    """Copied in one step, since other calls may be adding to them."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_consts
    if isinstance(value, FunctionType):
        return sorted(_of_function(value).items())
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.index, value.head(_MOST_ENTRIES).to_numpy()
    if isinstance(value, np.ndarray | pd.Index):
        return list(np.asarray(value).flat[:_MOST_ENTRIES].tolist())
    if isinstance(value, set | frozenset):
        return sorted(_text(entry, {}, _MOST_DEPTH - 2) for entry in list(value))
    if isinstance(value, dict | list | tuple):
        return list(value.items() if isinstance(value, dict) else value)
    return () if _is_library(type(value)) else list(getattr(value, "__dict__", {}).items())
