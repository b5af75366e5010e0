"""Section 3.3: the encoders, each with its decoder."""

import math
from collections.abc import Sequence
from copy import deepcopy
from itertools import pairwise
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from gmat.encoders.principal import principal_axes
from gmat.run import Run

FEWEST_HIDDEN, MOST_HIDDEN = 100, 256  # between these, a layer has as many units as there are features
DEPTH = 2
CHANNELS = 16
AXES = 48  # of what a round trip loses, for replay
LEVELS = 129  # quantiles of a CNN's pixels, for the same
BLOCK = 512
FARTHEST = 1e4  # of an input, in units of the data's spread


class Network(nn.Module):
    """An MLP for a `shape` of (width,), a CNN for (channels, height, width). Its weights start unset.

    It reads as many of a row's first features as its shape holds. For an image those are the pixels.
    """

    centre: Tensor
    scale: Tensor
    residual: Tensor  # per feature: the variance that a round trip leaves unexplained
    residual_axes: Tensor  # the main directions of that, each one standard deviation long
    levels: Tensor  # quantiles of all pixels together. Empty for an MLP

    def __init__(
        self,
        shape: Sequence[int],
        latent: int,
        hidden: int | None = None,
        depth: int = DEPTH,
        channels: int = CHANNELS,
        axes: int = AXES,
    ) -> None:
        super().__init__()
        self.shape, self.latent, self.width = tuple(shape), latent, math.prod(shape)
        hidden = hidden or min(max(FEWEST_HIDDEN, self.width), MOST_HIDDEN)
        self.sizes: dict[str, Any] = {
            "latent": latent,
            "hidden": hidden,
            "depth": depth,
            "channels": channels,
            "axes": axes,
        }
        with torch.device("meta"):  # where torch's own initialisation draws nothing from its global generator
            if len(shape) == 1:
                down, up = _mlp([self.width, *[hidden] * depth, latent])
            else:
                down, up = _cnn(self.shape, channels, [*[hidden] * (depth - 1), latent])
            self.encoder, self.decoder = nn.Sequential(*down), nn.Sequential(*up)
            for name, size in (("centre", self.width), ("scale", 1), ("residual", self.width)):
                self.register_buffer(name, torch.empty(size))
        self.to_empty(device="cpu")
        self.register_buffer("residual_axes", torch.zeros(axes, self.width), persistent=axes > 0)
        levels = LEVELS if axes and len(shape) > 1 else 0
        self.register_buffer("levels", torch.zeros(levels), persistent=levels > 0)

    @torch.no_grad()
    def initialised(self, x: Tensor, generator: torch.Generator) -> Self:
        """With random weights and the scale of these rows, on their device."""
        for layer in (*self.encoder, *self.decoder):
            if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
                nn.init.xavier_uniform_(layer.weight, generator=generator)
                # Biases of 0 would put every unit's bend through the centre of the data.
                bound = layer.weight[0].numel() ** -0.5
                nn.init.uniform_(layer.get_parameter("bias"), -bound, bound, generator=generator)
        self.to(x.device)
        self.centre.copy_(self.read(x).mean(0))
        self.residual.copy_(self.read(x).var(0, correction=0))
        self.scale.copy_(self.residual.mean().sqrt().clamp_min(1e-3))
        self.levels.copy_(_quantiles(self.read(x), len(self.levels)))
        return self

    def read(self, x: Tensor) -> Tensor:
        return x[:, : self.width].float()

    def standard(self, x: Tensor) -> Tensor:
        """Rows as `encoder` takes them and `decoder` gives them. A missing feature counts as its mean."""
        return ((self.read(x) - self.centre) / self.scale).nan_to_num().clamp(-FARTHEST, FARTHEST)

    def encode(self, x: Tensor) -> Tensor:
        """In float64, as leaves of a narrow space are."""
        z: Tensor = self.encoder(self.standard(x))
        return z.double()

    def decode(self, z: Tensor) -> Tensor:
        standard: Tensor = self.decoder(z.float())
        return standard * self.scale + self.centre

    @torch.no_grad()
    def encode_all(self, x: Tensor) -> Tensor:
        return torch.cat([self.encode(block) for block in x.split(BLOCK)])

    @torch.no_grad()
    def decode_all(self, z: Tensor) -> Tensor:
        return torch.cat([self.decode(block) for block in z.split(BLOCK)])

    @torch.no_grad()
    def errors(self, x: Tensor, z: Tensor) -> Tensor:
        """Per row: the mean squared difference from its decoded code, over the features that it has."""
        blocks = zip(x.split(BLOCK), z.split(BLOCK), strict=True)
        errors = [
            (self.read(rows) - self.decode(codes)).double().square().nanmean(1) for rows, codes in blocks
        ]
        return torch.cat(errors).nan_to_num()

    @torch.no_grad()
    def note_residuals(self, x: Tensor, share: float, run: Run) -> None:
        """What a round trip loses of these rows, which stand for this share of all that were learned."""
        lost = (self.read(x) - self.decode_all(self.encode_all(x))) / len(x) ** 0.5
        self.residual.lerp_(lost.square().sum(0), share)
        self.levels.lerp_(_quantiles(self.read(x), len(self.levels)), share)
        spread = torch.cat([(1 - share) ** 0.5 * self.residual_axes, share**0.5 * lost])
        values, axes = principal_axes(spread, len(self.residual_axes), run)
        self.residual_axes.zero_()[: len(values)] = values[:, None] * axes

    def generate(self, z: Tensor, run: Run) -> Tensor:
        """Rows that could pass for real ones with these codes, which are a fair mix of all that was learned.

        Decoded rows are too smooth: the encoder would learn to tell old clusters from new by that. A CNN
        would also notice speckles and greys, so its pixels are given the real ones' histogram instead.
        """
        x, axes = self.decode_all(z.to(self.centre.device)), self.residual_axes
        x.addmm_(run.normal(len(x), len(axes), like=x), axes)
        if len(self.levels):
            own, real = (levels.cpu().numpy() for levels in (_quantiles(x, LEVELS), self.levels))
            return torch.from_numpy(np.interp(x.cpu().numpy(), own, real)).to(z.device, x.dtype)
        rest = (self.residual - axes.square().sum(0)).clamp_min(0).sqrt()
        return x.addcmul_(run.normal(*x.shape, like=x), rest).to(z.device)

    def copy(self, width: int) -> "Network":
        """A copy to train on. Features past an MLP's own, a table's new categories, start with no weight."""
        if width == self.width or len(self.shape) > 1:
            return deepcopy(self).requires_grad_()
        wider = Network((width,), **self.sizes)
        state = {name: torch.zeros_like(tensor) for name, tensor in wider.state_dict().items()}
        for name, tensor in self.state_dict().items():
            state[name][tuple(slice(size) for size in tensor.shape)] = tensor
        wider.load_state_dict(state)
        return wider


def _quantiles(x: Tensor, count: int) -> Tensor:
    """Evenly spaced, of the numbers in at most 1,000 of the rows."""
    if not count:
        return x.new_zeros(0)
    return x[:: len(x) // 1000 + 1].quantile(torch.linspace(0, 1, count, device=x.device))


def _mlp(widths: list[int]) -> tuple[list[nn.Module], list[nn.Module]]:
    """Layers through these widths, and their mirror image."""

    def layers(sizes: list[int]) -> list[nn.Module]:
        pairs: list[list[nn.Module]] = [[nn.Linear(a, b), nn.ReLU()] for a, b in pairwise(sizes)]
        return [layer for pair in pairs for layer in pair][:-1]

    return layers(widths), layers(widths[::-1])


def _cnn(shape: tuple[int, ...], channels: int, widths: list[int]) -> tuple[list[nn.Module], list[nn.Module]]:
    """Three layers that halve the image and an MLP over what is left, and their mirror image."""
    down: list[nn.Module] = []
    up: list[nn.Module] = []
    _, height, width = shape
    for outer, inner in pairwise([shape[0], channels, channels, channels]):
        kernel = (4 - height % 2, 4 - width % 2)  # so that the transposed layer restores an odd side too
        down += [nn.Conv2d(outer, inner, kernel, 2, 1), nn.ReLU()]
        up += [nn.ConvTranspose2d(inner, outer, kernel, 2, 1), nn.ReLU()]
        height, width = (height + 1) // 2, (width + 1) // 2
    head, tail = _mlp([channels * height * width, *widths])
    return (
        [nn.Unflatten(1, shape), *down, nn.Flatten(), *head],
        [*tail, nn.Unflatten(1, (channels, height, width)), *reversed(up), nn.Flatten()],
    )
