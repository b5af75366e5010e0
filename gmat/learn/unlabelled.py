"""Learning unlabelled rows: the first clusters, and later the new ones among the known."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.learn import doubt, rare
from gmat.learn.discovery import MOST_ROWS, discover
from gmat.learn.drift import plan_old
from gmat.learn.plans import Learned, fit_and_calibrate, owners_of, plan_groups, with_supports
from gmat.learn.remembering import recalled, remember, remember_learned
from gmat.learn.review import is_due, review
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.calibration import Calibration
from gmat.mixture.memory import DOUBTFUL, SETTLED, STRAY
from gmat.mixture.state import State
from gmat.run import Run

ROUNDS = 3


def _sketch(known: State, rows: Rows, sample: Tensor, clusters: Tensor, run: Run) -> State:
    """Uncalibrated leaves for the sample's clusters, good enough to place rows. The tiniest are dropped."""
    groups = {
        cluster: sample[at]
        for cluster, at in positions(clusters).items()
        if rows.copies[sample[at]].sum() >= SMALLEST / 2
    } or {0: sample}
    with run.unreported():
        plans = plan_groups(list(groups), list(groups.values()), rows, run)
        return replace(known, leaves=tuple(plan.leaf(rows, run) for plan in plans))


def _placed(sketch: State, rows: Rows, run: Run) -> Tensor:
    """Each row's cluster. If a sample left some out, those that it doesn't explain get a second look."""
    if len(rows) <= MOST_ROWS:
        return sketch.attention.place(rows.x).prototype
    placed = rare.place(sketch, rows.x, rare.scraps(sketch))
    owner, distance = placed.prototype, placed.distance
    sketch = replace(sketch, calibration=Calibration.of(distance, owner, len(rows)))
    strays = rare.farthest(sketch, distance)
    with run.part(1, 1):
        for at in rare.rare_clusters(sketch, rows[strays], distance[strays], run):
            owner[strays[at]] = owner.max() + 1
    return owner


def learn_first_clusters(known: State, rows: Rows, run: Run) -> Learned:
    sample = (run.uniform(len(rows)) / rows.copies).argsort()[:MOST_ROWS]
    with run.part(0, 0.6):
        found = discover(known.space, rows[sample], run, steady=True)
    with run.part(0.6, 0.7, "placing the samples"):
        # Borders drawn by many small leaves are ragged. Each cluster's own few leaves straighten them. But
        # among a network's codes the borders would drift, and in a table settle on a column's steps.
        is_smooth = known.noise_rule == "own" and rows.source is None and not rows.is_table
        for _ in range(ROUNDS if is_smooth else 0):
            sketch, before = _sketch(known, rows, sample, found, run), found
            found = sketch.attention.place(rows.x[sample]).prototype
            if torch.equal(found, before):
                break
        owner = _placed(_sketch(known, rows, sample, found, run), rows, run)
    groups = sorted(positions(owner).values(), key=lambda at: -rows.weight[at].sum().item())
    tree, owners = known.tree.add(len(groups))
    with run.part(0.7, 0.8, "growing leaves"):
        plans = plan_groups(owners, groups, rows, run)
    with run.part(0.8, 1):
        learned = fit_and_calibrate(replace(known, tree=tree), plans, rows, run)
    return replace(learned, state=remember_learned(learned.state, rows, owners_of(plans, rows), run))


def learn_more_clusters(known: State, rows: Rows, run: Run) -> Learned:
    """Most updates only absorb their familiar rows. When enough is new, a review looks for clusters."""
    placed = known.attention.place(rows.x)
    status = doubt.on_arrival(known, placed.distance, run)
    if not is_due(known, placed.prototype, status):
        return _absorb(known, rows, run)
    known = recalled(known, run)
    # Every stray is reviewed, however large the batch, as long as they are a minority.
    room, strays = MOST_ROWS - min(len(known.memory), MOST_ROWS // 2), status == STRAY
    if len(rows) <= room:
        return review(known, rows, run)
    order = (run.uniform(len(rows)) - 1.0 * (strays & (strays.sum() < room / 2))).argsort()
    with run.part(0, 0.8):
        first = review(known, rows[order[:room]], run)
    with run.part(0.8, 1):
        rest = _absorb(first.state, rows[order[room:]], run)
    return replace(first, state=rest.state, outliers=first.outliers + rest.outliers)


def _absorb(known: State, rows: Rows, run: Run) -> Learned:
    """The leaves absorb the familiar rows, and the others wait. The next review calibrates on them all."""
    placed = known.attention.place(rows.x)
    status = doubt.on_arrival(known, placed.distance, run)
    leaves = dict(known.families)
    supports = {}
    with run.part(0, 1, "fitting leaves"):
        for prototype, at in positions(placed.prototype).items():
            at = at[rows.fair[at]]
            doubtful = at[status[at] == DOUBTFUL]
            status[doubtful] = SETTLED if len(doubtful) >= doubt.CROWD else DOUBTFUL
            plans = plan_old(known, known.leaf_numbers(prototype), rows, at[status[at] == SETTLED], run)
            leaves[prototype] = [plan.leaf(rows, run) for plan in plans]
            supports[prototype] = known.support(prototype) + rows.weight[at[status[at] != STRAY]].sum().item()
    after = replace(known, leaves=tuple(leaf for family in leaves.values() for leaf in family))
    outliers = round(rows.copies[status == STRAY].sum().item())
    status = status.where(rows.fair, STRAY)
    after = remember(with_supports(after, supports), rows, placed.prototype, status, placed.distance, run)
    return Learned(after, (), outliers)
