"""Gaussians over only the features that a row has, for many rows at once, each with gaps of its own.

All of it is in float64. Rows with the same gaps share a factorisation, and no step loops over rows.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from gmat.inference.blocks import pieces
from gmat.learn.rows import places
from gmat.records import Array

PAIRS = 4096  # of a row and a leaf, that are worked on together. Their matrices fit in the processor's cache


class Gaps:
    """Which features some rows lack."""

    def __init__(self, x: Array) -> None:
        self.missing = np.isnan(x)
        self.patterns, self.pattern = _distinct(self.missing)  # patterns x width, and each row's

    @cached_property
    def _together(self) -> tuple[Array, list[Array]]:
        """Sets of features that are missing together, as a column's categories are, and who has each."""
        lacking, which = _distinct(self.patterns.T)
        return (~lacking.T).astype(np.float64), list(places(which).values())

    def products(self, left: Array, right: Array) -> Array:
        """Leaves x patterns x n x n: `left @ right.mT` over the features that each pattern has."""
        if len(self.patterns) == 1:
            whole: Array = (left * ~self.patterns[0]) @ right.mT
            return whole[:, None]
        has, sets = self._together
        parts = np.stack([left[..., features] @ right[..., features].mT for features in sets], axis=1)
        summed: Array = has @ parts.reshape(len(left), len(sets), -1)
        return summed.reshape(len(left), len(has), *parts.shape[2:])


def posterior(factors: Array, noise: Array, residual: Array, gaps: Gaps) -> tuple[Array, Array]:
    """Where rows lie along some leaves' axes. `residual` is leaves x rows x width, with 0 in the gaps.

    Returns the means, leaves x rows x rank, and for each leaf and pattern an R with the covariance `R.T @ R`.
    """
    slopes = factors / noise[:, None]
    root = np.linalg.inv(np.linalg.cholesky(gaps.products(slopes, factors) + np.eye(factors.shape[1])))
    pull = residual @ slopes.mT
    if len(gaps.patterns) == 1:
        return pull @ root[:, 0].mT @ root[:, 0], root
    own = root[:, gaps.pattern]
    return ((pull[:, :, None] @ own.mT) @ own)[:, :, 0], root


class Marginals:
    """Each row's squared Mahalanobis distance to each leaf's marginal, and that one's log-determinant."""

    def __init__(self, mean: Array, factors: Array, noise: Array, *, narrow: bool) -> None:
        self._centre = mean.mean(0, dtype=np.float64)  # or the expanded squares would cancel
        self._mean, self._factors, self._noise, self._narrow = mean, factors, noise, narrow

    def of(self, x: Array) -> Array:
        """Both, as 2 x rows x leaves."""
        found = np.empty((2, len(x), len(self._mean)))
        x = x - self._centre
        for rows, leaves, squared, log_det in self._by_submatrices(x) if self._narrow else self._by_rank(x):
            found[0, rows, leaves], found[1, rows, leaves] = squared, log_det
        return found

    @cached_property
    def _dense(self) -> tuple[Array, Array, Array, Array, Array]:
        """With leaves last: the means, covariances, precisions, log-determinants, and `_pulls`' slopes."""
        mean, factors = self._mean - self._centre, self._factors.astype(np.float64)
        covariance = factors.mT @ factors + self._noise[:, None] * np.eye(mean.shape[1])
        precision = np.linalg.inv(covariance)
        pull = np.concatenate([precision, -mean[:, None] @ precision], axis=1)
        slopes = np.concatenate([pull, -pull @ mean[:, :, None]], axis=2)
        mean, covariance, precision, slopes = (
            np.ascontiguousarray(np.moveaxis(each, 0, -1)) for each in (mean, covariance, precision, slopes)
        )
        return mean, covariance, precision, np.linalg.slogdet(covariance.T)[1], slopes

    def _by_submatrices(self, x: Array) -> Iterator[tuple[Array, slice, Array, Array]]:
        """From the covariance of what a row has, or the precision of what it lacks, whichever is smaller.

        The marginal's distance is the least that any filling of the gaps has. From a filling whose pull is v,
        that saves `v @ inv(precision) @ v`, over the gaps.
        """
        mean, covariance, precision, whole, slopes = self._dense
        gaps, width = Gaps(x), x.shape[1]
        lifted = np.column_stack([np.where(gaps.missing, 0, x), np.ones(len(x))])
        order = gaps.pattern.argsort()
        for count, alike in places(gaps.missing.sum(1)[order]).items():
            few = 2 * count <= width
            for piece in pieces(len(alike), PAIRS // len(whole)):
                rows = order[alike[piece]]
                patterns, own = np.unique(gaps.pattern[rows], return_inverse=True)
                chosen = (gaps.patterns[patterns] == few).nonzero()[1].reshape(len(patterns), -1).T
                root = _cholesky((precision if few else covariance)[chosen[:, None], chosen])
                at = np.arange(len(rows)), chosen[:, own]
                if few:
                    pull = (lifted[rows] @ slopes.reshape(width + 1, -1)).reshape(len(rows), width + 1, -1)
                    saved, log_det = _measured(root, own, pull[at])
                    yield rows, slice(None), (lifted[rows, None] @ pull)[:, 0] - saved, whole + log_det
                else:
                    yield rows, slice(None), *_measured(root, own, x[rows][at][..., None] - mean[at[1]])

    def _by_rank(self, x: Array) -> Iterator[tuple[slice, slice, Array, Array]]:
        """By Woodbury's identity. A leaf's mean goes through each product as one more of its axes."""
        for rows in pieces(len(x), PAIRS // 4):
            gaps = Gaps(x[rows])
            filled = np.where(gaps.missing, 0, x[rows])
            squares, has = np.square(filled), (~gaps.patterns).astype(np.float64)
            for leaves in pieces(len(self._mean), PAIRS // max(len(filled), x.shape[1] // 8)):
                noise = self._noise[leaves].astype(np.float64)
                axes = np.concatenate([self._factors[leaves], self._mean[leaves, None] - self._centre], 1)
                slopes = axes / noise[:, None]
                inner = gaps.products(slopes, axes)
                linear = (slopes.reshape(-1, x.shape[1]) @ filled.T).reshape(*slopes.shape[:2], -1)
                offsets = inner[:, gaps.pattern, -1].T
                pure = squares @ (1 / noise).T - 2 * linear[:, -1].T + offsets[-1]
                root = np.linalg.cholesky(inner[..., :-1, :-1] + np.eye(axes.shape[1] - 1))
                pull = np.ascontiguousarray(linear.transpose(1, 2, 0)[:-1] - offsets[:-1])
                saved, log_det = _measured(root.transpose(2, 3, 1, 0), gaps.pattern, pull)
                yield rows, leaves, pure - saved, log_det + (has @ np.log(noise).T)[gaps.pattern]


def _cholesky(matrices: Array) -> Array:
    """In place, for n x n x patterns x leaves. LAPACK takes longer to start on a small one than to finish."""
    for j in range(len(matrices)):
        column = matrices[j:, j]
        column -= np.einsum("ikpl,kpl->ipl", matrices[j:, :j], matrices[j, :j])
        column /= np.sqrt(np.maximum(column[0], 1e-300, out=column[0]))
    return matrices


def _measured(root: Array, pattern: Array, vectors: Array) -> tuple[Array, Array]:
    """Rows x leaves: `v @ inv(M) @ v` and M's log-determinant. It uses up the n x rows x leaves vectors."""
    for j in range(len(root)):
        own = root[j, : j + 1][:, pattern]
        vectors[j] -= np.einsum("knl,knl->nl", own[:j], vectors[:j])
        vectors[j] /= own[j]
    return np.einsum("knl,knl->nl", vectors, vectors), 2 * np.log(root.diagonal()).sum(-1)[pattern]


def _distinct(rows: Array) -> tuple[Array, Array]:
    """The distinct rows of booleans, and each row's place among them."""
    if (rows == rows[:1]).all():
        return rows[:1], np.zeros(len(rows), int)
    bits = np.ascontiguousarray(np.packbits(rows, axis=1))
    _, first, which = np.unique(bits.view(f"V{bits.shape[1]}")[:, 0], return_index=True, return_inverse=True)
    return rows[first], which
