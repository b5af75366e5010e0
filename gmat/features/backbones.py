"""Frozen pretrained models: found, fingerprinted and loaded once per process."""

import hashlib
import json
import threading
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch

from gmat.constants import Constants
from gmat.errors import BackboneError
from gmat.features.base import Space
from gmat.inputs import InputSpec, Samples
from gmat.inputs.conforming import BACKBONES, backbone_name
from gmat.records import Array

_EXTRAS = {"text": "text", "image": "photos"}
_COMPLETE = "model.safetensors"
_FILES = ["config.json", "model*.safetensors*", "tokenizer*", "vocab.*", "merges.txt", "*.model"]
_FILES += ["special_tokens_map.json", "sentence_bert_config.json", "1_Pooling/config.json"]
_FILES += ["preprocessor_config.json"]

Embed = Callable[[list[Any], Constants], torch.Tensor]


@dataclass(frozen=True, kw_only=True)
class Backbone:
    name: str
    fingerprint: str  # SHA-256 of its weights and vocabulary
    embed: Embed


_loaded: dict[tuple[str, str], Backbone] = {}
_loading = threading.Lock()


class BackboneSpace(Space):
    """Unit vectors from the operator's pretrained model, which is loaded when a sample first needs it."""

    kind: ClassVar[str]

    def __init__(self, spec: InputSpec, constants: Constants, width: int, fingerprint: str) -> None:
        self.spec, self.constants, self.width, self._fingerprint = spec, constants, width, fingerprint

    @staticmethod
    @abstractmethod
    def build(folder: Path) -> Embed:
        """Load the model in this folder. What it returns is called from many threads."""

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        backbone = _load(cls.kind, cls.build)
        with torch.inference_mode():
            width = backbone.embed(samples.data[:1], constants).shape[1]
        return cls(
            spec.model_copy(update={"backbone": backbone.name}), constants, width, backbone.fingerprint
        )

    def features(self, samples: Samples) -> Array:
        return self._embed(samples.data)

    def _embed(self, items: list[Any]) -> Array:
        backbone = _load(self.kind, self.build)
        if backbone.fingerprint != self._fingerprint:
            raise BackboneError(
                f"This version was learned with {self.spec.backbone} (weights {self._fingerprint[:12]}), but "
                f"the pretrained model here is {backbone.name} (weights {backbone.fingerprint[:12]}). "
                f"Set {BACKBONES[self.kind][0]} to the first, or train again.",
                code="backbone_mismatch",
            )
        if not items:
            return np.zeros((0, self.width), np.float32)
        places = {item: place for place, item in enumerate(dict.fromkeys(items))}
        with torch.inference_mode():
            vectors = torch.nn.functional.normalize(
                backbone.embed(list(places), self.constants), dim=1
            ).numpy()
        return vectors[[places[item] for item in items]]

    def decode(self, features: Array) -> Array:
        return features

    def decode_spread(self, mean: Array, spread: Array) -> Array:
        return spread

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"width": self.width, "fingerprint": self._fingerprint}, {}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        return cls(spec, constants, int(meta["width"]), str(meta["fingerprint"]))


def load_network(folder: Path) -> Any:
    """From safetensors only, and with no code of the model's own."""
    from transformers import AutoModel
    from transformers.utils import logging

    logging.disable_progress_bar()
    return AutoModel.from_pretrained(
        folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
    ).eval()


def read_config(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def _load(kind: str, build: Callable[[Path], Embed]) -> Backbone:
    name = backbone_name(kind)
    if (kind, name) in _loaded:
        return _loaded[kind, name]
    with _loading:
        if (kind, name) not in _loaded:
            _require_extra(kind)
            try:
                folder = Path(name) if Path(name).is_dir() else _download(name)
                _loaded[kind, name] = Backbone(
                    name=name, fingerprint=_fingerprint(folder), embed=build(folder)
                )
            except Exception as error:  # the hub, the tokenizers and the loaders each have their own
                cause = str(error).strip().partition("\n")[0]
                raise BackboneError(
                    f"The pretrained model {name} could not be loaded: {cause} Check the network, or set "
                    f"{BACKBONES[kind][0]} to a folder that holds it."
                ) from error
        return _loaded[kind, name]


def _require_extra(kind: str) -> None:
    try:
        import transformers  # noqa: F401
    except ImportError:
        extra = _EXTRAS[kind]
        raise BackboneError(
            f'Learning from {extra} needs the extra "{extra}". In the project\'s folder, run: '
            f'pip install ".[{extra}]"',
            code="missing_extra",
        ) from None


def _download(name: str) -> Path:
    """A copy in the cache wins, so that a change on the hub doesn't lock existing versions out."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    cached = try_to_load_from_cache(name, _COMPLETE)
    if isinstance(cached, str):
        return Path(cached).parent
    # The weights come last, so their presence means that the rest has arrived.
    snapshot_download(name, allow_patterns=_FILES, ignore_patterns=[_COMPLETE])
    return Path(snapshot_download(name, allow_patterns=_FILES))


def _fingerprint(folder: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted([*folder.glob("model*.safetensors"), *folder.glob("tokenizer.json")]):
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()
