"""What a layout is."""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

from druthers.data.labels import heading
from druthers.data.options import ReadOptions
from druthers.data.table import Table

#: Role to the headings that may play it, most fitting first.
Roles = Mapping[str, tuple[str, ...]]
#: Appends to the list whatever the user should be told.
Step = Callable[[Table, ReadOptions, list[str]], Table]

_WHO = ("user", "respondent", "participant", "person", "voter", "judge", "rater", "annotator")
USER = tuple(who + end for who in (*_WHO, "worker") for end in ("", "_id"))
ITEM = ("item", "item_id", "itemid")
QUESTION = ("question", "question_id")
#: What a long table of sets may have besides its items and their marks.
OF_SETS: Roles = {"question": QUESTION, "team": ("team", "team_id")}
TIES = ("tie", "tied", "ties", "is_tie", "draw", "drawn", "draws", "is_draw")
_ANY_LAYOUT: Roles = {"user": USER, "count": ("count",), "weight": ("weight",)}


@lru_cache(maxsize=2**16)
def squeezed(name: str) -> str:
    """The same for best_worst, "best worst", best-worst and best/worst."""
    return re.sub(r"[\s_.#/-]", "", name)


@dataclass(frozen=True)
class Layout:
    """How to get one of two results from a table.

    Pairs have the roles `a` and `b` and the numbers `grade`. Sets have the role `item` and the
    numbers `level`, lowest for the best, in questions told apart by `user` and `question`.
    """

    name: str
    required: Roles
    read: Step  # works out the numbers, and drops rows that have none
    optional: Roles = field(default_factory=dict)  # besides user, count and weight
    arrange: Step | None = None  # works out the roles that no single column holds
    pairs: bool = True
    sided: bool = True
    #: Values of the role `criterion` are never mixed. Of several, this one is read.
    main_criterion: str | None = None
    #: Another program's, whose codes apply only where its own headings show that it wrote the file.
    is_export: bool = False
    row_is_person: bool = False

    @cached_property
    def roles(self) -> Roles:
        ties = {"tie": TIES} if self.pairs and self.required else {}
        return {**_ANY_LAYOUT, **ties, **self.optional, **self.required}

    def found(self, headings: Collection[str], options: ReadOptions) -> dict[str, str]:
        """Role to heading. A column that the user has named plays no other role."""
        named = {heading(role): heading(name) for role, name in options.columns.items()}
        taken = {*named.values(), *map(heading, options.covariates)}
        situated = {heading(name) for name, _ in options.situated()}
        written = {squeezed(name): name for name in headings if name not in taken}
        found = {}
        for role, usual in self.roles.items():
            names = [n if n in headings else written.get(squeezed(n), n) for n in usual]
            names = [named[role]] if role in named else [n for n in names if n not in taken]
            if role not in self.required:
                names = [name for name in names if name not in situated]
            if name := next((name for name in names if name in headings), None):
                found[role] = name
        return found

    def takes(self, options: ReadOptions) -> bool:
        return all(heading(role) in (*self.roles, "anchor") for role in options.columns)

    def fits(self, headings: Collection[str], options: ReadOptions) -> bool:
        present = set(map(squeezed, headings))
        usual = sum(not present.isdisjoint(map(squeezed, n)) for n in self.required.values())
        if usual < len(self.required) and not options.columns:
            return False  # as below, but quickly
        if self.is_export and 2 * usual < len(self.required):
            return False
        return self.takes(options) and set(self.required) <= set(self.found(headings, options))

    def bind(self, table: Table, options: ReadOptions) -> Table:
        found = self.found(table.headings, options)
        roles = {role: table.position(name) for role, name in found.items()}
        is_guess = (
            not found.get("user", "user").startswith("user") and "user" not in options.columns
        )
        if is_guess and not table.is_readable(roles["user"]):  # such as a judge's settings
            del roles["user"]
        return replace(table, roles=roles)
