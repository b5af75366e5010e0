"""The first scaling is provisional: it is fitted again each time that a good deal more rows are at hand."""

from dataclasses import replace

import torch

from gmat.inputs.batch import SAMPLE
from gmat.learn.remembering import as_rows, recalled
from gmat.learn.rows import Rows
from gmat.mixture.leaves import replay
from gmat.mixture.memory import one_by_one
from gmat.mixture.state import State
from gmat.run import Run

GROWTH = 1.25


def rescaled(known: State, rows: Rows, run: Run) -> tuple[State, Rows]:
    """The model and the batch in the new scaling. Leaves are Gaussians, so they follow it exactly."""
    if not known.space.provisional or min(len(known.memory) + len(rows), SAMPLE) < GROWTH * known.scaled_on:
        return known, rows
    known = recalled(known, run)
    remembered = as_rows(known, known.memory, run)
    both = remembered + rows
    x, whole = both.x, both.whole
    if len(x) < GROWTH * known.scaled_on:
        return known, rows
    x = x[whole] if whole.sum() >= len(x) / 2 else x
    space = known.space.refitted(x[run.subset(len(x), min(SAMPLE, 2**24 // x.shape[1]))].cpu().numpy())
    (centre, scale), (new_centre, new_scale) = known.space.scaling, space.scaling
    gain, shift = (torch.tensor(a).to(x) for a in (scale / new_scale, (centre - new_centre) / new_scale))
    leaves = tuple(
        replace(leaf, mean=leaf.mean * gain + shift, factors=leaf.factors * gain, rest=leaf.rest * gain**2)
        for leaf in known.leaves
    )
    after = replace(known, space=space, leaves=leaves, scaled_on=len(remembered) + len(rows))
    # The noise and the floors don't follow, so distances change a little. Replay shows by how much.
    drawn = replay(known.leaves, 500, run)[0]
    was, now = known.attention.place(drawn), after.attention.place(drawn * gain + shift)
    stretch = float((now.distance.sum() + 1e-9) / (was.distance.sum() + 1e-9))
    features = one_by_one((remembered.x * gain + shift).cpu().numpy())
    after = replace(
        after,
        calibration=replace(known.calibration, distance=known.calibration.distance * stretch),
        memory=replace(known.memory, features=features, distance=known.memory.distance * stretch),
    )
    return after, replace(rows, x=rows.x * gain + shift, dither=torch.tensor(space.dither).to(x))
