"""Finds a series' operating modes: clusters of its smoothed rows that last, and that aren't mere drift."""

from dataclasses import replace

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from gmat.learn.copies import once_each
from gmat.learn.discovery import MOST_ROWS, discover
from gmat.learn.rows import Rows, positions
from gmat.learn.separation import SMALLEST
from gmat.mixture.calibration import Calibration
from gmat.mixture.leaves import Leaf
from gmat.mixture.series.signals import lasting
from gmat.mixture.state import State
from gmat.records import Array
from gmat.run import Run

SMOOTHED = 7  # the most rows that are taken together, by their median
POINTS = 50  # with few rows, fewer are taken together, so as to leave this many
ROUNDS = 2  # of fitting the modes to their rows, and placing the rows again
RECURRING = 4  # changes between two modes, from which it doesn't matter how gradual they are
ABRUPT = 0.5  # of the difference in some feature is made up within a few rows, where one mode follows another
UNUSUAL = 5  # times a feature's median change over so many rows


def find_modes(known: State, rows: Rows, sound: Tensor, depth: Array, window: int, run: Run) -> Tensor:
    """For rows in the order of their timeline, each one's mode, or -1 if it isn't `sound`."""
    mode, x = _smoothed_clusters(known, rows, depth, window // 4, run), rows.x.cpu().numpy()
    while True:
        for _ in range(ROUNDS):
            mode = _placed(sketch(known, rows, mode.where(sound, -1), run), rows.x, depth, window)
            run.tick(1)
        now = mode.cpu().numpy()
        changes = np.flatnonzero((np.diff(now, prepend=-1) != 0) & (depth > 0))
        pair = _fleeting(now, changes, window // 4) or _drifting(x, now, changes, window // 2)
        if pair is None:
            return mode.where(sound, -1)
        mode[mode == pair[0]] = pair[1]


def _placed(known: State, x: Tensor, depth: Array, window: int) -> Tensor:
    alone, constants = weights_alone(known, x), known.space.constants
    place = lasting(alone, known.shapes.prior, depth, window, constants).argmax(1)
    return torch.from_numpy(known.shapes.ids[place]).to(x.device)


def _smoothed_clusters(known: State, rows: Rows, depth: Array, most: int, run: Run) -> Tensor:
    """Smoothing parts modes that single rows blur. A median of an odd count doesn't blend two of them."""
    size = min(SMOOTHED, most, int(np.median(depth)), len(rows) // POINTS)
    size = max(size - (1 - size % 2), 1)
    ends = torch.from_numpy(np.flatnonzero(depth % size == size - 1)).to(run.device)
    blocks = ends[run.subset(len(ends), MOST_ROWS), None] - torch.arange(size, device=run.device)
    medians = rows.x[blocks].median(1).values
    points = once_each(rows.unlabelled(medians), run)
    found = sketch(known, points, discover(known.space, points, run), run)
    mode = torch.full_like(rows.label, -1)
    mode[blocks] = found.attention.place(medians).prototype[:, None]
    # A row that isn't like its median would blur clusters that take turns into one that seems to last.
    return mode.where(mode == found.attention.place(rows.x).prototype, -1)


def _fleeting(mode: Array, changes: Array, brief: int) -> tuple[int, int] | None:
    """The mode whose visits are shortest, if they are brief, and the one that follows it most."""
    left = np.bincount(mode[changes - 1], minlength=mode.max() + 1)
    stay = np.where(left, np.bincount(mode) / np.maximum(left, 1), np.inf)
    if stay[shortest := int(stay.argmin())] >= brief:
        return None
    return shortest, int(np.bincount(mode[changes][mode[changes - 1] == shortest]).argmax())


def _drifting(x: Array, mode: Array, changes: Array, brief: int) -> tuple[int, int] | None:
    """Two modes that seldom follow each other, and only gradually: a sensor drifted from one to the other."""
    if not len(changes) or len(x) < 2 * brief:
        return None
    means = sliding_window_view(x, brief, axis=0).mean(2)
    moves = np.abs(means[brief:] - means[:-brief])
    pairs = np.sort([mode[changes - 1], mode[changes]], axis=0).T
    for first, second in np.unique(pairs, axis=0).tolist():
        between = changes[(pairs == (first, second)).all(1)]
        if 1 + (np.diff(between) > 2 * brief).sum() >= RECURRING:
            continue
        gap = np.abs(x[mode == first].mean(0) - x[mode == second].mean(0))
        jump = np.median(moves[between.clip(brief, len(x) - brief) - brief], 0)
        if not ((jump > ABRUPT * gap) & (jump > UNUSUAL * np.median(moves, 0)) & (gap > jump / 2)).any():
            return first, second
    return None


def sketch(known: State, rows: Rows, group: Tensor, run: Run) -> State:
    """With a single leaf for each group but -1 and the tiniest, whose number is its prototype's id."""
    groups = {k: at for k, at in positions(group).items() if k >= 0}
    groups = {k: at for k, at in groups.items() if rows.copies[at].sum() >= SMALLEST / 2} or groups
    leaves = tuple(Leaf.empty(k, rows.x).absorb(rows.x[at], run) for k, at in groups.items())
    typical = rows.x.new_tensor([rows.x.shape[1] ** 0.5])
    return replace(known, leaves=leaves, calibration=Calibration.of(typical, group[:1], 1))


def weights_alone(known: State, x: Tensor) -> Array:
    """Rows x prototypes, whatever came before each."""
    attention = known.attention
    blocks = (attention.logits(attention.squared_mahalanobis(block)).softmax(1) for block in x.split(8192))
    return torch.cat([attention.per_prototype(block) for block in blocks]).double().cpu().numpy()
