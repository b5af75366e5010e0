"""Which rows are not learned yet. A leaf that absorbs the first rows of a new cluster hides all the rest."""

import numpy as np
import torch
from scipy.stats import binom
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.features import LARGEST
from gmat.learn.rows import Rows, places, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.memory import DOUBTFUL, SETTLED, STRAY, Memory
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

DOUBTED = 0.1  # the share of familiar rows that wait
STRANGE = 0.8  # a group is strange if its median row is further out than this share of familiar ones
NEIGHBOURS, COMPANY = 5, 2  # a row has company if this many of its nearest neighbours wait too
CROWD = 4 * SMALLEST  # waiting rows at one prototype. So many would have budded if they were apart from it
GROSS = 20  # times as far from the centre as all but a few rows
SCATTERED = {"own": 16, "shared": 4}  # times a known leaf's variance


def on_arrival(known: State, distance: Tensor, run: Run) -> Tensor:
    """Each row's status. Without a memory to wait in, all but strays are learned."""
    calibration, status = known.calibration, torch.full_like(distance, SETTLED, dtype=torch.long)
    if known.attention.mass.sum() < 2 * SMALLEST:  # too little is known to doubt anything
        return status
    if run.settings.memory_rows:
        status[distance > calibration.threshold(DOUBTED)] = DOUBTFUL
    return status.masked_fill(distance > calibration.outlying, STRAY)


def are_too_many(waiting: Array, rows: Array | int, *, chance: float) -> Array:
    """Whether so many of so many familiar rows would wait only with less than this chance."""
    return np.asarray(binom.sf(waiting - 1, rows, DOUBTED) < chance)


def reconsidered(known: State, memory: Memory, status: Array, x: Tensor, run: Run) -> tuple[Array, Array]:
    """Each row's status after a review, and whether it waits in company.

    A doubtful row that is still alone at its second review was a prototype's tail. A crowd is its drift.
    """
    waiting, status = status != SETTLED, status.copy()
    company = np.zeros(len(x), bool)
    if waiting.any() and len(x) > NEIGHBOURS:
        with run.part(0, 0):
            near = nearest(x[torch.from_numpy(waiting)], x, NEIGHBOURS + 1, run)[1][:, 1:].cpu().numpy()
        company[waiting] = (waiting & (memory.fair | (status == STRAY)))[near].sum(1) >= COMPANY
        # Among few features, the rows of any tail are each other's neighbours.
        company &= (status == STRAY) | (known.noise_rule == "shared")
        # A row that several of those have as a neighbour may be one of them, though it passed as familiar.
        drawn = np.bincount(near[company[waiting]].ravel(), minlength=len(x)) >= COMPANY + 1
        drawn &= ~waiting & ~memory.label.astype(bool) & (memory.distance > known.calibration.typical)
        drawn &= np.isin(memory.owner, list(known.families))
        status[drawn], company[drawn] = DOUBTFUL, True
    status[(status == DOUBTFUL) & ~company & ~memory.fresh] = SETTLED
    for prototype, at in places(np.where(status != SETTLED, memory.owner, -1)).items():
        if prototype >= 0 and len(at) >= CROWD:
            strays = at[(status[at] == STRAY) & company[at]]
            if len(strays) >= SMALLEST and not is_scattered(known, x[strays]):
                status[strays[~far_from_the_rest(x[strays])]] = SETTLED
            status[at[status[at] == DOUBTFUL]] = SETTLED
    return status, company & (status != SETTLED)


def far_from_the_rest(x: Tensor) -> Array:
    reach = (x - x.median(0).values).norm(dim=1)
    return (reach > 4 * reach.median()).cpu().numpy()


def is_strange(known: State, members: Memory) -> bool:
    """Rows picked for being strange prove nothing by being so, unless they are past any prototype's tail."""
    fair = members.distance[members.fair]
    return bool(
        np.median(members.distance) > known.calibration.outlying
        or (len(fair) >= SMALLEST and known.calibration.percentile(np.median(fair)) > STRANGE)
    )


def is_scattered(known: State, x: Tensor) -> bool:
    """Whether the rows are far more diffuse than a known cluster, lie around one, and are a minority.

    If they are many, it is the known clusters that were too tight.
    """
    attention, variance = known.attention, x.var(0, correction=0).sum()
    if len(x) > attention.mass.sum() / 2:
        return False
    widths = torch.stack([leaf.variance.sum() for leaf in known.leaves])
    widths += attention.noise.sum(1) * (known.noise_rule == "own")
    usual = (widths * attention.mass).sum() / attention.mass.sum()
    nearest_mean = (attention.mean - x.mean(0)).square().sum(1).min()
    return bool(variance > SCATTERED[known.noise_rule] * usual and nearest_mean < 4 * variance)


def is_gross(known: State, rows: Rows, usual: float = 0) -> Tensor:
    """Features are centred and of about unit scale, so a row's length says how far out it is."""
    reach = rows.x.norm(dim=1)
    lengths = ((leaf.mean.square() + leaf.variance).sum().sqrt().item() for leaf in known.leaves)
    return (reach > GROSS * max(1, usual, *lengths)) | (reach >= LARGEST)


def gross_outliers(known: State, rows: Rows) -> Tensor:
    """The few rows that lie absurdly far from the rest. One 9999 for "missing" would widen every leaf."""
    few, usual = max(SMALLEST, len(rows) // 1000), 0.0
    if len(rows) >= 2 * few or not known.leaves:
        usual = rows.x.norm(dim=1).topk(min(few, (len(rows) + 1) // 2)).values[-1].item()
    gross = is_gross(known, rows, usual)
    for code, index in positions(rows.label).items():
        if code >= 0 and rows.names[code] not in known.classes and gross[index].all():
            gross[index] = False  # a new class, however far
    return gross
