"""Finding a pretrained model's files, in a folder or on the Hugging Face hub."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from druthers.core.embeddings import Embedder
from druthers.core.errors import InputError
from druthers.core.wording import quoted

DEFAULTS = {
    "text": ("sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"),
    "picture": ("facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"),
}
_PACKAGES = ("huggingface_hub", "PIL", "safetensors", "tokenizers")
_OF_FOLDER = "sha256:"
_WEIGHTS = "model.safetensors"
_PROMPTS = "config_sentence_transformers.json"
_OWN_VECTORS = "Name another model, or bring your own vectors with --vector (in Python, vector=)."


@dataclass(frozen=True)
class Pretrained:
    """One revision of a model. Files are fetched as they are needed, and none is run as code."""

    embedder: Embedder

    def find(self, name: str) -> Path | None:
        if not self.embedder.revision.startswith(_OF_FOLDER):
            return _download(self.embedder, name)
        path = Path(self.embedder.model).expanduser() / name
        return path if path.is_file() else None

    def path(self, name: str) -> Path:
        if (path := self.find(name)) is None:
            raise self.unusable(f"it has no file {name}")
        return path

    def json(self, name: str) -> Any:
        text = self.path(name).read_bytes()
        try:
            return json.loads(text)
        except ValueError:
            raise self.unusable(f"its {name} is damaged") from None

    def default_prompt(self) -> str:
        settings = self.json(_PROMPTS) if self.find(_PROMPTS) else {}
        name, prompts = settings.get("default_prompt_name"), settings.get("prompts") or {}
        if name is not None and name not in prompts:
            raise self.unusable(f"its {_PROMPTS} lacks its default prompt, {name!r}")
        return str(prompts.get(name) or "")

    def config(self, **required: object) -> dict[str, Any]:
        """Its architecture, which must have these values or leave them at their defaults."""
        config: dict[str, Any] = self.json("config.json")
        for name, value in required.items():
            if config.get(name, value) != value:
                raise self.unusable(f"its {name} is {config[name]!r}, and only {value!r} is run")
        return config

    def weights(self) -> dict[str, np.ndarray]:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            weights = load_file(self.path(_WEIGHTS))
        except (SafetensorError, TypeError) as error:  # NumPy has no bfloat16
            raise self.unusable(f"its {_WEIGHTS} cannot be read ({error})") from None
        return {name: own.astype(np.float32, copy=False) for name, own in weights.items()}

    def unusable(self, why: str) -> InputError:
        own = self.embedder
        return InputError(f"{own.model} cannot embed {own.kind}s here: {why}. {_OWN_VECTORS}")


def require_extra(embedder: Embedder) -> None:
    if not all(map(find_spec, _PACKAGES)):
        raise InputError(
            f"Embedding {embedder.kind}s needs an extra: pip install 'druthers[embed]'"
        )


def pinned(embedder: Embedder) -> Embedder:
    """With the model's name, and the revision and prompt that every later use must have."""
    name, revision = embedder.model, embedder.revision
    folder = Path(name).expanduser()
    if revision.startswith(_OF_FOLDER) and not (folder.is_dir() and _checksum(folder) == revision):
        state = "has changed since" if folder.is_dir() else "is not here"
        raise InputError(
            f"The fit embedded its {embedder.kind}s with the folder {name}, which {state}. "
            "Put it back as it was, or fit again."
        )
    if revision:
        return embedder
    default = DEFAULTS[embedder.kind]
    if name in ("", default[0]):
        return replace(embedder, model=default[0], revision=default[1])
    if folder.is_dir():
        found = replace(embedder, revision=_checksum(folder))
    else:
        name, _, revision = name.partition("@")
        wanted = replace(embedder, model=name, revision=revision or "main")
        found = replace(wanted, revision=Pretrained(wanted).path("config.json").parent.name)
    return (
        replace(found, prompt=Pretrained(found).default_prompt()) if found.kind == "text" else found
    )


def _checksum(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("*.json"), *folder.glob("*/config.json"), folder / _WEIGHTS]):
        if path.is_file():
            with path.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return _OF_FOLDER + digest.hexdigest()


def _download(embedder: Embedder, name: str) -> Path | None:
    """None if the model has no such file."""
    import huggingface_hub as hub
    from huggingface_hub import errors

    model, revision, flag = embedder.model, embedder.revision, f"--{embedder.kind}-model"
    try:
        cached = hub.try_to_load_from_cache(model, name, revision=revision)
        if not isinstance(cached, str | None):  # known to be missing, with no need of a network
            return None
        if name == _WEIGHTS and not cached:
            logging.getLogger("druthers").warning("Downloading %s. Later runs reuse it.", model)
        return Path(hub.hf_hub_download(model, name, revision=revision))
    except (errors.HFValidationError, errors.RepositoryNotFoundError):
        raise InputError(
            f"{quoted(model)} is neither a folder nor an open model on the Hugging Face hub. "
            f"Check {flag}."
        ) from None
    except errors.RevisionNotFoundError:
        raise InputError(f"{model} has no revision {quoted(revision)}. Check {flag}.") from None
    except Exception as error:  # whose classes depend on the hub client's HTTP library
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(
            error, errors.LocalEntryNotFoundError
        ):
            return None
        reason = str(error.__cause__ or error).strip().partition("\n")[0]
        raise InputError(
            f"{model} is not on this machine, and its {name} could not be downloaded ({reason}). "
            "Run this once with a network; or run it on a machine that has one, and copy "
            f"{hub.constants.HF_HUB_CACHE} from there; or name a model's folder with {flag}."
        ) from error
