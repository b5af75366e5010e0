"""What users cluster with today. Each returns the test rows' clusters, and how many it found."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.metrics import normalized_mutual_info_score
from sklearn.mixture import BayesianGaussianMixture
from sklearn.neighbors import KNeighborsClassifier

from benchmarks.datasets import Split
from gmat.records import Array

MIXTURE_ROWS = 10_000  # more would take a Dirichlet-process mixture many minutes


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

    Tuned: UMAP as its authors advise for clustering, and the best minimum size by the training labels.
    """
    from umap import UMAP

    train, test = _flat(split)
    advised = {"n_neighbors": 30, "min_dist": 0.0, "n_components": 5} if tuned else {}
    with warnings.catch_warnings(action="ignore"):
        reduce = UMAP(random_state=seed, **advised).fit(train)
        train, test = reduce.embedding_, reduce.transform(test)
    answers = []
    for size in [size for size in (15, 30, 100, 500) if size < len(train) / 2] if tuned else [5]:
        found = HDBSCAN(min_cluster_size=size, min_samples=size if size <= 30 else 10, copy=True).fit_predict(
            train
        )
        kept = found >= 0 if found.max() >= 0 else found < 0
        nearest = KNeighborsClassifier().fit(train[kept], found[kept])
        quality = normalized_mutual_info_score(split.y_train, nearest.predict(train))
        answers.append((quality, nearest.predict(test), len(nearest.classes_)))
    return max(answers, key=lambda answer: answer[0])[1:]


PEERS: dict[str, Callable[[Split, int], tuple[Array, int]]] = {
    "k-means": k_means,
    "dirichlet": partial(dirichlet, tuned=False),
    "dirichlet-tuned": partial(dirichlet, tuned=True),
    "umap-hdbscan": partial(umap_hdbscan, tuned=False),
    "umap-hdbscan-tuned": partial(umap_hdbscan, tuned=True),
}
