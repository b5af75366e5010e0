"""Attention for serving, with every constant computed once. `gmat.mixture.attention` is its reference."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch

from gmat.inference import screening
from gmat.inference.gaps import Marginals
from gmat.mixture.state import State
from gmat.records import Array, Assignments

# While the leaves fit in the processor's cache, OpenBLAS multiplies short blocks without repacking them.
# It has those kernels only for AVX-512. Otherwise one long product is quickest.
CACHED_BYTES = 4 * 2**20 if torch.cpu.get_capabilities().get("avx512_f") else 0
SHORT_BLOCK, LONG_BLOCK = 32, 256
PRODUCTS_AT_ONCE = 2**21
SMALLEST_LOGIT = -60  # keeps denormal numbers, which are many times slower, out of the weights

NEGLIGIBLE = 1e-3  # of the heaviest leaf's weight. A leaf that is surely lighter keeps its screened distance
SCREENED_LEAVES, SCREENED_NUMBERS = 32, 4096  # the fewest leaves, and numbers in each, that repay screening
SCREENED_ROWS = 128
SCREENED_AT_ONCE = 3 * 2**19  # products in one block
CROWDED = 0.4  # past this share of the leaves on the shortlists, one product with them all is quicker

_NO_MARKS = np.fromiter([()], object)


@dataclass(frozen=True, slots=True)
class Scores:
    squared: Array  # rows x leaves: squared Mahalanobis distances
    weights: Array  # rows x leaves
    nearest: Array  # rows: the distance to the nearest leaf


class Scorer:
    """Its leaves are in ascending order of their prototype's id."""

    def __init__(self, known: State) -> None:
        attention = known.attention
        order = attention.owner.argsort(stable=True)

        def array(tensor: Any) -> Array:
            return np.ascontiguousarray(tensor[order].cpu().numpy())

        self.mean, self.factors, self.noise = (
            array(t) for t in (attention.mean, attention.factors, attention.noise)
        )
        self.rest = np.stack([known.leaves[k].rest.cpu().numpy() for k in order.tolist()])
        self.owner, self.label_matrix = array(attention.owner), known.label_table[order.cpu().numpy()]
        self.marginals = Marginals(self.mean, self.factors, self.noise, narrow=known.space.narrow)
        self.ids, self.starts = np.unique(self.owner, return_index=True)
        self.log_support, self.log_share = (array(prior) for prior in attention.priors)
        self.bias, self.temperature = array(attention.bias), known.temperature
        self.typical, self.volume = attention.typical, attention.volume
        self.novelty, self.constants = known.novelty, known.space.constants
        self.tail, self.unlearned = self.novelty.calibration.tail(self.constants), known.space.unlearned
        self.classes = np.array([*known.classes, None], dtype=object)
        self.has_label = np.array([bool(shares) for shares in known.label_shares.values()])
        centre, slopes, offsets, _ = attention.expanded
        self.centre = centre.cpu().numpy()
        # All that is linear in a centred row with a 1 appended: (1 + rank) x (width + 1) x leaves.
        panels = array(torch.cat([slopes.view(*offsets.shape, -1), offsets[:, :, None]], dim=2))
        self.is_cached = panels.nbytes <= CACHED_BYTES
        if self.is_cached:
            self.panels = np.ascontiguousarray(panels.transpose(1, 2, 0))
        else:  # they lie side by side in memory, as one matrix
            self.panels = np.ascontiguousarray(panels.transpose(2, 1, 0)).swapaxes(0, 1)
        leaves = self.mean - self.centre, self.noise, array(attention.woodbury[0])
        shared = (self.noise == self.noise[0]).all()
        self.precision = np.ascontiguousarray(1 / (self.noise[:1] if shared else self.noise).T)
        fitting = min(max(PRODUCTS_AT_ONCE // self.panels[:, 0].size, SHORT_BLOCK), LONG_BLOCK)
        self.block = SHORT_BLOCK if self.is_cached else fitting
        large = len(self.mean) >= SCREENED_LEAVES and self.factors[0].size >= SCREENED_NUMBERS
        self.screen = screening.Screen(*leaves) if screening.AVAILABLE and shared and large else None
        if self.screen:
            self.by_leaf = np.ascontiguousarray(self.panels[:, :-1].transpose(2, 0, 1))
            self.screened_block = max(fitting, SCREENED_AT_ONCE // self.panels[:, 0].size)

    def squared_mahalanobis(self, x: Array) -> Array:
        """Equation 1, squared: rows x leaves. NaN for a row with gaps."""
        lifted = np.empty((len(x), len(self.centre) + 1), self.panels.dtype)
        lifted[:, -1] = 1
        centred = np.subtract(x, self.centre, out=lifted[:, :-1])
        squared = np.empty((len(x), len(self.mean)), self.panels.dtype)
        for start in range(0, len(x), self.block):
            rows = slice(start, start + self.block)
            products = self._products(lifted[rows])
            along = products[1:]
            np.subtract(products[0], np.einsum("rnl,rnl->nl", along, along), out=squared[rows])
        squared += np.square(centred) @ self.precision
        return squared

    def _products(self, lifted: Array) -> Array:
        """(1 + rank) x rows x leaves."""
        if self.is_cached:
            return lifted @ self.panels
        matrix = self.panels.swapaxes(0, 1).reshape(lifted.shape[1], -1)
        return (lifted @ matrix).reshape(len(lifted), len(self.panels), -1).swapaxes(0, 1)

    def _shortlisted(self, x: Array, screen: screening.Screen) -> Array:
        """The same, but estimated for each leaf that is surely not the nearest, and of negligible weight."""
        centred = x - self.centre
        pure = np.square(centred) @ self.precision[:, 0]
        squared, error = screen.estimate(centred, pure)
        least, most = squared - error, squared + error
        nearest = most.min(1)
        heaviest = self._logits(most, nearest, self.bias).max(1, keepdims=True)
        wanted = self._logits(least, nearest, self.bias) >= heaviest + math.log(NEGLIGIBLE)
        wanted |= least <= nearest[:, None]
        if np.count_nonzero(wanted) > CROWDED * wanted.size:
            return self.squared_mahalanobis(x)

        leaf, row = np.divmod(np.flatnonzero(wanted.T), len(x))
        products = np.empty((len(row), len(self.panels)), self.panels.dtype)
        edges = leaf.searchsorted(np.arange(len(self.mean) + 1)).tolist()
        for panel, (start, stop) in zip(self.by_leaf.mT, pairwise(edges), strict=True):
            centred.take(row[start:stop], 0).dot(panel, products[start:stop])
        products += self.panels[:, -1].T.take(leaf, 0)
        along = products[:, 1:]
        squared[row, leaf] = pure[row] + products[:, 0] - np.einsum("nr,nr->n", along, along)
        return squared

    def score(self, x: Array, *, shortlist: bool = False) -> Scores:
        """NaN features are left out: such a row is scored on its marginal.

        With `shortlist`, the distances to leaves of negligible weight may be estimates.
        """
        x = x.astype(self.mean.dtype, copy=False)
        news = None
        if self.unlearned and (unseen := np.nan_to_num(x[:, self.unlearned])).any():
            news, x = (np.square(unseen) / self.noise[0, self.unlearned]).sum(1), x.copy()
            x[:, self.unlearned] -= unseen
        if shortlist and self.screen and len(x) >= SCREENED_ROWS:
            blocks = np.array_split(x, math.ceil(len(x) / self.screened_block))
            squared = np.concatenate([self._shortlisted(block, self.screen) for block in blocks])
        else:
            squared = self.squared_mahalanobis(x)
        bias, assumed = self._marginalise(x, squared) if np.isnan(squared[:, 0]).any() else (self.bias, 0.0)
        np.maximum(squared, 0, out=squared)
        nearest = squared.min(1) + assumed
        logits = self._logits(squared, nearest, bias)
        logits -= logits.max(1, keepdims=True)
        weights = np.exp(np.maximum(logits, SMALLEST_LOGIT, out=logits), out=logits)
        weights /= weights.sum(1, keepdims=True)
        if news is not None:
            squared, nearest = squared + news[:, None], nearest + news
        return Scores(squared, weights, np.sqrt(nearest))

    def _logits(self, squared: Array, nearest: Array, bias: Array) -> Array:
        """The softmin's argument (equation 2), as in `Attention.logits`."""
        heat = self.temperature * np.maximum(nearest / self.typical, 1)
        return (bias - squared / 2) / heat[:, None] + self.log_share

    def _marginalise(self, x: Array, squared: Array) -> tuple[Array, Any]:
        """Correct `squared` for rows with gaps. Returns their biases and the gaps' assumed distance."""
        missing = np.isnan(x)
        bias, rows = np.tile(self.bias, (len(x), 1)), np.flatnonzero(missing.any(1))
        squared[rows], log_det = self.marginals.of(x[rows])
        bias[rows] = self.log_support - self.volume * (log_det - log_det.min(1, keepdims=True)) / 2
        return bias, self.typical * missing.mean(1)

    def per_prototype(self, weights: Array) -> Array:
        return weights if len(self.ids) == len(self.owner) else np.add.reduceat(weights, self.starts, axis=1)

    def answer(
        self,
        leaf_weights: Array,
        distance: Array,
        false_alarm_rate: float,
        checks: int = 1,
        keep: bool = True,
    ) -> Assignments:
        """`distance` is the largest of so many `checks`, which share the rate. `keep` is for the weights."""
        weights, calibration = self.per_prototype(leaf_weights), self.novelty.calibration
        best, rows = weights.argmax(1), np.arange(len(weights))
        if len(self.classes) > 1:
            # A prototype with no label of its own doesn't borrow its neighbour's.
            known, shares = self.has_label[best], leaf_weights @ self.label_matrix
            likeliest = shares.argmax(1)
            label = np.where(known, likeliest, -1)
            confidence = np.where(known, np.minimum(shares[rows, likeliest], 1), np.nan)
        else:
            label, confidence = np.full(len(rows), -1), np.full(len(rows), np.nan)
        return Assignments(
            prototype=self.ids[best],
            weight=np.minimum(weights[rows, best], 1),
            weights=weights if keep else weights[:, :0],
            label=self.classes[label],
            confidence=confidence,
            novelty_score=distance / self._typical(checks),
            is_novel=distance > self.tail.threshold(false_alarm_rate / checks),
            marks=_NO_MARKS.repeat(len(rows)),
            notes=calibration.shortfall(false_alarm_rate),
        )

    def threshold(self, false_alarm_rate: float, checks: int = 1) -> float:
        """The novelty score past which `answer` flags a sample."""
        return self.tail.threshold(false_alarm_rate / checks) / self._typical(checks)

    def _typical(self, checks: int) -> float:
        if checks == 1:
            return self.novelty.calibration.typical
        return max(self.tail.threshold(1 - 0.5 ** (1 / checks)), 0.5)
