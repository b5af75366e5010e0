"""The time of a fit without labels, beside EVoC's on the same rows: python -m benchmarks.fit_speed

Each method first fits a few rows, which lets EVoC compile. Then they take turns. NMI is on the rows fitted.
"""

import time
from collections.abc import Callable

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from benchmarks import datasets
from benchmarks.table import load, options, show
from gmat import GMAT
from gmat.records import Array

DATA = {"mnist": datasets.mnist, "banking": datasets.banking}
WARM_UP = 3000

Labels = Callable[[], Array]


def ours(x: Array, seed: int) -> Labels:
    model = GMAT(seed=seed).fit(x)
    return lambda: model.predict(x)


def evoc(x: Array, seed: int) -> Labels:
    """Unseeded, since a seed makes it take its slower, reproducible path. Its noise counts as one cluster."""
    from evoc import EVoC

    found = EVoC().fit_predict(x)
    return lambda: found


METHODS = {"gmat": ours, "evoc": evoc}


def main() -> None:
    given = options(__doc__, DATA, METHODS)
    for row in given.rows:
        split = load(DATA[row], given)
        inputs = {"gmat": split.x_train, "evoc": split.x_train.reshape(len(split.x_train), -1).astype("f4")}
        runs: dict[str, list[dict[str, float]]] = {name: [] for name in given.methods}
        for name in runs:
            METHODS[name](inputs[name][:WARM_UP], 0)
        for seed in range(given.seeds):
            for name, figures in runs.items():
                started = time.perf_counter()
                labels = METHODS[name](inputs[name], seed)
                seconds, found = time.perf_counter() - started, labels()
                nmi = normalized_mutual_info_score(split.y_train, found)
                figures.append({"s": seconds, "NMI": nmi, "count": len(np.unique(found))})
        for name, figures in runs.items():
            show(row, name, figures)


if __name__ == "__main__":
    main()
