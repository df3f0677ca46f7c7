"""A DINOv2 model, and picture files as a viewer would show them."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from druthers.embedding.pretrained import Pretrained
from druthers.embedding.transformer import Layers

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_PIXELS = 170_000_000  # just below those that Pillow refuses to open
#: Not all that Pillow knows: it hands PostScript to another program.
_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
_BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags
_NEARLY_WHITE = 240
_MOST_CLIPPED = 0.05  # of a picture's pixels, as its highlights may be


class NoWhite(ValueError):
    """The numbers of a picture are on a scale that its format does not state."""


class PictureModel:
    at_once = 4

    def __init__(self, files: Pretrained) -> None:
        config = files.config(
            model_type="dinov2", hidden_act="gelu", use_swiglu_ffn=False, qkv_bias=True
        )
        own, weights = files.json("preprocessor_config.json"), files.weights()
        self._edge, self._crop = own["size"]["shortest_edge"], own["crop_size"]["height"]
        self._mean, self._deviation = np.array([own["image_mean"], own["image_std"]], np.float32)
        self._patch, self._depth = config["patch_size"], config["num_hidden_layers"]
        self._layers = Layers(weights, config["num_attention_heads"], config["layer_norm_eps"])
        positions = weights["embeddings.position_embeddings"][0]
        self._first = weights["embeddings.cls_token"][0] + positions[:1]
        self._positions = _resampled(positions[1:], self._crop // self._patch)

    def __call__(self, paths: Sequence[str]) -> list[tuple[np.ndarray | None, str]]:
        """Each one's vector, or why it has none."""
        return [self._embedded(Path(path)) for path in paths]

    def _embedded(self, path: Path) -> tuple[np.ndarray | None, str]:
        from PIL import Image, UnidentifiedImageError

        try:
            square = self._centre(opened(path, self._edge))
        except Image.DecompressionBombError:
            return None, f"past the limit of {MOST_PIXELS:,} pixels"
        except UnidentifiedImageError:
            return None, f"not in a format that is read ({', '.join(_FORMATS)})"
        except NoWhite:
            return None, "far brighter than its format's white (save it with 8 or 16 bits)"
        except Exception:  # Pillow's decoders raise many kinds
            return None, "damaged"
        pixels = (np.asarray(square, np.float32) / 255.0 - self._mean) / self._deviation
        return self._pooled(pixels), ""

    def _centre(self, picture: "Image") -> "Image":
        """As if scaled to the model's shortest edge and then cropped, but with no large copy."""
        from PIL.Image import Resampling

        size = np.array(picture.size)
        scaled = size * self._edge // size.min()
        corner = (scaled - self._crop) // 2
        left, top, right, bottom = np.ravel([corner, corner + self._crop] * (size / scaled))
        return picture.resize(
            (self._crop, self._crop), Resampling.BICUBIC, (left, top, right, bottom)
        )

    def _pooled(self, pixels: np.ndarray) -> np.ndarray:
        layers, weights, across = self._layers, self._layers.weights, self._crop // self._patch
        patches = pixels.reshape(across, self._patch, across, self._patch, 3)
        patches = patches.transpose(0, 2, 4, 1, 3).reshape(across**2, -1)
        patches = layers.linear("embeddings.patch_embeddings.projection", patches)
        states = np.vstack([self._first, patches + self._positions])[None]
        for at in (f"encoder.layer.{number}" for number in range(self._depth)):
            own = layers.attention(f"{at}.attention.attention", layers.norm(f"{at}.norm1", states))
            own = layers.linear(f"{at}.attention.output.dense", own)
            states += own * weights[f"{at}.layer_scale1.lambda1"]
            own = layers.norm(f"{at}.norm2", states)
            own = layers.feed_forward(f"{at}.mlp.fc1", f"{at}.mlp.fc2", own)
            states += own * weights[f"{at}.layer_scale2.lambda1"]
        return layers.norm("layernorm", states[0, 0])


def opened(path: Path, edge: int) -> "Image":
    """Upright, in RGB, and on white. A large JPEG is decoded at a fraction of its size."""
    from PIL import Image, ImageOps

    with Image.open(path, formats=_FORMATS) as file:
        if file.width * file.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        file.draft(None, (4 * edge, 4 * edge))
        ImageOps.exif_transpose(file, in_place=True)
        picture: Image.Image = file
        if picture.mode.startswith(("I", "F")):  # `convert` would clip all above 255 to white
            picture = _in_8_bits(picture)
        if not picture.has_transparency_data:
            return picture.convert("RGB")
        picture = picture.convert("RGBA")
        page = _on("white", picture)
        # A white logo would vanish, and all such would be one blank page.
        is_blank = min(low for low, _ in page.getextrema()) >= _NEARLY_WHITE  # type: ignore[misc]
        return _on("black", picture) if is_blank and picture.getbbox() else page


def _on(colour: str, picture: "Image") -> "Image":
    from PIL import Image

    page = Image.new("RGB", picture.size, colour)
    page.paste(picture, mask=picture)
    return page


def _in_8_bits(picture: "Image") -> "Image":
    """White is the format's, whatever the picture holds: 1 for floats, else 16 bits or fewer."""
    from PIL import Image

    grey, tags = np.asarray(picture), getattr(picture, "tag_v2", {})
    bits = min(tags.get(_BITS, (16,))[0] - (tags.get(_SAMPLE_FORMAT) == (2,)), 16)  # 2 is signed
    shade = np.nan_to_num(grey / np.float32(1 if picture.mode == "F" else 2**bits - 1))
    if (shade > 2.0).mean() > _MOST_CLIPPED:
        raise NoWhite
    shade = 1.0 - shade if tags.get(_PHOTOMETRIC) == 0 else shade  # 0 is white
    result = Image.fromarray(np.rint(255 * shade.clip(0.0, 1.0)).astype(np.uint8))
    if "transparency" in picture.info:
        result.putalpha(Image.fromarray(grey != picture.info["transparency"]).convert("L"))
    return result


def _resampled(positions: np.ndarray, across: int) -> np.ndarray:
    """From the square grid of training to ours, by the cubic convolution that the model knows."""
    before = round(len(positions) ** 0.5)
    centres = (np.arange(across) + 0.5) * before / across - 0.5
    taps = np.floor(centres).astype(np.int64)[:, None] + np.arange(-1, 3)
    x = np.abs(taps - centres[:, None])
    cubic = np.where(x <= 1, (1.25 * x - 2.25) * x * x + 1, -0.75 * (((x - 5) * x + 8) * x - 4))
    mixing = np.einsum("at,atb->ab", cubic, np.eye(before)[taps.clip(0, before - 1)])
    return np.asarray(np.kron(mixing, mixing) @ positions, np.float32)
