"""The latent space of a trained encoder, wrapped around the fixed space that it reads."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gmat.constants import Constants
from gmat.encoders.networks import Network
from gmat.features import SPACES, Comparison, Space, features_of
from gmat.features.base import under
from gmat.inputs import InputSpec, Samples
from gmat.records import Array, Features


class NetworkSpace(Space):
    """Unlike a fixed space it moves with every update, which therefore fits all the leaves again."""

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
        """Rows of fixed features as codes, on their own device."""
        return self.network.encode_all(x.cpu()).to(x.device)

    def features(self, samples: Samples) -> Array:
        return self.encode(torch.tensor(features_of(self.inner, samples))).numpy()

    def _decoded(self, z: Array) -> Array:
        return self.network.decode_all(torch.tensor(z)).numpy()

    def _decoded_spread(self, mean: Array, spread: Array) -> Array:
        """What a step of one standard deviation along each latent axis changes, and what no code explains."""
        steps = (self._decoded(mean + np.diag(spread)) - self._decoded(mean - np.diag(spread))) / 2
        variance = np.square(steps).sum(0) + self.network.residual.numpy()
        return np.maximum(np.sqrt(variance), self.inner.floor)

    def decode(self, features: Array) -> Any:
        return self.inner.decode(self._decoded(features))

    def decode_spread(self, mean: Array, spread: Array) -> Any:
        return self.inner.decode_spread(self._decoded(mean[None])[0], self._decoded_spread(mean, spread))

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        """A latent axis's evidence is shared among the features, by how far each moves the sample on it."""
        value = features_of(self.inner, sample)[0]
        x = torch.tensor(value).float()
        slope = torch.autograd.functional.jacobian(lambda row: self.network.encode(row[None])[0], x)
        push = (slope * (x - self.network.centre)).nan_to_num().abs().numpy()
        inner = Comparison(
            value=value,
            expected=self._decoded(comparison.expected[None])[0],
            spread=self._decoded_spread(comparison.expected, comparison.spread),
            evidence=comparison.evidence @ (push / push.sum(1, keepdims=True).clip(1e-12)),
        )
        return self.inner.explain(sample, inner)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        network, (inner_meta, inner_arrays) = self.network, self.inner.state()
        meta = {
            "inner": {"name": self.inner.name, "state": inner_meta},
            "network": {"shape": network.shape, "latent": network.latent, "hidden": network.hidden},
        }
        arrays = {f"network.{name}": tensor.numpy() for name, tensor in network.state_dict().items()}
        return meta, arrays | {f"inner.{name}": array for name, array in inner_arrays.items()}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        stored, sizes = meta["inner"], meta["network"]
        inner = SPACES[stored["name"]].from_state(spec, constants, stored["state"], under("inner.", arrays))
        network = Network(tuple(sizes["shape"]), sizes["latent"], sizes["hidden"])
        network.load_state_dict({name: torch.tensor(a) for name, a in under("network.", arrays).items()})
        return cls(inner, network)
