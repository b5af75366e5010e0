"""Joins leaves into kinds: neighbours belong together unless the rows thin out between them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import Tensor

from gmat.records import Array, Candidate
from gmat.run import Run

BINS = 32  # between the two medians
WINDOWS = (4, 6, 9, 13)
REFUSALS = 3  # a group parted from this many larger neighbours is parted from all
CONTACT = 3  # how many times a small group's size, of a large one, counts as touching it
CONTACT_ROWS = 60
EVEN = 15  # nats that an even spread pays for its sharp edges, which flatter it on few rows
BY_CHANCE = 5.5  # standard errors: the clearest gaps that an even spread shows
PLAIN = 4.5  # standard errors. Rows picked for lying close show weaker valleys by chance


@dataclass(frozen=True, kw_only=True)
class Bar:
    """What a dip must pass to part two groups, at a granularity of 1. See `Valley`."""

    depth: float
    significance: float
    surplus: float


CLEAR = Bar(depth=0.5, significance=2.8, surplus=0)


@dataclass(frozen=True)
class Valley:
    ratio: float  # its density over that of the lower peak
    significance: float  # in standard errors
    gain: float  # nats that two modes gain over one, less what choosing the line gains by chance
    surplus: float  # the same, over an even spread if that fits better than one mode

    def parts(self, granularity: float = 1, bar: Bar = CLEAR) -> bool:
        return (
            self.ratio < bar.depth ** (1 / granularity)
            and self.significance > bar.significance / granularity
            and (self.surplus > bar.surplus or granularity >= 2)
        )

    def __str__(self) -> str:
        return f"the density between them falls to {self.ratio:.0%} ({self.significance:.1f} standard errors)"


def valley(a: Array, b: Array) -> Valley:
    """The clearest dip in density between two sets of rows, along the line that best tells them apart."""
    rows, width = len(a) + len(b), a.shape[1]
    within = np.concatenate([a - a.mean(0), b - b.mean(0)])
    covariance = within.T @ within / rows
    ridge = 10 * np.trace(covariance) / rows + 1e-12
    direction = np.linalg.solve(covariance + ridge * np.eye(width), b.mean(0) - a.mean(0))
    return valley_on_line(a @ direction, b @ direction, width)


def valley_on_line(a: Array, b: Array, freedom: int = 0) -> Valley:
    """The same for rows already on a line, with `a` on the lower side, chosen among `freedom` dimensions."""
    low, high = np.median(a), np.median(b)
    if high <= low:
        return Valley(1, 0, 0, 0)
    margin = BINS // 2
    position = (np.concatenate([a, b]) - low) / (high - low) * BINS + margin
    inside = position[(position >= 0) & (position < BINS + 2 * margin)]
    total = np.concatenate([[0], np.bincount(inside.astype(int), minlength=BINS + 2 * margin).cumsum()])
    ratio, significance = 1.0, 0.0
    for window in WINDOWS:
        counts = total[window:] - total[:-window]
        between = slice(margin, margin + BINS - window + 1)
        peak = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])[between]
        # Anscombe's transform gives two Poisson counts the same variance.
        scores = np.sqrt(2 * peak + 0.75) - np.sqrt(2 * counts[between] + 0.75)
        best = scores.argmax()
        if scores[best] > significance:
            ratio, significance = float(counts[between][best] / peak[best]), float(scores[best])
    gain = _two_mode_gain(position[: len(a)], position[len(a) :])
    even = max(_even_gain(position), 0) if significance < BY_CHANCE else 0
    gain, surplus = (max(nats, significance**2 / 2 - 3) - 5 - freedom for nats in (gain, gain - even))
    return Valley(ratio, significance, gain, surplus)


def _even_gain(x: Array) -> float:
    return float(len(x) * np.log(np.sqrt(2 * np.pi * np.e * x.var()) / np.ptp(x)) - EVEN)


def _two_mode_gain(a: Array, b: Array) -> float:
    both = np.concatenate([a, b])
    total = both.var()
    pooled = (len(a) * a.var() + len(b) * b.var()) / len(both) + 1e-9 * total

    def log_density(side: Array) -> Array:
        variance = (len(side) * side.var() + 5 * pooled) / (len(side) + 5)
        return (
            np.log(len(side) / len(both))
            - (np.log(variance / total) + (both - side.mean()) ** 2 / variance) / 2
        )

    return float(np.logaddexp(log_density(a), log_density(b)).sum() + len(both) / 2)


def _nearest(rows: Array, point: Array, count: int) -> Array:
    return rows[np.square(rows - point).sum(1).argsort()[:count]]


def _between(large: Array, small: Array, contact: Array, granularity: float, bar: Bar) -> Valley:
    """The valley between two groups as wholes, or else a plain one where they come closest.

    A sprawling or curved group covers any line. Judged only as a whole, it would swallow its neighbours.
    """
    found = valley(small, large)
    if found.parts(granularity, bar):
        return found
    closer = [(_nearest(small, contact, CONTACT_ROWS), _nearest(large, contact, CONTACT_ROWS))]
    if len(large) > CONTACT * len(small):
        closer.append((small, _nearest(large, small.mean(0), CONTACT * len(small))))
    views = (valley(*pair) for pair in closer)
    return next((view for view in views if view.significance > PLAIN and view.parts(granularity, bar)), found)


def join(x: Tensor, weights: Tensor, most: int, bar: Bar, run: Run) -> tuple[Tensor, list[Candidate]]:
    """Each leaf's group, numbered from 0, and the merges considered. At most `most` groups are left.

    The pair that overlaps most goes first, and is judged as whole groups, so one leaf across a valley can't
    chain two kinds together.
    """
    root = weights.sqrt()
    z, leaf, overlap = (t.cpu().numpy() for t in (x.double(), root.argmax(1), root.T @ root))
    granularity, count = run.settings.granularity, len(overlap)
    rows = [z[leaf == k] for k in range(count)]
    size = np.array([len(part) for part in rows])
    means = np.array([part.sum(0) / max(len(part), 1) for part in rows])
    group, refused = np.arange(count), np.zeros(count, int)
    others = ~np.eye(count, dtype=bool)
    undecided = np.outer(size > 0, size > 0) & others
    closeness, candidates = overlap / np.sqrt(np.outer(size, size).clip(1)), []
    while (alive := size > 0).sum() > 1 and (undecided.any() or alive.sum() > most):
        forced = not undecided.any()
        allowed = np.outer(alive, alive) & others if forced else undecided
        a, b = sorted(divmod(int(np.where(allowed, closeness, -1).argmax()), count), key=lambda k: -size[k])
        ours, theirs = means[group == a], means[group == b]
        i, j = divmod(int(cdist(ours, theirs).argmin()), len(theirs))
        found = _between(rows[a], rows[b], (ours[i] + theirs[j]) / 2, granularity, bar)
        merge = forced or not found.parts(granularity, bar)
        reason = "there would be too many prototypes" if forced else str(found)
        candidates.append(
            Candidate(action="merge", of=[a, b], strength=found.significance, accepted=merge, reason=reason)
        )
        run.tick(1 - alive.sum() / count)
        if merge:
            rows[a] = np.concatenate([rows[a], rows[b]])
            size[a], size[b], refused[a] = len(rows[a]), 0, 0
            overlap[a] += overlap[b]
            overlap[:, a] += overlap[:, b]
            closeness[a] = closeness[:, a] = overlap[a] / np.sqrt(size[a] * size.clip(1))
            group[group == b] = a
            undecided[a] = undecided[:, a] = (size > 0) & others[a]
            undecided[b] = undecided[:, b] = False
        else:
            refused[b] += 1
            parted = size >= size[b] if refused[b] >= REFUSALS else a
            undecided[b, parted] = undecided[parted, b] = False
    # A leaf that won no row goes with the leaf that it overlaps most.
    group = np.where(size[group] > 0, group, np.where(size > 0, overlap, -1).argmax(1))
    return torch.tensor(group, device=x.device).unique(return_inverse=True)[1], candidates
