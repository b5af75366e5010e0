"""PNG and JPEG files: from bytes, `data:` URLs, zips and folders, and into pixels."""

import base64
import io
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO, Any

import numpy as np
from PIL import Image, ImageOps
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from gmat.errors import InputError, LimitError
from gmat.inputs import archives, images
from gmat.inputs.formats import content_type_of
from gmat.inputs.labels import show, show_all, to_ids, to_labels
from gmat.inputs.options import CHUNK_BYTES, CHUNK_FILES, MAX_IMAGE_BYTES, MAX_PIXELS, PHOTO_SIDE, ReadOptions
from gmat.inputs.samples import Samples, unit_range
from gmat.records import Array

_DRAFT_SIDE = 448  # a large JPEG is decoded at the smallest fraction of its size that leaves this much
_WORKING_SIDE = 1024  # larger images are shrunk to this as they are decoded


def _open(data: bytes, what: str) -> Image.Image:
    """The header alone. No other of Pillow's decoders is reachable."""
    try:
        image = (PngImageFile if data.startswith(b"\x89PNG") else JpegImageFile)(io.BytesIO(data))
    except Exception as error:  # Pillow lets through whatever its parsers raise
        raise InputError(f"{what} is not a PNG or JPEG image, or is damaged.", code="bad_image") from error
    if image.width * image.height > MAX_PIXELS or len(data) > MAX_IMAGE_BYTES:
        raise LimitError(
            f"{what} has {image.width:,} x {image.height:,} pixels in {len(data):,} bytes; the limits are "
            f"{MAX_PIXELS:,} pixels and {MAX_IMAGE_BYTES:,} bytes. Scale it down."
        )
    return image


def _expanded(data: bytes, what: str) -> int:
    """The bytes that decoding takes. A large JPEG is decoded at a fraction of its size."""
    image = _open(data, what)
    image.draft(None, (_DRAFT_SIDE, _DRAFT_SIDE))
    return 3 * image.width * image.height


def decode(data: bytes, row: int = 0) -> Array:
    """(h, w, c) uint8, upright, with 1, 3 or 4 channels."""
    image = _open(data, f"Row {row}")
    try:
        image.draft(None, (_DRAFT_SIDE, _DRAFT_SIDE))
        ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith("I"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        image = image.convert("RGBA" if image.has_transparency_data else "L" if _is_grey(image) else "RGB")
        image.thumbnail((_WORKING_SIDE, _WORKING_SIDE))
    except Exception as error:
        raise InputError(f"Row {row} is a damaged or truncated image.", code="bad_image") from error
    return np.atleast_3d(np.asarray(image))


def _is_grey(image: Image.Image) -> bool:
    return image.mode in ("1", "L", "LA") or image.mode.startswith("I")


def small_shape(files: list[bytes], side: int) -> tuple[int, int, int] | None:
    """The commonest size, and the channels, unless some image is larger than `side`."""
    opened = [_open(data, "An image") for data in files]
    if any(max(image.size) > side for image in opened):
        return None
    sizes = Counter(decode(data, row).shape[:2] for row, data in enumerate(files[:200]))
    height, width = sizes.most_common(1)[0][0]
    return height, width, channels(files)


def channels(files: list[bytes]) -> int:
    return 1 if all(_is_grey(_open(data, "An image")) for data in files) else 3


def to_pixels(files: list[bytes], shape: tuple[int, ...], start: int) -> Array:
    height, width, depth = shape
    each = [
        images.resize(images.recolour(decode(data, row)[None], depth), height, width)
        for row, data in enumerate(files, start)
    ]
    return np.concatenate(each if all(x.dtype == np.uint8 for x in each) else [unit_range(x) for x in each])


def to_photo(pixels: Array, side: int) -> bytes:
    """One image as a small JPEG, which keeps none of a camera's metadata."""
    colour = images.recolour(pixels[None], 3)[0]
    image = Image.fromarray(colour if colour.dtype == np.uint8 else (colour * 255).round().astype(np.uint8))
    file = io.BytesIO()
    image.resize((side, side), Image.Resampling.BICUBIC).save(file, "JPEG", quality=95, subsampling=0)
    return file.getvalue()


def from_values(rows: Iterable[Any], options: ReadOptions, start: int) -> Samples:
    """From `data:` URLs, files' bytes, `Path`s or Pillow images."""
    files, size = [], 0
    for row, value in enumerate(rows, start):
        files.append(_file(value, row))
        size += _expanded(files[-1], f"Row {row}")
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
        (upright if upright.mode in ("L", "I;16") else upright.convert("RGBA")).save(
            file, "PNG", compress_level=1
        )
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


def read_image(file: IO[bytes], options: ReadOptions) -> Iterator[Samples]:
    return read_named(["image"], [file.read(MAX_IMAGE_BYTES + 1)], options)


def read_zip(file: IO[bytes], options: ReadOptions) -> Iterator[Samples]:
    with archives.opened(file, options, "The zip") as archive:

        def load(member: Any) -> bytes:
            with archive.open(member) as opened:
                return opened.read(MAX_IMAGE_BYTES + 1)

        members = [member for member in archive.infolist() if not member.is_dir()]
        yield from _read_tree([(member.filename, partial(load, member)) for member in members], options)


def read_folder(folder: Path, options: ReadOptions) -> Iterator[Samples]:
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return _read_tree([(path.relative_to(folder).as_posix(), path.read_bytes) for path in paths], options)


def _read_tree(entries: list[tuple[str, Callable[[], bytes]]], options: ReadOptions) -> Iterator[Samples]:
    entries = [(name, load) for name, load in entries if not is_litter(name)]
    others = [name for name, _ in entries if not content_type_of(name).startswith("image/")]
    entries = [(name, load) for name, load in entries if content_type_of(name).startswith("image/")]
    if not entries:
        raise InputError(f"Expected PNG or JPEG files, found {show_all(others) or 'nothing'}.", code="empty")
    notes = (f"These files were left out, as they aren't PNG or JPEG: {show_all(others)}.",) if others else ()
    for samples in read_named([name for name, _ in entries], (load() for _, load in entries), options):
        yield replace(samples, notes=(*samples.notes, *notes))


def is_litter(name: str) -> bool:
    """What macOS and Windows leave in folders and archives."""
    return any(
        part in ("__MACOSX", "Thumbs.db", "desktop.ini") or (part.startswith(".") and part != "..")
        for part in _path(name).parts
    )


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def read_named(names: Sequence[str], files: Iterable[bytes], options: ReadOptions) -> Iterator[Samples]:
    """Files have two columns of a sort: `folder`, which is the label if there are several, and `filename`."""
    options.check_rows(len(names))
    if (
        options.text_column
        or options.label_column not in (None, "folder", "none")
        or options.id_column not in (None, "filename")
    ):
        raise InputError(
            "Images have no columns but these: label_column=folder (or none) and id_column=filename."
        )
    parents = [_path(name).parent for name in names]
    folders = set(parents)
    labels, notes = None, []
    if options.label_column == "folder" or (options.label_column is None and len(folders) > 1):
        # A folder that holds the others is a wrapper, and its own files have no label.
        wrappers = {above for folder in folders for above in folder.parents}
        labels = to_labels([None if parent in wrappers else parent.name for parent in parents], len(names))
        if options.label_column is None:
            notes.append("The folders' names were taken for labels. If they aren't, give label_column=none.")
    elif options.label_column is None and parents[0].name:
        notes.append(f"To make the one folder, {show(parents[0].name)}, the label, give label_column=folder.")
    ids = to_ids(names, len(names)) if options.id_column else None
    chunk: list[bytes] = []
    held = expanded = 0
    for count, (name, data) in enumerate(zip(names, files, strict=True), 1):
        size = _expanded(data, f"File {show(name)}")
        expanded += size
        options.check_expanded(expanded, "This set of images")
        chunk.append(data)
        held += max(len(data), min(size, 3 * PHOTO_SIDE**2))
        if held > CHUNK_BYTES or len(chunk) == CHUNK_FILES or count == len(names):
            rows = slice(count - len(chunk), count)
            yield Samples(
                kind="image",
                data=chunk,
                labels=labels and labels[rows],
                ids=ids and ids[rows],
                notes=tuple(notes),
                start=rows.start,
            )
            chunk, held = [], 0
