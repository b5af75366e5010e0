"""One cluster or two? Every test of that question, for training, updates and both recipes."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from gmat.encoders.principal import components
from gmat.encoders.search import nearest_others
from gmat.mixture.gaussians import Mixture, sufficient_statistics
from gmat.mixture.leaves import NARROW, Leaf
from gmat.mixture.woodbury import woodbury
from gmat.records import Array
from gmat.run import Run

SMALLEST = 10  # rows in a cluster

BINS = 32  # between the two medians
WINDOWS = (4, 6, 9, 13)
CONTACT = 3  # how many times a small group's size, of a large one, counts as touching it
CONTACT_ROWS = 60
EVEN = 15  # nats that an even spread pays for its sharp edges, which flatter it on few rows
BY_CHANCE = 5.5  # standard errors: the clearest gaps that an even spread shows
PLAIN = 4.5  # standard errors. Rows picked for lying close show weaker valleys by chance

NEIGHBOURS = 30  # whose distance measures the density at a row
TOUCHING = 5  # the nearest of them
FEW_DIMENSIONS = 4.5  # dimensions. With more, a row's neighbours say little of the density
RESOLVED = 0.45  # of a group's radius. Neighbours that lie further off blur its border

FLAT = 3  # standard errors of the kurtosis
THIN = 3  # axes

LABEL_NATS = 5.0
HALVED = 2 / math.pi  # the share of one Gaussian's variance that lies between its halves
FLATTER = 0.06
STRAYS = 0.25  # of an old prototype's replay, the most that may side with a new one


@dataclass(frozen=True, kw_only=True)
class Bar:
    """What a dip must pass to part two groups, at a granularity of 1. See `Valley`."""

    depth: float
    significance: float
    surplus: float


CLEAR = Bar(depth=0.5, significance=2.8, surplus=0)


@dataclass(frozen=True)
class Valley:
    ratio: float  # its density over that of the lower peak
    significance: float  # in standard errors
    gain: float  # nats that two modes gain over one, less what choosing the line gains by chance
    surplus: float  # the same, over an even spread if that fits better than one mode

    def parts(self, granularity: float = 1, bar: Bar = CLEAR) -> bool:
        return (
            self.ratio < bar.depth ** (1 / granularity)
            and self.significance > bar.significance / granularity
            and (self.surplus > bar.surplus or granularity >= 2)
        )

    def __str__(self) -> str:
        return f"the density between them falls to {self.ratio:.0%} ({self.significance:.1f} standard errors)"


def valley(a: Array, b: Array) -> Valley:
    """The clearest dip in density between two sets of rows, along the line that best tells them apart."""
    rows, width = len(a) + len(b), a.shape[1]
    within = np.concatenate([a - a.mean(0), b - b.mean(0)])
    covariance = within.T @ within / rows
    ridge = 10 * np.trace(covariance) / rows + 1e-12
    direction = np.linalg.solve(covariance + ridge * np.eye(width), b.mean(0) - a.mean(0))
    return valley_on_line(a @ direction, b @ direction, width)


def valley_on_line(a: Array, b: Array, freedom: int = 0) -> Valley:
    """The same for rows already on a line, with `a` on the lower side, chosen among `freedom` dimensions."""
    low, high = np.median(a), np.median(b)
    if high <= low:
        return Valley(1, 0, 0, 0)
    margin = BINS // 2
    position = (np.concatenate([a, b]) - low) / (high - low) * BINS + margin
    inside = position[(position >= 0) & (position < BINS + 2 * margin)]
    total = np.concatenate([[0], np.bincount(inside.astype(int), minlength=BINS + 2 * margin).cumsum()])
    ratio, significance = 1.0, 0.0
    for window in WINDOWS:
        counts = total[window:] - total[:-window]
        between = slice(margin, margin + BINS - window + 1)
        peak = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])[between]
        # Anscombe's transform gives two Poisson counts the same variance.
        scores = np.sqrt(2 * peak + 0.75) - np.sqrt(2 * counts[between] + 0.75)
        best = scores.argmax()
        if scores[best] > significance:
            ratio, significance = float(counts[between][best] / peak[best]), float(scores[best])
    gain = _two_mode_gain(position[: len(a)], position[len(a) :])
    even = max(_even_gain(position), 0) if significance < BY_CHANCE else 0
    gain, surplus = (max(nats, significance**2 / 2 - 3) - 5 - freedom for nats in (gain, gain - even))
    return Valley(ratio, significance, gain, surplus)


def _even_gain(x: Array) -> float:
    return float(len(x) * np.log(np.sqrt(2 * np.pi * np.e * x.var()) / np.ptp(x)) - EVEN)


def _two_mode_gain(a: Array, b: Array) -> float:
    both = np.concatenate([a, b])
    total = both.var()
    pooled = (len(a) * a.var() + len(b) * b.var()) / len(both) + 1e-9 * total

    def log_density(side: Array) -> Array:
        variance = (len(side) * side.var() + 5 * pooled) / (len(side) + 5)
        return (
            np.log(len(side) / len(both))
            - (np.log(variance / total) + (both - side.mean()) ** 2 / variance) / 2
        )

    return float(np.logaddexp(log_density(a), log_density(b)).sum() + len(both) / 2)


def _nearest(rows: Array, point: Array, count: int) -> Array:
    return rows[np.square(rows - point).sum(1).argsort()[:count]]


def valley_at_contact(large: Array, small: Array, contact: Array, granularity: float, bar: Bar) -> Valley:
    """The valley between two groups as wholes, or else a plain one where they come closest.

    A sprawling or curved group covers any line. Judged only as a whole, it would swallow its neighbours.
    """
    found = valley(small, large)
    if found.parts(granularity, bar):
        return found
    closer = [(_nearest(small, contact, CONTACT_ROWS), _nearest(large, contact, CONTACT_ROWS))]
    if len(large) > CONTACT * len(small):
        closer.append((small, _nearest(large, small.mean(0), CONTACT * len(small))))
    views = (valley(*pair) for pair in closer)
    return next((view for view in views if view.significance > PLAIN and view.parts(granularity, bar)), found)


def cross_fitted_valley(a: Tensor, b: Tensor, noise: Tensor, run: Run) -> Valley:
    """Among many features some line parts any two sets, so each half is projected on the other's line."""
    within = Leaf.empty(-1, b).absorb(torch.cat([a - a.mean(0), b - b.mean(0)]), run)
    projection = woodbury(within.factors, noise).projection.to(b)
    sides: list[list[Tensor]] = [[], []]
    for half in (0, 1):
        centre = a[half::2].mean(0)
        gap = b[half::2].mean(0) - centre
        line = gap / noise - projection.T @ (projection @ gap)
        for side, part in zip(sides, (a, b), strict=True):
            side.append((part[1 - half :: 2] - centre) @ line / (gap @ line).clamp_min(1e-12))
    low, high = (torch.cat(side).cpu().numpy().astype(np.float64) for side in sides)
    return valley_on_line(low, high)


def density_at_contact(rows: Tensor, groups: Tensor, count: int, run: Run) -> Array:
    """Groups x groups: the highest density where two touch, over the lower peak. 0 if unknown."""
    distance, near, x, group = (
        t.cpu().numpy() for t in (*nearest_others(rows, NEIGHBOURS, run), rows, groups)
    )
    reach, half = distance[:, -1] + 1e-9, distance[:, NEIGHBOURS // 2 - 1] + 1e-9
    # Per group: the reach where it is dense, the dimension that its rows fill, and its radius.
    peak, dimension, radius = np.zeros((3, count))
    for number in np.unique(group):
        mine = group == number
        peak[number], radius[number] = np.quantile(reach[mine], 0.2), np.sqrt(x[mine].var(0).sum())
        dimension[number] = np.log(2) / max(np.median(np.log(reach[mine] / half[mine])), 0.01)
    row, rank = np.nonzero(group[near[:, :TOUCHING]] != group[:, None])
    ends = np.stack([row, near[row, rank]])
    pair = np.sort(group[ends], axis=0)
    judged = (dimension[pair].max(0) < FEW_DIMENSIONS) & (peak < RESOLVED * radius)[pair].any(0)
    ends, pair = ends[:, judged], pair[:, judged]
    density = np.zeros((len(peak), len(peak)))
    np.maximum.at(density, tuple(pair), (peak[pair].max(0) / reach[ends].max(0)) ** dimension[pair].max(0))
    return density


def gain_over_one_gaussian(z: Tensor, groups: Tensor, members: Tensor) -> tuple[float, int]:
    """The nats that a Gaussian for each member gains over one for them all, and the parameters of one."""
    lifted = sufficient_statistics(z)
    sums = torch.stack([lifted[groups == member].sum(0) for member in members])
    many, one = (Mixture.m_step(s).e_step(lifted)[1] for s in (sums, sums.sum(0)[None]))
    return (many - one).sum().item(), lifted.shape[1]


def bic_cost(parameters: int, rows: Tensor) -> Tensor:
    """The nats that a split of this many rows must gain to pay for its parameters."""
    return parameters * rows.clamp_min(2).log() / 2


def is_flat(mixture: Mixture, z: Tensor, leaf: Tensor) -> Tensor:
    """Whether a leaf's rows are flatter than a Gaussian along its principal axis, as a row of clusters is."""
    axis = torch.linalg.eigh(mixture.covariance).eigenvectors[:, :, -1]
    square = torch.linalg.vecdot(z - mixture.mean[leaf], axis[leaf]).square()
    rows, second, fourth = (torch.zeros_like(mixture.mass).index_add_(0, leaf, square**k) for k in range(3))
    return (3 - rows * fourth / second.square()) * (rows / 24).sqrt() > FLAT


def is_thin(x: Tensor, run: Run) -> bool:
    """Whether the rows spread along a few axes, with only even noise beyond those."""
    variances = components(x, NARROW // 2, run).square().mean(0)
    axes, rest = variances.sum().square() / variances.square().sum().clamp_min(1e-12), variances[THIN:]
    return bool(axes < THIN + 0.5 and (rest <= 3 * rest.median()).all())


@dataclass(frozen=True)
class Evidence:
    distinct: bool
    reason: str


def evidence(x: Tensor, side: Tensor, label: Tensor, old: Tensor, run: Run) -> Evidence:
    """The `paper` recipe's test of two sides. `old` marks replayed rows, and `label` is -1 where unknown."""
    if old.any() and side[old].float().mean() > STRAYS:
        return Evidence(False, "it would divide what was learned before")
    labelled = label >= 0
    if (labelled & side).any() and (labelled & ~side).any():
        classes = int(label.max()) + 1
        table = torch.stack([label[labelled & s].bincount(minlength=classes) for s in (~side, side)])
        nats = _information(table.double())
        if nats > LABEL_NATS and table[0].argmax() != table[1].argmax():
            return Evidence(True, f"their labels differ ({nats:.0f} nats)")
    if min(int((side & ~old).sum()), int((~side).sum())) < SMALLEST:
        return Evidence(False, "too few rows")
    z = (x if x.shape[1] <= NARROW else components(x, NARROW // 2, run)).double()
    found = valley(z[~side].cpu().numpy(), z[side].cpu().numpy())
    if found.parts(run.settings.granularity):
        return Evidence(True, str(found))
    # A ring or a grid of clusters shows no valley until it is cut twice, but it is flatter than a Gaussian.
    between = _between(z, side)
    flat = found.gain > 0 and between > HALVED + FLATTER / run.settings.granularity
    reason = f"two modes gain {found.gain:.0f} nats and explain {between:.0%} of the variance on their line"
    return Evidence(flat, f"no valley; {reason}")


def _between(z: Tensor, side: Tensor) -> float:
    """The share of the variance that lies between the sides, along the line where it is largest."""
    z, share = z - z.mean(0), side.double().mean()
    gap = z[side].mean(0) - z[~side].mean(0)
    return float(share * (1 - share) * gap @ torch.linalg.pinv(z.T @ z / len(z), hermitian=True) @ gap)


def _information(table: Tensor) -> float:
    """The mutual information of a table of counts, times their sum."""
    expected = table.sum(0) * table.sum(1, keepdim=True) / table.sum()
    return float(torch.xlogy(table, table / expected.clamp_min(1e-12)).sum())
