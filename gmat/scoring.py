"""Attention for serving: NumPy, with every constant computed once. `gmat.attention` is its reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmat.knowledge import Knowledge
from gmat.records import Array, Assignments

# While the leaves fit in the processor's cache, BLAS multiplies short blocks without repacking them.
CACHED_BYTES = 4 * 2**20
SHORT_BLOCK, LONG_BLOCK = 32, 256
SMALLEST_LOGIT = -60  # keeps denormal numbers, which are many times slower, out of the weights


@dataclass(frozen=True, slots=True)
class Scores:
    squared: Array  # rows x leaves: squared Mahalanobis distances
    weights: Array  # rows x leaves
    nearest: Array  # rows: the distance to the nearest leaf


class Scorer:
    """Its leaves are in ascending order of their prototype's id."""

    def __init__(self, known: Knowledge) -> None:
        attention = known.attention
        order = attention.owner.argsort(stable=True)

        def array(tensor: Any) -> Array:
            return np.ascontiguousarray(tensor[order].cpu().numpy())

        self.mean, self.factors, self.noise = (
            array(t) for t in (attention.mean, attention.factors, attention.noise)
        )
        self.rest = np.stack([known.leaves[k].rest.cpu().numpy() for k in order.tolist()])
        self.owner, self.label_matrix = array(attention.owner), array(known.label_matrix)
        self.ids, self.starts = np.unique(self.owner, return_index=True)
        self.log_support, self.log_share = (array(prior) for prior in attention.priors)
        self.bias, self.temperature, self.typical = (
            array(attention.bias),
            known.temperature,
            attention.typical,
        )
        self.calibration = known.calibration
        self.classes = np.array([*known.classes, None], dtype=object)
        self.has_label = np.array([bool(shares) for shares in known.label_shares.values()])
        self.centre = self.mean.mean(0)  # or the expanded squares would cancel
        self.panels = _panels(self.mean - self.centre, self.noise, array(attention.woodbury[0]))
        shared = (self.noise == self.noise[0]).all()
        self.precision = np.ascontiguousarray(1 / (self.noise[:1] if shared else self.noise).T)
        self.block = SHORT_BLOCK if self.panels.nbytes <= CACHED_BYTES else LONG_BLOCK

    def squared_mahalanobis(self, x: Array) -> Array:
        """Equation 1, squared: rows x leaves. NaN for a row with gaps."""
        lifted = np.empty((len(x), len(self.centre) + 1), self.panels.dtype)
        lifted[:, -1] = 1
        centred = np.subtract(x, self.centre, out=lifted[:, :-1])
        squared = np.empty((len(x), len(self.mean)), self.panels.dtype)
        for start in range(0, len(x), self.block):
            rows = slice(start, start + self.block)
            products = lifted[rows] @ self.panels
            along = products[1:]
            np.subtract(products[0], np.einsum("rnl,rnl->nl", along, along), out=squared[rows])
        squared += np.square(centred) @ self.precision
        return squared

    def score(self, x: Array) -> Scores:
        """NaN features are left out: such a row is scored on its marginal."""
        x = x.astype(self.mean.dtype, copy=False)
        squared, bias, assumed = self.squared_mahalanobis(x), self.bias, 0.0
        if np.isnan(squared[:, 0]).any():
            bias, assumed = self._marginalise(x, squared)
        np.maximum(squared, 0, out=squared)
        nearest = squared.min(1) + assumed
        heat = self.temperature * np.maximum(nearest / self.typical, 1)
        logits = (bias - squared / 2) / heat[:, None] + self.log_share
        logits -= logits.max(1, keepdims=True)
        weights = np.exp(np.maximum(logits, SMALLEST_LOGIT, out=logits), out=logits)
        weights /= weights.sum(1, keepdims=True)
        return Scores(squared, weights, np.sqrt(nearest))

    def _marginalise(self, x: Array, squared: Array) -> tuple[Array, Any]:
        """Correct `squared` for rows with gaps. Returns their biases and the gaps' assumed distance."""
        missing = np.isnan(x)
        bias = np.tile(self.bias, (len(x), 1))
        rows = np.flatnonzero(missing.any(1))
        patterns, which = np.unique(missing[rows], axis=0, return_inverse=True)
        for k, gaps in enumerate(patterns):
            noise = self.noise[:, ~gaps].astype(np.float64)
            white = self.factors[:, :, ~gaps] / np.sqrt(noise)[:, None]
            inner = white @ white.mT + np.eye(white.shape[1])
            log_det = np.log(noise).sum(1) + np.linalg.slogdet(inner)[1]
            mine = rows[which == k]
            bias[mine] = self.log_support - (log_det - log_det.min()) / 2
            for block in np.array_split(mine, -(-len(mine) * noise.size // 2**22) or 1):
                residual = (x[block][:, ~gaps].T - self.mean[:, ~gaps, None]) / np.sqrt(noise)[:, :, None]
                along = white @ residual
                squared[block] = ((residual**2).sum(1) - (along * np.linalg.solve(inner, along)).sum(1)).T
        return bias, self.typical * missing.mean(1)

    def per_prototype(self, weights: Array) -> Array:
        return weights if len(self.ids) == len(self.owner) else np.add.reduceat(weights, self.starts, axis=1)

    def assign(self, x: Array, false_alarm_rate: float) -> Assignments:
        scores = self.score(x)
        weights = self.per_prototype(scores.weights)
        best, rows = weights.argmax(1), np.arange(len(x))
        if len(self.classes) > 1:
            # A prototype with no label of its own doesn't borrow its neighbour's.
            known, shares = self.has_label[best], scores.weights @ self.label_matrix
            likeliest = shares.argmax(1)
            label = np.where(known, likeliest, -1)
            confidence = np.where(known, np.minimum(shares[rows, likeliest], 1), np.nan)
        else:
            label, confidence = np.full(len(x), -1), np.full(len(x), np.nan)
        return Assignments(
            prototype=self.ids[best],
            weight=np.minimum(weights[rows, best], 1),
            weights=weights,
            label=self.classes[label],
            confidence=confidence,
            novelty_score=scores.nearest / self.calibration.typical,
            is_novel=scores.nearest > self.calibration.threshold(false_alarm_rate),
        )


def _panels(mean: Array, noise: Array, projection: Array) -> Array:
    """All that is linear in a row with a 1 appended: (1 + rank) x (width + 1) x leaves.

    The first panel gives the diagonal distance less its pure squares. Each other gives the row's position
    along one axis of every leaf; those positions' squares are what the correlations take off the distance.
    """
    mean, weighted = mean.astype(np.float64), mean / noise.astype(np.float64)
    slopes = np.concatenate([-2 * weighted[:, None], projection], axis=1, dtype=noise.dtype)
    offsets = np.column_stack([(mean * weighted).sum(1), -np.einsum("lrd,ld->lr", projection, mean)])
    panels = np.concatenate([slopes, offsets[:, :, None]], axis=2, dtype=noise.dtype)
    return np.ascontiguousarray(panels.transpose(1, 2, 0))
