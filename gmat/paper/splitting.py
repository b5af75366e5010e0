"""Section 3.2.2: how strong a prototype's split is, and whether the rows bear it out."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gmat.axes import components, principal_axes
from gmat.discovery import SMALLEST
from gmat.leaves import NARROW
from gmat.paper.equations import log_softmin_weights
from gmat.paper.lessons import Lesson
from gmat.paper.prototypes import Prototypes
from gmat.run import Run
from gmat.valleys import valley

JUDGED_ROWS = 4000
DISPLACEMENT = 0.8  # how far children start from their parent's mean, in its standard deviations
CHILD_STEPS = 6
AXES = 16  # of a wide space, that directions and valleys are sought in
LABEL_NATS = 5.0
HALVED = 2 / math.pi  # the share of one Gaussian's variance that lies between its halves
FLATTER = 0.06
STRAYS = 0.25  # of an old prototype's replay, the most that may side with a new one


@dataclass(frozen=True)
class Evidence:
    distinct: bool
    reason: str


@dataclass(frozen=True)
class Split:
    strength: float  # the nats per row of its own that the children gain
    evidence: Evidence
    children: Prototypes


def splitting_directions(white: Tensor, run: Run) -> Tensor:
    """Unit vectors to part standardised rows along.

    Their principal axis; the splitting matrix's lowest eigenvector, along which they are flattest (Liu, Wu
    and Wang 2019); and the direction of their skew, which points at a small kind beside a large one.
    """
    values, axes = principal_axes(white, min(AXES, len(white) - 1), run)
    kept = values > 1e-3 * values[0]
    if not kept.any():
        return axes[:1]
    values, axes = values[kept], axes[kept]
    sphered = white @ axes.T / values
    weighted = sphered * sphered.square().sum(1, keepdim=True)
    flattest = torch.linalg.eigh((weighted.T @ sphered).double()).eigenvectors[:, 0].to(white)
    others = torch.stack([flattest, weighted.sum(0)]) * values @ axes
    return torch.cat([axes[:1], torch.nn.functional.normalize(others, dim=1)])


def evidence(rows: Lesson, side: Tensor, run: Run) -> Evidence:
    """Whether the two sides are different kinds. Strength can't say: halving one Gaussian gains too."""
    old = rows.source >= 0
    if old.any() and side[old].float().mean() > STRAYS:
        return Evidence(False, "it would divide what was learned before")
    labelled = rows.label >= 0
    if (labelled & side).any() and (labelled & ~side).any():
        classes = int(rows.label.max()) + 1
        table = torch.stack([rows.label[labelled & s].bincount(minlength=classes) for s in (~side, side)])
        nats = _information(table.double())
        if nats > LABEL_NATS and table[0].argmax() != table[1].argmax():
            return Evidence(True, f"their labels differ ({nats:.0f} nats)")
    if min(int((side & ~old).sum()), int((~side).sum())) < SMALLEST:
        return Evidence(False, "too few rows")
    z = (rows.x if rows.x.shape[1] <= NARROW else components(rows.x, AXES, run)).double()
    found = valley(z[~side].cpu().numpy(), z[side].cpu().numpy())
    if found.parts(run.settings.granularity):
        return Evidence(True, str(found))
    # A ring or a grid of kinds shows no valley until it is cut twice, but it is flatter than a Gaussian.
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


def _starts(parent: Prototypes, rows: Lesson, run: Run) -> Tensor:
    """Rows x ways: the second child's share of each row, for every way of parting the children."""
    spread = parent.variance.sqrt()
    shifts = DISPLACEMENT * spread * splitting_directions((rows.x - parent.mean) / spread, run)
    starts = [_attend(parent[[0] * len(shifts)].morph(shifts), rows.x).softmax(1)[:, 1]]
    if (rows.source >= 0).any():
        starts.append((rows.source < 0)[:, None])
    codes, counts = rows.label[rows.label >= 0].unique(return_counts=True)
    if len(codes) > 1:
        starts.append(rows.label[:, None] == codes[counts.topk(2).indices])
    return torch.cat([start.to(rows.x) for start in starts], dim=1)


def _attend(children: Prototypes, z: Tensor) -> Tensor:
    """Rows x 2 x ways of logits, for all the first children followed by all the second."""
    return log_softmin_weights(children.attention, z).view(len(z), 2, -1)


def splitting_indicator(rows: Lesson, floor: Tensor, run: Run) -> Split | None:
    """The best split of the prototype that has these latent rows: the strongest with evidence, if any has.

    The gradient at exact copies is 0, so the children are displaced and take a few steps to the KL term's
    minimum before they are scored. The first child is the one that keeps the replayed rows.
    """
    rows = rows[run.subset(len(rows), JUDGED_ROWS)]
    if len(rows) < SMALLEST or (rows.source >= 0).all():
        return None
    z, old = rows.x, rows.source >= 0
    parent = Prototypes.matching(z, z.new_ones(len(z), 1), floor)
    second = _starts(parent, rows, run)
    for _ in range(CHILD_STEPS):
        children = Prototypes.matching(z, torch.cat([1 - second, second], dim=1), floor)
        second = _attend(children, z).softmax(1)[:, 1]
    logits, ways = log_softmin_weights((children + parent).attention, z), second.shape[1]
    strengths = (logits[:, :-1].view(len(z), 2, ways).logsumexp(1) - logits[:, -1:]).mean(0)
    splits = []
    for way in strengths.argsort(descending=True).tolist():
        pair, side = children[[way, way + ways]], second[:, way] > 0.5
        if 2 * side[old].sum() > old.sum():
            pair, side = pair[[1, 0]], ~side
        pair = replace(pair, mass=pair.mass / len(z))
        splits.append(Split(max(float(strengths[way]), 0), evidence(rows, side, run), pair))
        if splits[-1].evidence.distinct:
            return splits[-1]
    return splits[0]
