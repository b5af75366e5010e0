"""Tiny vision networks with seeded weights, and made-up surfaces for them to look at."""

import io
from importlib.util import find_spec

import numpy as np
import torch
from PIL import Image

from tests.harness.processes import missing

SIDE = 128  # a `photo_side` that is quick
SIZE = (240, 120)  # of a surface
COLOURS = {"red": (170, 60, 60), "blue": (60, 60, 170), "green": (60, 170, 60)}


def save_resnet(folder):
    if find_spec("transformers") is None:
        missing("transformers")
    from transformers import ConvNextImageProcessorPil, ResNetConfig, ResNetModel

    torch.manual_seed(0)
    config = ResNetConfig(embedding_size=16, hidden_sizes=[24, 40], depths=[1, 1], layer_type="basic")
    ResNetModel(config).save_pretrained(folder)
    ConvNextImageProcessorPil(size={"shortest_edge": 32}).save_pretrained(folder)
    return str(folder)


def surface(rng, colour="red", spot=None, paint=(255, 255, 0)):
    """Grainy pixels, perhaps with a spot of 10 x 10 around (x, y)."""
    pixels = np.array(COLOURS[colour]) + rng.normal(0, 15, (*SIZE[::-1], 1))
    if spot:
        pixels[spot[1] - 5 : spot[1] + 5, spot[0] - 5 : spot[0] + 5] = paint
    return pixels.clip(0, 255).astype(np.uint8)


def surfaces(rng, count, *arguments, **options):
    return np.stack([surface(rng, *arguments, **options) for _ in range(count)])


def file_of(pixels, form="PNG", **options):
    Image.fromarray(pixels).save(file := io.BytesIO(), form, **options)
    return file.getvalue()
