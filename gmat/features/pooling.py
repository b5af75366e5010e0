"""How a sentence model turns its tokens' states into one vector, read from sentence-transformers' files.

That library takes seconds to import and pads its batches, so only the tests use it: they hold this to it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, Self

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from gmat.features.pretrained import MODULE_FOLDER, read_config

Layer = Callable[[Tensor], Tensor]

# Each mode under its older name, in the order in which those are joined.
_MODES = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


@dataclass(frozen=True, kw_only=True)
class Pooling:
    modes: tuple[str, ...] = ("mean",)
    include_prompt: bool = True
    layers: tuple[Layer, ...] = ()  # applied to the pooled vector, in turn

    @classmethod
    def read(cls, modules: list[tuple[str, Path]]) -> Self:
        """From the modules that follow the network."""
        kinds = [kind for kind, _ in modules]
        if kinds[:1] != ["Pooling"] or not set(kinds[1:]) <= _LAYERS.keys():
            raise ValueError(f"gmat can't run its modules after the network ({', '.join(kinds)}).")
        config = _config(modules[0][1])
        modes = config.get("pooling_mode") or [mode for key, mode in _MODES.items() if config.get(key)]
        modes = [modes] if isinstance(modes, str) else modes or ["mean"]
        if unknown := set(modes) - set(_MODES.values()):
            raise ValueError(f"gmat doesn't know its pooling mode {min(unknown)!r}.")
        return cls(
            modes=tuple(modes),
            include_prompt=config.get("include_prompt", True),
            layers=tuple(_LAYERS[kind](folder) for kind, folder in modules[1:]),
        )

    def __call__(self, states: Tensor, prompt: int) -> Tensor:
        """Texts x tokens x width, without padding, to texts x width. The first `prompt` tokens are its."""
        skipped = 0 if self.include_prompt else min(prompt, states.shape[1] - 1)
        vectors = torch.cat([_pooled(mode, states[:, skipped:], skipped) for mode in self.modes], dim=1)
        for layer in self.layers:
            vectors = layer(vectors)
        return vectors


def modules_of(folder: Path) -> list[tuple[str, Path]]:
    """Each module's class and folder, in order. Empty for a bare network."""
    modules = []
    for module in read_config(folder / "modules.json"):
        package, *_, kind = module["type"].split(".")
        path = PurePosixPath(module["path"])
        if package != "sentence_transformers":
            raise ValueError(f"it needs code of its own ({module['type']}), which gmat doesn't run.")
        if path.parts and not (len(path.parts) == 1 and path.match(MODULE_FOLDER)):  # so not fingerprinted
            raise ValueError(f"its module folder {str(path)!r} isn't named like 1_Pooling.")
        modules.append((kind, folder / path))
    return modules


def _pooled(mode: str, states: Tensor, skipped: int) -> Tensor:
    count = states.shape[1]
    match mode:
        case "cls":
            return states[:, 0]
        case "lasttoken":
            return states[:, -1]
        case "max":
            return states.amax(dim=1)
        case "mean_sqrt_len_tokens":
            return states.sum(dim=1) / count**0.5
        case "weightedmean":
            weights = torch.arange(skipped + 1.0, skipped + count + 1)
            return (weights / weights.sum()) @ states
    return states.mean(dim=1)


def _dense(folder: Path) -> Layer:
    config, weights = _config(folder), _weights(folder)
    path = config.get("activation_function", "torch.nn.Tanh")
    maker = getattr(nn, path.rpartition(".")[2], None) if path.startswith("torch.nn.") else None
    if maker is None:
        raise ValueError(f"it needs code of its own ({path}), which gmat doesn't run.")
    activation = maker().eval()
    activation.load_state_dict({k.removeprefix(_OWN): w for k, w in weights.items() if k.startswith(_OWN)})

    def dense(x: Tensor) -> Tensor:
        out: Tensor = activation(
            nn.functional.linear(x, weights["linear.weight"], weights.get("linear.bias"))
        )
        if not config.get("use_residual"):
            return out
        return out + (x @ weights["residual.weight"].T if "residual.weight" in weights else x)

    return dense


def _layer_norm(folder: Path) -> Layer:
    weights = _weights(folder)
    return lambda x: nn.functional.layer_norm(x, x.shape[1:], weights["norm.weight"], weights["norm.bias"])


def _config(folder: Path) -> Any:
    if not (config := read_config(folder / "config.json")):
        raise ValueError(f"it lacks {folder.name}/config.json.")
    return config


def _weights(folder: Path) -> dict[str, Tensor]:
    if not (folder / "model.safetensors").exists():
        raise ValueError(f"it lacks {folder.name}/model.safetensors, and gmat reads no other format.")
    return {name: weight.float() for name, weight in load_file(folder / "model.safetensors").items()}


_OWN = "activation_function."  # the prefix of an activation's own weights
_LAYERS: dict[str, Callable[[Path], Layer]] = {
    "Dense": _dense,
    "LayerNorm": _layer_norm,
    "Normalize": lambda _: nn.functional.normalize,
    "Dropout": lambda _: nn.Identity(),
}
