"""Learning batch by batch, with each deleted before the next: python -m benchmarks.continual"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks import datasets
from benchmarks.datasets import Split
from benchmarks.table import Figures, clustering, load, options, show
from gmat import GMAT
from gmat.records import Array

METHODS = ["gmat", "all-at-once", "no-replay"]


def stream(split: Split, method: str, seed: int, *, per_batch: int, labelled: bool = True) -> Figures:
    """`no-replay` remembers nothing: each batch is learned without anything standing in for the old ones."""
    random, classes = np.random.default_rng(seed), np.unique(split.y_train)
    # The digits and garments come in their customary pairs; the intents in an order drawn by the seed.
    tasks = (classes if per_batch == 2 else random.permutation(classes)).reshape(-1, per_batch)
    order, model = random.permutation(len(split.y_train)), GMAT(seed=seed)
    seconds, kept, errors, worst, held = 0.0, [], [], [], 0
    for number, task in enumerate([classes] if method == "all-at-once" else tasks):
        rows = order[np.isin(split.y_train[order], task)]
        old = split.x_test[np.isin(split.y_test, tasks[:number])]
        before = model.assign(old).prototype if number and method != "no-replay" else None
        started = time.perf_counter()
        learn = model.fit if method == "no-replay" else model.partial_fit
        report = learn(split.x_train[rows], split.y_train[rows] if labelled else None).report
        seconds += time.perf_counter() - started
        model.forget()
        if before is not None and report is not None and report.retained is not None:
            same = model.assign(old).prototype == before
            kept.append(same.mean())
            errors.append(abs(report.retained - same.mean()))
            worst += [
                abs(r.retained - same[before == r.prototype].mean())
                for r in report.retention
                if r.prototype in before
            ]
            held += report.held_reason is not None
    answers = model.predict(split.x_test)
    figures: dict[str, float] = {"count": len(model.prototypes), "s": seconds}
    figures |= (
        {"accuracy": (answers == split.y_test.astype(str)).mean()}
        if labelled
        else clustering(split.y_test, answers)
    )
    figures["flagged"] = model.assign(split.x_test).is_novel.mean()
    if kept:
        figures |= {"kept": float(np.mean(kept)), "least kept": min(kept), "held": held}
        figures |= {
            "report's largest error": max(errors),
            "its mean error per prototype": float(np.mean(worst)),
        }
    return figures


def novelty(split: Split, seed: int) -> Figures:
    model = GMAT(seed=seed).fit(split.x_train[split.y_train < 4])
    answer, new = model.assign(split.x_test), split.y_test >= 4
    return {
        "AUROC": roc_auc_score(new, answer.novelty_score),
        "familiar flagged": answer.is_novel[~new].mean(),
        "new flagged": answer.is_novel[new].mean(),
    }


def _without(split: Split, intent: int, seed: int, labelled: bool) -> tuple[GMAT, Array, Array]:
    """A model without the intent, 2,000 fresh rows of the others, and 80 of the intent."""
    random = np.random.default_rng(seed)
    known = split.y_train != intent
    model = GMAT(seed=seed).fit(split.x_train[known], split.y_train[known] if labelled else None)
    familiar = random.permutation(split.x_test[split.y_test != intent])[:2000]
    unseen = np.concatenate([split.x_train[~known], split.x_test[split.y_test == intent]])
    return model, familiar, random.permutation(unseen)[:80]


def new_intent(split: Split, seed: int, *, labelled: bool) -> Figures:
    large = np.flatnonzero(np.bincount(np.concatenate([split.y_train, split.y_test])) >= 80)
    found, taken, spurious = 0, [], 0
    for intent in np.random.default_rng(seed).choice(large, 10, replace=False):
        model, familiar, unseen = _without(split, intent, seed, labelled)
        report = model.partial_fit(np.concatenate([familiar, unseen])).report
        assert report is not None
        owners = model.assign(unseen).prototype
        shares = [(owners == added).mean() for added in report.added]
        found += int(max(shares, default=0) > 0.5)
        spurious += sum(int(share < 0.1) for share in shares)
        taken.append(np.isin(model.assign(familiar).prototype, report.added).sum())
    return {
        "found of 10": found,
        "spurious prototypes": spurious,
        "familiar rows taken": float(np.mean(taken)),
    }


def familiar_only(split: Split, seed: int, *, labelled: bool) -> Figures:
    model, familiar, _ = _without(split, -1, seed, labelled)
    copy = GMAT.from_bytes(model.to_bytes())
    whole, part = model.partial_fit(familiar).report, copy.partial_fit(familiar[:1000]).report
    assert whole is not None and part is not None
    return {"added": len(whole.added), "s for 1,000 rows": part.seconds}


def small_updates(split: Split, seed: int) -> Figures:
    """Fifty updates of 100 familiar rows, every other one labelled."""
    first, *later = np.split(
        np.random.default_rng(seed).permutation(len(split.x_train))[:10_000], range(5000, 10_000, 100)
    )
    model = GMAT(seed=seed).fit(split.x_train[first], split.y_train[first])
    truth, size, held = split.y_test.astype(str), len(model.to_bytes()), 0
    before = (model.predict(split.x_test) == truth).mean()
    for number, rows in enumerate(later):
        report = model.partial_fit(split.x_train[rows], split.y_train[rows] if number % 2 else None).report
        held += report is not None and report.held_reason is not None
    answer = model.assign(split.x_test)
    return {
        "accuracy before": before,
        "after": (answer.label == truth).mean(),
        "count": len(model.prototypes),
        "size ratio": len(model.to_bytes()) / size,
        "flagged": answer.is_novel.mean(),
        "held": held,
    }


STREAMS: dict[str, tuple[Callable[..., Split], Callable[..., Figures]]] = {
    "split-mnist": (datasets.mnist, partial(stream, per_batch=2)),
    "split-fashion": (datasets.fashion, partial(stream, per_batch=2)),
    "banking": (datasets.banking, partial(stream, per_batch=11)),
    "split-mnist-unlabelled": (datasets.mnist, partial(stream, per_batch=2, labelled=False)),
}
CHECKS: dict[str, tuple[Callable[..., Split], Callable[..., Figures]]] = {
    "novelty": (datasets.mnist, novelty),
    "new-intent": (datasets.banking, partial(new_intent, labelled=True)),
    "new-intent-unlabelled-model": (datasets.banking, partial(new_intent, labelled=False)),
    "familiar": (datasets.banking, partial(familiar_only, labelled=True)),
    "familiar-unlabelled-model": (datasets.banking, partial(familiar_only, labelled=False)),
    "small-updates": (datasets.mnist, small_updates),
}


def run_row(row: str, given: argparse.Namespace) -> None:
    loader, measure = (STREAMS | CHECKS)[row]
    split = load(loader, given)
    if row in CHECKS and "gmat" in given.methods:
        show(row, "gmat", (measure(split, seed) for seed in range(given.seeds)))
    for method in given.methods if row in STREAMS else ():
        show(
            row,
            method,
            (measure(split, method, seed) for seed in range(given.seeds if method == "gmat" else 1)),
        )


if __name__ == "__main__":
    arguments = options(__doc__, STREAMS | CHECKS, METHODS)
    for name in arguments.rows:
        run_row(name, arguments)
