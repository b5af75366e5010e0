"""Trained encoders, and what each term of their loss is worth: python -m benchmarks.encoders"""

import argparse
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.table import Figures, clustering, load, options, show
from gmat import GMAT
from gmat.learn.training.loss import WEIGHTS

TERM_ROWS = 5000


def _some(split: Split, count: int, seed: int) -> Split:
    rows = np.random.default_rng(seed).permutation(len(split.y_train))[:count]
    return replace(split, x_train=split.x_train[rows], y_train=split.y_train[rows])


def one_fit(split: Split, encoder: str, seed: int) -> Figures:
    """No labels and no count. The error is in pixels, beside that of as many principal components."""
    started = time.perf_counter()
    model = GMAT(encoder=encoder, seed=seed).fit(split.x_train)
    figures = {"count": len(model.prototypes), "s": time.perf_counter() - started}
    train, test = (x.reshape(len(x), -1).astype(np.float32) for x in (split.x_train, split.x_test))
    axes = PCA(model.settings.latent_width, random_state=seed).fit(train)
    linear = np.square(axes.inverse_transform(axes.transform(test)) - test).mean()
    error = np.square(model.reconstruct(split.x_test).samples.reshape(test.shape) - test).mean()
    return figures | clustering(split.y_test, model.predict(split.x_test)) | {"error/PCA": error / linear}


def in_pairs(
    split: Split, encoder: str, seed: int, *, labelled: bool = True, third: bool = False, **settings: Any
) -> Figures:
    """Two classes at a time. With `third`, a third of the rows, and the seed orders the pairs."""
    model, pairs = GMAT(encoder=encoder, seed=seed, **settings), np.arange(10).reshape(5, 2)
    if third:
        split, pairs = (
            _some(split, len(split.y_train) // 3, seed),
            np.random.default_rng(seed).permutation(pairs),
        )
    seconds, flagged, held, figures = 0.0, [], 0, {}
    for number, pair in enumerate(pairs, 1):
        rows = np.isin(split.y_train, pair)
        report = model.partial_fit(split.x_train[rows], split.y_train[rows] if labelled else None).report
        assert report is not None
        seconds, held = seconds + report.seconds, held + (report.held_reason is not None)
        answer, known = model.assign(split.x_test), np.isin(split.y_test, pairs[:number])
        flagged.append(answer.is_novel[known].mean())
        if number == 2:
            figures["AUROC after two pairs"] = roc_auc_score(~known, answer.novelty_score)
    if labelled:
        figures["accuracy"] = (answer.label == split.y_test.astype(str)).mean()
    else:
        figures |= clustering(split.y_test, answer.prototype)
    figures |= {"least flagged": min(flagged), "most flagged": max(flagged)}
    return figures | {"count": len(model.prototypes), "held": held, "s": seconds}


def without(split: Split, encoder: str, seed: int, term: str) -> Figures:
    """On fewer rows: one fit with no labels, and labelled pairs with replay alone."""
    few = _some(split, TERM_ROWS, seed)
    with patch.dict(WEIGHTS, {term: 0}):
        fit, pairs = one_fit(few, encoder, seed), in_pairs(few, encoder, seed, memory_rows=0)
    return {name: fit[name] for name in ("count", "NMI", "error/PCA")} | {"accuracy": pairs["accuracy"]}


ROWS: dict[str, Callable[[Split, str, int], Figures]] = {
    "mnist": one_fit,
    "fashion": one_fit,
    "replay": partial(in_pairs, memory_rows=0),
    "replay-third": partial(in_pairs, memory_rows=0, third=True),
    "memory": in_pairs,
    "unlabelled": partial(in_pairs, labelled=False),
    **{f"without-{term}": partial(without, term=term) for term in ("nothing", *WEIGHTS)},
}


def run_row(row: str, given: argparse.Namespace) -> None:
    split = load(datasets.fashion if row == "fashion" else datasets.mnist, given)
    for encoder in given.methods:
        runs = []
        for seed in range(1 if row.startswith("without") else given.seeds):
            runs.append(ROWS[row](split, encoder, seed))
            show(row, f"{encoder}, seed {seed}", runs[-1:])
        show(row, encoder, runs)


if __name__ == "__main__":
    arguments = options(__doc__, ROWS, ["mlp", "cnn"])
    for name in arguments.rows:
        run_row(name, arguments)
