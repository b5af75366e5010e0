"""A review: the remembered rows and a batch are clustered as one fit would, and the prototypes follow."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gmat.learn import doubt
from gmat.learn.budding import Budding
from gmat.learn.copies import sets_of_copies
from gmat.learn.discovery import discover
from gmat.learn.plans import Learned, with_supports
from gmat.learn.refitting import Change, refit
from gmat.learn.remembering import as_rows, entries, within_limit
from gmat.learn.rows import Rows, places
from gmat.learn.separation import SMALLEST
from gmat.learn.vocabulary import with_moved_words
from gmat.mixture.memory import DOUBTFUL, SETTLED, STRAY, Memory
from gmat.mixture.state import State
from gmat.records import Array, Cycle
from gmat.run import Run

GROWTH = 0.15  # of the memory is new when a review is due, so that reviews cost the same per row at any age
SMALL = 2000  # rows. A smaller memory is reviewed sooner, in proportion, since that costs little
BY_CHANCE = 1e-4  # that familiar rows call a review by gathering at a prototype


def is_due(known: State, owner: Tensor, status: Tensor) -> bool:
    """Whether enough rows are new, with these, or more of them wait at one prototype than chance explains."""
    memory = known.memory
    fresh = np.concatenate([memory.fresh, np.ones(len(owner), bool)])
    if fresh.sum() >= GROWTH * len(memory) * min(1, len(memory) / SMALL):
        return True
    owners = np.concatenate([memory.owner, owner.cpu().numpy()]) + 1
    statuses = np.concatenate([memory.status, status.cpu().numpy()])

    def per_prototype(rows: Array) -> Array:
        return np.bincount(owners, rows)

    waiting, come = per_prototype(statuses != SETTLED), per_prototype(fresh & (statuses != SETTLED))
    unlikely = doubt.are_too_many(come, per_prototype(fresh).astype(int), chance=BY_CHANCE)
    return bool((unlikely & (waiting >= SMALLEST) & (come >= waiting / 3)).any())


def review(known: State, batch: Rows, run: Run) -> Learned:
    """Cluster, bud, settle the rows in doubt, and refit. Every remembered row must be at hand."""
    old, placed = _with_current_owners(known, run), known.attention.place(batch.x)
    remembered = old.supports
    unremembered = {p: max(known.support(p) - remembered.get(p, 0), 0) for p in known.families}
    # A handful of rows stand for nothing but themselves, whatever their weights.
    witnesses = replace(old, weight=old.copies).supports
    covered = {
        p: 1 - rest / known.support(p) if witnesses.get(p, 0) >= min(SMALLEST, known.support(p) / 2) else 0
        for p, rest in unremembered.items()
    }
    # The batch comes in as strays, which no prototype has counted.
    strays = torch.full_like(placed.leaf, STRAY)
    arrivals = entries(known, batch, placed.prototype, strays, placed.distance, fresh=True)
    before, rows, place = _once_each(known, old + arrivals, run)
    number = arrivals.arrived[0]

    with run.part(0, 0.7):
        cluster = _clusters(known, rows, run)
    with run.part(0.7, 0.75, "looking for new kinds"):
        found = Budding(known, before, rows, cluster, covered, run).regroup()
    joined = np.where(found.owner == before.owner, before.joined, number)
    after = replace(
        before, owner=found.owner, leaning=found.leaning, sightings=found.sightings, joined=joined
    )
    status, company = _statuses(known, after, rows, run)
    after = replace(after, status=np.where(cluster < 0, STRAY, status).astype(np.int8))

    change = Change(before, after, rows, covered, arrived=before.arrived == number, company=company)
    with run.part(0.75, 1):
        learned = refit(replace(known, tree=found.tree), change, run)
    supports = after.supports
    state = with_supports(
        learned.state,
        {p: max(unremembered.get(p, 0) + supports.get(p, 0), 1) for p in learned.state.families},
    )
    state = with_moved_words(state, before[~change.arrived], after[~change.arrived])
    memory = within_limit(replace(after, fresh=np.zeros(len(after), bool)), run)

    loss = placed.distance.square().mean().item() / 2
    run.tick(1, Cycle(stage="new_kinds", count=len(state.families), loss=loss, candidates=found.candidates))
    far = (after.status == STRAY) & (after.fair | (after.distance > known.calibration.outlying))
    outliers = round(arrivals.copies[far[place[len(old) :]]].sum())
    return Learned(
        replace(state, memory=memory, merges=tuple(found.merges)), learned.held_out, outliers, found.kept
    )


def _clusters(known: State, rows: Rows, run: Run) -> Array:
    """Each row's cluster, or -1 for a gross outlier."""
    sound, cluster = ~doubt.gross_outliers(known, rows.unlabelled(rows.x)), torch.full_like(rows.label, -1)
    if sound.any():
        cluster[sound] = discover(known.space, rows[sound], run)
    return cluster.cpu().numpy()


def _with_current_owners(known: State, run: Run) -> Memory:
    """The leaves say where a stray belongs now, and a row whose prototype was split or merged."""
    memory = known.memory
    lost = np.flatnonzero(~np.isin(memory.owner, list(known.families)) | (memory.status == STRAY))
    if not len(lost):
        return memory
    owner, distance = memory.owner.copy(), memory.distance.copy()
    placed = known.attention.place(as_rows(known, memory[lost], run).x)
    owner[lost], distance[lost] = placed.prototype.cpu().numpy(), placed.distance.cpu().numpy()
    return replace(memory, owner=owner, distance=distance)


def _once_each(known: State, memory: Memory, run: Run) -> tuple[Memory, Rows, Array]:
    """The oldest of each set of copies stands for them all. Also, each row's place among those."""
    rows = as_rows(known, memory, run)
    first, group = (t.cpu().numpy() for t in sets_of_copies(rows, run))
    kept, group = np.unique(first[group], return_inverse=True)
    if len(kept) < len(memory):
        copies, weight, fair = (
            np.bincount(group, column) for column in (memory.copies, memory.weight, memory.fair)
        )
        memory = replace(memory[kept], copies=copies, weight=weight, fair=fair > 0)
        rows = as_rows(known, memory, run)
    return memory, rows, group


def _statuses(known: State, memory: Memory, rows: Rows, run: Run) -> tuple[Array, Array]:
    """A bud learns its rows. Elsewhere, those that are still in doubt wait on."""
    status, unseen = memory.status.copy(), memory.status == STRAY
    status[unseen] = doubt.on_arrival(known, torch.from_numpy(memory.distance[unseen]), run).numpy()
    for prototype, at in places(memory.owner).items():
        if prototype not in known.families:
            status[at] = np.where(unseen[at] & doubt.far_from_the_rest(rows.x[at]), STRAY, SETTLED)
    status[(status == DOUBTFUL) & memory.label.astype(bool)] = SETTLED
    status, company = doubt.reconsidered(known, memory, status, rows.x, run)
    # Rows picked for being strange would widen a prototype. They only ever found a new one.
    status[unseen & ~memory.fair & np.isin(memory.owner, list(known.families))] = STRAY
    return status, company
