"""The default recipe's way through one batch."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.discovery import SMALLEST
from gmat.knowledge import Knowledge
from gmat.labelled import learn_labelled
from gmat.leaves import moments
from gmat.plans import Learned
from gmat.rows import Rows, positions
from gmat.run import Run
from gmat.spaces import LARGEST
from gmat.teaching import spread
from gmat.unlabelled import learn_first_kinds, learn_more_kinds

WILD = 20  # times as far from the centre as all but a few rows
PLENTY = 0.25  # of the rows labelled


def learn(known: Knowledge, rows: Rows, run: Run) -> Learned:
    wild = _wild(known, rows)
    if wild.all():
        return Learned(known, (), len(rows))
    learned = _by_labels(known, rows[~wild] if wild.any() else rows, run)
    after = learned.knowledge
    if not known.leaves:
        means = torch.stack([moments(family)[0] for family in after.families.values()]).cpu().numpy()
        after = replace(after, tree=after.tree.nest(list(after.families), means))
    return replace(learned, knowledge=after, outliers=learned.outliers + int(wild.sum()))


def _wild(known: Knowledge, rows: Rows) -> Tensor:
    """The few rows that lie absurdly far from the rest. One 9999 for "missing" would widen every leaf."""
    # Features are centred and of about unit scale, so a row's length says how far out it is.
    reach = rows.x.norm(dim=1)
    few = max(SMALLEST, len(rows) // 1000)
    usual = [1.0, *((leaf.mean.square() + leaf.variance).sum().sqrt().item() for leaf in known.leaves)]
    if len(rows) >= 2 * few or not known.leaves:
        usual.append(reach.topk(min(few, (len(rows) + 1) // 2)).values[-1].item())
    wild = (reach > WILD * max(usual)) | (reach >= LARGEST)
    for code, index in positions(rows.label).items():
        if code >= 0 and rows.names[code] not in known.classes and wild[index].all():
            wild[index] = False  # a new class, however far
    return wild


def _by_labels(known: Knowledge, rows: Rows, run: Run) -> Learned:
    """Labels lead if they are plenty. A few are spread over the kinds that are found without them."""
    labelled = rows.label >= 0
    share = labelled.double().mean().item()
    if share == 1:
        learned = learn_labelled(known, rows, run)
    elif share >= PLENTY:
        with run.part(0, share):
            first = learn_labelled(known, rows[labelled], run)
        with run.part(share, 1):
            learned = learn_more_kinds(first.knowledge, rows[~labelled], run)
        learned = replace(learned, held_out=first.held_out + learned.held_out)
    else:
        hidden = replace(rows, hidden=True)
        with run.part(0, 0.8 if share else 1):
            learned = (learn_more_kinds if known.leaves else learn_first_kinds)(known, hidden, run)
        if share:
            with run.part(0.8, 1, "spreading labels"):
                learned = replace(learned, knowledge=spread(learned.knowledge, rows, run))
    return learned
