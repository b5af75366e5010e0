"""What an old prototype's leaves do with more rows: stay put, follow their drift, or grow again by replay."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gmat.learn.doubt import DOUBTED
from gmat.learn.plans import Plan, partition, plan_leaves
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.attention import Attention
from gmat.mixture.leaves import NARROW, Leaf, moments
from gmat.mixture.memory import Memory
from gmat.mixture.state import State
from gmat.run import Run

DRIFT = 6  # times the squared shift of a mean that chance would give
FINE_LEAVES = 8
SMALL_BATCH = 1000
PAST = 200  # a drifting prototype's past counts as at most this many samples


def main_label(leaf: Leaf) -> str | None:
    return max(leaf.labels, key=lambda label: leaf.labels[label], default=None)


def plan_old(known: State, numbers: Sequence[int], rows: Rows, index: Tensor, run: Run) -> list[Plan]:
    """Plans for these leaves, all of one prototype, to learn these rows."""
    leaves = [known.leaves[k] for k in numbers]
    if not len(index):
        return [Plan(leaf, index) for leaf in leaves]
    x = rows.x[index]
    placed = Attention.over(leaves, known.attention.noise[list(numbers)]).place(x)
    elsewhere = (placed.distance > known.calibration.outlying).sum() >= max(SMALLEST, len(x) / 5)
    if rows.counts(index) and _too_coarse(known, leaves, x):
        owner, parts = leaves[0].owner, partition(leaves[0].owner, x, run, fine=True)
        finer = [Plan(Leaf.empty(owner, x), index[at]) for at in positions(parts).values()]
        return [Plan(leaf, index[:0]) for leaf in leaves] + finer
    # Labelled rows far from their label's leaves are another part of the class, not its drift.
    if not (elsewhere and rows.counts(index)):
        leaves = _follow_drift(leaves, x - known.attention.mean[list(numbers)][placed.leaf])
    outgrown = rows.weight[index].sum() >= 2 * sum(leaf.mass for leaf in leaves)
    if (elsewhere or outgrown) and len({main_label(leaf) for leaf in leaves}) == 1:
        return plan_leaves(leaves[0].owner, rows, index, run, leaves)
    return [Plan(leaf, index[placed.leaf == k]) for k, leaf in enumerate(leaves)]


def _too_coarse(known: State, leaves: list[Leaf], x: Tensor) -> bool:
    """Whether a few narrow leaves lose labelled rows to other prototypes.

    Replay of them has lost the class's shape, and a small batch is no evidence against it. So the batch gets
    leaves of its own, which later batches refine.
    """
    if x.shape[1] > NARROW or len(leaves) >= FINE_LEAVES or not 10 * x.shape[1] <= len(x) <= SMALL_BATCH:
        return False
    return bool((known.attention.place(x).prototype != leaves[0].owner).sum() >= max(2, len(x) / 25))


def _follow_drift(leaves: list[Leaf], residuals: Tensor) -> list[Leaf]:
    """Shift the leaves after rows that lie to one side. Merely adding the rows would lag, and widen them."""
    count, mass, shift = len(residuals), sum(leaf.mass for leaf in leaves), residuals.mean(0)
    chance = moments(leaves)[1].sum() * (1 / count + 1 / mass)
    if count < SMALLEST or shift.square().sum() < DRIFT * chance:
        return leaves
    gain = count / (count + min(mass, PAST))
    return [replace(leaf, mean=leaf.mean + gain * shift) for leaf in leaves]


def has_drifted(known: State, memory: Memory, x: Tensor) -> bool:
    """Whether a prototype's older remembered rows no longer describe it.

    Drift is gradual, so the latest rows were familiar when they came. And it moves a cluster as a whole:
    rows that are spread more widely along the shift are a mixture with another cluster.
    """
    recent = memory.arrived >= np.sort(memory.arrived)[-min(PAST, len(x))]
    if recent.all() or np.median(memory.distance[recent]) > known.calibration.threshold(DOUBTED):
        return False
    now, past = x[torch.from_numpy(recent)], x[torch.from_numpy(~recent)]
    shift = now.mean(0) - past.mean(0)
    moved = shift.square().sum() > DRIFT * past.var(0, correction=0).sum() * (1 / len(now) + 1 / len(past))
    return bool(moved and (now @ shift).var() < 1.5 * (past @ shift).var(correction=0))
