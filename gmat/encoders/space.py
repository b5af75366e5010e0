"""The latent space of a trained encoder, wrapped around the fixed space that it reads."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gmat.constants import Constants
from gmat.encoders.networks import Network
from gmat.errors import InputError
from gmat.features import SPACES, Comparison, Space, features_of
from gmat.features.base import under
from gmat.features.image import PixelSpace
from gmat.inputs import InputSpec, Samples
from gmat.records import Array, Features
from gmat.settings import Settings

FORMAT_1 = {"depth": 1, "channels": 32, "axes": 0}  # the sizes that it leaves unsaid


def network_shape(space: Space, settings: Settings) -> tuple[int, ...]:
    """The shape of the input of the network that these settings ask for. Empty for none."""
    encoder, pixels = settings.encoder, space.kept if isinstance(space, PixelSpace) else ()
    if encoder == "auto" and settings.recipe == "paper":
        return pixels or (() if space.narrow or space.distinct_features else (space.width,))
    if encoder == "cnn" and not pixels:
        raise InputError(
            "The `cnn` encoder reads the pixels of small images. Use `mlp` or `auto` for this data."
        )
    return {"cnn": pixels, "mlp": (space.width,)}.get(encoder, ())


class NetworkSpace(Space):
    """Unlike a fixed space it moves a little whenever it is trained, and the leaves follow it."""

    name = "network"

    def __init__(self, inner: Space, network: Network) -> None:
        self.inner, self.spec, self.width = inner, inner.spec, network.latent
        self.constants = inner.constants
        self.network = network.copy(inner.width).cpu().requires_grad_(False)

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        raise TypeError("A network's space is trained with its prototypes.")

    @property
    def fixed(self) -> Space:
        return self.inner

    def extended(self, samples: Samples) -> Self:
        inner = self.inner.extended(samples)
        return self if inner is self.inner else type(self)(inner, self.network)

    def encode(self, x: Tensor) -> Tensor:
        """Rows of fixed features as codes, on their own device. The decoder fills in any gaps."""
        rows, network = self.network.read(x).cpu(), self.network
        z, gappy = network.encode_all(rows), rows.isnan().any(1)
        if self.constants.gap_refills and gappy.any():
            # From one guess the gaps may settle in the wrong kind. The other features say which is best.
            known = rows[gappy]
            tries = torch.stack(
                [self._refilled(known, network.centre + k * network.scale) for k in (0, -1, 1)]
            )
            best = torch.stack([network.errors(known, codes) for codes in tries]).argmin(0)
            z[gappy] = tries[best, torch.arange(len(known))]
        return z.to(x.device)

    def _refilled(self, known: Tensor, guess: Tensor) -> Tensor:
        z = self.network.encode_all(known.where(~known.isnan(), guess))
        for _ in range(self.constants.gap_refills):
            z = self.network.encode_all(known.where(~known.isnan(), self.network.decode_all(z)))
        return z

    def errors(self, x: Tensor, z: Tensor) -> Tensor:
        return self.network.errors(x.cpu(), z.cpu()).to(z.device)

    @property
    def floor(self) -> Array:
        return np.full(self.width, self.constants.code_floor)

    @property
    def dither(self) -> Array:
        return self.floor

    def features(self, samples: Samples) -> Array:
        return self.encode(torch.tensor(features_of(self.inner, samples))).numpy()

    def in_fixed(self, z: Array) -> Array:
        return self.network.decode_all(torch.tensor(z)).numpy()

    def _decoded_spread(self, mean: Array, spread: Array) -> Array:
        """What a step of one standard deviation along each latent axis changes, and what no code explains."""
        steps = (self.in_fixed(mean + np.diag(spread)) - self.in_fixed(mean - np.diag(spread))) / 2
        variance = np.square(steps).sum(0) + self.network.residual.numpy()
        return np.maximum(np.sqrt(variance), self.inner.floor[: len(variance)])

    def decode(self, features: Array) -> Any:
        return self.inner.decode(self.in_fixed(features))

    def decode_spread(self, mean: Array, spread: Array) -> Any:
        return self.inner.decode_spread(self.in_fixed(mean[None])[0], self._decoded_spread(mean, spread))

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        """A latent axis's evidence is shared among the features, by how far each moves the sample on it."""
        value = features_of(self.inner, sample)[0, : self.network.width]
        x = torch.tensor(value).float()
        slope = torch.autograd.functional.jacobian(lambda row: self.network.encode(row[None])[0], x)
        push = (slope * (x - self.network.centre)).nan_to_num().abs().numpy()
        inner = Comparison(
            value=value,
            expected=self.in_fixed(comparison.expected[None])[0],
            spread=self._decoded_spread(comparison.expected, comparison.spread),
            evidence=comparison.evidence @ (push / push.sum(1, keepdims=True).clip(1e-12)),
        )
        return self.inner.explain(sample, inner)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        network, (inner_meta, inner_arrays) = self.network, self.inner.state()
        meta = {
            "inner": {"name": self.inner.name, "state": inner_meta},
            "network": {"shape": network.shape, **network.sizes},
        }
        arrays = {f"network.{name}": tensor.numpy() for name, tensor in network.state_dict().items()}
        return meta, arrays | {f"inner.{name}": array for name, array in inner_arrays.items()}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        stored = meta["inner"]
        inner = SPACES[stored["name"]].from_state(spec, constants, stored["state"], under("inner.", arrays))
        network = Network(**FORMAT_1 | meta["network"])
        network.load_state_dict({name: torch.tensor(a) for name, a in under("network.", arrays).items()})
        return cls(inner, network)
