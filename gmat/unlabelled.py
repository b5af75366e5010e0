"""Learning unlabelled rows: the first kinds, and later the new ones among the known."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gmat.absorbing import plan_old
from gmat.discovery import MOST_ROWS, SMALLEST, discover
from gmat.knowledge import Knowledge
from gmat.leaves import Leaf
from gmat.new_kinds import find_new_kinds
from gmat.novelty import Calibration
from gmat.plans import Learned, Plan, carry_out, plan_groups
from gmat.rows import Rows, positions
from gmat.run import Run

ROUNDS = 3


def _sketch(owners: list[int], groups: list[Tensor], rows: Rows, run: Run) -> list[Leaf]:
    """Uncalibrated leaves, good enough to place the rows that the groups left out."""
    with run.unreported():
        return [plan.leaf(rows, run) for plan in plan_groups(owners, groups, rows, run)]


def _placed(known: Knowledge, rows: Rows, sample: Tensor, kinds: Tensor, x: Tensor, run: Run) -> Tensor:
    """The kind of each of `x`, by leaves fitted to the sampled rows' kinds. The tiniest kinds are dropped."""
    groups = {kind: sample[at] for kind, at in positions(kinds).items() if len(at) >= SMALLEST / 2} or {
        0: sample
    }
    return known.attention_over(_sketch(list(groups), list(groups.values()), rows, run)).place(x).prototype


def learn_first_kinds(known: Knowledge, rows: Rows, run: Run) -> Learned:
    sample = run.subset(len(rows), MOST_ROWS)
    with run.part(0, 0.6):
        found = discover(rows[sample], run, most=run.settings.max_prototypes)
    with run.part(0.6, 0.7, "placing the samples"):
        # Borders drawn by many small leaves are ragged. Each kind's own few leaves straighten them.
        for _ in range(ROUNDS if known.noise_rule == "own" else 0):
            found, before = _placed(known, rows, sample, found, rows.x[sample], run), found
            if torch.equal(found, before):
                break
        owner = _placed(known, rows, sample, found, rows.x, run)
    groups = sorted(positions(owner).values(), key=len, reverse=True)
    tree, owners = known.tree.add(len(groups))
    with run.part(0.7, 0.8, "growing leaves"):
        plans = plan_groups(owners, groups, rows, run)
    with run.part(0.8, 1):
        return carry_out(replace(known, tree=tree), plans, rows, run)


def learn_more_kinds(known: Knowledge, rows: Rows, run: Run) -> Learned:
    placed = known.attention.place(rows.x)
    with run.part(0, 0.6):
        found = find_new_kinds(known, rows, placed, run)
    tree, fresh = known.tree.add(sum(group.extends is None for group in found))
    known, ids = replace(known, tree=tree), iter(fresh)
    owners = [next(ids) if group.extends is None else group.extends for group in found]
    # Each row's place among `found`, or -1 if it stays with the old leaves.
    home, distance = torch.full_like(placed.prototype, -1), placed.distance
    if found:
        with run.part(0.6, 0.7, "placing the samples"):
            home, distance = _gathered(known, [group.rows for group in found], rows, run)
    homes = positions(home)
    old = homes.pop(-1, home[:0])
    old = old[rows.fair[old]]
    plans: list[Plan] = []
    with run.part(0.7, 0.7, "growing leaves"):
        for prototype in known.families:
            index = _without_outliers(old[placed.prototype[old] == prototype], distance, known, 1.5)
            plans += plan_old(known, known.leaf_numbers(prototype), rows, index, run)
    with run.part(0.7, 0.8, "growing leaves"):
        groups = [_without_outliers(index, distance, known, torch.inf) for index in homes.values()]
        plans += plan_groups([owners[number] for number in homes], groups, rows, run)
    with run.part(0.8, 1):
        learned = carry_out(known, plans, rows, run)
    left = rows.fair.clone().index_fill_(0, torch.cat([plan.rows for plan in plans]), False)
    tail = _tail(known.calibration, distance[left], placed.prototype[left], len(old), run)
    after = replace(learned.knowledge, calibration=Calibration.join([learned.knowledge.calibration, tail]))
    return replace(learned, knowledge=after, outliers=int(left.sum()))


def _gathered(known: Knowledge, groups: list[Tensor], rows: Rows, run: Run) -> tuple[Tensor, Tensor]:
    """Each row's place among the groups or else -1, and its distance, once their leaves join the old ones.

    A group is often only the core of its kind. As its leaf widens with what it takes, it takes the rest.
    """
    first = known.tree.next_id
    for _ in range(1 + ROUNDS * (len(rows) <= MOST_ROWS)):
        sketch = _sketch(list(range(first, first + len(groups))), groups, rows, run)
        placed = known.attention_over([*known.leaves, *sketch]).place(rows.x)
        home = (placed.prototype - first).clamp_min(-1)
        for number, index in enumerate(groups):
            home[index] = home[index].where(home[index] >= 0, number)
        before, groups = groups, [(home == number).nonzero()[:, 0] for number in range(len(groups))]
        if not all(map(len, groups)) or all(
            len(a) < 1.02 * len(b) for a, b in zip(groups, before, strict=True)
        ):
            break
    return home, placed.distance


def _without_outliers(index: Tensor, distance: Tensor, known: Knowledge, slack: float) -> Tensor:
    """A new or drifting prototype finds all its rows far, so an outlier must be far by their standard too."""
    if known.attention.mass.sum() < 2 * SMALLEST:  # too little is known to call anything an outlier
        return index
    usual = distance[index].median().item() / known.calibration.typical if len(index) >= SMALLEST / 2 else 1
    return index[distance[index] <= known.calibration.outlying * min(max(usual, 1), slack)]


def _tail(old: Calibration, distance: Tensor, owner: Tensor, rows: int, run: Run) -> Calibration:
    """As many of the outliers as familiar data has, or the threshold would creep in at each update."""
    share = old.weight[old.distance > old.outlying].sum() / max(old.weight.sum(), 1)
    kept = distance.argsort()[: int(share * rows + run.uniform(1).item())]
    return Calibration(distance[kept].double().cpu().numpy(), np.ones(len(kept)), owner[kept].cpu().numpy())
