"""What an old prototype's leaves do with more rows: stay put, follow their drift, or grow again by replay."""

from collections.abc import Sequence
from dataclasses import replace

from torch import Tensor

from gmat.attention import Attention
from gmat.discovery import SMALLEST
from gmat.knowledge import Knowledge
from gmat.leaves import Leaf, moments
from gmat.plans import Plan, plan_leaves
from gmat.rows import Rows
from gmat.run import Run

DRIFT = 6  # times the squared shift of a mean that chance would give
MEMORY = 200  # a drifting prototype's past counts as at most this many samples


def main_label(leaf: Leaf) -> str | None:
    return max(leaf.labels, key=lambda label: leaf.labels[label], default=None)


def plan_old(known: Knowledge, numbers: Sequence[int], rows: Rows, index: Tensor, run: Run) -> list[Plan]:
    """Plans for these leaves, all of one prototype, to learn these rows."""
    leaves = [known.leaves[k] for k in numbers]
    if not len(index):
        return [Plan(leaf, index) for leaf in leaves]
    x = rows.x[index]
    placed = Attention.over(leaves, known.attention.noise[list(numbers)]).place(x)
    elsewhere = (placed.distance > known.calibration.outlying).sum() >= max(SMALLEST, len(x) / 5)
    # Labelled rows far from their label's leaves are another part of the class, not its drift.
    if not (elsewhere and rows.counts(index)):
        leaves = _follow_drift(leaves, x - known.attention.mean[list(numbers)][placed.leaf])
    outgrown = len(x) >= 2 * sum(leaf.mass for leaf in leaves)
    if (elsewhere or outgrown) and len({main_label(leaf) for leaf in leaves}) == 1:
        return plan_leaves(leaves[0].owner, rows, index, run, leaves)
    return [Plan(leaf, index[placed.leaf == k]) for k, leaf in enumerate(leaves)]


def _follow_drift(leaves: list[Leaf], residuals: Tensor) -> list[Leaf]:
    """Shift the leaves after rows that lie to one side. Merely adding the rows would lag, and widen them."""
    count, mass, shift = len(residuals), sum(leaf.mass for leaf in leaves), residuals.mean(0)
    chance = moments(leaves)[1].sum() * (1 / count + 1 / mass)
    if count < SMALLEST or shift.square().sum() < DRIFT * chance:
        return leaves
    gain = count / (count + min(mass, MEMORY))
    return [replace(leaf, mean=leaf.mean + gain * shift) for leaf in leaves]
