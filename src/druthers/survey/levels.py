"""A conjoint study's levels: as they are shown, and as `fit` will read them in the export."""

from functools import cached_property

import numpy as np
import pandas as pd

from druthers.analysis.design.space import Space
from druthers.core.arrays import Integers
from druthers.core.errors import InputError
from druthers.core.profiles import NONE, Profiles
from druthers.core.wording import quoted, some
from druthers.data import interviews, read_answers
from druthers.data.conjoint import cells
from druthers.data.conjoint.shown import describing
from druthers.data.formats import frames
from druthers.data.labels import heading
from druthers.survey.study import Shown, Study


class Levels:
    def __init__(self, study: Study) -> None:
        self._named, self._none = study.attributes, study.none
        self._levels = list(study.attributes.values())
        self._places = [{level: at for at, level in enumerate(own)} for own in self._levels]
        sizes = np.array(list(map(len, self._levels)))
        self.space = Space(sizes, np.array(study.bans, np.int64).reshape(-1, len(sizes)))

    def places(self, shown: Shown) -> list[tuple[int, ...]]:
        return [tuple(map(dict.__getitem__, self._places, profile)) for profile in shown]

    def texts(self, profiles: Integers) -> Shown:
        return [list(map(list.__getitem__, self._levels, own)) for own in profiles.tolist()]

    @cached_property
    def singly(self) -> Profiles:
        """For each level in turn, a profile with only that; then "none", if it is offered.

        Their utilities add up to every profile's, but for interactions, which are left out.
        """
        count = int(self.space.start[-1])
        attributes, values = [], np.full((count + self._none, len(self._levels)), np.nan)
        for at, (name, levels) in enumerate(self._named.items()):
            table = frames.from_pandas(pd.DataFrame({name: levels}), "The attributes")
            own = describing(table, {name: table.column(0)})
            attribute, values[self.space.span(at), at] = cells.learned(own, name, 0, False)
            attributes.append(attribute)
        return Profiles(tuple(attributes), values, np.arange(len(values)) == count)

    def as_written(self) -> dict[tuple[str, str], str]:
        """Each level's text in the study, by its attribute and its text in a fit."""
        return {
            (attribute.name, attribute.text(value)): level
            for at, attribute in enumerate(self.singly.attributes)
            for value, level in zip(
                self.singly.values[self.space.span(at), at], self._levels[at], strict=True
            )
        }

    def check_readable(self, source: str) -> None:
        """Reads made-up answers, since a name such as "position" is not taken for an attribute."""
        for name in (name for name in self._named if interviews.is_own(heading(name))):
            raise InputError(f"{source}: the export has a column {quoted(name)}. Rename yours.")
        for at, (name, levels) in enumerate(self._named.items()):
            read = pd.Index(self.singly.values[self.space.span(at), at])
            if read.hasnans:
                raise InputError(
                    f"{source}: under {quoted(name)}, {some(pd.Index(levels)[read.isna()])} would "
                    "be read as an empty cell, and get no part-worth. Reword it, as in 'None'."
                )
            if read.has_duplicates:
                alike = pd.Index(levels)[read.duplicated(keep=False)]
                raise InputError(
                    f"{source}: under {quoted(name)}, {some(alike)} would be read as one level. "
                    "Reword them."
                )
        random, size = np.random.default_rng(0), 4 * max(100, *map(len, self._levels))
        row = np.arange(size)
        keys = {"user": row // 40, "question": row // 4, "alternative": row % 4 + 1}
        frame = pd.DataFrame(keys | {"chosen": (row % 4 == 0).astype(int)})
        for name, levels in self._named.items():
            frame.insert(0, name, random.permutation(np.resize(levels, size)), True)
        try:
            profiles = read_answers(frame).answers.profiles
        except InputError as error:
            raise InputError(
                f"{source}: the answers to this study could not be read. Rename or reword the "
                f"attribute at fault. {error}"
            ) from None
        found = [each.name for each in profiles.attributes] if profiles else []
        for name in (name for name in self._named if name not in found or heading(name) == NONE):
            raise InputError(
                f"{source}: in the export, {quoted(name)} would not be taken for an attribute. "
                "Give it a longer name."
            )
