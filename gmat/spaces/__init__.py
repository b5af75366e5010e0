"""Fixed feature spaces, one for each input kind."""

from importlib import import_module

from gmat.inputs import InputSpec, Samples
from gmat.records import Array
from gmat.spaces.base import Comparison, Space

__all__ = ["Comparison", "Space", "features_of", "fit_space", "space_class", "space_name"]

LARGEST = 1e9  # of a feature, so that squared distances stay finite in float32

# By the name that model files use. Each is imported when first needed.
_SPACES = {
    "vector": "gmat.spaces.vector.VectorSpace",
    "image": "gmat.spaces.image.ImageSpace",
    "pixels": "gmat.spaces.image.PixelSpace",
    "table": "gmat.spaces.table.TableSpace",
    "text": "gmat.spaces.text.TextSpace",
    "photo": "gmat.spaces.photo.PhotoSpace",
    "network": "gmat.paper.space.NetworkSpace",
}


def space_class(name: str) -> type[Space]:
    module, _, attribute = _SPACES[name].rpartition(".")
    found: type[Space] = getattr(import_module(module), attribute)
    return found


def space_name(space: Space) -> str:
    path = f"{type(space).__module__}.{type(space).__name__}"
    return next(name for name, known in _SPACES.items() if known == path)


def fit_space(spec: InputSpec, samples: Samples, *, filters: bool = True) -> Space:
    name = str(spec.kind)
    if name == "image":
        name = "photo" if spec.backbone else "image" if filters else "pixels"
    return space_class(name).fit(spec, samples)


def features_of(space: Space, samples: Samples) -> Array:
    return space.features(samples).clip(-LARGEST, LARGEST)
