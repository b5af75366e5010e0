"""What the prototypes make of a sample: its reconstruction and its explanation."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gmat.inference import findings
from gmat.inference.blocks import Block, pieces
from gmat.inference.comparing import compare
from gmat.inference.gaps import PAIRS, Gaps, posterior
from gmat.inference.judging import Judge, Verdicts
from gmat.inference.scoring import Scorer
from gmat.inputs import Samples
from gmat.records import Array, Explanation, Features


def _coordinates(scorer: Scorer, leaf: int, x: Array) -> Array:
    """The rows' expected positions along a leaf's axes, given the features that they have."""
    factors, noise = scorer.factors[[leaf]].astype(float), scorer.noise[[leaf]].astype(float)
    residual, along = np.nan_to_num(x - scorer.mean[leaf]), np.empty((len(x), factors.shape[1]))
    for rows in pieces(len(x), PAIRS // 4):
        along[rows] = posterior(factors, noise, residual[None, rows], Gaps(x[rows]))[0][0]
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


def filled(judge: Judge, x: Array) -> Array:
    """Rows of features, with their reconstructions in their gaps."""
    gappy = np.flatnonzero(np.isnan(x).any(1))
    x = x.astype(float) if len(gappy) else x
    for piece in pieces(len(gappy), judge.rows_at_once):
        rows = x[gappy[piece]]
        x[gappy[piece]] = np.where(np.isnan(rows), reconstruct(judge.scorer, rows), rows)
    return x


def explanations(
    judge: Judge, block: Block, rate: float, top: int | None, earlier: int
) -> Iterator[tuple[int, Explanation]]:
    """Those of a block's samples whose places are `earlier` or later, each with its place."""
    rows = block.first + np.flatnonzero(block.places[block.first :] >= earlier)
    if not len(rows):
        return
    verdicts = judge.verdicts(block.samples, rate, shortlist=False)
    weights, features = (
        _weights(judge.scorer, verdicts, rows, top),
        _features(judge, block.samples, verdicts, rows, rate),
    )
    for row, heaviest, found in zip(rows.tolist(), weights, features, strict=True):
        fields = {"weights": heaviest, "features": found, "marks": verdicts.assigned.marks[row]}
        yield int(block.places[row]), Explanation.model_validate(fields)


def _weights(scorer: Scorer, verdicts: Verdicts, rows: Array, top: int | None) -> Iterator[list[Any]]:
    """As plain fields, which pydantic takes far more quickly together than one by one."""
    weights = np.minimum(scorer.per_prototype(verdicts.scores.weights[rows]), 1)
    distances = np.sqrt(np.minimum.reduceat(verdicts.scores.squared[rows], scorer.starts, axis=1))
    order = np.argsort(-weights, axis=1, kind="stable")[:, :top]
    ranked = scorer.ids[order], *(np.take_along_axis(each, order, 1) for each in (weights, distances))
    for row in zip(*ranked, strict=True):
        each = zip(*map(np.ndarray.tolist, row), strict=True)
        yield [{"prototype": prototype, "weight": weight, "distance": far} for prototype, weight, far in each]


def _features(
    judge: Judge, samples: Samples, verdicts: Verdicts, rows: Array, rate: float
) -> Iterator[Features]:
    if judge.inspector:
        for row in rows.tolist():
            inspection = verdicts.inspections.get(row)
            yield judge.inspector.explain(samples.data[row], inspection, verdicts.distance[row], rate)
        return
    space, x, assigned, lately = judge.known.space, verdicts.x, verdicts.assigned, {}
    if judge.watch and verdicts.past:
        lately = findings.of_the_past(judge.watch, space, x, verdicts.past, rate, rows)
    elif judge.clock:
        lately = findings.of_the_clock(judge.clock, samples, assigned.prototype, rate)
    blank = np.asarray(np.isnan(x).any(1) & (samples.kind == "text"))
    read, shared = rows[~blank[rows]], judge.known.noise_rule == "shared"
    compared = compare(judge.scorer, space, x[read], verdicts.scores.weights[read], shared_noise=shared)
    each = space.explain_each(samples.take(read), compared)
    for row in rows.tolist():
        found = Features(deviating=[], deciding=[]) if blank[row] else next(each)
        if samples.kind in ("table", "vector"):
            deviating = findings.real(found.deviating, assigned.is_novel[row], space.constants)
            deviating = findings.merged(deviating + lately.get(row, []), assigned.marks[row], space.constants)
            found = Features(deviating=deviating, deciding=found.deciding)
        yield found
