"""What the prototypes make of a sample: its reconstruction, and what each feature was expected to be."""

import numpy as np
import torch

from gmat.features import Comparison
from gmat.inference.scoring import Scorer, Scores, gap_patterns
from gmat.mixture.woodbury import woodbury
from gmat.records import Array, Weight

MOST_FAULTS = 8
MOST_LEAVES = 64  # in format 1, a faulty row is also tried against this many of the largest leaves


def _coordinates(scorer: Scorer, leaf: int, x: Array) -> Array:
    """The rows' expected positions along a leaf's axes, given the features that they have."""
    patterns, which = gap_patterns(x)
    along, gap = np.empty((len(x), scorer.factors.shape[1])), np.nan_to_num(x - scorer.mean[leaf])
    for k, gaps in enumerate(patterns):
        inverse = woodbury(*map(torch.from_numpy, (scorer.factors[leaf], scorer.noise[leaf], ~gaps)))
        solved = np.linalg.solve(inverse.root.numpy().T, inverse.projection.numpy())
        along[which == k] = gap[which == k] @ solved.T
    return along


def reconstruct(scorer: Scorer, x: Array) -> Array:
    """Equation 3, in feature space: the weighted sum of each leaf's best account of the row.

    A leaf uses at most half of the dimensions that it spans, or it would hand any row back as it came.
    Missing features are filled in from all its axes, and so is a code, which is narrow already.
    """
    weights = scorer.score(x).weights
    weights = np.where(weights >= 1e-3 * weights.max(1, keepdims=True), weights, 0)
    weights /= weights.sum(1, keepdims=True)
    rebuilt, reach = np.zeros(x.shape), scorer.constants.reach
    for leaf in np.flatnonzero(weights.any(0)).tolist():
        rows = np.flatnonzero(weights[:, leaf])
        along, factors = _coordinates(scorer, leaf, x[rows]).clip(-reach, reach), scorer.factors[leaf]
        # The dimensions that it spans: constant and one-hot features add fewer than they number.
        lengths = np.linalg.norm(factors, axis=1)
        spanned = (
            (lengths > 1e-4 * lengths.max(initial=0)).sum() if len(factors) == x.shape[1] else x.shape[1]
        )
        half = spanned if scorer.novelty.error_weight else spanned // 2
        offset = np.where(np.isnan(x[rows]), along @ factors, along[:, :half] @ factors[:half])
        rebuilt[rows] += weights[rows, leaf, None] * (scorer.mean[leaf] + offset)
    return rebuilt


def _against(scorer: Scorer, leaves: Array, x: Array) -> tuple[Array, Array, Array]:
    """Leaves x features: the mean and variance given all the others, and the part of the squared distance."""
    seen, mean, noise = ~np.isnan(x), scorer.mean[leaves], scorer.noise[leaves].astype(np.float64)
    loadings = woodbury(*map(torch.from_numpy, (scorer.factors[leaves], noise, seen))).loadings.numpy()
    gap = np.where(seen, x - mean, 0)
    fitted, unsure = (loadings.mT @ (loadings @ (gap / noise)[:, :, None]))[:, :, 0], (loadings**2).sum(1)
    pull, precision = (gap - fitted) / noise, np.maximum(1 - unsure / noise, 1e-12) / noise
    expected = np.where(seen, x - pull / precision, mean + fitted)
    return expected, np.where(seen, 1 / precision, noise + unsure), gap * pull


def _given_the_sound(scorer: Scorer, x: Array, own: Array) -> tuple[Array, Array]:
    """Each feature's mean and variance given only the features that aren't at fault.

    One faulty field would otherwise choose the leaf, and make every field that it correlates with look wrong.
    So the feature whose absence best explains the row, under any of the prototype's leaves, is set
    aside until the rest agree.
    """
    x, leaves = x.copy(), np.flatnonzero(scorer.owner == scorer.owner[own[0]])
    if not scorer.constants.wild:
        leaves = np.union1d(own, np.argsort(-scorer.log_support - scorer.log_share)[:MOST_LEAVES])
    for _ in range(MOST_FAULTS + 1):
        expected, variance, part = _against(scorer, leaves, x)
        off = np.nan_to_num(np.square(x - expected) / variance)
        cost = part.sum(1) - 2 * scorer.bias[leaves]
        best = cost.argmin()
        if off[best].max() < scorer.constants.faulty**2:
            break
        x[off[(cost - off.max(1)).argmin()].argmax()] = np.nan
    return expected[best], variance[best]


def compare(scorer: Scorer, x: Array, weights: Array, *, shared_noise: bool, fields: list[int]) -> Comparison:
    """One row beside the heaviest leaf of its prototype, and that of the runner-up. See `Space.fields`."""
    order = scorer.ids[np.argsort(-scorer.per_prototype(weights[None])[0], kind="stable")]
    leaves = np.array([np.where(scorer.owner == p, weights, -1).argmax() for p in order[:2]])
    (expected, *rivals), (variance, *_), parts = _against(scorer, leaves, x)
    if shared_noise:
        share = np.full_like(variance, scorer.constants.explained_noise)
        share[fields] = 1
        variance = scorer.rest[leaves[0]] + share * variance
    elif (np.square(x - expected) > scorer.constants.faulty**2 * variance).any():
        expected, variance = _given_the_sound(scorer, x, leaves)
    return Comparison(
        value=x,
        expected=expected,
        spread=np.sqrt(variance),
        evidence=(parts[-1] - parts[0]) / 2,
        rival=rivals[0] if rivals else None,
    )


def ranked_weights(scorer: Scorer, scores: Scores, top: int | None) -> list[list[Weight]]:
    weights = np.minimum(scorer.per_prototype(scores.weights), 1)
    distances = np.sqrt(np.minimum.reduceat(scores.squared, scorer.starts, axis=1))
    return [
        [
            Weight(prototype=scorer.ids[k], weight=w[k], distance=d[k])
            for k in np.argsort(-w, kind="stable")[:top]
        ]
        for w, d in zip(weights, distances, strict=True)
    ]
