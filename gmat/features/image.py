"""Small images: pooled responses of fixed edge and ridge filters, beside a faint copy of the pixels."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import conv2d, interpolate, pad

from gmat.constants import Constants
from gmat.features.base import Comparison, Space
from gmat.features.vector import findings
from gmat.inputs import InputSpec, Samples
from gmat.inputs.samples import unit_range
from gmat.records import Array, Features


def _filters(constants: Constants) -> Tensor:
    """Derivatives of a Gaussian: the first in eight directions, the second in four with either sign."""
    y, x = torch.meshgrid(torch.arange(-2.0, 3), torch.arange(-2.0, 3), indexing="ij")
    along = [x * math.cos(k * math.pi / 4) + y * math.sin(k * math.pi / 4) for k in range(8)]
    fine, broad = (
        torch.exp(-(x**2 + y**2) / (2 * variance))
        for variance in (constants.edge_variance, constants.ridge_variance)
    )
    ridges = [(u**2 - (u**2 * broad).sum() / broad.sum()) * broad for u in along[:4]]
    bank = torch.stack([*(u * fine for u in along), *ridges, *(-ridge for ridge in ridges)])[:, None]
    return bank / bank.square().sum((2, 3), keepdim=True).sqrt()


def _pooling(constants: Constants) -> Tensor:
    """Cells x pixels along one side: each cell's Gaussian window."""
    side, grid = constants.filter_side, constants.pooling_grid
    centres = (torch.arange(grid) + 0.5) * side / grid - 0.5
    return (-(torch.arange(side) - centres[:, None]).square() / (2 * constants.pooling_width**2)).softmax(1)


def _resized(images: Tensor, size: tuple[int, int]) -> Tensor:
    return images if images.shape[2:] == size else interpolate(images, size, mode="bilinear", antialias=True)


class PixelSpace(Space):
    """The pixels alone, channel by channel, from 0 to 1."""

    name = "pixels"
    weight = 1.0

    def __init__(self, spec: InputSpec, constants: Constants) -> None:
        assert spec.shape is not None and spec.scale is not None
        self.spec, self.size, self.white = spec, (spec.shape[0], spec.shape[1]), spec.scale
        self.constants = constants
        shrink = min(1, constants.largest_side / max(self.size))
        self.kept = (
            spec.shape[2],
            max(1, round(self.size[0] * shrink)),
            max(1, round(self.size[1] * shrink)),
        )
        self.width = self.pixel_count = math.prod(self.kept)

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        return cls(spec, constants)

    def features(self, samples: Samples) -> Array:
        blocks = (samples.data[start : start + 128] for start in range(0, len(samples), 128))
        return torch.cat(
            [self._features(torch.tensor(unit_range(b)).permute(0, 3, 1, 2)) for b in blocks]
        ).numpy()

    def _features(self, images: Tensor) -> Tensor:
        return self.weight * _resized(images, self.kept[1:]).flatten(1)

    def pixels(self, features: Array) -> Array:
        """Rows x height x width x channels, with black at 0 and white at 1, not clipped."""
        kept = torch.tensor(features[:, : self.pixel_count] / self.weight).view(-1, *self.kept)
        return _resized(kept, self.size).permute(0, 2, 3, 1).numpy()

    def _in_units(self, pixels: Array) -> Array:
        return (pixels[..., 0] if self.kept[0] == 1 else pixels) * (self.white - self.spec.offset)

    def decode(self, features: Array) -> Array:
        return self._in_units(self.pixels(features).clip(0, 1)) + self.spec.offset

    def decode_spread(self, mean: Array, spread: Array) -> Array:
        return self._in_units(self.pixels(spread[None]))[0]

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        stacked = np.stack([comparison.value, comparison.expected, comparison.spread, comparison.evidence])
        value, expected, spread, evidence = self.pixels(stacked)
        expected, spread = expected.clip(0, 1), spread + self.constants.least_pixel_spread
        # Per pixel, the channel that is furthest off.
        worst = (np.abs(value - expected) / spread).argmax(2)[..., None]
        value, expected, spread = (np.take_along_axis(a, worst, 2)[..., 0] for a in (value, expected, spread))
        names = [f"pixel ({row}, {column})" for row, column in np.ndindex(self.size)]
        black, span = self.spec.offset, self.white - self.spec.offset
        found = findings(
            names,
            black + span * value.ravel(),
            black + span * expected.ravel(),
            span * spread.ravel(),
            self.weight * evidence.sum(2).ravel(),
        )
        deviation = ((value - expected) / spread).astype(np.float64).round(2)
        return found.model_copy(update={"deviation_map": deviation.tolist()})

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, {}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        return cls(spec, constants)


class ImageSpace(PixelSpace):
    """The filters decide what is alike. The pixels ride along, so that any point decodes to a picture."""

    name = "image"

    def __init__(self, spec: InputSpec, constants: Constants) -> None:
        super().__init__(spec, constants)
        self.weight = constants.pixel_weight
        self._filters, self._pooling = _filters(constants), _pooling(constants)
        self.width += (len(self._filters) + (3 if self.kept[0] == 3 else 0)) * constants.pooling_grid**2

    def _features(self, images: Tensor) -> Tensor:
        side, pooling = self.constants.filter_side, self._pooling
        square = _resized(images, (side, side))
        grey = square.mean(1, keepdim=True)
        # With the channels last, the filters and the pooling take a third of the time.
        padded = pad(grey, (2, 2, 2, 2), mode="replicate").to(memory_format=torch.channels_last)
        edges = conv2d(padded, self._filters).relu_().permute(0, 2, 3, 1)
        pooled = (pooling @ (pooling @ edges.flatten(2)).unflatten(2, (side, -1))).permute(0, 3, 1, 2)
        # The root evens out contrast. The constant keeps it from magnifying rounding errors near 0.
        parts = [super()._features(images), (pooled + 1e-4).sqrt().flatten(1)]
        if self.kept[0] == 3:
            parts.append((pooling @ ((square - grey) @ pooling.T)).flatten(1) * self.constants.colour_weight)
        return torch.cat(parts, dim=1)
