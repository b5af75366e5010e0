"""What users cluster with today. Each returns the test rows' clusters, and how many it found."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import normalized_mutual_info_score
from sklearn.mixture import BayesianGaussianMixture
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.datasets import Split
from gmat.records import Array

MIXTURE_ROWS = 10_000  # more would take a Dirichlet-process mixture many minutes
SELECTION = "cluster_selection_method"


def _flat(split: Split) -> tuple[Array, Array]:
    train, test = (x.reshape(len(x), -1).astype(np.float32) for x in (split.x_train, split.x_test))
    return train, test


def k_means(split: Split, seed: int) -> tuple[Array, int]:
    """Given the true count, which no other method is."""
    (train, test), count = _flat(split), len(set(split.y_train))
    return KMeans(count, random_state=seed).fit(train).predict(test), count


def dirichlet(split: Split, seed: int, *, tuned: bool) -> tuple[Array, int]:
    """On at most 50 principal components. It has no usable default bound on the count, so it gets 100.

    Tuned: the best covariance type and bound, by the training labels.
    """
    train, test = _flat(split)
    train, truth = train[:MIXTURE_ROWS], split.y_train[:MIXTURE_ROWS]
    reduce = PCA(min(50, train.shape[1]), random_state=seed).fit(train)
    train, test = reduce.transform(train).astype(float), reduce.transform(test).astype(float)
    count = len(set(truth))
    grid = (
        [(shape, n) for shape in ("full", "tied") for n in (count, 2 * count)] if tuned else [("full", 100)]
    )
    with warnings.catch_warnings(action="ignore"):
        fits = [
            BayesianGaussianMixture(n_components=n, covariance_type=shape, random_state=seed).fit(train)
            for shape, n in grid
        ]
    best = max(fits, key=lambda fit: normalized_mutual_info_score(truth, fit.predict(train)))
    return best.predict(test), len(set(best.predict(train)))


def umap_hdbscan(split: Split, seed: int, *, tuned: bool) -> tuple[Array, int]:
    """A test row joins the cluster of its nearest clustered rows, so none is left as noise.

    Tuned: UMAP packs tightly, as its authors advise for clustering. Its neighbours, and HDBSCAN's minimum
    size and selection, are the best by the training labels.
    """
    from umap import UMAP

    train, test = _flat(split)
    reducers: list[dict[str, Any]] = [{}]
    clusterers: list[dict[str, Any]] = [{}]
    if tuned:
        reducers = [{"n_neighbors": count, "min_dist": 0.0, "n_components": 5} for count in (10, 30)]
        clusterers = [
            {"min_cluster_size": size, "min_samples": size if size <= 30 else 10, SELECTION: selection}
            for size in (15, 30, 100, 500, 1500)
            if len(train) / 500 <= size <= len(train) / 10
            for selection in ("eom", "leaf")
        ]
    answers = []
    for reducer in reducers:
        with warnings.catch_warnings(action="ignore"):
            reduce = UMAP(random_state=seed, **reducer).fit(train)
            placed = reduce.transform(test)
        for clusterer in clusterers:
            found = HDBSCAN(copy=True, **clusterer).fit_predict(reduce.embedding_)
            kept = found >= 0 if found.max() >= 0 else found < 0
            nearest = KNeighborsClassifier().fit(reduce.embedding_[kept], found[kept])
            quality = normalized_mutual_info_score(split.y_train, nearest.predict(reduce.embedding_))
            answers.append((quality, nearest.predict(placed), len(nearest.classes_)))
    return max(answers, key=lambda answer: answer[0])[1:]


PEERS: dict[str, Callable[[Split, int], tuple[Array, int]]] = {
    "k-means": k_means,
    "dirichlet": partial(dirichlet, tuned=False),
    "dirichlet-tuned": partial(dirichlet, tuned=True),
    "umap-hdbscan": partial(umap_hdbscan, tuned=False),
    "umap-hdbscan-tuned": partial(umap_hdbscan, tuned=True),
}
