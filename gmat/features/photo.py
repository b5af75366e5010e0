"""Photos, as a frozen pretrained network sees them."""

from itertools import islice
from pathlib import Path

import numpy as np
import torch

from gmat.constants import Constants
from gmat.features.backbones import BackboneSpace, Embed
from gmat.features.base import Comparison, Space
from gmat.features.pretrained import load_network, read_config
from gmat.features.runtime import fastest
from gmat.inputs import Samples
from gmat.inputs.spec import UNSTATED_PHOTO_SIDE
from gmat.records import FINDINGS, Array, Features, Finding

_BATCH = 8


class PhotoSpace(BackboneSpace):
    name = "photo"
    kind = "image"

    @staticmethod
    def build(folder: Path) -> Embed:
        from gmat.features.photo_network import PhotoNetwork

        return PhotoNetwork(folder)

    @classmethod
    def build_legacy(cls, folder: Path) -> Embed:
        from gmat.inputs.photos import decode

        probe = torch.linspace(-2, 2, UNSTATED_PHOTO_SIDE).expand(1, 3, UNSTATED_PHOTO_SIDE, -1)
        network = fastest(_LegacyPooling(load_network(folder)), [probe], exact=True)
        config = read_config(folder / "preprocessor_config.json")
        mean = torch.tensor(config.get("image_mean", [0.485, 0.456, 0.406]))
        deviation = torch.tensor(config.get("image_std", [0.229, 0.224, 0.225]))

        def embed(files: list[bytes], _: Constants) -> torch.Tensor:
            vectors, pending = [], iter(files)
            while batch := [decode(file) for file in islice(pending, _BATCH)]:
                pixels = (torch.from_numpy(np.stack(batch)) / 255 - mean) / deviation
                vectors.append(network(pixels.permute(0, 3, 1, 2)))
            return torch.cat(vectors)

        return embed

    def patches(self, file: bytes) -> torch.Tensor:
        """Rows x columns x features, of one conformed photo."""
        network = self.loaded
        with torch.inference_mode():
            grid: torch.Tensor = network.patches(
                file, self.spec.photo_side or UNSTATED_PHOTO_SIDE, self.constants
            )
        return grid

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        """By the backbone's features, which have numbers but no names. Only release 0.1.0's models do so."""

        def strongest(scores: Array, least: float) -> list[Finding]:
            return [finding(i, scores[i]) for i in np.argsort(-scores)[:FINDINGS] if scores[i] > least]

        def finding(index: int, score: float) -> Finding:
            value, expected = float(comparison.value[index]), float(comparison.expected[index])
            low, high = (expected + side * float(comparison.spread[index]) for side in (-2, 2))
            text = f"feature {index} is {value:.3f}, expected {low:.3f} to {high:.3f}"
            return Finding(
                name=f"feature {index}",
                value=value,
                expected=expected,
                low=low,
                high=high,
                score=score,
                text=text,
            )

        off = np.abs(comparison.value - comparison.expected) / comparison.spread
        return Features(deviating=strongest(off, 2), deciding=strongest(comparison.evidence, 0))


class _LegacyPooling(torch.nn.Module):
    """A transformer's class token, or the average of a convolutional network's last map."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        states: torch.Tensor = self.network(pixel_values=pixels).last_hidden_state
        return states[:, 0].clone() if states.ndim == 3 else states.mean(dim=(2, 3))


def with_patches(space: Space) -> PhotoSpace | None:
    """The space of a model that looks at its photos' patches. Release 0.1.0's don't."""
    fixed = space.fixed
    return fixed if isinstance(fixed, PhotoSpace) and not fixed.backbone.is_legacy else None
