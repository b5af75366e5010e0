"""The default recipe's way through one batch."""

from dataclasses import replace

import torch

from gmat.knowledge import Knowledge
from gmat.labelled import learn_labelled
from gmat.leaves import moments
from gmat.plans import Learned
from gmat.rows import Rows
from gmat.run import Run
from gmat.teaching import spread
from gmat.unlabelled import learn_first_kinds, learn_more_kinds

PLENTY = 0.25  # of the rows labelled


def learn(known: Knowledge, rows: Rows, run: Run) -> Learned:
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
    if known.leaves:
        return learned
    after = learned.knowledge
    means = torch.stack([moments(family)[0] for family in after.families.values()]).cpu().numpy()
    return replace(learned, knowledge=replace(after, tree=after.tree.nest(list(after.families), means)))
