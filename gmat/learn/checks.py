"""Calibrating the checks that judge a row by its time or its past, on held-out rows in the order of time.

A strange row that stands alone is part of a check's tail, and without it heavy-tailed readings would raise
too many alarms. Strange rows that follow each other are a fault, which would blind the check.
"""

import numpy as np
from scipy.ndimage import convolve1d

from gmat.mixture.calibration import Calibration
from gmat.mixture.state import State
from gmat.records import Array

FOLDS = 5
MOST_READINGS = 2**20  # of one batch, that the checks are measured on
STRICTEST = 1e-4  # the false-alarm rate at which the distance alone flags the rows that are not measured
FENCE = 8  # times as far past the median as the upper quartile, a held-out row is strange
LASTING, NEARBY = 3, 9  # so many strange rows among so many are a fault. A spike makes two jumps


def farthest_measured(known: State) -> float:
    """The distance to the leaves up to which a row calibrates a check. Up to `outlying`, it teaches too."""
    calibration = known.calibration
    return max(calibration.outlying, calibration.tail(known.space.constants).threshold(STRICTEST))


def in_faults(found: Array, old: Calibration | None = None) -> Array:
    """Which rows are in a lasting fault, by what a check found of each, or NaN. The larger sample judges."""
    seen = found[~np.isnan(found)]
    if not len(seen):
        return np.zeros(len(found), bool)
    if old is not None and old.weight.sum() > len(seen):
        median, quartile = old.threshold(0.5), old.threshold(0.25)
    else:
        median, quartile = np.quantile(seen, [0.5, 0.75])
    strange = found > median + FENCE * max(quartile - median, 0.3)
    lasting: Array = strange & (convolve1d(1.0 * strange, np.ones(NEARBY), mode="constant") >= LASTING)
    return lasting


def calibrated(old: Calibration, found: Array) -> Calibration:
    """With what the check found of more rows: NaN where it had nothing to judge."""
    found = found[~np.isnan(found) & ~in_faults(found, old)]
    return Calibration.join([old, Calibration(found, np.ones(len(found)), np.zeros(len(found), int))])
