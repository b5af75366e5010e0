"""Learns what kinds of data a stream holds, and says when a sample is new."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmat.errors import GmatError

if TYPE_CHECKING:
    from gmat.classifier import GMATClassifier
    from gmat.model import GMAT
    from gmat.settings import Settings

__all__ = ["GMAT", "GMATClassifier", "GmatError", "Settings"]

_HOMES = {"GMAT": "gmat.model", "GMATClassifier": "gmat.classifier", "Settings": "gmat.settings"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `gmat.client` and the command line start without torch.
    if name not in _HOMES:
        raise AttributeError(f"module 'gmat' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
