"""From "these rows belong to that prototype" to calibrated leaves.

Learning first plans each leaf, as an old one plus some new rows. The leaves are then fitted several
times with rows held out, for calibration, and once with all of them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor

from gmat.encoders.principal import components
from gmat.learn import growth
from gmat.learn.calibrating import HeldOut, calibrate
from gmat.learn.copies import twins
from gmat.learn.patches import patches
from gmat.learn.rows import Rows, positions
from gmat.mixture.gaussians import sufficient_statistics
from gmat.mixture.leaves import NARROW, Leaf, rank_for, replay, tally
from gmat.mixture.state import State
from gmat.records import Candidate, Cycle
from gmat.run import Run

GROWING_ROWS = 8000  # the most that one prototype's leaves are grown on
HELD_OUT = 4000
PAST_THRESHOLD = 16  # rows. A strict rate holds out more, up to four times as many, to have these
FOLDS = 10
FEWEST = 5  # rows in a leaf, for one of them to be held out
ESTABLISHED = 4  # a leaf with this many times more old samples than new ones is judged as it was


@dataclass(frozen=True)
class Plan:
    base: Leaf
    rows: Tensor  # row numbers

    def leaf(self, rows: Rows, run: Run, without: Tensor | None = None) -> Leaf:
        index = self.rows if without is None else self.rows[~without[self.rows]]
        if not len(index):
            return self.base
        weight = rows.weight[index].mean().item()
        return self.base.absorb(rows.x[index], run, weight=weight, labels=rows.counts(index))


@dataclass(frozen=True)
class Learned:
    state: State
    held_out: tuple[HeldOut, ...]
    outliers: int = 0  # rows left unlearned
    kept: Mapping[int, float] = field(default_factory=dict)  # of its rows, by a prototype that remembers them


def smallest_leaf(width: int) -> int:
    """The fewest rows that growth gives a leaf."""
    return 10 if width <= NARROW else 4 * rank_for(width)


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
        smallest = smallest_leaf(x.shape[1])
        grown = growth.grow(sample, run, most=most, smallest=smallest, trials=2 * fine, observe=observe)
    blocks = map(sufficient_statistics, z.split(GROWING_ROWS))
    return torch.cat([grown.mixture.e_step(block)[0].argmax(1) for block in blocks])


def plan_leaves(owner: int, rows: Rows, index: Tensor, run: Run, old: Sequence[Leaf] = ()) -> list[Plan]:
    """Leaves grown afresh for these rows, together with replay of the `old` leaves that they replace."""
    empty = Leaf.empty(owner, rows.x)
    # Codes bend on a finer scale than leaves are scored at. Leaves that followed those bends would overlap.
    x = rows.x[index] if rows.source is None else rows.unlabelled(rows.x[index]).dithered(run)
    if not old:
        leaves = positions(partition(owner, x, run)).values()
        return [Plan(empty, patch) for at in leaves for patch in patches(rows, index[at], run)]
    mass = sum(leaf.mass for leaf in old)
    generated, source = replay(old, int(np.clip(mass, 200, 4 * GROWING_ROWS)), run)
    # Small leaves are replayed many times over for exact moments, but growth must see only their true number.
    shown = run.subset(len(generated), max(1, round(mass)))
    leaf = partition(owner, torch.cat([x, generated[shown]]), run)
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


def fit_and_calibrate(before: State, plans: Sequence[Plan], rows: Rows, run: Run) -> Learned:
    """`before` with the planned leaves in place of all its own, calibrated again."""
    leaves = []
    with run.part(0, 0.4, "fitting leaves"):
        for plan in plans:
            leaves.append(plan.leaf(rows, run))
            run.tick(len(leaves) / len(plans))
    after = replace(before, leaves=tuple(leaves))
    with run.part(0.4, 1, "calibrating"):
        held = _hold_out(after, plans, rows, run)
        return Learned(calibrate(before, after, rows, held, run), (held,))


def owners_of(plans: Sequence[Plan], rows: Rows) -> Tensor:
    """The prototype that learns each row, or -1."""
    owner = torch.full_like(rows.label, -1)
    for plan in plans:
        owner[plan.rows] = plan.base.owner
    return owner


def with_supports(known: State, supports: Mapping[int, float]) -> State:
    """These prototypes count so many samples. Their leaves keep their shapes and their proportions."""
    factor = {
        prototype: supports[prototype] / known.support(prototype)
        for prototype in known.families.keys() & supports
    }
    return replace(
        known,
        leaves=tuple(replace(leaf, mass=leaf.mass * factor.get(leaf.owner, 1)) for leaf in known.leaves),
    )


def stretches(owner: Tensor, count: int) -> Tensor:
    """For rows in the order of time, each one's fold: a prototype's rows are cut into `count` stretches."""
    fold = torch.empty_like(owner)
    for at in positions(owner).values():
        fold[at] = torch.arange(len(at), device=owner.device) * count // len(at)
    return fold


def _hold_out(after: State, plans: Sequence[Plan], rows: Rows, run: Run) -> HeldOut:
    """Cross-validation: each fold's distances are to leaves fitted without it."""
    leaf_of = torch.full((len(rows),), -1, device=run.device)
    for k, (plan, leaf) in enumerate(zip(plans, after.leaves, strict=True)):
        if leaf.mass >= FEWEST:
            # Rows picked for being strange say nothing of how strange an old leaf's usual rows are.
            leaf_of[plan.rows[rows.fair[plan.rows]] if plan.base.mass else plan.rows] = k
    usable = (leaf_of >= 0).nonzero()[:, 0]
    chosen = usable[run.subset(len(usable), len(usable))]
    if after.noise_rule == "shared" and 0 < len(chosen) <= 4 * HELD_OUT:
        # Copies are held out together. A wide leaf of few rows knows a row by heart from its twin.
        twin = twins(rows.x[chosen], run)
        chosen = chosen[run.subset(len(twin), len(twin))[twin].argsort()]
    chosen = chosen[: int(np.clip(PAST_THRESHOLD / run.settings.false_alarm_rate, HELD_OUT, 4 * HELD_OUT))]
    young = [plan.base.mass < ESTABLISHED * rows.weight[plan.rows].sum().item() for plan in plans]
    folds = chosen.split(max(1, -(-len(usable) // FOLDS)) if any(young) else HELD_OUT)
    withheld = folds
    if after.space.spec.series and len(chosen):  # a row's neighbours in time give it away, so they go too
        stretch = torch.full_like(leaf_of, -1)
        stretch[usable] = stretches(after.attention.owner[leaf_of[usable]], FOLDS)
        numbers = stretch[chosen].unique()
        folds = tuple(chosen[stretch[chosen] == number] for number in numbers)
        withheld, chosen = tuple((stretch == number).nonzero()[:, 0] for number in numbers), torch.cat(folds)
    squared = []
    for fold, left_out in zip(folds, withheld, strict=True):
        out = torch.zeros(len(rows), dtype=torch.bool, device=run.device).index_fill_(0, left_out, True)
        leaves = [plan.leaf(rows, run, out) if y else plan.base for plan, y in zip(plans, young, strict=True)]
        leaves = [leaf if leaf.mass else whole for leaf, whole in zip(leaves, after.leaves, strict=True)]
        squared.append(after.attention_over(leaves).squared_mahalanobis(rows.x[fold]))
        run.tick(len(squared) / len(folds))
    planned, joined = after.attention.owner[leaf_of[chosen]], torch.cat(squared)
    return HeldOut(chosen, joined, planned, won=after.attention.winners(joined)[0], samples=len(usable))
