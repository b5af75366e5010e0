"""A pretrained vision network, which gives a photo's vector and the features of its patches."""

import copy
import inspect
import math
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool1d, adaptive_avg_pool2d, layer_norm, normalize

from gmat.constants import DEFAULTS, Constants
from gmat.errors import BackboneError
from gmat.features.pretrained import load_network
from gmat.features.runtime import fastest
from gmat.inputs.photos import decode, with_area

STRIDE = 16  # in pixels. Finer patches are averaged to this, which keeps their number down
STAGED_STEP = 32  # a network that halves its map from stage to stage takes sides that are multiples of this


class PhotoNetwork:
    """Its methods may be called from many threads, under `torch.inference_mode`."""

    def __init__(self, folder: Path) -> None:
        network = load_network(folder, _maker(folder))
        tower = getattr(network, "vision_model", network)
        try:
            self._processor = _processor(folder, tower.config)
            is_flat = not hasattr(tower.config, "depths")
            self._step = tower.config.patch_size if is_flat else STAGED_STEP
            probe = Image.effect_mandelbrot((96, 64), (-2, -1, 1, 1), 30).convert("RGB")
            # A fixed camera's photos can differ by little more than bfloat16 rounds, so it isn't used.
            self._whole = fastest(_Whole(network), [self._pixels(probe)], exact=True)
            half, windows = _FirstHalf(tower), self._windows(probe, 64, 64)[0]
            self._half = fastest(half, windows, exact=True)
            with torch.inference_mode():
                self._widths = [len(grid) for grid in half.grids(windows[0])]
                self._patches(probe, 64, DEFAULTS)
        except BackboneError:
            raise
        except Exception as error:  # each architecture fails in its own way
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise BackboneError(
                f"A {type(network).__name__} can't be used for photos ({cause}). Set GMAT_IMAGE_MODEL to a "
                "ViT, DINOv2, ResNet, Swin, SigLIP or CLIP."
            ) from error

    def __call__(self, files: list[bytes], constants: Constants) -> Tensor:
        """Photos x width. The processor would crop or squash a long photo, so that is seen in tiles."""
        tiles = (_tiles(Image.fromarray(decode(file)), constants.tile_limit) for file in files)
        return torch.stack([normalize(torch.stack([*map(self._vector, each)])).mean(0) for each in tiles])

    def patches(self, file: bytes, side: int, constants: Constants) -> Tensor:
        """Rows x columns x features in float16, evenly over the photo, seen in `side` squared pixels."""
        return self._patches(Image.fromarray(decode(file, side=side)), side, constants)

    def _pixels(self, image: Image.Image, **options: bool) -> Tensor:
        pixels: Tensor = self._processor(image, return_tensors="pt", **options)["pixel_values"]
        return pixels

    def _vector(self, image: Image.Image) -> Tensor:
        return self._whole(self._pixels(image))[0]

    def _windows(self, image: Image.Image, side: int, window: int) -> list[list[Tensor]]:
        """Rows of equal parts, about `window` a side, since attention's time is the square of the area."""
        lengths = with_area(image.size, side)
        across, down = counts = [max(round(length / window), 1) for length in lengths]
        width, height = (
            count * self._step * max(round(length / count / self._step), 2)
            for length, count in zip(lengths, counts, strict=True)
        )
        image = image.resize((width, height), Image.Resampling.BICUBIC)
        pixels = self._pixels(image, do_resize=False, do_center_crop=False)
        return [list(row.chunk(across, 3)) for row in pixels.chunk(down, 2)]

    def _patches(self, image: Image.Image, side: int, constants: Constants) -> Tensor:
        rows = self._windows(image, side, constants.patch_window)
        grid = torch.cat([torch.cat([*map(self._half, row)], 2) for row in rows], 1)[0]
        layers = (
            adaptive_avg_pool1d(layer, min(layer.shape[2], constants.patch_width))
            for layer in grid.split(self._widths, 2)
        )
        return torch.cat([layer_norm(layer, layer.shape[2:]) for layer in layers], 2).half()


class _Whole(nn.Module):
    """Pixels to vectors, by the makers' own pooling."""

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.has_pooler = not any("pooler." in name for name in network.lacking)

    def forward(self, pixels: Tensor) -> Tensor:
        output = getattr(self.network, "get_image_features", self.network)(pixel_values=pixels)
        if not self.has_pooler:  # a classifier's head reads the class token
            return torch.as_tensor(output.last_hidden_state[:, 0])
        pooled: Tensor = output["image_embeds" if "image_embeds" in output else "pooler_output"]
        return pooled.flatten(1)


class _Halfway(Exception):
    """Ends a pass at the middle layer, so that the later layers don't run."""


_states: ContextVar[list[Tensor]] = ContextVar("states")  # of the layers that this thread's pass has kept


class _FirstHalf(nn.Module):
    """One photo's pixels, of any size, to an early and a middle layer's features, side by side.

    Later layers say what, and no longer where. A flaw that either layer would pass shows as their mismatch.
    """

    def __init__(self, tower: nn.Module) -> None:
        def keep(_module: nn.Module, _arguments: Any, output: Any) -> None:
            _states.get().append(output[0] if isinstance(output, tuple) else output)

        def stop(*_: Any) -> None:
            raise _Halfway

        super().__init__()
        self.tower = copy.deepcopy(tower, {id(weight): weight for weight in tower.parameters()})
        layers = next(module for module in self.tower.modules() if isinstance(module, nn.ModuleList))
        del layers[(len(layers) + 1) // 2 :]
        for number in {(len(layers) - 1) // 3, len(layers) - 1}:
            layers[number].register_forward_hook(keep)
        layers[-1].register_forward_hook(stop)
        flag = "interpolate_pos_encoding"
        self.any_size = {flag: True} if flag in inspect.signature(tower.forward).parameters else {}

    def grids(self, pixels: Tensor) -> list[Tensor]:
        """Per layer, features x rows x columns."""
        token = _states.set(kept := list[Tensor]())
        try:
            self.tower(pixel_values=pixels, **self.any_size)
        except _Halfway:
            return [_as_grid(states[0], *pixels.shape[2:]) for states in kept]
        finally:
            _states.reset(token)
        raise ValueError("its middle layer never ran")

    def forward(self, pixels: Tensor) -> Tensor:
        """1 x rows x columns x features. The layers are joined, since `fastest` takes one tensor."""
        grids = self.grids(pixels)
        pooled = max(STRIDE * grids[-1].shape[1] // pixels.shape[2], 1)
        rows, columns = (math.ceil(length / pooled) for length in grids[-1].shape[1:])
        joined = torch.cat([adaptive_avg_pool2d(grid, (rows, columns)) for grid in grids])
        return joined.permute(1, 2, 0)[None]


def _maker(folder: Path) -> Any:
    """`AutoModel` would drop the projection of CLIP's image half."""
    import transformers

    named = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False).architectures or ()
    return transformers.CLIPVisionModelWithProjection if "CLIPVisionModelWithProjection" in named else None


def _processor(folder: Path, config: Any) -> Any:
    """Always on Pillow, so that installing torchvision changes no answer. Without a config, ImageNet's."""
    from transformers import AutoImageProcessor, BitImageProcessorPil

    if any(folder.glob("*processor_config.json")):
        return AutoImageProcessor.from_pretrained(folder, backend="pil", trust_remote_code=False)
    side = getattr(config, "image_size", 224)
    return BitImageProcessorPil(
        size={"shortest_edge": side},
        crop_size={"height": side, "width": side},
        image_mean=[0.485, 0.456, 0.406],
        image_std=[0.229, 0.224, 0.225],
    )


def _as_grid(states: Tensor, height: int, width: int) -> Tensor:
    """Features x rows x columns, from a convolutional map or from tokens, of which the patches come last."""
    if states.ndim == 3:
        return states
    stride = next(
        n for n in range(1, 65) if height % n == width % n == 0 and height * width <= len(states) * n**2
    )
    rows, columns = height // stride, width // stride
    return states[-rows * columns :].T.reshape(-1, rows, columns)


def _tiles(image: Image.Image, most: int) -> list[Image.Image]:
    """Equal parts, as near square as they can be."""
    count = min(math.ceil(max(image.size) / min(image.size) - 0.6), most)
    parts = np.array_split(np.asarray(image), count, axis=int(image.width > image.height))
    return [Image.fromarray(part) for part in parts]
