"""A space-time scan (Kulldorff, 2001): balls of nearest neighbours with more recent rows than chance allows.

A new kind beside an old one is seldom strange row by row. But its rows are each other's neighbours.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy.special import xlogy
from torch import Tensor

from gmat.encoders.search import nearest
from gmat.learn.doubt import is_scattered
from gmat.learn.rows import places
from gmat.mixture.memory import STRAY, Memory
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

FOUND = 11.0  # nats, which familiar rows seldom reach
CENTRES = 1000
BALL = 64  # rows, at most
FEWEST = 5  # recent rows in one
GAP = 1.5  # a ball ends where the next neighbour is so many times as far
RECENT = 2.0 ** np.arange(-8, -0.5, 0.5)  # the shares of the rows that are tried as the recent ones
SWELL = 2  # a known kind's rate may rise by so much without counting as evidence
PRIOR = 10  # rows: the weight of the whole stream's share, beside that in the rest of a prototype
STRANGE = 8.0  # nats, times how far the recent rows' mean percentile of distance is above one half
FAR = 2.0  # nats, for a row that lies beyond every prototype's tail
NEW = 1 / 3  # a bud is new if, beside its parent, it has less than this of its share of the older rows
BEGINNING = 0.1  # of a prototype's rows may be earlier ones of other kinds


class Ball(NamedTuple):
    evidence: float  # a log-likelihood ratio
    rows: Array  # its recent ones
    around: Array  # the same in the widest ball about its centre


def is_evidence(known: State, memory: Memory) -> Array:
    """A row that was picked for being strange is evidence only if it is far."""
    return np.asarray(memory.fair | (memory.distance > known.calibration.outlying))


def balls(known: State, memory: Memory, x: Tensor, centres: Array, run: Run, *, least: float) -> list[Ball]:
    """Those that `scan` finds around these rows, and that are more than scattered outliers."""
    if (memory.arrived > memory.arrived.min(initial=np.iinfo(int).max)).sum() < FEWEST:
        return []
    # Noise breaks the ties between equal readings, which would otherwise go by the order of arrival.
    dither = torch.tensor(known.dither if known.space is known.space.fixed else 0).to(x).clamp_min(1e-3)
    blurred = x + dither * run.normal(*x.shape, like=x)
    distance, near = (t.cpu().numpy() for t in nearest(blurred[centres], blurred, min(BALL, len(x)), run))
    found = scan(known, memory, near, distance, least=least)
    return [ball for ball in found if not is_scattered(known, x[ball.rows])]


def scan(known: State, memory: Memory, near: Array, distance: Array, *, least: float) -> list[Ball]:
    """The best ball around each centre, if it has the `least` evidence. The strongest come first.

    `near` and `distance` are centres x neighbours, each centre first.
    """
    # A series' rows resemble those just before them, so their times are no evidence.
    timed, is_far = known.space.spec.series is None, far_rows(known, memory)[near]
    # Among few features, the rows of any tail are strange and each other's neighbours.
    strange = (known.calibration.percentile(memory.distance[near]) - 0.5) * (known.noise_rule == "shared")
    batches, owner = memory.arrived, np.unique(memory.owner, return_inverse=True)[1]
    shares = np.quantile(batches, 1 - RECENT, method="higher")
    cuts = np.unique(shares.clip(min=batches[batches > batches.min()].min()))
    began = np.array([_beginning(known, p, memory[at]) for p, at in places(memory.owner).items()])
    size, home = np.arange(1, near.shape[1] + 1), owner[near[:, 0]]
    at_home, since = owner[near] == home[:, None], len(batches) - np.sort(batches).searchsorted(began[home])
    is_unbroken = ((distance <= GAP * np.roll(distance, 1, 1)) | (size <= FEWEST)).cumprod(1).astype(bool)
    evidence, best_size, lately = np.zeros(len(near)), np.zeros(len(near), int), np.zeros(near.shape, bool)
    for cut in cuts:
        is_recent = batches >= cut
        recent = is_recent[near]
        count = recent.cumsum(1)
        # Chance is the greater of two shares: the stream's since the prototype began, and that of the
        # prototype's other rows. So a young prototype is no news, nor one that swells as a whole.
        share = (is_recent.sum() / since).clip(max=1)[:, None]
        others = np.bincount(owner)[home, None] - at_home.cumsum(1)
        recent_others = np.bincount(owner, is_recent)[home, None] - (at_home & recent).cumsum(1)
        chance = np.maximum(
            SWELL * share / (1 + (SWELL - 1) * share), (recent_others + PRIOR * share) / (others + PRIOR)
        )
        found = timed * _log_ratio(count, size, chance) + _of_far_rows(is_far & recent, size)
        found += STRANGE * (recent * strange).cumsum(1) / count.clip(min=1)
        found *= recent[:, :1] & (count >= FEWEST) & is_unbroken
        better = found.max(1) > evidence
        evidence[better] = found.max(1)[better]
        best_size[better], lately[better] = size[found.argmax(1)][better], (recent & is_unbroken)[better]
    inside = lately & (size <= best_size[:, None])
    strongest = np.argsort(-evidence, stable=True)[: (evidence >= least).sum()]
    return [Ball(float(evidence[at]), near[at, inside[at]], near[at, lately[at]]) for at in strongest]


def is_new(known: State, prototype: int) -> bool:
    """Whether a bud's rows began to come long after its parent's. With no rows to say, it is new."""
    memory = known.memory
    own, parents = (memory.arrived[memory.owner == p] for p in (prototype, known.tree.parents[prototype]))
    if not len(own) or not len(parents):
        return True
    older = min(np.median(parents), memory.arrived.max() - 1)
    return bool((own <= older).mean() <= NEW * (parents <= older).mean())


def is_new_bud(known: State, prototype: int) -> bool:
    return known.tree.parents.get(prototype) in known.families and is_new(known, prototype)


def _beginning(known: State, prototype: int, rows: Memory) -> int:
    """The batch since which a prototype's rows count as coming. Those that founded one are no more news."""
    began = np.quantile(rows.arrived, BEGINNING, method="lower")
    return int(max(began, rows.joined.min()) if is_new_bud(known, prototype) else began)


def far_rows(known: State, memory: Memory) -> Array:
    """Those that wait, and lie beyond every prototype's tail."""
    return np.asarray((memory.status == STRAY) & (memory.distance > known.calibration.outlying))


def _log_ratio(count: Array, size: Array, chance: Array) -> Array:
    """Of the binomial, where the count is too high."""
    share, chance = count / size, chance.clip(max=1 - 1e-9)
    ratio = xlogy(count, share / chance) + xlogy(size - count, (1 - share) / (1 - chance))
    return np.where(share > chance, ratio, 0)


def _of_far_rows(is_far: Array, size: Array) -> Array:
    """Each other row in the ball cancels one, since far rows with familiar neighbours are only a tail."""
    return np.asarray(FAR * (2 * is_far.cumsum(1) - size).clip(min=0))
