"""Groups of recent rows that lie where older rows don't.

A clustering looks only at where rows lie, and joins a small kind to a large one close by. When they came
tells the two apart.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.stats import mode
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.learn.rows import places
from gmat.learn.scan import CENTRES, FOUND, balls, is_evidence
from gmat.mixture.memory import Memory
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

NEIGHBOURS, FELLOWS = 10, 4  # a member has this many others among its nearest neighbours


def newcomers(known: State, memory: Memory, x: Tensor, run: Run) -> list[Array]:
    """Each group's rows, the largest first. They are sought around the strangest of the fresh rows."""
    counted = np.flatnonzero(is_evidence(known, memory))
    memory, x = memory[counted], x[counted]
    fresh = np.flatnonzero(memory.fresh)
    centres = fresh[memory.distance[fresh].argsort()[-CENTRES:]]
    if len(x) <= NEIGHBOURS or not (found := balls(known, memory, x, centres, run, least=FOUND)):
        return []
    # A ball also takes in recent rows of the kinds around it, whose own neighbours are mostly old.
    members = np.unique(np.concatenate([ball.rows for ball in found]))
    near = nearest(x[members], x, NEIGHBOURS + 1, run)[1][:, 1:].cpu().numpy()
    while not (stays := np.isin(near, members).sum(1) >= FELLOWS).all():
        members, near = members[stays], near[stays]
    row, rank = np.isin(near, members).nonzero()
    edges = coo_array((np.ones(len(row)), (members[row], near[row, rank])), shape=(len(x), len(x)))
    groups = (members[at] for at in places(connected_components(edges, directed=False)[1][members]).values())
    return sorted((counted[at] for at in groups if _are_extra(memory, at)), key=len, reverse=True)


def _are_extra(memory: Memory, at: Array) -> bool:
    """Whether their prototype's share of the rows is nearer to its old one without them than with them.

    A drifting kind moves to new ground too, but leaves the old.
    """
    member, since = np.isin(np.arange(len(memory)), at), memory.arrived >= np.median(memory.arrived[at])
    theirs = member | (memory.owner == mode(memory.owner[at]).mode)
    past, now, without = (
        theirs[rows].sum() / max(rows.sum(), 1) for rows in (~since & ~member, since, since & ~member)
    )
    return bool(now - past > past - without)
