"""How coarse a column's readings are. The gaps between its values are then no valleys between clusters."""

import numpy as np

from gmat.records import Array

JITTER = 0.15  # of a step: how far the readings of one level may differ
VARIANTS = 16  # of one level, at most. Copies of continuous readings have more


def step_of(values: Array) -> float:
    """The step that the values were rounded to, or 0. Some instruments give 31.996 and 32.004 for 32."""
    gaps = np.diff(np.unique(values))
    if _is_grid(gaps):
        return float(gaps.min())
    gaps = np.diff(_levels(values))
    if len(gaps) >= 2 and np.median(gaps) < (1 + JITTER) * gaps.min():
        return float(np.median(gaps))
    return 1.0 if (values % 1 == 0).all() else 0.0


def grain(values: Array) -> float:
    """The gap in a column of only two levels, which is a yes or no under other names. Otherwise 0."""
    levels = _levels(values)
    return float(np.ptp(levels)) if len(levels) == 2 else 0.0


def _is_grid(gaps: Array) -> bool:
    """Whether most gaps are one step. Among a few that may be chance, so the rest must be whole steps."""
    if len(gaps) < 3 or np.median(steps := gaps / gaps.min()) >= 1.001:
        return False
    return bool(len(gaps) > VARIANTS or np.abs(steps - steps.round()).max() < 0.02)


def _levels(values: Array) -> Array:
    """The distinct values, where those that only jitter around one count as it. Empty if few recur."""
    if not len(values):
        return values
    tame = values.clip(*np.quantile(values, [0.005, 0.995], method="nearest"))
    distinct, counts = np.unique(tame, return_counts=True)
    gaps = np.diff(distinct)
    if np.median(counts) < 2 or not len(gaps):
        return distinct[:0]
    if _is_grid(gaps):
        return distinct
    levels = np.split(distinct, np.flatnonzero(gaps > JITTER * gaps.max()) + 1)
    is_tight = max(map(np.ptp, levels)) <= JITTER * gaps.max() and max(map(len, levels)) <= VARIANTS
    return np.array([np.median(level) for level in levels]) if is_tight else distinct
