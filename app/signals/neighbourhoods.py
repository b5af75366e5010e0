"""Surges in groups of like samples that are no prototype.

A topic may share a prototype with others, or lie across two. In a quiet stream that hides its surge.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors

from gmat.records import Array
from gmat_app.signals.rhythm import DAY
from gmat_app.signals.shifts import Counts, Rule, Shift, margins

RULE = Rule((2 * DAY, 3 * DAY, 4 * DAY, 5 * DAY, 6 * DAY), ratio=1.7, budget=0.045)
FINER = (1, 1.5, 2.25)  # the neighbourhoods in each partition, for each prototype
LEAST_RATE = 1.7  # samples a day, in the mean neighbourhood of the finest one
AXES, ROUNDS, MOST = 64, 10, 256
SMOOTHED = 10  # a sample moves to the mean of so many nearest, twice, so that fewer borders cut a topic


@dataclass(frozen=True)
class Surge:
    margin: float  # in standard deviations, past the threshold
    shift: Shift
    rows: Array  # all of its neighbourhood's


def surges(x: Array, hour: Array, prototypes: int, ends: list[int], counted: Array) -> list[Surge]:
    """In the windows that stop at these `ends`, the earliest and then the plainest first.

    `x` are the samples' embeddings. `counted` says of each hour whether its samples count.
    """
    finest = min(FINER[-1] * prototypes, len(x) / len(np.unique(hour // DAY)) / LEAST_RATE, MOST)
    sizes = {size for finer in FINER if (size := round(finest * finer / FINER[-1])) > 1}
    if not sizes or len(x) < SMOOTHED:
        return []
    if min(x.shape) > AXES:
        x = PCA(AXES, random_state=0).fit_transform(x)
    near = (
        NearestNeighbors(n_neighbors=SMOOTHED, algorithm="brute").fit(x).kneighbors(x, return_distance=False)
    )
    x, found = x[near].mean(1)[near].mean(1), []
    for size in sorted({min(size, len(np.unique(x, axis=0))) for size in sizes}):
        cell = KMeans(size, n_init=1, max_iter=ROUNDS, random_state=0).fit_predict(x)
        table = np.bincount(hour * size + cell, minlength=len(counted) * size).reshape(-1, size)
        counts = Counts(table * counted[:, None], np.zeros(size, int))
        found += [Surge(*each, np.flatnonzero(cell == each[1].kind)) for each in _plain(counts, ends)]
    return sorted(found, key=lambda surge: (surge.shift.end, -surge.margin))


def _plain(counts: Counts, ends: list[int]) -> Iterator[tuple[float, Shift]]:
    for end in ends:
        yield from margins(counts, end, "kind_surged", RULE).past.values()
