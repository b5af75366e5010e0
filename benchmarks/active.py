"""Accuracy from few labels, with the data set's own as the oracle: python -m benchmarks.active"""

import argparse
import json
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
from benchmarks.table import Figures, load, show
from gmat import GMAT
from gmat.records import Array, Strategy

# A generated sample has no label in a data set, so `synthesis` has no curve.
OURS = [name for name in get_args(Strategy) if name != "synthesis"]
PEERS = ["skactiveml-margin", "skactiveml-typiclust", "skactiveml-badge"]
ROUND = 77
MARKS = (154, 385, 770)
# scikit-activeml's BADGE writes out 77 x 384 numbers per candidate and reads them all for each pick.
BADGE_CANDIDATES = 2000
ROWS = ["banking", "mnist", "noisy", "every-round", "curves", "speed"]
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
    pickers: dict[str, tuple[Any, dict[str, Any]]] = {
        "skactiveml-margin": (UncertaintySampling(method="margin_sampling", **shared), {"clf": learner}),
        "skactiveml-typiclust": (TypiClust(cluster_algo_dict={"random_state": seed}, **shared), {}),
        "skactiveml-badge": (Badge(**shared), {"clf": learner}),
    }
    picker, given = pickers[name]
    figures, random = {}, np.random.default_rng(seed)
    for count in range(ROUND, MARKS[-1] + 1, ROUND):
        if isinstance(picker, Badge):
            given["candidates"] = random.choice(np.flatnonzero(y < 0), BADGE_CANDIDATES, replace=False)
        picked = picker.query(x, y, batch_size=ROUND, **given)
        y[picked] = split.y_train[picked]
        if count in MARKS:
            figures[f"at {count}"] = np.mean(learner.fit(x, y).predict(split.x_test) == split.y_test)
    return figures


def curves(trial: Trial, given: argparse.Namespace) -> None:
    """Each curve joins those that `--out` already holds. The chart is drawn once all are there."""
    saved = json.loads(given.out.read_text()) if given.out and given.out.exists() else {}
    found = saved.setdefault("validation" if given.validation else "test", {})
    for name in given.methods:
        found[name] = peer(trial.split, name, 0) if name in PEERS else trial.run(name, 0, ROUND, MARKS, 0)
        show("curves", name, [found[name]])
        if given.out:
            given.out.write_text(json.dumps(saved, indent=1))
    if given.validation:
        return
    if missing := [name for name in OURS + PEERS if name not in found]:
        print(f"The chart was not drawn. It still needs: {' '.join(missing)}")
    else:
        draw(found, FIGURE)


def draw(found: dict[str, Figures], path: Path) -> None:
    from matplotlib.figure import Figure

    panels = {
        "Uncertainty and disagreement": OURS[2:8],
        "Error and coverage": OURS[8:],
        "scikit-activeml, logistic regression": PEERS,
    }
    figure = Figure(figsize=(12, 6), layout="constrained")
    for axes, (title, names) in zip(figure.subplots(1, 3, sharey=True), panels.items(), strict=True):
        for name in ("auto", "random", *names):
            style = {"auto": "k-o", "random": "k:o"}.get(name, "-o")
            axes.plot(MARKS, [100 * found[name][f"at {mark}"] for mark in MARKS], style, ms=3, label=name)
        # `novelty` starts below the axis, where it would squeeze the others together.
        axes.set(title=title, xlabel="labels", xticks=MARKS, ylim=(45, 95))
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.12), ncols=2, frameon=False)
    figure.axes[0].set_ylabel("BANKING77 test accuracy, % (one seed)")
    figure.savefig(path, dpi=90)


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
        # By each column's spread: three hardly vary, and noise there would make every row strange.
        x[770:] += 0.2 * split.x_train.std(0) * random.standard_normal(x[770:].shape, dtype=np.float32)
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
        curves(trial(datasets.banking), given)
    if "speed" in given.rows:
        speed(trial(datasets.banking))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    datasets.add_data_option(parser)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--methods", nargs="*", choices=OURS + PEERS, default=OURS + PEERS)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--validation", action="store_true", help="for tuning: leave the test rows alone")
    parser.add_argument("--out", type=Path, help="a JSON file that gathers the curves of several runs")
    main(parser.parse_args())
