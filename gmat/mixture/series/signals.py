"""From a series' rows to their modes, and to the signals that are watched over time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from gmat.constants import Constants
from gmat.features import Space
from gmat.inputs.timeline import Timeline, run_lengths
from gmat.mixture.leaves import Leaf
from gmat.mixture.series.paces import Paces
from gmat.records import Array

# The signals of each number column. LEVEL: how far it is from its mode's mean. RELATIVE: the same, given the
# other columns. TIMELY: the reading itself, for the clock to judge. CHANGE and SPREAD: its step from the
# last row, and the root of that step's size.
LEVEL, RELATIVE, TIMELY, CHANGE, SPREAD = range(SIGNALS := 5)


def lasting(weights: Array, prior: Array, depth: Array, window: int, constants: Constants) -> Array:
    """Rows x prototypes of weights, given each row's window too: a sticky Markov chain's forward filter.

    A row that is plainly of another mode changes it at once. Where modes overlap, that takes several.
    """
    if len(prior) == 1:
        return weights
    evidence = weights / prior
    belief = np.tile(prior, (len(weights), 1))
    for lag in range(min(window - 1, depth.max(initial=0)), -1, -1):
        later = belief[lag:]
        step = (later + constants.mode_switch * (prior - later)) * evidence[: len(later)]
        np.divide(step, step.sum(1, keepdims=True), out=later, where=depth[lag:, None] >= lag)
    return np.where(depth[:, None] > 0, belief, weights)


@dataclass(frozen=True, kw_only=True, eq=False)
class Shapes:
    """Each prototype as one Gaussian over the number columns, in ascending id."""

    ids: Array
    prior: Array
    mean: Array  # prototypes x columns
    spread: Array
    relative: Array  # prototypes x columns x columns: from standard scores to those given the other columns

    @classmethod
    def of(cls, families: Mapping[int, Sequence[Leaf]], space: Space, wander: Array) -> Self:
        at, parts = list(space.numbers.values()), []
        for family in families.values():
            mass = np.array([leaf.mass for leaf in family])
            means = np.stack([leaf.mean.cpu().double().numpy()[at] for leaf in family])
            mean = np.average(means, 0, mass)
            covariance = np.diag(space.floor[at] ** 2)
            for leaf, gap, share in zip(family, means - mean, mass / mass.sum(), strict=True):
                axes = np.vstack([leaf.factors.cpu().double().numpy()[:, at], gap])
                covariance += share * (axes.T @ axes + np.diag(leaf.rest.cpu().numpy()[at]))
            spread = np.sqrt(covariance.diagonal())
            # Few rows overstate correlations, and a column that wanders predicts no other.
            doubt = np.diag(wander**2 + (len(at) / (mass.sum() + len(at))) ** 2 + 1e-6)
            precision = np.linalg.inv(covariance / spread / spread[:, None] + doubt)
            parts.append((mass.sum(), mean, spread, precision / np.sqrt(precision.diagonal())))
        mass, mean, spread, relative = map(np.array, zip(*parts, strict=True))
        ids = np.array(list(families))
        return cls(ids=ids, prior=mass / mass.sum(), mean=mean, spread=spread, relative=relative)


@dataclass(frozen=True, kw_only=True, eq=False)
class Track:
    """Rows in the order of their timeline. Each array has an entry per row."""

    depth: Array  # the rows that lead up to it since the last gap
    clock: Array
    entity: Array
    mode: Array  # a prototype's id
    signals: Array  # rows x SIGNALS x columns; NaN where there is none
    unit: Array  # the same shape: the signal's unit, in those of the column's feature
    floor: Array  # and its smallest standard deviation
    runs: Array  # rows x 2 x columns: for how many rows it has had no reading, and has repeated the last


def track(
    x: Array, weights: Array, timeline: Timeline, paces: Paces, shapes: Shapes, space: Space
) -> tuple[Track, Array]:
    """Rows of features with the weights that they have alone, and those weights given their past.

    They are in the timeline's order.
    """
    assert space.spec.series is not None
    series, constants, at = space.spec.series, space.constants, list(space.numbers.values())
    step, pace = timeline.step, paces.of(timeline)
    depth = timeline.depth(series.window * pace)
    given_past = lasting(weights, shapes.prior, depth, series.window, constants)
    mode, x = given_past.argmax(1), x[:, at].astype(np.float64)

    signals, unit = np.full((2, len(x), SIGNALS, len(at)), np.nan)
    level = (x - shapes.mean[mode]) / shapes.spread[mode]
    for k in np.unique(mode).tolist():
        signals[mode == k, RELATIVE] = level[mode == k] @ shapes.relative[k]
    centre, scale = (each[at] for each in space.scaling)
    signals[:, LEVEL], signals[:, TIMELY] = level, x * scale + centre
    same = (np.diff(x, axis=0, prepend=np.nan) == 0) & (depth > 0)[:, None]
    follows = (depth > 0) & (step <= constants.long_step * pace) & (np.diff(mode, prepend=-1) == 0)
    follows &= (step > 0) | ~same.all(1)  # a row that was sent twice
    signals[follows, CHANGE] = np.diff(level, axis=0, prepend=np.nan)[follows]
    signals[:, SPREAD] = np.sqrt(np.abs(signals[:, CHANGE]))

    unit[:] = shapes.spread[mode, None]
    unit[:, TIMELY] = 1 / scale
    unit[:, RELATIVE] /= shapes.relative.diagonal(axis1=1, axis2=2)[mode]
    floor = space.floor[at] / unit
    floor[:, SPREAD] **= 0.5
    runs = np.stack([np.minimum(run_lengths(np.isnan(x)), depth[:, None] + 1), run_lengths(same)], axis=1)
    made = Track(
        depth=depth,
        clock=timeline.clock,
        entity=timeline.entity,
        mode=shapes.ids[mode],
        signals=signals,
        unit=unit,
        floor=floor,
        runs=np.minimum(runs, series.reach),
    )
    return made, given_past


def window_means(values: Array, depth: Array, length: int) -> Array:
    """The mean of each row and those before it, `length` in all. NaN unless three quarters have a value."""
    stop = np.arange(1, len(values) + 1)
    start = stop - np.minimum(depth + 1, length)
    sums = np.zeros((2, len(values) + 1, *values.shape[1:]))
    seen = ~np.isnan(values)
    np.cumsum([np.where(seen, values, 0), seen], axis=1, out=sums[:, 1:])
    total, count = sums[:, 1:] - sums[:, start]
    return np.divide(total, count, out=np.full(values.shape, np.nan), where=count >= 0.75 * length)
