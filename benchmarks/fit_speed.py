"""The time of a fit without labels, beside EVoC's on the same rows: python -m benchmarks.fit_speed

The methods take turns, each in a process of its own, since in one their threads slow each other. Each first
fits a few rows, which lets EVoC compile. NMI is on the rows fitted.
"""

import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import datasets
from benchmarks.table import load, options, show
from gmat.records import Array

DATA = {"mnist": datasets.mnist, "banking": datasets.banking}
WARM_UP = 3000


def ours(x: Array, seed: int) -> tuple[float, Array]:
    from gmat import GMAT

    started = time.perf_counter()
    model = GMAT(seed=seed).fit(x)
    return time.perf_counter() - started, model.predict(x)


def evoc(x: Array, seed: int) -> tuple[float, Array]:
    """Unseeded, as by default: a seed selects its reproducible path. Its noise counts as one cluster."""
    from evoc import EVoC

    rows, started = x.reshape(len(x), -1).astype(np.float32), time.perf_counter()
    found = EVoC().fit_predict(rows)
    return time.perf_counter() - started, found


METHODS = {"gmat": ours, "evoc": evoc}


def main() -> None:
    given = options(__doc__, DATA, METHODS)
    processes = {name: ProcessPoolExecutor(1, get_context("spawn")) for name in given.methods}
    for row in given.rows:
        split = load(DATA[row], given)
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in processes}
        for name, process in processes.items():
            process.submit(METHODS[name], split.x_train[:WARM_UP], 0).result()
        for seed in range(given.seeds):
            for name, process in processes.items():
                seconds, found = process.submit(METHODS[name], split.x_train, seed).result()
                nmi = normalized_mutual_info_score(split.y_train, found)
                runs[name].append({"s": seconds, "NMI": nmi, "count": len(np.unique(found))})
        for name, figures in runs.items():
            show(row, name, figures)


if __name__ == "__main__":
    main()
