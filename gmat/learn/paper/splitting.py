"""Section 3.2.2: how strong a prototype's split is, and whether the rows bear it out."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from gmat.encoders.principal import principal_axes
from gmat.learn import growth
from gmat.learn.paper.evidence import Evidence, evidence
from gmat.learn.paper.lessons import Lesson
from gmat.learn.separation import SMALLEST
from gmat.mixture.equations import diagonal_m_step, log_softmin_weights
from gmat.mixture.gaussians import Mixture, sufficient_statistics
from gmat.run import Run

JUDGED_ROWS = 4000
DISPLACEMENT = 0.8  # how far children start from their parent's mean, in its standard deviations
CHILD_STEPS = 6
AXES = 16  # of a wide space, that directions are sought in


@dataclass(frozen=True)
class Split:
    strength: float  # the nats per row of its own that the children gain
    evidence: Evidence
    children: Mixture


def splitting_directions(white: Tensor, run: Run) -> Tensor:
    """Unit vectors to part standardised rows along, sought among their principal axes."""
    axes = principal_axes(white, min(AXES, len(white) - 1), run)[1]
    tiles = growth.Tiles.of(sufficient_statistics(white @ axes.T), torch.zeros_like(white[:, 0]).long(), 1)
    directions = growth.split_directions(Mixture.m_step(tiles.lifted.sum((0, 1))[None]), tiles)[0]
    return torch.nn.functional.normalize(directions.to(white) @ axes, dim=1)


def _starts(parent: Mixture, rows: Lesson, run: Run) -> Tensor:
    """Rows x ways: the second child's share of each row, for every way of parting the children."""
    spread = parent.variance.sqrt()
    shifts = DISPLACEMENT * spread * splitting_directions((rows.x - parent.mean) / spread, run)
    first, second = parent[[0] * len(shifts)].morph(-shifts)
    starts = [_attend(first + second, rows.x).softmax(1)[:, 1]]
    if (rows.source >= 0).any():
        starts.append((rows.source < 0)[:, None])
    codes, counts = rows.label[rows.label >= 0].unique(return_counts=True)
    if len(codes) > 1:
        starts.append(rows.label[:, None] == codes[counts.topk(2).indices])
    return torch.cat([start.to(rows.x) for start in starts], dim=1)


def _attend(children: Mixture, z: Tensor) -> Tensor:
    """Rows x 2 x ways of logits, for all the first children followed by all the second."""
    return log_softmin_weights(children, z).view(len(z), 2, -1)


def splitting_indicator(rows: Lesson, floor: Tensor, run: Run) -> Split | None:
    """The best split of the prototype that has these latent rows: the strongest with evidence, if any has.

    The gradient at exact copies is 0, so the children are displaced and take a few steps to the KL term's
    minimum before they are scored. The first child is the one that keeps the replayed rows.
    """
    rows = rows[run.subset(len(rows), JUDGED_ROWS)]
    if len(rows) < SMALLEST or (rows.source >= 0).all():
        return None
    z, old = rows.x, rows.source >= 0
    parent = diagonal_m_step(z, z.new_ones(len(z), 1), floor)
    second = _starts(parent, rows, run)
    for _ in range(CHILD_STEPS):
        children = diagonal_m_step(z, torch.cat([1 - second, second], dim=1), floor)
        second = _attend(children, z).softmax(1)[:, 1]
    logits, ways = log_softmin_weights(children + parent, z), second.shape[1]
    strengths = (logits[:, :-1].view(len(z), 2, ways).logsumexp(1) - logits[:, -1:]).mean(0)
    splits = []
    for way in strengths.argsort(descending=True).tolist():
        pair, side = children[[way, way + ways]], second[:, way] > 0.5
        if 2 * side[old].sum() > old.sum():
            pair, side = pair[[1, 0]], ~side
        pair = replace(pair, mass=pair.mass / len(z))
        splits.append(Split(max(float(strengths[way]), 0), evidence(z, side, rows.label, old, run), pair))
        if splits[-1].evidence.distinct:
            return splits[-1]
    return splits[0]
