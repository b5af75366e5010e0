"""A batch too large to hold: its sample founds the prototypes, and one pass adds the other rows to them.

The sample's leaves place every block, and their moments add up, so the order of the blocks plays no part.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from itertools import compress
from operator import add

import numpy as np
import torch
from torch import Tensor

from gmat.features import Space
from gmat.inputs.batch import Batch
from gmat.learn import doubt, rare
from gmat.learn.copies import once_each
from gmat.learn.drift import main_label
from gmat.learn.plans import Learned, Plan, fit_and_calibrate, owners_of, plan_groups, with_supports
from gmat.learn.remembering import remember_learned
from gmat.learn.rows import Rows, gather, positions
from gmat.learn.vocabulary import with_words
from gmat.mixture.leaves import Leaf
from gmat.mixture.state import State
from gmat.run import Run

HELD_ROWS = 100_000
HELD_NUMBERS = 2**26


def capacity(space: Space) -> int:
    """The rows whose features learning holds at once."""
    return min(HELD_ROWS, HELD_NUMBERS // space.fixed.width)


def sweep(learned: Learned, rest: Batch, run: Run, *, first: bool) -> Learned:
    """Strays are kept back for a second look. In an update, those that found no cluster then wait."""
    known = learned.state
    scrap = rare.scraps(known) & first  # an update learns no strays, so its small leaves are sound
    leaves, strays = list(known.leaves), list[Rows]()
    with run.part(0, 0.9, "adding the other samples"):
        for block in _blocks(rest, known.space.fixed, run):
            rows = reduce(add, strays, block).encoded(known.space)
            leaf, distance = _placed(known, rows, scrap)
            far = rare.farthest(known, distance)
            leaves = _absorbed(leaves, rows, leaf.index_fill(0, far, -1), run)
            strays = [rows[far].encoded(known.space.fixed)]
    rows = once_each(strays[0], run).encoded(known.space) if len(strays[0]) else strays[0]
    if not len(rows):
        return replace(learned, state=_grown(known, leaves))

    with run.part(0.9, 1, "looking for rare kinds"):
        leaf, distance = _placed(known, rows, scrap)
        clusters = rare.rare_clusters(known, rows, distance, run)
        waiting = doubt.is_gross(known, rows) | (not first)
        taken = torch.zeros_like(scrap)
        for at in clusters:
            taken |= scrap & _reaching(known, rows.x[at], leaf[at])
            leaf[at], waiting[at] = -1, False
        after = _grown(known, _absorbed(leaves, rows, leaf.masked_fill(waiting, -1), run))
        after = _with_clusters(_without(after, taken), rows, clusters, run) if clusters else after
        if waiting.any():
            after = remember_learned(after, rows[waiting], rows.label[waiting], run)
    return replace(learned, state=after, outliers=learned.outliers + round(rows.copies[waiting].sum().item()))


def _blocks(batch: Batch, space: Space, run: Run) -> Iterator[Rows]:
    parts, done = list[Rows](), 0
    for chunk in batch:
        with run.part(done / batch.count, (done := done + len(chunk)) / batch.count):
            parts.append(gather([chunk], len(chunk), space, run))
        if done == batch.count or sum(map(len, parts)) >= capacity(space) // 2:
            yield reduce(add, parts)
            parts = []


def _placed(known: State, rows: Rows, scrap: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's leaf and distance. A labelled row goes to a leaf of its label, and is no stray."""
    placed = rare.place(known, rows.x, scrap)
    leaf, mains = placed.leaf, np.array([main_label(leaf) for leaf in known.leaves])
    for code, at in positions(rows.label).items():
        if code >= 0 and len(own := np.flatnonzero(mains == rows.names[code])):
            among = known.attention_over([known.leaves[k] for k in own])
            leaf[at] = leaf.new_tensor(own)[among.place(rows.x[at]).leaf]
    return leaf, placed.distance.where(rows.label < 0, 0)


def _absorbed(leaves: list[Leaf], rows: Rows, leaf: Tensor, run: Run) -> list[Leaf]:
    at = positions(leaf)
    return [Plan(base, at[k]).leaf(rows, run) if k in at else base for k, base in enumerate(leaves)]


def _grown(known: State, leaves: list[Leaf]) -> State:
    """Remembered rows and held-out distances now stand for as many more samples as their prototype has."""
    after = replace(known, leaves=tuple(leaves))
    gain = {prototype: after.support(prototype) / known.support(prototype) for prototype in known.families}
    weight = known.memory.weight * [gain.get(owner, 1) for owner in known.memory.owner.tolist()]
    return replace(
        after, memory=replace(known.memory, weight=weight), calibration=known.calibration.weighted(gain)
    )


def _reaching(known: State, x: Tensor, leaf: Tensor) -> Tensor:
    """Per leaf, whether it lies among these rows, or has most of them."""
    centre = x.mean(0)
    among = (known.attention.mean - centre).norm(dim=1) < (x - centre).norm(dim=1).max()
    return among.index_fill_(0, leaf.mode().values, True)


def _without(known: State, taken: Tensor) -> State:
    """Without these leaves. Their prototypes go on counting their samples."""
    leaves = tuple(compress(known.leaves, ~taken))
    return with_supports(replace(known, leaves=leaves), {p: known.support(p) for p in known.families})


def _with_clusters(known: State, rows: Rows, clusters: list[Tensor], run: Run) -> State:
    tree, owners = known.tree.add(len(clusters))
    plans, members = plan_groups(owners, clusters, rows, run), torch.cat(clusters)
    old = [Plan(leaf, members[:0]) for leaf in known.leaves]
    after = fit_and_calibrate(replace(known, tree=tree), old + plans, rows, run).state
    after = remember_learned(after, rows[members], owners_of(plans, rows)[members], run)
    return with_words(after, rows[members])
