"""Image files: from bytes, `data:` URLs and Pillow, and into pixels."""

import base64
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps
from PIL.BmpImagePlugin import BmpImageFile
from PIL.ExifTags import Base as Tag
from PIL.ImageFile import ImageFile
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile
from PIL.TiffImagePlugin import TiffImageFile
from PIL.WebPImagePlugin import WebPImageFile

from gmat.errors import InputError, LimitError
from gmat.inputs import arrays, depths, images
from gmat.inputs.formats import IMAGE_FORMATS, format_by_magic
from gmat.inputs.labels import show
from gmat.inputs.options import MAX_IMAGE_BYTES, MAX_PIXELS, ReadOptions
from gmat.inputs.samples import Samples, unit_range
from gmat.inputs.spec import UNSTATED_PHOTO_SIDE
from gmat.records import Array

_DRAFT_SIDE = 448  # a large JPEG is decoded at the smallest fraction of its size that leaves this much
_WORKING_SIDE = 1024  # larger images are shrunk to this as they are decoded
_MOST_OBLONG = 16  # times as long as wide. A longer photo is squeezed to this
_SENT_SIZE = re.compile(rb"sent as (\d+) x (\d+)")  # a stored photo's comment
_DECODERS: dict[str | None, type[ImageFile]] = {
    "png": PngImageFile,
    "jpeg": JpegImageFile,
    "bmp": BmpImageFile,
    "tiff": TiffImageFile,
    "webp": WebPImageFile,
}


def _open(data: bytes, what: str) -> ImageFile:
    """The header alone. No other of Pillow's decoders is reachable."""
    try:
        image = _DECODERS[format_by_magic(data)](io.BytesIO(data))
        obstacle = _obstacle(image)
    except Exception as error:  # Pillow lets through whatever its parsers raise
        is_tiff = format_by_magic(data) == "tiff"
        hint = " A TIFF of floats must be grey, with 32 bits." if is_tiff else ""
        raise InputError(
            f"{what} is not a {IMAGE_FORMATS} image, or is damaged.{hint}", code="bad_image"
        ) from error
    if obstacle:
        raise InputError(f"{what} {obstacle}.", code="bad_image")
    if image.width * image.height > MAX_PIXELS or len(data) > MAX_IMAGE_BYTES:
        raise LimitError(
            f"{what} has {image.width:,} x {image.height:,} pixels in {len(data):,} bytes; the limits are "
            f"{MAX_PIXELS:,} pixels and {MAX_IMAGE_BYTES:,} bytes. Scale it down."
        )
    return image


def _obstacle(image: ImageFile) -> str | None:
    """Why Pillow would give only a part of the file, or wrong values."""
    if isinstance(image, TiffImageFile | WebPImageFile) and image.is_animated:
        return "has several pages or frames. Save each as a file of its own"
    if not isinstance(image, TiffImageFile):
        return None
    tags = image.tag_v2
    if tags.get(Tag.TileWidth, 0) * tags.get(Tag.TileLength, 0) > MAX_PIXELS:
        return f"has tiles of more than {MAX_PIXELS:,} pixels. Save it without tiles"
    if max(tags.get(Tag.BitsPerSample, [1])) <= 8:
        return "has signed bytes. Save it unsigned" if 2 in tags.get(Tag.SampleFormat, ()) else None
    if tags.get(Tag.PlanarConfiguration) == 2 and len(image.getbands()) > 1:
        return "has 16-bit colours in separate planes. Save it with them interleaved"
    if tags.get(Tag.PhotometricInterpretation) == 0:
        return "has more than 8 bits and white as zero. Save it with black as zero"
    if image.mode in ("I", "F") and tags.prefix == b"MM" and image.info["compression"] != "raw":
        return "has signed values that are big-endian and compressed. Save it uncompressed"
    return None


def decoded_size(data: bytes, what: str) -> int:
    """The bytes that decoding takes. A large JPEG is decoded at a fraction of its size."""
    image = _open(data, what)
    image.draft(None, (_DRAFT_SIDE, _DRAFT_SIDE))
    return 3 * image.width * image.height


def decode(
    data: bytes,
    row: int = 0,
    levels: tuple[float, float] = (0, 255),
    notes: list[str] | None = None,
    side: int | None = None,
) -> Array:
    """(h, w, c), upright, with 1, 3 or 4 channels: uint8, or float32 from 0 to 1.

    `levels` are black and white in a file of more than 8 bits. What the user should know joins `notes`.
    Enough pixels are kept for a photo of this `side`.
    """
    draft, working = (side, math.isqrt(_MOST_OBLONG) * side) if side else (_DRAFT_SIDE, _WORKING_SIDE)
    notes = [] if notes is None else notes
    image: Image.Image = (opened := _open(data, f"Row {row}"))
    if depths.is_deep(opened):
        values = _deep_values(opened, data, row)
        if values.dtype != np.uint16 or levels[1] > 255:
            return depths.rescale(depths.shrink(values, working), *levels, row, notes)
        image = depths.high_bytes(values, notes)
    with _damage(row):
        image.draft(None, (draft, draft))
        ImageOps.exif_transpose(image, in_place=True)
        plain = image.convert("RGBA" if image.has_transparency_data else "L" if _is_grey(image) else "RGB")
        plain.thumbnail((working, working))
    return np.atleast_3d(np.asarray(plain))


def _deep_values(image: ImageFile, data: bytes, row: int) -> Array:
    with _damage(row):
        values = depths.values(image, data)
    arrays.check_finite(values[None], row)
    return values


@contextmanager
def _damage(row: int) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"Row {row} is a damaged or truncated image.", code="bad_image") from error


def _is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA", "F") or image.mode.startswith("I")


def infer_levels(files: list[bytes], start: int) -> tuple[float, float]:
    """Black and white, as the files of more than 8 bits suggest them."""
    extremes = []
    for row, data in enumerate(files, start):
        if depths.is_deep(image := _open(data, f"Row {row}")):
            colours = _deep_values(image, data, row)[..., :3]
            extremes += [colours.min(), colours.max()]
    return depths.infer_levels(np.array(extremes)) if extremes else (0, 255)


def small_shape(files: list[bytes], side: int, levels: tuple[float, float]) -> tuple[int, int, int] | None:
    """The commonest size, and the channels, unless some image is larger than `side`."""
    opened = [_open(data, "An image") for data in files]
    if any(max(image.size) > side for image in opened):
        return None
    sizes = Counter(decode(data, row, levels).shape[:2] for row, data in enumerate(files[:200]))
    height, width = sizes.most_common(1)[0][0]
    return height, width, channels(files)


def channels(files: list[bytes]) -> int:
    return 1 if all(_is_grey(_open(data, "An image")) for data in files) else 3


def to_pixels(decoded: Iterable[Array], shape: tuple[int, ...]) -> Array:
    height, width, depth = shape
    each = [images.resize(images.recolour(pixels[None], depth), height, width) for pixels in decoded]
    return np.concatenate(each if all(x.dtype == np.uint8 for x in each) else [unit_range(x) for x in each])


def as_photo(
    source: bytes | Array, side: int | None, row: int, levels: tuple[float, float], notes: list[str]
) -> bytes:
    """A file or pixels as a JPEG of at most `side` squared pixels. It keeps none of a camera's metadata.

    Without a side it is a square, as in release 0.1.0.
    """
    pixels = decode(source, row, levels, notes, side) if isinstance(source, bytes) else source
    colour = images.recolour(pixels[None], 3)[0]
    image = Image.fromarray(colour if colour.dtype == np.uint8 else (colour * 255).round().astype(np.uint8))
    sent = _open(source, f"Row {row}").size if isinstance(source, bytes) else image.size
    width, height = sorted(sent, reverse=image.width > image.height)  # it may have been turned upright
    size = (
        np.minimum(with_area(image.size, side), image.size)
        if side
        else (UNSTATED_PHOTO_SIDE, UNSTATED_PHOTO_SIDE)
    )
    image, file = image.resize(np.array(size).tolist(), Image.Resampling.BICUBIC), io.BytesIO()
    image.save(file, "JPEG", quality=95, subsampling=0, comment=f"sent as {width} x {height}")
    return file.getvalue()


def with_area(size: tuple[int, int], side: int) -> tuple[int, int]:
    """A width and a height in these proportions, with as many pixels as a square of this side."""
    stretch = math.sqrt(min(max(size[0] / size[1], 1 / _MOST_OBLONG), _MOST_OBLONG))
    return round(side * stretch), round(side / stretch)


def sent_size(photo: bytes) -> tuple[int, int]:
    """The width and height of what `as_photo` was given, upright."""
    image = _open(photo, "A photo")
    noted = _SENT_SIZE.fullmatch(image.info.get("comment", b""))
    return (int(noted[1]), int(noted[2])) if noted else image.size


def from_values(rows: Iterable[Any], options: ReadOptions, start: int) -> Samples:
    """From `data:` URLs, files' bytes, `Path`s or Pillow images."""
    files, size = [], 0
    for row, value in enumerate(rows, start):
        files.append(_file(value, row))
        size += decoded_size(files[-1], f"Row {row}")
        options.check_expanded(size, "This set of images")
    return Samples(kind="image", data=files, start=start)


def _file(value: Any, row: int) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, Path):
        return value.read_bytes()
    if isinstance(value, Image.Image):
        file = io.BytesIO()
        upright = ImageOps.exif_transpose(value)
        if upright.mode.startswith(("I", "F")):
            Image.fromarray(np.asarray(upright)).save(file, "TIFF")
        else:
            (upright if upright.mode == "L" else upright.convert("RGBA")).save(file, "PNG", compress_level=1)
        return file.getvalue()
    if isinstance(value, str) and value.startswith("data:") and ";base64," in value[:100]:
        try:
            return base64.b64decode(value.partition(",")[2])
        except ValueError:
            raise InputError(f"Row {row} is a data: URL whose base64 is damaged.", code="bad_image") from None
    raise InputError(
        f"Row {row}: expected an image as a data: URL (data:image/png;base64,...), got {show(value)}. "
        "Addresses are never fetched.",
        code="bad_image",
    )
