"""The items' picture files, which their owner may replace while a survey runs."""

import warnings
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from xml.etree import ElementTree
from zlib import crc32

from PIL import Image

from druthers.core.errors import InputError
from druthers.survey.pictures import without_metadata

_sound: dict[Path, str] = {}  # the version of each file that has been decoded


def version_of(path: Path) -> str:
    """Tells a browser's cache that this is another file, or that the file has changed."""
    try:
        status = path.stat()
    except OSError:
        return ""
    marks = path, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return f"{crc32(ascii(marks).encode()):x}"


def read_picture(path: Path) -> tuple[bytes, str]:
    """As `without_metadata`. Raises InputError unless a browser can draw all of it."""
    try:
        # It was inside the folder at the start, but may since have become a link that leads out.
        if path.resolve() != path or not path.is_file():
            raise ValueError("it is gone")
        version, picture = version_of(path), without_metadata(path.read_bytes())
        if _sound.get(path) != version:
            _decode(*picture)
            _sound[path] = version
    except (OSError, ValueError) as error:
        raise InputError(
            f"The picture {path} cannot be shown: {error}. Save it again as PNG or JPEG."
        ) from None
    return picture


def _decode(data: bytes, media_type: str) -> None:
    if media_type == "image/svg+xml":
        if ElementTree.fromstring(data).tag != "{http://www.w3.org/2000/svg}svg":
            raise ValueError('it does not begin with <svg xmlns="http://www.w3.org/2000/svg">')
        return
    try:
        with Image.open(BytesIO(data)) as image:
            image.verify()  # the checksums, which loading skips
        with Image.open(BytesIO(data)) as image:
            image.draft(None, (1, 1))  # a JPEG at an eighth of its size is far quicker
            image.load()
    except Image.DecompressionBombError:
        raise ValueError("it has too many pixels for a phone, and needs scaling down") from None
    except (OSError, SyntaxError, ValueError):
        raise ValueError("it is damaged") from None


def check_pictures(paths: Iterable[Path]) -> None:
    """Or people would wait for a picture that never comes."""
    quietly = warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning)
    with quietly, ThreadPoolExecutor(4) as pool:
        for _ in pool.map(read_picture, dict.fromkeys(paths)):
            pass
