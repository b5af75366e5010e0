"""Second opinions on groups that a valley parted. Each joins those whose valley was an accident.

They take and return each leaf's group, and add the joins that they made to the candidates.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from gmat import valleys
from gmat.axes import components
from gmat.mixture import Mixture, monomials
from gmat.records import Array, Candidate
from gmat.rows import positions
from gmat.run import Run

AXES = 6  # in which encoded groups are compared with one Gaussian
FAINT = valleys.Bar(depth=0.7, significance=2, surplus=-np.inf)
MOST_ROWS = 8000
NEIGHBOURS = 30  # whose distance measures the density at a row
TOUCHING = 5  # the nearest of them
DENSE = 0.75  # of the lower peak. The densest spot of a true valley often passes 0.5 by chance
THIN = 4.5  # dimensions. With more, a row's neighbours say little of the density
RESOLVED = 0.45  # of a group's radius. Neighbours that lie further off blur its border


@dataclass(frozen=True)
class Grouping:
    x: Tensor  # the rows in their principal axes, before any neighbour encoding
    weights: Tensor  # rows x leaves
    encoded: bool
    candidates: list[Candidate]

    def joined(self, members: list[int], strength: float, reason: str) -> None:
        self.candidates.append(
            Candidate(action="merge", of=members, strength=strength, accepted=True, reason=reason)
        )


def rejoin(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    for opinion in (_one_gaussian, *[_no_valley_unencoded] * grouping.encoded, _unbroken):
        if len(numbers.unique()) > 1:
            numbers = opinion(numbers, grouping, run)
    return numbers


def _one_gaussian(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    """Groups that only weak valleys part, where one Gaussian fits them as well.

    Chance gaps can cut a kind into three or more slices, no two of which look like a whole. So chains of weak
    valleys are tried as well as pairs.
    """
    parted = [m for m in grouping.candidates if not m.accepted and m.strength < 2 * valleys.PLAIN]
    linked = np.zeros((int(numbers.max()) + 1,) * 2, bool)
    for merge in parted:
        linked[tuple(numbers[merge.of].tolist())] |= merge.strength < valleys.PLAIN
    chains = torch.from_numpy(connected_components(linked, directed=False)[1]).to(numbers.device)
    pairs = {tuple(numbers[merge.of].unique().tolist()) for merge in parted}
    groups, root = numbers[grouping.weights.argmax(1)], torch.arange(len(linked), device=numbers.device)
    for tried in [*map(numbers.new_tensor, sorted(pairs)), *positions(chains).values()]:
        if len(root[tried].unique()) < 2:
            continue
        # With all that they were joined to already, or one stray clump would tie two kinds together.
        members = torch.isin(root, root[tried]).nonzero()[:, 0]
        inside = torch.isin(groups, members)
        x = grouping.x[inside]
        lifted = monomials(components(x, AXES, run) if grouping.encoded else x)
        sums = torch.stack([lifted[groups[inside] == member].sum(0) for member in members])
        many, one = (Mixture.matching(s).attend(lifted)[1] for s in (sums, sums.sum(0)[None]))
        gain = (many - one).sum().item()
        cost = (len(members) - 1) * (lifted.shape[1] if grouping.encoded else 5)
        if gain < cost:
            root[members] = members[0].item()
            reason = f"as slices of one Gaussian they gain {gain:.0f} nats and cost {cost}"
            grouping.joined(members.tolist(), gain, reason)
    return root[numbers]


def _no_valley_unencoded(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    """The encoding tears an even sheet of rows into clumps. The rows themselves must show a faint valley."""
    kept, numbers = numbers.unique(return_inverse=True)
    weights = grouping.weights @ torch.nn.functional.one_hot(numbers).to(grouping.weights)
    with run.part(1, 1):
        groups, merges = valleys.join(grouping.x, weights, len(kept), FAINT, run)
    for merge in (merge for merge in merges if merge.accepted):
        grouping.joined(kept[merge.of].tolist(), merge.strength, f"before the encoding, {merge.reason}")
    return groups[numbers]


def _neighbours(x: Tensor) -> tuple[Array, Array]:
    """Each row's distances to its nearest others, and their numbers."""
    # Filled in place: small results left between the large blocks would keep the heap from reusing them.
    distance, near = np.empty((len(x), NEIGHBOURS)), np.empty((len(x), NEIGHBOURS), int)
    for start in range(0, len(x), 256):
        rows = slice(start, start + 256)
        found = torch.cdist(x[rows], x).topk(NEIGHBOURS + 1, largest=False)
        distance[rows], near[rows] = (part[:, 1:].cpu().numpy() for part in found)
    return distance, near


def _unbroken(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    """Groups whose rows run into each other. Seen along a line, two arcs of a ring seem to have a gap."""
    sample = run.subset(len(grouping.x), MOST_ROWS)
    if len(sample) <= 2 * NEIGHBOURS:
        return numbers
    distance, near = _neighbours(grouping.x[sample])
    x, group = (t.cpu().numpy() for t in (grouping.x[sample], numbers[grouping.weights[sample].argmax(1)]))
    reach, half = distance[:, -1] + 1e-9, distance[:, NEIGHBOURS // 2 - 1] + 1e-9
    # Per group: the reach where it is dense, the dimension that its rows fill, and its radius.
    peak, dimension, radius = np.zeros((3, int(numbers.max()) + 1))
    for number in np.unique(group):
        mine = group == number
        peak[number], radius[number] = np.quantile(reach[mine], 0.2), np.sqrt(x[mine].var(0).sum())
        dimension[number] = np.log(2) / max(np.median(np.log(reach[mine] / half[mine])), 0.01)
    row, rank = np.nonzero(group[near[:, :TOUCHING]] != group[:, None])
    ends = np.stack([row, near[row, rank]])
    pair = np.sort(group[ends], axis=0)
    judged = (dimension[pair].max(0) < THIN) & (peak < RESOLVED * radius)[pair].any(0)
    ends, pair = ends[:, judged], pair[:, judged]
    density = np.zeros((len(peak), len(peak)))
    np.maximum.at(density, tuple(pair), (peak[pair].max(0) / reach[ends].max(0)) ** dimension[pair].max(0))
    for a, b in np.argwhere(density > DENSE).tolist():
        grouping.joined([a, b], density[a, b], f"where they touch, the density stays at {density[a, b]:.0%}")
    return numbers.new_tensor(connected_components(density > DENSE, directed=False)[1])[numbers]
