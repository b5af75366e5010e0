"""The second look: clusters too rare for a sample, among the rows that the sample's leaves don't explain."""

from itertools import compress

import numpy as np
import torch
from scipy.stats import binom
from torch import Tensor

from gmat.learn import doubt
from gmat.learn.discovery import discover
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.attention import Placement
from gmat.mixture.state import State
from gmat.run import Run

MOST_STRAYS = 10_000
SOLID = 250  # rows, among which a few far ones can't stretch a leaf over their cluster
BY_CHANCE = 1e-4  # that a piece of a tail passes for a cluster
APART = 1 / 3  # of a cluster's variance: the least squared distance from its mean to a leaf's


def scraps(known: State) -> Tensor:
    """Per leaf, whether it is small beside its prototype's largest, and nobody has labelled it.

    A rare cluster's few sampled rows may get such a leaf under another prototype, and it would hide the rest.
    """
    least = {p: min(max(leaf.mass for leaf in family) / 4, SOLID) for p, family in known.families.items()}
    small = [leaf.mass < least[leaf.owner] and not leaf.given for leaf in known.leaves]
    return torch.tensor(small, device=known.attention.mean.device)


def place(known: State, x: Tensor, scrap: Tensor) -> Placement:
    """With distances that no scrap has a say in."""
    placed = known.attention.place(x)
    if (hidden := scrap[placed.leaf]).any():
        solid = known.attention_over(list(compress(known.leaves, ~scrap)))
        placed.distance[hidden] = solid.place(x[hidden]).distance
    return placed


def farthest(known: State, distance: Tensor) -> Tensor:
    """The numbers of the strays, or of the `MOST_STRAYS` farthest."""
    values, numbers = distance.topk(min(MOST_STRAYS, len(distance)))
    return numbers[values > known.calibration.outlying]


def rare_clusters(known: State, strays: Rows, distance: Tensor, run: Run) -> list[Tensor]:
    """Each new cluster's row numbers. `strays` are the `farthest` of all rows, so densities are true."""
    room = run.settings.max_prototypes - len(known.families)
    if strays.copies.sum() < SMALLEST or room < 1:
        return []
    edge = known.calibration.outlying if len(strays) < MOST_STRAYS else distance.min().item()
    with run.unreported():
        cluster = discover(known.space, strays, run)
    found = []
    for at in positions(cluster).values():
        at = at[torch.from_numpy(~doubt.far_from_the_rest(strays.x[at]))]
        excess = (distance[at] - edge).repeat_interleave(strays.copies[at].clamp_max(SMALLEST).long())
        if len(excess) >= SMALLEST and not _is_tail(excess) and not _surrounds_a_leaf(known, strays.x[at]):
            found.append(at)
    return sorted(found, key=len, reverse=True)[:room]


def _is_tail(excess: Tensor) -> bool:
    """A tail thins outwards. So of its rows within any reach of the edge, the nearer part has its share."""
    ordered = np.sort(excess.cpu().numpy())
    near, within = len(ordered) // 10, 3 * len(ordered) // 4
    return bool(binom.cdf(near, within, ordered[near] / max(ordered[within], 1e-12)) > BY_CHANCE)


def _surrounds_a_leaf(known: State, x: Tensor) -> bool:
    """Scattered outliers do, and so do the other rows of a cluster that the sample had only a few of."""
    nearest = (known.attention.mean[~scraps(known)] - x.mean(0)).square().sum(1).min()
    return bool(nearest < APART * x.var(0, correction=0).sum())
