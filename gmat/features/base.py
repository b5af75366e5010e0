"""The interface between a user's samples and the fixed feature space that prototypes live in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from torch import Tensor

from gmat.constants import Constants
from gmat.inputs import InputSpec, Samples
from gmat.records import Array, Features, Mark

if TYPE_CHECKING:
    from gmat.features.text import TextSpace


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """One sample beside its prototype, with an entry per feature in each array. Or many, with a row each."""

    value: Array  # NaN where missing
    expected: Array  # given the sample's other features
    spread: Array  # the standard deviation around `expected`
    evidence: Array  # nats for the winning prototype against the runner-up; 0 where missing
    rival: Array | None = None  # text: what the runner-up expects, if there is one

    def __getitem__(self, index: int | None) -> "Comparison":
        return Comparison(**{name: array[index] for name, array in vars(self).items() if array is not None})


class Space(ABC):
    """Turns samples into features and back. A feature may be rescaled, but never changes its meaning."""

    name: ClassVar[str]  # in model files
    spec: InputSpec
    constants: Constants
    width: int
    # Whether each feature is a quantity of its own (a table's), not one of many alike (an embedding's).
    # Leaves then learn a noise level per feature.
    distinct_features: bool = False
    provisional: bool = False  # whether it has a `scaling`, which more rows can improve

    @classmethod
    @abstractmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        """Fix the space from a fair sample of the first data."""

    @abstractmethod
    def features(self, samples: Samples) -> Array:
        """Rows x width floats, for samples that conform to `spec`. NaN means missing; the rest is finite."""

    @abstractmethod
    def decode(self, features: Array) -> Any:
        """Rows of features in the form and units that samples come in."""

    @abstractmethod
    def decode_spread(self, mean: Array, spread: Array) -> Any:
        """One prototype's standard deviation per feature, in the user's units."""

    @abstractmethod
    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        """The comparison of one sample, in the user's own terms."""

    def explain_each(self, samples: Samples, comparisons: Comparison) -> Iterator[Features]:
        """`explain` for many samples, in order."""
        return (self.explain(samples.take([row]), comparisons[row]) for row in range(len(samples)))

    def readings(self, name: str, values: Array) -> list[float]:
        """Values of the feature of one of `numbers`, in the user's units."""
        features = np.zeros((len(values), self.width))
        features[:, self.numbers[name]] = values
        return [row[name] for row in self.decode(features)]

    @abstractmethod
    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        """What a model file keeps besides `spec`: JSON, and arrays."""

    @classmethod
    @abstractmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self: ...

    @property
    def sentences(self) -> "TextSpace | None":
        """If it reads text: the space of that, whose features are its own first ones."""
        return None

    def texts(self, samples: Samples) -> list[str] | None:
        """Each sample's free text, if the space reads any."""
        return None

    def marks(self, samples: Samples) -> dict[int, tuple[Mark, ...]]:
        """By row, what keeps a sample from being read in full."""
        return {}

    def extended(self, samples: Samples) -> Self:
        """A space that also covers `samples`. It may only append features that were 0 for all before."""
        return self

    @property
    def scaling(self) -> tuple[Array, Array]:
        """Per feature, a centre and a scale: the feature is its value less the one, over the other."""
        return np.zeros(self.width), np.ones(self.width)

    def refitted(self, features: Array) -> Self:
        """The same features, with their scaling fitted to these rows of them."""
        return self

    @cached_property
    def numbers(self) -> dict[str, int]:
        """A table's number columns, each with its feature among the `fixed` ones."""
        return {column.name: k for k, column in enumerate(self.spec.used_columns) if column.type == "number"}

    @property
    def fields(self) -> list[int]:
        """Beside an embedding, the features that are a table's fields. Each is explained by itself."""
        return []

    @property
    def unlearned(self) -> list[int]:
        """Features that were 0 in all that was learned. They make a sample novel, and favour no prototype."""
        return []

    @property
    def fixed(self) -> "Space":
        """The features that a trained encoder reads, or without one the space itself."""
        return self

    def encode(self, x: Tensor) -> Tensor:
        """Rows of `fixed` features, in this space."""
        return x

    def in_fixed(self, features: Array) -> Array:
        """The `fixed` features that rows in this space stand for."""
        return features

    def errors(self, x: Tensor, z: Tensor) -> Tensor:
        """Per row of `fixed` features: the mean squared difference from what `z` stands for."""
        return (x - z).square().nanmean(1).nan_to_num()

    @property
    def narrow(self) -> bool:
        """Narrow leaves can be far tighter than the gaps between them, so they need float64."""
        return self.width <= self.constants.narrow

    @property
    def floor(self) -> Array:
        """The smallest standard deviation that a leaf may have, per feature."""
        return np.full(self.width, self.constants.floor)

    @property
    def dither(self) -> Array:
        """Noise added per feature while clusters are sought, so that the steps of a count are not valleys."""
        return np.zeros(self.width)


def under(prefix: str, arrays: dict[str, Array]) -> dict[str, Array]:
    """The stored arrays whose names have this prefix, without it."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def unrounded(features: Array, centre: Array | float, scale: Array | float) -> Array:
    """The values behind scaled features. Those that were equal, or whole, are so again."""
    power = 10.0 ** -np.ceil(np.log10(np.finfo(features.dtype).eps ** 0.7 * scale))
    values: Array = np.round((features.astype(np.float64) * scale + centre) * power) / power
    return values


def unit(x: Array) -> Array:
    """Each vector at length 1."""
    scaled: Array = x / np.linalg.norm(x, axis=-1, keepdims=True).clip(1e-12)
    return scaled
