"""What to expect of a kind, from its past: its share of the traffic by weekday and hour, and its scatter."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from gmat.records import Array

DAY, WEEK = 24, 168  # hours
LEAST_SPREAD = 0.1  # the prior standard deviation of a factor of the rhythm, where the counts show none
OUTLYING = 3  # times a usual day's residual. A day further up is an earlier surge, and counts as a usual one


@dataclass(frozen=True, kw_only=True)
class Rhythm:
    """A kind's count is negative binomial: its variance is `mean + dispersion * mean ** 2`."""

    share: Array  # hours of the week x kinds
    traffic: Array  # the usual total in each hour of the week
    seen: Array  # per kind: the samples that its share rests on
    days: Array  # per kind: the days with any traffic since its history began
    hourly: Array  # per kind: the dispersion of an hour's count
    daily: Array  # and of a day's

    @classmethod
    def of(cls, counts: Array, known: Array) -> Self:
        """From weeks x 7 x 24 x kinds counts, and whether each belongs to its kind's history."""
        counts = np.where(known, _without_surges(counts, known), counts)
        total = counts.sum(3, keepdims=True)
        counts, exposure = counts * known, total * known
        level = _ratio(counts.sum((0, 1, 2)), exposure.sum((0, 1, 2)))
        share, held_out = np.broadcast_to(level, (1, *counts.shape[1:])), level * exposure
        for over, left_out in (((0, 1), ()), ((0, 2), (2,)), ((0,), ())):  # hour, weekday, and both
            factor, without = _factor(counts, share * exposure, over, left_out)
            share, held_out = share * factor, held_out * without
        active = total.sum(2, keepdims=True) > 0
        return cls(
            share=share.reshape(WEEK, -1).clip(max=1),
            traffic=_ratio(total.sum(0), active.sum(0)).reshape(WEEK),
            seen=counts.sum((0, 1, 2)),
            days=(exposure.sum(2) > 0).sum((0, 1)),
            hourly=_dispersion(counts, held_out, exposure),
            daily=_dispersion(counts.sum(2), held_out.sum(2), exposure.sum(2)),
        )


def _without_surges(counts: Array, known: Array) -> Array:
    """Each day's odds beside the median of its weekday, on a scale where Poisson noise has unit variance."""
    daily, total = (counts * known).sum(2), (counts.sum(3, keepdims=True) * known).sum(2)
    others = total - daily + 0.5
    odds = np.ma.masked_array(daily / others, total == 0)
    usual = 2 * np.sqrt(np.ma.median(odds, axis=0).filled(0) * others + 3 / 8)
    residual = (np.abs(2 * np.sqrt(daily + 3 / 8) - usual) * (total > 0)).reshape(-1, daily.shape[-1])
    # The upper quartile, since a median is itself one of the days.
    rank = len(residual) - 1 - (total > 0).sum((0, 1)) // 4
    scale = np.take_along_axis(np.sort(residual, axis=0), rank[None], 0).clip(min=1)
    is_surge = daily > np.square(usual + OUTLYING * scale) / 4
    return np.asarray(counts * np.where(is_surge, _ratio(np.square(usual) / 4, daily), 1)[:, :, None])


def _factor(
    counts: Array, expected: Array, over: tuple[int, ...], left_out: tuple[int, ...]
) -> tuple[Array, Array]:
    """Observed over expected in each cell, shrunk towards 1 by empirical Bayes. Also, without each entry."""
    observed, due = counts.sum(over, keepdims=True), expected.sum(over, keepdims=True)
    excess = (_ratio(np.square(observed - due), due) - (due > 0)).sum((0, 1, 2))
    prior = 1 / np.maximum(_ratio(excess, due.sum((0, 1, 2))), LEAST_SPREAD**2)
    own, owed = counts.sum(left_out, keepdims=True), expected.sum(left_out, keepdims=True)
    return (observed + prior) / (due + prior), (observed - own + prior) / (due - owed + prior)


def _dispersion(counts: Array, expected: Array, exposure: Array) -> Array:
    """By moments. A rare kind's counts say little of it, so each is shrunk towards that of all kinds."""
    axes = tuple(range(counts.ndim - 1))
    noise = expected * (1 - _ratio(expected, exposure)).clip(min=0)
    excess, size = (np.square(counts - expected) - noise).sum(axes), np.square(expected).sum(axes)
    own, cells = _ratio(excess, size), (expected > 0).sum(axes)
    pooled = max(float(np.median(own[size > 0])), 0) if size.any() else 0
    error = 2 * np.square(_ratio(expected.sum(axes), size)) / cells.clip(min=1)
    trust = _ratio(np.square(own), np.square(own) + 4 * error)
    return np.asarray(np.maximum(pooled + trust * (own - pooled), pooled / 2))


def _ratio(a: Array, b: Array) -> Array:
    """0 where `b` is."""
    return np.divide(a, b, out=np.zeros(np.broadcast_shapes(a.shape, b.shape)), where=b > 0)
