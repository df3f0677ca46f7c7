"""What a model file's manifest must look like, so that damage shows on loading and not later."""

from types import NoneType
from typing import Any

_TEXT, _NUMBER = (str, NoneType), (int, float)
_TABLE = {"labels": [str], "names": [str]}
#: A type or a tuple of types; a list of one shape; or the shapes of some keys, which may be absent.
SHAPE: dict[str, Any] = {
    "settings": {"method": str, "seed": int, "max_passes": (int, NoneType), "of_method": dict},
    "fit": {"log_evidence": _NUMBER, "converged": bool, "passes": int, "notes": [str]},
    **{key: [str] for key in ("notes", "warnings", "users", "items", "covariate_names")},
    **dict.fromkeys(("by", "stands_for"), _TEXT),
    **dict.fromkeys(("name", "layout"), str),
    "set_size": (int, NoneType),
    "unplaced_raters": int,
    "lag": _NUMBER,
    "weight_unit": (*_NUMBER, NoneType),
    "reading": {"columns": dict, "outcomes": dict, "covariates": [str]},
    "features": {"item": _TABLE, "user": _TABLE},
    "attributes": [{"name": str, "levels": [str], "direction": int}],
    "circumstances": [{"name": str, "role": str, "levels": [str]}],
    "embeddings": [{"kind": str, "column": str}],
}


def check_manifest(value: Any, shape: Any = SHAPE) -> None:
    """Raises `TypeError`."""
    kind = type(shape) if isinstance(shape, list | dict) else shape
    if not isinstance(value, kind):
        raise TypeError(f"{value!r} is no {kind}")
    if isinstance(shape, dict) and isinstance(value, dict):
        for key in shape.keys() & value.keys():
            check_manifest(value[key], shape[key])
    elif isinstance(shape, list):
        # Of a million labels, one of each type will do.
        for member in {type(each): each for each in value}.values() if shape == [str] else value:
            check_manifest(member, shape[0])
