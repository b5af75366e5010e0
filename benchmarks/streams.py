"""The same unlabelled rows in one fit and as a stream: python -m benchmarks.streams"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA
from sklearn.metrics import adjusted_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix
from sklearn.neighbors import NearestNeighbors

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.table import Figures, load, options, show
from gmat import GMAT
from gmat.records import Array

ROWS = 10_003
WATCHED = 1000  # test rows that are assigned after every update
REFIT = 1.15  # the periodic refit runs whenever the rows have grown by this much

DATA: dict[str, Callable[[Path], Split]] = {
    "banking": datasets.banking,
    "mnist": datasets.mnist,
    "fashion": datasets.fashion,
    **{
        name: partial(lambda name, _: datasets.keel(name), name)
        for name in ("texture", "segment", "penbased", "satimage", "optdigits")  # never tune on the first two
    },
}
METHODS = ["one-fit", "gmat-50", "gmat-1000", "k-means", "dbstream", "refit"]


def arrivals(split: Split, seed: int) -> tuple[Array, Array]:
    """A third of the kinds are there from the start. Each other one begins between 10% and 70% of the way."""
    random = np.random.default_rng(seed)
    rows = random.permutation(len(split.y_train))[:ROWS]
    kinds, kind = np.unique(split.y_train[rows], return_inverse=True)
    start = random.uniform(0.1, 0.7, len(kinds))
    start[random.permutation(len(kinds))[: round(len(kinds) / 3)]] = 0
    rows = rows[random.uniform(start[kind], 1).argsort()]
    return split.x_train[rows], split.y_train[rows]


def quality(truth: Array, answers: Array) -> dict[str, float]:
    """A kind is found if one prototype has half of its rows, and half of that prototype's are of the kind."""
    table = contingency_matrix(truth, answers)
    found = (2 * table >= table.sum(1, keepdims=True)) & (2 * table >= table.sum(0))
    return {"AMI": adjusted_mutual_info_score(truth, answers), "found": int(found.any(1).sum())}


def batches(rows: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, rows, size))


def one_fit(split: Split, seed: int) -> Figures:
    model = GMAT(seed=seed).fit(arrivals(split, seed)[0])
    return quality(split.y_test, model.predict(split.x_test)) | {"count": len(model.prototypes)}


def stream(split: Split, seed: int, size: int) -> Figures:
    """ "Kept" is the share of test rows that keep their prototype across an update, or go to a child of it.

    It is given for the kinds that had arrived before the update, and for all.
    """
    (x, y), model = arrivals(split, seed), GMAT(seed=seed)
    watched = np.random.default_rng(seed).permutation(len(split.y_test))[:WATCHED]
    before, kept, kept_of_all, seconds, held = None, [], [], 0.0, 0
    for batch in batches(len(x), size):
        report = model.partial_fit(x[batch]).report
        assert report is not None
        seconds, held = seconds + report.seconds, held + (report.held_reason is not None)
        now = model.assign(split.x_test[watched]).prototype
        if before is not None:
            parents = {p.id: p.parent for p in model.prototypes if p.id in report.added}
            same = np.array([parents.get(p, p) for p in now.tolist()]) == before
            kept.append(same[np.isin(split.y_test[watched], y[: batch.start])].mean())
            kept_of_all.append(same.mean())
        before = now
    answer = model.assign(split.x_test)
    return quality(split.y_test, answer.prototype) | {
        "count": len(model.prototypes),
        "kept": float(np.mean(kept)),
        "least kept": min(kept),
        "kept of all": float(np.mean(kept_of_all)),
        "flagged": answer.is_novel.mean(),
        "held": held,
        "s": seconds,
    }


def _flat(x: Array) -> Array:
    return x.reshape(len(x), -1).astype(np.float32)


def k_means(split: Split, seed: int) -> Figures:
    """Given the true count, and at first as many rows as it needs."""
    x, count = _flat(arrivals(split, seed)[0]), len(np.unique(split.y_train))
    model = MiniBatchKMeans(count, random_state=seed).partial_fit(x[:300])
    for batch in batches(len(x) - 300, 50):
        model.partial_fit(x[300:][batch])
    return quality(split.y_test, model.predict(_flat(split.x_test))) | {"count": count}


def dbstream(split: Split, seed: int) -> Figures:
    """River's, on 20 principal components of all the rows. The test rows pick the best of three radii."""
    from river.cluster import DBSTREAM

    x = _flat(arrivals(split, seed)[0])
    axes = PCA(min(20, x.shape[1]), random_state=seed).fit(x)
    z, test = axes.transform(x), axes.transform(_flat(split.x_test))
    unit = np.median(NearestNeighbors(n_neighbors=30).fit(z).kneighbors(z[:1000])[0][:, -1])
    results = []
    for radius in (1.25, 1.5, 2):
        model: Any = DBSTREAM(clustering_threshold=radius * unit, fading_factor=1e-4, cleanup_interval=500)
        for row in z.tolist():
            model.learn_one(dict(enumerate(row)))
        answers = np.array([model.predict_one(dict(enumerate(row))) for row in test.tolist()])
        results.append(quality(split.y_test, answers) | {"count": model.n_clusters})
    return max(results, key=lambda figures: figures["AMI"])


def refit(split: Split, seed: int) -> Figures:
    """All the rows are kept and fitted anew, and ids are matched one to one by their overlap."""
    x, y = arrivals(split, seed)
    sizes = np.unique(
        np.geomspace(300, len(x), int(np.log(len(x) / 300) / np.log(REFIT)) + 2).round()
    ).astype(int)
    before, kept = None, []
    for earlier, size in zip([0, *sizes], sizes, strict=False):
        now = GMAT(seed=seed).fit(x[:size]).predict(split.x_test)
        if before is not None:
            arrived = np.isin(split.y_test, y[:earlier])
            table = contingency_matrix(before[arrived], now[arrived])
            kept.append(table[linear_sum_assignment(-table)].sum() / table.sum())
        before = now
    return quality(split.y_test, now) | {
        "count": len(set(now)),
        "kept": float(np.mean(kept)),
        "least kept": min(kept),
    }


def trickle(split: Split, seed: int) -> Figures:
    """Ten intents known from 300 tickets, then 30 familiar ones a day and 3 of a new intent. 20 draws."""
    large = np.flatnonzero(np.bincount(split.y_train) >= 60)
    days, before, until, stayed = [], [], [], 0
    for draw in range(20):
        random = np.random.default_rng([seed, draw])
        new, *known = random.choice(large, 11, replace=False)
        familiar = random.permutation(split.x_train[np.isin(split.y_train, known)])
        tickets = random.permutation(split.x_train[split.y_train == new])
        test = np.isin(split.y_test, [new, *known])
        x, is_new = split.x_test[test], split.y_test[test] == new
        model = GMAT(seed=seed).fit(familiar[:300])
        first, flagged = {p.id for p in model.prototypes}, [model.assign(x[is_new]).is_novel.mean()]
        for day in range(9):
            model.partial_fit(np.concatenate([familiar[300 + 30 * day :][:30], tickets[3 * day :][:3]]))
            answer = model.assign(x)
            home = np.bincount(answer.prototype[is_new]).argmax()
            mine = answer.prototype == home
            if home not in first and mine[is_new].mean() >= 0.5 and is_new[mine].mean() >= 0.5:
                days.append(day + 1)
                break
            flagged.append(answer.is_novel[is_new].mean())
        before.append(flagged[0])
        until.append(np.mean(flagged[1:] or flagged))
        stayed += bool(until[-1] >= before[-1] / 2)
    return {
        "own prototype": len(days),
        "median day": float(np.median(days)),
        "flagged before": float(np.mean(before)),
        "until then": float(np.mean(until)),
        "at least half as often": stayed,
    }


def familiar(split: Split, seed: int, first: int, size: int) -> Figures:
    """200 updates of rows like the first ones."""
    x = np.random.default_rng(seed).permutation(split.x_train)
    model = GMAT(seed=seed).fit(x[:first])
    count = len(model.prototypes)
    for batch in batches(200 * size, size):
        model.partial_fit(x[first:][batch])
    flagged = model.assign(split.x_test).is_novel.mean()
    return {"count": count, "added": len(model.prototypes) - count, "flagged": flagged}


def speed(split: Split, seed: int) -> Figures:
    """Seconds per update of 50 rows, over 100 updates. After the real rows come blends within intents."""
    random = np.random.default_rng(seed)
    members = [np.flatnonzero(split.y_train == kind) for kind in range(split.y_train.max() + 1)]

    def more(count: int) -> Array:
        rows = random.integers(len(split.x_train), size=count)
        others = [random.choice(members[kind]) for kind in split.y_train[rows]]
        x = 0.7 * split.x_train[rows] + 0.3 * split.x_train[others] + random.normal(0, 0.01, (count, 384))
        return np.asarray(x / np.linalg.norm(x, axis=1, keepdims=True), np.float32)

    def timed() -> float:
        x, started = more(5000), time.perf_counter()
        for batch in batches(len(x), 50):
            model.partial_fit(x[batch])
        return (time.perf_counter() - started) / 100

    model = GMAT(seed=seed).fit(split.x_train)
    early = timed()
    for _ in range(17):
        model.partial_fit(more(5000))
    return {"s after 10,000": early, "s after 100,000": timed(), "count": len(model.prototypes)}


MEASURES: dict[str, Callable[[Split, int], Figures]] = {
    "one-fit": one_fit,
    "gmat-50": partial(stream, size=50),
    "gmat-1000": partial(stream, size=1000),
    "k-means": k_means,
    "dbstream": dbstream,
    "refit": refit,
}
CHECKS: dict[str, tuple[str, Callable[[Split, int], Figures]]] = {
    "trickle": ("banking", trickle),
    "familiar-mnist": ("mnist", partial(familiar, first=5000, size=50)),
    "familiar-banking": ("banking", partial(familiar, first=6000, size=10)),
    "speed": ("banking", speed),
}


def run_row(row: str, given: argparse.Namespace) -> None:
    data, check = CHECKS.get(row, (row, None))
    split = load(DATA[data], given)
    for method, measure in {"gmat": check}.items() if check else ((m, MEASURES[m]) for m in given.methods):
        seeds = 1 if method in ("dbstream", "refit") else given.seeds
        show(row, method, (measure(split, seed) for seed in range(seeds)))


if __name__ == "__main__":
    arguments = options(__doc__, [*DATA, *CHECKS], METHODS)
    for name in arguments.rows:
        run_row(name, arguments)
