"""Fixing a model's input from its first samples, and holding later samples to it."""

import math
import os
from dataclasses import replace

from gmat.errors import InputError, LimitError
from gmat.inputs import images, schema, tables, time_and_meta
from gmat.inputs.labels import show
from gmat.inputs.options import PHOTO_SIDE, ReadOptions
from gmat.inputs.samples import Samples
from gmat.inputs.series import conform_clocked, conform_series, infer_series, infer_table
from gmat.inputs.spec import TIME_AND_META, UNSAID, UNSTATED_PHOTO_SIDE, InputSpec, TimeAndMeta

SMALL_SIDE = 64  # larger images are photos, unless the model is given a shape
_NO_OPTIONS = ReadOptions()
_MOST_ENLARGED = 8
_MOST_VALUES = 2**28

BACKBONES = {
    "text": ("GMAT_TEXT_MODEL", "sentence-transformers/all-MiniLM-L6-v2"),
    "image": ("GMAT_IMAGE_MODEL", "facebook/dinov2-small"),
}
_EXAMPLES = {
    "vector": "lists of numbers",
    "table": "objects, or a file with columns",
    "image": "nested lists of pixels, data: URLs, or image files",
    "text": "strings, or a file and its text_column",
}


def backbone_name(kind: str) -> str:
    """The hub model or the folder that the operator chose. No request and no model file has a say."""
    variable, default = BACKBONES[kind]
    return os.environ.get(variable) or default


def infer_spec(samples: Samples, given: InputSpec | None = None) -> InputSpec:
    """A complete spec: what is given, and the rest from the samples."""
    given = given or InputSpec()
    if samples.kind == "table":
        samples = _sorted_out(samples, given, keep_time=given.kind in (None, "table"))
    spec = _infer(samples, given)
    how = TimeAndMeta.of(samples.time_and_meta, given, spec)
    return spec if how is UNSAID else spec.model_copy(update={f: getattr(how, f) for f in TIME_AND_META})


def _sorted_out(samples: Samples, spec: InputSpec, *, keep_time: bool) -> Samples:
    """A table without the columns of times and meta fields. It may have been read with no model at hand."""
    samples = time_and_meta.from_columns(samples, samples.data, _NO_OPTIONS, spec)
    return time_and_meta.without_columns(samples, spec, keep_time=keep_time)


def _infer(samples: Samples, given: InputSpec) -> InputSpec:
    kind = given.kind or samples.kind
    samples = _as_kind(samples, given if given.kind else InputSpec(kind=kind))
    if kind == "vector":
        return InputSpec(kind=kind, shape=given.shape or samples.data.shape[1:])
    if given.series:
        return infer_series(samples, given, given.series)
    table = infer_table(samples, given) if kind == "table" else None
    if table and not table.text_columns:
        return table
    kind = "text" if table else kind
    if given.backbone not in (None, "default", backbone_name(kind)):
        raise InputError(
            f"The pretrained model here is {show(backbone_name(kind))}, not {show(given.backbone)}. "
            f"Only the operator can choose another, with {BACKBONES[kind][0]}."
        )
    if table:
        return InputSpec(kind="table", columns=table.columns, backbone=backbone_name(kind))
    if kind == "text":
        names = given.text_columns or samples.text_columns
        column = names[0] if len(names) == 1 else names or None
        return InputSpec(kind=kind, text_column=column, backbone=backbone_name(kind))
    black, white = (given.offset, given.scale) if given.scale is not None else _levels(samples)
    shape = None if given.backbone else _pixel_shape(samples, given.shape, (black, white))
    if shape:
        return InputSpec(kind=kind, shape=shape, scale=white, offset=black)
    side = given.photo_side if "photo_side" in given.model_fields_set else PHOTO_SIDE
    return InputSpec(kind=kind, scale=white, offset=black, backbone=backbone_name(kind), photo_side=side)


def conform(samples: Samples, spec: InputSpec) -> Samples:
    """The samples as a complete spec wants them. Each one's result is the same whatever comes with it."""
    if samples.kind == "table":
        samples = _sorted_out(samples, spec, keep_time=False)
    if samples.kind != spec.kind:
        samples = _as_kind(samples, spec)
    if spec.kind == "vector" and spec.shape and samples.data.shape[1:] != spec.shape:
        raise InputError(
            f"Row {samples.start} has {samples.data.shape[1]} values, expected {spec.shape[0]}. "
            "Send vectors as wide as the model's first.",
            code="wrong_shape",
        )
    if spec.series:
        return conform_series(samples, spec, spec.series)
    if spec.clock:
        return conform_clocked(samples, spec, spec.clock)
    if spec.kind == "table":
        return schema.conform_table(samples, spec)
    return _conform_images(samples, spec) if spec.kind == "image" else samples


def _as_kind(samples: Samples, spec: InputSpec) -> Samples:
    """The conversions that lose nothing and guess nothing."""
    if samples.kind == spec.kind:
        return samples
    if (samples.kind, spec.kind) == ("table", "vector"):
        return schema.as_vectors(samples, spec.shape[0] if spec.shape else None)
    if (samples.kind, spec.kind) == ("vector", "table"):
        return replace(samples, kind="table", data=tables.from_rows(samples.data, spec, samples.start))
    if (samples.kind, spec.kind) == ("table", "text"):
        return tables.to_texts(samples, samples.data, (), spec)
    expected = _EXAMPLES[spec.kind or samples.kind]
    if spec.kind == "image" and spec.shape:
        expected += f", each of shape {list(spec.shape)}"
    if spec.kind == "vector" and spec.shape:
        expected += f", {spec.shape[0]} in each"
    raise InputError(
        f"This model takes {spec.kind} samples ({expected}), not {samples.kind} samples.",
        code="wrong_kind",
    )


def _are_files(samples: Samples) -> bool:
    return isinstance(samples.data, list)


def _levels(samples: Samples) -> tuple[float, float]:
    if samples.levels or not _are_files(samples):
        return samples.levels or images.infer_levels(samples.data)
    from gmat.inputs import photos

    return photos.infer_levels(samples.data, samples.start)


def _pixel_shape(
    samples: Samples, given: tuple[int, ...] | None, levels: tuple[float, float]
) -> tuple[int, ...] | None:
    """None for photos."""
    if _are_files(samples):
        from gmat.inputs import photos

        if given:
            return (*given, photos.channels(samples.data))[:3]
        return photos.small_shape(samples.data, SMALL_SIDE, levels)
    height, width, channels = samples.data.shape[1:]
    if given or max(height, width) <= SMALL_SIDE:
        return (*(given or (height, width)), min(channels, 3))[:3]
    return None


def _check_enlargement(samples: Samples, spec: InputSpec) -> None:
    """A small body must not become a huge one."""
    shape = spec.shape or (UNSTATED_PHOTO_SIDE, UNSTATED_PHOTO_SIDE, 3)
    if _are_files(samples):
        grows = spec.shape is not None
    else:
        height, width = samples.data.shape[1:3]
        grows = height * width < shape[0] * shape[1]
        if height * width * _MOST_ENLARGED**2 < shape[0] * shape[1]:
            raise InputError(
                f"Row {samples.start} has {height} x {width} pixels, too few to enlarge to "
                f"{shape[0]} x {shape[1]}.",
                code="wrong_shape",
            )
    if grows and len(samples) > (most := _MOST_VALUES // math.prod(shape)):
        raise LimitError(f"At most {most:,} of these images can be resized at once. Send them in parts.")


def _conform_images(samples: Samples, spec: InputSpec) -> Samples:
    levels = spec.offset, spec.scale or 255.0
    data, notes = samples.data, samples.notes
    _check_enlargement(samples, spec)
    if not _are_files(samples) and samples.levels is None:
        data = images.rescale(data, *levels, samples.start)
    if spec.shape and not _are_files(samples):
        height, width, channels = spec.shape
        if data.shape[1:3] != (height, width):
            sizes = f"{data.shape[1]} x {data.shape[2]} pixels", f"{height} x {width}"
            # Other proportions are more often a mistake in an array's axes than a picture to stretch.
            if not 0.9 < data.shape[1] * width / (data.shape[2] * height) < 1.1:
                raise InputError(
                    f"Row {samples.start} has {sizes[0]}, expected {sizes[1]} or the same proportions.",
                    code="wrong_shape",
                )
            notes += (f"Images of {sizes[0]} were resized to {sizes[1]}.",)
        data = images.resize(images.recolour(data, channels), height, width)
    elif spec.shape or samples.levels is None or not _are_files(samples):
        from gmat.inputs import photos

        found: list[str] = []
        rows = enumerate(data, samples.start)
        if spec.shape:
            data = photos.to_pixels(
                (photos.decode(file, row, levels, found) for row, file in rows), spec.shape
            )
        else:
            data = [photos.as_photo(source, spec.photo_side, row, levels, found) for row, source in rows]
        notes += tuple(dict.fromkeys(found))
    return replace(samples, data=data, levels=levels, notes=notes)
