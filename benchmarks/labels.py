"""Wrong labels: finding them, correcting them, and holding updates for them: python -m benchmarks.labels"""

import argparse
import warnings
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.table import Figures, options, show
from gmat import GMAT
from gmat.records import Array

ROWS, WRONG, TESTED = 1500, 30, 3000
CLEAN_UPDATES, BAD_UPDATES, UPDATE_ROWS = 100, 20, 60
INTENTS = 15
METHODS = ["gmat", "cleanlab", "updates"]


def _among(split: Split, classes: Any) -> tuple[Array, Array]:
    x, y = np.concatenate([split.x_train, split.x_test]), np.concatenate([split.y_train, split.y_test])
    return x[np.isin(y, classes)], y[np.isin(y, classes)]


def digits(folder: Path, tuning: bool, seed: int) -> tuple[Array, Array]:
    return _among(datasets.mnist(folder), [2, 5, 6, 8] if tuning else [0, 1, 3, 4, 7, 9])


def tickets(folder: Path, tuning: bool, seed: int) -> tuple[Array, Array]:
    """Tuning has the odd intents, and the report the even ones."""
    drawn = np.random.default_rng(seed).permutation(np.arange(tuning, 77, 2))[:INTENTS]
    return _among(datasets.banking(folder), drawn)


def table(folder: Path, tuning: bool, seed: int) -> tuple[Array, Array]:
    x, y = _among(datasets.keel("segment" if tuning else "penbased"), range(100))
    return np.array([{f"c{k}": value for k, value in enumerate(row)} for row in x.tolist()]), y


DATA: dict[str, Callable[[Path, bool, int], tuple[Array, Array]]] = {
    "digits": digits,
    "tickets": tickets,
    "table": table,
}


class Upload:
    """1,500 samples of which 30 have any other label, and further samples to test and to update with."""

    def __init__(self, x: Array, y: Array, seed: int) -> None:
        self.seed, self.random = seed, np.random.default_rng(seed)
        self.classes, self._x, self.y = np.unique(y.astype(str)), x, y.astype(str)
        self.train, self.rest = np.split(self.random.permutation(len(x)), [ROWS])
        self.truth, self.wrong = self.y[self.train], self.random.choice(ROWS, WRONG, replace=False)
        self.given = self.truth.copy()
        self.given[self.wrong] = [self.other(label) for label in self.truth[self.wrong]]
        self.model = GMAT(seed=seed).fit(self.x(self.train), self.given)
        self.clean = GMAT(seed=seed).fit(self.x(self.train), self.truth)

    def x(self, rows: Array) -> Any:
        return self._x[rows].tolist() if self._x.dtype == object else self._x[rows]

    def other(self, label: str) -> str:
        return str(self.random.choice(self.classes[self.classes != label]))

    def found(self, listed: Array, ranked: Array) -> dict[str, float]:
        """`ranked` has the most doubtful first, and may go on past those `listed`."""
        return {
            "listed": len(listed),
            "wrong among them": int(np.isin(listed, self.wrong).sum()),
            f"among the first {WRONG}": int(np.isin(ranked[:WRONG], self.wrong).sum()),
        }

    def accuracy(self, model: GMAT) -> float:
        return model.score(self.x(self.rest[:TESTED]), self.y[self.rest[:TESTED]])


def corrected(upload: Upload) -> Figures:
    model, x = GMAT.from_bytes(upload.model.to_bytes(memory=True)), upload.x(upload.train)
    listed = np.array([int(doubt.sample_id) for doubt in model.doubts(x, upload.given)], int)
    figures = upload.found(listed, listed)
    figures["accuracy before"] = upload.accuracy(model)
    model.teach(x, upload.truth, previous={str(row): upload.given[row] for row in upload.wrong})
    right = model.predict(upload.x(upload.train[upload.wrong])) == upload.truth[upload.wrong]
    return figures | {
        "predicted as corrected": int(right.sum()),
        "accuracy after": upload.accuracy(model),
        "with clean labels": upload.accuracy(upload.clean),
    }


def cleanlab(upload: Upload) -> Figures:
    """Its usual recipe: five-fold logistic regression, here on gmat's features and at the best of three C."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    x, y = upload.model.embed(upload.x(upload.train)), upload.classes.searchsorted(upload.given)
    x = (x - x.mean(0)) / np.sqrt(x.var(0).sum())
    tried = [
        cross_val_predict(LogisticRegression(C=c, max_iter=200), x, y, method="predict_proba")
        for c in (3, 30, 300)
    ]
    best = max(tried, key=lambda shares: np.log(shares[np.arange(len(y)), y]).mean())
    listed = find_label_issues(y, best, return_indices_ranked_by="self_confidence", n_jobs=1)
    return upload.found(listed, get_label_quality_scores(y, best).argsort())


def updates(upload: Upload) -> Figures:
    """Each is tried on the model that learned the wrong labels, and then five mistyped ones."""
    model = GMAT.from_bytes(upload.model.to_bytes())
    typos, rest = np.split(upload.rest, [40])
    model.partial_fit(upload.x(typos), [f"typo{k}" for k in range(5)] + upload.y[typos[5:]].tolist())
    start = model.forget().to_bytes()

    def outcome(rows: Array, labels: Any) -> tuple[bool, bool]:
        report = GMAT.from_bytes(start).partial_fit(upload.x(rows), labels).report
        assert report is not None
        return report.held_reason is not None, any("label" in warning for warning in report.warnings)

    clean, bad = [], []
    for _ in range(CLEAN_UPDATES):
        rows = upload.random.choice(rest, UPDATE_ROWS, replace=False)
        clean.append(outcome(rows, upload.y[rows]))
    for number in range(BAD_UPDATES):  # every other one has a new label, and half come among sound rows
        kind = upload.random.choice(upload.classes)
        rows = upload.random.permutation(rest[upload.y[rest] == kind])[:UPDATE_ROWS]
        sound = upload.random.permutation(rest[upload.y[rest] != kind])[: UPDATE_ROWS * (number % 4 > 1)]
        labels = [upload.other(kind) if number % 2 else "new"] * len(rows) + upload.y[sound].tolist()
        bad.append(outcome(np.concatenate([rows, sound]), labels))
    return {
        "clean held": sum(held for held, _ in clean),
        "clean warned of": sum(warned for _, warned in clean),
        "bad held": sum(held for held, _ in bad),
        "bad held or warned of": sum(map(any, bad)),
    }


def main(given: argparse.Namespace) -> None:
    warnings.simplefilter("ignore")  # of held updates, and of regressions that stop early
    seeds = [seed + 100 * given.validation for seed in range(given.seeds)]
    upload = cache(lambda row, seed: Upload(*DATA[row](given.data, given.validation, seed), seed))
    for row in given.rows:
        for method, measure in zip(METHODS, (corrected, cleanlab, updates), strict=True):
            if method in given.methods:
                show(
                    row, method, (measure(upload(row, s)) for s in seeds[: 1 if measure is updates else None])
                )


if __name__ == "__main__":
    main(options(__doc__, DATA, METHODS))
