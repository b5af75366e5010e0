"""Images with more than 8 bits a channel, whose values needn't fill their type: a camera's 12 in 16."""

import io
import sys
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.ImageFile import ImageFile

from gmat.inputs import images
from gmat.records import Array

# The usual depths of sensors. 256 stands for 8 bits in 16: white at 255 marks a model of 8-bit images.
_WHITES = (256.0, 1023.0, 4095.0, 16383.0, 65535.0)
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def is_deep(image: ImageFile) -> bool:
    """By the header."""
    layout = _layout(image.tile[0]) if image.tile and image.format in ("PNG", "TIFF") else ""
    return image.mode.startswith(("I", "F")) or layout[:-1] in ("RGB;16", "RGBA;16", "RGBX;16")


def _layout(tile: Any) -> str:
    return tile.args if isinstance(tile.args, str) else tile.args[0]


def values(image: ImageFile, data: bytes) -> Array:
    """(h, w, c), upright, as the file holds them."""
    pixels = np.atleast_3d(np.asarray(ImageOps.exif_transpose(image)))
    if pixels.dtype != np.uint8:
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    # Of colours Pillow keeps the high bytes. Told that the byte order is the other, it keeps the low ones.
    low = type(image)(io.BytesIO(data))
    layout = _layout(low.tile[0])
    layout = layout[:-1] + _OTHER_ORDER[layout[-1]]
    low.tile = [
        tile._replace(args=(layout, *tile.args[1:]) if isinstance(tile.args, tuple) else layout)
        for tile in low.tile
    ]
    return pixels.astype(np.uint16) << 8 | np.asarray(ImageOps.exif_transpose(low))


def shrink(pixels: Array, side: int) -> Array:
    """To at most `side`, by averages, which stay within the values' range."""
    if (factor := max(pixels.shape[:2]) / side) <= 1:
        return pixels
    height, width = (max(1, round(length / factor)) for length in pixels.shape[:2])
    planes = (Image.fromarray(plane.astype(np.float32)) for plane in np.moveaxis(pixels, 2, 0))
    small = np.dstack([np.asarray(plane.resize((width, height), Image.Resampling.BOX)) for plane in planes])
    return small if pixels.dtype.kind == "f" else small.round().astype(pixels.dtype)


def infer_levels(extremes: Array) -> tuple[float, float]:
    """The values of black and white that the images' least and greatest values suggest."""
    if extremes.dtype.kind == "f" or extremes.min() < 0 or extremes.max() > _WHITES[-1]:
        return images.infer_levels(extremes)
    return 0.0, next(white for white in _WHITES if extremes.max() <= white)


def high_bytes(pixels: Array, notes: list[str]) -> Image.Image:
    """A 16-bit image as a model of 8-bit images reads it."""
    if pixels[..., :3].max() < 2**14:
        notes.append(
            "Some 16-bit images are nearly black, as this model reads them from 0 to 65,535. If they use "
            "fewer bits, convert them to 8, or start a new model with them."
        )
    high = (pixels >> 8).astype(np.uint8)
    return Image.fromarray(high[..., 0] if high.shape[2] == 1 else high)


def rescale(pixels: Array, black: float, white: float, row: int, notes: list[str]) -> Array:
    """One image as float32 from 0 to 1."""
    colours, alpha = pixels[..., :3], pixels[..., 3:]
    scaled = images.rescale(colours[None], black, white, row)[0]
    if pixels.dtype.kind != "f" and white < colours.max() <= 1.5 * white:
        notes.append(
            f"Pixels above {white:g}, this model's white, were clipped. To keep them, give a new model's "
            "input a higher scale."
        )
    return np.dstack([scaled, alpha / np.float32(65535)])
