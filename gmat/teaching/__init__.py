"""Labels for samples that the model has already learned."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import torch

from gmat import retention
from gmat.batch import Batch
from gmat.inputs import to_label
from gmat.knowledge import Knowledge
from gmat.records import Doubt
from gmat.rows import Rows
from gmat.run import Run
from gmat.teaching.belief import believe
from gmat.teaching.pool import Index, Pool, read, thinned
from gmat.teaching.refit import reshape
from gmat.teaching.survey import lay_out

UNLABELLED = 20_000  # the most unlabelled rows that labels spread over
UNLABELLED_FOR_DOUBTS = 10_000


def teach(
    known: Knowledge, batch: Batch, previous: Mapping[str, str | None], irrelevant: Collection[str], run: Run
) -> tuple[Knowledge, dict[str, Any]]:
    """The new knowledge, and the fields of its report."""
    run.device = torch.device("cpu")
    with run.part(0, 0.3, "reading samples"):
        index = Index.of(batch)
        off = index.among(irrelevant)
        answered = index.labelled | off | index.among(previous)
        weight = thinned(~answered, UNLABELLED, run) + answered
        pool, _ = read(batch, index, weight, known.space, run, previous=previous, irrelevant=off)
    with run.part(0.3, 0.95):
        after = _taught(known, pool, run)
    with run.part(0.95, 1, "checking for forgetting"):
        # Changed labels are the point, so only the prototypes are checked.
        kept = retention.retention(_unlabelled(known), _unlabelled(after), [], run)
    return after, retention.facts(known, kept, run)


def spread(known: Knowledge, rows: Rows, run: Run) -> Knowledge:
    """Add the labels of rows that `known` has just learned without them."""
    device, run.device = run.device, torch.device("cpu")
    labelled = rows.label.cpu() >= 0
    weight = thinned(~labelled, UNLABELLED, run) + labelled
    kept = rows[(weight > 0).to(device)]
    pool = Pool(
        rows=replace(kept, **{name: getattr(kept, name).cpu() for name in ("x", "label", "fair", "dither")}),
        weight=weight[weight > 0],
        previous=torch.full((len(kept),), -1),
        irrelevant=torch.zeros(len(kept), dtype=torch.bool),
    )
    after = _taught(known.moved("cpu"), pool, run)
    run.device = device
    return after.moved(device)


def label_prototype(known: Knowledge, prototype: int, label: str | None) -> Knowledge:
    """As if all its samples had been given this label, in place of any they had."""
    label = to_label(label)
    leaves = (
        replace(leaf, labels={} if label is None else {label: leaf.mass}, inferred={})
        if leaf.owner == prototype
        else leaf
        for leaf in known.leaves
    )
    return replace(known, leaves=tuple(leaves))


def doubts(known: Knowledge, batch: Batch, run: Run) -> list[Doubt]:
    """The labels that the others contradict, the most doubtful first."""
    index = Index.of(batch)
    labelled = index.labelled
    if not labelled.any():
        return []
    weight = thinned(~labelled, UNLABELLED_FOR_DOUBTS, run) + labelled
    pool, ids = read(
        batch, index, weight, known.space, run, previous={}, irrelevant=torch.zeros_like(labelled)
    )
    belief = believe(lay_out(known, pool, run, replay=False), run)
    names, order = belief.survey.memory.names, belief.doubt.argsort(descending=True, stable=True)
    return [
        Doubt(
            sample_id=ids[row],
            label=names[int(pool.rows.label[row])],
            suggested=names[int(belief.suggested[row])],
            confidence=belief.doubt[row].item(),
        )
        for row in order[belief.doubt[order] > 0.5].tolist()
    ]


def _taught(known: Knowledge, pool: Pool, run: Run) -> Knowledge:
    if not len(pool.rows):
        return known
    with run.part(0, 0.35):
        surveyed = lay_out(known, pool, run, replay=True)
    with run.part(0.35, 0.45, "spreading the labels"):
        belief = believe(surveyed, run)
    with run.part(0.45, 1):
        return reshape(belief, run)


def _unlabelled(known: Knowledge) -> Knowledge:
    return replace(known, leaves=tuple(replace(leaf, labels={}, inferred={}) for leaf in known.leaves))
