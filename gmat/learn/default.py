"""The default recipe: gross outliers are set aside, and the labels decide how the rest is learned."""

from dataclasses import replace

import torch
from torch import Tensor

from gmat.features import LARGEST
from gmat.learn.labelled import learn_labelled
from gmat.learn.plans import Learned
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.learn.spreading import spread
from gmat.learn.unlabelled import learn_first_clusters, learn_more_clusters
from gmat.mixture.leaves import moments
from gmat.mixture.state import State
from gmat.run import Run

GROSS = 20  # times as far from the centre as all but a few rows
PLENTY = 0.25  # of the rows labelled


def fit(known: State, rows: Rows, run: Run) -> Learned:
    gross = _gross_outliers(known, rows)
    if gross.all():
        return Learned(known, (), len(rows))
    learned = _by_labels(known, rows[~gross] if gross.any() else rows, run)
    after = learned.state
    if not known.leaves:
        means = torch.stack([moments(family)[0] for family in after.families.values()]).cpu().numpy()
        after = replace(after, tree=after.tree.nest(list(after.families), means))
    return replace(learned, state=after, outliers=learned.outliers + int(gross.sum()))


def _gross_outliers(known: State, rows: Rows) -> Tensor:
    """The few rows that lie absurdly far from the rest. One 9999 for "missing" would widen every leaf."""
    # Features are centred and of about unit scale, so a row's length says how far out it is.
    reach = rows.x.norm(dim=1)
    few = max(SMALLEST, len(rows) // 1000)
    usual = [1.0, *((leaf.mean.square() + leaf.variance).sum().sqrt().item() for leaf in known.leaves)]
    if len(rows) >= 2 * few or not known.leaves:
        usual.append(reach.topk(min(few, (len(rows) + 1) // 2)).values[-1].item())
    gross = (reach > GROSS * max(usual)) | (reach >= LARGEST)
    for code, index in positions(rows.label).items():
        if code >= 0 and rows.names[code] not in known.classes and gross[index].all():
            gross[index] = False  # a new class, however far
    return gross


def _by_labels(known: State, rows: Rows, run: Run) -> Learned:
    """Labels lead if they are plenty. A few are spread over the clusters that are found without them."""
    labelled = rows.label >= 0
    share = labelled.double().mean().item()
    if share == 1:
        learned = learn_labelled(known, rows, run)
    elif share >= PLENTY:
        with run.part(0, share):
            first = learn_labelled(known, rows[labelled], run)
        with run.part(share, 1):
            learned = learn_more_clusters(first.state, rows[~labelled], run)
        learned = replace(learned, held_out=first.held_out + learned.held_out)
    else:
        hidden = replace(rows, hidden=True)
        with run.part(0, 0.8 if share else 1):
            learned = (learn_more_clusters if known.leaves else learn_first_clusters)(known, hidden, run)
        if share:
            with run.part(0.8, 1, "spreading labels"):
                learned = replace(learned, state=spread(learned.state, rows, run))
    return learned
