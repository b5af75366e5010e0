"""Links an overgrown mixture's components into clusters, wherever `separation` finds no valley."""

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from gmat.learn.separation import Level, valley
from gmat.records import Candidate
from gmat.run import Run

REFUSALS = 3  # a group parted from this many larger neighbours is parted from all


def link(
    x: Tensor, weights: Tensor, level: Level, most: int, run: Run, pieces: Tensor | None = None
) -> tuple[Tensor, list[Candidate]]:
    """Each component's group, numbered from 0, and the merges considered. At most `most` groups are left.

    The pair that overlaps most goes first, and is judged as whole groups, so one component across a valley
    can't chain two clusters together. `pieces` says of how many each component was itself linked. Those are
    clusters, so the two at which groups meet are judged too: the rest of a wide group can cover their valley.
    """
    root = weights.sqrt()
    z, leaf, overlap = (t.cpu().numpy() for t in (x.double(), root.argmax(1), root.T @ root))
    level, count = level.at(run.settings.granularity), len(overlap)
    parts = np.ones(count, int) if pieces is None else pieces.cpu().numpy()
    own = [z[leaf == k] for k in range(count)]
    rows = own.copy()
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
        ours, theirs = np.flatnonzero(group == a), np.flatnonzero(group == b)
        i, j = divmod(int(cdist(means[ours], means[theirs]).argmin()), len(theirs))
        contact, cuts = (means[ours[i]] + means[theirs[j]]) / 2, parts[ours].sum() + parts[theirs].sum() - 1
        found = valley(rows[a], rows[b], level, contact=contact, cuts=cuts)
        if not found.parts and pieces is not None and len(ours) + len(theirs) > 2:
            found = valley(own[ours[i]], own[theirs[j]], level, contact=contact, cuts=cuts)
        merge = forced or not found.parts
        reason = "there would be too many prototypes" if forced else str(found)
        candidates.append(
            Candidate(action="merge", of=[a, b], strength=found.nats, accepted=merge, reason=reason)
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
    # A component that won no row goes with the one that it overlaps most.
    group = np.where(size[group] > 0, group, np.where(size > 0, overlap, -1).argmax(1))
    return torch.tensor(group, device=x.device).unique(return_inverse=True)[1], candidates
