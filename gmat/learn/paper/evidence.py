"""Whether this recipe keeps a split. It splits one prototype at a time, so it can't wait for a valley."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from gmat.encoders.principal import components
from gmat.learn.separation import SINGLE, SMALLEST, discriminant, two_mode_gain, valley
from gmat.mixture.leaves import NARROW
from gmat.run import Run

LABEL_NATS = 5.0
HALVED = 2 / math.pi  # the share of one Gaussian's variance that lies between its halves
FLATTER = 0.06
STRAYS = 0.25  # of an old prototype's replay, the most that may side with a new one


@dataclass(frozen=True)
class Evidence:
    distinct: bool
    reason: str


def evidence(x: Tensor, side: Tensor, label: Tensor, old: Tensor, run: Run) -> Evidence:
    """`old` marks replayed rows, and `label` is -1 where unknown."""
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
    points, high = z.cpu().numpy(), side.cpu().numpy()
    found = valley(points[~high], points[high], SINGLE.at(run.settings.granularity))
    if found.parts:
        return Evidence(True, str(found))
    # A ring or a grid of clusters shows no valley until it is cut twice, but it is flatter than a Gaussian.
    along, axes = discriminant(points, high)
    between, gain = _between(z, side), two_mode_gain(along[~high], along[high]) - 5 - axes
    flat = gain > 0 and between > HALVED + FLATTER / run.settings.granularity
    reason = f"two modes gain {gain:.0f} nats and explain {between:.0%} of the variance on their line"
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
