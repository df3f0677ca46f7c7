"""The model file's container: a zip of one JSON manifest, some `.npy` arrays, and any parts."""

import hashlib
import json
import os
import struct
import sys
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from druthers.core.errors import ModelFileError
from druthers.distributed.packed import OpenFile, Packed, spooled
from druthers.storage.atomic import OVERWRITE, check_kept, check_replaceable, replacing
from druthers.storage.suffixes import check_suffix

#: Raised when an older release could no longer read the file correctly.
FORMAT_VERSION = 3

# The first member, so that even a file that was cut short can be told from a foreign one.
_MANIFEST = "druthers.json"
_FIRST_NAME_AT = 30  # the fixed part of a zip member's header
_SAMPLES, _SAMPLED = 16, 4096  # stretches of a large array, and the numbers in each

# What zipfile, zlib, json and NumPy raise for bytes that are not what they should be.
_UNREADABLE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    KeyError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)


def check_model_path(path: Path, with_answers: bool = True, overwrite: bool = False) -> None:
    """Raise if no such model should be saved there. One that is there may keep its name."""
    check_replaceable(path)
    if fingerprint(path) is None:
        remedy = "For a table or a page, use druthers rank --format csv, or druthers report."
        check_suffix(path, "a model", ".druthers", ".zip", remedy=remedy)
    if overwrite:
        return
    check_kept(path, "a model", is_model)
    if not with_answers and is_model(path) and holds_answers(path):
        raise ModelFileError(
            f"{path} holds answers, which a model without its answers would lose. {OVERWRITE}"
        )


def is_model(path: Path) -> bool:
    """Even one that is damaged, or from a newer release."""
    with suppress(OSError), path.open("rb") as stream:
        return _is_ours(stream)
    return False


def holds_answers(path: Path) -> bool:
    """Of a model file. One that cannot be read may well hold some."""
    with suppress(*_UNREADABLE), zipfile.ZipFile(path) as archive:
        return bool(json.loads(archive.read(_MANIFEST))["users"])
    return True


def fingerprint(path: Path) -> str | None:
    """Tells versions of a model file apart by its members' checksums; None if it is no model."""
    if not path.is_file():
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            members = {own.filename: (own.CRC, own.file_size) for own in archive.infolist()}
    except _UNREADABLE:
        return None
    digest = hashlib.sha256(repr(sorted(members.items())).encode())
    return digest.hexdigest() if _MANIFEST in members else None


def write_archive(
    path: Path,
    manifest: Mapping[str, Any],
    arrays: Mapping[str, np.ndarray],
    parts: Sequence[Packed] = (),
) -> None:
    names = [f"parts/{number}.npz" for number in range(len(parts))]
    narrowed = [name for name, array in arrays.items() if _fits_single(np.asarray(array))]
    described = {"format_version": FORMAT_VERSION, "arrays": list(arrays), **manifest}
    described |= {"narrowed": narrowed} if narrowed else {}
    described |= {"parts": names} if parts else {}
    # A file that gains its first answers must not keep permissions that were meant for sharing.
    is_private = bool(manifest.get("users")) and not (is_model(path) and holds_answers(path))
    with (
        replacing(path, is_private) as stream,
        zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(described, allow_nan=False).encode())
        for name, array in arrays.items():
            array = np.asarray(array, np.float32 if name in narrowed else None)
            archive.compression = zipfile.ZIP_DEFLATED if _shrinks(array) else zipfile.ZIP_STORED
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)
        archive.compression = zipfile.ZIP_STORED
        for name, part in zip(names, parts, strict=True):
            with archive.open(name, "w", force_zip64=True) as member:
                member.write(part.read())


@np.errstate(over="ignore")
def _fits_single(array: np.ndarray) -> bool:
    """Whether these are many doubles, of which half the bytes are enough."""
    if array.dtype != np.float64 or array.size < _SAMPLES * _SAMPLED:
        return False
    return all((own.astype(np.float32) == own).all() for own in np.array_split(array, 64))


def _shrinks(array: np.ndarray) -> bool:
    """Deflating millions of unrelated floats gains little, and takes as long as an update."""
    if array.size < _SAMPLES * _SAMPLED:
        return True
    begins = np.linspace(0, array.size - _SAMPLED, _SAMPLES).astype(np.int64)
    sample = b"".join(array.flat[begin : begin + _SAMPLED].tobytes() for begin in begins)
    return len(zlib.compress(sample, 1)) < 0.7 * len(sample)


def read_archive(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Any `parts` of the manifest are given as `Packed`, and stay on disk."""
    try:
        stream = path.open("rb")
    except OSError as error:
        raise ModelFileError(
            f"Cannot read {path}: {error.strerror}. Give a model file from `druthers fit --out`."
        ) from error
    with stream:
        if not _is_ours(stream):
            raise ModelFileError(
                f"{path} is not a druthers model file. "
                "Make one with `druthers fit ANSWERS --out MODEL`."
            )
        try:
            with zipfile.ZipFile(stream) as archive:
                manifest = json.loads(archive.read(_MANIFEST))
                if manifest["format_version"] > FORMAT_VERSION:
                    raise too_new(path, f"has format version {manifest['format_version']}")
                if archive.testzip() is not None:  # before NumPy trusts a shape in a header
                    raise damaged(path)
                if "parts" in manifest:
                    manifest["parts"] = _parts(archive, manifest["parts"], stream, path)
                arrays = {name: _array(archive, name) for name in manifest["arrays"]}
                for name in manifest.pop("narrowed", ()):
                    arrays[name] = arrays[name].astype(np.float64)
                return manifest, arrays
        except _UNREADABLE as error:
            raise damaged(path) from error


def damaged(path: Path) -> ModelFileError:
    return ModelFileError(f"{path} is damaged or incomplete. Copy it again, or fit the model anew.")


def too_new(path: Path, reason: str) -> ModelFileError:
    return ModelFileError(
        f"{path} {reason}, which needs a newer release of druthers. Upgrade druthers to read it."
    )


def _is_ours(stream: BinaryIO) -> bool:
    if stream.read(_FIRST_NAME_AT + len(_MANIFEST))[_FIRST_NAME_AT:] == _MANIFEST.encode():
        return True
    # A zip tool that repacks the file may put the members in another order.
    try:
        with zipfile.ZipFile(stream) as archive:
            return _MANIFEST in archive.namelist()
    except _UNREADABLE:
        return False


def _parts(
    archive: zipfile.ZipFile, names: list[str], stream: BinaryIO, path: Path
) -> tuple[Packed, ...]:
    members = [archive.getinfo(name) for name in names]
    # A zip tool may have deflated them; and Windows cannot replace a file that is held open.
    if sys.platform == "win32" or any(own.compress_type != zipfile.ZIP_STORED for own in members):
        return spooled(map(archive.read, names))
    file = OpenFile(os.fdopen(os.dup(stream.fileno()), "rb"), path.resolve())

    def located(member: zipfile.ZipInfo) -> Packed:
        name_at = member.header_offset + _FIRST_NAME_AT
        name, extra = struct.unpack("<HH", file.read(name_at - 4, 4))  # their lengths
        return Packed(file, name_at + name + extra, member.file_size, member.CRC)

    return tuple(map(located, members))


def _array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)
