"""Finding the kinds with no labels and no count: python -m benchmarks.growth"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import numpy as np
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.peers import PEERS
from benchmarks.synthetic import BLOBS
from benchmarks.table import Figures, clustering, load, options, show
from gmat import GMAT

REAL = {"mnist": datasets.mnist, "fashion": datasets.fashion, "banking": datasets.banking}
SCALE = {"100k": 100_000, "1m": 1_000_000}


def split_for(row: str, seed: int, given: argparse.Namespace) -> Split:
    if row in REAL:
        split = load(REAL[row], given)
        order = np.random.default_rng(seed).permutation(len(split.x_train))
        return replace(split, x_train=split.x_train[order], y_train=split.y_train[order])
    if row in SCALE:
        x, y = make_blobs(SCALE[row] + 5000, 32, centers=20, random_state=seed)
        return Split(x[5000:].astype(np.float32), y[5000:], x[:5000], y[:5000])
    seed += 2000 * (not given.validation)
    x, y = BLOBS[row](seed) if row in BLOBS else datasets.shape(given.data, row)
    return datasets.divide(x, y, 0.2, seed)


def ours(row: str, seed: int, given: argparse.Namespace) -> Figures:
    split = split_for(row, seed, given)
    started = time.perf_counter()
    model = GMAT(seed=seed).fit(split.x_train)
    cost = {
        "s": time.perf_counter() - started,
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
    }
    count, test = len(model.prototypes), split.x_test.reshape(len(split.x_test), -1).astype(np.float32)
    train = split.x_train[:20_000].reshape(-1, test.shape[1]).astype(np.float32)
    nearest_centre = KMeans(count, random_state=seed).fit(train).transform(test).min(1)
    error = np.square(model.reconstruct(split.x_test).samples.reshape(test.shape) - test).sum()
    relative = {"error/k-means": float(error / np.square(nearest_centre).sum())}
    return {"count": count} | clustering(split.y_test, model.predict(split.x_test)) | cost | relative


def measure(row: str, method: str, seed: int, given: argparse.Namespace) -> Figures:
    if method == "gmat" and (row in REAL or row in SCALE):
        # In a process of its own, for its peak memory.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            return pool.submit(ours, row, seed, given).result()
    if method == "gmat":
        return ours(row, seed, given)
    split = split_for(row, seed, given)
    found, count = PEERS[method](split, seed)
    return {"count": count} | clustering(split.y_test, found)


def main() -> None:
    given = options(__doc__, [*BLOBS, "R15", "D31", *REAL, *SCALE], ["gmat", *PEERS])
    for row in given.rows:
        for method in given.methods:
            if method == "gmat" or row not in SCALE:
                seeds = range(given.seeds if method == "gmat" else 1)
                show(row, method, (measure(row, method, seed, given) for seed in seeds))


if __name__ == "__main__":
    main()
