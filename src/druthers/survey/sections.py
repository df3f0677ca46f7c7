"""A TOML file's tables, whose values come out with the right type or not at all."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

from druthers.core.errors import InputError
from druthers.core.wording import quoted, some, suggestion
from druthers.data import labels


class Section:
    def __init__(self, path: Path, where: str, values: dict[str, Any]) -> None:
        self.path, self._where, self.values = path, where, values

    @classmethod
    def of_file(cls, path: Path) -> Self:
        try:
            return cls(path, "", tomllib.loads(path.read_text("utf-8-sig")))
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise InputError(f"{path}: this is not UTF-8 text. Save it as UTF-8.") from None
        except tomllib.TOMLDecodeError as error:
            raise InputError(
                f'{path}: {error}. Write each setting once, as name = "text in straight quotes". '
                "Put a name in quotes too, if it has spaces or letters beyond A to Z."
            ) from None

    def error(self, key: str, problem: str) -> InputError:
        return InputError(f"{self.path}: {quoted(key)}{self._where} {problem}")

    def allow(self, keys: Collection[str], above: Collection[str] = ()) -> None:
        """`above` are the keys of the file's top, which are easily written below a heading."""
        for key in self.values:
            if key in above and key not in keys:
                raise self.error(key, "belongs above the first [heading]. Move it there.")
            if key not in keys:
                hint = suggestion(key, keys) or f" Use {some(list(keys), 40)}."
                raise self.error(key, f"is not known.{hint}")

    def require(self, *keys: str) -> None:
        for key in keys:
            if key not in self.values:
                raise self.error(key, "is missing. Add it.")

    def text(self, key: str, default: str = "") -> str:
        value = self.values.get(key)
        if value is not None and not (isinstance(value, str) and value.strip()):
            raise self.error(key, "must be some text, in quotes.")
        return default if value is None else str(value).strip()

    def one_of(self, key: str, known: Collection[str], default: str) -> str:
        if (value := self.text(key, default)) not in known:
            hint = suggestion(value, known) or f" Use one of {some(list(known), 12)}."
            raise self.error(key, f"cannot be {quoted(value)}.{hint}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        if not isinstance(value := self.values.get(key, default), bool):
            raise self.error(key, "must be true or false, without quotes.")
        return value

    def number(self, key: str, default: int, least: int, most: int) -> int:
        value = self.values.get(key, default)
        if type(value) is not int or not least <= value <= most:
            raise self.error(key, f"must be a whole number from {least} to {most:,}, unquoted.")
        return value

    def texts(self, key: str) -> list[str]:
        """One label or a list of them, as a table's cells would be read."""
        value = self.values.get(key, [])
        values = value if isinstance(value, list) else [value]
        if not all(type(each) in (str, int, float) and str(each).strip() for each in values):
            raise self.error(key, 'must be a list of texts, such as ["Yes", "No"].')
        found: list[str] = labels(values).tolist()
        return found

    def file(self, key: str) -> Path:
        """Named from the study file's folder."""
        return self.path.parent / Path(self.text(key)).expanduser()

    def section(self, key: str) -> "Section":
        if not isinstance(value := self.values.get(key, {}), dict):
            raise self.error(key, f"must be a table: write [{key}], or {key} = {{name = ...}}.")
        return self.within(key, value)

    def within(self, key: str, values: dict[str, Any]) -> "Section":
        return Section(self.path, f" in {key if self._where else f'[{key}]'}{self._where}", values)

    def sections(self, key: str) -> list["Section"]:
        value = self.values.get(key, [])
        if not (isinstance(value, list) and all(isinstance(each, dict) for each in value)):
            raise self.error(key, f"needs two brackets: write [[{key}]] above each.")
        return [
            Section(self.path, f" in [[{key}]] number {number}", each)
            for number, each in enumerate(value, 1)
        ]
