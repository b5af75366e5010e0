"""Vectors: centred, and scaled alike unless their columns are plainly in different units."""

from typing import Any, Self

import numpy as np

from gmat.constants import Constants
from gmat.features.base import Comparison, Space, unrounded
from gmat.inputs import InputSpec, Samples
from gmat.records import FINDINGS, Array, Features, Finding

MIXED_UNITS = 30  # the widest column's range over the middle one's. Pixels near an edge need its square below
DEAD = 1e-5  # of the middle column's spread


class VectorSpace(Space):
    name = "vector"
    provisional = True

    def __init__(
        self, spec: InputSpec, constants: Constants, centre: Array, scale: Array, step: Array
    ) -> None:
        self.spec, self.centre, self.scale, self.step = spec, centre, scale, step
        self.constants, self.width = constants, len(centre)
        # Wide leaves are float32, so float32 samples need no detour, unless these constants would suffer.
        fits = (np.abs(centre) < 10 * scale) & (scale > 1e-20) & (scale < 1e20)
        self._single = np.array([centre, scale], np.float32) if fits.all() and not self.narrow else None

    @classmethod
    def fit(cls, spec: InputSpec, constants: Constants, samples: Samples) -> Self:
        x = np.sort(samples.data.astype(np.float64), axis=0)
        centre = x[len(x) // 2]
        # Without the most extreme rows, one of which could otherwise shrink all the rest to nothing.
        cut = max(len(x) // 200, min(len(x) // 20, 3))
        trimmed = x[cut : len(x) - cut]
        spread = (trimmed - centre).std(0)
        # Embeddings have dead elements that hold only rounding errors. Those are no column in small units.
        varied = spread > (DEAD * np.median(spread) if x.shape[1] > constants.narrow else 0)
        scale = np.maximum(1e-4 * np.abs(centre), 1)
        if varied.any():
            ranges = np.sort((trimmed[-1] - trimmed[0])[varied])
            middle = ranges[(len(ranges) - 1) // 2]
            mixed = ranges[-1] > MIXED_UNITS * middle or middle > MIXED_UNITS**2 * ranges[0]
            common = np.sqrt(np.square(spread[varied]).mean())
            scale = np.where(varied, spread, scale) if mixed else np.full_like(scale, common)
        return cls(spec, constants, centre, scale.clip(1e-150), _steps(x))

    @property
    def scaling(self) -> tuple[Array, Array]:
        return self.centre, self.scale

    def refitted(self, features: Array) -> Self:
        values = unrounded(features, self.centre, self.scale)
        return self.fit(self.spec, self.constants, Samples(kind="vector", data=values))

    def features(self, samples: Samples) -> Array:
        single = self._single if samples.data.dtype == np.float32 else None
        centre, scale = (self.centre, self.scale) if single is None else single
        features: Array = samples.data - centre
        with np.errstate(over="ignore"):  # `features_of` clips
            features /= scale
        return features

    def decode(self, features: Array) -> Array:
        return features * self.scale + self.centre

    def decode_spread(self, mean: Array, spread: Array) -> Array:
        return spread * self.scale

    @property
    def dither(self) -> Array:
        return self.step / self.scale / 2

    def explain(self, sample: Samples, comparison: Comparison) -> Features:
        names = [f"element {k}" for k in range(self.width)]
        spread = comparison.spread * self.scale
        return findings(names, sample.data[0], self.decode(comparison.expected), spread, comparison.evidence)

    def state(self) -> tuple[dict[str, Any], dict[str, Array]]:
        return {}, {"centre": self.centre, "scale": self.scale, "step": self.step}

    @classmethod
    def from_state(
        cls, spec: InputSpec, constants: Constants, meta: dict[str, Any], arrays: dict[str, Array]
    ) -> Self:
        return cls(spec, constants, arrays["centre"], arrays["scale"], arrays["step"])


def _steps(ordered: Array) -> Array:
    """Per sorted column, the step that it was rounded to; 0 unless three neighbouring steps show one."""
    gaps = np.diff(ordered, axis=0)
    step = np.where(gaps > 0, gaps, np.inf).min(0, initial=np.inf)
    return np.where(((gaps > 0) & (gaps < 1.01 * step)).sum(0) >= 3, step, 0)


def findings(names: list[str], value: Array, expected: Array, spread: Array, evidence: Array) -> Features:
    """The numbers that deviate most, and those that decided most, given in the user's units."""

    def strongest(scores: Array) -> list[Finding]:
        found = []
        for k in np.argsort(-scores)[:FINDINGS]:
            low, high = expected[k] - 2 * spread[k], expected[k] + 2 * spread[k]
            text = f"{names[k]} is {value[k]:.4g}, expected {low:.4g} to {high:.4g}"
            numbers = {
                "value": value[k],
                "expected": expected[k],
                "low": low,
                "high": high,
                "score": scores[k],
            }
            if scores[k] > 0:
                found.append(
                    Finding(name=names[k], text=text, **{key: float(n) for key, n in numbers.items()})
                )
        return found

    return Features(deviating=strongest(np.abs(value - expected) / spread), deciding=strongest(evidence))
