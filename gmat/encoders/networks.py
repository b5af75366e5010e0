"""Section 3.3: the encoders, each with its decoder."""

import math
from copy import deepcopy
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn

from gmat.run import Run

HIDDEN = 100  # the paper's; wider input gets as many units as features, up to MOST_HIDDEN
MOST_HIDDEN = 512
CHANNELS = 32
BLOCK = 512
FARTHEST = 1e4  # of an input, in units of the data's spread


class Autoencoder(nn.Module):
    """The identity: attention alone, on the features as they are."""

    def encode(self, x: Tensor) -> Tensor:
        return x

    def decode(self, z: Tensor) -> Tensor:
        return z

    @torch.no_grad()
    def encode_all(self, x: Tensor) -> Tensor:
        return torch.cat([self.encode(block) for block in x.split(BLOCK)])

    @torch.no_grad()
    def decode_all(self, z: Tensor) -> Tensor:
        return torch.cat([self.decode(block) for block in z.split(BLOCK)])

    def generate(self, z: Tensor, run: Run) -> Tensor:
        """Rows that could pass for real ones with these codes."""
        return z


class Network(Autoencoder):
    """An MLP for a `shape` of (width,), a CNN for (channels, height, width). Its weights start unset."""

    centre: Tensor
    scale: Tensor
    residual: Tensor  # per feature: the variance that a round trip leaves unexplained

    def __init__(self, shape: tuple[int, ...], latent: int, hidden: int | None = None) -> None:
        super().__init__()
        self.shape, self.latent = shape, latent
        self.hidden = hidden or min(max(HIDDEN, shape[0]), MOST_HIDDEN)
        with torch.device("meta"):  # where torch's own initialisation draws nothing from its global generator
            self.encoder, self.decoder = (
                _mlp(shape[0], self.hidden, latent) if len(shape) == 1 else _cnn(shape, latent)
            )
            for name, size in (("centre", math.prod(shape)), ("scale", 1), ("residual", math.prod(shape))):
                self.register_buffer(name, torch.empty(size))
        self.to_empty(device="cpu")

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
        self.centre.copy_(x.mean(0))
        self.residual.copy_(x.var(0, correction=0))
        self.scale.copy_(self.residual.mean().sqrt().clamp_min(1e-3))
        return self

    def encode(self, x: Tensor) -> Tensor:
        """In float64, as leaves of a narrow space are. A missing feature counts as its mean."""
        standard = ((x.float() - self.centre) / self.scale).nan_to_num().clamp(-FARTHEST, FARTHEST)
        z: Tensor = self.encoder(standard)
        return z.double()

    def decode(self, z: Tensor) -> Tensor:
        standard: Tensor = self.decoder(z.float())
        return standard * self.scale + self.centre

    def generate(self, z: Tensor, run: Run) -> Tensor:
        # Decoded rows are too smooth: the encoder would learn to tell old clusters from new by that alone.
        x = self.decode_all(z)
        return x + self.residual.sqrt() * run.normal(*x.shape, like=x)

    def copy(self, width: int) -> "Network":
        """A copy to train on. Features past its own, a table's new categories, start with no weight."""
        if width == len(self.centre):
            return deepcopy(self).requires_grad_()
        wider = Network((width,), self.latent, self.hidden)
        state = {name: torch.zeros_like(tensor) for name, tensor in wider.state_dict().items()}
        for name, tensor in self.state_dict().items():
            state[name][tuple(slice(size) for size in tensor.shape)] = tensor
        wider.load_state_dict(state)
        return wider


def _mlp(width: int, hidden: int, latent: int) -> tuple[nn.Sequential, nn.Sequential]:
    return (
        nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, latent)),
        nn.Sequential(nn.Linear(latent, hidden), nn.ReLU(), nn.Linear(hidden, width)),
    )


def _cnn(shape: tuple[int, ...], latent: int) -> tuple[nn.Sequential, nn.Sequential]:
    """Three layers that halve the image and one that covers what is left, and their mirror image."""
    down: list[nn.Module] = []
    up: list[nn.Module] = []
    _, height, width = shape
    for outer, inner in pairwise([shape[0], CHANNELS, CHANNELS, CHANNELS]):
        kernel = (4 - height % 2, 4 - width % 2)  # so that the transposed layer restores an odd side too
        down += [nn.Conv2d(outer, inner, kernel, 2, 1), nn.ReLU()]
        up += [nn.ConvTranspose2d(inner, outer, kernel, 2, 1), nn.ReLU()]
        height, width = (height + 1) // 2, (width + 1) // 2
    left = CHANNELS * height * width
    return (
        nn.Sequential(nn.Unflatten(1, shape), *down, nn.Flatten(), nn.Linear(left, latent)),
        nn.Sequential(
            nn.Linear(latent, left), nn.Unflatten(1, (CHANNELS, height, width)), *reversed(up), nn.Flatten()
        ),
    )
