"""The far tail of familiar distances, fitted by peaks over a threshold, so that no one row sets an alarm."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmat.constants import Constants
from gmat.records import Array

FEWEST_PEAKS, MOST_PEAKS = 20, 400
SHAPES = np.linspace(-0.39, 0.51, 46)  # none is 0, which the formulas divide by
SCALES = np.geomspace(0.3, 3, 41)  # times the mean excess


@dataclass(frozen=True, eq=False)
class Tail:
    """Quantiles where enough rows exceed them, and past `start` a generalised Pareto distribution."""

    ordered: Array  # the distances
    start: float
    share: float  # of the rows lie past `start`
    scale: float
    shape: float

    @classmethod
    def fit(cls, ordered: Array, constants: Constants) -> Self:
        """To rising distances of equal weight. Freaks, far past nearly all the rest, are left out."""
        censored = min(constants.tail_rows // 2, len(ordered) // 32 + 1)
        nearly_all = ordered[max(len(ordered) - max(censored, len(ordered) // 100) - 1, 0)]
        ordered = ordered[ordered <= constants.freak * max(nearly_all, 1)]
        count = len(ordered)
        anchor = min(constants.tail_rows, count // 16)
        start, share = max(float(ordered[-anchor - 1]), 1e-3), (anchor + 1) / (count + 1)
        peaks = min(max(int(constants.tail_share * count), FEWEST_PEAKS), MOST_PEAKS, count // 2)
        excess = ordered[count - peaks : count - censored] - ordered[-peaks - 1]
        if not excess.any():
            return cls(ordered, start, share, 0.1 * start, 0.01)
        scale, shape = _posterior_mean(excess, censored, constants.tail_doubt)
        return cls(ordered, start, share, scale * ((peaks + 1) / (anchor + 1)) ** shape, shape)

    def threshold(self, rate: float) -> float:
        """The distance that this share of familiar samples exceeds."""
        if rate >= self.share:  # i / (n + 1) of fresh samples lie within the i-th distance
            count = len(self.ordered)
            place = min(max((1 - rate) * (count + 1) - 1, 0), count - 1)
            low, high = self.ordered[math.floor(place)], self.ordered[math.ceil(place)]
            return max(float(low + (high - low) * (place % 1)), 1e-3)
        return self.start + self.scale * math.expm1(self.shape * math.log(self.share / rate)) / self.shape


def _posterior_mean(excess: Array, censored: int, doubt: float) -> tuple[float, float]:
    """The scale and the shape. Of the `censored` largest peaks it only counts that they exceed these."""
    shape = SHAPES[:, None, None]
    scale = SCALES[:, None] * (excess.sum() + censored * excess[-1]) / len(excess)
    growth = np.log(np.maximum(1 + shape * excess / scale, 1e-300))
    log_density = (-np.log(scale) - (1 + 1 / shape) * growth).sum(2) - censored * (growth / shape)[:, :, -1]
    log_density -= np.square(SHAPES[:, None] / doubt) / 2
    posterior = np.exp(log_density - log_density.max())
    posterior /= posterior.sum()
    return float(posterior.sum(0) @ scale[:, 0]), float(posterior.sum(1) @ SHAPES)
