"""Blobs with a known count."""

from collections.abc import Callable

import numpy as np
from scipy.spatial.distance import pdist
from sklearn.datasets import make_blobs

from gmat.records import Array

Draw = Callable[[np.random.Generator, int], Array]


def _placed(seed: int, sizes: list[int], gap: float, draw: Draw) -> tuple[Array, Array]:
    """Blobs in the plane, at random centres that are at least `gap` apart."""
    random = np.random.default_rng(seed)
    while pdist(centres := random.uniform(0, 5 * gap, (len(sizes), 2))).min() < gap:
        pass
    x = np.concatenate([centre + draw(random, size) for centre, size in zip(centres, sizes, strict=True)])
    return x, np.repeat(np.arange(len(sizes)), sizes)


def _rotated(random: np.random.Generator, size: int) -> Array:
    return random.normal(size=(size, 2)) * [2, 0.3] @ np.linalg.qr(random.normal(size=(2, 2)))[0]


# A quarter more rows than the names say: a fifth of them are held out.
BLOBS: dict[str, Callable[[int], tuple[Array, Array]]] = {
    "one-blob": lambda seed: make_blobs(2500, 8, centers=1, random_state=seed),
    "20-blobs": lambda seed: make_blobs(5000, 16, centers=20, random_state=seed),
    "uneven": lambda seed: _placed(seed, [6250, 2500, 625, 125, 38], 8, lambda r, n: r.normal(size=(n, 2))),
    "heavy-tailed": lambda seed: _placed(seed, [750] * 5, 12, lambda r, n: r.standard_t(3, (n, 2))),
    "rotated": lambda seed: _placed(seed, [625] * 6, 10, _rotated),
}
