"""A picture as respondents get it: with nothing about where, when or by whom it was made.

Each format keeps only the parts that a browser draws from. Encoding it again would change what
people are asked to judge: Pillow, for one, drops the colour space of a wide-gamut AVIF or PNG.
"""

import re
import struct
import zlib
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from io import BytesIO
from typing import Any
from urllib.parse import unquote
from xml.dom import XMLNS_NAMESPACE, minidom
from xml.parsers.expat import ExpatError

_ORIENTATION_TAG = 0x0112
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # those left out have no length
_PNG_KEPT = (
    *(b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"acTL", b"fcTL", b"fdAT"),
    *(b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"cICP", b"mDCV", b"cLLI", b"sBIT"),  # colour
)
_WEBP_KEPT = (b"VP8 ", b"VP8L", b"ALPH", b"ANIM", b"ANMF", b"ICCP")
_WEBP_HAS_XMP = 0x04
_GIF_KEPT = (b",", b"!\xf9", b"!\xff\x0bNETSCAPE", b"!\xff\x0bANIMEXTS", b"!\xff\x0bICCRGBG1")
_AVIF_TOP = (b"ftyp", b"meta", b"moov", b"mdat")
_AVIF_CONTAINERS = {b"meta": 4, b"moov": 0, b"trak": 0, b"iprp": 0, b"ipco": 0}  # bytes of header
_AVIF_NOTES = (b"udta", b"uuid", b"xml ", b"udes", b"crtt", b"mdft", b"free", b"skip")
_AVIF_PICTURES = (b"av01", b"grid", b"iovl", b"iden", b"tmap", b"sato")
_SVG_NAMESPACES = re.compile(r"http://www\.w3\.org/(2000/svg|1999/x(link|html)|(XML/)?1998/.+)")
_SVG_NOTES = ("metadata", "title", "desc", "content")  # the last holds an editor's own document
_EMBEDDED = re.compile(r"data:([^,]{0,200})base64,([\w\s+/=%]*)", re.I)


def without_metadata(data: bytes) -> tuple[bytes, str]:
    """The picture and its media type. Raises ValueError if it is damaged, or of another format."""
    try:
        if data.startswith(b"\xff\xd8"):
            return b"".join(_jpeg(data)), "image/jpeg"
        if data.startswith(b"\x89PNG"):
            return b"".join(_png(data)), "image/png"
        if data.startswith(b"GIF8"):
            return b"".join(_gif(data)), "image/gif"
        if data.startswith(b"WEBP", 8):
            return _riff_chunk(b"RIFF", b"".join(_webp(data))), "image/webp"
        if data.startswith(b"ftyp", 4) and b"avi" in data[8 : int.from_bytes(data[:4])]:
            return _avif(data), "image/avif"
        return _svg(data), "image/svg+xml"
    except (ExpatError, LookupError, struct.error) as error:
        raise ValueError("it is damaged, or is not of the type that its name says") from error


def _only_orientation(exif: bytes) -> bytes:
    exif = exif.removeprefix(b"Exif\0\0")
    order = "<" if exif.startswith(b"II") else ">"
    orientation = 1
    with suppress(struct.error):  # browsers also ignore a damaged block
        (start,) = struct.unpack_from(f"{order}I", exif, 4)
        (entries,) = struct.unpack_from(f"{order}H", exif, start)
        for entry in range(entries):
            tag, value = struct.unpack_from(f"{order}H6xH", exif, start + 2 + 12 * entry)
            if tag == _ORIENTATION_TAG:
                orientation = value
    return b"MM\0*" + struct.pack(">IHHHIH6x", 8, 1, _ORIENTATION_TAG, 3, 1, orientation)


def _jpeg(data: bytes) -> Iterator[bytes]:
    """Up to the first picture's end, after which phones put more pictures, or a film."""
    yield data[:2]
    marker = _JPEG_MARKER.search(data)
    while marker and marker[0] != b"\xff\xd9":
        code = marker[0][1]
        end = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        body = data[marker.end() + 2 : end]
        marker = _JPEG_MARKER.search(data, end)
        if body.startswith(b"JFIF\0"):
            body = body[:12] + b"\0\0"  # no thumbnail
        elif body.startswith(b"Exif\0"):
            body = b"Exif\0\0" + _only_orientation(body)
        elif code >= 0xE0 and not body.startswith((b"ICC_PROFILE\0", b"Adobe\0")):
            continue
        yield struct.pack(">BBH", 0xFF, code, len(body) + 2) + body
        if code == 0xDA:  # a scan's pixels follow its header
            yield data[end : marker.start() if marker else None]
    if marker is None:
        raise ValueError("it is cut short")
    yield b"\xff\xd9"


def _png(data: bytes) -> Iterator[bytes]:
    yield data[:8]
    at, kind = 8, b""
    while at < len(data) and kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", data, at)
        if kind in _PNG_KEPT:
            yield data[at : at + size + 12]
        elif kind == b"eXIf":
            chunk = kind + _only_orientation(data[at + 8 : at + 8 + size])
            yield (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
        at += size + 12


def _gif(data: bytes) -> Iterator[bytes]:
    def palette_size(flags: int) -> int:
        return 6 << (flags & 7) if flags & 0x80 else 0

    at = 13 + palette_size(data[10])
    yield data[:at]
    while data.startswith((b",", b"!"), at):  # a frame, or an extension
        start = at
        at += 11 + palette_size(data[at + 9]) if data.startswith(b",", at) else 2
        while data[at]:
            at += data[at] + 1
        at += 1
        if data.startswith(_GIF_KEPT, start):
            yield data[start:at]
    yield b";"


def _riff_chunk(kind: bytes, body: bytes) -> bytes:
    return struct.pack("<4sI", kind, len(body)) + body + b"\0" * (len(body) % 2)


def _webp(data: bytes) -> Iterator[bytes]:
    yield b"WEBP"
    at = 12
    while at < 8 + int.from_bytes(data[4:8], "little"):
        kind, size = struct.unpack_from("<4sI", data, at)
        body = data[at + 8 : at + 8 + size]
        if kind in _WEBP_KEPT:
            yield _riff_chunk(kind, body)
        elif kind == b"VP8X":
            yield _riff_chunk(kind, bytes([body[0] & ~_WEBP_HAS_XMP]) + body[1:])
        elif kind == b"EXIF":
            yield _riff_chunk(kind, _only_orientation(body))
        at += 8 + size + size % 2


def _avif(data: bytes) -> bytes:
    """Its parts are found by their offsets, so notes are blanked where they lie."""
    blanked = bytearray(data)

    def blank_notes(start: int, end: int) -> None:
        boxes = list(_boxes(data, start, end))
        for kind, at, body, stop in boxes:
            if kind in _AVIF_NOTES or (start == 0 and kind not in _AVIF_TOP):
                blanked[at + 4 : at + 8] = b"free"
                blanked[body:stop] = bytes(stop - body)
            elif kind in _AVIF_CONTAINERS:
                blank_notes(body + _AVIF_CONTAINERS[kind], stop)
            elif kind == b"iinf":
                starts = {kind: body for kind, _, body, _ in boxes}
                extents = list(_avif_extents(data, starts[b"iloc"], starts.get(b"idat", 0)))
                for _, _, entry, _ in _boxes(data, body + (8 if data[body] else 6), stop):
                    type_at = entry + (8 if data[entry] == 2 else 10)
                    if not data.startswith(_AVIF_PICTURES, type_at):
                        blanked[type_at : type_at + 4] = b"skip"  # decoders refuse a blank Exif
                        item = int.from_bytes(data[entry + 4 : type_at - 2])
                        for extent in (extent for owner, extent in extents if owner == item):
                            blanked[extent] = bytes(len(data[extent]))

    blank_notes(0, len(data))
    return bytes(blanked)


def _boxes(data: bytes, at: int, end: int) -> Iterator[tuple[bytes, int, int, int]]:
    """Each one's type, and where it starts, where its body starts and where it ends."""
    while at < end:
        size, kind = struct.unpack_from(">I4s", data, at)
        body = at + 8
        if size == 1:
            (size,) = struct.unpack_from(">Q", data, body)
            body += 8
        stop = max(body, min(at + size, end)) if size else end
        yield kind, at, body, stop
        at = stop


def _avif_extents(data: bytes, iloc: int, idat: int) -> Iterator[tuple[int, slice]]:
    """Where each item's bytes lie, from the box `iloc` of ISO 14496-12."""
    stream = BytesIO(data)
    stream.seek(iloc)

    def number(size: int) -> int:
        return int.from_bytes(stream.read(size))

    version = number(4) >> 24
    offset_size, length_size = divmod(number(1), 16)
    base_size, index_size = divmod(number(1), 16)
    id_size = 4 if version == 2 else 2
    for _ in range(min(number(id_size), len(data))):
        item = number(id_size)
        is_in_idat = version and number(2) == 1
        number(2)  # which file
        base = number(base_size) + (idat if is_in_idat else 0)
        for _ in range(number(2)):
            number(index_size if version else 0)
            start = base + number(offset_size)
            yield item, slice(start, start + number(length_size))


def _svg(data: bytes) -> bytes:
    root: Any = minidom.parseString(data).documentElement
    _remove_svg_notes(root)
    return bytes(root.toxml("utf-8"))


def _remove_svg_notes(element: Any) -> None:
    def is_note(node: Any) -> bool:
        namespace = node.value if node.namespaceURI == XMLNS_NAMESPACE else node.namespaceURI
        is_editors = namespace and not _SVG_NAMESPACES.fullmatch(namespace)
        return bool(is_editors or node.localName in _SVG_NOTES)

    for attribute in list(element.attributes.values()):
        if is_note(attribute):
            element.removeAttributeNode(attribute)
        else:
            attribute.value = _EMBEDDED.sub(_embedded, attribute.value)
    for child in list(element.childNodes):
        if isinstance(child, minidom.Text):
            child.data = _EMBEDDED.sub(_embedded, child.data)
        elif isinstance(child, minidom.Element) and not is_note(child):
            _remove_svg_notes(child)
        else:
            element.removeChild(child)


def _embedded(address: re.Match[str]) -> str:
    """Known by its bytes, since editors label pictures and fonts alike with any type."""
    try:
        picture, media_type = without_metadata(b64decode(unquote(address[2]) + "=="))
    except ValueError:
        if address[1].lower().startswith("im"):
            raise
        return address[0]
    return f"data:{media_type};base64,{b64encode(picture).decode()}"
