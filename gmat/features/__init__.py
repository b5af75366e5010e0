"""Samples to numbers: one fixed map for each type of input."""

from gmat.constants import Constants
from gmat.features.base import Comparison, Space
from gmat.features.image import ImageSpace, PixelSpace
from gmat.features.mixed import MixedSpace
from gmat.features.photo import PhotoSpace
from gmat.features.table import TableSpace
from gmat.features.text import TextSpace
from gmat.features.vector import VectorSpace
from gmat.inputs import InputSpec, Samples
from gmat.records import Array

__all__ = ["SPACES", "Comparison", "Space", "features_of", "fit_space"]

LARGEST = 1e9  # of a feature, so that squared distances stay finite in float32

SPACES: dict[str, type[Space]] = {
    space.name: space
    for space in (VectorSpace, ImageSpace, PixelSpace, TableSpace, MixedSpace, TextSpace, PhotoSpace)
}


def fit_space(spec: InputSpec, constants: Constants, samples: Samples) -> Space:
    """The space for this input."""
    name = str(spec.kind)
    if name == "image":
        name = "photo" if spec.backbone else "image"
    if name == "table" and spec.text_columns:
        name = "mixed"
    return SPACES[name].fit(spec, constants, samples)


def features_of(space: Space, samples: Samples) -> Array:
    """Rows x width, within `LARGEST`."""
    return space.features(samples).clip(-LARGEST, LARGEST)
