"""Surges in groups of like samples that are no prototype.

A topic may share a prototype with others, or lie across two. In a quiet stream that hides its surge.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA

from gmat.records import Array
from gmat_app.signals.rhythm import DAY
from gmat_app.signals.shifts import Counts, Rule, Shift, margins

RULE = Rule((2 * DAY, 3 * DAY, 4 * DAY, 5 * DAY, 6 * DAY), ratio=1.7, budget=0.03)
FINER = (1, 1.5, 2.25)  # the neighbourhoods in each partition, for each prototype
LEAST_RATE = 1.7  # samples a day, in the mean neighbourhood of the finest one
AXES, ROUNDS, MOST = 64, 10, 256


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
    if min(x.shape) > AXES:
        x = PCA(AXES, random_state=0).fit_transform(x)
    found = []
    for size in sorted(sizes):
        cell = KMeans(size, init="random", n_init=1, max_iter=ROUNDS, random_state=0).fit_predict(x)
        table = np.bincount(hour * size + cell, minlength=len(counted) * size).reshape(-1, size)
        counts = Counts(table * counted[:, None], np.zeros(size, int))
        found += [Surge(*each, np.flatnonzero(cell == each[1].kind)) for each in _plain(counts, ends)]
    return sorted(found, key=lambda surge: (surge.shift.end, -surge.margin))


def _plain(counts: Counts, ends: list[int]) -> Iterator[tuple[float, Shift]]:
    for end in ends:
        yield from margins(counts, end, "kind_surged", RULE).past.values()
