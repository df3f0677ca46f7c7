"""Background questions, and the screen-outs and quotas that rest on their answers."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from druthers.data.interviews import AS_NUMBER

KINDS = ("one", "several", "number")
#: The option picked; or for each option offered, whether it was ticked; or a number.
Given = str | dict[str, bool] | float
#: By the question's name.
Backgrounds = Mapping[str, Given]
#: Options, or ranges of numbers as [least, most]. An answer meets it by meeting any of them.
Condition = list[Any]


def meets(given: Given | None, condition: Condition) -> bool:
    if isinstance(given, int | float):
        return any(least <= given <= most for least, most in condition)
    return any(option in condition for option in picked(given))


def picked(given: Given | None) -> list[str]:
    if isinstance(given, dict):
        return [option for option, is_ticked in given.items() if is_ticked]
    return [given] if isinstance(given, str) else []


@dataclass(frozen=True)
class BackgroundQuestion:
    name: str
    question: str
    options: list[str]
    screen_out: Condition
    kind: str = "one"
    none: str = ""  # of several options, the one that goes with no other
    least: float = 0
    most: float = 0
    decimals: int = 0  # two at most, so that "1,000" is never taken for one

    def fields(self) -> dict[str, Any]:
        """Of its step."""
        own: dict[str, dict[str, Any]] = {
            "one": {"options": self.options},
            "several": {"options": self.options, "none": self.none},
            "number": {"min": self.least, "max": self.most, "decimals": self.decimals},
        }
        return {"name": self.name, "prompt": self.question, "kind": self.kind, **own[self.kind]}

    def given(self, reply: Mapping[str, Any]) -> Given | None:
        """None if the reply is no answer to this question."""
        match self.kind, reply:
            case "one", {"option": option} if option in self.options:
                return str(option)
            case "several", {"options": [_, *more] as ticked} if {*ticked} <= {*self.options}:
                if not (more and self.none in ticked):
                    return {option: option in ticked for option in self.options}
            case "number", {"number": typed}:
                return self._number(_written(typed))
        return None

    def _number(self, typed: str) -> float | None:
        """In the digits of any script, with a point, a comma or the Arabic decimal mark."""
        text = re.sub("[,\u066b]", ".", typed.strip())
        if not re.fullmatch(rf"-?(\d+|(?=\.\d))(\.\d{{0,{self.decimals}}})?", text):
            return None
        return float(text) + 0.0 if self.least <= float(text) <= self.most else None

    def columns(self) -> list[str]:
        """Its headings in the export."""
        if self.kind == "several":
            return [f"{self.name}: {option}" for option in self.options]
        return [self.name + AS_NUMBER * (self.kind == "number")]

    def cells(self, given: Given | None) -> list[str]:
        """Under `columns`. What someone was not asked, or not offered, is empty."""
        if isinstance(given, dict):
            return [{True: "yes", False: "no", None: ""}[given.get(own)] for own in self.options]
        return [""] * len(self.columns()) if given is None else [_written(given)]

    def longest_reply(self) -> int:
        """In bytes."""
        ticked = self.options if self.kind == "several" else []
        return len(json.dumps({"name": self.name, "options": ticked}, ensure_ascii=False).encode())


@dataclass(frozen=True)
class Quota:
    limit: int
    when: dict[str, Condition]  # by background question

    def covers(self, background: Backgrounds) -> bool:
        return all(meets(background.get(name), own) for name, own in self.when.items())

    def __str__(self) -> str:
        conditions = (
            f"{name}: {' or '.join(map(_written, own))}" for name, own in self.when.items()
        )
        return "; ".join(conditions) or "Everyone"


def _written(value: str | float | list[float]) -> str:
    if isinstance(value, list):
        return " to ".join(map(_written, value))
    return value if isinstance(value, str) else f"{value:.15g}"
