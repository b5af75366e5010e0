"""Embeddings in about a hundred bytes each, from which distances can be estimated.

A sketch holds a sample's offset from its prototype's mean: rotated at random, so that every coordinate is
about as large, and rounded to a few bits. It is scaled so that the estimate is unbiased, as in RaBitQ (Gao
and Long, 2024). Its error shrinks with the sample's distance to the query, so near ones are told apart best.
"""

import hashlib

import numpy as np
from scipy.fft import dct
from scipy.spatial.distance import cdist

from gmat.records import Array
from gmat_app.store.tables import EpochRow

USUAL_BITS = 768  # in one sketch, unless there are more coordinates than that
MOST_COORDINATES = 2048  # a wider embedding is projected to so many
# Bits in a coordinate: the step that rounds a standard normal best, and the candidates for each neighbour.
PRECISIONS = {16: (0.0002, 2), 8: (0.031, 2), 4: (0.335, 3), 2: (0.996, 12), 1: (1.596, 30)}
ROTATIONS = 2
DECODED_AT_ONCE = 2**16  # bytes of codes, so that their numbers stay in the processor's cache


class Sketcher:
    """Writes and reads the sketches of one epoch."""

    def __init__(self, epoch: EpochRow) -> None:
        self._prototypes = np.array(epoch.prototypes)
        self._means = np.frombuffer(epoch.means, "<f8").reshape(len(epoch.prototypes), -1)
        self._width = width = self._means.shape[1]
        self._bits = next((bits for bits in PRECISIONS if bits * width <= USUAL_BITS), 1)
        self._step, self.candidates = PRECISIONS[self._bits]
        # A word holds coordinates that lie `words` apart, so that one shift decodes a run of them.
        self._per_word = max(1, 8 // self._bits)
        self._words = -(-min(width, MOST_COORDINATES) // self._per_word)
        code = "<u2" if self._bits == 16 else "u1"
        fields = [("offset", "<f8"), ("scale", "<f4"), ("mean", "<i4"), ("codes", code, (self._words,))]
        self.dtype, self._middle = np.dtype(fields), (2**self._bits - 1) / 2
        # From a hash, since stored sketches must outlast any change to NumPy's generators.
        noise = np.frombuffer(hashlib.shake_128(b"gmat").digest(ROTATIONS * width), np.uint8)
        self._signs = np.where(noise % 2, 1, -1).astype(np.float32).reshape(ROTATIONS, width)
        self._rotated_means = self._rotated(self._means)

    def write(self, embeddings: Array, prototypes: Array) -> Array:
        mean = self._prototypes.searchsorted(prototypes)
        residual = (embeddings - self._means.astype(embeddings.dtype)[mean]).astype(np.float32)
        rotated, squared = self._rotated(residual), np.einsum("nw,nw->n", residual, residual, dtype=float)
        unit = self._step * np.sqrt(squared / self._width).clip(1e-30).astype(np.float32)
        codes = (rotated / unit[:, None] + np.float32(self._middle)).round().clip(0, 2**self._bits - 1)
        levels = codes - np.float32(self._middle)
        sketches = np.empty(len(residual), self.dtype)
        sketches["mean"] = mean
        sketches["scale"] = squared / np.einsum("nw,nw->n", levels, rotated, dtype=float).clip(1e-30)
        along_mean = np.einsum("nw,nw->n", levels, self._rotated_means[mean])
        sketches["offset"] = squared + 2 * sketches["scale"] * along_mean
        planes = codes.astype(self.dtype["codes"].base).reshape(len(codes), self._per_word, self._words)
        sketches["codes"] = sum(planes[:, k] << k * self._bits for k in range(self._per_word))
        return sketches

    def estimator(self, queries: Array) -> "Estimator":
        """The queries are embeddings. A table's may have gained features since this epoch."""
        fitted = np.zeros((len(queries), self._width))
        fitted[:, : queries.shape[1]] = queries[:, : self._width]
        to_means = cdist(self._means, fitted, "sqeuclidean")
        return Estimator(self._rotated(fitted), to_means, self._bits, self._per_word)

    def _rotated(self, x: Array) -> Array:
        for signs in self._signs:
            x = dct(x * signs, norm="ortho")
        kept = self._words * self._per_word
        return x[:, :kept] if kept <= self._width else np.pad(x, ((0, 0), (0, kept - self._width)))


class Estimator:
    def __init__(self, rotated: Array, to_means: Array, bits: int, per_word: int) -> None:
        self._to_means, self._bits = to_means, bits
        precision = np.float64 if bits == 16 else np.float32
        self._planes = np.split(rotated.T.astype(precision), per_word)
        self._at_middle = (2**bits - 1) / 2 * rotated.sum(1)

    def __call__(self, sketches: Array) -> Array:
        """Sketches x queries: squared distances."""
        products = np.zeros((len(sketches), len(self._at_middle)), self._planes[0].dtype)
        rows = max(1, DECODED_AT_ONCE // len(self._planes[0]))
        for start in range(0, len(sketches), rows):
            codes = np.ascontiguousarray(sketches["codes"][start : start + rows])
            for k, plane in enumerate(self._planes):
                shift = k * self._bits
                field = codes & (2**self._bits - 1 << shift)  # left in place: a mask is quicker than a shift
                products[start : start + rows] += field.astype(plane.dtype) @ plane / 2**shift
        along = sketches["scale"][:, None] * (products - self._at_middle)
        squared: Array = self._to_means[sketches["mean"]] + sketches["offset"][:, None] - 2 * along
        return squared
