"""Learning unlabelled rows: the first clusters, and later the new ones among the known."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.learn.discovery import MOST_ROWS, discover
from gmat.learn.drift import plan_old
from gmat.learn.new_clusters import find_new_clusters
from gmat.learn.plans import Learned, Plan, fit_and_calibrate, plan_groups
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.calibration import Calibration
from gmat.mixture.leaves import Leaf
from gmat.mixture.state import State
from gmat.run import Run

ROUNDS = 3


def _sketch(owners: list[int], groups: list[Tensor], rows: Rows, run: Run) -> list[Leaf]:
    """Uncalibrated leaves, good enough to place the rows that the groups left out."""
    with run.unreported():
        return [plan.leaf(rows, run) for plan in plan_groups(owners, groups, rows, run)]


def _placed(known: State, rows: Rows, sample: Tensor, clusters: Tensor, x: Tensor, run: Run) -> Tensor:
    """The cluster of each of `x`, by leaves fitted to the sampled rows' clusters. The tiniest are dropped."""
    groups = {
        cluster: sample[at] for cluster, at in positions(clusters).items() if len(at) >= SMALLEST / 2
    } or {0: sample}
    return known.attention_over(_sketch(list(groups), list(groups.values()), rows, run)).place(x).prototype


def learn_first_clusters(known: State, rows: Rows, run: Run) -> Learned:
    sample = run.subset(len(rows), MOST_ROWS)
    with run.part(0, 0.6):
        found = discover(rows[sample], run, most=run.settings.max_prototypes)
    with run.part(0.6, 0.7, "placing the samples"):
        # Borders drawn by many small leaves are ragged. Each cluster's own few leaves straighten them.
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
        return fit_and_calibrate(replace(known, tree=tree), plans, rows, run)


def learn_more_clusters(known: State, rows: Rows, run: Run) -> Learned:
    placed = known.attention.place(rows.x)
    with run.part(0, 0.6):
        found = find_new_clusters(known, rows, placed, run)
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
        learned = fit_and_calibrate(known, plans, rows, run)
    left = rows.fair.clone().index_fill_(0, torch.cat([plan.rows for plan in plans]), False)
    tail = _tail(known.calibration, distance[left], placed.prototype[left], len(old), run)
    after = replace(learned.state, calibration=Calibration.join([learned.state.calibration, tail]))
    return replace(learned, state=after, outliers=int(left.sum()))


def _gathered(known: State, groups: list[Tensor], rows: Rows, run: Run) -> tuple[Tensor, Tensor]:
    """Each row's place among the groups or else -1, and its distance, once their leaves join the old ones.

    A group is often only the core of its cluster. As its leaf widens with what it takes, it takes the rest.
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


def _without_outliers(index: Tensor, distance: Tensor, known: State, slack: float) -> Tensor:
    """A new or drifting prototype finds all its rows far, so an outlier must be far by their standard too."""
    if known.attention.mass.sum() < 2 * SMALLEST:  # too little is known to call anything an outlier
        return index
    usual = distance[index].median().item() / known.calibration.typical if len(index) >= SMALLEST / 2 else 1
    return index[distance[index] <= known.calibration.outlying * min(max(usual, 1), slack)]


def _tail(old: Calibration, distance: Tensor, owner: Tensor, rows: int, run: Run) -> Calibration:
    """As many of the outliers as familiar data has, or the threshold would creep in at each update."""
    share = old.weight[old.distance > old.outlying].sum() / max(old.weight.sum(), 1)
    kept = distance.argsort()[: int(share * rows + run.uniform(1).item())]
    return Calibration.of(distance[kept], owner[kept], len(kept))
