"""Images as arrays of pixels: their layout, their range, and bringing them to a model's shape."""

import math

import numpy as np

from gmat.errors import InputError
from gmat.inputs.samples import unit_range
from gmat.records import Array

_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def channels_last(array: Array) -> Array:
    """(n, h, w, c) from grey images, or from images with their channels first or last."""
    if array.ndim == 3:
        return array[..., None]
    if array.shape[3] in (1, 3, 4):
        return array
    if array.shape[1] in (1, 3, 4):
        return array.transpose(0, 2, 3, 1)
    raise InputError(
        f"Expected images with 1, 3 or 4 channels, got shape {array.shape[1:]}.", code="wrong_shape"
    )


def infer_levels(pixels: Array) -> tuple[float, float]:
    """The values of black and white that these images suggest."""
    low, top = float(pixels.min()), float(pixels.max())
    if low < 0:
        return low, max(top, 0.0)
    if top <= 1:
        return 0.0, 255.0 if top == 0 and pixels.dtype == np.uint8 else 1.0
    if top <= 16:
        return 0.0, 16.0 if (pixels % 1 == 0).all() else top
    return 0.0, 255.0 if top <= 255 else 2.0 ** math.ceil(math.log2(top + 1)) - 1


def rescale(pixels: Array, black: float, white: float, start: int) -> Array:
    """uint8 from 0 to 255, or float32 from 0 to 1. Each image's own values decide how it is read."""
    if pixels.dtype == np.uint8 and (black, white) == (0, 255):
        return pixels
    low, top = (extreme(pixels, axis=(1, 2, 3)).astype(np.float64) for extreme in (np.min, np.max))
    slack = (white - black) / 2  # noise and overshoot are clipped
    fits = (low >= black - slack) & (top <= white + slack)
    as_unit = (low >= 0) & (top <= 1) & (black == 0 and white >= 16 and pixels.dtype.kind in "fb")
    as_bytes = ~fits & (low >= 0) & (top >= 32) & (top <= 255) & (black == 0)
    wrong = ~(fits | as_bytes)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"Row {start + row} has pixels from {low[row]:g} to {top[row]:g}, but this model's images run "
            f"from {black:g} to {white:g}. Scale it to that range, or give a new model's input "
            "a scale and an offset.",
            code="wrong_range",
        )
    span = np.select([as_unit, as_bytes], [1.0, 255.0], white - black)
    scaled = (pixels - np.float64(black)) / span[:, None, None, None]
    return scaled.clip(0, 1).astype(np.float32)


def recolour(pixels: Array, channels: int) -> Array:
    """Grey or RGB. What is transparent becomes white."""
    if pixels.shape[3] == 4:
        colour, alpha = np.split(unit_range(pixels), [3], axis=3)
        pixels = colour * alpha + (1 - alpha)
    if pixels.shape[3] == channels:
        return pixels
    if channels == 3:
        return pixels.repeat(3, axis=3)
    return (unit_range(pixels) * _LUMA).sum(axis=3, keepdims=True).clip(0, 1)


def resize(pixels: Array, height: int, width: int) -> Array:
    if pixels.shape[1:3] == (height, width):
        return pixels
    from PIL import Image

    # Averaging undoes an enlargement exactly, where the smoother filters would blur it.
    method = Image.Resampling.BOX if pixels.shape[1] > height else Image.Resampling.BICUBIC
    resized = np.empty((len(pixels), height, width, pixels.shape[3]), np.float32)
    for row, channel in np.ndindex(len(pixels), pixels.shape[3]):
        plane = Image.fromarray(np.ascontiguousarray(unit_range(pixels[row, :, :, channel])))
        resized[row, :, :, channel] = np.asarray(plane.resize((width, height), method))
    return resized.clip(0, 1)
