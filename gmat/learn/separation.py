"""One cluster or two? The one test of that question, for training, updates and `grow`.

Two groups of rows are projected on the line that best tells them apart. They are two clusters if both of the
ways in which one cluster could have made them are rejected by a likelihood ratio:

- a density with one mode, of any shape, by the counts in a valley and around the two medians;
- one Gaussian, of which a line chosen among many dimensions makes two modes by chance.

`benchmarks.separation` measures how often one cluster is cut in two all the same.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from gmat.records import Array

SMALLEST = 10  # rows in a cluster

# In units of the distance between the medians: each valley window's width and centre, and the peaks' widths.
_VALLEYS = np.array(
    [(w / 20, c / 20) for w in (3, 6, 10, 14) for c in range(2, 19) if min(c, 20 - c) >= w / 2 + 2]
)
_PEAKS = np.array([0.2, 0.4, 0.6])

ROWS_PER_AXIS = 8  # the line is sought among as many principal axes as the rows can support
RIDGE = 5  # rows' worth of the groups' total variance, added to each axis
CLOSEST = 60  # rows in the closest look
# The nats that are owed for choosing: per axis that the line may turn in, and per log of the cuts tried.
PER_AXIS, PER_CUT = 0.8, 0.4
SHARP_EDGES = 4  # nats that an even spread pays for edges fitted to its last rows
SECOND_MODE = 7  # nats, for its parameters and the place of the cut


@dataclass(frozen=True, kw_only=True)
class Level:
    depth: float  # a valley counts if its density is below this share of the lower peak's
    nats: float  # the log-likelihood ratio needed

    def at(self, granularity: float) -> "Level":
        return Level(depth=self.depth ** (1 / granularity), nats=self.nats / granularity**2)


# At a given cut, evenly spread rows, the hardest case with one mode, pass any of these under 1% of the time.
SINGLE = Level(depth=0.4, nats=3.7)
# Groups found in a neighbour encoding must pass twice: there, and among the rows themselves.
ENCODED, UNENCODED = Level(depth=0.35, nats=2), Level(depth=0.6, nats=2)


@dataclass(frozen=True)
class Valley:
    nats: float  # the smaller of the two log-likelihood ratios, less what is owed for choosing
    needed: float

    @property
    def parts(self) -> bool:
        return self.nats > self.needed

    def __str__(self) -> str:
        return f"the evidence for a valley is {max(self.nats, 0):.1f} nats, and {self.needed:.1f} are needed"


def valley(a: Array, b: Array, level: Level, *, contact: Array | None = None, cuts: int = 1) -> Valley:
    """Whether two groups of rows are two clusters. `cuts` counts the borders that could have been tested.

    A sprawling or curved group covers any line, so the test looks again at ever smaller balls around the
    `contact`, where the groups meet. Such a part of a log-concave cluster still has one mode.
    """
    x, side = np.concatenate([a, b]).astype(np.float64), np.arange(len(a) + len(b)) >= len(a)
    if contact is not None:
        order = np.square(x - contact).sum(1).argsort()
        x, side = x[order], side[order]
    best, owed = -math.inf, PER_CUT * math.log(cuts)
    while best <= level.nats and min(side.sum(), (~side).sum()) >= SMALLEST / 2:
        along, axes = discriminant(x, side)
        low, high = along[~side], along[side]
        gain, nats = two_mode_gain(low, high) - SECOND_MODE, dip(low, high, level.depth)
        # Among evenly spread rows the cut lies at the widest gap, and every row was a chance of one.
        nats -= math.log(len(a) + len(b)) * (even_gain(along) > gain)
        nats = min(nats, gain - PER_AXIS * axes)
        best = max(best, nats - owed - math.log(2) * (len(x) < len(a) + len(b)))
        if contact is None or len(x) < 2 * CLOSEST:
            break
        x, side = x[: len(x) // 2], side[: len(x) // 2]
    return Valley(max(best, 0), level.nats)


def discriminant(x: Array, side: Array) -> tuple[Array, int]:
    """The rows along Fisher's line, with `side` on the higher end, and the axes that it was sought among."""
    x = x - x.mean(0)
    count = min(x.shape[1], max(2, len(x) // ROWS_PER_AXIS))
    squares, axes = np.linalg.eigh(x.T @ x)
    squares, axes = squares[-count:], axes[:, -count:]
    gap, share = (x[side].mean(0) - x[~side].mean(0)) @ axes, side.mean()
    within = max(squares.sum() / len(x) - share * (1 - share) * gap @ gap, 0)
    # The total covariance gives the same direction as the pooled one, and is diagonal here.
    return x @ (axes @ (gap / (squares.clip(0) + RIDGE * within + 1e-9))), count


def dip(low: Array, high: Array, depth: float) -> float:
    """The log-likelihood ratio of the clearest valley between two groups on a line, against none.

    With one mode, a window between the medians is at least as dense as the windows around one of them.
    """
    start, end = np.median(low), np.median(high)
    if end <= start:
        return 0
    position = np.sort((np.concatenate([low, high]) - start) / (end - start))

    def count(centre: Array | float, width: Array) -> Array:
        return position.searchsorted(centre + width / 2) - position.searchsorted(centre - width / 2)

    width, centre = _VALLEYS[:, :1], _VALLEYS[:, 1:]
    floor, expected, sides = count(centre, width), width / (width + _PEAKS), []
    for median in (0, 1):
        peak = count(median, _PEAKS)
        both = peak + floor + 1e-9
        nats = xlogy(floor, floor / (both * expected)) + xlogy(peak, peak / (both * (1 - expected)))
        apart = (width + _PEAKS) / 2 <= abs(centre - median) + 1e-9
        sides.append(np.where(apart & (floor / width < depth * peak / _PEAKS), nats, 0).max(1))
    return float(np.minimum(*sides).max())


def two_mode_gain(low: Array, high: Array) -> float:
    """The log-likelihood ratio of a Gaussian for each group on a line, against one for both."""
    both = np.concatenate([low, high])
    total = both.var() + 1e-300
    pooled = (len(low) * low.var() + len(high) * high.var()) / len(both) + 1e-9 * total

    def log_density(side: Array) -> Array:
        variance = (len(side) * side.var() + 5 * pooled) / (len(side) + 5)
        return (
            np.log(len(side) / len(both))
            - (np.log(variance / total) + (both - side.mean()) ** 2 / variance) / 2
        )

    return float(np.logaddexp(log_density(low), log_density(high)).sum() + len(both) / 2)


def even_gain(along: Array) -> float:
    """The log-likelihood ratio of an even spread on a line, against a Gaussian."""
    width = math.sqrt(math.tau * math.e * along.var())
    return len(along) * math.log((width + 1e-300) / (np.ptp(along) + 1e-300)) - SHARP_EDGES
