"""A map for people: prototypes and samples in the plane."""

import numpy as np
from scipy.spatial import KDTree
from sklearn.manifold import TSNE
from sklearn.utils.extmath import randomized_svd

from gmat.records import Array

FEW = 8  # up to this many prototypes, their principal plane shows them well enough
MANY = 500  # past this many, the plane and t-SNE are rougher, so that the time stays in proportion


class Layout:
    """Prototypes keep their neighbours. A sample lies by those that attend to it."""

    def __init__(self, means: Array, variance: float) -> None:
        self.means = means.astype(np.float64)
        centred = self.means - self.means.mean(0)
        # The filler gives a plane to one or two prototypes, whose means span less.
        filler = 1e-6 * np.random.default_rng(0).normal(size=(2, means.shape[1]))
        spanning, rough = np.vstack([centred, filler]), len(means) > MANY
        svd = randomized_svd(spanning, 2, random_state=0) if rough else np.linalg.svd(spanning, False)
        axes = svd[2][:2]
        self.plane = np.eye(means.shape[1], 2) if means.shape[1] <= 2 else axes.T
        self.positions = centred @ self.plane
        if means.shape[1] > 2 and len(means) > FEW and centred.any():
            tsne = TSNE(perplexity=min(15, len(means) / 3), random_state=0)
            tsne = tsne.set_params(angle=0.8, max_iter=500) if rough else tsne
            self.positions = tsne.fit_transform(centred).astype(np.float64)
            gap = np.median(KDTree(self.positions).query(self.positions, 2)[0][:, 1])
            self.plane = self.plane * gap / np.sqrt(variance + 1e-12) * min(1, means.shape[1] / 32) ** 0.5

    def place(self, x: Array, weights: Array) -> Array:
        return weights @ self.positions + (x - weights @ self.means) @ self.plane
