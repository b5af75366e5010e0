"""The default recipe: which prototype each row of a batch belongs to, and which leaves then change."""

from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from gmat.attention import Placement
from gmat.discovery import MOST_ROWS, SMALLEST, discover
from gmat.errors import LimitError
from gmat.knowledge import Knowledge
from gmat.leaves import Leaf, moments
from gmat.new_kinds import STRANGE, find_new_kinds
from gmat.novelty import Calibration
from gmat.plans import HeldOut, Plan, carry_out, plan_leaves
from gmat.rows import Rows, positions
from gmat.run import Run

DRIFT = 6  # times the squared shift of a mean that chance would give
MEMORY = 200  # a drifting prototype's past counts as at most this many samples


@dataclass(frozen=True)
class Learned:
    knowledge: Knowledge
    held_out: list[HeldOut] = field(default_factory=list)
    outliers: int = 0


def learn(known: Knowledge, rows: Rows, run: Run) -> Learned:
    """Learn a batch. Labels lead if they are plenty; a few are attached to the kinds found without them."""
    labelled = rows.label >= 0
    share = labelled.float().mean().item()
    passes = [(_learn_labelled, labelled, share), (_learn_unlabelled, ~labelled, 1 - share)]
    learned, done = Learned(known), 0.0
    for method, mask, part in passes if share >= 0.25 else reversed(passes):
        if mask.any():
            with run.part(done, done + part):
                step = method(learned.knowledge, rows if mask.all() else rows[mask], run)
            learned = Learned(
                step.knowledge, learned.held_out + step.held_out, learned.outliers + step.outliers
            )
            done += part
    if known.leaves:
        return learned
    after = learned.knowledge
    means = torch.stack([moments(family)[0] for family in after.families.values()])
    return replace(
        learned, knowledge=replace(after, tree=after.tree.nest(list(after.families), means.cpu().numpy()))
    )


def _plan_groups(owners: list[int], groups: list[Tensor], rows: Rows, run: Run) -> list[Plan]:
    plans = []
    for number, (owner, index) in enumerate(zip(owners, groups, strict=True)):
        plans += plan_leaves(owner, rows, index, run)
        run.tick(number / len(groups))
    return plans


def _sketch(owners: list[int], groups: list[Tensor], rows: Rows, run: Run) -> list[Leaf]:
    """Uncalibrated leaves, good enough to place the rows that the groups left out."""
    return [plan.leaf(rows, run) for plan in _plan_groups(owners, groups, rows, run)]


def _learn_first_kinds(known: Knowledge, rows: Rows, run: Run) -> Learned:
    sample = run.subset(len(rows), MOST_ROWS)
    with run.part(0, 0.6):
        found = discover(rows[sample], run, most=run.settings.max_prototypes)
    groups = sorted((sample[at] for at in positions(found).values()), key=len, reverse=True)
    groups = [index for index in groups if len(index) >= SMALLEST / 2] or [sample]
    with run.part(0.6, 0.7, "placing the samples"):
        owner = (
            known.attention_over(_sketch(list(range(len(groups))), groups, rows, run)).place(rows.x).prototype
        )
    groups = sorted(positions(owner).values(), key=len, reverse=True)
    tree, owners = known.tree.add(len(groups))
    with run.part(0.7, 0.8, "growing leaves"):
        plans = _plan_groups(owners, groups, rows, run)
    with run.part(0.8, 1):
        after, held_out = carry_out(replace(known, tree=tree), plans, rows, run)
    return Learned(after, [held_out])


def _learn_unlabelled(known: Knowledge, rows: Rows, run: Run) -> Learned:
    if not known.leaves:
        return _learn_first_kinds(known, rows, run)
    placed = known.attention.place(rows.x)
    with run.part(0, 0.6):
        groups = find_new_kinds(known, rows, placed, run)
    tree, owners = known.tree.add(len(groups))
    known = replace(known, tree=tree)
    owner, distance = placed.prototype.clone(), placed.distance.clone()
    if groups:
        with run.part(0.6, 0.7, "placing the samples"):
            anew = known.attention_over([*known.leaves, *_sketch(owners, groups, rows, run)]).place(rows.x)
        owner, distance = anew.prototype.where(anew.prototype >= owners[0], owner), anew.distance
        for new, index in zip(owners, groups, strict=True):
            owner[index] = owner[index].where(owner[index] >= owners[0], new)
    plans: list[Plan] = []
    learned = torch.zeros_like(rows.fair)
    with run.part(0.7, 0.8, "growing leaves"):
        homes = positions(owner)
        for prototype in [*known.families, *(new for new in owners if new in homes)]:
            index = homes.get(prototype, owner[:0])
            if prototype in owners:
                near = distance[index]
                index = index[near <= max(known.calibration.outlying, 2.5 * near.median().item())]
                plans += plan_leaves(prototype, rows, index, run)
            else:
                index = index[rows.fair[index]]
                # A prototype that has drifted finds all its rows far: an outlier is far by their standard too.
                usual = (
                    max(1, distance[index].median().item() / known.calibration.typical)
                    if len(index) >= SMALLEST
                    else 1
                )
                index = index[distance[index] <= known.calibration.outlying * min(usual, 1.5)]
                plans += _plan_old(known, _leaf_numbers(known, prototype), rows, index, placed, run)
            learned[index] = True
    with run.part(0.8, 1):
        after, held_out = carry_out(known, plans, rows, run)
    left = ~learned & rows.fair
    after = _with_tail(after, known, distance[left], owner[left], int(rows.fair.sum()), run)
    return Learned(after, [held_out], int(left.sum()))


def _with_tail(
    after: Knowledge, known: Knowledge, distance: Tensor, owner: Tensor, rows: int, run: Run
) -> Knowledge:
    """Count as familiar as many outliers as familiar data has, or the threshold would creep in at each update."""
    old = known.calibration
    share = 1 - float(old.percentile(np.array(old.outlying)))
    expected = (
        int(max(share, 0) * rows + run.uniform(1).item()) if old.distance.max(initial=0) > old.outlying else 0
    )
    kept = run.subset(len(distance), expected)
    tail = Calibration(distance[kept].double().cpu().numpy(), np.ones(len(kept)), owner[kept].cpu().numpy())
    return replace(after, calibration=Calibration.join([after.calibration, tail]))


def _leaf_numbers(known: Knowledge, prototype: int) -> list[int]:
    return (known.attention.owner == prototype).nonzero()[:, 0].tolist()


def _plan_old(
    known: Knowledge, numbers: list[int], rows: Rows, index: Tensor, placed: Placement, run: Run
) -> list[Plan]:
    """What some leaves of one prototype do with more rows: stay, follow their drift, or grow again by replay."""
    leaves = [known.leaves[k] for k in numbers]
    if not len(index):
        return [Plan(leaf, index) for leaf in leaves]
    x = rows.x[index]
    nearest = (
        replace(
            known.attention,
            **{
                name: getattr(known.attention, name)[numbers]
                for name in ("mean", "factors", "noise", "mass", "owner")
            },
        )
        .place(x)
        .leaf
    )
    mass = sum(leaf.mass for leaf in leaves)
    elsewhere = (placed.distance[index] > known.calibration.outlying).sum() >= max(SMALLEST, len(index) / 5)
    if not (elsewhere and rows.label[index[0]] >= 0):
        leaves = _follow_drift(known, numbers, x, nearest)
    if len({_main_label(leaf) for leaf in leaves}) == 1 and (elsewhere or len(index) >= 2 * mass):
        return plan_leaves(leaves[0].owner, rows, index, run, leaves)
    return [Plan(leaf, index[nearest == k]) for k, leaf in enumerate(leaves)]


def _follow_drift(known: Knowledge, numbers: list[int], x: Tensor, nearest: Tensor) -> list[Leaf]:
    """Shift the leaves after rows that lie to one side of them. Merely adding the rows would lag, and widen them."""
    leaves = [known.leaves[k] for k in numbers]
    mass = sum(leaf.mass for leaf in leaves)
    shift = (x - known.attention.mean[numbers][nearest]).mean(0)
    variance = moments(leaves)[1]
    if len(x) < SMALLEST or shift.square().sum() < DRIFT * variance.sum() * (1 / len(x) + 1 / mass):
        return leaves
    gain = len(x) / (len(x) + min(mass, MEMORY))
    return [replace(leaf, mean=leaf.mean + gain * shift) for leaf in leaves]


def _main_label(leaf: Leaf) -> str | None:
    return max(leaf.labels, key=lambda label: leaf.labels[label], default=None)


def _homes(known: Knowledge, rows: Rows, placed: Placement) -> dict[int, list[int]]:
    """For each label of the batch, the old leaves that may learn it: its own, and unlabelled ones that it lies on."""
    mains = [_main_label(leaf) or next(iter(known.label_shares[leaf.owner]), None) for leaf in known.leaves]
    strangeness = known.calibration.percentile(placed.distance.cpu().numpy())
    homes = {}
    for code, index in positions(rows.label).items():
        homes[code] = [k for k, main in enumerate(mains) if main == rows.names[code]]
        for prototype, at in positions(placed.prototype[index]).items():
            # The median of a few rows must be far out before it counts as strange.
            familiar = np.median(strangeness[index[at].cpu().numpy()]) <= max(STRANGE, 1 - 0.01 * len(at))
            leads = (rows.label[placed.prototype == prototype].bincount().max() == len(at)).item()
            if (
                familiar
                and (leads or len(at) >= len(index) / 2)
                and (not known.label_shares[prototype] or not homes[code] and len(index) < SMALLEST / 2)
            ):
                homes[code] += _leaf_numbers(known, prototype)
    return homes


def _learn_labelled(known: Knowledge, rows: Rows, run: Run) -> Learned:
    by_label = dict(sorted(positions(rows.label).items(), key=lambda item: rows.names[item[0]]))
    plans: list[Plan] = []
    fresh = list(by_label)
    if known.leaves:
        placed = known.attention.place(rows.x)
        homes = _homes(known, rows, placed)
        fresh = [code for code in by_label if not homes[code]]
        leaf = torch.full_like(rows.label, -1)
        for code in by_label.keys() - fresh:
            logits = known.attention.logits(known.attention.squared_mahalanobis(rows.x[by_label[code]]))
            leaf[by_label[code]] = leaf.new_tensor(homes[code])[logits[:, homes[code]].argmax(1)]
        cells: dict[tuple[int, str | None], list[int]] = {}
        for k, old in enumerate(known.leaves):
            cells.setdefault((old.owner, _main_label(old)), []).append(k)
        for numbers in cells.values():
            index = torch.isin(leaf, leaf.new_tensor(numbers)).nonzero()[:, 0]
            plans += _plan_old_labelled(known, numbers, rows, index, placed, run)
            run.tick()
    if fresh and len(known.families) + len(fresh) > run.settings.max_prototypes:
        raise LimitError(
            f"{len(fresh)} new labels need a prototype each, and max_prototypes is "
            f"{run.settings.max_prototypes}. Raise it, or use fewer labels."
        )
    tree, owners = known.tree.add(len(fresh))
    with run.part(0.1, 0.5, "growing leaves"):
        plans += _plan_groups(owners, [by_label[code] for code in fresh], rows, run)
    with run.part(0.5, 1):
        after, held_out = carry_out(replace(known, tree=tree), plans, rows, run)
    return Learned(after, [held_out])


def _plan_old_labelled(
    known: Knowledge, numbers: list[int], rows: Rows, index: Tensor, placed: Placement, run: Run
) -> list[Plan]:
    """As `_plan_old`, but where several labels share the leaves, each lesser one with enough rows gets its own."""
    parts = sorted((index[at] for at in positions(rows.label[index]).values()), key=len, reverse=True)
    apart = [part for part in parts[1:] if len(part) >= SMALLEST]
    shared = index[~torch.isin(index, torch.cat([index[:0], *apart]))]
    owners = [known.leaves[numbers[0]].owner] * len(apart)
    with run.part(0, 0):
        return _plan_old(known, numbers, rows, shared, placed, run) + _plan_groups(owners, apart, rows, run)
