"""What the learning benchmarks share: their options, their scores, and rows printed as they come."""

import argparse
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

from benchmarks import datasets
from benchmarks.datasets import Split
from gmat.records import Array

Figures = Mapping[str, float]


def options(description: str | None, rows: Iterable[str], methods: Iterable[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    datasets.add_data_option(parser)
    for name, choices in (("--rows", list(rows)), ("--methods", list(methods))):
        parser.add_argument(name, nargs="+", choices=choices, default=choices)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="for tuning: leave the test rows alone")
    return parser.parse_args()


def load(loader: Callable[[Path], Split], given: argparse.Namespace) -> Split:
    split = loader(given.data)
    return split.validation() if given.validation else split


def clustering(truth: Array, found: Array) -> dict[str, float]:
    """ACC matches clusters to classes one to one. Purity lets several clusters share a class."""
    table = contingency_matrix(truth, found)
    return {
        "NMI": normalized_mutual_info_score(truth, found),
        "ACC": table[linear_sum_assignment(-table)].sum() / len(truth),
        "purity": table.max(0).sum() / len(truth),
        "ARI": adjusted_rand_score(truth, found),
    }


def show(row: str, method: str, runs: Iterable[Figures]) -> None:
    """The mean over the runs. Counts are listed, since each one matters."""
    figures = list(runs)
    cells = []
    for name in figures[0]:
        values = [run[name] for run in figures]
        whole = all(isinstance(value, int) for value in values)
        cells.append(f"{name} " + (", ".join(map(str, values)) if whole else f"{np.mean(values):.4g}"))
    print(f"| {row} | {method} | " + " | ".join(cells) + " |", flush=True)
