"""Labels for samples that the model has already learned."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from gmat.inputs import to_label
from gmat.inputs.batch import Batch
from gmat.inputs.spellings import slips
from gmat.learn import forgetting
from gmat.learn.labelled import require_room_for_labels
from gmat.learn.remembering import relabelled
from gmat.learn.rows import TENSORS, Rows
from gmat.learn.spreading.belief import believe
from gmat.learn.spreading.corrections import relocate, with_whole_labels
from gmat.learn.spreading.pool import Index, Pool, read, thinned
from gmat.learn.spreading.refit import reshape
from gmat.learn.spreading.survey import lay_out
from gmat.mixture.state import State
from gmat.records import Doubt
from gmat.run import Run

UNLABELLED = 20_000  # the most unlabelled rows that labels spread over
UNLABELLED_FOR_DOUBTS = 10_000


def teach(
    known: State,
    batch: Batch,
    previous: Mapping[str, str | None],
    irrelevant: Collection[str],
    run: Run,
    kept: Collection[str] = (),
) -> tuple[State, dict[str, Any]]:
    """The new knowledge, and the fields of its report."""
    run.device = torch.device("cpu")
    with run.part(0, 0.3, "reading samples"):
        index = Index.of(batch)
        off = index.among(irrelevant)
        answered = index.labelled | off | index.among(previous)
        weight = thinned(~answered, UNLABELLED, run) + answered
        pool, _ = read(batch, index, weight, known.space, run, previous=previous, irrelevant=off, kept=kept)
        pool = with_whole_labels(known, pool)
    changed = pool.rows.label[(pool.rows.label != pool.previous) & (pool.rows.label >= 0)]
    run.warnings += slips((pool.rows.names[code] for code in changed.tolist()), known.classes)
    with run.part(0.3, 0.95):
        after = _taught(relocate(known, pool, run), pool, run)
    require_room_for_labels(known, after, run)
    with run.part(0.95, 1, "checking for forgetting"):
        # Changed labels are the point, so only the prototypes are checked.
        return after, forgetting.check(_unlabelled(known), _unlabelled(after), run)


def spread(known: State, rows: Rows, run: Run) -> State:
    """Add the labels of rows that `known` has just learned without them."""
    device, run.device = run.device, torch.device("cpu")
    labelled = rows.label.cpu() >= 0
    weight = (thinned(~labelled, UNLABELLED, run) + labelled) * rows.weight.cpu()
    kept = rows[(weight > 0).to(device)]
    pool = Pool(
        rows=replace(kept, **{name: getattr(kept, name).cpu() for name in (*TENSORS, "dither")}),
        weight=weight[weight > 0],
        previous=torch.full((len(kept),), -1),
        irrelevant=torch.zeros(len(kept), dtype=torch.bool),
        kept=torch.zeros(len(kept), dtype=torch.bool),
    )
    after = _taught(known.moved("cpu"), pool, run)
    run.device = device
    return after.moved(device)


def label_prototypes(known: State, labels: Mapping[int, str | None], run: Run) -> State:
    """Each in turn. A retired id stands for the prototypes that it was split into, and for no others."""
    run.warnings += slips(filter(None, map(to_label, labels.values())), known.classes)
    for prototype, label in labels.items():
        if prototype not in known.tree.parents:
            run.warnings.append(
                f"Prototype {prototype} is not in this version, so its label was passed over."
            )
        for heir in known.tree.current(prototype) if prototype in known.tree.parents else ():
            if prototype in (heir, *known.tree.ancestors(heir)):
                known = label_prototype(known, heir, label)
            else:
                run.warnings.append(
                    f"Prototype {prototype} has been merged into {heir}, so its label was passed over there."
                )
    return known


def label_prototype(known: State, prototype: int, label: str | None) -> State:
    """As if all its samples had been given this label, in place of any they had."""
    label = to_label(label)
    leaves = (
        replace(leaf, labels={} if label is None else {label: leaf.mass}, inferred={})
        if leaf.owner == prototype
        else leaf
        for leaf in known.leaves
    )
    memory = known.memory
    relabel = memory.owned_by(prototype, known.tree) & memory.label.astype(bool)
    return replace(
        known,
        leaves=tuple(leaves),
        memory=replace(memory, label=np.where(relabel, np.array(label, object), memory.label)),
        relabelled=tuple(sorted({*known.relabelled, prototype})),
    )


def doubts(known: State, batch: Batch, run: Run, kept: Collection[str] = ()) -> list[Doubt]:
    """The labels that the others contradict, the most doubtful first."""
    index = Index.of(batch)
    labelled = index.labelled
    if not labelled.any():
        return []
    weight = thinned(~labelled, UNLABELLED_FOR_DOUBTS, run) + labelled
    pool, ids = read(
        batch, index, weight, known.space, run, previous={}, irrelevant=torch.zeros_like(labelled), kept=kept
    )
    pool = with_whole_labels(known, pool)
    if (pool.rows.label < 0).all():
        return []
    belief = believe(lay_out(known, pool, run, replay=False), run)
    names, order = belief.survey.remainder.names, belief.doubt.argsort(descending=True, stable=True)
    return [
        Doubt(
            sample_id=ids[row],
            label=names[int(pool.rows.label[row])],
            suggested=names[int(belief.suggested[row])],
            confidence=belief.doubt[row].item(),
        )
        for row in order[belief.doubt[order] > 0.5].tolist()
    ]


def _taught(known: State, pool: Pool, run: Run) -> State:
    if not len(pool.rows):
        return known
    with run.part(0, 0.35):
        surveyed = lay_out(known, pool, run, replay=True)
    with run.part(0.35, 0.45, "spreading the labels"):
        belief = believe(surveyed, run)
    with run.part(0.45, 1):
        return relabelled(reshape(belief, run), pool.rows[pool.rows.label != pool.previous], run)


def _unlabelled(known: State) -> State:
    return replace(known, leaves=tuple(replace(leaf, labels={}, inferred={}) for leaf in known.leaves))
