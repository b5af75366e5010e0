"""Chooses the samples worth labelling."""

from importlib import import_module
from typing import Any


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `gmat.acquisition.names` needs no torch.
    if name != "STRATEGIES":
        raise AttributeError(f"module 'gmat.acquisition' has no attribute {name!r}")
    return import_module("gmat.acquisition.asking").STRATEGIES
