"""A heat map drawn on its photo."""

from typing import TYPE_CHECKING, Any

import numpy as np

from gmat.errors import InputError
from gmat.inputs import as_samples, images
from gmat.inputs.samples import unit_range
from gmat.records import HeatMap

if TYPE_CHECKING:
    from PIL.Image import Image

DRAWN_SIDE = 1024  # a larger photo may be drawn smaller
# Red, green, blue and opacity: where the tint begins, at the threshold, and at the peak or at 1.3.
_COLOURS = ((1, 0.85, 0, 0), (1, 0.85, 0, 0.25), (1, 0, 0, 0.4))


def overlay(photo: Any, heat_map: HeatMap) -> "Image":
    """The photo with its heat from yellow at the threshold to red, and a frame around the map's box.

    `photo` is what was explained: a `Path`, a file's bytes, a Pillow image or an array of pixels.
    """
    from PIL import Image, ImageDraw

    from gmat.inputs import photos

    (source,) = as_samples(photo[None] if isinstance(photo, np.ndarray) else [photo]).data
    if isinstance(source, bytes):
        pixels = photos.decode(source, levels=photos.infer_levels([source], 0), side=DRAWN_SIDE)
    elif np.ndim(source) == 3:
        pixels = images.rescale(source[None], *images.infer_levels(source), 0)[0]
    else:
        raise InputError("Give one photo: a Path, a file's bytes, a Pillow image or an array of pixels.")
    pixels = unit_range(images.recolour(pixels[None], 3)[0])
    height, width = pixels.shape[:2]
    cells = Image.fromarray(np.array(heat_map.values, np.float32))
    heat = np.asarray(cells.resize((width, height), Image.Resampling.BILINEAR))
    heats = 0.85, 1, max(heat_map.peak.value, 1.3)
    tint = np.dstack([np.interp(heat, heats, each).astype(np.float32) for each in np.transpose(_COLOURS)])
    drawn = Image.fromarray(
        (255 * (pixels + tint[..., 3:] * (tint[..., :3] - pixels))).round().astype(np.uint8)
    )
    if box := heat_map.box:
        across, down = width / heat_map.width, height / heat_map.height
        corners = box.left * across, box.top * down, box.right * across, box.bottom * down
        ImageDraw.Draw(drawn).rectangle(corners, outline="red", width=max(2, max(width, height) // 300))
    return drawn
