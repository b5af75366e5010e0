"""From "these rows belong to that prototype" to calibrated leaves.

Learning first plans each leaf, as an old one plus some new rows. The plans are then carried out several
times with rows held out, which calibrates novelty and the temperature, and once with all of them.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gmat import growth
from gmat.attention import Attention, stretch
from gmat.axes import components
from gmat.knowledge import Knowledge
from gmat.leaves import NARROW, Leaf, rank_for, replay, tally
from gmat.mixture import monomials
from gmat.novelty import Calibration
from gmat.records import Candidate, Cycle
from gmat.rows import Rows, distinct, positions
from gmat.run import Run

GROWING_ROWS = 8000  # the most that one prototype's leaves are grown on
HELD_OUT = 4000
FOLDS = 10
WHOLE = 300  # held-out rows without gaps, for novelty to be calibrated on those alone
FEWEST = 5  # rows in a leaf, for one of them to be held out
ESTABLISHED = 4  # a leaf with this many times more old samples than new ones is judged as it was
HOTTEST = 150


@dataclass(frozen=True)
class Plan:
    base: Leaf
    rows: Tensor  # row numbers

    def leaf(self, rows: Rows, run: Run, without: Tensor | None = None) -> Leaf:
        index = self.rows if without is None else self.rows[~without[self.rows]]
        return self.base.absorb(rows.x[index], run, labels=rows.counts(index)) if len(index) else self.base


@dataclass(frozen=True)
class HeldOut:
    """How the new leaves answer for rows that they hadn't seen."""

    rows: Tensor  # their numbers
    planned: Tensor  # the prototype that each row was learned under
    won: Tensor  # and the one that it was given
    stands_for: float  # rows of the batch, for each


@dataclass(frozen=True)
class Learned:
    knowledge: Knowledge
    held_out: tuple[HeldOut, ...]
    outliers: int = 0  # rows left unlearned


def partition(owner: int, x: Tensor, run: Run, *, fine: bool = False) -> Tensor:
    """Grow one prototype's leaves on its rows, and return each row's leaf. `fine` asks for no evidence."""
    rank = rank_for(x.shape[1])
    narrow = x.shape[1] <= NARROW
    most = min(24, len(x) // (20 + 2 * rank)) if narrow else min(12, len(x) // (16 * rank))
    if fine:
        most = min(4, len(x) // (5 * rank))
    if most < 2:
        return torch.zeros(len(x), dtype=torch.long, device=x.device)
    z = components(x, NARROW if narrow else NARROW // 2, run)
    sample = z[run.subset(len(z), GROWING_ROWS)]

    def observe(candidates: list[Candidate], loss: float, leaf: Tensor) -> None:
        count = len(leaf.unique())
        run.tick(cycle=Cycle(stage="leaves", prototype=owner, count=count, loss=loss, candidates=candidates))

    with run.part(0, 0):
        smallest = 10 if narrow else 4 * rank
        grown = growth.grow(sample, run, most=most, smallest=smallest, trials=2 * fine, observe=observe)
    return torch.cat([grown.mixture.attend(monomials(block))[0].argmax(1) for block in z.split(GROWING_ROWS)])


def plan_leaves(owner: int, rows: Rows, index: Tensor, run: Run, old: Sequence[Leaf] = ()) -> list[Plan]:
    """Leaves grown afresh for these rows, together with replay of the `old` leaves that they replace."""
    empty = Leaf.empty(owner, rows.x)
    if not old:
        return [Plan(empty, index[at]) for at in positions(partition(owner, rows.x[index], run)).values()]
    mass = sum(leaf.mass for leaf in old)
    generated, source = replay(old, int(np.clip(mass, 200, 4 * GROWING_ROWS)), run)
    # Small leaves are replayed many times over for exact moments, but growth must see only their true number.
    shown = run.subset(len(generated), max(1, round(mass)))
    leaf = partition(owner, torch.cat([rows.x[index], generated[shown]]), run)
    real, parts = leaf[: len(index)], leaf[len(index) :]
    if len(leaf.unique()) == 1 == len(old):
        return [Plan(replace(old[0], owner=owner), index)]
    return [
        Plan(inherit(empty, old, generated[shown], source[shown], parts == k, run), index[real == k])
        for k in leaf.unique().tolist()
    ]


def plan_groups(owners: Sequence[int], groups: Sequence[Tensor], rows: Rows, run: Run) -> list[Plan]:
    plans = []
    for number, (owner, index) in enumerate(zip(owners, groups, strict=True)):
        plans += plan_leaves(owner, rows, index, run)
        run.tick(number / len(groups))
    return plans


def inherit(heir: Leaf, old: Sequence[Leaf], x: Tensor, source: Tensor, taken: Tensor, run: Run) -> Leaf:
    """`heir` with its share of the old leaves' mass and labels: the `taken` part of `x`, their stand-in."""
    total = source.bincount(minlength=len(old))
    share = (
        (source[taken].bincount(minlength=len(old)) / total).where(total > 0, taken.float().mean()).tolist()
    )

    def shared(counts: list[Mapping[str, float]]) -> dict[str, float]:
        return tally(
            [{k: n * part for k, n in count.items()} for count, part in zip(counts, share, strict=True)]
        )

    heir = replace(
        heir, labels=shared([leaf.labels for leaf in old]), inferred=shared([leaf.inferred for leaf in old])
    )
    return heir.absorb(x[taken], run, weight=sum(leaf.mass for leaf in old) / len(x))


def fit_temperature(attention: Attention, squared: Tensor, owner: Tensor, run: Run) -> float:
    """Label matching: gradient descent, through the attention, on held-out rows' cross-entropy."""
    right = attention.owner == owner[:, None]
    # Steps by the gradient's sign that halve bisect the range. torch's optimisers take 1.5 s to import.
    level = step = math.log(HOTTEST) / 2
    for _ in range(9):
        temperature = squared.new_tensor(math.exp(level), requires_grad=True)
        weight = attention.logits(squared, temperature).softmax(1).where(right, 0).sum(1)
        # The constant allows for wrong labels, which would otherwise set the temperature alone.
        (slope,) = torch.autograd.grad(-(weight + 1e-3).log().mean(), temperature)
        step /= 2
        level += step if slope < 0 else -step
    run.tick()
    return math.exp(level)


def carry_out(before: Knowledge, plans: Sequence[Plan], rows: Rows, run: Run) -> Learned:
    """`before` with the planned leaves in place of all its own, calibrated again."""
    leaves = []
    with run.part(0, 0.4, "fitting leaves"):
        for plan in plans:
            leaves.append(plan.leaf(rows, run))
            run.tick(len(leaves) / len(plans))
    after = replace(before, leaves=tuple(leaves))
    with run.part(0.4, 1, "calibrating"):
        chosen, planned, squared, learned = _hold_out(after, plans, rows, run)
        stands_for = learned / max(len(planned), 1)
        # A value that was filled in fits worse than the true one would, and would raise the threshold.
        sound = rows.whole[chosen] | (rows.whole[chosen].sum() < WHOLE)
        distance = squared[sound].amin(1).sqrt().double().cpu().numpy()
        weight = np.full(len(distance), learned / max(len(distance), 1))
        fresh = Calibration(distance, weight, planned[sound].cpu().numpy())
        calibration = Calibration.join([_carried_over(before, after, run), fresh])
        if not len(calibration.distance):
            # Too few rows to hold any out. Their own distances, doubled, are the best guess there is.
            placed = after.attention.place(rows.x[:HELD_OUT])
            guess = 2 * placed.distance.double().cpu().numpy()
            calibration = Calibration(guess, np.full(len(guess), 0.01), placed.prototype.cpu().numpy())
        after = replace(after, calibration=calibration)
        if len(planned) >= 20 and len(after.families) > 1:
            fitted = fit_temperature(after.attention, squared, planned, run)
            share = learned / sum(leaf.mass for leaf in leaves)
            after = replace(after, temperature=before.temperature ** (1 - share) * fitted**share)
    return Learned(after, (HeldOut(chosen, planned, after.attention.winners(squared)[0], stands_for),))


def _hold_out(
    after: Knowledge, plans: Sequence[Plan], rows: Rows, run: Run
) -> tuple[Tensor, Tensor, Tensor, int]:
    """Some rows, their prototypes, their squared distances to leaves fitted without them, and of how many."""
    leaf_of = torch.full((len(rows),), -1, device=run.device)
    for k, (plan, leaf) in enumerate(zip(plans, after.leaves, strict=True)):
        if leaf.mass >= FEWEST:
            # Rows picked for being strange say nothing of how strange an old leaf's usual rows are.
            leaf_of[plan.rows[rows.fair[plan.rows]] if plan.base.mass else plan.rows] = k
    usable = (leaf_of >= 0).nonzero()[:, 0]
    chosen = usable[run.subset(len(usable), len(usable))]
    if after.noise_rule == "shared" and 0 < len(chosen) <= 4 * HELD_OUT:
        # Copies are held out together. A wide leaf of few rows knows a row by heart from its twin.
        twin = distinct(rows.x[chosen], run)[1]
        chosen = chosen[run.subset(len(twin), len(twin))[twin].argsort()]
    chosen = chosen[:HELD_OUT]
    young = [plan.base.mass < ESTABLISHED * len(plan.rows) for plan in plans]
    folds = chosen.split(max(1, -(-len(usable) // FOLDS)) if any(young) else HELD_OUT)
    squared = []
    for fold in folds:
        out = torch.zeros(len(rows), dtype=torch.bool, device=run.device).index_fill_(0, fold, True)
        leaves = [plan.leaf(rows, run, out) if y else plan.base for plan, y in zip(plans, young, strict=True)]
        leaves = [leaf if leaf.mass else whole for leaf, whole in zip(leaves, after.leaves, strict=True)]
        squared.append(after.attention_over(leaves).squared_mahalanobis(rows.x[fold]))
        run.tick(len(squared) / len(folds))
    return chosen, after.attention.owner[leaf_of[chosen]], torch.cat(squared), len(usable)


def _carried_over(before: Knowledge, after: Knowledge, run: Run) -> Calibration:
    """The old held-out distances, as the new leaves would have measured them."""
    old = before.calibration
    if not before.leaves:
        return old
    distance, weight = old.distance.copy(), old.weight.copy()
    for owner, family in before.families.items():
        mine = old.owner == owner
        mass, now = (sum(leaf.mass for leaf in f) for f in (family, after.families.get(owner, family)))
        if after.noise_rule == "shared":
            # Other leaves change the shared noise, and with it every distance. Replay shows by how much.
            x = replay(family, 24, run)[0]
            was, is_now = (
                Attention.over(family, k.attention.noise[:1].expand(len(family), -1)) for k in (before, after)
            )
            distance[mine] *= stretch(was, is_now, x)
        # What was measured on a prototype's early leaves says less once it has learned much more.
        weight[mine] *= mass / now if now > 2 * mass else 1
    return Calibration(distance, weight, old.owner)
