"""Pictures reach respondents pixel for pixel, without their metadata. Pillow is the oracle."""

from base64 import b64decode, b64encode
from io import BytesIO
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageCms, ImageSequence, PngImagePlugin

import druthers
from druthers.survey.pictures import without_metadata

SECRET = b"Hidden Lane"
PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def photograph(kind, frames=1, endian="<", **options):
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Orientation] = 6
    exif[ExifTags.Base.Artist] = SECRET.decode()
    exif[ExifTags.IFD.GPSInfo] = {ExifTags.GPS.GPSLatitude: (51.0, 30.0, 7.0)}
    text = PngImagePlugin.PngInfo()
    text.add_text("Location", SECRET)
    text.add(b"gAMA", (45455).to_bytes(4))
    noise = np.random.default_rng(0).integers(256, size=(frames, 24, 40, 3), dtype=np.uint8)
    first, *rest = map(Image.fromarray, noise)
    if rest:
        options |= {"save_all": True, "append_images": rest, "duration": [30, 70], "loop": 0}
    notes = {"exif": exif.tobytes(), "xmp": SECRET, "comment": SECRET, "pnginfo": text}
    first.save(file := BytesIO(), kind, icc_profile=PROFILE, **notes, **options)
    return file.getvalue()


def appearance(data, frames):
    with Image.open(BytesIO(data)) as image:
        orientation = image.getexif().get(ExifTags.Base.Orientation)
        drawn = [
            (
                frame.convert("RGBA").tobytes(),
                [frame.info.get(key) for key in ("icc_profile", "gamma", "duration", "loop")],
            )
            for frame in ImageSequence.Iterator(image)
        ]
    return orientation, drawn[:frames]


@pytest.mark.parametrize(
    ("kind", "frames", "options"),
    [
        ("JPEG", 1, {}),
        ("JPEG", 1, {"progressive": True, "restart_marker_blocks": 1, "endian": ">"}),
        ("MPO", 2, {}),
        *((kind, frames, {}) for kind in ("PNG", "GIF", "WEBP") for frames in (1, 2)),
        ("AVIF", 1, {}),
    ],
)
def test_a_picture_looks_the_same_and_tells_nothing(kind, frames, options):
    original = photograph(kind, frames, **options)
    served, media_type = without_metadata(original + b"\0\0\0\x13mpvd" + SECRET)  # a phone's film
    assert media_type == f"image/{kind.replace('MPO', 'JPEG').lower()}"
    assert SECRET in original and SECRET not in served
    shown = 1 if kind == "MPO" else frames
    assert appearance(served, frames) == appearance(original, shown)
    with Image.open(BytesIO(served)) as image:
        assert set(image.getexif()) <= {ExifTags.Base.Orientation}


def test_a_drawing_loses_its_editors_notes_and_those_of_its_photographs():
    photo = photograph("JPEG")
    drawing = f"""<?xml version="1.0"?><!-- Hidden Lane -->
        <svg xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"
            xmlns:editor="urn:editor" editor:file="Hidden Lane.svg" viewBox="0 0 9 9">
        <title>Hidden Lane</title><metadata>Hidden Lane</metadata><editor:by>Hidden Lane</editor:by>
        <g><!-- Hidden Lane --><text xml:space="preserve">café &amp; tea</text></g>
        <image xlink:href="data:image/jpeg;base64,&#10;{b64encode(photo).decode()}"/></svg>"""
    served, media_type = without_metadata(drawing.encode())
    root = ElementTree.fromstring(served)
    assert media_type == "image/svg+xml" and SECRET not in served
    assert root.attrib == {"viewBox": "0 0 9 9"} and root.find(".//{*}text").text == "café & tea"
    (address,) = root.find("{*}image").attrib.values()
    embedded = b64decode(address.removeprefix("data:image/jpeg;base64,"))
    assert SECRET not in embedded and appearance(embedded, 1) == appearance(photo, 1)


@pytest.mark.parametrize("label", ["img/png", "application/octet-stream", "jpeg"])
def test_a_drawings_photograph_is_cleaned_and_its_font_kept_whatever_their_labels(label):
    photo = photograph("JPEG")
    photo_address = f"data:{label};base64,{quote(b64encode(photo))}"
    font_address = f"data:application/octet-stream;base64,{b64encode(b'wOF2 letters').decode()}"
    drawing = f'<svg><image href="{photo_address}"/><style>{font_address}</style></svg>'
    image, style = ElementTree.fromstring(without_metadata(drawing.encode())[0])
    assert b64decode(image.get("href").partition(",")[2]) == without_metadata(photo)[0]
    assert style.text == font_address


UNSHOWABLE = {
    "bitmap": b"BM:\0",
    "heic": b"\0\0\0\x14ftypheic\0\0\0\0mif1",
    "empty": b"",
    "a web page": b"<html><body>Not found</body></html>",
    "zeroed": photograph("JPEG")[:-400] + bytes(400),
    "no namespace": b"<svg/>",
    "changed byte": (png := photograph("PNG"))[:-20] + bytes([png[-20] ^ 1]) + png[-19:],
    **{f"cut {kind}": photograph(kind)[:-400] for kind in ("JPEG", "PNG", "GIF", "WEBP", "AVIF")},
}


@pytest.mark.parametrize("content", UNSHOWABLE.values(), ids=UNSHOWABLE)
def test_a_picture_that_cannot_be_shown_is_refused_before_anyone_is_asked(tmp_path, content):
    (tmp_path / "photo.jpg").write_bytes(content)
    (tmp_path / "items.csv").write_text("item,picture\nx,photo.jpg\ny,\n")
    with pytest.raises(druthers.InputError, match=r"photo\.jpg cannot be shown"):
        druthers.serve(tmp_path / "items.csv", db=tmp_path / "survey.db", port=-1)


def test_the_server_sends_no_picture_that_it_has_not_cleaned(field, tmp_path, caplog):
    (tmp_path / "photo.png").write_bytes(photograph("JPEG"))
    (tmp_path / "scan.png").write_bytes(photograph("TIFF"))
    (tmp_path / "items.csv").write_text("item,picture\nx,photo.png\ny,scan.png\n")
    http = field('items = "items.csv"').http
    photo = http.get("/pictures/0")
    assert photo.headers["content-type"] == "image/jpeg" and SECRET not in photo.content
    assert http.get("/pictures/1").status_code == 404 and "scan.png cannot be shown" in caplog.text
