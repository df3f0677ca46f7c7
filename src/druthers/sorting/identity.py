"""Telling one judge from another without asking it anything, since a call may cost money.

A judge is described by its traits: a command's words and the files that they name; a function's
code and the values that it refers to. A trait that changes while the judge works, such as a count
of calls, a cache or a log, is its state and is left out.
"""

import dis
import inspect
import site
import sysconfig
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import partial
from itertools import islice
from numbers import Number
from pathlib import Path
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import NamedTuple
from zlib import crc32

import numpy as np
import pandas as pd

_PLAIN = (str, bytes, Number, np.generic, Enum, type(None))
_TABLES = (dict, list, tuple, set, frozenset, np.ndarray, pd.Index, pd.Series, pd.DataFrame)
_LIBRARIES = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())
_MOST_DEPTH, _MOST_ENTRIES, _MOST_BYTES = 8, 10_000, 2**24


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


def file_or_word(word: str) -> Trait:
    """A file is known by its name and contents, however the path to it is written."""
    option, _, path = word.rpartition("=")
    with suppress(OSError, ValueError):
        if (file := Path(path).resolve()).is_file():
            with file.open("rb") as stream:
                return Trait(f"{option}={file.name}:{crc32(stream.read(_MOST_BYTES))}")
    return Trait(word)


def traits_of(function: object) -> Traits:
    return dict(_walk(function, ("judge",), set(), set()))


def _walk(
    value: object, path: tuple[str, ...], words: set[str], seen: set[int]
) -> Iterator[tuple[str, Trait]]:
    """`words` are the names and strings in the code that refers to the value."""
    name = " ".join(path)
    if isinstance(value, dict) and (keys := words & value.keys()):
        members = {key: value.get(key) for key in keys}  # of some settings, those that it reads
    elif isinstance(value, Path):
        yield name, file_or_word(str(value))
        return
    elif isinstance(value, (*_PLAIN, *_TABLES, CodeType)):
        yield name, Trait(_text(value), isinstance(value, _TABLES))
        return
    else:
        yield name, Trait("" if isinstance(value, FunctionType) else _text(value))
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
    if isinstance(value, FunctionType):
        return _of_function(value), _words(value)
    if isinstance(value, ModuleType) and _is_library(value):
        return {}, words
    wanted = words | {"__call__", "__wrapped__"}
    for kind in type(value).__mro__:
        for name, method in vars(kind).items():
            if not callable(method) or (name.startswith("__") and name != "__call__"):
                continue
            if not _is_library(kind):
                wanted |= _words(method)
            elif name in wanted:  # as of a provider's client, whose settings it may all use
                attributes = dict(getattr(value, "__dict__", {})).items()
                wanted |= {
                    key for key, each in attributes if key[0] != "_" and isinstance(each, _PLAIN)
                }
    members = {}
    for name in wanted:
        with suppress(AttributeError):
            member = inspect.getattr_static(value, name)  # a property could make a call
            is_slot = isinstance(member, MemberDescriptorType)
            members[name] = getattr(value, name) if is_slot else member
    return members, wanted


def _of_function(function: FunctionType) -> dict[str, object]:
    code = function.__code__
    members: dict[str, object] = {"()": function.__qualname__}
    if not _is_library(code):  # whose upgrade makes no other judge
        used = _globals(code) & function.__globals__.keys()
        members = {"()": code} | {name: function.__globals__[name] for name in used}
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
    if not isinstance(code, CodeType) or _is_library(code):
        return set()
    strings = (constant for constant in code.co_consts if isinstance(constant, str))
    return {*code.co_names, *strings}.union(*map(_words, code.co_consts))


def _text(value: object, depth: int = 0) -> str:
    """The same in every process, unlike `repr`, which may give an address or a set's order."""
    if isinstance(value, _PLAIN):
        return repr(value)
    if isinstance(value, CodeType):
        return _text((value.co_code, value.co_names, value.co_consts), depth)
    if isinstance(value, FunctionType) and not _is_library(value.__code__):
        return _text(value.__code__, depth)
    if not isinstance(value, _TABLES) or depth > _MOST_DEPTH:
        named = value if inspect.isroutine(value) or inspect.isclass(value) else type(value)
        return str(getattr(named, "__qualname__", ""))
    if isinstance(value, pd.Series | pd.DataFrame):
        return _text((value.index, value.head(_MOST_ENTRIES).to_numpy()), depth)
    if isinstance(value, np.ndarray | pd.Index):
        return _text(np.asarray(value).flat[:_MOST_ENTRIES].tolist(), depth)
    # Copied in one step, since other calls may be adding to it.
    entries = list(value.items() if isinstance(value, Mapping) else value)
    if isinstance(value, set | frozenset):
        return _checksum(repr(sorted(_text(entry, depth + 1) for entry in entries)))
    return _checksum(repr([_text(entry, depth + 1) for entry in islice(entries, _MOST_ENTRIES)]))
