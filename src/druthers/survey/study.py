"""What a survey asks, of whom and in what words; and that as the database remembers it."""

import json
import os
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import quote

import numpy as np
import pandas as pd

from druthers.core.features import Features
from druthers.survey.items import Items
from druthers.survey.screening import BackgroundQuestion, Backgrounds, Quota, meets
from druthers.survey.words import PROMPTS, WORDS

Status = Literal["unfinished", "complete", "screened_out", "quota_full", "declined"]
#: What a question shows, in order: items' labels, or for each profile its levels.
Shown = list[Any]
#: Of a pair, "a", "b" or "tie". Of a set, a group for each member, 0 being the best; "none of
#: these" counts as the last member. A `Verdict` follows the groups, if the study asks for one.
Answer = str | list[int]
MOST_QUESTIONS = 1000


@dataclass(frozen=True)
class Study:
    items: Items  # none, if there are attributes
    kind: str = "pairs"
    alternatives: int = 2
    questions: int = 20
    prompt: str = PROMPTS["pairs"]
    hide_labels: bool = False
    attributes: dict[str, list[str]] = field(default_factory=dict)  # with their levels
    bans: list[list[int]] = field(default_factory=list)  # as `read_bans` gives them
    none: bool = False
    anchor: str = ""  # "dual" asks a verdict on each set; "direct" asks about items at the end
    design: list[list[Shown]] = field(default_factory=list)  # each version's questions
    holdouts: list[Shown] = field(default_factory=list)  # asked besides the adaptive `questions`
    model: Path | None = None
    #: Made from a list of items and options, with no study file. Its interviews have no final
    #: status, its items may change, and its export has the answers alone.
    is_plain: bool = True
    language: str = "en"
    direction: str = "ltr"
    words: dict[str, str] = field(default_factory=dict)
    introduction: str = ""
    consent: str = ""
    own_ranking: bool = True
    shared_device: bool = True
    background: list[BackgroundQuestion] = field(default_factory=list)
    quotas: list[Quota] = field(default_factory=list)
    use_unfinished: bool = True
    speeder_seconds: float | None = None
    id_parameter: str = ""
    earlier_id_parameters: list[str] = field(default_factory=list)  # in links already sent
    by_invitation: bool = False
    redirects: dict[str, str] = field(default_factory=dict)

    @cached_property
    def places(self) -> dict[str, int]:
        return {label: place for place, label in enumerate(self.items.labels.tolist())}

    @property
    def all_questions(self) -> int:
        return self.questions + len(self.holdouts)

    @property
    def used_statuses(self) -> tuple[Status, ...]:
        """Of the interviews whose answers are fitted."""
        return ("complete", "unfinished") if self.use_unfinished else ("complete",)

    @property
    def all_words(self) -> dict[str, str]:
        return WORDS | self.words

    def screens_out(self, background: Backgrounds) -> bool:
        return any(meets(background.get(each.name), each.screen_out) for each in self.background)

    def redirect(self, ending: str, panel_id: str | None) -> str | None:
        """Panels know three endings, so the two others go where the nearest one does."""
        nearest = {"declined": "screened_out", "closed": "quota_full"}.get(ending, ending)
        address = self.redirects.get(nearest)
        if address and "{id}" in address and not panel_id:  # a migration dropped the ID
            return None
        return address and address.replace("{id}", quote(panel_id or "", safe=""))

    def to_json(self, folder: Path) -> str:
        """Paths lead from `folder`, the database's, so that the two can be moved together."""
        items, features = self.items, self.items.features
        listed = {
            "labels": items.labels.tolist(),
            "pictures": {item: _from(folder, path) for item, path in items.pictures.items()},
            "features": features
            and [features.labels.tolist(), features.names, features.values.tolist()],
        }
        own = asdict(replace(self, items=Items(pd.Index([])), design=[]))
        model = self.model and _from(folder, self.model)
        return json.dumps(own | {"items": listed, "design": self.design, "model": model})

    @classmethod
    def from_json(cls, text: str, folder: Path) -> Self:
        own = json.loads(text)
        listed, features = own["items"], None
        if listed["features"]:
            labels, names, values = listed["features"]
            features = Features(pd.Index(labels, dtype=str), tuple(names), np.array(values))
        pictures = {int(at): (folder / name).resolve() for at, name in listed["pictures"].items()}
        own["items"] = Items(pd.Index(listed["labels"], dtype=str), features, pictures)
        own["model"] = own["model"] and (folder / own["model"]).resolve()
        own["background"] = [BackgroundQuestion(**each) for each in own["background"]]
        own["quotas"] = [Quota(**each) for each in own["quotas"]]
        return cls(**own)


def _from(folder: Path, path: Path) -> str:
    on_one_drive = path.drive == folder.drive
    return Path(os.path.relpath(path, folder) if on_one_drive else path).as_posix()
