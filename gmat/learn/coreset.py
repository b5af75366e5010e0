"""How one bank of patches learns more photos, and is calibrated on them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.stats import median_abs_deviation
from torch import Tensor

from gmat.constants import Constants
from gmat.encoders.search import nearest, squared_distances
from gmat.mixture.bank import Bank
from gmat.records import Array
from gmat.run import Run

MOST_ENTRIES, NEW_ENTRIES = 2048, 512  # in a bank; from one round of photos
PATCHES, CANDIDATES = 24_000, 3000  # of a round: that are learned; that entries may start from
FEWEST_WITNESSES, WITNESS_SHARE = 4, 0.1  # of a round's photos must have a patch in each new entry
RADII = (0.5, 2)  # the least and the most. A blank background's would be 0
RADIUS_PRIOR = 5  # patches at the usual distance, that are counted with an entry's own
FOLDS = 4
DEFECTIVE = 5  # robust standard deviations above the median, of a photo's log score
LEAST_DEVIATION = 0.03  # that standard deviation, which few photos can understate
MOST_SCORES = 2000
OUTGROWN = 4  # a score lapses once the bank has learned so many times the photos


def empty(constants: Constants, width: int) -> Bank:
    return Bank(
        constants=constants,
        owners=np.empty(0, int),
        photos=0,
        mean=np.zeros(width, np.float32),
        covariance=np.zeros((width, width), np.float32),
        entries=np.empty((0, width), np.float16),
        radii=np.ones(1, np.float32),
        scores=np.empty(0),
        seen=np.empty(0, int),
    )


def learn(bank: Bank, grids: Sequence[Tensor], run: Run) -> tuple[Bank, Array]:
    """The bank with a round of photos, and which of them it left out as defective.

    Each is scored by a bank that has learned the round's other folds.
    """
    fold, scores = np.arange(len(grids)) % FOLDS, np.empty(len(grids))
    for out in (fold == number for number in np.unique(fold)):
        without = _grown(bank, [grids[k] for k in np.flatnonzero(~out).tolist()], run)
        scores[out] = [without.heat(grids[k]).max() for k in np.flatnonzero(out).tolist()]
    logs = np.log(np.concatenate([bank.scores, scores]) + 1e-3)
    deviation = max(median_abs_deviation(logs, scale="normal"), LEAST_DEVIATION)
    defective = logs[len(bank.scores) :] > np.median(logs) + DEFECTIVE * deviation
    bank = _grown(bank, [grids[k] for k in np.flatnonzero(~defective).tolist()], run)
    scores = np.concatenate([bank.scores, scores[~defective]])
    seen = np.concatenate([bank.seen, np.full((~defective).sum(), bank.photos)])
    kept = np.flatnonzero(OUTGROWN * seen >= bank.photos)[-MOST_SCORES:]
    return replace(bank, scores=scores[kept], seen=seen[kept]), defective


def _grown(bank: Bank, grids: Sequence[Tensor], run: Run) -> Bank:
    """Old entries never move. If there are too many, those that lie nearest to others go."""
    if not grids:
        return bank
    flat = [grid.flatten(0, 1) for grid in grids]
    flat = [each[run.subset(len(each), PATCHES // len(grids)).cpu()] for each in flat]
    patches, photo = torch.cat(flat).float(), torch.repeat_interleave(torch.tensor([*map(len, flat)]))
    bank = with_moments(bank, patches, len(grids))
    if len(grids) < FEWEST_WITNESSES:
        return bank
    entries = np.concatenate([bank.entries, _new_entries(bank, patches, photo, run)])
    bank = replace(bank, entries=entries)
    radii = np.concatenate([bank.radii[:-1], _radii(bank, patches, run)[len(bank.radii) - 1 :]])
    if len(entries) <= MOST_ENTRIES:
        return replace(bank, radii=radii)
    kept = greedy_coreset(bank.whitened[:-1], bank.whitened[-1:], MOST_ENTRIES)
    return replace(bank, entries=entries[kept], radii=radii[[*kept, -1]])


def _radii(bank: Bank, patches: Tensor, run: Run) -> Array:
    """Per entry and for the mean, the mean distance of the patches nearest to it, over that of them all."""
    with run.part(1, 1):
        distance, entry = (each[:, 0] for each in nearest(bank.whiten(patches), bank.whitened, 1, run))
    relative, size = (distance + 1e-3) / (distance.mean() + 1e-3), len(bank.whitened)
    radii = (entry.bincount(relative, size) + RADIUS_PRIOR) / (entry.bincount(minlength=size) + RADIUS_PRIOR)
    return radii.clamp(*RADII).float().numpy()


def with_moments(bank: Bank, patches: Tensor, photos: int) -> Bank:
    """With the mean and the covariance of these patches pooled into its own, by their numbers of photos."""
    share, mean = photos / (bank.photos + photos), patches.mean(0)
    own, shift = ((patches - mean).T @ (patches - mean) / len(patches)).numpy(), mean.numpy() - bank.mean
    covariance = (1 - share) * (bank.covariance + share * np.outer(shift, shift)) + share * own
    return replace(bank, photos=bank.photos + photos, mean=bank.mean + share * shift, covariance=covariance)


def _new_entries(bank: Bank, patches: Tensor, photo: Tensor, run: Run) -> Array:
    """The mean of the patches around each member of a coreset, where enough photos have one there.

    A greedy coreset picks defects first. No other photo has a patch near those, so they are dropped.
    """
    x, photos = bank.whiten(patches), int(photo[-1]) + 1
    candidates = x[run.subset(len(x), CANDIDATES).cpu()]
    needed = max(FEWEST_WITNESSES, math.ceil(WITNESS_SHARE * photos))
    most = min(NEW_ENTRIES, math.ceil(len(x) / (4 * needed)))  # or few would have their witnesses
    seeds = candidates[greedy_coreset(candidates, bank.whitened, most)]
    old = bank.whitened[:-1]
    with run.part(1, 1):
        cell = nearest(x, torch.cat([old, seeds]), 1, run)[1][:, 0] - len(old)
    cell, patches, photo = (each[cell >= 0] for each in (cell, patches, photo))
    witnesses = ((cell * photos + photo).unique() // photos).bincount(minlength=len(seeds))
    kept = witnesses >= needed
    sums = torch.zeros(len(seeds), patches.shape[1]).index_add_(0, cell, patches)
    return (sums / cell.bincount(minlength=len(seeds))[:, None])[kept].half().numpy()


def greedy_coreset(x: Tensor, chosen: Tensor, most: int) -> list[int]:
    """Rows of `x`, each the farthest from `chosen` and from those before it."""
    between, gap = squared_distances(x, x), squared_distances(x, chosen).amin(1)
    picks = []
    for _ in range(min(most, len(x))):
        picks.append(pick := int(gap.argmax()))
        gap = gap.minimum(between[pick])
        gap[pick] = -1
    return picks
