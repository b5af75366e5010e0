"""Attention for serving: NumPy, with every constant computed once. `gmat.attention` is its reference."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmat.knowledge import Knowledge
from gmat.records import Assignments

Array = NDArray[Any]

BLOCK = 256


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
        self.centre = self.mean.mean(0)
        mean, projection = self.mean - self.centre, array(attention.woodbury[0])
        self.precision = np.ascontiguousarray((1 / self.noise).T)
        self.linear = np.ascontiguousarray((-2 * mean / self.noise).T)
        self.constant = (mean**2 / self.noise).sum(1)
        self.projection = np.ascontiguousarray(projection.reshape(-1, projection.shape[2]).T)
        self.offset = np.einsum("lrd,ld->lr", projection, mean)

    def score(self, x: Array) -> Scores:
        """NaN features are left out: such a row is scored on its marginal."""
        x = x.astype(self.mean.dtype, copy=False)
        squared = np.empty((len(x), len(self.mean)), x.dtype)
        for start in range(0, len(x), BLOCK):
            block = x[start : start + BLOCK] - self.centre
            along = (block @ self.projection).reshape(len(block), *self.offset.shape) - self.offset
            plain = (block * block) @ self.precision + block @ self.linear + self.constant
            squared[start : start + BLOCK] = plain - np.einsum("nlr,nlr->nl", along, along)
        bias, assumed = self.bias, 0.0
        if np.isnan(squared[:, 0]).any():
            bias, assumed = self._marginalise(x, squared)
        np.maximum(squared, 0, out=squared)
        nearest = squared.min(1) + assumed
        heat = self.temperature * np.maximum(nearest / self.typical, 1)
        logits = (bias - squared / 2) / heat[:, None] + self.log_share
        weights = np.exp(np.maximum(logits - logits.max(1, keepdims=True), -60))
        return Scores(squared, weights / weights.sum(1, keepdims=True), np.sqrt(nearest))

    def _marginalise(self, x: Array, squared: Array) -> tuple[Array, Any]:
        """Correct `squared` for rows with gaps. Returns each row's bias, and the distance assumed for its gaps."""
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
        return np.add.reduceat(weights, self.starts, axis=1)

    def assign(self, x: Array, false_alarm_rate: float) -> Assignments:
        scores = self.score(x)
        weights = self.per_prototype(scores.weights)
        best, rows = weights.argmax(1), np.arange(len(x))
        label, confidence = np.full(len(x), -1), np.full(len(x), np.nan)
        if len(self.classes) > 1:
            # A prototype with no label of its own doesn't borrow its neighbour's.
            known, shares = self.has_label[best], scores.weights @ self.label_matrix
            label = np.where(known, shares.argmax(1), -1)
            confidence = np.where(known, np.minimum(shares.max(1), 1), np.nan)
        return Assignments(
            prototype=self.ids[best],
            weight=np.minimum(weights[rows, best], 1),
            weights=weights,
            label=self.classes[label],
            confidence=confidence,
            novelty_score=scores.nearest / self.calibration.typical,
            is_novel=scores.nearest > self.calibration.threshold(false_alarm_rate),
        )
