"""Links an overgrown mixture's components into clusters, by the tests in `separation`.

`link` is agglomerative. `rejoin` then merges the clusters whose valley was an accident.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from torch import Tensor

from gmat.encoders.principal import components
from gmat.learn import separation
from gmat.learn.rows import positions
from gmat.learn.separation import Bar, valley_at_contact
from gmat.records import Candidate
from gmat.run import Run

AXES = 6  # in which encoded groups are compared with one Gaussian
FAINT = Bar(depth=0.7, significance=2, surplus=-np.inf)
MOST_ROWS = 8000
DENSE = 0.75  # of the lower peak. The densest spot of a true valley often passes 0.5 by chance
REFUSALS = 3  # a group parted from this many larger neighbours is parted from all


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


def link(x: Tensor, weights: Tensor, most: int, bar: Bar, run: Run) -> tuple[Tensor, list[Candidate]]:
    """Each leaf's group, numbered from 0, and the merges considered. At most `most` groups are left.

    The pair that overlaps most goes first, and is judged as whole groups, so one leaf across a valley can't
    chain two clusters together.
    """
    root = weights.sqrt()
    z, leaf, overlap = (t.cpu().numpy() for t in (x.double(), root.argmax(1), root.T @ root))
    granularity, count = run.settings.granularity, len(overlap)
    rows = [z[leaf == k] for k in range(count)]
    size = np.array([len(part) for part in rows])
    means = np.array([part.sum(0) / max(len(part), 1) for part in rows])
    group, refused = np.arange(count), np.zeros(count, int)
    others = ~np.eye(count, dtype=bool)
    undecided = np.outer(size > 0, size > 0) & others
    closeness, candidates = overlap / np.sqrt(np.outer(size, size).clip(1)), []
    while (alive := size > 0).sum() > 1 and (undecided.any() or alive.sum() > most):
        forced = not undecided.any()
        allowed = np.outer(alive, alive) & others if forced else undecided
        a, b = sorted(divmod(int(np.where(allowed, closeness, -1).argmax()), count), key=lambda k: -size[k])
        ours, theirs = means[group == a], means[group == b]
        i, j = divmod(int(cdist(ours, theirs).argmin()), len(theirs))
        found = valley_at_contact(rows[a], rows[b], (ours[i] + theirs[j]) / 2, granularity, bar)
        merge = forced or not found.parts(granularity, bar)
        reason = "there would be too many prototypes" if forced else str(found)
        candidates.append(
            Candidate(action="merge", of=[a, b], strength=found.significance, accepted=merge, reason=reason)
        )
        run.tick(1 - alive.sum() / count)
        if merge:
            rows[a] = np.concatenate([rows[a], rows[b]])
            size[a], size[b], refused[a] = len(rows[a]), 0, 0
            overlap[a] += overlap[b]
            overlap[:, a] += overlap[:, b]
            closeness[a] = closeness[:, a] = overlap[a] / np.sqrt(size[a] * size.clip(1))
            group[group == b] = a
            undecided[a] = undecided[:, a] = (size > 0) & others[a]
            undecided[b] = undecided[:, b] = False
        else:
            refused[b] += 1
            parted = size >= size[b] if refused[b] >= REFUSALS else a
            undecided[b, parted] = undecided[parted, b] = False
    # A leaf that won no row goes with the leaf that it overlaps most.
    group = np.where(size[group] > 0, group, np.where(size > 0, overlap, -1).argmax(1))
    return torch.tensor(group, device=x.device).unique(return_inverse=True)[1], candidates


def rejoin(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    for merge in (_one_gaussian, *[_no_valley_unencoded] * grouping.encoded, _unbroken):
        if len(numbers.unique()) > 1:
            numbers = merge(numbers, grouping, run)
    return numbers


def _one_gaussian(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    """Groups that only weak valleys part, where one Gaussian fits them as well.

    Chance gaps can cut a cluster into three or more slices, no two of which look like a whole. So chains of
    weak valleys are tried as well as pairs.
    """
    parted = [m for m in grouping.candidates if not m.accepted and m.strength < 2 * separation.PLAIN]
    linked = np.zeros((int(numbers.max()) + 1,) * 2, bool)
    for merge in parted:
        linked[tuple(numbers[merge.of].tolist())] |= merge.strength < separation.PLAIN
    chains = torch.from_numpy(connected_components(linked, directed=False)[1]).to(numbers.device)
    pairs = {tuple(numbers[merge.of].unique().tolist()) for merge in parted}
    groups, root = numbers[grouping.weights.argmax(1)], torch.arange(len(linked), device=numbers.device)
    for tried in [*map(numbers.new_tensor, sorted(pairs)), *positions(chains).values()]:
        if len(root[tried].unique()) < 2:
            continue
        # With all that they were joined to already, or one stray clump would tie two clusters together.
        members = torch.isin(root, root[tried]).nonzero()[:, 0]
        inside = torch.isin(groups, members)
        x = grouping.x[inside]
        z = components(x, AXES, run) if grouping.encoded else x
        gain, parameters = separation.gain_over_one_gaussian(z, groups[inside], members)
        cost = (len(members) - 1) * (parameters if grouping.encoded else 5)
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
        groups, merges = link(grouping.x, weights, len(kept), FAINT, run)
    for merge in (merge for merge in merges if merge.accepted):
        grouping.joined(kept[merge.of].tolist(), merge.strength, f"before the encoding, {merge.reason}")
    return groups[numbers]


def _unbroken(numbers: Tensor, grouping: Grouping, run: Run) -> Tensor:
    """Groups whose rows run into each other. Seen along a line, two arcs of a ring seem to have a gap."""
    sample = run.subset(len(grouping.x), MOST_ROWS)
    if len(sample) <= 2 * separation.NEIGHBOURS:
        return numbers
    group = numbers[grouping.weights[sample].argmax(1)]
    with run.part(1, 1):
        density = separation.density_at_contact(grouping.x[sample], group, int(numbers.max()) + 1, run)
    for a, b in np.argwhere(density > DENSE).tolist():
        grouping.joined([a, b], density[a, b], f"where they touch, the density stays at {density[a, b]:.0%}")
    return numbers.new_tensor(connected_components(density > DENSE, directed=False)[1])[numbers]
