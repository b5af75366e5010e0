"""How far familiar samples lie from their nearest leaf, measured on rows that the leaves had not seen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, TypeVar

import numpy as np
from torch import Tensor

from gmat.constants import Constants
from gmat.mixture.tail import Tail
from gmat.records import Array

KEPT = 8000
FEWEST = 16  # distances, for a tail to be fitted

Numbers = TypeVar("Numbers", Array, Tensor)


@dataclass(frozen=True, eq=False)
class Calibration:
    """A weighted sample of held-out distances. It holds nothing else of the rows."""

    distance: Array
    weight: Array  # the samples that each stands for
    owner: Array  # the prototype that each belongs to

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0), np.empty(0), np.empty(0, int))

    @classmethod
    def of(cls, distance: Tensor, owner: Tensor, samples: float) -> Self:
        """Distances that stand for this many samples, in equal parts."""
        weight = np.full(len(distance), samples / max(len(distance), 1))
        return cls(distance.double().cpu().numpy(), weight, owner.cpu().numpy())

    @classmethod
    def join(cls, parts: "list[Calibration]") -> Self:
        """All the parts together, thinned evenly in order of distance if there are too many."""
        distance, weight, owner = (
            np.concatenate([getattr(p, n) for p in parts]) for n in cls.__annotations__
        )
        if len(distance) > KEPT:
            order = distance.argsort()
            total = weight[order].cumsum()
            picks, times = np.unique(
                total.searchsorted((np.arange(KEPT) + 0.5) * total[-1] / KEPT), return_counts=True
            )
            distance, weight, owner = distance[order[picks]], times * total[-1] / KEPT, owner[order[picks]]
        return cls(distance, weight, owner)

    def weighted(self, shares: Mapping[int, float]) -> Self:
        """With only these shares left of these prototypes' weight, since the rest is measured again."""
        weight = self.weight * np.array([shares.get(owner, 1) for owner in self.owner.tolist()])
        return type(self)(self.distance[weight > 0], weight[weight > 0], self.owner[weight > 0])

    def arrays(self, prefix: str) -> dict[str, Array]:
        """For a model file."""
        return {prefix + name: getattr(self, name) for name in ("distance", "weight", "owner")}

    @cached_property
    def rows(self) -> int:
        """As how many distances of equal weight these count."""
        return round(self.weight.sum() ** 2 / max(np.square(self.weight).sum(), 1e-300))

    def tail(self, constants: Constants) -> "Tail | Calibration":
        """What gives alarms their `threshold`. In format 1, or with a few rows, that is this one."""
        if not constants.tail_rows or self.rows < FEWEST:
            return self
        distance, share = self._curve
        return Tail.fit(np.interp(np.arange(1, self.rows + 1) / (self.rows + 1), share, distance), constants)

    def shortfall(self, false_alarm_rate: float) -> tuple[str, ...]:
        """A note, if not even one of the rows would be expected past that rate's threshold."""
        if (self.rows + 1) * false_alarm_rate >= 1:
            return ()
        return (
            f"Too little data for a false-alarm rate of {false_alarm_rate:g}: it takes "
            f"{math.ceil(1 / false_alarm_rate):,} held-out samples to measure, and the model has "
            f"{self.rows:,}. The threshold is extrapolated, so the true rate may be several times off.",
        )

    @cached_property
    def _curve(self) -> tuple[Array, Array]:
        if not len(self.distance):
            return np.ones(1), np.full(1, 0.5)
        order = self.distance.argsort()
        weight = self.weight[order]
        # i / (n + 1), so that a fresh sample exceeds the i-th distance as often as promised.
        return self.distance[order], weight.cumsum() / (weight.sum() + weight.mean())

    @cached_property
    def typical(self) -> float:
        """The median distance, which a novelty score is a multiple of."""
        distance, share = self._curve
        return max(float(np.interp(0.5, share, distance)), 0.5)

    def threshold(self, false_alarm_rate: float) -> float:
        """The distance that this share of familiar samples exceeds. It suits loose rates; see `tail`."""
        distance, share = self._curve
        found = float(np.interp(1 - false_alarm_rate, share, distance))
        beyond = (1 - share[-1]) / false_alarm_rate
        if beyond > 1:
            found += (
                math.log(beyond)
                * max(found - self.typical, 0.1 * found)
                / max(-math.log(1 - share[-1]), 1)
                / 2
            )
        return max(found, 1e-3)

    @cached_property
    def outlying(self) -> float:
        """The distance past which a sample is no tail of a known cluster."""
        edge = self.threshold(0.01)
        return edge + max(edge - self.typical, 0) / 2

    def percentile(self, distance: Array) -> Array:
        """The share of familiar samples that lie nearer."""
        return np.interp(distance, *self._curve, left=0, right=1)


@dataclass(frozen=True, eq=False)
class Novelty:
    """An encoder can fold a strange sample among familiar ones, but its decoder can't give that one back."""

    calibration: Calibration  # of `distance`
    error_weight: float = 0

    def distance(self, nearest: Numbers, error: Numbers) -> Numbers:
        """From a row's distance to the nearest leaf, and its reconstruction error."""
        both: Numbers = (nearest**2 + self.error_weight * error) ** 0.5
        return both
