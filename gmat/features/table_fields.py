"""One column of a table, among the features."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from gmat.inputs.columns import category_key
from gmat.inputs.options import MAX_CATEGORIES
from gmat.records import Array


@dataclass(kw_only=True)
class Field:
    """Where one column lies among the features. There, a value is `(bent(value) - centre) / scale`.

    The defaults are what a file without that entry means, so they can never change.
    """

    name: str
    type: str
    feature: int  # of a category column: the one for values never seen
    centre: float = 0.0
    scale: float = 1.0
    step: float = 0.0  # between neighbouring values, once bent; 0 if they are continuous
    gap: float = 0.0  # between the values of a column that has only two, or between its zeros and its amounts
    knee: float = 0.0  # beyond it the scale is logarithmic; 0 if it is linear throughout
    is_constant: bool = False
    categories: dict[str, int] = field(default_factory=dict)
    is_folded: bool = False  # whether case and spaces don't count in them
    skips_unseen: bool = False  # whether a value never seen is a gap in the features of the known ones

    @property
    def features(self) -> list[int]:
        return [self.feature, *self.categories.values()]

    def bent(self, values: Array) -> Array:
        """Unlike a logarithm, this takes 0 and refunds too."""
        return np.arcsinh(values / self.knee) if self.knee else values

    def unbent(self, values: Any) -> Any:
        return self.knee * np.sinh(np.clip(values, -200, 200)) if self.knee else values

    def key(self, word: str) -> str:
        return category_key(word) if self.is_folded else word

    @cached_property
    def places(self) -> dict[str, int]:
        return {self.key(word): feature for word, feature in self.categories.items()}

    @property
    def is_open(self) -> bool:
        """Whether an unseen value says nothing of a row's prototype, as none has been learned."""
        return self.skips_unseen and len(self.categories) < MAX_CATEGORIES

    def decode(self, own: Array) -> list[Any]:
        """From rows of its own `features`."""
        if self.type == "category":
            words = list(self.categories)
            return [words[k] for k in own[:, 1:].argmax(axis=1).tolist()] if words else [None] * len(own)
        values = own[:, 0].astype(np.float64) * self.scale + self.centre
        values[np.abs(values) < 1e-9 * self.scale] = 0  # what rounding leaves of a 0
        decoded: list[Any] = (values > 0.5 if self.type == "boolean" else self.unbent(values)).tolist()
        return decoded

    def around(self, middle: Any, margin: Any) -> Any:
        """The ends of a range of a number's feature, or of an array of them, in the user's units."""
        ends = np.asarray(middle, np.float64) + np.array([-margin, margin], np.float64)
        return self.unbent(ends * self.scale + self.centre).tolist()
