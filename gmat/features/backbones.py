"""Frozen pretrained models: loaded once per process, and only the one that a version was learned with."""

import hashlib
import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import numpy as np
import torch

from gmat.constants import Constants
from gmat.errors import BackboneError
from gmat.features.base import Space
from gmat.features.pretrained import cached, digests, download
from gmat.inputs import InputSpec, Samples
from gmat.inputs.conforming import BACKBONES, backbone_name
from gmat.records import Array

_EXTRAS = {"text": "text", "image": "photos"}
_COMMIT = re.compile("[0-9a-f]{40}")
_LEGACY_FILES = re.compile(r"model[^/]*\.safetensors|tokenizer\.json")

Embed = Callable[[list[Any], Constants], torch.Tensor]
Built = TypeVar("Built")


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """What a version records of its pretrained model."""

    kind: str
    name: str
    fingerprint: str  # of `files`. Release 0.1.0's is of the weights and the tokenizer alone
    files: Mapping[str, str] | None = None  # the digest of each that decides the vectors. None from 0.1.0
    revision: str | None = None  # the hub's commit. A folder has none

    @classmethod
    def here(cls, kind: str, build: Callable[[Path], Any]) -> "Backbone":
        """The one that the operator chose."""
        return _load(kind, build, None, legacy=False).backbone

    @property
    def is_legacy(self) -> bool:
        """Whether release 0.1.0 learned with it, and so embeds in its own way."""
        return self.files is None

    def load(self, build: Callable[[Path], Built]) -> Built:
        """What `build` makes of the operator's model, provided that it is this one."""
        loaded = _load(self.kind, build, None, legacy=self.is_legacy)
        # A model file starts no download: its revision is used only if the operator has it in the cache.
        if self.revision and self._is_superseded_by(loaded.backbone) and cached(self.name, self.revision):
            loaded = _load(self.kind, build, self.revision, legacy=False)
        if loaded.backbone.fingerprint != self.fingerprint:
            raise BackboneError(self._mismatch(loaded.backbone), code="backbone_mismatch")
        built: Built = loaded.built
        return built

    def _is_superseded_by(self, found: "Backbone") -> bool:
        same_source = self.name == found.name and None not in (self.revision, found.revision)
        return same_source and self.revision != found.revision and self.fingerprint != found.fingerprint

    def _mismatch(self, found: "Backbone") -> str:
        own, other = self.files or {}, found.files or {}
        changed = sorted(name for name in own.keys() | other.keys() if own.get(name) != other.get(name))
        remedy = (
            f"Run `hf download {self.name} --revision {self.revision}`"
            if self._is_superseded_by(found)
            else f"Set {BACKBONES[self.kind][0]} to the first, as it was then"
        )
        return (
            f"This version was learned with {self}, but the pretrained model here is {found}. They differ in "
            f"{', '.join(changed) or 'their weights or tokenizer'}. {remedy}, or train again."
        )

    def __str__(self) -> str:
        revision = f"revision {self.revision[:12]}, " if self.revision else ""
        return f"{self.name} ({revision}fingerprint {self.fingerprint[:12]})"

    def state(self) -> dict[str, Any]:
        return {"fingerprint": self.fingerprint, "files": self.files, "revision": self.revision}

    @classmethod
    def from_state(cls, kind: str, name: str, meta: Mapping[str, Any]) -> Self:
        files, revision = meta.get("files"), meta.get("revision")
        if revision is not None and not _COMMIT.fullmatch(revision):
            raise ValueError("its pretrained model's revision is not a commit")
        files = None if files is None else dict(files)
        return cls(kind=kind, name=name, fingerprint=str(meta["fingerprint"]), files=files, revision=revision)


class BackboneSpace(Space):
    """Unit vectors from the operator's pretrained model, which is loaded when a sample first needs it."""

    kind: ClassVar[str]

    def __init__(self, spec: InputSpec, constants: Constants, width: int, backbone: Backbone) -> None:
        self.spec, self.constants, self.width, self.backbone = spec, constants, width, backbone

    @staticmethod
    @abstractmethod
    def build(folder: Path) -> Embed:
        """Load the model in this folder. What it returns is called from many threads."""

    @classmethod
    def build_legacy(cls, folder: Path) -> Embed:
        """`build` as release 0.1.0 did it, for the models that it stored."""
        return cls.build(folder)

    @property
    def loaded(self) -> Any:
        """What `build` or `build_legacy` returned."""
        return self.backbone.load(self.build_legacy if self.backbone.is_legacy else self.build)

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        backbone = Backbone.here(cls.kind, cls.build)
        with torch.inference_mode():
            width = backbone.load(cls.build)(samples.data[:1], constants).shape[1]
        return cls(spec.model_copy(update={"backbone": backbone.name}), constants, width, backbone)

    def features(self, samples: Samples) -> Array:
        """Only those are embedded that their store hasn't kept."""
        kept = samples.lookup(self.key, samples.ids) if samples.lookup and samples.ids else {}
        if not kept:
            return self.embed(samples.data)
        ids = samples.ids or []
        lacking = [item for name, item in zip(ids, samples.data, strict=True) if name not in kept]
        made = iter(self.embed(lacking) if lacking else ())
        return np.stack([kept[name] if name in kept else next(made) for name in ids])

    @property
    def key(self) -> str:
        """Spaces with the same key give a sample the same features."""
        facts = (self.name, self.backbone.fingerprint, self.constants.model_dump_json())
        return hashlib.sha256(" ".join(facts).encode()).hexdigest()[:32]

    def embed(self, items: list[Any]) -> Array:
        """Items x width. Copies are embedded once."""
        embed = self.loaded
        if not items:
            return np.zeros((0, self.width), np.float32)
        places = {item: place for place, item in enumerate(dict.fromkeys(items))}
        with torch.inference_mode():
            vectors = torch.nn.functional.normalize(embed(list(places), self.constants), dim=1).numpy()
        return vectors[[places[item] for item in items]]

    def decode(self, features: Array) -> Array:
        return features

    def decode_spread(self, mean: Array, spread: Array) -> Array:
        return spread

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {"width": self.width, **self.backbone.state()}, {}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        backbone = Backbone.from_state(cls.kind, str(spec.backbone), meta)
        return cls(spec, constants, int(meta["width"]), backbone)


class _Loaded(NamedTuple):
    backbone: Backbone
    built: Any


_loaded: dict[tuple[Any, ...], _Loaded] = {}
_loading = threading.Lock()


def _load(kind: str, build: Callable[[Path], Any], revision: str | None, *, legacy: bool) -> _Loaded:
    name = backbone_name(kind)
    key = (name, build, revision, legacy)
    if key in _loaded:
        return _loaded[key]
    with _loading:
        if key not in _loaded:
            _require_extra(kind)
            try:
                is_local = Path(name).is_dir()
                folder = Path(name) if is_local else _download(name, revision, legacy=legacy)
                files = digests(folder)
                backbone = Backbone(
                    kind=kind,
                    name=name,
                    fingerprint=_legacy_fingerprint(files) if legacy else _fingerprint(files),
                    files=None if legacy else files,
                    revision=None if is_local else folder.name,
                )
                _loaded[key] = _Loaded(backbone, build(folder))
            except BackboneError:
                raise
            except Exception as error:  # the hub, the tokenizers and the loaders each have their own
                cause = str(error).strip().partition("\n")[0]
                raise BackboneError(
                    f"The pretrained model {name} could not be loaded: {cause} Check the network, or set "
                    f"{BACKBONES[kind][0]} to a folder that holds it."
                ) from error
        return _loaded[key]


def _download(name: str, revision: str | None, *, legacy: bool) -> Path:
    try:
        return download(name, revision)
    except OSError:
        if legacy and (folder := cached(name)):  # release 0.1.0 fetched fewer files, and needs no others
            return folder
        raise


def _fingerprint(files: Mapping[str, str]) -> str:
    return hashlib.sha256("".join(f"{files[name]} {name}\n" for name in sorted(files)).encode()).hexdigest()


def _legacy_fingerprint(files: Mapping[str, str]) -> str:
    counted = sorted(filter(_LEGACY_FILES.fullmatch, files))
    return hashlib.sha256(b"".join(bytes.fromhex(files[name]) for name in counted)).hexdigest()


def _require_extra(kind: str) -> None:
    try:
        import transformers  # noqa: F401
    except ImportError:
        extra = _EXTRAS[kind]
        raise BackboneError(
            f'Learning from {extra} needs the extra "{extra}". Where gmat is installed, run: '
            f'pip install "gmat-service[{extra}]"',
            code="missing_extra",
        ) from None
