"""Fitting the prototypes: gross outliers are set aside, and the labels decide how the rest is learned."""

from dataclasses import replace

import torch

from gmat.learn.doubt import gross_outliers
from gmat.learn.labelled import learn_labelled
from gmat.learn.plans import Learned
from gmat.learn.remembering import relabelled, remember_learned
from gmat.learn.rows import Rows
from gmat.learn.spreading import spread
from gmat.learn.unlabelled import learn_first_clusters, learn_more_clusters
from gmat.mixture.memory import STRAY
from gmat.mixture.state import State
from gmat.run import Run

PLENTY = 0.25  # of the rows labelled


def fit(known: State, rows: Rows, run: Run) -> Learned:
    # An update's unlabelled outliers wait in the memory, where they may find company.
    gross = gross_outliers(known, rows) & ((rows.label >= 0) | (not known.leaves))
    outliers = round(rows.copies[gross].sum().item())
    if gross.all():
        return Learned(known, (), outliers)
    learned = _by_labels(known, rows[~gross] if gross.any() else rows, run)
    after = learned.state
    if (waiting := gross & (rows.label < 0)).any():
        after = remember_learned(after, rows[waiting], rows.label[waiting], run)
    if not known.leaves:
        after = replace(after, tree=after.tree.nest(list(after.families), after.means))
    return replace(learned, state=after, outliers=learned.outliers + outliers)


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
        learned = replace(learned, held_out=first.held_out + learned.held_out, kept={})
    else:
        hidden = replace(rows, hidden=True)
        with run.part(0, 0.8 if share else 1):
            learned = (learn_more_clusters if known.leaves else learn_first_clusters)(known, hidden, run)
        if share:
            with run.part(0.8, 1, "spreading labels"):
                learned = replace(
                    learned, state=_with_few_labels(learned.state, rows, bool(known.leaves), run)
                )
    return learned


def _with_few_labels(known: State, rows: Rows, update: bool, run: Run) -> State:
    """A labelled stray is learned under its label, which would be wrong for the prototype nearest to it."""
    labelled = (rows.label >= 0).nonzero()[:, 0]
    strays = labelled[known.attention.place(rows.x[labelled]).distance > known.calibration.outlying]
    if not update or not len(strays):
        return spread(known, rows, run)
    if len(strays) < len(labelled):
        known = spread(known, rows[torch.ones_like(rows.fair).index_fill_(0, strays, False)], run)
    memory = relabelled(known, rows[strays], run).memory
    waited = memory.label.astype(bool) & (memory.status == STRAY)
    with run.part(1, 1):
        return learn_labelled(replace(known, memory=known.memory[~waited]), rows[strays], run).state
