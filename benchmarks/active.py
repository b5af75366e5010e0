"""Accuracy from few labels, with the data set's own as the oracle: python -m benchmarks.active"""

import argparse
import time
import tracemalloc
import warnings
from collections.abc import Callable, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.table import Figures, load, options, show
from gmat import GMAT
from gmat.acquisition.names import Strategy
from gmat.records import Array

# A generated sample has no label in a data set, so `synthesis` has no curve.
OURS = [name for name in get_args(Strategy) if name != "synthesis"]
PEERS = ["skactiveml-margin", "skactiveml-typiclust", "skactiveml-badge"]
ROUND = 77
MARKS = (154, 385, 770)
FIGURE = Path(__file__).parents[1] / "docs" / "figures" / "active-learning.png"


class Trial:
    """A pool that was learned without labels. It is learned once per seed, whatever the strategy."""

    def __init__(self, split: Split) -> None:
        self.split = split
        self.unlabelled = cache(lambda seed: GMAT(seed=seed).fit(split.x_train).to_bytes())
        self.run = cache(self._run)

    def _run(self, strategy: str, seed: int, size: int, marks: Sequence[int], noise: float = 0) -> Figures:
        """Asks in rounds of `size`, and teaches and tests at the `marks`."""
        split, model = self.split, GMAT.from_bytes(self.unlabelled(seed))
        answers, before = oracle(split.y_train, noise, seed), model.assign(split.x_test).prototype
        labels: list[str | None] = [None] * len(answers)
        figures, new, held = {}, [], 0
        # Random picks don't depend on earlier answers, so they need no rounds between the marks.
        counts = marks if strategy == "random" else range(size, marks[-1] + 1, size)
        for asked, count in pairwise([0, *counts]):
            budget = count - asked
            for query in model.query(split.x_train, budget, labels=labels, strategy=cast(Strategy, strategy)):
                new.append(str(query.sample_id))
                labels[int(new[-1])] = str(answers[int(new[-1])])
            if count in marks:
                report = model.teach(split.x_train, labels, previous=dict.fromkeys(new)).report
                held += bool(report and report.held_reason)
                after, new = model.assign(split.x_test), []
                figures[f"at {count}"] = np.mean(after.label == split.y_test.astype(str))
        figures |= {"same prototype": np.mean(after.prototype == before), "held": held}
        if noise:
            wrong = {k for k, label in enumerate(labels) if label not in (None, str(split.y_train[k]))}
            doubted = {int(doubt.sample_id) for doubt in model.doubts(split.x_train, labels)}
            figures |= {"wrong": len(wrong), "doubted": len(doubted), "both": len(wrong & doubted)}
        return figures


def oracle(truth: Array, noise: float, seed: int) -> Array:
    """The true labels, but for a share that get any other."""
    random, classes = np.random.default_rng(seed), truth.max() + 1
    slip = random.integers(1, classes, len(truth)) * (random.random(len(truth)) < noise)
    return (truth + slip) % classes


def peer(split: Split, name: str, seed: int) -> Figures:
    """scikit-activeml's picks, for logistic regression on the labelled vectors alone."""
    from skactiveml.classifier import SklearnClassifier
    from skactiveml.pool import Badge, TypiClust, UncertaintySampling

    # Both are true of any cold start with 77 classes.
    warnings.filterwarnings("ignore", "The number of unique classes|.*could not be fitted")
    x, y = split.x_train, np.full(len(split.y_train), -1)
    shared: dict[str, Any] = {"missing_label": -1, "random_state": seed}
    learner = SklearnClassifier(
        LogisticRegression(C=100, max_iter=500), classes=np.unique(split.y_train), **shared
    )
    picker, given = {
        "skactiveml-margin": (UncertaintySampling(method="margin_sampling", **shared), {"clf": learner}),
        "skactiveml-typiclust": (TypiClust(cluster_algo_dict={"random_state": seed}, **shared), {}),
        "skactiveml-badge": (Badge(**shared), {"clf": learner}),
    }[name]
    figures = {}
    for count in range(ROUND, MARKS[-1] + 1, ROUND):
        picked = picker.query(x, y, batch_size=ROUND, **given)
        y[picked] = split.y_train[picked]
        if count in MARKS:
            figures[f"at {count}"] = np.mean(learner.fit(x, y).predict(split.x_test) == split.y_test)
    return figures


def draw(curves: dict[str, Figures]) -> None:
    from matplotlib.figure import Figure

    panels = {
        "Uncertainty and disagreement": OURS[2:8],
        "Error and coverage": OURS[8:],
        "scikit-activeml, logistic regression": PEERS,
    }
    figure = Figure(figsize=(12, 4.4), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        for name in (name for name in ("auto", "random", *names) if name in curves):
            style = {"auto": "k-o", "random": "k:o"}.get(name, "-o")
            axes.plot(MARKS, [100 * curves[name][f"at {mark}"] for mark in MARKS], style, ms=3, label=name)
        axes.set(title=title, xlabel="labels", xticks=MARKS)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right", fontsize=9)
    figure.supylabel("BANKING77 test accuracy, % (one seed)", fontsize=10)
    figure.savefig(FIGURE, dpi=90)


def speed(trial: Trial) -> None:
    """The pool is BANKING77's vectors with a little noise, and 770 of them are labelled."""
    split, random = trial.split, np.random.default_rng(0)
    model, known = GMAT.from_bytes(trial.unlabelled(0)), random.choice(len(split.x_train), 770, replace=False)
    labels = [str(label) for label in split.y_train[known]]
    given = dict(zip(known.tolist(), labels, strict=True))
    everything = [given.get(row) for row in range(len(split.x_train))]
    model.teach(split.x_train, everything, previous=dict.fromkeys(map(str, given)))
    for size in (100_000, 200_000):
        x = split.x_train[np.concatenate([known, random.integers(len(split.x_train), size=size - 770)])]
        x[770:] += 0.01 * random.standard_normal(x[770:].shape, dtype=np.float32)
        y = np.array([*labels, *[None] * (size - 770)], dtype=object)
        seconds = []
        for _ in range(3):
            started = time.perf_counter()
            model.query(x, 100, labels=y)
            seconds.append(time.perf_counter() - started)
        tracemalloc.start()
        model.query(x, 100, labels=y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        figures = {
            "seconds": np.median(seconds),
            "pool MB": x.nbytes / 1e6,
            "peak MB outside torch": peak / 1e6,
        }
        show(f"100 from {size:,}", "auto", [figures])


def main(given: argparse.Namespace) -> None:
    trial: Callable[[Callable[[Path], Split]], Trial] = cache(lambda loader: Trial(load(loader, given)))
    compared = [name for name in ("auto", "random") if name in given.methods]
    table = {
        "banking": (datasets.banking, ROUND, MARKS, 0),
        "mnist": (datasets.mnist, 25, (50,), 0),
        "noisy": (datasets.banking, ROUND, MARKS[-1:], 0.1),
    }
    for row, (loader, *plan) in table.items():
        for name in compared if row in given.rows else ():
            show(row, name, (trial(loader).run(name, seed, *plan) for seed in range(given.seeds)))
    if "every-round" in given.rows:
        marks = range(ROUND, MARKS[-1] + 1, ROUND)
        show("every-round", "auto", [trial(datasets.banking).run("auto", 0, ROUND, marks)])
    if "curves" in given.rows:
        curves, banking = {}, trial(datasets.banking)
        for name in given.methods:
            curves[name] = (
                peer(banking.split, name, 0) if name in PEERS else banking.run(name, 0, ROUND, MARKS, 0)
            )
            show("curves", name, [curves[name]])
        if len(curves) == len(OURS + PEERS) and not given.validation:
            draw(curves)
    if "speed" in given.rows:
        speed(trial(datasets.banking))


if __name__ == "__main__":
    main(options(__doc__, ["banking", "mnist", "noisy", "every-round", "curves", "speed"], OURS + PEERS))
