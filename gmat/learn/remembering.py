"""How rows enter the memory, make room in it, and come back out of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.errors import InputError
from gmat.inputs import conform
from gmat.inputs.samples import objects
from gmat.learn.rows import Rows, gather
from gmat.mixture.leaves import precision
from gmat.mixture.memory import CONTENT, NOWHERE, SETTLED, STRAY, Memory, one_by_one
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

SAME_ROW = 1e-3  # per feature: the distance at which a row is one that is remembered


def entries(
    known: State, rows: Rows, owner: Tensor, status: Tensor, distance: Tensor, *, fresh: bool
) -> Memory:
    """The rows as the memory's latest batch."""
    count, batch = len(rows), known.memory.arrived.max(initial=0) + 1
    names = objects([*rows.names, None])
    return Memory(
        owner=owner.cpu().numpy(),
        status=status.cpu().numpy().astype(np.int8),
        copies=rows.copies.cpu().numpy(),
        weight=rows.weight.cpu().numpy(),
        serial=known.memory.serial.max(initial=-1) + 1 + np.arange(count),
        arrived=np.full(count, batch),
        joined=np.full(count, batch),
        distance=distance.float().cpu().numpy(),
        fair=rows.fair.cpu().numpy(),
        fresh=np.full(count, fresh),
        merged=np.zeros(count, bool),
        leaning=np.full(count, NOWHERE),
        sightings=np.zeros(count, np.int8),
        id=rows.id,
        features=one_by_one(rows.fixed.cpu().numpy()),
        whole=rows.whole.cpu().numpy(),
        # Hidden labels are remembered by `relabelled`, once they have been spread.
        label=np.full(count, None) if rows.hidden else names[rows.label.cpu().numpy()],
        text=rows.text,
    )


def remember(
    known: State, rows: Rows, owner: Tensor, status: Tensor, distance: Tensor | None, run: Run
) -> State:
    """With as many of these rows as there is room for. Without a distance they need no review."""
    strata = (3 * owner + status).cpu().numpy()
    kept, weight = _thinned(strata, rows.weight.cpu().numpy(), run.settings.memory_rows, run)
    index = torch.from_numpy(kept).to(owner.device)
    rows = replace(rows[index], weight=torch.from_numpy(weight).to(rows.weight))
    measured = torch.zeros_like(rows.weight) if distance is None else distance[index]
    later = entries(known, rows, owner[index], status[index], measured, fresh=distance is not None)
    return replace(known, memory=within_limit(known.memory + later, run))


def remember_learned(known: State, rows: Rows, owner: Tensor, run: Run) -> State:
    """The same for rows that need no review. One that no prototype has learned (-1) waits as a stray."""
    status = torch.where(owner < 0, STRAY, SETTLED)
    return remember(known, rows, owner, status, None, run)


def within_limit(memory: Memory, run: Run) -> Memory:
    """At most `memory_rows`. The rows that no review has seen go last."""
    limit = run.settings.memory_rows
    if len(memory) <= limit:
        return memory
    vouched = memory.merged | memory.label.astype(bool)
    strata = 4 * memory.owner + 2 * (memory.status != SETTLED) + vouched
    spared = memory.fresh & (memory.fresh.sum() <= limit / 2)
    others = np.flatnonzero(~spared)
    kept, weight = _thinned(strata[others], memory.weight[others], limit - spared.sum(), run)
    weights = memory.weight.copy()
    weights[others[kept]], spared[others[kept]] = weight, True
    return replace(memory, weight=weights)[spared]


def _thinned(strata: Array, weight: Array, limit: int, run: Run) -> tuple[Array, Array]:
    """At most `limit` rows, in order, and their weights. The largest strata give up rows at random.

    So a rare prototype keeps all its rows, and a common one a sample that leans to the recent.
    """
    _, group, counts = np.unique(strata, return_inverse=True, return_counts=True)
    shuffled = run.subset(len(group), len(group)).cpu().numpy()
    order = shuffled[group[shuffled].argsort(kind="stable")]
    rank = np.empty(len(group), int)
    rank[order] = np.arange(len(group)) - (counts.cumsum() - counts)[group[order]]
    kept = np.sort(shuffled[rank[shuffled].argsort(kind="stable")[:limit]])
    whole, part = (np.bincount(group[at], weight[at], len(counts)) for at in (slice(None), kept))
    return kept, weight[kept] * whole[group[kept]] / part[group[kept]]


def recalled(known: State, run: Run) -> State:
    """With every remembered row at hand. One that is only pointed at and can't be fetched is forgotten."""
    memory = known.memory
    missing = np.flatnonzero(~memory.at_hand)
    if not len(missing):
        return known
    if run.recall is None:
        raise InputError(
            "The model's file only points at its remembered samples. Set `recall`, or call `forget`."
        )
    places: dict[str, list[int]] = {}
    for row in missing.tolist():
        places.setdefault(memory.id[row], []).append(row)
    chunks = [conform(chunk, known.space.spec) for chunk in run.recall(list(places))]
    if count := sum(map(len, chunks)):
        with run.part(0, 0, "recalling samples"):
            rows = gather(chunks, count, known.space.fixed, run)
        found = entries(known, rows, rows.label, rows.label, rows.weight, fresh=False)
        pairs = np.array([(row, k) for k, name in enumerate(rows.id) for row in places.get(name, ())], int)
        target, source = pairs.reshape(-1, 2).T
        columns = {name: getattr(memory, name).copy() for name in CONTENT}
        for name, column in columns.items():
            column[target] = getattr(found, name)[source]
        memory = replace(memory, **columns)
    if lost := int((~memory.at_hand).sum()):
        run.warnings.append(f"{lost} remembered samples could not be recalled, and were forgotten.")
    return replace(known, memory=memory[memory.at_hand])


def as_rows(known: State, memory: Memory, run: Run) -> Rows:
    """Remembered rows, all at hand. Their labels have been learned, so they are hidden."""
    space = known.space.fixed
    x = torch.from_numpy(memory.stacked(space.width)).to(run.device, precision(space))
    names = {name: code for code, name in enumerate(sorted(set(memory.label) - {None}))}
    columns: dict[str, Any] = {
        n: torch.tensor(getattr(memory, n), device=x.device) for n in ("fair", "whole", "copies", "weight")
    }
    return Rows(
        x=x,
        label=torch.tensor([names.get(name, -1) for name in memory.label], device=x.device).long(),
        names=tuple(names),
        dither=torch.tensor(known.dither).to(x),
        hidden=True,
        id=memory.id,
        text=memory.text,
        **columns,
    ).encoded(known.space)


def relabelled(known: State, rows: Rows, run: Run, owner: Tensor | None = None) -> State:
    """The remembered ones among these rows take their labels, and these owners if there are any."""
    memory, at_hand = known.memory, np.flatnonzero(known.memory.at_hand)
    named = {name: k for k, name in enumerate(rows.id) if name is not None}
    which = np.array([named.get(name, -1) for name in memory.id], int)  # per remembered row, or -1
    if len(at_hand) and len(rows):
        x = as_rows(known, memory[at_hand], run).x.to(rows.x)
        with run.part(1, 1):
            twin = nearest(rows.x, x, 1, run)[1][:, 0]
        same = ((rows.x - x[twin]).square().mean(1) < SAME_ROW**2).nonzero()[:, 0]
        which[at_hand[twin[same].cpu().numpy()]] = same.cpu().numpy()
    found, labels, owners = which >= 0, memory.label.copy(), memory.owner.copy()
    labels[found] = objects([*rows.names, None])[rows.label.cpu().numpy()[which[found]]]
    if owner is not None:
        owners[found] = owner.cpu().numpy()[which[found]]
    return replace(known, memory=replace(memory, label=labels, owner=owners))
