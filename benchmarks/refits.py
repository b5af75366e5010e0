"""Whether a refit finds the same kinds: python -m benchmarks.refits

Each seed draws ten intents of BANKING77, with 70 tickets of each. They are fitted five times, each time with
another 1% left out. The figures are the mean adjusted Rand index between two fits, over all 700 tickets,
and the mean adjusted mutual information with the intents.
"""

from itertools import combinations

import numpy as np
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.table import Figures, options, show
from gmat import GMAT

INTENTS, TICKETS, FITS = 10, 70, 5


def measure(banking: Split, seed: int) -> Figures:
    random, intent = np.random.default_rng(seed), banking.y_train
    chosen = random.choice(np.flatnonzero(np.bincount(intent) >= TICKETS), INTENTS, replace=False)
    drawn = [random.choice(np.flatnonzero(intent == one), TICKETS, replace=False) for one in chosen]
    rows = random.permutation(np.concatenate(drawn))
    x = banking.x_train[rows]
    kept = (np.sort(random.permutation(len(x))[len(x) // 100 :]) for _ in range(FITS))
    found = [GMAT().fit(x[these]).predict(x) for these in kept]
    return {
        "ARI": float(np.mean([adjusted_rand_score(*pair) for pair in combinations(found, 2)])),
        "AMI": float(np.mean([adjusted_mutual_info_score(intent[rows], one) for one in found])),
        "kinds": float(np.mean([len(set(one)) for one in found])),
    }


def main() -> None:
    given = options(__doc__, ["banking"], ["gmat"])
    banking, first = datasets.banking(given.data), 100 if given.validation else 0
    runs = [measure(banking, first + seed) for seed in range(given.seeds)]
    show("banking", "gmat", [{**run, "lowest ARI": min(run["ARI"] for run in runs)} for run in runs])


if __name__ == "__main__":
    main()
