"""Splitting and merging: the only ways, besides training anew, in which a prototype's id is retired."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.cluster.hierarchy import cut_tree, linkage
from torch import Tensor

from gmat.encoders.principal import components
from gmat.learn import growth
from gmat.learn.discovery import MOST_ROWS, discover
from gmat.learn.drift import main_label
from gmat.learn.plans import inherit, plan_leaves
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.learn.vocabulary import shared_out
from gmat.mixture.attention import stretch
from gmat.mixture.leaves import NARROW, Leaf, replay, tally
from gmat.mixture.memory import STRAY
from gmat.mixture.state import State
from gmat.records import Candidate, Cycle
from gmat.run import Run

REPLAYED = 3000


@dataclass(frozen=True)
class Split:
    rows: Rows  # what stands for the prototype
    real: bool
    groups: Tensor
    strength: float  # the share of the variance that lies between the groups
    reason: str

    @property
    def count(self) -> int:
        return len(self.groups.unique())


def _propose(known: State, prototype: int, stored: Rows, insist: bool, run: Run) -> Split:
    family = known.families[prototype]
    real = bool(stored.weight.sum() >= 0.8 * known.support(prototype))
    if real:  # every leaf must still have its rows, or the children would forget the part that was erased
        held = known.attention_over(family).place(stored.x).leaf.bincount(stored.weight, len(family))
        real = all(count >= leaf.mass / 2 for count, leaf in zip(held, family, strict=True))
    rows = stored[run.subset(len(stored), MOST_ROWS)]
    if not real:
        # The stored rows may be any part of what was learned, so replay stands in for the whole.
        rows = stored.unlabelled(replay(family, REPLAYED, run)[0])
    # Generated rows have no neighbours worth keeping: they would only give each leaf an island.
    groups = discover(known.space, rows, run, plain=not real)
    reason = "a valley parts it" if groups.any() else "no valley parts it"
    if insist and not groups.any() and len(rows) >= 2 * SMALLEST:
        halves = growth.grow(components(rows.x, NARROW // 2, run), run, most=2, smallest=SMALLEST, trials=0)
        groups = halves.weights.argmax(1).unique(return_inverse=True)[1]
        reason += (
            ", but two Gaussians fit it better than one" if groups.any() else ", and one Gaussian fits it"
        )
    within = sum((rows.x[at] - rows.x[at].mean(0)).square().sum() for at in positions(groups).values())
    total = (rows.x - rows.x.mean(0)).square().sum().clamp_min(1e-12)
    strength = float(1 - within / total) if groups.any() else 0.0
    return Split(rows, real, groups, strength, reason if real else f"{reason} (judged on replay)")


def _coarsened(split: Split, count: int) -> Split:
    if split.count <= count:
        return split
    means = torch.stack([split.rows.x[at].mean(0) for at in positions(split.groups).values()])
    joined = cut_tree(linkage(means.cpu().numpy(), "ward"), count)[:, 0]
    return replace(split, groups=torch.tensor(joined, device=split.groups.device)[split.groups])


def _children(known: State, prototype: int, ids: list[int], split: Split, run: Run) -> list[Leaf]:
    """The children's leaves. They share out the parent's mass and labels, and each label keeps its own."""
    family, rows = known.families[prototype], split.rows
    source = known.attention_over(family).place(rows.x).leaf
    mains = [main_label(leaf) for leaf in family]
    kind = source.new_tensor([mains.index(main) for main in mains])[source]
    leaves = []
    for child, index in zip(ids, positions(split.groups).values(), strict=True):
        for at in positions(kind[index]).values():
            for plan in plan_leaves(child, rows, index[at], run):
                taken = torch.zeros_like(rows.fair).index_fill_(0, plan.rows, True)
                leaves.append(inherit(plan.base, family, rows.x, source, taken, run))
    return leaves


def split(known: State, stored: Mapping[int, Rows], room: int, run: Run, *, insist: bool) -> State:
    """Split those that hold several clusters, the strongest first. `insist` needs less evidence."""
    splits = {}
    for number, (prototype, rows) in enumerate(stored.items()):
        with run.part(0.8 * number / len(stored), 0.8 * (number + 1) / len(stored)):
            splits[prototype] = _propose(known, prototype, rows, insist, run)
    after, candidates = known, []
    for prototype, split in sorted(splits.items(), key=lambda item: -item[1].strength):
        accepted = split.count > 1 and room > 0 and split.strength >= run.settings.split_threshold
        reason = split.reason + (
            "; past a limit or below the threshold" if split.count > 1 and not accepted else ""
        )
        candidates.append(
            Candidate(
                action="split", of=[prototype], strength=split.strength, accepted=accepted, reason=reason
            )
        )
        if accepted:
            split = _coarsened(split, room + 1)
            room -= split.count - 1
            tree, ids = after.tree.split(prototype, split.count)
            with run.part(0.8, 0.8, "growing leaves"):
                children = _children(after, prototype, ids, split, run)
                after = with_children(replace(after, tree=tree), prototype, children, run)
    if any(not split.real for split in splits.values()):
        run.warnings.append("Generated replay stood in for samples that are no longer stored.")
    loss = 1 - float(np.mean([split.strength for split in splits.values()]))
    run.tick(1, Cycle(stage="prototypes", count=len(after.families), loss=loss, candidates=candidates))
    return after


def with_children(known: State, prototype: int, children: Sequence[Leaf], run: Run) -> State:
    """The children take over the prototype's place, its held-out distances and its words."""
    ids = list(dict.fromkeys(leaf.owner for leaf in children))
    others = [leaf for leaf in known.leaves if leaf.owner != prototype]
    after = replace(known, leaves=(*others, *children))
    old = known.calibration
    mine = old.owner == prototype
    owner, distance = old.owner.copy(), old.distance.copy()
    shares = np.array([after.support(child) for child in ids])
    owner[mine] = np.array(ids)[
        shares.cumsum().searchsorted(np.linspace(0, shares.sum() * 0.999, mine.sum()))
    ]
    if after.noise_rule == "shared":
        distance *= stretch(known.attention, after.attention, replay(others or children, 500, run)[0])
    words = dict(known.words)
    if words:
        words |= shared_out(after, words.pop(prototype, {}), ids)
    return replace(after, calibration=replace(old, owner=owner, distance=distance), words=words)


def merge(known: State, prototypes: Sequence[int]) -> State:
    """One prototype over all their leaves, which don't change: it needs neither data nor replay."""
    tree, merged = known.tree.merge(prototypes)
    leaves = tuple(replace(leaf, owner=merged) if leaf.owner in prototypes else leaf for leaf in known.leaves)
    owner = np.where(np.isin(known.calibration.owner, prototypes), merged, known.calibration.owner)
    words: dict[int, Mapping[str, int]] = {
        p: counts for p, counts in known.words.items() if p not in prototypes
    }
    if known.words:
        words[merged] = {w: int(n) for w, n in tally([known.words.get(p, {}) for p in prototypes]).items()}
    joined = known.memory.owned_by(merged, tree)
    memory = replace(
        known.memory,
        owner=np.where(joined, merged, known.memory.owner),
        merged=known.memory.merged | (joined & (known.memory.status != STRAY)),
    )
    return replace(
        known,
        memory=memory,
        tree=tree,
        leaves=leaves,
        words=words,
        calibration=replace(known.calibration, owner=owner),
    )
