"""What a respondent sends, as the answer that is stored."""

from collections.abc import Mapping
from typing import Any

from druthers.core.answers import Verdict
from druthers.survey.study import Answer, Study

BODY_BYTES = 4096
_FIELDS = {
    "pairs": {"outcome"},
    "best-worst": {"best", "worst"},
    "choice": {"chosen"},
    "ranking": {"order"},
}


class RefusalError(Exception):
    """A request that is not granted: its HTTP status, why, and anything more for the page."""

    def __init__(self, code: int, detail: str, **more: object) -> None:
        super().__init__(detail)
        self.code, self.reply = code, {"detail": detail, **more}


def answer_of(study: Study, reply: Mapping[str, Any]) -> Answer:
    """A set's members are named by their places in it, from 0."""
    fields = _FIELDS[study.kind] | ({"anchor"} if study.anchor == "dual" else set())
    if reply.keys() != fields:
        raise RefusalError(422, f"Send question and {' and '.join(sorted(fields))}, and no more.")
    if "outcome" in reply:
        return str(reply["outcome"])
    verdict = [Verdict[reply["anchor"].upper()].value] if "anchor" in reply else []
    return _groups(study, reply) + verdict


def _groups(study: Study, reply: Mapping[str, Any]) -> list[int]:
    places = range(study.alternatives)
    match dict(reply):
        case {"best": best, "worst": worst} if best != worst and max(best, worst) in places:
            return [0 if at == best else 2 if at == worst else 1 for at in places]
        case {"chosen": chosen} if chosen in (offered := [*places, *["none"] * study.none]):
            return [int(each != chosen) for each in offered]
        case {"order": order} if sorted(order) == list(places):
            return [order.index(at) for at in places]
    raise RefusalError(
        422, f"Give places from 0 to {places[-1]}: none twice, and in an order, all."
    )
